//! A GPU as a whole: the driver's profiler lock, counting on every queue, and the sensors.

mod driver;
mod enable;
pub(crate) mod harvest;
mod smi;

pub use driver::{DEVICE, Driver};
pub use smi::{Quantity, Smi, SmiError, SmiGpu};
