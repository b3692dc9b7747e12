//! Findings on how the work is spread over the GPU, and on its clock.

use crate::finding::Finding;
use crate::text::{count, counted, number, percent};
use crate::timeline::THROTTLED;
use crate::verdict::bounds::{LOW_OCCUPANCY, MOSTLY_WAITING};
use crate::verdict::evidence::{Author, KernelEvidence};
use crate::verdict::loads::{BUSY, Resource, SATURATED};
use crate::verdict::units::{UnitKind, UnitLoad};
use crate::verdict::{Bound, advice};

/// Busiest over mean. Engines with a harvested compute unit differ by a tenth or so.
const UNEVEN: f64 = 1.5;

/// Workgroups never take equally long, which hides a smaller tail than this.
const LONG_TAIL: f64 = 10.0;
const LONGER_TAIL: f64 = 25.0;

/// In a shorter kernel, the cycles and the duration cover too different times to give a clock.
const STEADY_NS: f64 = 50_000.0;

/// A low clock must be seen in this many launches, or for this long. One short launch may just have met a sleeping GPU.
const STEADY_LAUNCHES: u64 = 5;
const STEADY_TOTAL_NS: f64 = 1e6;

pub(super) fn idle_compute_units(kernel: &KernelEvidence, bound: Bound) -> Option<Finding> {
    let fill =
        kernel.grid_fill().filter(|&fill| fill < 0.97 && !matches!(bound, Bound::SmallGrid | Bound::TooShort))?;
    // In a short kernel, starting and draining leave more idle than the grid does.
    let busy = kernel.get("cu_busy_pct").filter(|&busy| (85.0 * fill..100.0 * fill).contains(&busy));
    let measured = busy.map(|busy| format!(", which are {} busy", percent(busy))).unwrap_or_default();
    let finding = Finding::new("idle compute units", kernel.grid_in_words()? + &measured, advice::fill_the_gpu(kernel));
    kernel.costing(100.0 - busy.unwrap_or(100.0 * fill), &[], finding)
}

pub(super) fn tail_effect(kernel: &KernelEvidence, bound: Bound) -> Option<Finding> {
    let tail = kernel.tail.filter(|tail| tail.idle_cus == 0 && bound != Bound::TooShort)?;
    let is_busy = |resource| kernel.load(resource) >= Some(BUSY);
    let (loss_pct, evidence, even) = if tail.workgroups > tail.capacity {
        // Where a unit holds many workgroups, the last few have it to themselves, and make up for part of the loss.
        let least_pct = if kernel.occupancy.as_ref()?.workgroups_per_unit <= 2 { LONG_TAIL } else { LONGER_TAIL };
        let has_rounds = kernel.mean_ns.is_none_or(|ns| ns / tail.rounds.ceil() >= advice::SHORT_NS);
        (Some(tail.loss_pct).filter(|&loss| loss >= least_pct && has_rounds)?, tail.describe(), tail.capacity)
    } else if [Resource::Valu, Resource::Mfma, Resource::Lds].into_iter().any(is_busy) {
        // All run at once, and a unit that gets one more than the others takes that much longer.
        let places = kernel.places()?.0;
        (tail.imbalance_pct, format!("{}, so some get one more than others", kernel.grid_in_words()?), places)
    } else {
        return None;
    };
    let below = tail.workgroups / even * even;
    let step = format!(
        "share the work among a multiple of {} workgroups, such as {} or {}, or among many more and smaller ones",
        count(even),
        count(below),
        count(below.saturating_add(even))
    );
    kernel.costing(loss_pct, &[], Finding::new("tail effect", evidence, step)).filter(|_| loss_pct >= LONG_TAIL)
}

/// More waves help only if the grid has them, and if those that run mostly wait for results.
pub(super) fn low_occupancy(kernel: &KernelEvidence, bound: Bound) -> Option<Finding> {
    let room = kernel.occupancy.as_ref().filter(|room| room.occupancy_pct <= 2.0 * LOW_OCCUPANCY)?;
    let has_more_to_run = kernel.grid_fill()? > f64::from(room.workgroups_per_unit);
    let is_saturated = kernel.busiest().is_some_and(|(_, load)| load >= SATURATED);
    if !has_more_to_run || is_saturated || bound == Bound::TooShort || kernel.author != Author::User {
        return None;
    }
    // Tuned kernels often run well with few waves, so the launch alone is no ground for advice.
    let waiting = kernel.waiting().filter(|&waiting| waiting >= MOSTLY_WAITING)?;
    let loss_pct = 100.0 * (1.0 - room.waves_per_simd / room.next_step?.waves_per_simd);
    let finding = Finding::new("low occupancy", room.describe(), advice::more_waves(kernel, room)?);
    kernel.costing(loss_pct.min(waiting), &[], finding)
}

