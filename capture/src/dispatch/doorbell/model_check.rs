//! Two threads on one intercept queue, under every interleaving that loom can produce.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicU16, AtomicU64};

use super::*;

const SIZE: u64 = 4;
/// Two packets lie before the wrap.
const FIRST: u64 = 2;

/// An intercept queue as ROCr 7.2 serves it. A packet's header is its index plus 2, as 1 marks an empty slot.
struct Model {
    headers: [AtomicU16; SIZE as usize],
    read: AtomicU64,
    write: AtomicU64,
    /// The runtime's own lock, with the batches that it has handed over.
    batches: Mutex<Vec<Vec<u16>>>,
    our_lock: Mutex<()>,
}

impl InterceptRing for Model {
    const SAFE_BATCH: u64 = 2;

    fn size(&self) -> u64 {
        SIZE
    }

    fn read_index(&self) -> u64 {
        self.read.load(Acquire)
    }

    fn write_index(&self) -> u64 {
        self.write.load(Acquire)
    }

    fn header(&self, index: u64) -> u16 {
        self.headers[(index % SIZE) as usize].load(Acquire)
    }

    fn set_header(&self, index: u64, header: u16) {
        // A swap, as loom does not keep plain stores of different threads in one order.
        self.headers[(index % SIZE) as usize].swap(header, SeqCst);
    }
}

impl Model {
    fn new() -> Self {
        Self {
            headers: std::array::from_fn(|_| AtomicU16::new(Packet::INVALID)),
            read: AtomicU64::new(FIRST),
            write: AtomicU64::new(FIRST),
            batches: Mutex::default(),
            our_lock: Mutex::default(),
        }
    }

    fn write_packets(&self, count: u64) {
        let first = self.write.fetch_add(count, SeqCst);
        (first..first + count).rev().for_each(|index| self.set_header(index, index as u16 + 2));
    }

    fn runtime_takes_packets(&self) {
        let mut batches = self.batches.lock().unwrap();
        let first = self.read_index();
        let headers = (first..self.write_index()).map(|index| self.header(index));
        let batch: Vec<_> = headers.take_while(|&header| header != Packet::INVALID).collect();
        let end = first + batch.len() as u64;
        (first..end).for_each(|index| self.set_header(index, Packet::INVALID));
        self.read.store(end, Release);
        batches.push(batch);
    }

    fn ring(&self, takes_lock: bool) {
        ring(self, || takes_lock.then(|| self.our_lock.lock().unwrap()), || self.runtime_takes_packets());
    }

    /// Returns the batches.
    fn check_each_packet_was_taken_once(&self) -> Vec<Vec<u16>> {
        let batches = self.batches.lock().unwrap().clone();
        assert_eq!(batches.concat(), [4, 5, 6, 7], "a packet was lost or repeated");
        assert!((0..SIZE).all(|slot| self.header(slot) == Packet::INVALID), "a stale header was left in the ring");
        batches
    }
}

/// One thread submits a packet, and another three.
fn two_producers(single_takes_lock: bool) {
    loom::model(move || {
        let model = Arc::new(Model::new());
        let other = model.clone();
        let single = loom::thread::spawn(move || {
            other.write_packets(1);
            other.ring(single_takes_lock);
        });
        model.write_packets(3);
        model.ring(true);
        single.join().unwrap();
        model.check_each_packet_was_taken_once();
    });
}

#[test]
fn every_packet_is_taken_once_and_no_slot_keeps_a_header() {
    two_producers(true);
}

#[test]
#[should_panic(expected = "a stale header was left")]
fn a_short_batch_that_skipped_the_lock_would_be_noticed() {
    two_producers(false);
}

#[test]
fn a_long_batch_that_was_written_before_the_ring_is_split_at_the_wrap() {
    loom::model(|| {
        let model = Arc::new(Model::new());
        model.write_packets(SIZE);
        let other = model.clone();
        let second = loom::thread::spawn(move || other.ring(true));
        model.ring(true);
        second.join().unwrap();
        assert_eq!(model.check_each_packet_was_taken_once()[..2], [[4, 5], [6, 7]]);
    });
}
