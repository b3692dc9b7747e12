//! Gives the things that captures mention keys that hold across all of them.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use rcap_collectives::Collectives;
use rcap_format::{self as format, AnyChunk, Capture, RecordKind};

use super::Options;
use super::{Gpu, GpuKey, Input, Kernel, KernelKey, LayoutKey, Process, ProcessKey, Range, RangeKey, Store};
use super::{Run, RunKey, Subject, TextKey, corrections, registers};
use crate::message::{Code, Log, Message};
use crate::text::{counted, some_of};

type GpuIdentity = (RunKey, String, Option<u32>, u32, String, Option<String>);
type KernelIdentity = (String, Option<u64>, [Option<u32>; 4]);

struct Loader {
    store: Store,
    runs: HashMap<String, RunKey>,
    gpus: HashMap<GpuIdentity, GpuKey>,
    kernels: HashMap<KernelIdentity, KernelKey>,
}

pub(super) fn load(mut captures: Vec<(PathBuf, Arc<Capture>)>, options: Options, log: &Log) -> Store {
    drop_duplicates(&mut captures, log);
    let ids = super::jobs::run_ids(&captures, log);
    let runs: IndexSet<String> = ids.iter().cloned().collect();
    let mut captures: Vec<_> = captures.into_iter().zip(ids).collect();
    captures.sort_by_cached_key(|((_, capture), id)| {
        let first_rank = capture.metadata().processes.values().filter_map(|process| process.rank).min();
        (runs.get_index_of(id), first_rank.is_none(), first_rank)
    });
    let store = Store {
        options,
        messages: Vec::new(),
        remarks: IndexMap::new(),
        short_names: Default::default(),
        collective_rules: IndexMap::new(),
        inputs: Vec::new(),
        layouts: IndexSet::new(),
        runs: Vec::new(),
        gpus: Vec::new(),
        processes: Vec::new(),
        kernels: Vec::new(),
        ranges: IndexSet::new(),
        texts: IndexSet::default(),
        models: Default::default(),
    };
    let mut loader = Loader { store, runs: HashMap::default(), gpus: HashMap::default(), kernels: HashMap::default() };
    loader.kernel(&format::Kernel::new("(name lost)"));
    for ((path, capture), run_id) in captures {
        rcap_interrupt::checkpoint();
        loader.add(path, capture, run_id);
    }
    report(&mut loader.store, log);
    loader.store
}

fn run_metadata(path: &std::path::Path, capture: &Capture) -> format::Run {
    let mut metadata = capture.metadata().run.clone().unwrap_or_default();
    if metadata.id.is_empty() {
        metadata.id = path.display().to_string();
    }
    metadata
}

/// A hash of all that is known to set a process apart, cut to the 53 bits that JSON's readers hold exactly.
fn process_id(run_id: &str, capture: &Capture, id: format::ProcessId, process: &format::Process) -> u64 {
    let (boot_id, start_ns) = capture.metadata().run.as_ref().map_or(("", None), |run| (&run.boot_id, run.start_ns));
    let first_chunk = capture.dispatch_chunks().first().and_then(|chunk| chunk.span()).map(|span| span.end_ns);
    let numbers = [start_ns, first_chunk, process.pid.map(u64::from), process.rank.map(u64::from), Some(id.0.into())];
    let mut identity = [run_id, &process.host, boot_id].join("\0").into_bytes();
    identity.extend(numbers.into_iter().flat_map(|number| number.unwrap_or(u64::MAX).to_le_bytes()));
    format::ContentHash::of(&identity).0 >> 11
}

/// The chunks that can have counters, and that show a GPU to be in use.
fn counted_chunks(capture: &Capture) -> impl Iterator<Item = &AnyChunk> {
    capture.chunks_of(RecordKind::Dispatch).iter().chain(capture.chunks_of(RecordKind::Sample))
}

