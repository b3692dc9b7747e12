//! The argument of `hsa_amd_queue_create`, with which HIP makes all its queues from ROCm 10 on.

use std::ffi::c_void;

use crate::Packet;
use crate::abi::{self, Queue, QueueErrorCallback};

const QUEUE_CREATE_DESC_VERSION: u16 = 1;
const QUEUE_ENGINE_COMPUTE: u8 = 0;
/// The flags that put the ring, and the queue's descriptor, into device memory.
const KNOWN_FLAGS: u16 = 3;

/// `hsa_amd_queue_create_desc_t`, with the parameters of a compute queue in its union.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    pub flags: u16,
    pub engine: u8,
    reserved_header: [u8; 3],
    pub ring_bytes: u32,
    pub priority: u32,
    pub on_error: QueueErrorCallback,
    pub error_data: *mut c_void,
    /// The result, or null after a failure.
    pub queue: *mut Queue,
    pub cu_mask: *const u32,
    pub kind: u32,
    pub private_segment_size: u32,
    pub cu_mask_bits: u32,
    reserved: [u32; 9],
}

const _: () = assert!(size_of::<QueueDescriptor>() == 96);

impl QueueDescriptor {
    /// An ordinary compute queue with room for this many packets, as HIP asks for one.
    pub fn compute(packets: u32) -> Self {
        Self {
            version: QUEUE_CREATE_DESC_VERSION,
            flags: 0,
            engine: QUEUE_ENGINE_COMPUTE,
            reserved_header: [0; 3],
            ring_bytes: packets.saturating_mul(size_of::<Packet>() as u32),
            priority: abi::AMD_QUEUE_PRIORITY_NORMAL,
            on_error: None,
            error_data: std::ptr::null_mut(),
            queue: std::ptr::null_mut(),
            cu_mask: std::ptr::null(),
            kind: abi::QUEUE_TYPE_MULTI,
            private_segment_size: u32::MAX,
            cu_mask_bits: 0,
            reserved: [0; 9],
        }
    }

    /// Whether it has the layout that we know. Another version may have another size.
    pub fn has_known_version(&self) -> bool {
        self.version == QUEUE_CREATE_DESC_VERSION
    }

    /// Whether it validly asks for a compute queue, and for nothing that the older calls cannot give.
    pub fn is_plain_compute(&self) -> bool {
        self.has_known_version()
            && self.engine == QUEUE_ENGINE_COMPUTE
            && self.flags & !KNOWN_FLAGS == 0
            && (self.reserved_header, self.reserved) == ([0; 3], [0; 9])
            && self.ring_bytes.is_power_of_two()
            && self.packets() > 0
            && self.priority <= abi::AMD_QUEUE_PRIORITY_HIGH
            && self.kind <= abi::QUEUE_TYPE_COOPERATIVE
            && self.cu_mask_bits.is_multiple_of(32)
            && (self.cu_mask_bits == 0 || !self.cu_mask.is_null())
    }

    pub fn packets(&self) -> u32 {
        self.ring_bytes / size_of::<Packet>() as u32
    }
}
