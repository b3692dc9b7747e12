//! A capture that is being written: the recorder, the sensors beside it, and the printing of what they report.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, anyhow};
use rcap_recorder::{Event, Recorder, Summary};

use super::config::RecordingConfig;
use super::dumps::Dumps;
use super::output::Output;
use super::sensors::Sensors;
use crate::messages::{count, say, warn};
use crate::steering::{Action, Request, Server};

pub struct Session {
    pub recorder: Recorder,
    path: PathBuf,
    wants_sensors: bool,
    is_sampling: bool,
    /// They start when the program reports its runtime, since amd-smi is looked for beside that.
    sensors: Option<Sensors>,
    steering: Server,
    dumps: Dumps,
    /// Those that came while another dump was being written.
    dump_requests: VecDeque<Request>,
}

impl Session {
    pub fn start(file: File, path: &Path, config: &RecordingConfig) -> Result<Self> {
        keep_freed_memory();
        let mut recorder = Recorder::start(file, config.recorder_config())
            .with_context(|| format!("cannot write {}", path.display()))?;
        if let Some(options) = config.code_options()? {
            recorder.sink().keep_code(options);
        }
        let mut session = Self {
            steering: Server::bind(&recorder.sink().run().id).context("cannot open a socket for `rcap start`")?,
            dumps: Dumps::default(),
            dump_requests: VecDeque::new(),
            recorder,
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
        self.serve();
        self.handle_events();
        is_busy
    }

    /// The program has started, so the capture takes its name.
    pub fn keep(&mut self, output: &mut Output) {
        match output.keep() {
            Ok(file) => self.recorder.sink().settle(file),
            Err(error) => self.recorder.sink().fail(std::io::Error::other(error.root_cause().to_string()).into()),
        }
        self.path.clone_from(&output.path);
    }

    /// Carries out `rcap start`, `stop` and `dump`.
    fn serve(&mut self) {
        match self.steering.receive() {
            None => {}
            Some(request) if self.recorder.has_failed() => {
                request
                    .answer(Err(anyhow!("the recording has ended, as {} could not be written", self.path.display())));
            }
            Some(request) if request.action == Action::Dump => self.dump_requests.push_back(request),
            Some(request) => {
                let holds = request.action == Action::Stop;
                let text = if holds { "stopped recording, until `rcap start`" } else { "recording" };
                request.answer(self.recorder.steer(holds).map(|()| text.into()).map_err(Into::into));
            }
        }
        if !self.dumps.is_busy()
            && let Some(request) = self.dump_requests.pop_front()
        {
            self.dump(request);
        }
    }

    fn dump(&mut self, request: Request) {
        match self.recorder.dump() {
            Ok(dump) => self.dumps.start(dump, &self.path, request),
            Err(error) => request.answer(Err(error.into())),
        }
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
        self.dumps.wait();
        while let Some(request) = self.dump_requests.pop_front() {
            self.dump(request);
            self.dumps.wait();
        }
        self.handle_events();
        if let Some(sensors) = self.sensors {
            sensors.finish(self.recorder.sink());
        }
        let summary = self.recorder.finish(status);
        summary.events.iter().for_each(|event| print(event, path));
        say(&summary.report);
        let path = path.display();
        if summary.is_whole && summary.has_pc_samples {
            say(format_args!(
                "wrote {path}; next: ranalyze {path}, and for a kernel's hot lines: ranalyze source {path} --kernel NAME"
            ));
        } else if summary.is_whole {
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
        Event::SourcesCopied(files) => {
            let lines: String =
                files.iter().map(|file| format!("\n  {}", file.display().to_string().escape_debug())).collect();
            say(format_args!("--source copies {}:{lines}", count(files.len(), "file")));
        }
        Event::WriteFailed(error) => {
            let path = path.display();
            say(format_args!("error: cannot write {path}: {error}; recording has stopped, and the program runs on"));
        }
        Event::RuntimeStarted(_) => {}
    }
}

/// Each batch takes a few megabytes for a moment. If the allocator gave them back, the next would fault on every page.
fn keep_freed_memory() {
    // SAFETY: these only set numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
