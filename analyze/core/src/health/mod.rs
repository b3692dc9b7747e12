//! Checks for data that cannot be true. They only report: the store and `metrics` make the corrections.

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

/// The shares that dual issue takes up to 200%.
const DUAL_ISSUE_SHARES: [&str; 3] = ["valu_util_pct", "valu_issue_pct", "VALUBusy"];

/// Checks the GPUs' properties, and the counters and durations of every chosen dispatch.
pub fn check_all(scan: &Scan) -> Vec<Message> {
    let counts = counts::check(scan, 1);
    // Reading the counters raised these, and they belong with the other findings.
    let nulls = scan.log().take(&[Code::ZeroCounters, Code::TimestampsDoNotFit, Code::PossibleWrap]);
    [system_info::check(scan), scan.register_notes().collect(), nulls, counts].concat()
}

/// Checks some of the dispatches, and the properties if `metrics` read any counter. Adds to the scan's messages.
pub fn spot_check(metrics: &Metrics) {
    let scan = metrics.scan();
    if metrics.plans().any(|plan| !plan.counters.is_empty()) {
        scan.log().extend(system_info::check(scan));
    }
    // The check reads counters of its own, and their nulls are nothing to this query, unless the GPU did not count.
    let step = scan.dispatch_chunks().len().div_ceil(SPOT_CHECKS).max(1);
    let checked = scan.query_with_progress(scan.progress().clone(), |scan| counts::check(scan, step));
    scan.log().extend(checked.messages.into_iter().filter(|message| message.code != Code::PossibleWrap));
    scan.log().extend(checked.value);
}

/// Warns of percentages outside their range. A share of a peak may pass 100: caches and packed arithmetic exceed it.
pub(crate) fn check_shares(table: &Table, log: &Log) {
    let is_of_limit = |name: &str| name.ends_with("_of_peak") || name.ends_with("_of_ceiling");
    for column in table.columns.iter().filter(|column| column.unit == "%" && !is_of_limit(&column.name)) {
        let name = column.name.as_str();
        let impossible: Vec<f64> =
            (0..column.len()).filter_map(|row| column.number(row)).filter(|pct| !POSSIBLE_PCT.contains(pct)).collect();
        if impossible.is_empty() {
            continue;
        }
        if DUAL_ISSUE_SHARES.contains(&name) && impossible.iter().all(|pct| (100.0..=210.0).contains(pct)) {
            log.note(
                Code::ImpossibleShare,
                format!("{name} passes 100% where the GPU issues two vector instructions at once (dual issue)"),
            );
        } else {
            let text = format!(
                "{name} has values outside 0 to 100%, which are shown as computed; `ranalyze explain {name} INPUT` \
                 shows the counters that disagree"
            );
            log.warn(Code::ImpossibleShare, text);
        }
    }
}
