//! One GPU that the program can see. It owns the queues, the counter sets and the scheduler, and carries out what the
//! scheduler decides.

mod grants;
mod neighbours;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use hsa_sys::abi::{self, Times};
use hsa_sys::{Packet, PacketKind, Signal};
use rcap_protocol::record::{Message, Outcome, ReplayBlocker};
use rcap_protocol::{GpuPlan, boot_ns};

use crate::code_objects::Kernel;
use crate::context::Context;
use crate::device::Device;
use crate::dispatch::{Admission, Counting, Pass, Queue, Snapshot};
use crate::os::gpu_lock::ProcessLock;
use crate::os::lock::{Mutex, Rank};
use crate::os::own_time::OwnTime;
use crate::os::process::leak;
use crate::os::{PollRate, Polled, fault};
use crate::pc_sampler::{PcSampler, SampledGpu};
use crate::replay::Replayer;
use crate::scheduler::{Action, Scheduler};
use grants::Grants;
use neighbours::Neighbours;

/// How many dispatches in a row can be counted under one grant, where every launch is counted.
const SERIES_LEN: usize = 32;

pub struct Gpu {
    pub device: &'static Device,
    context: &'static Context,
    /// Present only for kernel replay and snapshots.
    replayer: Option<&'static Replayer>,
    /// Settled when the GPU gets its first queue. The outcome is that of all its dispatches if it does not count.
    counting: OnceLock<Result<&'static Counting, Outcome>>,
    pc_sampler: Option<&'static PcSampler>,
    /// Settled then too.
    pc_sampling: OnceLock<Option<&'static SampledGpu>>,
    neighbours: &'static Neighbours,
    busy_queues: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    queues: Vec<Arc<Queue>>,
    /// Absent once the runtime has shut down.
    scheduler: Option<Scheduler<&'static Kernel>>,
    grants: Grants,
    snapshot: Snapshot,
    actions: Vec<Action<&'static Kernel>>,
}

impl Gpu {
    pub fn new(
        context: &'static Context,
        device: &'static Device,
        replayer: Option<&'static Replayer>,
        pc_sampler: Option<&'static PcSampler>,
    ) -> Self {
        let (plan, is_timing_only) = (context.plan, context.plan.thins && !context.selection.rank_is_chosen());
        let has_passes = plan.gpus.iter().any(|gpu| gpu.node == device.node.number && !gpu.passes.is_empty());
        let neighbours = leak(Neighbours::new(device, has_passes && !is_timing_only));
        let state = State {
            queues: Vec::new(),
            scheduler: Some(Scheduler::new(plan.thins)),
            grants: Grants::new(context, neighbours),
            snapshot: Snapshot::default(),
            actions: Vec::new(),
        };
        Self {
            device,
            context,
            replayer,
            counting: OnceLock::new(),
            pc_sampler,
            pc_sampling: OnceLock::new(),
            neighbours,
            busy_queues: AtomicUsize::new(0),
            state: Mutex::new(Rank::Gpu, state),
        }
    }

