//! What stacks cost the calling thread: Python frames, native frames and PyTorch's operators.
//! `call_cost` has llama.cpp, with the native stacks that it gets by default.
//!
//! `cargo xtask bench stack_cost [-- ROUNDS]`
//!
//! These are host costs, on the real ROCm over the simulated GPU.

use rcap_tests::applications::{Python, source};
use rcap_tests::bench::median;
use rcap_tests::{Bed, Process, TruthLevel};
use std::time::Duration;

const NO_STACKS: &str = "--stacks none";

fn rounds() -> usize {
    std::env::args().nth(1).map_or(5, |rounds| rounds.parse().expect("a number of rounds"))
}

/// One run of a case of `stack_cost.py`.
fn nanoseconds(bed: &Bed, python: &Python, options: &str, case: &str, frames: u32) -> f64 {
    let mut command = bed.command(bed.tool("rcap"));
    command.args(["run", "-o", "run.rcap", "--force", "--set", "timing"]).args(options.split_whitespace());
    command.arg(python.program()).arg(source("stack_cost.py")).arg(bed.program("stack_cost.so"));
    let process = Process::spawn(command.args([case, &frames.to_string()]), false);
    let output = process.patience(Duration::from_secs(600)).wait().success();
    output.values("ns ").next().and_then(|ns| ns.parse().ok()).expect("the script prints its time")
}

/// The two take turns, and each run is held against the baseline of its own round.
fn print_added(title: &str, baseline: impl Fn() -> f64, measured: impl Fn() -> f64) {
    let rounds: Vec<_> = (0..rounds()).map(|_| [baseline(), measured()]).collect();
    let (without, added) = (median(rounds.iter().map(|round| round[0])), median(rounds.iter().map(|[a, b]| b - a)));
    println!("  {title:44} {added:+6.0} ns, to {without:4.0} ns");
}

fn stacks(bed: &Bed) {
    println!("CPU that a stack adds to a recorded call, beside --stacks none; median of {} runs", rounds());
    let python = |version| Python::install(version).expect("Python is installed");
    for version in ["3.10", "3.11", "3.12", "3.13", "3.14"] {
        for frames in [10, 60] {
            let time = |options| nanoseconds(bed, &python(version), options, "python", frames);
            print_added(&format!("Python {version}, {frames} frames"), || time(NO_STACKS), || time(""));
        }
    }
    let python = python("3.12");
    let own = nanoseconds(bed, &python, NO_STACKS, "getframe", 60);
    println!("  {:44} {own:6.0} ns", "baseline: 60 frames by sys._getframe, 3.12");
    for frames in [10, 40] {
        let time = |options| nanoseconds(bed, &python, options, "native", frames);
        print_added(&format!("native, {frames} frames"), || time(NO_STACKS), || time(""));
    }
}

fn operators(bed: &Bed) {
    println!("CPU added to an operator of PyTorch 2.13; median of {} runs", rounds());
    let python = Python::with_pytorch("2.13").expect("PyTorch is installed");
    let time = |options, case| nanoseconds(bed, &python, options, case, 0);
    for (title, options, case) in [
        ("rcap", "", "operator"),
        ("rcap --shapes", "--shapes", "operator"),
        ("baseline: torch.profiler with shapes", NO_STACKS, "torch.profiler"),
    ] {
        print_added(title, || time(NO_STACKS, "operator"), || time(options, case));
    }
}

fn main() {
    // PyTorch is compiled on its first import, and not on each.
    let bed = Bed::new().truth_level(TruthLevel::Off).env("PYTHONDONTWRITEBYTECODE", "");
    stacks(&bed);
    operators(&bed);
}
