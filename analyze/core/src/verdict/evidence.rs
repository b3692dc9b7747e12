//! The evidence on one kernel. What was not measured is `None`, and no rule may take that for zero.

use rcap_expr::Architecture;
use rcap_format::Kernel;

use super::{Classifier, LiveCells, UnitKind};
use crate::group::Group;
use crate::message::Code;
use crate::metrics::{Cell, rcap_command};
use crate::view::Dispatch;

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
pub(super) struct UnitLoad {
    pub units: UnitKind,
    pub counter: String,
    pub busiest: Cell,
    pub peak: f64,
    pub mean: f64,
}

/// Shares are in percent.
pub(super) struct KernelEvidence<'a> {
    pub launch: &'a Dispatch,
    pub resources: &'a Kernel,
    pub architecture: &'static Architecture,
    pub is_collective: bool,
    /// Whether it is one of the HIP runtime's own kernels.
    pub is_runtime_kernel: bool,
    pub counted: bool,
    /// Whether counters read zero that cannot be, which explains why figures are missing.
    pub has_impossible_zeros: bool,
    /// Whether timestamps did not fit their counters, which does too.
    pub has_misfit_timestamps: bool,
    pub mean_ns: Option<f64>,
    pub workgroups: Option<f64>,
    pub cus: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub max_clock_mhz: Option<f64>,
    /// Whether shares of cycles were taken over the kernel's duration, because too many cycles were counted.
    pub rescaled: bool,
    pub traffic: Option<Traffic>,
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
    pub unit_loads: Vec<UnitLoad>,
    /// The `rcap run` line for a set.
    pub collect: Box<dyn Fn(&str) -> String + 'a>,
}

impl<'a> KernelEvidence<'a> {
    pub fn new(classifier: &Classifier<'a>, group: &Group, launch: &'a Dispatch, live: &LiveCells) -> Self {
        let (scan, gpu) = (classifier.metrics.scan(), group.first.gpu);
        let architecture = Architecture::of(&scan[gpu].agent.arch);
        let constants = scan.constants(gpu);
        let raw = |name: &str| group.metrics[classifier.metrics.position(name)?].value();
        let has_impossible_zeros =
            ["effective_clock_mhz", "occupancy_estimate_pct"].into_iter().any(|name| raw(name) == Some(0.0));
        let get = |name: &str| if has_impossible_zeros { None } else { raw(name) };

        let (clock_mhz, max_clock_mhz) = (get("effective_clock_mhz"), constants.get("max_sclk"));
        let excess = clock_mhz.zip(max_clock_mhz).map_or(1.0, |(clock, highest)| clock / highest);

        let cus = constants.get("cu_per_gpu");
        // On a GPU whose peak has no formula, the user can still give it.
        let ceiling = get("hbm_ceiling_gbps").or(get("peak_hbm_gbps")).filter(|&gbps| gbps > 0.0);
        let ceiling = ceiling.map(|gbps| (gbps, scan.memory_ceiling(gpu).name()));
        let both_ways = get("hbm_estimate_gbps");
        let traffic =
            both_ways.or(get("hbm_read_gbps")).map(|gbps| Traffic { gbps, complete: both_ways.is_some(), ceiling });

        // Radeon counts LDS cycles for each pair of compute units; taken over all of them, the share is a lower bound.
        let radeon_lds = || Some(100.0 * get("SQC_LDS_IDX_ACTIVE")? / (get("kernel_cycles")? * cus?));
        let is_counted = group.counted_dispatches > 0;
        let name = scan.kernel_name(launch.kernel);
        let groups = |axis: usize| f64::from(launch.grid[axis].max(1).div_ceil(launch.workgroup[axis].max(1)));
        let has_rates = clock_mhz.is_some() || traffic.is_some();
        let is_mistimed = is_counted && !has_rates && scan.log().has(Code::TimestampsDoNotFit);
        Self {
            launch,
            resources: &scan[launch.kernel].metadata,
            architecture,
            is_collective: scan.is_collective(launch.process, launch.kernel),
            is_runtime_kernel: name.starts_with("__amd_rocclr_"),
            counted: is_counted,
            has_impossible_zeros: has_impossible_zeros || is_counted && scan.log().has(Code::ZeroCounters),
            has_misfit_timestamps: is_mistimed,
            mean_ns: group.durations.mean().filter(|&ns| ns > 0.0 && !is_mistimed),
            workgroups: (launch.grid[0] > 0 && launch.workgroup[0] > 0).then(|| (0..3).map(groups).product()),
            cus,
            clock_mhz,
            max_clock_mhz,
            rescaled: excess > architecture.clock_tolerance && !scan.options().as_recorded,
            traffic,
            l2: get("l2_pct_of_peak"),
            l2_hit: get("l2_hit_pct"),
            memory_unit: get("MemUnitBusy"),
            valu: get("valu_util_pct").or(get("valu_issue_pct")).or(get("VALUBusy")),
            mfma: get("mfma_util_pct").or(get("MfmaUtil")),
            lanes: get("valu_active_lanes"),
            lds: get("lds_util_pct").or_else(radeon_lds),
            lds_conflict: get("lds_conflict_pct"),
            lds_conflicts_per_access: get("lds_conflicts_per_access"),
            lds_stall: get("LDSBankConflict"),
            waiting: get("wave_dependency_wait_pct"),
            waiting_to_issue: get("wave_issue_wait_pct"),
            occupancy: get("occupancy_estimate_pct"),
            intensity: get("intensity_hbm"),
            gflops: get("gflops"),
            unit_loads: unit_loads(classifier, group, live),
            collect: Box::new(move |set| rcap_command(scan, &format!("--set {set}"))),
        }
    }
}

fn unit_loads(classifier: &Classifier, group: &Group, live: &LiveCells) -> Vec<UnitLoad> {
    let model = classifier.metrics.scan().model_of(group.first.gpu);
    let load = |&(units, metric): &(UnitKind, usize)| {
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
        Some(UnitLoad { units, counter: classifier.metrics.list()[metric].name.clone(), busiest, peak, mean })
    };
    classifier.loads.iter().filter_map(load).collect()
}
