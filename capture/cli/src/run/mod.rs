//! `rcap run`: check everything, plan the passes, then run the program as often as they need.

mod args;
mod keeper;
mod launch;
mod output;
pub mod signals;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hsa_sys::kfd::{self, Node};
use rcap_format::{AgentId, Metadata, Note, Run};
use rcap_protocol::{Filter, GpuPlan, Plan, Rank, Turns, boot_ns};
use rcap_recorder::snapshots;
use rustix::fs::{FileType, SeekFrom};

pub use args::{Args, Replay, parse_duration, parse_numbers};
pub use launch::NotStarted;

use crate::host;
use crate::messages::{self, count, say};
use crate::planning::{Planned, Target};
use crate::recorder::Recorder;
use launch::Launcher;
use output::Output;

const DEFAULT_HOLD_TIMEOUT: Duration = Duration::from_secs(10);

/// Programs that start several ranks.
const JOB_LAUNCHERS: [&str; 6] = ["mpirun", "mpiexec", "orterun", "prterun", "srun", "torchrun"];

/// Returns the exit status.
pub fn run(args: &Args) -> Result<u8> {
    let (nodes, rank) = (kfd::nodes(), Rank::of_this_process());
    let mut planned = plan(args, &nodes, rank)?;
    args.sampling.amend(&mut planned);
    let replay =
        args.replay.unwrap_or(if planned.rotates || args.sampling.is_on() { Replay::Rotate } else { Replay::App });
    let runs = if replay == Replay::App { planned.pass_count().max(1) } else { 1 };
    if args.sampling.is_on() {
        ensure!(
            args.snapshot.is_none() && replay != Replay::Kernel,
            "--sample leaves kernels alone, so it goes with neither --snapshot nor --replay kernel"
        );
    }
    ensure!(
        replay != Replay::Kernel || planned.pass_count() <= 64,
        "--replay kernel takes up to 64 passes, and these counters need {}",
        planned.pass_count()
    );
    ensure!(replay == Replay::Kernel || !args.restore_host_memory, "--restore-host-memory goes with --replay kernel");
    if args.dry_run {
        planned.warnings.iter().for_each(messages::warn);
        messages::print(format!("{}{} of the program\n", planned.describe(), count(runs, "run")))?;
        return Ok(0);
    }
    let input_position = if runs > 1 { check_rerun(rank, runs)? } else { None };

    args.snapshot.as_deref().map(snapshots::prepare_folder).transpose()?;
    let mut launcher = Launcher::new(!args.no_preload)?;
    let (mut output, file) = Output::create(args.output.as_deref(), &args.command[0], rank, args.force)?;
    let facts = opening_facts(args, &nodes, rank, &planned, replay);
    let mut recorder = Recorder::new(file, &output.path, facts, &planned, args)?;
    announce(args, &planned, replay, runs);

    let mut status = ExitStatus::default();
    for index in 0..runs {
        if runs > 1 {
            say(format_args!("pass {} of {runs}", index + 1));
            input_position.map(|position| rustix::fs::seek(std::io::stdin(), SeekFrom::Start(position)));
        }
        let mut plan = library_plan(args, &planned, replay, index);
        args.sampling.adapt(&mut plan, &planned);
        let started = recorder.begin_run(index as u32, &mut plan).and_then(|()| launcher.start(&args.command, &plan));
        let running = match started {
            Ok(running) => running,
            Err(error) if index == 0 => return Err(error),
            Err(error) => {
                recorder.warn(format!("{error:#}; the first {} kept", count(index, "pass")));
                status = ExitStatus::from_raw(
                    i32::from(error.downcast_ref().map_or(crate::FAILED, NotStarted::status)) << 8,
                );
                break;
            }
        };
        output.keep();
        status = launcher.follow(running, &mut recorder)?;
        recorder.end_run();
        if index + 1 < runs {
            let interruption = launcher.interruption();
            if let Some(signal) = interruption.filter(|_| status.success()) {
                status = ExitStatus::from_raw(signal);
            }
            if !status.success() || recorder.has_failed() {
                let (cause, pass) =
                    (if recorder.has_failed() { "a failed write".into() } else { status.to_string() }, index + 1);
                recorder.warn(format!(
                    "pass {pass} of {runs} ended with {cause}, so the rest were not run; what was recorded is kept"
                ));
                break;
            }
        }
    }
    recorder.finish(status, &output.path);
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8)
}

