//! Watching a queue's dispatches, letting the exclusive ones through, and reporting those that have finished.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use hsa_sys::abi::{SignalHandle, Times};
use hsa_sys::{CounterSet, Packet};
use rcap_protocol::record::{Completion, Delay, Outcome};

use super::{Queue, State};
use crate::code_objects::Kernel;
use crate::dispatch::Snapshot;
use crate::dispatch::admission::{DispatchMode, DispatchPlan};
use crate::dispatch::in_flight::{Completer, InFlightDispatch, Stage};
use crate::os::{PollRate, Polled, fault};
use crate::scheduler::{Seen, Started, Tick};

/// Kernels start in order, so in a queue where they overlap the finished ones are among the first.
const OVERLAP_WINDOW: usize = 256;

/// The submitting thread waits while the queue is polled, so one poll takes no more than this many completions.
const COLLECT_LIMIT: usize = 128;

/// While one dispatch is collected, the signal of the one this far behind it is fetched.
const PREFETCH_DISTANCE: usize = 4;

/// The worker polls quickly only while a gate is among this many dispatches at the head of a queue.
pub const WORKER_HORIZON: usize = 64;

/// A series of dispatches under one grant ends once those in it are expected to take this long.
const SERIES_NS: u64 = 2_000_000;

/// An exclusive dispatch that has been granted the GPU.
#[derive(Clone, Copy)]
pub struct Granted {
    pub plan: DispatchPlan,
    pub set: Option<&'static CounterSet>,
    /// The program's packet, if the dispatch is to be repeated or saved.
    pub held: Option<Packet>,
}

impl Queue {
    /// Collects what has finished, feeds the backlog in, and adds to `snapshot` what is waiting and running.
    /// `busy_until` is raised to the latest end of a kernel, on the system clock.
    pub fn poll(&self, snapshot: &mut Snapshot, busy_until: &mut u64) -> Polled {
        if self.is_at_rest.load(SeqCst) {
            return Polled::default();
        }
        let state = &mut *self.state.lock();
        let (mut polled, mut index, mut collected) = (Polled::default(), 0, 0);
        while let Some(dispatch) = state.in_flight.get_mut(index).filter(|_| index < OVERLAP_WINDOW) {
            let (stage, is_only_timed) = (dispatch.stage(), dispatch.plan.is_only_timed());
            // These look as if they were running from the moment that they are submitted.
            let is_bare = is_only_timed || dispatch.plan.mode == DispatchMode::Free;
            if !is_only_timed {
                polled.progressed |= self.observe(dispatch, stage, snapshot) && !is_bare;
            }
            match stage {
                Stage::Finished => {
                    state.in_flight.get(index + PREFETCH_DISTANCE).inspect(|later| later.signal.prefetch());
                    let times = self.finish(state, index, None, &[]);
                    *busy_until = times.map_or(0, |times| times.end).max(*busy_until);
                    collected += 1;
                    // The scheduler needs the whole picture.
                    if collected >= COLLECT_LIMIT && is_only_timed {
                        polled.at_least(PollRate::Again);
                        break;
                    }
                }
                Stage::Granted => index += 1,
                Stage::Running if !is_bare || state.in_flight.get(index + 1).is_some_and(|next| !next.is_ordered) => {
                    index += 1
                }
                Stage::Running | Stage::Queued | Stage::Waiting => break,
            }
        }
        self.feed(state);
        if let Some(fed) = state.in_flight.get_mut(index)
            && (fed.plan.mode, fed.seen) == (DispatchMode::Free, Stage::Queued)
        {
            self.observe(fed, Stage::Running, snapshot);
        }
        polled.progressed |= collected > 0;
        polled.at_least(self.poll_rate(state));
        if state.in_flight.is_empty() {
            state.overlap.drained();
            self.is_at_rest.store(state.backlog.is_empty(), Relaxed);
        }
        polled
    }

    fn poll_rate(&self, state: &State) -> PollRate {
        let has_gate_ahead = || {
            let mut head = state.in_flight.iter().take(WORKER_HORIZON);
            self.counting().is_some() && head.any(|dispatch| dispatch.plan.mode != DispatchMode::Free)
        };
        if self.has_backlog(state) || state.worker_completions > 0 || has_gate_ahead() {
            PollRate::Urgent
        } else if state.in_flight.is_empty() {
            PollRate::Idle
        } else {
            PollRate::Watching
        }
    }

