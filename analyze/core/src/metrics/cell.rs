//! Where on the chip a value was counted.

use std::fmt;
use std::str::FromStr;

use rcap_format::Dimension;

use crate::error::Error;

/// Every dimension, in the order of table columns.
pub const DIMENSIONS: [Dimension; 6] =
    [Dimension::Xcc, Dimension::Aid, Dimension::Se, Dimension::Sa, Dimension::Wgp, Dimension::Instance];

/// A hardware unit, such as one L2 channel of one XCD. It covers the whole of each dimension for which it has no index; the default is the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell([Option<u32>; DIMENSIONS.len()]);

impl Cell {
    pub(crate) fn new(index: impl FnMut(Dimension) -> Option<u32>) -> Self {
        Self(DIMENSIONS.map(index))
    }

    /// Its index along a dimension.
    pub fn index(&self, dimension: Dimension) -> Option<u32> {
        self.0[DIMENSIONS.iter().position(|&known| known == dimension)?]
    }

    /// Its indices, outermost first.
    pub fn indices(&self) -> impl Iterator<Item = (Dimension, u32)> + use<> {
        DIMENSIONS.into_iter().zip(self.0).filter_map(|(dimension, index)| Some((dimension, index?)))
    }
}

/// As `xcc 3 se 1`; nothing for the whole device.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indices: Vec<_> =
            self.indices().map(|(dimension, index)| format!("{} {index}", dimension.name())).collect();
        f.write_str(&indices.join(" "))
    }
}

/// The dimensions that counters keep. They are summed over the others. Written as `all` or `xcc,se`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dims {
    /// None: values are for the whole device.
    #[default]
    Device,
    /// These.
    Listed(Vec<Dimension>),
    /// Every dimension that each counter has.
    All,
}

impl Dims {
    pub(crate) fn kept(&self) -> &[Dimension] {
        match self {
            Self::Device => &[],
            Self::Listed(dimensions) => dimensions,
            Self::All => &DIMENSIONS,
        }
    }
}

impl FromStr for Dims {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_lowercase();
        if text == "all" {
            return Ok(Self::All);
        }
        let dimension = |name: &str| {
            DIMENSIONS.into_iter().find(|dimension| dimension.name() == name).ok_or_else(|| {
                let known = DIMENSIONS.map(Dimension::name).join(", ");
                Error::InvalidOption(format!("`{name}` is not a dimension; give `all`, or any of {known}"))
            })
        };
        text.split_terminator(',').map(str::trim).map(dimension).collect::<Result<_, _>>().map(Self::Listed)
    }
}

/// The formula language's name for a stored dimension.
pub(crate) fn in_formulas(dimension: Dimension) -> Option<rcap_expr::Dimension> {
    match dimension {
        Dimension::Xcc => Some(rcap_expr::Dimension::Xcc),
        Dimension::Aid => Some(rcap_expr::Dimension::Aid),
        Dimension::Se => Some(rcap_expr::Dimension::Se),
        Dimension::Sa => Some(rcap_expr::Dimension::Sa),
        Dimension::Wgp => Some(rcap_expr::Dimension::Wgp),
        Dimension::Instance => Some(rcap_expr::Dimension::Instance),
        _ => None,
    }
}
