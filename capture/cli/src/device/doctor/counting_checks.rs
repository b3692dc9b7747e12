//! What can spoil the counts of a GPU that works: a desktop, and the peak TOPS limiter.

use hsa_sys::kfd::Node;

use super::report::Report;
use super::trial::Trial;
use crate::host::{self, DISPLAY_REMEDY, LIMITER_ATTRIBUTE, LIMITER_ON};

pub fn display(node: &Node, report: &mut Report) {
    let displays = node.displays().join(", ");
    if !displays.is_empty() {
        let detail = format!("connected to {displays}, so the desktop's waves are counted along with a program's");
        report.warn("display", detail, DISPLAY_REMEDY);
    }
}

pub fn limiter(trial: &Trial, node: &Node, report: &mut Report) {
    match trial.agent(node).and_then(|agent| agent.attributes.get(LIMITER_ATTRIBUTE)) {
        Some(state) if state == LIMITER_ON => {
            let detail = "the driver did not turn the limiter off, so some counters may read zero";
            report.warn("peak TOPS", detail, host::limiter_remedy(node));
        }
        Some(_) => report.pass("peak TOPS", "the limiter is off while rcap counts"),
        None => {}
    }
}
