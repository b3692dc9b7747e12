//! A roofline model: from what each work-item does, to how long a launch takes and what the hardware would count.
//! It is meant to give plausible and consistent metrics, not to predict a real GPU.

use crate::device::DispatchPacket;
use rcap_simspec::Model;
use std::ops::{Index, IndexMut};

const LAUNCH_NS: f64 = 4000.0;
const MEMORY_EFFICIENCY: f64 = 0.78;
const ISSUE_EFFICIENCY: f64 = 0.9;
const MEMORY_LATENCY_CYCLES: f64 = 500.0;
const MATRIX_FLOP_PER_INSTRUCTION: f64 = 8192.0;

/// What one work-item does.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Single-precision fused multiply-adds.
    pub fmas: f64,
    pub integer_ops: f64,
    /// Half-precision FLOP on the matrix cores.
    pub matrix_flops: f64,
    /// Four-byte accesses to global memory.
    pub loads: f64,
    pub stores: f64,
    /// The share of loads that stop at each level.
    pub l1_hits: f64,
    pub l2_hits: f64,
    pub lds_accesses: f64,
    /// How many lanes fight for a bank; 1 is no conflict.
    pub lds_ways: f64,
    /// Takes exactly this long, whatever the rest says.
    pub duration_ns: Option<u64>,
}

/// Totals that counters are made of.
#[derive(Clone, Copy)]
pub enum Quantity {
    Kernels,
    Workgroups,
    Waves,
    Items,
    /// Engine cycles that passed, and those with a kernel running. Kept by the counters, not by a launch.
    Cycles,
    BusyCycles,
    BusyCuCycles,
    /// Summed over resident waves, like the three that follow.
    WaveCycles,
    DependencyWaitCycles,
    IssueWaitCycles,
    LdsWaitCycles,
    /// Instructions, counted per wave.
    Fmas,
    IntegerOps,
    MatrixOps,
    ScalarOps,
    Loads,
    Stores,
    LdsOps,
    LdsConflictCycles,
    L1Lookups,
    L2Reads,
    L2Writes,
    L2Hits,
    L2Misses,
    /// Requests for one cache line.
    MemoryReads,
    /// Requests of 64 bytes.
    MemoryWrites,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Work(pub [u64; Quantity::MemoryWrites as usize + 1]);

impl Index<Quantity> for Work {
    type Output = u64;
    fn index(&self, quantity: Quantity) -> &u64 {
        &self.0[quantity as usize]
    }
}

impl IndexMut<Quantity> for Work {
    fn index_mut(&mut self, quantity: Quantity) -> &mut u64 {
        &mut self.0[quantity as usize]
    }
}

impl Cost {
    /// A load, a little arithmetic and a store.
    pub const LIGHT: Cost = Cost {
        fmas: 1.0,
        integer_ops: 4.0,
        matrix_flops: 0.0,
        loads: 1.0,
        stores: 1.0,
        l1_hits: 0.25,
        l2_hits: 0.1,
        lds_accesses: 0.0,
        lds_ways: 1.0,
        duration_ns: None,
    };

    pub fn lasting(duration_ns: u64) -> Cost {
        Cost { duration_ns: Some(duration_ns), ..Cost::LIGHT }
    }

    /// The launch's duration and work.
    pub fn on(&self, model: Model, packet: &DispatchPacket, throttled: bool) -> (u64, Work) {
        let chip = model.chip();
        let [wave_size, line] = [chip.wave_size, chip.line_bytes].map(f64::from);
        let product = |extents: [u32; 3]| extents.iter().map(|&extent| f64::from(extent)).product::<f64>();
        let items = product(packet.grid);
        let groups = product(std::array::from_fn(|axis| packet.grid[axis].div_ceil(packet.workgroup[axis].max(1))));
        let waves = groups * (product(packet.workgroup) / wave_size).ceil();
        let cus = groups.clamp(1.0, chip.cus.into());
        let resident = waves.clamp(1.0, 0.9 * f64::from(chip.cus * chip.simds_per_cu * chip.waves_per_simd));

        let [fmas, integer_ops, loads, stores, lds_ops] =
            [self.fmas, self.integer_ops, self.loads, self.stores, self.lds_accesses].map(|each| each * waves);
        let matrix_ops = self.matrix_flops * items / MATRIX_FLOP_PER_INSTRUCTION;
        let scalar_ops = 8.0 * waves + 0.04 * (fmas + integer_ops + lds_ops);
        let lds_cycles = lds_ops * wave_size / 32.0;
        let lines_loaded = self.loads * items * 4.0 / line;
        let l2_reads = lines_loaded * (1.0 - self.l1_hits);
        let memory_reads = l2_reads * (1.0 - self.l2_hits);
        let writes = self.stores * items * 4.0 / 64.0;

        let ghz = f64::from(chip.engine_mhz) / if throttled { 2000.0 } else { 1000.0 };
        let issue_ns = |cu_cycles: f64| cu_cycles / cus / ISSUE_EFFICIENCY / ghz;
        let vector_ns = issue_ns((fmas + integer_ops) * wave_size / 64.0);
        let matrix_ns = issue_ns(self.matrix_flops * items / f64::from(chip.matrix_rate));
        let lds_ns = issue_ns(lds_cycles * self.lds_ways);
        let bandwidth_ns = (memory_reads * line + writes * 64.0) / f64::from(chip.memory_gbps) / MEMORY_EFFICIENCY;
        // A wave keeps about four loads in flight.
        let latency_ns = loads * (1.0 - self.l1_hits) / 4.0 * MEMORY_LATENCY_CYCLES / resident / ghz;
        let memory_ns = bandwidth_ns.max(latency_ns);
        let modelled_ns = LAUNCH_NS + vector_ns.max(matrix_ns).max(lds_ns).max(memory_ns);
        let duration_ns = self.duration_ns.unwrap_or(modelled_ns as u64);

        let cycles = (duration_ns as f64 - LAUNCH_NS / 2.0).max(duration_ns as f64 / 2.0) * ghz;
        let wave_cycles = resident * cycles;
        let instructions = fmas + integer_ops + matrix_ops + scalar_ops + loads + stores + lds_ops;
        let stalled = (wave_cycles - 4.0 * instructions).max(0.0);
        let dependent = 0.05 + 0.9 * ((LAUNCH_NS + memory_ns.max(lds_ns / 2.0)) / modelled_ns).min(1.0);

        let mut work = Work::default();
        #[rustfmt::skip]
        let totals = {
            use Quantity::*;
            [
                (Kernels, 1.0), (Workgroups, groups), (Waves, waves), (Items, items), (BusyCuCycles, cus * cycles),
                (WaveCycles, wave_cycles), (DependencyWaitCycles, stalled * dependent),
                (IssueWaitCycles, stalled * (1.0 - dependent)),
                (LdsWaitCycles, stalled * (1.0 - dependent) * (lds_ns / modelled_ns)), (Fmas, fmas),
                (IntegerOps, integer_ops), (MatrixOps, matrix_ops), (ScalarOps, scalar_ops), (Loads, loads),
                (Stores, stores), (LdsOps, lds_ops), (LdsConflictCycles, lds_cycles * (self.lds_ways - 1.0)),
                (L1Lookups, lines_loaded + writes), (L2Reads, l2_reads), (L2Writes, writes),
                (L2Hits, l2_reads - memory_reads + writes / 2.0), (L2Misses, memory_reads + writes / 2.0),
                (MemoryReads, memory_reads), (MemoryWrites, writes),
            ]
        };
        totals.into_iter().for_each(|(quantity, total)| work[quantity] = total.ceil() as u64);
        (duration_ns, work)
    }
}
