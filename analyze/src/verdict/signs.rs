//! The evidence on one kernel. What was not measured is `None`, and no rule may take that for zero.

use rcap_format::{Agent, Kernel};

use super::{Judge, LiveCells};
use crate::{Cell, Dispatch, Group};

/// None of these counts look-ups, as `l1_gbps` and `l1_coalescing_pct` do.
pub(super) const METRICS: [&str; 24] = [
    "gpu_active_cycles",
    "SQC_LDS_IDX_ACTIVE",
    "effective_clock_mhz",
    "hbm_estimate_gbps",
    "hbm_read_gbps",
    "peak_hbm_gbps",
    "l2_pct_of_peak",
    "l2_hit_pct",
    "valu_util_pct",
    "valu_issue_pct",
    "mfma_util_pct",
    "valu_active_lanes",
    "lds_util_pct",
    "lds_conflict_pct",
    "lds_conflicts_per_access",
    "wave_dependency_wait_pct",
    "wave_issue_wait_pct",
    "occupancy_estimate_pct",
    "intensity_hbm",
    "gflops",
    // What AMD's tools record in place of counters.
    "VALUBusy",
    "MemUnitBusy",
    "LDSBankConflict",
    "MfmaUtil",
];

/// What the names of collectives contain.
const COLLECTIVES: [&str; 6] = ["nccl", "rccl", "msccl", "rocshmem", "cross_device_reduce", "quickreduce"];

pub(super) struct Traffic {
    pub gbps: f64,
    /// Whether writes were counted too.
    pub complete: bool,
    /// The ceiling in GB/s, and what kind it is.
    pub ceiling: Option<(f64, &'static str)>,
}

impl Traffic {
    pub fn pct(&self) -> Option<f64> {
        Some(100.0 * self.gbps / self.ceiling?.0)
    }
}

/// The load on the units of one kind.
pub(super) struct Spread {
    pub units: &'static str,
    pub counter: String,
    pub busiest: Cell,
    pub peak: f64,
    pub mean: f64,
}

/// Shares are in percent.
pub(super) struct Signs<'a> {
    pub launch: &'a Dispatch,
    pub kernel: &'a Kernel,
    pub is_cdna: bool,
    pub is_collective: bool,
    /// Whether it is one of the HIP runtime's own kernels.
    pub is_runtimes: bool,
    pub counted: bool,
    /// Whether counters read zero that cannot be, which voids them all.
    pub dead: bool,
    pub mean_ns: Option<f64>,
    pub workgroups: Option<f64>,
    pub cus: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub max_clock_mhz: Option<f64>,
    /// Whether shares of cycles were taken over the kernel's duration, because too many cycles were counted.
    pub rescaled: bool,
    pub traffic: Option<Traffic>,
    pub has_infinity_cache: bool,
    pub l2: Option<f64>,
    pub l2_hit: Option<f64>,
    pub memory_unit: Option<f64>,
    pub valu: Option<f64>,
    pub mfma: Option<f64>,
    pub lanes: Option<f64>,
    pub lds: Option<f64>,
    pub lds_conflict: Option<f64>,
    pub lds_conflicts_per_access: Option<f64>,
    pub lds_stall: Option<f64>,
    pub waiting: Option<f64>,
    pub waiting_to_issue: Option<f64>,
    pub occupancy: Option<f64>,
    pub intensity: Option<f64>,
    pub gflops: Option<f64>,
    pub spreads: Vec<Spread>,
    /// The `rcap run` line for a set.
    pub collect: Box<dyn Fn(&str) -> String + 'a>,
}

