//! The evidence on one kernel. What was not measured is `None`, and no rule may take that for zero.

use rcap_expr::Architecture;
use rcap_format::{Kernel, KernelId, Launch};

use super::units::UnitLoad;
use crate::group::{Group, Shape};
use crate::message::Code;
use crate::metrics::{Metrics, rcap_command};
use crate::occupancy::{Occupancy, Tail, Unit, Usage};
use crate::text::{count, counted};
use crate::view::{Dispatch, Scan};

/// Who wrote a kernel, and so what its user can change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    User,
    /// It is one of the HIP runtime's copies or fills.
    Runtime,
    /// It is a collective.
    CommunicationLibrary,
    /// It is one of the GEMMs that rocBLAS and hipBLASLt choose from.
    BlasLibrary,
}

/// How many workgroups the launches have.
#[derive(Clone, Copy)]
pub(super) struct Workgroups {
    pub fewest: u64,
    pub most: u64,
}

/// Shares are in percent.
pub(super) struct KernelEvidence<'a> {
    pub scan: &'a Scan,
    pub metrics: &'a Metrics<'a>,
    pub group: &'a Group,
    /// A launch of the shape that took the most time.
    pub launch: &'a Dispatch,
    pub is_one_shape: bool,
    pub resources: &'a Kernel,
    pub architecture: &'static Architecture,
    pub author: Author,
    /// Whether its cycles or waves read zero, so that none of its counters is believed.
    pub is_dead: bool,
    /// Whether timestamps did not fit their counters, which explains why figures are missing.
    pub has_misfit_timestamps: bool,
    pub mean_ns: Option<f64>,
    pub workgroups: Option<Workgroups>,
    pub cus: Option<f64>,
    /// What the launches' resources allow, if they are the same for all.
    pub occupancy: Option<Occupancy>,
    /// How the grid fills the GPU, if there is one shape.
    pub tail: Option<Tail>,
    pub unit_loads: Vec<UnitLoad>,
}

