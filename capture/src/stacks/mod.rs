//! Who made a call: the calling thread's Python frames, PyTorch operators and native frames.
//!
//! A walk only hashes what it passes. Names are read when the hash is new, and native addresses are named by the
//! recorder. [`rcap_protocol::stacks`] says how stacks travel.

mod loader;
mod native;
mod python;
mod sent;
mod torch;

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rcap_protocol::record::{Message, NodeKind, StackNode};
use rcap_protocol::stacks::{MAX_TEXT_BYTES, SEPARATOR, StackKey, StackMode, StackPlan};

use self::native::{Modules, Unwinder};
use self::python::Python;
use self::sent::Sent;
use self::torch::Operator;
use crate::channel::Channel;
use crate::os::per_thread::PerThread;
use crate::os::{loaded, process};

pub struct Stacks {
    channel: &'static Channel,
    plan: StackPlan,
    sent: Sent,
    modules: Modules,
    /// Set once an interpreter has been found; `None` if its frames cannot be read.
    python: OnceLock<Option<Python>>,
    has_found_torch: AtomicBool,
    /// The loader's count of libraries when we last looked for those two.
    loads: AtomicU64,
}

/// A thread's latest walk. Frames are innermost first.
#[derive(Default)]
struct Walk {
    python: Vec<python::Frame>,
    native: Vec<native::Frame>,
    unwinder: Option<Unwinder>,
}

static WALK: PerThread<Walk> = PerThread::new();

thread_local! {
    /// When this thread last launched a kernel outside any recorded call.
    static LAST_LAUNCH_NS: Cell<u64> = const { Cell::new(0) };
}

/// Such a launch has a stack only if the thread's last was this long before, which bounds what stacks add to a burst.
const LAUNCH_GAP_NS: u64 = 10_000;

