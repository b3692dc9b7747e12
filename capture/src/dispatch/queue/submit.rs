//! From the program's ring to the hardware's.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::time::{Duration, Instant};

use hsa_sys::abi::SignalHandle;
use hsa_sys::{Packet, PacketKind, QueueRing, Signal};
use rcap_protocol::record::Outcome;

use super::collect::WORKER_HORIZON;
use super::side_queue::Route;
use super::{Pending, Queue, State};
use crate::code_objects::Kernel;
use crate::dispatch::admission::{DispatchMode, DispatchPlan};
use crate::dispatch::counting::{Counting, Passes};
use crate::dispatch::hardware_ring::Writer;
use crate::dispatch::in_flight::{Completer, InFlightDispatch, MAX_PACKETS, Surround};
use crate::dispatch::overlap::Successor;
use crate::os::fault;
use crate::os::lock::MutexGuard;
use crate::os::own_time::OwnTime;
use crate::ranges::Origin;

/// Bounds the signals in use, however far ahead the host runs.
const MAX_IN_FLIGHT: usize = 2048;

/// How long a launch waits for its replay to begin. Earlier work may be waiting for the very thread.
const REPLAY_WAIT: Duration = Duration::from_millis(200);

impl Queue {
    /// Takes packets that the program has submitted, the first of which has `first_index` in its ring.
    /// `rest` shrinks as they are taken, so that after a panic it holds those that still have to be
    /// [forwarded](Self::forward).
    pub fn accept(&self, rest: &mut &[Packet], first_index: u64) {
        let mut state = self.lock_to_add();
        let (had_backlog, mut needs_worker) = (self.has_backlog(&state), false);
        state.next_index = state.next_index.max(first_index);
        while let [packet, following @ ..] = *rest {
            let (plan, successor) = match packet.kind() {
                PacketKind::Dispatch => self.admit(&mut state, packet, following),
                PacketKind::Unknown => {
                    self.context().control.count_unknown_packet();
                    (None, Successor::Unknown)
                }
                PacketKind::Marker | PacketKind::Other => (None, Successor::Unknown),
            };
            // The worker polls slowly while it sees no gate near the head of any queue.
            needs_worker |= plan.is_some_and(|plan| plan.is_gated())
                && state.in_flight.len() < WORKER_HORIZON
                && state.in_flight.back().is_none_or(|last| !last.plan.is_gated());
            if !(following.is_empty() && plan.is_some_and(|plan| self.submit_directly(&mut state, packet, plan))) {
                self.place_or_keep(&mut state, Pending { packet: *packet, plan, successor });
            }
            *rest = following;
        }
        self.feed(&mut state);
        if needs_worker || state.worker_completions > 0 || (!had_backlog && !state.backlog.is_empty()) {
            self.context().wake_worker();
        }
        if !state.backlog.is_empty() || state.holders > 0 {
            self.wait_while_ahead(state);
        }
    }

    /// Passes packets on unchanged, behind all that came before them.
    #[cold]
    pub fn forward(&self, packets: &[Packet]) {
        let mut state = self.lock_to_add();
        state.backlog.extend(packets.iter().copied().map(Pending::unchanged));
        self.feed(&mut state);
        self.context().wake_worker();
    }

    /// A poll that begins after this waits for the lock, and so sees whatever is admitted under it.
    #[inline(always)]
    fn lock_to_add(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock();
        if self.is_at_rest.load(Relaxed) {
            self.is_at_rest.store(false, SeqCst);
        }
        state
    }

    #[inline(always)]
    fn admit(&self, state: &mut State, packet: &Packet, following: &[Packet]) -> (Option<DispatchPlan>, Successor) {
        let index = self.find_in_ring(state, packet);
        let Some(mut plan) = self.admission.admit(packet, self.id, self.origin_of(index), &mut state.kernels) else {
            return (None, Successor::Unknown);
        };
        fault::injection_point("admit");
        state.holders += usize::from(plan.holds_queue);
        if plan.is_exclusive() {
            self.add_exclusive(state);
        } else if plan.mode == DispatchMode::Concurrent && self.may_run_freely(state) {
            plan.mode = DispatchMode::Free;
        }
        let has_signal = packet.completion_signal != SignalHandle::NONE;
        (Some(plan), if has_signal { self.successor(index, following) } else { Successor::Unknown })
    }

