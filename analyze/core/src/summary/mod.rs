//! Which kernels matter, and what bounds each.

mod findings;
mod parts;
mod pc_samples;
mod priorities;
mod rows;

use rcap_format::{Interval, RecordKind};

use crate::finding::Finding;
use crate::group::{self, Aggregate, AggregatedMetric, Group, Key, SampleGroup, Shape};
use crate::health;
use crate::message::Message;
use crate::metrics::{Dims, Metric, Metrics, default_metrics};
use crate::records;
use crate::store::GpuKey;
use crate::text::{count, duration, short_name};
use crate::timeline::{self, GpuTime, GpuTimeline, Timeline};
use crate::verdict::Classifier;
use crate::verdict::Verdict;
use crate::view::{Dispatch, Scan};
pub use pc_samples::PcOverview;
pub use priorities::Priority;
use rows::{JudgedLaunches, Rows};

/// A kernel with less of the kernel time than this, in percent, is not worth more than a line.
const TRIFLING_PCT: f64 = 1.0;

/// How many of each GPU's longest gaps are kept.
const MOST_GAPS: usize = 10;

/// The top kernels with their verdicts, the GPUs' idle time, and what is doubtful.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The kernels that took the most time, largest first.
    pub kernels: Vec<KernelSummary>,
    /// Where the inputs have no dispatches, the largest of the totals per kernel that AMD's statistics give.
    pub totals: Vec<rcap_format::Total>,
    /// How many more kernels there are.
    pub other_kernels: u64,
    /// All chosen dispatches.
    pub dispatches: u64,
    /// The sum of their durations.
    pub total_duration_ns: Option<f64>,
    /// Each GPU's busy time.
    pub gpus: Vec<GpuTime>,
    /// Whether counting kept kernels from overlapping, so that idle time says nothing of the program.
    pub serialised: bool,
    /// What device-wide samples show of each GPU.
    pub sampled: Vec<SampledGpu>,
    /// What the PC samples show, if there are any.
    pub pc_samples: Option<PcOverview>,
    /// Where the run's time went, and what costs time outside the kernels. Empty if the filter leaves kernels out.
    pub timeline: Timeline,
    /// The three things most worth doing, at most, with the best first.
    pub priorities: Vec<Priority>,
    /// What is wrong or doubtful in the recorded values. These are not among the query's messages.
    pub warnings: Vec<Message>,
    judged: JudgedLaunches,
}

/// Generated kernels have names of hundreds of characters. A sentence shows this many.
const LONGEST_NAME: usize = 60;

impl Summary {
    /// What could save the most time, in a kernel or outside, with its evidence. Absent if no saving is known.
    pub fn largest_loss(&self) -> Option<String> {
        let Priority { kernels, finding } = self.priorities.first()?;
        let saving = duration(finding.saving_ns?);
        let (label, evidence) = (finding.label, &finding.evidence);
        let Some(first) = kernels.first().map(|&at| short_name(&self.kernels[at].name)) else {
            let when = if self.timeline.is_mostly_steady() { "" } else { ", in the steady state" };
            let gain = finding.gain().map(|gain| format!(" ({gain} without{when})")).unwrap_or_default();
            return Some(format!("{label}{gain}: {evidence}"));
        };
        let subject = match (kernels.len(), first.char_indices().nth(LONGEST_NAME)) {
            (1, None) => format!("{first} ({label})"),
            (1, Some((end, _))) => format!("{}… ({label})", &first[..end]),
            (several, _) => format!("{label} in {several} kernels"),
        };
        Some(format!("{subject}, where up to {saving} could be saved"))
    }
}

/// One kernel, or one variant of a kernel, on one GPU model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelSummary {
    /// The full name.
    pub name: String,
    /// Which of its launches these are.
    pub variant: Variant,
    /// Their number and durations. It holds no metrics.
    pub group: Group,
    /// Their share of all kernel time.
    pub share_pct: Option<f64>,
    /// Those that the verdict is true of: not the outliers, nor a few that have another bound. Its `first` is a launch
    /// of the shape that took the most time, and it holds no metrics.
    pub judged: Group,
    /// How many shapes those have.
    pub judged_shapes: usize,
    /// What bounds them.
    pub verdict: Verdict,
    /// What else costs time, with the largest gain first.
    pub findings: Vec<Finding>,
}

impl Summary {
    /// The index of the kernel whose verdict speaks for a launch. `scan` must be of the view that was summarised.
    pub fn kernel_of(&self, scan: &Scan, launch: &Dispatch) -> Option<usize> {
        self.judged.row_of(scan, launch).filter(|&row| row < self.kernels.len())
    }
}

impl KernelSummary {
    /// Whether it has too little of the time to be worth more than a line.
    pub fn is_trifling(&self) -> bool {
        self.share_pct.is_some_and(|share| share < TRIFLING_PCT)
    }

