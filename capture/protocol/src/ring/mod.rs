//! A ring of records in shared memory, from one process to the recorder.
//!
//! What the producer has published survives its death. The consumer trusts nothing: the program can scribble on its ring.

mod lanes;
mod memory;
#[cfg(all(test, feature = "model-check"))]
mod model_check;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Release};

use crate::record::Record;
pub use lanes::{LaneWriter, Lanes, Shelf};
pub use memory::{Header, Memory};

/// The longest record.
pub const MAX_RECORD_LEN: usize = 1 << 20;

/// The kind of the filler at the end of the ring, where the next record would not fit.
const PADDING: u32 = 0;

/// Each record begins with its kind and its length.
type Prefix = [u32; 2];
const PREFIX_LEN: usize = size_of::<Prefix>();

/// The two positions of a ring, each a count of bytes that only one side moves.
#[derive(Clone, Copy)]
pub enum End {
    Written,
    Read,
}

/// What a ring lies in: shared memory, or a model checker's stand-in for it.
pub trait Storage {
    /// In bytes, and a power of two.
    fn capacity(&self) -> usize;
    fn position(&self, end: End, ordering: Ordering) -> u64;
    fn set_position(&self, end: End, position: u64, ordering: Ordering);
    /// # Safety
    /// The stretch must lie within the capacity, and be the producer's.
    unsafe fn write(&self, offset: usize, bytes: &[u8]);
    /// # Safety
    /// The stretch must lie within the capacity.
    unsafe fn read(&self, offset: usize, bytes: &mut [u8]);
}

/// The writing end.
pub struct Producer<S = Arc<Memory>> {
    storage: S,
    written: u64,
    /// The consumer's position when last looked at. Looking costs a cache miss.
    read: u64,
    /// Up to here, records can be written without a look or a wrap.
    free_until: u64,
}

impl Producer {
    /// Makes a ring of `capacity` bytes, a power of two that holds several of the longest records.
    pub fn create(capacity: usize) -> io::Result<(Self, OwnedFd)> {
        Memory::create(capacity, false).map(|(memory, file)| (Self::new(memory), file))
    }

    /// The same, with [`Lanes`] beside it.
    pub fn create_with_lanes(capacity: usize) -> io::Result<(Self, OwnedFd)> {
        Memory::create(capacity, true).map(|(memory, file)| (Self::new(memory), file))
    }

    pub fn memory(&self) -> Arc<Memory> {
        self.storage.clone()
    }

    /// The address at which the next record will start, for a cache hint.
    #[inline]
    pub fn next_address(&self) -> *const u8 {
        self.storage.data(self.offset())
    }
}

impl<S: Storage> Producer<S> {
    fn new(storage: S) -> Self {
        Self { storage, written: 0, read: 0, free_until: 0 }
    }

    /// Where in the ring the next record will start, unless it wraps.
    fn offset(&self) -> usize {
        self.written as usize & (self.storage.capacity() - 1)
    }

    /// How far the consumer had got at the last [`try_push`](Self::try_push) that found no room.
    pub fn consumed(&self) -> u64 {
        self.read
    }

    /// The longest record that is sure to fit once the ring has been emptied, wherever it wraps.
    pub fn max_record_len(&self) -> usize {
        MAX_RECORD_LEN.min(self.storage.capacity() / 2 - PREFIX_LEN)
    }

    /// Publishes a record and the bytes that follow it, unless there is no room or they exceed [`MAX_RECORD_LEN`].
    #[inline(always)]
    pub fn try_push<R: Record>(&mut self, record: &R, rest: &[u8]) -> bool {
        self.try_push_bytes(R::KIND, bytemuck::bytes_of(record), rest)
    }

