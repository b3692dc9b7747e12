//! Reads the files of rocprofv3, rocprof, rocprof-compute, Omniperf, Kineto and rocmProfileData into the records of an
//! `.rcap` capture.
//!
//! Files are recognised by content, gzipped or not, and their text is never held whole. [`read`] works out which
//! files belong to one process, which processes to one run, and which runs are passes over one program.
//! `docs/importing.md` has the rules.
//!
//! ```
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/two-passes");
//! for run in rcap_import::read(&[folder])? {
//!     let capture = run.into_capture()?;
//!     assert_eq!(capture.metadata().layouts.len(), 2);
//! }
//! # Ok::<(), rcap_import::Error>(())
//! ```

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod agents;
mod ahead;
mod allocations;
mod arrange;
mod csv;
mod cursor;
mod discover;
mod error;
mod host;
mod json;
mod kind;
mod kineto;
mod layouts;
mod limits;
mod options;
mod pc_samples;
mod ranges;
mod readings;
mod recording;
mod rocminfo;
mod rocpd;
mod rpd;
mod source;
mod store;

use std::io::Write;
use std::path::{Path, PathBuf};

use rcap_format::{Capture, Effort, Note, Statistics};

pub use error::Error;
pub use options::{AgentIndex, Options};
use recording::Recording;

/// One run of a program on one host, with all its processes and passes.
pub struct Run {
    path: PathBuf,
    /// Shared by the hosts of one job.
    id: String,
    /// For each time that the program ran, its processes. Tables show the first; the others lend their counters.
    passes: Vec<Vec<Recording>>,
    statistics: Vec<Statistics>,
    notes: Vec<Note>,
}

/// Reads files and folders. A file is read with the agent or system file beside it.
pub fn read(paths: &[impl AsRef<Path>]) -> Result<Vec<Run>, Error> {
    read_with(paths, &Options::default())
}

/// As [`read`], with choices other than the defaults.
pub fn read_with(paths: &[impl AsRef<Path>], options: &Options) -> Result<Vec<Run>, Error> {
    let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    arrange::runs(discover::find(&paths)?, options)
}

/// Whether a file is, by its content, one of those that AMD's profilers write.
pub fn recognises(path: &Path) -> bool {
    path.is_file() && kind::Kind::of(path).is_ok()
}

/// Writes runs as one capture, as small as it can be made. Warnings become its notes.
pub fn write(runs: Vec<Run>, out: impl Write) -> Result<(), Error> {
    store::write(runs, out, Effort::Small)
}

impl Run {
    /// The file or folder that it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of its dispatches, each counted once however many passes measured it.
    pub fn dispatches(&self) -> usize {
        self.passes.iter().take(1).flatten().map(|process| process.rows.len()).sum()
    }

    /// The number of its PC samples.
    pub fn pc_samples(&self) -> u64 {
        let sets = self.passes.iter().flatten().flat_map(|process| &process.pc_samples);
        sets.fold(0, |total, set| total.saturating_add(set.total()))
    }

    /// The same records as a capture in memory. Warnings are among its notes.
    pub fn into_capture(self) -> Result<Capture, Error> {
        let (path, mut bytes) = (self.path.clone(), Vec::new());
        store::write(vec![self], &mut bytes, Effort::Fast)?;
        Capture::from_bytes(bytes).map_err(|error| Error::new(&path, error))
    }
}
