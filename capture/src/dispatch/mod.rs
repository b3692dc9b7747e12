//! The program's queues, and the way of each dispatch through one.

mod admission;
mod counting;
mod doorbell;
mod hardware_ring;
mod in_flight;
mod origins;
mod overlap;
mod program_times;
mod queue;
mod registry;
mod thinning;

pub use admission::{Admission, DispatchPlan};
pub use counting::{Counting, Pass, PassIndex, Passes};
pub use program_times::{ProgramClock, ProgramSignals};
pub use queue::{Granted, Queue};
pub use registry::Registry;

/// The scheduler's view of a GPU's queues.
pub type Snapshot = crate::scheduler::QueueSnapshot<&'static crate::code_objects::Kernel>;