    pub fn counting(&self) -> Option<&'static Counting> {
        self.counting.get()?.ok()
    }

    /// What a new queue needs. Each pass's packets are built for the first.
    pub fn admission(&'static self) -> Admission {
        let _own = OwnTime::begin();
        let counting = *self.counting.get_or_init(|| self.prepare_counting());
        let pc_sampling = *self.pc_sampling.get_or_init(|| self.pc_sampler?.open(self.device));
        Admission { context: self.context, device: self.device, counting, pc_sampling, busy_queues: &self.busy_queues }
    }

    fn prepare_counting(&self) -> Result<&'static Counting, Outcome> {
        let (context, node) = (self.context, &self.device.node);
        if context.plan.thins && !context.selection.rank_is_chosen() {
            return Err(Outcome::Measured);
        }
        let not_chosen = if context.plan.counts() { Outcome::NotChosen } else { Outcome::Measured };
        let plan = context.plan.gpus.iter().find(|plan| plan.node == node.number).ok_or(not_chosen)?;
        let cannot_count = |cause: String| {
            context.channel.message(&Message::CannotCount { node: node.number, cause });
            Outcome::NoCounters
        };
        let passes = match plan {
            GpuPlan { refusal: Some(_), .. } => Err(Outcome::NoCounters),
            _ if plan.passes.is_empty() => Err(if context.plan.snapshots { Outcome::Measured } else { not_chosen }),
            _ => self.build_passes(plan).map_err(|error| cannot_count(error.to_string())),
        };
        let without_pass = passes.as_ref().err().copied().unwrap_or(Outcome::Measured);
        let passes = if context.plan.snapshots { passes.unwrap_or_default() } else { passes? };
        let lock = context.locks.of(node);
        if let Some(failure) = &lock.failure {
            return Err(cannot_count(format!(
                "other profiled processes cannot be kept out of its counts, as {failure}"
            )));
        }
        let shared_gate = Signal::new(&context.hsa, 1).map_err(|error| cannot_count(error.to_string()))?;
        if !passes.is_empty() && !lock.begin_counting(node) {
            shared_gate.destroy(&context.hsa);
            let cause = "another process samples its program counters, and counting beside that can hang the GPU";
            return Err(cannot_count(cause.into()));
        }
        Ok(leak(Counting::new(passes, shared_gate, lock, without_pass, context.plan)))
    }

    fn build_passes(&self, plan: &'static GpuPlan) -> hsa_sys::Result<Vec<Pass>> {
        let runs_in_series = !self.context.plan.thins && self.replayer.is_none();
        let spares = if runs_in_series { (SERIES_LEN / plan.passes.len()).saturating_sub(1) } else { 0 };
        let built = self.context.build_passes(self.device, &plan.passes, spares)?;
        let filters = plan.passes.iter().map(|pass| self.context.selection.index_of(&pass.filter));
        Ok(built.into_iter().zip(filters).map(|(counters, filter)| Pass::new(counters, filter)).collect())
    }

    pub fn add_queue(&self, queue: Arc<Queue>) {
        self.state.lock().queues.push(queue);
        self.look_at_neighbours();
    }

    pub fn find_queue(&self, handle: *const abi::Queue) -> Option<Arc<Queue>> {
        self.state.lock().queues.iter().find(|queue| std::ptr::eq(queue.proxy.as_ptr(), handle)).cloned()
    }

    /// Lets go of a queue that is being destroyed. No replay may be under way.
    pub fn remove_queue(&self, queue: &Queue) {
        let mut state = self.state.lock();
        state.queues.retain(|other| other.id != queue.id);
        state.grants.forget(queue.id);
        if let Some(scheduler) = &mut state.scheduler {
            scheduler.forget(queue.id);
        }
    }

    /// Takes packets from one of its queues. They reach the GPU even if we panic.
    #[inline]
    pub fn submit(&self, queue: &Queue, packets: &[Packet], first_index: u64) {
        let (channel, mut rest) = (self.context.channel, packets);
        let accept = || {
            if let Some(replayer) = self.replayer.filter(|_| queue.counting().is_some()) {
                self.before_replay(replayer, packets);
            }
            queue.accept(&mut rest, first_index);
        };
        if channel.shield(accept).is_none() {
            channel.shield(|| queue.forward(rest));
        }
    }

    /// This may wait for a replay to end, so it is done before the queue is locked.
    fn before_replay(&self, replayer: &Replayer, packets: &[Packet]) {
        for packet in packets.iter().filter(|packet| packet.kind() == PacketKind::Dispatch) {
            replayer.memory.holds_arguments(packet.kernarg_address);
            if self.context.code.kernel(packet.kernel_object, &self.device.shape.arch).name.is_collective {
                replayer.memory.block_replay_and_wait(ReplayBlocker::Collectives);
            }
        }
    }

    /// Collects completions and passes the GPU on or, after a panic, only keeps the program running.
    pub fn step(&self) -> Polled {
        let channel = self.context.channel;
        let stepped = if self.context.control.has_faulted() { None } else { channel.shield(|| self.schedule()) };
        stepped.or_else(|| channel.shield(|| self.fail_open())).unwrap_or_default()
    }

    fn schedule(&self) -> Polled {
        let State { queues, scheduler, grants, snapshot, actions } = &mut *self.state.lock();
        let mut polled = Polled::default();
        snapshot.begin(boot_ns(), self.context.control.is_stopped());
        snapshot.finished.extend(grants.find_finished());
        queues.iter().for_each(|queue| polled.merge(queue.poll(snapshot, &mut grants.busy_until)));
        let (Some(counting), Some(scheduler)) = (self.counting(), scheduler) else { return polled };

        polled.merge(scheduler.step(snapshot, counting.lock, grants, actions));
        for action in actions.drain(..) {
            fault::injection_point("schedule");
            match action {
                Action::OpenSharedGate => counting.shared_gate.set(0),
                Action::CloseSharedGate => counting.shared_gate.set(1),
                Action::Grant { queue, is_alone } => {
                    if let Some(queue) = queues.iter().find(|other| other.id == queue) {
                        grants.begin(queue, is_alone, if is_alone { self.replayer } else { None });
                    }
                }
                Action::Collect { queue, invalid } => grants.collect(queue, counting, invalid),
                Action::NoteTimeout(kernel) => kernel.note_timeout(),
            }
        }
        polled
    }

    /// Opens every gate without asking the scheduler, whose state cannot be trusted.
    #[cold]
    fn fail_open(&self) -> Polled {
        let state = self.state.lock();
        // A replay that has begun to put memory back must finish its pass first.
        if !state.grants.cancel_replays() {
            return Polled { rate: PollRate::Urgent, progressed: false };
        }
        if let Some(counting) = self.counting().filter(|_| state.scheduler.is_some()) {
            counting.shared_gate.set(0);
            counting.lock.release_all();
        }
        let mut polled = Polled::default();
        state.queues.iter().for_each(|queue| polled.merge(queue.fail_open()));
        polled
    }

    /// Whether any of its queues has dispatches in flight.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy_queues.load(Relaxed) > 0
    }

    /// Reports every dispatch that has finished. Returns whether anything had moved on.
    #[inline]
    pub fn report_finished(&self) -> bool {
        let mut progressed = false;
        while self.is_busy() {
            let polled = self.step();
            progressed |= polled.progressed;
            if polled.rate != PollRate::Again {
                break;
            }
        }
        progressed
    }

    pub fn look_at_neighbours(&self) {
        self.counting().inspect(|counting| self.neighbours.look(self.context, self.device, counting.lock));
    }

    pub fn cancel_replays(&self) {
        self.state.lock().grants.cancel_replays();
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().queues.iter().all(|queue| queue.is_idle())
    }

    /// Converts times to the clock that the program sees. With `rigid`, the length between them is kept.
    pub fn on_program_clock(&self, times: Times, rigid: bool) -> Times {
        if self.counting().is_none() {
            return times;
        }
        // The program can be quicker than the worker, and the clock must know of every grant that has ended.
        self.step();
        self.context.wake_worker();
        self.state.lock().grants.clock.convert(times, rigid)
    }

    /// Lets go of the GPU for good, as the runtime shuts down. No replay may be under way.
    pub fn retire(&self) {
        let queues = {
            let mut state = self.state.lock();
            state.scheduler = None;
            state.grants.clear();
            std::mem::take(&mut state.queues)
        };
        if let Some(counting) = self.counting() {
            counting.lock.release_all();
            if queues.is_empty() {
                counting.lock.end_counting();
                self.replayer.inspect(|replayer| replayer.give_back_signals());
                // SAFETY: with no queue and no scheduler left, nothing uses the gate again.
                unsafe { counting.shared_gate.destroy_in_place(&self.context.hsa) };
            }
        }
        // The runtime may yet call the handlers of queues that the program never destroyed.
        std::mem::forget(queues);
    }
}
