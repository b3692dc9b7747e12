//! Who may use a GPU while it counts. This is a state machine: it reads no clock, takes no lock and calls no HSA function.
//!
//! A GPU has one set of counters, so a counted dispatch is *exclusive*: it waits at a gate of its own until it is granted
//! the GPU. Other dispatches are *concurrent*, and share one gate that stays open, at no cost to the host, until a grant
//! is wanted. The two kinds alternate, so neither starves. Collectives pass no gate. In the default run most dispatches
//! pass none either: while nothing else is to be counted they are *free*, and count as concurrent ones that are running.
//!
//! ```text
//!   ┌────────┐  a grant is wanted   ┌──────────┐  no concurrent  ┌────────┐  an exclusive one waits  ┌───────────┐
//!   │ Shared │ ───────────────────▶ │ Draining │ ──────────────▶ │ Closed │ ───────────────────────▶ │ Exclusive │
//!   └────────┘  (here or elsewhere) └──────────┘  one is running └────────┘ ◀─────────────────────── └───────────┘
//!     ▲    ▲                                                         │       its counters were read
//!     │    └──────────────── a concurrent one waits ─────────────────┘
//!     │
//!     │ what was running has finished  ┌───────────┐
//!     └─────────────────────────────── │ Timed out │ ◀── from any of those, when a dispatch has waited too long
//!                                      └───────────┘
//!                                      ┌───────────┐
//!                                      │  Stopped  │ ◀── from any state, when the recording ends
//!                                      └───────────┘
//! ```
//!
//! While timed out or stopped, every gate is open. Holding gates shut is only an attempt to keep a count clean. Whether
//! it was clean is judged afterwards, from what was seen to start, so a collective, a time-out or a dispatch that
//! slipped through a closing gate costs a count and never falsifies one.

#[cfg(test)]
mod properties;
mod snapshot;

use crate::os::gpu_lock::{Hold, ProcessLock};
use crate::os::{PollRate, Polled};
pub use snapshot::{Finished, QueueId, QueueSnapshot, Seen, Started, Tick};

/// A dispatch may have found the shared gate open and not yet have said so. This is ample for it to. One that takes
/// longer starts beside the next count, which is then discarded.
const GATE_SETTLE_NS: u64 = 20_000;

/// How long a grant is put off for a running collective, which may well be waiting for that very dispatch.
const COLLECTIVE_WAIT_NS: u64 = 100_000_000;

/// During a grant that lasts longer, other processes are looked for at every step.
const LONG_GRANT_NS: u64 = 1_000_000;

/// Why a count is worthless.
#[derive(Clone, Copy, Debug)]
pub enum Invalid<K> {
    /// The dispatch was let onto the GPU while this kernel, or else another process, still had it.
    Released(Option<K>),
    OverlappedBy(K),
    OverlappedByProcess,
}

/// What the scheduler's owner must do, in order, before it takes the next snapshot.
#[derive(Clone, Copy, Debug)]
pub enum Action<K> {
    OpenSharedGate,
    CloseSharedGate,
    /// Let the exclusive dispatch that waits on this queue run. It may be replayed only if it has the GPU to itself.
    Grant {
        queue: QueueId,
        is_alone: bool,
    },
    /// Copy out the counters of this queue's finished dispatches, which frees their buffers for the next.
    Collect {
        queue: QueueId,
        invalid: Option<Invalid<K>>,
    },
    /// This kernel has kept a dispatch waiting past the time-out.
    NoteTimeout(K),
}

/// What the scheduler asks of the world beyond the snapshot.
pub trait Surroundings<K> {
    /// How long a dispatch may be kept waiting by this kernel, or else by another process.
    fn timeout_ns(&self, holder: Option<K>) -> u64;
    /// Returns whether other dispatches can now be let onto the GPU without a kernel replay undoing their work.
    fn cancel_replays(&self) -> bool;
}

/// An exclusive dispatch that has been let through its gate.
struct Grant<K> {
    dispatch: Seen<K>,
    invalid: Option<Invalid<K>>,
    /// The first dispatch seen to start on another queue. It may prove to have come too late to matter.
    neighbour: Option<Started<K>>,
}

/// Lasts from a time-out until what caused it has finished.
#[derive(Clone, Copy)]
struct Timeout<K> {
    since_ns: u64,
    holder: Option<K>,
}

#[derive(Clone, Copy, PartialEq)]
enum SharedGate {
    Open {
        was_used: bool,
    },
    /// The time is that of the first snapshot after the closing.
    Closed {
        since_ns: Option<u64>,
    },
}

