//! What `rcap run` costs the program: CPU time per dispatch, on the submitting thread and in all, and time to start.
//!
//! `cargo xtask bench capture_cost [-- FOLDER]`, where the folder has the `counter_defs.yaml` of a ROCm installation.
//!
//! These are host costs, on the real ROCm over the simulated GPU. They say nothing of what counting costs a GPU.

use rcap_tests::bench::{LIBRARY, RECORDER, measure, median, threads};
use rcap_tests::{Bed, Output, Process, Rocm, TruthLevel};
use std::process::Command;
use std::time::Duration;

const BURSTS: &str = "50";
const ROUNDS: usize = 21;
const LONG_RUN_BURSTS: usize = 500;
const LONG_RUNS: usize = 7;
/// Counted runs take long.
const COUNTED_ROUNDS: usize = 3;
const STARTS: usize = 21;
/// A full pass of an MI300X's main blocks, with over a thousand values per dispatch.
const MANY: &str = "GRBM_COUNT,GRBM_GUI_ACTIVE,SQ_WAVES,SQ_INSTS,SQ_INSTS_VALU,SQ_INSTS_SALU,SQ_INSTS_LDS,SQ_WAVE_CYCLES,\
    SQ_WAIT_ANY,SQ_BUSY_CYCLES,TCC_HIT,TCC_MISS,TCC_REQ,TCC_READ,TCP_TCC_READ_REQ";

fn per_dispatch(rocm: Rocm, threads: &str) {
    let bed = Bed::new().rocm(rocm).truth_level(TruthLevel::Off);
    let (program, code_objects) = (bed.program("submit_cost"), bed.code_objects("hsa_kernels"));
    let arguments = [&*code_objects, BURSTS, threads];
    let tool = format!("HSA_TOOLS_LIB={}", bed.program("pass_through.so"));
    let record = |options: [&str; 2], expected| bed.record(options, "submit_cost", arguments).says(expected);
    let cases: [(&str, usize, &dyn Fn() -> Output); 5] = [
        ("an interceptor that changes nothing", ROUNDS, &|| {
            bed.run("env", [&tool, &program, &code_objects, BURSTS, threads]).prints("intercepted")
        }),
        ("rcap, timing", ROUNDS, &|| record(["--set", "timing"], "0000 timed")),
        ("no tool", ROUNDS, &|| bed.run(&program, arguments)),
        ("rcap, 1 counter", COUNTED_ROUNDS, &|| record(["-m", "SQ_WAVES"], "50000 counted")),
        ("rcap, 15 counters", COUNTED_ROUNDS, &|| record(["-m", MANY], "50000 counted")),
    ];
    let cases = &cases[..if rocm == Rocm::V7 && threads == "1" { 5 } else { 3 }];
    // The cases take turns, and each run is held against the baseline of its own round: in a virtual machine the cost
    // of a cache miss between two cores can double from one second to the next.
    let mut runs = vec![Vec::new(); cases.len()];
    for round in 0..ROUNDS {
        for ((_, _, run), runs) in cases.iter().zip(&mut runs).filter(|((_, rounds, _), _)| round < *rounds) {
            runs.push(median(burst_ns(&run().success())));
        }
    }
    println!("CPU per dispatch of {threads} submitting, on ROCm {rocm:?}; a run is the median of {BURSTS} bursts each");
    for ((name, ..), own) in cases.iter().zip(&runs) {
        let mut ratios: Vec<f64> = own.iter().zip(&runs[0]).map(|(own, baseline)| own / baseline).collect();
        ratios.sort_by(f64::total_cmp);
        let (count, least, most) = (ratios.len(), ratios[0], ratios[ratios.len() - 1]);
        let (ns, ratio) = (median(own.clone()), median(ratios));
        println!("  {name:36} {ns:5.0} ns {ratio:4.2}x, the median of {count:2} runs from {least:.1}x to {most:.1}x");
    }
}

