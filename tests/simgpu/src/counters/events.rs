//! The modelled events, each a weighted sum of [`Quantity`]s. Events that are not listed read 0.

use crate::kernels::{Quantity, Quantity::*, Work};
use Spread::*;
use rcap_simspec::Model;

/// How an event's count is divided among the units of its block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// Every unit counts all of it, as with cycles.
    Each,
    /// Within a few percent of equally.
    Shared,
    /// With more variation, and in another pattern, so that ratios differ between units.
    Uneven,
}

/// Weights are never negative, so that a count never falls.
type Terms = &'static [(f64, Quantity)];

pub struct Definition {
    name: &'static str,
    /// In the order of [`Model::ALL`].
    ids: [u32; 4],
    pub spread: Spread,
    terms: Terms,
}

impl Definition {
    pub fn counts_matrix_instructions(&self) -> bool {
        self.name.contains("MFMA")
    }

    pub fn total(&self, work: &Work) -> u64 {
        self.terms.iter().map(|&(weight, quantity)| weight * work[quantity] as f64).sum::<f64>() as u64
    }
}

pub fn find(model: Model, block: &str, id: u32) -> Option<&'static Definition> {
    // The SQC events are counted by the SQ block.
    let block_of =
        |event: &Definition| event.name.split('_').next().map(|name| if name == "SQC" { "SQ" } else { name });
    EVENTS.iter().find(|event| event.ids[model.die() as usize] == id && block_of(event) == Some(block))
}

const fn event(name: &'static str, ids: [u32; 4], spread: Spread, terms: Terms) -> Definition {
    Definition { name, ids, spread, terms }
}

/// The model has no such event.
const NO: u32 = u32::MAX;
const VECTOR: Terms = &[(1.0, Fmas), (1.0, IntegerOps), (1.0, MatrixOps)];
const GLOBAL: Terms = &[(1.0, Loads), (1.0, Stores)];
const ALL: Terms =
    &[(1.0, Fmas), (1.0, IntegerOps), (1.0, MatrixOps), (1.0, ScalarOps), (1.0, Loads), (1.0, Stores), (1.0, LdsOps)];

