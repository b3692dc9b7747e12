//! Puts lost time down to the mistakes that findings name, and to the calls that made them.

use foldhash::HashMap;
use rcap_format::{CallClass, CopyDirection, Interval, StackId};

use super::calls::Call;
use super::cut::Part;
use super::work::{Work, WorkKind};
use super::{Cause, length};
use crate::store::{ProcessKey, TextKey};

/// A launch and a framework's code round it take tens of microseconds. A stretch of this length is something else.
pub(super) const SLOW_NS: u64 = 200_000;

/// Sizes of copies beyond this many are not told apart.
const MOST_COPY_CLASSES: usize = 1 << 12;

/// A reason for idle time that one kind of change would remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Loss {
    Allocation,
    /// A wait, and the host's work after it which the GPU's work before it could have hidden. That is also counted
    /// under its own cause.
    Wait,
    PageableCopy,
    Copy,
    LaunchBound,
    HostCode,
    SlowLaunch,
    SlowCall,
    /// Short gaps between operations that were already queued.
    DispatchGaps,
    /// Long ones.
    HeldBack,
    Unexplained,
}

/// A function, and where it was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub process: ProcessKey,
    /// Absent for work that has a stack and no call.
    pub name: Option<TextKey>,
    pub stack: Option<StackId>,
}

/// The time lost at one site.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub ns: u64,
    /// The calls that it was lost at or, without a site, the gaps.
    pub count: u64,
    /// The longest stretch of it, and the call.
    pub longest: Option<(Interval, Call)>,
    last_call_ns: Option<u64>,
}

impl Amount {
    fn absorb(&mut self, other: Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.count += other.count;
        self.longest = self.longest.into_iter().chain(other.longest).max_by_key(|&(time, _)| length(time));
    }
}

/// Copies that are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CopyClass {
    pub direction: CopyDirection,
    /// 0 if it is not known.
    pub bytes: u64,
    pub is_pageable: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CopyCost {
    pub count: u64,
    /// Their time while no earlier work was running. Later kernels may have covered some of it.
    pub exposed_ns: u64,
    /// The idle time during their calls.
    pub in_call_ns: u64,
    /// The idle time next to them that has no recorded cause.
    pub unexplained_ns: u64,
    /// The site of the first.
    pub site: Option<Site>,
}

/// The losses of one phase of one GPU.
#[derive(Default)]
pub(super) struct Losses {
    pub idle: HashMap<(Loss, Option<Site>), Amount>,
    pub copies: HashMap<CopyClass, CopyCost>,
}

impl Losses {
    pub fn absorb(&mut self, other: Self) {
        other.idle.into_iter().for_each(|(key, amount)| self.idle.entry(key).or_default().absorb(amount));
        for (class, more) in other.copies {
            let cost = self.copy(class);
            cost.count += more.count;
            cost.exposed_ns = cost.exposed_ns.saturating_add(more.exposed_ns);
            cost.in_call_ns = cost.in_call_ns.saturating_add(more.in_call_ns);
            cost.unexplained_ns = cost.unexplained_ns.saturating_add(more.unexplained_ns);
            cost.site = cost.site.or(more.site);
        }
    }

    fn copy(&mut self, mut class: CopyClass) -> &mut CopyCost {
        if self.copies.len() >= MOST_COPY_CLASSES && !self.copies.contains_key(&class) {
            class.bytes = 0;
        }
        self.copies.entry(class).or_default()
    }

    /// Adds `ns` of the host's work, which would be hidden but for a wait. `is_new` counts that call.
    pub fn add_hidden(&mut self, ns: u64, process: ProcessKey, wait: &Call, is_new: bool) {
        self.update((Loss::Wait, Some(site(process, wait))), |amount| {
            amount.ns = amount.ns.saturating_add(ns);
            amount.count += u64::from(is_new);
        });
    }

    /// Adds `ns` that were lost within `time`.
    #[inline]
    fn add(&mut self, loss: Loss, ns: u64, time: Interval, call: Option<(ProcessKey, &Call)>) {
        self.update((loss, call.map(|(process, call)| site(process, call))), |amount| {
            amount.ns = amount.ns.saturating_add(ns);
            let Some((_, call)) = call else { return amount.count += 1 };
            amount.count += u64::from(amount.last_call_ns.replace(call.time.start_ns) != Some(call.time.start_ns));
            if amount.longest.as_ref().is_none_or(|(longest, _)| length(*longest) < length(time)) {
                amount.longest = Some((time, *call));
            }
        });
    }

