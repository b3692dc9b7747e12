//! Checks for data that cannot be true. They only report: the corrections that verdicts use are the store's.

mod counts;
mod endings;
mod sensors;
mod system_info;

use crate::column::Table;
use crate::message::{Code, Log, Message};
use crate::metrics::Metrics;
use crate::view::Scan;

pub use endings::check_endings;
pub(crate) use sensors::check_sensors;

/// A table checks about this many stored chunks, so that checking costs little beside the table itself.
const SPOT_CHECKS: usize = 8;

/// What a percentage may be, allowing for counters that start and stop a few cycles apart.
const POSSIBLE_PCT: std::ops::RangeInclusive<f64> = -1.0..=105.0;

/// Checks the GPUs' properties, and the counters and durations of every chosen dispatch.
pub fn check_all(scan: &Scan) -> Vec<Message> {
    [system_info::check(scan), counts::check(scan, 1)].concat()
}

/// Checks some of the dispatches, and the properties if `metrics` read any counter. Adds to the scan's messages.
pub fn spot_check(metrics: &Metrics) {
    let scan = metrics.scan();
    if metrics.plans().any(|plan| !plan.counters.is_empty()) {
        scan.log().extend(system_info::check(scan));
    }
    scan.log().extend(counts::check(scan, scan.dispatch_chunks().len().div_ceil(SPOT_CHECKS).max(1)));
}

/// Warns of percentages outside their range. A share of a peak may pass 100: caches and packed arithmetic exceed it.
pub(crate) fn check_shares(table: &Table, log: &Log) {
    for column in table.columns.iter().filter(|column| column.unit == "%" && !column.name.ends_with("_of_peak")) {
        if (0..column.len()).filter_map(|row| column.number(row)).any(|pct| !POSSIBLE_PCT.contains(&pct)) {
            let name = &column.name;
            let text = format!(
                "{name} has values outside 0 to 100%, which are shown as computed; `ranalyze explain {name} INPUT` \
                 shows the counters that disagree"
            );
            log.warn(Code::ImpossibleShare, text);
        }
    }
}
