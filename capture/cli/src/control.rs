//! `rcap start`, `rcap stop` and `rcap dump`: steer a recording that is under way.

use anyhow::{Result, bail, ensure};

use crate::messages::{self, brief, say};
use crate::processes;
use crate::steering::{Action, Asked, Recording};

#[derive(clap::Args)]
pub struct Args {
    /// The process id of `rcap run`, of the program, or of the launcher of several ranks [default: your only recording]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
}

pub fn run(action: Action, args: &Args) -> Result<u8> {
    let all: Vec<_> = Recording::all()?.into_iter().collect();
    let chosen = match args.pid {
        Some(pid) => around(pid, all)?,
        None => own(all)?,
    };
    // All are asked before any is waited for, so that the ranks of a job act together.
    let asked: Vec<_> = chosen.iter().map(|recording| recording.ask(action)).collect();
    let mut status = 0;
    for (Recording { pid, .. }, asked) in chosen.iter().zip(asked) {
        match asked.and_then(Asked::answer) {
            Ok(path) if action == Action::Dump => messages::print(path + "\n")?,
            Ok(text) => say(format_args!("process {pid}: {text}")),
            Err(error) => {
                say(format_args!("error: process {pid}: {error:#}"));
                status = crate::FAILED;
            }
        }
    }
    Ok(status)
}

/// The recording that a process makes or is part of, or else those of the job that it launched.
fn around(pid: u32, mut all: Vec<Recording>) -> Result<Vec<Recording>> {
    ensure!(processes::user(pid).is_some(), "there is no process {pid}");
    if let Some(recorder) = processes::lineage(pid).find(|&pid| all.iter().any(|recording| recording.pid == pid)) {
        all.retain(|recording| recording.pid == recorder);
        return Ok(all);
    }
    all.retain(|recording| processes::lineage(recording.pid).any(|ancestor| ancestor == pid));
    ensure!(
        !all.is_empty(),
        "process {pid} is not being recorded; only a program that was launched with `rcap run` can be, and --paused makes that cheap"
    );
    one_run(all)
}

fn own(mut all: Vec<Recording>) -> Result<Vec<Recording>> {
    all.retain(|recording| processes::user(recording.pid) == Some(rustix::process::geteuid().as_raw()));
    ensure!(
        !all.is_empty(),
        "you have no recording under way on this host; launch one with `rcap run --paused PROGRAM`"
    );
    one_run(all)
}

fn one_run(recordings: Vec<Recording>) -> Result<Vec<Recording>> {
    if recordings.iter().all(|recording| recording.run == recordings[0].run) {
        return Ok(recordings);
    }
    let describe = |recording: &Recording| {
        let mut command = processes::arguments(recording.pid).unwrap_or_default();
        rcap_format::secrets::mask_command(&mut command);
        format!("\n  {}  {}", recording.pid, brief(&command.get(1..).unwrap_or_default().join(" ")))
    };
    let list: String = recordings.iter().map(describe).collect();
    bail!("several recordings are under way; name one by its process id:{list}")
}
