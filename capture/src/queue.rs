//! One of the program's queues.
//!
//! We write to the hardware ring ourselves, since ROCr 7.2 crashes when its own writer meets a full ring. Added packets
//! fill the ring sooner than the program expects, so what does not fit waits in a backlog, which the worker feeds in.
//! The program is made to wait only when it is a whole ring ahead, as it would be alone.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use hsa_sys::abi::{SignalHandle, Times};
use hsa_sys::{Packet, PacketKind, QueueRing, Signal};
use rcap_protocol::boot_ns;
use rcap_protocol::record::{Completion, Launch};

use crate::counting::Counting;
use crate::flight::{self, Flight, Gates, Stage, Ticket, Treatment};
use crate::gpu::Gpu;
use crate::kernels::KernelCache;
use crate::process::{self, lock};
use crate::runtime::Runtime;
use crate::survey::Survey;
use crate::worker::Pace;

/// Bounds the signals in use, however far ahead the host runs.
const MAX_FLIGHTS: usize = 2048;

/// Kernels start in order, so in a queue where they overlap the finished ones are among the first.
const OVERLAP_WINDOW: usize = 256;

/// The submitting thread waits while a survey holds the queue, so one takes no more than this many completions.
const HARVEST_LIMIT: usize = 128;

/// How long a launch waits for its replay to begin. Earlier work may be waiting for the very thread.
const REPLAY_PATIENCE: Duration = Duration::from_millis(200);

pub struct Queue {
    pub id: u32,
    pub runtime: &'static Runtime,
    pub gpu: &'static Gpu,
    /// The queue that the program holds.
    pub proxy: QueueRing,
    /// The queue behind it, which is revealed by its first packet.
    pub hardware: OnceLock<QueueRing>,
    /// See [`Gates`].
    pub turn: Signal,
    pub done: Signal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    backlog: VecDeque<(Packet, Option<Ticket>)>,
    flights: VecDeque<Flight>,
    spare_signals: Vec<Signal>,
    outgoing: Vec<Packet>,
    /// The hardware ring's read index when last looked at. Looking costs a cache miss.
    read_index: u64,
    kernels: KernelCache,
    /// Whether a kernel without the barrier bit has been seen.
    overlaps: bool,
    /// The dispatch behind which nothing more is fed in until its replay is over.
    held_by: Option<Packet>,
    /// How many dispatches, in flight or in the backlog, will hold the queue.
    holders: usize,
}

impl Queue {
    pub fn new(runtime: &'static Runtime, gpu: &'static Gpu, proxy: QueueRing) -> hsa_sys::Result<Self> {
        let (turn, done) = (Signal::new(&runtime.hsa, -1)?, Signal::new(&runtime.hsa, 1)?);
        let id = runtime.link.next_name();
        let backlog = crate::sampler::first_packet(runtime, gpu).map(|packet| (packet, None)).into_iter().collect();
        let state = Mutex::new(State { backlog, ..State::default() });
        Ok(Self { id, runtime, gpu, proxy, hardware: OnceLock::new(), turn, done, state })
    }

    /// Takes packets that the program has submitted.
    pub fn accept(&self, packets: &[Packet]) {
        let mut state = lock(&self.state);
        let was_idle = state.flights.is_empty();
        for packet in packets {
            let ticket = match packet.kind() {
                PacketKind::Dispatch => process::shield(|| self.admit(&mut state, packet)).flatten(),
                PacketKind::Unknown => {
                    self.runtime.link.header().unknown_packets.fetch_add(1, Relaxed);
                    None
                }
                PacketKind::Marker | PacketKind::Other => None,
            };
            // A batch is looked at whole first, since any of its kernels may be one that overlaps.
            if packets.len() > 1 || !state.backlog.is_empty() || !self.place(&mut state, packet, ticket) {
                state.backlog.push_back((*packet, ticket));
            }
        }
        self.feed(&mut state);
        let needs_worker =
            self.gpu.counting().is_some() || state.flights.back().is_some_and(|last| last.host_completes);
        if !state.backlog.is_empty() || (needs_worker && (was_idle || state.overlaps)) {
            self.runtime.wake_worker();
        }
        // A thread that ran on during a replay would write to pinned memory and queue copies, which rules one out.
        let mut last_replay = (state.holders > 0).then(Instant::now);
        while (!state.backlog.is_empty() && (state.backlog.len() + state.flights.len()) as u64 > self.proxy.size())
            || (state.holders > 0 && last_replay.is_some_and(|seen| seen.elapsed() < REPLAY_PATIENCE))
        {
            if self.gpu.counting().is_some_and(Counting::is_replaying) {
                last_replay = Some(Instant::now());
            }
            drop(state);
            std::thread::sleep(Duration::from_micros(200));
            state = lock(&self.state);
            self.feed(&mut state);
        }
    }

