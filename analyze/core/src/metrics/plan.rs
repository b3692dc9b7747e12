//! How the metrics are computed on one class of GPUs: their shared program, and the pass that each input is read from.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rcap_expr::{Constants, Definitions, DivZero, LaunchValue, Offer, Program, Shape};
use rcap_format::{Counter, CounterKind, Dimension};

use super::cell::in_formulas;
use super::{Cell, Dims, RecordedCounters};
use crate::store::LayoutKey;

/// The layouts that all hold some set of inputs, best first. Each row reads the first that it has.
/// With no layouts, it stands for the row's own duration.
pub(crate) type CandidateLayouts = Vec<LayoutKey>;

/// One column to be gathered for a batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InputColumn {
    /// An index into [`GatherPlan::candidates`].
    pub candidates: usize,
    /// The counter's position in each of those layouts; empty for the duration and the launch.
    pub positions: Vec<usize>,
    pub launch: Option<LaunchValue>,
    pub needs_cells: bool,
    /// Whether it is the active cycles, limited to the duration.
    pub is_capped: bool,
    pub cells: usize,
}

impl InputColumn {
    pub fn is_duration(&self) -> bool {
        self.positions.is_empty() && self.launch.is_none()
    }
}

/// A program, and the column that each of its inputs is read from.
///
/// Two metrics may read one counter from different passes. They then share the program but not the binding, so there
/// is about one binding for each set of passes. Within one, a term is computed once however many metrics use it.
#[derive(Debug)]
pub(crate) struct Binding {
    pub program: Arc<Program>,
    /// For each of the program's inputs, an index into [`GatherPlan::columns`] if a metric of this binding reads it.
    pub columns: Vec<Option<usize>>,
}

/// What is read and computed for each batch, for all metrics together.
#[derive(Debug, Default)]
pub(crate) struct GatherPlan {
    pub candidates: IndexSet<CandidateLayouts>,
    pub columns: IndexSet<InputColumn>,
    pub bindings: Vec<Binding>,
}

impl GatherPlan {
    /// The column of a figure of the launch, or else of the duration.
    fn of_dispatch(&mut self, candidates: usize, launch: Option<LaunchValue>) -> usize {
        self.columns
            .insert_full(InputColumn {
                candidates,
                positions: Vec::new(),
                launch,
                needs_cells: false,
                is_capped: false,
                cells: 1,
            })
            .0
    }

    /// The first binding of `program` that can read these inputs from these columns, or else a new one.
    fn bind(&mut self, program: &Arc<Program>, inputs: &[BoundInput]) -> usize {
        let agrees = |binding: &Binding| {
            Arc::ptr_eq(&binding.program, program)
                && inputs.iter().all(|input| binding.columns[input.index].is_none_or(|column| column == input.column))
        };
        let binding = self.bindings.iter().position(agrees).unwrap_or_else(|| {
            self.bindings.push(Binding { program: program.clone(), columns: vec![None; program.inputs().len()] });
            self.bindings.len() - 1
        });
        for input in inputs {
            self.bindings[binding].columns[input.index] = Some(input.column);
        }
        binding
    }

    /// The layouts that an input is read from.
    pub fn layouts_of(&self, input: &BoundInput) -> &[LayoutKey] {
        &self.candidates[self.columns[input.column].candidates]
    }
}

/// One input of a metric.
#[derive(Debug)]
pub(crate) struct BoundInput {
    /// An index into the program's inputs.
    pub index: usize,
    /// An index into [`GatherPlan::columns`].
    pub column: usize,
}

/// The terms of a metric that are read from one pass.
#[derive(Debug)]
pub(crate) struct Part {
    /// An index into [`GatherPlan::candidates`].
    pub candidates: usize,
    /// The column of that pass's duration, where a rate spans passes.
    pub duration: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Term {
    /// An index into the program's terms.
    pub index: usize,
    pub part: usize,
    pub cells: usize,
    /// False for a percentage or mean that another tool computed, and for a size such as a workgroup's. A total of
    /// those means nothing.
    pub adds_up: bool,
}

/// How one metric is computed.
#[derive(Debug)]
pub(crate) struct Plan {
    pub program: Arc<Program>,
    /// An index into the program's metrics.
    pub index: usize,
    /// An index into [`GatherPlan::bindings`].
    pub binding: usize,
    pub inputs: Vec<BoundInput>,
    /// One, unless the metric is cross-pass. The first supplies `duration_ns`.
    pub parts: Vec<Part>,
    /// The metric's terms, in its own order.
    pub terms: Vec<Term>,
    pub cells: Arc<[Cell]>,
    /// Whether it is null for samples.
    pub is_for_dispatches_only: bool,
    /// Whether it reads a percentage or mean that another tool computed.
    pub averages_reported_values: bool,
    /// The counters that it reads.
    pub counters: Vec<Counter>,
}

pub(super) struct Planner<'a> {
    pub recorded: RecordedCounters<'a>,
    pub definitions: &'a Definitions,
    pub constants: &'a Constants,
    /// The metrics that mean nothing for samples.
    pub dispatches_only: Vec<&'a str>,
    pub zero_on_division_by_zero: bool,
    pub gather: GatherPlan,
}

