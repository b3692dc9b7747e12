//! The dispatches that no pass counted, added up by launch. Nearly all of a long run's are such, and a query that groups
//! them in several ways reads them once.

use indexmap::IndexMap;
use rayon::prelude::*;
use rcap_format::{DispatchId, KernelId, Launch, Status};

use super::batch::DispatchRows;
use super::{Dispatch, Scan, SelectedChunk, View, parallel_batches};
use crate::durations::Durations;
use crate::store::{GpuKey, KernelKey, Store};

/// More distinct launches than this would take over 100 MB, and are not added up.
const MOST_LAUNCHES: usize = 1 << 18;

/// The decoded columns of a row, in values.
const ROW_VALUES: usize = 12;

/// A kernel with its shape and memory, on one model of GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LaunchKey(usize, Launch);

impl LaunchKey {
    pub fn new(store: &Store, gpu: GpuKey, kernel: KernelKey, mut launch: Launch) -> Self {
        launch.kernel = KernelId(kernel.0);
        Self(store.model_of(gpu), launch)
    }
}

/// The dispatches of one [`LaunchKey`].
pub(crate) struct TimedLaunch {
    pub first: Dispatch,
    pub dispatches: u64,
    /// Whether any is unfinished or unmeasured, or ends before it starts.
    pub has_trouble: bool,
    pub durations: Durations,
}

pub(crate) type TimedLaunches = IndexMap<LaunchKey, TimedLaunch, foldhash::fast::RandomState>;

impl SelectedChunk {
    /// Whether no pass counted any of its rows, or tried to.
    pub fn is_only_timed(&self, view: &View) -> bool {
        self.stored(view).source().layout.is_none() && self.other_passes.is_empty() && self.failures.is_empty()
    }
}

/// The chosen rows of one launch in one batch.
#[derive(Clone, Copy)]
struct Tally {
    /// The lowest id, and its row.
    first: (DispatchId, u32),
    dispatches: u32,
    has_trouble: bool,
    /// Where its durations end.
    end: u32,
}

/// A tally for each launch of a batch, and their durations, launch by launch.
fn tally(rows: &DispatchRows) -> (Vec<Tally>, Vec<f64>) {
    let none = Tally { first: (DispatchId(u64::MAX), u32::MAX), dispatches: 0, has_trouble: false, end: 0 };
    let (mut tallies, mut timed) = (vec![none; rows.kernels.len()], Vec::with_capacity(rows.columns.count()));
    for at in (0..rows.columns.count()).filter(|&at| rows.is_chosen(at)) {
        let row = rows.columns.row(at);
        let (tally, duration_ns) = (&mut tallies[row.launch as usize], row.duration_ns());
        tally.first = tally.first.min((row.id, at as u32));
        tally.dispatches += 1;
        tally.has_trouble |= row.status != Status::Ok || row.time.is_some() && duration_ns.is_none();
        if let Some(ns) = duration_ns {
            tally.end += 1;
            timed.push((row.launch, ns));
        }
    }
    // Each `end` goes back to where its launch's durations begin, and advances as they are put there.
    tallies.iter_mut().fold(0, |start, tally| start + std::mem::replace(&mut tally.end, start));
    let mut durations = vec![0.0; timed.len()];
    for (launch, ns) in timed {
        let end = &mut tallies[launch as usize].end;
        durations[*end as usize] = ns;
        *end += 1;
    }
    (tallies, durations)
}

impl Scan {
    /// The chosen dispatches of the chunks that are [only timed](SelectedChunk::is_only_timed). Absent if they have too
    /// many distinct launches.
    pub(crate) fn timed_launches(&self) -> Option<&TimedLaunches> {
        if self.timed_launches.get().is_none() {
            // Not within `get_or_init`: while it waits for rayon, this thread may pick up work that asks again.
            _ = self.timed_launches.set(self.add_up_launches());
        }
        self.timed_launches.get()?.as_ref()
    }

    fn add_up_launches(&self) -> Option<TimedLaunches> {
        self.begin_pass();
        let chunks: Vec<&SelectedChunk> =
            self.dispatch_chunks().iter().filter(|chunk| chunk.is_only_timed(self)).collect();
        let (mut all, mut last_of_kernel) = (TimedLaunches::default(), vec![u32::MAX; self.kernels().len()]);
        for some in parallel_batches(&chunks, |chunk| chunk.stored(self).rows() * ROW_VALUES) {
            let read = |&chunk| self.dispatch_rows(chunk).map(|rows| (chunk, tally(&rows), rows));
            let batches: Vec<(&SelectedChunk, _, _)> = some.par_iter().with_max_len(1).filter_map(read).collect();
            // In order, so that results do not depend on the number of threads.
            for (chunk, (tallies, durations), rows) in batches {
                let key = |at: usize| LaunchKey::new(self, chunk.gpu, rows.kernels[at], rows.columns.launches[at]);
                // Most kernels are launched as they were last time. Looking all those up first lets their misses of the
                // cache overlap.
                let as_last_time = |at: usize| {
                    let index = last_of_kernel[rows.kernels[at].index()] as usize;
                    all.get_index(index).is_some_and(|(known, _)| *known == key(at)).then_some(index)
                };
                let known: Vec<Option<usize>> = (0..tallies.len()).map(as_last_time).collect();
                let mut start = 0;
                for (at, tally) in tallies.into_iter().enumerate().filter(|(_, tally)| tally.dispatches > 0) {
                    let first = || rows.row(tally.first.1 as usize);
                    let index = known[at].unwrap_or_else(|| {
                        let entry = all.entry(key(at));
                        let (index, durations) = (entry.index(), Durations::default());
                        entry.or_insert_with(|| TimedLaunch {
                            first: first(),
                            dispatches: 0,
                            has_trouble: false,
                            durations,
                        });
                        last_of_kernel[rows.kernels[at].index()] = index as u32;
                        index
                    });
                    let launch = &mut all[index];
                    if (chunk.process, tally.first.0) < (launch.first.process, launch.first.id) {
                        launch.first = first();
                    }
                    launch.dispatches += u64::from(tally.dispatches);
                    launch.has_trouble |= tally.has_trouble;
                    launch.durations.add(&durations[start..tally.end as usize]);
                    start = tally.end as usize;
                }
            }
            if all.len() > MOST_LAUNCHES {
                return None;
            }
        }
        all.values_mut().collect::<Vec<_>>().into_par_iter().for_each(|launch| launch.durations.settle());
        Some(all)
    }
}
