//! The capture being written: gives ids to names, gathers rows into batches, and outlives a failed write.

mod code;
mod stacks;

use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rcap_code::Notes;
use rcap_format::{
    Agent, AgentId, Dispatch, Dispatches, End, Error, Kernel, KernelId, Launch, Layout, LayoutId, Metadata, Note,
    Process, ProcessId, RangeId, RangePath, Reference, Run, Source, TextId, Values, Writer,
};
use rcap_protocol::record::KernelInfo;

use self::code::Code;
use self::stacks::Stacks;
use crate::flight::{Flight, Limits, OpenWork};
use crate::store::{Out, Store};
use crate::{Event, host, messages};

/// A batch is written when it has this many rows or counter values, and all are when together they have too many. Rows
/// are gone over several times, so they should fit the processor's cache.
pub const BATCH_ROWS: usize = 1 << 14;
const BATCH_VALUES: usize = 1 << 19;
const TOTAL_VALUES: usize = 1 << 23;

/// What a row costs in memory, in counter values.
const ROW_VALUES: usize = size_of::<Dispatch>() / 8;

/// Past this many, known names are forgotten and stored again when they recur, so that memory stays flat.
const MAX_KNOWN_NAMES: usize = 1 << 16;

const CLOCK_PERIOD: Duration = Duration::from_secs(10);

pub struct Sink {
    /// Absent once a write has failed.
    store: Option<Store>,
    /// Metadata that has not been written yet.
    unwritten: Metadata,
    /// What the caller has not been told yet.
    events: Vec<Event>,
    has_runtime: bool,
    run: Run,
    agents: BTreeMap<AgentId, Agent>,
    kernels: HashMap<KernelInfo, KernelId>,
    described: BTreeMap<KernelId, KernelInfo>,
    kernel_count: u32,
    layouts: HashMap<Layout, LayoutId>,
    texts: HashMap<String, TextId>,
    ranges: HashMap<(Option<RangeId>, String), RangeId>,
    stacks: Stacks,
    code: Code,
    names: u32,
    warnings: HashSet<String>,
    batches: Vec<Batch>,
    /// The index of each source's batch, and that of the batch which took the last row.
    batch_indices: HashMap<Source, usize>,
    last_batch: usize,
    gathered: usize,
    last_clock: Instant,
}

#[derive(Default)]
struct Batch {
    dispatches: Dispatches,
    counters: Vec<Values>,
    values: usize,
}

/// An output buffer, and for each counter the word of each cell.
#[derive(Clone, Copy, Default)]
pub struct RawCounters<'a> {
    pub buffer: &'a [u64],
    pub word_indices: &'a [Vec<u32>],
}

/// Rows that prove to be many get room for a whole batch at once. Each doubling would copy them to fresh pages.
#[inline(always)]
pub fn make_room<T>(rows: &mut Vec<T>) {
    if rows.len() == BATCH_ROWS / 16 {
        rows.reserve_exact(BATCH_ROWS - rows.len());
    }
}

impl RawCounters<'_> {
    /// Appends each counter's cells to its column.
    pub fn append_to(self, columns: &mut Vec<Values>) -> usize {
        columns.resize(self.word_indices.len(), Values::Counts(Vec::new()));
        for (column, words) in columns.iter_mut().zip(self.word_indices) {
            if let Values::Counts(counts) = column {
                counts.extend(words.iter().map(|&word| self.buffer[word as usize]));
            }
        }
        self.word_indices.iter().map(Vec::len).sum()
    }
}

