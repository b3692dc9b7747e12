//! How often each range was entered and for how long, under the filters.

use foldhash::HashSet;
use indexmap::IndexMap;
use rcap_format::{Event, EventKind, Interval};

use crate::group::Durations;
use crate::store::{ProcessKey, RangeKey};
use crate::view::Scan;

/// A launch is looked for in this many of the latest visits.
const LATEST_VISITS: usize = 256;

/// The visits to a range.
#[derive(Clone, Copy, Default)]
pub(super) struct Visits {
    pub calls: u64,
    pub wall_ns: u64,
    pub median_ns: Option<f64>,
    pub p99_ns: Option<f64>,
}

struct Visit {
    time: Interval,
    has_chosen_work: bool,
}

/// Whether the filter names kernels or GPUs, so that only the visits count in which one of those was launched.
pub(super) fn follows_dispatches(scan: &Scan) -> bool {
    !scan.filter().kernels.is_empty() || scan.filter().gpus.is_some()
}

/// The chosen visits, added up by `key`. The filter on launches numbers a range's visits as it does a kernel's launches.
pub(super) fn by<K: std::hash::Hash + Eq>(scan: &Scan, key: impl Fn(ProcessKey, RangeKey) -> K) -> IndexMap<K, Visits> {
    let mut all: IndexMap<(ProcessKey, RangeKey), Vec<Visit>> = IndexMap::new();
    for (input, process, event) in scan.process_records_at_any_time::<Event>() {
        if let EventKind::Range(id) = event.kind
            && let Some(range) = input.range(Some(id)).filter(|&range| scan.keeps_range(Some(range)))
        {
            let visit = Visit { time: input.interval(event.time), has_chosen_work: !follows_dispatches(scan) };
            all.entry((process, range)).or_default().push(visit);
        }
    }
    all.values_mut().for_each(|visits| visits.sort_by_key(|visit| visit.time.start_ns));
    if follows_dispatches(scan) {
        mark_chosen_work(scan, &mut all);
    }

    let mut sums: IndexMap<K, (u64, Durations)> = IndexMap::new();
    for ((process, range), visits) in all {
        let is_chosen = |(number, visit): &(u64, Visit)| {
            // Where kernels are named, it is their launches that the filter counts.
            let launches = scan.filter().launches.as_ref().filter(|_| scan.filter().kernels.is_empty());
            visit.has_chosen_work
                && launches.is_none_or(|launches| launches.contains(*number))
                && scan.keeps_time(scan[process].run, Some(visit.time))
        };
        for (_, visit) in (1..).zip(visits).filter(is_chosen) {
            let ((wall_ns, durations), ns) =
                (sums.entry(key(process, range)).or_default(), visit.time.duration_ns().unwrap_or(0));
            *wall_ns = wall_ns.saturating_add(ns);
            durations.add(&[ns as f64]);
        }
    }
    let finish = |(key, (wall_ns, mut durations)): (K, (u64, Durations))| {
        durations.settle();
        (
            key,
            Visits {
                calls: durations.count(),
                wall_ns,
                median_ns: durations.median(),
                p99_ns: durations.quantile(0.99),
            },
        )
    };
    sums.into_iter().map(finish).collect()
}

/// Where a source does not say when a dispatch was launched, it may have been in any visit to its range.
fn mark_chosen_work(scan: &Scan, all: &mut IndexMap<(ProcessKey, RangeKey), Vec<Visit>>) {
    let mut undated = HashSet::default();
    for row in scan.dispatch_batches().flat_map(|batch| batch.rows) {
        let Some(key) = row.range.map(|range| (row.process, range)) else { continue };
        let Some(visits) = all.get_mut(&key) else { continue };
        let Some(submit_ns) = row.submit_ns else {
            undated.insert(key);
            continue;
        };
        // Several threads can be in a range at once, so the last visit to begin need not be the one still open.
        let begun = visits.partition_point(|visit| visit.time.start_ns <= submit_ns);
        let open = visits[..begun].iter_mut().rev().take(LATEST_VISITS).find(|visit| visit.time.end_ns >= submit_ns);
        if let Some(visit) = open {
            visit.has_chosen_work = true;
        }
    }
    for key in &undated {
        all[key].iter_mut().for_each(|visit| visit.has_chosen_work = true);
    }
}
