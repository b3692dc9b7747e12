//! The timeline in sentences, which the terminal and the report share.

use super::{Breakdown, CallSite, Cause, Gap, GpuTimeline, StepSource, Steps, Timeline};
use crate::text::{counted, duration, percent};

/// A part of the time with less than this share is not worth a word.
const WORTH_NAMING: f64 = 0.005;

/// No start-up runs kernels for this share of its time.
const BUSY_START: f64 = 0.8;

/// At most this many causes are named in a sentence.
const MOST_CAUSES: usize = 3;

/// A range's path is cut to about this many characters.
const LONGEST_PATH: usize = 48;

/// A range's path, without the outer ranges and then the end of its name where it is long.
pub(super) fn short_path(path: &str) -> String {
    if path.chars().count() <= LONGEST_PATH {
        return path.to_owned();
    }
    let (outer, name) = path.rsplit_once('/').map_or(("", path), |(_, name)| ("…/", name));
    let rest = if name.chars().count() > LONGEST_PATH { "…" } else { "" };
    format!("{outer}{}{rest}", name.chars().take(LONGEST_PATH).collect::<String>())
}

impl Breakdown {
    /// Kernels, exposed collectives, exposed copies and idle time, by name. They add up to the span.
    pub fn parts(&self) -> [(&'static str, u64); 4] {
        [
            ("kernels", self.compute_ns),
            ("exposed collectives", self.exposed_collective_ns()),
            ("exposed copies", self.exposed_copy_ns()),
            ("idle", self.idle_ns()),
        ]
    }

    /// Such as `kernels 11%, idle 89% (in_allocation 84%, host_code 4.9%)`. The profiler's time is left out.
    pub fn describe(&self) -> String {
        let span_ns = self.program_ns().max(1) as f64;
        let share = |name: &str, ns: u64| format!("{name} {}", percent(100.0 * ns as f64 / span_ns));
        let [kernels, collectives, copies, _] = self.parts();
        let busy = [kernels].into_iter().chain([collectives, copies].into_iter().filter(|&(_, ns)| ns > 0));
        let mut parts: Vec<String> = busy.map(|(name, ns)| share(name, ns)).collect();
        parts.push(share("idle", self.idle.of_program_ns()));
        let mut causes = self.idle.ranked();
        causes.retain(|&(cause, ns)| cause != Cause::Profiler && ns as f64 >= WORTH_NAMING * span_ns);
        if causes.iter().all(|&(cause, _)| cause == Cause::Unknown) {
            return parts.join(", ");
        }
        let causes: Vec<String> = causes.iter().take(MOST_CAUSES).map(|&(cause, ns)| share(cause.name(), ns)).collect();
        format!("{} ({})", parts.join(", "), causes.join(", "))
    }
}

impl Timeline {
    /// Whether the time before the steady state is a start-up. In a recording that begins in mid-run it is the end of
    /// an earlier step, and about as busy as the others.
    pub fn starts_slowly(&self) -> bool {
        let startup = self.sum(|gpu| &gpu.startup);
        let has_warm_up = self.gpus.iter().any(|gpu| gpu.steps.as_ref().is_some_and(|steps| steps.warm_up > 0));
        has_warm_up || (startup.kernel_ns as f64) < BUSY_START * startup.program_ns() as f64
    }

    /// Where the time of all GPUs went, as [`Breakdown::describe`] puts it.
    pub fn overview(&self) -> String {
        self.sum(|gpu| &gpu.whole).describe()
    }
}

impl GpuTimeline {
    /// A time from the start of the run, with the digits to place it within this GPU's span.
    pub fn moment(&self, ns: u64) -> String {
        const SECOND_NS: u64 = 1_000_000_000;
        let decimals = 12u32.saturating_sub(self.whole.span_ns().max(1).ilog10() + 1).clamp(2, 9) as usize;
        if ns < SECOND_NS { duration(ns as f64) } else { format!("{:.decimals$} s", ns as f64 / SECOND_NS as f64) }
    }
}

impl Steps {
    /// Such as `9 steps of 12 ms (p99 14 ms), by the range step, after 1 warm-up step`.
    pub fn describe(&self) -> String {
        let (steps, median) = (counted(self.each.len() as u64, "step"), duration(self.median_ns()));
        let p99 = duration(self.quantile(0.99, |step| step.duration_ns));
        let spread = if self.each.len() > 1 { format!(" (median; p99 {p99})") } else { String::new() };
        let source = match &self.source {
            StepSource::Range(path) => format!("the range {}", short_path(path)),
            StepSource::Graph => "the launches of graphs".to_owned(),
        };
        let warm_up = match self.warm_up {
            0 => String::new(),
            slow => format!(", after {}", counted(slow, "warm-up step")),
        };
        format!("{steps} of {median}{spread}, going by {source}{warm_up}")
    }
}

impl Gap {
    /// What the host was doing for most of it, as a clause.
    pub fn what_happened(&self) -> String {
        let call = self.main_call.as_ref().map(CallSite::describe).unwrap_or_default();
        let text = match self.causes.main() {
            Cause::HostCode => {
                let within = self.operator.as_ref().map(|name| format!(" within {name}")).unwrap_or_default();
                match &self.previous_call {
                    Some(previous) => {
                        format!("the host ran its own code{within}, after {} and before {call}", previous.describe())
                    }
                    None => format!("the host ran its own code{within}, before {call}"),
                }
            }
            Cause::Queued => {
                let returned_ns = self.launch.as_ref().map_or(0, |launch| launch.time.end_ns);
                match self.time.start_ns.checked_sub(returned_ns) {
                    Some(ns) => format!("the next work had been launched {} earlier, by {call}", duration(ns as f64)),
                    None => format!("the next work had been launched, by {call}"),
                }
            }
            Cause::Unknown if let Some(line) = &self.line => format!("the next work is from {line}, and has no call"),
            cause @ (Cause::Unknown | Cause::Profiler) => cause.meaning().to_owned(),
            _ => format!("the host was in {call}"),
        };
        // A host that is ahead has moved on to other ranges.
        let range = self.range.as_ref().filter(|_| self.causes.main() != Cause::Queued);
        text + &range.map(|range| format!("; in the range {}", short_path(range))).unwrap_or_default()
    }
}