    /// Which launches the verdict rests on, where that is not all: `for 19 of 20 launches`.
    pub fn basis(&self) -> Option<String> {
        let (all, judged, sample) = (self.group.dispatches, self.judged.dispatches, self.judged.counted_dispatches);
        let scope = (judged < all).then(|| format!("for {} of {} launches", count(judged), count(all)));
        match scope {
            _ if !(1..judged).contains(&sample) => scope,
            Some(scope) => Some(format!("{scope}, from the counters of {}", count(sample))),
            None => Some(format!("from {} of {} launches", count(sample), count(all))),
        }
    }
}

/// Which launches of a kernel a [`KernelSummary`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Variant {
    /// All of them.
    Whole,
    /// Those of one shape, since its shapes differ much.
    Shape(Shape),
    /// Those of this many shapes, since other shapes have another bound.
    Shapes(usize),
    /// Those whose shapes have no row of their own.
    OtherShapes,
}

/// The default metrics over all of one GPU's samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampledGpu {
    /// The GPU.
    pub gpu: GpuKey,
    /// How many of its samples were measured.
    pub samples: u64,
    /// The sum of their lengths.
    pub covered_ns: u64,
    /// From the start of the first of them to the end of the last, counted from the run's start as `--time` is.
    pub span: Option<Interval>,
    /// Rates and ratios are over the whole time, and counts are per sample.
    pub metrics: Vec<(Metric, Option<f64>)>,
}

/// Ranks the kernels by time and gives verdicts on the first `most_kernels`.
pub fn summarise(scan: &Scan, most_kernels: usize) -> Summary {
    let shapes = group::by_keys(&Metrics::none(scan), &[Key::Kernel, Key::Shape], Aggregate::Mean);
    let total_duration_ns = shapes.iter().filter_map(|shape| shape.durations.total()).reduce(|a, b| a + b);
    let classifier = Classifier::new(scan);
    let Rows { kernels, other_kernels, judged } = rows::rank(&classifier, &shapes, total_duration_ns, most_kernels);
    let timeline = timeline::of_all_work(scan, MOST_GAPS);
    let gpus: Vec<GpuTime> = timeline.gpus.iter().map(GpuTimeline::time).collect();
    let sampled = sampled_gpus(scan);
    let mut warnings =
        [health::check_endings_of(scan, &shapes), health::check_all_beside(&classifier.metrics, &shapes)].concat();
    warnings.extend(group::partial_time(&shapes));
    warnings.extend(health::check_sensors(scan, &gpus));
    if shapes.is_empty() && sampled.is_empty() {
        warnings.push(scan.why_empty(false));
    }
    let summary = Summary {
        priorities: priorities::rank(&kernels, &timeline.findings, total_duration_ns),
        timeline,
        judged,
        kernels,
        totals: Vec::new(),
        other_kernels,
        dispatches: shapes.iter().map(|shape| shape.dispatches).sum(),
        total_duration_ns,
        gpus,
        serialised: scan.is_serialised(),
        sampled,
        pc_samples: pc_samples::overview(scan),
        warnings,
    };
    if scan.has_records(RecordKind::Dispatch) { summary } else { with_totals(scan, summary, most_kernels) }
}

fn with_totals(scan: &Scan, summary: Summary, most_kernels: usize) -> Summary {
    let mut totals = records::statistics::kernel_totals(scan);
    let dispatches = totals.iter().fold(0, |calls: u64, total| calls.saturating_add(total.calls));
    let total_duration_ns = totals.iter().filter_map(|total| total.total_ns).reduce(|a, b| a + b);
    let other_kernels = totals.len().saturating_sub(most_kernels) as u64;
    totals.truncate(most_kernels);
    Summary { totals, other_kernels, dispatches, total_duration_ns, ..summary }
}

fn sampled_gpus(scan: &Scan) -> Vec<SampledGpu> {
    if scan.sample_chunks().is_empty() {
        return Vec::new();
    }
    let metrics = Metrics::if_available(scan, &default_metrics(scan), &Dims::Device);
    let of_gpu = |group: SampleGroup| {
        let values = metrics.list().iter().cloned().zip(group.metrics.iter().map(AggregatedMetric::value));
        let since_start = |ns: u64| ns.saturating_sub(scan[scan[group.gpu].run].start_ns.unwrap_or(0));
        let span = group.span.map(|span| Interval::new(since_start(span.start_ns), since_start(span.end_ns)));
        SampledGpu {
            gpu: group.gpu,
            samples: group.samples,
            covered_ns: group.covered_ns,
            span,
            metrics: values.collect(),
        }
    };
    group::samples_by_gpu(&metrics).into_iter().map(of_gpu).collect()
}
