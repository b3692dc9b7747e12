//! Metrics over many rows: each term is added up, and the formula is applied to the means.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Aggregate, AggregatedMetric};
use crate::metrics::{Gathered, GpuClass, Plan, Term};

/// Where each metric of a class keeps its running sums within a group's flat list of them.
///
/// A metric has a row count and a total duration for each of its passes, then the cells of each term, and last
/// the number of launches that those stand for.
pub(crate) struct AccumulatorLayout<'a> {
    class: &'a GpuClass,
    starts: Vec<usize>,
    pub width: usize,
}

fn width(plan: &Plan) -> usize {
    2 * plan.parts.len() + plan.terms.iter().map(|term| term.cells).sum::<usize>() + 1
}

fn reads_duration(plan: &Plan, inputs: &[usize]) -> bool {
    inputs.iter().any(|&input| plan.program.inputs()[input].is_duration)
}

fn term_offsets(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.terms.iter().scan(2 * plan.parts.len(), |next, term| Some(std::mem::replace(next, *next + term.cells)))
}

impl<'a> AccumulatorLayout<'a> {
    pub fn new(class: &'a GpuClass) -> Self {
        let (mut starts, mut total) = (Vec::new(), 0);
        for plan in &class.plans {
            starts.push(total);
            total += plan.as_ref().map_or(0, width);
        }
        Self { class, starts, width: total }
    }

    fn plans(&self) -> impl Iterator<Item = (&'a Plan, usize)> {
        self.class.plans.iter().zip(&self.starts).filter_map(|(plan, &start)| Some((plan.as_ref().ok()?, start)))
    }

    /// The plans of the metrics that read only the launch, the duration or the GPU's properties.
    fn plans_without_counters(&self) -> impl Iterator<Item = (&'a Plan, usize)> {
        let candidates = &self.class.gather.candidates;
        self.plans().filter(move |(plan, _)| plan.parts.iter().all(|part| candidates[part.candidates].is_empty()))
    }

    pub fn has_metrics_without_counters(&self) -> bool {
        self.plans_without_counters().next().is_some()
    }

    /// Whether the sums of uncounted dispatches of one launch follow from their number and their total duration. They
    /// do not for a term such as `reduce(1 / duration_ns, sum)`.
    pub fn adds_up_by_launch(&self) -> bool {
        let is_linear = |plan: &Plan, term: &rcap_expr::Term| term.is_duration || !reads_duration(plan, &term.inputs);
        let mut plans = self.plans_without_counters();
        plans.all(|(plan, _)| plan.terms.iter().all(|term| is_linear(plan, &plan.program.terms()[term.index])))
    }

    /// Turns the sums of one uncounted dispatch, which was given the total duration of its launch, into those of all
    /// that launch's `dispatches`, of which `timed` have a duration.
    pub fn repeat(&self, sums: &mut [f64], dispatches: u64, timed: u64) {
        if sums.is_empty() {
            return;
        }
        for (plan, start) in self.plans_without_counters() {
            let is_duration = |term: &Term| plan.program.terms()[term.index].is_duration;
            let rows = if plan.terms.iter().any(is_duration) { timed } else { dispatches } as f64;
            (0..plan.parts.len()).for_each(|part| sums[start + 2 * part] *= rows);
            for (term, offset) in plan.terms.iter().zip(term_offsets(plan)).filter(|(term, _)| !is_duration(term)) {
                sums[start + offset..][..term.cells].iter_mut().for_each(|sum| *sum *= rows);
            }
        }
    }

