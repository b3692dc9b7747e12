//! Seeded captures like those of a default run of a training job: every dispatch with its call and stack, steps,
//! copies, collectives, and counters for ever fewer of each kernel's launches.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rcap_expr::Definitions;
use rcap_fixtures::sampled::Gather;
use rcap_format::*;

use crate::counted::{counters_of, counts, on_mi300x};

/// The recorder's own.
const BATCH_ROWS: usize = 1 << 14;

/// A step copies its input, launches this many kernels, each from a line of its own, and waits.
const STEP_LAUNCHES: u64 = 200;

/// Where there are several ranks, each step ends in a collective that they leave after this long.
const STEP_NS: u64 = 2_200_000;

const PROCESS: ProcessId = ProcessId(0);
const GPU: AgentId = AgentId(0);
const THREAD: ThreadId = ThreadId(4001);
const STEP: RangeId = RangeId(0);
const TEXTS: [&str; 5] = ["hipLaunchKernel", "hipMemcpyAsync", "hipDeviceSynchronize", "ncclAllReduce", "model.py"];
const LAUNCH: TextId = TextId(0);
const COPY: TextId = TextId(1);
const WAIT: TextId = TextId(2);
const ALL_REDUCE: TextId = TextId(3);
const FILE: TextId = TextId(4);

#[derive(Clone, Copy)]
pub struct Job {
    /// Of all ranks together.
    pub dispatches: u64,
    pub kernels: u32,
    pub ranks: u32,
}

impl Job {
    /// Writes one capture for each rank.
    pub fn write(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let counters = counters_of(&Definitions::builtin("gfx942").set("overview")?)?;
        for rank in 0..self.ranks {
            let mut writer = Writer::new(File::create(folder.join(format!("{rank}.rcap")))?, Effort::Fast)?;
            let (facts, sites) = self.facts(rank, &counters);
            writer.metadata(&facts)?;
            let mut process = RankWriter::new(*self, rank, writer, sites, &counters);
            (0..self.dispatches / u64::from(self.ranks) / STEP_LAUNCHES).try_for_each(|step| process.step(step))?;
            process.flush()?;
            process.writer.finish(End::default())?;
        }
        Ok(())
    }

    fn facts(&self, rank: u32, counters: &[Counter]) -> (Metadata, Vec<Option<StackId>>) {
        let (mut facts, mut stacks) = (on_mi300x(rank), StackInterner::default());
        facts.run.iter_mut().for_each(|run| run.thinned = true);
        facts.processes.entry(PROCESS).or_default().rank = Some(rank);
        facts.layouts.insert(LayoutId(0), Layout::new(0, counters.to_vec()));
        facts.ranges.insert(STEP, RangePath::new(None, "step"));
        facts.texts.extend((0..).map(TextId).zip(TEXTS.map(String::from)));
        for id in 0..self.kernels {
            let mut kernel = Kernel::new(format!("void model::layer_{id}<float, 256>(float const*, float*, long)"));
            (kernel.vgprs, kernel.sgprs) = (Some(32 + id % 28 * 8), Some(48));
            facts.kernels.insert(KernelId(id), kernel);
        }
        facts.kernels.insert(KernelId(self.kernels), Kernel::new("ncclDevKernel_Generic(ncclDevKernelArgs)"));
        let site = |line| {
            let mut frame = Frame::new(FrameKind::Python, None);
            (frame.file, frame.line) = (Some(FILE), Some(line));
            stacks.intern([frame], &mut facts)
        };
        let sites = (1..=STEP_LAUNCHES as u32).map(site).collect();
        (facts, sites)
    }
}

struct RankWriter<'a> {
    job: Job,
    rank: u32,
    writer: Writer<File>,
    sites: Vec<Option<StackId>>,
    counters: &'a [Counter],
    random: fastrand::Rng,
    host_ns: u64,
    gpu_ns: u64,
    calls: u64,
    dispatches: u64,
    timed: Dispatches,
    counted: Dispatches,
    events: Vec<Event>,
    copies: Vec<MemoryCopy>,
    collectives: Vec<Collective>,
}

impl<'a> RankWriter<'a> {
    fn new(job: Job, rank: u32, writer: Writer<File>, sites: Vec<Option<StackId>>, counters: &'a [Counter]) -> Self {
        let [timed, counted] =
            [None, Some(LayoutId(0))].map(|layout| Dispatches::new(Source::new(PROCESS, GPU, layout)));
        let (random, [host_ns, gpu_ns, calls, dispatches]) = (fastrand::Rng::with_seed(rank.into()), [0; 4]);
        let (events, copies, collectives) = Default::default();
        Self {
            job,
            rank,
            writer,
            sites,
            counters,
            random,
            host_ns,
            gpu_ns,
            calls,
            dispatches,
            timed,
            counted,
            events,
            copies,
            collectives,
        }
    }

