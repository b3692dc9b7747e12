//! Metrics made ready for one data set.

mod cell;
mod defaults;
mod gather;
pub(crate) mod model;
mod plan;
mod stock;

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use rcap_expr::{Constants, ErrorKind};
use rcap_format::Dimension;

pub use cell::{Cell, DIMENSIONS, Dims};
pub(crate) use gather::Gathered;
pub(crate) use plan::Plan;
pub(crate) use stock::{Stock, counter_key};

use crate::dataset::{Batch, LayoutKey};
use crate::text::{duration, some_of};
use crate::{Dataset, Error, GpuKey};
use plan::{Planner, Supply};

/// A list of metrics, compiled for the GPUs and passes of one [`Dataset`]. Results give them in the same order.
#[derive(Debug)]
pub struct Metrics {
    list: Vec<Metric>,
    pub(crate) classes: Vec<Class>,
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
    /// Whether it can be computed on any of the GPUs.
    pub available: bool,
    /// Whether no single pass has all its inputs.
    pub cross_pass: bool,
    /// Why it is null on some or all GPUs.
    pub gap: Option<String>,
}

/// GPUs that are alike, and how each metric is computed on them.
#[derive(Debug)]
pub(crate) struct Class {
    /// One of them.
    pub gpu: GpuKey,
    pub plans: Vec<Result<Plan, rcap_expr::Error>>,
    pub supply: Supply,
    /// The counters in use that are read with too few bits, and the duration past which they may wrap.
    narrow: Vec<(String, f64)>,
}

/// Taken for the wrap check when a GPU's highest clock is not known.
const TYPICAL_CLOCK_MHZ: f64 = 2500.0;

impl Dataset {
    /// Prepares counters and metrics, each once. An unknown name or a faulty formula is an error. A metric that
    /// this data cannot give is null, and [`messages`](Self::messages) says why.
    pub fn metrics(&self, names: &[impl AsRef<str>], dims: &Dims) -> Result<Metrics, Error> {
        let names: IndexSet<&str> = names.iter().map(AsRef::as_ref).collect();
        let metrics = self.probe(&names.into_iter().map(|name| (name, dims)).collect::<Vec<_>>());
        for index in (0..metrics.list.len()).filter(|&index| !metrics.list[index].available) {
            let mut errors = metrics.classes.iter().filter_map(|class| class.plans[index].as_ref().err());
            if let Some(fault) = errors.find(|error| !error.kind().is_unavailable()) {
                return Err(fault.clone().into());
            }
        }
        self.report(&metrics);
        Ok(metrics)
    }

    /// As [`metrics`](Self::metrics), but whatever cannot be computed is null and nothing is said.
    pub fn metrics_if_available(&self, names: &[impl AsRef<str>], dims: &Dims) -> Metrics {
        self.probe(&names.iter().map(|name| (name.as_ref(), dims)).collect::<Vec<_>>())
    }

    pub(crate) fn probe(&self, wanted: &[(&str, &Dims)]) -> Metrics {
        self.probe_with(wanted, |gpu| self.constants(gpu))
    }

    pub(crate) fn probe_with(&self, wanted: &[(&str, &Dims)], constants: impl Fn(GpuKey) -> Constants) -> Metrics {
        let (members, class_of_gpu) = self.classify(wanted);
        let class = |(gpu, layouts): (GpuKey, BTreeSet<LayoutKey>)| {
            let mut planner = Planner {
                stock: Stock::new(self, layouts),
                definitions: self.definitions(gpu),
                constants: constants(gpu),
                zero_on_division_by_zero: self.options.zero_on_division_by_zero,
                supply: Supply::default(),
            };
            let plans: Vec<_> = wanted.iter().map(|(name, dims)| planner.plan(name, dims)).collect();
            let clock = planner.constants.get("max_sclk").unwrap_or(TYPICAL_CLOCK_MHZ) / 1000.0;
            let counters = plans.iter().flatten().flat_map(|plan| &plan.counters);
            let narrow = counters.filter_map(|counter| Some((&counter.name, 2f64.powi(counter.bits?.into()) / clock)));
            let narrow = narrow.collect::<IndexMap<_, _>>().into_iter().map(|(name, ns)| (name.clone(), ns)).collect();
            Class { gpu, plans, supply: planner.supply, narrow }
        };
        let classes: Vec<Class> = members.into_iter().map(class).collect();
        let list = wanted.iter().enumerate().map(|(index, (name, _))| self.describe(name, index, &classes)).collect();
        let cells = || classes.iter().flat_map(|class| &class.plans).flatten().map(|plan| plan.cells[0]);
        let applies = |dimension: &Dimension| {
            cells().any(|cell| cell.index(*dimension).is_some())
                || wanted.iter().any(|(_, dims)| matches!(dims, Dims::Listed(listed) if listed.contains(dimension)))
        };
        let dims = DIMENSIONS.into_iter().filter(applies).collect();
        Metrics { list, classes, class_of_gpu, dims }
    }

