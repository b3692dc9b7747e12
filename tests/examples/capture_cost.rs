//! What `rcap run` costs the program: CPU time per dispatch on the submitting thread, and time to start.
//!
//! `cargo xtask bench capture_cost [-- FOLDER]`, where the folder has the `counter_defs.yaml` of a ROCm installation.
//!
//! These are host costs, on the real ROCm over the simulated GPU. They say nothing of what counting costs a GPU.

use rcap_tests::{Bed, Output, Rocm, TruthLevel};
use std::process::{Command, Stdio};
use std::time::Instant;

const BURSTS: &str = "50";
const ROUNDS: usize = 21;
/// Counted runs take long, and are far from their target.
const COUNTED_ROUNDS: usize = 3;
const STARTS: usize = 21;
/// A full pass of an MI300X's main blocks, with over a thousand values per dispatch.
const MANY: &str = "GRBM_COUNT,GRBM_GUI_ACTIVE,SQ_WAVES,SQ_INSTS,SQ_INSTS_VALU,SQ_INSTS_SALU,SQ_INSTS_LDS,SQ_WAVE_CYCLES,\
    SQ_WAIT_ANY,SQ_BUSY_CYCLES,TCC_HIT,TCC_MISS,TCC_REQ,TCC_READ,TCP_TCC_READ_REQ";

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn per_dispatch(rocm: Rocm) {
    let bed = Bed::new().rocm(rocm).truth_level(TruthLevel::Off);
    let (program, code_objects) = (bed.program("submit_cost"), bed.code_objects("hsa_kernels"));
    let arguments = [&*code_objects, BURSTS];
    let tool = format!("HSA_TOOLS_LIB={}", bed.program("pass_through.so"));
    let record = |options: [&str; 2], expected| bed.record(options, "submit_cost", arguments).says(expected);
    let cases: [(&str, usize, &dyn Fn() -> Output); 5] = [
        ("an interceptor that changes nothing", ROUNDS, &|| {
            bed.run("env", [&tool, &program, &code_objects, BURSTS]).prints("intercepted")
        }),
        ("rcap, timing (target 2x)", ROUNDS, &|| record(["--set", "timing"], "50000 timed")),
        ("no tool", ROUNDS, &|| bed.run(&program, arguments)),
        ("rcap, 1 counter (target 8x)", COUNTED_ROUNDS, &|| record(["-m", "SQ_WAVES"], "50000 counted")),
        ("rcap, 15 counters (target 8x)", COUNTED_ROUNDS, &|| record(["-m", MANY], "50000 counted")),
    ];
    let cases = &cases[..if rocm == Rocm::V7 { 5 } else { 3 }];
    // The cases take turns, and each run is held against the baseline of its own round: in a virtual machine the cost
    // of a cache miss between two cores can double from one second to the next.
    let mut runs = vec![Vec::new(); cases.len()];
    for round in 0..ROUNDS {
        for ((_, _, run), runs) in cases.iter().zip(&mut runs).filter(|((_, rounds, _), _)| round < *rounds) {
            runs.push(median(run().success().values("ns ").map(|ns| ns.parse().expect("a number")).collect()));
        }
    }
    println!("Submitting thread's CPU per dispatch on ROCm {rocm:?}; a run is the median of {BURSTS} bursts of 1,000");
    for ((name, ..), own) in cases.iter().zip(&runs) {
        let mut ratios: Vec<f64> = own.iter().zip(&runs[0]).map(|(own, baseline)| own / baseline).collect();
        ratios.sort_by(f64::total_cmp);
        let (count, least, most) = (ratios.len(), ratios[0], ratios[ratios.len() - 1]);
        let (ns, ratio) = (median(own.clone()), median(ratios));
        println!("  {name:36} {ns:5.0} ns {ratio:4.2}x, the median of {count:2} runs from {least:.1}x to {most:.1}x");
    }
}

fn children_cpu_ms() -> f64 {
    // SAFETY: all zeroes is a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3).sum()
}

/// Wall and CPU milliseconds, from start to exit.
fn time(command: &mut Command) -> [f64; 2] {
    let (started, cpu) = (Instant::now(), children_cpu_ms());
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().expect("the command starts");
    assert!(status.success(), "{command:?}");
    [started.elapsed().as_secs_f64() * 1e3, children_cpu_ms() - cpu]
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
    println!("A HIP program with one launch, start to exit, median of {STARTS} (target: 50 ms added)");
    let of_case = |times: &[[f64; 2]]| [0, 1].map(|kind| median(times.iter().map(|time| time[kind]).collect()));
    let medians: Vec<_> = cases.iter().map(|(name, _, times)| (name, of_case(times))).collect();
    let [base_wall, base_cpu] = medians[0].1;
    for (name, [wall, cpu]) in medians {
        println!("  {name:36} wall {wall:5.0} ms {:+5.0}   CPU {cpu:5.0} ms {:+5.0}", wall - base_wall, cpu - base_cpu);
    }
}

fn main() {
    Rocm::ALL.into_iter().for_each(per_dispatch);
    start_up();
}
