//! One query's reading of a view.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rcap_format::{Chunk, Record};

use super::View;
use super::launches::TimedLaunches;
use crate::message::{Log, Message};
use crate::store::{Input, ProcessKey};

/// A [`View`] while one query reads it, with that query's messages and progress. It dereferences to the view.
///
/// Queries are functions that take a scan, so one can be built from others; [`View::query`] runs the outermost.
pub struct Scan {
    view: View,
    log: Log,
    progress: Arc<Progress>,
    pub(super) timed_launches: OnceLock<Option<TimedLaunches>>,
}

/// How far a query's current pass over the dispatches has come. Another thread may watch it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The rows read so far, and the rows to be read.
    pub fn rows(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }

    pub(crate) fn advance(&self, rows: usize) {
        self.done.fetch_add(rows as u64, Ordering::Relaxed);
    }
}

impl std::ops::Deref for Scan {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Scan {
    pub(super) fn new(view: View, progress: Arc<Progress>) -> Self {
        Self { view, log: Log::default(), progress, timed_launches: OnceLock::new() }
    }

    /// The messages that this query has raised.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The view's messages, and then those that this query has raised so far.
    pub fn all_messages(&self) -> Vec<Message> {
        let all = Log::default();
        all.extend(self.messages().iter().cloned().chain(self.log.all()));
        all.all()
    }

    /// Where this query reports its progress.
    pub fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// Restarts the progress, for another pass over the dispatches.
    pub(crate) fn begin_pass(&self) {
        let rows = self.dispatch_chunks().iter().map(|chunk| chunk.stored(self).rows() as u64).sum();
        self.progress.done.store(0, Ordering::Relaxed);
        self.progress.total.store(rows, Ordering::Relaxed);
    }

    /// The records of a kind that belongs to processes, from the chunks that the filters on ranks and time keep.
    pub(crate) fn process_records<R: Record<Batch = Vec<R>>>(&self) -> impl Iterator<Item = (&Input, ProcessKey, R)> {
        self.records_of_chunks(|input, chunk| self.reaches_window(input, chunk))
    }

    /// As [`process_records`](Self::process_records), whatever the filter on time.
    pub(crate) fn process_records_at_any_time<R: Record<Batch = Vec<R>>>(
        &self,
    ) -> impl Iterator<Item = (&Input, ProcessKey, R)> {
        self.records_of_chunks(|_, _| true)
    }

    fn records_of_chunks<R: Record<Batch = Vec<R>>>(
        &self,
        is_wanted: impl Fn(&Input, &Chunk<R>) -> bool + Copy,
    ) -> impl Iterator<Item = (&Input, ProcessKey, R)> {
        let of_process = self.process.map(|process| std::slice::from_ref(&self.inputs()[self[process].input]));
        let chunks = of_process.unwrap_or(self.inputs()).iter().flat_map(move |input| {
            input.capture.chunks::<R>().iter().filter_map(move |chunk: &Chunk<R>| {
                let process = *input.processes.get(&chunk.source().process)?;
                (self.keeps_process(process) && is_wanted(input, chunk)).then_some((input, process, chunk))
            })
        });
        chunks.flat_map(|(input, process, chunk)| {
            input.read(chunk, &self.log).into_iter().flatten().map(move |record| (input, process, record))
        })
    }
}
