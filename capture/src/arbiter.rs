//! Who may use a GPU while it counts.
//!
//! A GPU has one set of counters, so a counted dispatch runs alone. It waits at its queue's gate until it is given a
//! turn. Other dispatches share one gate, which stays open, at no cost to the host, until a turn is wanted. The two
//! kinds alternate. Collectives pass no gate, and nothing waits past the time-out: a count that either of these
//! overlaps is thrown away.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rcap_protocol::boot_ns;
use rcap_protocol::record::{Completion, Outcome};

use crate::counting::Counting;
use crate::flight::Flight;
use crate::gpu_lock::Hold;
use crate::link::Link;
use crate::program_times::ProgramClock;
use crate::queue::Queue;
use crate::replay::Job;
use crate::survey::Survey;
use crate::worker::Pace;

/// A dispatch may have found the shared gate open and not yet have said so. This is ample for it to.
const GATE_SETTLE_NS: u64 = 20_000;

/// How long a turn is put off for a running collective, which may well be waiting for that very dispatch.
const COLLECTIVE_PATIENCE_NS: u64 = 100_000_000;

const LONG_TURN_NS: u64 = 1_000_000;

/// A counted dispatch that has been let through its gate.
struct Turn {
    queue: Arc<Queue>,
    flight: Flight,
    since_ns: u64,
    /// The GPU's tick at which it reached its gate.
    arrival_tick: u64,
    /// Why its counts are worthless, and the id of the kernel to blame, or 0.
    spoiled: Option<(Outcome, u32)>,
    /// The first kernel seen to start on another queue, with the GPU's tick. It may prove to have come too late to matter.
    neighbour: Option<(u64, u32)>,
    /// Runs it again, or saves it.
    replay: Option<Arc<Job>>,
    finished: bool,
}

/// From a time-out until what caused it has finished, nothing is held back.
struct Overrun {
    since_ns: u64,
    /// The id of the kernel that had the GPU, or 0 if another process did.
    holder: u32,
}

#[derive(Default)]
pub struct Arbiter {
    pub clock: ProgramClock,
    /// More than one only after a time-out.
    turns: Vec<Turn>,
    overrun: Option<Overrun>,
    gate_is_open: bool,
    gate_was_used: bool,
    gate_closed_ns: u64,
    shared_went_last: bool,
    retired: bool,
}

impl Arbiter {
    /// Call this before a survey, so that the survey sees everything that started before these turns ended.
    pub fn note_finished_turns(&mut self) {
        for turn in &mut self.turns {
            turn.finished = turn.replay.as_ref().is_none_or(|job| job.is_over()) && turn.queue.done.value() <= 0;
        }
    }

    /// Returns whether other dispatches can be let onto the GPU without a replay undoing their work.
    pub fn cancel_replays(&self) -> bool {
        self.turns.iter().filter_map(|turn| turn.replay.as_ref()).all(|job| job.cancel())
    }

    pub fn has_turn(&self, queue: &Queue) -> bool {
        self.turns.iter().any(|turn| turn.queue.id == queue.id)
    }

    /// Gives up on the turn of a queue that is being destroyed.
    pub fn forget(&mut self, queue: &Queue) {
        self.turns.retain(|turn| turn.queue.id != queue.id);
    }

    pub fn is_retired(&self) -> bool {
        self.retired
    }

    /// Lets go of the GPU for good, as the runtime shuts down.
    pub fn retire(&mut self, counting: Option<&Counting>) {
        counting.inspect(|counting| counting.lock.release_all());
        *self = Self { retired: true, ..Self::default() };
    }

