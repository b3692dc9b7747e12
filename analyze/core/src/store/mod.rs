//! The opened inputs, read as one: shared names, one time axis for each run, and passes joined.

mod clocks;
mod corrections;
mod discover;
mod entities;
mod jobs;
mod join;
mod later_runs;
mod load;
mod matcher;
mod models;
mod options;
mod registers;
mod remarks;
mod sequence;
mod snapshots;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use rcap_collectives::Collectives;
use rcap_format::{Capture, Layout, RecordKind, ReplayMode};

pub(crate) use corrections::Correction;
pub use corrections::MemoryCeiling;
pub(crate) use entities::LayoutKey;
pub use entities::{Gpu, GpuKey, Input, Kernel, KernelKey, Process, ProcessKey, Range, RangeKey, Run, RunKey, TextKey};
pub(crate) use join::{JoinedChunk, RowRef, Side};
pub(crate) use models::{counter_key, definitions, read_definition_files};
pub use options::{AgentIndex, Options};
pub(crate) use remarks::Subject;
pub(crate) use sequence::Sequence;

use crate::error::Error;
use crate::message::{Log, Message};
use crate::text;
use models::Models;

/// Captures and other profilers' files, opened for analysis. Rows stay on disk until a query reads them.
///
/// A store has no filter and never changes, so any number of views and threads can share it. Rows name things by
/// small keys, which index the store: `store[row.gpu]`.
pub struct Store {
    options: Options,
    inputs: Vec<Input>,
    messages: Vec<Message>,
    /// The messages that bear on only some queries.
    remarks: IndexMap<Message, Subject>,
    /// For each of `texts` that is a kernel's name.
    short_names: OnceLock<HashMap<TextKey, String>>,
    /// Each list of changes to the names of collectives, and whether it makes each kernel one.
    collective_rules: IndexMap<Vec<String>, OnceLock<Vec<bool>>>,
    layouts: IndexSet<Layout>,
    models: Models,
    runs: Vec<Run>,
    gpus: Vec<Gpu>,
    processes: Vec<Process>,
    kernels: Vec<Kernel>,
    ranges: IndexSet<Range>,
    texts: IndexSet<String, foldhash::fast::RandomState>,
}

impl Store {
    /// Opens captures, snapshots, AMD's output files, and folders of any of those.
    pub fn open(paths: &[impl AsRef<Path>], options: &Options) -> Result<Self, Error> {
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let log = Log::default();
        let captures = discover::open_all(&paths, options, &log)?;
        Self::assemble(captures.into_iter().map(|(path, capture)| (path, Arc::new(capture))).collect(), options, &log)
    }

    /// One of the inputs as a store of its own, on its own host's clock. The file is not opened again.
    pub fn of_input(&self, input: &Input) -> Result<Self, Error> {
        let mut alone =
            Self::assemble(vec![(input.path.clone(), input.capture.clone())], &self.options, &Log::default())?;
        // Only the other inputs can show that its stored id is another job's too.
        alone.runs[0].metadata.id.clone_from(&self.runs[input.run.index()].metadata.id);
        Ok(alone)
    }

    fn assemble(captures: Vec<(PathBuf, Arc<Capture>)>, options: &Options, log: &Log) -> Result<Self, Error> {
        let mut store = load::load(captures, options.clone(), log);
        clocks::align(&mut store, log);
        store.models = Models::new(&store, log)?;
        store.messages = log.all();
        Ok(store)
    }

    /// What it was opened with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// What was found on opening the inputs.
    pub fn load_messages(&self) -> &[Message] {
        &self.messages
    }

    /// The captures, in the order of their ranks.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The runs; usually one.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Every GPU that an input describes, whether or not it was used.
    pub fn gpus(&self) -> impl Iterator<Item = (GpuKey, &Gpu)> {
        (0..).map(GpuKey).zip(&self.gpus)
    }

    /// Every process.
    pub fn processes(&self) -> impl Iterator<Item = (ProcessKey, &Process)> {
        (0..).map(ProcessKey).zip(&self.processes)
    }

