//! Device-wide counters and sensors over time.

mod args;
mod increase;
mod samples;
mod sensors;
mod tags;
mod tally;
mod zeros;

pub use args::{SampleArgs, parse_period};
pub use samples::Samples;
pub use sensors::Sensors;
pub use tally::Tally;
pub use zeros::check_for_zeros;
