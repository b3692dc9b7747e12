//! Clocks and sensors.

use super::{for_each, metadata};
use crate::expect::{self, Mode};
use rcap_format::Capture;
use rcap_tests::{Bed, Fault, Model, Output, debian_packages, workspace};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Debian's stable release has the layouts of version 24, and sid those of today.
pub fn amd_smi(suite: &str) -> PathBuf {
    let library = if suite == "sid" { "libamd-smi27 libe-smi64-1 libmnl0 libnl-3-200 libnl-genl-3-200" } else { "" };
    debian_packages(&format!("amd-smi-{suite}"), suite, &format!("libamd-smi-dev {library}")).unwrap()
}

/// Builds `amd_smi.cpp` against one suite's header.
pub fn build_stand_in(suite: &str, library: &Path) {
    let mut compile = Command::new("g++");
    compile
        .args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem"])
        .arg(amd_smi(suite).join("usr/include"));
    compile.arg(workspace::root().join("tests/tests/e2e/device/amd_smi.cpp"));
    workspace::read(compile.arg("-o").arg(library)).unwrap();
}

/// Two GPUs, and the stand-in on the loader's path.
fn with_stand_in(suite: &str) -> Bed {
    let bed = Bed::new().gpus([Model::Mi210, Model::Mi300x]);
    build_stand_in(suite, &bed.path("libamd_smi.so"));
    let folder = bed.path("");
    bed.env("LD_LIBRARY_PATH", folder)
}

fn record(bed: &Bed, options: &[&str]) -> Output {
    bed.record(options.iter().copied(), "puppet", ["run:1", "sync", "sleep:250"])
}

/// Each distinct reading, such as "node 1 power 301 W".
pub fn readings(bed: &Bed) -> BTreeSet<String> {
    let capture = Capture::open(bed.path("run.rcap")).unwrap();
    let mut found = BTreeSet::new();
    for chunk in capture.chunks::<rcap_format::Reading>() {
        let (node, sensor) = (chunk.source().agent.0, chunk.sensor().unwrap());
        let values = capture.read(chunk).unwrap().into_iter().map(|reading| reading.value);
        found.extend(values.map(|value| format!("node {node} {} {value} {}", sensor.name, sensor.unit)));
    }
    found
}

/// Each simulated GPU's clock has its own offset, of hours, and its own drift.
#[test]
fn long_kernels_measure_within_one_percent() {
    for_each(&[&["--set", "timing"][..], &["--sample", "10ms"]], |options| {
        let bed = Bed::new().gpus([Model::Mi300x, Model::Rx7900xtx, Model::Mi210]);
        let steps = "run:1:500000000 gpu:1 run:1:1000000000 gpu:2 run:1:2000000000 sync gpu:1 sync gpu:0 sync";
        bed.record(options.iter().copied(), "puppet", steps.split(' '));
        let (table, truth) = (expect::complete(&bed, "run.rcap", Mode::Timing), bed.truth().dispatches);
        assert_eq!(table.len(), 3);
        for (row, dispatch) in expect::pair(&table, &truth) {
            assert!(expect::within_one_percent(row.float("duration_ns"), [5e8, 1e9, 2e9][dispatch.gpu as usize]));
            assert!(row.int("start_ns").abs_diff(dispatch.start_ns) < 1_000_000, "{row:?}\n{dispatch:?}");
        }
    });
}

#[test]
fn without_amd_smi_the_drivers_figures_are_recorded_and_the_capture_says_so() {
    let bed = Bed::new().gpus([Model::Rx7900xtx]);
    record(&bed, &["--sample", "10ms"]).says("amd-smi was not found");
    let facts = metadata(&bed);
    let gpu = facts.agents.values().last().unwrap();
    let clocks = ["max_engine_clk_fcompute", "max_mclk", "wall_clock_hz"].map(|name| gpu.properties[name]);
    assert_eq!((clocks, &*gpu.attributes["power_level"]), ([2500, 1249, 100_000_000], "profile_standard"));
    assert!(facts.notes.iter().any(|note| !note.warning && note.text.contains("the driver's maximum figures")));
    assert!(readings(&bed).is_empty());
}

