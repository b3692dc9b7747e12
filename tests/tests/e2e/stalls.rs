//! A recorder that stands still leaves a gap and no more, and a job that is stopped as a whole loses nothing.

use libc::{SIGCONT, SIGSTOP};
use rcap_tests::{Bed, Process, TruthLevel, wait_until};
use std::time::Duration;

/// Longer than the program waits for a recorder that has stalled.
const LONG_STOP: Duration = Duration::from_secs(6);

fn start(bed: &Bed, options: &str, steps: &str) -> Process {
    let rcap = Process::spawn(&mut bed.record_command(options.split_whitespace(), "puppet", steps.split(' ')), true);
    rcap.line("ready ");
    rcap
}

#[test]
fn recording_resumes_when_the_recorder_does_and_the_loss_is_counted() {
    for options in ["--set timing", ""] {
        let bed = Bed::new().truth_level(TruthLevel::Off);
        let steps = "run:1 sync say:ready wait empty:150000 sync say:flooded wait run:50 sync";
        let mut rcap = start(&bed, options, steps);
        rcap.signal(rcap.pid(), SIGSTOP);
        rcap.send(b"\n");
        rcap.line("flooded ");
        rcap.signal(rcap.pid(), SIGCONT);
        wait_until("the gap is reported", || rcap.to_string().contains("there is a gap"));
        let output = rcap.wait().success().says("150051 dispatches seen");

        let kernels = bed.table(["run.rcap", "--by", "kernel"]);
        let [before_and_after, flood] = ["spin_for", "empty"].map(|name| kernels.kernel(name)[0].int("dispatches"));
        assert!(before_and_after == 51 && flood < 150_000, "{kernels:?}");
        let lost = format!("{} dispatches of process", 150_000 - flood);
        assert!(!output.says(&lost).stderr.contains("unfinished"));
        bed.ranalyze(["run.rcap"]).success().says("there is a gap");
    }
}

#[test]
fn a_job_that_is_stopped_during_a_snapshot_loses_nothing() {
    let bed = Bed::new();
    let options = "--snapshot saved --set timing --kernel spin_for --launches 2";
    let mut rcap = start(&bed, options, "noise:104857600 run:1 sync say:ready wait run:63 sync");
    // With the recorder held first, the program is sure to be waiting for room in its ring.
    rcap.signal(rcap.pid(), SIGSTOP);
    rcap.send(b"\n");
    std::thread::sleep(Duration::from_secs(1));
    rcap.signal_group(SIGSTOP);
    std::thread::sleep(LONG_STOP);
    rcap.signal_group(SIGCONT);
    let output = rcap.wait().success().says("1 snapshot in");
    assert!(!output.stderr.contains("warning"), "{output}");
    assert_eq!(bed.table(["run.rcap"]).kernel("spin_for").len(), 64);
    bed.rcap(["replay", "saved"]).success().prints("matches byte for byte");
}
