//! What recording the calls of HIP costs: CPU time per call, llama.cpp's speed, and bytes in the file.
//!
//! `cargo xtask bench call_cost [-- PART [SECONDS]]`, where the part is `calls` or `llama`.
//!
//! Two runs of one program differ by more than recording adds. So each figure is the median of many comparisons of
//! neighbouring runs, with its 95% confidence interval. Rounds go on until that is narrow, or the seconds are used up.
//!
//! These are host costs, on the real ROCm over the simulated GPU.

use rcap_format::{Capture, Effort, Event, Writer};
use rcap_tests::bench::median;
use rcap_tests::{Application, Bed, Model, Process, Rocm, TruthLevel};
use std::fmt;
use std::process::Command;
use std::time::{Duration, Instant};

/// Runs are short, since the machine's speed changes from one second to the next.
const BURSTS: &str = "7";
/// For each part.
const SECONDS: u64 = 120;
const LEAST_ROUNDS: usize = 12;
/// An interval is narrow if it is no wider than this, in nanoseconds for a call and as a ratio for llama.cpp.
const NARROW_NS: f64 = 24.0;
const NARROW_RATIO: f64 = 0.02;
const CALLS: [&str; 3] = ["hipSetDevice", "hipEventQuery", "hipLaunchKernel"];
const LAUNCH: usize = 2;
const TIMING: [&str; 2] = ["--set", "timing"];
/// Stacks have a cost and a benchmark of their own.
const CALLS_ALONE: [&str; 4] = ["--set", "timing", "--stacks", "none"];
const NO_CALLS: [&str; 3] = ["--set", "timing", "--no-calls"];
const LLAMA: [&str; 10] = ["-p", "64", "-n", "256", "-r", "3", "-t", "1", "-o", "jsonl"];

/// A median with its 95% confidence interval, which assumes nothing of the distribution.
struct Estimate {
    median: f64,
    low: f64,
    high: f64,
}

impl Estimate {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        // How many values lie below the true median is binomial, with a standard deviation of half the count's root.
        let count = values.len() as f64;
        let outside = ((count - 1.96 * count.sqrt()) / 2.0 - 0.5).max(0.0) as usize;
        Self { median: values[values.len() / 2], low: values[outside], high: values[values.len() - 1 - outside] }
    }

    fn width(&self) -> f64 {
        self.high - self.low
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, low, high }, digits) = (self, f.precision().unwrap_or(0));
        write!(f, "{median:4.digits$} ({low:.digits$} to {high:.digits$})")
    }
}

/// Runs each of `CASES` once in every round. A different one goes first each time, so that none gains by its place.
fn take_turns<const CASES: usize>(
    limit: Duration,
    run: impl Fn(usize) -> [f64; 3],
    is_settled: impl Fn(&[[[f64; 3]; CASES]]) -> bool,
) -> Vec<[[f64; 3]; CASES]> {
    let (started, mut rounds) = (Instant::now(), Vec::new());
    while rounds.len() < LEAST_ROUNDS || (started.elapsed() < limit && !is_settled(&rounds)) {
        let mut round = [[0.0; 3]; CASES];
        (0..CASES).map(|turn| (rounds.len() + turn) % CASES).for_each(|case| round[case] = run(case));
        rounds.push(round);
    }
    rounds
}

fn per_call(rocm: Rocm, threads: &str, limit: Duration) {
    let bed = Bed::new().rocm(rocm).truth_level(TruthLevel::Off);
    let run = |case: usize| {
        let options = [&NO_CALLS[..], &CALLS_ALONE][case];
        let output = bed.record(options.iter().copied(), "call_cost", [threads, BURSTS]);
        CALLS.map(|call| median(output.values(&format!("{call} ")).map(|ns| ns.parse().expect("a number"))))
    };
    let added = |rounds: &[[[f64; 3]; 2]], call: usize| {
        Estimate::of(rounds.iter().map(|[without, with]| with[call] - without[call]))
    };
    let mut rounds =
        take_turns(limit, run, |rounds| (0..CALLS.len()).all(|call| added(rounds, call).width() <= NARROW_NS));
    println!("CPU per call on ROCm {rocm:?}, threads: {threads}; {} rounds", rounds.len());
    let print = |name: &str, rounds: &[[[f64; 3]; 2]], call: usize| {
        let without = median(rounds.iter().map(|[without, _]| without[call]));
        println!("  {name:18} {without:6.0} ns with --no-calls; recording adds {} ns", added(rounds, call));
    };
    CALLS.iter().enumerate().for_each(|(call, name)| print(name, &rounds, call));
    // A launch takes twice as long while another virtual machine shares the core. Rounds are ranked by both of their
    // runs, so that the choice favours neither.
    let total = |[without, with]: &[[f64; 3]; 2]| without[LAUNCH] + with[LAUNCH];
    rounds.sort_by(|a, b| total(a).total_cmp(&total(b)));
    let quarter = rounds.len() / 4;
    print("  fastest quarter", &rounds[..quarter], LAUNCH);
    print("  slowest quarter", &rounds[rounds.len() - quarter..], LAUNCH);
}

