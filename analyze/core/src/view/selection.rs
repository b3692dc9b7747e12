//! The filter, worked out once for every kernel, range and chunk.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::{AnyChunk, Interval};

use super::{Filter, Numbers, View};
use crate::error::Error;
use crate::message::{Code, Log};
use crate::store::{
    GpuKey, Input, JoinedChunk, Kernel, KernelKey, ProcessKey, RangeKey, RunKey, Sequence, Side, Store, TextKey,
};
use crate::text::{counted, short_name, some_of};

pub(super) struct Selection {
    pub filter: Filter,
    kernels: Vec<bool>,
    ranges: Vec<bool>,
}

impl Selection {
    pub fn new(store: &Store, filter: Filter) -> Result<Self, Error> {
        if filter.launches.as_ref().is_some_and(|launches| launches.contains(0)) {
            return Err(Error::InvalidOption("launches are counted from 1".into()));
        }
        let keeps = |kernel: &Kernel| filter.keeps_kernel(&store[kernel.name], &kernel.metadata.symbol);
        let kernels = store.kernels().iter().map(keeps).collect();
        let mut ranges: Vec<bool> = Vec::new();
        for (key, range) in store.ranges() {
            let name = &store[range.name];
            let is = |wanted: &String| wanted == name || wanted.ends_with(name) && *wanted == store.range_path(key);
            ranges.push(range.parent.is_some_and(|parent| ranges[parent.index()]) || filter.ranges.iter().any(is));
        }
        Ok(Self { filter, kernels, ranges })
    }
}

/// A chunk of dispatches of which a view may keep some rows. It is the unit of parallel work.
#[derive(Clone, Debug)]
pub(crate) struct SelectedChunk {
    joined: Arc<JoinedChunk>,
    /// Which rows the filter on launch numbers keeps, if there is one.
    pub chosen_launches: Option<Vec<bool>>,
}

impl std::ops::Deref for SelectedChunk {
    type Target = JoinedChunk;

    fn deref(&self) -> &JoinedChunk {
        &self.joined
    }
}

pub(super) fn select_chunks(view: &View, log: &Log) -> Vec<SelectedChunk> {
    let of_input = |(index, input): (usize, &Input)| {
        let (joined, log) = (view.joined(index), Log::default());
        log.extend(joined.messages.iter().cloned());
        warn_of_unmatched(view, index, &log);
        let chunks = joined.chunks.iter().filter(|chunk| view.keeps_process(chunk.process));
        let mut chunks: Vec<_> =
            chunks.map(|chunk| SelectedChunk { joined: chunk.clone(), chosen_launches: None }).collect();
        if let Some(launches) = &view.filter().launches {
            for chunks in chunks.chunk_by_mut(|a, b| a.process == b.process) {
                choose_launches(view, input, launches, chunks, &log);
            }
        }
        chunks.retain(|chunk| view.keeps_gpu(chunk.gpu) && view.reaches_window(input, chunk.stored(view)));
        (chunks, log.all())
    };
    let inputs = view.inputs().par_iter().enumerate().filter(|(_, input)| view.keeps_input(input));
    // Gathered in the inputs' order, so that the messages do not depend on the threads.
    let (chunks, messages): (Vec<_>, Vec<_>) = inputs.map(of_input).unzip();
    log.extend(messages.into_iter().flatten());
    chunks.into_iter().flatten().collect()
}

/// Numbers the launches of each kernel name in one process's chunks, and marks those that are `wanted`.
fn choose_launches(view: &View, input: &Input, wanted: &Numbers, chunks: &mut [SelectedChunk], log: &Log) {
    let indices: Vec<u32> = chunks.iter().map(|chunk| chunk.index).collect();
    let sequence = Sequence::new(input, &indices, log);
    let mut launches: HashMap<TextKey, u64> = HashMap::default();
    for entry in sequence.entries() {
        let Some((kind, _)) = sequence.kinds.get_index(entry.kind) else { continue };
        let Ok(at) = indices.binary_search(&entry.location.chunk) else { continue };
        let launch = launches.entry(view[kind.kernel].name).or_default();
        *launch += 1;
        let rows = chunks[at].stored(view).rows();
        let chosen = chunks[at].chosen_launches.get_or_insert_with(|| vec![false; rows]);
        chosen[entry.location.row as usize] = wanted.contains(*launch);
    }
}