#[test]
fn sensors_are_read_in_the_layouts_of_debians_headers_and_matched_by_uuid() {
    for_each(&["trixie", "sid"], |suite| {
        let bed = with_stand_in(suite);
        assert_eq!(record(&bed, &[]).stdout, "done\n");
        let expected = [1, 2].map(|n| {
            [format!("engine_clock 100{n} MHz"), format!("power 30{n} W"), format!("temperature 6{n} °C")]
                .map(|reading| format!("node {n} {reading}"))
        });
        assert_eq!(readings(&bed), expected.concat().into_iter().collect(), "{suite}");
        bed.rcap(["doctor", "--gpu", "1"]).success().prints("GPU 1: 1002 MHz, 302 W, 62 °C");
        record(&bed, &["--no-sensors"]);
        assert!(readings(&bed).is_empty());
    });
}

#[test]
fn an_unknown_version_of_amd_smi_is_refused() {
    let bed = with_stand_in("sid").env("STAND_IN_VERSION", "99");
    record(&bed, &[]).says("amd-smi is not used (its version is 99.");
    assert!(readings(&bed).is_empty());
}

#[test]
fn a_gpu_that_amd_smi_does_not_list_is_named() {
    let bed = with_stand_in("sid").gpus([Model::Mi210, Model::Mi300x, Model::Mi300x]);
    record(&bed, &["--set", "timing"]).says("amd-smi does not list GPU 2");
}

/// The simulated driver has a temperature, but not the table from which amd-smi takes clocks and power.
#[test]
fn the_real_amd_smi_is_read_and_kept_off_the_programs_streams() {
    let bed = Bed::new().env("LD_LIBRARY_PATH", amd_smi("sid").join("usr/lib/x86_64-linux-gnu"));
    let output = record(&bed, &["--set", "timing"]);
    assert_eq!(readings(&bed), ["node 1 temperature 50 °C".to_owned()].into());
    let is_expected = |line: &str| line.starts_with("rcap: ") || line.contains("SharedSignalPool");
    assert!(output.stdout == "done\n" && output.stderr.lines().all(is_expected), "{output}");
    expect::complete(&bed, "run.rcap", Mode::Timing);
}

#[test]
fn counters_that_read_zero_are_reported_with_the_power_level() {
    let bed = Bed::new().gpus([Model::Rx9070xt]).fault(Fault::AutoPowerLevel);
    bed.record([], "launches", []).says("stable_std").says("read zero on a kernel that ran (power level `auto`)");
    bed.record(["--sample", "5ms"], "launches", []).says("read zero throughout the samples (power level `auto`)");
    let healthy = Bed::new().record([], "launches", []);
    assert!(!healthy.stderr.contains("zero"), "{healthy}");
}

#[test]
fn analysis_flags_a_throttled_or_impossible_clock() {
    let cases = [
        (None, 2100.0, None),
        (Some(Fault::Throttled), 1050.0, Some("throttl")),
        (Some(Fault::InflatedCycles), 21000.0, Some("impossible")),
    ];
    for_each(&cases, |(fault, megahertz, word)| {
        let bed = Bed::new().machine(|machine| machine.faults.extend(fault));
        bed.record([], "launches", ["5", "5000000"]);
        for row in bed.table(["run.rcap", "-m", "effective_clock_mhz"]).rows() {
            assert!(expect::within_one_percent(row.float("effective_clock_mhz"), megahertz), "{row:?}");
        }
        let summary = bed.ranalyze(["run.rcap"]).success().to_string();
        assert_eq!(["impossible", "throttl"].into_iter().find(|word| summary.contains(word)), word, "{summary}");
    });
}
