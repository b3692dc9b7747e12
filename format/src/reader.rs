use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::Path;

use bytemuck::TransparentWrapper;
use serde::de::DeserializeOwned;

use crate::attachment::Attachment;
use crate::blob::{self, Directory, TailReader};
use crate::budget::{self, Budget, MAX_HEAD_LEN, Resource};
use crate::chunk::Head;
use crate::column::Columns;
use crate::frame::{self, FILE_HEADER_LEN, FRAME_LEN, Frame};
use crate::row::Decode;
use crate::storage::Storage;
use crate::{
    AnyChunk, Chunk, ContentHash, CounterReader, Dispatch, DispatchColumns, Dispatches, Error, Event, EventColumns,
    Metadata, Problem, Record, RecordKind,
};

const SEARCH_WINDOW: u64 = 1 << 16;

/// An open capture. Opening reads the metadata and lists the batches; any thread may then decode any batch.
///
/// A cut or damaged file opens with whatever is whole, and [`problems`](Self::problems) says what is not.
pub struct Capture {
    file: Storage,
    metadata: Metadata,
    chunks: BTreeMap<RecordKind, Vec<AnyChunk>>,
    attachments: BTreeMap<ContentHash, Attachment>,
    problems: Vec<Problem>,
}

impl Capture {
    /// Opens a file for reading only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::scan(Storage::open(path.as_ref())?)
    }

    /// Opens a capture that is held in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::scan(Storage::in_memory(bytes))
    }

    /// The metadata. Where the file is damaged, an id in a batch may have no entry here; layouts always have one.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// What was found missing on opening. Damage within a batch shows when it is decoded, or in [`verify`](Self::verify).
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Reads the whole file, and returns the damage that opening does not notice.
    pub fn verify(&self) -> Vec<Problem> {
        let batches = self.all_chunks().map(|chunk| (&chunk.directory, &chunk.bytes));
        let attachments = self.attachments.values().map(|attachment| (&attachment.directory, &attachment.bytes));
        let check = |(directory, bytes): (&Directory, &Range<u64>)| {
            Some(damaged(bytes.clone(), &self.tail(directory).verify().err()?))
        };
        batches.chain(attachments).filter_map(check).collect()
    }

    /// The batches of one type of record, in the order of the file.
    pub fn chunks<R: Record>(&self) -> &[Chunk<R>] {
        Chunk::wrap_slice(self.chunks_of(R::KIND))
    }

    /// The same batches as [`chunks`](Self::chunks), for code that treats several kinds alike.
    pub fn chunks_of(&self, kind: RecordKind) -> &[AnyChunk] {
        self.chunks.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// The batches of every kind.
    pub fn all_chunks(&self) -> impl Iterator<Item = &AnyChunk> {
        self.chunks.values().flatten()
    }

    /// Decodes a batch, without its counters.
    pub fn read<R: Record>(&self, chunk: &Chunk<R>) -> Result<R::Batch, Error> {
        R::Batch::decode(chunk, &mut self.columns(chunk)?)
    }

    /// As [`read`](Self::read), but a row is put together only when it is asked for.
    pub fn dispatch_columns(&self, chunk: &Chunk<Dispatch>) -> Result<DispatchColumns, Error> {
        DispatchColumns::new(chunk, &mut self.columns(chunk)?)
    }

    /// The same for events.
    pub fn event_columns(&self, chunk: &Chunk<Event>) -> Result<EventColumns, Error> {
        Ok(EventColumns::new(&mut self.columns(chunk)?, chunk.rows()))
    }

    /// Short for `chunks::<Dispatch>()`.
    pub fn dispatch_chunks(&self) -> &[Chunk<Dispatch>] {
        self.chunks()
    }

    /// Short for `read::<Dispatch>(chunk)`.
    pub fn dispatches(&self, chunk: &Chunk<Dispatch>) -> Result<Dispatches, Error> {
        self.read(chunk)
    }

    /// Gives access to the counters of a batch. One without a layout has none.
    pub fn counters<'a>(&'a self, chunk: &'a AnyChunk) -> CounterReader<'a> {
        let layout = chunk.source().layout.and_then(|id| self.metadata.layouts.get(&id));
        CounterReader::new(self.tail(&chunk.directory), chunk, layout.map_or(&[], |layout| &layout.counters))
    }

    /// The hash and the length of each attachment.
    pub fn attachments(&self) -> impl Iterator<Item = (ContentHash, u64)> {
        self.attachments.iter().map(|(&hash, attachment)| (hash, attachment.directory.expanded_len()))
    }

    /// Reads the attachment with this hash, if the capture has it, and checks it against the hash.
    pub fn attachment(&self, hash: ContentHash) -> Result<Option<Vec<u8>>, Error> {
        self.attachments.get(&hash).map(|attachment| attachment.read(&self.file)).transpose()
    }

    /// A batch's head, and the bytes of its tail.
    pub(crate) fn stored(&self, chunk: &AnyChunk) -> Result<(Head, Vec<u8>), Error> {
        let frame = Frame::parse(&self.file.read_at(chunk.bytes.start, FRAME_LEN)?);
        let frame = frame.filter(|frame| frame.chunk_len() == chunk.bytes.end - chunk.bytes.start);
        let frame = frame.ok_or_else(|| Error::damaged("the file has changed since it was opened"))?;
        let head = read_head(&self.file, &frame, chunk.bytes.start, &mut Budget::of_file(self.file.len))?;
        Ok((head, self.file.read_at(chunk.bytes.end - u64::from(frame.tail_len), frame.tail_len as usize)?))
    }

    fn tail<'a>(&'a self, directory: &'a Directory) -> TailReader<'a> {
        TailReader::new(&self.file, directory)
    }

    fn columns(&self, chunk: &AnyChunk) -> Result<Columns, Error> {
        let mut tail = self.tail(&chunk.directory);
        let named = chunk.head.columns.iter().enumerate();
        let columns = named.map(|(index, (name, count))| Ok((name.clone(), tail.column(index, *count as usize)?)));
        Ok(Columns(columns.collect::<Result<_, Error>>()?))
    }

    fn scan(file: Storage) -> Result<Self, Error> {
        let len = file.len;
        frame::check_file_header(&file.read_at(0, len.min(FILE_HEADER_LEN as u64) as usize)?, crate::MAGIC)?;
        let (metadata, chunks, attachments, problems) = Default::default();
        let mut capture = Self { file, metadata, chunks, attachments, problems };
        let mut in_flight = Vec::new();
        let mut budget = Budget::of_file(len);
        let mut offset = FILE_HEADER_LEN as u64;
        while len - offset >= FRAME_LEN as u64 {
            let Some(frame) = Frame::parse(&capture.file.read_at(offset, FRAME_LEN)?) else {
                let next = capture.find_frame(offset + 1, len)?;
                capture.problems.push(damaged(offset..next, &Error::damaged("no chunk begins here")));
                offset = next;
                continue;
            };
            let bytes = offset..offset + frame.chunk_len();
            if bytes.end > len {
                break;
            }
            offset = bytes.end;
            match capture.take_chunk(&frame, bytes.clone(), &mut budget, &mut in_flight) {
                Err(error @ Error::Damaged(_)) => capture.problems.push(damaged(bytes, &error)),
                other => other?,
            }
        }
        // Earlier releases stored them.
        crate::secrets::mask_metadata(&mut capture.metadata);
        capture.drop_chunks_with_bad_counters(&mut budget);
        if capture.metadata.end.is_none() {
            capture.problems.push(Problem::Cut { offset });
            capture.adopt_unfinished(in_flight);
        }
        Ok(capture)
    }

    fn find_frame(&self, mut from: u64, len: u64) -> io::Result<u64> {
        while from < len {
            let window = self.file.read_at(from, (len - from).min(SEARCH_WINDOW + FRAME_LEN as u64) as usize)?;
            let mut candidates = memchr::memmem::find_iter(&window, &frame::SYNC);
            if let Some(at) = candidates.find(|&at| Frame::parse(&window[at..]).is_some()) {
                return Ok(from + at as u64);
            }
            from += SEARCH_WINDOW;
        }
        Ok(len)
    }

    fn take_chunk(
        &mut self,
        frame: &Frame,
        bytes: Range<u64>,
        budget: &mut Budget,
        in_flight: &mut Vec<AnyChunk>,
    ) -> Result<(), Error> {
        let mut read_batch = |kind| {
            let head = read_head(&self.file, frame, bytes.start, budget)?;
            let chunk = AnyChunk::new(kind, head, bytes.clone(), frame.tail_len)?;
            budget.spend(Resource::Rows, chunk.rows() as u64)?;
            Ok::<_, Error>(chunk)
        };
        match (frame.tag, RecordKind::from_tag(frame.tag)) {
            (_, Some(kind)) => self.chunks.entry(kind).or_default().push(read_batch(kind)?),
            (frame::IN_FLIGHT, _) => in_flight.push(read_batch(RecordKind::Dispatch)?),
            (frame::METADATA, _) => self.metadata.merge(read_head(&self.file, frame, bytes.start, budget)?),
            (frame::ATTACHMENT, _) => {
                let head = read_head(&self.file, frame, bytes.start, budget)?;
                let attachment = Attachment::new(head, bytes, frame.tail_len)?;
                budget.spend(Resource::Bytes, attachment.directory.expanded_len())?;
                self.attachments.entry(attachment.hash).or_insert(attachment);
            }
            // Padding, or a kind that a later release added.
            _ => {}
        }
        Ok(())
    }

    fn drop_chunks_with_bad_counters(&mut self, budget: &mut Budget) {
        for chunks in self.chunks.values_mut() {
            chunks.retain(|chunk| {
                let fault = chunk
                    .count_values(&self.metadata)
                    .and_then(|values| budget.spend(Resource::Values, values as u64))
                    .err();
                self.problems.extend(fault.as_ref().map(|error| damaged(chunk.bytes.clone(), error)));
                fault.is_none()
            });
        }
    }

    /// The recorder never closed this file, so dispatches that it stored as in flight, and never as done, stand.
    fn adopt_unfinished(&mut self, mut in_flight: Vec<AnyChunk>) {
        in_flight.retain(|chunk| chunk.source().layout.is_none());
        let ids = |chunk: &AnyChunk| {
            let process = chunk.source().process;
            self.dispatches(Chunk::wrap_ref(chunk))
                .unwrap_or_default()
                .rows
                .into_iter()
                .map(move |row| (process, row.id))
        };
        let mut unfinished: HashSet<_> = in_flight.iter().flat_map(ids).collect();
        if !unfinished.is_empty() {
            for id in self.chunks_of(RecordKind::Dispatch).iter().flat_map(ids) {
                unfinished.remove(&id);
            }
        }
        for chunk in &mut in_flight {
            let kept = (0..).zip(ids(chunk)).filter(|(_, id)| unfinished.remove(id)).map(|(row, _)| row).collect();
            chunk.kept_rows = Some(kept);
        }
        in_flight.retain(|chunk| chunk.rows() > 0);
        self.chunks.entry(RecordKind::Dispatch).or_default().extend(in_flight);
    }
}

/// Checks and decodes the head of the chunk at `offset`, and charges it to `budget`.
pub(crate) fn read_head<T: DeserializeOwned>(
    file: &Storage,
    frame: &Frame,
    offset: u64,
    budget: &mut Budget,
) -> Result<T, Error> {
    let stored = file.read_at(offset + FRAME_LEN as u64, frame.head_len as usize)?;
    if crc32fast::hash(&stored) != frame.head_checksum {
        return Err(Error::damaged("wrong checksum"));
    }
    let packed = blob::expand(&stored, budget.left(Resource::Bytes).min(MAX_HEAD_LEN as u64) as usize)?;
    budget.spend(Resource::Bytes, packed.len() as u64)?;
    budget.spend(Resource::Items, budget::count_items(&packed))?;
    let mut decoder = rmp_serde::Deserializer::from_read_ref(&packed);
    decoder.set_max_depth(32);
    T::deserialize(&mut decoder).map_err(Error::damaged)
}

fn damaged(bytes: Range<u64>, error: &Error) -> Problem {
    let cause = match error {
        Error::Damaged(cause) => cause.clone(),
        other => other.to_string(),
    };
    Problem::Damaged { offset: bytes.start, length: bytes.end - bytes.start, cause }
}