/// A capture that is given twice, under whatever names, would double every total.
fn drop_duplicates(captures: &mut Vec<(PathBuf, Arc<Capture>)>, log: &Log) {
    let mut seen = HashMap::default();
    captures.retain(|(path, capture)| {
        let run = run_metadata(path, capture);
        let processes: Vec<_> = capture.metadata().processes.values().map(|p| (p.pid, p.rank, p.replay)).collect();
        let first_batch = capture.dispatch_chunks().first().map(|chunk| (chunk.rows(), chunk.span().map(|s| s.end_ns)));
        let identity = (run.id, run.host, run.boot_id, run.start_ns, processes, first_batch);
        let Some(first) = seen.get(&identity) else { return seen.insert(identity, path.clone()).is_none() };
        if first != path {
            log.warn(
                Code::DuplicateInput,
                format!("{} is the same recording as {}, and is left out", path.display(), first.display()),
            );
        }
        false
    });
}

impl Loader {
    fn add(&mut self, path: PathBuf, capture: Arc<Capture>, run_id: String) {
        let mut metadata = run_metadata(&path, &capture);
        metadata.id = run_id;
        let (host, serialised) = (metadata.host.clone(), metadata.serialised);
        let runs = &mut self.store.runs;
        let run = *self.runs.entry(metadata.id.clone()).or_insert_with(|| {
            runs.push(Run { metadata, start_ns: None });
            RunKey(runs.len() as u32 - 1)
        });
        runs[run.index()].metadata.serialised |= serialised;

        let metadata = capture.metadata();
        let mut ranges = HashMap::default();
        for (&id, range) in &metadata.ranges {
            let parent = range.parent.and_then(|parent| ranges.get(&parent).copied());
            let name = self.text(&range.name);
            ranges.insert(id, RangeKey(self.store.ranges.insert_full(Range { parent, name }).0 as u32));
        }
        let kernels = if self.store.options.as_recorded {
            Cow::Borrowed(&metadata.kernels)
        } else {
            let (kernels, note) = registers::corrected(metadata);
            self.store.remarks.extend(note.map(|note| (note, Subject::Registers)));
            kernels
        };
        let input = Input {
            path,
            run,
            shift_ns: 0,
            gpus: self.gpus(&capture, run, &host),
            processes: self.processes(&capture, run, &host),
            kernels: kernels.iter().map(|(&id, kernel)| (id, self.kernel(kernel))).collect(),
            collective_rule: self.collective_rule(metadata),
            layouts: metadata.layouts.iter().map(|(&id, layout)| (id, self.layout(layout))).collect(),
            texts: metadata.texts.iter().map(|(&id, text)| (id, self.text(text))).collect(),
            ranges,
            capture,
            joined: Default::default(),
        };
        for chunk in counted_chunks(&input.capture) {
            self.store.gpus[input.gpus[&chunk.source().agent].index()].layouts.extend(input.layout(chunk));
        }
        self.store.inputs.push(input);
    }

    /// Batches whose GPU's record was lost get a GPU of which nothing is known.
    fn gpus(&mut self, capture: &Capture, run: RunKey, host: &str) -> HashMap<format::AgentId, GpuKey> {
        let mut used: HashSet<_> = counted_chunks(capture).map(|chunk| chunk.source().agent).collect();
        let mut agents = capture.metadata().agents.clone();
        // Imported PC samples may name no GPU.
        let sampled = capture.chunks_of(RecordKind::PcSample).iter().map(|chunk| chunk.source().agent);
        used.extend(sampled.filter(|id| agents.contains_key(id)));
        agents.retain(|id, agent| agent.gpu.is_some() || used.contains(id));
        for &id in &used {
            agents.entry(id).or_default();
        }
        let add = |(id, mut agent): (_, format::Agent)| {
            if agent.host.is_empty() {
                host.clone_into(&mut agent.host);
            }
            if !self.store.options.as_recorded {
                corrections::name_product(&mut agent);
            }
            let identity = (run, agent.host.clone(), agent.gpu, agent.node, agent.arch.clone(), agent.uuid.clone());
            let gpus = &mut self.store.gpus;
            let key = *self.gpus.entry(identity).or_insert_with(|| {
                gpus.push(Gpu { run, agent: agent.clone(), used: false, layouts: Default::default() });
                GpuKey(gpus.len() as u32 - 1)
            });
            // A rank that uses a GPU knows more of it than one that only lists it.
            if used.contains(&id) && !gpus[key.index()].used {
                gpus[key.index()] = Gpu { run, agent, used: true, layouts: Default::default() };
            }
            (id, key)
        };
        agents.into_iter().map(add).collect()
    }

