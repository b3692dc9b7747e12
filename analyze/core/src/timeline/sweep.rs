//! Goes through the work of a group's GPUs in the order of time, and accounts for every nanosecond.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rcap_format::Interval;

use super::calls::Call;
use super::context::FoundGap;
use super::cut::Cutter;
use super::delay::Delays;
use super::gpu_time::{BusyClock, GpuRecords};
use super::host_side::HostSide;
use super::losses::Blame;
use super::pauses::Pauses;
use super::phases::{Divided, Phases, Rule};
use super::waits::Waits;
use super::work::{Group, Work, WorkKind};
use super::{Activity, Cause, length};
use crate::store::GpuKey;
use crate::view::Scan;

/// How far the union of some work reaches.
#[derive(Clone, Copy, Default)]
struct Union {
    end_ns: u64,
}

impl Union {
    /// Takes in work that starts no earlier than any before it, and returns the part that is new.
    fn extend(&mut self, time: Interval) -> Interval {
        let new = Interval::new(time.start_ns.max(self.end_ns), time.end_ns.max(self.end_ns));
        self.end_ns = new.end_ns;
        new
    }
}

/// The sweep of one GPU.
pub(super) struct Sweep<'a> {
    is_serialised: bool,
    /// The end of all work so far, chosen or not, and the work that ends there.
    reach: Option<(u64, WorkKind)>,
    /// The unions of the chosen work.
    compute: Union,
    collectives: Union,
    kernels: Union,
    copies: Union,
    all: Union,
    pauses: &'a Pauses,
    unrecorded_ns: u64,
    cutter: Cutter<'a>,
    phases: Phases<'a>,
    blame: Blame,
    waits: Waits,
    activity: Option<Activity>,
    clock: BusyClock<'a>,
    delays: Delays,
    longest: LongestGaps,
}

/// Keeps the gaps in which the program lost most.
#[derive(Default)]
struct LongestGaps {
    most: usize,
    gaps: Vec<FoundGap>,
    /// A gap must be longer than this to have a chance.
    floor_ns: u64,
}

impl LongestGaps {
    fn add(&mut self, gap: FoundGap) {
        self.gaps.push(gap);
        if self.gaps.len() > self.most.saturating_mul(2) {
            self.trim();
            self.floor_ns = self.gaps.last().map_or(u64::MAX, |gap| gap.causes.of_program_ns());
        }
    }

    fn trim(&mut self) {
        self.gaps.sort_by_key(|gap| Reverse(gap.causes.of_program_ns()));
        self.gaps.truncate(self.most);
    }
}

impl<'a> Sweep<'a> {
    pub fn new(scan: &Scan, gpu: GpuKey, records: &'a GpuRecords, rule: Rule<'a>, most_gaps: usize) -> Self {
        let [compute, collectives, kernels, copies, all] = Default::default();
        Self {
            is_serialised: scan[scan[gpu].run].metadata.serialised,
            reach: None,
            compute,
            collectives,
            kernels,
            copies,
            all,
            pauses: &records.pauses,
            unrecorded_ns: 0,
            cutter: Cutter::new(records.overhead(gpu)),
            phases: Phases::new(rule),
            blame: Blame::default(),
            waits: Waits::default(),
            activity: None,
            clock: records.clock(gpu),
            delays: Delays::default(),
            longest: LongestGaps { most: most_gaps, ..LongestGaps::default() },
        }
    }

    fn add(&mut self, work: &Work, host_side: &mut HostSide, on_gap: &mut impl FnMut(Interval, &Work, &Cutter)) {
        let (reach_ns, last) = self.reach.unwrap_or((work.time.start_ns, work.kind));
        self.reach = Some(if work.time.end_ns >= reach_ns { (work.time.end_ns, work.kind) } else { (reach_ns, last) });
        if !work.is_chosen {
            return;
        }
        self.activity.get_or_insert_with(|| Activity::starting_at(reach_ns.min(work.time.start_ns)));
        let launcher = work.correlation.and_then(|id| host_side.calls.launcher(work.process, id));
        let launcher = launcher.as_ref();
        // Where calls were recorded, work that has none was launched before they were.
        let guess_ns = (!host_side.has_calls).then_some(work.time.start_ns);
        if let Some(launch_ns) = launcher.map(|call| call.time.start_ns).or(work.submit_ns).or(guess_ns) {
            self.phases.enter(launch_ns, reach_ns);
        }
        let idle = Interval::new(reach_ns, work.time.start_ns);
        if length(idle) > 0 && self.pauses.reach(work.process, idle) {
            self.unrecorded_ns += length(idle);
        } else if length(idle) > 0 {
            self.add_gap(idle, last, work, launcher, host_side);
            on_gap(idle, work, &self.cutter);
        }
        let exposed_ns = self.add_busy_time(work);
        self.blame.work(&mut self.phases.current().losses, work, launcher, exposed_ns);
        if let Some(call) = launcher {
            self.delays.add(work.time.start_ns, call.time);
        }
        self.phases.leave(work, reach_ns.max(work.time.end_ns));
    }

