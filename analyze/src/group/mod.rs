//! Dispatches pooled by keys. Memory grows with the number of groups, not of dispatches.

mod durations;
mod key;
mod sums;

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use rayon::prelude::*;
use rcap_format::Status;

pub use durations::Durations;
pub use key::{Key, Shape};

use crate::dataset::{Unit, waves};
use crate::{Cell, Dataset, Dispatch, GpuKey, KernelKey, Metrics};
use sums::Ledger;

/// What a row adds to its batch's tallies, on average: its duration, and its share of its group's sums.
const ROW_VALUES: usize = 8;

type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// What a group's formula is applied to. Ratios come out the same either way: total over total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// The means of its inputs, so that counts are per dispatch.
    #[default]
    Mean,
    /// The sums of its inputs, so that counts are totals.
    Sum,
}

/// Dispatches that have the same keys and ran on GPUs of one model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// The first of them, from which the keys can be read.
    pub first: Dispatch,
    /// How many there are.
    pub dispatches: u64,
    /// How many of them have counters.
    pub counted_dispatches: u64,
    /// How long they took.
    pub durations: Durations,
    /// The metrics, by their places in [`Metrics::list`].
    pub metrics: Vec<Pooled>,
}

/// One metric over a group.
#[derive(Clone, Debug)]
pub struct Pooled {
    cells: Arc<[Cell]>,
    pub(crate) values: Vec<f64>,
    rows: u64,
}

impl Pooled {
    /// The value; `None` if it is null or has several cells.
    pub fn value(&self) -> Option<f64> {
        if let [value] = self.values[..] { Some(value).filter(|value| !value.is_nan()) } else { None }
    }

    /// The value in each cell.
    pub fn cells(&self) -> impl Iterator<Item = (Cell, Option<f64>)> {
        self.cells.iter().zip(&self.values).map(|(&cell, &value)| (cell, Some(value).filter(|value| !value.is_nan())))
    }

    /// How many dispatches, or samples, it rests on.
    pub fn rows(&self) -> u64 {
        self.rows
    }
}

struct Tally {
    group: Group,
    sums: Vec<f64>,
}

/// The launches that are alike, where passes rotate.
type Stratum = Option<(KernelKey, [u32; 3], [u32; 3])>;

fn merge<K: Hash + Eq>(into: &mut Map<K, Tally>, key: K, tally: Tally) {
    let Tally { group, sums } = match into.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(tally);
            return;
        }
        Entry::Occupied(entry) => entry.into_mut(),
    };
    group.consider_first(&tally.group.first);
    group.dispatches += tally.group.dispatches;
    group.counted_dispatches += tally.group.counted_dispatches;
    group.durations.merge(&tally.group.durations);
    sums::add(sums, &tally.sums);
}

impl Group {
    fn consider_first(&mut self, row: &Dispatch) {
        if (row.process, row.id) < (self.first.process, self.first.id) {
            self.first = *row;
        }
    }
}

impl Dataset {
    /// Pools the chosen dispatches, largest total time first. With no keys there is one group for each GPU model.
    /// `metrics` must come from this data set.
    pub fn groups(&self, keys: &[Key], metrics: &Metrics, aggregate: Aggregate) -> Vec<Group> {
        self.pool(1, metrics, aggregate, self.key_values(keys)).into_iter().map(|(_, group)| group).collect()
    }

