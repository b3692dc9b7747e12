//! Memory as one GPU sees it. Every access goes through its page table, and a miss is a page fault.

use crate::Gpu;
use crate::driver::memory::{Memory, Region};
use rcap_simspec::truth::Place;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

/// A type for which any bytes are a value.
///
/// # Safety
/// The type has no padding and no invalid bit patterns.
pub unsafe trait Plain: Copy {}
macro_rules! plain {
    ($($kind:ty),*) => {$(
        // SAFETY: a number.
        unsafe impl Plain for $kind {}
    )*};
}
plain!(u8, u16, u32, u64, i32, i64, f32, f64);
// SAFETY: arrays add no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// One side of a rectangular copy.
#[derive(Clone, Copy)]
pub struct Pitched {
    pub start: u64,
    pub row_bytes: u64,
    pub slice_bytes: u64,
}

/// Borrowing [`Memory`] keeps every mapping alive: freeing needs it exclusively.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    memory: &'a Memory,
    pub gpu: Gpu,
}

macro_rules! atomic_access {
    ($($name:ident: $kind:ty),*) => {$(
        pub fn $name(self, address: u64) -> &'a $kind {
            if !address.is_multiple_of(size_of::<$kind>() as u64) {
                fault!("GPU {} made a misaligned atomic access at {address:#x}", self.gpu.0);
            }
            // SAFETY: mapped for as long as `memory` is borrowed, and aligned.
            unsafe { &*self.exactly(address, size_of::<$kind>()).cast() }
        }
    )*};
}

impl<'a> Space<'a> {
    pub fn new(memory: &'a Memory, gpu: Gpu) -> Self {
        Space { memory, gpu }
    }

    fn region(self, address: u64) -> Region {
        let region = self.memory.region(self.gpu, address);
        region.unwrap_or_else(|| fault!("page fault: GPU {} cannot reach {address:#x}", self.gpu.0))
    }

    pub fn place(self, address: u64) -> Place {
        self.region(address).place
    }

    /// The host address, and how many bytes follow it in the same mapping.
    fn translate(self, address: u64) -> (*mut u8, u64) {
        let region = self.region(address);
        ((region.host_address + (address - region.start)) as *mut u8, region.end - address)
    }

    fn exactly(self, address: u64, bytes: usize) -> *mut u8 {
        let (host, room) = self.translate(address);
        if room < bytes as u64 {
            fault!("page fault: GPU {} ran past the end of a buffer at {:#x}", self.gpu.0, address + room);
        }
        host
    }

    /// Faults unless commands or code may be fetched from `address`. Returns where its mapping starts.
    pub fn executable_base(self, address: u64) -> u64 {
        match self.region(address) {
            Region { start, executable: true, .. } => start,
            _ => fault!("page fault: GPU {} fetched from {address:#x}, which is not executable", self.gpu.0),
        }
    }

    atomic_access!(atomic_u16: AtomicU16, atomic_u32: AtomicU32, atomic_u64: AtomicU64);

    pub fn read<T: Plain>(self, address: u64) -> T {
        // SAFETY: mapped, and any bytes are a `T`.
        unsafe { self.exactly(address, size_of::<T>()).cast::<T>().read_unaligned() }
    }

    pub fn write<T: Plain>(self, address: u64, value: T) {
        // SAFETY: mapped. Writing where the program is reading is the program's race, as with a real GPU.
        unsafe { self.exactly(address, size_of::<T>()).cast::<T>().write_unaligned(value) }
    }

    /// Data that nobody changes meanwhile, such as commands and symbol names.
    pub fn slice<T: Plain>(self, address: u64, count: usize) -> &'a [T] {
        let host = self.exactly(address, count * size_of::<T>()).cast::<T>();
        if !host.is_aligned() {
            fault!("GPU {} read misaligned data at {address:#x}", self.gpu.0);
        }
        // SAFETY: mapped for as long as `memory` is borrowed, aligned, and any bytes are a `T`.
        unsafe { std::slice::from_raw_parts(host, count) }
    }

    /// The bytes at `address`, up to the first zero.
    pub fn c_string(self, address: u64) -> &'a [u8] {
        let rest = self.slice::<u8>(address, self.translate(address).1 as usize);
        std::ffi::CStr::from_bytes_until_nul(rest).map_or(rest, |string| string.to_bytes())
    }

    /// Either range may span adjacent mappings, as virtual-memory pools do.
    pub fn copy(self, to: u64, from: u64, bytes: u64) {
        let mut done = 0;
        while done < bytes {
            let ((target, room), (source, left)) = (self.translate(to + done), self.translate(from + done));
            let now = (bytes - done).min(room).min(left);
            // SAFETY: both are mapped for `now` bytes.
            unsafe { std::ptr::copy(source, target, now as usize) };
            done += now;
        }
    }

    /// Copies a box, whose extents are its width in bytes, its rows and its slices.
    pub fn copy_box(self, to: Pitched, from: Pitched, [width, rows, slices]: [u64; 3]) {
        for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row))) {
            let [to, from] = [to, from].map(|side| side.start + slice * side.slice_bytes + row * side.row_bytes);
            self.copy(to, from, width);
        }
    }

    pub fn fill(self, to: u64, pattern: &[u8], bytes: u64) {
        let mut filled = bytes.min(pattern.len() as u64);
        (0..filled).zip(pattern).for_each(|(offset, &byte)| self.write(to + offset, byte));
        while 0 < filled && filled < bytes {
            self.copy(to + filled, to, filled.min(bytes - filled));
            filled *= 2;
        }
    }
}
