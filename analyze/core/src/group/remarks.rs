//! Says where an aggregated value rests on fewer dispatches, or means something else, than a reader would think.

use super::Group;
use crate::message::Code;
use crate::metrics::Metrics;
use crate::text::some_of;

pub(crate) fn remark_on(groups: &[Group], metrics: &Metrics) {
    let (scan, log) = (metrics.scan(), metrics.scan().log());
    let names_where = |test: &dyn Fn(usize) -> bool| -> Vec<&str> {
        let available = metrics.list().iter().enumerate().filter(|&(index, metric)| metric.available && test(index));
        available.map(|(_, metric)| metric.name.as_str()).collect()
    };
    let counted = || groups.iter().filter(|group| group.counted_dispatches > 0);
    if scan.is_rotated() && !metrics.list().is_empty() {
        let rows = || counted().flat_map(|group| &group.metrics).map(|metric| metric.rows()).filter(|&rows| rows > 0);
        let text = format!(
            "passes rotated over the launches, so each value rests on {} to {} of them; in files, the \
             METRIC_dispatches columns give the numbers",
            rows().min().unwrap_or(0),
            rows().max().unwrap_or(0),
        );
        log.note(Code::RotatedPasses, text);
        let unmeasured = names_where(&|metric| counted().any(|group| group.metrics[metric].rows() == 0));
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
    let plans = |metric: usize| metrics.classes.iter().filter_map(move |class| class.plans[metric].as_ref().ok());
    let averaged = names_where(&|metric| plans(metric).any(|plan| plan.terms.iter().any(|term| !term.adds_up)));
    if !averaged.is_empty() && counted().any(|group| group.counted_dispatches > 1) {
        let names = some_of(&averaged, 6);
        let text = format!("AMD's tool recorded these as derived metrics, so a group shows their plain mean: {names}");
        log.note(Code::AveragedMetric, text);
    }
    if metrics.classes.len() > 1 {
        log.note(Code::MixedGpuModels, "the GPUs are of different models, so each model has rows of its own");
    }
}
