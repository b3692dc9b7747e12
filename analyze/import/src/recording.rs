//! What every reader produces: one process, as one file tells of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rcap_format::{Collective, Dispatch, Event, EventKind, Frame, Interval, KernelId, Launch, MemoryCopy, Note};
use rcap_format::{Reading, Sensor, Stack, TextId, ThreadId};

use crate::agents::{AgentNumber, Listed, Numbering};
use crate::allocations::Allocated;
use crate::pc_samples::PcSamples;
use crate::readings::Readings;

pub type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// Strings, each kept once and known by its index.
#[derive(Clone, Default)]
pub struct Names(pub IndexSet<String>);

impl Names {
    pub fn intern(&mut self, name: &str) -> usize {
        self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.to_owned()).0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub vgprs: Option<u32>,
    pub accum_vgprs: Option<u32>,
    pub sgprs: Option<u32>,
    pub wave_size: Option<u32>,
}

#[derive(Clone)]
pub struct Row {
    pub agent: AgentNumber,
    pub launch: Launch,
    pub dispatch: Dispatch,
    pub readings: Readings,
}

/// A range or, if it has no length, a mark.
#[derive(Clone, Copy)]
pub struct Marker {
    pub name: TextId,
    pub time: Interval,
    pub thread: ThreadId,
    pub correlation: Option<u64>,
}

/// A copy whose agents still have the file's numbers.
#[derive(Clone, Copy)]
pub struct ListedCopy {
    pub copy: MemoryCopy,
    pub from: Option<AgentNumber>,
    pub to: Option<AgentNumber>,
}

/// What a dispatch has in common with its counterpart in another pass: a hash of the kernel's name, and the numbers
/// of work-items in the grid and in a workgroup.
pub type Identity = (u64, u64, u64);

#[derive(Clone, Default)]
pub struct Recording {
    pub path: PathBuf,
    pub tool: &'static str,
    pub host: String,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    /// Its name, where the command is not known.
    pub name: String,
    pub agents: Vec<Listed>,
    /// How its rows number those agents. CSV files do not say, so theirs is settled once their run is known.
    pub numbering: Option<Numbering>,
    pub kernel_symbols: Option<u64>,
    /// The names of kernels, calls and markers.
    pub texts: Names,
    pub kernels: IndexSet<(TextId, Resources)>,
    /// The names of counters as the file spells them.
    pub counters: Names,
    /// Whether the file had a row per value, rather than a column per counter.
    pub is_long: bool,
    /// Whether the passes within a row's readings are stored apart, as further executions of its dispatch.
    pub keeps_passes_apart: bool,
    /// In the order of their ids.
    pub rows: Vec<Row>,
    pub calls: Vec<Event>,
    pub markers: Vec<Marker>,
    pub copies: Vec<ListedCopy>,
    pub allocations: Vec<Allocated>,
    /// None of them is empty.
    pub pc_samples: Vec<PcSamples>,
    /// The handle of the graph that a call launched, by the call's correlation id.
    pub graph_handles: HashMap<u64, u64>,
    /// Whether it is of Kineto or rocmProfileData. Such a file tells all of its processes, and only it has the next five.
    pub is_host_trace: bool,
    /// The real time that its times count from.
    pub epoch_ns: Option<u64>,
    /// Those that the stacks of calls refer to, by their positions. A stack comes after its caller's.
    pub frames: IndexSet<Frame>,
    pub stacks: IndexSet<Stack>,
    pub collectives: Vec<Collective>,
    pub sensors: Vec<(AgentNumber, Sensor, Vec<Reading>)>,
    pub notes: Vec<Note>,
}

impl Recording {
    pub fn new(path: &Path, tool: &'static str) -> Self {
        Self { path: path.to_owned(), tool, is_long: true, ..Self::default() }
    }

    pub fn text(&mut self, text: &str) -> TextId {
        TextId(self.texts.intern(text) as u32)
    }

    pub fn kernel(&mut self, name: &str, resources: Resources) -> KernelId {
        let name = self.text(name);
        KernelId(self.kernels.insert_full((name, resources)).0 as u32)
    }

