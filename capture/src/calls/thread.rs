//! What each thread keeps for its calls: its lane to the recorder, its ids, and its run of polls.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::c_void;
use std::hint::cold_path;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use hsa_sys::prefetch;
use rcap_protocol::calls::Effect;
use rcap_protocol::record::Call;
use rcap_protocol::ring::{LaneWriter, Memory, Shelf};

use super::streams::{StreamCache, StreamKey};
use super::{Arguments, Calls};
use crate::channel::Channel;
use crate::os::lock::Mutex;
use crate::os::process;
use crate::ranges::{self, OpenCall};

/// A thread takes this many ids at a time. Consecutive ones cost next to nothing in the file.
const ID_BLOCK: u64 = 4096;

/// Polls that find their work unfinished, and follow each other this closely, are one busy wait.
const POLL_GAP_NS: u64 = 10_000;

// SAFETY: any bits are a valid call.
const NO_CALL: Call = unsafe { std::mem::zeroed() };

/// It has no destructor, as HIP is called after those have run. The fields are in an order in which a call reads few cache
/// lines.
#[repr(C, align(64))]
pub struct Thread {
    lane: RefCell<ManuallyDrop<Option<LaneWriter>>>,
    /// Absent until its first call.
    calls: Cell<Option<&'static Calls>>,
    /// The fork generation to which all else belongs.
    generation: Cell<u32>,
    pub id: Cell<u32>,
    /// HIP's current device.
    pub device: Cell<u32>,
    /// How many followed calls are open, whether one is RCCL's, and the stack of the outermost.
    pub depth: Cell<u32>,
    pub is_in_rccl: Cell<bool>,
    has_polls: Cell<bool>,
    pub stack: Cell<u64>,
    last_id: Cell<u64>,
    pub streams: StreamCache,
    /// The run of polls, if it has one.
    polls: Cell<Call>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            generation: Cell::new(0),
            calls: Cell::new(None),
            id: Cell::new(0),
            device: Cell::new(0),
            depth: Cell::new(0),
            is_in_rccl: Cell::new(false),
            stack: Cell::new(0),
            streams: StreamCache::new(),
            last_id: Cell::new(0),
            lane: RefCell::new(ManuallyDrop::new(None)),
            has_polls: Cell::new(false),
            polls: Cell::new(NO_CALL),
        }
    };
}

/// Hands out what threads need, and takes their lanes back when they end.
pub struct Threads {
    channel: &'static Channel,
    memory: Arc<Memory>,
    spare_lanes: Mutex<Vec<LaneWriter>>,
    ids: AtomicU64,
}

impl Threads {
    pub fn new(channel: &'static Channel, memory: Arc<Memory>) -> Self {
        Self { channel, memory, spare_lanes: Mutex::default(), ids: AtomicU64::new(0) }
    }

