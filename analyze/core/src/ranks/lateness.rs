//! What a rank did while it fell behind, against what the next-to-last rank did meanwhile.
//!
//! Both are followed from the late rank's previous collective until each starts this one. The two stretches differ by
//! the lead, so the differences in their busy and idle time add up to it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rcap_format::{Interval, Status};
use serde::Serialize;

use super::clocks::Corrections;
use super::matching::Matched;
use super::parts::Member;
use crate::records::EventName;
use crate::records::{Launcher, Launchers, copies, events, stacks};
use crate::store::{GpuKey, ProcessKey, RangeKey, TextKey};
use crate::view::{Filter, Scan, View};

const MOST_KERNELS: usize = 5;

/// What most of a rank's lead is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Its GPU had more to do, or did it more slowly.
    Work,
    /// Its GPU was idle, since its host had not launched the next work.
    Host,
    /// Its GPU was idle, though the next work was launched, or with no record of the launch.
    Gaps,
}

/// Why one rank was late. Each `extra` is its own less that of the rank that started next to last.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Lateness {
    /// The rank.
    pub rank: u32,
    /// How long all the others waited for it alone.
    pub lead_ns: u64,
    /// The largest part of that.
    pub cause: Cause,
    /// The time that its GPU spent on kernels and copies.
    pub extra_work_ns: i64,
    /// The time that its GPU was idle before the host had launched the next work.
    pub extra_host_ns: i64,
    /// The rest of its idle time.
    pub extra_gaps_ns: i64,
    /// The kernels that it spent most extra time on.
    pub kernels: Vec<SlowerKernel>,
    /// The gap on its GPU that was longest against the other rank's gap before the same kernel.
    pub worst_gap: Option<Gap>,
}

/// A kernel that took more of a late rank's time than of the next rank's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowerKernel {
    /// Its full name; null for copies.
    pub kernel: Option<String>,
    /// By how much.
    pub extra_ns: i64,
}

/// A stretch in which a GPU was idle, with the launch of the work that ended it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// When it began, on the corrected clock.
    pub start_ns: u64,
    /// Its length.
    pub duration_ns: u64,
    /// The call that the launching thread spent most of it in, if that was half of it or more.
    pub during: Option<String>,
    /// The kernel that ended it; null for a copy.
    pub kernel: Option<String>,
    /// The call that launched that.
    pub call: Option<String>,
    /// The innermost operator around that call.
    pub operator: Option<String>,
    /// The line that made it.
    pub line: Option<String>,
    /// The range that it was made in.
    pub range: Option<String>,
}

#[derive(Clone, Copy)]
struct Work {
    time: Interval,
    /// The latest end of this and all earlier work, and the kernel that has it.
    reach: (u64, Option<TextKey>),
    /// How long before its start its launch was complete.
    queued_ns: Option<u64>,
    kernel: Option<TextKey>,
    correlation: Option<u64>,
    range: Option<RangeKey>,
}

/// The kernels and copies of each member of the scan's one process, on the corrected clock, by their starts.
fn work_of(
    scan: &Scan,
    process: ProcessKey,
    members: &[Member],
    corrections: &Corrections,
) -> HashMap<GpuKey, Vec<Work>> {
    let members: Vec<&Member> = members.iter().filter(|member| member.process == process).collect();
    let (launchers, mut all) = (Launchers::new(scan), vec![Vec::new(); members.len()]);
    let mut add = |gpu, submit_ns: Option<u64>, mut work: Work| {
        let Some(at) = members.iter().position(|member| member.gpu == gpu) else { return };
        let launched_ns = launchers.of(process, work.correlation).map(|call| call.time.end_ns).or(submit_ns);
        work.queued_ns = launched_ns.map(|launched_ns| work.time.start_ns.saturating_sub(launched_ns));
        work.time = corrections.apply(members[at], work.time);
        all[at].push(work);
    };
    let work =
        |time, kernel, correlation, range| Work { time, reach: (0, None), queued_ns: None, kernel, correlation, range };
    for row in scan.dispatch_batches().flat_map(|batch| batch.rows) {
        let Some(time) = row.time else { continue };
        add(row.gpu, row.submit_ns, work(time, Some(scan[row.kernel].name), row.correlation, row.range));
    }
    for copy in copies::rows(scan).filter(|copy| copy.status == Status::Ok) {
        let Some(gpu) = copy.from.or(copy.to) else { continue };
        add(gpu, None, work(copy.time, None, copy.correlation, copy.range));
    }
    for list in &mut all {
        list.sort_by_key(|work| work.time.start_ns);
        let mut reach = (0, None);
        for work in list {
            reach = reach.max((work.time.end_ns, work.kernel));
            work.reach = reach;
        }
    }
    members.iter().map(|member| member.gpu).zip(all).collect()
}