    pub fn kernel_info(&self, kernel: KernelId) -> (&str, Resources) {
        let (name, resources) = self.kernels[kernel.0 as usize];
        (&self.texts.0[name.0 as usize], resources)
    }

    /// Our id for one of another recording's kernels.
    pub fn kernel_of(&mut self, other: &Self, kernel: KernelId) -> KernelId {
        let (name, resources) = other.kernel_info(kernel);
        self.kernel(name, resources)
    }

    pub fn add_row(&mut self, row: Row) {
        // Rows are large, and doubling their room would ask for much that a limit on memory counts.
        if self.rows.len() == self.rows.capacity() {
            self.rows.reserve_exact(self.rows.len() / 4 + 4);
        }
        self.rows.push(row);
    }

    /// Adds a call of an interface. In the domain of markers, what is not named as a call is the program's own text.
    pub fn add_call(&mut self, domain: &str, name: &str, time: Interval, thread: ThreadId, correlation: Option<u64>) {
        let is_marker = domain.to_ascii_uppercase().starts_with("MARKER_CORE") && name != "roctxGetThreadId";
        let name = self.text(name);
        if is_marker {
            return self.markers.push(Marker { name, time, thread, correlation });
        }
        let mut call = Event::new(EventKind::Call(name), time, thread);
        call.correlation = correlation;
        self.calls.push(call);
    }

    pub fn warn(&mut self, text: impl std::fmt::Display) {
        self.notes.push(Note::warning(format!("{}: {text}", file_name(&self.path))));
    }

    /// Makes every time later.
    pub fn delay(&mut self, by_ns: u64) {
        let times = (self.rows.iter_mut().filter_map(|row| row.dispatch.time.as_mut()))
            .chain(self.calls.iter_mut().map(|call| &mut call.time))
            .chain(self.markers.iter_mut().map(|marker| &mut marker.time))
            .chain(self.copies.iter_mut().map(|listed| &mut listed.copy.time))
            .chain(self.allocations.iter_mut().map(|allocated| &mut allocated.call.time))
            .chain(self.collectives.iter_mut().map(|call| &mut call.time));
        let readings = self.sensors.iter_mut().flat_map(|(.., readings)| readings).map(|reading| &mut reading.time_ns);
        for time_ns in times.flat_map(|time| [&mut time.start_ns, &mut time.end_ns]).chain(readings) {
            *time_ns = time_ns.saturating_add(by_ns);
        }
    }

    /// From the first dispatch's start to the last one's end, or else over the PC samples.
    pub fn span(&self) -> Option<Interval> {
        let of_samples = || self.pc_samples.iter().filter_map(PcSamples::span).reduce(cover);
        self.rows.iter().filter_map(|row| row.dispatch.time).reduce(cover).or_else(of_samples)
    }

    /// Each row's identity.
    pub fn identities(&self) -> Vec<Identity> {
        let name = |&(name, _): &(TextId, _)| {
            let name = rcap_format::Kernel::new(&self.texts.0[name.0 as usize]).name();
            xxhash_rust::xxh3::xxh3_64(name.as_bytes())
        };
        let names: Vec<u64> = self.kernels.iter().map(name).collect();
        let items = |size: [u32; 3]| size.iter().fold(1u64, |items, &extent| items.wrapping_mul(extent.max(1).into()));
        let identity = |launch: &Launch| (names[launch.kernel.0 as usize], items(launch.grid), items(launch.workgroup));
        self.rows.iter().map(|row| identity(&row.launch)).collect()
    }

    /// For each row of another pass, the row here that is the same occurrence of the same launch on the same GPU.
    pub fn counterparts(&self, other: &Self) -> Vec<Option<usize>> {
        let mut waiting: HashMap<_, VecDeque<usize>> = HashMap::default();
        for (at, (identity, row)) in self.identities().into_iter().zip(&self.rows).enumerate() {
            waiting.entry((identity, row.agent)).or_default().push_back(at);
        }
        let theirs = other.identities().into_iter().zip(&other.rows);
        theirs.map(|(identity, row)| waiting.get_mut(&(identity, row.agent))?.pop_front()).collect()
    }