fn program_name(args: &Args) -> &str {
    args.command.first().and_then(|program| Path::new(program).file_stem()?.to_str()).unwrap_or_default()
}

fn has_several_ranks(args: &Args, rank: Option<Rank>) -> bool {
    rank.is_some_and(|rank| rank.is_one_of_several()) || JOB_LAUNCHERS.contains(&program_name(args))
}

fn plan(args: &Args, nodes: &[Node], rank: Option<Rank>) -> Result<Planned> {
    let mut counters = args.counters.clone();
    if counters.is_empty() {
        counters
            .set
            .push(if has_several_ranks(args, rank) && !args.sampling.is_on() { "timing" } else { "overview" }.into());
    }
    let model = |arch: String| Target { node: 0, gpu: None, arch };
    if let Some(arch) = &args.arch {
        return counters.plan(&[model(arch.clone())]);
    }
    let gpus: Vec<_> = nodes.iter().filter(|node| node.gpu.is_some()).collect();
    if gpus.is_empty() {
        ensure!(!args.dry_run, "this host has no AMD GPU to plan for; name a model with --arch, such as --arch gfx942");
        // Names are still checked, so that a typing error shows on the login node too.
        counters.plan(&rcap_expr::Gpu::all_typical().map(|gpu| model(gpu.arch)).collect::<Vec<_>>())?;
        let warning =
            format!("no AMD GPU is listed in {}, so nothing can be recorded; `rcap doctor` says more", kfd::NODES);
        return Ok(Planned { warnings: vec![warning], ..Planned::default() });
    }

    let places: Vec<u64> = gpus.iter().filter_map(|node| node.gpu.map(u64::from)).collect();
    let devices = counters.devices().into_iter().map(|gpu| u64::from(gpu)..=gpu.into());
    if let Some(absent) =
        args.choice.gpu.iter().cloned().chain(devices).find(|range| !places.iter().any(|gpu| range.contains(gpu)))
    {
        bail!("there is no GPU {}; this host has {places:?}", absent.start());
    }
    let is_chosen =
        |gpu: u32| args.choice.gpu.is_empty() || args.choice.gpu.iter().any(|range| range.contains(&gpu.into()));
    let chosen: Vec<_> = gpus.into_iter().filter(|node| node.gpu.is_some_and(is_chosen)).collect();
    let targets: Vec<_> =
        chosen.iter().map(|node| Target { node: node.number, gpu: node.gpu, arch: node.arch() }).collect();
    let mut planned = counters.plan(&targets)?;
    for (node, (target, gpu)) in chosen.iter().zip(&planned.gpus) {
        let refusal =
            gpu.refusal.as_ref().map(|cause| format!("GPU {} is only timed: {cause}", target.gpu.unwrap_or_default()));
        planned.warnings.extend(refusal.or_else(|| host::power_level_warning(node).filter(|_| !gpu.passes.is_empty())));
    }
    Ok(planned)
}

/// Checks that the program can be run again, and returns where its input begins if that is a file.
fn check_rerun(rank: Option<Rank>, runs: usize) -> Result<Option<u64>> {
    let advice =
        format!("these counters need {runs} passes; take them in one run with --replay rotate or --replay kernel");
    ensure!(
        !rank.is_some_and(|rank| rank.is_one_of_several()),
        "one rank of a job cannot be run again by itself, and {advice}"
    );
    match rustix::fs::fstat(std::io::stdin()).map(|input| FileType::from_raw_mode(input.st_mode)) {
        Ok(FileType::Fifo | FileType::Socket) => {
            bail!(
                "standard input is a pipe, which cannot be read again, and {advice}, or redirect it from a file or /dev/null"
            )
        }
        Ok(FileType::RegularFile) => Ok(rustix::fs::tell(std::io::stdin()).ok()),
        _ => Ok(None),
    }
}

