//! The lines with which the summary opens: where the run's time went, and its largest loss.

use rcap_analyze_core::finding::Finding;
use rcap_analyze_core::summary::Summary;
use rcap_analyze_core::text::{counted, duration, percent};
use rcap_analyze_core::timeline::{GpuTimeline, Steps, Timeline};
use rcap_analyze_core::view::View;

use super::{name, share, time};
use crate::terminal::paint::{FAINT, WARNING, paragraph};

/// Up to this many long gaps are listed. More are the program's rhythm, which the findings explain.
const MOST_GAPS: usize = 8;

/// Up to this many notable findings follow the largest loss, and then the minor ones.
const MOST_FINDINGS: usize = 5;

/// A start-up or long gaps with a smaller share of the time are left to `ranalyze timeline`.
const NOTABLE: f64 = 0.1;

pub(in crate::terminal) fn opening(view: &View, summary: &Summary, width: usize) -> String {
    let timeline = &summary.timeline;
    let whole = timeline.sum(|gpu| &gpu.whole);
    let line = |label: &str, text: &str| paragraph(FAINT, &format!("{label:<9}"), text, width);
    let mut out = String::new();
    if !summary.serialised && whole.program_ns() > whole.compute_ns {
        out += &line("time", &format!("{}; see `ranalyze timeline`", timeline.overview()));
        let (startup, steady) = (timeline.sum(|gpu| &gpu.startup), timeline.sum(|gpu| &gpu.steady));
        if timeline.starts_slowly() && startup.program_ns() as f64 >= NOTABLE * whole.program_ns() as f64 {
            let length = time(startup.program_ns() / timeline.gpus.len() as u64);
            let share = share(startup.program_ns(), whole.program_ns());
            out += &line("start-up", &format!("{length} ({share}); after it, {}", steady.describe()));
        }
        out += &long_gaps(view, timeline).map(|text| line("gaps", &text)).unwrap_or_default();
    }
    out += &slowest_steps(timeline).map(|(_, steps)| line("steps", &steps.describe())).unwrap_or_default();
    out += &summary.largest_loss().map(|loss| paragraph(WARNING, "largest loss: ", &loss, width)).unwrap_or_default();
    out + &other_findings(summary).map(|text| paragraph(FAINT, "        also: ", &text, width)).unwrap_or_default()
}

/// The run's findings that do not lead, in short.
fn other_findings(summary: &Summary) -> Option<String> {
    let leading = summary.priorities.first().map(|priority| &priority.finding);
    let others = summary.timeline.findings.iter().take(1 + MOST_FINDINGS).chain(&summary.timeline.minor_findings);
    let short = |finding: &Finding| {
        let place = finding.place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
        format!("{} {}{place}", finding.label, duration(finding.saving_ns.unwrap_or(0.0)))
    };
    let others: Vec<String> = others.filter(|&finding| Some(finding) != leading).map(short).collect();
    (!others.is_empty()).then(|| others.join("; "))
}

/// The steps of the GPU on which they take longest.
pub(super) fn slowest_steps(timeline: &Timeline) -> Option<(&GpuTimeline, &Steps)> {
    let steps = timeline.gpus.iter().filter_map(|gpu| Some((gpu, gpu.steps.as_ref()?)));
    steps.rev().max_by_key(|(_, steps)| steps.median_ns() as u64)
}

/// Those of the GPU that has the longest, if they are few and take much of its time.
fn long_gaps(view: &View, timeline: &Timeline) -> Option<String> {
    let mut gaps = timeline.long_gaps();
    let gpu = gaps.first()?.0;
    gaps.retain(|(other, _)| other.gpu == gpu.gpu);
    let total_ns: u64 = gaps.iter().map(|(_, gap)| gap.duration_ns()).sum();
    let of_span = total_ns as f64 / gpu.whole.span_ns() as f64;
    let is_few = gaps.len() <= MOST_GAPS && 4 * gaps.len() as u64 <= gpu.whole.gaps;
    let each: Vec<String> =
        gaps.iter().map(|(_, gap)| format!("{} at {}", time(gap.duration_ns()), gpu.moment(gap.start_ns))).collect();
    let whose = if timeline.gpus.len() > 1 { format!(" on {}", name(view, gpu)) } else { String::new() };
    let amount = counted(gaps.len() as u64, "long gap");
    (is_few && of_span >= NOTABLE)
        .then(|| format!("{amount}{whose}, {} of the time: {}", percent(100.0 * of_span), each.join(", ")))
}
