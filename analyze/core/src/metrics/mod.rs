//! Metrics compiled for the GPUs and passes that one scan reads.

mod cell;
mod class;
mod defaults;
mod gather;
mod launch;
mod plan;
mod recorded;
mod rows;
mod sets;
mod shares;
mod validity;

use indexmap::{IndexMap, IndexSet};
use rcap_expr::{Constants, ErrorKind, LaunchValue};
use rcap_format::Dimension;

use crate::error::Error;
use crate::message::Code;
use crate::store::{GpuKey, Store};
use crate::text::some_of;
use crate::view::{Batch, Scan};

pub use cell::{Cell, DIMENSIONS, Dims};
pub(crate) use class::{GpuClass, gpu_classes};
pub(crate) use defaults::{collect_command, rcap_command};
pub use defaults::{computable_metrics, default_metrics};
pub(crate) use gather::Gathered;
pub(crate) use launch::MetricRow;
pub(crate) use plan::{Plan, Term};
pub use rcap_expr::Per;
pub(crate) use recorded::RecordedCounters;
pub use rows::Values;
pub use sets::{counts_per, metrics_of_set};
pub(crate) use validity::counting_remedy;

/// A list of metrics, compiled for one [`Scan`]. It holds that scan, so it cannot be applied to other data. Results
/// give the metrics in the order of [`list`](Self::list).
pub struct Metrics<'a> {
    scan: &'a Scan,
    list: Vec<Metric>,
    pub(crate) classes: Vec<GpuClass>,
    class_of_gpu: Vec<usize>,
    dims: Vec<Dimension>,
}

/// What is known of a metric before any row is read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// The name that was asked for.
    pub name: String,
    /// Its unit; empty if it has none or it is unknown.
    pub unit: String,
    /// What it means.
    pub description: String,
    /// Whether it is the duration or a figure of the launch, which tables of dispatches have anyway.
    pub(crate) is_of_dispatch: bool,
    /// Whether it can be computed on any of the GPUs.
    pub available: bool,
    /// Whether no single pass has all its inputs.
    pub cross_pass: bool,
    /// Why it is null on some or all GPUs.
    pub gap: Option<String>,
}

impl<'a> Metrics<'a> {
    /// Compiles counters and metrics, each once. An unknown name or a faulty formula is an error. A metric that
    /// this data cannot give is null, and a message says why.
    pub fn new(scan: &'a Scan, names: &[impl AsRef<str>], dims: &Dims) -> Result<Self, Error> {
        let names: IndexSet<&str> = names.iter().map(AsRef::as_ref).collect();
        let metrics = Self::if_available(scan, &Vec::from_iter(names), dims);
        for index in (0..metrics.list.len()).filter(|&index| !metrics.list[index].available) {
            if let Some(fault) = metrics.errors(index).find(|error| !error.kind().is_unavailable()) {
                return Err(fault.clone().into());
            }
        }
        metrics.report_gaps();
        Ok(metrics)
    }

    /// As [`new`](Self::new), but whatever cannot be computed is null, with no message.
    pub fn if_available(scan: &'a Scan, names: &[impl AsRef<str>], dims: &Dims) -> Self {
        let wanted: Vec<_> = names.iter().map(|name| (name.as_ref(), dims)).collect();
        Self::compile(scan, &wanted)
    }

    /// The named metrics, or else the default ones, which are never an error.
    pub fn named_or_default(scan: &'a Scan, names: Option<&[String]>, dims: &Dims) -> Result<Self, Error> {
        if let Some(names) = names {
            return Self::new(scan, names, dims);
        }
        let names = default_metrics(scan);
        Ok(Self::new(scan, &names, dims).unwrap_or_else(|_| Self::if_available(scan, &names, dims)))
    }

    /// No metrics, for reading dispatches without their counters.
    pub fn none(scan: &'a Scan) -> Self {
        Self::compile(scan, &[])
    }

    pub(crate) fn compile(scan: &'a Scan, wanted: &[(&str, &Dims)]) -> Self {
        let (members, class_of_gpu) = class::classify(scan, wanted);
        let class = |(gpu, layouts)| GpuClass::new(scan, gpu, layouts, wanted);
        let classes: Vec<GpuClass> = members.into_iter().map(class).collect();
        let list = wanted.iter().enumerate().map(|(index, (name, _))| describe(scan, name, index, &classes)).collect();
        let cells = || classes.iter().flat_map(|class| &class.plans).flatten().map(|plan| plan.cells[0]);
        let applies = |dimension: &Dimension| {
            cells().any(|cell| cell.index(*dimension).is_some())
                || wanted.iter().any(|(_, dims)| matches!(dims, Dims::Listed(listed) if listed.contains(dimension)))
        };
        let dims = DIMENSIONS.into_iter().filter(applies).collect();
        Self { scan, list, classes, class_of_gpu, dims }
    }

