//! A ring of records in shared memory, from one process to the recorder.
//!
//! The memory is an anonymous file, so it is private, needs no room in `/dev/shm` and goes with its last user. What the
//! producer has published survives its death. The consumer trusts nothing: the program can scribble on its ring.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{Advice, MapFlags, ProtFlags};

use crate::record::Record;

const HEADER_LEN: usize = 4096;
const MAX_CAPACITY: usize = 64 << 20;

/// The longest record.
pub const MAX_RECORD_LEN: usize = 1 << 20;

/// Fills the end of the ring where the next record would not fit.
const PADDING: u32 = 0;

#[repr(C, align(128))]
struct Position(AtomicU64);

/// What the two ends share beside the records.
#[repr(C)]
pub struct Header {
    written: Position,
    read: Position,
    /// Set by the recorder when it wants no more.
    pub closed: AtomicU64,
    /// When the library stopped recording of its own accord, or 0.
    pub stopped_ns: AtomicU64,
    /// Dispatches that went unrecorded because recording had stopped.
    pub after_stop: AtomicU64,
    /// Dispatches outside the stretch of time that was asked for.
    pub outside_window: AtomicU64,
    /// Dispatches while the program had paused profiling.
    pub paused: AtomicU64,
    /// Vendor packets of unknown formats, which were passed on.
    pub unknown_packets: AtomicU64,
}

/// The mapped memory of a ring.
pub struct Memory {
    base: NonNull<u8>,
    capacity: usize,
}

// SAFETY: the header is atomic, and each stretch of the data belongs to one end at a time.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    fn map(file: impl AsFd, capacity: usize) -> io::Result<Arc<Self>> {
        let (len, access) = (HEADER_LEN + capacity, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: this is a new mapping, of a file that is sealed at this length.
        let base = unsafe {
            let base = rustix::mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, 0)?;
            rustix::mm::madvise(base, len, Advice::LinuxDontFork)?;
            base
        };
        Ok(Arc::new(Self { base: NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?, capacity }))
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the first page holds the header, for which any bits are valid.
        unsafe { self.base.cast().as_ref() }
    }

    /// Maps the pages that the producer will reach next on its first round, from `mapped` on, and returns where they
    /// end. Otherwise each costs the thread that submits a fault.
    pub fn map_ahead(&self, mapped: usize) -> usize {
        const AHEAD: usize = 1 << 20;
        if mapped >= self.capacity {
            return mapped;
        }
        let written = self.header().written.0.load(Ordering::Relaxed).min(self.capacity as u64) as usize;
        let end = (written + AHEAD).next_multiple_of(AHEAD / 4).min(self.capacity);
        if end > mapped {
            // SAFETY: the stretch lies within the mapping, and its content is not touched. Old kernels just refuse.
            let _ = unsafe {
                rustix::mm::madvise(self.data(mapped as u64).cast(), end - mapped, Advice::LinuxPopulateWrite)
            };
        }
        end.max(mapped)
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.capacity - 1)
    }

    fn data(&self, position: u64) -> *mut u8 {
        self.base.as_ptr().wrapping_add(HEADER_LEN + self.offset(position))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), HEADER_LEN + self.capacity) };
    }
}

/// The writing end.
pub struct Producer {
    memory: Arc<Memory>,
    written: u64,
    /// The consumer's position when last looked at. Looking costs a cache miss.
    read: u64,
}

