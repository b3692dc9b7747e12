//! The shared memory that holds a ring.
//!
//! It is an anonymous file, so it is private, needs no room in `/dev/shm` and goes with its last user.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::process::Resource;

use super::lanes::{LANE_LEN, LANES};
use super::{End, Storage};
use crate::control::Control;

const HEADER_LEN: usize = 4096;
const MAX_CAPACITY: usize = 64 << 20;

/// The lanes follow the records, if there are any. With them, what follows the header is never a power of two long.
const LANES_LEN: usize = LANES * LANE_LEN;

#[repr(C, align(128))]
pub(super) struct Position(pub(super) AtomicU64);

/// What the two ends share beside the records.
#[repr(C)]
pub struct Header {
    positions: [Position; 2],
    pub control: Control,
    /// Vendor packets of unknown formats, which were passed on.
    pub unknown_packets: AtomicU64,
    /// Not 0 once the process has begun to exit, and has sent the work that ended in time.
    pub is_exiting: AtomicU32,
    pub(super) lanes_in_use: AtomicU32,
}

/// The mapped memory of a ring.
pub struct Memory {
    base: NonNull<u8>,
    capacity: usize,
    len: usize,
}

// SAFETY: the header is atomic, and each stretch of the data belongs to one end at a time.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// `capacity` is a power of two.
    pub(super) fn create(capacity: usize, has_lanes: bool) -> io::Result<(Arc<Self>, OwnedFd)> {
        let len = (HEADER_LEN + capacity + if has_lanes { LANES_LEN } else { 0 }) as u64;
        // Past this limit, the kernel would kill the process with SIGXFSZ.
        let limit = rustix::process::getrlimit(Resource::Fsize).current;
        if limit.is_some_and(|limit| limit < len) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = rustix::fs::memfd_create("rcap-ring", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, len)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        Ok((Self::open(&file)?, file))
    }

    pub(super) fn open(file: impl AsFd) -> io::Result<Arc<Self>> {
        let len = rustix::fs::fstat(&file)?.st_size as usize;
        let rest = len.wrapping_sub(HEADER_LEN);
        let capacity = if rest.is_power_of_two() { rest } else { rest.wrapping_sub(LANES_LEN) };
        // A file that could shrink would kill us with SIGBUS.
        let sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        if !sealed || !capacity.is_power_of_two() || !(8..=MAX_CAPACITY).contains(&capacity) {
            return Err(io::Error::other("not a ring of records"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: this is a new mapping, of a file that is sealed at this length.
        let base = unsafe {
            let base = rustix::mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, 0)?;
            rustix::mm::madvise(base, len, Advice::LinuxDontFork)?;
            base
        };
        Ok(Arc::new(Self { base: NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?, capacity, len }))
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the first page holds the header, for which any bits are valid.
        unsafe { self.base.cast().as_ref() }
    }

    /// Maps the pages that the producer will reach next on its first round, from `mapped` on, and returns where they
    /// end. Otherwise each costs the thread that submits a fault.
    pub fn map_ahead(&self, mapped: usize) -> usize {
        const STEP: usize = 64 << 10;
        const MOST_AHEAD: usize = 1 << 20;
        if mapped >= self.capacity {
            return mapped;
        }
        let written =
            self.header().positions[End::Written as usize].0.load(Ordering::Relaxed).min(self.capacity as u64) as usize;
        // A process that has hardly begun to send may never send much.
        let ahead = (16 * written).clamp(STEP, MOST_AHEAD);
        let end = (written + ahead).next_multiple_of(STEP).min(self.capacity);
        if end > mapped {
            populate(self.data(mapped), end - mapped);
        }
        end.max(mapped)
    }

    pub(super) fn data(&self, offset: usize) -> *mut u8 {
        self.base.as_ptr().wrapping_add(HEADER_LEN + offset)
    }

    /// Where a lane begins, if there is one of that index.
    pub(super) fn lane(&self, index: usize) -> Option<*mut u8> {
        let offset = self.capacity + index * LANE_LEN;
        (HEADER_LEN + offset + LANE_LEN <= self.len && offset.is_multiple_of(align_of::<Position>()))
            .then(|| self.data(offset))
    }
}

/// Maps a stretch of pages for writing. Old kernels just refuse.
#[cold]
pub(super) fn populate(start: *mut u8, len: usize) {
    // SAFETY: this changes no memory's content, wherever it points.
    let _ = unsafe { rustix::mm::madvise(start.cast(), len, Advice::LinuxPopulateWrite) };
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}

impl Storage for Arc<Memory> {
    fn capacity(&self) -> usize {
        self.capacity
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
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
    }
}
