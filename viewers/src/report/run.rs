//! The figures of a run as a whole.

use std::collections::BTreeSet;

use rcap_analyze_core::store::Input;
use rcap_analyze_core::text;
use serde::Serialize;

use super::data::ReportData;
use super::page::clip;

#[derive(Serialize)]
pub(super) struct RunCard {
    side: &'static str,
    figures: Vec<(&'static str, String)>,
    origin: String,
}

impl RunCard {
    pub fn new(side: &'static str, report: &ReportData) -> Self {
        let (scan, summary) = (report.scan, &report.summary);
        let span: f64 = summary.gpus.iter().map(|gpu| gpu.program_ns() as f64).sum();
        let idle: f64 = summary.gpus.iter().map(|gpu| gpu.idle_ns() as f64).sum();
        let gpus = scan.chosen_gpus().count() as u64;
        let figures = [
            ("Kernel time", summary.total_duration_ns.map(text::duration)),
            ("Dispatches", Some(text::count(summary.dispatches))),
            ("Kernels", report.by_kernel.then(|| text::count(report.groups.len() as u64))),
            ("GPU idle", (span > 0.0 && !summary.serialised).then(|| text::percent(100.0 * idle / span))),
            ("GPUs", (gpus > 1).then(|| text::count(gpus))),
        ];

        let models: BTreeSet<String> = scan.chosen_gpus().map(|(_, gpu)| gpu.model()).collect();
        let run = scan.runs().first().map(|run| &run.metadata);
        let origin = [
            Some(Vec::from_iter(models).join(", ")),
            run.map(|run| run.tool.clone()),
            summary.serialised.then(|| "serialised by counting, so idle time says nothing".into()),
            run.map(|run| run.command.join(" ")),
        ];
        let origin = origin.into_iter().flatten().filter(|part| !part.is_empty()).map(|part| clip(&part, 300));
        Self {
            side,
            figures: figures.into_iter().filter_map(|(label, value)| Some((label, value?))).collect(),
            origin: origin.collect::<Vec<_>>().join(" · "),
        }
    }
}

/// Names the inputs by the ends of their paths, since a report is passed around.
pub(super) fn title(inputs: &[Input]) -> String {
    let Some(path) = inputs.first().map(Input::path) else { return String::new() };
    // A workload's folder is named after the GPU, and the one above it after the program.
    let kept = if path.extension().is_some_and(|extension| extension == "rcap") { 1 } else { 2 };
    let end: std::path::PathBuf = path.iter().skip(path.iter().count().saturating_sub(kept)).collect();
    match inputs.len() {
        1 => end.display().to_string(),
        count => format!("{} and {} more", end.display(), count - 1),
    }
}
