//! `rcap run`: records a program of the user's.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hsa_sys::device::{PcMethod, PcSettings};
use rcap_collectives::Collectives;
use rcap_format::ReplayMode;
use rcap_protocol::Filter;
use rcap_protocol::stacks::{StackMode, StackPlan};
use rcap_recorder::Limits;

use crate::messages;
use crate::options::{CounterArgs, parse_duration, parse_numbers, parse_period, parse_size};
use crate::planning::parse_pattern;
use crate::recording::{
    self, Collection, DispatchCounting, KeptCode, PcSampling, Program, RecordingConfig, RecordingRequest, Sampling,
};

const DEFAULT_KEEP_SIZE: usize = 256 << 20;

/// An MI300A has been seen to fail at 2^11 cycles, and at 2^16 an MI300X takes ten million samples a second.
const PC_INTERVAL_CYCLES: RangeInclusive<u64> = 1 << 16..=1 << 31;
const PC_INTERVAL_MICROSECONDS: RangeInclusive<u64> = 1..=1_000_000;

const EXAMPLES: &str = "\
With no -m, --set or -i, kernels run freely, all are timed, and a thinning sample of each kernel's launches is counted
with the `overview` set. A process that is one of several ranks is only timed. `--set overview` counts every launch.

Examples:
  rcap run ./app --its-own-option
  rcap run -m l2_hit_pct,SQ_WAVES --kernel gemm --launches 3-5 ./app
  rcap run --set full --replay rotate --delay 30s --duration 5s python serve.py
  rcap run --set timing --keep-last 30s python serve.py
  rcap run --pc-sample --source --kernel gemm ./app
  srun rcap run -o job%j/rank%r.rcap ./app

The exit status is the program's (128 + n after signal n), or 125 if rcap fails before the launch, 126 if the program
cannot be run, and 127 if it is not found.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture to write: %h host, %p pid, %r rank, %j job [default: PROGRAM-DATE-TIME.rcap]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    force: bool,
    /// Print the pass plan and stop
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: plan for this architecture, such as gfx942, in place of this host's GPUs
    #[arg(long, requires = "dry_run")]
    arch: Option<String>,
    /// How to collect counters that need several passes [default: app]
    #[arg(long, value_name = "MODE")]
    replay: Option<Replay>,
    /// With --replay kernel: also restore pinned and managed host memory. Safe only if no other thread is writing to it
    #[arg(long)]
    restore_host_memory: bool,
    /// Save each chosen dispatch, with its code and memory, in this folder for `rcap replay`
    #[arg(long, value_name = "DIR")]
    snapshot: Option<PathBuf>,
    /// Let a dispatch run, uncounted, once it has waited this long for the GPU [default: 10s, or 100ms with no counters named]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    hold_timeout: Option<Duration>,
    /// Start recording this long after the launch
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Record for this long; the program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Record nothing until `rcap start`, or until the program calls roctxProfilerResume
    #[arg(long)]
    paused: bool,
    /// Keep only this much of the latest work, in memory; it is written by `rcap dump` and when the program ends
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    keep_last: Option<Duration>,
    /// With --keep-last: the most memory for what is kept [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "keep_last")]
    keep_size: Option<usize>,
    /// The run's id, to be the same for all ranks of one job and for no other [default: from the launcher's variables]
    #[arg(long, value_name = "ID", value_parser = parse_run_id)]
    run_id: Option<String>,
    /// Do not record the calls of HIP and RCCL
    #[arg(long)]
    no_calls: bool,
    /// Do not set LD_PRELOAD. roctx ranges are then lost if they come from rocprofiler-sdk or begin before HSA starts
    #[arg(long)]
    no_preload: bool,
    /// Keep the launched kernels' machine code and its source lines, for `ranalyze source`
    #[arg(long)]
    code: bool,
    /// Keep their source files too; each one that is copied is named
    #[arg(long)]
    source: bool,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    counters: CounterArgs,
    #[command(flatten)]
    choice: DispatchArgs,
    #[command(flatten)]
    sampling: SampleArgs,
    #[command(flatten)]
    pc_sampling: PcArgs,
    /// The program and its arguments
    #[arg(
        value_name = "PROGRAM",
        trailing_var_arg = true,
        required_unless_present = "dry_run",
        help_heading = "Arguments"
    )]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
