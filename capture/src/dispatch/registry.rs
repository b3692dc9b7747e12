//! Finds our queue from the program's handle to it, or from its doorbell. Every launch and every store to a signal looks
//! here, so looking takes no lock.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use hsa_sys::abi::{self, SignalHandle};

use super::doorbell;
use super::queue::Queue;
use crate::os::lock::{Mutex, Rank};

/// The driver allows a process no more.
const MAX_QUEUES: usize = 1024;

pub struct Registry {
    doorbells: [AtomicU64; MAX_QUEUES],
    handles: [AtomicPtr<abi::Queue>; MAX_QUEUES],
    queues: [AtomicPtr<Queue>; MAX_QUEUES],
    /// These outlive the queues: one thread may still be leaving a doorbell when another destroys its queue.
    doorbell_locks: [Mutex<()>; MAX_QUEUES],
    used: AtomicUsize,
}

impl Registry {
    pub fn new() -> Self {
        Self {
            doorbells: [const { AtomicU64::new(0) }; MAX_QUEUES],
            handles: [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_QUEUES],
            queues: [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_QUEUES],
            doorbell_locks: [const { Mutex::new(Rank::Doorbell, ()) }; MAX_QUEUES],
            used: AtomicUsize::new(0),
        }
    }

    /// # Safety
    /// The queue must stay where it is until it is [removed](Self::remove).
    pub unsafe fn add(&self, queue: &Queue) {
        let address = std::ptr::from_ref(queue).cast_mut();
        let claim =
            |slot: &AtomicPtr<Queue>| slot.compare_exchange(std::ptr::null_mut(), address, AcqRel, Relaxed).is_ok();
        if let Some(index) = self.queues.iter().position(claim) {
            self.handles[index].store(queue.proxy.as_ptr(), Release);
            self.doorbells[index].store(queue.proxy.doorbell().0, Release);
            self.used.fetch_max(index + 1, Release);
        }
    }

    pub fn remove(&self, queue: &Queue) {
        if let Some(index) = self.index_of(queue.proxy.as_ptr()) {
            let _no_ring_under_way = self.doorbell_locks[index].lock();
            self.doorbells[index].store(0, Release);
            self.handles[index].store(std::ptr::null_mut(), Release);
            self.queues[index].store(std::ptr::null_mut(), Release);
        }
    }

    #[inline]
    fn index_of(&self, handle: *const abi::Queue) -> Option<usize> {
        let is_it = |slot: &AtomicPtr<abi::Queue>| !handle.is_null() && std::ptr::eq(slot.load(Acquire), handle);
        self.handles[..self.used.load(Acquire)].iter().position(is_it)
    }

    pub fn contains(&self, handle: *const abi::Queue) -> bool {
        self.index_of(handle).is_some()
    }

    /// # Safety
    /// The queue must not be destroyed while the result is in use.
    #[inline]
    pub unsafe fn find(&self, handle: *const abi::Queue) -> Option<&Queue> {
        // SAFETY: as promised here and to `add`.
        unsafe { self.queues[self.index_of(handle)?].load(Acquire).as_ref() }
    }

    /// Calls `store` as often as `signal` needs, if it is one of our doorbells; returns whether it is.
    #[inline]
    pub fn ring(&self, signal: SignalHandle, store: impl Fn()) -> bool {
        thread_local! {
            static RINGING: Cell<bool> = const { Cell::new(false) };
        }
        let doorbells = &self.doorbells[..self.used.load(Acquire)];
        let Some(index) = doorbells.iter().position(|doorbell| doorbell.load(Acquire) == signal.0) else {
            return false;
        };
        // Another tool's handler may ring from within a ring; the runtime puts that off by itself.
        if RINGING.replace(true) {
            store();
            return true;
        }
        let alone = self.doorbell_locks[index].lock();
        // SAFETY: a queue is removed, under that lock, before it goes.
        match unsafe { self.queues[index].load(Acquire).as_ref() } {
            Some(queue) => doorbell::ring(&queue.proxy, || alone, store),
            None => store(),
        }
        RINGING.set(false);
        true
    }
}