#[derive(Clone, Copy)]
enum Frame<'a> {
    Python(&'a python::Frame),
    Operator(&'a Operator),
    Native(&'a native::Frame),
}

#[inline(always)]
fn hash(value: impl Hash) -> u64 {
    foldhash::fast::FixedState::default().hash_one(value)
}

impl Frame<'_> {
    /// The key of the stack in which `caller` calls this frame.
    #[inline]
    fn key(self, caller: StackKey) -> StackKey {
        let own = match self {
            Self::Python(frame) => frame.hash,
            Self::Operator(operator) => operator.hash,
            Self::Native(frame) => frame.hash,
        };
        // One bit is set, so that no stack is taken for none.
        StackKey(hash((caller.0, own)) | 1 << 63)
    }
}

impl Walk {
    /// The whole stack, outermost first.
    #[inline]
    fn frames<'a>(&'a self, operators: &'a [Operator]) -> impl Iterator<Item = Frame<'a>> {
        let (python, native) = (self.python.iter().rev(), self.native.iter().rev());
        python.map(Frame::Python).chain(operators.iter().map(Frame::Operator)).chain(native.map(Frame::Native))
    }
}

impl Stacks {
    pub fn new(channel: &'static Channel, plan: StackPlan) -> Self {
        Self {
            channel,
            plan,
            sent: Sent::new(),
            modules: Modules::default(),
            python: OnceLock::new(),
            has_found_torch: AtomicBool::new(false),
            loads: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn are_recorded(&self) -> bool {
        self.plan.mode != StackMode::None
    }

    /// The calling thread's stack, which the recorder knows by the time this returns. It may wait for a library to finish
    /// loading, so the caller must hold no lock.
    #[inline]
    pub fn current(&self) -> StackKey {
        // A library that is loaded late shows itself by a new stack, or by a call without one.
        self.take(|| self.look_for_libraries())
    }

    /// The same for work that is given straight to HSA, outside any recorded call. Locks may be held.
    pub fn of_direct_work(&self) -> StackKey {
        self.take(|| false)
    }

    /// The same for a launch that `thread` wrote, which need not be the thread that hands it over.
    #[inline]
    pub fn of_direct_launch(&self, thread: u32, submit_ns: u64) -> StackKey {
        let is_due = submit_ns.wrapping_sub(LAST_LAUNCH_NS.replace(submit_ns)) >= LAUNCH_GAP_NS;
        if is_due && thread == process::thread_id() { self.of_direct_work() } else { StackKey::NONE }
    }

    /// `look` is called for a stack that is not known, and returns whether another walk may find more.
    #[inline(never)]
    fn take(&self, look: impl FnOnce() -> bool) -> StackKey {
        if !self.are_recorded() {
            return StackKey::NONE;
        }
        let take = |walk: &mut Walk| {
            let mut key = torch::with_operators(|operators| self.walk(walk, operators));
            if !self.sent.contains(key) {
                let has_looked = look();
                torch::with_operators(|operators| {
                    if has_looked {
                        key = self.walk(walk, operators);
                    }
                    if key != StackKey::NONE {
                        self.send(walk, operators);
                    }
                });
            }
            key
        };
        WALK.with(take).unwrap_or_default()
    }

    fn python(&self) -> Option<&Python> {
        self.python.get()?.as_ref()
    }

    #[inline]
    fn walk(&self, walk: &mut Walk, operators: &[Operator]) -> StackKey {
        walk.python.clear();
        walk.native.clear();
        let python = self.python();
        python.inspect(|python| python.walk(&mut walk.python));
        let wants_native = match self.plan.mode {
            StackMode::None | StackMode::Python => false,
            StackMode::Native | StackMode::All => true,
            // PyTorch's backward pass has threads with no Python, whose operators say more than its engine's frames.
            StackMode::PythonOrNative => walk.python.is_empty() && (operators.is_empty() || python.is_none()),
        };
        if wants_native {
            // Python's frames stand for the interpreter's own, and for all that lies outside those.
            let stop_in = python.filter(|_| !walk.python.is_empty()).map_or(0..0, Python::addresses);
            walk.unwinder.get_or_insert_with(Unwinder::new).walk(&self.modules, stop_in, &mut walk.native);
        }
        walk.frames(operators).fold(StackKey::NONE, |caller, frame| frame.key(caller))
    }

    /// Sends the nodes of a stack that the recorder does not have.
    #[cold]
    fn send(&self, walk: &Walk, operators: &[Operator]) {
        let mut generation = self.sent.lock();
        if generation.is_full() {
            self.channel.message(&Message::ForgetStacks);
            generation.begin_next();
        }
        let mut key = StackKey::NONE;
        for frame in walk.frames(operators) {
            let parent = key;
            key = frame.key(parent);
            if self.sent.contains(key) {
                continue;
            }
            let node = |kind: NodeKind| StackNode { key, parent, kind: kind as u32, ..StackNode::default() };
            let (node, text) = match frame {
                Frame::Python(frame) => {
                    let python = self.python().expect("frames come from an interpreter");
                    // SAFETY: this thread has not returned to Python since its walk.
                    let place = unsafe { python.describe(frame) };
                    (StackNode { line: place.line, ..node(NodeKind::Python) }, join(&place.function, &place.file))
                }
                Frame::Operator(operator) => (node(NodeKind::Operator), join(&operator.name(), &operator.shapes())),
                Frame::Native(frame) => {
                    let (module, address) = walk.unwinder.as_ref().expect("frames come from a walk").place(frame);
                    let fingerprint = module.fingerprint;
                    (StackNode { address, fingerprint, ..node(NodeKind::Native) }, join("", &module.path))
                }
            };
            self.channel.send(&node, text.as_bytes());
            generation.add(key, text.len());
        }
    }

    /// Looks for Python and PyTorch, if anything has been loaded since the last look. Returns whether it did.
    #[cold]
    pub fn look_for_libraries(&self) -> bool {
        if !self.plan.mode.has_python() {
            return false;
        }
        let loads = loaded::count();
        if self.loads.load(Relaxed) == loads {
            return false;
        }
        let warn = |text: String| self.channel.warn(text);
        if self.python.get().is_none()
            && let Some(found) = Python::find()
        {
            let _ = self.python.set(found.map_err(|cause| warn(format!("stacks have no Python frames: {cause}"))).ok());
        }
        if !self.has_found_torch.load(Relaxed)
            && let Some(watched) = torch::watch(self.plan.shapes)
        {
            self.has_found_torch.store(true, Relaxed);
            watched.unwrap_or_else(|cause| warn(format!("stacks have no PyTorch operators: {cause}")));
        }
        self.loads.store(loads, Relaxed);
        true
    }
}

fn join(first: &str, second: &str) -> String {
    let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(SEPARATOR, " ");
    format!("{}{SEPARATOR}{}", cut(first), cut(second))
}
