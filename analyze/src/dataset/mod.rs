//! Opened inputs, read as one: shared names, one time axis per run, filters applied and passes joined.

mod activity;
mod clocks;
mod discover;
mod entities;
mod join;
mod load;
mod matcher;
mod rows;
mod selection;
mod sequence;
mod statistics;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexSet;
use rcap_format::{Capture, Layout};

pub(crate) use activity::Allocated;
pub use activity::{EventName, HostEvent, SensorReading, Transfer};
pub(crate) use entities::LayoutKey;
pub use entities::{Gpu, GpuKey, Input, Kernel, KernelKey, Process, ProcessKey, Range, RangeKey, Run, RunKey, TextKey};
pub(crate) use rows::{Batch, Link, Partner, Unit};
pub use rows::{Dispatch, Sample};
pub(crate) use statistics::Statistic;

use crate::message::Log;
use crate::metrics::model::Models;
use crate::{Error, Message, Options};

/// Captures and other profilers' files, opened for analysis. Rows stay on disk until they are asked for.
///
/// Rows name things by small keys, which index the data set: `dataset[row.gpu]`.
pub struct Dataset {
    pub(crate) options: Options,
    pub(crate) inputs: Vec<Input>,
    pub(crate) log: Log,
    pub(crate) layouts: IndexSet<Layout>,
    pub(crate) models: Models,
    runs: Vec<Run>,
    gpus: Vec<Gpu>,
    processes: Vec<Process>,
    kernels: Vec<Kernel>,
    ranges: IndexSet<Range>,
    texts: IndexSet<String>,
    selection: selection::Selection,
    /// The batches that hold the rows of dispatch tables, process by process.
    pub(crate) units: Vec<Unit>,
    progress: Arc<Progress>,
}

/// How far the current pass over a data set has come. Another thread may watch it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The rows read so far, and the rows to be read.
    pub fn rows(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }
}

/// Cuts work into stretches that are done in parallel, one after the other: long enough to keep the threads busy, and
/// short enough that the results of one, of which `values` gives the size, take about 8 MB.
pub(crate) fn waves<T>(mut work: &[T], values: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = work.iter().take_while(|item| {
            total += values(item);
            total <= 1 << 20
        });
        let length = fitting.count().max(rayon::current_num_threads().min(8)).min(work.len());
        work.split_off(..length).filter(|wave| !wave.is_empty())
    })
}

impl Dataset {
    /// Opens `.rcap` files, AMD's output files, and folders of either.
    pub fn open(paths: &[impl AsRef<Path>], options: &Options) -> Result<Self, Error> {
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let log = Log::default();
        let captures = discover::open_all(&paths, &log)?;
        Self::assemble(captures, options, log)
    }

    /// Reads captures that are already open. The paths only name them in messages.
    pub fn from_captures(captures: Vec<(PathBuf, Capture)>, options: &Options) -> Result<Self, Error> {
        Self::assemble(captures, options, Log::default())
    }

    /// One input as a data set of its own, on its own clock. It reports progress as this one.
    pub(crate) fn alone(&self, input: &Input) -> Result<Self, Error> {
        let alone = Self::assemble(vec![(input.path.clone(), input.capture.clone())], &self.options, Log::default())?;
        Ok(Self { progress: self.progress.clone(), ..alone })
    }

    fn assemble(captures: Vec<(PathBuf, impl Into<Arc<Capture>>)>, options: &Options, log: Log) -> Result<Self, Error> {
        let captures = captures.into_iter().map(|(path, capture)| (path, capture.into())).collect();
        let mut dataset = load::load(captures, options.clone(), log);
        clocks::align(&mut dataset);
        dataset.selection = selection::Selection::new(&dataset)?;
        dataset.models = Models::new(&dataset)?;
        dataset.units = join::units(&dataset);
        Ok(dataset)
    }

    /// The captures, in the order of their ranks.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The runs; usually one.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Every GPU that an input describes, whether or not it was used or the filter keeps it.
    pub fn gpus(&self) -> impl Iterator<Item = (GpuKey, &Gpu)> {
        (0..).map(GpuKey).zip(&self.gpus)
    }

    /// The GPUs that were used and that the filter keeps.
    pub fn chosen_gpus(&self) -> impl Iterator<Item = (GpuKey, &Gpu)> {
        self.gpus().filter(|&(key, gpu)| gpu.used && self.keeps_gpu(key))
    }

    /// Every process, whether or not the filter keeps it.
    pub fn processes(&self) -> impl Iterator<Item = (ProcessKey, &Process)> {
        (0..).map(ProcessKey).zip(&self.processes)
    }

    /// A kernel's full demangled name.
    pub fn kernel_name(&self, kernel: KernelKey) -> &str {
        &self[self[kernel].name]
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
        self.runs.iter().any(|run| run.facts.serialised)
    }

    /// The most dispatches that a table can have: the filters on single dispatches are not applied.
    pub fn dispatch_count_at_most(&self) -> u64 {
        self.units.iter().map(|unit| unit.chunk(self).rows() as u64).sum()
    }

    /// What is worth knowing about the inputs and the results so far. Reading rows can add to it.
    pub fn messages(&self) -> Vec<Message> {
        self.log.all()
    }

    /// Lets another thread follow long work.
    pub fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    pub(crate) fn begin_pass(&self) {
        self.progress.done.store(0, Ordering::Relaxed);
        self.progress.total.store(self.dispatch_count_at_most(), Ordering::Relaxed);
    }

    pub(crate) fn layout(&self, key: LayoutKey) -> &Layout {
        &self.layouts[key.0 as usize]
    }

    pub(crate) fn layouts_of(&self, gpu: GpuKey) -> impl Iterator<Item = LayoutKey> {
        self[gpu].layouts.iter().copied()
    }

    /// Whether launches took turns through the passes, so that no dispatch has more than one.
    pub(crate) fn is_rotated(&self) -> bool {
        self.runs.iter().any(|run| run.facts.replay == Some(rcap_format::ReplayMode::Rotate))
    }

    pub(crate) fn has_several_hosts(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.agent.host != self.gpus[0].agent.host)
    }

    /// Turns a batch that cannot be decoded into a warning.
    pub(crate) fn or_warn<T>(&self, input: &Input, lost: &str, result: Result<T, rcap_format::Error>) -> Option<T> {
        result.map_err(|error| self.log.warn(format!("{}: {lost}: {error}", input.path.display()))).ok()
    }
}
