//! Writes runs as the records of one capture.

mod activity;
mod listings;
mod pc_samples;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use foldhash::HashMap;
use rcap_expr::Definitions;
use rcap_format::{self as format, AgentId, ClockPair, Effort, KernelId, Layout, LayoutId, Metadata, Note, ProcessId};
use rcap_format::{Dispatch, Dispatches, End, RangeId, RangePath, ReplayMode, Source, TextId, Writer};

use crate::agents::{AgentNumber, Directory};
use crate::host::graphs;
use crate::layouts::{Columns, Plan, columns_of};
use crate::readings::Readings;
use crate::recording::{IndexSet, Names, Recording, Resources, Row, file_name};
use crate::{Error, Run, allocations, limits, ranges};
use listings::Listings;

/// A batch has at most this many rows and this many counter values, which bounds what a reader holds at once.
const BATCH_ROWS: usize = 1 << 15;
const BATCH_VALUES: usize = 1 << 22;
/// Longer batches pack better, but a capture that is read at once is quicker with those that need little fresh memory.
const FAST_BATCH_VALUES: usize = 1 << 20;

/// Batches are written as they are made, and the metadata that they refer to at the end, in one piece.
struct Store<W> {
    writer: Writer<W>,
    batch_values: usize,
    metadata: Metadata,
    kernels: IndexSet<(String, Resources)>,
    texts: Names,
    ranges: IndexSet<(Option<RangeId>, String)>,
    frames: IndexSet<format::Frame>,
    stacks: IndexSet<format::Stack>,
    layouts: IndexSet<Vec<format::Counter>>,
    listings: Listings,
    /// In the order of their ids, each with the index of the listing that will give it a hash.
    listed_code_objects: Vec<(usize, format::CodeObject)>,
    /// The counters that some pass of the current run has as `X_sum`.
    summed: BTreeSet<String>,
    /// By architecture.
    catalogues: BTreeMap<String, Definitions>,
}

enum Failure {
    Input(String),
    Output(format::Error),
}

impl From<format::Error> for Failure {
    fn from(error: format::Error) -> Self {
        Self::Output(error)
    }
}

impl Failure {
    fn too_many_gpus() -> Self {
        Self::Input(format!("expected at most {} GPUs, which is the limit", limits::AGENTS))
    }

    fn naming(self, path: &std::path::Path) -> Error {
        match self {
            Self::Input(cause) => Error::new(path, cause),
            Self::Output(error) => Error::new(path, error),
        }
    }
}

pub fn write(runs: Vec<Run>, out: impl Write, effort: Effort) -> Result<(), Error> {
    let path = runs.first().map(|run| run.path.clone()).unwrap_or_default();
    let unwritten = |error| Error::new(&path, error);
    let (metadata, kernels, texts, ranges, frames, stacks, layouts, catalogues) = Default::default();
    let mut store = Store {
        writer: Writer::new(out, effort).map_err(unwritten)?,
        batch_values: if matches!(effort, Effort::Fast) { FAST_BATCH_VALUES } else { BATCH_VALUES },
        metadata,
        kernels,
        texts,
        ranges,
        frames,
        stacks,
        layouts,
        listings: Listings::default(),
        listed_code_objects: Vec::new(),
        summed: BTreeSet::new(),
        catalogues,
    };
    store.metadata.run = runs.first().map(|first| describe(first, &runs));
    let epoch_ns = runs.first().and_then(|run| run.passes.first()?.first()?.epoch_ns);
    store.metadata.clocks.extend(epoch_ns.map(|real_ns| ClockPair::new(0, real_ns, None)));
    let ids: BTreeSet<&str> = runs.iter().map(|run| run.id.as_str()).collect();
    if runs.len() > 1 {
        let what = if ids.len() > 1 { "different runs" } else { "hosts" };
        let text =
            format!("{} {what} were imported as one: totals add them up, and their times are unrelated", runs.len());
        store.metadata.notes.push(Note::warning(text));
    }
    for (index, mut run) in runs.into_iter().enumerate() {
        store.metadata.notes.append(&mut run.notes);
        store.metadata.statistics.append(&mut run.statistics);
        let counters = run.passes.iter().flatten().flat_map(|process| process.counters.iter());
        store.summed = counters.filter_map(|name| name.strip_suffix("_sum")).map(String::from).collect();
        for (replay, pass) in (0..).zip(run.passes) {
            for (role, recording) in pass.into_iter().enumerate() {
                let mut process = format::Process::new(&recording.host, recording.pid);
                process.rank = recording.rank;
                let program = recording.command.first().map(|program| format::secrets::masked(program));
                process.name = program.map(|program| file_name(program.as_ref())).unwrap_or(recording.name.clone());
                process.kernel_symbols = recording.kernel_symbols;
                process.replay = replay;
                process.role = format!("{index}.{role}");
                let path = recording.path.clone();
                store.add(process, recording).map_err(|failure| failure.naming(&path))?;
            }
        }
    }
    store.finish().map_err(unwritten)
}

