//! The rules that name a kernel's bound. The first that applies decides.

use super::evidence::KernelEvidence;
use super::{Bound, Verdict};
use crate::text::{bytes, counted, duration, number, percent};

const RULES: [fn(&KernelEvidence) -> Option<Verdict>; 9] =
    [collective, saturated, small_grid, too_short, busiest_of_both, memory_unit, occupancy, latency, mixed];

/// A resource that is this busy is the bound, whatever else is known.
const SATURATED: f64 = 60.0;

/// The busiest resource is the bound from here on, if both memory and compute were measured.
const BUSY: f64 = 40.0;

const MEMORY_UNIT_BUSY: f64 = 80.0;
const LOW_OCCUPANCY: f64 = 25.0;
const MOSTLY_WAITING: f64 = 50.0;

/// Filling and draining the GPU takes about this long.
const SHORT_NS: f64 = 5_000.0;

pub(super) fn verdict(kernel: &KernelEvidence) -> Verdict {
    let mut verdict = RULES.iter().find_map(|rule| rule(kernel)).unwrap_or_else(|| unknown(kernel));
    if kernel.is_runtime_kernel && verdict.bound != Bound::Unknown {
        "this is how the runtime copies or fills memory: do that less often, in larger pieces"
            .clone_into(&mut verdict.next_step);
    }
    verdict
}

#[derive(Clone, Copy, PartialEq)]
enum Resource {
    Traffic,
    L2,
    Valu,
    Mfma,
    Lds,
}

