//! One of the program's queues.
//!
//! Added packets fill the hardware ring sooner than the program expects, so what does not fit waits in a backlog, which
//! the worker feeds in. The program is made to wait only when it is a whole ring ahead, as it would be alone.

mod collect;
mod side_queue;
mod submit;

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use hsa_sys::abi::SignalHandle;
use hsa_sys::{Packet, QueueRing, Signal, prefetch};

use super::admission::{Admission, DispatchMode, DispatchPlan};
use super::counting::Counting;
use super::hardware_ring::Writer;
use super::in_flight::InFlightDispatch;
use super::origins::Origins;
use super::overlap::{Overlap, Successor};
use super::program_times::ProgramSignals;
use crate::code_objects::KernelCache;
use crate::context::Context;
use crate::device::Device;
use crate::os::gpu_lock::ProcessLock;
use crate::os::lock::{Mutex, Rank};
use crate::scheduler::QueueId;
pub use collect::Granted;
use side_queue::SideQueue;

pub struct Queue {
    pub id: QueueId,
    /// The queue that the program holds.
    pub proxy: QueueRing,
    /// The queue behind it, which is revealed by its first packet.
    pub hardware: OnceLock<QueueRing>,
    pub origins: Origins,
    /// How many granted dispatches have yet to be read out.
    pub done: Signal,
    admission: Admission,
    first_packet: Option<Packet>,
    program_signals: &'static ProgramSignals,
    /// Whether a poll found it empty, and nothing has been added since. Most of a program's queues are, and their locks
    /// would pass from core to core with each poll.
    is_at_rest: AtomicBool,
    state: Mutex<State>,
}

/// A packet of the program's that has not reached the hardware ring.
#[derive(Clone, Copy)]
struct Pending {
    packet: Packet,
    /// Absent if it passes unchanged.
    plan: Option<DispatchPlan>,
    successor: Successor,
}

#[derive(Default)]
struct State {
    backlog: VecDeque<Pending>,
    in_flight: VecDeque<InFlightDispatch>,
    spare_signals: Vec<Signal>,
    writer: Writer,
    kernels: KernelCache,
    overlap: Overlap,
    /// The index in the program's ring behind the last dispatch that was found there.
    next_index: u64,
    /// How many dispatches in flight have a signal of the program's for the worker to complete.
    worker_completions: usize,
    /// The dispatch behind which nothing more is fed in until its replay is over.
    held_by: Option<Packet>,
    /// How many dispatches, in flight or in the backlog, will hold the queue.
    holders: usize,
    /// How many dispatches, in flight or in the backlog, are exclusive, and how many of those have been granted.
    exclusive: usize,
    granted: usize,
    /// The last kernel's index in the hardware ring, if nothing has followed it but a barrier of ours.
    last_barrier_after: Option<u64>,
    side: SideQueue,
    /// Whether this queue is counted among the GPU's busy ones.
    is_busy: bool,
}

impl State {
    /// Whether nothing but our own packets would lie between an exclusive dispatch and the one before it.
    #[inline(always)]
    fn would_continue_series(&self, packet: &Packet) -> bool {
        self.last_barrier_after.is_some() && { *packet }.take_dependency() == SignalHandle::NONE
    }

    /// Fetches what the next dispatches will write, which the worker or the GPU touched last. Each is likely to take this
    /// many signals.
    #[inline(always)]
    fn prefetch(&self, signals: usize) {
        self.spare_signals.iter().rev().take(2 * signals).for_each(Signal::prefetch);
        if let Some(last) = self.in_flight.back() {
            let next_end = std::ptr::from_ref(last).wrapping_add(2).cast::<u8>();
            [next_end, next_end.wrapping_add(64)].into_iter().for_each(prefetch::for_writing);
        }
    }
}

impl Pending {
    fn unchanged(packet: Packet) -> Self {
        Self { packet, plan: None, successor: Successor::Unknown }
    }
}

impl Queue {
    /// `first_packet` runs before any of the program's.
    pub fn new(
        proxy: QueueRing,
        admission: Admission,
        program_signals: &'static ProgramSignals,
        first_packet: Option<Packet>,
    ) -> hsa_sys::Result<Self> {
        let state = State { backlog: first_packet.map(Pending::unchanged).into_iter().collect(), ..State::default() };
        Ok(Self {
            id: QueueId(admission.context.channel.next_id()),
            origins: Origins::new(proxy.size()),
            proxy,
            hardware: OnceLock::new(),
            done: Signal::new(&admission.context.hsa, 1)?,
            admission,
            first_packet,
            program_signals,
            is_at_rest: AtomicBool::new(false),
            state: Mutex::new(Rank::Queue, state),
        })
    }

    pub fn context(&self) -> &'static Context {
        self.admission.context
    }

    pub fn device(&self) -> &'static Device {
        self.admission.device
    }

    pub fn counting(&self) -> Option<&'static Counting> {
        self.admission.counting.ok()
    }

    /// The same, in the default run only.
    fn thinned_counting(&self) -> Option<&'static Counting> {
        self.counting().filter(|_| self.context().plan.thins)
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.in_flight.is_empty() && !self.has_backlog(&state)
    }

    /// What a queue that has never been used must run first is no backlog yet.
    fn has_backlog(&self, state: &State) -> bool {
        !state.backlog.is_empty() && self.hardware.get().is_some()
    }

    fn add_exclusive(&self, state: &mut State) {
        state.exclusive += 1;
        self.thinned_counting().inspect(|counting| _ = counting.pending.fetch_add(1, SeqCst));
    }

    fn remove_exclusive(&self, state: &mut State, dispatches: usize) {
        state.exclusive -= dispatches;
        self.thinned_counting().inspect(|counting| _ = counting.pending.fetch_sub(dispatches, SeqCst));
    }

    #[inline]
    fn set_busy(&self, state: &mut State, is_busy: bool) {
        if std::mem::replace(&mut state.is_busy, is_busy) != is_busy {
            self.admission.busy_queues.fetch_add(if is_busy { 1 } else { usize::MAX }, Relaxed);
        }
    }

    /// A collective is announced to other processes from its admission until this.
    fn end_announcement(&self, plan: &DispatchPlan) {
        if let (DispatchMode::Ungated, Some(counting)) = (plan.mode, self.counting()) {
            counting.lock.announced_kernel_ended();
        }
    }

    /// Gives back the signals of a queue that has been destroyed. Those of unfinished dispatches are leaked, since the
    /// program may still ask for their times.
    pub fn release(self) {
        let mut state = std::mem::take(&mut *self.state.lock());
        let exclusive = state.exclusive;
        self.remove_exclusive(&mut state, exclusive);
        self.set_busy(&mut state, false);
        self.destroy_side_queue(std::mem::take(&mut state.side));
        if let Some(gpu) = self.admission.pc_sampling {
            state.in_flight.iter().for_each(|dispatch| gpu.finished(dispatch.signal.handle(), None));
        }
        let waiting = state.backlog.iter().filter_map(|pending| pending.plan.as_ref());
        state
            .in_flight
            .iter()
            .map(|dispatch| &dispatch.plan)
            .chain(waiting)
            .for_each(|plan| self.end_announcement(plan));
        let hsa = &self.context().hsa;
        state.spare_signals.into_iter().chain([self.done]).for_each(|signal| signal.destroy(hsa));
    }
}
