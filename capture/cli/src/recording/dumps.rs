//! `rcap dump`, in the recorder: files are written by a thread of their own, so that the rings stay drained.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use rcap_draft::Draft;
use rcap_format::End;
use rcap_protocol::boot_ns;
use rcap_recorder::{Dump, Excerpt};

use crate::steering::Request;

#[derive(Default)]
pub struct Dumps {
    made: u32,
    under_way: Option<JoinHandle<()>>,
}

impl Dumps {
    /// Each dump keeps its stretch in memory until it is written, so there is one at a time.
    pub fn is_busy(&self) -> bool {
        self.under_way.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Writes a dump of the capture at `path`, and then answers `request` with the file's name.
    pub fn start(&mut self, dump: Dump, path: &Path, request: Request) {
        self.made += 1;
        let (number, path) = (self.made, std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let work = move || request.answer(write(dump, &path, number).map(|path| path.display().to_string()));
        self.under_way = std::thread::Builder::new().name("rcap-dump".into()).spawn(work).ok();
    }

    pub fn wait(&mut self) {
        self.under_way.take().map(JoinHandle::join);
    }
}

fn write(Dump { capture, excerpt }: Dump, path: &Path, number: u32) -> Result<PathBuf> {
    anyhow::ensure!(capture.metadata()?.is_file(), "{} is not a regular file, so it has no dumps", path.display());
    let written = match excerpt {
        Some(excerpt) => write_excerpt(excerpt, &capture, path, number),
        None => rcap_recorder::sync(&capture).map(|()| path.to_owned()).map_err(Into::into),
    };
    written.with_context(|| format!("cannot write a dump of {}", path.display()))
}

fn write_excerpt(mut excerpt: Excerpt, mut capture: &File, path: &Path, number: u32) -> Result<PathBuf> {
    // Dumps may overlap, so only those of one number, from the ranks of one job, read as one run.
    if let Some(run) = &mut excerpt.metadata.run {
        run.id = format!("{}-dump{number}", run.id);
    }
    let draft = Draft::beside(path, Some(capture.metadata()?.permissions()))?;
    let mut end = End::default();
    end.end_ns = Some(boot_ns());
    excerpt.write(draft.file(), end)?;
    let mut number = number;
    let (file, name) = loop {
        let name = numbered(path, number);
        match draft.create(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            other => break (other?, name),
        }
    };
    rcap_recorder::sync(&file)?;
    // The capture has the latest dump until the end takes its place. The dump is safe whether or not that works.
    let _ = rcap_recorder::empty(capture)
        .and_then(|()| draft.file().rewind())
        .and_then(|()| std::io::copy(&mut draft.file(), &mut capture));
    Ok(name)
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-dump{number}."));
    name.push(path.extension().unwrap_or(OsStr::new("rcap")));
    path.with_file_name(name)
}
