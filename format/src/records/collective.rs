//! Operations that the ranks of a job carry out together.

use crate::column::{Columns, from_option, to_option};
use crate::interval::{get_intervals, put_intervals};
use crate::row::Row;
use crate::{Interval, Reference, Refers, StreamId, ThreadId};

/// What a [`Collective`] does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CollectiveOperation {
    /// Not recorded, or one that a later release added.
    #[default]
    Unknown,
    /// Every rank gets the reduction of all ranks' data.
    AllReduce,
    /// Every rank gets all ranks' data.
    AllGather,
    /// Every rank gets its own part of the reduction.
    ReduceScatter,
    /// Every rank sends a different part to each rank.
    AllToAll,
    /// Every rank gets the root's data.
    Broadcast,
    /// The root gets the reduction.
    Reduce,
    /// The root gets all ranks' data.
    Gather,
    /// Every rank gets its own part of the root's data.
    Scatter,
    /// One rank sends to a peer.
    Send,
    /// One rank receives from a peer.
    Receive,
    /// Every rank waits for all the others.
    Barrier,
}

impl CollectiveOperation {
    /// In the order of their codes.
    const ALL: [(Self, &str); 12] = [
        (Self::Unknown, "unknown"),
        (Self::AllReduce, "all_reduce"),
        (Self::AllGather, "all_gather"),
        (Self::ReduceScatter, "reduce_scatter"),
        (Self::AllToAll, "all_to_all"),
        (Self::Broadcast, "broadcast"),
        (Self::Reduce, "reduce"),
        (Self::Gather, "gather"),
        (Self::Scatter, "scatter"),
        (Self::Send, "send"),
        (Self::Receive, "receive"),
        (Self::Barrier, "barrier"),
    ];

    /// The word that tables show.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The operation that a function, an operator or a kernel is named for, such as `ncclAllReduce`,
    /// `_reduce_scatter_base` or `cross_device_reduce_1stage`.
    pub fn named_in(name: &str) -> Self {
        let letters: String =
            name.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect();
        let words = [
            ("reducescatter", Self::ReduceScatter),
            ("allreduce", Self::AllReduce),
            ("crossdevicereduce", Self::AllReduce),
            ("allgather", Self::AllGather),
            ("alltoall", Self::AllToAll),
            ("broadcast", Self::Broadcast),
            ("bcast", Self::Broadcast),
            ("barrier", Self::Barrier),
            // RCCL once ran every operation in a kernel of this name.
            ("sendrecv", Self::Unknown),
            ("reduce", Self::Reduce),
            ("gather", Self::Gather),
            ("scatter", Self::Scatter),
            ("send", Self::Send),
            ("recv", Self::Receive),
        ];
        words.into_iter().find(|(word, _)| letters.contains(word)).map_or(Self::Unknown, |(_, operation)| operation)
    }
}

/// One rank's call of a collective operation, or of a send or a receive. A captured one has a row for each replay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Collective {
    /// What it does.
    pub operation: CollectiveOperation,
    /// When the call ran.
    pub time: Interval,
    /// The thread that made the call.
    pub thread: Option<ThreadId>,
    /// The call's count times the size of an element. Where each rank has a part, this is one part.
    pub bytes: Option<u64>,
    /// Stands for the communicator, and is the same on all its ranks.
    pub communicator: Option<u64>,
    /// Its place among the communicator's collectives, which is the same on all ranks. Sends and receives have none.
    pub sequence: Option<u64>,
    /// The caller's rank in the communicator.
    pub rank: Option<u32>,
    /// The number of ranks in the communicator.
    pub size: Option<u32>,
    /// The root, or the other end of a send or a receive, as a rank of the communicator.
    pub peer: Option<u32>,
    /// The stream that it was given.
    pub stream: Option<StreamId>,
    /// That of its kernel's [`Dispatch`](crate::Dispatch). The operations of a group share one kernel.
    pub correlation: Option<u64>,
    /// Its kernel's node, if a graph launched that.
    pub node: Option<u32>,
}

impl Collective {
    /// A call of which nothing more is known.
    pub fn new(operation: CollectiveOperation, time: Interval) -> Self {
        Self { operation, time, ..Self::default() }
    }
}

impl Refers for Collective {
    fn references(&self) -> impl Iterator<Item = Reference> {
        std::iter::empty()
    }
}

impl Row for Collective {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("operation", rows, |row| row.operation as u64);
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("thread", rows, |row| from_option(row.thread.map(|id| id.0)));
        columns.put("bytes", rows, |row| from_option(row.bytes));
        columns.put("communicator", rows, |row| from_option(row.communicator));
        columns.put("sequence", rows, |row| from_option(row.sequence));
        columns.put("rank", rows, |row| from_option(row.rank));
        columns.put("size", rows, |row| from_option(row.size));
        columns.put("peer", rows, |row| from_option(row.peer));
        columns.put("stream", rows, |row| from_option(row.stream.map(|id| id.0)));
        columns.put("correlation", rows, |row| from_option(row.correlation));
        columns.put("node", rows, |row| from_option(row.node));
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("operation", rows, |row, code| {
            row.operation = CollectiveOperation::ALL.get(code as usize).map(|entry| entry.0).unwrap_or_default();
        });
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("thread", rows, |row, id| row.thread = to_option(id).map(ThreadId));
        columns.get("bytes", rows, |row, bytes| row.bytes = bytes.checked_sub(1));
        columns.get("communicator", rows, |row, id| row.communicator = id.checked_sub(1));
        columns.get("sequence", rows, |row, number| row.sequence = number.checked_sub(1));
        columns.get("rank", rows, |row, rank| row.rank = to_option(rank));
        columns.get("size", rows, |row, size| row.size = to_option(size));
        columns.get("peer", rows, |row, rank| row.peer = to_option(rank));
        columns.get("stream", rows, |row, id| row.stream = to_option(id).map(StreamId));
        columns.get("correlation", rows, |row, id| row.correlation = id.checked_sub(1));
        columns.get("node", rows, |row, node| row.node = to_option(node));
    }
}
