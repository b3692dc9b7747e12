use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::activity::Row;
use crate::blob::TailWriter;
use crate::budget::{self, Budget, MAX_HEAD_LEN, Resource};
use crate::chunk::Head;
use crate::column::{self, Columns};
use crate::frame::{self, Frame};
use crate::{
    AgentId, Allocation, Dispatches, Effort, End, Error, Event, Interval, Layout, LayoutId, MAX_ROWS, MemoryCopy,
    Metadata, ProcessId, Reading, Sample, Sensor, Source, Values, counters,
};

/// Writes a capture. Each call writes one whole chunk, so the file can be opened at any moment.
///
/// Write the [`Metadata`] that a batch refers to before the batch.
pub struct Writer<W> {
    out: W,
    effort: Effort,
    tail: TailWriter,
    scratch: Vec<u32>,
    layouts: BTreeMap<LayoutId, Layout>,
    /// What a reader would have left at the end of the file so far.
    budget: Budget,
}

impl<W: Write> Writer<W> {
    /// Starts a capture in `out`, which needs no buffering.
    pub fn new(mut out: W, effort: Effort) -> Result<Self, Error> {
        out.write_all(&frame::file_header(crate::MAGIC))?;
        Ok(Self {
            out,
            effort,
            tail: TailWriter::new(effort)?,
            scratch: Vec::new(),
            layouts: BTreeMap::new(),
            budget: Budget::of_file(0),
        })
    }

    /// Stores an instalment of facts.
    pub fn metadata(&mut self, facts: &Metadata) -> Result<(), Error> {
        self.layouts.extend(facts.layouts.clone());
        self.tail.clear();
        self.chunk(frame::METADATA, facts, 0, 0)
    }

    /// Stores dispatches, with one entry in `counters` for each counter of the batch's layout.
    pub fn dispatches(&mut self, batch: &Dispatches, counters: &[Values]) -> Result<(), Error> {
        self.dispatch_batch(frame::DISPATCHES, batch, counters)
    }

    /// Stores dispatches that have not completed yet, in case the file is never closed. Each must also be given to
    /// [`dispatches`](Self::dispatches) before [`finish`](Self::finish), and is shown only if it was not.
    pub fn in_flight(&mut self, batch: &Dispatches) -> Result<(), Error> {
        self.dispatch_batch(frame::IN_FLIGHT, batch, &[])
    }

    /// Stores ranges, marks and calls of one process.
    pub fn events(&mut self, process: ProcessId, events: &[Event]) -> Result<(), Error> {
        self.rows(frame::EVENTS, Source { process, ..Source::default() }, None, events, &[])
    }

    /// Stores memory copies of one process.
    pub fn copies(&mut self, process: ProcessId, copies: &[MemoryCopy]) -> Result<(), Error> {
        self.rows(frame::COPIES, Source { process, ..Source::default() }, None, copies, &[])
    }

    /// Stores allocations of one process.
    pub fn allocations(&mut self, process: ProcessId, allocations: &[Allocation]) -> Result<(), Error> {
        self.rows(frame::ALLOCATIONS, Source { process, ..Source::default() }, None, allocations, &[])
    }

    /// Stores device-wide samples, with one entry in `counters` for each counter of the source's layout.
    pub fn samples(&mut self, source: Source, samples: &[Sample], counters: &[Values]) -> Result<(), Error> {
        self.rows(frame::SAMPLES, source, None, samples, counters)
    }

    /// Stores readings of one sensor of one GPU.
    pub fn readings(&mut self, agent: AgentId, sensor: &Sensor, readings: &[Reading]) -> Result<(), Error> {
        self.rows(frame::READINGS, Source { agent, ..Source::default() }, Some(sensor.clone()), readings, &[])
    }