impl<'a> Signs<'a> {
    pub fn new(judge: &Judge<'a>, group: &Group, launch: &'a Dispatch, live: &LiveCells) -> Self {
        let (dataset, gpu) = (judge.dataset, group.first.gpu);
        let (agent, constants) = (&dataset[gpu].agent, dataset.mended_constants(gpu));
        let raw = |name: &str| group.metrics[judge.metrics.position(name)?].value();
        let dead = ["effective_clock_mhz", "occupancy_estimate_pct"].into_iter().any(|name| raw(name) == Some(0.0));
        let get = |name: &str| raw(name).filter(|_| !dead);

        // Counting starts before a kernel and stops after it. The kernel cannot have had more cycles than the highest
        // clock gives in its duration, so shares of those cycles are still lower bounds.
        let (clock_mhz, max_clock_mhz) = (get("effective_clock_mhz"), constants.get("max_sclk"));
        let excess = clock_mhz.zip(max_clock_mhz).map_or(1.0, |(clock, highest)| (clock / highest).max(1.0));
        let of_cycles = |name: &str| Some(get(name)? * excess);

        let cus = constants.get("cu_per_gpu");
        let ceilings = [
            (agent.ceilings.get("hbm_gbps").copied(), "the measured ceiling"),
            (get("peak_hbm_gbps"), "peak"),
            (cus.and_then(|cus| usual_peak_gbps(agent, cus)), "this model's usual peak"),
        ];
        let ceiling = ceilings.into_iter().find_map(|(gbps, kind)| Some((gbps.filter(|&gbps| gbps > 0.0)?, kind)));
        let both_ways = get("hbm_estimate_gbps");
        let traffic =
            both_ways.or(get("hbm_read_gbps")).map(|gbps| Traffic { gbps, complete: both_ways.is_some(), ceiling });

        // Radeon counts LDS cycles for each pair of compute units; taken over all of them, the share is a lower bound.
        let radeon_lds = || Some(100.0 * of_cycles("SQC_LDS_IDX_ACTIVE")? / (get("gpu_active_cycles")? * cus?));
        let name = dataset.kernel_name(launch.kernel);
        let groups = |axis: usize| f64::from(launch.grid[axis].max(1).div_ceil(launch.workgroup[axis].max(1)));
        Self {
            launch,
            kernel: &dataset[launch.kernel].facts,
            is_cdna: agent.arch.starts_with("gfx9"),
            is_collective: COLLECTIVES.iter().any(|part| name.contains(part)),
            is_runtimes: name.starts_with("__amd_rocclr_"),
            counted: group.counted_dispatches > 0,
            dead,
            mean_ns: group.durations.mean().filter(|&ns| ns > 0.0),
            workgroups: (launch.grid[0] > 0 && launch.workgroup[0] > 0).then(|| (0..3).map(groups).product()),
            cus,
            clock_mhz,
            max_clock_mhz,
            rescaled: excess > 1.1,
            traffic,
            has_infinity_cache: !matches!(agent.arch.as_str(), "" | "gfx900" | "gfx906" | "gfx908" | "gfx90a"),
            l2: get("l2_pct_of_peak"),
            l2_hit: get("l2_hit_pct"),
            memory_unit: get("MemUnitBusy"),
            valu: of_cycles("valu_util_pct").or(of_cycles("valu_issue_pct")).or(get("VALUBusy")),
            mfma: of_cycles("mfma_util_pct").or(get("MfmaUtil")),
            lanes: get("valu_active_lanes"),
            lds: of_cycles("lds_util_pct").or_else(radeon_lds),
            lds_conflict: get("lds_conflict_pct"),
            lds_conflicts_per_access: get("lds_conflicts_per_access"),
            lds_stall: get("LDSBankConflict"),
            waiting: get("wave_dependency_wait_pct"),
            waiting_to_issue: get("wave_issue_wait_pct"),
            occupancy: of_cycles("occupancy_estimate_pct"),
            intensity: get("intensity_hbm"),
            gflops: get("gflops"),
            spreads: spreads(judge, group, live),
            collect: Box::new(move |set| dataset.rcap_command(&format!("--set {set}"))),
        }
    }
}

/// For rocprofv3's files, which do not record the memory clock. A partition's share is not known.
fn usual_peak_gbps(agent: &Agent, cus: f64) -> Option<f64> {
    match (agent.arch.as_str(), cus) {
        ("gfx908", _) => Some(1228.8),
        ("gfx90a", _) => Some(1638.4),
        ("gfx942", 228.0..) => Some(if agent.product.contains("MI325") { 6144.0 } else { 5324.8 }),
        ("gfx950", 256.0..) => Some(8000.0),
        _ => None,
    }
}

fn spreads(judge: &Judge, group: &Group, live: &LiveCells) -> Vec<Spread> {
    let model = judge.dataset.model_of(group.first.gpu);
    let spread = |&(units, metric): &(&super::Units, usize)| {
        // Where a file lacks a cell, its count has been seen to land in another.
        let cells = group.metrics[metric].cells().map(|(cell, value)| Some((cell, value?)));
        let mut cells: Vec<(Cell, f64)> = cells.collect::<Option<_>>()?;
        // A unit that never counts anything was harvested, unless most are like that: then the load is lopsided.
        let is_live = |(cell, _): &(Cell, f64)| live.contains(&(model, metric, *cell));
        if 2 * cells.iter().filter(|cell| is_live(cell)).count() >= cells.len() {
            cells.retain(is_live);
        }
        let &(busiest, peak) = cells.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let mean = cells.iter().map(|(_, value)| value).sum::<f64>() / cells.len() as f64;
        Some(Spread { units: units.name, counter: judge.metrics.list()[metric].name.clone(), busiest, peak, mean })
    };
    judge.loads.iter().filter_map(spread).collect()
}