    /// The calling thread. `calls` is what these threads are part of.
    pub fn current(&'static self, calls: &'static Calls) -> &'static Thread {
        let thread = Thread::own();
        if thread.calls().is_none() {
            self.welcome(thread);
            thread.calls.set(Some(calls));
        }
        thread
    }

    #[cold]
    fn welcome(&'static self, thread: &Thread) {
        static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            // SAFETY: this library is never unloaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) } == 0).then_some(key)
        });
        // SAFETY: the key is ours, and `self` lives for good.
        key.inspect(|&key| _ = unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) });

        thread.calls.set(None);
        thread.generation.set(process::generation());
        thread.id.set(process::thread_id());
        thread.depth.set(0);
        thread.is_in_rccl.set(false);
        thread.last_id.set(0);
        thread.has_polls.set(false);
        thread.streams.clear();
        ranges::replace_call(OpenCall::NONE);
        // In a forked child, the earlier lane is not even mapped.
        let spare = self.spare_lanes.lock().pop();
        *thread.lane.borrow_mut() = ManuallyDrop::new(spare.or_else(|| LaneWriter::open(&self.memory)));
    }

    /// Ids count from 1.
    pub fn next_id(&self, thread: &Thread) -> u64 {
        thread.spare_id().unwrap_or_else(|| {
            thread.last_id.set(self.ids.fetch_add(ID_BLOCK, Relaxed) + 1);
            thread.last_id.get()
        })
    }

    /// Sends a call on which nothing else depends.
    pub fn send(&self, thread: &Thread, call: Call) {
        if !thread.lane().is_some_and(|mut lane| push(&mut lane, call)) {
            self.channel.send(&call, &[]);
        }
    }

    /// A program that polls in a loop makes millions of calls a second, so each run of those that find their work
    /// unfinished is sent as one.
    pub fn add_poll(&self, thread: &Thread, call: &Call) {
        if thread.lane().is_none() {
            self.end_polls(thread);
            return self.send(thread, *call);
        }
        let run = match thread.polls.get() {
            run if thread.has_polls() && run.function == call.function && call.start_ns < run.end_ns + POLL_GAP_NS => {
                Call {
                    end_ns: call.end_ns,
                    object: if run.object == call.object { run.object } else { 0 },
                    stream: if run.stream == call.stream { run.stream } else { 0 },
                    ..run
                }
            }
            _ => {
                self.end_polls(thread);
                *call
            }
        };
        thread.polls.set(run);
        thread.has_polls.set(true);
        thread.shelve(Shelf::Polls, &run);
    }

    pub fn end_polls(&self, thread: &Thread) {
        if thread.has_polls.replace(false) {
            thread.clear(Shelf::Polls);
            self.send(thread, thread.polls.get());
        }
    }
}

/// Publishes a call, unless there is no room.
#[inline(always)]
pub fn push(lane: &mut LaneWriter, call: Call) -> bool {
    // The recorder read this line last.
    prefetch::for_writing(lane.next_address().wrapping_add(5 * size_of::<Call>()));
    lane.try_push(&call)
}

impl Thread {
    #[inline(always)]
    pub fn own() -> &'static Self {
        // SAFETY: it has no destructor, and a reference to it cannot be sent to another thread.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    /// Where its calls go, if it has made one in this process before.
    #[inline(always)]
    pub fn calls(&self) -> Option<&'static Calls> {
        if self.generation.get() == process::generation() { self.calls.get() } else { None }
    }

    /// The stream that a call of this thread works on, if it has one that we can know.
    #[inline(always)]
    pub fn stream_key(&self, arguments: Arguments) -> Option<StreamKey> {
        Some(StreamKey::new(arguments.stream()?, arguments.function.is_per_thread, self.device.get(), self.id.get()))
    }

    /// Notes a change of HIP's current device.
    #[inline(always)]
    pub fn follow_device(&self, arguments: Arguments, result: u32) {
        if arguments.function.effect == Effect::SetDevice && result == 0 {
            cold_path();
            self.device.set(arguments.first() as u32);
        }
    }

    /// The next id of its block, unless that is used up.
    #[inline(always)]
    pub fn spare_id(&self) -> Option<u64> {
        let last_id = self.last_id.get();
        (!last_id.is_multiple_of(ID_BLOCK)).then(|| {
            self.last_id.set(last_id + 1);
            last_id + 1
        })
    }

    #[inline(always)]
    pub fn has_polls(&self) -> bool {
        self.has_polls.get()
    }

    /// Threads past the number of lanes have none.
    #[inline(always)]
    pub fn lane(&self) -> Option<RefMut<'_, LaneWriter>> {
        RefMut::filter_map(self.lane.try_borrow_mut().ok()?, |lane| lane.as_mut()).ok()
    }

    pub fn shelve(&self, shelf: Shelf, call: &Call) {
        self.lane().inspect(|lane| lane.shelve(shelf, call));
    }

    pub fn clear(&self, shelf: Shelf) {
        self.lane().inspect(|lane| lane.clear(shelf));
    }
}

/// The thread's later calls, from other destructors, go through the main ring.
unsafe extern "C" fn on_thread_end(threads: *mut c_void) {
    // SAFETY: it is what `welcome` stored.
    let threads = unsafe { &*threads.cast::<Threads>() };
    THREAD.with(|thread| {
        if thread.calls().is_some() {
            threads.channel.shield(|| {
                threads.end_polls(thread);
                threads.spare_lanes.lock().extend(thread.lane.borrow_mut().take());
            });
        }
    });
}
