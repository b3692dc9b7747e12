//! The time that profiling itself took.

use crate::column::{Columns, from_option, to_option};
use crate::interval::{get_intervals, put_intervals};
use crate::row::Row;
use crate::{Interval, QueueId, Reference, Refers};

/// A stretch in which a queue waited for the profiler, or ran the profiler's packets, around a counted dispatch. Only a
/// [thinned](crate::Run::thinned) run has them: in a serialised one, no gap is the program's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overhead {
    /// When.
    pub time: Interval,
    /// The queue.
    pub queue: Option<QueueId>,
}

impl Overhead {
    /// A stretch on one queue.
    pub fn new(time: Interval, queue: Option<QueueId>) -> Self {
        Self { time, queue }
    }
}

impl Refers for Overhead {
    fn references(&self) -> impl Iterator<Item = Reference> {
        std::iter::empty()
    }
}

impl Row for Overhead {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("queue", rows, |row| from_option(row.queue.map(|id| id.0)));
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("queue", rows, |row, id| row.queue = to_option(id).map(QueueId));
    }
}
