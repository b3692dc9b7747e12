//! Gives the things that captures mention keys that hold across all of them.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use rcap_format::{self as format, AnyChunk, Capture, RecordKind};

use super::{Dataset, Gpu, GpuKey, Input, Kernel, KernelKey, LayoutKey, Process, ProcessKey, Range, RangeKey};
use super::{Run, RunKey, TextKey};
use crate::message::Log;
use crate::text::{counted, some_of};
use crate::{Message, Options};

type GpuIdentity = (RunKey, String, Option<u32>, u32, String, Option<String>);
type KernelIdentity = (String, Option<u64>, [Option<u32>; 4]);

struct Loader {
    dataset: Dataset,
    runs: HashMap<String, RunKey>,
    gpus: HashMap<GpuIdentity, GpuKey>,
    kernels: HashMap<KernelIdentity, KernelKey>,
}

pub(super) fn load(mut captures: Vec<(PathBuf, Arc<Capture>)>, options: Options, log: Log) -> Dataset {
    drop_copies(&mut captures, &log);
    let runs: IndexSet<String> = captures.iter().map(|(path, capture)| run_facts(path, capture).id).collect();
    captures.sort_by_cached_key(|(path, capture)| {
        let first_rank = capture.metadata().processes.values().filter_map(|process| process.rank).min();
        (runs.get_index_of(&run_facts(path, capture).id), first_rank.is_none(), first_rank)
    });
    let dataset = Dataset {
        options,
        log,
        inputs: Vec::new(),
        layouts: IndexSet::new(),
        runs: Vec::new(),
        gpus: Vec::new(),
        processes: Vec::new(),
        kernels: Vec::new(),
        ranges: IndexSet::new(),
        texts: IndexSet::new(),
        models: Default::default(),
        selection: Default::default(),
        units: Vec::new(),
        progress: Default::default(),
    };
    let mut loader =
        Loader { dataset, runs: HashMap::default(), gpus: HashMap::default(), kernels: HashMap::default() };
    loader.kernel(&format::Kernel::new("(name lost)"));
    for (path, capture) in captures {
        loader.add(path, capture);
    }
    report(&loader.dataset);
    loader.dataset
}

fn run_facts(path: &std::path::Path, capture: &Capture) -> format::Run {
    let mut facts = capture.metadata().run.clone().unwrap_or_default();
    if facts.id.is_empty() {
        facts.id = path.display().to_string();
    }
    facts
}

/// A capture that is given twice, under whatever names, would double every total.
fn drop_copies(captures: &mut Vec<(PathBuf, Arc<Capture>)>, log: &Log) {
    let mut seen = HashMap::default();
    captures.retain(|(path, capture)| {
        let run = run_facts(path, capture);
        let processes: Vec<_> = capture.metadata().processes.values().map(|p| (p.pid, p.rank, p.replay)).collect();
        let first_batch = capture.dispatch_chunks().first().map(|chunk| (chunk.rows(), chunk.span().map(|s| s.end_ns)));
        let identity = (run.id, run.host, run.boot_id, run.start_ns, processes, first_batch);
        let Some(first) = seen.get(&identity) else { return seen.insert(identity, path.clone()).is_none() };
        if first != path {
            log.warn(format!("{} is the same recording as {}, and is left out", path.display(), first.display()));
        }
        false
    });
}

impl Loader {
    fn add(&mut self, path: PathBuf, capture: Arc<Capture>) {
        let facts = run_facts(&path, &capture);
        let (host, serialised) = (facts.host.clone(), facts.serialised);
        let runs = &mut self.dataset.runs;
        let run = *self.runs.entry(facts.id.clone()).or_insert_with(|| {
            runs.push(Run { facts, start_ns: None });
            RunKey(runs.len() as u32 - 1)
        });
        runs[run.index()].facts.serialised |= serialised;

        let metadata = capture.metadata();
        let mut ranges = HashMap::default();
        for (&id, range) in &metadata.ranges {
            let parent = range.parent.and_then(|parent| ranges.get(&parent).copied());
            let name = self.text(&range.name);
            ranges.insert(id, RangeKey(self.dataset.ranges.insert_full(Range { parent, name }).0 as u32));
        }
        let input = Input {
            path,
            run,
            shift_ns: 0,
            gpus: self.gpus(&capture, run, &host),
            processes: self.processes(&capture, run, &host),
            kernels: metadata.kernels.iter().map(|(&id, kernel)| (id, self.kernel(kernel))).collect(),
            layouts: metadata.layouts.iter().map(|(&id, layout)| (id, self.layout(layout))).collect(),
            texts: metadata.texts.iter().map(|(&id, text)| (id, self.text(text))).collect(),
            ranges,
            capture,
        };
        for chunk in
            input.capture.chunks_of(RecordKind::Dispatch).iter().chain(input.capture.chunks_of(RecordKind::Sample))
        {
            self.dataset.gpus[input.gpus[&chunk.source().agent].index()].layouts.extend(input.layout(chunk));
        }
        self.dataset.inputs.push(input);
    }

