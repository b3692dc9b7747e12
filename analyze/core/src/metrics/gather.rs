//! Reads the counters that a batch's metrics need, each once, lines them up with the batch's rows, and computes
//! the metrics' terms from them.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use rcap_expr::Column;
use rcap_format::{RecordKind, Values};

use super::plan::{Binding, CandidateLayouts};
use super::validity::ChunkChecks;
use super::{GpuClass, MetricRow, Plan};
use crate::message::{Code, Log};
use crate::store::RowRef;
use crate::view::{Batch, Dispatch, Scan};

/// The rows that one list of candidate layouts takes from one stored batch.
struct Take {
    /// Which of those layouts the stored batch has.
    layout: usize,
    /// Pairs of a row of ours and the stored row that it reads.
    rows: Vec<(u32, u32)>,
}

/// The inputs and terms of all metrics for one batch.
pub(crate) struct Gathered<'a> {
    pub class: &'a GpuClass,
    rows: usize,
    is_of_samples: bool,
    /// One for each input column; `None` where no row has it.
    columns: Vec<Option<Values>>,
    /// For each list of candidate layouts, which rows it has values for.
    pub present: Vec<Vec<bool>>,
    /// For each binding, the program's terms; empty for those that no metric can use in this batch.
    terms: Vec<Vec<Vec<f64>>>,
}

impl<'a> Gathered<'a> {
    pub fn new<R: MetricRow>(class: &'a GpuClass, batch: &Batch<R>, scan: &Scan) -> Self {
        let columns = launch_columns(class, &batch.rows, scan);
        let (rows, log) = (batch.rows.len(), scan.log());
        let is_of_samples = batch.chunks[batch.own_chunk as usize].kind() == RecordKind::Sample;
        let mut gathered = Self { class, rows, is_of_samples, columns, present: Vec::new(), terms: Vec::new() };
        let mut takes: BTreeMap<u32, BTreeMap<usize, Take>> = BTreeMap::new();
        for (index, layouts) in class.gather.candidates.iter().enumerate() {
            let mut present = vec![false; rows];
            for (chunk, take) in choose_layouts(layouts, batch, &mut present) {
                takes.entry(chunk).or_default().insert(index, take);
            }
            gathered.present.push(present);
        }
        for (chunk, takes) in takes {
            gathered.read(batch, chunk, &takes, log);
        }
        for plan in class.plans.iter().flatten().filter(|plan| is_of_samples && plan.is_for_dispatches_only) {
            let name = plan.program.metrics()[plan.index].as_ref().map_or("", |metric| &metric.name);
            let text = format!(
                "{name} is null for samples, which include idle time; the table `readings` has the GPU's clock"
            );
            log.note(Code::MetricUnavailable, text);
        }
        if is_of_samples && class.gather.columns.iter().any(|column| column.launch.is_some()) {
            log.note(Code::MetricUnavailable, "metrics that read a kernel's launch are null for samples");
        }
        gathered.terms = (0..class.gather.bindings.len()).map(|binding| gathered.evaluate_terms(binding)).collect();
        gathered
    }

    /// For dispatches that no pass counted.
    pub fn without_counters(class: &'a GpuClass, dispatches: &[Dispatch], scan: &Scan) -> Self {
        let (mut columns, candidates) = (launch_columns(class, dispatches, scan), &class.gather.candidates);
        for (values, column) in columns.iter_mut().zip(&class.gather.columns) {
            if column.is_duration() && candidates[column.candidates].is_empty() {
                *values =
                    Some(Values::Reals(dispatches.iter().map(|row| row.duration_ns.unwrap_or(f64::NAN)).collect()));
            }
        }
        let rows = dispatches.len();
        let present = candidates.iter().map(|layouts| vec![layouts.is_empty(); rows]).collect();
        let mut gathered = Self { class, rows, is_of_samples: false, columns, present, terms: Vec::new() };
        gathered.terms = (0..class.gather.bindings.len()).map(|binding| gathered.evaluate_terms(binding)).collect();
        gathered
    }

