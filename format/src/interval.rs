//! Stretches of time, and their two columns.

use crate::column::{Columns, add_difference, difference};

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
    pub fn new(start_ns: u64, end_ns: u64) -> Self {
        Self { start_ns, end_ns }
    }

    /// The length; absent if the end lies before the start.
    pub fn duration_ns(self) -> Option<u64> {
        self.end_ns.checked_sub(self.start_ns)
    }
}

/// Stores each start as its gap from the end before it, which is small and often repeats.
pub(crate) fn put_intervals<T>(columns: &mut Columns, rows: &[T], time: impl Fn(&T) -> Option<Interval>) {
    let mut previous_end = 0;
    columns.put("gap", rows, |row| {
        time(row).map_or(0, |time| difference(time.start_ns, std::mem::replace(&mut previous_end, time.end_ns)))
    });
    columns.put("duration", rows, |row| time(row).map_or(0, |time| time.end_ns.wrapping_sub(time.start_ns)));
}

pub(crate) fn get_intervals<T>(columns: &Columns, rows: &mut [T], time: impl Fn(&mut T) -> &mut Interval) {
    columns.get("duration", rows, |row, duration| time(row).end_ns = duration);
    let mut previous_end = 0;
    columns.get("gap", rows, |row, gap| {
        let time = time(row);
        time.start_ns = add_difference(previous_end, gap);
        time.end_ns = time.start_ns.wrapping_add(time.end_ns);
        previous_end = time.end_ns;
    });
}
