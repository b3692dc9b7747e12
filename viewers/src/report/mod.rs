//! A report as one HTML file that needs no network. `docs/viewers.md` describes what it shows.
//!
//! ```no_run
//! use rcap_analyze::{Dataset, Options};
//! use rcap_viewers::report;
//!
//! let dataset = Dataset::open(&["run.rcap"], &Options::default())?;
//! report::write(&dataset, &report::Options::default(), std::fs::File::create("run.html")?)?;
//! # Ok::<(), rcap_analyze::Error>(())
//! ```

mod amount;
mod cards;
mod chart;
mod charted;
mod comparison;
mod heat;
mod hierarchy;
mod histogram;
mod markup;
mod page;
mod peaks;
mod roofline;
mod run;
mod single;
mod study;
mod verdicts;

use std::io::Write;

use rcap_analyze::{Dataset, Diff, Error, Key};

use study::Study;

/// What to put in a report, beyond what the data set's own filter chooses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The metrics of the kernel table and of each kernel's list. With none, the data set's default metrics.
    pub metrics: Vec<String>,
}

/// Writes a report on the data set to `out`, which needs no buffering.
pub fn write(dataset: &Dataset, options: &Options, mut out: impl Write) -> Result<(), Error> {
    let study = Study::new(dataset, &[Key::Kernel], options)?;
    Ok(single::page(&study, !options.metrics.is_empty())?.write(&mut out)?)
}

/// Writes a report that shows two data sets side by side, with their rows matched by `keys` as in a [`Diff`].
pub fn write_comparison(
    [before, after]: [&Dataset; 2],
    keys: &[Key],
    options: &Options,
    mut out: impl Write,
) -> Result<(), Error> {
    let diff = Diff::new(before, after, keys, Some(&[]))?;
    let studies = [Study::new(before, keys, options)?, Study::new(after, keys, options)?];
    Ok(comparison::page(&diff, &studies)?.write(&mut out)?)
}