impl Producer {
    /// Makes a ring of `capacity` bytes, a power of two that holds several of the longest records.
    pub fn create(capacity: usize) -> io::Result<(Self, OwnedFd)> {
        let file = rustix::fs::memfd_create("rcap-ring", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, (HEADER_LEN + capacity) as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        Ok((Self { memory: Memory::map(&file, capacity)?, written: 0, read: 0 }, file))
    }

    pub fn memory(&self) -> Arc<Memory> {
        self.memory.clone()
    }

    /// How far the consumer had got at the last [`try_push`](Self::try_push) that found no room.
    pub fn consumed(&self) -> u64 {
        self.read
    }

    /// Publishes a record and the bytes that follow it, unless there is no room or they exceed [`MAX_RECORD_LEN`].
    #[inline]
    pub fn try_push<R: Record>(&mut self, record: &R, rest: &[u8]) -> bool {
        let len = size_of::<R>() + rest.len();
        let stride = 8 + len.next_multiple_of(8);
        let to_end = self.memory.capacity - self.memory.offset(self.written);
        let padding = if stride > to_end { to_end } else { 0 };
        let end = self.written + (padding + stride) as u64;
        if end.wrapping_sub(self.read) > self.memory.capacity as u64 || len > MAX_RECORD_LEN {
            self.read = self.memory.header().read.0.load(Ordering::Acquire);
            if end.wrapping_sub(self.read) > self.memory.capacity as u64 || len > MAX_RECORD_LEN {
                return false;
            }
        }
        // SAFETY: both stretches lie within the ring, are aligned to 8, and have been given back by the consumer.
        unsafe {
            if padding > 0 {
                self.memory.data(self.written).cast::<[u32; 2]>().write([PADDING, padding as u32 - 8]);
            }
            let place = self.memory.data(self.written + padding as u64);
            place.cast::<[u32; 2]>().write([R::KIND, len as u32]);
            place.add(8).cast::<R>().write(*record);
            place.add(8 + size_of::<R>()).copy_from_nonoverlapping(rest.as_ptr(), rest.len());
        }
        self.written = end;
        self.memory.header().written.0.store(end, Ordering::Release);
        true
    }
}

/// The ring's positions or lengths make no sense, so nothing more can be read from it.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The reading end.
pub struct Consumer {
    memory: Arc<Memory>,
    read: u64,
    written: u64,
    /// The current record, copied out so that it cannot change while it is checked and used.
    record: Vec<u64>,
}

impl Consumer {
    pub fn open(file: OwnedFd) -> io::Result<Self> {
        let capacity = (rustix::fs::fstat(&file)?.st_size as usize).wrapping_sub(HEADER_LEN);
        // A file that could shrink would kill us with SIGBUS.
        let sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        if !sealed || !capacity.is_power_of_two() || !(8..=MAX_CAPACITY).contains(&capacity) {
            return Err(io::Error::other("not a ring of records"));
        }
        Ok(Self { memory: Memory::map(&file, capacity)?, read: 0, written: 0, record: vec![0; MAX_RECORD_LEN / 8] })
    }

    pub fn header(&self) -> &Header {
        self.memory.header()
    }

    /// Passes the records published so far to `take`, each with its kind, and returns how many there were.
    /// The bytes are aligned to 8.
    pub fn drain(&mut self, mut take: impl FnMut(u32, &[u8])) -> Result<usize, Corrupt> {
        self.written = self.header().written.0.load(Ordering::Acquire);
        if self.written.wrapping_sub(self.read) > self.memory.capacity as u64 || !self.written.is_multiple_of(8) {
            return Err(Corrupt);
        }
        let (mut count, mut given_back) = (0, self.read);
        while self.read != self.written {
            let place = self.memory.data(self.read);
            // SAFETY: the position is aligned and within the ring.
            let [kind, len] = unsafe { place.cast::<[u32; 2]>().read_volatile() };
            let (len, stride) = (len as usize, 8 + (len as usize).next_multiple_of(8));
            let available =
                (self.memory.capacity - self.memory.offset(self.read)).min((self.written - self.read) as usize);
            if stride > available || (kind != PADDING && len > MAX_RECORD_LEN) {
                return Err(Corrupt);
            }
            if kind != PADDING {
                // SAFETY: the record lies within the ring, and fits the buffer.
                unsafe { place.add(8).copy_to_nonoverlapping(self.record.as_mut_ptr().cast(), len) };
                take(kind, &bytemuck::cast_slice(&self.record)[..len]);
                count += 1;
            }
            self.read += stride as u64;
            if self.read - given_back >= 1 << 16 || self.read == self.written {
                given_back = self.read;
                self.header().read.0.store(given_back, Ordering::Release);
            }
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
    fn a_scribbled_length_or_position_is_refused() {
        let (mut producer, mut consumer) = pair(1024);
        assert!(producer.try_push(&CopyEnd::default(), &[]));
        // SAFETY: this is the first record's length.
        unsafe { producer.memory.data(4).cast::<u32>().write(4000) };
        assert_eq!(consumer.drain(|_, _| panic!("nothing is whole")), Err(Corrupt));

        let (producer, mut consumer) = pair(1024);
        producer.memory.header().written.0.store(1 << 40, Ordering::Release);
        assert_eq!(consumer.drain(|_, _| panic!("nothing is whole")), Err(Corrupt));
    }
}