    /// Batches whose GPU's record was lost get a GPU of which nothing is known.
    fn gpus(&mut self, capture: &Capture, run: RunKey, host: &str) -> HashMap<format::AgentId, GpuKey> {
        let chunks = capture.chunks_of(RecordKind::Dispatch).iter().chain(capture.chunks_of(RecordKind::Sample));
        let used: HashSet<_> = chunks.map(|chunk| chunk.source().agent).collect();
        let mut agents = capture.metadata().agents.clone();
        agents.retain(|id, agent| agent.gpu.is_some() || used.contains(id));
        for &id in &used {
            agents.entry(id).or_default();
        }
        let add = |(id, mut agent): (_, format::Agent)| {
            if agent.host.is_empty() {
                host.clone_into(&mut agent.host);
            }
            let identity = (run, agent.host.clone(), agent.gpu, agent.node, agent.arch.clone(), agent.uuid.clone());
            let gpus = &mut self.dataset.gpus;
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
        let chunks = capture.all_chunks().filter(|chunk| chunk.kind().has_process());
        // In a replayed capture, a process whose record was lost could be of any run, and would double its rows.
        for source in chunks.map(AnyChunk::source).filter(|_| !replayed) {
            processes.entry(source.process).or_default();
        }
        let first_run = processes.values().map(|process| process.replay).min();
        let mut shown: Vec<_> = processes.into_iter().filter(|(_, facts)| Some(facts.replay) == first_run).collect();
        shown.sort_by_key(|(_, facts)| facts.rank);
        let add = |(id, mut facts): (_, format::Process)| {
            if facts.host.is_empty() {
                host.clone_into(&mut facts.host);
            }
            self.dataset.processes.push(Process { run, facts });
            (id, ProcessKey(self.dataset.processes.len() as u32 - 1))
        };
        shown.into_iter().map(add).collect()
    }

    fn kernel(&mut self, facts: &format::Kernel) -> KernelKey {
        let resources = [facts.vgprs, facts.accum_vgprs, facts.sgprs, facts.wave_size];
        let identity = (facts.symbol.clone(), facts.code_object_hash, resources);
        if let Some(&key) = self.kernels.get(&identity) {
            return key;
        }
        let (key, name) = (KernelKey(self.dataset.kernels.len() as u32), self.text(&facts.name()));
        self.dataset.kernels.push(Kernel { name, facts: facts.clone() });
        self.kernels.insert(identity, key);
        key
    }

    fn layout(&mut self, layout: &format::Layout) -> LayoutKey {
        let layouts = &mut self.dataset.layouts;
        LayoutKey(layouts.get_index_of(layout).unwrap_or_else(|| layouts.insert_full(layout.clone()).0) as u32)
    }

    fn text(&mut self, text: &str) -> TextKey {
        let texts = &mut self.dataset.texts;
        TextKey(texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.to_owned()).0) as u32)
    }
}

/// Passes on what the inputs say of themselves. What many ranks say alike is said once.
fn report(dataset: &Dataset) {
    let mut said: IndexMap<Message, Vec<String>> = IndexMap::new();
    for input in &dataset.inputs {
        let path = input.path.display();
        input.capture.problems().iter().for_each(|problem| dataset.log.warn(format!("{path}: {problem}")));
        for note in &input.capture.metadata().notes {
            let message = Message { warning: note.warning, text: note.text.clone() };
            said.entry(message).or_default().push(path.to_string());
        }
    }
    for (mut message, paths) in said {
        if paths.len() < dataset.inputs.len() {
            message.text = format!("{}: {}", some_of(&paths, 2), message.text);
        }
        dataset.log.add(message);
    }
    if dataset.runs.len() > 1 {
        let firsts = dataset.inputs.chunk_by(|a, b| a.run == b.run).map(|run| run[0].path.display().to_string());
        dataset.log.warn(format!(
            "the inputs mix {} ({}): totals add them up, and each keeps its own time axis; `ranalyze diff` compares runs",
            counted(dataset.runs.len() as u64, "different run"),
            some_of(&firsts.collect::<Vec<_>>(), 3),
        ));
    }
}