struct StackArgs {
    /// The frames to record for each call [default: python, and native where there is no Python]
    #[arg(long, value_name = "KIND", conflicts_with = "no_calls")]
    stacks: Option<Frames>,
    /// Record the shapes of the tensors that PyTorch's operators are given
    #[arg(long, conflicts_with = "no_calls")]
    shapes: bool,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Frames {
    /// No stacks
    None,
    /// Python's frames and PyTorch's operators
    Python,
    /// The frames of compiled code
    Native,
    /// Python's frames and PyTorch's operators, and the native frames within those
    All,
}

impl StackArgs {
    fn plan(&self) -> Result<StackPlan> {
        let mode = self.stacks.map_or(StackMode::PythonOrNative, |frames| match frames {
            Frames::None => StackMode::None,
            Frames::Python => StackMode::Python,
            Frames::Native => StackMode::Native,
            Frames::All => StackMode::All,
        });
        ensure!(mode.has_python() || !self.shapes, "--shapes is of operators, which go with --stacks python or all");
        Ok(StackPlan { mode, shapes: self.shapes })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which dispatches to count or sample (all are timed)")]
struct DispatchArgs {
    /// Count kernels whose demangled name or symbol matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    kernel: Vec<String>,
    /// Do not count kernels whose demangled name or symbol matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    exclude_kernel: Vec<String>,
    /// Count these launches of each kernel, from 1, such as 2-3,7 or 10-
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_launches)]
    launches: Vec<RangeInclusive<u64>>,
    /// Count only within roctx ranges of this name
    #[arg(long, value_name = "NAME")]
    range: Vec<String>,
    /// Count only on these GPUs, numbered as `rcap agents` shows them
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_numbers)]
    gpu: Vec<RangeInclusive<u64>>,
    /// Count only in these ranks, such as 0-7,64
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_numbers)]
    rank: Vec<RangeInclusive<u64>>,
    /// Treat kernels with this identifier as collectives, which are never held back or counted
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Collectives::parse_name)]
    collective: Vec<String>,
    /// Treat kernels with this identifier as ordinary ones, whatever else they match
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Collectives::parse_name)]
    not_collective: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Counters over time")]
struct SampleArgs {
    /// Read the whole GPU's counters this often, such as 10ms, in place of counting each dispatch
    #[arg(
        long = "sample",
        id = "sample",
        value_name = "PERIOD",
        value_parser = parse_period,
        conflicts_with_all = ["kernel", "exclude_kernel", "launches", "range"]
    )]
    period: Option<Duration>,
    /// Also take a sample at each roctx mark and range boundary, tagged with its name
    #[arg(long, requires = "sample")]
    sample_marks: bool,
    /// Do not read engine clock, power and temperature through amd-smi
    #[arg(long)]
    no_sensors: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which line")]
