//! Our state for one life of the HSA runtime. It is never freed: HIP calls in after exit handlers have run.

mod queues;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use hsa_sys::abi::Agent;
use hsa_sys::{Error, Loader, kfd};
use rcap_protocol::record::{Message, ReplayBlocker};

use crate::context::Context;
use crate::copies::Copies;
use crate::device::Device;
use crate::dispatch::{ProgramSignals, Registry};
use crate::gpu::Gpu;
use crate::os::lock::{Mutex, Rank};
use crate::os::process::{self, leak};
use crate::os::{PollRate, Polled};
use crate::pc_sampler::PcSampler;
use crate::replay::Replayer;
use crate::replay::memory::Memory;
use crate::sampler::Sampler;
pub use queues::QueueRequest;

/// The longest that an exit, a shutdown or a queue's destruction waits for kernels that the program left running.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub struct Runtime {
    pub context: &'static Context,
    pub loader: Loader,
    pub program_signals: &'static ProgramSignals,
    pub copies: &'static Copies,
    /// Known only for kernel replay and snapshots.
    pub memory: Option<&'static Memory>,
    pub sampler: Option<Sampler>,
    pub registry: Registry,
    /// The calls of `hsa_init` that no `hsa_shut_down` has matched yet.
    pub users: AtomicU32,
    pc_sampler: Option<&'static PcSampler>,
    gpus: Vec<Gpu>,
    cooperative: Mutex<Vec<queues::Cooperative>>,
    generation: u32,
    has_unknown_queue: AtomicBool,
    /// Set once a wait for the whole process has run out, so that an exit waits only once.
    waited_in_vain: AtomicBool,
}

impl Runtime {
    pub fn start(context: Context) -> Result<&'static Self, Error> {
        let context = leak(context);
        context.channel.message(&Message::Runtime(context.runtime.clone()));
        let devices = describe_devices(context)?.leak();
        let copies = leak(Copies::new(context, devices));
        let memory = context.plan.tracks_memory().then(|| leak(Memory::new(&context.hsa)));
        let pc_sampler = PcSampler::new(context);
        let gpu =
            |device| Gpu::new(context, device, memory.map(|memory| leak(Replayer::new(memory, copies))), pc_sampler);
        let runtime = leak(Self {
            context,
            loader: context.hsa.loader()?,
            program_signals: leak(ProgramSignals::default()),
            copies,
            memory,
            sampler: Sampler::new(context, devices),
            registry: Registry::new(),
            pc_sampler,
            users: AtomicU32::new(1),
            gpus: devices.iter().map(gpu).collect(),
            cooperative: Mutex::new(Rank::CooperativeQueues, Vec::new()),
            generation: process::generation(),
            has_unknown_queue: AtomicBool::new(false),
            waited_in_vain: AtomicBool::new(false),
        });
        let worker = process::spawn("rcap-worker", || worker::run(runtime));
        context.set_worker(worker.map_err(|error| Error(format!("no thread could be started: {error}")))?);
        Ok(runtime)
    }

    /// Whether it is this process's own, and not its parent's, and has not shut down.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.generation == process::generation() && !self.context.is_closed()
    }

    #[inline]
    pub fn gpu(&self, agent: Agent) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.device.agent == agent)
    }

    /// Waits for any kernel replay to end, and keeps the next from starting.
    pub fn between_replays(&self) -> impl Sized {
        self.memory.map(Memory::between_replays)
    }

    /// The program is about to use a compute queue that is not ours.
    #[cold]
    pub fn note_unknown_queue(&self) {
        // A replay would undo that queue's work.
        self.memory.inspect(|memory| memory.block_replay_and_wait(ReplayBlocker::UnknownQueue));
        if !self.has_unknown_queue.swap(true, Relaxed) {
            self.context.channel.message(&Message::UnknownQueue);
        }
    }

    #[inline]
    pub fn has_dispatches_in_flight(&self) -> bool {
        self.gpus.iter().any(Gpu::is_busy)
    }

    /// Reports all work that has finished, which the program is about to learn of. Returns whether any dispatch had moved on.
    #[inline]
    pub fn report_finished(&self) -> bool {
        if self.context.control.is_stopped() {
            return false;
        }
        self.copies.collect();
        self.gpus.iter().fold(false, |progressed, gpu| progressed | gpu.report_finished())
    }

    /// Does all that is due.
    fn step(&self) -> Polled {
        let mut polled = Polled::default();
        if !self.context.control.has_faulted() {
            self.context.channel.shield(|| self.copies.collect());
            polled.at_least(if self.copies.is_idle() { PollRate::Idle } else { PollRate::Watching });
        }
        self.gpus.iter().for_each(|gpu| polled.merge(gpu.step()));
        polled
    }

    /// Collects completions until `is_done`, within a limit. Returns whether that came about.
    fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + DRAIN_LIMIT;
        loop {
            let polled = self.step();
            if is_done() {
                return true;
            }
            if Instant::now() > deadline || self.context.control.is_stopped() || self.waited_in_vain.load(Relaxed) {
                return false;
            }
            if polled.rate != PollRate::Again {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// Waits, within a limit, for everything that is in flight.
    pub fn drain(&self) {
        let drained = self.wait_until(|| self.copies.is_idle() && self.gpus.iter().all(Gpu::is_idle));
        self.waited_in_vain.store(!drained, Relaxed);
        self.pc_sampler.inspect(|sampler| sampler.finish());
        self.context.channel.catch_up();
        self.gpus.iter().filter_map(Gpu::counting).for_each(|counting| counting.lock.linger());
        self.sampler.as_ref().inspect(|sampler| sampler.finish());
    }

    /// Lets go of everything of the runtime's, which is about to free it.
    pub fn close(&self) {
        if self.context.is_closed() {
            return;
        }
        self.pc_sampler.inspect(|sampler| sampler.finish());
        self.gpus.iter().for_each(Gpu::cancel_replays);
        let _gate = self.between_replays();
        self.sampler.as_ref().inspect(|sampler| sampler.abandon());
        self.context.close();
        self.copies.abandon();
        self.context.code.clear();
        self.gpus.iter().for_each(Gpu::retire);
        self.context.wake_worker();
    }
}

fn describe_devices(context: &Context) -> Result<Vec<Device>, Error> {
    let (hsa, nodes, mut devices) = (&context.hsa, kfd::nodes(), Vec::new());
    for agent in hsa.gpus() {
        let (driver_id, product) = (hsa.driver_id(agent)?, hsa.product_name(agent)?);
        let Some(node) = nodes.iter().find(|node| node.driver_id == driver_id) else {
            context.channel.warn(format!("{product} is not in {}, so its dispatches are not recorded", kfd::NODES));
            continue;
        };
        let wall_clock_hz = hsa.wall_clock_hz(agent).ok();
        context.channel.message(&Message::Gpu { node: node.number, product, wall_clock_hz });
        devices.push(Device::new(agent, node.clone()));
    }
    Ok(devices)
}