    /// Closes the capture.
    pub fn finish(mut self, end: End) -> Result<W, Error> {
        self.metadata(&Metadata { end: Some(end), ..Metadata::default() })?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn dispatch_batch(&mut self, kind: frame::Kind, batch: &Dispatches, counters: &[Values]) -> Result<(), Error> {
        if batch.launches.len() > batch.rows.len()
            || batch.rows.iter().any(|row| row.launch as usize >= batch.launches.len())
        {
            return Err(Error::Invalid("the batch's launches do not match its rows".into()));
        }
        let times = batch.rows.iter().filter_map(|row| row.time.or(row.submit_ns.map(|ns| Interval::new(ns, ns))));
        let head = Head { source: batch.source, span: span(times), ..Head::default() };
        self.batch(kind, head, batch.rows.len(), batch.to_columns(), counters)
    }

    fn rows<R: Row>(
        &mut self,
        kind: frame::Kind,
        source: Source,
        sensor: Option<Sensor>,
        rows: &[R],
        counters: &[Values],
    ) -> Result<(), Error> {
        let mut columns = Columns::default();
        R::put(rows, &mut columns);
        let head = Head { source, sensor, span: span(rows.iter().map(R::time)), ..Head::default() };
        self.batch(kind, head, rows.len(), columns, counters)
    }

    fn batch(
        &mut self,
        kind: frame::Kind,
        mut head: Head,
        rows: usize,
        columns: Columns,
        values: &[Values],
    ) -> Result<(), Error> {
        if rows == 0 {
            return Ok(());
        }
        if rows > MAX_ROWS {
            return Err(Error::Invalid(format!("{rows} rows in one batch, where {MAX_ROWS} is the limit")));
        }
        head.rows = rows as u32;
        self.tail.clear();
        for (name, values) in columns.0 {
            self.tail.add(values.len(), |out| column::encode_shortest(&values, out))?;
            head.columns.push((name, values.len() as u32));
        }
        self.tail.close_blob()?;
        let none = Layout::default();
        let layout = match head.source.layout {
            Some(id) => {
                self.layouts.get(&id).ok_or_else(|| Error::Invalid(format!("layout {} is not stored", id.0)))?
            }
            None => &none,
        };
        head.reals = counters::write(&mut self.tail, layout, values, rows, &mut self.scratch)?;
        self.tail.close_blob()?;
        head.blobs = std::mem::take(&mut self.tail.blobs);
        self.chunk(kind, &head, rows, values.iter().map(Values::len).sum())
    }

    fn chunk(&mut self, kind: frame::Kind, head: &impl Serialize, rows: usize, values: usize) -> Result<(), Error> {
        let packed = pack(head)?;
        let start = chunk_start(kind, &packed, &self.tail.bytes, self.effort)?;
        self.budget.earn((start.len() + self.tail.bytes.len()) as u64);
        let costs = [
            (Resource::Bytes, packed.len() as u64),
            (Resource::Items, budget::count_items(&packed)),
            (Resource::Rows, rows as u64),
            (Resource::Values, values as u64),
        ];
        let shortfall =
            costs.iter().fold(0, |most, &(resource, amount)| most.max(self.budget.shortfall(resource, amount)));
        if shortfall > 0 {
            write_chunk(&mut self.out, frame::PADDING, &(), &vec![0; shortfall as usize], self.effort)?;
            self.budget.earn(shortfall);
        }
        costs.into_iter().try_for_each(|(resource, amount)| self.budget.spend(resource, amount))?;
        self.out.write_all(&start)?;
        Ok(self.out.write_all(&self.tail.bytes)?)
    }
}

pub(crate) fn write_chunk(
    out: &mut impl Write,
    kind: frame::Kind,
    head: &impl Serialize,
    tail: &[u8],
    effort: Effort,
) -> Result<(), Error> {
    out.write_all(&chunk_start(kind, &pack(head)?, tail, effort)?)?;
    Ok(out.write_all(tail)?)
}

fn pack(head: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(rmp_serde::to_vec_named(head).map_err(io::Error::other)?)
}

/// All of a chunk that comes before its tail.
fn chunk_start(kind: frame::Kind, packed: &[u8], tail: &[u8], effort: Effort) -> Result<Vec<u8>, Error> {
    let too_long = || Error::Invalid("the chunk is longer than the format allows".into());
    if packed.len() > MAX_HEAD_LEN {
        return Err(too_long());
    }
    let head = zstd::bulk::compress(packed, effort.level())?;
    let tail_len = tail.len().try_into().map_err(|_| too_long())?;
    let frame = Frame { kind, head_len: head.len() as u32, tail_len, head_checksum: crc32fast::hash(&head) };
    Ok([frame.to_bytes(), head].concat())
}

fn span(times: impl Iterator<Item = Interval>) -> Option<(u64, u64)> {
    times.map(|time| (time.start_ns, time.end_ns)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
