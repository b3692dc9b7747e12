//! The capture being written: gives ids to names, gathers rows into batches, and outlives a failed write.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rcap_format::{
    Agent, AgentId, Dispatch, Dispatches, Effort, End, Error, Kernel, KernelId, Launch, Layout, LayoutId, Metadata,
    Note, RangeId, RangePath, Run, Source, TextId, Values, Writer,
};
use rcap_protocol::record::KernelFacts;

use crate::{host, messages};

/// A batch is written when it has this many rows or counter values, and all are when together they have too many.
pub const BATCH_ROWS: usize = 1 << 16;
const BATCH_VALUES: usize = 1 << 19;
const TOTAL_VALUES: usize = 1 << 23;

/// What a row costs in memory, in counter values.
const ROW_VALUES: usize = size_of::<Dispatch>() / 8;

/// Past this many, known names are forgotten and stored again when they recur, so that memory stays flat.
const MAX_KNOWN_NAMES: usize = 1 << 16;

const CLOCK_PERIOD: Duration = Duration::from_secs(10);

pub struct Sink {
    /// Absent once a write has failed.
    writer: Option<Writer<File>>,
    path: PathBuf,
    /// Facts that have not been written yet.
    pub facts: Metadata,
    run: Run,
    agents: BTreeMap<AgentId, Agent>,
    kernels: HashMap<KernelFacts, KernelId>,
    symbols: Vec<String>,
    layouts: HashMap<Layout, LayoutId>,
    texts: HashMap<String, TextId>,
    ranges: HashMap<(Option<RangeId>, String), RangeId>,
    names: u32,
    warnings: HashSet<String>,
    batches: HashMap<Source, Batch>,
    gathered: usize,
    last_clock: Instant,
}

struct Batch {
    dispatches: Dispatches,
    counters: Vec<Values>,
    values: usize,
}

/// An output buffer, and for each counter the word of each cell.
#[derive(Clone, Copy, Default)]
pub struct RawCounters<'a> {
    pub buffer: &'a [u64],
    pub places: &'a [Vec<u32>],
}

impl RawCounters<'_> {
    /// Appends each counter's cells to its column.
    pub fn append_to(self, columns: &mut Vec<Values>) -> usize {
        columns.resize(self.places.len(), Values::Counts(Vec::new()));
        for (column, words) in columns.iter_mut().zip(self.places) {
            if let Values::Counts(counts) = column {
                counts.extend(words.iter().map(|&word| self.buffer[word as usize]));
            }
        }
        self.places.iter().map(Vec::len).sum()
    }
}

