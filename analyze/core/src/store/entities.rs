//! The things that rows refer to. Each exists once in a store, however many inputs mention it.

use std::collections::BTreeSet;
use std::ops::Index;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use rcap_format::{self as format, AgentId, Capture, KernelId, LayoutId, ProcessId, RangeId};

use super::Store;
use super::join::Joined;
use crate::message::{Code, Log};

macro_rules! keys {
    ($($(#[$doc:meta])* $key:ident => $field:ident: $item:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $key(pub(crate) u32);

        impl $key {
            /// A small number, different for each key of its kind in one store.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$key> for Store {
            type Output = $item;

            fn index(&self, key: $key) -> &$item {
                &self.$field[key.index()]
            }
        }
    )*};
}

keys! {
    /// Stands for a [`Run`]: `store[key]`.
    RunKey => runs: Run;
    /// Stands for a [`Gpu`]: `store[key]`.
    GpuKey => gpus: Gpu;
    /// Stands for a [`Process`]: `store[key]`.
    ProcessKey => processes: Process;
    /// Stands for a [`Kernel`]: `store[key]`.
    KernelKey => kernels: Kernel;
    /// Stands for a [`Range`]: `store[key]`. See also [`Store::range_path`].
    RangeKey => ranges: Range;
    /// Stands for a full kernel name, a reason, a tag or another text: `store[key]`.
    TextKey => texts: String;
}

/// A list of counters, the same for all inputs that have that list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LayoutKey(pub u32);

/// One run of a program or a job, which may span many inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What the first of its inputs says of it.
    pub metadata: format::Run,
    /// When it began, on its time axis.
    pub start_ns: Option<u64>,
}

/// One GPU in one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gpu {
    /// The run that used it.
    pub run: RunKey,
    /// What was recorded of it. `agent.gpu` is the number that tables show.
    pub agent: format::Agent,
    /// Whether any dispatch or sample is of this GPU.
    pub used: bool,
    pub(crate) layouts: BTreeSet<LayoutKey>,
}

impl Gpu {
    /// Its product name and architecture, as far as they are known.
    pub fn model(&self) -> String {
        match (self.agent.product.as_str(), self.agent.arch.as_str()) {
            ("", "") => "unknown GPU".to_owned(),
            (name, "") | ("", name) => name.to_owned(),
            (product, arch) => format!("{product} [{arch}]"),
        }
    }
}

/// One process of the run. Its counterparts in later runs of a replayed program contribute only their counters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Process {
    /// The run that it belongs to.
    pub run: RunKey,
    /// What was recorded of it.
    pub metadata: format::Process,
    /// A number that tells it apart from all other processes, and that depends on its own capture alone.
    pub id: u64,
    /// The index of the input that holds it.
    pub(crate) input: usize,
}

/// One kernel of one code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// Its full demangled name. Variants in different code objects share it.
    pub name: TextKey,
    /// Its symbol and resources.
    pub metadata: format::Kernel,
}

/// A range's name and the path that it was opened in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Range {
    /// The enclosing range.
    pub parent: Option<RangeKey>,
    /// The program's own text.
    pub name: TextKey,
}

/// One capture of a store: an `.rcap` file, or what was imported from another tool's files.
pub struct Input {
    pub(crate) path: PathBuf,
    pub(crate) capture: Arc<Capture>,
    pub(crate) run: RunKey,
    pub(crate) shift_ns: i64,
    pub(crate) gpus: HashMap<AgentId, GpuKey>,
    /// Only the processes of the first run of the program.
    pub(crate) processes: HashMap<ProcessId, ProcessKey>,
    /// In the order of the ids.
    pub(super) kernels: Vec<(KernelId, KernelKey)>,
    /// Which of the store's rules says what its collectives are.
    pub(super) collective_rule: usize,
    pub(crate) layouts: HashMap<LayoutId, LayoutKey>,
    pub(crate) ranges: HashMap<RangeId, RangeKey>,
    pub(crate) texts: HashMap<format::TextId, TextKey>,
    /// Worked out for the first view that keeps this input.
    pub(super) joined: OnceLock<Joined>,
}

impl Input {
    /// The file or folder that it was read from.
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// Its records, unfiltered and on its own host's clock.
    pub fn capture(&self) -> &Capture {
        &self.capture
    }

    /// The run that it is part of.
    pub fn run(&self) -> RunKey {
        self.run
    }

    /// Moves one of its times onto the run's time axis.
    #[inline]
    pub fn on_axis(&self, time_ns: u64) -> u64 {
        time_ns.saturating_add_signed(self.shift_ns)
    }

    #[inline]
    pub(crate) fn interval(&self, time: format::Interval) -> format::Interval {
        format::Interval::new(self.on_axis(time.start_ns), self.on_axis(time.end_ns))
    }

    /// Turns a chunk that cannot be decoded into a warning, which says what is `lost`.
    pub(crate) fn or_warn<T>(&self, log: &Log, lost: &str, result: Result<T, format::Error>) -> Option<T> {
        // Every query passes here for each batch that it reads.
        rcap_interrupt::checkpoint();
        result.map_err(|error| log.warn(Code::DamagedData, format!("{}: {lost}: {error}", self.path.display()))).ok()
    }

    /// Decodes a chunk. One that is damaged gives a warning and `None`.
    pub(crate) fn read<R: format::Record>(&self, chunk: &format::Chunk<R>, log: &Log) -> Option<R::Batch> {
        self.read_as(chunk, log, Capture::read)
    }

    /// The same with another of the capture's decoders.
    pub(crate) fn read_as<R: format::Record, T>(
        &self,
        chunk: &format::Chunk<R>,
        log: &Log,
        decode: impl FnOnce(&Capture, &format::Chunk<R>) -> Result<T, format::Error>,
    ) -> Option<T> {
        self.or_warn(log, &format!("a batch of {} is left out", R::KIND.name()), decode(&self.capture, chunk))
    }

    /// The first key stands for any kernel whose record was lost.
    #[inline]
    pub(crate) fn kernel(&self, id: KernelId) -> KernelKey {
        // Ids mostly count up without holes.
        let guess = self.kernels.first().map_or(0, |(first, _)| id.0.wrapping_sub(first.0) as usize);
        let found = self.kernels.get(guess).filter(|(known, _)| *known == id);
        let searched = || Some(&self.kernels[self.kernels.binary_search_by_key(&id, |&(known, _)| known).ok()?]);
        found.or_else(searched).map(|&(_, key)| key).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn range(&self, id: Option<RangeId>) -> Option<RangeKey> {
        self.ranges.get(&id?).copied()
    }

    #[inline]
    pub(crate) fn text(&self, id: Option<format::TextId>) -> Option<TextKey> {
        self.texts.get(&id?).copied()
    }

    pub(crate) fn layout(&self, chunk: &format::AnyChunk) -> Option<LayoutKey> {
        self.layouts.get(&chunk.source().layout?).copied()
    }
}