    /// The same for a record whose type is no longer known.
    #[inline(always)]
    pub fn try_push_bytes(&mut self, kind: u32, record: &[u8], rest: &[u8]) -> bool {
        let len = record.len() + rest.len();
        if (len > MAX_RECORD_LEN || self.written + stride(len) as u64 > self.free_until) && !self.make_room(len) {
            return false;
        }
        let (start, end) = (self.offset(), self.written + stride(len) as u64);
        self.written = end;
        // SAFETY: the stretch lies within the ring, and has been given back by the consumer.
        unsafe {
            self.storage.write(start, bytemuck::bytes_of::<Prefix>(&[kind, len as u32]));
            self.storage.write(start + PREFIX_LEN, record);
            self.storage.write(start + PREFIX_LEN + record.len(), rest);
        }
        self.storage.set_position(End::Written, end, Release);
        true
    }

    /// Returns whether a record of this length can be written next, with filler before it if the ring ends too soon.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self, len: usize) -> bool {
        let (capacity, offset, stride) = (self.storage.capacity(), self.offset(), stride(len));
        let padding = if stride > capacity - offset { capacity - offset } else { 0 };
        let end = self.written + (padding + stride) as u64;
        self.read = self.storage.position(End::Read, Acquire);
        if end.wrapping_sub(self.read) > capacity as u64 || len > MAX_RECORD_LEN || stride > capacity {
            return false;
        }
        if padding > 0 {
            let prefix = [PADDING, (padding - PREFIX_LEN) as u32];
            // SAFETY: the stretch lies within the ring, and has been given back by the consumer.
            unsafe { self.storage.write(offset, bytemuck::bytes_of::<Prefix>(&prefix)) };
            self.written += padding as u64;
        }
        self.free_until = end.next_multiple_of(capacity as u64).min(self.read.wrapping_add(capacity as u64));
        true
    }
}

/// The bytes that a record of this length takes in a ring.
#[inline(always)]
const fn stride(len: usize) -> usize {
    PREFIX_LEN + len.next_multiple_of(8)
}

/// The ring's positions or lengths make no sense, so nothing more can be read from it.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The reading end.
pub struct Consumer<S = Arc<Memory>> {
    storage: S,
    read: u64,
    /// The current records, copied out so that they cannot change while they are checked and used.
    block: Vec<u64>,
    is_busy: bool,
    /// Up to here, the pages of the first round are known to exist.
    allocated: usize,
}

/// So many bytes of records are copied out at a time, and the rest of the last one.
const BLOCK_LEN: usize = 8 << 10;

/// A ring is busy if one part in this many of it was found filled.
const BUSY_PART: usize = 16;

impl Consumer {
    pub fn open(file: OwnedFd) -> io::Result<Self> {
        Memory::open(file).map(Self::new)
    }

    pub fn header(&self) -> &Header {
        self.storage.header()
    }

    /// For a quiet moment: allocates more of the pages that the producer has yet to reach, if it has sent enough to be likely
    /// to. They then cost it little to [map](Memory::map_ahead) while it is busy.
    pub fn allocate_ahead(&mut self) {
        const STEP: usize = 1 << 20;
        let (capacity, read) = (self.storage.capacity(), self.read as usize);
        let start = self.allocated.max(read.next_multiple_of(STEP));
        if read >= STEP / 4 && start < capacity && self.header().is_exiting.load(Ordering::Relaxed) == 0 {
            memory::populate(self.storage.data(start), STEP);
            self.allocated = start + STEP;
        }
    }
}

impl<S: Storage> Consumer<S> {
    fn new(storage: S) -> Self {
        let len = (BLOCK_LEN + MAX_RECORD_LEN).min(storage.capacity());
        Self { block: vec![0; len / 8], storage, read: 0, is_busy: false, allocated: 0 }
    }