fn describe(first: &Run, runs: &[Run]) -> format::Run {
    let process = first.passes.iter().flatten().next();
    let mut run = format::Run::new(&first.id, process.map_or("", |process| process.tool));
    if let Some(process) = process {
        run.host = process.host.clone();
        run.command = process.command.clone();
    }
    let mut shown = runs.iter().flat_map(|run| run.passes.first()).flatten();
    run.serialised = shown.any(|process| !process.counters.0.is_empty());
    run.replay = runs.iter().any(|run| run.passes.len() > 1).then_some(ReplayMode::App);
    run
}

/// Takes the counters out of the rows that have several passes, and returns a row for each pass, numbered from 1.
fn take_passes(rows: &mut [Row]) -> Vec<(u32, Row)> {
    let mut repeats = Vec::new();
    for row in rows.iter_mut().filter(|row| row.readings.has_several_passes()) {
        let passes = row.readings.split_passes();
        if passes.len() < 2 {
            continue;
        }
        row.readings = Readings::default();
        for (repeat, (duration_ns, readings)) in (1..).zip(passes) {
            // Its times are of another run of the program, so only its duration is kept.
            let mut dispatch = Dispatch::new(row.dispatch.id, None);
            dispatch.stated_duration_ns = duration_ns.or(row.dispatch.duration_ns());
            repeats.push((repeat, Row { dispatch, readings, ..*row }));
        }
    }
    repeats
}

/// Whether the launches of one kernel have groups of counters of which none holds all.
fn is_multiplexed<'a>(sets: impl Iterator<Item = &'a Columns> + Clone) -> bool {
    let all: BTreeSet<usize> = sets.clone().flat_map(|columns| columns.keys().copied()).collect();
    sets.map(Columns::len).all(|len| len < all.len())
}

impl<W: Write> Store<W> {
    fn add(&mut self, described: format::Process, mut recording: Recording) -> Result<(), Failure> {
        let (process, is_shown) = (ProcessId(self.metadata.processes.len() as u32), described.replay == 0);
        self.metadata.processes.insert(process, described);
        if is_shown {
            let ranges = &mut self.ranges;
            ranges::resolve(&mut recording, |parent, name| {
                RangeId(ranges.insert_full((parent, name.to_owned())).0 as u32)
            });
            graphs::identify(&mut recording);
            allocations::match_frees(&mut recording.allocations);
        }
        if recording.agents.is_empty() && !recording.counters.0.is_empty() {
            let text = "no agent or system file lies beside the counters, so the GPU is unknown; metrics that need its \
                figures are null unless --const gives them";
            recording.notes.push(Note::remark(text));
        }
        recording.tie_pc_samples();
        self.metadata.notes.append(&mut recording.notes);

        let used: BTreeSet<AgentNumber> = recording.rows.iter().map(|row| row.agent).collect();
        if used.len() > limits::AGENTS {
            return Err(Failure::too_many_gpus());
        }
        let repeats = if recording.keeps_passes_apart { take_passes(&mut recording.rows) } else { Vec::new() };
        let directory = Directory::new(&recording.agents, recording.numbering);
        for agent in directory.listed() {
            self.agent(agent.clone(), &recording.host)?;
        }
        let mut gpus = HashMap::default();
        for &number in &used {
            gpus.insert(number, self.agent(directory.gpu(number), &recording.host)?);
        }
        self.add_dispatches(process, &recording, &repeats, &gpus)?;
        self.add_pc_samples(process, &recording, &directory)?;
        if is_shown {
            let owners = self.owners(&recording, &directory)?;
            self.add_activity(process, &mut recording, &owners)?;
        }
        Ok(())
    }

    fn agent(&mut self, mut agent: format::Agent, host: &str) -> Result<AgentId, Failure> {
        host.clone_into(&mut agent.host);
        let identity = |agent: &format::Agent| (agent.node, agent.gpu, agent.host == host);
        let mut known = self.metadata.agents.iter().filter(|(_, known)| identity(known) == identity(&agent));
        let Some((&id, same)) = known.find(|(_, known)| known.arch == agent.arch) else {
            let id = AgentId(self.metadata.agents.len() as u32);
            self.metadata.agents.insert(id, agent);
            return Ok(id);
        };
        let figures = ["cu_per_gpu", "simd_count", "num_xcd", "num_xcc"];
        if same.product != agent.product
            || figures.iter().any(|&name| same.properties.get(name) != agent.properties.get(name))
        {
            return Err(Failure::Input(
                "its GPU is unlike the one of that number in the other inputs; import it by itself".into(),
            ));
        }
        Ok(id)
    }