/// A level, such as `SQ_LEVEL_WAVES`, is given as its integral over cycles.
#[rustfmt::skip]
const EVENTS: &[Definition] = &[
    event("GRBM_COUNT", [0, 0, 0, 0], Each, &[(1.0, Cycles)]),
    event("GRBM_GUI_ACTIVE", [2, 2, 2, 2], Each, &[(1.0, BusyCycles)]),
    event("GRBM_CP_BUSY", [3, 3, NO, NO], Each, &[(1.0, BusyCycles)]),
    event("GRBM_SPI_BUSY", [11, 11, NO, NO], Each, &[(0.97, BusyCycles)]),
    event("GRBM_TA_BUSY", [13, 13, NO, NO], Each, &[(0.8, BusyCycles)]),
    event("GRBM_TC_BUSY", [28, 28, NO, NO], Each, &[(0.8, BusyCycles)]),
    event("CPC_CPC_STAT_BUSY", [25, 25, NO, NO], Each, &[(1.0, BusyCycles)]),
    event("CPF_CPF_STAT_BUSY", [23, 23, NO, NO], Each, &[(1.0, BusyCycles)]),
    event("SPI_CSN_BUSY", [48, 48, NO, NO], Each, &[(0.97, BusyCycles)]),
    event("SPI_CSN_WINDOW_VALID", [47, 47, NO, NO], Each, &[(1.0, BusyCycles)]),
    event("SPI_CSN_NUM_THREADGROUPS", [49, 49, NO, NO], Shared, &[(1.0, Workgroups)]),
    event("SPI_CSN_WAVE", [52, 52, NO, NO], Shared, &[(1.0, Waves)]),
    event("SQ_CYCLES", [2, 2, NO, NO], Each, &[(1.0, Cycles)]),
    event("SQ_BUSY_CYCLES", [3, 3, 3, 3], Each, &[(0.97, BusyCycles)]),
    event("SQ_WAVES", [4, 4, 4, 4], Shared, &[(1.0, Waves)]),
    event("SQ_WAVES_EQ_64", [6, 6, NO, NO], Shared, &[(1.0, Waves)]),
    event("SQ_ITEMS", [14, 14, NO, NO], Shared, &[(1.0, Items)]),
    event("SQ_BUSY_CU_CYCLES", [13, 13, NO, NO], Shared, &[(1.0, BusyCuCycles)]),
    event("SQ_LEVEL_WAVES", [5, 5, NO, NO], Shared, &[(1.0, WaveCycles)]),
    event("SQ_WAVE_CYCLES", [74, 79, NO, NO], Shared, &[(0.25, WaveCycles)]),
    event("SQ_WAVE_CYCLES", [NO, NO, 24, 24], Shared, &[(1.0, WaveCycles)]),
    event("SQ_WAIT_ANY", [85, 90, NO, NO], Shared, &[(0.25, DependencyWaitCycles)]),
    event("SQ_WAIT_ANY", [NO, NO, 35, 27], Shared, &[(1.0, DependencyWaitCycles)]),
    event("SQ_WAIT_INST_ANY", [88, 93, NO, NO], Shared, &[(0.25, IssueWaitCycles)]),
    event("SQ_WAIT_INST_ANY", [NO, NO, 26, 26], Shared, &[(1.0, IssueWaitCycles)]),
    event("SQ_WAIT_INST_LDS", [91, 96, NO, NO], Shared, &[(0.25, LdsWaitCycles)]),
    event("SQ_WAIT_INST_LDS", [NO, NO, 29, NO], Shared, &[(1.0, LdsWaitCycles)]),
    event("SQ_INSTS", [25, 25, NO, NO], Shared, ALL),
    event("SQ_INSTS_WAVE32", [NO, NO, 70, 58], Shared, ALL),
    event("SQ_WAVE32_INSTS", [NO, NO, 82, 70], Shared, ALL),
    event("SQ_ACTIVE_INST_ANY", [96, 101, NO, NO], Shared, ALL),
    event("SQ_INSTS_VALU", [26, 26, 62, 50], Shared, VECTOR),
    event("SQ_INSTS_WAVE32_VALU", [NO, NO, 73, 61], Shared, VECTOR),
    event("SQ_ACTIVE_INST_VALU", [99, 104, NO, NO], Shared, VECTOR),
    event("SQ_THREAD_CYCLES_VALU", [113, 118, NO, NO], Shared, &[(64.0, Fmas), (62.0, IntegerOps), (64.0, MatrixOps)]),
    event("SQ_INSTS_VALU_FMA_F32", [33, 33, NO, NO], Shared, &[(1.0, Fmas)]),
    event("SQ_INSTS_VALU_INT32", [39, 39, NO, NO], Shared, &[(1.0, IntegerOps)]),
    event("SQ_INSTS_MFMA", [52, 56, NO, NO], Shared, &[(1.0, MatrixOps)]),
    event("SQ_INSTS_VALU_MFMA_F16", [43, 43, NO, NO], Shared, &[(1.0, MatrixOps)]),
    event("SQ_INSTS_VALU_MFMA_MOPS_F16", [48, 50, NO, NO], Shared, &[(16.0, MatrixOps)]),
    event("SQ_VALU_MFMA_BUSY_CYCLES", [72, NO, NO, NO], Shared, &[(32.0, MatrixOps)]),
    event("SQ_VALU_MFMA_BUSY_CYCLES", [NO, 77, NO, NO], Shared, &[(16.0, MatrixOps)]),
    event("SQ_INSTS_SALU", [56, 60, 58, 46], Shared, &[(0.5, ScalarOps)]),
    event("SQ_INST_CYCLES_SALU", [112, 117, NO, NO], Shared, &[(0.5, ScalarOps)]),
    event("SQ_INSTS_SMEM", [57, 61, 59, 47], Shared, &[(3.0, Waves)]),
    event("SQ_INSTS_SMEM_NORM", [188, 187, NO, NO], Shared, &[(3.0, Waves)]),
    event("SQ_INST_LEVEL_SMEM", [68, 73, NO, NO], Shared, &[(420.0, Waves)]),
    event("SQ_ACTIVE_INST_SCA", [100, 105, NO, NO], Shared, &[(0.875, ScalarOps)]),
    event("SQ_INSTS_BRANCH", [64, 69, NO, NO], Shared, &[(0.125, ScalarOps)]),
    event("SQ_ACTIVE_INST_MISC", [102, 107, NO, NO], Shared, &[(0.125, ScalarOps)]),
    event("SQ_INSTS_VMEM", [55, 59, NO, NO], Shared, GLOBAL),
    event("SQ_INSTS_FLAT", [58, 62, 56, 44], Shared, GLOBAL),
    event("SQ_ACTIVE_INST_FLAT", [103, 108, NO, NO], Shared, GLOBAL),
    event("SQ_INST_CYCLES_VMEM", [NO, NO, 106, 102], Shared, GLOBAL),
    event("SQ_INSTS_VMEM_RD", [54, 58, NO, NO], Shared, &[(1.0, Loads)]),
    event("SQ_INSTS_VMEM_WR", [53, 57, NO, NO], Shared, &[(1.0, Stores)]),
    event("SQ_INSTS_TEX_LOAD", [NO, NO, 66, 54], Shared, &[(1.0, Loads)]),
    event("SQ_INSTS_TEX_STORE", [NO, NO, 67, 55], Shared, &[(1.0, Stores)]),
    event("SQ_INST_LEVEL_VMEM", [67, 72, NO, NO], Shared, &[(140.0, Loads), (140.0, Stores), (180.0, MemoryReads)]),
    event("SQ_INSTS_LDS", [60, 65, 57, 45], Shared, &[(1.0, LdsOps)]),
    event("SQ_INSTS_WAVE32_LDS", [NO, NO, 72, 60], Shared, &[(1.0, LdsOps)]),
    event("SQ_ACTIVE_INST_LDS", [98, 103, NO, NO], Shared, &[(1.0, LdsOps), (0.25, LdsConflictCycles)]),
    event("SQ_INST_LEVEL_LDS", [69, 74, 88, 75], Shared, &[(64.0, LdsOps), (8.0, LdsConflictCycles)]),
    event("SQ_LDS_BANK_CONFLICT", [121, 126, NO, NO], Shared, &[(1.0, LdsConflictCycles)]),
    event("SQ_LDS_IDX_ACTIVE", [126, 131, NO, NO], Shared, &[(2.0, LdsOps), (1.0, LdsConflictCycles)]),
    event("SQC_LDS_BANK_CONFLICT", [NO, NO, 256, 288], Shared, &[(1.0, LdsConflictCycles)]),
    event("SQC_LDS_IDX_ACTIVE", [NO, NO, 261, 293], Shared, &[(1.0, LdsOps), (1.0, LdsConflictCycles)]),
    event("SQ_IFETCH", [115, 120, NO, NO], Shared, &[(4.0, Waves), (0.2, Fmas)]),
    event("SQ_IFETCH_LEVEL", [116, 121, NO, NO], Shared, &[(100.0, Waves), (4.0, Fmas)]),
    event("SQC_ICACHE_REQ", [270, 270, NO, NO], Shared, &[(4.0, Waves), (0.2, Fmas)]),
    event("SQC_ICACHE_HITS", [271, 271, NO, NO], Shared, &[(3.98, Waves), (0.2, Fmas)]),
    event("SQC_ICACHE_MISSES", [272, 272, NO, NO], Shared, &[(0.02, Waves)]),
    event("SQC_DCACHE_REQ", [290, 290, NO, NO], Shared, &[(3.0, Waves)]),
    event("SQC_DCACHE_HITS", [291, 291, NO, NO], Shared, &[(2.94, Waves)]),
    event("SQC_DCACHE_MISSES", [292, 292, NO, NO], Shared, &[(0.06, Waves)]),
    event("TA_TA_BUSY", [15, 13, 15, 15], Shared, &[(4.0, Loads), (4.0, Stores), (6.0, L2Reads)]),
    event("TA_TOTAL_WAVEFRONTS", [32, 29, NO, NO], Shared, GLOBAL),
    event("TA_FLAT_WAVEFRONTS", [100, 51, NO, NO], Shared, GLOBAL),
    event("TA_FLAT_READ_WAVEFRONTS", [101, 52, NO, NO], Shared, &[(1.0, Loads)]),
    event("TA_FLAT_WRITE_WAVEFRONTS", [102, 53, NO, NO], Shared, &[(1.0, Stores)]),
    event("TA_BUFFER_LOAD_WAVEFRONTS", [NO, NO, 45, 45], Shared, &[(1.0, Loads)]),
    event("TA_BUFFER_STORE_WAVEFRONTS", [NO, NO, 46, 46], Shared, &[(1.0, Stores)]),
    event("TD_TD_BUSY", [1, 1, NO, NO], Shared, &[(4.0, Loads), (4.0, Stores), (6.0, L2Reads)]),
    event("TD_LOAD_WAVEFRONT", [25, 16, NO, NO], Shared, &[(1.0, Loads)]),
    event("TD_STORE_WAVEFRONT", [27, 18, NO, NO], Shared, &[(1.0, Stores)]),
    event("TCP_GATE_EN1", [0, 0, NO, NO], Each, &[(1.0, BusyCycles)]),
    event("TCP_GATE_EN2", [1, 1, NO, NO], Each, &[(0.9, BusyCycles)]),
    event("TCP_TA_TCP_STATE_READ", [27, 25, NO, NO], Shared, GLOBAL),
    event("TCP_TOTAL_ACCESSES", [29, 27, NO, NO], Shared, &[(64.0, Loads), (64.0, Stores)]),
    event("TCP_TOTAL_READ", [30, 28, NO, NO], Shared, &[(64.0, Loads)]),
    event("TCP_TOTAL_WRITE", [32, 30, NO, NO], Shared, &[(64.0, Stores)]),
    event("TCP_TOTAL_CACHE_ACCESSES", [60, 60, NO, NO], Shared, &[(1.0, L1Lookups)]),
    event("TCP_TCC_READ_REQ", [69, 65, NO, NO], Shared, &[(1.0, L2Reads)]),
    event("TCP_TCC_WRITE_REQ", [70, 66, NO, NO], Shared, &[(1.0, L2Writes)]),
    event("TCP_PENDING_STALL_CYCLES", [22, 21, NO, NO], Shared, &[(4.0, MemoryReads)]),
    event("TCA_CYCLE", [1, 1, NO, NO], Each, &[(1.0, Cycles)]),
    event("TCA_BUSY", [2, 2, NO, NO], Each, &[(0.9, BusyCycles)]),
    event("TCC_CYCLE", [1, 1, NO, NO], Each, &[(1.0, Cycles)]),
    event("TCC_BUSY", [2, 2, NO, NO], Shared, &[(1.5, L2Reads), (1.5, L2Writes)]),
    event("TCC_REQ", [3, 3, NO, NO], Uneven, &[(1.0, L2Reads), (1.0, L2Writes)]),
    event("TCC_READ", [12, 12, NO, NO], Uneven, &[(1.0, L2Reads)]),
    event("TCC_WRITE", [13, 13, NO, NO], Uneven, &[(1.0, L2Writes)]),
    event("TCC_HIT", [17, 17, NO, NO], Shared, &[(1.0, L2Hits)]),
    event("TCC_MISS", [19, 19, NO, NO], Uneven, &[(1.0, L2Misses)]),
    event("TCC_WRITEBACK", [22, 22, NO, NO], Uneven, &[(0.5, MemoryWrites)]),
    event("TCC_EA_RDREQ", [38, 38, NO, NO], Uneven, &[(1.0, MemoryReads)]),
    event("TCC_EA_RDREQ_DRAM", [102, 102, NO, NO], Uneven, &[(1.0, MemoryReads)]),
    event("TCC_EA_RDREQ_LEVEL", [44, 44, NO, NO], Uneven, &[(620.0, MemoryReads)]),
    event("TCC_EA_WRREQ", [26, 26, NO, NO], Uneven, &[(1.0, MemoryWrites)]),
    event("TCC_EA_WRREQ_64B", [27, 27, NO, NO], Uneven, &[(1.0, MemoryWrites)]),
    event("TCC_EA_WRREQ_DRAM", [103, 103, NO, NO], Uneven, &[(1.0, MemoryWrites)]),
    event("TCC_EA_WRREQ_LEVEL", [35, 35, NO, NO], Uneven, &[(340.0, MemoryWrites)]),
    event("TCC_BUBBLE", [NO, 56, NO, NO], Uneven, &[(1.0, MemoryReads)]),
    event("GL2C_HIT", [NO, NO, 42, 41], Shared, &[(1.0, L2Hits)]),
    event("GL2C_MISS", [NO, NO, 43, 42], Uneven, &[(1.0, L2Misses)]),
    event("GL2C_MC_RDREQ", [NO, NO, 96, NO], Uneven, &[(1.0, MemoryReads)]),
    event("GL2C_EA_RDREQ_128B", [NO, NO, 102, NO], Uneven, &[(1.0, MemoryReads)]),
    event("GL2C_MC_WRREQ", [NO, NO, 83, NO], Uneven, &[(1.0, MemoryWrites)]),
    event("GL2C_EA_WRREQ_64B", [NO, NO, 85, NO], Uneven, &[(1.0, MemoryWrites)]),
    // Requests of 256 bytes.
    event("GL2C_EA_RDREQ", [NO, NO, NO, 140], Uneven, &[(0.5, MemoryReads)]),
    event("GL2C_EA_WRREQ", [NO, NO, NO, 108], Uneven, &[(0.25, MemoryWrites)]),
];
