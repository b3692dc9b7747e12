//! The recorder's life: takes the rings of the program's processes, and keeps them drained until the last run ends.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rcap_format::{AgentId, Counter, End, Metadata, Process, ProcessId};
use rcap_protocol::handover::Listener;
use rcap_protocol::{Plan, boot_ns};
use rustix::process::Pid;

use crate::messages::count;
use crate::{Context, Event, Report, SamplingStats, Sink, Stream, role};

/// Half the second that a killed recorder may lose.
const FLUSH_PERIOD: Duration = Duration::from_millis(500);

/// With fewer records than this in one round, the recorder can afford to sleep.
const BUSY_RECORDS: usize = 64;

pub struct RecorderConfig {
    /// What is known before the launch.
    pub metadata: Metadata,
    /// The counters of each GPU's node and pass, still without their shapes.
    pub counters: HashMap<(u32, u32), Vec<Counter>>,
    /// The GPUs that are to be sampled, each with its number of passes.
    pub sampled_gpus: Vec<(AgentId, usize)>,
    pub snapshot_folder: Option<PathBuf>,
}

/// How a recording ended.
pub struct Summary {
    /// Those that had not been taken yet.
    pub events: Vec<Event>,
    /// What was seen, timed and counted, and why the rest was not.
    pub report: String,
    pub is_whole: bool,
    pub has_samples: bool,
}

pub struct Recorder {
    context: Context,
    listener: Option<Listener>,
    streams: Vec<Stream>,
    /// The processes of this run that launched kernels, each with the time at which the system started it.
    launchers: Vec<(u64, ProcessId, Process)>,
    /// The last dispatch id of each process that has ended.
    last_ids: HashMap<Pid, u64>,
    replay: u32,
    processes: u32,
    last_flush: Instant,
}

impl Recorder {
    /// Starts a capture in `file`.
    pub fn start(file: File, config: RecorderConfig) -> Result<Self, rcap_format::Error> {
        let context = Context {
            sink: Sink::new(file, config.metadata)?,
            report: Report::default(),
            sampled: SamplingStats::new(config.sampled_gpus),
            planned: config.counters,
            window_ns: (0, u64::MAX),
            snapshot_folder: config.snapshot_folder,
        };
        let (streams, launchers, last_ids) = Default::default();
        Ok(Self {
            context,
            listener: None,
            streams,
            launchers,
            last_ids,
            replay: 0,
            processes: 0,
            last_flush: Instant::now(),
        })
    }

    /// Gets ready for one run of the program, and tells `plan` where to find us. Each run has a socket of its own, so
    /// that a stray child of one is not taken for a part of the next.
    pub fn begin_run(&mut self, replay: u32, plan: &mut Plan) -> std::io::Result<()> {
        plan.socket = format!("rcap-{}", uuid::Uuid::new_v4().simple());
        self.listener = Some(Listener::bind(&plan.socket)?);
        self.replay = replay;
        self.context.window_ns = plan.window_ns;
        self.context.report.runs += 1;
        Ok(())
    }

    /// Takes what has arrived. Returns whether that was a lot.
    pub fn poll(&mut self) -> bool {
        for (pid, ring) in self.listener.as_mut().map(Listener::receive).unwrap_or_default() {
            self.processes += 1;
            // A second ring from one process means that it has replaced its image.
            if let Some(index) = self.streams.iter().position(|stream| stream.pid() == pid) {
                let earlier = self.streams.remove(index);
                self.close(earlier);
            }
            match Stream::open(ProcessId(self.processes), pid, self.replay, ring) {
                Ok(stream) => self.streams.push(stream.numbered_after(self.last_ids.get(&pid).copied().unwrap_or(0))),
                Err(error) => self.warn(format!("process {} is not recorded: {error}", pid.as_raw_pid())),
            }
        }
        let records: usize = self.streams.iter_mut().map(|stream| stream.drain(&mut self.context)).sum();
        if self.last_flush.elapsed() >= FLUSH_PERIOD {
            self.last_flush = Instant::now();
            for stream in self.streams.extract_if(.., |stream| !stream.is_alive()).collect::<Vec<_>>() {
                self.close(stream);
            }
            self.streams.iter_mut().for_each(|stream| stream.flush(&mut self.context.sink));
            self.context.sink.flush();
        }
        records >= BUSY_RECORDS
    }

    fn close(&mut self, mut stream: Stream) {
        stream.drain(&mut self.context);
        self.last_ids.insert(stream.pid(), stream.last_id());
        self.launchers.extend(stream.close(&mut self.context));
    }

    /// The program has ended. Children that outlive it are not waited for.
    pub fn end_run(&mut self) {
        self.poll();
        self.listener = None;
        let strays = self.streams.iter().filter(|stream| stream.is_alive()).count();
        if strays > 0 {
            let strays = count(strays, "process");
            self.warn(format!("the program left {strays} running, whose GPU work from here on is not recorded"));
        }
        std::mem::take(&mut self.streams).into_iter().for_each(|stream| self.close(stream));

        // Processes reach us in whatever order they get to the GPU, but are started in the same order in every run.
        self.launchers.sort_by_key(|(started, _, process)| (*started, process.pid));
        let mut counts = HashMap::new();
        for (_, id, mut process) in self.launchers.drain(..) {
            let index = counts.entry((process.name.clone(), process.rank)).or_insert(0);
            *index += 1;
            process.role = role(&process, &index.to_string());
            self.context.sink.update_process(id, process);
        }
        self.context.sink.flush();
    }

    /// What has happened since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.context.sink.take_events()
    }

    /// The capture, for records that do not come from the program.
    pub fn sink(&mut self) -> &mut Sink {
        &mut self.context.sink
    }

    pub fn warn(&mut self, text: String) {
        self.context.sink.warn(text);
    }

    /// Whether the capture can no longer be written.
    pub fn has_failed(&self) -> bool {
        self.context.sink.has_failed()
    }

    /// Closes the capture.
    pub fn finish(self, status: ExitStatus) -> Summary {
        let Context { mut sink, report, sampled, snapshot_folder, .. } = self.context;
        if report.runtime_started() {
            sampled.explain(&mut sink);
        }
        report.explain(&mut sink);
        let is_whole = sink.finish(End::new(boot_ns(), status.code(), status.signal()));
        Summary {
            events: sink.take_events(),
            report: report.describe(snapshot_folder.as_deref()),
            is_whole,
            has_samples: sampled.has_samples(),
        }
    }
}
