//! The recorder's life: takes the rings of the program's processes, and keeps them drained until the last run ends.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use rcap_format::{AgentId, End, Metadata, Process, ProcessId};
use rcap_protocol::handover::Listener;
use rcap_protocol::{Plan, boot_ns};
use rcap_recorder::{Context, Report, Sink, Stream, Tally, role};
use rustix::process::Pid;

use crate::messages::{self, count, say};
use crate::planning::Planned;
use crate::run::Args;
use crate::sampling::Sensors;

/// Half the second that a killed recorder may lose.
const FLUSH_PERIOD: Duration = Duration::from_millis(500);

/// With fewer records than this in one round, the recorder can afford to sleep.
const BUSY_RECORDS: usize = 64;

pub struct Recorder {
    context: Context,
    sensors: Sensors,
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
    pub fn new(file: File, path: &Path, facts: Metadata, planned: &Planned, args: &Args) -> Result<Self> {
        let passes = planned.gpus.iter().flat_map(|(target, gpu)| {
            gpu.passes.iter().map(|pass| ((target.node, pass.plan.number), pass.counters.clone()))
        });
        let warnings: Vec<_> = facts.notes.iter().map(|note| note.text.clone()).collect();
        let mut sink = Sink::new(file, path, facts).with_context(|| format!("cannot write {}", path.display()))?;
        warnings.iter().for_each(messages::warn);
        let sensors = Sensors::start(&args.sampling, &mut sink);
        let sampled = planned.gpus.iter().filter(|_| args.sampling.is_on());
        let sampled = sampled.map(|(target, gpu)| (AgentId(target.node), gpu.passes.len()));
        let context = Context {
            sink,
            report: Report::default(),
            sampled: Tally::new(sampled, args.sampling.has_samples.clone()),
            planned: passes.collect(),
            window_ns: (0, u64::MAX),
            snapshot_folder: args.snapshot.clone(),
        };
        let (streams, launchers, last_ids) = Default::default();
        Ok(Self {
            context,
            sensors,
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
    pub fn begin_run(&mut self, replay: u32, plan: &mut Plan) -> Result<()> {
        plan.socket = format!("rcap-{}", uuid::Uuid::new_v4().simple());
        self.listener = Some(Listener::bind(&plan.socket).context("cannot open a socket for the program")?);
        (self.replay, self.context.window_ns) = (replay, plan.window_ns);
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
            self.sensors.flush(&mut self.context.sink);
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
        let mut namesakes = HashMap::new();
        for (_, id, mut process) in self.launchers.drain(..) {
            let place = namesakes.entry((process.name.clone(), process.rank)).or_insert(0);
            *place += 1;
            process.role = role(&process, &place.to_string());
            self.context.sink.facts.processes.insert(id, process);
        }
        self.context.sink.flush();
    }

    pub fn warn(&mut self, text: String) {
        self.context.sink.warn(text);
    }

    /// Whether the capture can no longer be written.
    pub fn has_failed(&self) -> bool {
        self.context.sink.has_failed()
    }

    /// Closes the capture and says what is in it.
    pub fn finish(self, status: ExitStatus, path: &Path) {
        let Context { mut sink, report, sampled, snapshot_folder, .. } = self.context;
        self.sensors.finish(&mut sink);
        if report.runtime_started {
            sampled.explain(&mut sink);
        }
        report.explain(&mut sink);
        let mut end = End::default();
        (end.end_ns, end.exit_code, end.signal) = (Some(boot_ns()), status.code(), status.signal());
        let is_whole = sink.finish(end);
        say(report.describe(snapshot_folder.as_deref()));
        let path = path.display();
        say(if is_whole {
            format!("wrote {path}; next: ranalyze {path}")
        } else {
            format!("{path} is cut short, and holds what was written before the error")
        });
    }
}
