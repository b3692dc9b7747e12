//! Which thread wrote each packet of a queue.
//!
//! The runtime hands packets over on whichever thread rings the doorbell next, which need not be the one that launched
//! them: HIP spreads any number of streams over four queues. So a packet's origin is noted when its slot is reserved.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rcap_protocol::record::RangeKey;

use crate::ranges::{OpenCall, Origin};

/// Thread ids are below 2^22.
const CHOSEN: u32 = 1 << 31;

/// The runtime hands nearly every packet over before this many more are reserved.
const NEAR: u64 = 1024;

/// The store of a packet's header publishes its entry too, so nothing here needs an ordering of its own.
struct Entry {
    /// The low bits of the packet's index, plus 1 so that an unused entry matches none.
    tag: AtomicU32,
    thread: AtomicU32,
    range: AtomicU64,
    call: AtomicU64,
    stream: AtomicU32,
}

pub struct Origins {
    /// For the packets that are reserved within [`NEAR`] of the first that has not been handed over.
    near: Box<[Entry]>,
    /// For the others, which takes memory only if there are any. Threads reserve slots before there is room for them, so
    /// this is longer than the ring.
    far: Box<[Entry]>,
    is_used: AtomicBool,
}

impl Origins {
    /// `ring_size` is a power of two.
    pub fn new(ring_size: u64) -> Self {
        // SAFETY: zero is a valid atomic integer.
        let entries = |count: u64| unsafe { Box::new_zeroed_slice(count as usize).assume_init() };
        Self { near: entries(NEAR), far: entries((2 * ring_size).max(NEAR)), is_used: AtomicBool::new(false) }
    }

    /// `read_index` is the ring's, which the runtime raises once it has handed packets over.
    #[inline]
    pub fn reserved(&self, indices: Range<u64>, read_index: u64, origin: Origin) {
        if !self.is_used() {
            self.is_used.store(true, Relaxed);
        }
        for index in indices.take(self.far.len()) {
            let entry = entry(if index.wrapping_sub(read_index) < NEAR { &self.near } else { &self.far }, index);
            entry.thread.store(origin.thread | if origin.is_chosen { CHOSEN } else { 0 }, Relaxed);
            entry.range.store(origin.range.0, Relaxed);
            entry.call.store(origin.call.id, Relaxed);
            entry.stream.store(origin.call.stream, Relaxed);
            entry.tag.store(tag(index), Relaxed);
        }
    }

    /// Whether the program reserves this queue's slots through the runtime at all.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    #[inline]
    pub fn of(&self, index: u64) -> Option<Origin> {
        let find = |entries| Some(entry(entries, index)).filter(|entry| entry.tag.load(Relaxed) == tag(index));
        let entry = find(&self.near).or_else(|| find(&self.far))?;
        let (thread, range) = (entry.thread.load(Relaxed), RangeKey(entry.range.load(Relaxed)));
        let call = OpenCall { id: entry.call.load(Relaxed), stream: entry.stream.load(Relaxed) };
        Some(Origin { thread: thread & !CHOSEN, range, is_chosen: thread & CHOSEN != 0, call })
    }
}

#[inline(always)]
fn entry(entries: &[Entry], index: u64) -> &Entry {
    &entries[index as usize & (entries.len() - 1)]
}

fn tag(index: u64) -> u32 {
    (index as u32).wrapping_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_kept_until_its_packet_is_handed_over_however_far_ahead_it_was_reserved() {
        const RING: u64 = 4 * NEAR;
        let (origins, mut random) = (Origins::new(RING), fastrand::Rng::with_seed(5));
        let origin = |id| Origin { thread: 7, range: RangeKey(0), is_chosen: true, call: OpenCall { id, stream: 0 } };
        let (mut calls, mut read) = (Vec::new(), 0);
        for call in 1..3000 {
            let written = calls.len() as u64;
            let end = (written + (1 << random.u32(..13))).min(read + 2 * RING);
            origins.reserved(written..end, read, origin(call));
            calls.resize(end as usize, call);
            let handed_over = read..(read + (1 << random.u32(..14))).min(end);
            read = handed_over.end;
            handed_over.for_each(|index| assert_eq!(origins.of(index).unwrap().call.id, calls[index as usize]));
            assert!(origins.of(end).is_none());
        }
    }
}
