//! A compute queue. Packets start in order, and overlap unless the barrier bit forbids it.

use super::packet::{Action, DispatchPacket, INVALID, Packet, Signal};
use super::trap_handler::Interrupted;
use super::{Bus, Engine, Ring, Space};
use crate::counters::{Counters, Stream, Ticket};
use crate::kernels::{CodeCache, Launch};
use crate::{Gpu, clock};
use rcap_simspec::Fault;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

/// What the command processor spends on a packet before it looks at the next.
const PACKET_NS: u64 = 500;
const MAX_IN_FLIGHT: usize = 8;
/// In `amd_queue_t`, the properties lie this far behind the read pointer.
const PROPERTIES_AFTER_READ_POINTER: u64 = 180 - 128;
const PROFILING_ENABLED: u32 = 1 << 3;

struct Running {
    launch: Launch,
    ticket: Ticket,
    completion: Signal,
    start_ns: u64,
    /// The modelled end. A kernel that waits for something stays beyond it.
    end_ns: u64,
    was_kept_waiting: bool,
    /// Its packet's place in the ring.
    slot: u32,
    next_sample_ns: Option<u64>,
}

/// A barrier or command stream, which holds up the packets behind it.
struct Control {
    stream: Option<Stream>,
    completion: Signal,
    start_ns: u64,
}

#[derive(Clone, Copy)]
enum Step {
    Start(Packet),
    EndKernel(usize),
    Sample(usize),
    ResumeControl,
}

pub struct AqlQueue {
    ring: Ring,
    next_index: u64,
    /// The write index at the last doorbell. Nothing beyond it runs, so that a forgotten doorbell shows as a hang.
    limit: u64,
    /// Packets below each index were ready by that time.
    rings: VecDeque<(u64, u64)>,
    /// When the first packet was found able to start, if that could not be known in advance.
    unblocked_ns: Option<u64>,
    /// When the command processor can take another packet.
    free_ns: u64,
    last_end_ns: u64,
    running: Vec<Running>,
    control: Option<Control>,
    /// A barrier that has left the ring, and whose gate was shut again before it could complete.
    held: Option<Packet>,
    counting_enabled: bool,
    code: CodeCache,
    planned: Option<Step>,
}

impl AqlQueue {
    pub fn new(ring: Ring) -> AqlQueue {
        AqlQueue {
            ring,
            next_index: 0,
            limit: 0,
            rings: VecDeque::new(),
            unblocked_ns: None,
            free_ns: 0,
            last_end_ns: 0,
            running: Vec::new(),
            control: None,
            held: None,
            counting_enabled: false,
            code: CodeCache::default(),
            planned: None,
        }
    }

    fn slot(&self) -> u64 {
        self.ring.base + self.next_index * 64 % self.ring.bytes
    }

    fn next_start(&mut self, space: Space, now: u64) -> Option<(u64, Step)> {
        if let Some(control) = &self.control {
            let waits_for_kernels = control.stream.is_some();
            let at = if waits_for_kernels { self.free_ns.max(self.last_end_ns) } else { self.free_ns };
            return (!waits_for_kernels || self.running.is_empty()).then_some((at, Step::ResumeControl));
        }
        if (self.next_index >= self.limit && self.held.is_none()) || self.running.len() == MAX_IN_FLIGHT {
            return None;
        }
        while self.rings.front().is_some_and(|&(end, _)| end <= self.next_index) {
            self.rings.pop_front();
        }
        let Some(packet) = self.held.or_else(|| Packet::fetch(space, self.slot())) else {
            // A later packet's doorbell overtook this one, and says nothing of when it is ready.
            self.rings.clear();
            return None;
        };
        if packet.in_order && !self.running.is_empty() {
            return None;
        }
        let ready = match (self.unblocked_ns, packet.gate(space), self.rings.front()) {
            (Some(at), ..) | (_, None, Some(&(_, at))) => at,
            (_, Some(false), _) => return None,
            _ => *self.unblocked_ns.insert(clock::now_ns().max(now)),
        };
        Some((ready.max(self.free_ns).max(if packet.in_order { self.last_end_ns } else { 0 }), Step::Start(packet)))
    }

    fn next_end(&mut self, space: Space, now: u64) -> Option<(u64, Step)> {
        let mut earliest = None;
        for (index, kernel) in self.running.iter_mut().enumerate() {
            if !kernel.launch.may_end(space) {
                kernel.was_kept_waiting = true;
                continue;
            }
            if std::mem::take(&mut kernel.was_kept_waiting) {
                kernel.end_ns = kernel.end_ns.max(clock::now_ns().max(now));
            }
            if earliest.is_none_or(|(at, _)| kernel.end_ns < at) {
                earliest = Some((kernel.end_ns, Step::EndKernel(index)));
            }
        }
        earliest
    }

    /// Call this after `next_end`, which settles the ends.
    fn next_sample(&self) -> Option<(u64, Step)> {
        let due = self.running.iter().enumerate().filter_map(|(index, kernel)| {
            let at = kernel.next_sample_ns.filter(|&at| at < kernel.end_ns || kernel.was_kept_waiting)?;
            Some((at, Step::Sample(index)))
        });
        due.min_by_key(|&(at, _)| at)
    }

