//! Where a run's time went: the work of each GPU, why it was idle, the run's steps, and what could be gained.
//!
//! The host's events are read once for their totals and for the steps. Then the work of each GPU is swept in the order
//! of time, and each gap in it is cut by what the launching thread was doing. Neither pass holds more than a few
//! batches. `docs/timeline.md` defines the results.

mod activity;
mod breakdown;
mod calls;
mod context;
mod copies;
mod cut;
mod delay;
mod evidence;
mod findings;
mod gpu_time;
mod host_side;
mod index;
mod losses;
mod marks;
mod memory;
mod merge;
mod passes;
mod pauses;
mod phases;
mod steps;
mod stretches;
mod sweep;
mod waits;
mod words;
mod work;

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::Interval;

pub use activity::{Activity, Slice};
pub use breakdown::{Breakdown, Cause, IdleCauses};
pub use context::{CallSite, Gap};
pub use delay::LaunchDelay;
pub use gpu_time::GpuTime;
pub(crate) use gpu_time::THROTTLED;
pub use memory::{MemoryUse, for_each_memory_level};
pub use passes::{IdleStretch, for_each_gap, idle_ns};
pub use steps::{Step, StepSource, Steps};

use crate::finding::Finding;
use crate::message::Code;
use crate::store::{GpuKey, TextKey};
use crate::text::duration;
use crate::view::Scan;

/// A gap is long if it takes this share of its GPU's span.
const LONG_GAP: f64 = 0.01;

/// A run is mostly steady if its steady state takes this share of the time.
const MOSTLY_STEADY: f64 = 0.9;

/// Where the time of a run went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timeline {
    /// Each GPU that did some of the chosen work.
    pub gpus: Vec<GpuTimeline>,
    /// The host's time in each function of HIP and RCCL, largest first.
    pub calls: Vec<CallTotal>,
    /// What costs at least a hundredth of the steady state, largest first.
    pub findings: Vec<Finding>,
    /// Waits, allocations, copies and chains of short kernels that cost less than that, but recur in every step.
    pub minor_findings: Vec<Finding>,
}

/// One GPU's time, from the start of its first kernel or copy to the end of its last.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuTimeline {
    /// The GPU.
    pub gpu: GpuKey,
    /// The rank that used it, if just one did.
    pub rank: Option<u32>,
    /// When its first work began, counted from the start of the run as the filter on time is.
    pub start_ns: u64,
    /// All of its time. It is the sum of the next three.
    pub whole: Breakdown,
    /// The time before the steady state; empty if there is no start-up to tell apart.
    pub startup: Breakdown,
    /// The steady state, on which the findings rest.
    pub steady: Breakdown,
    /// The time after the last step.
    pub wind_down: Breakdown,
    /// The gaps in which `rcap` was not recording. They are no part of the span.
    pub unrecorded_ns: u64,
    /// The steps, if the program marks them or repeats a graph.
    pub steps: Option<Steps>,
    /// The longest gaps, longest first.
    pub longest_gaps: Vec<Gap>,
    /// How long work took to start after its call had returned.
    pub launch_delay: Option<LaunchDelay>,
    /// The memory that the program had allocated on it.
    pub memory: Option<MemoryUse>,
    /// Its work over time.
    pub activity: Activity,
    /// The mean of the engine clock readings that fell in a kernel, if there were enough.
    pub busy_clock_mhz: Option<f64>,
}

/// The calls of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallTotal {
    /// The function.
    pub name: String,
    /// How often it was called.
    pub calls: u64,
    /// How long that took, on all threads together.
    pub total_ns: u64,
    /// The longest call.
    pub max_ns: u64,
}

impl Timeline {
    /// One of the [`GpuTimeline`]'s breakdowns, added up over the GPUs.
    pub fn sum(&self, part: impl Fn(&GpuTimeline) -> &Breakdown) -> Breakdown {
        self.gpus.iter().map(part).fold(Breakdown::default(), |sum, part| sum.plus(part))
    }

    /// Whether a gain in the steady state, which is what a finding has, is about that of the whole run.
    pub(crate) fn is_mostly_steady(&self) -> bool {
        let (steady, whole) = (self.sum(|gpu| &gpu.steady), self.sum(|gpu| &gpu.whole));
        steady.program_ns() as f64 >= MOSTLY_STEADY * whole.program_ns() as f64
    }

