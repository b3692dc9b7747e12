//! The kernels, copies and fills of GPUs, in the order of time.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rcap_format::{AgentId, Capture, Chunk, CopyDirection, Interval, MemoryCopy, StackId, Status};

use super::merge;
use crate::store::{GpuKey, Input, KernelKey, ProcessKey};
use crate::text::bytes;
use crate::view::{Scan, SelectedChunk};

/// One kernel, copy or fill, cut to the chosen window of time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub time: Interval,
    pub gpu: GpuKey,
    pub process: ProcessKey,
    pub correlation: Option<u64>,
    pub submit_ns: Option<u64>,
    /// Where it was captured in a graph, or launched without a call of HIP.
    pub stack: Option<StackId>,
    pub kind: WorkKind,
    /// Whether the filters on kernels, launches and ranges keep it. Other work still keeps its GPU from being idle.
    pub is_chosen: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum WorkKind {
    Kernel(KernelKey),
    Collective(KernelKey),
    /// With its size, or 0 if that is not known.
    Copy(CopyDirection, u64),
    Fill,
}

impl WorkKind {
    pub fn name(self, scan: &Scan) -> String {
        match self {
            Self::Kernel(kernel) | Self::Collective(kernel) => scan.short_name(kernel).to_owned(),
            Self::Copy(direction, 0) => format!("a copy{}", route(direction)),
            Self::Copy(direction, size) => format!("a copy of {}{}", bytes(size as f64), route(direction)),
            Self::Fill => "a fill".to_owned(),
        }
    }
}

pub(super) fn route(direction: CopyDirection) -> &'static str {
    match direction {
        CopyDirection::HostToDevice => " to the GPU",
        CopyDirection::DeviceToHost => " to the host",
        _ => "",
    }
}

/// Processes, and the GPUs that they alone use. Groups have nothing in common, so each is swept by itself.
#[derive(Default)]
pub(super) struct Group<'a> {
    /// The processes that use each GPU, with how many kernels each launched there.
    pub gpus: BTreeMap<GpuKey, BTreeMap<ProcessKey, u64>>,
    processes: BTreeMap<ProcessKey, ProcessWork<'a>>,
}

struct ProcessWork<'a> {
    input: &'a Input,
    dispatches: Vec<&'a SelectedChunk>,
    copies: Vec<&'a Chunk<MemoryCopy>>,
    /// The GPUs that ran its kernels.
    gpus: BTreeSet<GpuKey>,
}

impl<'a> ProcessWork<'a> {
    fn new(scan: &'a Scan, process: ProcessKey) -> Self {
        let input = &scan.inputs()[scan[process].input];
        Self { input, dispatches: Vec::new(), copies: Vec::new(), gpus: BTreeSet::new() }
    }

    /// The GPU whose time a copy takes. Between two GPUs, that is the source, unless the process computes only on the
    /// other.
    fn gpu_of(&self, scan: &Scan, copy: &MemoryCopy) -> Option<GpuKey> {
        let gpu = |agent: Option<AgentId>| self.input.gpus.get(&agent?).copied();
        let ends = || gpu(copy.from).into_iter().chain(gpu(copy.to)).filter(|&gpu| scan[gpu].agent.gpu.is_some());
        let only = self.gpus.first().filter(|_| self.gpus.len() == 1 && copy.direction != CopyDirection::HostToHost);
        let gpu = ends().find(|gpu| self.gpus.contains(gpu)).or(ends().next()).or(only.copied())?;
        (copy.status == Status::Ok && scan.keeps_gpu(gpu)).then_some(gpu)
    }
}

pub(super) fn groups(scan: &Scan) -> Vec<Group<'_>> {
    let mut all = Group::default();
    for chunk in scan.dispatch_chunks() {
        let work = all.processes.entry(chunk.process).or_insert_with(|| ProcessWork::new(scan, chunk.process));
        work.dispatches.push(chunk);
        work.gpus.insert(chunk.gpu);
        *all.gpus.entry(chunk.gpu).or_default().entry(chunk.process).or_default() += chunk.stored(scan).rows() as u64;
    }
    for input in scan.chosen_inputs() {
        for chunk in input.capture.chunks::<MemoryCopy>().iter().filter(|chunk| scan.reaches_window(input, chunk)) {
            let process = input.processes.get(&chunk.source().process).copied();
            let Some(process) = process.filter(|&process| scan.keeps_process(process)) else { continue };
            let work = all.processes.entry(process).or_insert_with(|| ProcessWork::new(scan, process));
            work.copies.push(chunk);
            let copies = input.read(chunk, scan.log()).unwrap_or_default();
            for gpu in copies.iter().filter_map(|copy| work.gpu_of(scan, copy)) {
                all.gpus.entry(gpu).or_default().entry(process).or_default();
            }
        }
    }
    all.split()
}

