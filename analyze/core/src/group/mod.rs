//! Dispatches grouped by keys, with their metrics aggregated. Memory grows with the number of groups, not of dispatches.

mod key;
mod origin;
mod reading;
mod remarks;
mod sums;

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use rayon::prelude::*;
use rcap_format::{Interval, Status};

pub(crate) use key::key_values;
pub use key::{Key, Shape};
pub(crate) use origin::Origins;
pub use origin::{Line, Origin};
pub use remarks::remark_on_shares;
pub(crate) use remarks::{partial_time, remark_on, remark_on_sums};

pub use crate::durations::Durations;
use crate::metrics::{Cell, Metrics};
use crate::store::GpuKey;
use crate::view::Dispatch;
pub(crate) use reading::{open_by, open_by_launch};
use sums::AccumulatorLayout;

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
    /// The keys that cannot be read from that.
    pub origin: Origin,
    /// How many there are.
    pub dispatches: u64,
    /// How many of them have counters.
    pub counted_dispatches: u64,
    /// Whether any is unfinished or unmeasured, or ends before it starts.
    pub(crate) has_trouble: bool,
    /// How long they took.
    pub durations: Durations,
    /// The metrics, by their indices in [`Metrics::list`]. Groups in which all are null share them.
    pub metrics: Arc<[AggregatedMetric]>,
}

/// One metric over a group.
#[derive(Clone, Debug)]
pub struct AggregatedMetric {
    cells: Arc<[Cell]>,
    pub(crate) values: Vec<f64>,
    rows: u64,
}

impl AggregatedMetric {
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

/// The chosen samples of one GPU.
pub(crate) struct SampleGroup {
    pub gpu: GpuKey,
    /// How many were measured.
    pub samples: u64,
    /// The sum of their lengths.
    pub covered_ns: u64,
    /// From the start of the first of them to the end of the last.
    pub span: Option<Interval>,
    pub metrics: Vec<AggregatedMetric>,
}

impl SampleGroup {
    fn new(gpu: GpuKey) -> Self {
        Self { gpu, samples: 0, covered_ns: 0, span: None, metrics: Vec::new() }
    }

    fn add(&mut self, samples: u64, covered_ns: u64, span: Option<Interval>) {
        self.samples += samples;
        self.covered_ns = self.covered_ns.saturating_add(covered_ns);
        let both = self.span.into_iter().chain(span);
        self.span = both.reduce(|a, b| Interval::new(a.start_ns.min(b.start_ns), a.end_ns.max(b.end_ns)));
    }
}

/// A group whose metrics are still running sums.
#[derive(Clone)]
struct PartialGroup {
    group: Group,
    /// Empty while all are zero.
    sums: Vec<f64>,
}

fn merge<K: Hash + Eq>(into: &mut Map<K, PartialGroup>, key: K, partial: PartialGroup) {
    let PartialGroup { group, sums } = match into.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(partial);
            return;
        }
        Entry::Occupied(entry) => entry.into_mut(),
    };
    group.absorb(&partial.group);
    if sums.is_empty() { *sums = partial.sums } else { sums::add(sums, &partial.sums) }
}

impl Group {
    /// The launches of all the `groups`, with no metrics.
    pub(crate) fn of_all<'a>(groups: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut groups = groups.into_iter();
        let mut all = Self { metrics: Arc::default(), ..groups.next()?.clone() };
        groups.for_each(|group| all.absorb(group));
        all.durations.settle();
        Some(all)
    }

    fn absorb(&mut self, other: &Self) {
        self.consider_first(&other.first);
        self.dispatches += other.dispatches;
        self.counted_dispatches += other.counted_dispatches;
        self.has_trouble |= other.has_trouble;
        self.durations.merge(&other.durations);
    }

    fn consider_first(&mut self, row: &Dispatch) {
        if (row.process, row.id) < (self.first.process, self.first.id) {
            self.first = *row;
        }
    }
}

/// Groups the chosen dispatches, largest total time first. With no keys there is one group for each GPU model.
pub fn by_keys(metrics: &Metrics, keys: &[Key], aggregate: Aggregate) -> Vec<Group> {
    by_keys_with(metrics, keys, &Origins::new(metrics.scan(), keys), aggregate)
}

pub(crate) fn by_keys_with(metrics: &Metrics, keys: &[Key], origins: &Origins, aggregate: Aggregate) -> Vec<Group> {
    let values = key_values(metrics.scan(), keys);
    if keys.iter().all(|key| matches!(key, Key::Kernel | Key::Shape)) {
        return by_launch(metrics, aggregate, values).into_iter().map(|(_, group)| group).collect();
    }
    // Without the wider key, the common tables are faster.
    if keys.iter().all(|key| matches!(key, Key::Kernel | Key::Shape | Key::Range | Key::Rank | Key::Gpu)) {
        return by(metrics, 1, aggregate, values).into_iter().map(|(_, group)| group).collect();
    }
    let groups = by(metrics, 1, aggregate, |row| Some((values(row)?, origins.of_dispatch(row))));
    groups.into_iter().map(|((_, origin), group)| Group { origin, ..group }).collect()
}

