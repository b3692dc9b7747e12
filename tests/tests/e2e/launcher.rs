//! `rcap run` is transparent, and says what it did.

use crate::expect::{self, Mode};
use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGUSR1};
use rcap_tests::{Bed, Fault, Process};
use std::ffi::OsStr;
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
use std::process::Command;

fn shell(bed: &Bed, script: &str) -> Command {
    let mut command = bed.command(bed.tool("rcap"));
    command.args(["run", "-o", "run.rcap", "--force", "sh", "-c", script]);
    command
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let arguments: [&[u8]; 8] = [b"", b"two words", b"--", b"-o", b"--help", b"$HOME;*'\"\\", b"a\nb", b"\xff\xfe"];
    let bed = Bed::new();
    let mut command = shell(&bed, r#"printf '%s\0' "$@""#);
    let mut rcap = Process::spawn(command.arg("sh").args(arguments.map(OsStr::from_bytes)), false);
    rcap.wait().success();
    assert_eq!(rcap.stdout_bytes(), [arguments.join(&0), vec![0]].concat());
    bed.ranalyze(["info", "run.rcap"]).success();
}

#[test]
fn the_standard_streams_pass_through() {
    let bed = Bed::new();
    let mut rcap = Process::spawn(&mut shell(&bed, "cat; echo complaint >&2"), true);
    let bytes: Vec<u8> = (0..=255).collect();
    rcap.send(&bytes);
    rcap.wait().success().says("complaint\n");
    assert_eq!(rcap.stdout_bytes(), bytes);
}

#[test]
fn the_exit_status_passes_through() {
    let bed = Bed::new();
    for (script, code) in [("exit 0", 0), ("exit 42", 42), ("exit 255", 255), ("kill -KILL $$", 128 + SIGKILL)] {
        Process::spawn(&mut shell(&bed, script), false).wait().code(code);
    }
}

/// Rust programs ignore SIGPIPE, and launchers block signals; the program must inherit neither.
#[test]
fn the_program_inherits_the_signal_settings_that_it_would_have_alone() {
    let bed = Bed::new();
    let show = r#"trap '' HUP; exec "$@" grep -E '^Sig(Blk|Ign)' /proc/self/status"#;
    let alone = bed.run("sh", ["-c", show, "sh"]).success();
    let profiled = bed.run("sh", ["-c", show, "sh", &bed.tool("rcap"), "run", "-o", "run.rcap"]).success();
    // Signals from 32 on include glibc's own, which its posix_spawn leaves ignored.
    let masks = |text: &str| -> Vec<u64> {
        text.lines().map(|line| u64::from_str_radix(line[7..].trim(), 16).unwrap() & 0x7fff_ffff).collect()
    };
    assert_eq!(masks(&profiled.stdout), masks(&alone.stdout));
    assert!(masks(&alone.stdout)[1] & 1 << (SIGHUP - 1) != 0);
}

/// The program handles the signal once, does more work, and chooses its own exit status.
fn check_signal(signal: i32, send: impl Fn(&Process)) {
    let bed = Bed::new();
    let steps = format!("catch:{signal} run:5 sync say:ready pause sleep:300 run:5 sync caught exit:7");
    let mut rcap = Process::spawn(&mut bed.record_command(Mode::Counting.options(), "puppet", steps.split(' ')), false);
    rcap.line("ready");
    send(&rcap);
    rcap.wait().code(7).prints("caught 1\n");
    assert_eq!(expect::complete(&bed, "run.rcap", Mode::Counting).len(), 10);
}

#[test]
fn signals_sent_to_rcap_reach_the_program() {
    for signal in [SIGTERM, SIGHUP, SIGUSR1, SIGINT] {
        check_signal(signal, |rcap| rcap.signal(rcap.pid(), signal));
    }
}

/// On a real terminal, where the kernel signals the whole foreground group.
#[test]
fn ctrl_c_reaches_the_program_once_and_the_file_is_closed() {
    const TERMINAL: &str = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
try:
    while more := os.read(terminal, 4096):
        if b"ready" not in seen and b"ready" in seen + more:
            os.write(terminal, b"\x03")
        seen += more
except OSError:
    pass
sys.stdout.buffer.write(seen)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;
    let bed = Bed::new();
    let rcap = [&bed.tool("rcap"), "run", "-m", "SQ_WAVES", "-o", "run.rcap", &bed.program("puppet")];
    let steps = "catch:2 run:5 sync say:ready pause sleep:300 run:5 sync caught exit:7".split(' ');
    bed.run("python3", ["-c", TERMINAL].into_iter().chain(rcap).chain(steps)).code(7).prints("caught 1");
    assert_eq!(expect::complete(&bed, "run.rcap", Mode::Counting).len(), 10);
}

#[test]
fn a_stray_child_does_not_hold_rcap_up() {
    let bed = Bed::new();
    let script = r#"mkfifo started; "$0" run:3 sync sleep:300 say:stray sleep:600000 >started & read -r line <started"#;
    Process::spawn(shell(&bed, script).arg(bed.program("puppet")), false).wait().success();
    expect::complete(&bed, "run.rcap", Mode::Counting);
}

#[test]
fn the_report_accounts_for_every_dispatch() {
    let bed = Bed::new();
    let output = bed.record(["--set", "overview", "--kernel", "spin_for"], "puppet", ["run:17", "empty:26", "sync"]);
    assert_eq!(output.stdout, "done\n");
    let report: Vec<_> = output.stderr.lines().filter(|line| !line.contains("SharedSignalPool")).collect();
    assert!(report.len() <= 8, "{output}");
    output.says("serialis").says("43 dispatches").says("17 counted").says("26 ").says("run.rcap");
}

#[test]
fn an_empty_capture_explains_itself() {
    let bed = Bed::new();
    Process::spawn(&mut shell(&bed, "true"), false).wait().success().says("never loaded");
    bed.ranalyze(["run.rcap"]).success();
    bed.record([], "puppet", ["gpu:0"]).says("no dispatches");
    bed.ranalyze(["run.rcap"]).success();
    bed.record(["--kernel", "no_such_kernel"], "launches", []).says("matched");
}

#[test]
fn without_a_gpu_rcap_says_so() {
    let bed = Bed::new().fault(Fault::NoDriver);
    let warning = "warning: no AMD GPU is listed in /sys/class/kfd/kfd/topology/nodes, so nothing can be recorded";
    bed.rcap(["run", "-o", "run.rcap", "sh", "-c", "echo ran; exit 3"]).code(3).prints("ran\n").says(warning);
    bed.ranalyze(["run.rcap"]).success().says(warning);
}

/// As in a container: /dev/shm is tiny, and nothing in the temporary folder may be executed.
#[test]
fn a_tiny_dev_shm_and_a_noexec_temporary_folder_work_and_stay_empty() {
    let bed = Bed::new().env("HOME", "/nonexistent");
    let script = r#"mkdir tmp && export TMPDIR="$PWD/tmp" &&
        mount -t tmpfs -o noexec tmpfs tmp && mount -t tmpfs -o size=4k,noexec tmpfs /dev/shm &&
        "$0" run -m SQ_WAVES -o run.rcap "$1" 2000 && find tmp /dev/shm -mindepth 1 -printf 'left %p\n'"#;
    let output = bed.run("sh", ["-c", script, &bed.tool("rcap"), &bed.program("launches")]).success();
    assert_eq!(output.values("left ").count(), 0, "{output}");
    expect::complete(&bed, "run.rcap", Mode::Counting);
}

#[test]
fn what_rcap_shares_with_the_program_has_no_name_that_other_users_could_open() {
    let bed = Bed::new();
    let mut rcap = Process::spawn(&mut bed.record_command([], "puppet", ["run:3", "sync", "say:ready", "wait"]), true);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", rcap.line("ready "))).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ") && !line.contains("simgpu")).collect();
    assert!(!shared.is_empty(), "{maps}");
    for line in shared {
        let path = &line[line.find('/').unwrap()..];
        let private = || std::fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0;
        assert!(path.ends_with("(deleted)") || private(), "{line}");
    }
    rcap.wait().success();
}

#[test]
fn the_capture_keeps_no_secret_of_the_environment() {
    let bed = Bed::new().env("API_TOKEN", "hunter2").env("HIP_VISIBLE_DEVICES", "0");
    bed.record([], "launches", []);
    let capture = rcap_format::Capture::open(bed.path("run.rcap")).unwrap();
    let facts = format!("{:?}", capture.metadata());
    assert!(facts.contains("HIP_VISIBLE_DEVICES") && !facts.contains("hunter2"));
}