    fn add_gap(
        &mut self,
        time: Interval,
        after: WorkKind,
        work: &Work,
        launcher: Option<&Call>,
        host_side: &mut HostSide,
    ) {
        match self.is_serialised {
            true => self.cutter.give_to_profiler(time),
            false => self.cutter.cut(time, work.process, launcher, &mut host_side.calls),
        }
        let (parts, tally) = (&self.cutter.parts, self.phases.current());
        tally.time.gaps += 1;
        for part in parts {
            tally.time.idle.add(part.cause, length(part.time));
            if let (Cause::Profiler, Some(activity)) = (part.cause, &mut self.activity) {
                activity.add(part.time, |slice| &mut slice.profiler_ns);
            }
        }
        let host_ns = self.blame.gap(&mut tally.losses, parts, work, launcher);
        if let Some(launcher) = launcher {
            self.waits.gap(&mut self.phases, parts, work.process, launcher, host_ns);
        }
        if length(time) > self.longest.floor_ns {
            let (causes, longest_part) = self.cutter.causes();
            if causes.of_program_ns() > self.longest.floor_ns {
                self.longest.add(FoundGap {
                    time,
                    causes,
                    after,
                    before: *work,
                    launcher: launcher.copied(),
                    longest_part,
                });
            }
        }
    }

    /// Returns how much of the work ran after all earlier work had ended.
    fn add_busy_time(&mut self, work: &Work) -> u64 {
        let (phases, activity, time) = (&mut self.phases, self.activity.get_or_insert_default(), work.time);
        let counts = &mut phases.current().time;
        match work.kind {
            WorkKind::Kernel(_) => counts.kernels += 1,
            WorkKind::Collective(_) => {
                (counts.kernels, counts.collectives) = (counts.kernels + 1, counts.collectives + 1)
            }
            WorkKind::Copy(..) => counts.copies += 1,
            WorkKind::Fill => counts.fills += 1,
        }
        match work.kind {
            WorkKind::Kernel(_) | WorkKind::Fill => {
                let new = self.compute.extend(time);
                phases.add(new, |phase| &mut phase.compute_ns);
                activity.add(new, |slice| &mut slice.compute_ns);
            }
            WorkKind::Collective(_) => phases.add(self.collectives.extend(time), |phase| &mut phase.collective_ns),
            WorkKind::Copy(..) => phases.add(self.copies.extend(time), |phase| &mut phase.copy_ns),
        }
        if !matches!(work.kind, WorkKind::Copy(..)) {
            let new = self.kernels.extend(time);
            phases.add(new, |phase| &mut phase.kernel_ns);
            activity.add(new, |slice| &mut slice.kernel_ns);
            self.clock.add(time);
        }
        let new = self.all.extend(time);
        phases.add(new, |phase| &mut phase.busy_ns);
        activity.add(new, |slice| &mut slice.busy_ns);
        length(new)
    }
}

/// What the sweep of one GPU leaves.
pub(super) struct Swept {
    pub phases: Divided,
    pub activity: Activity,
    pub busy_clock_mhz: Option<f64>,
    pub delays: Delays,
    pub unrecorded_ns: u64,
    pub gaps: Vec<FoundGap>,
}

/// Sweeps the GPUs of `sweeps`, and leaves out those that did none of the chosen work.
pub(super) fn run(
    scan: &Scan,
    group: &Group,
    host_side: &mut HostSide,
    mut sweeps: BTreeMap<GpuKey, Sweep>,
    mut on_gap: impl FnMut(Interval, &Work, &Cutter),
) -> BTreeMap<GpuKey, Swept> {
    group.for_each_work(scan, |work| {
        if let Some(sweep) = sweeps.get_mut(&work.gpu) {
            sweep.add(&work, host_side, &mut on_gap);
        }
    });
    let finish = |(gpu, mut sweep): (GpuKey, Sweep)| {
        sweep.longest.trim();
        let (activity, busy_clock_mhz, gaps) = (sweep.activity?, sweep.clock.mean_mhz(), sweep.longest.gaps);
        let Sweep { phases, delays, unrecorded_ns, .. } = sweep;
        Some((gpu, Swept { phases: phases.finish(), activity, busy_clock_mhz, delays, unrecorded_ns, gaps }))
    };
    sweeps.into_iter().filter_map(finish).collect()
}