impl Planner<'_> {
    /// Compiles all metrics that keep the same dimensions into one program, so that they share what they have in common.
    pub fn plan_all(&mut self, wanted: &[(&str, &Dims)]) -> Vec<Result<Plan, rcap_expr::Error>> {
        let mut names: IndexMap<&[Dimension], IndexSet<&str>> = IndexMap::new();
        for (name, dims) in wanted {
            names.entry(dims.kept()).or_default().insert(name);
        }
        let programs: IndexMap<_, _> = names.iter().map(|(&kept, names)| (kept, self.compile(names, kept))).collect();
        let plan = |(name, dims): &(&str, &Dims)| {
            let index = names[dims.kept()].get_index_of(name).unwrap_or_default();
            self.plan(&programs[dims.kept()], index, dims)
        };
        wanted.iter().map(plan).collect()
    }

    fn compile(&self, names: &IndexSet<&str>, kept: &[Dimension]) -> Arc<Program> {
        let div_zero = if self.zero_on_division_by_zero { DivZero::Zero } else { DivZero::Null };
        let kept = kept.iter().filter_map(|&dimension| in_formulas(dimension));
        let options = rcap_expr::Options::table().keep(kept).div_zero(div_zero);
        let names = Vec::from_iter(names);
        Arc::new(Program::compile(self.definitions, &names, self.recorded.offers(), self.constants, &options))
    }

    fn plan(&mut self, program: &Arc<Program>, index: usize, dims: &Dims) -> Result<Plan, rcap_expr::Error> {
        let metric = program.metrics()[index].as_ref().map_err(Clone::clone)?;
        let (candidates, part_of) = self.assign_passes(program, &metric.inputs);
        let times_each_pass = metric.is_rate && candidates.len() > 1;
        let part = |layouts: &CandidateLayouts| {
            let candidates = self.gather.candidates.insert_full(layouts.clone()).0;
            Part { candidates, duration: times_each_pass.then(|| self.gather.of_dispatch(candidates, None)) }
        };
        let parts: Vec<Part> = candidates.iter().map(part).collect();
        let bound = |&index: &usize| {
            let (input, part) = (&program.inputs()[index], part_of[index]);
            if !input.is_offer() {
                return BoundInput { index, column: self.gather.of_dispatch(parts[part].candidates, input.launch) };
            }
            let column = InputColumn {
                candidates: parts[part].candidates,
                positions: candidates[part]
                    .iter()
                    .filter_map(|&layout| self.recorded.position(input, layout))
                    .collect(),
                launch: None,
                needs_cells: input.needs_cells,
                is_capped: self.recorded.is_capped(input.offer),
                cells: input.cells,
            };
            BoundInput { index, column: self.gather.columns.insert_full(column).0 }
        };
        let inputs: Vec<BoundInput> = metric.inputs.iter().map(bound).collect();
        let binding = self.gather.bind(program, &inputs);

        let counter = |&input: &usize| {
            let input = &program.inputs()[input];
            input.is_offer().then(|| self.recorded.counter(input.offer))
        };
        let term = |&index: &usize| {
            let term = &program.terms()[index];
            Term {
                index,
                part: term.inputs.iter().map(|&input| part_of[input]).max().unwrap_or(0),
                cells: term.shape.cells(),
                adds_up: term.inputs.iter().filter_map(counter).all(|counter| self.adds_up(counter))
                    && term.inputs.iter().filter_map(|&input| program.inputs()[input].launch).all(LaunchValue::adds_up),
            }
        };
        let terms = metric.terms.iter().map(term).collect();
        let counters: Vec<Counter> = metric.inputs.iter().filter_map(counter).cloned().collect();
        let cells = self.cells(&metric.shape, &counters, dims);
        let is_for_dispatches_only = self.dispatches_only.contains(&metric.name.as_str());
        Ok(Plan {
            program: program.clone(),
            index,
            is_for_dispatches_only,
            averages_reported_values: counters.iter().any(|counter| !self.adds_up(counter)),
            binding,
            inputs,
            parts,
            terms,
            cells,
            counters,
        })
    }

    /// Spreads a metric's inputs over as few passes as it can find. Returns the layouts of each part, and the part of
    /// each of the program's inputs.
    fn assign_passes(&self, program: &Program, used: &[usize]) -> (Vec<CandidateLayouts>, Vec<usize>) {
        let inputs = program.inputs();
        let holds = |layout: LayoutKey, input: usize| self.recorded.position(&inputs[input], layout).is_some();
        let mut left: Vec<usize> = used.iter().copied().filter(|&input| inputs[input].is_offer()).collect();
        let (mut parts, mut part_of) = (Vec::new(), vec![0; inputs.len()]);
        // In reverse, since the last of equals wins and the earliest pass should.
        let fullest = |left: &[usize]| {
            let held = |&layout: &LayoutKey| left.iter().copied().filter(|&input| holds(layout, input)).collect();
            self.recorded.layouts.iter().rev().map(held).max_by_key(Vec::len).filter(|taken| !taken.is_empty())
        };
        while let Some(taken) = fullest(&left) {
            taken.iter().for_each(|&input| part_of[input] = parts.len());
            left.retain(|input| !taken.contains(input));
            let holds_all = |layout: &LayoutKey| taken.iter().all(|&input| holds(*layout, input));
            parts.push(self.recorded.layouts.iter().copied().filter(holds_all).collect());
        }
        if parts.is_empty() {
            parts.push(CandidateLayouts::new());
        }
        (parts, part_of)
    }

    /// Formulas drop a dimension of one position. Tables show it as index 0, if nothing else was folded away.
    fn cells(&self, shape: &Shape, counters: &[Counter], dims: &Dims) -> Arc<[Cell]> {
        let extent = |counter: &Counter, dimension| counter.dims.iter().find(|dim| dim.0 == dimension).map(|dim| dim.1);
        let in_result = |dimension| in_formulas(dimension).is_some_and(|dimension| shape.extent(dimension) > 1);
        let unfolded = !counters.is_empty()
            && (counters.iter().flat_map(|counter| &counter.dims))
                .all(|&(dimension, extent)| extent == 1 || in_result(dimension) || !dims.kept().contains(&dimension));
        let only_die = matches!(dims, Dims::Listed(_)) && self.constants.get("num_xcd") == Some(1.0);
        let is_single = |dimension| {
            let has_one =
                |counter| extent(counter, dimension).map_or(only_die && dimension == Dimension::Xcc, |n| n == 1);
            unfolded && dims.kept().contains(&dimension) && counters.iter().all(has_one)
        };
        let cell = |at: usize| {
            Cell::new(|dimension| shape.coordinate(at, in_formulas(dimension)?).or(is_single(dimension).then_some(0)))
        };
        (0..shape.cells()).map(cell).collect()
    }

    /// AMD's files mix counts with percentages and means, and mark neither. Counts are named in capitals.
    fn adds_up(&self, counter: &Counter) -> bool {
        let name = counter.name.as_str();
        let is_share = self.definitions.get(name).is_some_and(|definition| definition.unit() == "%");
        let named_as_count = !name.trim_end_matches("_sum").contains(char::is_lowercase) && !name.ends_with("_UTIL");
        counter.kind != CounterKind::Reported
            || !is_share && (named_as_count || matches!(name, "Wavefronts" | "FetchSize" | "WriteSize"))
    }
}