    /// The sums of each of `groups` groups, one after the other. A row counts for a metric if it has all of its
    /// inputs or, with `passes_apart`, for each pass whose inputs it has.
    pub fn add_up(&self, gathered: &Gathered, group_of: &[u32], groups: usize, passes_apart: bool) -> Vec<f64> {
        let mut sums = vec![0.0; groups * self.width];
        let mut shared = SharedSums::new(gathered, group_of, groups);
        for (plan, start) in self.plans().filter(|(plan, _)| gathered.has_any(plan)) {
            if shared.give(plan, sums.chunks_exact_mut(self.width).map(|sums| &mut sums[start..])).is_some() {
                continue;
            }
            let (terms, durations) = (gathered.terms(plan), gathered.durations(plan));
            let mut valid: Vec<Vec<bool>> =
                plan.parts.iter().map(|part| gathered.present[part.candidates].clone()).collect();
            let columns = plan.terms.iter().zip(&terms).map(|(term, values)| (term.part, term.cells, *values));
            for (part, cells, values) in columns.chain(durations.iter().enumerate().map(|(part, ns)| (part, 1, &**ns)))
            {
                match cells {
                    1 => valid[part].iter_mut().zip(values).for_each(|(valid, value)| *valid &= !value.is_nan()),
                    _ => (valid[part].iter_mut().zip(values.chunks_exact(cells)))
                        .for_each(|(valid, cells)| *valid &= cells.iter().any(|value| !value.is_nan())),
                }
            }
            if !passes_apart && valid.len() > 1 {
                let all: Vec<bool> = (0..group_of.len()).map(|row| valid.iter().all(|part| part[row])).collect();
                valid.fill(all);
            }
            let counted = |part: usize| {
                let rows = group_of.iter().zip(&valid[part]).enumerate().filter(|(_, (_, valid))| **valid);
                rows.map(|(row, (&group, _))| (row, group as usize * self.width + start))
            };
            for part in 0..plan.parts.len() {
                counted(part).for_each(|(_, at)| sums[at + 2 * part] += 1.0);
            }
            for (part, durations) in durations.iter().enumerate() {
                counted(part).for_each(|(row, at)| sums[at + 2 * part + 1] += durations[row]);
            }
            for ((term, values), offset) in plan.terms.iter().zip(&terms).zip(term_offsets(plan)) {
                match term.cells {
                    1 => counted(term.part).for_each(|(row, at)| sums[at + offset] += values[row]),
                    cells => counted(term.part)
                        .for_each(|(row, at)| add(&mut sums[at + offset..][..cells], &values[row * cells..])),
                }
            }
        }
        sums
    }

    /// Makes each pass of a metric stand for as many launches as its rarest pass has, which may be none. Launches
    /// of one kernel and shape are alike; without this, a mix of kernels would weigh differently in each pass.
    pub fn balance(&self, sums: &mut [f64]) {
        for (plan, start) in self.plans().filter(|(plan, _)| plan.is_cross_pass()) {
            let sums = &mut sums[start..][..width(plan)];
            let counts: Vec<f64> = sums.iter().step_by(2).take(plan.parts.len()).copied().collect();
            let fewest = counts.iter().copied().fold(f64::INFINITY, f64::min);
            if fewest == 0.0 {
                sums.fill(0.0);
                continue;
            }
            for (part, count) in counts.iter().enumerate() {
                (sums[2 * part], sums[2 * part + 1]) = (fewest, sums[2 * part + 1] * fewest / count);
            }
            for (term, offset) in plan.terms.iter().zip(term_offsets(plan)) {
                sums[offset..][..term.cells].iter_mut().for_each(|sum| *sum *= fewest / counts[term.part]);
            }
        }
    }

    /// Makes the rows stand for `launches` of one kernel and shape, or else for themselves. A thinning sample has nearly
    /// as many launches of a rare shape as of a common one, so its plain mean would not be the kernel's.
    pub fn weigh(&self, sums: &mut [f64], launches: Option<u64>) {
        for (plan, start) in self.plans() {
            let Some((weight, sums)) = sums[start..][..width(plan)].split_last_mut() else { continue };
            let rows = sums[0];
            *weight = launches.filter(|_| rows > 0.0).map_or(rows, |launches| launches as f64);
            if *weight != rows {
                let (parts, terms) = sums.split_at_mut(2 * plan.parts.len());
                parts.iter_mut().skip(1).step_by(2).chain(terms).for_each(|sum| *sum = *sum * *weight / rows);
            }
        }
    }