    fn call(&mut self, function: TextId, time: Interval, site: u64) -> Option<u64> {
        let mut call = Event::new(EventKind::Call(function), time, THREAD);
        (self.calls, self.host_ns) = (self.calls + 1, time.end_ns);
        (call.correlation, call.stack) = (Some(self.calls), self.sites[site as usize]);
        (call.call.result, call.call.stream) = (Some(0), Some(StreamId(1)));
        call.call.profiler_ns = if self.calls.is_multiple_of(1000) { 1000 } else { 0 };
        self.events.push(call);
        call.correlation
    }

    /// Makes a call after some host code, and returns its id and when its work runs. Most work follows a gap.
    fn submit(&mut self, function: TextId, site: u64) -> (Option<u64>, Interval) {
        let called_ns = self.host_ns + self.random.u64(2000..9000);
        let returned_ns = called_ns + self.random.u64(2000..4000);
        let correlation = self.call(function, Interval::new(called_ns, returned_ns), site);
        let start_ns = self.gpu_ns.max(returned_ns + self.random.u64(1000..3000));
        self.gpu_ns = start_ns + self.random.u64(2000..9000);
        (correlation, Interval::new(start_ns, self.gpu_ns))
    }

    fn dispatch(&mut self, kernel: u32, correlation: Option<u64>, time: Interval, is_counted: bool) {
        self.dispatches += 1;
        let mut row = Dispatch::new(DispatchId(self.dispatches), Some(time));
        (row.correlation, row.thread, row.range) = (correlation, Some(THREAD), Some(STEP));
        (row.queue, row.stream, row.submit_ns) = (Some(QueueId(1)), Some(StreamId(1)), Some(self.host_ns - 500));
        let mut launch = Launch::new(KernelId(kernel), [4096 << (kernel % 8), 1, 1], [256, 1, 1]);
        (launch.lds_bytes, launch.scratch_bytes) = (Some(1024), Some(0));
        if is_counted { &mut self.counted } else { &mut self.timed }.push(launch, row);
    }

    fn step(&mut self, step: u64) -> Result<()> {
        let (began_ns, kernels) = (self.host_ns, u64::from(self.job.kernels));
        let (correlation, time) = self.submit(COPY, 0);
        let mut copy = MemoryCopy::new(CopyDirection::HostToDevice, time, Some(1 << 16));
        (copy.to, copy.correlation) = (Some(GPU), correlation);
        self.copies.push(copy);
        for site in 0..STEP_LAUNCHES - u64::from(self.job.ranks > 1) {
            let (launch, (correlation, time)) = (step * STEP_LAUNCHES + site, self.submit(LAUNCH, site));
            // A budget for all ranks keeps the counted launches as rare in each job.
            let is_counted = self.rank == 0 && launch % kernels < STEP_LAUNCHES && (launch / kernels).is_power_of_two();
            self.dispatch((launch % kernels) as u32, correlation, time, is_counted);
        }
        if self.job.ranks > 1 {
            let (correlation, time) = self.submit(ALL_REDUCE, 0);
            self.gpu_ns = self.gpu_ns.max((step + 1) * STEP_NS);
            self.dispatch(self.job.kernels, correlation, Interval::new(time.start_ns, self.gpu_ns), false);
            let mut call = Collective::new(CollectiveOperation::AllReduce, Interval::new(self.host_ns, self.host_ns));
            (call.communicator, call.sequence, call.bytes) = (Some(1), Some(step), Some(1 << 20));
            (call.rank, call.size, call.correlation) = (Some(self.rank), Some(self.job.ranks), correlation);
            self.collectives.push(call);
        }
        self.call(WAIT, Interval::new(self.host_ns, self.gpu_ns + 5000), 0);
        self.events.push(Event::new(EventKind::Range(STEP), Interval::new(began_ns, self.host_ns), THREAD));
        if self.events.len() + STEP_LAUNCHES as usize > BATCH_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let values = self.counters.iter().map(|counter| counts(counter, &self.counted, &mut self.random));
        self.writer.dispatches(&self.counted, &values.collect::<Vec<_>>())?;
        self.writer.dispatches(&self.timed, &[])?;
        [&mut self.counted, &mut self.timed].into_iter().for_each(Dispatches::clear);
        let source = Source::of_process(PROCESS);
        self.writer.write(source, &std::mem::take(&mut self.events))?;
        self.writer.write(source, &std::mem::take(&mut self.copies))?;
        Ok(self.writer.write(source, &std::mem::take(&mut self.collectives))?)
    }
}

/// A capture of one kernel with its code and about so many PC samples.
pub fn write_pc_samples(samples: usize, path: &Path) -> Result<()> {
    let mut recording = Gather::default().recording();
    let (source, few) = recording.pc_samples.remove(0);
    let batch: Vec<PcSample> = few.into_iter().cycle().take(BATCH_ROWS).collect();
    let mut writer = Writer::new(File::create(path)?, Effort::Fast)?;
    writer.metadata(&recording.facts)?;
    recording.batches.iter().try_for_each(|(batch, values)| writer.dispatches(batch, values))?;
    recording.attachments.iter().try_for_each(|content| writer.attach(content).map(drop))?;
    (0..samples / BATCH_ROWS).try_for_each(|_| writer.write(source, &batch))?;
    writer.finish(End::default())?;
    Ok(())
}