    pub fn decide(&mut self, link: &Link, counting: &Counting, queues: &[Arc<Queue>], survey: &mut Survey) {
        self.gate_was_used |= !survey.started.is_empty();
        for turn in &mut self.turns {
            let others = survey.started.iter().filter(|started| started.0 != turn.queue.id);
            turn.neighbour = others.map(|&(_, tick, kernel)| (tick, kernel.id)).chain(turn.neighbour).min();
        }
        // An intruder's announcement goes with its process, which may not outlive a long turn.
        if let Some(turn) = self.turns.first_mut().filter(|turn| survey.now_ns > turn.since_ns + LONG_TURN_NS) {
            turn.spoiled =
                turn.spoiled.or_else(|| counting.lock.has_intruder().then_some((Outcome::OverlappedByProcess, 0)));
        }
        while let Some(index) = self.turns.iter().position(|turn| turn.finished) {
            let turn = self.turns.swap_remove(index);
            self.finish(turn, counting, survey);
        }

        if link.is_stopped() {
            if self.cancel_replays() {
                counting.lock.release_all();
                self.release_everything(counting, queues, survey, 0);
            }
        } else {
            self.start_overrun_if_late(link, counting, survey);
            match self.overrun {
                Some(Overrun { since_ns, holder }) => {
                    self.release_everything(counting, queues, survey, holder);
                    let running =
                        self.turns.iter().map(|turn| turn.since_ns).chain(survey.shared_running.map(|shared| shared.0));
                    if running.min().is_none_or(|oldest| oldest >= since_ns) && counting.lock.try_acquire(Hold::Shared)
                    {
                        self.overrun = None;
                        counting.lock.end_intrusion();
                    }
                }
                None => self.take_turns(counting, queues, survey),
            }
        }
        if !self.turns.is_empty() || counting.lock.is_pending() {
            survey.pace = survey.pace.max(Pace::Urgent);
        }
    }

    fn start_overrun_if_late(&mut self, link: &Link, counting: &Counting, survey: &Survey) {
        let waiting_since =
            survey.counted_waiting.iter().map(|waiting| waiting.0).chain(survey.shared_waiting_since).min();
        let Some(waiting_since) = waiting_since.filter(|_| self.overrun.is_none()) else { return };
        let holder =
            self.turns.first().map(|turn| turn.flight.ticket.kernel).or(survey.shared_running.map(|shared| shared.1));
        let patience_ns = holder.map_or(link.plan.hold_timeout_ns, |kernel| kernel.patience_ns(link));
        if survey.now_ns - waiting_since > patience_ns && self.cancel_replays() {
            holder.inspect(|kernel| _ = kernel.timeouts.fetch_add(1, Relaxed));
            counting.lock.begin_intrusion();
            self.overrun = Some(Overrun { since_ns: survey.now_ns, holder: holder.map_or(0, |kernel| kernel.id) });
        }
    }

    fn release_everything(&mut self, counting: &Counting, queues: &[Arc<Queue>], survey: &Survey, holder: u32) {
        self.set_gate(counting, true);
        for &(_, position) in &survey.counted_waiting {
            self.grant(&queues[position], Some((Outcome::Released, holder)), survey);
        }
    }

    fn take_turns(&mut self, counting: &Counting, queues: &[Arc<Queue>], survey: &mut Survey) {
        let lock = counting.lock;
        if !self.turns.is_empty() {
            return self.set_gate(counting, false);
        }
        let next_counted = survey.counted_waiting.iter().min().map(|waiting| waiting.1);
        let shared_wait = survey.shared_waiting_since.is_some();
        if self.gate_is_open {
            lock.settle_intrusion();
            if (self.gate_was_used || !shared_wait)
                && (next_counted.is_some() || lock.is_wanted_elsewhere(survey.now_ns))
            {
                self.set_gate(counting, false);
                // Only a survey made after closing can tell who got through.
                survey.pace = Pace::Again;
            }
            return;
        }
        if survey.shared_running.is_some() || (shared_wait && survey.now_ns < self.gate_closed_ns + GATE_SETTLE_NS) {
            return;
        }
        lock.settle_intrusion();
        lock.release();
        match next_counted.filter(|_| self.shared_went_last || !shared_wait) {
            Some(position) => {
                let patient = survey.free_running.is_some_and(|free| survey.now_ns - free.0 < COLLECTIVE_PATIENCE_NS);
                if !patient && lock.try_acquire(Hold::Exclusive) {
                    let beside = survey.free_running.map(|free| (Outcome::Overlapped, free.1.id));
                    let intruder = lock.has_intruder().then_some((Outcome::OverlappedByProcess, 0));
                    self.grant(&queues[position], beside.or(intruder), survey);
                    self.shared_went_last = false;
                    survey.progressed = true;
                }
            }
            None if shared_wait => {
                if lock.try_acquire(Hold::Shared) {
                    self.set_gate(counting, true);
                    self.shared_went_last = true;
                }
            }
            None => lock.stop_waiting_if_settled(),
        }
    }