impl<'a> KernelEvidence<'a> {
    pub fn new(metrics: &'a Metrics<'a>, group: &'a Group, shapes: &[&'a Dispatch]) -> Self {
        let (scan, launch) = (metrics.scan(), shapes[0]);
        let value = |name: &str| group.metrics[metrics.position(name)?].value();
        let has_rates = ["effective_clock_mhz", "hbm_estimate_gbps", "hbm_read_gbps", "hbm_write_gbps"]
            .into_iter()
            .any(|name| value(name).is_some());
        let is_mistimed = group.counted_dispatches > 0 && !has_rates && scan.log().has(Code::TimestampsDoNotFit);
        let author = match scan.kernel_name(launch.kernel) {
            _ if scan.is_collective(launch.process, launch.kernel) => Author::CommunicationLibrary,
            name if name.starts_with("__amd_rocclr_") => Author::Runtime,
            name if name.starts_with("Cijk_") || name.starts_with("Custom_Cijk_") => Author::BlasLibrary,
            _ => Author::User,
        };
        let counts: Option<Vec<u64>> = shapes.iter().map(|launch| workgroups(launch)).collect();
        let range = |counts: Vec<u64>| Some(Workgroups { fewest: *counts.iter().min()?, most: *counts.iter().max()? });
        let takes = |launch: &Dispatch| (launch.workgroup, launch.lds_bytes, Shape::of(scan, launch).code_object_hash);
        let (occupancy, tail) =
            occupancy_of(scan, launch).filter(|_| shapes.iter().all(|other| takes(other) == takes(launch))).unzip();
        Self {
            occupancy,
            tail: tail.flatten().filter(|_| shapes.len() == 1),
            scan,
            metrics,
            group,
            launch,
            is_one_shape: shapes.len() == 1,
            resources: &scan[launch.kernel].metadata,
            architecture: Architecture::of(&scan[launch.gpu].agent.arch),
            author,
            is_dead: ["effective_clock_mhz", "occupancy_estimate_pct"].into_iter().any(|name| value(name) == Some(0.0)),
            has_misfit_timestamps: is_mistimed,
            mean_ns: group.durations.mean().filter(|&ns| ns > 0.0 && !is_mistimed),
            workgroups: counts.and_then(range),
            cus: scan.constants(launch.gpu).get("cu_per_gpu").filter(|&cus| cus > 0.0),
            unit_loads: Vec::new(),
        }
    }

    /// A metric of the section `verdict`, per launch.
    pub fn get(&self, metric: &str) -> Option<f64> {
        if self.is_dead {
            return None;
        }
        self.group.metrics[self.metrics.position(metric)?].value().filter(|value| value.is_finite())
    }

    /// The same, if it is at least `least`.
    pub fn at_least(&self, metric: &str, least: f64) -> Option<f64> {
        self.get(metric).filter(|&value| value >= least)
    }

    /// Whether the catalogue has a metric for this GPU at all.
    pub fn can_measure(&self, metric: &str) -> bool {
        self.scan.definitions(self.launch.gpu).get(metric).is_some()
    }

    /// The share of the waves' time that they wait for a result or a barrier.
    pub fn waiting(&self) -> Option<f64> {
        self.get("wave_dependency_wait_pct")
    }

    /// The share of the waves' time that they wait to issue an instruction.
    pub fn waiting_to_issue(&self) -> Option<f64> {
        self.get("wave_issue_wait_pct")
    }

    pub fn max_clock_mhz(&self) -> Option<f64> {
        self.scan.constants(self.launch.gpu).get("max_sclk").filter(|&mhz| mhz > 0.0)
    }

    /// The clock that it ran at. Unlike `effective_clock_mhz`, it leaves out cycles that a launch cannot have had.
    pub fn clock_mhz(&self) -> Option<f64> {
        Some(self.get("clock_pct")? * self.max_clock_mhz()? / 100.0)
    }

    /// Whether shares of cycles were taken over the kernel's duration, because too many cycles were counted.
    pub fn has_capped_cycles(&self) -> bool {
        let excess = self.get("effective_clock_mhz").zip(self.max_clock_mhz()).map(|(clock, highest)| clock / highest);
        excess > Some(self.architecture.clock_tolerance) && !self.scan.options().as_recorded
    }

    /// How many workgroups keep every compute unit busy, and what each of them then has. On a Radeon, one with waves
    /// for all four SIMDs has a workgroup processor.
    pub fn places(&self) -> Option<(u64, Unit)> {
        let spread = self.occupancy.as_ref().filter(|occupancy| occupancy.waves_per_workgroup > 2);
        let unit = spread.map_or(Unit::Cu, |occupancy| occupancy.usage.unit);
        Some((self.cus? as u64 / u64::from(unit.compute_units()), unit)).filter(|&(places, _)| places > 0)
    }

    /// The share of the compute units that the largest grid has a workgroup for, from 0 upwards.
    pub fn grid_fill(&self) -> Option<f64> {
        Some(self.workgroups?.most as f64 / self.places()?.0 as f64)
    }

    /// Such as `256 workgroups for 304 compute units`.
    pub fn grid_in_words(&self) -> Option<String> {
        let (Workgroups { fewest, most }, (places, unit)) = (self.workgroups?, self.places()?);
        let from = if fewest < most { format!("{} to ", count(fewest)) } else { String::new() };
        Some(format!("{from}{} for {}", counted(most, "workgroup"), counted(places, unit.noun())))
    }

    /// The `rcap run` line for a set.
    pub fn collect(&self, set: &str) -> String {
        rcap_command(self.scan, &format!("--set {set}"))
    }
}

/// The workgroups of a launch, if its sizes were recorded.
pub(crate) fn workgroups(launch: &Dispatch) -> Option<u64> {
    let along = |axis: usize| u64::from(launch.grid[axis].max(1).div_ceil(launch.workgroup[axis].max(1)));
    (launch.grid[0] > 0 && launch.workgroup[0] > 0).then(|| (0..3).map(along).fold(1, u64::saturating_mul))
}

/// A launch's theoretical occupancy and its tail, as far as the input has its resources and its GPU.
pub(crate) fn occupancy_of(scan: &Scan, dispatch: &Dispatch) -> Option<(Occupancy, Option<Tail>)> {
    let mut launch = Launch::new(KernelId::default(), dispatch.grid, dispatch.workgroup);
    launch.lds_bytes = dispatch.lds_bytes;
    let usage = Usage::of_launch(&scan[dispatch.gpu].agent.arch, &scan[dispatch.kernel].metadata, &launch)?;
    let (occupancy, cus) = (Occupancy::new(usage), scan.constants(dispatch.gpu).get("cu_per_gpu"));
    let tail = cus.and_then(|cus| Tail::of_launch(&occupancy, &launch, cus as u32));
    Some((occupancy, tail))
}
