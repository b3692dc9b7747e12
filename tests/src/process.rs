//! Child processes that cannot hang a test or outlive it.

use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs::File};

/// Far more than any test needs on a loaded machine: this is for hangs.
const PATIENCE: Duration = Duration::from_secs(120);

/// A running command, in a process group of its own that is killed when this is dropped.
pub struct Process {
    child: Child,
    command: String,
    stdout: File,
    stderr: File,
    patience: Duration,
}

/// How a command ended.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

/// Now, on the clock of the truth log.
pub fn boot_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn poll<T>(patience: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match check() {
            None if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(5)),
            outcome => return outcome,
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, || holds().then_some(())).is_some(), "gave up waiting until {what}");
}

/// Reads without moving the position, which the child shares.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().expect("the file is open").len() as usize];
    file.read_exact_at(&mut bytes, 0).expect("the file only grows");
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Process {
    /// Output goes to files, so that nothing blocks on a full pipe or waits for a stray child. Input is a pipe, to be
    /// written by [`Process::send`], if `interactive`.
    pub fn spawn(command: &mut Command, interactive: bool) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
        command.stdout(stdout.try_clone().expect("a descriptor")).stderr(stderr.try_clone().expect("a descriptor"));
        command.stdin(if interactive { Stdio::piped() } else { Stdio::null() }).process_group(0);
        // A shell starts background jobs with SIGINT ignored, and the tests may be one.
        let restore_interrupt = || {
            // SAFETY: a plain system call.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: that call is safe between fork and exec.
        unsafe { command.pre_exec(restore_interrupt) };
        // The start of the line, which enters ROCm's namespace, is always the same.
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line: Vec<_> = words.skip(if command.get_program() == "unshare" { 8 } else { 0 }).collect();
        let line = format!("{line:?}");
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {line}: {error}"));
        Process { child, command: line, stdout, stderr, patience: PATIENCE }
    }

    pub fn patience(mut self, patience: Duration) -> Process {
        self.patience = patience;
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().expect("an interactive process").write_all(bytes).expect("the process reads");
    }

    /// Signals one process, which must be this one or a descendant in its group.
    #[track_caller]
    pub fn signal(&self, pid: u32, signal: i32) {
        // SAFETY: plain system calls.
        unsafe {
            assert_eq!(libc::getpgid(pid as i32), self.pid() as i32, "process {pid} is not ours\n{self}");
            libc::kill(pid as i32, signal);
        }
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        // SAFETY: a plain system call. The group's id stays ours until its leader is reaped, which only `drop` does.
        unsafe { libc::killpg(self.pid() as i32, signal) };
    }

    /// Waits for a line of standard output that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn line(&self, prefix: &str) -> String {
        let find = || {
            let text = contents(&self.stdout);
            text.split_inclusive('\n').find_map(|line| Some(line.strip_suffix('\n')?.strip_prefix(prefix)?.to_owned()))
        };
        poll(self.patience, find).unwrap_or_else(|| panic!("no line starts with {prefix:?}\n{self}"))
    }

    /// The exit status, if the process has ended. It is left unreaped.
    pub fn status(&self) -> Option<ExitStatus> {
        use std::os::unix::process::ExitStatusExt;
        // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` fills in the fields that are read.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            let shift = if info.si_code == libc::CLD_EXITED { 8 } else { 0 };
            (info.si_pid() != 0).then(|| ExitStatus::from_raw(info.si_status() << shift))
        }
    }

    /// Closes standard input and waits for the end. Descendants live on until `self` is dropped.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.child.stdin.take();
        let status = poll(self.patience, || self.status());
        let status = status.unwrap_or_else(|| panic!("still running after {:?}\n{self}", self.patience));
        Output { status, stdout: contents(&self.stdout), stderr: contents(&self.stderr), command: self.command.clone() }
    }

    /// Standard output as it is, once the process has ended.
    pub fn stdout_bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stdout.rewind().and_then(|()| self.stdout.read_to_end(&mut bytes)).expect("the file is open");
        bytes
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
        _ = self.child.wait();
    }
}

fn describe(f: &mut fmt::Formatter, command: &str, stdout: &str, stderr: &str) -> fmt::Result {
    let tail = |text: &str| text[text.ceil_char_boundary(text.len().saturating_sub(4000))..].to_owned();
    write!(f, "command: {command}\n--- stdout\n{}--- stderr\n{}", tail(stdout), tail(stderr))
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        describe(f, &self.command, &contents(&self.stdout), &contents(&self.stderr))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.status)?;
        describe(f, &self.command, &self.stdout, &self.stderr)
    }
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Output {
        self.code(0)
    }

    #[track_caller]
    pub fn code(self, code: i32) -> Output {
        assert!(self.status.code() == Some(code), "expected exit status {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Output {
        assert!(self.stdout.contains(text), "expected {text:?} on standard output; {self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Output {
        assert!(self.stderr.contains(text), "expected {text:?} on standard error; {self}");
        self
    }

    /// The rest of each line of standard output that starts with `prefix`.
    pub fn values<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.stdout.lines().filter_map(move |line| line.strip_prefix(prefix))
    }
}