    /// Whether the last [`drain`](Self::drain) found so much that the next should follow at once. Coming back for less
    /// would take each cache line from the producer while it is still being written.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Passes the records published so far to `take`, each with its kind, and returns how many there were.
    /// The bytes are aligned to 8.
    pub fn drain(&mut self, mut take: impl FnMut(u32, &[u8])) -> Result<usize, Corrupt> {
        let (capacity, written) = (self.storage.capacity(), self.storage.position(End::Written, Acquire));
        if written.wrapping_sub(self.read) > capacity as u64 || !written.is_multiple_of(8) {
            return Err(Corrupt);
        }
        self.is_busy = (written - self.read) as usize >= capacity / BUSY_PART;
        let (block, mut count) = (bytemuck::cast_slice_mut::<u64, u8>(&mut self.block), 0);
        while self.read != written {
            let offset = self.read as usize & (capacity - 1);
            let available = (capacity - offset).min((written - self.read) as usize);
            let (copied, mut next) = (available.min(BLOCK_LEN), 0);
            // SAFETY: what is available lies within the ring.
            unsafe { self.storage.read(offset, &mut block[..copied]) };
            while next < copied {
                let start = next + PREFIX_LEN;
                let [kind, len]: Prefix = bytemuck::pod_read_unaligned(&block[next..start]);
                let len = len as usize;
                next = start + len.next_multiple_of(8);
                if next > available || (kind != PADDING && len > MAX_RECORD_LEN) {
                    return Err(Corrupt);
                }
                if kind != PADDING {
                    if next > copied {
                        // SAFETY: as above.
                        unsafe { self.storage.read(offset + copied, &mut block[copied..next]) };
                    }
                    take(kind, &block[start..start + len]);
                    count += 1;
                }
            }
            self.read += next as u64;
            self.storage.set_position(End::Read, self.read, Release);
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::CopyEnd;

    fn pair(capacity: usize) -> (Producer, Consumer) {
        let (producer, file) = Producer::create(capacity).unwrap();
        (producer, Consumer::open(file).unwrap())
    }

    #[test]
    fn records_of_every_length_survive_wrapping() {
        let (mut producer, mut consumer) = pair(1024);
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for id in 0..2000u64 {
            let (record, rest) = (CopyEnd { id, ..CopyEnd::default() }, vec![id as u8; id as usize % 200]);
            while !producer.try_push(&record, &rest) {
                assert!(consumer.drain(|_, bytes| received.push(bytes.to_vec())).unwrap() > 0);
            }
            sent.push([bytemuck::bytes_of(&record), &rest].concat());
        }
        consumer.drain(|_, bytes| received.push(bytes.to_vec())).unwrap();
        assert_eq!(received, sent);
    }

    #[test]
    fn records_up_to_the_longest_arrive_whole_wherever_they_begin_in_a_block() {
        let (mut producer, mut consumer) = pair(4 * MAX_RECORD_LEN);
        let longest = MAX_RECORD_LEN - size_of::<CopyEnd>();
        for ahead in (BLOCK_LEN - 96..BLOCK_LEN).step_by(7) {
            let sent = [ahead, longest, 0, BLOCK_LEN].map(|len| Vec::from_iter((0..len).map(|at| (at % 251) as u8)));
            assert!(sent.iter().all(|rest| producer.try_push(&CopyEnd::default(), rest)));
            let mut received = Vec::new();
            consumer.drain(|_, bytes| received.push(bytes[size_of::<CopyEnd>()..].to_vec())).unwrap();
            assert!(received == sent && consumer.is_busy());
        }
        assert!(producer.try_push(&CopyEnd::default(), &[]));
        assert_eq!((consumer.drain(|_, _| {}), consumer.is_busy()), (Ok(1), false));
    }

    #[test]
    fn a_scribbled_length_or_position_is_refused() {
        let (mut producer, mut consumer) = pair(1024);
        assert!(producer.try_push(&CopyEnd::default(), &[]));
        // SAFETY: this is the first record's length.
        unsafe { producer.storage.write(4, &4000u32.to_ne_bytes()) };
        assert_eq!(consumer.drain(|_, _| panic!("nothing is whole")), Err(Corrupt));

        let (producer, mut consumer) = pair(1024);
        producer.storage.set_position(End::Written, 1 << 40, Release);
        assert_eq!(consumer.drain(|_, _| panic!("nothing is whole")), Err(Corrupt));
    }
}
