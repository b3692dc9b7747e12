//! Reads the chosen dispatches into groups whose metrics are still running sums.

use std::hash::Hash;

use foldhash::HashSet;
use rayon::prelude::*;
use rcap_format::Status;

use super::sums::AccumulatorLayout;
use super::{Group, Map, OpenGroups, PartialGroup, merge};
use crate::metrics::{Gathered, Metrics};
use crate::store::KernelKey;
use crate::view::{Batch, Dispatch, LaunchKey, SelectedChunk, TimedLaunch, parallel_batches};

/// What a row adds to its batch's sums, on average: its duration, and its share of its group's sums.
const ROW_VALUES: usize = 8;

/// The sums of this many launches are worked out together.
const BLOCK_LAUNCHES: usize = 1 << 10;

/// The launches that are alike, where passes rotate or only some launches were counted.
type Stratum = Option<(KernelKey, [u32; 3], [u32; 3])>;

/// Groups by any key, leaving out the dispatches that have none. It reads every `step`th stored batch.
pub(crate) fn open_by<'a, K: Copy + Hash + Eq + Send>(
    metrics: &'a Metrics,
    step: usize,
    key: impl Fn(&Dispatch) -> Option<K> + Sync,
) -> OpenGroups<'a, K> {
    let (scan, mut reader) = (metrics.scan(), Reader::new(metrics));
    reader.read(scan.dispatch_chunks().iter().step_by(step).collect(), |chunk| scan.dispatch_batch(chunk), &key);
    reader.finish()
}

/// The same for a key that, of a dispatch that was not counted, reads only the launch, the GPU's model, and whether the
/// duration lies above some limit. Such dispatches are taken launch by launch, without reading them again.
pub(crate) fn open_by_launch<'a, K: Copy + Hash + Eq + Send>(
    metrics: &'a Metrics,
    key: impl Fn(&Dispatch) -> Option<K> + Sync,
) -> OpenGroups<'a, K> {
    let (scan, mut reader) = (metrics.scan(), Reader::new(metrics));
    let models: HashSet<usize> = metrics.classes.iter().map(|class| scan.model_of(class.gpu)).collect();
    let adds_up =
        models.len() == metrics.classes.len() && reader.layouts.iter().all(AccumulatorLayout::adds_up_by_launch);
    let Some(launches) = adds_up.then(|| scan.timed_launches()).flatten() else { return open_by(metrics, 1, key) };

    let (mut whole, mut divided) = (vec![Vec::new(); metrics.classes.len()], HashSet::default());
    for (&identity, launch) in launches {
        let key_at = |duration_ns| key(&Dispatch { duration_ns, ..launch.first });
        let (durations, slowest) = (&launch.durations, key_at(launch.durations.max()));
        if key_at(durations.min()) != slowest || durations.count() < launch.dispatches && key_at(None) != slowest {
            divided.insert(identity);
        } else if let Some(key) = slowest {
            whole[metrics.class_of(launch.first.gpu)].push((key, launch));
        }
    }
    let chunks = scan.dispatch_chunks().iter().filter(|chunk| !divided.is_empty() || !chunk.is_only_timed(scan));
    let decode = |chunk: &SelectedChunk| {
        let (input, is_only_timed) = (&scan.inputs()[chunk.input], chunk.is_only_timed(scan));
        scan.dispatch_batch_of(chunk, |launch| {
            !is_only_timed || divided.contains(&LaunchKey::new(scan, chunk.gpu, input.kernel(launch.kernel), *launch))
        })
    };
    reader.read(chunks.collect(), decode, &key);
    for (class, launches) in whole.iter().enumerate() {
        launches.chunks(BLOCK_LAUNCHES).for_each(|block| reader.add_launches(class, block));
    }
    reader.finish()
}

struct Reader<'a, K> {
    metrics: &'a Metrics<'a>,
    layouts: Vec<AccumulatorLayout<'a>>,
    passes_apart: bool,
    is_stratified: bool,
    /// By key, stratum and class of GPU.
    strata: Map<((K, Stratum), usize), PartialGroup>,
    /// The strata that are complete, by key and class.
    partials: Map<(K, usize), PartialGroup>,
}

impl<'a, K: Copy + Hash + Eq + Send> Reader<'a, K> {
    fn new(metrics: &'a Metrics) -> Self {
        let (scan, layouts) = (metrics.scan(), metrics.classes.iter().map(AccumulatorLayout::new).collect());
        let passes_apart = scan.is_rotated() && metrics.list().iter().any(|metric| metric.cross_pass);
        let is_stratified = passes_apart || (scan.is_thinned() && !metrics.list().is_empty());
        Self { metrics, layouts, passes_apart, is_stratified, strata: Map::default(), partials: Map::default() }
    }

    fn read(
        &mut self,
        chunks: Vec<&'a SelectedChunk>,
        decode: impl Fn(&SelectedChunk) -> Batch<'a, Dispatch> + Sync,
        key: &(impl Fn(&Dispatch) -> Option<K> + Sync),
    ) {
        let Self { metrics, ref layouts, passes_apart, is_stratified, ref mut strata, .. } = *self;
        let key = |row: &Dispatch| Some((key(row)?, stratum(is_stratified, row)));
        metrics.scan().begin_pass();
        // Merged in order, so that results do not depend on the number of threads.
        for some in parallel_batches(&chunks, |chunk| chunk.stored(metrics.scan()).rows() * ROW_VALUES) {
            let partial = |chunk: &&SelectedChunk| sum_batch(&decode(chunk), metrics, layouts, passes_apart, &key);
            for (chunk, partials) in some.iter().zip(some.par_iter().with_max_len(1).map(partial).collect::<Vec<_>>()) {
                let class = metrics.class_of(chunk.gpu);
                partials.into_iter().for_each(|(key, partial)| merge(strata, (key, class), partial));
            }
        }
    }

