//! The stretches in which a program ran and `rcap` did not record it, as after `rcap stop`.
//!
//! `rcap` numbers every dispatch, recorded or not, so such a stretch shows as a hole in the numbers. So does a damaged
//! batch. Other tools' numbers have holes for other reasons.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rcap_format::{Capture, Chunk, Dispatch, Interval};

use super::overlap;
use crate::store::{Input, ProcessKey};
use crate::view::Scan;

/// A process's lowest and highest numbers are looked for in this many of its first batches, and of its last.
const EDGE_BATCHES: usize = 3;

/// The pauses of each process, in the order of their ends.
#[derive(Default)]
pub(super) struct Pauses(HashMap<ProcessKey, Vec<Interval>>);

/// Dispatches with consecutive numbers, by the first of those.
#[derive(Default)]
struct Runs(BTreeMap<u64, Run>);

#[derive(Clone, Copy)]
struct Run {
    last_id: u64,
    /// From the start of the first to the end of the last.
    time: Interval,
}

impl Runs {
    fn add_batch(&mut self, scan: &Scan, input: &Input, chunk: &Chunk<Dispatch>) {
        let Some(stored) = input.read_as(chunk, scan.log(), Capture::dispatch_columns) else { return };
        let mut rows: Vec<(u64, usize)> = (0..stored.count()).map(|at| (stored.row(at).id.0, at)).collect();
        rows.sort();
        for rows in rows.chunk_by(|a, b| b.0 - a.0 <= 1) {
            let time = |row: &Dispatch| row.time.or(row.submit_ns.map(|ns| Interval::new(ns, ns))).unwrap_or_default();
            let (first, last) = (&stored.row(rows[0].1), &stored.row(rows[rows.len() - 1].1));
            let time = input.interval(Interval::new(time(first).start_ns, time(last).end_ns));
            self.add(first.id.0, Run { last_id: last.id.0, time });
        }
    }

    fn add(&mut self, first_id: u64, mut run: Run) {
        if let Some(next) = run.last_id.checked_add(1).and_then(|id| self.0.remove(&id)) {
            (run.last_id, run.time.end_ns) = (next.last_id, next.time.end_ns);
        }
        match self.0.range_mut(..first_id).next_back() {
            Some((_, previous)) if previous.last_id == first_id - 1 => {
                (previous.last_id, previous.time.end_ns) = (run.last_id, run.time.end_ns);
            }
            _ => _ = self.0.insert(first_id, run),
        }
    }

    /// How many numbers lie between the lowest and the highest, both included.
    fn extent(&self) -> u64 {
        let ends = self.0.first_key_value().zip(self.0.last_key_value());
        ends.map_or(0, |((first_id, _), (_, last))| (last.last_id - first_id).saturating_add(1))
    }
}

impl Pauses {
    pub fn find(scan: &Scan) -> Self {
        let mut all = Self::default();
        let is_ours = |input: &&Input| input.capture.metadata().run.iter().any(|run| !run.is_imported());
        for input in scan.chosen_inputs().filter(is_ours) {
            let mut chunks: BTreeMap<ProcessKey, Vec<&Chunk<Dispatch>>> = BTreeMap::new();
            for chunk in input.capture.dispatch_chunks().iter().filter(|chunk| chunk.source().repeat == 0) {
                if let Some(&process) = input.processes.get(&chunk.source().process) {
                    chunks.entry(process).or_default().push(chunk);
                }
            }
            for (process, chunks) in chunks {
                let pauses = of_process(scan, input, &chunks);
                all.0.extend((!pauses.is_empty()).then_some((process, pauses)));
            }
        }
        all
    }

    /// Whether work of `process` that was not recorded may have run within `gap`.
    #[inline]
    pub fn reach(&self, process: ProcessKey, gap: Interval) -> bool {
        self.0.get(&process).is_some_and(|pauses| {
            let next = pauses.partition_point(|pause| pause.end_ns <= gap.start_ns);
            pauses.get(next).is_some_and(|&pause| overlap(pause, gap) > 0)
        })
    }
}

/// A pause lasts until the next recorded kernel starts, since that may have queued behind the others.
fn of_process(scan: &Scan, input: &Input, chunks: &[&Chunk<Dispatch>]) -> Vec<Interval> {
    let (first, rest) = chunks.split_at(chunks.len().min(EDGE_BATCHES));
    let (middle, last) = rest.split_at(rest.len().saturating_sub(EDGE_BATCHES));
    let mut runs = Runs::default();
    first.iter().chain(last).for_each(|chunk| runs.add_batch(scan, input, chunk));
    // Most recordings have as many rows as numbers, and need not be read through.
    if !middle.is_empty() && runs.extent() == chunks.iter().map(|chunk| chunk.rows() as u64).sum::<u64>() {
        return Vec::new();
    }
    middle.iter().for_each(|chunk| runs.add_batch(scan, input, chunk));
    let hole = |(before, after): (&Run, &Run)| Interval::new(before.time.end_ns, after.time.start_ns);
    let holes = runs.0.values().zip(runs.0.values().skip(1)).map(hole);
    let mut pauses: Vec<Interval> = holes.filter(|pause| 0 < pause.start_ns && pause.start_ns < pause.end_ns).collect();
    pauses.sort_by_key(|pause| pause.end_ns);
    pauses
}
