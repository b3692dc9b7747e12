//! Numbers for streams. A handle will not do: a destroyed stream's address comes back at once, and the handles of default
//! streams mean another stream on each device or thread.

use std::cell::Cell;
use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use foldhash::{HashMap, HashSet};

use crate::os::lock::Mutex;

/// The highest handle of a default stream. Those below it mean the device's, unless the function says otherwise.
const PER_THREAD: u64 = 2;

/// Stands for one stream for as long as that exists. Handles are aligned, which leaves odd values for default streams.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct StreamKey(u64);

impl StreamKey {
    #[inline]
    pub fn new(handle: u64, zero_is_per_thread: bool, device: u32, thread: u32) -> Self {
        let is_per_thread = (handle == PER_THREAD) | zero_is_per_thread;
        let default = u64::from(select_unpredictable(is_per_thread, thread, 0)) << 32 | u64::from(device) << 1 | 1;
        Self(select_unpredictable(handle > PER_THREAD, handle, default))
    }

    pub fn created(handle: u64) -> Self {
        Self(handle)
    }
}

/// A thread's recent look-ups, which spare most calls the lock.
#[repr(C)]
pub struct StreamCache {
    changes: Cell<u32>,
    entries: [Cell<(StreamKey, u32)>; 16],
}

impl StreamCache {
    pub const fn new() -> Self {
        Self { changes: Cell::new(0), entries: [const { Cell::new((StreamKey(0), 0)) }; 16] }
    }

    #[inline(always)]
    fn entry(&self, key: StreamKey) -> &Cell<(StreamKey, u32)> {
        &self.entries[(key.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize]
    }

    pub fn clear(&self) {
        self.entries.iter().for_each(|entry| _ = entry.take());
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Streams {
    /// Raised whenever a key may have changed its meaning.
    changes: AtomicU32,
    captures: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    numbers: HashMap<StreamKey, u32>,
    count: u32,
    /// The streams on which a capture began that has not ended.
    capturing: HashSet<u32>,
}

impl Streams {
    /// The stream's number, from 1.
    pub fn number(&self, key: StreamKey, cache: &StreamCache) -> u32 {
        self.cached(key, cache).unwrap_or_else(|| {
            let changes = self.changes.load(Acquire);
            if cache.changes.replace(changes) != changes {
                cache.clear();
            }
            let number = self.look_up(key);
            cache.entry(key).set((key, number));
            number
        })
    }

    /// The same, if the thread knows it.
    #[inline(always)]
    pub fn cached(&self, key: StreamKey, cache: &StreamCache) -> Option<u32> {
        let (known, number) = cache.entry(key).get();
        (known == key && cache.changes.get() == self.changes.load(Acquire)).then_some(number)
    }

    #[cold]
    fn look_up(&self, key: StreamKey) -> u32 {
        let State { numbers, count, .. } = &mut *self.state.lock();
        *numbers.entry(key).or_insert_with(|| {
            *count += 1;
            *count
        })
    }

    /// Numbers a new stream, whatever had its address before.
    pub fn created(&self, key: StreamKey) -> u32 {
        self.forget(key);
        self.look_up(key)
    }

    pub fn forget(&self, key: StreamKey) {
        let number = self.state.lock().numbers.remove(&key);
        if let Some(number) = number {
            self.changes.fetch_add(1, Release);
            self.set_capturing(number, false);
        }
    }

    pub fn set_capturing(&self, stream: u32, is_capturing: bool) {
        let capturing = &mut self.state.lock().capturing;
        _ = if is_capturing { capturing.insert(stream) } else { capturing.remove(&stream) };
        self.captures.store(capturing.len(), Relaxed);
    }

    /// Whether any stream is being captured. The recorder works out which.
    #[inline]
    pub fn has_capture(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }
}
