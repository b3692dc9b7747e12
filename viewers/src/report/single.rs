//! The report on one run.

use std::io;

use rcap_analyze::{Durations, Metric, text};

use super::cards;
use super::page::{Cell, Column, Entry, Page};
use super::study::{Profile, Study};

type Time = (&'static str, &'static str, fn(&Durations) -> Option<f64>);

const TIMES: [Time; 2] = [
    ("median_duration_ns", "Median", Durations::median),
    ("p99_duration_ns", "p99", |durations| durations.quantile(0.99)),
];

/// The table's metrics where the user names none: those of these that some kernel has.
const HEADLINES: [(&str, &str); 6] = [
    ("hbm_estimate_gbps", "Memory GB/s"),
    ("l2_hit_pct", "L2 hit %"),
    ("valu_util_pct", "Vector %"),
    ("valu_issue_pct", "Vector issue %"),
    ("mfma_util_pct", "Matrix %"),
    ("occupancy_estimate_pct", "Occupancy %"),
];

/// Percentages line up better with one decimal than with three digits.
fn show(metric: &str, value: f64) -> String {
    if metric.ends_with("_pct") { format!("{value:.1}") } else { text::number(value) }
}

pub(super) fn page(study: &Study, metrics_were_named: bool) -> io::Result<Page> {
    let kernels: Vec<Profile> = study.kernels().collect();
    let has_values = |&(name, _): &(&str, &str)| kernels.iter().any(|kernel| kernel.value(name).is_some());
    let mut metrics: Vec<(&str, &str)> = HEADLINES.into_iter().filter(has_values).collect();
    let listed = study.listed_metrics().iter().map(|Metric { name, .. }| (name.as_str(), name.as_str()));
    if metrics_were_named {
        metrics = listed.collect();
    } else if metrics.is_empty() {
        metrics = listed.filter(has_values).take(HEADLINES.len()).collect();
    }
    let unlike_gpus = study.has_unlike_gpus();

    let mut page = Page::new(study.title(), "Where the time goes");
    page.add_run("", study)?;
    page.columns.push(Column::text("kernel", "Kernel"));
    page.columns.extend(unlike_gpus.then(|| Column::text("gpu_model", "GPU")));
    page.columns.push(Column::text("verdict", "Verdict"));
    let numbers = [("share_pct", "Share"), ("total_duration_ns", "Total"), ("dispatches", "Dispatches")];
    let numbers = numbers.into_iter().chain(TIMES.map(|(name, label, _)| (name, label))).chain(metrics.iter().copied());
    page.columns.extend(numbers.map(|(name, label)| Column::number(name, label)));

    let entry = |kernel: &Profile| {
        let (group, name) = (kernel.group, study.dataset.kernel_name(kernel.group.first.kernel));
        let mut cells = Vec::from_iter(unlike_gpus.then(|| Cell::Text { text: kernel.model() }));
        cells.extend([
            Cell::verdict(kernel.findings()),
            kernel.share().map_or(Cell::Unknown, |value| Cell::Share { value }),
            Cell::number(group.durations.total(), text::duration),
            Cell::number(Some(group.dispatches as f64), text::number),
        ]);
        cells.extend(TIMES.map(|(.., time)| Cell::number(time(&group.durations), text::duration)));
        cells.extend(metrics.iter().map(|(name, _)| Cell::number(kernel.value(name), |value| show(name, value))));

        let launches = text::counted(group.dispatches, "dispatch");
        let weight = match kernel.share().zip(group.durations.total()) {
            Some((share, ns)) => {
                format!("{} of kernel time · {} in {launches}", text::percent(share), text::duration(ns))
            }
            None => launches,
        };
        Entry {
            name: name.into(),
            short_name: text::short_name(name),
            cells,
            weight,
            findings: kernel.findings().into(),
        }
    };
    page.add_kernels(&kernels, entry, |&kernel, extra_bytes| cards::detail(&[("", Some(kernel))], extra_bytes))?;
    Ok(page)
}
