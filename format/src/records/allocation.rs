//! Memory that a program asked for and gave back.

use crate::column::{Columns, from_option, to_option};
use crate::interval::{get_intervals, put_intervals};
use crate::row::Row;
use crate::{AgentId, Interval, Reference, Refers, ThreadId};

/// A call that allocated or freed memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Allocation {
    /// Whether the memory was given back, rather than asked for.
    pub frees: bool,
    /// When the call ran.
    pub time: Interval,
    /// The memory's address.
    pub address: Option<u64>,
    /// Its size.
    pub bytes: Option<u64>,
    /// The CPU or GPU that it belongs to.
    pub owner: Option<AgentId>,
    /// The thread that made the call.
    pub thread: Option<ThreadId>,
    /// Ties it to the [`Event`](crate::Event) of that call.
    pub correlation: Option<u64>,
}

impl Allocation {
    /// A call that allocated `bytes` at `address`.
    pub fn new(time: Interval, address: Option<u64>, bytes: Option<u64>) -> Self {
        Self { time, address, bytes, ..Self::default() }
    }

    /// A call that freed the memory at `address`.
    pub fn free(time: Interval, address: Option<u64>) -> Self {
        Self { frees: true, time, address, ..Self::default() }
    }
}

impl Refers for Allocation {
    fn references(&self) -> impl Iterator<Item = Reference> {
        std::iter::empty()
    }
}

impl Row for Allocation {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("frees", rows, |row| row.frees.into());
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("address", rows, |row| from_option(row.address));
        columns.put("bytes", rows, |row| from_option(row.bytes));
        columns.put("owner", rows, |row| from_option(row.owner.map(|id| id.0)));
        columns.put("thread", rows, |row| from_option(row.thread.map(|id| id.0)));
        columns.put("correlation", rows, |row| from_option(row.correlation));
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("frees", rows, |row, flag| row.frees = flag != 0);
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("address", rows, |row, address| row.address = address.checked_sub(1));
        columns.get("bytes", rows, |row, bytes| row.bytes = bytes.checked_sub(1));
        columns.get("owner", rows, |row, id| row.owner = to_option(id).map(AgentId));
        columns.get("thread", rows, |row, id| row.thread = to_option(id).map(ThreadId));
        columns.get("correlation", rows, |row, id| row.correlation = id.checked_sub(1));
    }
}