fn busiest(kernel: &KernelEvidence) -> Option<(Resource, f64)> {
    let loads = [
        (Resource::Traffic, kernel.traffic.as_ref().and_then(|traffic| traffic.pct())),
        (Resource::L2, kernel.l2),
        (Resource::Valu, kernel.valu),
        (Resource::Mfma, kernel.mfma),
        (Resource::Lds, kernel.lds),
    ];
    loads.into_iter().filter_map(|(resource, load)| Some((resource, load?))).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Whether it can be said that neither memory nor compute is the bound.
fn both_sides_known(kernel: &KernelEvidence) -> bool {
    kernel.valu.is_some() && kernel.traffic.as_ref().is_some_and(|traffic| traffic.complete && traffic.pct().is_some())
}

fn describe(kernel: &KernelEvidence, resource: Resource) -> Option<String> {
    let busy = |name: &str, share: Option<f64>| {
        Some(format!("{name} {}{} busy", if kernel.rescaled && share? >= 1.0 { "about " } else { "" }, percent(share?)))
    };
    match resource {
        Resource::Traffic => {
            let traffic = kernel.traffic.as_ref()?;
            let verb = if traffic.complete { "leave L2" } else { "are read from beyond L2" };
            let gbps = if traffic.gbps < 1.0 { "under 1".to_owned() } else { number(traffic.gbps) };
            let share =
                traffic.pct().zip(traffic.ceiling).map(|(pct, (_, kind))| format!(", {} of {kind}", percent(pct)));
            Some(format!("{gbps} GB/s {verb}{}", share.unwrap_or_default()))
        }
        Resource::L2 => Some(format!("L2 runs at {} of its peak", percent(kernel.l2?))),
        Resource::Valu => busy("VALU", kernel.valu),
        Resource::Mfma => busy("matrix cores", kernel.mfma.filter(|&share| share >= 1.0)),
        Resource::Lds => busy("LDS", kernel.lds),
    }
}

fn waiting(kernel: &KernelEvidence) -> Option<String> {
    Some(format!("waves wait {} of the time", percent(kernel.waiting?)))
}

fn roofline(kernel: &KernelEvidence) -> Option<String> {
    let (gflops, intensity) = (kernel.gflops.filter(|&gflops| gflops >= 1.0)?, kernel.intensity?);
    Some(format!("{} GFLOP/s at {} FLOP/byte", number(gflops), number(intensity)))
}

/// What comes `first`, then the load on memory and compute.
fn describe_all(kernel: &KernelEvidence, first: impl IntoIterator<Item = Option<String>>) -> String {
    let loads = [Resource::Traffic, Resource::Mfma, Resource::Valu].map(|resource| describe(kernel, resource));
    let parts: indexmap::IndexSet<String> =
        first.into_iter().chain(loads).chain([roofline(kernel)]).flatten().collect();
    Vec::from_iter(parts).join("; ")
}

fn bound_by(kernel: &KernelEvidence, resource: Resource) -> Verdict {
    let (bound, next_step) = match resource {
        Resource::Traffic => {
            (Bound::Memory, "move fewer bytes: fuse kernels, use narrower types, or reuse data in LDS")
        }
        Resource::L2 => {
            (Bound::Memory, "make fewer L2 requests: load wide and contiguously, and keep reused data in LDS")
        }
        Resource::Valu => {
            (Bound::Compute, "issue fewer vector instructions: use matrix cores, packed math or narrower types")
        }
        Resource::Mfma => {
            (Bound::Compute, "the matrix cores set the pace; only narrower types or less work will gain much")
        }
        Resource::Lds => {
            (Bound::Lds, "make fewer LDS accesses: remove bank conflicts, read wider, keep values in registers")
        }
    };
    let context = match resource {
        Resource::L2 => kernel.l2_hit.map(|hit| format!("{} of requests hit", percent(hit))),
        Resource::Traffic => waiting(kernel),
        _ => None,
    };
    let mut evidence = describe_all(kernel, [describe(kernel, resource), context]);
    if resource == Resource::Traffic && kernel.architecture.has_infinity_cache {
        evidence += "; the traffic includes Infinity Cache hits";
    }
    Verdict { bound, evidence, next_step: next_step.to_owned() }
}

fn collective(kernel: &KernelEvidence) -> Option<Verdict> {
    kernel.is_collective.then(|| Verdict {
        bound: Bound::Communication,
        evidence: "by its name it is a collective, whose time includes waiting for the other ranks".to_owned(),
        next_step: "look for a slow rank with `ranalyze table --by kernel,rank`; overlap it with compute".to_owned(),
    })
}

fn saturated(kernel: &KernelEvidence) -> Option<Verdict> {
    busiest(kernel).filter(|&(_, load)| load >= SATURATED).map(|(resource, _)| bound_by(kernel, resource))
}

fn busiest_of_both(kernel: &KernelEvidence) -> Option<Verdict> {
    let (resource, _) = busiest(kernel).filter(|&(_, load)| load >= BUSY && both_sides_known(kernel))?;
    Some(bound_by(kernel, resource))
}

pub(super) fn grid_evidence(kernel: &KernelEvidence) -> Option<String> {
    Some(format!("{} for {} compute units", counted(kernel.workgroups? as u64, "workgroup"), number(kernel.cus?)))
}

pub(super) const LAUNCH_MORE: &str =
    "launch more, smaller workgroups, batch the work, or overlap it with other kernels";

fn small_grid(kernel: &KernelEvidence) -> Option<Verdict> {
    (kernel.workgroups? < kernel.cus? / 2.0).then(|| Verdict {
        bound: Bound::SmallGrid,
        evidence: describe_all(kernel, [grid_evidence(kernel)]),
        next_step: LAUNCH_MORE.to_owned(),
    })
}

fn too_short(kernel: &KernelEvidence) -> Option<Verdict> {
    let ns = kernel.mean_ns.filter(|&ns| ns < SHORT_NS)?;
    let is_idle = busiest(kernel).is_none_or(|(_, load)| load < BUSY);
    is_idle.then(|| Verdict {
        bound: Bound::TooShort,
        evidence: describe_all(
            kernel,
            [Some(format!("a launch lasts {}, about what starting one costs", duration(ns)))],
        ),
        next_step: "fuse it with its neighbours, or give each launch more work".to_owned(),
    })
}

/// For AMD's derived counters, where traffic cannot be set against a peak.
fn memory_unit(kernel: &KernelEvidence) -> Option<Verdict> {
    let busy = kernel.memory_unit.filter(|&busy| busy >= MEMORY_UNIT_BUSY)?;
    let hits = kernel.l2_hit.map(|hit| format!("{} of L2 requests hit", percent(hit)));
    Some(Verdict {
        bound: Bound::Memory,
        evidence: describe_all(kernel, [Some(format!("the vector memory unit is {} busy", percent(busy))), hits]),
        next_step: "make fewer memory instructions: load wide and contiguously, and keep reused data in LDS".to_owned(),
    })
}

fn occupancy(kernel: &KernelEvidence) -> Option<Verdict> {
    let occupancy = kernel.occupancy.filter(|&share| share < LOW_OCCUPANCY && both_sides_known(kernel))?;
    let registers = kernel.resources.vgprs.map(|vgprs| vgprs.saturating_add(kernel.resources.accum_vgprs.unwrap_or(0)));
    let lds = kernel.launch.lds_bytes.filter(|&lds| lds >= 16 << 10);
    let (cause, next_step) = match (registers.filter(|&vgprs| vgprs > kernel.architecture.many_vgprs), lds) {
        (Some(vgprs), _) => {
            (Some(format!("{vgprs} VGPRs")), "use fewer registers, with __launch_bounds__ or less unrolling")
        }
        (_, Some(lds)) => (Some(format!("{} of LDS per workgroup", bytes(lds.into()))), "use less LDS per workgroup"),
        _ => (grid_evidence(kernel), "give the GPU more waves: a larger grid, or more work-items per workgroup"),
    };
    let filled = format!(
        "{} of the wave slots are filled{}",
        percent(occupancy),
        cause.map_or(String::new(), |cause| format!(", with {cause}"))
    );
    Some(Verdict {
        bound: Bound::Occupancy,
        evidence: describe_all(kernel, [Some(filled), waiting(kernel)]),
        next_step: next_step.to_owned(),
    })
}

fn latency(kernel: &KernelEvidence) -> Option<Verdict> {
    let stalled = kernel.waiting? + kernel.waiting_to_issue.unwrap_or(0.0);
    (stalled >= MOSTLY_WAITING && both_sides_known(kernel)).then(|| {
        let to_issue = kernel.waiting_to_issue.filter(|&share| share >= 10.0);
        let to_issue = to_issue.map(|share| format!("another {} to issue an instruction", percent(share)));
        Verdict {
            bound: Bound::Latency,
            evidence: describe_all(kernel, [waiting(kernel), to_issue]),
            next_step: "keep more loads in flight: unroll, prefetch, break dependent chains, use fewer barriers"
                .to_owned(),
        }
    })
}

fn mixed(kernel: &KernelEvidence) -> Option<Verdict> {
    (both_sides_known(kernel) && kernel.waiting.is_some()).then(|| Verdict {
        bound: Bound::Mixed,
        evidence: describe_all(kernel, [waiting(kernel)]),
        next_step: format!("look at the instruction mix and the caches: {}", (kernel.collect)("full")),
    })
}

fn unknown(kernel: &KernelEvidence) -> Verdict {
    let collect = format!("collect the counters with: {}", (kernel.collect)("overview"));
    let lacks_peak = kernel.traffic.as_ref().is_some_and(|traffic| traffic.ceiling.is_none()) && kernel.valu.is_some();
    let (gap, next_step) = match () {
        () if kernel.has_impossible_zeros => {
            ("the counters read zero", "find out why the GPU does not count: `rcap doctor`".to_owned())
        }
        () if kernel.has_misfit_timestamps => ("its timestamps do not fit its counters", collect),
        () if !kernel.counted => ("no counters were collected", collect),
        () if lacks_peak => ("the peak bandwidth is not known", "give it: --const peak_hbm_gbps=GBPS".to_owned()),
        () if kernel.mean_ns.is_none() => ("without durations there are no rates", collect),
        () => ("too few counters", collect),
    };
    Verdict {
        bound: Bound::Unknown,
        evidence: describe_all(kernel, [Some(gap.to_owned()), waiting(kernel)]),
        next_step,
    }
}