    /// Sorts the chosen GPUs by model, and by any other property that the formulas read.
    pub(crate) fn classify(&self, wanted: &[(&str, &Dims)]) -> (Vec<(GpuKey, BTreeSet<LayoutKey>)>, Vec<usize>) {
        let mut read: IndexMap<usize, BTreeSet<String>> = IndexMap::new();
        let mut classes = IndexMap::new();
        let mut class_of_gpu = vec![0; self.gpus().count()];
        for (gpu, _) in self.chosen_gpus() {
            let (model, constants) = (self.model_of(gpu), self.constants(gpu));
            let names = read.entry(model).or_insert_with(|| {
                let needs = wanted.iter().map(|(name, _)| self.definitions(gpu).requirements_with(name, &constants));
                needs.flatten().flat_map(|needs| needs.constants).collect()
            });
            let values: Vec<_> = names.iter().map(|name| constants.get(name).map(f64::to_bits)).collect();
            let entry = classes.entry((model, values));
            class_of_gpu[gpu.index()] = entry.index();
            entry.or_insert_with(|| (gpu, BTreeSet::new())).1.extend(self.layouts_of(gpu));
        }
        (classes.into_values().collect(), class_of_gpu)
    }

    fn describe(&self, name: &str, index: usize, classes: &[Class]) -> Metric {
        let definition = classes.iter().find_map(|class| self.definitions(class.gpu).get(name));
        let plans = || classes.iter().filter_map(|class| class.plans[index].as_ref().ok());
        let gap = classes.iter().find_map(|class| {
            let cause = class.plans[index].as_ref().err()?.message();
            Some(if classes.len() > 1 { format!("on {}, {cause}", self[class.gpu].model()) } else { cause.to_owned() })
        });
        let unit =
            definition.as_ref().map_or(if name == rcap_expr::DURATION { "ns" } else { "" }, |found| found.unit());
        Metric {
            name: name.to_owned(),
            unit: unit.to_owned(),
            description: definition.as_ref().map(|found| found.description().to_owned()).unwrap_or_default(),
            available: plans().next().is_some(),
            cross_pass: plans().any(Plan::is_cross_pass),
            gap,
        }
    }

    fn report(&self, metrics: &Metrics) {
        let mut gaps: IndexMap<&str, Vec<&str>> = IndexMap::new();
        let mut collectable = Vec::new();
        for (index, metric) in metrics.list.iter().enumerate() {
            let Some(gap) = &metric.gap else { continue };
            gaps.entry(gap).or_default().push(&metric.name);
            let mut errors = metrics.classes.iter().filter_map(|class| class.plans[index].as_ref().err());
            if errors.any(|error| matches!(error.kind(), ErrorKind::MissingInput | ErrorKind::NeedsCells)) {
                collectable.push(metric.name.as_str());
            }
        }
        for (gap, names) in gaps {
            self.log.warn(format!(
                "{} {} null: {gap}",
                some_of(&names, 6),
                if names.len() == 1 { "is" } else { "are" }
            ));
        }
        if !collectable.is_empty() {
            self.log.note(format!("to collect what is missing: {}", self.collect_command(&collectable)));
        }
        let crossing: Vec<_> =
            metrics.list.iter().filter(|metric| metric.cross_pass).map(|metric| &metric.name).collect();
        if !crossing.is_empty() {
            let names = some_of(&crossing, 12);
            self.log.note(format!("cross-pass, so computed from counters of different executions: {names}"));
        }
    }
}

impl Metrics {
    /// The metrics, in the order that they were asked for.
    pub fn list(&self) -> &[Metric] {
        &self.list
    }

    /// The place of a metric in results.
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
        let of_class = |class: &Class| (0..self.list.len()).map(|metric| class.cells(metric).len()).sum();
        self.classes.iter().map(of_class).max().unwrap_or(0)
    }

    pub(crate) fn class_of(&self, gpu: GpuKey) -> usize {
        self.class_of_gpu[gpu.index()]
    }

    pub(crate) fn gather<R>(&self, dataset: &Dataset, batch: &Batch<R>) -> (&Class, Gathered) {
        let class = &self.classes[self.class_of(batch.gpu)];
        class.check_wrap(dataset, batch);
        (class, Gathered::new(dataset, batch, &class.supply))
    }
}

impl Class {
    pub fn cells(&self, metric: usize) -> &[Cell] {
        self.plans[metric].as_ref().map_or(&[], |plan| &plan.cells)
    }

    /// Adds a plan for each input of the first metric, which gives that input as the metric reads it.
    pub fn add_inputs_of_first(&mut self) {
        let Some(Ok(first)) = self.plans.first() else { return };
        let inputs: Vec<_> = first.feeds.iter().map(|&feed| Plan::of_feed(feed, &self.supply)).collect();
        self.plans.extend(inputs);
    }

    fn check_wrap<R>(&self, dataset: &Dataset, batch: &Batch<R>) {
        if self.narrow.is_empty() || batch.passes.is_empty() {
            return;
        }
        let longest = batch.positions.iter().map(|&row| batch.own_durations[row as usize]).fold(0.0, f64::max);
        let at_risk: Vec<_> = self.narrow.iter().filter(|(_, limit)| longest >= *limit).collect();
        if let Some((_, limit)) = at_risk.first() {
            let names: Vec<_> = at_risk.iter().map(|(name, _)| name).collect();
            dataset.log.warn(format!(
                "{} may have wrapped and be too low where a count lasted over {}: only 32 bits are read",
                some_of(&names, 4),
                duration(*limit),
            ));
        }
    }
}
