//! The argument of `hsa_amd_memory_async_batch_copy`.

use crate::abi::{Agent, SignalHandle};

const MEMORY_COPY_OP_VERSION: u16 = 1;
const MEMORY_COPY_OP_LINEAR_BROADCAST: u16 = 1;
const MEMORY_COPY_OP_LINEAR_SWAP: u16 = 2;
/// The last of the kinds that we know.
const MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST: u16 = 5;

/// `hsa_amd_memory_copy_op_t`.
#[repr(C)]
pub struct CopyOperation {
    pub version: u16,
    pub kind: u16,
    /// The length of the lists, or 0 for a single copy.
    pub entries: u16,
    traffic_class: u16,
    pub completion_signal: SignalHandle,
    source: u64,
    pub from: Agent,
    /// An agent, or the address of a list of them.
    pub to: u64,
    target: u64,
    /// A size, or the address of a list of them. A broadcast has one for all its entries.
    pub bytes: u64,
    /// The size of the second buffer of a single swap.
    pub bytes_back: u64,
    conditions: [u64; 8],
}

const _: () = assert!(size_of::<CopyOperation>() == 128);

/// One transfer of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyEntry {
    pub from: Agent,
    pub to: Agent,
    pub bytes: u64,
}

impl CopyOperation {
    /// Whether its version and kind are ones that we can read. Another version may have another size.
    pub fn is_known(&self) -> bool {
        self.version == MEMORY_COPY_OP_VERSION && self.kind <= MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST
    }

    /// What it transfers. A swap is a transfer in each direction.
    ///
    /// # Safety
    /// It must be [known](Self::is_known), and the runtime must have accepted it.
    pub unsafe fn transfers(&self) -> Vec<CopyEntry> {
        let mut transfers = Vec::new();
        let mut add = |to, bytes, bytes_back| {
            transfers.push(CopyEntry { from: self.from, to, bytes });
            if self.kind == MEMORY_COPY_OP_LINEAR_SWAP {
                transfers.push(CopyEntry { from: to, to: self.from, bytes: bytes_back });
            }
        };
        if self.entries == 0 {
            add(Agent(self.to), self.bytes, self.bytes_back);
        }
        for index in 0..usize::from(self.entries) {
            // SAFETY: the runtime has read the same lists.
            unsafe {
                let is_broadcast = self.kind == MEMORY_COPY_OP_LINEAR_BROADCAST;
                let bytes = if is_broadcast { self.bytes } else { (self.bytes as *const u64).add(index).read() };
                add((self.to as *const Agent).add(index).read(), bytes, bytes);
            }
        }
        transfers
    }
}
