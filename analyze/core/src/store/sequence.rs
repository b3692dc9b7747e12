//! The dispatches of some batches of one process, in launch order, with only a few batches in memory at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use rayon::prelude::*;
use rcap_format::{Capture, DispatchColumns, DispatchId, Launch, Status};

use super::{GpuKey, Input, KernelKey, RowRef, TextKey};
use crate::message::Log;

/// What dispatches that are launched alike have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LaunchKind {
    pub gpu: GpuKey,
    pub kernel: KernelKey,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
}

/// What matching needs to know of a dispatch.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub id: DispatchId,
    pub location: RowRef,
    /// Its index in [`Sequence::kinds`].
    pub kind: usize,
    pub status: Status,
    pub reason: Option<TextKey>,
}

pub(crate) struct Sequence<'a> {
    log: &'a Log,
    input: &'a Input,
    /// The batches that can be read, each after its lowest id, in that order.
    chunks: Vec<(DispatchId, u32)>,
    is_damaged: bool,
    /// Each kind, and how many dispatches are of it.
    pub kinds: indexmap::IndexMap<LaunchKind, u64, foldhash::fast::RandomState>,
    /// How many of the dispatches can be matched by occurrence. See [`stop_at_loss`](Self::stop_at_loss).
    pub countable: usize,
}

impl<'a> Sequence<'a> {
    pub fn new(input: &'a Input, chunks: &[u32], log: &'a Log) -> Self {
        let is_damaged = !input.capture.problems().is_empty();
        let mut sequence = Self { log, input, chunks: Vec::new(), is_damaged, kinds: Default::default(), countable: 0 };
        for some in chunks.chunks(8) {
            let count_kinds = |&chunk: &u32| {
                let batch = sequence.decode(chunk)?;
                let mut counts = vec![0; batch.launches.len()];
                (0..batch.count()).for_each(|at| counts[batch.row(at).launch as usize] += 1);
                let kinds: Vec<_> =
                    batch.launches.iter().map(|launch| sequence.kind(chunk, launch)).zip(counts).collect();
                Some(((0..batch.count()).map(|at| batch.row(at).id).min()?, chunk, kinds))
            };
            for counted in some.par_iter().map(count_kinds).collect::<Vec<_>>() {
                sequence.is_damaged |= counted.is_none();
                let Some((lowest, chunk, kinds)) = counted else { continue };
                sequence.chunks.push((lowest, chunk));
                kinds.into_iter().for_each(|(kind, count)| *sequence.kinds.entry(kind).or_default() += count);
            }
        }
        sequence.chunks.sort_unstable();
        sequence.countable = sequence.kinds.values().sum::<u64>() as usize;
        sequence
    }

    /// After a lost dispatch, occurrences can no longer be counted, and would pair the wrong launches. In a damaged
    /// capture, a gap in the ids is taken for such a loss, and the counts of kinds end there.
    pub fn stop_at_loss(mut self) -> Self {
        if self.is_damaged {
            let mut counts = vec![0; self.kinds.len()];
            let first_id = self.chunks.first().map_or(0, |(lowest, _)| lowest.0.min(1));
            let unbroken = (first_id..).zip(self.entries()).take_while(|(id, entry)| entry.id.0 == *id);
            self.countable = unbroken.map(|(_, entry)| counts[entry.kind] += 1).count();
            self.kinds.values_mut().zip(counts).for_each(|(known, count)| *known = count);
        }
        self
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let mut unopened = self.chunks.iter().peekable();
        // Each open batch has its next entry last.
        let (mut open, mut heap) = (Vec::<Vec<Entry>>::new(), BinaryHeap::<Reverse<(DispatchId, usize)>>::new());
        std::iter::from_fn(move || {
            while let Some(&(_, chunk)) =
                unopened.next_if(|(lowest, _)| heap.peek().is_none_or(|top| *lowest <= top.0.0))
            {
                let entries = self.entries_of(chunk);
                heap.extend(entries.last().map(|next| Reverse((next.id, open.len()))));
                open.push(entries);
            }
            let mut top = heap.peek_mut()?;
            let rest = &mut open[top.0.1];
            let entry = rest.pop();
            match rest.last() {
                Some(next) => top.0.0 = next.id,
                None => {
                    *rest = Vec::new();
                    PeekMut::pop(top);
                }
            }
            entry
        })
    }

    /// The last to be launched comes first.
    fn entries_of(&self, chunk: u32) -> Vec<Entry> {
        let Some(batch) = self.decode(chunk) else { return Vec::new() };
        let kinds: Vec<_> =
            batch.launches.iter().map(|launch| self.kinds.get_index_of(&self.kind(chunk, launch))).collect();
        let entry = |row: usize| {
            let dispatch = batch.row(row);
            let (location, reason) = (RowRef { chunk, row: row as u32 }, self.input.text(dispatch.reason));
            Some(Entry {
                id: dispatch.id,
                location,
                kind: kinds[dispatch.launch as usize]?,
                status: dispatch.status,
                reason,
            })
        };
        let mut entries = Vec::with_capacity(batch.count());
        entries.extend((0..batch.count()).rev().filter_map(entry));
        entries.sort_by_key(|entry| Reverse(entry.id));
        entries
    }

    fn decode(&self, chunk: u32) -> Option<DispatchColumns> {
        self.input.read_as(&self.input.capture.dispatch_chunks()[chunk as usize], self.log, Capture::dispatch_columns)
    }

    fn kind(&self, chunk: u32, launch: &Launch) -> LaunchKind {
        let agent = self.input.capture.dispatch_chunks()[chunk as usize].source().agent;
        let (gpu, kernel) = (self.input.gpus[&agent], self.input.kernel(launch.kernel));
        LaunchKind { gpu, kernel, grid: launch.grid, workgroup: launch.workgroup }
    }
}