    /// The name of a kernel that has other register counts in `other`, and so was built differently.
    pub fn kernel_built_differently<'a>(&'a self, other: &Self) -> Option<&'a str> {
        // Each tool rounds register counts in its own way.
        if self.tool != other.tool {
            return None;
        }
        let (ours, theirs) = (self.builds(), other.builds());
        let differs =
            |(name, builds): &(&&str, &BTreeSet<_>)| theirs.get(**name).is_some_and(|it| it.is_disjoint(builds));
        ours.iter().find(differs).map(|(&name, _)| name)
    }

    /// The counts of vector and scalar registers that each kernel is known to have. One name can have several.
    fn builds(&self) -> BTreeMap<&str, BTreeSet<(u32, u32)>> {
        let mut builds = BTreeMap::<_, BTreeSet<_>>::new();
        for &(name, resources) in &self.kernels {
            if let Some(counts) = resources.vgprs.zip(resources.sgprs) {
                builds.entry(self.texts.0[name.0 as usize].as_str()).or_default().insert(counts);
            }
        }
        builds
    }

    /// Keeps the counters that `rename` gives a name, under that name.
    pub fn rename_counters(&mut self, rename: impl Fn(&str) -> Option<String>) {
        let old = std::mem::take(&mut self.counters);
        let columns: Vec<_> = old.iter().map(|name| Some(self.counters.intern(&rename(name)?))).collect();
        for row in &mut self.rows {
            let old = std::mem::take(&mut row.readings);
            copy_readings(&old, None, &columns, &mut row.readings);
        }
    }
}

/// Appends readings as a further pass, each to the column that `columns` gives for its own.
/// `duration_ns` is that of the values which have none of their own.
pub fn copy_readings(from: &Readings, duration_ns: Option<f64>, columns: &[Option<usize>], to: &mut Readings) {
    let mut pass = None;
    for reading in from.iter() {
        let Some(column) = columns[reading.column] else { continue };
        if pass.replace(reading.pass) != Some(reading.pass) {
            to.begin_pass(reading.duration_ns.or(duration_ns));
        }
        to.push(column, reading.value);
    }
}

pub fn cover(a: Interval, b: Interval) -> Interval {
    Interval::new(a.start_ns.min(b.start_ns), a.end_ns.max(b.end_ns))
}

pub fn overlap(a: Interval, b: Interval) -> bool {
    a.start_ns <= b.end_ns && b.start_ns <= a.end_ns
}

/// Tools write zeros where they took no times.
pub fn interval(start_ns: u64, end_ns: u64) -> Option<Interval> {
    (start_ns > 0 && end_ns >= start_ns).then(|| Interval::new(start_ns, end_ns))
}

/// The median of durations that each stand for a number of rows, which is how rocprof-compute merges passes.
pub fn median(durations: &mut [(f64, u32)]) -> Option<f64> {
    durations.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rows: u64 = durations.iter().map(|&(_, rows)| u64::from(rows)).sum();
    let of_row = |row: u64| {
        let mut seen = 0;
        let reaches = |&&(_, rows): &&(f64, u32)| {
            seen += u64::from(rows);
            seen > row
        };
        durations.iter().find(reaches).map(|&(duration, _)| duration)
    };
    Some((of_row(rows.checked_sub(1)? / 2)? + of_row(rows / 2)?) / 2.0)
}

/// Gives a dispatch a duration that may differ from that of its own times.
pub fn state_duration(dispatch: &mut Dispatch, duration_ns: Option<f64>) {
    dispatch.stated_duration_ns = None;
    dispatch.stated_duration_ns = duration_ns.filter(|_| dispatch.duration_ns() != duration_ns);
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

pub fn copy_direction(name: &str) -> rcap_format::CopyDirection {
    use rcap_format::CopyDirection::*;
    let name = name.to_ascii_lowercase();
    let directions = [HostToDevice, DeviceToHost, DeviceToDevice, HostToHost];
    directions.into_iter().find(|direction| name.ends_with(direction.name())).unwrap_or(Unknown)
}
