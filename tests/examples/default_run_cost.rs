//! What the default run costs beside a timing run, and what one counted dispatch costs, in all threads and processes.
//!
//! `cargo xtask bench default_run_cost`
//!
//! These are host costs, on the real ROCm over the simulated GPU. They say nothing of what counting costs a GPU.

use rcap_tests::bench::{measure, median, threads};
use rcap_tests::{Application, Bed, Model, Process, TruthLevel};
use std::process::Command;

const ROUNDS: usize = 11;
const COUNTED_ROUNDS: usize = 5;
const SHORT_KERNELS: usize = 20_000;

/// Wall and CPU seconds, from start to exit.
fn time(mut command: Command) -> [f64; 2] {
    measure(&mut command).map(|cost| [cost.wall_s, cost.cpu_s]).expect("the run succeeds")
}

fn against_timing(title: &str, bed: &Bed, command: impl Fn(&[&str]) -> Command) {
    time(command(&[]));
    // The two take turns, and each run is held against the baseline of its own round.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [time(command(&["--set", "timing"])), time(command(&[]))]).collect();
    println!("{title}, median of {ROUNDS} rounds");
    for (kind, name) in ["wall", "CPU"].into_iter().enumerate() {
        let [timing, default] = [0, 1].map(|case| median(rounds.iter().map(|round| round[case][kind])));
        let ratio = median(rounds.iter().map(|[timing, default]| default[kind] / timing[kind]));
        println!("  {name:4} timing {timing:5.2} s   default {default:5.2} s   {ratio:4.2}x");
    }
    let kernels = bed.table(["run.rcap", "--by", "kernel"]);
    let [all, counted] =
        ["dispatches", "counted_dispatches"].map(|name| kernels.rows().map(|row| row.int(name)).sum::<u64>());
    let with_counters = kernels.rows().filter(|row| row.int("counted_dispatches") > 0).count();
    println!("  {counted} of {all} launches counted; {with_counters} of {} kernels have counters", kernels.len());
}

fn per_counted_dispatch(bed: &Bed) {
    let steps = format!("run:1 sync say:ready wait spread:{SHORT_KERNELS}:1 sync sleep:700 say:finished wait");
    for set in ["timing", "overview"] {
        let round = |_| {
            let mut rcap = Process::spawn(&mut bed.record_command(["--set", set], "puppet", steps.split(' ')), true);
            let program = rcap.line("ready ").parse().expect("a process id");
            let before = threads(rcap.pid(), program);
            rcap.send(b"\n");
            rcap.line("finished ");
            let after = threads(rcap.pid(), program);
            rcap.wait().success();
            [before, after]
        };
        let rounds: Vec<_> = (0..COUNTED_ROUNDS).map(round).collect();
        println!("Per dispatch with --set {set}, median of {COUNTED_ROUNDS} runs");
        for owner in rounds[0][0].keys() {
            let [cpu_us, sleeps] = [0, 1].map(|kind| {
                median(rounds.iter().map(|[before, after]| after[owner][kind] - before[owner][kind]))
                    / SHORT_KERNELS as f64
            });
            println!("  {owner:38} {cpu_us:6.1} µs {sleeps:5.2} sleeps");
        }
    }
}

fn main() {
    let bed = Bed::new().gpus([Model::Mi210]).truth_level(TruthLevel::Off);
    against_timing("llama.cpp", &bed, |options| {
        let mut command = bed.application_command(options, &[], Application::Llama);
        command.args("-p 64 -n 32 -r 3 -t 1".split(' '));
        command
    });
    let bed = Bed::new().truth_level(TruthLevel::Off);
    let steps = format!("spread:{SHORT_KERNELS}:1");
    against_timing("20,000 kernels of 2 µs in 1,000 shapes", &bed, |options| {
        bed.record_command(options.iter().copied(), "puppet", [&*steps, "sync"])
    });
    per_counted_dispatch(&bed);
}
