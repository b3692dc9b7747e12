//! Runs part of the graph over a batch, a block of rows at a time so that intermediate values stay in cache.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::graph::{NodeId, Op};
use super::kernels::{self, Operand};
use super::schedule::{Load, Place, Schedule};
use super::{Column, DivZero, Program, misuse};
use crate::Error;

/// Intermediate values that are held at a time: 512 KiB.
const BLOCK_VALUES: usize = 1 << 16;

/// Some rows of the caller's columns.
struct Block<'a> {
    columns: &'a [Column<'a>],
    rows: Range<usize>,
}

impl Program {
    pub(super) fn run(&self, roots: &[NodeId], columns: &[Column], rows: usize) -> Result<Vec<Vec<f64>>, Error> {
        let schedule = self.schedules.get(self, roots);
        schedule.loads.iter().try_for_each(|load| check(load, columns, rows))?;
        let per_row: usize = schedule.buffer_cells.iter().sum();
        let block_rows = (BLOCK_VALUES / per_row.max(1)).min(rows).max(1);
        let mut buffers: Vec<Vec<f64>> =
            schedule.buffer_cells.iter().map(|cells| vec![0.0; block_rows * cells]).collect();
        let mut outputs: Vec<Vec<f64>> =
            roots.iter().map(|&root| Vec::with_capacity(rows * self.graph[root].cells)).collect();
        for start in (0..rows).step_by(block_rows) {
            let block = Block { columns, rows: start..rows.min(start + block_rows) };
            dispatch!(Level::new(), simd => self.run_block(simd, &schedule, &block, &mut buffers, &mut outputs));
        }
        Ok(outputs)
    }

    /// It is inlined, with the kernels, into a copy for each set of vector instructions.
    #[inline(always)]
    fn run_block<S: Simd>(
        &self,
        simd: S,
        schedule: &Schedule,
        block: &Block,
        buffers: &mut [Vec<f64>],
        outputs: &mut [Vec<f64>],
    ) {
        for step in &schedule.steps {
            let (node, mut buffer) = (&self.graph[step.node], std::mem::take(&mut buffers[step.buffer]));
            let out = &mut buffer[..block.rows.len() * node.cells];
            let (first, first_cells) = (block.read(step.operands[0], buffers), step.operands[0].1);
            match &node.op {
                Op::Number(_) | Op::Load(_) => kernels::load(first, out),
                Op::Round(rounding, _) => kernels::round(*rounding, first, out),
                Op::Gather(_, picks) => kernels::gather(first, first_cells, picks, out),
                Op::Binary(operator, ..) => {
                    let by_zero = if self.div_zero == DivZero::Zero { 0.0 } else { f64::NAN };
                    let second = block.read(step.operands[1], buffers);
                    kernels::binary(*operator, by_zero, first, second, node.cells, out);
                }
                Op::Fold { operand, reduction, order } => {
                    let fold = kernels::Fold {
                        reduction: *reduction,
                        run: first_cells / node.cells,
                        order: order.as_deref(),
                        skip_null: self.graph[*operand].divides && self.div_zero == DivZero::Null,
                    };
                    fold.apply(simd, first, out);
                }
            }
            for &(_, output) in &schedule.results[step.results.clone()] {
                kernels::append_finite(out, &mut outputs[output]);
            }
            buffers[step.buffer] = buffer;
        }
    }
}

impl Block<'_> {
    #[inline(always)]
    fn read<'a>(&'a self, (place, cells): (Place, usize), buffers: &'a [Vec<f64>]) -> Operand<'a> {
        let span = self.rows.start * cells..self.rows.end * cells;
        match place {
            Place::Number(number) => Operand::Number(number),
            Place::Buffer(at) => Operand::Values(&buffers[at][..span.len()]),
            Place::Column(at) => match self.columns[at] {
                Column::Counts(counts) => Operand::Counts(&counts[span]),
                Column::Values(values) => Operand::Values(&values[span]),
                Column::Absent => Operand::Number(f64::NAN),
            },
        }
    }
}

fn check(&Load { column, cells, is_term }: &Load, columns: &[Column], rows: usize) -> Result<(), Error> {
    let length = match columns.get(column).ok_or_else(|| misuse(format!("column {column} was not supplied")))? {
        Column::Counts(_) if is_term => return Err(misuse("a term's column holds values, not counts")),
        Column::Counts(counts) => counts.len(),
        Column::Values(values) => values.len(),
        Column::Absent => return Ok(()),
    };
    if rows.checked_mul(cells) != Some(length) {
        return Err(misuse(format!("column {column} has {length} values, not {rows} rows of {cells}")));
    }
    Ok(())
}
