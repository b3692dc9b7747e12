//! What a cell of a table stands for, and how much of the GPU it owns.

use crate::{Constants, Dimension, Error, ErrorKind, Shape};

/// What the copies of a block are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Unit {
    /// Blocks that count the cycles of a whole die, which hold for every cell inside that die.
    Clock,
    Compute,
    L2Channel,
    Other(String),
}

/// The cells of a counter that was summed down to the kept dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct CellScope {
    block: String,
    unit: Unit,
    pub kept: Shape,
    /// How many parts the GPU falls into at the innermost kept dimension.
    parts: usize,
}

impl CellScope {
    pub fn new(block: &str, whole: &Shape, kept: Shape) -> Self {
        let unit = match block {
            "GRBM" | "CPC" | "CPF" => Unit::Clock,
            "SQ" | "SPI" | "TA" | "TD" | "TCP" => Unit::Compute,
            "TCC" | "GL2C" => Unit::L2Channel,
            _ => Unit::Other(block.to_owned()),
        };
        let innermost = kept.axes().last().map(|axis| axis.dimension);
        let parts = whole.keeping(|dimension| Some(dimension) <= innermost).cells();
        Self { block: block.to_owned(), unit, kept, parts }
    }

    pub fn is_clock(&self) -> bool {
        self.unit == Unit::Clock
    }

    /// The scope of a result computed from both, if they speak of the same cells.
    pub fn join(&self, other: &Self) -> Result<Self, Error> {
        let same_instances = self.kept.extent(Dimension::Instance) == 1 || self.unit == other.unit;
        if other.is_clock() && self.kept.contains(&other.kept) {
            Ok(self.clone())
        } else if self.is_clock() && other.kept.contains(&self.kept) {
            Ok(other.clone())
        } else if self.kept == other.kept && same_instances {
            Ok(if self.parts >= other.parts { self } else { other }.clone())
        } else {
            let (left, right) = (self.describe(), other.describe());
            Err(Error::new(
                ErrorKind::NotPerCell,
                format!("it combines {left} with {right}, which are counted in different hardware units"),
            ))
        }
    }

    fn describe(&self) -> String {
        match self.kept.is_scalar() {
            true => format!("{} counters of the whole GPU", self.block),
            false => format!("{} counters by {}", self.block, self.kept),
        }
    }

    /// One cell's share of a constant. Only counts of units are divided; clocks and sizes hold for every cell.
    pub fn share(&self, name: &str, value: f64, constants: &Constants) -> Result<f64, Error> {
        let only_dies = self.kept.axes().iter().all(|axis| axis.dimension == Dimension::Xcc);
        let (units, owner) = match name {
            "num_xcd" | "num_xcc" => return Ok(value / self.kept.extent(Dimension::Xcc) as f64),
            "simd_count" => (constants.get("cu_per_gpu").unwrap_or(value), Some(Unit::Compute)),
            "cu_per_gpu" | "se_per_gpu" | "array_count" | "sqc_per_gpu" => (value, Some(Unit::Compute)),
            "total_l2_chan" => (value, Some(Unit::L2Channel)),
            "num_hbm_channels" | "mem_width" | "hbm_bw" | "peak_hbm_gbps" | "hbm_ceiling_gbps" => (value, None),
            _ => return Ok(value),
        };
        let why = match owner {
            None => "belongs to the whole GPU, and has no share for",
            Some(owner) if !only_dies && owner != self.unit => "has no share for",
            // Harvesting leaves some engines with fewer units, and the driver does not say which.
            Some(_) if units % self.parts as f64 != 0.0 => "is not spread evenly over",
            Some(_) => return Ok(value / self.kept.cells() as f64),
        };
        Err(Error::new(ErrorKind::NotPerCell, format!("{name} ({value}) {why} {}", self.describe())))
    }
}
