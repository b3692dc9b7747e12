//! What a call of HIP or RCCL was asked to do.

use crate::column::{Column, Columns, from_option};
use crate::{CopyDirection, Event, GraphId, StreamId};

/// What a function of HIP or RCCL is for. It follows from the name, so it is not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CallClass {
    /// Launches a kernel or a graph.
    Launch,
    /// Blocks until a GPU has finished some work.
    Wait,
    /// Copies memory.
    Copy,
    /// Fills memory.
    Fill,
    /// Allocates, maps or pins memory.
    Allocate,
    /// Frees, unmaps or unpins memory.
    Free,
    /// Orders one stream's work after another's.
    Order,
    /// Makes or destroys a stream, an event, a graph or a module, or chooses a GPU.
    Setup,
    /// A function of RCCL.
    Collective,
    /// Anything else, mostly queries.
    Other,
}

/// The first class with a word that the name contains is the name's.
const WORDS: &[(CallClass, &[&str])] = &[
    (CallClass::Setup, &["GraphAdd", "NodeSetParams", "NodeGetParams"]),
    (CallClass::Wait, &["Synchronize", "signal_wait"]),
    (CallClass::Copy, &["Memcpy", "MemPrefetch", "memory_copy", "async_copy"]),
    (CallClass::Fill, &["Memset", "memory_fill"]),
    (CallClass::Free, &["Free", "HostUnregister", "MemUnmap", "MemRelease", "_free", "memory_unlock"]),
    (
        CallClass::Allocate,
        &["Malloc", "HostAlloc", "HostRegister", "MemAlloc", "MemCreate", "MemMap", "_allocate", "memory_lock"],
    ),
    (CallClass::Launch, &["Launch"]),
    (CallClass::Order, &["EventRecord", "StreamWait", "StreamWrite", "AddCallback"]),
    (
        CallClass::Setup,
        &[
            "Create",
            "Destroy",
            "BeginCapture",
            "EndCapture",
            "Instantiate",
            "ExecUpdate",
            "Load",
            "Unload",
            "SetDevice",
        ],
    ),
];

impl CallClass {
    /// The class of the function `name`.
    pub fn of(name: &str) -> Self {
        if name.starts_with("nccl") || name.starts_with("rccl") {
            return Self::Collective;
        }
        let found = WORDS.iter().find(|(_, words)| words.iter().any(|word| name.contains(word)));
        found.map_or(Self::Other, |&(class, _)| class)
    }

    /// The word that tables show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Wait => "wait",
            Self::Copy => "copy",
            Self::Fill => "fill",
            Self::Allocate => "allocate",
            Self::Free => "free",
            Self::Order => "order",
            Self::Setup => "setup",
            Self::Collective => "collective",
            Self::Other => "other",
        }
    }
}

/// A call's arguments and result, as far as they were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallDetails {
    /// What it returned; 0 is success.
    pub result: Option<u32>,
    /// The stream that it was given.
    pub stream: Option<StreamId>,
    /// How much it copied, filled, allocated or freed.
    pub bytes: Option<u64>,
    /// The memory that it copied to, filled, allocated or freed.
    pub address: Option<u64>,
    /// The memory that it copied from.
    pub source: Option<u64>,
    /// Which way it copied.
    pub direction: CopyDirection,
    /// Whether the host's side of a copy was pageable, rather than pinned.
    pub pageable: Option<bool>,
    /// The graph that it launched, or that it was captured in.
    pub graph: Option<GraphId>,
    /// The node of that graph that it became.
    pub node: Option<u32>,
    /// Whether it was captured in a graph, so that it did no work yet.
    pub captured: bool,
    /// The HIP event that it recorded or waited for, by a number within the process.
    pub event: Option<u32>,
    /// How much of its time was the profiler's.
    pub profiler_ns: u64,
}

pub(super) fn put(rows: &[Event], columns: &mut Columns) {
    columns.put("result", rows, |row| from_option(row.call.result));
    columns.put("stream", rows, |row| from_option(row.call.stream.map(|id| id.0)));
    columns.put("bytes", rows, |row| from_option(row.call.bytes));
    columns.put("address", rows, |row| from_option(row.call.address));
    columns.put("source", rows, |row| from_option(row.call.source));
    columns.put("direction", rows, |row| row.call.direction as u64);
    columns.put("pageable", rows, |row| from_option(row.call.pageable));
    columns.put("graph", rows, |row| from_option(row.call.graph.map(|id| id.0)));
    columns.put("node", rows, |row| from_option(row.call.node));
    columns.put("captured", rows, |row| row.call.captured.into());
    columns.put("event", rows, |row| from_option(row.call.event));
    columns.put("profiler", rows, |row| row.call.profiler_ns);
}

/// The columns that [`put`] stored.
pub(super) struct CallColumns([Column; 12]);

impl CallColumns {
    pub fn take(columns: &mut Columns) -> Self {
        let names = [
            "result",
            "stream",
            "bytes",
            "address",
            "source",
            "direction",
            "pageable",
            "graph",
            "node",
            "captured",
            "event",
            "profiler",
        ];
        Self(names.map(|name| columns.take(name)))
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> CallDetails {
        let [result, stream, bytes, address, source, direction, pageable, graph, node, captured, event, profiler] =
            &self.0;
        CallDetails {
            result: result.id(at),
            stream: stream.id(at).map(StreamId),
            bytes: bytes.number(at),
            address: address.number(at),
            source: source.number(at),
            direction: CopyDirection::from_code(direction.at(at)),
            pageable: pageable.id(at).map(|flag| flag != 0),
            graph: graph.id(at).map(GraphId),
            node: node.id(at),
            captured: captured.at(at) != 0,
            event: event.id(at),
            profiler_ns: profiler.at(at),
        }
    }
}
