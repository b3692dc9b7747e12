//! Verdicts on other people's recordings from real GPUs, read from the folder `shared` beside the repository.

use std::io::Write;
use std::path::Path;

use crate::harness::{Folder, Outcome};

/// The summary of a set, or `None` where the recordings are absent and this is not CI.
fn summary(set: &str, flags: &str) -> Option<Outcome> {
    shared(&Path::new("data/real").join(set), flags)
}

/// The same for any folder of `shared`.
pub fn shared(folder: &Path, flags: &str) -> Option<Outcome> {
    let (set, path) = (folder.display(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(folder));
    if !path.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        // Written past the test harness, which would hide `eprintln!`.
        std::io::stderr().write_all(format!("SKIPPED: the recording {set} is not here\n").as_bytes()).unwrap();
        return None;
    }
    let outcome = Outcome::of(Folder::new().command(flags).arg(path));
    assert_eq!(outcome.status, 0, "{}", outcome.err);
    Some(outcome)
}

#[test]
fn the_six_long_gaps_of_a_pytorch_run_are_shown_and_taken_for_start_up() {
    let Some(timeline) = summary("v3-json-pytorch-gfx950", "timeline --format json") else { return };
    let json = timeline.json();
    let gaps = &json["gpus"][0]["longest_gaps"].as_array().unwrap()[..7];
    let lengths: Vec<_> = gaps.iter().map(|gap| gap["duration_ns"].as_u64().unwrap()).collect();
    assert_eq!(lengths, [2624805426, 1869669508, 1515856458, 946901073, 799241120, 544878201, 96171195]);
    assert!(gaps[..6].iter().all(|gap| gap["in_startup"] == true));
    let summary = summary("v3-json-pytorch-gfx950", "").unwrap();
    summary.says("6 long gaps, 55% of the time: 2.62 s at 5.02 s").says("largest loss: exposed collectives");
    summary.says("(up to 3.4× as fast without, in the steady state)");
}

#[test]
fn a_launch_is_the_call_of_hip_and_not_the_call_of_hsa_within_it() {
    let Some(timeline) = summary("v3-systrace-perfetto", "timeline --format json") else { return };
    let gap = &timeline.json()["gpus"][0]["longest_gaps"][0];
    assert_eq!([&gap["cause"], &gap["launch"]["call"]], ["launching", "hipLaunchKernel"]);
}

#[test]
fn a_copy_is_memory_bound() {
    let Some(summary) = summary("vcopy-mi200", "") else { return };
    summary.says("vecCopy: memory-bound").says("62% of the measured ceiling").says("waves wait 93%");
}

#[test]
fn bank_conflicts_are_found_where_they_are_and_nowhere_else() {
    let [with, without] =
        ["conflict", "no_conflict"].map(|run| summary(&format!("lds-conflict-mi300x-pair/{run}"), ""));
    let Some((with, without)) = with.zip(without) else { return };
    with.says("LDS bank conflicts").says("15.5 per access");
    without.omits("bank");
}

#[test]
fn mixbench_goes_from_memory_bound_to_compute_bound_as_its_arithmetic_grows() {
    let Some(summary) = summary("mixbench-mi200-omniperf1", "--format json --top 200 --kernel func<float,") else {
        return;
    };
    let json = summary.json();
    let iterations = |name: &str| name.split_once("8u, ")?.1.split_once('u')?.0.parse::<u32>().ok();
    let kernels = json["kernels"].as_array().unwrap().iter();
    let mut verdicts: Vec<_> = kernels
        .map(|kernel| (iterations(kernel["kernel"].as_str().unwrap()).unwrap(), kernel["verdict"].as_str().unwrap()))
        .collect();
    verdicts.sort_unstable();
    verdicts.dedup_by_key(|(_, verdict)| *verdict);
    assert_eq!(verdicts, [(0, "memory-bound"), (40, "compute-bound")]);
}

#[test]
fn a_wrong_xcd_count_is_corrected() {
    let given = "--const num_xcd=8 --const total_l2_chan=128 --const num_hbm_channels=128";
    let [corrected, given] = ["", given].map(|flags| summary("gemm-mi325x-pair/swizzle", flags));
    let Some((corrected, given)) = corrected.zip(given) else { return };
    corrected.says("num_xcd 1 → 8").says("micro_tk: compute-bound").says("matrix cores 71% busy");
    given.omits("system info").says("micro_tk: compute-bound");
    let table =
        summary("gemm-mi325x-pair/swizzle", "table --by kernel --kernel micro_tk -m mfma_util_pct --format csv")
            .unwrap();
    assert_eq!(table.columns("mfma_util_pct").parse::<f64>().unwrap().round(), 71.0);
}

#[test]
fn an_impossible_clock_is_flagged() {
    let Some(summary) = summary("vcopy-mi300x-timed", "") else { return };
    summary.says("impossible clock: cycles over duration give 21,149 MHz");
}

#[test]
fn the_gate_passes_the_noise_of_the_gemm_pairs_small_kernels() {
    let other = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/real/gemm-mi325x-pair");
    for (before, after) in [("no_swizzle", "swizzle"), ("swizzle", "no_swizzle")] {
        let flags = format!("diff --fail-if 'duration_ns > +5%' '{other}/{before}'");
        let Some(diff) = summary(&format!("gemm-mi325x-pair/{after}"), &flags) else { return };
        diff.warns("which do not fail it");
    }
}

#[test]
fn the_largest_loss_is_one_readable_line() {
    let Some(both) = summary("gemm-mi325x-pair/swizzle", "") else { return };
    both.says("largest loss: throttling in 2 kernels, where up to 5.76 ms could be saved");
    let Some(one) = summary("gemm-mi325x-pair/swizzle", "--kernel ^Cijk") else { return };
    let line = one.out.lines().find(|line| line.starts_with("largest loss: Cijk")).unwrap();
    assert!(line.contains("… (throttling), where up to") && line.chars().count() < 130, "{line}");
}
