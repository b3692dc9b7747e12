use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use serde::de::DeserializeOwned;

use crate::activity::Row;
use crate::blob::{self, ReadAt, TailReader};
use crate::budget::{self, Budget, MAX_HEAD_LEN, Resource};
use crate::column::Columns;
use crate::frame::{self, FILE_HEADER_LEN, FRAME_LEN, Frame};
use crate::{
    Allocation, Chunk, CounterReader, Dispatches, Error, Event, MemoryCopy, Metadata, Problem, Reading, Sample,
};

const SEARCH_WINDOW: u64 = 1 << 16;

/// An open capture. Opening reads the facts and lists the batches; any thread may then decode any batch.
///
/// A cut or damaged file opens with whatever is whole, and [`problems`](Self::problems) says what is not.
pub struct Capture {
    file: Box<dyn ReadAt>,
    metadata: Metadata,
    chunks: BTreeMap<frame::Kind, Vec<Chunk>>,
    problems: Vec<Problem>,
}

impl Capture {
    /// Opens a file for reading only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Self::scan(Box::new(Mutex::new(file)), len)
    }

    /// Opens a capture that is held in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let len = bytes.len() as u64;
        Self::scan(Box::new(bytes), len)
    }

    /// The facts. Where the file is damaged, an id in a batch may have no entry here; layouts always have one.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// What was found missing on opening. Damage within a batch shows when it is decoded, or in [`verify`](Self::verify).
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Reads the whole file, and returns the damage that opening does not notice.
    pub fn verify(&self) -> Vec<Problem> {
        let check = |chunk: &Chunk| Some(damaged(chunk.bytes.clone(), &self.tail(chunk).verify().err()?));
        self.chunks.values().flatten().filter_map(check).collect()
    }

    /// The batches of dispatches.
    pub fn dispatch_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::DISPATCHES)
    }

    /// The batches of ranges, marks and calls.
    pub fn event_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::EVENTS)
    }

    /// The batches of memory copies.
    pub fn copy_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::COPIES)
    }

    /// The batches of allocations.
    pub fn allocation_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::ALLOCATIONS)
    }

    /// The batches of device-wide samples.
    pub fn sample_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::SAMPLES)
    }

    /// The batches of sensor readings.
    pub fn reading_chunks(&self) -> &[Chunk] {
        self.chunks_of(frame::READINGS)
    }

    /// Decodes one of [`dispatch_chunks`](Self::dispatch_chunks), without its counters.
    pub fn dispatches(&self, chunk: &Chunk) -> Result<Dispatches, Error> {
        let batch = Dispatches::from_columns(chunk.source(), chunk.head.rows as usize, &self.columns(chunk)?)?;
        let Some(kept) = &chunk.kept_rows else { return Ok(batch) };
        let mut remaining = Dispatches::new(batch.source);
        kept.iter().map(|&row| batch.rows[row as usize]).for_each(|row| remaining.push(*batch.launch(&row), row));
        Ok(remaining)
    }

    /// Decodes one of [`event_chunks`](Self::event_chunks).
    pub fn events(&self, chunk: &Chunk) -> Result<Vec<Event>, Error> {
        self.rows(chunk)
    }

    /// Decodes one of [`copy_chunks`](Self::copy_chunks).
    pub fn copies(&self, chunk: &Chunk) -> Result<Vec<MemoryCopy>, Error> {
        self.rows(chunk)
    }

    /// Decodes one of [`allocation_chunks`](Self::allocation_chunks).
    pub fn allocations(&self, chunk: &Chunk) -> Result<Vec<Allocation>, Error> {
        self.rows(chunk)
    }

    /// Decodes one of [`sample_chunks`](Self::sample_chunks), without its counters.
    pub fn samples(&self, chunk: &Chunk) -> Result<Vec<Sample>, Error> {
        self.rows(chunk)
    }

    /// Decodes one of [`reading_chunks`](Self::reading_chunks).
    pub fn readings(&self, chunk: &Chunk) -> Result<Vec<Reading>, Error> {
        self.rows(chunk)
    }

    /// Gives access to the counters of a batch of dispatches or samples.
    pub fn counters<'a>(&'a self, chunk: &'a Chunk) -> CounterReader<'a> {
        let layout = chunk.source().layout.and_then(|id| self.metadata.layouts.get(&id));
        CounterReader::new(self.tail(chunk), chunk, layout.map_or(&[], |layout| &layout.counters))
    }

    fn chunks_of(&self, kind: frame::Kind) -> &[Chunk] {
        self.chunks.get(&kind).map_or(&[], Vec::as_slice)
    }

    fn tail<'a>(&'a self, chunk: &'a Chunk) -> TailReader<'a> {
        TailReader::new(&*self.file, &chunk.directory)
    }

    fn columns(&self, chunk: &Chunk) -> Result<Columns, Error> {
        let mut tail = self.tail(chunk);
        let named = chunk.head.columns.iter().enumerate();
        let columns = named.map(|(index, (name, count))| Ok((name.clone(), tail.column(index, *count as usize)?)));
        Ok(Columns(columns.collect::<Result<_, Error>>()?))
    }

    fn rows<R: Row>(&self, chunk: &Chunk) -> Result<Vec<R>, Error> {
        let mut rows = vec![R::default(); chunk.head.rows as usize];
        R::get(&self.columns(chunk)?, &mut rows);
        Ok(rows)
    }

    fn scan(file: Box<dyn ReadAt>, len: u64) -> Result<Self, Error> {
        frame::check_file_header(&file.read_at(0, len.min(FILE_HEADER_LEN as u64) as usize)?, crate::MAGIC)?;
        let mut capture = Self { file, metadata: Metadata::default(), chunks: BTreeMap::new(), problems: Vec::new() };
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
            match capture.take_chunk(&frame, bytes.clone(), &mut budget) {
                Err(error @ Error::Damaged(_)) => capture.problems.push(damaged(bytes, &error)),
                other => other?,
            }
        }
        capture.drop_chunks_with_bad_counters(&mut budget);
        let in_flight = capture.chunks.remove(&frame::IN_FLIGHT).unwrap_or_default();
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

    fn take_chunk(&mut self, frame: &Frame, bytes: Range<u64>, budget: &mut Budget) -> Result<(), Error> {
        match frame.kind {
            frame::METADATA => self.metadata.merge(read_head(&*self.file, frame, bytes.start, budget)?),
            frame::DISPATCHES
            | frame::IN_FLIGHT
            | frame::EVENTS
            | frame::COPIES
            | frame::ALLOCATIONS
            | frame::SAMPLES
            | frame::READINGS => {
                let chunk = Chunk::new(read_head(&*self.file, frame, bytes.start, budget)?, bytes, frame.tail_len)?;
                budget.spend(Resource::Rows, chunk.rows() as u64)?;
                self.chunks.entry(frame.kind).or_default().push(chunk);
            }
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
    fn adopt_unfinished(&mut self, mut in_flight: Vec<Chunk>) {
        in_flight.retain(|chunk| chunk.source().layout.is_none());
        let ids = |chunk: &Chunk| {
            let process = chunk.source().process;
            self.dispatches(chunk).unwrap_or_default().rows.into_iter().map(move |row| (process, row.id))
        };
        let mut unfinished: HashSet<_> = in_flight.iter().flat_map(ids).collect();
        if !unfinished.is_empty() {
            for id in self.dispatch_chunks().iter().flat_map(ids) {
                unfinished.remove(&id);
            }
        }
        for chunk in &mut in_flight {
            let kept = (0..).zip(ids(chunk)).filter(|(_, id)| unfinished.remove(id)).map(|(row, _)| row).collect();
            chunk.kept_rows = Some(kept);
        }
        in_flight.retain(|chunk| chunk.rows() > 0);
        self.chunks.entry(frame::DISPATCHES).or_default().extend(in_flight);
    }
}

/// Checks and decodes the head of the chunk at `offset`, and charges it to `budget`.
pub(crate) fn read_head<T: DeserializeOwned>(
    file: &dyn ReadAt,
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

impl ReadAt for Mutex<File> {
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let mut file = self.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let bytes = self.get(offset as usize..).and_then(|rest| rest.get(..len));
        Ok(bytes.ok_or(io::ErrorKind::UnexpectedEof)?.to_vec())
    }
}