/// How stretches of a GPU's time were spent.
#[derive(Default)]
struct Spent {
    work_ns: u64,
    host_ns: u64,
    gaps_ns: u64,
    kernels: HashMap<Option<TextKey>, u64>,
    /// In the latest stretch, the longest gap before each kernel, and the work that ended it.
    gaps: HashMap<Option<TextKey>, (u64, Work)>,
}

impl Spent {
    /// Some work starts at the end of `stretch`.
    fn add(&mut self, all: &[Work], stretch: Interval) {
        self.gaps.clear();
        let clip = |time_ns: u64| time_ns.max(stretch.start_ns).min(stretch.end_ns);
        let (earlier, later) = all.split_at(all.partition_point(|work| work.time.start_ns < stretch.start_ns));
        // One piece stands for all that began earlier, so that a kernel which never ends costs no search.
        let running =
            earlier.last().map(|&work| Work { time: Interval::new(0, work.reach.0), kernel: work.reach.1, ..work });
        let mut reached_ns = stretch.start_ns;
        for work in running.iter().chain(later) {
            let (start_ns, end_ns) = (clip(work.time.start_ns), clip(work.time.end_ns));
            let gap_ns = start_ns.saturating_sub(reached_ns);
            let host_ns = work.queued_ns.map_or(0, |queued_ns| gap_ns.saturating_sub(queued_ns));
            self.host_ns = self.host_ns.saturating_add(host_ns);
            self.gaps_ns = self.gaps_ns.saturating_add(gap_ns - host_ns);
            if gap_ns > self.gaps.get(&work.kernel).map_or(0, |&(longest_ns, _)| longest_ns) {
                self.gaps.insert(work.kernel, (gap_ns, *work));
            }
            self.work_ns = self.work_ns.saturating_add(end_ns.saturating_sub(start_ns.max(reached_ns)));
            let of_kernel = self.kernels.entry(work.kernel).or_default();
            *of_kernel = of_kernel.saturating_add(end_ns.saturating_sub(start_ns));
            reached_ns = reached_ns.max(start_ns).max(end_ns);
            if start_ns == stretch.end_ns {
                return;
            }
        }
    }
}

/// Explains the members at the positions `late`. It looks at all their work, whatever the filters chose.
///
/// Beside the work of the late, that of one process at a time is held.
pub fn explain(
    scan: &Scan,
    members: &[Member],
    all: &[Matched],
    corrections: &Corrections,
    late: &[usize],
) -> Vec<Lateness> {
    let filter = Filter { ranks: scan.filter().ranks.clone(), ..Filter::default() };
    let view = if late.is_empty() { None } else { View::new(scan.store().clone(), filter).ok() };
    let Some(view) = view else { return Vec::new() };
    let read = |process| view.of_process(process).query(|scan| work_of(scan, process, members, corrections)).value;
    let mut of_late = BTreeMap::new();
    late.iter().map(|&at| members[at].process).for_each(|it| _ = of_late.entry(it).or_insert_with(|| read(it)));

    let mut by_next_to_last: BTreeMap<ProcessKey, Vec<(usize, &Matched)>> = BTreeMap::new();
    for matched in all {
        let Some(place) = late.iter().position(|&at| at == matched.last().member) else { continue };
        by_next_to_last.entry(members[matched.next_to_last().member].process).or_default().push((place, matched));
    }
    let mut comparisons: Vec<Comparison> = late.iter().map(|&at| Comparison::new(at, all)).collect();
    for (process, collectives) in by_next_to_last {
        let others = of_late.get(&process).map_or_else(|| Cow::Owned(read(process)), Cow::Borrowed);
        for (place, matched) in collectives {
            let (own, other) = (&members[late[place]], &members[matched.next_to_last().member]);
            comparisons[place].add(matched, &of_late[&own.process][&own.gpu], &others[&other.gpu]);
        }
    }
    drop(of_late);
    let conclude = |(&at, comparison): (&usize, Comparison)| {
        view.of_process(members[at].process).query(|scan| comparison.conclude(scan, &members[at])).value
    };
    late.iter().zip(comparisons).map(conclude).collect()
}

/// A late member against those that were next to last, over the collectives that it started last.
#[derive(Default)]
struct Comparison {
    /// When it left each collective, in order.
    ends: Vec<u64>,
    own: Spent,
    others: Spent,
    lead_ns: u64,
    /// By how much a gap was longer than the other's, its length, and the work that ended it.
    worst: Option<(u64, u64, Work)>,
}

impl Comparison {
    fn new(member: usize, all: &[Matched]) -> Self {
        let own_parts = all.iter().flat_map(|matched| &matched.parts).filter(|part| part.member == member);
        let mut ends: Vec<u64> = own_parts.map(|part| part.time.end_ns).collect();
        ends.sort_unstable();
        Self { ends, ..Self::default() }
    }