    /// The scan that they were compiled for.
    pub fn scan(&self) -> &'a Scan {
        self.scan
    }

    /// The metrics, in the order that they were asked for.
    pub fn list(&self) -> &[Metric] {
        &self.list
    }

    /// The index of a metric in results.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.list.iter().position(|metric| metric.name == name)
    }

    /// The dimensions that were listed, or that some metric's cells have.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dims
    }

    /// The cells for which a metric has values on a GPU; none if it cannot be computed there.
    pub fn cells(&self, gpu: GpuKey, metric: usize) -> &[Cell] {
        self.classes.get(self.class_of(gpu)).map_or(&[], |class| class.cells(metric))
    }

    /// The most values that a row can have.
    pub(crate) fn values_per_row(&self) -> usize {
        let of_class = |class: &GpuClass| (0..self.list.len()).map(|metric| class.cells(metric).len()).sum();
        self.classes.iter().map(of_class).max().unwrap_or(0)
    }

    pub(crate) fn class_of(&self, gpu: GpuKey) -> usize {
        self.class_of_gpu[gpu.index()]
    }

    /// The plan of each metric, on each class of GPUs that can compute it.
    pub(crate) fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.classes.iter().flat_map(|class| &class.plans).flatten()
    }

    /// Whether a metric reads counters, and some class of GPUs recorded them all. It may still lack a constant.
    pub(crate) fn has_its_counters(&self, metric: usize) -> bool {
        self.classes.iter().any(|class| match &class.plans[metric] {
            Ok(plan) => !plan.counters.is_empty(),
            Err(error) => {
                let needs = self.scan.definitions(class.gpu).requirements(&self.list[metric].name);
                needs.is_ok_and(|needs| !needs.counters.is_empty())
                    && !error.missing().is_empty()
                    && error.missing().iter().all(|name| Constants::is_known(name))
            }
        })
    }

    /// Reads the counters of a batch, and computes the terms of all metrics.
    pub(crate) fn gather<R: MetricRow>(&self, batch: &Batch<R>) -> Gathered<'_> {
        let class = &self.classes[self.class_of(batch.gpu)];
        Gathered::new(class, batch, self.scan)
    }

    fn errors(&self, metric: usize) -> impl Iterator<Item = &rcap_expr::Error> {
        self.classes.iter().filter_map(move |class| class.plans[metric].as_ref().err())
    }

    fn report_gaps(&self) {
        let log = self.scan.log();
        let mut gaps: IndexMap<&str, Vec<&str>> = IndexMap::new();
        let mut collectable = Vec::new();
        for (index, metric) in self.list.iter().enumerate() {
            let Some(gap) = &metric.gap else { continue };
            gaps.entry(gap).or_default().push(&metric.name);
            if self.errors(index).any(|error| matches!(error.kind(), ErrorKind::MissingInput | ErrorKind::NeedsCells)) {
                collectable.push(metric.name.as_str());
            }
        }
        for (gap, names) in gaps {
            let verb = if names.len() == 1 { "is" } else { "are" };
            log.warn(Code::MetricUnavailable, format!("{} {verb} null: {gap}", some_of(&names, 6)));
        }
        if !collectable.is_empty() {
            let command = collect_command(self.scan, &collectable);
            log.note(Code::HowToCollect, format!("to collect what is missing: {command}"));
        }
        for name in self.classes.iter().flat_map(|class| &class.recomputed).filter(|name| self.position(name).is_some())
        {
            let text =
                format!("{name} is computed from the raw counters, as AMD's formula has missed 256-byte requests");
            log.note(Code::RecomputedMetric, text);
        }
        let crossing: Vec<_> = self.list.iter().filter(|metric| metric.cross_pass).map(|metric| &metric.name).collect();
        if !crossing.is_empty() {
            let names = some_of(&crossing, 12);
            log.note(
                Code::CrossPass,
                format!("cross-pass, so computed from counters of different executions: {names}"),
            );
        }
    }
}

fn describe(store: &Store, name: &str, index: usize, classes: &[GpuClass]) -> Metric {
    let definition = classes.iter().find_map(|class| store.definitions(class.gpu).get(name));
    let plans = || classes.iter().filter_map(|class| class.plans[index].as_ref().ok());
    let gap = classes.iter().find_map(|class| {
        let cause = class.plans[index].as_ref().err()?.message();
        Some(if classes.len() > 1 { format!("on {}, {cause}", store[class.gpu].model()) } else { cause.to_owned() })
    });
    let (unit, description) = match (&definition, LaunchValue::named(name)) {
        (Some(found), _) => (found.unit(), found.description()),
        (None, Some(value)) => (value.unit(), value.description()),
        (None, None) => (if name == rcap_expr::DURATION { "ns" } else { "" }, ""),
    };
    Metric {
        name: name.to_owned(),
        unit: unit.to_owned(),
        description: description.to_owned(),
        is_of_dispatch: definition.is_none() && (name == rcap_expr::DURATION || LaunchValue::named(name).is_some()),
        available: plans().next().is_some(),
        cross_pass: plans().any(Plan::is_cross_pass),
        gap,
    }
}