    fn set_gate(&mut self, counting: &Counting, open: bool) {
        if open != self.gate_is_open {
            counting.gate.set(if open { 0 } else { 1 });
            (self.gate_is_open, self.gate_was_used, self.gate_closed_ns) = (open, false, boot_ns());
        }
    }

    fn grant(&mut self, queue: &Arc<Queue>, spoiled: Option<(Outcome, u32)>, survey: &Survey) {
        // The queue's `done` signal still belongs to its last turn until that has been collected.
        let Some(flight) = (!self.has_turn(queue)).then(|| queue.take_waiting()).flatten() else { return };
        for other in &mut self.turns {
            other.spoiled.get_or_insert((Outcome::Overlapped, flight.ticket.kernel.id));
        }
        let arrival_tick = flight.signal.gpu_ticks().end;
        queue.done.arm(1);
        let replayed = queue.held_by().filter(|_| flight.ticket.holds_queue && spoiled.is_none());
        let replay = replayed.map(|packet| Job::start(queue.clone(), flight.ticket, packet, flight.signal.handle()));
        if replay.is_none() {
            queue.turn.set(0);
        }
        let since_ns = survey.now_ns;
        self.turns.push(Turn {
            queue: queue.clone(),
            flight,
            since_ns,
            arrival_tick,
            spoiled,
            neighbour: None,
            replay,
            finished: false,
        });
    }

    /// Copies a finished turn's counters out, which frees their buffer for the next.
    fn finish(&mut self, turn: Turn, counting: &Counting, survey: &mut Survey) {
        let Turn { queue, flight, .. } = turn;
        let (hsa, agent, done_tick) = (&queue.runtime.hsa, queue.gpu.agent, queue.done.gpu_ticks().end);
        let times = hsa.dispatch_times(agent, flight.signal.handle());
        let repeats = turn.replay.as_ref().map(|job| job.repeats()).unwrap_or_default();
        let neighbour =
            turn.neighbour.filter(|&(tick, _)| done_tick == 0 || tick < done_tick || !repeats.passes.is_empty());
        let spoiled = turn
            .spoiled
            .or(neighbour.map(|(_, kernel)| (Outcome::Overlapped, kernel)))
            .or_else(|| counting.lock.has_intruder().then_some((Outcome::OverlappedByProcess, 0)));

        let system_time = |tick| Some(tick).filter(|&tick| tick != 0).and_then(|tick| hsa.system_time(agent, tick));
        if let (None, Some(kernel), Some(arrived), Some(done)) =
            (spoiled, times, system_time(turn.arrival_tick), system_time(done_tick))
        {
            self.clock.leave_out(arrived.max(survey.busy_until), kernel.start);
            self.clock.leave_out(kernel.end, if turn.replay.is_some() { hsa.ticks(boot_ns()) } else { done });
        }
        survey.busy_until = survey.busy_until.max(times.map_or(0, |times| times.end));
        survey.progressed = true;

        let mut verdict = Completion::default();
        let pass = counting.pass(flight.ticket.treatment).filter(|_| spoiled.is_none());
        if let Some((outcome, detail)) =
            spoiled.or(repeats.obstacle.map(|obstacle| (Outcome::RanOnce, obstacle as u32)))
        {
            (verdict.outcome, verdict.detail) = (outcome as u32, detail);
            flight.ticket.kernel.ran_once.fetch_or(repeats.obstacle.is_some(), Relaxed);
        }
        for (repeat, &(index, times)) in (1..).zip(&repeats.passes).filter(|_| spoiled.is_none()) {
            if let Some((id, pass)) = flight.ticket.id.zip(counting.pass_at(index)) {
                let completion = Completion { id: id.get(), layout: pass.layout, repeat, ..Completion::default() };
                queue.report(completion, times, bytemuck::cast_slice(pass.set.output()));
            }
        }
        verdict.layout = pass.map_or(0, |pass| pass.layout);
        let (holds_queue, counters) = (flight.ticket.holds_queue, pass.map_or(&[][..], |pass| pass.set.output()));
        queue.recycle(queue.complete(flight, times, verdict, bytemuck::cast_slice(counters)));
        if holds_queue {
            queue.resume();
        }
    }
}
