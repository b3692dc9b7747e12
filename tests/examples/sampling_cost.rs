//! What sampling eight GPUs every millisecond costs in rcap's own threads, beside the same run without sampling.
//!
//! `cargo xtask bench sampling_cost`

use rcap_format::Capture;
use rcap_tests::{Bed, Model, Process, TruthLevel, boot_ns};
use std::{fs, time::Duration};

const STRETCH: Duration = Duration::from_secs(4);
const GPUS: usize = 8;
const BASIC: &str = "GRBM_COUNT,GPU_UTIL,SQ_WAVES_sum";

/// The processor time so far of a process's threads whose names begin with `rcap`, as the recorder's file's must.
fn used_ns(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|entry| entry.unwrap().path());
    let ours =
        threads.filter(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.starts_with("rcap")));
    ours.filter_map(|thread| fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok())
        .sum()
}

fn measure(model: Model, options: &[&str]) {
    let bed = Bed::new().gpus([model; GPUS]).truth_level(TruthLevel::Off);
    let mut command = bed.command(bed.tool("rcap"));
    command.args(["run", "-o", "run.rcap"]).args(options).arg(bed.program("puppet"));
    // Every GPU is busy throughout, so that the counters have values to store.
    command.args((0..GPUS).flat_map(|gpu| [format!("gpu:{gpu}"), "run:1:60000000000".into()]));
    let mut run = Process::spawn(command.args(["say:ready", "wait", "_exit:0"]), true);
    let pids = [run.line("ready ").parse().unwrap(), run.pid()];
    let (from_ns, before) = (boot_ns(), pids.map(used_ns));
    std::thread::sleep(STRETCH);
    let (to_ns, after) = (boot_ns(), pids.map(used_ns));
    run.send(b"\n");
    run.wait().success();

    let capture = Capture::open(bed.path("run.rcap")).unwrap();
    let samples = capture.chunks::<rcap_format::Sample>().iter().flat_map(|chunk| capture.read(chunk).unwrap());
    let samples = samples.filter(|sample| (from_ns..to_ns).contains(&sample.time.end_ns)).count();
    let values = capture.metadata().layouts.values().flat_map(|layout| &layout.counters).map(|counter| counter.cells());
    let elapsed_ns = (to_ns - from_ns) as f64;
    let [library, recorder] = [0, 1].map(|part| (after[part] - before[part]) as f64 / elapsed_ns * 100.0);
    println!(
        "{:8} {:52} {:6} {:9.0} {library:8.2} {recorder:9.2} {:6.2}",
        format!("{model:?}"),
        options.join(" "),
        values.sum::<usize>(),
        samples as f64 / GPUS as f64 / elapsed_ns * 1e9,
        library + recorder
    );
}

fn main() {
    println!("Percent of one core, with {GPUS} simulated GPUs.");
    println!("A lower rate means that the simulator or a busy host did not keep up, and the shares are then too low.");
    println!("{:8} {:52} values samples/s  library  recorder  total", "GPU", "options");
    measure(Model::Mi300x, &["--set", "timing"]);
    for model in [Model::Mi210, Model::Mi300x] {
        measure(model, &["--sample", "1ms", "-m", BASIC]);
        measure(model, &["--sample", "1ms", "--set", "overview"]);
    }
}