    /// Records a launch and decides what to do with it. With no ticket, the packet passes unchanged.
    fn admit(&self, state: &mut State, packet: &Packet) -> Option<Ticket> {
        let link = self.runtime.link;
        let (id, submit_ns) = (link.next_dispatch_id(), boot_ns());
        let recorded = link.admit(submit_ns).map_err(|left_out| left_out.fetch_add(1, Relaxed)).is_ok();
        if !recorded && (link.is_stopped() || self.gpu.counting().is_none()) {
            return None;
        }
        state.overlaps |= packet.header & Packet::BARRIER == 0;
        let kernel = link.kernels.find(link, &mut state.kernels, packet.kernel_object, &self.gpu.shape.arch);
        let ticket = self.gpu.ticket(self.runtime, NonZeroU64::new(id).filter(|_| recorded), kernel, packet);
        state.holders += usize::from(ticket.holds_queue);
        if recorded {
            let launch = Launch {
                id,
                submit_ns,
                kernel: kernel.id,
                node: self.gpu.node.number,
                queue: self.id,
                thread: process::thread_id(),
                grid: packet.grid_size,
                workgroup: packet.workgroup_size,
                lds_bytes: packet.group_segment_size,
                scratch_bytes: packet.private_segment_size,
                ..Launch::default()
            };
            link.send(&launch, &[]);
        }
        Some(ticket)
    }

    /// Moves as much of the backlog to the GPU as fits, after whatever is outgoing.
    fn feed(&self, state: &mut State) {
        while let Some(&(packet, ticket)) = state.backlog.front()
            && self.place(state, &packet, ticket)
        {
            state.backlog.pop_front();
        }
        if let Some(hardware) = self.hardware.get().filter(|_| !state.outgoing.is_empty()) {
            hardware.submit(&self.runtime.hsa, &state.outgoing);
            state.outgoing.clear();
            state.spare_signals.last().inspect(|signal| signal.prefetch());
        }
    }

    /// Turns the next packet into outgoing ones, unless it has to wait.
    #[inline(always)]
    fn place(&self, state: &mut State, packet: &Packet, ticket: Option<Ticket>) -> bool {
        let Some(&hardware) = self.hardware.get() else { return false };
        let (hsa, link) = (&self.runtime.hsa, self.runtime.link);
        let needed = state.outgoing.len() as u64 + flight::MAX_PACKETS;
        if needed > hardware.room(state.read_index) {
            state.read_index = hardware.read_index();
        }
        if needed > hardware.room(state.read_index)
            || (ticket.is_some() && state.flights.len() >= MAX_FLIGHTS)
            || state.held_by.is_some()
            // Once recording has stopped packets pass no gate, but the last replay still needs the GPU alone.
            || (link.is_stopped() && self.gpu.counting().is_some_and(Counting::is_replaying))
        {
            return false;
        }
        if packet.kind() == PacketKind::Marker {
            hardware.submit(hsa, &state.outgoing);
            state.outgoing.clear();
            // SAFETY: another tool, in front of us, submitted it.
            unsafe { hardware.call_marker(packet) };
            return true;
        }
        let signal = ticket.filter(|_| !link.is_stopped()).and_then(|_| {
            let signal = state.spare_signals.pop().map_or_else(|| Signal::new(hsa, 1), Ok);
            signal.map_err(|error| link.give_up(error.to_string())).ok()
        });
        let Some((ticket, signal)) = ticket.zip(signal) else {
            state.holders -= usize::from(ticket.is_some_and(|ticket| ticket.holds_queue));
            self.runtime.program_signals.reused(packet.completion_signal);
            state.outgoing.push(*packet);
            return true;
        };
        self.runtime.program_signals.replaced(packet.completion_signal, signal.handle());
        if ticket.holds_queue {
            state.held_by = Some(*packet);
        }
        let counting = self.gpu.counting();
        let gates = Gates {
            shared: counting.map_or(SignalHandle::NONE, |counting| counting.gate.handle()),
            turn: self.turn.handle(),
            done: self.done.handle(),
            set: counting.and_then(|counting| counting.pass(ticket.treatment)).map(|pass| &pass.set),
        };
        state.flights.push_back(Flight::launch(ticket, *packet, signal, gates, state.overlaps, &mut state.outgoing));
        true
    }

