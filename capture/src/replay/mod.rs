//! Kernel replay and snapshots: a dispatch's turn on the GPU, drawn out so that memory can be saved before it and the
//! kernel run again after it.
//!
//! The first execution is the program's own, from the packets already in its queue. If anything stands in the way of a
//! second, its results simply stay. The rest of the queue is held back meanwhile, and the repeats are put into that same
//! queue, so they meet the same compute-unit mask and scratch memory.

mod backup;
pub mod memory;
mod snapshot;
mod tools;

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hsa_sys::Packet;
use hsa_sys::abi::{SignalHandle, Times};
use rcap_protocol::Turns;
use rcap_protocol::record::{Message, Obstacle};

use crate::counting::Counting;
use crate::flight::Ticket;
use crate::process::{self, lock, shield};
use crate::queue::Queue;
use backup::Backup;
use memory::Memory;
use snapshot::Snapshot;
pub use tools::Tools;

/// Copies that take longer than this to clear are probably waiting for the very dispatch.
const COPY_PATIENCE: Duration = Duration::from_secs(1);

/// Other dispatches may be let onto the GPU while a job is open, which cancels it, but not once it is committed.
const OPEN: u8 = 0;
const CANCELLED: u8 = 1;
const COMMITTED: u8 = 2;

pub struct Job {
    queue: Arc<Queue>,
    ticket: Ticket,
    packet: Packet,
    /// The signal of the first execution.
    first_signal: SignalHandle,
    phase: AtomicU8,
    gate_is_open: AtomicBool,
    result: Mutex<Option<Repeats>>,
}

/// The executions after the first.
#[derive(Default)]
pub struct Repeats {
    /// Each one's pass and times.
    pub passes: Vec<(u16, Option<Times>)>,
    /// Why there were not as many as the ticket asked for.
    pub obstacle: Option<Obstacle>,
}

impl Job {
    /// Takes over a dispatch that waits at its gate and has been granted the GPU.
    pub fn start(queue: Arc<Queue>, ticket: Ticket, packet: Packet, first_signal: SignalHandle) -> Arc<Self> {
        let (phase, gate_is_open, result) = (AtomicU8::new(OPEN), AtomicBool::new(false), Mutex::new(None));
        let job = Arc::new(Self { queue, ticket, packet, first_signal, phase, gate_is_open, result });
        let on_thread = job.clone();
        if process::spawn("rcap-replay", move || on_thread.conclude(shield(|| on_thread.run()).flatten())).is_err() {
            job.conclude(None);
        }
        job
    }

    fn conclude(&self, repeats: Option<Repeats>) {
        self.open_gate();
        let failed = || Repeats { passes: Vec::new(), obstacle: Some(Obstacle::RuntimeFailed) };
        *lock(&self.result) = Some(repeats.unwrap_or_else(failed));
        self.phase.store(CANCELLED, SeqCst);
        self.queue.runtime.wake_worker();
    }

    /// Returns whether other dispatches can now be let onto the GPU without harm.
    pub fn cancel(&self) -> bool {
        self.phase.compare_exchange(OPEN, CANCELLED, SeqCst, SeqCst) != Err(COMMITTED)
    }

    pub fn is_over(&self) -> bool {
        lock(&self.result).is_some()
    }

    pub fn repeats(&self) -> Repeats {
        lock(&self.result).take().unwrap_or_default()
    }

    fn open_gate(&self) {
        if !self.gate_is_open.swap(true, SeqCst) && !self.queue.runtime.is_closed() {
            self.queue.turn.set(0);
        }
    }

    fn run(&self) -> Option<Repeats> {
        let (runtime, counting) = (self.queue.runtime, self.queue.gpu.counting()?);
        let memory = runtime.memory.as_ref()?;
        let _attended = counting.attend_replay();
        let _frozen = memory.freeze();
        if runtime.is_closed() {
            return None;
        }
        let mut tools = lock(&counting.replay_tools);
        let tools = match &mut *tools {
            Some(tools) => tools,
            none => none.insert(Tools::new(&self.queue).ok()?),
        };
        let mut repeats = Repeats::default();
        let mut snapshot_ended = !runtime.link.plan.snapshots;
        let result = self.replay(counting, memory, tools, &mut repeats, &mut snapshot_ended);
        if let (Err(obstacle), false) = (result, snapshot_ended) {
            runtime.link.message(&Message::SnapshotEnds(Err(obstacle.words().into())));
        }
        repeats.obstacle = result.err().filter(|_| self.ticket.repeats != 0);
        Some(repeats)
    }

