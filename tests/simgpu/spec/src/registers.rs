//! Where a GPU's counters are, as learned from the streams that aqlprofile builds.

use serde::{Deserialize, Serialize};

/// Every counter slot of one GPU model. The slots of one block instance are adjacent and in order.
pub type RegisterMap = Vec<CounterRegisters>;

/// The registers of one counter slot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CounterRegisters {
    pub block: String,
    pub block_id: u32,
    /// Set if these registers belong to one instance; otherwise the index register picks the instance.
    pub instance: Option<u32>,
    pub slot: u32,
    /// Whether the index register's unit field means `wgp << 2 | instance`.
    pub per_wgp: bool,
    pub select: u64,
    pub event_mask: u32,
    pub low: u64,
    /// Absent for counters that are 32 bits wide.
    pub high: Option<u64>,
    pub mux: Option<Mux>,
    /// The events that integrate the slot before this one: at low resolution, then at high.
    pub accumulators: [Option<u32>; 2],
}

/// Some blocks share their value registers between slots, and choose the slot by writing another register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mux {
    pub register: u64,
    pub value: u32,
}
