//! The loss breakdown: a kernel's share of its nearest peak, as a product of what it loses on the way.

use serde::Serialize;

use super::evidence::KernelEvidence;
use super::loads::Resource;
use crate::group::Group;
use crate::metrics::Metrics;
use crate::text::number;

/// A kernel's share of the peak that it comes nearest to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// Which peak, as it follows "56% of".
    pub peak: String,
    /// The share, which is the product of the factors.
    pub pct: f64,
    /// The inverse of each bounds what mending it would gain.
    pub factors: Vec<Factor>,
}

/// One factor of a [`Breakdown`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Factor {
    /// As it follows "78%", such as `clock`.
    pub label: &'static str,
    /// Its value.
    pub pct: f64,
    /// The figures behind it.
    pub detail: String,
}

/// `group` was aggregated with `metrics`, which include those of the verdicts.
pub(crate) fn breakdown(metrics: &Metrics, group: &Group, is_one_shape: bool) -> Option<Breakdown> {
    let kernel = KernelEvidence::new(metrics, group, &[&group.first]);
    let (resource, load) = kernel.busiest()?;
    // The busiest of a few loads need not be near the busiest of all.
    if load < super::loads::SATURATED && !kernel.knows_all_loads() {
        return None;
    }
    let (peak, label) = match resource {
        Resource::Memory => return Some(of_memory(&kernel, load)),
        Resource::L2 => return Some(alone("L2's peak".into(), "L2", load, String::new())),
        Resource::Mfma if kernel.matrix_busy().is_none() => {
            return Some(alone("the matrix cores' peak".into(), "matrix", load, "from the operations counted".into()));
        }
        Resource::Mfma => ("the matrix cores' peak", "matrix"),
        Resource::Valu => ("the vector ALUs' peak", "vector"),
        Resource::Lds => ("the LDS's peak", "LDS"),
    };
    let clock = kernel.clock_mhz().zip(kernel.max_clock_mhz()).map(|(mhz, highest)| {
        let detail = match kernel.has_capped_cycles() {
            true => "not known, as more cycles were counted than the kernel lasted".to_owned(),
            false => format!("{} of {} MHz", number(mhz), number(highest)),
        };
        Factor { label: "clock", pct: 100.0 * mhz / highest, detail }
    });
    // Counters of different passes can put a unit past the time that its compute unit was busy.
    let busy = kernel.get("cu_busy_pct").filter(|&busy| busy >= load && busy > 0.0).map(|pct| {
        let detail = kernel.grid_in_words().filter(|_| is_one_shape).unwrap_or_default();
        Factor { label: "of compute units busy", pct, detail }
    });
    let pipe = match &busy {
        Some(busy) => Factor { label, pct: 100.0 * load / busy.pct, detail: "of a busy compute unit's cycles".into() },
        None => Factor { label, pct: load, detail: "of the GPU's cycles".into() },
    };
    let factors: Vec<Factor> = [clock, busy, Some(pipe)].into_iter().flatten().collect();
    let pct = 100.0 * factors.iter().map(|factor| factor.pct / 100.0).product::<f64>();
    Some(Breakdown { peak: peak.to_owned(), pct, factors })
}

fn alone(peak: String, label: &'static str, pct: f64, detail: String) -> Breakdown {
    Breakdown { peak, pct, factors: vec![Factor { label, pct, detail }] }
}

/// Memory has a clock of its own, and a few compute units can keep it busy, so its share has no such factors.
fn of_memory(kernel: &KernelEvidence, load: f64) -> Breakdown {
    let rates = kernel.traffic().zip(kernel.ceiling_gbps());
    let detail = rates.map(|(traffic, ceiling)| format!("{} of {} GB/s", number(traffic.gbps), number(ceiling)));
    alone(format!("{} for memory", kernel.ceiling_name()), "bandwidth", load, detail.unwrap_or_default())
}
