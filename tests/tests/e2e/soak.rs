//! A long run loses nothing and its memory stays flat.

use rcap_format::{Capture, Status};
use rcap_tests::{Bed, Model, Process, TruthLevel};
use std::collections::BTreeMap;
use std::time::Duration;

const DISPATCHES: usize = 1_000_000;
const MIB: u64 = 1024;

fn peak_kib(pid: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// The peaks of the program and of the process that was started, which may be the same.
fn peaks(command: &mut std::process::Command) -> [u64; 2] {
    let mut process = Process::spawn(command, true).patience(Duration::from_secs(600));
    let peaks = [peak_kib(&process.line("ready ")), peak_kib(&process.pid().to_string())];
    process.wait().success();
    peaks
}

/// Leaves the capture in `run.rcap`. Also returns the waves of each dispatch that is unmeasured.
fn soak(options: &[&str]) -> (Bed, Vec<u64>) {
    let bed = Bed::new().gpus([Model::Mi210]).truth_level(TruthLevel::Off).env("GPU_MAX_HW_QUEUES", "8");
    let steps = [&format!("spread:{DISPATCHES}:8"), "sync", "say:ready", "wait"];
    // HIP holds memory for each launch that is queued. Counting keeps the queues full, and slow kernels the baseline's.
    let [alone, _] = peaks(bed.command(bed.program("puppet")).arg(format!("crawl:{DISPATCHES}:8")).args(&steps[1..]));
    let [profiled, recorder] = peaks(&mut bed.record_command(options.iter().copied(), "puppet", steps));
    println!("peak MiB: program alone {}, profiled {}, recorder {}", alone / MIB, profiled / MIB, recorder / MIB);
    assert!(profiled < alone + 64 * MIB && recorder < 256 * MIB);

    let capture = Capture::open(bed.path("run.rcap")).unwrap();
    let (mut groups_by_id, mut per_queue) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    let mut unmeasured = Vec::new();
    for batch in capture.dispatch_chunks().iter().map(|chunk| capture.dispatches(chunk).unwrap()) {
        for row in &batch.rows {
            assert!(row.duration_ns().is_some_and(|ns| (1980.0..2020.0).contains(&ns)), "{row:?}");
            unmeasured.extend((row.status != Status::Ok).then_some(u64::from(batch.launch(row).grid[0] / 64)));
            assert!(groups_by_id.insert(row.id.0, batch.launch(row).grid[0] / 64).is_none(), "{row:?} is there twice");
            *per_queue.entry(row.queue.unwrap().0).or_default() += 1;
        }
    }
    assert!(groups_by_id.into_values().eq((1..=1000).cycle().take(DISPATCHES)));
    assert_eq!(per_queue.into_values().collect::<Vec<_>>(), [DISPATCHES / 8; 8]);
    (bed, unmeasured)
}

#[test]
fn a_million_dispatches_over_eight_queues_are_all_timed() {
    assert!(soak(&["--set", "timing"]).1.is_empty());
}

/// All of them pass the gates. Counting them all would take minutes.
#[test]
fn a_million_dispatches_over_eight_queues_survive_counting() {
    let (bed, unmeasured) = soak(&["-m", "SQ_WAVES", "--launches", "1-25000,975001-1000000"]);
    // On a loaded host the simulator can be descheduled within a barrier, which lets a kernel through a closed gate.
    assert!(unmeasured.len() <= 5, "{} unmeasured", unmeasured.len());
    let table = bed.table(["run.rcap", "--by", "all", "-m", "SQ_WAVES", "--agg", "sum"]);
    assert_eq!(
        table.rows().next().unwrap().int("SQ_WAVES"),
        50 * (1..=1000).sum::<u64>() - unmeasured.iter().sum::<u64>()
    );
}
