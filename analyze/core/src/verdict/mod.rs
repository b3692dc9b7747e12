//! What bounds a kernel. `evidence` gathers the figures; `bounds` and `findings` are lists of small rules over them, which
//! `docs/verdicts.md` describes.

mod bounds;
mod evidence;
mod findings;

use foldhash::HashSet;
use rcap_format::Dimension;

use crate::group::Group;
use crate::metrics::{Cell, Dims, Metrics};
use crate::view::{Dispatch, Scan};
use evidence::KernelEvidence;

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

/// Hardware units that should share the work evenly.
#[derive(Clone, Copy, PartialEq)]
enum UnitKind {
    Xcd,
    ShaderEngine,
    L2Channel,
}

impl UnitKind {
    const ALL: [Self; 3] = [Self::Xcd, Self::ShaderEngine, Self::L2Channel];

    fn name(self) -> &'static str {
        match self {
            Self::Xcd => "XCD",
            Self::ShaderEngine => "shader engine",
            Self::L2Channel => "L2 channel",
        }
    }

    fn dims(self) -> Dims {
        Dims::Listed(match self {
            Self::Xcd => vec![Dimension::Xcc],
            Self::ShaderEngine => vec![Dimension::Xcc, Dimension::Se],
            Self::L2Channel => vec![Dimension::Xcc, Dimension::Instance],
        })
    }

    /// The catalogue's section of counters that show their load, best first.
    fn section(self) -> &'static str {
        match self {
            Self::Xcd | Self::ShaderEngine => "wave_load",
            Self::L2Channel => "l2_channel_load",
        }
    }
}

/// The cells that counted anything for any kernel, by GPU model and metric.
pub(crate) type LiveCells = HashSet<(usize, usize, Cell)>;

/// Gives kernels their verdicts and findings.
pub(crate) struct Classifier<'a> {
    /// The catalogue's section `verdict`, then the counters of `loads`.
    pub metrics: Metrics<'a>,
    /// The metric that shows the load on each kind of unit, where one was recorded cell by cell.
    loads: Vec<(UnitKind, usize)>,
}

impl<'a> Classifier<'a> {
    pub fn new(scan: &'a Scan) -> Self {
        let names = |section| scan.sections().metrics(section).collect::<Vec<&str>>();
        let dims = UnitKind::ALL.map(UnitKind::dims);
        let mut wanted: Vec<(&str, &Dims)> = names("verdict").into_iter().map(|name| (name, &Dims::Device)).collect();
        let mut loads = Vec::new();
        for (units, dims) in UnitKind::ALL.into_iter().zip(&dims) {
            let counters = names(units.section());
            let found = Metrics::if_available(scan, &counters, dims);
            let has_cells = |at: &usize| found.classes.iter().any(|class| class.cells(*at).len() > 1);
            if let Some(at) = (0..counters.len()).find(has_cells) {
                loads.push((units, wanted.len()));
                wanted.push((counters[at], dims));
            }
        }
        Self { metrics: Metrics::compile(scan, &wanted), loads }
    }

    pub fn live_cells<'g>(&self, groups: impl Iterator<Item = &'g Group>) -> LiveCells {
        let mut live = LiveCells::default();
        for group in groups {
            for &(_, metric) in &self.loads {
                let cells = group.metrics[metric].cells().filter(|(_, value)| value.is_some_and(|value| value > 0.0));
                live.extend(cells.map(|(cell, _)| (self.metrics.scan().model_of(group.first.gpu), metric, cell)));
            }
        }
        live
    }

    /// `group` was aggregated with this classifier's metrics; `typical` is one of its dispatches.
    pub fn classify(&self, group: &Group, typical: &Dispatch, live: &LiveCells) -> (Verdict, Vec<Finding>) {
        let kernel = KernelEvidence::new(self, group, typical, live);
        let verdict = bounds::verdict(&kernel);
        // Their code is not the user's to tune.
        if kernel.is_collective || kernel.is_runtime_kernel {
            return (verdict, Vec::new());
        }
        let findings = findings::RULES.iter().filter_map(|rule| rule(&kernel, verdict.bound)).collect();
        (verdict, findings)
    }
}