    fn replay(
        &self,
        counting: &Counting,
        memory: &Memory,
        tools: &mut Tools,
        repeats: &mut Repeats,
        snapshot_ended: &mut bool,
    ) -> Result<(), Obstacle> {
        let (queue, runtime) = (&*self.queue, self.queue.runtime);
        let (hsa, link) = (&runtime.hsa, runtime.link);
        let arguments = self.arguments(memory, tools)?;
        let regions = memory.reachable(queue.gpu.agent, &arguments)?;
        let started = Instant::now();
        while !runtime.copies.is_idle() {
            (started.elapsed() < COPY_PATIENCE).then_some(()).ok_or(Obstacle::CopyInFlight)?;
            std::thread::sleep(Duration::from_micros(100));
        }

        let dispatch = (&self.ticket, &self.packet, &arguments[..]);
        // SAFETY: memory is frozen, and the GPU is ours unless the job is cancelled, after which nothing is written.
        let (snapshot, backup) = unsafe {
            let snapshot = link.plan.snapshots.then(|| Snapshot::begin(queue, memory, tools, dispatch, &regions));
            let host_too = link.plan.turns == Turns::Repeat { restore_host_memory: true };
            (snapshot, (self.ticket.repeats != 0).then(|| Backup::save(queue, tools, regions, host_too)))
        };

        self.open_gate();
        let (started, patience) = (Instant::now(), Duration::from_nanos(self.ticket.kernel.patience_ns(link)));
        let finished = queue.done.wait(|| self.phase.load(SeqCst) == CANCELLED || started.elapsed() > patience);
        if !finished || self.phase.compare_exchange(OPEN, COMMITTED, SeqCst, SeqCst).is_err() {
            self.ticket.kernel.timeouts.fetch_add(1, Relaxed);
            return Err(Obstacle::TimedOut);
        }

        if let Some(snapshot) = snapshot {
            let times = hsa.dispatch_times(queue.gpu.agent, self.first_signal).unwrap_or_default();
            let duration_ns = snapshot
                .and_then(|snapshot| snapshot.finish(tools))
                .map(|()| hsa.nanoseconds(times.end.saturating_sub(times.start)));
            link.message(&Message::SnapshotEnds(duration_ns.map_err(|obstacle| obstacle.words().into())));
            *snapshot_ended = true;
        }
        let Some(mut backup) = backup.transpose()? else { return Ok(()) };
        let result = self.repeat(counting, tools, &mut backup, repeats);
        link.message(&Message::Replayed(backup.tally));
        result
    }

    fn repeat(
        &self,
        counting: &Counting,
        tools: &mut Tools,
        backup: &mut Backup,
        repeats: &mut Repeats,
    ) -> Result<(), Obstacle> {
        let (queue, runtime) = (&*self.queue, self.queue.runtime);
        let ring = *queue.hardware.get().ok_or(Obstacle::RuntimeFailed)?;
        for index in (0..u64::BITS as u16).filter(|index| self.ticket.repeats >> index & 1 != 0) {
            let Some(pass) = counting.pass_at(index).filter(|_| !runtime.link.is_stopped()) else { break };
            backup.check(tools)?;
            if let Err(error) = backup.restore(tools, ring) {
                // Neither running on nor running again would give the program its own results.
                let text = format!("rcap: fatal: kernel replay could not put the program's memory back ({error})\n");
                runtime
                    .link
                    .give_up(format!("kernel replay could not put memory back ({error}), and had to end the program"));
                let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
                std::process::abort();
            }
            tools.kernel_signal.arm(1);
            let kernel = self
                .packet
                .with_completion(tools.kernel_signal.handle())
                .with_flags(self.packet.header | Packet::BARRIER);
            let set = &pass.set;
            tools.run(
                ring,
                &[
                    set.start.with_flags(0),
                    kernel,
                    set.read.with_flags(Packet::BARRIER),
                    set.stop.with_flags(Packet::BARRIER),
                ],
            );
            repeats.passes.push((index, runtime.hsa.dispatch_times(queue.gpu.agent, tools.kernel_signal.handle())));
        }
        Ok(())
    }

    fn arguments(&self, memory: &Memory, tools: &mut Tools) -> Result<Vec<u8>, Obstacle> {
        let (start, len) =
            (self.packet.kernarg_address, self.ticket.kernel.argument_bytes.ok_or(Obstacle::UnknownCode)?);
        if start == 0 || len == 0 {
            return Ok(Vec::new());
        }
        let region = memory.region_at(start).ok_or(Obstacle::UnifiedMemory)?;
        // SAFETY: memory is frozen.
        let bytes = unsafe { tools.read(&region, start..region.addresses.end.min(start + u64::from(len))) };
        bytes.map(<[u8]>::to_vec).map_err(|_| Obstacle::RuntimeFailed)
    }
}