    /// Returns whether the dispatch has moved on.
    fn observe(&self, dispatch: &mut InFlightDispatch, stage: Stage, snapshot: &mut Snapshot) -> bool {
        let (queue, kernel, before) = (self.id, dispatch.plan.kernel, dispatch.seen);
        if stage != before {
            dispatch.seen = stage;
            dispatch.seen_since_ns = snapshot.now_ns;
            if before != Stage::Running && matches!(stage, Stage::Running | Stage::Finished) {
                snapshot.started.push(Started { queue, kernel, at: Tick(dispatch.signal.gpu_ticks().start) });
            }
        }
        let seen = Seen { queue, kernel, since_ns: dispatch.seen_since_ns };
        match (stage, dispatch.plan.mode) {
            (Stage::Waiting, DispatchMode::Exclusive(_)) => snapshot.waiting.push(seen),
            (Stage::Waiting, _) => snapshot.add_waiting_concurrent(seen.since_ns),
            (Stage::Running, DispatchMode::Concurrent | DispatchMode::Free) => snapshot.add_running_concurrent(seen),
            (Stage::Running, _) => snapshot.add_running_collective(seen),
            _ => {}
        }
        stage != before
    }

    /// Reports a finished dispatch to the program and to the recorder, and returns its times. `result` overrides what was
    /// planned.
    fn finish(&self, state: &mut State, index: usize, result: Option<Completion>, counters: &[u8]) -> Option<Times> {
        fault::injection_point("collect");
        self.complete_for_program(&mut state.in_flight[index], &mut state.worker_completions);
        let dispatch = state.in_flight.remove(index)?;
        let (signal, plan) = (dispatch.signal, dispatch.plan);
        let (times, ticks) = (signal.dispatch_times(&self.context().hsa, self.device().agent), signal.gpu_ticks());
        self.program_signals.finished(dispatch.program_signal, &signal, times);
        self.end_announcement(&plan);
        let mut result = result.unwrap_or_default();
        if result.outcome == Outcome::Measured as u32 {
            result.outcome = plan.outcome as u32;
            result.detail = plan.other_kernel;
        }
        let are_valid = ticks.start != 0 && ticks.start <= ticks.end;
        let valid_times = if are_valid { times } else { None };
        self.report(&plan, result, valid_times, counters);
        self.admission.pc_sampling.inspect(|gpu| gpu.finished(signal.handle(), valid_times));
        state.spare_signals.extend(dispatch.gate);
        state.spare_signals.push(signal);
        times
    }

    fn complete_for_program(&self, dispatch: &mut InFlightDispatch, outstanding: &mut usize) {
        if dispatch.completer == Completer::Worker {
            dispatch.completer = Completer::Nobody;
            *outstanding -= 1;
            // SAFETY: the program keeps a completion signal until it has been completed.
            unsafe { (self.context().hsa.api().hsa_signal_subtract_screlease)(dispatch.program_signal, 1) };
        }
    }

    /// Sends one execution of a dispatch to the recorder, if the dispatch is recorded.
    pub fn report(&self, plan: &DispatchPlan, result: Completion, times: Option<Times>, counters: &[u8]) {
        let (Some(id), context) = (plan.id, self.context()) else { return };
        let times = times.unwrap_or_default();
        let (start_ns, end_ns) = (context.hsa.nanoseconds(times.start), context.hsa.nanoseconds(times.end));
        context.channel.send(&Completion { id: id.get(), start_ns, end_ns, ..result }, counters);
    }

    /// Tells the recorder that the queue waited for us over these ticks of the system clock.
    pub fn report_delay(&self, ticks: &Range<u64>) {
        let context = self.context();
        let (start_ns, end_ns) = (context.hsa.nanoseconds(ticks.start), context.hsa.nanoseconds(ticks.end));
        if start_ns < end_ns {
            context.channel.send(&Delay { start_ns, end_ns, node: self.device().node.number, queue: self.id.0 }, &[]);
        }
    }

