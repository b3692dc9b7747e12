//! The inner loops, written so that the compiler vectorises them. Each is inlined into its caller, to be compiled for
//! the vector instructions that were found at run time.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use crate::ast::{Operator, Reduction, Rounding};

/// A block's rows of one node.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    /// The same in every row and cell.
    Number(f64),
    Values(&'a [f64]),
    Counts(&'a [u64]),
}

#[inline(always)]
fn map<T: Copy>(input: &[T], out: &mut [f64], apply: impl Fn(T) -> f64) {
    for (out, &value) in out.iter_mut().zip(input) {
        *out = apply(value);
    }
}

#[inline(always)]
pub(super) fn load(operand: Operand, out: &mut [f64]) {
    match operand {
        Operand::Number(number) => out.fill(number),
        Operand::Values(values) => out.copy_from_slice(values),
        Operand::Counts(counts) => map(counts, out, |count| count as f64),
    }
}

/// No result is infinite.
#[inline(always)]
pub(super) fn append_finite(values: &[f64], output: &mut Vec<f64>) {
    let start = output.len();
    output.extend_from_slice(values);
    map(values, &mut output[start..], |value| if value.abs() < f64::INFINITY { value } else { f64::NAN });
}

pub(super) fn gather(operand: Operand, cells: usize, picks: &[u32], out: &mut [f64]) {
    fn copy<T: Copy>(input: &[T], cells: usize, picks: &[u32], out: &mut [f64], convert: impl Fn(T) -> f64) {
        for (row, out) in input.chunks_exact(cells).zip(out.chunks_exact_mut(picks.len())) {
            map(picks, out, |pick| convert(row[pick as usize]));
        }
    }
    match operand {
        Operand::Number(number) => out.fill(number),
        Operand::Values(values) => copy(values, cells, picks, out, |value| value),
        Operand::Counts(counts) => copy(counts, cells, picks, out, |count| count as f64),
    }
}

/// An operand shorter than `out` has one value per row.
#[inline(always)]
pub(super) fn binary(operator: Operator, by_zero: f64, left: Operand, right: Operand, cells: usize, out: &mut [f64]) {
    match operator {
        Operator::Add => pairwise(left, right, cells, out, |a, b| a + b),
        Operator::Subtract => pairwise(left, right, cells, out, |a, b| a - b),
        Operator::Multiply => pairwise(left, right, cells, out, |a, b| a * b),
        // A missing numerator stays missing even where division by zero gives 0.
        Operator::Divide => {
            pairwise(left, right, cells, out, |a, b| if b == 0.0 && !a.is_nan() { by_zero } else { a / b })
        }
        // `f64::min` would pass over a missing operand.
        Operator::Min => pairwise(left, right, cells, out, |a, b| if a < b || a.is_nan() { a } else { b }),
        Operator::Max => pairwise(left, right, cells, out, |a, b| if a > b || a.is_nan() { a } else { b }),
    }
}

#[inline(always)]
pub(super) fn round(rounding: Rounding, operand: Operand, out: &mut [f64]) {
    load(operand, out);
    for value in out {
        *value = match rounding {
            Rounding::Floor => value.floor(),
            Rounding::Ceil => value.ceil(),
        };
    }
}

#[inline(always)]
fn pairwise(left: Operand, right: Operand, cells: usize, out: &mut [f64], apply: impl Fn(f64, f64) -> f64) {
    match (left, right) {
        (Operand::Number(a), Operand::Number(b)) => out.fill(apply(a, b)),
        (Operand::Number(a), Operand::Values(right)) => spread(right, cells, out, |b| apply(a, b)),
        (Operand::Values(left), Operand::Number(b)) => spread(left, cells, out, |a| apply(a, b)),
        (Operand::Values(left), Operand::Values(right)) if left.len() == right.len() => {
            for (out, (&a, &b)) in out.iter_mut().zip(left.iter().zip(right)) {
                *out = apply(a, b);
            }
        }
        (Operand::Values(left), Operand::Values(right)) if left.len() < right.len() => {
            for ((out, row), &a) in out.chunks_exact_mut(cells).zip(right.chunks_exact(cells)).zip(left) {
                map(row, out, |b| apply(a, b));
            }
        }
        (Operand::Values(left), Operand::Values(right)) => {
            for ((out, row), &b) in out.chunks_exact_mut(cells).zip(left.chunks_exact(cells)).zip(right) {
                map(row, out, |a| apply(a, b));
            }
        }
        (Operand::Counts(_), _) | (_, Operand::Counts(_)) => {
            unreachable!("the schedule converts counts for arithmetic")
        }
    }
}

/// As [`map`], where `values` may have only one value per row.
#[inline(always)]
fn spread(values: &[f64], cells: usize, out: &mut [f64], apply: impl Fn(f64) -> f64) {
    if values.len() == out.len() {
        return map(values, out, apply);
    }
    out.chunks_exact_mut(cells).zip(values).for_each(|(out, &value)| out.fill(apply(value)));
}

pub(super) struct Fold<'a> {
    pub reduction: Reduction,
    /// Cells per result.
    pub run: usize,
    /// The order in which to take a row's cells, when the cells of a result do not lie side by side.
    pub order: Option<&'a [u32]>,
    /// Nulls from a division by zero are skipped. A missing cell makes the result null.
    pub skip_null: bool,
}

