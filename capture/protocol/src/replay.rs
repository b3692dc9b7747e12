//! What kernel replay and snapshots send.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The most bytes in one piece of a snapshot.
pub const PIECE_LEN: usize = 256 << 10;

/// Amounts of memory, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReplayTraffic {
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
