//! From readouts of a whole GPU's counters to samples.

mod increase;
mod profiler_lock;
mod samples;
mod stats;
mod tags;
mod zeros;

pub use profiler_lock::ProfilerLock;
pub use samples::{Samples, note_lock};
pub use stats::SamplingStats;
pub use zeros::check_for_zeros;
