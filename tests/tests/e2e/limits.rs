//! No `ulimit` makes rcap harm the program or lose a process in silence, and no ending leaves a draft behind.

use crate::steering::annotations;
use rcap_tests::{Bed, Output, Process, wait_until};
use std::path::Path;
use std::process::Command;

/// Records `crowd` with these limits on rcap too, or on the program alone. The simulator has limits of its own.
fn record_crowd(bed: &Bed, on_both: &str, on_program: &str, arguments: &str) -> Output {
    let inner = format!(r#"{on_program} exec "$0" {arguments}"#);
    let outer = format!(r#"unset LD_PRELOAD; {on_both} exec "$0" run --force -o run.rcap bash -c "$1" "$2""#);
    bed.run("bash", ["-c", &outer, &bed.tool("rcap"), &inner, &bed.program("crowd")]).success().prints("done\n")
}

#[test]
fn a_limit_on_the_size_of_files_shrinks_the_ring_or_is_named_as_the_cause() {
    let bed = Bed::new();
    for (on_both, on_program) in [("ulimit -f 8000;", ""), ("", "ulimit -f 300;")] {
        record_crowd(&bed, on_both, on_program, "3");
        assert_eq!(annotations(&bed, "run.rcap").len(), 3);
    }
    for (on_both, on_program) in [("ulimit -f 100;", ""), ("", "ulimit -f 100;")] {
        let output = record_crowd(&bed, on_both, on_program, "1").says("recorded").says("raise `ulimit -f`");
        assert!(!output.stderr.contains("sudo"), "{output}");
        bed.ranalyze(["run.rcap"]).success().says("raise `ulimit -f`");
    }
}

#[test]
fn more_processes_at_once_than_rcap_has_descriptors_are_all_recorded() {
    let bed = Bed::new();
    // The kernel holds any user but root to the limit for descriptors that are on their way, too.
    for stops in [0, 1] {
        record_crowd(&bed, "ulimit -Sn 20;", "ulimit -Sn 1024;", &format!("600 {stops}"));
        assert_eq!(annotations(&bed, "run.rcap").len(), 600);
    }
}

#[test]
fn with_few_descriptors_rcap_records_or_says_that_it_cannot() {
    let bed = Bed::new();
    let script = r#"unset LD_PRELOAD; ulimit -n "$2"; exec "$0" run --force -o run.rcap "$1""#;
    for limit in 6..=16 {
        let output = bed.run("bash", ["-c", script, &bed.tool("rcap"), &bed.program("crowd"), &limit.to_string()]);
        if !output.status.success() {
            assert_eq!(output.says("Too many open files").stdout, "");
        } else if annotations(&bed, "run.rcap").is_empty() {
            assert!(limit < 12, "{output}");
            output.says("raise `ulimit -n`");
        }
    }
    assert_eq!(annotations(&bed, "run.rcap"), ["child"]);
}

#[test]
fn a_process_that_is_out_of_descriptors_is_reported() {
    let bed = Bed::new();
    for free in [0, 1] {
        let output = record_crowd(&bed, "", "ulimit -n 64;", &format!("1 0 {free}"));
        output.says("is not recorded: it is out of file descriptors");
    }
    record_crowd(&bed, "", "ulimit -n 64;", "120 0 1").says("in all, 120 processes could not be recorded");
}

/// Waits until the process has a file open in the folder, ends it, and checks that nothing is left there.
fn leaves_nothing(mut process: Process, folder: &Path, signal: i32) {
    let is_in_folder = |entry: std::fs::DirEntry| entry.path().read_link().is_ok_and(|file| file.starts_with(folder));
    let descriptors = format!("/proc/{}/fd", process.pid());
    wait_until("it is writing", || std::fs::read_dir(&descriptors).unwrap().flatten().any(is_in_folder));
    process.signal(process.pid(), signal);
    assert!(!process.wait().status.success());
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn an_interrupted_or_killed_ranalyze_leaves_no_draft() {
    let bed = Bed::new();
    bed.run("sh", ["-c", "mkfifo slow.csv; mkdir to"]).success();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let mut command = Command::new("env");
        command.args(["--default-signal=INT", &bed.tool("ranalyze"), "perfetto", "slow.csv", "-o", "to/run.pftrace"]);
        leaves_nothing(Process::spawn(command.current_dir(bed.path("")), false), &bed.path("to"), signal);
    }
}

#[test]
fn a_killed_doctor_leaves_no_temporary_file() {
    let bed = Bed::new();
    std::fs::create_dir(bed.path("tmp")).unwrap();
    let doctor = Process::spawn(bed.command(bed.tool("rcap")).arg("doctor").env("TMPDIR", bed.path("tmp")), false);
    leaves_nothing(doctor, &bed.path("tmp"), libc::SIGKILL);
}

#[test]
fn rcap_killed_in_the_middle_of_a_snapshot_leaves_only_whole_ones() {
    let bed = Bed::new();
    let steps = ["noise:50000000", "run:100", "sync"];
    let mut rcap = Process::spawn(&mut bed.record_command(["--snapshot", "saved"], "puppet", steps), false);
    let descriptors = format!("/proc/{}/fd", rcap.pid());
    let is_being_written = |entry: std::fs::DirEntry| {
        let has_content = entry.path().metadata().is_ok_and(|file| file.len() > 0);
        has_content && entry.path().read_link().is_ok_and(|file| file.starts_with(bed.path("saved")))
    };
    wait_until("it is writing", || std::fs::read_dir(&descriptors).unwrap().flatten().any(is_being_written));
    rcap.signal(rcap.pid(), libc::SIGKILL);
    rcap.wait();
    for entry in bed.path("saved").read_dir().unwrap() {
        rcap_format::snapshot::Snapshot::open(entry.unwrap().path()).unwrap();
    }
}

/// The stand-in for `fsync` returns only once the file `synced` exists.
#[test]
fn the_capture_is_synced_while_it_is_written_and_a_slow_sync_holds_nothing_up() {
    let bed = Bed::new();
    let script = r#"LD_PRELOAD="$1 $LD_PRELOAD" exec "$0" run --set timing -o run.rcap "$2" wait run:50 sync wait"#;
    let arguments = ["-c", script, &bed.tool("rcap"), &bed.program("slow_sync.so"), &bed.program("puppet")];
    let mut rcap = Process::spawn(bed.command("sh").args(arguments), true);
    assert!(rcap.line("syncing ").ends_with("/run.rcap"));
    rcap.send(b"\n");
    wait_until("all rows are in the file", || bed.table(["run.rcap"]).len() == 50);
    std::fs::write(bed.path("synced"), "").unwrap();
    rcap.wait().success();
}
