//! Checks for data that cannot be true. They only report: the store and `metrics` make the corrections.

mod counts;
mod endings;
mod sensors;
mod system_info;

use crate::group::Group;
use crate::message::{Code, Message};
use crate::metrics::{Dims, Metrics};
use crate::store::Subject;
use crate::view::Scan;

pub use endings::check_endings;
pub(crate) use endings::check_endings_of;
pub(crate) use sensors::check_sensors;

/// A table checks about this many stored chunks, so that checking costs little beside the table itself.
const SPOT_CHECKS: usize = 8;

/// The rates that a verdict sets against the memory's ceiling.
const TRAFFIC: [&str; 2] = ["hbm_estimate_gbps", "hbm_read_gbps"];

/// Checks the GPUs' properties, and the counters and durations of every chosen dispatch. `groups` are those dispatches,
/// grouped in any way.
pub fn check_all(scan: &Scan, groups: &[Group]) -> Vec<Message> {
    let verdict: Vec<&str> = scan.sections().metrics("verdict").collect();
    check_all_beside(&Metrics::if_available(scan, &verdict, &Dims::Device), groups)
}

/// The same for a caller that has compiled the metrics of verdicts.
pub(crate) fn check_all_beside(metrics: &Metrics, groups: &[Group]) -> Vec<Message> {
    let scan = metrics.scan();
    let has_counters = groups.iter().any(|group| group.counted_dispatches > 0);
    let counts =
        if has_counters { counts::check(scan, 1) } else { Vec::from_iter(counts::zero_durations(groups, true)) };
    // Reading the counters raised these, and they belong with the other findings.
    let nulls = scan.log().take(&[Code::ZeroCounters, Code::TimestampsDoNotFit, Code::PossibleWrap, Code::PartialRead]);
    scan.log().extend(scan.remarks(Subject::Counters));
    let measured = |name: &&str| metrics.position(name).is_some_and(|metric| metrics.has_its_counters(metric));
    let mut used: Vec<&str> = scan.sections().metrics("verdict").filter(measured).collect();
    if TRAFFIC.iter().any(measured) {
        used.push("hbm_ceiling_gbps");
    }
    // Registers come into a verdict only beside counters.
    let registers = scan.remarks(Subject::Registers).filter(|_| !used.is_empty()).collect();
    [system_info::check(scan, &used), registers, nulls, counts].concat()
}

/// Checks some of the dispatches, and adds to the scan's messages what bears on `metrics`.
pub fn spot_check(metrics: &Metrics) {
    let scan = metrics.scan();
    let names: Vec<&str> = metrics.list().iter().map(|metric| metric.name.as_str()).collect();
    scan.log().extend(system_info::check(scan, &names));
    let counters = || metrics.plans().flat_map(|plan| &plan.counters);
    let reads_counters = counters().next().is_some();
    if reads_counters {
        scan.log().extend(scan.remarks(Subject::Counters));
    }
    // The check reads counters of its own, and their nulls are nothing to this query, unless the GPU did not count.
    let bears_on_query = |message: &Message| match message.code {
        Code::PossibleWrap | Code::PartialRead => false,
        Code::ZeroCounters => reads_counters,
        Code::ImpossibleClock => counters().any(|counter| counter.name.starts_with("GRBM_")),
        _ => true,
    };
    let step = scan.dispatch_chunks().len().div_ceil(SPOT_CHECKS).max(1);
    let checked = scan.query_with_progress(scan.progress().clone(), |scan| counts::check(scan, step));
    scan.log().extend(checked.messages.into_iter().chain(checked.value).filter(bears_on_query));
}