    fn start(&mut self, bus: &mut Bus, packet: Packet, at: u64) {
        // This thread may have been away since it looked.
        let gate = packet.gate(bus.space);
        self.unblocked_ns = None;
        if gate == Some(false) {
            return;
        }
        if self.held.take().is_none() {
            bus.space.atomic_u16(self.slot()).store(INVALID, SeqCst);
            self.next_index += 1;
            bus.space.atomic_u64(self.ring.read_pointer).store(self.next_index, SeqCst);
        }
        let completion = packet.completion;
        let start_ns = match packet.action {
            Action::Dispatch(dispatch) => self.start_kernel(bus, dispatch, completion, at),
            Action::Commands { address, dwords } => {
                let stream = Stream::new(bus.space, address, dwords);
                if bus.host.machine.has(Fault::HungPcFlush) && stream.swaps(bus.space) {
                    return;
                }
                self.run_control(bus, Control { stream: Some(stream), completion, start_ns: at }, at)
            }
            Action::Barrier { .. } | Action::BarrierValue { .. } if gate.is_some() => {
                // Hardware completes a barrier as soon as it sees its signals, so no time may pass between the two.
                if !completion.complete_if(bus, self.ticks(bus, at, at), || packet.gate(bus.space) != Some(false)) {
                    self.held = Some(packet);
                    return;
                }
                self.last_end_ns = self.last_end_ns.max(at);
                at
            }
            Action::Barrier { .. } | Action::BarrierValue { .. } => {
                self.run_control(bus, Control { stream: None, completion, start_ns: at }, at)
            }
        };
        self.free_ns = start_ns + PACKET_NS;
    }

    fn start_kernel(&mut self, bus: &mut Bus, packet: DispatchPacket, completion: Signal, at: u64) -> u64 {
        let launch = Launch::start(bus.host, bus.space, &mut self.code, packet);
        let (ticket, start_ns) = bus.counters.kernel_started(bus.space.gpu, &launch, self.counting_enabled, at);
        let end_ns = start_ns + launch.duration_ns;
        let index = self.next_index - 1;
        let slot = (index % (self.ring.bytes / 64)) as u32;
        let next_sample_ns = bus.trap_handler.sampling.map(|it| start_ns + it.phase_ns(launch.duration_ns, index));
        self.running.push(Running {
            launch,
            ticket,
            completion,
            start_ns,
            end_ns,
            was_kept_waiting: false,
            slot,
            next_sample_ns,
        });
        start_ns
    }

    /// Runs a command stream until it ends or must wait for this queue's kernels. Returns the time it did so.
    fn run_control(&mut self, bus: &mut Bus, mut control: Control, mut at: u64) -> u64 {
        if let Some(stream) = &mut control.stream {
            let kernels_running = !self.running.is_empty();
            at = bus.counters.run(bus.space, stream, bus.queue, &mut self.counting_enabled, kernels_running, at);
            control.stream.take_if(|stream| stream.is_finished());
        }
        self.control = Some(control);
        at
    }

    /// The timestamps for a signal, if the queue takes any.
    fn ticks(&self, bus: &Bus, start_ns: u64, end_ns: u64) -> Option<[u64; 2]> {
        let properties: u32 = bus.space.read(self.ring.read_pointer + PROPERTIES_AFTER_READ_POINTER);
        let stretch = if bus.host.machine.has(Fault::WrongTimestamps) { end_ns - start_ns } else { 0 };
        let ticks = [start_ns.saturating_sub(stretch), end_ns].map(|ns| clock::gpu_ticks(bus.space.gpu, ns));
        (properties & PROFILING_ENABLED != 0).then_some(ticks)
    }

    fn complete(&mut self, bus: &Bus, signal: Signal, start_ns: u64, end_ns: u64) {
        signal.complete(bus, self.ticks(bus, start_ns, end_ns));
        self.last_end_ns = self.last_end_ns.max(end_ns);
    }
}

impl Engine for AqlQueue {
    fn doorbell_rung(&mut self, space: Space, last_index: u64, now: u64) {
        self.limit = space.atomic_u64(self.ring.write_pointer).load(SeqCst);
        self.rings.push_back((last_index + 1, now));
    }

    fn next_step(&mut self, space: Space, now: u64) -> Option<u64> {
        let steps = [self.next_end(space, now), self.next_sample(), self.next_start(space, now)];
        let (at, step) = steps.into_iter().flatten().min_by_key(|&(at, _)| at).unzip();
        self.planned = step;
        at
    }

    fn step(&mut self, bus: &mut Bus, at: u64) {
        match self.planned.take() {
            Some(Step::Start(packet)) => self.start(bus, packet, at),
            Some(Step::EndKernel(index)) => {
                if self.running.len() == MAX_IN_FLIGHT {
                    self.free_ns = self.free_ns.max(at);
                }
                let kernel = self.running.remove(index);
                if kernel.launch.waits() {
                    bus.counters.kernel_stopped(bus.space.gpu, kernel.ticket, at);
                }
                kernel.launch.end(bus.host, bus.space, bus.queue, kernel.start_ns..at);
                self.complete(bus, kernel.completion, kernel.start_ns, at);
            }
            Some(Step::Sample(index)) => {
                let Running { launch, start_ns, slot, next_sample_ns, .. } = &mut self.running[index];
                *next_sample_ns = bus.trap_handler.sampling.map(|sampling| {
                    bus.trap_handler.sample(
                        bus,
                        sampling,
                        &Interrupted { launch, start_ns: *start_ns, slot: *slot },
                        at,
                    );
                    at.saturating_add(sampling.period_ns)
                });
            }
            Some(Step::ResumeControl) => match self.control.take() {
                Some(Control { stream: None, completion, start_ns }) => self.complete(bus, completion, start_ns, at),
                Some(control) => self.free_ns = self.run_control(bus, control, at) + PACKET_NS,
                None => {}
            },
            None => {}
        }
    }

    fn abandon(&mut self, counters: &mut Counters, gpu: Gpu) {
        self.running.drain(..).for_each(|kernel| counters.kernel_stopped(gpu, kernel.ticket, clock::now_ns()));
    }
}
