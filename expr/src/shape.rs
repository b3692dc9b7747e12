//! Dimensions, and the grid of cells that a value has.

use std::fmt;
use std::str::FromStr;

use crate::error::excerpt;
use crate::{Error, ErrorKind, limits};

/// A hardware dimension. They sort in canonical order, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Dimension {
    /// Compute die.
    Xcc,
    /// I/O die.
    Aid,
    /// Shader engine within its die.
    Se,
    /// Part of the language; no counter has it.
    Agent,
    /// Shader array within its engine.
    Sa,
    /// Workgroup processor within its array.
    Wgp,
    /// Copy of the block, such as an L2 channel.
    Instance,
}

impl Dimension {
    /// Every dimension, in canonical order.
    pub const ALL: &[Self] = &[Self::Xcc, Self::Aid, Self::Se, Self::Agent, Self::Sa, Self::Wgp, Self::Instance];

    /// The name in tables and `--dims`, such as `se`.
    pub fn column(self) -> &'static str {
        ["xcc", "aid", "se", "agent", "sa", "wgp", "instance"][self as usize]
    }

    /// The name in formulas, such as `DIMENSION_SHADER_ENGINE`.
    pub fn formula_name(self) -> &'static str {
        [
            "DIMENSION_XCC",
            "DIMENSION_AID",
            "DIMENSION_SHADER_ENGINE",
            "DIMENSION_AGENT",
            "DIMENSION_SHADER_ARRAY",
            "DIMENSION_WGP",
            "DIMENSION_INSTANCE",
        ][self as usize]
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.column())
    }
}

/// Takes the column name, the formula name or `xcd`, in any case.
impl FromStr for Dimension {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is = |name: &str| name.eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.iter().copied().find(|dimension| is(dimension.column()) || is(dimension.formula_name()));
        found.or(is("xcd").then_some(Self::Xcc)).ok_or_else(|| {
            let message = format!("unknown dimension `{}`; use xcc, aid, se, sa, wgp or instance", excerpt(text));
            Error::new(ErrorKind::UnknownDimension, message)
        })
    }
}

/// One dimension of a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Axis {
    /// Which dimension.
    pub dimension: Dimension,
    /// The hardware index of each position: `0..n`, unless a `select` left only some.
    pub indices: Vec<u32>,
}

/// The grid of a value: axes in canonical order, each with at least two positions. Cells are laid out row-major.
/// The default is the scalar.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    axes: Vec<Axis>,
}

impl Shape {
    /// A shape from extents in any order. Extents of 1 are dropped.
    pub fn new(extents: impl IntoIterator<Item = (Dimension, u32)>) -> Result<Self, Error> {
        // One position past the limit is enough for the check below, and bounds the allocation.
        let bounded = |extent: u32| (0..extent.min(limits::CELLS as u32 + 1)).collect();
        Self::with_indices(extents.into_iter().map(|(dimension, extent)| (dimension, bounded(extent))))
    }

    /// A shape whose axes have the given hardware indices.
    pub fn with_indices(axes: impl IntoIterator<Item = (Dimension, Vec<u32>)>) -> Result<Self, Error> {
        let mut axes: Vec<_> = axes.into_iter().map(|(dimension, indices)| Axis { dimension, indices }).collect();
        axes.sort_by_key(|axis| axis.dimension);
        if axes.windows(2).any(|pair| pair[0].dimension == pair[1].dimension) {
            return Err(Error::new(ErrorKind::Shape, "a counter lists a dimension twice"));
        }
        match axes.iter().fold(1usize, |cells, axis| cells.saturating_mul(axis.indices.len())) {
            0 => Err(Error::new(ErrorKind::Shape, "a counter has a dimension with no positions")),
            1..=limits::CELLS => Ok(Self::from_axes(axes)),
            _ => Err(Error::new(ErrorKind::Limit, format!("a counter has more than {} cells", limits::CELLS))),
        }
    }

    /// The axes, outermost first.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.axes.iter().map(|axis| axis.indices.len()).product()
    }

    /// Whether there is just one cell.
    pub fn is_scalar(&self) -> bool {
        self.axes.is_empty()
    }

    /// The number of positions along a dimension; 1 when it is absent.
    pub fn extent(&self, dimension: Dimension) -> usize {
        self.axes.iter().find(|axis| axis.dimension == dimension).map_or(1, |axis| axis.indices.len())
    }

    /// A cell's hardware index along a dimension, or `None` when the shape lacks that dimension.
    pub fn coordinate(&self, cell: usize, dimension: Dimension) -> Option<u32> {
        let at = self.axes.iter().position(|axis| axis.dimension == dimension)?;
        Some(self.axes[at].indices[self.rank(cell, at)])
    }

    fn rank(&self, cell: usize, axis: usize) -> usize {
        let stride: usize = self.axes[axis + 1..].iter().map(|inner| inner.indices.len()).product();
        cell / stride % self.axes[axis].indices.len()
    }

    pub(crate) fn from_axes(mut axes: Vec<Axis>) -> Self {
        axes.retain(|axis| axis.indices.len() > 1);
        Self { axes }
    }

    pub(crate) fn keeping(&self, keep: impl Fn(Dimension) -> bool) -> Self {
        Self { axes: self.axes.iter().filter(|axis| keep(axis.dimension)).cloned().collect() }
    }

    /// Whether every axis of `part` is here with the same extent.
    pub(crate) fn contains(&self, part: &Self) -> bool {
        part.axes.iter().all(|axis| self.extent(axis.dimension) == axis.indices.len())
    }

    /// For each cell, the cell of `part` that it lies in.
    pub(crate) fn project(&self, part: &Self) -> Vec<u32> {
        let shared: Vec<usize> = (0..self.axes.len()).filter(|&at| part.extent(self.axes[at].dimension) > 1).collect();
        let locate =
            |cell| shared.iter().fold(0, |index, &at| index * self.axes[at].indices.len() + self.rank(cell, at));
        (0..self.cells()).map(|cell| locate(cell) as u32).collect()
    }
}

/// `XCC[0:7] SE[0:3]`, or `scalar`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_scalar() {
            return f.write_str("scalar");
        }
        let axes = self.axes.iter().map(|Axis { dimension, indices }| {
            let listed = if indices.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) {
                format!("{}:{}", indices[0], indices[indices.len() - 1])
            } else {
                indices.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
            };
            format!("{}[{listed}]", dimension.column().to_ascii_uppercase())
        });
        f.write_str(&axes.collect::<Vec<_>>().join(" "))
    }
}
