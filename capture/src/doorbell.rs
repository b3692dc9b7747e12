//! Works round a fault of ROCr 7.2: when the packets under one ring of a doorbell wrap round the end of an intercept
//! queue, it copies them to a buffer of 256 without looking at their number. We ring twice instead, and hide the
//! packets after the wrap from the first.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use hsa_sys::abi::SignalHandle;
use hsa_sys::{Packet, QueueRing};

use crate::process::lock;

const SAFE_BATCH: u64 = 256;
const MAX_QUEUES: usize = 1024;

/// The doorbells of the intercept queues. Every store to a signal looks here, so looking takes no lock.
pub struct Doorbells {
    handles: [AtomicU64; MAX_QUEUES],
    queues: [Mutex<Option<QueueRing>>; MAX_QUEUES],
    used: AtomicUsize,
}

pub static DOORBELLS: Doorbells = Doorbells {
    handles: [const { AtomicU64::new(0) }; MAX_QUEUES],
    queues: [const { Mutex::new(None) }; MAX_QUEUES],
    used: AtomicUsize::new(0),
};

impl Doorbells {
    pub fn add(&self, queue: QueueRing) {
        let claim = |slot: &AtomicU64| slot.compare_exchange(0, queue.doorbell().0, AcqRel, Relaxed).is_ok();
        if let Some(index) = self.handles.iter().position(claim) {
            *lock(&self.queues[index]) = Some(queue);
            self.used.fetch_max(index + 1, Release);
        }
    }

    pub fn remove(&self, queue: QueueRing) {
        if let Some(index) = self.find(queue.doorbell()) {
            *lock(&self.queues[index]) = None;
            self.handles[index].store(0, Release);
        }
    }

    pub fn clear(&self) {
        self.handles[..self.used.swap(0, AcqRel)].iter().for_each(|handle| handle.store(0, Release));
    }

    #[inline]
    fn find(&self, signal: SignalHandle) -> Option<usize> {
        self.handles[..self.used.load(Acquire)].iter().position(|handle| handle.load(Relaxed) == signal.0)
    }

    /// Calls `store` as often as `signal` needs, if it is one of our doorbells; returns whether it is.
    #[inline]
    pub fn ring(&self, signal: SignalHandle, store: impl Fn()) -> bool {
        thread_local! {
            static RINGING: Cell<bool> = const { Cell::new(false) };
        }
        // Another tool's handler may ring from within a ring; the runtime puts that off by itself.
        let Some(index) = self.find(signal).filter(|_| !RINGING.replace(true)) else { return false };
        // Short batches take the lock too: a ring under way could consume the very packet that another thread is
        // hiding, whose header would then be put back into an empty slot.
        match *lock(&self.queues[index]) {
            Some(queue) if queue.write_index().saturating_sub(queue.read_index()) > SAFE_BATCH => {
                ring_in_two(queue, store)
            }
            _ => store(),
        }
        RINGING.set(false);
        true
    }
}

fn ring_in_two(queue: QueueRing, store: impl Fn()) {
    let wrap = queue.read_index().next_multiple_of(queue.size());
    let header = queue.header(wrap);
    let hidden = header.load(Acquire);
    if wrap == queue.read_index() || wrap >= queue.write_index() || hidden & 0xff == Packet::INVALID {
        return store();
    }
    header.store(Packet::INVALID, Release);
    store();
    header.store(hidden, Release);
    // If it stopped short, an earlier packet is still being written, and its writer will ring.
    if queue.read_index() == wrap {
        store();
    }
}
