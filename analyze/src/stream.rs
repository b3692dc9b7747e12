//! Rows one at a time, in order, with their metrics. Batches are evaluated in parallel, a few at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::ControlFlow;

use rayon::prelude::*;
use rcap_format::DispatchId;

use crate::dataset::{Batch, Unit, waves};
use crate::metrics::Class;
use crate::{Cell, Dataset, Dispatch, Metrics, ProcessKey, Sample};

/// The metrics of one dispatch or sample, by their places in [`Metrics::list`].
#[derive(Clone, Copy)]
pub struct Values<'a> {
    class: &'a Class,
    columns: &'a [Vec<f64>],
    row: usize,
}

impl<'a> Values<'a> {
    /// A metric's value; `None` if it is null or has several cells.
    pub fn get(&self, metric: usize) -> Option<f64> {
        if let &[value] = self.raw(metric) { Some(value).filter(|value| !value.is_nan()) } else { None }
    }

    /// A metric's value in each of its cells.
    pub fn cells(&self, metric: usize) -> impl Iterator<Item = (Cell, Option<f64>)> + use<'a> {
        let cells = self.class.cells(metric).iter().zip(self.raw(metric));
        cells.map(|(&cell, &value)| (cell, Some(value).filter(|value| !value.is_nan())))
    }

    /// With NaN for null.
    pub(crate) fn raw(&self, metric: usize) -> &'a [f64] {
        let cells = self.class.cells(metric).len();
        &self.columns[metric][self.row * cells..][..cells]
    }
}

pub(crate) struct Evaluated<'a, R> {
    pub rows: Vec<R>,
    class: &'a Class,
    columns: Vec<Vec<f64>>,
}

impl<'a, R> Evaluated<'a, R> {
    pub fn new(dataset: &Dataset, metrics: &'a Metrics, batch: Batch<R>) -> Self {
        let (class, gathered) = metrics.gather(dataset, &batch);
        let columns = class.plans.iter().map(|plan| plan.as_ref().map_or(Vec::new(), |plan| gathered.values(plan)));
        Self { rows: batch.rows, class, columns: columns.collect() }
    }

    pub fn values(&self, row: usize) -> Values<'_> {
        Values { class: self.class, columns: &self.columns, row }
    }
}

/// What a row weighs beside its metrics.
const ROW_VALUES: usize = size_of::<Dispatch>() / 8;

type Place = (ProcessKey, DispatchId);

/// A batch that is being merged, and its remaining rows with the next one last.
struct Open<'a> {
    batch: Evaluated<'a, Dispatch>,
    order: Vec<u32>,
}

impl Open<'_> {
    fn next(&self) -> Option<Place> {
        self.order.last().map(|&row| &self.batch.rows[row as usize]).map(|row| (row.process, row.id))
    }
}

fn until_error<E>(walk: impl FnOnce(&mut Option<E>) -> ControlFlow<()>) -> Result<(), E> {
    let mut failure = None;
    let _ = walk(&mut failure);
    failure.map_or(Ok(()), Err)
}

fn flow<E>(result: Result<(), E>, failure: &mut Option<E>) -> ControlFlow<()> {
    *failure = result.err();
    if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Dataset {
    /// Visits the chosen dispatches, process by process in launch order, until `visit` fails. Memory does not grow
    /// with their number. `metrics` must come from this data set.
    pub fn for_each_dispatch<E>(
        &self,
        metrics: &Metrics,
        mut visit: impl FnMut(&Dispatch, Values<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        until_error(|failure| self.walk_dispatches(metrics, &mut |row, values| flow(visit(row, values), failure)))
    }

    /// Visits the chosen samples, GPU by GPU in order, until `visit` fails. `metrics` must come from this data set.
    pub fn for_each_sample<E>(
        &self,
        metrics: &Metrics,
        mut visit: impl FnMut(&Sample, Values<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        until_error(|failure| self.walk_samples(metrics, &mut |row, values| flow(visit(row, values), failure)))
    }

    fn walk_dispatches(
        &self,
        metrics: &Metrics,
        visit: &mut dyn FnMut(&Dispatch, Values<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let first_place = |unit: &Unit| {
            let stored = self.inputs[unit.input].capture.dispatches(unit.chunk(self)).unwrap_or_default();
            (unit.process, stored.rows.iter().map(|row| row.id).min().unwrap_or_default())
        };
        let mut units: Vec<(Place, &Unit)> = self.units.par_iter().map(|unit| (first_place(unit), unit)).collect();
        units.sort_by_key(|&(place, _)| place);
        let open = |&(_, unit): &(Place, &Unit)| {
            let batch = Evaluated::new(self, metrics, self.dispatch_batch(unit));
            let mut order: Vec<u32> = (0..batch.rows.len() as u32).rev().collect();
            order.sort_by_key(|&row| Reverse(batch.rows[row as usize].id));
            Some(Open { batch, order })
        };

        self.begin_pass();
        let row_values = ROW_VALUES + metrics.values_per_row();
        let (mut opened, mut heap) = (Vec::new(), BinaryHeap::new());
        for wave in waves(&units, |(_, unit)| unit.chunk(self).rows() * row_values) {
            for batch in wave.par_iter().map(open).collect::<Vec<_>>() {
                heap.extend(batch.as_ref().and_then(Open::next).map(|place| Reverse((place, opened.len()))));
                opened.push(batch.filter(|batch| !batch.order.is_empty()));
            }
            // No batch still to be opened has a row before its own first.
            let horizon = units.get(opened.len()).map(|&(place, _)| place);
            while let Some(mut top) = heap.peek_mut().filter(|top| horizon.is_none_or(|horizon| top.0.0 < horizon)) {
                let slot = &mut opened[top.0.1];
                if let Some((row, open)) = slot.as_mut().and_then(|open| Some((open.order.pop()? as usize, open))) {
                    visit(&open.batch.rows[row], open.batch.values(row))?;
                }
                match slot.as_ref().and_then(Open::next) {
                    Some(place) => top.0.0 = place,
                    None => {
                        *slot = None;
                        PeekMut::pop(top);
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn walk_samples(
        &self,
        metrics: &Metrics,
        visit: &mut dyn FnMut(&Sample, Values<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // Rotating passes interleave their samples over several batches, which overlap in time.
        for overlapping in self.sample_chunks() {
            let evaluate = |&(input, chunk): &(_, u32)| Evaluated::new(self, metrics, self.sample_batch(input, chunk));
            let batches: Vec<_> = overlapping.par_iter().map(evaluate).collect();
            let mut rows: Vec<_> =
                batches.iter().flat_map(|batch| (0..batch.rows.len()).map(move |row| (batch, row))).collect();
            rows.sort_by_key(|&(batch, row)| (batch.rows[row].time.start_ns, batch.rows[row].id));
            rows.into_iter().try_for_each(|(batch, row)| visit(&batch.rows[row], batch.values(row)))?;
        }
        ControlFlow::Continue(())
    }
}
