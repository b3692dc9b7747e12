//! What bounds a kernel. `signs` gathers the evidence; `bounds` and `findings` are lists of small rules over it, which
//! `docs/verdicts.md` describes.

mod bounds;
mod findings;
mod signs;

use foldhash::HashSet;
use rcap_format::Dimension;

use crate::{Cell, Dataset, Dims, Dispatch, Group, Metrics};
use signs::Signs;

/// What holds a kernel back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bound {
    /// The bandwidth of L2 or of what lies beyond it.
    Memory,
    /// The vector ALUs or the matrix cores.
    Compute,
    /// The LDS.
    Lds,
    /// Waiting for results, with nothing busy.
    Latency,
    /// Too few resident waves to hide waiting.
    Occupancy,
    /// Too few workgroups to fill the GPU.
    SmallGrid,
    /// It ends before the GPU gets going.
    TooShort,
    /// It is a collective, which waits for other GPUs.
    Communication,
    /// Everything was measured, and nothing stands out.
    Mixed,
    /// Too little was measured.
    Unknown,
}

impl Bound {
    /// As the summary says it, such as `memory-bound`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory-bound",
            Self::Compute => "compute-bound",
            Self::Lds => "LDS-bound",
            Self::Latency => "latency-bound",
            Self::Occupancy => "occupancy-bound",
            Self::SmallGrid => "grid too small",
            Self::TooShort => "too short",
            Self::Communication => "communication",
            Self::Mixed => "no single limit",
            Self::Unknown => "unknown",
        }
    }
}

/// What bounds a kernel, how we know, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The bound.
    pub bound: Bound,
    /// The figures that show it.
    pub evidence: String,
    /// What to try. For an unknown bound, the command that would settle it.
    pub next_step: String,
}

/// Something that costs a kernel time, whatever bounds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// In a few words, such as `LDS bank conflicts`.
    pub label: &'static str,
    /// The figures that show it.
    pub evidence: String,
    /// What to try.
    pub next_step: String,
}

/// Units that should share the work evenly, and the counters that show their load, best first.
struct Units {
    name: &'static str,
    dims: &'static [Dimension],
    counters: &'static [&'static str],
}

const WAVE_COUNTERS: &[&str] = &["SQ_WAVE_CYCLES", "SQ_BUSY_CU_CYCLES", "SQ_WAVES"];

const UNITS: [Units; 3] = [
    Units { name: "die", dims: &[Dimension::Xcc], counters: WAVE_COUNTERS },
    Units { name: "shader engine", dims: &[Dimension::Xcc, Dimension::Se], counters: WAVE_COUNTERS },
    Units {
        name: "L2 channel",
        dims: &[Dimension::Xcc, Dimension::Instance],
        counters: &["TCC_REQ", "TCC_EA0_RDREQ", "TCC_EA_RDREQ", "TCC_MISS", "GL2C_MISS", "GL2C_EA_RDREQ_128B"],
    },
];

/// The cells that counted anything for any kernel, by GPU model and metric.
pub(crate) type LiveCells = HashSet<(usize, usize, Cell)>;

pub(crate) struct Judge<'a> {
    dataset: &'a Dataset,
    /// [`signs::METRICS`], then the counters of `loads`.
    pub metrics: Metrics,
    /// The metric that shows the load on each kind of unit, where one was recorded cell by cell.
    loads: Vec<(&'static Units, usize)>,
}

impl<'a> Judge<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let dims = UNITS.each_ref().map(|units| Dims::Listed(units.dims.to_vec()));
        let mut wanted: Vec<(&str, &Dims)> = signs::METRICS.iter().map(|&name| (name, &Dims::Device)).collect();
        let mut loads = Vec::new();
        for (units, dims) in UNITS.iter().zip(&dims) {
            let found = dataset.probe(&units.counters.iter().map(|&name| (name, dims)).collect::<Vec<_>>());
            let has_cells = |at: &usize| found.classes.iter().any(|class| class.cells(*at).len() > 1);
            if let Some(at) = (0..units.counters.len()).find(has_cells) {
                loads.push((units, wanted.len()));
                wanted.push((units.counters[at], dims));
            }
        }
        Self { dataset, metrics: dataset.probe_with(&wanted, |gpu| dataset.mended_constants(gpu)), loads }
    }

    pub fn live_cells<'g>(&self, groups: impl Iterator<Item = &'g Group>) -> LiveCells {
        let mut live = LiveCells::default();
        for group in groups {
            for &(_, metric) in &self.loads {
                let cells = group.metrics[metric].cells().filter(|(_, value)| value.is_some_and(|value| value > 0.0));
                live.extend(cells.map(|(cell, _)| (self.dataset.model_of(group.first.gpu), metric, cell)));
            }
        }
        live
    }

    /// `group` was pooled with this judge's metrics; `typical` is one of its dispatches.
    pub fn judge(&self, group: &Group, typical: &Dispatch, live: &LiveCells) -> (Verdict, Vec<Finding>) {
        let signs = Signs::new(self, group, typical, live);
        let verdict = bounds::verdict(&signs);
        // Their code is not the user's to tune.
        let rules = findings::RULES.iter().filter(|_| !signs.is_collective && !signs.is_runtimes);
        let findings = rules.filter_map(|rule| rule(&signs, verdict.bound)).collect();
        (verdict, findings)
    }
}