    /// Grants the GPU to the exclusive dispatch that waits at its gate, and with `in_series` to short ones that follow it
    /// directly, which spares the GPU a wait for the host before each. The gates stay shut until they are
    /// [opened](Self::open_granted_gates). Also returns when the first was reached.
    pub fn grant(&self, in_series: bool) -> (VecDeque<Granted>, Tick) {
        let state = &mut *self.state.lock();
        let (mut series, mut arrival, mut expected_ns) = (VecDeque::<Granted>::new(), Tick(0), 0u64);
        for dispatch in state.in_flight.iter_mut().skip_while(|dispatch| dispatch.gate.is_none()) {
            let address = |set: Option<&CounterSet>| set.map(std::ptr::from_ref);
            let has_own_buffer = series.iter().all(|other| address(other.set) != address(dispatch.set));
            if series.is_empty() {
                arrival = Tick(dispatch.signal.gpu_ticks().end);
            } else if !(in_series && dispatch.continues_series && has_own_buffer && expected_ns < SERIES_NS) {
                break;
            }
            dispatch.seen = Stage::Granted;
            expected_ns = expected_ns.saturating_add(dispatch.plan.kernel.last_duration_ns.load(Relaxed));
            let held = if dispatch.plan.holds_queue { state.held_by } else { None };
            series.push_back(Granted { plan: dispatch.plan, set: dispatch.set, held });
        }
        state.granted = series.len();
        self.done.arm(series.len() as i64);
        (series, arrival)
    }

    pub fn open_granted_gates(&self) {
        let state = self.state.lock();
        let series = state.in_flight.iter().filter(|dispatch| dispatch.seen == Stage::Granted);
        series.take(state.granted).for_each(InFlightDispatch::open_gate);
    }

    /// The kernel of this queue that was let past the first granted one.
    pub fn overlapped_by(&self) -> Option<&'static Kernel> {
        let state = self.state.lock();
        state.in_flight[granted(&state)?].overlapped_by
    }

    /// When the granted kernel ran, once it has.
    pub fn granted_times(&self) -> Option<Times> {
        let state = self.state.lock();
        state.in_flight[granted(&state)?].signal.dispatch_times(&self.context().hsa, self.device().agent)
    }

    /// Reports the first granted dispatch, which has been read out, and returns its times.
    pub fn collect_granted(&self, result: Completion, counters: &[u8]) -> Option<Times> {
        let state = &mut *self.state.lock();
        let index = granted(state)?;
        let plan = state.in_flight[index].plan;
        let times = self.finish(state, index, Some(result), counters);
        state.granted -= 1;
        self.remove_exclusive(state, 1);
        if let Some(times) = times {
            let duration_ns = self.context().hsa.nanoseconds(times.end.saturating_sub(times.start));
            plan.kernel.last_duration_ns.store(duration_ns, Relaxed);
        }
        if plan.holds_queue {
            self.resume(state);
        }
        times
    }

    /// Ends the hold of a replayed dispatch, and signals the program: once, however often the kernel ran.
    fn resume(&self, state: &mut State) {
        let Some(packet) = state.held_by.take() else { return };
        state.holders = state.holders.saturating_sub(1);
        let flags = Packet::BARRIER | Packet::SYSTEM_FENCES;
        // The room for this was kept when the dispatch was placed.
        state.writer.append(|out| out.push(Packet::barrier(flags, SignalHandle::NONE, packet.completion_signal)));
        self.feed(state);
    }

    /// In place of [`poll`](Self::poll) after a panic: does only what the program needs in order to run on. No replay may
    /// be under way. Signals are not reused, as nothing records that the GPU is done with them.
    pub fn fail_open(&self) -> Polled {
        let state = &mut *self.state.lock();
        let mut polled = Polled::default();
        state.in_flight.retain_mut(|dispatch| {
            dispatch.open_gate();
            let has_ended = dispatch.kernel_has_ended();
            if has_ended {
                self.complete_for_program(dispatch, &mut state.worker_completions);
            }
            polled.progressed |= has_ended;
            !has_ended
        });
        self.resume(state);
        self.feed(state);
        if self.has_backlog(state) || state.worker_completions > 0 {
            polled.at_least(PollRate::Urgent);
        }
        polled
    }
}

fn granted(state: &State) -> Option<usize> {
    state.in_flight.iter().position(|dispatch| dispatch.seen == Stage::Granted)
}
