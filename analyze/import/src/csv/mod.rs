//! Every table that AMD's tools write as CSV. Columns are found by name, in any order and in any generation's spelling.

mod activity;
mod dispatches;
mod header;
mod native;
mod number;
mod pc_samples;
mod rows;
mod sheet;
mod statistics;
mod system;
mod times;
mod wide;

pub use activity::{read_allocations, read_calls, read_copies};
pub use dispatches::{Scope, read_dispatches};
pub use header::{Table, find_header};
pub use native::read_native_counters;
pub use pc_samples::read_pc_samples;
pub use statistics::read_statistics;
pub use system::{read_agents, read_ceilings, read_system};
