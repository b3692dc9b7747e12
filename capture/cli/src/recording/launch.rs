//! Starting the program with our library in it, and seeing it through to its end.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rcap_protocol::{PLAN_VARIABLE, Plan};

use super::library_holder::{self, LibraryHolder};
use crate::signals::{self, Inherited};

/// The rings hold several times what a program can produce in this time.
const POLL_PERIOD: Duration = Duration::from_millis(2);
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
        write!(f, "cannot run {}: {}", self.program.display(), self.cause)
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
}

impl Launcher {
    /// Call this before any thread is started.
    pub fn new(preload: bool) -> Result<Self> {
        let inherited = signals::block();
        Ok(Self {
            holder: LibraryHolder::start()?,
            inherited,
            preload,
            is_sampling: false,
            plans: Vec::new(),
            interrupted_by: None,
        })
    }

    pub fn start(&mut self, command: &[OsString], plan: &Plan) -> Result<Child> {
        let plan_file = library_holder::sealed_file("rcap-plan", &plan.to_bytes()?).context("cannot store the plan")?;
        let library = &self.holder.library_path;
        let mut process = Command::new(&command[0]);
        process.args(&command[1..]).env(PLAN_VARIABLE, library_holder::path_of(std::process::id(), &plan_file));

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
        let inherited = self.inherited;
        // SAFETY: `restore` is async-signal-safe.
        unsafe {
            process.pre_exec(move || {
                inherited.restore();
                Ok(())
            })
        };
        let child = process.spawn().map_err(|cause| NotStarted { program: command[0].clone(), cause })?;
        self.plans.push(plan_file);
        self.is_sampling = plan.sampling.is_some();
        Ok(child)
    }

    /// Calls `poll` until the program ends, and passes on the signals that were meant for it. `poll` returns whether it
    /// has more to do at once.
    pub fn follow(&mut self, mut child: Child, mut poll: impl FnMut() -> bool) -> Result<ExitStatus> {
        let awaited = [&signals::PASSED_ON[..], &[libc::SIGCHLD]].concat();
        let period = if self.is_sampling { SAMPLING_POLL_PERIOD } else { POLL_PERIOD };
        loop {
            let pause = if poll() { Duration::ZERO } else { period };
            match signals::take(&awaited, pause) {
                None => {}
                Some(libc::SIGCHLD) => {
                    if let Some(status) = child.try_wait().context("cannot wait for the program")? {
                        return Ok(status);
                    }
                }
                Some(signal) => {
                    if !matches!(signal, libc::SIGUSR1 | libc::SIGUSR2) {
                        self.interrupted_by = Some(signal);
                    }
                    if !self.holder.also_got(signal) {
                        // SAFETY: the child has not been waited for, so the id is still its own.
                        unsafe { libc::kill(child.id() as i32, signal) };
                    }
                }
            }
        }
    }

    /// Whether a signal has asked for the run to end, between two runs of the program included.
    pub fn interruption(&mut self) -> Option<i32> {
        self.interrupted_by
            .or_else(|| signals::take(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM], Duration::ZERO))
    }
}

fn prepended(variable: &str, first: &str, separator: &str) -> OsString {
    let mut value = OsString::from(first);
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        value.extend([separator.into(), rest]);
    }
    value
}