    /// Collects what has finished, feeds the backlog in, and adds to `survey` what is waiting and running.
    pub fn survey(&self, position: usize, survey: &mut Survey) {
        let state = &mut *lock(&self.state);
        let (mut index, mut harvested) = (0, 0);
        while let Some(flight) = state.flights.get_mut(index).filter(|_| index < OVERLAP_WINDOW) {
            let stage = flight.stage();
            let gated = flight.ticket.treatment != Treatment::Timed;
            if gated {
                survey.observe(self.id, position, flight, stage);
            }
            if stage == Stage::Finished {
                if let Some(flight) = state.flights.remove(index) {
                    let times = self.runtime.hsa.dispatch_times(self.gpu.agent, flight.signal.handle());
                    survey.busy_until = survey.busy_until.max(times.map_or(0, |times| times.end));
                    state.spare_signals.push(self.complete(flight, times, Completion::default(), &[]));
                }
                harvested += 1;
                // The arbiter needs the whole picture.
                if harvested >= HARVEST_LIMIT && !gated {
                    survey.pace = Pace::Again;
                    break;
                }
                continue;
            }
            if flight.host_completes {
                survey.pace = survey.pace.max(Pace::Urgent);
            }
            if stage != Stage::Running || !(gated || state.overlaps) {
                break;
            }
            index += 1;
        }
        self.feed(state);
        survey.progressed |= harvested > 0;
        if self.has_backlog(state) || (self.gpu.counting().is_some() && !state.flights.is_empty()) {
            survey.pace = survey.pace.max(Pace::Urgent);
        } else if !state.flights.is_empty() {
            survey.pace = survey.pace.max(Pace::Watching);
        }
    }

    /// Takes out the counted dispatch that waits at the queue's gate.
    pub fn take_waiting(&self) -> Option<Flight> {
        let flights = &mut lock(&self.state).flights;
        let index = flights.iter().position(|flight| matches!(flight.ticket.treatment, Treatment::Counted(_)))?;
        flights.remove(index)
    }

    /// Reports a finished dispatch to the recorder and to the program, and returns its signal for reuse.
    /// `verdict` holds the layout of `counters`, and an outcome if that overrides the ticket's.
    pub fn complete(&self, flight: Flight, times: Option<Times>, verdict: Completion, counters: &[u8]) -> Signal {
        let (hsa, ticks) = (&self.runtime.hsa, flight.signal.gpu_ticks());
        self.runtime.program_signals.finished(flight.program_signal, flight.signal.handle(), times);
        if flight.host_completes {
            // SAFETY: the program keeps a completion signal until it has been completed.
            unsafe { (hsa.api.hsa_signal_subtract_screlease)(flight.program_signal, 1) };
        }
        if let (Treatment::Free, Some(counting)) = (flight.ticket.treatment, self.gpu.counting()) {
            counting.lock.end_intrusion();
        }
        if let Some(id) = flight.ticket.id {
            let outcome = if verdict.outcome == 0 { flight.ticket.outcome as u32 } else { verdict.outcome };
            let times = times.filter(|_| ticks.start != 0 && ticks.start <= ticks.end);
            self.report(Completion { id: id.get(), outcome, ..verdict }, times, counters);
        }
        flight.signal
    }

    pub fn report(&self, completion: Completion, times: Option<Times>, counters: &[u8]) {
        let (hsa, times) = (&self.runtime.hsa, times.unwrap_or_default());
        let (start_ns, end_ns) = (hsa.nanoseconds(times.start), hsa.nanoseconds(times.end));
        self.runtime.link.send(&Completion { start_ns, end_ns, ..completion }, counters);
    }

    /// The packet of the dispatch that holds the queue.
    pub fn held_by(&self) -> Option<Packet> {
        lock(&self.state).held_by
    }

    /// Ends the hold of a replayed dispatch, and signals the program: once, however often the kernel ran.
    pub fn resume(&self) {
        let state = &mut *lock(&self.state);
        let Some((packet, hardware)) = state.held_by.take().zip(self.hardware.get()) else { return };
        state.holders -= 1;
        let flags = Packet::BARRIER | Packet::SYSTEM_FENCES;
        hardware.submit(&self.runtime.hsa, &[Packet::barrier(flags, SignalHandle::NONE, packet.completion_signal)]);
        self.feed(state);
    }

    pub fn recycle(&self, signal: Signal) {
        lock(&self.state).spare_signals.push(signal);
    }

    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.flights.is_empty() && !self.has_backlog(&state)
    }

    /// What a queue that has never been used must run first is no backlog yet.
    fn has_backlog(&self, state: &State) -> bool {
        !state.backlog.is_empty() && self.hardware.get().is_some()
    }

    /// Gives back the signals of a queue that has been destroyed. Those of unfinished dispatches are leaked, since the
    /// program may still ask for their times.
    pub fn release(self) {
        let state = std::mem::take(&mut *lock(&self.state));
        let unfinished =
            state.flights.iter().map(|flight| flight.ticket).chain(state.backlog.iter().filter_map(|entry| entry.1));
        for _ in unfinished.filter(|ticket| ticket.treatment == Treatment::Free) {
            self.gpu.counting().inspect(|counting| counting.lock.end_intrusion());
        }
        state
            .spare_signals
            .into_iter()
            .chain([self.turn, self.done])
            .for_each(|signal| signal.destroy(&self.runtime.hsa));
    }
}
