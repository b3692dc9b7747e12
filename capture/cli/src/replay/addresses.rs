//! Giving a snapshot's memory the addresses that it had, so that the pointers in it stay good.

use std::ffi::c_void;
use std::ops::Range;

use rcap_format::snapshot::Head;
use rustix::mm::{MapFlags, ProtFlags};

const PAGE: u64 = 4096;

/// Addresses that we hold, empty, so that the runtime and its libraries settle elsewhere.
pub struct Claim(Range<u64>);

/// Claims the pages of all regions but the code object's own. Fails with the first that is taken.
pub fn claim(head: &Head) -> Result<Vec<Claim>, Range<u64>> {
    let regions = head.regions().filter(|region| !head.code.contains(&region.start));
    let pages = regions.map(|region| region.start / PAGE * PAGE..region.end.next_multiple_of(PAGE));
    merged(pages.collect()).into_iter().map(Claim::new).collect()
}

/// Joins the stretches that overlap. Those that only touch stay apart, as the allocations were.
fn merged(mut stretches: Vec<Range<u64>>) -> Vec<Range<u64>> {
    stretches.sort_by_key(|stretch| stretch.start);
    stretches.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    stretches
}

impl Claim {
    fn new(pages: Range<u64>) -> Result<Self, Range<u64>> {
        let (start, len) = (pages.start as *mut c_void, (pages.end - pages.start) as usize);
        // SAFETY: without MAP_FIXED the address is a wish, and nothing that is mapped gets replaced.
        let mapped = unsafe {
            rustix::mm::mmap_anonymous(start, len, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::NORESERVE)
        };
        if mapped == Ok(start) { Ok(Self(pages)) } else { Err(pages) }
    }

    /// Frees the addresses, for the caller to take at once.
    pub fn release(self) -> Range<u64> {
        // SAFETY: the mapping is ours, and empty.
        let _ = unsafe { rustix::mm::munmap(self.0.start as *mut c_void, (self.0.end - self.0.start) as usize) };
        self.0
    }
}

/// The loader chooses where code goes, so the code object's variables and functions do move.
pub struct Move {
    pub from: Range<u64>,
    pub to: u64,
}

impl Move {
    pub fn address(&self, saved: u64) -> u64 {
        if self.from.contains(&saved) { saved - self.from.start + self.to } else { saved }
    }

    /// Relocates the pointers to the code object among bytes that lay at `address`. Any aligned word that holds such an
    /// address is taken for one.
    pub fn pointers(&self, address: u64, bytes: &mut [u8]) {
        let aligned = bytes.get_mut((address.next_multiple_of(8) - address) as usize..).unwrap_or_default();
        for word in aligned.as_chunks_mut().0 {
            *word = self.address(u64::from_le_bytes(*word)).to_le_bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_overlapping_stretches_are_joined() {
        assert_eq!(merged(vec![8..12, 0..4, 4..9, 9..10, 20..21]), [0..4, 4..12, 20..21]);
    }

    #[test]
    fn pointers_into_the_code_object_follow_it() {
        let mut bytes = [&[7; 4][..], &0x1008u64.to_le_bytes(), &0x2000u64.to_le_bytes()].concat();
        Move { from: 0x1000..0x2000, to: 0x9000 }.pointers(4, &mut bytes);
        assert_eq!(bytes, [&[7; 4][..], &0x9008u64.to_le_bytes(), &0x2000u64.to_le_bytes()].concat());
    }
}
