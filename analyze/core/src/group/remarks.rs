//! Says where an aggregated value rests on fewer dispatches, or means something else, than a reader would think.

use std::collections::BTreeMap;

use super::Group;
use crate::message::{Code, Message};
use crate::metrics::Metrics;
use crate::text::{count, counted, some_of};

pub(crate) fn remark_on(groups: &[Group], metrics: &Metrics) {
    let (scan, log) = (metrics.scan(), metrics.scan().log());
    let names_where = |test: &dyn Fn(usize) -> bool| -> Vec<&str> {
        let available = metrics.list().iter().enumerate().filter(|&(index, metric)| metric.available && test(index));
        available.map(|(_, metric)| metric.name.as_str()).collect()
    };
    log.extend(partial_time(groups));
    remark_on_shares(groups, metrics);
    let with_counters = || groups.iter().filter(|group| group.counted_dispatches > 0);
    if scan.is_rotated() && !metrics.list().is_empty() {
        let rows = || {
            with_counters().flat_map(|group| group.metrics.iter()).map(|metric| metric.rows()).filter(|&rows| rows > 0)
        };
        let (fewest, most) = (rows().min().unwrap_or(0), rows().max().unwrap_or(0));
        let amount = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
        let text = format!(
            "passes rotated over the launches, so each value rests on {amount} of them; in files, the \
             METRIC_dispatches columns give the numbers"
        );
        log.note(Code::RotatedPasses, text);
        let unmeasured = names_where(&|metric| with_counters().any(|group| group.metrics[metric].rows() == 0));
        if !unmeasured.is_empty() {
            let text = format!(
                "{} {} null for kernels that had too few launches to meet every pass; record with `--replay kernel` \
                 to measure them",
                some_of(&unmeasured, 6),
                if unmeasured.len() == 1 { "is" } else { "are" },
            );
            log.warn(Code::TooFewLaunches, text);
        }
    }
    let (launches, sample) = (
        with_counters().map(|group| group.dispatches).sum(),
        with_counters().map(|group| group.counted_dispatches).sum(),
    );
    if scan.is_thinned() && !metrics.list().is_empty() && sample < launches {
        let text = format!(
            "metrics rest on {} of {} launches, each of which stands for the uncounted ones of its kernel and shape; \
             `rcap run --set overview` counts them all",
            count(sample),
            count(launches)
        );
        log.note(Code::ThinnedLaunches, text);
    }
    let plans = |metric: usize| metrics.classes.iter().filter_map(move |class| class.plans[metric].as_ref().ok());
    let averaged = names_where(&|metric| plans(metric).any(|plan| plan.averages_reported_values));
    if !averaged.is_empty() && with_counters().any(|group| group.counted_dispatches > 1) {
        let names = some_of(&averaged, 6);
        let text = format!("AMD's tool recorded these as derived metrics, so a group shows their plain mean: {names}");
        log.note(Code::AveragedMetric, text);
    }
    if metrics.classes.len() > 1 {
        log.note(Code::MixedGpuModels, "the GPUs are of different models, so each model has rows of its own");
    }
}

/// Warns if some dispatches have no duration, so that the total time is that of the others.
pub(crate) fn partial_time(groups: &[Group]) -> Option<Message> {
    let timed: u64 = groups.iter().map(|group| group.durations.count()).sum();
    let all: u64 = groups.iter().map(|group| group.dispatches).sum();
    (1..all).contains(&timed).then(|| {
        let text = format!(
            "total times cover only {} of {}: the others have no duration",
            count(timed),
            counted(all, "dispatch")
        );
        Message::warning(Code::PartialTotal, text)
    })
}

/// Warns of each sum that some of its dispatches add nothing to. A percentage is no total.
pub(crate) fn remark_on_sums(groups: &[Group], metrics: &Metrics) {
    let all: u64 = groups.iter().map(|group| group.dispatches).sum();
    let mut by_coverage: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for (index, metric) in metrics.list().iter().enumerate().filter(|(_, metric)| metric.unit != "%") {
        let covered: u64 = groups.iter().map(|group| group.metrics[index].rows()).sum();
        if (1..all).contains(&covered) {
            by_coverage.entry(covered).or_default().push(&metric.name);
        }
    }
    for (covered, names) in by_coverage {
        let text = format!(
            "the totals of {} cover only {} of {}: the others were not counted, or are null. `--agg mean` gives the \
             value per dispatch",
            some_of(&names, 6),
            count(covered),
            counted(all, "dispatch"),
        );
        metrics.scan().log().warn(Code::PartialTotal, text);
    }
}

/// Adds to the scan's messages the cause of each percentage of these groups that lies outside 0 to 100%.
pub fn remark_on_shares(groups: &[Group], metrics: &Metrics) {
    for group in groups {
        for (index, metric) in group.metrics.iter().enumerate() {
            metrics.remark_on_share(group.first.gpu, index, metric.cells().filter_map(|(_, value)| value));
        }
    }
}
