//! Takes records from the rings of the program's processes, checks them, and writes the capture.
//!
//! Each process has a [`Stream`], and all of them write to the [`Sink`] of one [`Context`]. The crate serves `rcap`
//! alone, and is not a stable interface.

mod annotations;
mod copies;
mod dispatches;
pub mod host;
pub mod messages;
mod report;
mod sampling;
mod sink;
pub mod snapshots;
mod stream;

use std::collections::HashMap;
use std::path::PathBuf;

use rcap_format::{Counter, Process};

pub use report::Report;
pub use sampling::Tally;
pub use sink::Sink;
pub use stream::Stream;

/// What the streams of all processes share.
pub struct Context {
    pub sink: Sink,
    pub report: Report,
    pub sampled: Tally,
    /// The counters of each GPU's node and pass, still without their shapes.
    pub planned: HashMap<(u32, u32), Vec<Counter>>,
    /// The stretch of boot time that is recorded.
    pub window_ns: (u64, u64),
    pub snapshot_folder: Option<PathBuf>,
}

/// A process's role, given its place among its namesakes.
pub fn role(process: &Process, place: &str) -> String {
    format!("{}{}#{place}", process.name, process.rank.map_or(String::new(), |rank| format!("@{rank}")))
}
