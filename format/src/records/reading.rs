//! Readings of a GPU's sensors.

use serde::{Deserialize, Serialize};

use crate::column::Columns;
use crate::row::Row;
use crate::{Interval, Reference, Refers};

/// A quantity that a GPU reports about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sensor {
    /// Such as `engine_clock`, `power` or `temperature`.
    pub name: String,
    /// Such as `MHz`.
    pub unit: String,
}

impl Sensor {
    /// The quantity `name`, measured in `unit`.
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

/// One value of a [`Sensor`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// When it was read.
    pub time_ns: u64,
    /// The value, in the sensor's unit.
    pub value: f64,
}

impl Refers for Reading {
    fn references(&self) -> impl Iterator<Item = Reference> {
        std::iter::empty()
    }
}

impl Row for Reading {
    fn time(&self) -> Interval {
        Interval::new(self.time_ns, self.time_ns)
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("time", rows, |row| row.time_ns);
        columns.put("value", rows, |row| row.value.to_bits());
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("time", rows, |row, time| row.time_ns = time);
        columns.get("value", rows, |row, bits| row.value = f64::from_bits(bits));
    }
}