    fn add_dispatches(
        &mut self,
        process: ProcessId,
        recording: &Recording,
        repeats: &[(u32, Row)],
        gpus: &HashMap<AgentNumber, AgentId>,
    ) -> Result<(), Failure> {
        let executions =
            recording.rows.iter().map(|row| (0, row)).chain(repeats.iter().map(|(repeat, row)| (*repeat, row)));
        let (mut patterns, mut sets) = (HashMap::default(), IndexSet::<Columns>::default());
        let mut groups: BTreeMap<(u32, usize, AgentId), Vec<&Row>> = BTreeMap::new();
        let mut sets_of_kernels = HashMap::<_, BTreeSet<usize>>::default();
        for (repeat, row) in executions {
            let set = patterns
                .entry(row.readings.pattern())
                .or_insert_with(|| sets.insert_full(columns_of(&row.readings, &recording.counters)).0);
            if *set >= limits::COUNTER_SETS {
                let limit = limits::COUNTER_SETS;
                return Err(Failure::Input(format!(
                    "expected at most {limit} combinations of counters, which is the limit"
                )));
            }
            groups.entry((repeat, *set, gpus[&row.agent])).or_default().push(row);
            if repeat == 0 && !row.readings.is_empty() {
                sets_of_kernels.entry((row.launch.kernel, row.agent)).or_default().insert(*set);
            }
        }
        if let Some(run) = self.metadata.run.as_mut().filter(|run| run.replay.is_none()) {
            if !repeats.is_empty() {
                run.replay = Some(ReplayMode::App);
            } else if sets_of_kernels.values().any(|used| is_multiplexed(used.iter().map(|&set| &sets[set]))) {
                run.replay = Some(ReplayMode::Rotate);
            }
        }
        // Where one pass has both spellings, they are two measurements, and each keeps its name.
        let column = |name: &str| recording.counters.0.get_index_of(name);
        self.summed.retain(|name| {
            let both = column(name).zip(column(&format!("{name}_sum")));
            both.is_none_or(|(a, b)| !sets.iter().any(|set| set.contains_key(&a) && set.contains_key(&b)))
        });
        let mut kernels = HashMap::default();
        for ((repeat, set, agent), rows) in groups {
            let gpu = &self.metadata.agents[&agent];
            let catalogue = self.catalogues.entry(gpu.arch.clone()).or_insert_with(|| Definitions::builtin(&gpu.arch));
            let plan = Plan::new(&sets[set], &recording.counters, &self.summed, gpu, catalogue);
            let layout = (!plan.counters.is_empty()).then(|| self.layout(&plan)).transpose()?;
            let batches: Vec<_> = rows.chunks((self.batch_values / plan.width().max(1)).clamp(1, BATCH_ROWS)).collect();
            let values_of = |at: usize| {
                batches.get(at).map(|rows| plan.values(&rows.iter().map(|row| &row.readings).collect::<Vec<_>>()))
            };
            let mut next_values = values_of(0);
            for (at, &rows) in batches.iter().enumerate() {
                rcap_interrupt::checkpoint();
                let mut source = Source::new(process, agent, layout);
                source.repeat = repeat;
                let mut batch = Dispatches::new(source);
                for &&Row { mut launch, dispatch, .. } in rows {
                    launch.kernel = *kernels.entry(launch.kernel).or_insert_with(|| {
                        let (name, resources) = recording.kernel_info(launch.kernel);
                        KernelId(self.kernels.insert_full((name.to_owned(), resources)).0 as u32)
                    });
                    batch.push(launch, dispatch);
                }
                let values = next_values.take().unwrap_or_default();
                // Another core unpacks the next batch while this one is compressed.
                rayon::in_place_scope(|scope| {
                    if at + 1 < batches.len() {
                        scope.spawn(|_| next_values = values_of(at + 1));
                    }
                    self.writer.dispatches(&batch, &values)
                })?;
            }
        }
        Ok(())
    }

    fn layout(&mut self, plan: &Plan) -> Result<LayoutId, format::Error> {
        let (index, is_new) = self.layouts.insert_full(plan.counters.clone());
        let id = LayoutId(index as u32);
        if is_new {
            let mut metadata = Metadata::default();
            metadata.layouts.insert(id, Layout::new(id.0, plan.counters.clone()));
            self.writer.metadata(&metadata)?;
        }
        Ok(id)
    }

    fn finish(mut self) -> Result<(), format::Error> {
        self.write_stacks()?;
        let hashes = self.write_listings()?;
        let kernel = |(id, (name, resources)): (KernelId, (String, Resources))| {
            let mut kernel = format::Kernel::new(name);
            kernel.code_object_hash = hashes.get(&id).map(|hash| hash.0);
            Resources {
                vgprs: kernel.vgprs,
                accum_vgprs: kernel.accum_vgprs,
                sgprs: kernel.sgprs,
                wave_size: kernel.wave_size,
            } = resources;
            (id, kernel)
        };
        let metadata = &mut self.metadata;
        metadata.kernels = (0..).map(KernelId).zip(self.kernels).map(kernel).collect();
        metadata.texts = (0..).map(TextId).zip(self.texts.0).collect();
        metadata.ranges = (0..)
            .map(RangeId)
            .zip(self.ranges.into_iter().map(|(parent, name)| RangePath::new(parent, name)))
            .collect();
        let mut said = BTreeSet::new();
        metadata.notes.retain(|note| said.insert(note.text.clone()));
        self.writer.metadata(metadata)?;
        self.writer.finish(End::default()).map(drop)
    }
}