    #[inline(never)]
    fn successor(&self, index: Option<u64>, following: &[Packet]) -> Successor {
        match index {
            // Some runtimes hand over one packet at a time, so the ring knows more.
            Some(index) => Successor::among(self.written_from(index + 1).map(|(_, packet)| packet)),
            None => Successor::among(following.iter().copied()),
        }
    }

    /// Whether a dispatch that is admitted now needs no gate: no other queue has anything to count, and this process has the
    /// GPU's lock, or will have it for the count ahead of the dispatch. The scheduler lets go of that only after it has
    /// looked at this queue, which it cannot do meanwhile.
    fn may_run_freely(&self, state: &State) -> bool {
        let Some(counting) = self.thinned_counting() else { return false };
        let follows_count = state.exclusive > state.granted || (state.exclusive > 0 && self.done.value() > 0);
        counting.pending.load(SeqCst) == state.exclusive && (follows_count || counting.shared_gate.value() == 0)
    }

    /// The packets in the program's ring from `first` on, as far as they are written. Those that are being handed to us
    /// stay there until we return.
    fn written_from(&self, first: u64) -> impl Iterator<Item = (u64, Packet)> {
        let end = self.proxy.write_index().min(self.proxy.read_index() + self.proxy.size());
        let is_written = |&index: &u64| self.proxy.header(index).load(Acquire) & 0xff != Packet::INVALID;
        // SAFETY: a packet whose header is valid is whole, and only the runtime, which has called us, empties its slot.
        (first..end).take_while(is_written).map(|index| (index, unsafe { self.proxy.slot(index).read() }))
    }

    /// A dispatch's index in the program's ring. It has none if another tool added it.
    #[inline]
    fn find_in_ring(&self, state: &mut State, packet: &Packet) -> Option<u64> {
        let offset = (std::ptr::from_ref(packet) as u64).wrapping_sub(self.proxy.slot(0) as u64);
        let (slot, size) = (offset / size_of::<Packet>() as u64, self.proxy.size());
        let index = if slot < size {
            state.next_index + (slot.wrapping_sub(state.next_index) & (size - 1))
        } else {
            self.find_copy(state.next_index, packet)?
        };
        state.next_index = index + 1;
        Some(index)
    }

    /// We are given a copy by the runtime where a batch wraps, or by another tool.
    #[cold]
    fn find_copy(&self, first: u64, packet: &Packet) -> Option<u64> {
        let is_it = |other: &Packet| {
            other.kind() == PacketKind::Dispatch
                && (other.kernel_object, other.kernarg_address) == (packet.kernel_object, packet.kernarg_address)
        };
        self.written_from(first).find(|(_, other)| is_it(other)).map(|(index, _)| index)
    }

    #[inline(always)]
    fn origin_of(&self, index: Option<u64>) -> Origin {
        let ranges = self.context().ranges;
        match index.filter(|_| self.origins.is_used()) {
            Some(index) => self.origins.of(index).unwrap_or_else(|| ranges.unknown_origin()),
            // Whoever keeps the write index to itself is the queue's only producer, and has rung the doorbell.
            None => ranges.origin(),
        }
    }

