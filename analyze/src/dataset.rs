//! The library's entry point.

use std::path::{Path, PathBuf};

use polars::prelude::DataFrame;
use rcap_analyze_core::diff::Diff;
use rcap_analyze_core::error::Error;
use rcap_analyze_core::group::Key;
use rcap_analyze_core::message::{Answer, Log, Message};
use rcap_analyze_core::metrics;
use rcap_analyze_core::store::{Options, Store};
use rcap_analyze_core::summary::{self, Summary};
use rcap_analyze_core::table::{self, Query};
use rcap_analyze_core::view::{Filter, Scan, View};

use crate::{export, frame, sql};

/// Captures and other profilers' files, opened for analysis. Rows stay on disk until they are asked for.
///
/// Threads can share a data set, and each query's [`Answer`] has only its own messages.
pub struct Dataset {
    view: View,
    /// The messages of the queries whose results have no room for them.
    log: Log,
}

impl Dataset {
    /// Opens `.rcap` files, AMD's output files, and folders of either.
    pub fn open(paths: &[impl AsRef<Path>], options: &Options) -> Result<Self, Error> {
        let view = View::new(Store::open(paths, options)?.into(), Filter::default())?;
        Ok(Self { view, log: Log::default() })
    }

    /// The same inputs through `filter`, in place of this data set's own. No file is opened again.
    pub fn with_filter(&self, filter: Filter) -> Result<Self, Error> {
        Ok(Self { view: View::new(self.view.store().clone(), filter)?, log: Log::default() })
    }

    /// What is worth knowing about the inputs, and then about the results of [`table`](Self::table) so far.
    pub fn messages(&self) -> Vec<Message> {
        [self.view.messages(), &self.log.all()].concat()
    }

    /// A whole table. Its messages are added to [`messages`](Self::messages).
    pub fn table(&self, query: &Query) -> Result<DataFrame, Error> {
        let answer = self.query(query)?;
        self.log.extend(answer.messages);
        Ok(answer.value)
    }

    /// A whole table, with its messages.
    pub fn query(&self, query: &Query) -> Result<Answer<DataFrame>, Error> {
        self.view.query(|scan| frame::collect(|sink| table::stream(scan, query, sink))).transpose()
    }

    /// Hands a table to `sink` piece by piece, so that memory does not grow with its length. The first piece always
    /// comes, even if it has no rows.
    pub fn stream_table(
        &self,
        query: &Query,
        sink: &mut dyn FnMut(frame::Table) -> Result<(), Error>,
    ) -> Result<Answer<()>, Error> {
        self.view.query(|scan| table::stream(scan, query, &mut |piece| sink(frame::Table(piece)))).transpose()
    }

    /// Runs a query over the tables of [`Relation`](crate::Relation).
    ///
    /// `dispatches` and `samples` have a column for each of `metrics`, or else of the metrics that were collected, and
    /// for each other metric that the query names. Given `metrics`, the tables of counters hold only their inputs.
    pub fn sql(&self, query: &str, metrics: Option<&[String]>) -> Result<Answer<DataFrame>, Error> {
        self.view.query(|scan| sql::run(scan, query, metrics)).transpose()
    }

    /// Adds every capture to the Parquet data set in `folder`, and returns the files written. Each keeps its own
    /// host's clock, which `agents.epoch_offset_ns` ties to real time. `metrics` are as for [`sql`](Self::sql).
    pub fn export(&self, folder: &Path, metrics: Option<&[String]>) -> Result<Answer<Vec<PathBuf>>, Error> {
        self.view.query(|scan| export::run(scan, folder, metrics)).transpose()
    }

    /// Ranks the kernels by time, and gives verdicts on the first `most_kernels`.
    pub fn summary(&self, most_kernels: usize) -> Answer<Summary> {
        self.view.query(|scan| summary::summarise(scan, most_kernels))
    }

    /// The table of `ranalyze diff`, from this data set to `after`. With no `metrics`, it has those that both collected.
    pub fn diff(&self, after: &Self, keys: &[Key], metrics: Option<&[String]>) -> Result<Answer<DataFrame>, Error> {
        let compare = |before: &Scan| {
            let answer = after.view.query(|after| Diff::new(before, after, keys, metrics)).transpose()?;
            before.log().extend(answer.messages.into_iter().chain(answer.value.warnings.iter().cloned()));
            frame::to_frame(&answer.value.table())
        };
        self.view.query(compare).transpose()
    }

    /// The names of the derived metrics that the recorded counters can give.
    pub fn computable_metrics(&self) -> Vec<String> {
        metrics::computable_metrics(&self.view)
    }
}
