//! The queue settings that device-wide counting needs.

use crate::abi::{AMD_QUEUE_PRIORITY_HIGH, Agent};
use crate::{Hsa, OwnQueue, Packet, Result};

/// Sets the queue's register COMPUTE_PERFCOUNT_ENABLE. It is the same from gfx9 to gfx12.
const ENABLE_COUNTING: [u32; 3] = [0xc001_7600, 0x20b, 1];

/// A vendor packet of the format that jumps to a command stream, and the jump's own header.
const JUMP: [u32; 2] = [1 << 16, 0xc002_3f00];
const DWORDS_AFTER_JUMP: u64 = 10;

impl Hsa {
    /// A packet that makes the shader counters see the waves of the queue that runs it. Any number of queues can.
    ///
    /// aqlprofile makes one only through its first interface, which aborts unless the library has an unversioned name.
    pub fn enable_counting_packet(&self, gpu: Agent, arch: &str) -> Result<Packet> {
        let stream = self.allocate_for_commands(gpu, 4096, false)?;
        // SAFETY: the allocation is ours, aligned to a page, and longer than the stream.
        unsafe { stream.cast::<[u32; 3]>().write(ENABLE_COUNTING) };
        let control = ENABLE_COUNTING.len() as u64 | if arch.starts_with("gfx12") { 0x3080_0000 } else { 0x1080_0000 };
        let jump = u64::from(JUMP[0]) | u64::from(JUMP[1]) << 32;
        Ok(Packet::from_words([
            jump,
            stream as u64 & 0xffff_ffff_ffff,
            control | DWORDS_AFTER_JUMP << 32,
            0,
            0,
            0,
            0,
            0,
        ]))
    }
}

impl OwnQueue {
    /// Lets the queue's packets go ahead of the program's. A refusal only makes them later.
    pub fn raise_priority(&self, hsa: &Hsa) {
        // SAFETY: the queue is ours.
        unsafe { (hsa.api.hsa_amd_queue_set_priority)(self.ring().as_ptr(), AMD_QUEUE_PRIORITY_HIGH) };
    }
}