    /// To be called once all batches are read.
    fn add_launches(&mut self, class: usize, launches: &[(K, &TimedLaunch)]) {
        let layout = &self.layouts[class];
        let sums = layout.has_metrics_without_counters().then(|| {
            let total = |launch: &TimedLaunch| Dispatch { duration_ns: launch.durations.total(), ..launch.first };
            let rows: Vec<Dispatch> = launches.iter().map(|(_, launch)| total(launch)).collect();
            let gathered = Gathered::without_counters(&self.metrics.classes[class], &rows, self.metrics.scan());
            layout.add_up(&gathered, &Vec::from_iter(0..rows.len() as u32), rows.len(), self.passes_apart)
        });
        for (at, &(key, &TimedLaunch { first, dispatches, has_trouble, ref durations })) in launches.iter().enumerate()
        {
            let layout = &self.layouts[class];
            let mut sums = sums.as_ref().map_or(Vec::new(), |sums| sums[at * layout.width..][..layout.width].to_vec());
            layout.repeat(&mut sums, dispatches, durations.count());
            let group =
                Group { dispatches, has_trouble, durations: durations.clone(), ..Group::beginning_with(&first) };
            let stratum = ((key, stratum(self.is_stratified, &first)), class);
            match self.strata.contains_key(&stratum) {
                true => merge(&mut self.strata, stratum, PartialGroup { group, sums }),
                false => self.complete((key, class), PartialGroup { group, sums }),
            }
        }
    }

    fn complete(&mut self, (key, class): (K, usize), mut stratum: PartialGroup) {
        let (scan, layout) = (self.metrics.scan(), &self.layouts[class]);
        if !stratum.sums.is_empty() {
            layout.balance(&mut stratum.sums);
            let is_thinned = scan[scan[stratum.group.first.process].run].metadata.thinned;
            layout.weigh(&mut stratum.sums, is_thinned.then_some(stratum.group.dispatches));
        }
        merge(&mut self.partials, (key, class), stratum);
    }

    fn finish(mut self) -> OpenGroups<'a, K> {
        for (((key, _), class), stratum) in std::mem::take(&mut self.strata) {
            self.complete((key, class), stratum);
        }
        OpenGroups { layouts: self.layouts, partials: self.partials }
    }
}

fn stratum(is_stratified: bool, row: &Dispatch) -> Stratum {
    is_stratified.then_some((row.kernel, row.grid, row.workgroup))
}

impl Group {
    /// A group that nothing has been added to.
    fn beginning_with(first: &Dispatch) -> Self {
        let (origin, dispatches, counted_dispatches, has_trouble, durations, metrics) = Default::default();
        Self { first: *first, origin, dispatches, counted_dispatches, has_trouble, durations, metrics }
    }
}

fn sum_batch<K: Copy + Hash + Eq>(
    batch: &Batch<Dispatch>,
    metrics: &Metrics,
    layouts: &[AccumulatorLayout],
    passes_apart: bool,
    key: &impl Fn(&Dispatch) -> Option<K>,
) -> Vec<(K, PartialGroup)> {
    // Rows with no key are summed up too, and then dropped.
    let mut keys: Map<Option<K>, (&Dispatch, usize)> = Map::default();
    let mut group_of = Vec::with_capacity(batch.rows.len());
    for row in &batch.rows {
        let entry = keys.entry(key(row));
        group_of.push(entry.index() as u32);
        entry.or_insert((row, 0)).1 += 1;
    }
    if keys.keys().all(Option::is_none) {
        return Vec::new();
    }
    // Groups are large, so they are made only when their number is known. Each has a stretch of the durations.
    let (mut groups, mut durations, mut start) = (Vec::with_capacity(keys.len()), vec![0.0; batch.rows.len()], 0);
    for &(first, rows) in keys.values() {
        groups.push((Group::beginning_with(first), start..start));
        start += rows;
    }
    for (row, &at) in batch.rows.iter().zip(&group_of) {
        let (group, timed) = &mut groups[at as usize];
        group.consider_first(row);
        group.dispatches += 1;
        group.counted_dispatches += u64::from(row.counted);
        group.has_trouble |= row.status != Status::Ok || row.ends_before_it_starts();
        if let Some(duration_ns) = row.duration_ns {
            durations[timed.end] = duration_ns;
            timed.end += 1;
        }
    }
    let layout = &layouts[metrics.class_of(batch.gpu)];
    let width = if batch.passes.is_empty() && !layout.has_metrics_without_counters() { 0 } else { layout.width };
    let sums = match width {
        0 => Vec::new(),
        _ => layout.add_up(&metrics.gather(batch), &group_of, groups.len(), passes_apart),
    };
    let mut partials = Vec::with_capacity(groups.len());
    for (at, (key, (mut group, timed))) in keys.into_keys().zip(groups).enumerate() {
        let Some(key) = key else { continue };
        group.durations.add(&durations[timed]);
        partials.push((key, PartialGroup { group, sums: sums[at * width..][..width].to_vec() }));
    }
    partials
}