pub struct Scheduler<K> {
    /// More than one only after a time-out or a stop.
    grants: Vec<Grant<K>>,
    timeout: Option<Timeout<K>>,
    gate: SharedGate,
    concurrent_went_last: bool,
    /// Whether the gate is opened after each grant, without waiting for a dispatch to ask.
    rests_open: bool,
    has_lock_alone: bool,
}

/// What one step has to hand.
struct Step<'a, K, L> {
    snapshot: &'a QueueSnapshot<K>,
    lock: &'a L,
    actions: &'a mut Vec<Action<K>>,
    polled: Polled,
}

impl<K: Copy> Scheduler<K> {
    /// The shared gate must be closed.
    pub fn new(rests_open: bool) -> Self {
        let gate = SharedGate::Closed { since_ns: Some(0) };
        Self { grants: Vec::new(), timeout: None, gate, concurrent_went_last: false, rests_open, has_lock_alone: false }
    }

    /// Gives up on the grant of a queue that is being destroyed.
    pub fn forget(&mut self, queue: QueueId) {
        self.grants.retain(|grant| grant.dispatch.queue != queue);
    }

    pub fn step(
        &mut self,
        snapshot: &QueueSnapshot<K>,
        lock: &impl ProcessLock,
        surroundings: &impl Surroundings<K>,
        actions: &mut Vec<Action<K>>,
    ) -> Polled {
        let step = &mut Step { snapshot, lock, actions, polled: Polled::default() };
        match &mut self.gate {
            SharedGate::Open { was_used } => *was_used |= !snapshot.started.is_empty(),
            SharedGate::Closed { since_ns } => _ = since_ns.get_or_insert(snapshot.now_ns),
        }
        self.judge_grants(step);

        if snapshot.is_stopped {
            if surroundings.cancel_replays() {
                lock.release_all();
                self.release_everything(step, None);
            }
        } else {
            self.time_out_if_late(step, surroundings);
            match self.timeout {
                Some(timeout) => self.run_freely(step, timeout),
                None => self.alternate(step),
            }
        }
        if !self.grants.is_empty() || lock.is_pending() {
            step.polled.at_least(PollRate::Urgent);
        }
        step.polled
    }

    /// Notes what has started beside the granted dispatches, and collects those that have finished.
    fn judge_grants(&mut self, step: &mut Step<K, impl ProcessLock>) {
        let Step { snapshot, lock, .. } = *step;
        let foreign = || lock.has_foreign_kernel().then_some(Invalid::OverlappedByProcess);
        self.grants.retain_mut(|grant| {
            let queue = grant.dispatch.queue;
            let others = snapshot.started.iter().copied().filter(|started| started.queue != queue);
            grant.neighbour = others.chain(grant.neighbour).min_by_key(|started| started.at);
            // An announcement goes with its process, which may not outlive a long grant.
            if snapshot.now_ns > grant.dispatch.since_ns + LONG_GRANT_NS {
                grant.invalid = grant.invalid.or_else(foreign);
            }
            let Some(finished) = snapshot.finished.iter().find(|finished| finished.queue == queue) else { return true };
            let neighbour = grant.neighbour.filter(|neighbour| finished.at.is_none_or(|end| neighbour.at < end));
            let overlapped = neighbour.map(|neighbour| Invalid::OverlappedBy(neighbour.kernel));
            step.actions.push(Action::Collect { queue, invalid: grant.invalid.or(overlapped).or_else(foreign) });
            step.polled.progressed |= finished.is_last;
            !finished.is_last
        });
    }

    fn time_out_if_late(&mut self, step: &mut Step<K, impl ProcessLock>, surroundings: &impl Surroundings<K>) {
        let snapshot = step.snapshot;
        let exclusive = snapshot.waiting.iter().map(|waiting| waiting.since_ns);
        let Some(waiting_since_ns) = exclusive.chain(snapshot.concurrent_waiting_since_ns).min() else { return };
        let holder = self.grants.first().map(|grant| grant.dispatch).or(snapshot.oldest_running_concurrent);
        let holder = holder.map(|dispatch| dispatch.kernel);
        let is_late = snapshot.now_ns - waiting_since_ns > surroundings.timeout_ns(holder);
        if self.timeout.is_none() && is_late && surroundings.cancel_replays() {
            step.actions.extend(holder.map(Action::NoteTimeout));
            step.lock.announce_kernel();
            self.timeout = Some(Timeout { since_ns: snapshot.now_ns, holder });
        }
    }

