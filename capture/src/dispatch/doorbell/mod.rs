//! Works round a fault of ROCr 7.2: when the packets under one ring of a doorbell wrap round the end of an intercept
//! queue, it copies them to a buffer of 256 without looking at their number. We ring twice instead, and hide the
//! packets after the wrap from the first. ROCr 6.3 hands over one packet at a time, and ROCm 10's buffer is as large as
//! the queue, so this can go when 7.x is no longer supported.

#[cfg(all(test, feature = "model-check"))]
mod model_check;

use std::sync::atomic::Ordering::{Acquire, Release};

use hsa_sys::{Packet, QueueRing};

/// The ring that the program writes to, or a model checker's stand-in for it.
pub trait InterceptRing {
    /// The most packets that the runtime can take across the wrap.
    const SAFE_BATCH: u64;
    fn size(&self) -> u64;
    fn read_index(&self) -> u64;
    fn write_index(&self) -> u64;
    fn header(&self, index: u64) -> u16;
    fn set_header(&self, index: u64, header: u16);
}

impl InterceptRing for QueueRing {
    const SAFE_BATCH: u64 = 256;

    fn size(&self) -> u64 {
        self.size()
    }

    fn read_index(&self) -> u64 {
        self.read_index()
    }

    fn write_index(&self) -> u64 {
        self.write_index()
    }

    fn header(&self, index: u64) -> u16 {
        self.header(index).load(Acquire)
    }

    fn set_header(&self, index: u64, header: u16) {
        self.header(index).store(header, Release);
    }
}

/// Calls `store` as often as the ring needs, under the lock that `exclude_others` takes.
///
/// Short batches take the lock too: a ring under way could consume the very packet that another thread is hiding, whose
/// header would then be put back into an empty slot.
#[inline]
pub fn ring<R: InterceptRing, Guard>(ring: &R, exclude_others: impl FnOnce() -> Guard, store: impl Fn()) {
    let _alone = exclude_others();
    if ring.write_index().saturating_sub(ring.read_index()) <= R::SAFE_BATCH {
        return store();
    }
    let wrap = ring.read_index().next_multiple_of(ring.size());
    let hidden = ring.header(wrap);
    if wrap == ring.read_index() || wrap >= ring.write_index() || hidden & 0xff == Packet::INVALID {
        return store();
    }
    ring.set_header(wrap, Packet::INVALID);
    store();
    ring.set_header(wrap, hidden);
    // If it stopped short, an earlier packet is still being written, and its writer will ring.
    if ring.read_index() == wrap {
        store();
    }
}