impl Sink {
    pub fn new(file: File, path: &Path, mut facts: Metadata) -> Result<Self, Error> {
        let mut writer = Writer::new(file, Effort::Fast)?;
        facts.clocks.push(host::clock_pair());
        writer.metadata(&facts)?;
        Ok(Self {
            writer: Some(writer),
            path: path.to_owned(),
            facts: Metadata::default(),
            run: facts.run.unwrap_or_default(),
            agents: facts.agents,
            kernels: HashMap::default(),
            symbols: Vec::new(),
            layouts: HashMap::default(),
            texts: HashMap::default(),
            ranges: HashMap::default(),
            names: 0,
            warnings: HashSet::default(),
            batches: HashMap::default(),
            gathered: 0,
            last_clock: Instant::now(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_none()
    }

    /// Says something to the user and in the capture, once.
    pub fn warn(&mut self, text: String) {
        const MAX_WARNINGS: usize = 100;
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(text.clone()) {
            messages::warn(&text);
            self.facts.notes.push(Note::warning(text));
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
            self.facts.agents.extend((*agent != before).then(|| (id, agent.clone())));
        }
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn update_run(&mut self, change: impl FnOnce(&mut Run)) {
        change(&mut self.run);
        self.facts.run = Some(self.run.clone());
    }

    pub fn kernel(&mut self, facts: KernelFacts) -> KernelId {
        *self.kernels.entry(facts).or_insert_with_key(|facts| {
            let mut kernel = Kernel::new(&facts.symbol);
            (kernel.code_object_hash, kernel.wave_size) = (facts.code_object_hash, facts.wave_size);
            (kernel.vgprs, kernel.accum_vgprs, kernel.sgprs) = (facts.vgprs, facts.accum_vgprs, facts.sgprs);
            let id = KernelId(self.symbols.len() as u32);
            self.symbols.push(facts.symbol.clone());
            self.facts.kernels.insert(id, kernel);
            id
        })
    }

    pub fn kernel_count(&self) -> u32 {
        self.symbols.len() as u32
    }

    /// A kernel's name, for a message.
    pub fn kernel_name(&self, id: KernelId) -> String {
        messages::brief(&Kernel::new(&self.symbols[id.0 as usize]).name())
    }

    pub fn layout(&mut self, layout: Layout) -> LayoutId {
        let next = LayoutId(self.layouts.len() as u32);
        *self.layouts.entry(layout).or_insert_with_key(|layout| {
            self.facts.layouts.insert(next, layout.clone());
            next
        })
    }

    pub fn text(&mut self, text: &str) -> TextId {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = TextId(self.next_name());
        self.texts.insert(text.to_owned(), id);
        self.facts.texts.insert(id, text.to_owned());
        id
    }

    pub fn range(&mut self, parent: Option<RangeId>, name: &str) -> RangeId {
        let key = (parent, name.to_owned());
        if let Some(&id) = self.ranges.get(&key) {
            return id;
        }
        let id = RangeId(self.next_name());
        self.facts.ranges.insert(id, RangePath::new(parent, name));
        self.ranges.insert(key, id);
        id
    }

    fn next_name(&mut self) -> u32 {
        if self.texts.len() + self.ranges.len() >= MAX_KNOWN_NAMES {
            self.texts.clear();
            self.ranges.clear();
        }
        // Names can be 4 KB long, and a chunk's head is bounded.
        if self.facts.texts.len() + self.facts.ranges.len() >= 4096 {
            self.write(|_| Ok(()));
        }
        self.names += 1;
        self.names
    }

    pub fn dispatch(&mut self, source: Source, launch: Launch, dispatch: Dispatch, counters: RawCounters) {
        let new = || Batch { dispatches: Dispatches::new(source), counters: Vec::new(), values: 0 };
        let batch = self.batches.entry(source).or_insert_with(new);
        batch.dispatches.push(launch, dispatch);
        let values = counters.append_to(&mut batch.counters);
        batch.values += values;
        self.gathered += values + ROW_VALUES;
        if batch.values >= BATCH_VALUES || batch.dispatches.rows.len() >= BATCH_ROWS {
            // The batch is put back empty, so that its memory is used again.
            if let Some(mut batch) = self.batches.remove(&source) {
                self.write_batch(&mut batch);
                self.batches.insert(source, batch);
            }
        } else if self.gathered >= TOTAL_VALUES {
            self.flush();
        }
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

    /// Writes something, after the facts that it may refer to. A failure ends the recording.
    pub fn write(&mut self, write: impl FnOnce(&mut Writer<File>) -> Result<(), Error>) {
        let facts = std::mem::take(&mut self.facts);
        let Some(writer) = &mut self.writer else { return };
        let written = if facts == Metadata::default() { Ok(()) } else { writer.metadata(&facts) };
        if let Err(error) = written.and_then(|()| write(writer)) {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &Error) {
        self.writer = None;
        let path = self.path.display();
        messages::say(format_args!(
            "error: cannot write {path}: {error}; recording has stopped, and the program runs on"
        ));
    }

    pub fn flush(&mut self) {
        if self.last_clock.elapsed() >= CLOCK_PERIOD {
            self.last_clock = Instant::now();
            self.facts.clocks.push(host::clock_pair());
        }
        let mut batches: Vec<_> = self.batches.drain().collect();
        batches.sort_unstable_by_key(|(source, _)| *source);
        batches.iter_mut().for_each(|(_, batch)| self.write_batch(batch));
        self.write(|_| Ok(()));
    }

    /// Returns whether the file is whole.
    pub fn finish(mut self, end: End) -> bool {
        self.facts.clocks.push(host::clock_pair());
        self.flush();
        let finished = self.writer.take().map(|writer| writer.finish(end));
        finished.is_some_and(|finished| finished.map_err(|error| self.fail(&error)).is_ok())
    }
}
