//! The metrics that the report's charts are made from, as the catalogue's sections list them.

use indexmap::IndexSet;
use rcap_analyze_core::store::{GpuKey, Store};
use rcap_analyze_core::view::View;
use rcap_expr::SectionEntry;

/// The sections of rates that have peaks: each with its colour in the style sheet, and its unit without a prefix.
pub(super) const RATE_SECTIONS: [(&str, &str, &str); 3] =
    [("bandwidth", "memory", "B/s"), (FLOATING_POINT, "compute", "FLOP/s"), ("integer", "compute", "OP/s")];

pub(super) const FLOATING_POINT: &str = "floating_point";
pub(super) const UTILISATION: &str = "utilisation";
pub(super) const ROOFLINE: &str = "roofline";
pub(super) const KERNEL_TABLE: &str = "kernel_table";
const MEMORY_HIERARCHY: &str = "memory_hierarchy";

/// The roofline's vertical axis.
pub(super) const FLOP_RATE: &str = "gflops";

/// A metric of a section, with what its definition for one GPU adds.
pub(super) struct Charted<'a> {
    pub entry: &'a SectionEntry,
    pub label: String,
    pub peak: Option<String>,
    pub share_of_peak: Option<String>,
}

/// The metrics of a section, in order.
pub(super) fn section<'a>(store: &'a Store, gpu: GpuKey, section: &str) -> impl Iterator<Item = Charted<'a>> + use<'a> {
    store.sections().entries(section).iter().map(move |entry| {
        let definition = store.definitions(gpu).get(&entry.metric);
        let definition = definition.as_deref();
        let label = entry.label.as_deref().or(definition.and_then(|found| found.label())).unwrap_or(&entry.metric);
        Charted {
            entry,
            label: label.to_owned(),
            peak: definition.and_then(|found| found.peak()).map(str::to_owned),
            share_of_peak: definition.and_then(|found| found.share_of_peak()).map(str::to_owned),
        }
    })
}

/// Every metric that some chart reads for the chosen GPUs.
pub(super) fn names(view: &View) -> IndexSet<String> {
    let rates = RATE_SECTIONS.map(|(section, ..)| section);
    let mut names = IndexSet::from([FLOP_RATE.to_owned()]);
    let mut architectures = IndexSet::new();
    for (gpu, _) in view.chosen_gpus().filter(|(_, gpu)| architectures.insert(&gpu.agent.arch)) {
        for name in rates.into_iter().chain([UTILISATION, ROOFLINE, KERNEL_TABLE, MEMORY_HIERARCHY]) {
            for Charted { entry, peak, share_of_peak, .. } in section(view, gpu, name) {
                names.insert(entry.metric.clone());
                names.extend([peak, share_of_peak, entry.roof.clone()].into_iter().flatten());
            }
        }
    }
    names
}