fn burst_ns(output: &Output) -> Vec<f64> {
    output.values("ns ").map(|ns| ns.parse().expect("a number")).collect()
}

fn in_all_threads() {
    let bed = Bed::new().truth_level(TruthLevel::Off);
    let (code_objects, bursts) = (bed.code_objects("hsa_kernels"), LONG_RUN_BURSTS.to_string());
    let round = |_| {
        let mut command = bed.record_command(["--set", "timing"], "submit_cost", [&*code_objects, &bursts]);
        let mut rcap = Process::spawn(&mut command, true);
        let program = rcap.line("ready ").parse().expect("a process id");
        let before = threads(rcap.pid(), program);
        rcap.send(b"\n");
        rcap.line("finished ");
        // The recorder writes its last batch within half a second.
        std::thread::sleep(Duration::from_millis(700));
        let after = threads(rcap.pid(), program);
        let submitting_ns = burst_ns(&rcap.wait().success()).iter().sum::<f64>() / LONG_RUN_BURSTS as f64;
        // Microseconds for a burst of 1,000 are nanoseconds for one.
        let [library, recorder] =
            [LIBRARY, RECORDER].map(|ours| (after[ours][0] - before[ours][0]) / LONG_RUN_BURSTS as f64);
        [submitting_ns, library, recorder, submitting_ns + library + recorder]
    };
    let rounds: Vec<[f64; 4]> = (0..LONG_RUNS).map(round).collect();
    println!("CPU per timed dispatch, the mean over {LONG_RUN_BURSTS} bursts; the median of {LONG_RUNS} runs");
    for (at, name) in ["the submitting thread, all of it", LIBRARY, RECORDER, "together"].into_iter().enumerate() {
        println!("  {name:36} {:5.0} ns", median(rounds.iter().map(|round| round[at])));
    }
}

/// Wall and CPU milliseconds, from start to exit.
fn time(command: &mut Command) -> [f64; 2] {
    measure(command).map(|cost| [cost.wall_s * 1e3, cost.cpu_s * 1e3]).expect("the run succeeds")
}

fn start_up() {
    let bed = Bed::new().truth_level(TruthLevel::Off);
    let mut alone = bed.command(bed.program("launches"));
    alone.arg("1");
    let [timing, overview] = ["timing", "overview"].map(|set| bed.record_command(["--set", set], "launches", ["1"]));
    let mut cases = vec![("alone", alone), ("rcap, timing", timing), ("rcap, overview", overview)];
    if let Some(folder) = std::env::args_os().nth(1) {
        let mut with_rocm = bed.record_command(["--set", "overview"], "launches", ["1"]);
        with_rocm.env("ROCPROFILER_METRICS_PATH", std::path::absolute(folder).expect("the folder has a path"));
        cases.push(("the same, with ROCm's definitions", with_rocm));
    }
    let mut cases: Vec<_> = cases.into_iter().map(|(name, command)| (name, command, Vec::new())).collect();
    for _ in 0..STARTS {
        cases.iter_mut().for_each(|(_, command, times)| times.push(time(command)));
    }
    println!("A HIP program with one launch, start to exit, median of {STARTS}");
    let of_case = |times: &[[f64; 2]]| [0, 1].map(|kind| median(times.iter().map(|time| time[kind])));
    let medians: Vec<_> = cases.iter().map(|(name, _, times)| (name, of_case(times))).collect();
    let [base_wall, base_cpu] = medians[0].1;
    for (name, [wall, cpu]) in medians {
        println!("  {name:36} wall {wall:5.0} ms {:+5.0}   CPU {cpu:5.0} ms {:+5.0}", wall - base_wall, cpu - base_cpu);
    }
}

fn main() {
    Rocm::ALL.into_iter().for_each(|rocm| per_dispatch(rocm, "1"));
    per_dispatch(Rocm::V7, "8");
    in_all_threads();
    start_up();
}
