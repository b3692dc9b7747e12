use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use bytemuck::TransparentWrapper;
use serde::Serialize;

use crate::blob::TailWriter;
use crate::budget::{self, Budget, MAX_HEAD_LEN, Resource};
use crate::chunk::Head;
use crate::column::{self, Columns};
use crate::frame::{self, Frame, Tag};
use crate::row::Row;
use crate::{
    AgentId, AnyChunk, Capture, Chunk, Code, ContentHash, Dispatches, Effort, End, Error, Interval, Layout, LayoutId,
    MAX_ROWS, Metadata, Reading, Record, RecordKind, Sensor, Source, Values, attachment, counters, secrets,
};

/// What a chunk's tail takes from a reader's budget.
#[derive(Default)]
struct TailCost {
    bytes: usize,
    rows: usize,
    values: usize,
}

/// Writes a capture. Each call writes whole chunks, so the file can be opened at any moment.
///
/// Write the [`Metadata`] that a batch refers to before the batch.
pub struct Writer<W> {
    out: W,
    effort: Effort,
    tail: TailWriter,
    scratch: Vec<u32>,
    layouts: BTreeMap<LayoutId, Layout>,
    attached: BTreeSet<ContentHash>,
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
            attached: BTreeSet::new(),
            budget: Budget::of_file(0),
        })
    }

    /// Stores an instalment of metadata, with its [secrets](crate::secrets) masked.
    pub fn metadata(&mut self, metadata: &Metadata) -> Result<(), Error> {
        self.layouts.extend(metadata.layouts.clone());
        self.tail.clear();
        let mut metadata = Cow::Borrowed(metadata);
        if secrets::may_be_in(&metadata) {
            secrets::mask_metadata(metadata.to_mut());
        }
        self.chunk(frame::METADATA, &metadata, TailCost::default())
    }

    /// Stores dispatches, with one entry in `counters` for each counter of the batch's layout.
    pub fn dispatches(&mut self, batch: &Dispatches, counters: &[Values]) -> Result<(), Error> {
        self.dispatch_batch(RecordKind::Dispatch.tag(), batch, counters)
    }

    /// Stores dispatches that have not completed yet, in case the file is never closed. Each must also be given to
    /// [`dispatches`](Self::dispatches) before [`finish`](Self::finish), and is shown only if it was not.
    pub fn in_flight(&mut self, batch: &Dispatches) -> Result<(), Error> {
        self.dispatch_batch(frame::IN_FLIGHT, batch, &[])
    }

    /// Stores a batch of records that have no counters.
    pub fn write<R: Record + Row>(&mut self, source: Source, rows: &[R]) -> Result<(), Error> {
        self.write_with_counters(source, rows, &[])
    }

    /// Stores a batch of records, with one entry in `counters` for each counter of the source's layout.
    pub fn write_with_counters<R: Record + Row>(
        &mut self,
        source: Source,
        rows: &[R],
        counters: &[Values],
    ) -> Result<(), Error> {
        const { assert!(!matches!(R::KIND, RecordKind::Reading), "readings need a sensor: use `Writer::readings`") };
        self.rows(source, None, rows, counters)
    }

    /// Stores readings of one sensor of one GPU.
    pub fn readings(&mut self, agent: AgentId, sensor: &Sensor, readings: &[Reading]) -> Result<(), Error> {
        self.rows(Source::of_gpu(agent, None), Some(sensor.clone()), readings, &[])
    }

    /// Stores a file, unless the capture has it already, and returns the hash by which it is read.
    pub fn attach(&mut self, content: &[u8]) -> Result<ContentHash, Error> {
        let hash = ContentHash::of(content);
        if !self.attached.contains(&hash) {
            let head = attachment::write(&mut self.tail, hash, content)?;
            self.chunk(frame::ATTACHMENT, &head, TailCost { bytes: content.len(), ..TailCost::default() })?;
            self.attached.insert(hash);
        }
        Ok(hash)
    }

    /// Stores what is kept of the code object with this hash, in as many chunks as that takes.
    pub fn code(&mut self, hash: ContentHash, code: &Code) -> Result<(), Error> {
        let part = |part| self.metadata(&Metadata { code: [(hash, part)].into(), ..Metadata::default() });
        code.parts().into_iter().try_for_each(part)
    }

    /// Stores a batch of another capture as it is, without decoding it. Its ids must mean the same in this capture.
    pub fn copy(&mut self, capture: &Capture, chunk: &AnyChunk) -> Result<(), Error> {
        if chunk.kept_rows.is_some() {
            return self.dispatches(&capture.dispatches(Chunk::wrap_ref(chunk))?, &[]);
        }
        let layout = chunk.source().layout;
        if layout.is_some_and(|id| self.layouts.get(&id) != capture.metadata().layouts.get(&id)) {
            return Err(Error::Invalid("the batch's layout is not the same in both captures".into()));
        }
        let cost = TailCost { bytes: 0, rows: chunk.rows(), values: chunk.count_values(capture.metadata())? };
        self.tail.clear();
        let (head, tail) = capture.stored(chunk)?;
        self.tail.bytes = tail;
        self.chunk(chunk.kind().tag(), &head, cost)
    }

    /// What is being written to.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Closes the capture.
    pub fn finish(mut self, end: End) -> Result<W, Error> {
        self.metadata(&Metadata { end: Some(end), ..Metadata::default() })?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn dispatch_batch(&mut self, tag: Tag, batch: &Dispatches, counters: &[Values]) -> Result<(), Error> {
        let mut is_sound = batch.launches.len() <= batch.rows.len();
        let rows = batch.rows.iter().inspect(|row| is_sound &= (row.launch as usize) < batch.launches.len());
        let span = span(rows.filter_map(|row| row.time.or(row.submit_ns.map(|ns| Interval::new(ns, ns)))));
        if !is_sound {
            return Err(Error::Invalid("the batch's launches do not match its rows".into()));
        }
        let head = Head { source: batch.source, span, ..Head::default() };
        self.batch(tag, head, batch.rows.len(), batch.to_columns(), counters)
    }

    fn rows<R: Record + Row>(
        &mut self,
        source: Source,
        sensor: Option<Sensor>,
        rows: &[R],
        counters: &[Values],
    ) -> Result<(), Error> {
        let mut columns = Columns::default();
        R::put(rows, &mut columns);
        let head = Head { source, sensor, span: span(rows.iter().map(R::time)), ..Head::default() };
        self.batch(R::KIND.tag(), head, rows.len(), columns, counters)
    }

    fn batch(
        &mut self,
        tag: Tag,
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
        for (name, mut values) in columns.0 {
            self.tail.add(values.len(), |out| column::encode_shortest(&mut values, out))?;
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
        self.chunk(tag, &head, TailCost { bytes: 0, rows, values: values.iter().map(Values::len).sum() })
    }

    fn chunk(&mut self, tag: Tag, head: &impl Serialize, tail: TailCost) -> Result<(), Error> {
        let packed = pack(head)?;
        let start = chunk_start(tag, &packed, &self.tail.bytes, self.effort)?;
        self.budget.earn((start.len() + self.tail.bytes.len()) as u64);
        let costs = [
            (Resource::Bytes, (packed.len() + tail.bytes) as u64),
            (Resource::Items, budget::count_items(&packed)),
            (Resource::Rows, tail.rows as u64),
            (Resource::Values, tail.values as u64),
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
    tag: Tag,
    head: &impl Serialize,
    tail: &[u8],
    effort: Effort,
) -> Result<(), Error> {
    out.write_all(&chunk_start(tag, &pack(head)?, tail, effort)?)?;
    Ok(out.write_all(tail)?)
}

fn pack(head: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(rmp_serde::to_vec_named(head).map_err(io::Error::other)?)
}

/// All of a chunk that comes before its tail.
fn chunk_start(tag: Tag, packed: &[u8], tail: &[u8], effort: Effort) -> Result<Vec<u8>, Error> {
    let too_long = || Error::Invalid("the chunk is longer than the format allows".into());
    if packed.len() > MAX_HEAD_LEN {
        return Err(too_long());
    }
    let head = zstd::bulk::compress(packed, effort.level())?;
    let tail_len = tail.len().try_into().map_err(|_| too_long())?;
    let frame = Frame { tag, head_len: head.len() as u32, tail_len, head_checksum: crc32fast::hash(&head) };
    Ok([frame.to_bytes(), head].concat())
}

fn span(times: impl Iterator<Item = Interval>) -> Option<(u64, u64)> {
    times.map(|time| (time.start_ns, time.end_ns)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
