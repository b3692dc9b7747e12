//! Memory copies.

use crate::column::{Columns, from_option, to_option};
use crate::interval::{get_intervals, put_intervals};
use crate::row::Row;
use crate::{AgentId, GraphId, Interval, RangeId, Reference, Refers, StackId, Status, StreamId, ThreadId};

/// Which way a [`MemoryCopy`] went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyDirection {
    /// Not recorded.
    #[default]
    Unknown,
    /// From host memory to a GPU's.
    HostToDevice,
    /// From a GPU's memory to the host's.
    DeviceToHost,
    /// Within one GPU or between two.
    DeviceToDevice,
    /// Within host memory.
    HostToHost,
    /// From nowhere: it sets memory to a value. Only other tools tell fills from kernels.
    Fill,
}

impl CopyDirection {
    const ALL: [Self; 6] =
        [Self::Unknown, Self::HostToDevice, Self::DeviceToHost, Self::DeviceToDevice, Self::HostToHost, Self::Fill];

    /// The word that tables show.
    pub fn name(self) -> &'static str {
        ["unknown", "host_to_device", "device_to_host", "device_to_device", "host_to_host", "fill"][self as usize]
    }

    #[inline]
    pub(crate) fn from_code(code: u64) -> Self {
        Self::ALL.get(code as usize).copied().unwrap_or_default()
    }
}

/// A transfer by a copy engine. Copies that a runtime makes with kernels are dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemoryCopy {
    /// Which way it went.
    pub direction: CopyDirection,
    /// When it ran; for one that is not `Ok`, the instant at which it was submitted.
    pub time: Interval,
    /// Its size.
    pub bytes: Option<u64>,
    /// The owner of the source.
    pub from: Option<AgentId>,
    /// The owner of the destination.
    pub to: Option<AgentId>,
    /// The thread that asked for it.
    pub thread: Option<ThreadId>,
    /// The innermost range that was open on that thread.
    pub range: Option<RangeId>,
    /// Ties it to the [`Event`](crate::Event) of the call that asked for it.
    pub correlation: Option<u64>,
    /// The HIP stream that it was launched on.
    pub stream: Option<StreamId>,
    /// The graph that launched it.
    pub graph: Option<GraphId>,
    /// Its node in that graph.
    pub node: Option<u32>,
    /// The stack of the call that was captured as that node or, for work that no call made, its own.
    pub node_stack: Option<StackId>,
    /// `Unmeasured` if it completed but its times are not known.
    pub status: Status,
}

impl MemoryCopy {
    /// A copy that completed.
    pub fn new(direction: CopyDirection, time: Interval, bytes: Option<u64>) -> Self {
        Self { direction, time, bytes, ..Self::default() }
    }
}

impl Refers for MemoryCopy {
    fn references(&self) -> impl Iterator<Item = Reference> {
        self.range.map(Reference::Range).into_iter().chain(self.node_stack.map(Reference::Stack))
    }
}

impl Row for MemoryCopy {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("direction", rows, |row| row.direction as u64);
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("bytes", rows, |row| from_option(row.bytes));
        columns.put("from", rows, |row| from_option(row.from.map(|id| id.0)));
        columns.put("to", rows, |row| from_option(row.to.map(|id| id.0)));
        columns.put("thread", rows, |row| from_option(row.thread.map(|id| id.0)));
        columns.put("range", rows, |row| from_option(row.range.map(|id| id.0)));
        columns.put("correlation", rows, |row| from_option(row.correlation));
        columns.put("stream", rows, |row| from_option(row.stream.map(|id| id.0)));
        columns.put("graph", rows, |row| from_option(row.graph.map(|id| id.0)));
        columns.put("node", rows, |row| from_option(row.node));
        columns.put("node_stack", rows, |row| from_option(row.node_stack.map(|id| id.0)));
        columns.put("status", rows, |row| row.status as u64);
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("direction", rows, |row, code| row.direction = CopyDirection::from_code(code));
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("bytes", rows, |row, bytes| row.bytes = bytes.checked_sub(1));
        columns.get("from", rows, |row, id| row.from = to_option(id).map(AgentId));
        columns.get("to", rows, |row, id| row.to = to_option(id).map(AgentId));
        columns.get("thread", rows, |row, id| row.thread = to_option(id).map(ThreadId));
        columns.get("range", rows, |row, id| row.range = to_option(id).map(RangeId));
        columns.get("correlation", rows, |row, id| row.correlation = id.checked_sub(1));
        columns.get_if_stored("stream", rows, |row, id| row.stream = to_option(id).map(StreamId));
        columns.get_if_stored("graph", rows, |row, id| row.graph = to_option(id).map(GraphId));
        columns.get_if_stored("node", rows, |row, node| row.node = to_option(node));
        columns.get_if_stored("node_stack", rows, |row, id| row.node_stack = to_option(id).map(StackId));
        columns.get("status", rows, |row, code| row.status = Status::from_code(code));
    }
}