/// The work-items of a workgroup and of a wave, where the one is not a multiple of the other.
pub(super) fn ragged_workgroup(kernel: &KernelEvidence) -> Option<(u64, u64)> {
    // A Radeon runs waves of either size.
    let wave = kernel.resources.wave_size.map(f64::from).or(kernel.architecture.wave_size)? as u64;
    let size = kernel.launch.workgroup.iter().fold(1, |size: u64, &side| size.saturating_mul(side.max(1).into()));
    let is_known = kernel.is_one_shape && kernel.launch.workgroup[0] > 0 && wave > 0;
    (is_known && size % wave != 0).then_some((size, wave))
}

pub(super) fn partial_waves(kernel: &KernelEvidence, bound: Bound) -> Option<Finding> {
    let (size, wave) = ragged_workgroup(kernel).filter(|_| !matches!(bound, Bound::SmallGrid | Bound::TooShort))?;
    let unused_pct = 100.0 * (1.0 - size as f64 / (size.div_ceil(wave) as f64 * wave as f64));
    let evidence =
        format!("a workgroup of {} leaves {} of its lanes unused", counted(size, "work-item"), percent(unused_pct));
    let step = format!("make the workgroup a multiple of {wave} work-items");
    kernel.costing(unused_pct, &[Resource::Valu, Resource::Lds], Finding::new("partial waves", evidence, step))
}

/// The evidence, and the share of the time that an even load would save. A grid that does not fill the GPU is uneven
/// by nature, and has a finding of its own.
pub(super) fn uneven(kernel: &KernelEvidence, kinds: &[UnitKind], least_mean: f64) -> Option<(String, f64)> {
    if (kernel.workgroups?.fewest as f64) < kernel.cus? {
        return None;
    }
    let is_uneven = |load: &&UnitLoad| load.mean > least_mean && load.peak >= UNEVEN * load.mean;
    let load = kernel.unit_loads.iter().filter(|load| kinds.contains(&load.units)).find(is_uneven)?;
    let (units, cell, times) = (load.units.name(), load.busiest, number(load.peak / load.mean));
    let evidence = format!("the busiest {units} ({cell}) has {times} times the mean {}", load.counter);
    Some((evidence, 100.0 * (1.0 - load.mean / load.peak)))
}

pub(super) fn uneven_compute(kernel: &KernelEvidence, _: Bound) -> Option<Finding> {
    let (evidence, loss_pct) = uneven(kernel, &[UnitKind::Xcd, UnitKind::ShaderEngine], 0.0)?;
    let step = "even out the work per workgroup; consecutive workgroups go to the XCDs and shader engines in turn";
    kernel.costing(loss_pct, &[], Finding::new("imbalance", evidence, step))
}

pub(super) fn throttling(kernel: &KernelEvidence) -> Option<Finding> {
    let (clock, highest) = (kernel.clock_mhz()?, kernel.max_clock_mhz()?);
    let (mean_ns, launches) = (kernel.mean_ns?, kernel.group.counted_dispatches);
    let is_steady =
        mean_ns >= STEADY_NS && (launches >= STEADY_LAUNCHES || launches as f64 * mean_ns >= STEADY_TOTAL_NS);
    // The power level at which a Radeon counts holds its clock down by design.
    if clock >= THROTTLED * highest || !is_steady || kernel.architecture.needs_stable_power_level {
        return None;
    }
    let evidence = format!("it ran at {} of {} MHz", number(clock), number(highest));
    let step =
        "see with `amd-smi metric` whether the power cap, the temperature or the power level holds the clock down";
    let on_the_chip = [Resource::L2, Resource::Valu, Resource::Mfma, Resource::Lds];
    kernel.costing(100.0 * (1.0 - clock / highest), &on_the_chip, Finding::new("throttling", evidence, step))
}
