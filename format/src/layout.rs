//! Which counters a batch holds, and their shapes.

use serde::{Deserialize, Serialize};

/// An axis along which hardware units repeat. The order here is the canonical one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dimension {
    /// Compute die.
    Xcc,
    /// I/O die.
    Aid,
    /// Shader engine, within its die.
    Se,
    /// Shader array, within its engine.
    Sa,
    /// Workgroup processor, within its array.
    Wgp,
    /// Instance of the block, such as an L2 channel.
    Instance,
}

impl Dimension {
    /// The name of the dimension's table column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Xcc => "xcc",
            Self::Aid => "aid",
            Self::Se => "se",
            Self::Sa => "sa",
            Self::Wgp => "wgp",
            Self::Instance => "instance",
        }
    }
}

/// Whether the hardware added up a level over time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accumulate {
    /// A plain count.
    #[default]
    None,
    /// The level, added every fourth cycle.
    LowRes,
    /// The level, added every cycle.
    HighRes,
}

/// What a counter's values stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CounterKind {
    /// One raw value per hardware unit.
    #[default]
    Cells,
    /// The sum over units that another tool did not keep apart.
    Total,
    /// Whatever another tool reported under this name: a total or the result of its own formula.
    Reported,
}

/// One counter of a [`Layout`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counter {
    /// Its name in formulas, such as `SQ_WAVES`.
    pub name: String,
    /// The mode that it was counted in.
    #[serde(skip_serializing_if = "is_default")]
    pub accumulate: Accumulate,
    /// What its values stand for.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: CounterKind,
    /// Its dimensions and their extents, in canonical order. Cells are row-major, the last dimension fastest.
    #[serde(skip_serializing_if = "is_default")]
    pub dims: Vec<(Dimension, u32)>,
    /// How many bits were read from the hardware, where fewer than 64: such a counter can wrap.
    #[serde(skip_serializing_if = "is_default")]
    pub bits: Option<u8>,
}

impl Counter {
    /// A raw counter of the given shape.
    pub fn new(name: impl Into<String>, dims: Vec<(Dimension, u32)>) -> Self {
        Self { name: name.into(), dims, ..Self::default() }
    }

    /// The number of values in one reading.
    pub fn cells(&self) -> usize {
        self.dims.iter().fold(1, |cells, &(_, extent)| cells.saturating_mul(extent as usize))
    }
}

/// The counters that were collected together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Layout {
    /// The pass of the plan, from 0.
    pub pass: u32,
    /// The counters. Batches refer to them by position.
    pub counters: Vec<Counter>,
}

impl Layout {
    /// The layout of one pass.
    pub fn new(pass: u32, counters: Vec<Counter>) -> Self {
        Self { pass, counters }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