impl Plan {
    /// The sum over the cells of one gathered column.
    pub fn of_input(input: &BoundInput, gather: &mut GatherPlan) -> Result<Self, rcap_expr::Error> {
        let InputColumn { candidates, cells, .. } = gather.columns[input.column];
        let offer = Offer::cells("input", Shape::new([(rcap_expr::Dimension::Instance, cells as u32)])?);
        let options = rcap_expr::Options::table();
        let program = Program::compile(&Definitions::empty(""), &["input"], &[offer], &Constants::default(), &options);
        let (program, inputs) = (Arc::new(program), vec![BoundInput { index: 0, column: input.column }]);
        Ok(Self {
            binding: gather.bind(&program, &inputs),
            program,
            index: 0,
            inputs,
            parts: vec![Part { candidates, duration: None }],
            terms: vec![Term { index: 0, part: 0, cells: 1, adds_up: true }],
            cells: [Cell::default()].into(),
            is_for_dispatches_only: false,
            averages_reported_values: false,
            counters: Vec::new(),
        })
    }

    pub fn is_cross_pass(&self) -> bool {
        self.parts.len() > 1
    }

    /// Whether it is a rate that spans passes, so that each pass's terms must be scaled by that pass's duration.
    pub fn times_each_pass(&self) -> bool {
        self.parts[0].duration.is_some()
    }

    /// Applies the formula to `rows` rows of terms. A rate that spans passes first has each pass's terms brought to
    /// the first pass's duration, which takes each counter over its own pass's time.
    pub fn finish(&self, mut terms: Vec<Cow<[f64]>>, durations: &[impl AsRef<[f64]>], rows: usize) -> Vec<f64> {
        for (term, values) in self.terms.iter().zip(&mut terms).filter(|(term, _)| term.part > 0 && term.adds_up) {
            let Some((first, own)) = durations.first().zip(durations.get(term.part)) else { break };
            let (first, own) = (first.as_ref(), own.as_ref());
            for (row, cells) in values.to_mut().chunks_exact_mut(term.cells).enumerate() {
                cells.iter_mut().for_each(|value| *value *= first[row] / own[row]);
            }
        }
        let terms: Vec<&[f64]> = terms.iter().map(AsRef::as_ref).collect();
        self.program.apply(self.index, &terms, rows).unwrap_or_else(|_| self.nulls(rows))
    }

    pub fn nulls(&self, rows: usize) -> Vec<f64> {
        vec![f64::NAN; rows * self.cells.len()]
    }
}
