//! The choices that change what a formula means.

use crate::Dimension;

/// What a division by zero gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DivZero {
    /// Null, which reductions skip.
    Null,
    /// Zero, as in AMD's evaluator.
    Zero,
}

/// How formulas are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The dimensions that bare counters keep, or `None` for AMD's grids.
    pub(super) keep: Option<Vec<Dimension>>,
    pub(super) div_zero: DivZero,
}

impl Options {
    /// For tables: a counter outside `reduce` and `select` is summed over the dimensions that are not
    /// [kept](Self::keep), and division by zero is null.
    pub fn table() -> Self {
        Self { keep: Some(Vec::new()), div_zero: DivZero::Null }
    }

    /// AMD's semantics: every counter is its whole grid, and division by zero is 0.
    pub fn grid() -> Self {
        Self { keep: None, div_zero: DivZero::Zero }
    }

    /// The dimensions of `--dims`. This implies table semantics.
    pub fn keep(self, dimensions: impl IntoIterator<Item = Dimension>) -> Self {
        Self { keep: Some(dimensions.into_iter().collect()), ..self }
    }

    /// What a division by zero gives.
    pub fn div_zero(self, div_zero: DivZero) -> Self {
        Self { div_zero, ..self }
    }
}
