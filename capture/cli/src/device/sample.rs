//! `rcap sample`: device-wide counters with no program. It records a child of its own that only keeps the runtime up.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hsa_sys::device::{DEVICE, Driver};
use hsa_sys::{Hsa, kfd};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::messages::say;
use crate::options::{CounterArgs, RuntimeArgs, parse_duration, parse_numbers, parse_period};
use crate::recording::{self, Collection, KeptCode, Program, RecordingRequest, Sampling};
use crate::{host, signals};

const EXAMPLES: &str = "\
With no -m, --set or -i, the `overview` set is collected. Counting the waves of other processes takes the driver's
profiler lock, and so root or CAP_PERFMON.

Examples:
  rcap sample -m GPU_UTIL,SQ_WAVES_sum --period 10ms --duration 5s -o busy.rcap
  ranalyze table busy.rcap --by sample";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How often to read the counters
    #[arg(long, default_value = "10ms", value_parser = parse_period)]
    period: Duration,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// The capture to write: %h host, %p pid, %r rank, %j job [default: rcap-DATE-TIME.rcap]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    force: bool,
    /// Only these GPUs, numbered as `rcap agents` shows them
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_numbers)]
    gpu: Vec<RangeInclusive<u64>>,
    /// Do not read engine clock, power and temperature through amd-smi
    #[arg(long)]
    no_sensors: bool,
    #[command(flatten)]
    runtime: RuntimeArgs,
    #[command(flatten)]
    counters: CounterArgs,
}

#[derive(clap::Args)]
pub struct IdleArgs {
    runtime: PathBuf,
    milliseconds: Option<u64>,
}

pub fn run(args: &Args) -> Result<u8> {
    let has_gpus = kfd::nodes().iter().any(|node| node.gpu.is_some());
    ensure!(has_gpus, "this host has no AMD GPU to sample; `rcap doctor` says more");
    Driver::open().with_context(|| format!("cannot open {DEVICE} (`rcap doctor` says more)"))?;

    let mut command = vec![host::own_executable()?.into(), "idle".into(), args.runtime.choose()?.file.into()];
    // The child ends the run, so that the time is counted from the start of the counters.
    command.extend(args.duration.map(|time| time.as_millis().min(u32::MAX as u128 * 1000).to_string().into()));
    let request = RecordingRequest {
        pc_sampling: None,
        program: Program::Own { command },
        counters: args.counters.request(),
        collection: Collection::Samples(Sampling { period: args.period, at_marks: false }),
        replay: None,
        gpus: args.gpu.clone(),
        ranks: Vec::new(),
        collectives: Vec::new(),
        delay: Duration::ZERO,
        duration: None,
        starts_paused: false,
        keep_last: None,
        run_id: None,
        calls: false,
        stacks: Default::default(),
        code: KeptCode::Resources,
        sensors: !args.no_sensors,
        output: args.output.clone(),
        force: args.force,
    };
    let recorded = recording::record(request)?;
    let status = recorded.exit();
    Ok(if recorded.has_samples { status } else { crate::FAILED })
}

/// The child: keeps the runtime up until the time is over or it is asked to stop. Its exit takes the last sample.
pub fn idle(args: &IdleArgs) -> Result<u8> {
    signals::block();
    set_parent_process_death_signal(Some(Signal::TERM))?;
    Hsa::start(&args.runtime).context("the GPUs cannot be used (`rcap doctor` says more)")?;
    if args.milliseconds.is_none() {
        say("sampling until Ctrl-C");
    }
    let (started, limit) = (Instant::now(), Duration::from_millis(args.milliseconds.unwrap_or(u32::MAX as u64 * 1000)));
    // Being stopped and continued ends the wait too, with no signal.
    while limit.checked_sub(started.elapsed()).is_some_and(|left| signals::take(&signals::ENDINGS, left).is_none()) {}
    Ok(0)
}