    fn read<R>(&mut self, batch: &Batch<R>, at: u32, takes: &BTreeMap<usize, Take>, log: &Log) {
        let inputs = &self.class.gather.columns;
        // The reader is quickest when asked in the order of storage: totals, then cells.
        let mut wanted: BTreeMap<_, Vec<(usize, &Take)>> = BTreeMap::new();
        for (index, input) in inputs.iter().enumerate().filter(|(_, input)| input.launch.is_none()) {
            if let Some(take) = takes.get(&input.candidates) {
                let column =
                    input.positions.get(take.layout).map(|&position| (input.needs_cells, position, input.is_capped));
                wanted.entry(column).or_default().push((index, take));
            }
        }
        let (capture, chunk) = (&batch.input.capture, &batch.chunks[at as usize]);
        let reader = RefCell::new(capture.counters(chunk));
        let other_durations = OnceCell::new();
        let durations = || -> &[f64] {
            if at == batch.own_chunk {
                return &batch.own_durations;
            }
            other_durations.get_or_init(|| match batch.input.read(&capture.dispatch_chunks()[at as usize], log) {
                Some(stored) => stored.rows.iter().map(|row| row.duration_ns().unwrap_or(f64::NAN)).collect(),
                None => vec![f64::NAN; chunk.rows()],
            })
        };
        let totals = |position| reader.borrow_mut().totals(position).ok();
        let pass = batch.input.layout(chunk).and_then(|layout| self.class.checks.get(&layout));
        let checks = pass.map(|pass| ChunkChecks::new(pass, batch.input, chunk, &totals, &durations, log));
        for (column, readers) in wanted {
            let values = match column {
                Some((true, position, _)) => reader.borrow_mut().cells(position),
                Some((false, position, _)) => reader.borrow_mut().totals(position),
                None => Ok(Values::Reals(durations().to_vec())),
            };
            let Some(mut values) = batch.input.or_warn(log, "some counters of a batch are null", values) else {
                continue;
            };
            // A metric that reads no counter has no candidate layouts, and gets its duration as it was recorded.
            let candidates = &self.class.gather.candidates;
            let (checked, plain): (Vec<_>, Vec<_>) =
                readers.into_iter().partition(|&(input, _)| !candidates[inputs[input].candidates].is_empty());
            if !plain.is_empty() {
                self.distribute(values.clone(), plain, chunk.rows());
            }
            let rows = checked.iter().flat_map(|(_, take)| &take.rows).map(|&(_, stored)| stored as usize);
            match (&checks, column) {
                // A sampled GPU may be idle, so its cycles and its duration say nothing of each other.
                (Some(checks), Some((_, position, _))) if self.is_of_samples => {
                    checks.check_sampled_counter(position, &mut values, rows, &batch.read_gaps);
                }
                (Some(checks), Some((_, position, is_capped))) => {
                    checks.check_counter(position, &mut values, rows.clone());
                    if is_capped {
                        checks.cap_cycles(&mut values, rows);
                    }
                }
                (Some(checks), None) if !checked.is_empty() && !self.is_of_samples => {
                    checks.check_durations(&mut values, rows)
                }
                _ => {}
            }
            if let (Some(checks), Some((false, position, _))) = (&checks, column) {
                checks.complete_totals(position, &mut values);
            }
            self.distribute(values, checked, chunk.rows());
        }
    }

    /// Gives the values of a chunk of `stored_rows` to each input column that takes some of them.
    fn distribute(&mut self, values: Values, readers: Vec<(usize, &Take)>, stored_rows: usize) {
        let inputs = &self.class.gather.columns;
        let is_whole = |take: &Take| {
            take.rows.len() == self.rows && stored_rows == self.rows && take.rows.iter().all(|(to, from)| to == from)
        };
        let (whole, partial): (Vec<_>, Vec<_>) = readers.into_iter().partition(|(_, take)| is_whole(take));
        for (input, take) in partial {
            self.scatter(input, inputs[input].cells, &values, take);
        }
        for (&(input, _), values) in whole.iter().zip(std::iter::repeat_n(values, whole.len())) {
            self.columns[input] = Some(values);
        }
    }

    fn scatter(&mut self, input: usize, cells: usize, values: &Values, take: &Take) {
        let empty = || Values::Reals(vec![f64::NAN; self.rows * cells]);
        let Values::Reals(column) = self.columns[input].get_or_insert_with(empty) else { return };
        for &(to, from) in &take.rows {
            let (to, from) = (&mut column[to as usize * cells..][..cells], from as usize * cells);
            match values {
                Values::Counts(counts) => to.iter_mut().zip(&counts[from..]).for_each(|(to, &from)| *to = from as f64),
                Values::Reals(reals) => to.copy_from_slice(&reals[from..][..cells]),
            }
        }
    }

    /// Whether any row can have a value for the plan.
    pub fn has_any(&self, plan: &Plan) -> bool {
        if self.is_of_samples && plan.is_for_dispatches_only {
            return false;
        }
        plan.inputs.is_empty() || plan.inputs.iter().any(|input| self.columns[input.column].is_some())
    }

    /// The plans of one binding that can have values, each with its metric's index.
    fn active_plans(&self, binding: usize) -> impl Iterator<Item = (usize, &'a Plan)> {
        let plans =
            self.class.plans.iter().enumerate().filter_map(|(metric, plan)| Some((metric, plan.as_ref().ok()?)));
        plans.filter(move |(_, plan)| plan.binding == binding && self.has_any(plan))
    }