impl<'a> Group<'a> {
    /// The connected parts of the graph of processes and GPUs.
    fn split(mut self) -> Vec<Self> {
        let mut gpus_of: HashMap<ProcessKey, Vec<GpuKey>> = HashMap::default();
        for (&gpu, processes) in &self.gpus {
            processes.keys().for_each(|&process| gpus_of.entry(process).or_default().push(gpu));
        }
        let mut groups = Vec::new();
        while let Some((&first, _)) = self.gpus.first_key_value() {
            let (mut group, mut pending) = (Self::default(), vec![first]);
            while let Some(gpu) = pending.pop() {
                let Some(processes) = self.gpus.remove(&gpu) else { continue };
                for process in processes.keys() {
                    group.processes.extend(self.processes.remove_entry(process));
                    pending.extend(gpus_of.remove(process).into_iter().flatten());
                }
                group.gpus.insert(gpu, processes);
            }
            groups.push(group);
        }
        groups
    }

    pub fn processes(&self) -> impl Iterator<Item = (ProcessKey, &'a Input)> {
        self.processes.iter().map(|(&process, work)| (process, work.input))
    }

    /// Visits all work in the order of its start, and then of its end.
    pub fn for_each_work(&self, scan: &Scan, visit: impl FnMut(Work)) {
        enum Batch<'a> {
            Dispatches(&'a SelectedChunk),
            Copies(ProcessKey, &'a Chunk<MemoryCopy>),
        }
        let mut batches = Vec::new();
        for (&process, work) in &self.processes {
            let dispatches = work.dispatches.iter().map(|&chunk| (chunk.stored(scan).span(), Batch::Dispatches(chunk)));
            let copies = work.copies.iter().map(|&chunk| (chunk.span(), Batch::Copies(process, chunk)));
            let timed = dispatches.chain(copies).filter_map(|(span, batch)| Some((span?.start_ns, batch)));
            batches.extend(timed.map(|(start_ns, batch)| (work.input.on_axis(start_ns), batch)));
        }
        let load = |batch| match batch {
            Batch::Dispatches(chunk) => read_dispatches(scan, chunk),
            Batch::Copies(process, chunk) => read_copies(scan, process, &self.processes[&process], chunk),
        };
        merge::in_order(batches, load, |work| (work.time.start_ns, work.time.end_ns), visit);
    }
}

/// Cuts an input's times to the chosen window. Times outside it, or that run backwards, give `None`.
fn clipper(scan: &Scan, input: &Input) -> impl Fn(Interval) -> Option<Interval> {
    let window = scan.window(input.run).unwrap_or(Interval::new(0, u64::MAX));
    move |time| {
        let time = input.interval(time);
        let clipped = Interval::new(time.start_ns.max(window.start_ns), time.end_ns.min(window.end_ns));
        (clipped.start_ns < clipped.end_ns || clipped == time && time.start_ns == time.end_ns).then_some(clipped)
    }
}

fn read_dispatches(scan: &Scan, chunk: &SelectedChunk) -> Vec<Work> {
    let (input, process) = (&scan.inputs()[chunk.input], chunk.process);
    scan.progress().advance(chunk.stored(scan).rows());
    let Some(stored) = input.read_as(chunk.stored(scan), scan.log(), Capture::dispatch_columns) else {
        return Vec::new();
    };
    let classify = |launch: &rcap_format::Launch| {
        let kernel = input.kernel(launch.kernel);
        let kind =
            if scan.is_collective(process, kernel) { WorkKind::Collective(kernel) } else { WorkKind::Kernel(kernel) };
        (kind, scan.keeps_kernel(kernel))
    };
    let launches: Vec<(WorkKind, bool)> = stored.launches.iter().map(classify).collect();
    let (clip, picks_ranges) = (clipper(scan, input), !scan.filter().ranges.is_empty());
    let mut work = Vec::with_capacity(stored.count());
    for position in 0..stored.count() {
        let row = stored.row(position);
        let Some(time) = row.time.and_then(&clip) else { continue };
        let (kind, keeps_kernel) = launches[row.launch as usize];
        let is_chosen = keeps_kernel
            && (!picks_ranges || scan.keeps_range(input.range(row.range)))
            && chunk.chosen_launches.as_ref().is_none_or(|chosen| chosen[position]);
        let submit_ns = row.submit_ns.map(|time| input.on_axis(time));
        let (correlation, stack) = (row.correlation, row.node_stack);
        work.push(Work { time, gpu: chunk.gpu, process, correlation, submit_ns, stack, kind, is_chosen });
    }
    work
}

fn read_copies(scan: &Scan, process: ProcessKey, owner: &ProcessWork, chunk: &Chunk<MemoryCopy>) -> Vec<Work> {
    let (input, filter) = (owner.input, scan.filter());
    let (clip, names_kernels) = (clipper(scan, input), !filter.kernels.is_empty() || filter.launches.is_some());
    let work = |copy: &MemoryCopy| {
        Some(Work {
            time: clip(copy.time)?,
            gpu: owner.gpu_of(scan, copy)?,
            process,
            correlation: copy.correlation,
            submit_ns: None,
            stack: copy.node_stack,
            kind: match copy.direction {
                CopyDirection::Fill => WorkKind::Fill,
                direction => WorkKind::Copy(direction, copy.bytes.unwrap_or(0)),
            },
            is_chosen: !names_kernels && scan.keeps_range(input.range(copy.range)),
        })
    };
    input.read(chunk, scan.log()).unwrap_or_default().iter().filter_map(work).collect()
}