/// Groups by any key, leaving out the dispatches that have none. It reads every `step`th stored batch.
pub(crate) fn by<K: Copy + Hash + Eq + Send>(
    metrics: &Metrics,
    step: usize,
    aggregate: Aggregate,
    key: impl Fn(&Dispatch) -> Option<K> + Sync,
) -> Vec<(K, Group)> {
    let OpenGroups { layouts, partials } = open_by(metrics, step, key);
    finish(&layouts, partials, aggregate)
}

/// As [`by`], and far quicker on long runs, for a key that [`open_by_launch`] takes.
pub(crate) fn by_launch<K: Copy + Hash + Eq + Send>(
    metrics: &Metrics,
    aggregate: Aggregate,
    key: impl Fn(&Dispatch) -> Option<K> + Sync,
) -> Vec<(K, Group)> {
    let OpenGroups { layouts, partials } = open_by_launch(metrics, key);
    finish(&layouts, partials, aggregate)
}

/// Groups that can still be merged, so that one scan gives both the parts and the whole.
pub(crate) struct OpenGroups<'a, K> {
    layouts: Vec<AccumulatorLayout<'a>>,
    partials: Map<(K, usize), PartialGroup>,
}

impl<K: Copy> OpenGroups<'_, K> {
    /// Merges the groups that get the same `key`, and leaves out those that get none. Counts are per dispatch.
    pub fn merged<L: Hash + Eq + Send>(&self, key: impl Fn(K) -> Option<L>) -> Vec<(L, Group)> {
        let mut partials = Map::default();
        for (&(part, class), partial) in &self.partials {
            if let Some(key) = key(part) {
                merge(&mut partials, (key, class), partial.clone());
            }
        }
        finish(&self.layouts, partials, Aggregate::Mean)
    }
}

fn finish<K: Send>(
    layouts: &[AccumulatorLayout],
    mut partials: Map<(K, usize), PartialGroup>,
    aggregate: Aggregate,
) -> Vec<(K, Group)> {
    for (class, layout) in layouts.iter().enumerate() {
        let members = partials.iter_mut().filter(|((_, of), _)| *of == class).map(|(_, partial)| partial);
        let (bare, members): (Vec<_>, Vec<_>) = members.partition(|partial| partial.sums.is_empty());
        if !bare.is_empty() {
            let nulls: Arc<[_]> = layout.finish(&[&vec![0.0; layout.width]], aggregate).concat().into();
            bare.into_iter().for_each(|partial| partial.group.metrics = nulls.clone());
        }
        let (groups, sums): (Vec<_>, Vec<_>) =
            members.into_iter().map(|partial| (&mut partial.group, &partial.sums[..])).unzip();
        groups
            .into_iter()
            .zip(layout.finish(&sums, aggregate))
            .for_each(|(group, metrics)| group.metrics = metrics.into());
    }
    let mut groups: Vec<(K, Group)> = partials.into_iter().map(|((key, _), partial)| (key, partial.group)).collect();
    groups.par_iter_mut().for_each(|(_, group)| group.durations.settle());
    // The bits of floats that are not negative are in their order.
    let time = |group: &Group| group.durations.total().map(|ns| ns.max(0.0).to_bits());
    groups.sort_by_cached_key(|(_, group)| (Reverse(time(group)), group.first.process, group.first.id));
    groups
}

/// The metrics over all of each GPU's samples.
pub(crate) fn samples_by_gpu(metrics: &Metrics) -> Vec<SampleGroup> {
    let scan = metrics.scan();
    let layouts: Vec<AccumulatorLayout> = metrics.classes.iter().map(AccumulatorLayout::new).collect();
    let partial = |&(input, chunk): &(_, u32)| {
        let batch = scan.sample_batch(input, chunk);
        let measured = batch.rows.iter().filter(|row| row.status == Status::Ok).map(|row| row.time);
        let (layout, gathered) = (&layouts[metrics.class_of(batch.gpu)], metrics.gather(&batch));
        let mut group = SampleGroup::new(batch.gpu);
        measured.for_each(|time| group.add(1, time.duration_ns().unwrap_or(0), Some(time)));
        (group, layout.add_up(&gathered, &vec![0; batch.rows.len()], 1, true))
    };
    let mut totals: Map<GpuKey, (SampleGroup, Vec<f64>)> = Map::default();
    for (part, more) in scan.sample_chunks().concat().par_iter().map(partial).collect::<Vec<_>>() {
        let (group, sums) =
            totals.entry(part.gpu).or_insert_with(|| (SampleGroup::new(part.gpu), vec![0.0; more.len()]));
        group.add(part.samples, part.covered_ns, part.span);
        sums::add(sums, &more);
    }
    let finish = |(group, mut sums): (SampleGroup, Vec<f64>)| {
        let layout = &layouts[metrics.class_of(group.gpu)];
        layout.balance(&mut sums);
        layout.weigh(&mut sums, None);
        SampleGroup { metrics: layout.finish(&[&sums], Aggregate::Mean).concat(), ..group }
    };
    totals.into_values().map(finish).collect()
}
