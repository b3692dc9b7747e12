//! Reads the counters that a batch's metrics need, each once, and lines them up with the batch's rows.

use std::collections::BTreeMap;

use rcap_expr::Column;
use rcap_format::Values;

use super::plan::{Plan, Route, Supply};
use crate::Dataset;
use crate::dataset::{Batch, Link};

/// The rows that one route takes from one stored batch.
struct Take {
    /// Which of the route's layouts the stored batch has.
    layout: usize,
    /// Pairs of a row of ours and the stored row that it reads.
    rows: Vec<(u32, u32)>,
}

/// The inputs of all metrics for one batch.
pub(crate) struct Gathered {
    rows: usize,
    /// One for each feed; `None` where no row has it.
    columns: Vec<Option<Values>>,
    /// For each route, which rows it has values for.
    pub present: Vec<Vec<bool>>,
}

impl Gathered {
    pub fn new<R>(dataset: &Dataset, batch: &Batch<R>, supply: &Supply) -> Self {
        let rows = batch.rows.len();
        let mut gathered = Self { rows, columns: vec![None; supply.feeds.len()], present: Vec::new() };
        let mut takes: BTreeMap<u32, BTreeMap<usize, Take>> = BTreeMap::new();
        for (index, route) in supply.routes.iter().enumerate() {
            let mut present = vec![false; rows];
            for (chunk, take) in follow(route, batch, &mut present) {
                takes.entry(chunk).or_default().insert(index, take);
            }
            gathered.present.push(present);
        }
        for (chunk, takes) in takes {
            gathered.read(dataset, batch, supply, chunk, &takes);
        }
        gathered
    }

    fn read<R>(
        &mut self,
        dataset: &Dataset,
        batch: &Batch<R>,
        supply: &Supply,
        at: u32,
        takes: &BTreeMap<usize, Take>,
    ) {
        // The reader is quickest when asked in the order of storage: totals, then cells.
        let mut wanted: BTreeMap<_, Vec<(usize, &Take)>> = BTreeMap::new();
        for (index, feed) in supply.feeds.iter().enumerate() {
            if let Some(take) = takes.get(&feed.route) {
                let column = feed.positions.get(take.layout).map(|&position| (feed.needs_cells, position));
                wanted.entry(column).or_default().push((index, take));
            }
        }
        let (capture, chunk) = (&batch.input.capture, &batch.chunks[at as usize]);
        let mut reader = capture.counters(chunk);
        for (column, feeds) in wanted {
            let values = match column {
                Some((true, position)) => reader.cells(position),
                Some((false, position)) => reader.totals(position),
                None if at == batch.own_chunk => Ok(Values::Reals(batch.own_durations.clone())),
                None => capture.dispatches(&capture.dispatch_chunks()[at as usize]).map(|stored| {
                    Values::Reals(stored.rows.iter().map(|row| row.duration_ns().unwrap_or(f64::NAN)).collect())
                }),
            };
            let Some(values) = dataset.or_warn(batch.input, "some counters of a batch are null", values) else {
                continue;
            };
            let is_whole = |take: &Take| {
                take.rows.len() == self.rows
                    && chunk.rows() == self.rows
                    && take.rows.iter().all(|(to, from)| to == from)
            };
            let (whole, partial): (Vec<_>, Vec<_>) = feeds.into_iter().partition(|(_, take)| is_whole(take));
            for (feed, take) in partial {
                self.scatter(feed, supply.feeds[feed].cells, &values, take);
            }
            for (&(feed, _), values) in whole.iter().zip(std::iter::repeat_n(values, whole.len())) {
                self.columns[feed] = Some(values);
            }
        }
    }

    fn scatter(&mut self, feed: usize, cells: usize, values: &Values, take: &Take) {
        let empty = || Values::Reals(vec![f64::NAN; self.rows * cells]);
        let Values::Reals(column) = self.columns[feed].get_or_insert_with(empty) else { return };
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
        plan.feeds.is_empty() || plan.feeds.iter().any(|&feed| self.columns[feed].is_some())
    }

    /// Stage 1: a column for each of the plan's terms.
    pub fn terms(&self, plan: &Plan) -> Vec<Vec<f64>> {
        let column = |&feed: &usize| match &self.columns[feed] {
            Some(Values::Counts(counts)) => Column::Counts(counts),
            Some(Values::Reals(reals)) => Column::Values(reals),
            None => Column::Absent,
        };
        let inputs: Vec<Column> = plan.feeds.iter().map(column).collect();
        let null = |_| plan.terms.iter().map(|term| vec![f64::NAN; self.rows * term.cells]).collect();
        plan.program.evaluate_terms(&plan.term_ids, &inputs, self.rows).unwrap_or_else(null)
    }

    /// The duration in each of the plan's passes, if it is a rate that spans passes.
    pub fn durations(&self, plan: &Plan) -> Vec<Vec<f64>> {
        let column = |feed: usize| match &self.columns[feed] {
            Some(Values::Reals(durations)) => durations.clone(),
            _ => vec![f64::NAN; self.rows],
        };
        plan.parts.iter().filter_map(|part| part.duration).map(column).collect()
    }

    /// Both stages: the metric's cells, row after row.
    pub fn values(&self, plan: &Plan) -> Vec<f64> {
        if !self.has_any(plan) {
            return vec![f64::NAN; self.rows * plan.cells.len()];
        }
        let durations = self.durations(plan);
        plan.finish(self.terms(plan), &durations.iter().map(Vec::as_slice).collect::<Vec<_>>(), self.rows)
    }
}

/// Gives each row the first of the route's layouts that it has.
fn follow<R>(route: &Route, batch: &Batch<R>, present: &mut [bool]) -> BTreeMap<u32, Take> {
    let mut takes = BTreeMap::new();
    if route.is_empty() && !present.is_empty() {
        present.fill(true);
        takes.insert(batch.own_chunk, Take { layout: 0, rows: (0..).zip(batch.positions.iter().copied()).collect() });
    }
    for (layout, key) in route.iter().enumerate() {
        for pass in batch.passes.iter().filter(|pass| pass.layout == *key) {
            let mut row = 0;
            for links in pass.links.chunk_by(|a, b| a.chunk == b.chunk) {
                let rows = (row..)
                    .zip(links)
                    .filter(|&(row, &link)| link != Link::NONE && !std::mem::replace(&mut present[row as usize], true));
                let mut rows = rows.map(|(row, link)| (row, link.row)).peekable();
                if rows.peek().is_some() {
                    takes.entry(links[0].chunk).or_insert_with(|| Take { layout, rows: Vec::new() }).rows.extend(rows);
                }
                row += links.len() as u32;
            }
        }
    }
    takes
}
