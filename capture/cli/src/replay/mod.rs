//! `rcap replay`: checks a snapshot, and has a fresh process run it, under `rcap run` if counters are wanted.

mod addresses;
mod player;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hsa_sys::kfd;
use rcap_format::ReplayMode;
use rcap_format::snapshot::Snapshot;
use rcap_protocol::Filter;
use rcap_recorder::snapshots::EXTENSION;

pub use player::{HereArgs, here};

use crate::host;
use crate::options::{CounterArgs, RuntimeArgs, parse_duration};
use crate::recording::{self, Collection, DispatchCounting, KeptCode, Program, RecordingRequest};
use crate::rocm::Runtime;

const EXAMPLES: &str = "\
Examples:
  rcap run --snapshot saved --kernel gemm --launches 3 ./app
  rcap replay saved --repeat 100
  rcap replay saved --set full -o gemm.rcap

The exit status is 0 if the output matches the saved one byte for byte, 1 if it does not, and 125 if the snapshot cannot
be replayed.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A snapshot, or a folder of them
    snapshot: PathBuf,
    /// Run the dispatch this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    repeat: u32,
    /// Replay on this GPU [default: the first of the snapshot's architecture]
    #[arg(long, value_name = "N")]
    gpu: Option<u32>,
    /// Give up on a kernel that runs this long [default: a minute more than 100 times its saved duration]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The capture to write [default: SNAPSHOT-DATE-TIME.rcap if counters are asked for, and none otherwise]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    runtime: RuntimeArgs,
    #[command(flatten)]
    counters: CounterArgs,
}

/// Returns the exit status.
pub fn replay(args: &Args) -> Result<u8> {
    let paths = find(&args.snapshot)?;
    let records = args.output.is_some() || !args.counters.request().is_empty();
    if records && paths.len() > 1 {
        bail!(
            "{} holds {} snapshots; to record, name one, such as {}",
            args.snapshot.display(),
            paths.len(),
            paths[0].display()
        );
    }
    // Chosen once, and only after a snapshot has been found to be sound and to fit a GPU.
    let mut runtime = None;
    let mut worst = 0;
    for path in paths {
        let command = command_for(args, &path, &open(&path)?, &mut runtime)?;
        let status = if records {
            record(args, &path, command)?
        } else {
            let status = std::process::Command::new(&command[0])
                .args(&command[1..])
                .status()
                .context("cannot start the replay")?;
            recording::shell_status(status)
        };
        worst = worst.max(status);
    }
    Ok(worst)
}

fn open(path: &Path) -> Result<Snapshot> {
    Snapshot::open(path).with_context(|| format!("cannot replay {}", path.display()))
}

fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = std::fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|found| found == EXTENSION))
        .collect();
    ensure!(!paths.is_empty(), "{} holds no snapshot (*.{EXTENSION})", path.display());
    paths.sort();
    Ok(paths)
}

/// The command that replays a snapshot, if this host has a GPU for it.
fn command_for(args: &Args, path: &Path, snapshot: &Snapshot, runtime: &mut Option<Runtime>) -> Result<Vec<OsString>> {
    let (head, nodes) = (snapshot.head(), kfd::nodes());
    let gpus: Vec<_> =
        nodes.iter().filter(|node| node.gpu.is_some() && (args.gpu.is_none() || node.gpu == args.gpu)).collect();
    if !gpus.iter().any(|node| node.arch() == head.arch) {
        let found: Vec<_> =
            gpus.iter().map(|node| format!("GPU {} is {}", node.gpu.unwrap_or_default(), node.arch())).collect();
        let found = if found.is_empty() { "there is no such AMD GPU here".into() } else { found.join(", ") };
        bail!("cannot replay {}: its code is for the {} architecture, and {found}", path.display(), head.arch);
    }
    let timeout = args.timeout.unwrap_or(Duration::from_secs(60) + Duration::from_nanos(snapshot.duration_ns()) * 100);
    let options = [format!("--repeat={}", args.repeat), format!("--timeout={}ms", timeout.as_millis())];
    let options = options.into_iter().chain(args.gpu.map(|gpu| format!("--gpu={gpu}"))).map(OsString::from);
    let runtime = match runtime {
        Some(runtime) => runtime,
        None => runtime.insert(args.runtime.choose()?),
    };
    Ok([host::own_executable()?.into(), "replay-here".into(), "--runtime".into(), runtime.file.clone().into()]
        .into_iter()
        .chain(options)
        .chain([std::path::absolute(path)?.into()])
        .collect())
}

fn record(args: &Args, path: &Path, command: Vec<OsString>) -> Result<u8> {
    let mut counters = args.counters.request();
    if counters.is_empty() {
        counters.sets.push("timing".into());
    }
    let output = args.output.clone().unwrap_or_else(|| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace('%', "%%");
        format!("{stem}-{}.rcap", host::date_and_time()).into()
    });
    let request = RecordingRequest {
        pc_sampling: None,
        program: Program::Own { command },
        counters,
        collection: Collection::Dispatches(DispatchCounting {
            filter: Filter::default(),
            ranges: Vec::new(),
            // Nothing else runs, and --timeout ends a kernel that hangs.
            hold_timeout: Some(Duration::MAX),
            restore_host_memory: false,
            snapshot_folder: None,
        }),
        replay: Some(ReplayMode::Kernel),
        gpus: args.gpu.map(host::only).into_iter().collect(),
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
        sensors: true,
        output: Some(output),
        force: args.force,
    };
    Ok(recording::record(request)?.exit())
}
