//! Device-wide counters and sensors over time.

mod args;
mod sensors;

pub use args::{SampleArgs, parse_period};
pub use sensors::Sensors;
