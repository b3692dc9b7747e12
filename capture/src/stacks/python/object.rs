//! The interpreter's structures in memory.

use std::num::NonZeroUsize;

use rcap_protocol::stacks::MAX_TEXT_BYTES;

use super::layout::{LENGTH, Layout, STRING_STATE};

/// The bits of a string's state.
const COMPACT: u8 = 1 << 5;
const ASCII: u8 = 1 << 6;

/// The address of a structure. Each reading needs it to be alive, and of the kind that is asked for.
#[derive(Clone, Copy)]
pub struct Object(NonZeroUsize);

impl Object {
    pub fn at(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    pub fn address(self) -> usize {
        self.0.get()
    }

    /// # Safety
    /// The structure must have such a field.
    #[inline]
    pub unsafe fn field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: as the caller promises.
        unsafe { ((self.address() + offset) as *const T).read_volatile() }
    }

    /// # Safety
    /// The structure must have such a field.
    #[inline]
    pub unsafe fn pointer(self, offset: usize) -> Option<Self> {
        // SAFETY: as the caller promises.
        Self::at(unsafe { self.field(offset) })
    }

    /// The bytes of a file name that were not UTF-8 become replacement characters.
    ///
    /// # Safety
    /// This must be a `str` object.
    pub unsafe fn decode(self, layout: &Layout) -> String {
        // SAFETY: as the caller promises. An instance of a subclass is not compact, and points to its characters.
        let (bytes, width) = unsafe {
            let state = self.field::<u8>(STRING_STATE);
            let start = match (state & COMPACT != 0, state & ASCII != 0) {
                (true, true) => self.address() + layout.ascii_size,
                (true, false) => self.address() + layout.compact_size,
                (false, _) => self.field(layout.compact_size),
            };
            let width = usize::from(state >> 2 & 7);
            if start == 0 || width == 0 {
                return String::new();
            }
            let length = self.field::<usize>(LENGTH).min(MAX_TEXT_BYTES);
            (std::slice::from_raw_parts(start as *const u8, length * width), width)
        };
        let point = |unit: &[u8]| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        let points = bytes.chunks_exact(width).map(point);
        points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}
