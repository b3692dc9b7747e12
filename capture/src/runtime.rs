//! Our state for one life of the HSA runtime. It is never freed: HIP calls in after exit handlers have run.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::*};
use std::thread::Thread;
use std::time::{Duration, Instant};

use hsa_sys::abi::Agent;
use hsa_sys::aqlprofile::Aqlprofile;
use hsa_sys::{Error, Hsa, Loader, kfd};
use rcap_protocol::record::Message;

use crate::copies::Copies;
use crate::doorbell::DOORBELLS;
use crate::gpu::Gpu;
use crate::link::Link;
use crate::process::{self, lock};
use crate::program_times::ProgramSignals;
use crate::replay::memory::Memory;
use crate::worker::{self, Pace};

/// The longest that an exit, a shutdown or a queue's destruction waits for kernels that the program left running.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

static LATEST: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

pub struct Runtime {
    /// The runtime's own functions, from before our hooks.
    pub hsa: Hsa,
    pub loader: Loader,
    pub link: &'static Link,
    pub program_signals: ProgramSignals,
    pub copies: Copies,
    /// Known only for kernel replay and snapshots.
    pub memory: Option<Memory>,
    /// The calls of `hsa_init` that no `hsa_shut_down` has matched yet.
    pub users: AtomicU32,
    /// The runtime's library.
    pub file: Option<PathBuf>,
    gpus: Vec<Gpu>,
    aqlprofile: OnceLock<Result<Aqlprofile, Error>>,
    worker: OnceLock<Thread>,
    generation: u32,
    closed: AtomicBool,
    /// Set once a wait for the whole process has run out, so that an exit waits only once.
    waited_in_vain: AtomicBool,
}

impl Runtime {
    pub fn start(hsa: Hsa, link: &'static Link) -> Result<&'static Self, Error> {
        let file = hsa_sys::library_of(hsa.api.hsa_init as usize);
        let described = [
            ("hsa_runtime", file.as_ref().map(|file| file.display().to_string())),
            ("hsa_runtime_version", hsa.build_version()),
        ];
        link.message(&Message::Libraries(
            described.into_iter().filter_map(|(name, text)| Some((name.into(), text?))).collect(),
        ));

        let nodes = kfd::nodes();
        let mut gpus = Vec::new();
        for agent in hsa.gpus() {
            let (driver_id, product) = (hsa.driver_id(agent)?, hsa.product_name(agent)?);
            let Some(node) = nodes.iter().find(|node| node.driver_id == driver_id) else {
                link.warn(format!("{product} is not in {}, so its dispatches are not recorded", kfd::NODES));
                continue;
            };
            link.message(&Message::Gpu { node: node.number, product, wall_clock_hz: hsa.wall_clock_hz(agent).ok() });
            gpus.push(Gpu::new(agent, node.clone()));
        }
        let runtime: &Self = Box::leak(Box::new(Self {
            loader: hsa.loader()?,
            memory: link.plan.tracks_memory().then(|| Memory::new(&hsa)),
            hsa,
            link,
            program_signals: ProgramSignals::default(),
            copies: Copies::default(),
            users: AtomicU32::new(1),
            file,
            gpus,
            aqlprofile: OnceLock::new(),
            worker: OnceLock::new(),
            generation: process::generation(),
            closed: AtomicBool::new(false),
            waited_in_vain: AtomicBool::new(false),
        }));
        let worker = process::spawn("rcap-worker", || worker::run(runtime));
        let _ = runtime.worker.set(worker.map_err(|error| Error(format!("no thread could be started: {error}")))?);
        LATEST.store(std::ptr::from_ref(runtime).cast_mut(), Release);
        Ok(runtime)
    }

    /// The runtime whose table was hooked last, even if it has shut down or belongs to our parent.
    #[inline]
    pub fn latest() -> Option<&'static Self> {
        // SAFETY: runtimes are leaked.
        unsafe { LATEST.load(Acquire).as_ref() }
    }

    /// The runtime that this process is recording.
    #[inline]
    pub fn active() -> Option<&'static Self> {
        Self::latest().filter(|runtime| runtime.generation == process::generation() && !runtime.is_closed())
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    pub fn gpu(&self, agent: Agent) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.agent == agent)
    }

    pub fn aqlprofile(&self) -> Result<&Aqlprofile, Error> {
        let open = || {
            Aqlprofile::open(self.file.as_deref()).inspect(|library| {
                self.link
                    .message(&Message::Libraries([("aqlprofile".into(), library.path.display().to_string())].into()));
            })
        };
        self.aqlprofile.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// Waits for any kernel replay to end, and keeps the next from starting.
    pub fn between_replays(&self) -> impl Sized {
        self.memory.as_ref().map(Memory::between_replays)
    }

    pub fn wake_worker(&self) {
        self.worker.get().inspect(|worker| worker.unpark());
    }

    /// Does all that is due. Returns how soon to come back, and whether anything happened.
    pub fn step(&self) -> (Pace, bool) {
        self.copies.collect(self);
        let copying = if self.copies.is_idle() { Pace::Idle } else { Pace::Watching };
        let steps = self.gpus.iter().map(|gpu| gpu.step(self.link));
        steps.fold((copying, false), |all, one| (all.0.max(one.0), all.1 || one.1))
    }

    /// Collects completions until `is_done`, within a limit. Returns whether that came about.
    pub fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + DRAIN_LIMIT;
        loop {
            let (pace, _) = self.step();
            if is_done() {
                return true;
            }
            if Instant::now() > deadline || self.link.is_stopped() || self.waited_in_vain.load(Relaxed) {
                return false;
            }
            if pace != Pace::Again {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// Waits, within a limit, for everything that is in flight.
    pub fn drain(&self) {
        let drained = self.wait_until(|| self.copies.is_idle() && self.gpus.iter().all(|gpu| gpu.is_idle(None)));
        self.waited_in_vain.store(!drained, Relaxed);
        self.gpus.iter().filter_map(Gpu::counting).for_each(|counting| counting.lock.linger());
        crate::sampler::finish(self);
    }

    /// Turns all hooks off without taking a lock, for an exit that cannot wait.
    pub fn walk_away(&self) {
        self.closed.store(true, Relaxed);
    }

    /// Lets go of everything of the runtime's, which is about to free it.
    pub fn close(&self) {
        if self.is_closed() {
            return;
        }
        self.gpus.iter().for_each(|gpu| _ = lock(&gpu.state).arbiter.cancel_replays());
        let _gate = self.between_replays();
        crate::sampler::abandon(self);
        self.closed.store(true, Relaxed);
        DOORBELLS.clear();
        self.copies.abandon();
        self.link.kernels.unloaded(None);
        for gpu in &self.gpus {
            let mut state = lock(&gpu.state);
            if let Some(counting) = gpu.counting().filter(|_| state.queues.is_empty()) {
                counting.give_back_signals(&self.hsa);
            }
            // The runtime may yet call the handlers of queues that the program never destroyed.
            std::mem::forget(std::mem::take(&mut state.queues));
            state.arbiter.retire(gpu.counting());
        }
        self.wake_worker();
    }
}