struct PcArgs {
    /// Sample the waves' program counters, for `ranalyze source`, and store the code. With counters, this takes one more run
    #[arg(long)]
    pc_sample: bool,
    /// How to sample [default: stochastic where the GPU has it]
    #[arg(long, value_name = "METHOD", requires = "pc_sample")]
    pc_method: Option<Method>,
    /// How often: a power of two of cycles for stochastic sampling, or a time for host traps [default: 1048576, or 1ms]
    #[arg(long, value_name = "CYCLES|TIME", value_parser = parse_pc_interval, requires = "pc_sample")]
    pc_interval: Option<PcSettings>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Method {
    /// The hardware picks waves, and tells their exact addresses and why they stall
    Stochastic,
    /// The driver interrupts waves; addresses can be an instruction or two late
    #[value(alias = "host_trap")]
    HostTrap,
}

impl PcArgs {
    fn request(&self) -> Result<Option<PcSampling>> {
        let named = self.pc_method.map(|method| match method {
            Method::Stochastic => PcMethod::Stochastic,
            Method::HostTrap => PcMethod::HostTrap,
        });
        let implied = self.pc_interval.map(|settings| settings.method);
        match (named, implied) {
            (Some(PcMethod::HostTrap), Some(PcMethod::Stochastic)) => {
                bail!("the --pc-interval of host traps is a time with its unit, such as 500us")
            }
            (Some(PcMethod::Stochastic), Some(PcMethod::HostTrap)) => {
                bail!("the --pc-interval of stochastic sampling is a number of cycles, such as 1048576")
            }
            _ => {}
        }
        let interval = self.pc_interval.map(|settings| settings.interval);
        Ok(self.pc_sample.then_some(PcSampling { method: named.or(implied), interval }))
    }
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Replay {
    /// Application replay: run the program once per pass
    App,
    /// Kernel replay: run each chosen dispatch once per pass, and restore memory in between
    Kernel,
    /// Counter multiplexing: successive launches of each kernel collect successive passes
    Rotate,
}

/// Returns the exit status.
pub fn run(args: Args) -> Result<u8> {
    if args.dry_run {
        let arch = args.arch.clone();
        let config = RecordingConfig::for_dry_run(args.into_request()?, arch.as_deref())?;
        config.planned().warnings.iter().for_each(messages::warn);
        config.gpu_warnings().for_each(messages::warn);
        messages::print(config.describe())?;
        return Ok(0);
    }
    Ok(recording::record(args.into_request()?)?.exit())
}

impl Args {
    fn into_request(self) -> Result<RecordingRequest> {
        let collection = match self.sampling.period {
            Some(period) => {
                ensure!(self.snapshot.is_none(), "--sample leaves kernels alone, so it does not go with --snapshot");
                ensure!(!self.restore_host_memory, "--restore-host-memory goes with --replay kernel");
                Collection::Samples(Sampling { period, at_marks: self.sampling.sample_marks })
            }
            None => Collection::Dispatches(DispatchCounting {
                filter: Filter {
                    include: self.choice.kernel,
                    exclude: self.choice.exclude_kernel,
                    launches: self.choice.launches,
                },
                ranges: self.choice.range,
                hold_timeout: self.hold_timeout,
                restore_host_memory: self.restore_host_memory,
                snapshot_folder: self.snapshot,
            }),
        };
        let replay = self.replay.map(|replay| match replay {
            Replay::App => ReplayMode::App,
            Replay::Kernel => ReplayMode::Kernel,
            Replay::Rotate => ReplayMode::Rotate,
        });
        Ok(RecordingRequest {
            program: Program::Users { command: self.command, preload: !self.no_preload },
            counters: self.counters.request(),
            collection,
            pc_sampling: self.pc_sampling.request()?,
            replay,
            gpus: self.choice.gpu,
            ranks: self.choice.rank,
            collectives: Collectives::changes(&self.choice.collective, &self.choice.not_collective),
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            starts_paused: self.paused,
            keep_last: self.keep_last.map(|time| Limits { time, bytes: self.keep_size.unwrap_or(DEFAULT_KEEP_SIZE) }),
            run_id: self.run_id,
            calls: !self.no_calls,
            stacks: if self.no_calls { StackPlan::default() } else { self.stacks.plan()? },
            code: match (self.source, self.code || self.pc_sampling.pc_sample) {
                (true, _) => KeptCode::Sources,
                (false, true) => KeptCode::MachineCode,
                (false, false) => KeptCode::Resources,
            },
            sensors: !self.sampling.no_sensors,
            output: self.output,
            force: self.force,
        })
    }
}

fn parse_launches(text: &str) -> Result<RangeInclusive<u64>> {
    let range = parse_numbers(text)?;
    ensure!(*range.start() > 0, "launches are numbered from 1");
    Ok(range)
}

fn parse_pc_interval(text: &str) -> Result<PcSettings> {
    if let Ok(cycles) = text.trim().parse::<u64>() {
        ensure!(
            cycles.is_power_of_two() && PC_INTERVAL_CYCLES.contains(&cycles),
            "a number of cycles is a power of two from {} to {}; for host traps, give a time such as 500us",
            PC_INTERVAL_CYCLES.start(),
            PC_INTERVAL_CYCLES.end()
        );
        return Ok(PcSettings { method: PcMethod::Stochastic, interval: cycles });
    }
    let time =
        humantime::parse_duration(text).ok().context("expected cycles, such as 1048576, or a time, such as 500us")?;
    let microseconds = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
    ensure!(
        PC_INTERVAL_MICROSECONDS.contains(&microseconds) && time.subsec_nanos().is_multiple_of(1000),
        "a time is a whole number of microseconds, from 1us to 1s"
    );
    Ok(PcSettings { method: PcMethod::HostTrap, interval: microseconds })
}

fn parse_run_id(text: &str) -> Result<String> {
    // An export has the id, escaped, in the name of a folder.
    const MAX_LEN: usize = 64;
    ensure!(!text.trim().is_empty(), "the id is empty");
    ensure!(text.len() <= MAX_LEN && !text.contains(char::is_control), "an id is one line of up to {MAX_LEN} bytes");
    Ok(text.to_owned())
}
