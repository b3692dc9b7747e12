//! A request, checked against this host and planned into passes.

use std::time::Duration;

use anyhow::{Result, ensure};
use hsa_sys::kfd::{self, Node};
use rcap_format::{AgentId, Metadata, Note, ReplayMode, Run};
use rcap_protocol::{GpuPlan, PassMode, Plan, Rank, boot_ns};
use rcap_recorder::{RecorderConfig, code};

use super::pc_sampling::PcPass;
use super::request::{Collection, DispatchCounting, KeptCode, Program, RecordingRequest};
use super::sampling;
use crate::host;
use crate::job::Identity;
use crate::messages::count;
use crate::planning::{CounterRequest, Planned, Target};

/// How long a dispatch may wait for the GPU when counters were asked for.
const HOLD_TIMEOUT: Duration = Duration::from_secs(10);

/// When they were not, a count is not worth a wait that anyone would notice.
const DEFAULT_RUN_HOLD_TIMEOUT: Duration = Duration::from_millis(100);

/// The capture library keeps a dispatch's passes as the bits of one word.
const MAX_KERNEL_REPLAY_PASSES: usize = 64;

/// A recording whose options go together, and whose counters and GPUs exist.
pub struct RecordingConfig {
    pub(super) request: RecordingRequest,
    pub(super) rank: Option<Rank>,
    pub(super) replay: ReplayMode,
    /// Whether this is the default run, which counts a thinning sample of the launches and lets the rest run freely.
    pub(super) thins: bool,
    /// The sampling of program counters, which is the last run.
    pub(super) pc_pass: Option<PcPass>,
    nodes: Vec<Node>,
    planned: Planned,
}

impl RecordingConfig {
    pub(super) fn new(request: RecordingRequest) -> Result<Self> {
        ensure!(!request.program.command().is_empty(), "there is no program to run");
        Self::check(request, kfd::nodes(), None)
    }

    /// A configuration that is only shown, for this host's GPUs or for a typical one of `arch`.
    pub fn for_dry_run(request: RecordingRequest, arch: Option<&str>) -> Result<Self> {
        let nodes = kfd::nodes();
        ensure!(
            arch.is_some() || nodes.iter().any(|node| node.gpu.is_some()),
            "this host has no AMD GPU to plan for; name a model with --arch, such as --arch gfx942"
        );
        Self::check(request, nodes, arch)
    }

    fn check(request: RecordingRequest, nodes: Vec<Node>, arch: Option<&str>) -> Result<Self> {
        let rank = Rank::of_this_process();
        let is_sampling = request.collection.sampling().is_some();
        let mut counters = request.counters.clone();
        let only_samples_pcs = counters.is_empty() && request.pc_sampling.is_some() && !is_sampling;
        let thins = counters.is_empty()
            && !only_samples_pcs
            && request.replay.is_none()
            && request.collection.leaves_launches_open();
        if counters.is_empty() {
            // The library applies the same rule to ranks that the program starts.
            let is_unasked_rank =
                thins && request.ranks.is_empty() && rank.is_some_and(|rank| rank.is_one_of_several());
            counters.sets.push(if is_unasked_rank || only_samples_pcs { "timing" } else { "overview" }.into());
        }
        let mut planned = match arch {
            Some(arch) => counters.plan(&[typical_gpu(arch.to_owned())])?,
            None => plan_for_host(&request, &counters, &nodes)?,
        };
        let replay = request.replay.unwrap_or(if planned.rotates || is_sampling || thins {
            ReplayMode::Rotate
        } else {
            ReplayMode::App
        });

        let is_kernel_replay = replay == ReplayMode::Kernel;
        match &request.collection {
            Collection::Samples(_) => {
                ensure!(!is_kernel_replay, "--sample leaves kernels alone, so it does not go with --replay kernel");
                sampling::adapt_passes(&mut planned);
            }
            Collection::Dispatches(counting) => {
                ensure!(
                    is_kernel_replay || !counting.restore_host_memory,
                    "--restore-host-memory goes with --replay kernel"
                );
            }
        }
        ensure!(
            !is_kernel_replay || planned.pass_count() <= MAX_KERNEL_REPLAY_PASSES,
            "--replay kernel takes up to {MAX_KERNEL_REPLAY_PASSES} passes, and these counters need {}",
            planned.pass_count()
        );
        if (is_sampling || replay != ReplayMode::Rotate) && planned.multiplex_interval.take().is_some() {
            let option = if is_sampling { "--sample".into() } else { format!("--replay {}", replay.name()) };
            planned.warnings.push(format!("the input file's pmc_group_interval has no effect with {option}"));
        }
        if let Some(limits) = request.keep_last {
            ensure!(!limits.time.is_zero(), "--keep-last needs a time above zero, such as 30s");
            ensure!(
                replay != ReplayMode::App || planned.pass_count() <= 1,
                "--keep-last follows one run of the program, and these counters need {} passes; add --replay rotate",
                planned.pass_count()
            );
        }
        let thins = thins && planned.pass_count() > 0;
        let pc_pass = request.pc_sampling.map(|asked| match arch {
            Some(arch) => PcPass::for_arch(asked, arch),
            None => PcPass::for_host(asked, &request, &nodes, &mut planned.warnings),
        });
        let config = Self { pc_pass: pc_pass.transpose()?, request, rank, replay, thins, nodes, planned };
        ensure!(
            config.request.keep_last.is_none() || config.runs() == 1,
            "--keep-last follows one run of the program, and --pc-sample needs a run without counters or snapshots"
        );
        Ok(config)
    }