impl Sink {
    pub fn new(file: File, mut metadata: Metadata, keep_last: Option<Limits>) -> Result<Self, Error> {
        metadata.clocks.push(host::clock_pair());
        let store = Store::new(file, metadata.clone(), keep_last)?;
        let warnings = metadata.notes.into_iter().filter(|note| note.warning);
        Ok(Self {
            store: Some(store),
            unwritten: Metadata::default(),
            events: warnings.map(|note| Event::Warning(note.text)).collect(),
            has_runtime: false,
            run: metadata.run.unwrap_or_default(),
            agents: metadata.agents,
            kernels: HashMap::default(),
            described: BTreeMap::new(),
            kernel_count: 0,
            layouts: HashMap::default(),
            texts: HashMap::default(),
            ranges: HashMap::default(),
            stacks: Stacks::default(),
            code: Code::default(),
            names: 0,
            warnings: HashSet::default(),
            batches: Vec::new(),
            batch_indices: HashMap::default(),
            last_batch: 0,
            gathered: 0,
            last_clock: Instant::now(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.store.is_none()
    }

    /// The capture has its name now, and is `file` if that is given. From here on it is synced.
    pub fn settle(&mut self, file: Option<File>) {
        let Some(store) = &mut self.store else { return };
        if let Some(file) = file {
            store.continue_in(file);
        }
        if let Err(error) = store.keep_synced() {
            self.remark(format!("no thread could be started ({error}), so the file was only synced at the end"));
        }
    }

    pub(crate) fn store(&mut self) -> Option<&mut Store> {
        self.store.as_mut()
    }

    pub(crate) fn flight(&mut self) -> Option<&mut Flight> {
        self.store.as_mut()?.flight()
    }

    /// Ends a segment of the flight recorder, and forgets the names that this has forgotten.
    pub(crate) fn end_segment(&mut self, open: &OpenWork) {
        let held_code = self.held_code();
        let Some(flight) = self.store.as_mut().and_then(Store::flight) else { return };
        match flight.end_segment(open, &held_code) {
            Ok(false) => {}
            Ok(true) => {
                self.texts.retain(|_, id| flight.has(Reference::Text(*id)));
                self.ranges.retain(|_, id| flight.has(Reference::Range(*id)));
                self.stacks.retain(|name| flight.has(name));
                self.kernels.retain(|_, id| flight.has(Reference::Kernel(*id)));
                self.described.retain(|id, _| flight.has(Reference::Kernel(*id)));
            }
            Err(error) => self.fail(error),
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Explains something in the capture alone.
    pub fn remark(&mut self, text: String) {
        self.unwritten.notes.push(Note::remark(text));
    }

    /// Warns the user and the capture's reader, once.
    pub fn warn(&mut self, text: String) {
        const MAX_WARNINGS: usize = 100;
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(text.clone()) {
            self.events.push(Event::Warning(text.clone()));
            self.unwritten.notes.push(Note::warning(text));
        }
    }

    pub fn agent(&self, id: AgentId) -> Option<&Agent> {
        self.agents.get(&id)
    }

    /// The first CPU, which stands for host memory.
    pub fn host_agent(&self) -> Option<AgentId> {
        self.agents.iter().find(|(_, agent)| agent.gpu.is_none()).map(|(&id, _)| id)
    }

    pub fn update_agent(&mut self, id: AgentId, change: impl FnOnce(&mut Agent)) {
        if let Some(agent) = self.agents.get_mut(&id) {
            let before = agent.clone();
            change(agent);
            self.unwritten.agents.extend((*agent != before).then(|| (id, agent.clone())));
        }
    }

    pub fn update_process(&mut self, id: ProcessId, process: Process) {
        if !self.has_runtime
            && let Some(file) = process.libraries.get("hsa_runtime")
        {
            self.has_runtime = true;
            self.events.push(Event::RuntimeStarted(file.into()));
        }
        self.unwritten.processes.insert(id, process);
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn update_run(&mut self, change: impl FnOnce(&mut Run)) {
        change(&mut self.run);
        self.unwritten.run = Some(self.run.clone());
    }

    /// `notes` are those of its code object.
    pub fn kernel(&mut self, info: KernelInfo, notes: Option<&Notes>) -> KernelId {
        *self.kernels.entry(info).or_insert_with_key(|info| {
            let mut kernel = Kernel::new(&info.symbol);
            kernel.code_object_hash = info.code_object_hash;
            kernel.wave_size = info.wave_size;
            kernel.vgprs = info.vgprs;
            kernel.accum_vgprs = info.accum_vgprs;
            kernel.sgprs = info.sgprs;
            if let Some(notes) = notes {
                notes.describe(&mut kernel);
            }
            let id = KernelId(self.kernel_count);
            self.kernel_count += 1;
            self.described.insert(id, info.clone());
            self.unwritten.kernels.insert(id, kernel);
            id
        })
    }

    /// Stores a load of a code object: a new one, or again under its id.
    pub fn code_object(
        &mut self,
        id: Option<rcap_format::CodeObjectId>,
        code: rcap_format::CodeObject,
    ) -> rcap_format::CodeObjectId {
        let id = id.unwrap_or_else(|| rcap_format::CodeObjectId(self.next_name()));
        self.unwritten.code_objects.insert(id, code);
        id
    }

    pub fn kernel_count(&self) -> u32 {
        self.kernel_count
    }

    pub fn wave_size(&self, id: KernelId) -> Option<u32> {
        self.described.get(&id)?.wave_size
    }

    /// A kernel's name, for a message.
    pub fn kernel_name(&self, id: KernelId) -> String {
        let symbol = self.described.get(&id).map_or("(a kernel of long ago)", |info| &info.symbol);
        messages::brief(&Kernel::new(symbol).name())
    }

    pub fn layout(&mut self, layout: Layout) -> LayoutId {
        let next = LayoutId(self.layouts.len() as u32);
        *self.layouts.entry(layout).or_insert_with_key(|layout| {
            self.unwritten.layouts.insert(next, layout.clone());
            next
        })
    }

    pub fn text(&mut self, text: &str) -> TextId {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = TextId(self.next_name());
        self.texts.insert(text.to_owned(), id);
        self.unwritten.texts.insert(id, text.to_owned());
        id
    }

    pub fn range(&mut self, parent: Option<RangeId>, name: &str) -> RangeId {
        let key = (parent, name.to_owned());
        if let Some(&id) = self.ranges.get(&key) {
            return id;
        }
        let id = RangeId(self.next_name());
        self.unwritten.ranges.insert(id, RangePath::new(parent, name));
        self.ranges.insert(key, id);
        id
    }

    fn next_name(&mut self) -> u32 {
        if self.texts.len() + self.ranges.len() >= MAX_KNOWN_NAMES {
            self.texts.clear();
            self.ranges.clear();
        }
        // Names can be 4 KB long, and a chunk's head is bounded.
        if self.unwritten.texts.len() + self.unwritten.ranges.len() + self.unwritten.code_objects.len() >= 4096 {
            self.write(|_| Ok(()));
        }
        self.names += 1;
        self.names
    }

    #[inline(always)]
    pub fn dispatch(&mut self, source: Source, launch: Launch, dispatch: Dispatch, counters: RawCounters) {
        if self.batches.get(self.last_batch).is_none_or(|batch| batch.dispatches.source != source) {
            self.choose_batch(source);
        }
        let batch = &mut self.batches[self.last_batch];
        make_room(&mut batch.dispatches.rows);
        batch.dispatches.push(launch, dispatch);
        let values = if source.layout.is_some() { counters.append_to(&mut batch.counters) } else { 0 };
        batch.values += values;
        self.gathered += values + ROW_VALUES;
        if batch.values >= BATCH_VALUES || batch.dispatches.rows.len() >= BATCH_ROWS {
            self.write_full_batch();
        } else if self.gathered >= TOTAL_VALUES {
            self.flush();
        }
    }

    #[inline(never)]
    fn choose_batch(&mut self, source: Source) {
        self.last_batch = *self.batch_indices.entry(source).or_insert_with(|| {
            self.batches.push(Batch { dispatches: Dispatches::new(source), ..Batch::default() });
            self.batches.len() - 1
        });
    }

    /// The batch is put back empty, so that its memory is used again.
    #[cold]
    fn write_full_batch(&mut self) {
        let mut batch = std::mem::take(&mut self.batches[self.last_batch]);
        self.write_batch(&mut batch);
        self.batches[self.last_batch] = batch;
    }

    fn write_batch(&mut self, batch: &mut Batch) {
        self.write(|writer| writer.dispatches(&batch.dispatches, &batch.counters));
        self.gathered -= std::mem::take(&mut batch.values) + batch.dispatches.rows.len() * ROW_VALUES;
        batch.dispatches.clear();
        for column in &mut batch.counters {
            if let Values::Counts(counts) = column {
                counts.clear();
            }
        }
    }

    /// Writes something, after the metadata that it may refer to. A failure ends the recording.
    pub fn write(&mut self, write: impl FnOnce(&mut Writer<Out>) -> Result<(), Error>) {
        let metadata = std::mem::take(&mut self.unwritten);
        let Some(store) = &mut self.store else { return };
        let written = if metadata == Metadata::default() { Ok(()) } else { store.metadata(metadata) };
        if let Err(error) = written.and_then(|()| write(store.writer())).and_then(|()| store.check()) {
            self.fail(error);
        }
    }

    /// Ends the recording.
    pub fn fail(&mut self, error: Error) {
        self.store = None;
        self.events.push(Event::WriteFailed(error));
    }

    pub fn flush(&mut self) {
        self.name_frames(Duration::ZERO);
        self.store_code(Duration::ZERO);
        self.age_code();
        if self.last_clock.elapsed() >= CLOCK_PERIOD {
            self.last_clock = Instant::now();
            self.unwritten.clocks.push(host::clock_pair());
        }
        let mut batches = std::mem::take(&mut self.batches);
        self.batch_indices.clear();
        batches.sort_unstable_by_key(|batch| batch.dispatches.source);
        batches.iter_mut().for_each(|batch| self.write_batch(batch));
        self.write(|_| Ok(()));
    }

    /// Closes the capture, and returns whether it is whole.
    pub fn finish(&mut self, end: End) -> bool {
        self.name_frames(Duration::MAX);
        self.store_code(Duration::MAX);
        self.unwritten.clocks.push(host::clock_pair());
        self.flush();
        let finished = self.store.take().map(|store| store.finish(end));
        finished.is_some_and(|finished| finished.map_err(|error| self.fail(error)).is_ok())
    }
}