fn warn_of_unmatched(view: &View, input: usize, log: &Log) {
    let mut sides: BTreeMap<Side, BTreeMap<TextKey, u64>> = BTreeMap::new();
    for (unmatched, dispatches) in &view.joined(input).unmatched {
        let keeps_process = unmatched.process.is_none_or(|process| view.keeps_process(process));
        if keeps_process && view.keeps_kernel(unmatched.kernel) && view.keeps_gpu(unmatched.gpu) {
            *sides.entry(unmatched.side).or_default().entry(view[unmatched.kernel].name).or_default() += dispatches;
        }
    }
    for (side, kernels) in sides {
        let names: Vec<String> = kernels.keys().map(|&name| short_name(&view[name])).collect();
        let (path, amount) = (view.inputs()[input].path.display(), counted(kernels.values().sum(), "dispatch"));
        let outcome = match side {
            Side::FirstRun => "of the first run had no match in a later run, whose counters are null for them",
            Side::LaterRun => "of later runs had no match in the first run, and are left out",
        };
        let text = format!("{path}: the application's runs differ: {amount} {outcome} ({})", some_of(&names, 3));
        log.warn(Code::UnmatchedDispatches, text);
    }
}

impl View {
    pub(crate) fn keeps_kernel(&self, kernel: KernelKey) -> bool {
        self.selection.kernels[kernel.index()]
    }

    pub(crate) fn keeps_range(&self, range: Option<RangeKey>) -> bool {
        self.filter().ranges.is_empty() || range.is_some_and(|range| self.selection.ranges[range.index()])
    }

    pub(crate) fn keeps_gpu(&self, gpu: GpuKey) -> bool {
        let gpus = self.filter().gpus.as_ref();
        gpus.is_none_or(|gpus| self[gpu].agent.gpu.is_some_and(|number| gpus.contains(number.into())))
    }

    pub(crate) fn keeps_process(&self, process: ProcessKey) -> bool {
        let ranks = self.filter().ranks.as_ref();
        self.process.is_none_or(|only| only == process)
            && ranks.is_none_or(|ranks| self[process].metadata.rank.is_some_and(|rank| ranks.contains(rank.into())))
    }

    /// Samples and readings belong to no process: they go with the ranks that their file holds.
    pub(crate) fn keeps_input(&self, input: &Input) -> bool {
        self.filter().ranks.is_none() || input.processes.values().any(|&process| self.keeps_process(process))
    }

    /// The chosen window of a run, on its axis.
    pub(crate) fn window(&self, run: RunKey) -> Option<Interval> {
        let (window, start) = (self.filter().time?, self[run].start_ns.unwrap_or(0));
        Some(Interval::new(start.saturating_add(window.from_ns), start.saturating_add(window.until_ns)))
    }

    /// What has no time is in no window.
    pub(crate) fn keeps_time(&self, run: RunKey, time: Option<Interval>) -> bool {
        self.window(run).is_none_or(|window| {
            time.is_some_and(|time| {
                time.start_ns < window.end_ns && (time.end_ns > window.start_ns || time.start_ns >= window.start_ns)
            })
        })
    }

    /// Whether any row of a batch can be in the chosen window.
    pub(crate) fn reaches_window(&self, input: &Input, chunk: &AnyChunk) -> bool {
        let span = chunk.span().map(|span| Interval::new(span.start_ns, span.end_ns.saturating_add(1)));
        self.keeps_time(input.run, span.map(|span| input.interval(span)))
    }
}
