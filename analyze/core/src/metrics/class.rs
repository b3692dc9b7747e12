//! GPUs that are alike, and how the metrics are computed on them.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rcap_expr::Constants;

use super::plan::{GatherPlan, Planner};
use super::{Cell, Dims, Plan, RecordedCounters};
use crate::message::{Code, Log};
use crate::store::{GpuKey, LayoutKey, Store};
use crate::text::{duration, some_of};
use crate::view::{Batch, View};

/// Taken for the wrap check when a GPU's maximum clock is not known.
const TYPICAL_CLOCK_MHZ: f64 = 2500.0;

/// GPUs of one model, which also agree in every other property that the metrics read.
#[derive(Debug)]
pub(crate) struct GpuClass {
    /// One of them.
    pub gpu: GpuKey,
    /// One for each metric.
    pub plans: Vec<Result<Plan, rcap_expr::Error>>,
    pub gather: GatherPlan,
    /// The counters in use that are read with too few bits, and the duration past which they may wrap.
    wrap_limits_ns: IndexMap<String, f64>,
}

/// One GPU of a class, and the layouts that were recorded on any of them.
pub(crate) type ClassMember = (GpuKey, BTreeSet<LayoutKey>);

/// The chosen GPUs, sorted by model.
pub(crate) fn gpu_classes(view: &View) -> Vec<ClassMember> {
    classify(view, &[]).0
}

/// Sorts the chosen GPUs by model, and by any other property that the formulas read. Also gives each GPU's class.
pub(super) fn classify(view: &View, wanted: &[(&str, &Dims)]) -> (Vec<ClassMember>, Vec<usize>) {
    let mut read: IndexMap<usize, BTreeSet<String>> = IndexMap::new();
    let mut classes = IndexMap::new();
    let mut class_of_gpu = vec![0; view.gpus().count()];
    for (gpu, _) in view.chosen_gpus() {
        let (model, constants) = (view.model_of(gpu), view.constants(gpu));
        let names = read.entry(model).or_insert_with(|| {
            let needs = wanted.iter().map(|(name, _)| view.definitions(gpu).requirements_with(name, &constants));
            needs.flatten().flat_map(|needs| needs.constants).collect()
        });
        let values: Vec<_> = names.iter().map(|name| constants.get(name).map(f64::to_bits)).collect();
        let entry = classes.entry((model, values));
        class_of_gpu[gpu.index()] = entry.index();
        entry.or_insert_with(|| (gpu, BTreeSet::new())).1.extend(view.layouts_of(gpu));
    }
    (classes.into_values().collect(), class_of_gpu)
}

impl GpuClass {
    pub fn new(
        store: &Store,
        gpu: GpuKey,
        layouts: BTreeSet<LayoutKey>,
        constants: Constants,
        wanted: &[(&str, &Dims)],
    ) -> Self {
        let cycles_per_ns = constants.get("max_sclk").unwrap_or(TYPICAL_CLOCK_MHZ) / 1000.0;
        let mut planner = Planner {
            recorded: RecordedCounters::new(store, layouts),
            definitions: store.definitions(gpu),
            constants,
            zero_on_division_by_zero: store.options().zero_on_division_by_zero,
            gather: GatherPlan::default(),
        };
        let plans = planner.plan_all(wanted);
        let counters = plans.iter().flatten().flat_map(|plan| &plan.counters);
        let wrap_limits_ns = counters
            .filter_map(|counter| Some((counter.name.clone(), 2f64.powi(counter.bits?.into()) / cycles_per_ns)))
            .collect();
        Self { gpu, plans, gather: planner.gather, wrap_limits_ns }
    }

    pub fn cells(&self, metric: usize) -> &[Cell] {
        self.plans[metric].as_ref().map_or(&[], |plan| &plan.cells)
    }

    /// Adds a plan for each input of the first metric, which gives that input as the metric reads it.
    pub fn add_inputs_of_first(&mut self) {
        let Some(Ok(first)) = self.plans.first() else { return };
        let inputs: Vec<_> = first.inputs.iter().map(|input| Plan::of_input(input, &mut self.gather)).collect();
        self.plans.extend(inputs);
    }

    pub(super) fn warn_of_wrap<R>(&self, batch: &Batch<R>, log: &Log) {
        if self.wrap_limits_ns.is_empty() || batch.passes.is_empty() {
            return;
        }
        let longest = batch.positions.iter().map(|&row| batch.own_durations[row as usize]).fold(0.0, f64::max);
        let at_risk: Vec<_> = self.wrap_limits_ns.iter().filter(|(_, limit)| longest >= **limit).collect();
        if let Some((_, limit)) = at_risk.first() {
            let names: Vec<_> = at_risk.iter().map(|(name, _)| name).collect();
            let text = format!(
                "{} may have wrapped, and so be too low, for measurements longer than {}: the hardware counters have \
                 only 32 bits. Measure shorter kernels or sample more often",
                some_of(&names, 4),
                duration(**limit),
            );
            log.warn(Code::PossibleWrap, text);
        }
    }
}