    /// Pools by any key, leaving out the dispatches that have none. It reads every `step`th stored batch.
    pub(crate) fn pool<K: Copy + Hash + Eq + Send>(
        &self,
        step: usize,
        metrics: &Metrics,
        aggregate: Aggregate,
        key: impl Fn(&Dispatch) -> Option<K> + Sync,
    ) -> Vec<(K, Group)> {
        let ledgers: Vec<Ledger> = metrics.classes.iter().map(Ledger::new).collect();
        let passes_apart = self.is_rotated() && metrics.list().iter().any(|metric| metric.cross_pass);
        let key = |row: &Dispatch| Some((key(row)?, passes_apart.then_some((row.kernel, row.grid, row.workgroup))));
        self.begin_pass();
        let mut strata: Map<((K, Stratum), usize), Tally> = Map::default();
        // Merged in order, so that results do not depend on the number of threads.
        let units: Vec<&Unit> = self.units.iter().step_by(step).collect();
        for wave in waves(&units, |unit| unit.chunk(self).rows() * ROW_VALUES) {
            let tally = |unit: &&Unit| self.tally(unit, metrics, &ledgers, passes_apart, &key);
            for (unit, tallies) in wave.iter().zip(wave.par_iter().with_max_len(1).map(tally).collect::<Vec<_>>()) {
                let class = metrics.class_of(unit.gpu);
                tallies.into_iter().for_each(|(key, tally)| merge(&mut strata, (key, class), tally));
            }
        }
        let mut tallies: Map<(K, usize), Tally> = Map::default();
        for (((key, _), class), mut tally) in strata {
            ledgers[class].balance(&mut tally.sums);
            merge(&mut tallies, (key, class), tally);
        }
        for (class, ledger) in ledgers.iter().enumerate() {
            let members = tallies.iter_mut().filter(|((_, of), _)| *of == class);
            let (groups, sums): (Vec<_>, Vec<_>) =
                members.map(|(_, tally)| (&mut tally.group, &tally.sums[..])).unzip();
            groups.into_iter().zip(ledger.finish(&sums, aggregate)).for_each(|(group, pooled)| group.metrics = pooled);
        }
        let mut groups: Vec<(K, Group)> = tallies.into_iter().map(|((key, _), tally)| (key, tally.group)).collect();
        groups.par_iter_mut().for_each(|(_, group)| group.durations.settle());
        groups.sort_by(|(_, a), (_, b)| {
            let by_time = b.durations.total().unwrap_or(-1.0).total_cmp(&a.durations.total().unwrap_or(-1.0));
            by_time.then((a.first.process, a.first.id).cmp(&(b.first.process, b.first.id)))
        });
        groups
    }

    fn tally<K: Copy + Hash + Eq>(
        &self,
        unit: &Unit,
        metrics: &Metrics,
        ledgers: &[Ledger],
        passes_apart: bool,
        key: &impl Fn(&Dispatch) -> Option<K>,
    ) -> Vec<(K, Tally)> {
        let batch = self.dispatch_batch(unit);
        let mut groups: Map<Option<K>, Group> = Map::default();
        let mut group_of = Vec::with_capacity(batch.rows.len());
        for row in &batch.rows {
            let entry = groups.entry(key(row));
            group_of.push(entry.index() as u32);
            let group = entry.or_insert_with(|| {
                let (durations, metrics) = Default::default();
                Group { first: *row, dispatches: 0, counted_dispatches: 0, durations, metrics }
            });
            group.consider_first(row);
            group.dispatches += 1;
            group.counted_dispatches += u64::from(row.counted);
            row.duration_ns.into_iter().for_each(|ns| group.durations.add(ns));
        }
        if groups.keys().all(Option::is_none) {
            return Vec::new();
        }
        let ledger = &ledgers[metrics.class_of(unit.gpu)];
        let sums = ledger.add_up(&metrics.gather(self, &batch).1, &group_of, groups.len(), passes_apart);
        let tally = |(at, (key, group)): (usize, (Option<K>, Group))| {
            Some((key?, Tally { group, sums: sums[at * ledger.width..][..ledger.width].to_vec() }))
        };
        groups.into_iter().enumerate().filter_map(tally).collect()
    }

    /// Each sampled GPU's number of measured samples, and the metrics over all of them.
    pub(crate) fn pool_samples(&self, metrics: &Metrics) -> Vec<(GpuKey, u64, Vec<Pooled>)> {
        let ledgers: Vec<Ledger> = metrics.classes.iter().map(Ledger::new).collect();
        let tally = |&(input, chunk): &(_, u32)| {
            let batch = self.sample_batch(input, chunk);
            let measured = batch.rows.iter().filter(|row| row.status == Status::Ok).count() as u64;
            let (ledger, gathered) = (&ledgers[metrics.class_of(batch.gpu)], metrics.gather(self, &batch).1);
            (batch.gpu, measured, ledger.add_up(&gathered, &vec![0; batch.rows.len()], 1, true))
        };
        let mut totals: Map<GpuKey, (u64, Vec<f64>)> = Map::default();
        for (gpu, measured, more) in self.sample_chunks().concat().par_iter().map(tally).collect::<Vec<_>>() {
            let (samples, sums) = totals.entry(gpu).or_insert_with(|| (0, vec![0.0; more.len()]));
            *samples += measured;
            sums::add(sums, &more);
        }
        let finish = |(gpu, (samples, mut sums)): (GpuKey, (u64, Vec<f64>))| {
            let ledger = &ledgers[metrics.class_of(gpu)];
            ledger.balance(&mut sums);
            (gpu, samples, ledger.finish(&[&sums], Aggregate::Mean).concat())
        };
        totals.into_iter().map(finish).collect()
    }
}