    pub fn planned(&self) -> &Planned {
        &self.planned
    }

    /// The GPUs on which anything is counted.
    pub(super) fn counted_gpus(&self) -> impl Iterator<Item = &Node> {
        let counted = self.planned.gpus.iter().filter(|(_, gpu)| !gpu.passes.is_empty());
        counted.filter_map(|(target, _)| self.nodes.iter().find(|node| node.number == target.node))
    }

    /// Why the counts of those GPUs may be wrong. Finding out takes a moment, which can pass while the program loads.
    pub fn gpu_warnings(&self) -> impl Iterator<Item = String> {
        self.counted_gpus().flat_map(|node| [host::power_level_warning(node), host::display_warning(node)]).flatten()
    }

    /// How often the program is run.
    pub fn runs(&self) -> usize {
        (self.counting_runs() + usize::from(self.pc_pass.is_some())).max(1)
    }

    /// The runs that count or take snapshots, which come first.
    pub(super) fn counting_runs(&self) -> usize {
        match self.planned.pass_count() {
            0 => matches!(
                self.request.collection,
                Collection::Samples(_) | Collection::Dispatches(DispatchCounting { snapshot_folder: Some(_), .. })
            )
            .into(),
            passes if self.replay == ReplayMode::App => passes,
            _ => 1,
        }
    }

    /// The plan as `--dry-run` shows it.
    pub fn describe(&self) -> String {
        let counting =
            if self.pc_pass.is_none() || self.counting_runs() > 0 { self.planned.describe() } else { String::new() };
        let sampling = self.pc_pass.as_ref().map_or(String::new(), |pass| pass.describe() + "\n");
        format!("{counting}{sampling}{} of the program\n", count(self.runs(), "run"))
    }

    fn hold_timeout(&self, run: usize) -> Duration {
        match &self.request.collection {
            Collection::Dispatches(DispatchCounting { hold_timeout: Some(timeout), .. }) => *timeout,
            Collection::Dispatches(_) if !self.thins && run < self.counting_runs() => HOLD_TIMEOUT,
            _ => DEFAULT_RUN_HOLD_TIMEOUT,
        }
    }

    pub(super) fn recorder_config(&self) -> RecorderConfig {
        let gpus = &self.planned.gpus;
        let counters = gpus.iter().flat_map(|(target, gpu)| {
            gpu.passes.iter().map(|pass| ((target.node, pass.plan.number), pass.counters.clone()))
        });
        let sampled_gpus = match self.request.collection {
            Collection::Samples(_) => {
                gpus.iter().map(|(target, gpu)| (AgentId(target.node), gpu.passes.len())).collect()
            }
            Collection::Dispatches(_) => Vec::new(),
        };
        let mut metadata = Metadata::default();
        metadata.run = Some(self.describe_run());
        metadata.agents = self.nodes.iter().map(|node| (AgentId(node.number), host::agent(node))).collect();
        metadata.definitions = self.planned.definitions.clone();
        metadata.notes = self.planned.warnings.iter().map(Note::warning).collect();
        RecorderConfig {
            metadata,
            counters: counters.collect(),
            sampled_gpus,
            snapshot_folder: self.request.collection.snapshot_folder().map(Into::into),
            keep_last: self.request.keep_last,
        }
    }

    /// There are none if nothing is to be disassembled.
    pub(super) fn code_options(&self) -> Result<Option<code::Options>> {
        let (code, sources) = (self.request.code >= KeptCode::MachineCode, self.request.code >= KeptCode::Sources);
        let is_needed = code || self.request.collection.snapshot_folder().is_some();
        is_needed.then(|| Ok(code::Options { code, sources, rcap: host::own_executable()? })).transpose()
    }

