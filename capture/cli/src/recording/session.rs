//! A capture that is being written: the recorder, the sensors beside it, and the printing of what they report.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use rcap_recorder::{Event, Recorder, Summary};

use super::config::RecordingConfig;
use super::sensors::Sensors;
use crate::messages::{say, warn};

pub struct Session {
    pub recorder: Recorder,
    path: PathBuf,
    wants_sensors: bool,
    is_sampling: bool,
    /// They start when the program reports its runtime, since amd-smi is looked for beside that.
    sensors: Option<Sensors>,
}

impl Session {
    pub fn start(file: File, path: &Path, config: &RecordingConfig) -> Result<Self> {
        let recorder = Recorder::start(file, config.recorder_config());
        let mut session = Self {
            recorder: recorder.with_context(|| format!("cannot write {}", path.display()))?,
            path: path.to_owned(),
            wants_sensors: config.request.sensors,
            is_sampling: config.request.collection.sampling().is_some(),
            sensors: None,
        };
        session.handle_events();
        Ok(session)
    }

    /// Takes what has arrived. Returns whether that was a lot.
    pub fn poll(&mut self) -> bool {
        if let Some(sensors) = &mut self.sensors {
            sensors.poll(self.recorder.sink());
        }
        let is_busy = self.recorder.poll();
        self.handle_events();
        is_busy
    }

    /// The program has ended.
    pub fn end_run(&mut self) {
        self.recorder.end_run();
        self.handle_events();
    }

    fn handle_events(&mut self) {
        for event in self.recorder.take_events() {
            match event {
                Event::RuntimeStarted(runtime) if self.wants_sensors => {
                    self.sensors = Some(Sensors::start(runtime, self.is_sampling, self.recorder.sink()));
                }
                other => print(&other, &self.path),
            }
        }
    }

    /// Closes the capture, which is now at `path`, and says what is in it.
    pub fn finish(mut self, status: ExitStatus, path: &Path) -> Summary {
        self.handle_events();
        if let Some(sensors) = self.sensors {
            sensors.finish(self.recorder.sink());
        }
        let summary = self.recorder.finish(status);
        summary.events.iter().for_each(|event| print(event, path));
        say(&summary.report);
        let path = path.display();
        if summary.is_whole {
            say(format_args!("wrote {path}; next: ranalyze {path}"));
        } else {
            say(format_args!("{path} is cut short, and holds what was written before the error"));
        }
        summary
    }
}

fn print(event: &Event, path: &Path) {
    match event {
        Event::Warning(text) => warn(text),
        Event::WriteFailed(error) => {
            let path = path.display();
            say(format_args!("error: cannot write {path}: {error}; recording has stopped, and the program runs on"));
        }
        Event::RuntimeStarted(_) => {}
    }
}