/// Seconds from start to exit, for the prompt, and for the tokens.
fn time_llama(mut command: Command) -> [f64; 3] {
    let started = Instant::now();
    let output = Process::spawn(command.args(LLAMA), false).wait().success();
    let whole = started.elapsed().as_secs_f64();
    let results = output.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let parts: Vec<_> = results.filter_map(|result| result["avg_ns"].as_f64()).collect();
    [whole, parts[0] / 1e9, parts[1] / 1e9]
}

fn llama(limit: Duration) {
    let bed = Bed::new().gpus([Model::Mi210]).truth_level(TruthLevel::Off);
    let invocation = Application::Llama.install().expect("llama.cpp can be fetched");
    let alone = || {
        let mut command = bed.command("env");
        command.args(invocation.environment().skip(1)).args(&invocation.words);
        time_llama(command)
    };
    let recorded = |options: &[&str]| time_llama(bed.application_command(options, &[], Application::Llama));
    let run = |case: usize| if case == 0 { alone() } else { recorded([&NO_CALLS[..], &TIMING][case - 1]) };
    let ratio = |rounds: &[[[f64; 3]; 3]], case: usize, part: usize| {
        Estimate::of(rounds.iter().map(|round| round[case][part] / round[0][part]))
    };
    let rounds = take_turns(limit, run, |rounds| ratio(rounds, 2, 0).width() <= NARROW_RATIO);
    println!("llama-bench {}; {} rounds", LLAMA.join(" "), rounds.len());
    for (part, name) in ["start to exit", "prompt", "tokens"].iter().enumerate() {
        let alone_ms = median(rounds.iter().map(|round| round[0][part] * 1e3));
        let (without, with) = (ratio(&rounds, 1, part), ratio(&rounds, 2, part));
        println!("  {name:16} {alone_ms:6.1} ms alone; times {without:.2} with --no-calls, {with:.2} with calls");
    }
    // The last round may have ended with a run that has no calls.
    recorded(&TIMING);
    print_size("llama.cpp", &bed);
}

fn print_size(program: &str, bed: &Bed) {
    let capture = Capture::open(bed.path("run.rcap")).expect("the capture opens");
    let chunks = capture.chunks::<Event>();
    // A file with nothing but those batches, as they are stored.
    let mut writer = Writer::new(Vec::new(), Effort::Fast).expect("memory can be written");
    chunks.iter().for_each(|chunk| writer.copy(&capture, chunk).expect("the batch is whole"));
    let (calls, bytes) = (chunks.iter().map(|chunk| chunk.rows()).sum::<usize>(), writer.get_mut().len());
    println!("{program}: {calls} calls take {:.1} bytes each in the file", bytes as f64 / calls as f64);
}

fn calls(limit: Duration) {
    for rocm in Rocm::ALL {
        ["1", "8"].into_iter().for_each(|threads| per_call(rocm, threads, limit / 4));
    }
    let bed = Bed::new().truth_level(TruthLevel::Off);
    bed.record(TIMING, "calls", ["threads", "8", "10000"]);
    print_size("eight launching threads", &bed);
}

fn main() {
    let seconds = std::env::args().nth(2).map_or(SECONDS, |seconds| seconds.parse().expect("a number of seconds"));
    let limit = Duration::from_secs(seconds);
    match std::env::args().nth(1).as_deref() {
        Some("calls") => calls(limit),
        Some("llama") => llama(limit),
        Some(other) => panic!("the parts are `calls` and `llama`, and not `{other}`"),
        None => [calls, llama].into_iter().for_each(|part| part(limit)),
    }
}