    pub(crate) fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Every range, each after the one that encloses it.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (RangeKey, &Range)> {
        (0..).map(RangeKey).zip(&self.ranges)
    }

    /// A kernel's full demangled name.
    pub fn kernel_name(&self, kernel: KernelKey) -> &str {
        &self[self[kernel].name]
    }

    /// A kernel's [short name](text::short_names), which no kernel of another name in these inputs shares.
    pub fn short_name(&self, kernel: KernelKey) -> &str {
        let all = || {
            let keys: IndexSet<TextKey> = self.kernels.iter().map(|kernel| kernel.name).collect();
            let names: Vec<&String> = keys.iter().map(|&key| &self[key]).collect();
            keys.iter().copied().zip(text::short_names(&names)).collect()
        };
        &self.short_names.get_or_init(all)[&self[kernel].name]
    }

    /// The names of a range and of those around it, outermost first, joined by `/`.
    pub fn range_path(&self, range: RangeKey) -> String {
        let outwards = std::iter::successors(Some(range), |&range| self[range].parent);
        let mut names: Vec<&str> = outwards.map(|range| self[self[range].name].as_str()).collect();
        names.reverse();
        names.join("/")
    }

    /// Whether counting kept kernels from overlapping, so that the timeline is not the program's own.
    pub fn is_serialised(&self) -> bool {
        self.runs.iter().any(|run| run.metadata.serialised)
    }

    /// Whether only a thinning sample of each kernel's and shape's launches was counted.
    pub fn is_thinned(&self) -> bool {
        self.runs.iter().any(|run| run.metadata.thinned)
    }

    /// Whether a kernel that a process launched is a collective: by the built-in names, then by what `rcap` was told
    /// when it recorded that process, and then by the options.
    pub fn is_collective(&self, process: ProcessKey, kernel: KernelKey) -> bool {
        let rule = self.inputs[self[process].input].collective_rule;
        let (changes, of_kernels) = self.collective_rules.get_index(rule).expect("each input has a rule");
        let decide = || {
            let rule = Collectives::new(changes);
            self.kernels.iter().map(|kernel| rule.matches(&self[kernel.name])).collect()
        };
        of_kernels.get_or_init(decide)[kernel.index()]
    }

    /// Refuses inputs that have AMD's statistics or PC samples, and nothing more.
    pub fn require_dispatches(&self) -> Result<(), Error> {
        if self.has_records(RecordKind::PcSample) && !self.has_records(RecordKind::Dispatch) {
            return Err(Error::NoData(format!(
                "{}: expected dispatches, found only PC samples; `ranalyze source` shows those",
                self.inputs[0].path.display()
            )));
        }
        let is_bare = |input: &Input| {
            input.capture.dispatch_chunks().is_empty() && !input.capture.metadata().statistics.is_empty()
        };
        match &self.inputs[..] {
            [first, ..] if self.inputs.iter().all(is_bare) => Err(Error::NoData(format!(
                "{}: expected dispatches, found only totals per name; give the trace that they were made from",
                first.path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Whether any input has records of this kind.
    pub fn has_records(&self, kind: RecordKind) -> bool {
        self.inputs.iter().any(|input| !input.capture.chunks_of(kind).is_empty())
    }

    pub(crate) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter()
    }

    pub(crate) fn layout(&self, key: LayoutKey) -> &Layout {
        &self.layouts[key.0 as usize]
    }

    pub(crate) fn layouts_of(&self, gpu: GpuKey) -> impl Iterator<Item = LayoutKey> {
        self[gpu].layouts.iter().copied()
    }

    /// Whether the passes were multiplexed over launches, so that no dispatch has more than one.
    pub(crate) fn is_rotated(&self) -> bool {
        self.runs.iter().any(|run| run.metadata.replay == Some(ReplayMode::Rotate))
    }

    /// Whether the GPUs are on more than one host.
    pub fn has_several_hosts(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.agent.host != self.gpus[0].agent.host)
    }
}
