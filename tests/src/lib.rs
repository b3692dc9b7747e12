//! The test bed: runs programs on the real ROCm over a simulated GPU, and compares with what really happened.
//!
//! ```no_run
//! use rcap_tests::{Bed, Model};
//!
//! let bed = Bed::new().gpus([Model::Mi210]);
//! bed.record(["-m", "SQ_WAVES"], "launches", ["5"]);
//! let table = bed.table(["run.rcap", "-m", "SQ_WAVES"]);
//! for (row, truth) in table.rows().zip(bed.truth().dispatches) {
//!     assert_eq!(row.int("SQ_WAVES"), truth.waves);
//! }
//! ```
//!
//! What [`Bed`] offers panics with a full account when it fails, as tests want. The modules that `cargo xtask` also
//! uses return errors. `docs/testing.md` is the manual.

pub mod applications;
mod bed;
pub mod bench;
pub mod browser;
mod conda;
pub mod debian;
pub mod llvm;
pub mod namespace;
pub mod perfetto;
mod process;
pub mod programs;
pub mod python;
mod rocm;
mod simulator;
mod table;
pub mod tools;
mod truth;
pub mod web_tools;
mod wheels;
pub mod workspace;

pub use applications::Application;
pub use bed::Bed;
pub use conda::conda_package;
pub use debian::debian_packages;
pub use process::{Output, Process, boot_ns, wait_until};
pub use rcap_simspec::pc_script;
pub use rcap_simspec::truth::{Cell, Counter, Dispatch, Location, PcSample, Place, Read, Transfer, identifier};
pub use rcap_simspec::{CounterMode, Fault, Machine, Model, ProfilerLock, TruthLevel, from_name};
pub use rocm::{Rocm, Stack};
pub use simulator::Simulator;
pub use table::{Row, Table};
pub use truth::Truth;

/// Says loudly that a test cannot run here. In CI, where nothing may be skipped, fails it instead.
#[track_caller]
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "this test cannot be skipped in CI: {reason}");
    // Not `eprintln`, whose output the test runner hides.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap_or_default());
}