    /// Every metric, for each of some groups' sums.
    pub fn finish(&self, groups: &[&[f64]], aggregate: Aggregate) -> Vec<Vec<AggregatedMetric>> {
        let mut results = vec![Vec::with_capacity(self.starts.len()); groups.len()];
        let no_cells: Arc<[_]> = Arc::new([]);
        for (plan, &start) in self.class.plans.iter().zip(&self.starts) {
            let Ok(plan) = plan else {
                let null = AggregatedMetric { cells: no_cells.clone(), values: Vec::new(), rows: 0 };
                results.iter_mut().for_each(|metrics| metrics.push(null.clone()));
                continue;
            };
            let column = |offset: usize, cells: usize, as_total: bool| -> Vec<f64> {
                let of_group = |sums: &&[f64]| {
                    let divisor = if as_total { 1.0 } else { sums[start + width(plan) - 1] };
                    sums[start + offset..][..cells].iter().map(|sum| sum / divisor).collect::<Vec<_>>()
                };
                groups.iter().flat_map(of_group).collect()
            };
            let terms = (plan.terms.iter().zip(term_offsets(plan)))
                .map(|(term, offset)| column(offset, term.cells, aggregate == Aggregate::Sum && term.adds_up));
            let timed = plan.parts.iter().enumerate().filter(|(_, part)| part.duration.is_some());
            let durations: Vec<_> = timed.map(|(part, _)| column(2 * part + 1, 1, true)).collect();
            let values = plan.finish(terms.map(Cow::from).collect(), &durations, groups.len());
            for ((metrics, sums), values) in results.iter_mut().zip(groups).zip(values.chunks_exact(plan.cells.len())) {
                let rows = sums[start] as u64;
                let values = values.iter().map(|&value| if rows > 0 { value } else { f64::NAN }).collect();
                metrics.push(AggregatedMetric { cells: plan.cells.clone(), values, rows });
            }
        }
        results
    }
}

/// The sums of one batch over all rows of each group. They serve every metric for which all rows count, as they mostly
/// do, and many metrics have the same terms.
struct SharedSums<'a> {
    gathered: &'a Gathered<'a>,
    group_of: &'a [u32],
    rows: Vec<f64>,
    /// For each list of candidate layouts, whether every row has it.
    is_complete: Vec<bool>,
    /// By binding and term; `None` if a value is missing.
    terms: HashMap<(usize, usize), Option<Vec<f64>>>,
}

impl<'a> SharedSums<'a> {
    fn new(gathered: &'a Gathered<'a>, group_of: &'a [u32], groups: usize) -> Self {
        let mut rows = vec![0.0; groups];
        group_of.iter().for_each(|&group| rows[group as usize] += 1.0);
        let is_complete = gathered.present.iter().map(|present| !present.contains(&false)).collect();
        Self { gathered, group_of, rows, is_complete, terms: HashMap::default() }
    }

    /// Fills in a metric's sums for each group, unless some row does not count for it.
    fn give<'b>(&mut self, plan: &Plan, groups: impl Iterator<Item = &'b mut [f64]>) -> Option<()> {
        if !plan.parts.iter().all(|part| self.is_complete[part.candidates]) {
            return None;
        }
        let (group_of, group_count) = (self.group_of, self.rows.len());
        let durations = self.gathered.durations(plan);
        let durations: Vec<_> =
            durations.iter().map(|ns| sum_by_group(ns, 1, group_of, group_count)).collect::<Option<_>>()?;
        for (term, values) in plan.terms.iter().zip(self.gathered.terms(plan)) {
            let sums = self.terms.entry((plan.binding, term.index));
            sums.or_insert_with(|| sum_by_group(values, term.cells, group_of, group_count)).as_ref()?;
        }
        let terms = plan.terms.iter().map(|term| self.terms[&(plan.binding, term.index)].as_ref());
        let terms: Vec<_> = terms.collect::<Option<_>>()?;
        for (group, sums) in groups.enumerate() {
            (0..plan.parts.len()).for_each(|part| sums[2 * part] = self.rows[group]);
            durations.iter().enumerate().for_each(|(part, ns)| sums[2 * part + 1] = ns[group]);
            for ((term, values), offset) in plan.terms.iter().zip(&terms).zip(term_offsets(plan)) {
                add(&mut sums[offset..][..term.cells], &values[group * term.cells..]);
            }
        }
        Some(())
    }
}

/// Each group's sum of each cell, unless a value is missing.
fn sum_by_group(values: &[f64], cells: usize, group_of: &[u32], groups: usize) -> Option<Vec<f64>> {
    let mut sums = vec![0.0; groups * cells];
    match cells {
        1 => group_of.iter().zip(values).for_each(|(&group, value)| sums[group as usize] += value),
        _ => (group_of.iter().zip(values.chunks_exact(cells)))
            .for_each(|(&group, row)| add(&mut sums[group as usize * cells..][..cells], row)),
    }
    (!sums.iter().any(|sum| sum.is_nan())).then_some(sums)
}

pub(crate) fn add(sums: &mut [f64], more: &[f64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}