    /// Holds nothing back, until all that was running at the time-out has finished.
    fn run_freely(&mut self, step: &mut Step<K, impl ProcessLock>, timeout: Timeout<K>) {
        self.release_everything(step, timeout.holder);
        let granted = self.grants.iter().map(|grant| grant.dispatch);
        let mut running = granted.chain(step.snapshot.oldest_running_concurrent);
        if running.all(|dispatch| dispatch.since_ns >= timeout.since_ns) && step.lock.try_acquire(Hold::Shared) {
            self.timeout = None;
            step.lock.announced_kernel_ended();
        }
    }

    fn release_everything(&mut self, step: &mut Step<K, impl ProcessLock>, holder: Option<K>) {
        self.open_gate(step);
        for &dispatch in &step.snapshot.waiting {
            self.grant(step, dispatch, Some(Invalid::Released(holder)));
        }
    }

    fn alternate(&mut self, step: &mut Step<K, impl ProcessLock>) {
        let Step { snapshot, lock, .. } = *step;
        if !self.grants.is_empty() {
            return self.close_gate(step);
        }
        let next_exclusive = snapshot.waiting.iter().copied().min_by_key(|waiting| (waiting.since_ns, waiting.queue));
        let concurrent_waits = snapshot.concurrent_waiting_since_ns.is_some();
        let closed_ns = match self.gate {
            SharedGate::Closed { since_ns } => since_ns.unwrap_or(snapshot.now_ns),
            SharedGate::Open { was_used } => {
                lock.withdraw_announcement();
                let is_wanted = || next_exclusive.is_some() || lock.is_wanted_elsewhere(snapshot.now_ns);
                if (was_used || !concurrent_waits) && is_wanted() {
                    self.close_gate(step);
                    // Only a snapshot taken after the closing can tell who got through.
                    step.polled.at_least(PollRate::Again);
                }
                return;
            }
        };
        if self.rests_open && self.has_lock_alone && next_exclusive.is_none() {
            // The kernels behind the counted one are running already, so the lock must not be let go of.
            lock.downgrade();
            self.has_lock_alone = false;
            self.concurrent_went_last = true;
            return self.open_gate(step);
        }
        let is_settling = concurrent_waits && snapshot.now_ns < closed_ns + GATE_SETTLE_NS;
        if snapshot.oldest_running_concurrent.is_some() || is_settling {
            return;
        }
        lock.withdraw_announcement();
        lock.release();
        self.has_lock_alone = false;
        match next_exclusive {
            Some(dispatch) if self.concurrent_went_last || !concurrent_waits => self.try_grant(step, dispatch),
            _ if !concurrent_waits => lock.stop_waiting(),
            _ if lock.try_acquire(Hold::Shared) => {
                self.open_gate(step);
                self.concurrent_went_last = true;
            }
            _ => {}
        }
    }

    fn try_grant(&mut self, step: &mut Step<K, impl ProcessLock>, dispatch: Seen<K>) {
        let (collective, now_ns) = (step.snapshot.oldest_running_collective, step.snapshot.now_ns);
        let waits_for_collective = collective.is_some_and(|running| now_ns - running.since_ns < COLLECTIVE_WAIT_NS);
        if !waits_for_collective && step.lock.try_acquire(Hold::Exclusive) {
            let foreign = step.lock.has_foreign_kernel().then_some(Invalid::OverlappedByProcess);
            self.grant(step, dispatch, collective.map(|running| Invalid::OverlappedBy(running.kernel)).or(foreign));
            self.has_lock_alone = true;
            self.concurrent_went_last = false;
            step.polled.progressed = true;
        }
    }

    fn grant(&mut self, step: &mut Step<K, impl ProcessLock>, dispatch: Seen<K>, invalid: Option<Invalid<K>>) {
        // A queue reports the end of one grant at a time.
        if self.grants.iter().any(|grant| grant.dispatch.queue == dispatch.queue) {
            return;
        }
        for other in &mut self.grants {
            other.invalid.get_or_insert(Invalid::OverlappedBy(dispatch.kernel));
        }
        step.actions.push(Action::Grant { queue: dispatch.queue, is_alone: invalid.is_none() });
        let dispatch = Seen { since_ns: step.snapshot.now_ns, ..dispatch };
        self.grants.push(Grant { dispatch, invalid, neighbour: None });
    }

    fn open_gate(&mut self, step: &mut Step<K, impl ProcessLock>) {
        if let SharedGate::Closed { .. } = self.gate {
            self.gate = SharedGate::Open { was_used: false };
            step.actions.push(Action::OpenSharedGate);
        }
    }

    fn close_gate(&mut self, step: &mut Step<K, impl ProcessLock>) {
        if let SharedGate::Open { .. } = self.gate {
            self.gate = SharedGate::Closed { since_ns: None };
            step.actions.push(Action::CloseSharedGate);
        }
    }
}
