//! What a call of HIP or RCCL was asked to do.

use crate::column::{Column, Columns, from_option};
use crate::{CopyDirection, GraphId, StreamId};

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

pub(super) const FIELDS: [&str; 12] = [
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

/// Those of [`FIELDS`].
#[inline(always)]
pub(super) fn values(call: &CallDetails) -> [u64; FIELDS.len()] {
    [
        from_option(call.result),
        from_option(call.stream.map(|id| id.0)),
        from_option(call.bytes),
        from_option(call.address),
        from_option(call.source),
        call.direction as u64,
        from_option(call.pageable),
        from_option(call.graph.map(|id| id.0)),
        from_option(call.node),
        call.captured.into(),
        from_option(call.event),
        call.profiler_ns,
    ]
}

/// The columns of [`FIELDS`].
pub(super) struct CallColumns([Column; FIELDS.len()]);

impl CallColumns {
    pub fn take(columns: &mut Columns) -> Self {
        Self(FIELDS.map(|name| columns.take(name)))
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