    #[inline]
    fn update(&mut self, key: (Loss, Option<Site>), change: impl FnOnce(&mut Amount)) {
        // The key is nearly always there, and `entry` costs several times as much.
        match self.idle.get_mut(&key) {
            Some(amount) => change(amount),
            None => change(self.idle.entry(key).or_default()),
        }
    }
}

fn site(process: ProcessKey, call: &Call) -> Site {
    Site { process, name: Some(call.name), stack: call.stack }
}

fn copy_class(work: &Work, launcher: Option<&Call>) -> Option<CopyClass> {
    let WorkKind::Copy(direction, bytes) = work.kind else { return None };
    Some(CopyClass { direction, bytes, is_pageable: launcher.is_some_and(|call| call.is_pageable) })
}

/// Goes through the gaps and the work of one GPU, in order, and says what each loss is due to.
#[derive(Default)]
pub(super) struct Blame {
    /// If the last work was a copy, its class and the start of its call.
    last_copy: Option<(CopyClass, Option<u64>)>,
}

impl Blame {
    /// `parts` are those of the gap before `work`. Returns how much of it went on the host's own work.
    pub fn gap(&self, losses: &mut Losses, parts: &[Part], work: &Work, launcher: Option<&Call>) -> u64 {
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return 0 };
        let (gap, process) = (Interval::new(first.time.start_ns, last.time.end_ns), work.process);
        let of_cause = |cause| parts.iter().filter(|part| part.cause == cause).map(|part| length(part.time)).sum();
        let Some(launcher) = launcher else {
            let ns: u64 = of_cause(Cause::Unknown);
            if ns > 0 {
                losses.add(Loss::Unexplained, ns, gap, None);
                if let Some(class) = copy_class(work, None).or(self.last_copy.map(|(class, _)| class)) {
                    losses.copy(class).unexplained_ns += ns;
                }
            }
            return 0;
        };
        let launches_kernel = !launcher.is_graph_launch && launcher.class != CallClass::Copy;
        let (mut between_launches_ns, mut host_ns) = (0, 0);
        for part in parts {
            let (Some(call), ns) = (&part.call, length(part.time)) else { continue };
            let loss = match part.cause {
                Cause::Queued | Cause::Profiler | Cause::Unknown => continue,
                Cause::InAllocation => Loss::Allocation,
                Cause::InWait => Loss::Wait,
                Cause::InCopy | Cause::Launching if call.class == CallClass::Copy => {
                    let earlier = self.last_copy.filter(|&(_, called_ns)| called_ns == Some(call.time.start_ns));
                    let own = copy_class(work, Some(call)).filter(|_| part.cause == Cause::Launching);
                    if let Some(class) = own.or(earlier.map(|(class, _)| class)) {
                        losses.copy(class).in_call_ns += ns;
                    }
                    if call.is_pageable { Loss::PageableCopy } else { Loss::Copy }
                }
                _ if ns < SLOW_NS && launches_kernel => Loss::LaunchBound,
                Cause::HostCode => Loss::HostCode,
                Cause::InOtherCall => Loss::SlowCall,
                Cause::Launching | Cause::InOtherLaunch | Cause::InCopy => Loss::SlowLaunch,
            };
            if matches!(loss, Loss::LaunchBound | Loss::HostCode | Loss::SlowCall | Loss::SlowLaunch) {
                host_ns += ns;
            }
            match loss {
                Loss::LaunchBound => between_launches_ns += ns,
                _ => losses.add(loss, ns, part.time, Some((process, call))),
            }
        }
        match of_cause(Cause::Queued) {
            0 => {}
            ns @ SLOW_NS.. => losses.add(Loss::HeldBack, ns, last.time, Some((process, launcher))),
            // The host was late, so this is the latency of its launch.
            ns if between_launches_ns > 0 => between_launches_ns += ns,
            ns if launcher.time.end_ns <= gap.start_ns => losses.add(Loss::DispatchGaps, ns, gap, None),
            _ => {}
        }
        if between_launches_ns > 0 {
            losses.add(Loss::LaunchBound, between_launches_ns, gap, Some((process, launcher)));
        }
        host_ns
    }

    /// `exposed_ns` is how much of `work` ran after all earlier work had ended.
    pub fn work(&mut self, losses: &mut Losses, work: &Work, launcher: Option<&Call>, exposed_ns: u64) {
        self.last_copy = copy_class(work, launcher).map(|class| (class, launcher.map(|call| call.time.start_ns)));
        if let Some((class, _)) = self.last_copy {
            let cost = losses.copy(class);
            cost.count += 1;
            cost.exposed_ns += exposed_ns;
            let own = work.stack.map(|stack| Site { process: work.process, name: None, stack: Some(stack) });
            cost.site = cost.site.or(launcher.map(|call| site(work.process, call))).or(own);
        }
    }
}
