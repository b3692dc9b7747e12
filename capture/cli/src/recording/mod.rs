//! Recording a program. `run`, `sample` and `replay` each make a [`RecordingRequest`]. [`record`] checks it into a
//! [`RecordingConfig`], and runs the program as often as its passes need.

mod announce;
mod config;
mod dumps;
mod foreground;
mod launch;
mod library_holder;
mod limiter;
mod output;
mod pc_sampling;
mod request;
mod sampling;
mod sensors;
mod session;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail, ensure};
use rcap_recorder::snapshots;
use rustix::fs::{FileType, SeekFrom};

pub use config::RecordingConfig;
pub use launch::NotStarted;
pub use pc_sampling::check_runtime as check_runtime_for_pc_sampling;
pub use request::{Collection, DispatchCounting, KeptCode, PcSampling, Program, RecordingRequest, Sampling};

use crate::messages::{count, say};
use crate::signals;
use launch::Launcher;
use library_holder::LibraryHolder;
use limiter::SuspendedLimiters;
use output::Output;
use session::Session;

pub struct Recorded {
    /// The program's exit status, as a shell gives it.
    status: u8,
    /// Whether Ctrl-C ended the program, or came when there was no program to take it.
    was_interrupted: bool,
    pub has_samples: bool,
}

impl Recorded {
    /// The status to exit with. After Ctrl-C we die of the signal in its place, as the program did: a shell shows the
    /// same status for both, but takes an exit to mean that the interrupt was dealt with, and goes on with its script.
    pub fn exit(&self) -> u8 {
        if self.was_interrupted {
            signals::raise(libc::SIGINT);
        }
        self.status
    }
}

pub fn record(request: RecordingRequest) -> Result<Recorded> {
    let holder = LibraryHolder::start()?;
    let config = &RecordingConfig::new(request)?;
    let (request, runs) = (&config.request, config.runs());
    let command = request.program.command();
    let input_position = if runs > 1 { check_rerun(config)? } else { None };

    request.collection.snapshot_folder().map(snapshots::prepare_folder).transpose()?;
    let mut launcher = Launcher::new(holder, matches!(request.program, Program::Users { preload: true, .. }));
    let (mut output, file) = Output::create(request.output.as_deref(), &command[0], config.rank, request.force)?;
    let mut session = Session::start(file, &output.path, config)?;
    announce::announce(config);
    let _limiters = SuspendedLimiters::of(config.counted_gpus(), session.recorder.sink());

    if let Some(obstacle) = launcher.obstacle() {
        session.recorder.report_unrecorded(format!("the program runs unrecorded: {obstacle}"));
    }

    let mut status = ExitStatus::default();
    for index in 0..runs {
        let pass = index + 1;
        if runs > 1 {
            say(format_args!("pass {pass} of {runs}"));
            input_position.map(|position| rustix::fs::seek(std::io::stdin(), SeekFrom::Start(position)));
        }
        let mut plan = config.library_plan(index);
        let listening =
            session.recorder.begin_run(index as u32, &mut plan).context("cannot open a socket for the program");
        let running = match listening.and_then(|()| launcher.start(command, &plan)) {
            Ok(running) => running,
            Err(error) if index == 0 => return Err(error),
            Err(error) => {
                session.recorder.warn(format!("{error:#}; the capture keeps the first {}", count(index, "pass")));
                let code = error.downcast_ref().map_or(crate::FAILED, NotStarted::status);
                status = ExitStatus::from_raw(i32::from(code) << 8);
                break;
            }
        };
        if index == 0 {
            session.keep(&mut output);
            config.gpu_warnings().for_each(|warning| session.recorder.warn(warning));
        }
        status = launcher.follow(running, || session.poll())?;
        session.end_run();
        if pass == runs {
            break;
        }
        if let Some(signal) = launcher.interruption()
            && status.success()
        {
            status = ExitStatus::from_raw(signal);
        }
        if !status.success() || session.recorder.has_failed() {
            let cause = if session.recorder.has_failed() { "a failed write".into() } else { status.to_string() };
            session.recorder.warn(format!(
                "pass {pass} of {runs} ended with {cause}, so the rest were not run; what was recorded is kept"
            ));
            break;
        }
    }
    let summary = session.finish(status, &output.path);
    Ok(Recorded {
        status: shell_status(status),
        was_interrupted: launcher.was_interrupted(),
        has_samples: summary.has_samples,
    })
}

/// The exit code, or 128 + n after signal n.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8
}

/// Checks that the program can be run again, and returns where its input begins if that is a file.
fn check_rerun(config: &RecordingConfig) -> Result<Option<u64>> {
    let (rank, runs) = (config.rank, config.runs());
    let advice = if config.pc_pass.is_some() {
        "--pc-sample needs a run without counters or snapshots; record the two apart".into()
    } else {
        format!("these counters need {runs} passes; take them in one run with --replay rotate or --replay kernel")
    };
    ensure!(
        !rank.is_some_and(|rank| rank.is_one_of_several()),
        "one rank of a job cannot be run again by itself, and {advice}"
    );
    match rustix::fs::fstat(std::io::stdin()).map(|input| FileType::from_raw_mode(input.st_mode)) {
        Ok(FileType::Fifo | FileType::Socket) => {
            bail!(
                "standard input is a pipe, which cannot be read again, and {advice}, or redirect it from a file or /dev/null"
            )
        }
        Ok(FileType::RegularFile) => Ok(rustix::fs::tell(std::io::stdin()).ok()),
        _ => Ok(None),
    }
}