impl Fold<'_> {
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, operand: Operand, out: &mut [f64]) {
        match (operand, self.order) {
            (Operand::Number(number), _) => out.fill(self.fold_values(&vec![number; self.run])),
            (Operand::Values(values), _) => self.each(values, out, |run| self.fold_values(run)),
            (Operand::Counts(counts), None) if self.reduction == Reduction::Sum => {
                sum_runs(simd, counts, self.run, out)
            }
            (Operand::Counts(counts), None) if self.reduction == Reduction::Max => {
                fold_runs(counts, self.run, out, 0, u64::max)
            }
            (Operand::Counts(counts), None) if self.reduction == Reduction::Min => {
                fold_runs(counts, self.run, out, u64::MAX, u64::min)
            }
            (Operand::Counts(counts), _) => self.each(counts, out, |run| self.fold_counts(run)),
        }
    }

    fn each<T: Copy + Default>(&self, input: &[T], out: &mut [f64], fold: impl Fn(&[T]) -> f64) {
        let Some(order) = self.order else {
            return out.iter_mut().zip(input.chunks_exact(self.run)).for_each(|(out, run)| *out = fold(run));
        };
        let mut arranged = vec![T::default(); order.len()];
        for (row, out) in input.chunks_exact(order.len()).zip(out.chunks_exact_mut(order.len() / self.run)) {
            arranged.iter_mut().zip(order).for_each(|(slot, &cell)| *slot = row[cell as usize]);
            out.iter_mut().zip(arranged.chunks_exact(self.run)).for_each(|(out, run)| *out = fold(run));
        }
    }

    fn fold_counts(&self, run: &[u64]) -> f64 {
        let counts = run.iter().copied();
        match self.reduction {
            Reduction::Sum => wide_sum(run),
            Reduction::Avr => wide_sum(run) / self.run as f64,
            Reduction::Min => counts.fold(u64::MAX, u64::min) as f64,
            Reduction::Max => counts.fold(0, u64::max) as f64,
        }
    }

    fn fold_values(&self, run: &[f64]) -> f64 {
        let known = run.iter().filter(|value| !value.is_nan()).count();
        if known == 0 || (known < run.len() && !self.skip_null) {
            return f64::NAN;
        }
        let values = run.iter().copied().filter(|value| !value.is_nan());
        match self.reduction {
            Reduction::Sum => values.sum(),
            Reduction::Avr => values.sum::<f64>() / known as f64,
            Reduction::Min => values.fold(f64::INFINITY, f64::min),
            Reduction::Max => values.fold(f64::NEG_INFINITY, f64::max),
        }
    }
}

/// Only the newer vector instructions can compare 64 bits.
#[inline(always)]
fn fold_runs(counts: &[u64], run: usize, out: &mut [f64], start: u64, choose: impl Fn(u64, u64) -> u64) {
    for (out, run) in out.iter_mut().zip(counts.chunks_exact(run)) {
        let mut chosen = start;
        for &count in run {
            chosen = choose(chosen, count);
        }
        *out = chosen as f64;
    }
}

/// Integer adds vectorise and are exact. The OR of all counts shows whether a sum can have overflowed.
#[inline(always)]
fn sum_runs<S: Simd>(simd: S, counts: &[u64], run: usize, out: &mut [f64]) {
    let (mut bits, mut rest_bits) = (u64x8::splat(simd, 0), 0);
    for (out, run) in out.iter_mut().zip(counts.chunks_exact(run)) {
        let (groups, rest) = run.as_chunks();
        let mut totals = u64x8::splat(simd, 0);
        for group in groups {
            let group = u64x8::load_array_ref(simd, group);
            (totals, bits) = (totals + group, bits | group);
        }
        let mut total = totals.reduce_sum();
        for &count in rest {
            total = total.wrapping_add(count);
            rest_bits |= count;
        }
        // The signed conversion is one instruction.
        *out = total.cast_signed() as f64;
    }
    let largest = bits.to_array().into_iter().fold(rest_bits, |all, lane| all | lane);
    if largest.checked_mul(run as u64).is_none_or(|most| most.cast_signed() < 0) {
        out.iter_mut().zip(counts.chunks_exact(run)).for_each(|(out, run)| *out = wide_sum(run));
    }
}

fn wide_sum(run: &[u64]) -> f64 {
    let total: u128 = run.iter().map(|&count| u128::from(count)).sum();
    u64::try_from(total).map_or_else(|_| total as f64, |total| total as f64)
}
