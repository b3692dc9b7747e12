//! Lanes: small rings beside the main one, each of which a single thread fills with its calls, without a lock.
//!
//! A lane also shows the calls that its thread is in, so that those outlive a kill.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, compiler_fence, fence};

use super::memory::{Memory, Position};
use super::{Consumer, Corrupt, End, Producer, Storage};
use crate::record::{Call, Record};

/// Further threads share the main ring.
pub(super) const LANES: usize = 32;

/// Holds the calls of a thread that launches as fast as HIP can, for as long as the recorder sleeps.
const CAPACITY: usize = 1 << 20;

const HEADER_LEN: usize = 4096;
pub(super) const LANE_LEN: usize = HEADER_LEN + CAPACITY;

const CALL_WORDS: usize = size_of::<Call>() / 8;

/// A place in a lane for a call that has not been sent.
#[derive(Clone, Copy)]
pub enum Shelf {
    /// The call that the thread is in, and one that was made inside it.
    Outer,
    Inner,
    /// A run of polls, which may go on.
    Polls,
}

#[repr(C)]
struct Header {
    positions: [Position; 2],
    /// The first word of a call is its id, which is 0 on an empty shelf.
    shelves: [[AtomicU64; CALL_WORDS]; 3],
}

const _: () = assert!(size_of::<Header>() <= HEADER_LEN && std::mem::offset_of!(Call, id) == 0);

pub struct Lane {
    base: *mut u8,
    /// Keeps `base` mapped.
    _memory: Arc<Memory>,
}

// SAFETY: the header is atomic, and each stretch of the data belongs to one end at a time.
unsafe impl Send for Lane {}

impl Lane {
    fn new(memory: &Arc<Memory>, index: usize) -> Option<Self> {
        Some(Self { base: memory.lane(index)?, _memory: memory.clone() })
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the lane begins with its header, for which any bits are valid.
        unsafe { &*self.base.cast() }
    }

    #[inline]
    fn data(&self, offset: usize) -> *mut u8 {
        self.base.wrapping_add(HEADER_LEN + offset)
    }
}

impl Storage for Lane {
    #[inline]
    fn capacity(&self) -> usize {
        CAPACITY
    }

    #[inline]
    fn position(&self, end: End, ordering: Ordering) -> u64 {
        self.header().positions[end as usize].0.load(ordering)
    }

    #[inline]
    fn set_position(&self, end: End, position: u64, ordering: Ordering) {
        self.header().positions[end as usize].0.store(position, ordering);
    }

