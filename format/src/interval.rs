//! Stretches of time, and their two columns.

use crate::column::{Column, Columns, add_difference, difference};

/// A stretch of time, in nanoseconds on the host's boot-time clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// When it began.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

impl Interval {
    /// From `start_ns` to `end_ns`.
    #[inline]
    pub fn new(start_ns: u64, end_ns: u64) -> Self {
        Self { start_ns, end_ns }
    }

    /// The length; absent if the end lies before the start.
    #[inline]
    pub fn duration_ns(self) -> Option<u64> {
        self.end_ns.checked_sub(self.start_ns)
    }
}

pub(crate) const TIMES: [&str; 2] = ["gap", "duration"];

/// Gives the values of [`TIMES`] for one row after another. A start is stored as its gap from the end before it, which is
/// small and often repeats.
#[derive(Default)]
pub(crate) struct TimeValues {
    previous_end: u64,
}

impl TimeValues {
    #[inline(always)]
    pub fn next(&mut self, time: Option<Interval>) -> [u64; 2] {
        let Some(Interval { start_ns, end_ns }) = time else { return [0; 2] };
        [difference(start_ns, std::mem::replace(&mut self.previous_end, end_ns)), end_ns.wrapping_sub(start_ns)]
    }
}

pub(crate) fn put_intervals<T>(columns: &mut Columns, rows: &[T], time: impl Fn(&T) -> Option<Interval>) {
    let mut times = TimeValues::default();
    columns.put_together(TIMES, rows, |row| times.next(time(row)));
}

/// The intervals that [`put_intervals`] stored.
pub(crate) struct Intervals {
    starts: Column,
    durations: Column,
}

impl Intervals {
    pub fn take(columns: &mut Columns, rows: usize) -> Self {
        let ([mut starts, durations], mut previous_end) = (TIMES.map(|name| columns.take(name)), 0);
        starts.0.resize(rows, 0);
        for (row, start) in starts.0.iter_mut().enumerate() {
            *start = add_difference(previous_end, *start);
            previous_end = start.wrapping_add(durations.at(row));
        }
        Self { starts, durations }
    }

    #[inline]
    pub fn at(&self, row: usize) -> Interval {
        let start_ns = self.starts.at(row);
        Interval::new(start_ns, start_ns.wrapping_add(self.durations.at(row)))
    }
}

pub(crate) fn get_intervals<T>(columns: &mut Columns, rows: &mut [T], time: impl Fn(&mut T) -> &mut Interval) {
    let intervals = Intervals::take(columns, rows.len());
    rows.iter_mut().enumerate().for_each(|(at, row)| *time(row) = intervals.at(at));
}
