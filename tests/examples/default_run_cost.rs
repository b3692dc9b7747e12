//! What the default run costs beside a timing run, and what one counted dispatch costs, in all threads and processes.
//!
//! `cargo xtask bench default_run_cost`
//!
//! These are host costs, on the real ROCm over the simulated GPU. They say nothing of what counting costs a GPU.

use rcap_tests::{Application, Bed, Model, Process, TruthLevel};
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 11;
const COUNTED_ROUNDS: usize = 5;
const SHORT_KERNELS: usize = 20_000;

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn children_cpu_s() -> f64 {
    // SAFETY: all zeroes is a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

/// Wall and CPU seconds, from start to exit.
fn time(mut command: Command) -> [f64; 2] {
    let (started, cpu) = (Instant::now(), children_cpu_s());
    let output = command.output().expect("the command starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    [started.elapsed().as_secs_f64(), children_cpu_s() - cpu]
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

/// Whose each thread is, with its CPU microseconds and sleeps so far.
fn threads(recorder: u32, program: u32) -> BTreeMap<&'static str, [f64; 2]> {
    let mut owners = BTreeMap::<_, [f64; 2]>::new();
    for pid in [recorder, program] {
        for task in std::fs::read_dir(format!("/proc/{pid}/task")).expect("the process is alive").flatten() {
            let read = |name: &str| std::fs::read_to_string(task.path().join(name)).unwrap_or_default();
            let number = |text: Option<&str>| text.and_then(|text| text.trim().parse().ok()).unwrap_or(0.0);
            let owner = match read("comm") {
                _ if pid == recorder => "ours: the recorder",
                name if name.starts_with("rcap") => "ours: the library's threads",
                name if name.starts_with("simgpu") => "the simulator",
                _ => "the program, its waits and our hooks",
            };
            let [cpu_us, sleeps] = owners.entry(owner).or_default();
            *cpu_us += number(read("schedstat").split(' ').next()) / 1e3;
            *sleeps += number(read("status").lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")));
        }
    }
    owners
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
        println!("Per dispatch with --set {set}, median of {COUNTED_ROUNDS} runs (target for ours together: 25 µs)");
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
    against_timing("llama.cpp (target 1.5x)", &bed, |options| {
        let mut command = bed.application_command(options, &[], Application::Llama);
        command.args("-p 64 -n 32 -r 3 -t 1".split(' '));
        command
    });
    let bed = Bed::new().truth_level(TruthLevel::Off);
    let steps = format!("spread:{SHORT_KERNELS}:1");
    against_timing("20,000 kernels of 2 µs in 1,000 shapes (target 2x)", &bed, |options| {
        bed.record_command(options.iter().copied(), "puppet", [&*steps, "sync"])
    });
    per_counted_dispatch(&bed);
}
