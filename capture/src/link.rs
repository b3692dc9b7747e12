//! This process's tie to the recorder. It outlasts shutdowns of the runtime, and a forked child makes its own.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rcap_protocol::record::{Message, Packed, Record};
use rcap_protocol::ring::{Header, MAX_RECORD_LEN, Memory, Producer};
use rcap_protocol::{PLAN_VARIABLE, Plan, Rank, boot_ns, handover};

use crate::gpu_lock::GpuLocks;
use crate::kernels::Kernels;
use crate::process::{self, lock};
use crate::roctx::Spans;
use crate::selection::Selection;

/// How long a full ring may go unread before the program is let go.
const STALL_LIMIT: Duration = Duration::from_secs(5);

const RING_BYTES: usize = 8 << 20;

pub struct Link {
    pub plan: Plan,
    pub selection: Selection,
    pub kernels: Kernels,
    pub locks: GpuLocks,
    pub spans: Spans,
    /// Set while the program has paused profiling.
    pub paused: AtomicBool,
    plan_file: PathBuf,
    producer: Mutex<Producer>,
    pub memory: Arc<Memory>,
    stopped: AtomicBool,
    dispatches: AtomicU64,
    names: AtomicU32,
}

/// The attempt to make a link, for one process generation.
struct Attempt {
    generation: u32,
    link: OnceLock<Option<Link>>,
}

static ATTEMPT: AtomicPtr<Attempt> = AtomicPtr::new(std::ptr::null_mut());

impl Attempt {
    fn current() -> Option<&'static Self> {
        // SAFETY: attempts are leaked.
        unsafe { ATTEMPT.load(Acquire).as_ref() }.filter(|attempt| attempt.generation == process::generation())
    }
}

impl Link {
    /// The link, made on first use. There is none unless a recorder is waiting for this process.
    pub fn get() -> Option<&'static Self> {
        loop {
            let stale = ATTEMPT.load(Acquire);
            if let Some(attempt) = Attempt::current() {
                return attempt.link.get_or_init(Self::connect).as_ref();
            }
            process::prepare();
            let fresh = Box::leak(Box::new(Attempt { generation: process::generation(), link: OnceLock::new() }));
            let _ = ATTEMPT.compare_exchange(stale, fresh, AcqRel, Acquire);
        }
    }

    pub fn existing() -> Option<&'static Self> {
        Attempt::current()?.link.get()?.as_ref()
    }

    fn connect() -> Option<Self> {
        let plan_file = PathBuf::from(std::env::var_os(PLAN_VARIABLE)?);
        let plan = Plan::from_bytes(&std::fs::read(&plan_file).ok()?)?;
        let rank = Rank::of_this_process().map(|rank| rank.number);
        let selection = Selection::new(&plan, rank)?;
        let (mut producer, file) = Producer::create(RING_BYTES).ok()?;
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        producer.try_push(&Packed {}, &Message::Process { name, rank }.to_bytes());
        handover::send(&plan.socket, file.as_fd()).ok()?;
        Some(Self {
            plan,
            plan_file,
            selection,
            kernels: Kernels::default(),
            locks: GpuLocks::default(),
            spans: Spans::default(),
            paused: AtomicBool::new(false),
            memory: producer.memory(),
            producer: Mutex::new(producer),
            stopped: AtomicBool::new(false),
            dispatches: AtomicU64::new(0),
            names: AtomicU32::new(0),
        })
    }

    pub fn header(&self) -> &Header {
        self.memory.header()
    }

    /// Whether recording has ended for good. All gates then open, and packets pass unchanged.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub fn next_dispatch_id(&self) -> u64 {
        self.dispatches.fetch_add(1, Relaxed) + 1
    }

    /// An id for a queue or a layout.
    pub fn next_name(&self) -> u32 {
        self.names.fetch_add(1, Relaxed) + 1
    }

    /// Whether what happens at `time_ns` is to be recorded; if not, the tally of dispatches left out for that reason.
    pub fn admit(&self, time_ns: u64) -> Result<(), &AtomicU64> {
        if self.is_stopped() {
            Err(&self.header().after_stop)
        } else if !(self.plan.window_ns.0..self.plan.window_ns.1).contains(&time_ns) {
            Err(&self.header().outside_window)
        } else if self.paused.load(Relaxed) {
            Err(&self.header().paused)
        } else {
            Ok(())
        }
    }

    /// Hands a record over, waiting for room for as long as the recorder makes progress.
    #[inline]
    pub fn send<R: Record>(&self, record: &R, rest: &[u8]) {
        let mut producer = lock(&self.producer);
        if !self.is_stopped() && !producer.try_push(record, rest) {
            self.wait_and_send(&mut producer, *record, rest);
        }
    }

    #[cold]
    fn wait_and_send<R: Record>(&self, producer: &mut Producer, record: R, rest: &[u8]) {
        let mut progress = (producer.consumed(), Instant::now());
        while !producer.try_push(&record, rest) {
            if producer.consumed() != progress.0 {
                progress = (producer.consumed(), Instant::now());
            }
            if !self.recorder_listens()
                || progress.1.elapsed() > STALL_LIMIT
                || rest.len() > MAX_RECORD_LEN - size_of::<R>()
            {
                return self.stop();
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn message(&self, message: &Message) {
        self.send(&Packed {}, &message.to_bytes());
    }

    pub fn warn(&self, text: String) {
        self.message(&Message::Warning(text));
    }

    /// Ends the recording; `cause` completes "because …".
    pub fn give_up(&self, cause: String) {
        self.warn(format!("recording stopped because {cause}; the program ran on"));
        self.stop();
    }

    /// Stops recording if the recorder has died or wants no more.
    pub fn check_recorder(&self) {
        if !self.is_stopped() && !self.recorder_listens() {
            self.stop();
        }
    }

    fn recorder_listens(&self) -> bool {
        // The plan is one of the recorder's open files, so it goes at once when that dies, reaped or not.
        self.header().closed.load(Relaxed) == 0 && self.plan_file.exists()
    }

    fn stop(&self) {
        if !self.stopped.swap(true, Relaxed) {
            self.header().stopped_ns.store(boot_ns(), Relaxed);
        }
    }
}
