//! The summary's verdicts, gathered by kernel. The summary judges a kernel's shapes apart if they differ much.

use foldhash::HashMap;
use rcap_analyze::{Bound, Dataset, Group, Summary, TextKey, Variant, text};

use super::page::{Finding, clip};

/// A kernel's name and its GPU's model.
type Key = (TextKey, String);

pub(super) type ByKernel = HashMap<Key, Vec<Finding>>;

pub(super) fn key(dataset: &Dataset, group: &Group) -> Key {
    (dataset[group.first.kernel].name, dataset[group.first.gpu].model())
}

/// The verdict on a kernel's weightiest shape comes first.
pub(super) fn by_kernel(dataset: &Dataset, summary: &Summary) -> ByKernel {
    let mut all = ByKernel::default();
    for kernel in &summary.kernels {
        let launches = text::counted(kernel.group.dispatches, "dispatch");
        let scope = match kernel.variant {
            Variant::Whole => String::new(),
            Variant::Shape(shape) => format!("shape {}, {launches}: ", shape.sizes()),
            _ => format!("other shapes, {launches}: "),
        };
        let findings = all.entry(key(dataset, &kernel.group)).or_default();
        let mut add = |tone, label: &str, evidence: &str, next_step: &str| {
            // It can quote the program's command line, which has no bound.
            let next_step = clip(next_step, 2000);
            let is_new = findings.iter().all(|earlier| earlier.next_step != next_step);
            let next_step = if is_new { next_step } else { String::new() };
            findings.push(Finding { tone, label: label.into(), evidence: format!("{scope}{evidence}"), next_step });
        };
        let verdict = &kernel.verdict;
        let tone = match verdict.bound {
            Bound::Memory => "memory",
            Bound::Compute => "compute",
            Bound::Unknown | Bound::Mixed => "",
            _ => "other",
        };
        add(tone, verdict.bound.name(), &verdict.evidence, &verdict.next_step);
        for finding in &kernel.findings {
            add("other", finding.label, &finding.evidence, &finding.next_step);
        }
    }
    all
}