fn announce(args: &Args, planned: &Planned, replay: Replay, runs: usize) {
    if program_name(args) == "srun" {
        let rest: Vec<_> = args.command[1..].iter().map(|argument| argument.to_string_lossy()).collect();
        messages::warn(format_args!(
            "srun starts its tasks elsewhere, out of this rcap's reach; put rcap after srun's own options in `srun {}`, as in `srun rcap run ./app`",
            rest.join(" ")
        ));
    }
    let choice = &args.choice;
    if args.snapshot.is_some() && choice.kernel.is_empty() && choice.launches.is_empty() && choice.range.is_empty() {
        messages::warn(
            "every dispatch will be saved with all the program's GPU memory; choose with --kernel and --launches",
        );
    }
    let (passes, serialised) =
        (count(planned.pass_count(), "pass"), "counted kernels run one at a time, so the timeline is serialised");
    match planned.pass_count() {
        _ if args.sampling.is_on() => args.sampling.announce(planned),
        0 => {}
        1 => say(format_args!("counting in {passes}; {serialised}")),
        _ if runs > 1 => say(format_args!("counting in {passes}, so the program will run {runs} times; {serialised}")),
        _ => say(format_args!("counting in {passes}, in one run (--replay {}); {serialised}", replay.name())),
    }
}

fn opening_facts(args: &Args, nodes: &[Node], rank: Option<Rank>, planned: &Planned, replay: Replay) -> Metadata {
    let mut run = Run::default();
    (run.id, run.tool) = (host::run_id(rank), concat!("rcap ", env!("CARGO_PKG_VERSION")).into());
    (run.host, run.boot_id, run.environment) = (host::name(), host::boot_id(), host::environment());
    run.command = args.command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    run.start_ns = Some(boot_ns());
    run.serialised = args.snapshot.is_some();
    run.requested = planned.requested.clone();
    run.replay = (planned.pass_count() > 1).then_some(match replay {
        Replay::App => rcap_format::ReplayMode::App,
        Replay::Kernel => rcap_format::ReplayMode::Kernel,
        Replay::Rotate => rcap_format::ReplayMode::Rotate,
    });
    for (target, gpu) in planned.gpus.iter().filter(|(_, gpu)| !gpu.passes.is_empty()) {
        let names =
            gpu.passes.iter().map(|pass| pass.plan.counters.iter().map(|counter| counter.name.clone()).collect());
        run.plan.entry(target.arch.clone()).or_insert_with(|| names.collect());
    }
    args.sampling.describe(&mut run);

    let mut facts = Metadata::default();
    facts.run = Some(run);
    facts.agents = nodes.iter().map(|node| (AgentId(node.number), host::agent(node))).collect();
    facts.definitions = planned.definitions.clone();
    facts.notes = planned.warnings.iter().map(Note::warning).collect();
    facts
}

/// What the library is to do in one run: take one pass, or all.
fn library_plan(args: &Args, planned: &Planned, replay: Replay, run: usize) -> Plan {
    let only_pass = (replay == Replay::App).then_some(run);
    let repeats = replay == Replay::Kernel && planned.pass_count() > 1;
    let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
    let gpus = planned.gpus.iter().map(|(target, gpu)| {
        let passes = gpu.passes.iter().enumerate().filter(|(index, _)| only_pass.is_none_or(|only| only == *index));
        GpuPlan {
            node: target.node,
            passes: passes.map(|(_, pass)| pass.plan.clone()).collect(),
            refusal: gpu.refusal.clone(),
        }
    });
    let choice = args.choice.clone();
    let begin_ns = boot_ns().saturating_add(args.delay.map_or(0, nanoseconds));
    Plan {
        gpus: gpus.collect(),
        filter: Filter { include: choice.kernel, exclude: choice.exclude_kernel, launches: choice.launches },
        ranges: choice.range,
        ranks: choice.rank,
        window_ns: (begin_ns, begin_ns.saturating_add(args.duration.map_or(u64::MAX, nanoseconds))),
        hold_timeout_ns: nanoseconds(args.hold_timeout.unwrap_or(DEFAULT_HOLD_TIMEOUT)),
        turns: if repeats { Turns::Repeat { restore_host_memory: args.restore_host_memory } } else { Turns::Rotate },
        snapshots: args.snapshot.is_some() && run == 0,
        ..Plan::default()
    }
}
