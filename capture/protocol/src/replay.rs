//! What kernel replay and snapshots send.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::record::Obstacle;

/// The most bytes in one piece of a snapshot.
pub const PIECE_LEN: usize = 256 << 10;

/// Amounts of memory, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReplayTally {
    pub saved_on_device: u64,
    pub saved_on_host: u64,
    pub compared: u64,
    pub restored: u64,
    /// How many times memory was put back.
    pub restores: u64,
}

/// A dispatch that is being saved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SnapshotHead {
    pub dispatch: u64,
    pub node: u32,
    pub symbol: String,
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub dimensions: u16,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub arguments: Vec<u8>,
    /// Where its code object was loaded.
    pub code: Range<u64>,
    /// The memory that it could reach, each with whether it was the host's.
    pub regions: Vec<(Range<u64>, bool)>,
}

impl Obstacle {
    /// Completes "because …".
    pub fn words(self) -> &'static str {
        match self {
            Self::SharedWithProcess => "the program shares GPU memory with another process or interface",
            Self::SharedWithGpu => "the program shares memory between this GPU and another",
            Self::UnifiedMemory => "the program uses unified memory (SVM or XNACK), whose extent cannot be known",
            Self::Collectives => "the program runs collective kernels on this GPU",
            Self::CopyInFlight => "a memory copy was still in flight",
            Self::NoRoom => "there is not enough free memory to save the program's",
            Self::HostMemoryChanged => {
                "pinned or managed host memory changed while it ran (--restore-host-memory puts that back too)"
            }
            Self::TimedOut => "it, or a dispatch waiting for it, passed the hold time-out",
            Self::RuntimeFailed => "the runtime failed to copy memory",
            Self::Cooperative => "it is a cooperative launch",
            Self::UnknownCode => "its code object was not seen being loaded",
        }
    }
}
