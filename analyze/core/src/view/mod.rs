//! A store seen through a filter, and the scans by which queries read it.

mod batch;
mod filter;
mod launches;
mod scan;
mod selection;

use std::sync::Arc;

use rcap_format::RecordKind;

pub(crate) use batch::{Batch, PassRows, parallel_batches};
pub use batch::{Dispatch, Sample};
pub use filter::{Filter, Numbers, TimeWindow};
pub(crate) use launches::{LaunchKey, TimedLaunch};
pub use scan::{Progress, Scan};
pub(crate) use selection::SelectedChunk;

use crate::error::Error;
use crate::message::{Answer, Code, Log, Message};
use crate::store::{Gpu, GpuKey, Input, ProcessKey, Store};
use selection::Selection;

/// The part of a [`Store`] that a [`Filter`] keeps. It dereferences to the store, and clones cheaply.
#[derive(Clone)]
pub struct View {
    store: Arc<Store>,
    selection: Arc<Selection>,
    /// The one process that it is narrowed to.
    process: Option<ProcessKey>,
    /// The chunks that hold the rows of dispatch tables, process by process.
    chunks: Arc<[SelectedChunk]>,
    messages: Arc<[Message]>,
}

impl std::ops::Deref for View {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl View {
    /// Applies a filter. This reads no row, except to number launches and, once for a store, to join passes.
    pub fn new(store: Arc<Store>, filter: Filter) -> Result<Self, Error> {
        let selection = Arc::new(Selection::new(&store, filter)?);
        let log = Log::default();
        log.extend(store.load_messages().iter().cloned());
        let view = Self { store, selection, process: None, chunks: Arc::default(), messages: Arc::default() };
        let chunks = selection::select_chunks(&view, &log).into();
        Ok(Self { chunks, messages: log.all().into(), ..view })
    }

    /// What this keeps of one process, for a query that cannot hold all at once.
    pub(crate) fn of_process(&self, process: ProcessKey) -> Self {
        let chunks = self.chunks.iter().filter(|chunk| chunk.process == process).cloned().collect();
        Self { process: Some(process), chunks, ..self.clone() }
    }

    /// The store, to make other views of.
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// What it keeps.
    pub fn filter(&self) -> &Filter {
        &self.selection.filter
    }

    /// What is worth knowing about the inputs, whatever is asked of them. Queries never add to it.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Runs a query, and returns its result with the messages that it raised.
    pub fn query<T>(&self, query: impl FnOnce(&Scan) -> T) -> Answer<T> {
        self.query_with_progress(Arc::default(), query)
    }

    /// As [`query`](Self::query), while another thread may watch `progress`.
    pub fn query_with_progress<T>(&self, progress: Arc<Progress>, query: impl FnOnce(&Scan) -> T) -> Answer<T> {
        let scan = Scan::new(self.clone(), progress);
        let value = query(&scan);
        let mut messages = scan.log().all();
        messages.retain(|message| !self.messages.contains(message));
        Answer { value, messages }
    }

    /// The GPUs that were used and that the filter keeps.
    pub fn chosen_gpus(&self) -> impl Iterator<Item = (GpuKey, &Gpu)> {
        self.gpus().filter(|&(key, gpu)| gpu.used && self.keeps_gpu(key))
    }

    /// The same, but a GPU that several runs used is given once.
    pub fn distinct_gpus(&self) -> impl Iterator<Item = (GpuKey, &Gpu)> {
        let mut seen = foldhash::HashSet::default();
        self.chosen_gpus().filter(move |(_, Gpu { agent, .. })| {
            seen.insert((&agent.host, agent.gpu, agent.node, &agent.arch, &agent.product, &agent.uuid))
        })
    }

    /// The inputs that hold a rank that the filter keeps.
    pub fn chosen_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs().iter().filter(|input| self.keeps_input(input))
    }

    pub(crate) fn dispatch_chunks(&self) -> &[SelectedChunk] {
        &self.chunks
    }

    /// The warning for a table of dispatches, or of samples, that has no rows.
    pub(crate) fn why_empty(&self, of_samples: bool) -> Message {
        let has_statistics = self.inputs().iter().any(|input| !input.capture.metadata().statistics.is_empty());
        let text = match (of_samples, self.has_records(RecordKind::Dispatch), self.has_records(RecordKind::Sample)) {
            (true, _, false) => "no samples were recorded; `rcap run --sample 10ms` and `rcap sample` take them",
            (false, false, true) => "no dispatches were recorded, only samples: see `ranalyze table --by sample`",
            (false, false, false) if self.has_records(RecordKind::PcSample) => {
                "the input has PC samples and no dispatches, so there are no verdicts, metrics or timeline; \
                 `ranalyze source` shows where the samples fell"
            }
            (false, false, false) if has_statistics => {
                "the input has totals per name and no dispatches, so there are no verdicts, metrics or timeline; \
                 `ranalyze sql 'select * from statistics'` has every total"
            }
            (false, false, false) => "no dispatches were recorded",
            _ if self.filter().is_empty() => "no row could be read",
            _ => "the filters match nothing",
        };
        Message::warning(Code::NoRows, text)
    }
}