    #[inline]
    unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: as the caller promises.
        unsafe { self.data(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    #[inline]
    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: as the caller promises.
        unsafe { self.data(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        // What was copied must not be read again from memory that the program can change.
        compiler_fence(Ordering::SeqCst);
    }
}

/// The writing end of a lane.
pub struct LaneWriter {
    producer: Producer<Lane>,
    /// The position at which more pages are to be mapped.
    mapped_until: u64,
}

/// On the first round, pages are mapped in steps of this size, which costs far less than a fault for each.
const MAPPING_STEP: usize = 64 << 10;

impl LaneWriter {
    /// Opens a lane that nobody has had yet, if one is left.
    pub fn open(memory: &Arc<Memory>) -> Option<Self> {
        let next = |used: u32| ((used as usize) < LANES).then_some(used + 1);
        let index = memory.header().lanes_in_use.fetch_update(Relaxed, Relaxed, next).ok()?;
        Some(Self { producer: Producer::new(Lane::new(memory, index as usize)?), mapped_until: MAPPING_STEP as u64 })
    }

    /// Whether there is room for a call that is known without a look at the reader, and mapped.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        let Producer { written, free_until, .. } = self.producer;
        written < self.mapped_until && written + super::stride(size_of::<Call>()) as u64 <= free_until
    }

    /// Publishes a call, unless there is no room.
    #[inline(always)]
    pub fn try_push(&mut self, call: &Call) -> bool {
        if self.producer.written >= self.mapped_until {
            self.map_next_step();
        }
        self.producer.try_push(call, &[])
    }

    #[cold]
    #[inline(never)]
    fn map_next_step(&mut self) {
        let start = self.mapped_until as usize;
        super::memory::populate(self.producer.storage.data(start), MAPPING_STEP);
        self.mapped_until = if start + MAPPING_STEP < CAPACITY { (start + MAPPING_STEP) as u64 } else { u64::MAX };
    }

    /// The address at which the next call will start, for a cache hint.
    #[inline]
    pub fn next_address(&self) -> *const u8 {
        self.producer.storage.data(self.producer.offset())
    }

    #[inline(always)]
    pub fn shelve(&self, shelf: Shelf, call: &Call) {
        let (place, words) =
            (&self.producer.storage.header().shelves[shelf as usize], bytemuck::cast::<Call, [u64; CALL_WORDS]>(*call));
        place[1..].iter().zip(&words[1..]).for_each(|(place, &word)| place.store(word, Relaxed));
        place[0].store(words[0], Release);
    }

    /// Clears a shelf, and gives what it held.
    #[inline(always)]
    pub fn unshelve(&self, shelf: Shelf) -> Call {
        let place = &self.producer.storage.header().shelves[shelf as usize];
        // SAFETY: only this end writes to a shelf, and any bits are a valid call.
        let call = unsafe { place.as_ptr().cast::<Call>().read() };
        self.clear(shelf);
        call
    }

    #[inline]
    pub fn clear(&self, shelf: Shelf) {
        self.producer.storage.header().shelves[shelf as usize][0].store(0, Relaxed);
        fence(Release);
    }
}

/// The reading ends of a ring's lanes.
pub struct Lanes {
    memory: Arc<Memory>,
    readers: Vec<Consumer<Lane>>,
}

impl Lanes {
    pub fn beside(ring: &Consumer) -> Self {
        Self { memory: ring.storage.clone(), readers: Vec::new() }
    }

    /// Appends the calls published so far. Whatever they refer to is in the main ring by then.
    pub fn drain(&mut self, calls: &mut Vec<Call>) -> Result<(), Corrupt> {
        let in_use = (self.memory.header().lanes_in_use.load(Relaxed) as usize).min(LANES);
        let opened = (self.readers.len()..in_use).map_while(|index| Lane::new(&self.memory, index));
        self.readers.extend(opened.map(Consumer::new));
        let mut is_whole = true;
        for reader in &mut self.readers {
            reader.drain(|kind, bytes| match bytemuck::try_from_bytes(bytes) {
                Ok(&call) if kind == Call::KIND => calls.push(call),
                _ => is_whole = false,
            })?;
        }
        if is_whole { Ok(()) } else { Err(Corrupt) }
    }

    /// Whether any lane [is busy](Consumer::is_busy).
    pub fn is_busy(&self) -> bool {
        self.readers.iter().any(Consumer::is_busy)
    }

    /// The calls that have begun and not been published.
    pub fn shelved(&self) -> impl Iterator<Item = Call> {
        self.readers.iter().flat_map(|reader| &reader.storage.header().shelves).filter_map(|place| {
            let words = place.each_ref().map(|word| word.load(Acquire));
            (words[0] != 0 && place[0].load(Relaxed) == words[0]).then(|| bytemuck::cast(words))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(has_lanes: bool) -> (Arc<Memory>, Lanes) {
        let (producer, file) =
            if has_lanes { Producer::create_with_lanes(1024) } else { Producer::create(1024) }.unwrap();
        (producer.memory(), Lanes::beside(&Consumer::open(file).unwrap()))
    }

    #[test]
    fn every_lane_delivers_its_calls_in_order_round_after_round() {
        let (memory, mut lanes) = pair(true);
        let mut writers: Vec<_> = std::iter::from_fn(|| LaneWriter::open(&memory)).collect();
        assert_eq!(writers.len(), LANES);
        let (count, mut received) = (3 * CAPACITY as u64 / 64, Vec::new());
        for id in 1..=count {
            for thread in [0, LANES - 1] {
                while !writers[thread].try_push(&Call { id, thread: thread as u32, ..Call::default() }) {
                    lanes.drain(&mut received).unwrap();
                }
            }
        }
        lanes.drain(&mut received).unwrap();
        for thread in [0, LANES as u32 - 1] {
            assert!(received.iter().filter(|call| call.thread == thread).map(|call| call.id).eq(1..=count));
        }
    }

    #[test]
    fn a_shelved_call_is_seen_until_it_is_cleared() {
        let (memory, mut lanes) = pair(true);
        let (writer, call) = (LaneWriter::open(&memory).unwrap(), Call { id: 7, start_ns: 5, ..Call::default() });
        writer.shelve(Shelf::Inner, &call);
        lanes.drain(&mut Vec::new()).unwrap();
        assert_eq!(lanes.shelved().collect::<Vec<_>>(), [call]);
        writer.clear(Shelf::Inner);
        assert_eq!(lanes.shelved().count(), 0);
    }

    #[test]
    fn a_ring_without_lanes_has_none_whatever_its_header_says() {
        let (memory, mut lanes) = pair(false);
        assert!(LaneWriter::open(&memory).is_none());
        memory.header().lanes_in_use.store(u32::MAX, Relaxed);
        assert_eq!(lanes.drain(&mut Vec::new()), Ok(()));
    }
}
