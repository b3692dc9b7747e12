//! GPUs that are alike, and how the metrics are computed on them.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use rcap_expr::Architecture;

use super::plan::{GatherPlan, Planner};
use super::validity::{PassChecks, most_cycles_per_ns};
use super::{Cell, Dims, Plan, RecordedCounters};
use crate::store::{GpuKey, LayoutKey, Store};
use crate::view::View;

/// GPUs of one model, which also agree in every other property that the metrics read.
#[derive(Debug)]
pub(crate) struct GpuClass {
    /// One of them.
    pub gpu: GpuKey,
    /// One for each metric.
    pub plans: Vec<Result<Plan, rcap_expr::Error>>,
    pub gather: GatherPlan,
    /// The metrics that another tool recorded, and that are computed from the raw counters instead.
    pub recomputed: Vec<String>,
    /// For each layout that the metrics read; none if the inputs are to be taken as recorded.
    pub(super) checks: BTreeMap<LayoutKey, PassChecks>,
}

/// One GPU of a class, and the layouts that were recorded on any of them.
pub(crate) type ClassMember = (GpuKey, BTreeSet<LayoutKey>);

/// The chosen GPUs, sorted by model.
pub(crate) fn gpu_classes(view: &View) -> Vec<ClassMember> {
    classify(view, &[]).0
}

/// Sorts the chosen GPUs by model, and by any other property that the formulas read. Also gives each GPU's class.
pub(super) fn classify(view: &View, wanted: &[(&str, &Dims)]) -> (Vec<ClassMember>, Vec<usize>) {
    // One GPU is one class, whatever the formulas read.
    let wanted = if view.chosen_gpus().nth(1).is_some() { wanted } else { &[] };
    let mut read: IndexMap<usize, BTreeSet<String>> = IndexMap::new();
    let mut classes = IndexMap::new();
    let mut class_of_gpu = vec![0; view.gpus().count()];
    for (gpu, _) in view.chosen_gpus() {
        let (model, constants) = (view.model_of(gpu), view.constants(gpu));
        let names = read.entry(model).or_insert_with(|| {
            let needs = wanted.iter().map(|(name, _)| view.definitions(gpu).requirements_with(name, constants));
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
    pub fn new(store: &Store, gpu: GpuKey, layouts: BTreeSet<LayoutKey>, wanted: &[(&str, &Dims)]) -> Self {
        let corrects = !store.options().as_recorded;
        let mut recorded = RecordedCounters::new(store, layouts);
        let misderived = if corrects { &Architecture::of(&store[gpu].agent.arch).misderived[..] } else { &[] };
        let recomputed = recorded.prefer_raw(misderived, store.definitions(gpu));
        let can_cap = corrects && most_cycles_per_ns(store, gpu).is_some();
        let mut planner = Planner {
            recorded: if can_cap { recorded.with_capped_cycles() } else { recorded },
            definitions: store.definitions(gpu),
            constants: store.constants(gpu),
            dispatches_only: if corrects { store.sections().metrics("dispatches_only").collect() } else { Vec::new() },
            zero_on_division_by_zero: store.options().zero_on_division_by_zero,
            gather: GatherPlan::default(),
        };
        let plans = planner.plan_all(wanted);
        let gather = planner.gather;
        let mut checks = BTreeMap::new();
        if corrects {
            let reads_durations = gather.columns.iter().any(|column| column.is_capped || column.is_duration());
            for &layout in gather.candidates.iter().flatten() {
                checks.entry(layout).or_insert_with(|| PassChecks::new(store, gpu, layout, reads_durations));
            }
        }
        Self { gpu, plans, gather, recomputed, checks }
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
}
