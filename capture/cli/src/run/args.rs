use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::planning::{CounterArgs, parse_pattern};

const EXAMPLES: &str = "\
With no -m, --set or -i, the `overview` set is collected, or `timing` with several ranks.

Examples:
  rcap run ./app --its-own-option
  rcap run -m l2_hit_pct,SQ_WAVES --kernel gemm --launches 3-5 ./app
  rcap run --set full --replay rotate --delay 30s --duration 5s python serve.py
  srun rcap run -o job%j/rank%r.rcap ./app

The exit status is the program's (128 + n after signal n), or 125 if rcap fails before the launch, 126 if the program
cannot be run, and 127 if it is not found.";

#[derive(clap::Args, Clone, Default)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture to write: %h host, %p pid, %r rank, %j job [default: PROGRAM-DATE-TIME.rcap]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long)]
    pub force: bool,
    /// Print the pass plan and stop
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: plan for this architecture, such as gfx942, in place of this host's GPUs
    #[arg(long, requires = "dry_run")]
    pub arch: Option<String>,
    /// How several passes are taken [default: app]
    #[arg(long, value_name = "MODE")]
    pub replay: Option<Replay>,
    /// With --replay kernel: put pinned and managed host memory back too. Safe only if no other thread is writing to it
    #[arg(long)]
    pub restore_host_memory: bool,
    /// Save each chosen dispatch, with its code and memory, in this folder for `rcap replay`
    #[arg(long, value_name = "DIR")]
    pub snapshot: Option<PathBuf>,
    /// Let a dispatch run, uncounted, once it has waited this long for the GPU [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub hold_timeout: Option<Duration>,
    /// Start recording this long after the launch
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub delay: Option<Duration>,
    /// Record for this long; the program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Leave LD_PRELOAD alone, and go without the ranges of rocprofiler-sdk's roctx and those before the runtime starts
    #[arg(long)]
    pub no_preload: bool,
    #[command(flatten)]
    pub counters: CounterArgs,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub sampling: crate::sampling::SampleArgs,
    /// The program and its arguments
    #[arg(
        value_name = "PROGRAM",
        trailing_var_arg = true,
        required_unless_present = "dry_run",
        help_heading = "Arguments"
    )]
    pub command: Vec<OsString>,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Which dispatches to count (all are timed)")]
pub struct Choice {
    /// Kernels whose demangled name or symbol matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    pub kernel: Vec<String>,
    /// Not kernels whose demangled name or symbol matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    pub exclude_kernel: Vec<String>,
    /// These launches of each kernel, from 1, such as 2-3,7 or 10-
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_launches)]
    pub launches: Vec<RangeInclusive<u64>>,
    /// Within roctx ranges of this name
    #[arg(long, value_name = "NAME")]
    pub range: Vec<String>,
    /// On these GPUs, numbered as `rcap agents` shows them
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_numbers)]
    pub gpu: Vec<RangeInclusive<u64>>,
    /// In these ranks, such as 0-7,64
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_numbers)]
    pub rank: Vec<RangeInclusive<u64>>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// Run the program once per pass
    App,
    /// Run it once, and each chosen dispatch once per pass, putting memory back in between
    Kernel,
    /// Run it once, with the launches of each kernel taking turns through the passes
    Rotate,
}

impl Replay {
    pub fn name(self) -> &'static str {
        match self {
            Self::App => "app",
            Self::Kernel => "kernel",
            Self::Rotate => "rotate",
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).context("expected a time with its unit, such as 500ms, 1.5s or 2m")
}

pub fn parse_numbers(text: &str) -> Result<RangeInclusive<u64>> {
    let number = |text: &str| text.trim().parse::<u64>().context("expected a number or a range, such as 7, 2-3 or 10-");
    let range = match text.split_once('-') {
        Some((first, last)) if last.trim().is_empty() => number(first)?..=u64::MAX,
        Some((first, last)) => number(first)?..=number(last)?,
        None => number(text)?..=number(text)?,
    };
    ensure!(!range.is_empty(), "the range ends before it begins");
    Ok(range)
}

fn parse_launches(text: &str) -> Result<RangeInclusive<u64>> {
    let range = parse_numbers(text)?;
    ensure!(*range.start() > 0, "launches are numbered from 1");
    Ok(range)
}