    fn describe_run(&self) -> Run {
        let Self { request, planned, .. } = self;
        let command = match &request.program {
            Program::Users { command, .. } => command.clone(),
            Program::Own { .. } => std::env::args_os().collect(),
        };
        let identity = Identity::new(self.rank, request.run_id.clone());
        let mut run = Run::new(identity.run_id, concat!("rcap ", env!("CARGO_PKG_VERSION")));
        run.launcher = identity.launcher;
        run.host = host::name();
        run.boot_id = host::boot_id();
        run.environment = host::environment();
        run.command = command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
        run.start_ns = Some(boot_ns());
        run.serialised = request.collection.snapshot_folder().is_some();
        run.thinned = self.thins;
        run.collectives = request.collectives.clone();
        run.requested = planned.requested.clone();
        run.replay = (planned.pass_count() > 1).then_some(self.replay);
        run.sample_period_ns = request.collection.sampling().map(|sampling| nanoseconds(sampling.period));
        for (target, gpu) in planned.gpus.iter().filter(|(_, gpu)| !gpu.passes.is_empty()) {
            let names =
                gpu.passes.iter().map(|pass| pass.plan.counters.iter().map(|counter| counter.name.clone()).collect());
            run.plan.entry(target.arch.clone()).or_insert_with(|| names.collect());
        }
        run
    }

    /// What the capture library is to do in one run of the program, which is about to start: one pass, or all.
    pub(super) fn library_plan(&self, run: usize) -> Plan {
        let Self { request, planned, .. } = self;
        let is_in_this_run = |index: usize| self.replay != ReplayMode::App || index == run;
        let gpus = planned.gpus.iter().map(|(target, gpu)| {
            let passes = gpu.passes.iter().enumerate().filter(|&(index, _)| is_in_this_run(index));
            GpuPlan {
                node: target.node,
                passes: passes.map(|(_, pass)| pass.plan.clone()).collect(),
                refusal: gpu.refusal.clone(),
            }
        });
        let begin_ns = boot_ns().saturating_add(nanoseconds(request.delay));
        let mut plan = Plan {
            ranks: request.ranks.clone(),
            collectives: request.collectives.clone(),
            window_ns: (begin_ns, begin_ns.saturating_add(request.duration.map_or(u64::MAX, nanoseconds))),
            starts_paused: request.starts_paused,
            calls: request.calls,
            stacks: request.stacks,
            code: request.code >= KeptCode::MachineCode,
            thins: self.thins,
            // Counts are dropped with their dispatches, and each stretch that is kept needs some.
            recount_ns: request.keep_last.map(|limits| nanoseconds(limits.time / 2)),
            hold_timeout_ns: nanoseconds(self.hold_timeout(run)),
            ..Plan::default()
        };
        if let Collection::Dispatches(counting) = &request.collection {
            plan.filter = counting.filter.clone();
            plan.ranges = counting.ranges.clone();
        }
        if let Some(pass) = self.pc_pass.as_ref().filter(|_| run == self.counting_runs()) {
            return Plan { pc_sampling: pass.plans(), ..plan };
        }
        match &request.collection {
            Collection::Samples(options) => plan.sampling = Some(sampling::plan(options, gpus, planned)),
            Collection::Dispatches(counting) => {
                plan.gpus = gpus.collect();
                plan.multiplex_interval = planned.multiplex_interval;
                plan.snapshots = counting.snapshot_folder.is_some() && run == 0;
                if self.replay == ReplayMode::Kernel && planned.pass_count() > 1 {
                    plan.pass_mode = PassMode::KernelReplay { restore_host_memory: counting.restore_host_memory };
                }
            }
        }
        plan
    }
}

fn nanoseconds(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

fn typical_gpu(arch: String) -> Target {
    Target { node: 0, gpu: None, arch }
}

fn plan_for_host(request: &RecordingRequest, counters: &CounterRequest, nodes: &[Node]) -> Result<Planned> {
    if nodes.iter().all(|node| node.gpu.is_none()) {
        // Names are still checked, so that a typing error shows on the login node too.
        counters.plan(&rcap_expr::Gpu::all_typical().map(|gpu| typical_gpu(gpu.arch)).collect::<Vec<_>>())?;
        let warning =
            format!("no AMD GPU is listed in {}, so nothing can be recorded; `rcap doctor` says more", kfd::NODES);
        return Ok(Planned { warnings: vec![warning], ..Planned::default() });
    }
    host::check_gpu_numbers(nodes, request.gpus.iter().cloned().chain(counters.devices().into_iter().map(host::only)))?;
    let chosen: Vec<_> = nodes.iter().filter(|node| node.gpu.is_some_and(|gpu| request.chooses_gpu(gpu))).collect();
    let targets: Vec<_> =
        chosen.iter().map(|node| Target { node: node.number, gpu: node.gpu, arch: node.arch() }).collect();
    let mut planned = counters.plan(&targets)?;
    for (target, gpu) in &planned.gpus {
        if let Some(cause) = &gpu.refusal {
            planned.warnings.push(format!("GPU {} is only timed: {cause}", target.gpu.unwrap_or_default()));
        }
    }
    Ok(planned)
}
