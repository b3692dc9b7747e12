//! The rules for what else costs a kernel time. Every one that applies is reported.

use super::bounds::{LAUNCH_MORE, grid_evidence};
use super::evidence::KernelEvidence;
use super::{Bound, Finding, UnitKind};
use crate::text::{bytes, number, percent};
use crate::timeline::THROTTLED;

pub(super) const RULES: [fn(&KernelEvidence, Bound) -> Option<Finding>; 7] =
    [lds_conflicts, scratch, small_grid, uneven_compute, uneven_channels, divergence, throttling];

/// The share of LDS cycles, and of all cycles, that conflicts must take.
const CONFLICTS_OF_LDS: f64 = 20.0;
const CONFLICTS_OF_ALL: f64 = 2.0;

/// Busiest over mean. Engines with a harvested compute unit differ by a tenth or so.
const UNEVEN: f64 = 1.5;

/// Fewer requests per channel than this are uneven by chance.
const FEWEST_REQUESTS: f64 = 500.0;

/// In a shorter kernel the clock has no time to settle.
const STEADY_NS: f64 = 50_000.0;

fn finding(label: &'static str, evidence: String, next_step: &str) -> Option<Finding> {
    Some(Finding { label, evidence, next_step: next_step.to_owned() })
}

fn lds_conflicts(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let evidence = match kernel.lds_conflict {
        Some(share) if share < CONFLICTS_OF_LDS => return None,
        Some(share) if kernel.lds.is_some_and(|busy| busy * share / 100.0 < CONFLICTS_OF_ALL) => return None,
        Some(share) => {
            let each = kernel.lds_conflicts_per_access.map(|each| format!(", {} per access", number(each)));
            format!("{} of LDS cycles are lost{}", percent(share), each.unwrap_or_default())
        }
        None => format!(
            "LDS is stalled {} of the time",
            percent(kernel.lds_stall.filter(|&share| share >= CONFLICTS_OF_LDS)?)
        ),
    };
    finding(
        "LDS bank conflicts",
        evidence,
        "pad or swizzle the shared array, so that neighbouring lanes use different banks",
    )
}

fn scratch(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let size = kernel.launch.scratch_bytes.filter(|&size| size > 0)?;
    let evidence = format!("{} per work-item", bytes(size.into()));
    finding("scratch use", evidence, "look for register spills, and for private arrays that are indexed at run time")
}

fn small_grid(kernel: &KernelEvidence, bound: Bound) -> Option<Finding> {
    if bound == Bound::SmallGrid || kernel.workgroups? >= kernel.cus? {
        return None;
    }
    finding("idle compute units", grid_evidence(kernel)?, LAUNCH_MORE)
}

/// A grid that does not fill the GPU is uneven by nature, and has a finding of its own.
fn uneven(kernel: &KernelEvidence, kinds: &[UnitKind], least_mean: f64) -> Option<String> {
    if kernel.workgroups? < kernel.cus? {
        return None;
    }
    let is_uneven = |load: &&super::evidence::UnitLoad| load.mean > least_mean && load.peak >= UNEVEN * load.mean;
    let load = kernel.unit_loads.iter().filter(|load| kinds.contains(&load.units)).find(is_uneven)?;
    let (units, cell, times) = (load.units.name(), load.busiest, number(load.peak / load.mean));
    Some(format!("the busiest {units} ({cell}) has {times} times the mean {}", load.counter))
}

fn uneven_compute(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let evidence = uneven(kernel, &[UnitKind::Xcd, UnitKind::ShaderEngine], 0.0)?;
    finding(
        "imbalance",
        evidence,
        "even out the work per workgroup; consecutive workgroups go to the XCDs and shader engines in turn",
    )
}

fn uneven_channels(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let evidence = uneven(kernel, &[UnitKind::L2Channel], FEWEST_REQUESTS)?;
    finding("L2 channel imbalance", evidence, "avoid strides of a large power of two, for instance by padding rows")
}

fn divergence(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let lanes = kernel.lanes.filter(|&lanes| lanes < 32.0 && kernel.valu.is_some_and(|busy| busy >= 10.0))?;
    let evidence = format!("{} of 64 lanes are active on average", number(lanes));
    finding("divergence", evidence, "let the lanes of a wave take the same branches, and use workgroups of whole waves")
}

fn throttling(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let (clock, highest) = (kernel.clock_mhz?, kernel.max_clock_mhz?);
    if clock >= THROTTLED * highest || kernel.mean_ns? < STEADY_NS {
        return None;
    }
    let evidence = format!("it ran at {} of {} MHz", number(clock), number(highest));
    finding(
        "throttling",
        evidence,
        "check the power cap, power level and temperature; shares of peak assume the maximum clock",
    )
}