    /// Stage 1, for all metrics of one binding together.
    fn evaluate_terms(&self, binding: usize) -> Vec<Vec<f64>> {
        let wanted = self.active_plans(binding).flat_map(|(_, plan)| &plan.terms).map(|term| term.index);
        let wanted = Vec::from_iter(wanted.collect::<BTreeSet<_>>());
        let Binding { program, columns } = &self.class.gather.bindings[binding];
        let column = |column: &Option<usize>| match column.and_then(|column| self.columns[column].as_ref()) {
            Some(Values::Counts(counts)) => Column::Counts(counts),
            Some(Values::Reals(reals)) => Column::Values(reals),
            None => Column::Absent,
        };
        let inputs: Vec<Column> = columns.iter().map(column).collect();
        let null = |&term: &usize| vec![f64::NAN; self.rows * program.terms()[term].shape.cells()];
        let computed = program.evaluate_terms(&wanted, &inputs, self.rows);
        let mut terms = vec![Vec::new(); program.terms().len()];
        for (&term, values) in wanted.iter().zip(computed.unwrap_or_else(|_| wanted.iter().map(null).collect())) {
            terms[term] = values;
        }
        terms
    }

    /// A column for each of the terms of a plan that [`has_any`](Self::has_any).
    pub fn terms(&self, plan: &Plan) -> Vec<&[f64]> {
        plan.terms.iter().map(|term| self.terms[plan.binding][term.index].as_slice()).collect()
    }

    /// The duration in each of the plan's passes, if it is a rate that spans passes.
    pub fn durations(&self, plan: &Plan) -> Vec<Cow<'_, [f64]>> {
        let column = |column: usize| match &self.columns[column] {
            Some(Values::Reals(durations)) => Cow::from(durations),
            _ => Cow::from(vec![f64::NAN; self.rows]),
        };
        plan.parts.iter().filter_map(|part| part.duration).map(column).collect()
    }

    /// Stage 2: each metric's cells, row after row. A metric that has no plan has no cells.
    pub fn values(&self) -> Vec<Vec<f64>> {
        let mut values: Vec<Option<Vec<f64>>> = vec![None; self.class.plans.len()];
        for (binding, Binding { program, .. }) in self.class.gather.bindings.iter().enumerate() {
            let (scaled, plain): (Vec<_>, Vec<_>) =
                self.active_plans(binding).partition(|(_, plan)| plan.times_each_pass());
            let indices: Vec<usize> = plain.iter().map(|(_, plan)| plan.index).collect();
            let terms: Vec<Column> = self.terms[binding].iter().map(|term| Column::Values(term)).collect();
            for ((metric, _), column) in
                plain.into_iter().zip(program.apply_all(&indices, &terms, self.rows).unwrap_or_default())
            {
                values[metric] = Some(column);
            }
            for (metric, plan) in scaled {
                let terms = self.terms(plan).into_iter().map(Cow::from).collect();
                values[metric] = Some(plan.finish(terms, &self.durations(plan), self.rows));
            }
        }
        let nulls = |plan: &Result<Plan, _>| plan.as_ref().map_or(Vec::new(), |plan| plan.nulls(self.rows));
        values.into_iter().zip(&self.class.plans).map(|(column, plan)| column.unwrap_or_else(|| nulls(plan))).collect()
    }
}

/// A column for each input, with the values of those that are figures of the launch.
fn launch_columns<R: MetricRow>(class: &GpuClass, rows: &[R], scan: &Scan) -> Vec<Option<Values>> {
    let of_launch =
        |value| Values::Reals(rows.iter().map(|row| row.launch_value(scan, value).unwrap_or(f64::NAN)).collect());
    class.gather.columns.iter().map(|column| column.launch.map(of_launch)).collect()
}

/// Gives each row the first of the candidate layouts that it has.
fn choose_layouts<R>(layouts: &CandidateLayouts, batch: &Batch<R>, present: &mut [bool]) -> BTreeMap<u32, Take> {
    let mut takes = BTreeMap::new();
    if layouts.is_empty() && !present.is_empty() {
        present.fill(true);
        takes.insert(batch.own_chunk, Take { layout: 0, rows: (0..).zip(batch.positions.iter().copied()).collect() });
    }
    for (layout, key) in layouts.iter().enumerate() {
        for pass in batch.passes.iter().filter(|pass| pass.layout == *key) {
            let mut row = 0;
            for sources in pass.sources.chunk_by(|a, b| a.chunk == b.chunk) {
                let rows = (row..).zip(sources).filter(|&(row, &source)| {
                    source != RowRef::NONE && !std::mem::replace(&mut present[row as usize], true)
                });
                let mut rows = rows.map(|(row, source)| (row, source.row)).peekable();
                if rows.peek().is_some() {
                    takes
                        .entry(sources[0].chunk)
                        .or_insert_with(|| Take { layout, rows: Vec::new() })
                        .rows
                        .extend(rows);
                }
                row += sources.len() as u32;
            }
        }
    }
    takes
}
