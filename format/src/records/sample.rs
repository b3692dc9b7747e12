//! Device-wide samples of the counters.

use crate::column::{Columns, from_option, to_option};
use crate::interval::{get_intervals, put_intervals};
use crate::row::Row;
use crate::{Interval, Reference, Refers, Status, TextId};

/// An interval of device-wide counting. Its counters hold the increase over the interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// Its index among its GPU's samples.
    pub id: u64,
    /// From the read before it to its own.
    pub time: Interval,
    /// The mark, range boundary or other occasion that ended it; absent for a periodic sample.
    pub tag: Option<TextId>,
    /// Whether its counters were obtained.
    pub status: Status,
    /// Why not.
    pub reason: Option<TextId>,
    /// The longest time between two of the reads that it adds up. Absent unless a counter is narrow enough to wrap.
    pub longest_gap_ns: Option<u64>,
}

impl Sample {
    /// A periodic sample whose counters were obtained.
    pub fn new(id: u64, time: Interval) -> Self {
        Self { id, time, ..Self::default() }
    }
}

impl Refers for Sample {
    fn references(&self) -> impl Iterator<Item = Reference> {
        [self.tag, self.reason].into_iter().flatten().map(Reference::Text)
    }
}

impl Row for Sample {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("id", rows, |row| row.id);
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("tag", rows, |row| from_option(row.tag.map(|id| id.0)));
        columns.put("status", rows, |row| row.status as u64);
        columns.put("reason", rows, |row| from_option(row.reason.map(|id| id.0)));
        columns.put("longest_gap", rows, |row| row.longest_gap_ns.unwrap_or(0));
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("id", rows, |row, id| row.id = id);
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("tag", rows, |row, id| row.tag = to_option(id).map(TextId));
        columns.get("status", rows, |row, code| row.status = Status::from_code(code));
        columns.get("reason", rows, |row, id| row.reason = to_option(id).map(TextId));
        columns.get("longest_gap", rows, |row, ns| row.longest_gap_ns = (ns > 0).then_some(ns));
    }
}
