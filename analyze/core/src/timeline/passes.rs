//! The sweeps that each query needs, and what is made of their results.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::Interval;

use super::context::{self, FoundGap};
use super::cut::Cutter;
use super::evidence::Evidence;
use super::gpu_time::GpuRecords;
use super::host_side::{CallSum, HostSide};
use super::marks::StepPlan;
use super::phases::{Divided, Rule};
use super::sweep::{Sweep, Swept, run};
use super::work::{self, Group, Work};
use super::{Cause, GpuTimeline, IdleCauses, length};
use crate::store::{GpuKey, ProcessKey, TextKey};
use crate::view::Scan;

/// One gap, as [`for_each_gap`] gives it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IdleStretch {
    /// The GPU that was idle.
    pub gpu: GpuKey,
    /// The process whose work ended it.
    pub process: ProcessKey,
    /// When.
    pub time: Interval,
    /// Its length by cause.
    pub causes: IdleCauses,
    /// The call that its longest part was spent in or, if that part is host code, the call that came next.
    pub call: Option<TextKey>,
}

/// Visits every gap, each GPU's in order. GPUs whose processes recorded no calls are left out: no cause is known there.
pub fn for_each_gap(scan: &Scan, mut visit: impl FnMut(IdleStretch)) {
    let records = GpuRecords::read(scan);
    for group in work::groups(scan) {
        let mut host_side = HostSide::of(scan, &group);
        if host_side.has_calls {
            let sweeps = group.gpus.keys().map(|&gpu| (gpu, Sweep::new(scan, gpu, &records, Rule::Whole, 0)));
            run(scan, &group, &mut host_side, sweeps.collect(), |time, &Work { gpu, process, .. }, cutter| {
                let (causes, longest_part) = cutter.causes();
                visit(IdleStretch { gpu, process, time, causes, call: longest_part.call.map(|call| call.name) });
            });
        }
    }
}

/// The time in which the program left its GPUs idle, as the timeline gives it, at a fraction of the cost. Absent if no
/// GPU has a timeline, or if the filter leaves kernels out.
pub fn idle_ns(scan: &Scan) -> Option<u64> {
    if scan.filter().picks_kernels() {
        return None;
    }
    let records = GpuRecords::read(scan);
    let of_group = |group: &Group| {
        let (mut host_side, mut idle_ns) = (HostSide::of(scan, group), None);
        let mut gpus: BTreeMap<_, _> =
            group.gpus.keys().map(|&gpu| (gpu, (None, Cutter::new(records.overhead(gpu))))).collect();
        group.for_each_work(scan, |work| {
            let Some((reach_ns, cutter)) = gpus.get_mut(&work.gpu) else { return };
            let gap = Interval::new(reach_ns.unwrap_or(work.time.start_ns), work.time.start_ns);
            *reach_ns = Some(work.time.end_ns).max(*reach_ns);
            let idle_ns = idle_ns.get_or_insert(0u64);
            if length(gap) == 0
                || records.pauses.reach(work.process, gap)
                || scan[scan[work.gpu].run].metadata.serialised
            {
                return;
            }
            // The calls matter only for the profiler's time in them.
            let has_profiler_time = host_side.profiler_times.get(&work.process).is_some_and(|times| times.reach(gap));
            let launcher = work
                .correlation
                .filter(|_| has_profiler_time)
                .and_then(|id| host_side.calls.launcher(work.process, id));
            cutter.cut(gap, work.process, launcher.as_ref(), &mut host_side.calls);
            let of_program = cutter.parts.iter().filter(|part| part.cause != Cause::Profiler);
            *idle_ns = of_program.fold(*idle_ns, |sum, part| sum.saturating_add(length(part.time)));
        });
        idle_ns
    };
    scan.begin_pass();
    work::groups(scan).par_iter().filter_map(of_group).reduce_with(u64::saturating_add)
}

pub(super) struct GroupTimeline {
    pub gpus: Vec<GpuTimeline>,
    pub calls: HashMap<TextKey, CallSum>,
    pub evidence: Evidence,
}

pub(super) fn analyse<'a>(scan: &'a Scan, group: &Group<'a>, records: &GpuRecords, most_gaps: usize) -> GroupTimeline {
    let mut host_side = HostSide::of(scan, group);
    let plans: HashMap<ProcessKey, StepPlan> =
        host_side.marks.drain().filter_map(|(process, marks)| Some((process, marks.plan()?))).collect();
    let sees_start = !scan.filter().picks_kernels() && scan.filter().time.is_none_or(|window| window.from_ns == 0);
    let sweep = |gpu: GpuKey, with_steps: bool| {
        let processes = &group.gpus[&gpu];
        let busiest = processes.iter().max_by_key(|&(&process, &launches)| (launches, Reverse(process)));
        let rule = match busiest.and_then(|(process, _)| plans.get(process)) {
            _ if scan[scan[gpu].run].metadata.serialised => Rule::Whole,
            Some(plan) if with_steps => Rule::Steps(plan),
            _ if sees_start => Rule::FirstLaunches(processes.values().sum()),
            _ => Rule::Whole,
        };
        (gpu, Sweep::new(scan, gpu, records, rule, most_gaps))
    };
    let mut swept =
        run(scan, group, &mut host_side, group.gpus.keys().map(|&gpu| sweep(gpu, true)).collect(), |_, _, _| {});
    let misled = swept.iter().filter(|(_, swept)| swept.phases.has_wrong_steps);
    let again: BTreeMap<GpuKey, Sweep> = misled.map(|(&gpu, _)| sweep(gpu, false)).collect();
    if !again.is_empty() {
        swept.extend(run(scan, group, &mut host_side, again, |_, _, _| {}));
    }

    let stretches: Vec<_> = swept.values().flat_map(|swept| &swept.gaps).map(FoundGap::stretch).collect();
    let mut scopes = context::scopes(scan, &host_side.scopes, &stretches).into_iter();
    let (mut gpus, mut evidence) = (Vec::new(), Evidence::default());
    for (gpu, Swept { phases, activity, busy_clock_mhz, delays, unrecorded_ns, gaps }) in swept {
        let describe = |(gap, scope): (&FoundGap, _)| gap.describe(scan, &mut host_side, scope, phases.steady_from_ns);
        let longest_gaps = gaps.iter().zip(&mut scopes).map(describe).collect();
        if !scan[scan[gpu].run].metadata.serialised {
            evidence.absorb(Evidence::of(scan, &host_side, &phases));
        }
        let mut ranks = group.gpus[&gpu].keys().map(|&process| scan[process].metadata.rank);
        let Divided { startup, steady, wind_down, steps, .. } = phases;
        gpus.push(GpuTimeline {
            gpu,
            rank: ranks.next().flatten().filter(|&rank| ranks.all(|other| other == Some(rank))),
            start_ns: activity.start_ns.saturating_sub(scan[scan[gpu].run].start_ns.unwrap_or(0)),
            whole: startup.plus(&steady.time).plus(&wind_down),
            startup,
            steady: steady.time,
            wind_down,
            unrecorded_ns,
            steps,
            longest_gaps,
            launch_delay: delays.finish(),
            memory: None,
            activity,
            busy_clock_mhz,
        });
    }
    GroupTimeline { gpus, calls: host_side.totals, evidence }
}