    #[cold]
    fn wait_while_ahead<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        // A thread that ran on during a replay would write to pinned memory and queue copies, which rules one out.
        let mut last_replay = Instant::now();
        loop {
            let ahead = (state.backlog.len() + state.in_flight.len()) as u64;
            let is_a_ring_ahead = !state.backlog.is_empty() && ahead > self.proxy.size();
            let awaits_replay =
                state.holders > 0 && last_replay.elapsed() < REPLAY_WAIT && !self.context().control.has_faulted();
            if !is_a_ring_ahead && !awaits_replay {
                return;
            }
            if self.counting().is_some_and(Counting::is_replaying) {
                last_replay = Instant::now();
            }
            // A full ring would hold the program up without us too.
            let _own = awaits_replay.then(OwnTime::begin);
            drop(state);
            std::thread::sleep(Duration::from_micros(200));
            state = self.state.lock();
            self.feed(&mut state);
        }
    }

    /// Submits the usual launch, which is kept apart from [`place`](Self::place) for speed: it waits for the kernel before
    /// it, has no signal of the program's, and nothing is ahead of it on the host. Returns whether this is one.
    ///
    /// Nothing here takes the address of the plan or the packet's copy. They would be put together in memory and read
    /// back, which stalls the program's thread until all its earlier stores have reached the cache.
    #[inline(always)]
    fn submit_directly(&self, state: &mut State, packet: &Packet, plan: DispatchPlan) -> bool {
        let Some(hardware) = self.hardware.get() else { return false };
        let is_usual = packet.has_barrier_bit()
            && packet.completion_signal == SignalHandle::NONE
            && state.backlog.is_empty()
            && state.writer.is_empty()
            && state.held_by.is_none()
            && !state.side.is_in_use()
            && state.in_flight.len() < MAX_IN_FLIGHT
            && !self.context().control.is_stopped()
            && state.writer.has_room(hardware, MAX_PACKETS + 1);
        let submitted = match plan.mode {
            _ if !is_usual => None,
            // SAFETY: there is room, the state's lock is held, and no replay holds the queue.
            DispatchMode::TimingOnly | DispatchMode::Free => unsafe {
                self.submit_timed(state, hardware, packet, plan)
            },
            // SAFETY: as above.
            DispatchMode::Exclusive(Some(_)) if !plan.holds_queue => unsafe {
                self.submit_counted(state, hardware, packet, plan)
            },
            _ => None,
        };
        submitted.is_some()
    }

    /// # Safety
    /// The ring must have room, and nothing else may submit to it meanwhile.
    #[inline(always)]
    unsafe fn submit_timed(
        &self,
        state: &mut State,
        ring: &QueueRing,
        packet: &Packet,
        plan: DispatchPlan,
    ) -> Option<()> {
        let signal = state.spare_signals.pop()?;
        fault::injection_point("rewrite");
        let own = signal.handle();
        signal.arm(1);
        state.overlap.watched(packet, Successor::Unknown, || false);
        state.last_barrier_after = None;
        state.in_flight.push_back(InFlightDispatch::new(plan, signal, packet));
        // SAFETY: as the caller promises. The signal is kept until the packet is complete.
        unsafe { ring.submit(&self.context().hsa, &[packet.with_completion(own)]) };
        state.prefetch(1);
        Some(())
    }

    /// # Safety
    /// As for [`submit_timed`](Self::submit_timed).
    #[inline(always)]
    unsafe fn submit_counted(
        &self,
        state: &mut State,
        ring: &QueueRing,
        packet: &Packet,
        plan: DispatchPlan,
    ) -> Option<()> {
        let counting = self.counting().filter(|_| state.spare_signals.len() >= 2)?;
        let continues_series = state.would_continue_series(packet);
        let set = counting.pass(plan.pass()?).next_set(continues_series && state.exclusive > 1);
        let (signal, gate) = (state.spare_signals.pop()?, state.spare_signals.pop()?);
        fault::injection_point("rewrite");
        state.overlap.ran_alone();
        let dispatch = InFlightDispatch {
            continues_series,
            gate: Some(gate),
            set: Some(set),
            ..InFlightDispatch::new(plan, signal, packet)
        };
        let surround = Surround { shared_gate: SignalHandle::NONE, done: self.done.handle() };
        // SAFETY: as the caller promises. The signals are kept until the packets are complete.
        let mut submission = unsafe { ring.begin_submission() };
        let position = dispatch.write_packets(
            packet,
            surround,
            #[inline(always)]
            |packet| submission.push(packet),
        );
        state.last_barrier_after = Some(Writer::index_in(ring, position));
        state.in_flight.push_back(dispatch);
        submission.finish(&self.context().hsa);
        state.prefetch(2);
        Some(())
    }

    #[inline(never)]
    fn place_or_keep(&self, state: &mut State, pending: Pending) {
        if !state.backlog.is_empty() || !self.place(state, &pending) {
            state.backlog.push_back(pending);
        }
    }

    /// Moves as much of the backlog to the GPU as fits, after whatever has been placed.
    #[inline(always)]
    pub(super) fn feed(&self, state: &mut State) {
        if !state.backlog.is_empty() {
            self.place_backlog(state);
        }
        self.set_busy(state, !state.in_flight.is_empty());
        if self.flush(state) {
            state.prefetch(2);
        }
    }

    #[inline(never)]
    fn place_backlog(&self, state: &mut State) {
        while let Some(&pending) = state.backlog.front()
            && self.place(state, &pending)
        {
            state.backlog.pop_front();
        }
    }

    #[inline]
    pub(super) fn flush(&self, state: &mut State) -> bool {
        // SAFETY: `place` has checked the room. Only a replay submits without the state's lock, and nothing is placed
        // while one holds the queue. Our signals are kept until their packets are complete, as the program's are.
        self.hardware.get().is_some_and(|hardware| unsafe { state.writer.flush(hardware, &self.context().hsa) })
    }

    /// Turns the next packet into those for the hardware, unless it has to wait.
    #[inline(always)]
    fn place(&self, state: &mut State, &Pending { ref packet, plan: planned, successor }: &Pending) -> bool {
        let Some(hardware) = self.hardware.get() else { return false };
        let is_stopped = self.context().control.is_stopped();
        let mut plan = planned.filter(|_| !is_stopped);
        let is_unordered = !packet.has_barrier_bit() && packet.kind() == PacketKind::Dispatch;
        if !state.writer.has_room(hardware, MAX_PACKETS + 1)
            || (plan.is_some() && state.in_flight.len() >= MAX_IN_FLIGHT)
            // Once recording has stopped packets pass no gate, but the last replay still needs the GPU alone.
            || (is_stopped && self.counting().is_some_and(Counting::is_replaying))
        {
            return false;
        }
        let route = if is_unordered {
            let is_exclusive = planned.is_some_and(|plan| plan.is_exclusive());
            self.route_unordered(state, planned.map(|plan| plan.kernel), is_exclusive)
        } else {
            Route::Ahead
        };
        let goes_around = matches!(route, Route::Around(_));
        if matches!(route, Route::Wait) || (state.held_by.is_some() && !goes_around) {
            return false;
        }
        if let Some(plan) = &mut plan
            && let Some((mode, other)) = route.changed_mode(plan.mode)
        {
            *plan = DispatchPlan { mode, ..self.give_up_count(state, *plan, other) };
        }
        if state.side.is_in_use() && !goes_around {
            self.join_side_queue(state);
        }

        if packet.kind() == PacketKind::Marker {
            self.flush(state);
            // SAFETY: another tool, in front of us, submitted it.
            unsafe { hardware.call_marker(packet) };
        } else if plan.and_then(|plan| self.place_dispatch(state, packet, plan, successor, goes_around)).is_none() {
            state.holders = state.holders.saturating_sub(usize::from(planned.is_some_and(|plan| plan.holds_queue)));
            self.program_signals.reused(packet.completion_signal);
            state.overlap.passed(packet);
            state.last_barrier_after = None;
            (if goes_around { &mut state.side.writer } else { &mut state.writer }).append(|out| out.push(*packet));
        }
        if goes_around {
            self.flush_side_queue(state);
        }
        true
    }

    /// A dispatch has to run beside `other` after all.
    #[inline(always)]
    fn give_up_count(&self, state: &mut State, plan: DispatchPlan, other: &Kernel) -> DispatchPlan {
        let Some(counting) = self.counting().filter(|_| plan.is_exclusive()) else { return plan };
        self.remove_exclusive(state, 1);
        counting.count_ended(plan.kernel, false, other.timeout_ns(self.context().plan.hold_timeout_ns));
        state.holders -= usize::from(plan.holds_queue);
        let (outcome, repeats) = (Outcome::Released, Passes::NONE);
        DispatchPlan { outcome, other_kernel: other.id, repeats, holds_queue: false, ..plan }
    }

    /// Fails only if the runtime has no signal to give, which ends the recording.
    #[inline(always)]
    fn place_dispatch(
        &self,
        state: &mut State,
        packet: &Packet,
        plan: DispatchPlan,
        successor: Successor,
        goes_around: bool,
    ) -> Option<()> {
        let counting = self.counting();
        let signal = self.take_signal(state)?;
        let gate = if plan.is_exclusive() { Some(self.take_signal(state)?) } else { None };
        let allows_barrier = if plan.is_exclusive() {
            state.overlap.ran_alone();
            true
        } else {
            let any_is_running = || state.in_flight.iter().rev().any(|dispatch| !dispatch.kernel_has_ended());
            state.overlap.watched(packet, successor, any_is_running) && !goes_around
        };
        let completer = match packet.completion_signal {
            SignalHandle::NONE => Completer::Nobody,
            // That waits until the queue is resumed.
            _ if plan.holds_queue => Completer::Nobody,
            _ if allows_barrier => Completer::Barrier,
            _ => Completer::Worker,
        };
        let continues_series = gate.is_some() && state.would_continue_series(packet);
        let is_in_series = continues_series && state.exclusive > 1;
        let dispatch = InFlightDispatch {
            continues_series,
            gate,
            set: counting.zip(plan.pass()).map(|(counting, pass)| counting.pass(pass).next_set(is_in_series)),
            completer,
            ..InFlightDispatch::new(plan, signal, packet)
        };
        let surround = Surround {
            shared_gate: counting.map_or(SignalHandle::NONE, |counting| counting.shared_gate.handle()),
            done: self.done.handle(),
        };
        self.program_signals.replaced(packet.completion_signal, dispatch.signal.handle());
        let writer = if goes_around { &mut state.side.writer } else { &mut state.writer };
        let position = writer.append(|out| {
            let position = out.len() + dispatch.write_packets(packet, surround, |packet| out.push(packet));
            fault::injection_point("rewrite");
            position
        });
        if let DispatchMode::PcSampled { is_wanted } = plan.mode
            && let Some(gpu) = self.admission.pc_sampling
            && let Some(ring) = if goes_around { state.side.ring() } else { self.hardware.get() }
        {
            let wanted = plan.id.filter(|_| is_wanted).map(|id| (id.get(), plan.kernel.id));
            // SAFETY: the signal has just been armed, and is given up only by `finish` and `release`.
            unsafe { gpu.placed(ring, Writer::index_in(ring, position), dispatch.signal.handle(), wanted) };
        }
        let has_barrier = plan.is_exclusive() || completer == Completer::Barrier;
        state.last_barrier_after =
            self.hardware.get().filter(|_| has_barrier).map(|ring| Writer::index_in(ring, position));
        if plan.holds_queue {
            state.held_by = Some(*packet);
        }
        state.worker_completions += usize::from(completer == Completer::Worker);
        state.in_flight.push_back(dispatch);
        Some(())
    }

    #[inline]
    pub(super) fn take_signal(&self, state: &mut State) -> Option<Signal> {
        let context = self.context();
        let signal = state.spare_signals.pop().map_or_else(|| Signal::new(&context.hsa, 1), Ok);
        signal.map_err(|error| context.channel.give_up(error.to_string())).ok()
    }
}