    fn processes(&mut self, capture: &Capture, run: RunKey, host: &str) -> HashMap<format::ProcessId, ProcessKey> {
        let mut processes = capture.metadata().processes.clone();
        let replayed = processes.values().any(|process| process.replay > 0);
        // In a replayed capture, a process whose record was lost could be of any run, and would double its rows.
        if !replayed {
            for chunk in capture.all_chunks().filter(|chunk| chunk.kind().has_process()) {
                processes.entry(chunk.source().process).or_default();
            }
        }
        let first_run = processes.values().map(|process| process.replay).min();
        let mut shown: Vec<_> =
            processes.into_iter().filter(|(_, metadata)| Some(metadata.replay) == first_run).collect();
        shown.sort_by_key(|(_, metadata)| metadata.rank);
        let add = |(id, mut metadata): (_, format::Process)| {
            if metadata.host.is_empty() {
                host.clone_into(&mut metadata.host);
            }
            let process_id = process_id(&self.store[run].metadata.id, capture, id, &metadata);
            self.store.processes.push(Process { run, id: process_id, metadata, input: self.store.inputs.len() });
            (id, ProcessKey(self.store.processes.len() as u32 - 1))
        };
        shown.into_iter().map(add).collect()
    }

    fn kernel(&mut self, metadata: &format::Kernel) -> KernelKey {
        let resources = [metadata.vgprs, metadata.accum_vgprs, metadata.sgprs, metadata.wave_size];
        let identity = (metadata.symbol.clone(), metadata.code_object_hash, resources);
        if let Some(&key) = self.kernels.get(&identity) {
            return key;
        }
        let (key, name) = (KernelKey(self.store.kernels.len() as u32), self.text(&metadata.name()));
        self.store.kernels.push(Kernel { name, metadata: metadata.clone() });
        self.kernels.insert(identity, key);
        key
    }

    fn collective_rule(&mut self, metadata: &format::Metadata) -> usize {
        let options = &self.store.options;
        let undone = Collectives::changes(&[], &options.collectives);
        let recorded = metadata.run.iter().flat_map(|run| &run.collectives).filter(|change| !undone.contains(change));
        let given = Collectives::changes(&options.collectives, &options.not_collectives);
        self.store.collective_rules.insert_full(recorded.cloned().chain(given).collect(), Default::default()).0
    }

    fn layout(&mut self, layout: &format::Layout) -> LayoutKey {
        let layouts = &mut self.store.layouts;
        LayoutKey(layouts.get_index_of(layout).unwrap_or_else(|| layouts.insert_full(layout.clone()).0) as u32)
    }

    fn text(&mut self, text: &str) -> TextKey {
        let texts = &mut self.store.texts;
        TextKey(texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.to_owned()).0) as u32)
    }
}

/// Passes on what the inputs say of themselves. What many ranks say is reported once.
fn report(store: &mut Store, log: &Log) {
    let mut notes: IndexMap<Message, Vec<String>> = IndexMap::new();
    for input in &store.inputs {
        let path = input.path.display();
        input.capture.problems().iter().for_each(|problem| log.warn(Code::DamagedData, format!("{path}: {problem}")));
        for note in &input.capture.metadata().notes {
            let mut message = Message::note(Code::Recording, &note.text);
            message.warning = note.warning;
            notes.entry(message).or_default().push(path.to_string());
        }
    }
    for (mut message, paths) in notes {
        let subject = Subject::of_note(&message.text);
        if paths.len() < store.inputs.len() {
            message.text = format!("{}: {}", some_of(&paths, 2), message.text);
        }
        match subject {
            Some(subject) => drop(store.remarks.insert(message, subject)),
            None => log.add(message),
        }
    }
    if store.runs.len() > 1 {
        let firsts = store.inputs.chunk_by(|a, b| a.run == b.run).map(|run| run[0].path.display().to_string());
        log.warn(Code::MixedRuns, format!(
            "the inputs mix {} ({}): totals add them up, and each keeps its own time axis; `ranalyze diff` compares runs",
            counted(store.runs.len() as u64, "different run"),
            some_of(&firsts.collect::<Vec<_>>(), 3),
        ));
    }
}