    /// The longest gaps of all GPUs, longest first.
    pub fn longest_gaps(&self) -> Vec<(&GpuTimeline, &Gap)> {
        let mut gaps: Vec<_> =
            self.gpus.iter().flat_map(|gpu| gpu.longest_gaps.iter().map(move |gap| (gpu, gap))).collect();
        gaps.sort_by_key(|(_, gap)| Reverse(gap.duration_ns()));
        gaps
    }

    /// Those of the [longest gaps](Self::longest_gaps) in which the program lost a hundredth of its GPU's span. There are
    /// none if a launch could take as long as the longest.
    pub fn long_gaps(&self) -> Vec<(&GpuTimeline, &Gap)> {
        let mut gaps = self.longest_gaps();
        gaps.retain(|(gpu, gap)| gap.causes.of_program_ns() as f64 >= LONG_GAP * gpu.whole.span_ns() as f64);
        if gaps.first().is_some_and(|(_, longest)| longest.duration_ns() < losses::SLOW_NS) {
            gaps.clear();
        }
        gaps
    }
}

/// Works out where the time went, and describes the `most_gaps` longest gaps of each GPU.
///
/// Under a filter on kernels, launches or ranges, it counts the chosen work and the gaps which that work ends.
pub fn timeline(scan: &Scan, most_gaps: usize) -> Timeline {
    let groups = work::groups(scan);
    let records = gpu_time::GpuRecords::read(scan);
    scan.begin_pass();
    let swept: Vec<_> = groups.par_iter().map(|group| passes::analyse(scan, group, &records, most_gaps)).collect();

    let (mut gpus, mut totals) = (Vec::new(), HashMap::<TextKey, host_side::CallSum>::default());
    let mut evidence = evidence::Evidence::default();
    for group in swept {
        group.calls.into_iter().for_each(|(name, sum)| totals.entry(name).or_default().absorb(sum));
        evidence.absorb(group.evidence);
        gpus.extend(group.gpus);
    }
    gpus.sort_by_key(|gpu| (scan[gpu.gpu].run, gpu.rank, gpu.gpu));
    if let Some(ns @ 1..) = gpus.iter().map(|gpu| gpu.unrecorded_ns).max() {
        let text = format!("the timeline leaves out {} in which kernels were not recorded", duration(ns as f64));
        scan.log().note(Code::NotTheProgramsTimeline, text);
    }
    let mut memory = memory::use_by_gpu(scan);
    gpus.iter_mut().for_each(|gpu| gpu.memory = memory.remove(&gpu.gpu));

    let total = |(name, sum): (TextKey, host_side::CallSum)| CallTotal {
        name: scan[name].clone(),
        calls: sum.calls,
        total_ns: sum.total_ns,
        max_ns: sum.max_ns,
    };
    let mut calls: Vec<CallTotal> = totals.into_iter().map(total).collect();
    calls.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
    evidence.is_of_several_runs = gpus.iter().any(|gpu| scan[gpu.gpu].run != scan[gpus[0].gpu].run);
    let (findings, minor_findings) = findings::of(&evidence, !calls.is_empty());
    Timeline { gpus, calls, findings, minor_findings }
}

/// As [`timeline`], but empty if the filter leaves kernels out.
pub(crate) fn of_all_work(scan: &Scan, most_gaps: usize) -> Timeline {
    if scan.filter().picks_kernels() { Timeline::default() } else { timeline(scan, most_gaps) }
}

/// Says why a timeline is empty, or is not the program's own.
pub fn remark_on(scan: &Scan, timeline: &Timeline) {
    if timeline.gpus.is_empty() && scan.dispatch_chunks().iter().any(|chunk| chunk.stored(scan).span().is_none()) {
        scan.log().warn(Code::NoRows, "the dispatches have no timestamps, so there is no timeline");
    } else if timeline.gpus.is_empty() {
        scan.log().add(scan.why_empty(false));
    } else if scan.is_serialised() {
        scan.log().warn(
            Code::NotTheProgramsTimeline,
            "counting serialised the kernels, so all idle time is put down to the profiler; `rcap run` without \
             --set, -m or -i records the program's own timeline",
        );
    } else if scan.filter().picks_kernels() {
        scan.log().note(
            Code::NotTheProgramsTimeline,
            "the span is that of the chosen work and of the gaps before it; the time of other work is left out",
        );
    }
}

/// The length of an interval that is known not to end before it starts.
fn length(time: Interval) -> u64 {
    time.end_ns.saturating_sub(time.start_ns)
}

/// How long two intervals overlap.
fn overlap(a: Interval, b: Interval) -> u64 {
    a.end_ns.min(b.end_ns).saturating_sub(a.start_ns.max(b.start_ns))
}
