//! `--keep-last`: only the last stretch is kept, and it is written on a dump and however the program ends.

use crate::steering::{annotations, launches, spawn, steer};
use rcap_format::Capture;
use rcap_tests::{Bed, wait_until};
use std::time::Duration;

fn files(bed: &Bed) -> Vec<String> {
    let names = bed.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[test]
fn the_last_stretch_is_written_however_the_program_ends() {
    for (ending, status) in [("exit:0", 0), ("raise:9", 137), ("segfault", 139)] {
        let bed = Bed::new();
        // The same kernel comes early and late, and another only early.
        let steps = format!("empty:3 run:4 sync say:early wait run:3 sync sleep:100 {ending}");
        let mut rcap = spawn(&bed, "--keep-last 2s -m SQ_WAVES", "puppet", &steps);
        rcap.line("early");
        std::thread::sleep(Duration::from_millis(3500));
        rcap.wait().code(status).says("leaves out 7 earlier dispatches");
        let table = bed.table(["run.rcap", "-m", "SQ_WAVES"]);
        assert_eq!(table.kernel("spin_for").iter().map(|row| row.int("SQ_WAVES")).collect::<Vec<_>>(), [5, 6, 7]);
        let capture = Capture::open(bed.path("run.rcap")).unwrap();
        assert_eq!((table.len(), capture.metadata().kernels.len(), capture.problems()), (3, 1, &[][..]));
        assert_eq!(files(&bed), ["run.rcap"]);
    }
}

/// Of its first 128 launches, a kernel has none counted between the 64th and the last.
#[test]
fn the_default_run_counts_a_kernel_again_for_a_late_stretch() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, "--keep-last 2s", "puppet", "empty:70 sync say:early wait empty:5 sync raise:9");
    rcap.line("early");
    std::thread::sleep(Duration::from_millis(3500));
    rcap.wait().code(137);
    let kernels = bed.table(["run.rcap", "--by", "kernel"]);
    let kernel = kernels.kernel("empty")[0];
    assert!(kernel.int("dispatches") == 5 && kernel.int("counted_dispatches") >= 1, "{kernel:?}");
}

#[test]
fn a_dump_has_the_stretch_with_its_names_and_the_recording_goes_on() {
    let bed = Bed::new();
    let steps = "push:whole push:early launch pop mark:old say:early wait \
        push:late launch pop say:late wait launch say:last wait";
    let mut rcap = spawn(&bed, "--keep-last 2s --set timing", "regions", steps);
    rcap.line("early");
    steer(&bed, "dump", rcap.pid()).prints("/run-dump1.rcap\n");
    std::thread::sleep(Duration::from_millis(3000));
    rcap.send(b"\n");
    rcap.line("late");
    steer(&bed, "dump", rcap.pid()).prints("/run-dump2.rcap\n");
    assert_eq!((launches(&bed, "run-dump1.rcap"), launches(&bed, "run-dump2.rcap")), (vec![1], vec![2]));
    assert_eq!(annotations(&bed, "run-dump2.rcap"), ["whole", "whole/late"]);
    let names = format!("{:?}", Capture::open(bed.path("run-dump2.rcap")).unwrap().metadata());
    assert!(!names.contains("\"early\"") && !names.contains("\"old\""), "{names}");
    bed.ranalyze(["run-dump1.rcap", "run-dump2.rcap"]).success().says("2 different runs");

    // Should rcap be killed, its own file has the last dump.
    rcap.send(b"\n");
    rcap.line("last");
    rcap.signal(rcap.pid(), libc::SIGKILL);
    rcap.wait();
    assert_eq!(launches(&bed, "run.rcap"), [2]);
    assert_eq!(files(&bed), ["run-dump1.rcap", "run-dump2.rcap", "run.rcap"]);
}

#[test]
fn a_dump_of_a_hang_has_the_kernel_that_hangs_and_what_led_to_it() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, "--keep-last 1s --set timing", "puppet", "run:2 sync gate say:hung wait open sync");
    rcap.line("hung");
    std::thread::sleep(Duration::from_millis(2000));
    steer(&bed, "dump", rcap.pid());
    let table = bed.table(["run-dump1.rcap"]);
    assert_eq!((table.kernel("spin_for").len(), table.kernel("wait_for_flag")[0].text("status")), (2, "unfinished"));
    rcap.wait().success();
    assert_eq!(bed.table(["run.rcap"]).kernel("wait_for_flag")[0].text("status"), "ok");
}

#[test]
fn a_flight_recording_that_was_never_written_says_so() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, "--keep-last 1m", "puppet", "run:2 sync say:ready wait");
    rcap.line("ready");
    wait_until("the file has its name", || bed.path("run.rcap").exists());
    bed.ranalyze(["run.rcap"]).success().says("has not been written");
    rcap.wait().success();
    assert_eq!(launches(&bed, "run.rcap"), [1, 2]);
}

#[test]
fn what_a_flight_recorder_cannot_do_is_refused() {
    let bed = Bed::new();
    for (options, cause) in [
        ("--keep-last 0s", "above zero"),
        ("--keep-last 30", "with its unit"),
        ("--keep-last 1s --keep-size 100", "such as 500MB"),
        ("--keep-size 1GB", "--keep-last"),
        ("--keep-last 1s --set full", "--replay rotate"),
    ] {
        bed.rcap(["run"].into_iter().chain(options.split(' ')).chain(["true"])).code(125).says(cause);
    }
    assert_eq!(files(&bed), [""; 0]);
}
