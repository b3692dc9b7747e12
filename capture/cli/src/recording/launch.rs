//! Starting the program with our library in it, and seeing it through to its end.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rcap_protocol::{PLAN_VARIABLE, Plan};
use rustix::process::Pid;

use super::foreground::Foreground;
use super::library_holder::{self, LibraryHolder};
use crate::signals::{self, Inherited};

/// The rings hold several times what a program can produce in this time.
const POLL_PERIOD: Duration = Duration::from_millis(5);
/// Sampling goes on for long, and waking up is much of what it costs.
const SAMPLING_POLL_PERIOD: Duration = Duration::from_millis(10);

/// The program could not be run.
#[derive(Debug)]
pub struct NotStarted {
    program: OsString,
    cause: std::io::Error,
}

impl NotStarted {
    pub fn status(&self) -> u8 {
        if self.cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", rcap_format::secrets::masked(&self.program.to_string_lossy()), self.cause)
    }
}

impl std::error::Error for NotStarted {}

pub struct Launcher {
    holder: LibraryHolder,
    inherited: Inherited,
    preload: bool,
    is_sampling: bool,
    /// Kept open, so that a stray child of one run does not find the next run's plan under the same path.
    plans: Vec<File>,
    /// The last signal that asked for the run to end.
    interrupted_by: Option<i32>,
    /// Whether SIGINT ended the program, or came between two of its runs.
    was_interrupted: bool,
}

impl Launcher {
    /// Call this before any thread is started.
    pub fn new(holder: LibraryHolder, preload: bool) -> Self {
        let inherited = signals::block();
        signals::block_also(libc::SIGTSTP);
        Self {
            holder,
            inherited,
            preload,
            is_sampling: false,
            plans: Vec::new(),
            interrupted_by: None,
            was_interrupted: false,
        }
    }

    /// Why the program cannot be recorded, if it cannot. It is run all the same.
    pub fn obstacle(&self) -> Option<String> {
        self.holder.obstacle()
    }

    /// Has the program load our library, and follow `plan`.
    fn inject(&mut self, process: &mut Command, plan: &Plan) -> Result<()> {
        let Some(library) = &self.holder.library_path()? else { return Ok(()) };
        let plan_file = library_holder::sealed_file("rcap-plan", &plan.to_bytes()?).context("cannot store the plan")?;
        process.env(PLAN_VARIABLE, library_holder::path_of(std::process::id(), &plan_file));
        self.plans.push(plan_file);

        // First among the tools, so that any other's handler ends up in front of ours and sees only the program.
        process.env("HSA_TOOLS_LIB", prepended("HSA_TOOLS_LIB", library, " "));
        // A runtime that finds one of rocprofiler-sdk's tools, as PyTorch has, skips HSA_TOOLS_LIB without either of these.
        for name in ["HSA_TOOLS_DISABLE_REGISTER", "HSA_TOOLS_ROCPROFILER_V1_TOOLS", "HSA_TOOLS_REPORT_LOAD_FAILURE"] {
            process.env(name, std::env::var_os(name).unwrap_or_else(|| "1".into()));
        }
        if self.preload {
            process.env("LD_PRELOAD", prepended("LD_PRELOAD", library, ":"));
            // AddressSanitizer refuses to start unless it is the first library.
            process.env("ASAN_OPTIONS", prepended("ASAN_OPTIONS", "verify_asan_link_order=0", ":"));
        }
        Ok(())
    }

    pub fn start(&mut self, command: &[OsString], plan: &Plan) -> Result<Child> {
        let mut process = Command::new(&command[0]);
        self.inject(process.args(&command[1..]), plan)?;
        let (inherited, await_library) = (self.inherited, self.holder.wait_in_child());
        // SAFETY: both are async-signal-safe.
        unsafe {
            process.pre_exec(move || {
                await_library()?;
                inherited.restore();
                Ok(())
            })
        };
        let spawned = process.spawn();
        self.holder.confirm()?;
        let child = spawned.map_err(|cause| NotStarted { program: command[0].clone(), cause })?;
        self.is_sampling = plan.sampling.is_some();
        Ok(child)
    }

    /// Calls `poll` until the program ends, and passes on the signals that were meant for it. `poll` returns whether it
    /// has more to do at once.
    pub fn follow(&mut self, mut child: Child, mut poll: impl FnMut() -> bool) -> Result<ExitStatus> {
        let awaited = [&signals::PASSED_ON[..], &[libc::SIGCHLD]].concat();
        let period = if self.is_sampling { SAMPLING_POLL_PERIOD } else { POLL_PERIOD };
        let foreground = Foreground::of(Pid::from_child(&child));
        loop {
            foreground.as_ref().inspect(|foreground| foreground.poll());
            let pause = if poll() { Duration::ZERO } else { period };
            match signals::take(&awaited, pause) {
                None => {}
                Some(libc::SIGCHLD) => {
                    if let Some(status) = child.try_wait().context("cannot wait for the program")? {
                        self.was_interrupted = status.signal() == Some(libc::SIGINT);
                        return Ok(status);
                    }
                }
                Some(signal) => {
                    if signals::ENDINGS.contains(&signal) {
                        self.interrupted_by = Some(signal);
                    }
                    self.recipient(signal, &child).inspect(|recipient| recipient.send(signal));
                }
            }
            // It is left pending, so that the kernel takes it back if we are told to continue meanwhile.
            if signals::is_pending(libc::SIGTSTP) {
                let recipient = self.recipient(libc::SIGTSTP, &child);
                recipient.inspect(|recipient| recipient.send(libc::SIGTSTP));
                signals::let_in(libc::SIGTSTP);
                recipient.inspect(|recipient| recipient.send(libc::SIGCONT));
            }
        }
    }

    /// Who must be sent a signal that we got, for the program to get it as it would alone.
    fn recipient(&mut self, signal: i32, child: &Child) -> Option<Recipient> {
        let (program, was_for_group) = (Pid::from_child(child), self.holder.also_got(signal));
        match signals::group_of(program) {
            _ if !was_for_group => Some(Recipient::Process(program)),
            Some(group) if group == program => Some(Recipient::Group(group)),
            group if group == signals::group_of(rustix::process::getpid()) => None,
            _ => Some(Recipient::Process(program)),
        }
    }

    /// Whether a signal has asked for the run to end, between two runs of the program included.
    pub fn interruption(&mut self) -> Option<i32> {
        if self.interrupted_by.is_none() {
            self.interrupted_by = signals::take(&signals::ENDINGS, Duration::ZERO);
            self.was_interrupted |= self.interrupted_by == Some(libc::SIGINT);
        }
        self.interrupted_by
    }

    /// Whether SIGINT ended the program, or came when there was no program to take it.
    pub fn was_interrupted(&mut self) -> bool {
        self.interruption();
        self.was_interrupted
    }
}

/// The program, or the process group that it has made for itself.
#[derive(Clone, Copy)]
enum Recipient {
    Process(Pid),
    Group(Pid),
}

impl Recipient {
    fn send(self, signal: i32) {
        let target = match self {
            Self::Process(pid) => pid.as_raw_pid(),
            Self::Group(pid) => -pid.as_raw_pid(),
        };
        // SAFETY: the program has not been waited for, so the id is still its own.
        unsafe { libc::kill(target, signal) };
    }
}

fn prepended(variable: &str, first: &str, separator: &str) -> OsString {
    let mut value = OsString::from(first);
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        value.extend([separator.into(), rest]);
    }
    value
}
