//! From readouts of a whole GPU's counters to samples.

mod increase;
mod samples;
mod tags;
mod tally;
mod zeros;

pub use samples::Samples;
pub use tally::Tally;
pub use zeros::check_for_zeros;