    fn add(&mut self, matched: &Matched, own_work: &[Work], other_work: &[Work]) {
        let Self { ends, own, others, lead_ns, worst } = self;
        let (last, next) = (matched.last(), matched.next_to_last());
        // Before the first collective, the inputs need not begin together, so only the lead itself is looked at.
        let previous = ends.partition_point(|&end_ns| end_ns <= last.time.start_ns).checked_sub(1);
        let from_ns = previous.map_or(next.time.start_ns, |at| ends[at].min(next.time.start_ns));
        own.add(own_work, Interval::new(from_ns, last.time.start_ns));
        others.add(other_work, Interval::new(from_ns, next.time.start_ns));
        for (kernel, &(gap_ns, next)) in &own.gaps {
            let extra_ns = gap_ns.saturating_sub(others.gaps.get(kernel).map_or(0, |&(other_ns, _)| other_ns));
            let order = |(extra_ns, _, next): (u64, u64, Work)| (extra_ns, Reverse(next.time.start_ns));
            if extra_ns > 0 && worst.map(order) < Some(order((extra_ns, gap_ns, next))) {
                *worst = Some((extra_ns, gap_ns, next));
            }
        }
        *lead_ns = lead_ns.saturating_add(last.time.start_ns - next.time.start_ns);
    }

    /// `scan` is of the member's process.
    fn conclude(self, scan: &Scan, member: &Member) -> Lateness {
        let Self { own, others, lead_ns, worst, .. } = self;
        let extra = |own: u64, other: u64| own.wrapping_sub(other) as i64;
        let parts = [
            (extra(own.work_ns, others.work_ns), Cause::Work),
            (extra(own.host_ns, others.host_ns), Cause::Host),
            (extra(own.gaps_ns, others.gaps_ns), Cause::Gaps),
        ];
        let of_kernel = |(&kernel, &ns): (&Option<TextKey>, &u64)| {
            (extra(ns, others.kernels.get(&kernel).copied().unwrap_or(0)), kernel)
        };
        let mut kernels: Vec<_> = own.kernels.iter().map(of_kernel).filter(|&(extra_ns, _)| extra_ns > 0).collect();
        kernels.sort_by_key(|&(extra_ns, kernel)| (Reverse(extra_ns), kernel));
        let named = |(extra_ns, kernel): (i64, Option<TextKey>)| SlowerKernel {
            kernel: kernel.map(|name| scan[name].clone()),
            extra_ns,
        };
        Lateness {
            rank: member.rank,
            lead_ns,
            cause: parts.into_iter().max_by_key(|&(extra_ns, _)| extra_ns).map_or(Cause::Gaps, |(_, cause)| cause),
            extra_work_ns: parts[0].0,
            extra_host_ns: parts[1].0,
            extra_gaps_ns: parts[2].0,
            kernels: kernels.into_iter().take(MOST_KERNELS).map(named).collect(),
            worst_gap: worst.map(|(_, gap_ns, next)| describe(scan, member, gap_ns, &next)),
        }
    }
}

fn describe(scan: &Scan, member: &Member, duration_ns: u64, next: &Work) -> Gap {
    let launchers = Launchers::new(scan);
    let launcher = launchers.of(member.process, next.correlation);
    let frames = launcher
        .and_then(|call| call.stack)
        .map(|stack| stacks::frames(scan, member.process, stack))
        .unwrap_or_default();
    let during = launcher.zip(next.queued_ns).and_then(|(launcher, queued_ns)| {
        // Calls are on their own host's clock, where the gap ends that long after the launch.
        let end_ns = launcher.time.end_ns.saturating_add(queued_ns);
        longest_call(scan, launcher, Interval::new(end_ns.saturating_sub(duration_ns), end_ns))
    });
    Gap {
        start_ns: next.time.start_ns.saturating_sub(duration_ns),
        duration_ns,
        during: during.map(|name| scan[name].clone()),
        kernel: next.kernel.map(|name| scan[name].clone()),
        call: launcher.map(|call| scan[call.name].clone()),
        operator: stacks::operator(&frames).map(|frame| frame.to_string()),
        line: stacks::line(&frames).map(|frame| frame.to_string()),
        range: next.range.map(|range| scan.range_path(range)),
    }
}

/// The call, up to the launch itself, that covers most of a gap, if it covers half.
fn longest_call(scan: &Scan, launcher: &Launcher, gap: Interval) -> Option<TextKey> {
    let of_thread = events::rows(scan).filter(|call| call.thread == launcher.thread);
    let covering = of_thread.filter(|call| call.time.start_ns <= launcher.time.start_ns).filter_map(|call| {
        let EventName::Call(name) = call.name else { return None };
        Some((call.time.end_ns.min(gap.end_ns).checked_sub(call.time.start_ns.max(gap.start_ns))?, name))
    });
    covering
        .max()
        .filter(|&(covered_ns, _)| covered_ns >= (gap.end_ns - gap.start_ns).div_ceil(2))
        .map(|(_, name)| name)
}
