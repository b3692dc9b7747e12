//! What a reader knows of a batch before decoding it.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

use bytemuck::TransparentWrapper;
use serde::{Deserialize, Serialize};

use crate::blob::{Blob, Directory};
use crate::layout::is_default;
use crate::{AgentId, Error, Interval, LayoutId, MAX_ROWS, Metadata, ProcessId, Reading, RecordKind, Sensor, counters};

/// More than any release needs; it bounds what a forged head can make a reader allocate.
const MAX_ROW_COLUMNS: usize = 64;

/// What all rows of a batch have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// The process, for the kinds that [have one](RecordKind::has_process).
    pub process: ProcessId,
    /// The GPU, for the kinds that [have one](RecordKind::has_gpu).
    pub agent: AgentId,
    /// The counters that every row has, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub layout: Option<LayoutId>,
    /// 0 for a dispatch's first execution, and 1, 2, … for its repeats under kernel replay, which keep its id.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat: u32,
}

impl Source {
    /// Rows of `process` on `agent`, with the counters of `layout`.
    pub fn new(process: ProcessId, agent: AgentId, layout: Option<LayoutId>) -> Self {
        Self { process, agent, layout, repeat: 0 }
    }

    /// Rows that belong to a process and to no single GPU.
    pub fn of_process(process: ProcessId) -> Self {
        Self { process, ..Self::default() }
    }

    /// Rows that belong to a GPU and to no single process, with the counters of `layout`.
    pub fn of_gpu(agent: AgentId, layout: Option<LayoutId>) -> Self {
        Self { agent, layout, ..Self::default() }
    }
}

/// The stored head of a chunk that holds a batch.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    pub source: Source,
    pub rows: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub span: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "is_default")]
    pub sensor: Option<Sensor>,
    /// The name and value count of each column before the counters'.
    pub columns: Vec<(String, u32)>,
    /// The positions of the counters that hold floating-point values.
    #[serde(skip_serializing_if = "is_default")]
    pub reals: Vec<u32>,
    pub blobs: Vec<Blob>,
}

/// A batch of `R` in an open [`Capture`](crate::Capture), not yet decoded. Only the decoder of `R` takes it:
///
/// ```compile_fail
/// # use rcap_format::*;
/// fn events(capture: &Capture, copies: &Chunk<MemoryCopy>) -> Vec<Event> {
///     capture.read::<Event>(copies).unwrap()
/// }
/// ```
#[derive(Debug, TransparentWrapper)]
#[repr(transparent)]
#[transparent(AnyChunk)]
pub struct Chunk<R> {
    untyped: AnyChunk,
    record: PhantomData<R>,
}

impl<R> Deref for Chunk<R> {
    type Target = AnyChunk;

    fn deref(&self) -> &AnyChunk {
        &self.untyped
    }
}

impl Chunk<Reading> {
    /// What was read.
    pub fn sensor(&self) -> Option<&Sensor> {
        self.head.sensor.as_ref()
    }
}

/// What is known of a batch of any kind without decoding it.
#[derive(Debug)]
pub struct AnyChunk {
    kind: RecordKind,
    pub(crate) head: Head,
    pub(crate) directory: Directory,
    pub(crate) bytes: Range<u64>,
    /// The rows that remain of an in-flight chunk once those seen to complete are taken out.
    pub(crate) kept_rows: Option<Vec<u32>>,
}

impl AnyChunk {
    pub(crate) fn new(kind: RecordKind, mut head: Head, bytes: Range<u64>, tail_len: u32) -> Result<Self, Error> {
        let rows = head.rows;
        if rows as usize > MAX_ROWS
            || head.columns.len() > MAX_ROW_COLUMNS
            || head.columns.iter().any(|&(_, count)| count > rows)
        {
            return Err(Error::damaged("a batch is larger than the format allows"));
        }
        let directory = Directory::new(&std::mem::take(&mut head.blobs), bytes.end - u64::from(tail_len)..bytes.end)?;
        head.reals.sort_unstable();
        Ok(Self { kind, head, directory, bytes, kept_rows: None })
    }

    /// The number of its counter values, if their layout is known and matches the columns that are stored.
    pub(crate) fn count_values(&self, metadata: &Metadata) -> Result<usize, Error> {
        let Some(id) = self.head.source.layout else { return Ok(0) };
        let layout = metadata.layouts.get(&id).ok_or_else(|| Error::damaged("the list of its counters is lost"))?;
        // The first test keeps the second from taking long.
        let stored = self.directory.column_count();
        if stored < layout.counters.len() || stored != self.head.columns.len() + counters::column_count(layout) {
            return Err(Error::damaged("its columns do not match its counters"));
        }
        counters::batch_values(layout, self.rows()).ok_or_else(|| Error::damaged("its counters have impossible shapes"))
    }

    /// The type of its rows.
    pub fn kind(&self) -> RecordKind {
        self.kind
    }

    /// Where the rows come from.
    pub fn source(&self) -> Source {
        self.head.source
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.kept_rows.as_ref().map_or(self.head.rows as usize, Vec::len)
    }

    /// From the earliest time in any row to the latest; absent if no row has a time.
    pub fn span(&self) -> Option<Interval> {
        self.head.span.map(|(start, end)| Interval::new(start, end))
    }
}
