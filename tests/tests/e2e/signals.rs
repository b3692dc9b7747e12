//! Signals do what they would without rcap, also to a program with a process group of its own, and to a shell's loop.

use libc::{SIGCONT, SIGINT, SIGTERM, SIGTSTP};
use rcap_tests::{Bed, Process, wait_until};

/// It and its child end with standard input, as they are outside the group that the test kills.
const OWN_GROUP: &str = r#"
import os, signal, sys
os.setpgid(0, 0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
if child := os.fork():
    print("ready", os.getpid(), child, flush=True)
sys.stdin.read()
"#;

fn state(pid: &str) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

fn with_own_group(bed: &Bed) -> (Process, Vec<String>) {
    let mut command = bed.command(bed.tool("rcap"));
    let rcap = Process::spawn(command.args(["run", "-o", "run.rcap", "python3", "-c", OWN_GROUP]), true);
    let pids = rcap.line("ready ").split(' ').map(str::to_owned).collect();
    (rcap, pids)
}

#[test]
fn a_signal_to_rcaps_group_reaches_the_group_that_the_program_made() {
    use std::os::unix::process::ExitStatusExt;
    for (signal, status) in [(SIGTERM, (Some(128 + SIGTERM), None)), (SIGINT, (None, Some(SIGINT)))] {
        let bed = Bed::new();
        let (mut rcap, pids) = with_own_group(&bed);
        rcap.signal_group(signal);
        wait_until("both have ended", || pids.iter().all(|pid| matches!(state(pid), None | Some('Z'))));
        let output = rcap.wait().says("wrote run.rcap");
        assert_eq!((output.status.code(), output.status.signal()), status);
    }
}

#[test]
fn ctrl_z_stops_the_group_that_the_program_made_and_fg_continues_it() {
    let bed = Bed::new();
    let (mut rcap, mut pids) = with_own_group(&bed);
    pids.push(rcap.pid().to_string());
    for _ in 0..2 {
        rcap.signal_group(SIGTSTP);
        wait_until("all have stopped", || pids.iter().all(|pid| state(pid) == Some('T')));
        rcap.signal_group(SIGCONT);
        wait_until("all run again", || pids.iter().all(|pid| state(pid) != Some('T')));
    }
    rcap.wait().success();
}

fn interrupt_loop(program: &str) -> String {
    let bed = Bed::new();
    let script = r#"for n in 1 2; do "$0" run --force -o run.rcap python3 -c "$1" $n; echo "went on with $?"; done"#;
    let mut command = bed.command("env");
    let mut shell =
        Process::spawn(command.args(["--default-signal=INT", "bash", "-c", script, &bed.tool("rcap"), program]), true);
    shell.line("ready");
    shell.signal_group(SIGINT);
    wait_until("the capture is closed", || shell.to_string().contains("wrote run.rcap"));
    shell.wait().values("went on with ").collect::<Vec<_>>().join(" ")
}

#[test]
fn ctrl_c_ends_a_loop_unless_the_program_deals_with_it() {
    let program =
        |handler| format!("import os, signal as s; s.signal(2, {handler}); print('ready', flush=True); os.read(0, 1)");
    assert_eq!(interrupt_loop(&program("s.SIG_DFL")), "");
    assert_eq!(interrupt_loop(&program("lambda *_: os._exit(3)")), "3 0");
}

#[test]
fn a_shell_shows_130_after_sigint() {
    let bed = Bed::new();
    let script = r#""$0" run -o run.rcap sh -c 'kill -INT $$'; echo "status $?""#;
    bed.run("env", ["--default-signal=INT", "bash", "-c", script, &bed.tool("rcap")]).prints("status 130\n");
}

/// An interactive shell on a real terminal. `timeout` makes a process group, in which `sed` reads.
#[test]
fn at_a_prompt_a_program_with_its_own_group_has_the_terminal() {
    const TERMINAL: &str = r#"
import glob, os, pty, re, sys, time
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], dict(os.environ, PS1="prompt>", HISTFILE="", RCAP=sys.argv[1]))
seen = b""
def step(typed, awaited):
    global seen
    os.write(terminal, typed)
    while awaited not in seen:
        seen += os.read(terminal, 4096)
    before, _, seen = seen.partition(awaited)
    print(before + awaited, flush=True)
step(b"", b"prompt>")
step(b"\"$RCAP\" run -o run.rcap timeout 100 sed -u s/in/out/\nin1\n", b"out1")
step(b"\x1a", b"prompt>")
def is_stopped_sed(path):
    try:
        return re.search(rb"\(sed\) T \d+ \d+ %d " % pid, open(path, "rb").read())
    except OSError:
        return False
# The shell waits for rcap alone, and a sed that has yet to stop would read what is typed next.
while not any(map(is_stopped_sed, glob.glob("/proc/[0-9]*/stat"))):
    time.sleep(0.01)
step(b"fg\nin2\n", b"out2")
step(b"\x03", b"wrote run.rcap")
step(b"echo status $?\n", b"status 130")
step(b"exit\n", b"exit")
"#;
    let bed = Bed::new();
    bed.run("python3", ["-c", TERMINAL, &bed.tool("rcap")]).success().prints("Stopped");
}
