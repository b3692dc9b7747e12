//! The recorder's life: takes the rings of the program's processes, and keeps them drained until the last run ends.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rcap_format::{AgentId, Counter, End, Metadata, Note, Process, ProcessId, Reference};
use rcap_protocol::control::Order;
use rcap_protocol::handover::{Arrival, Listener};
use rcap_protocol::{Plan, boot_ns};
use rustix::fs::MemfdFlags;
use rustix::process::Pid;

use crate::flight::{Excerpt, Limits, OpenWork};
use crate::messages::count;
use crate::{Context, Event, Report, SamplingStats, Sink, Stream, host, role};

/// Half the second that a killed recorder may lose.
const FLUSH_PERIOD: Duration = Duration::from_millis(500);

/// How long a dump waits for machine code. The program waits for a full ring for longer than this.
const DUMP_CODE_PATIENCE: Duration = Duration::from_secs(2);

/// So many processes that cannot be recorded are named, and the rest counted.
const NAMED_UNRECORDED: u32 = 5;

/// A flight recorder drops a segment at a time, so its stretch is made of at least this many.
const SEGMENTS: u32 = 10;
const MIN_FLUSH_PERIOD: Duration = Duration::from_millis(20);

pub struct RecorderConfig {
    /// What is known before the launch.
    pub metadata: Metadata,
    /// The counters of each GPU's node and pass, still without their shapes.
    pub counters: HashMap<(u32, u32), Vec<Counter>>,
    /// The GPUs that are to be sampled, each with its number of passes.
    pub sampled_gpus: Vec<(AgentId, usize)>,
    pub snapshot_folder: Option<PathBuf>,
    /// If this is given, only the last stretch of the recording is kept.
    pub keep_last: Option<Limits>,
}

/// What is left to do for `rcap dump`, which can take long.
pub struct Dump {
    /// The recording's own file.
    pub capture: Arc<File>,
    /// What a flight recorder holds. Otherwise, everything has been written to the file.
    pub excerpt: Option<Excerpt>,
}

/// How a recording ended.
pub struct Summary {
    /// Those that had not been taken yet.
    pub events: Vec<Event>,
    /// What was seen, timed and counted, and why the rest was not.
    pub report: String,
    pub is_whole: bool,
    pub has_samples: bool,
    pub has_pc_samples: bool,
}

pub struct Recorder {
    context: Context,
    listener: Option<Listener>,
    streams: Vec<Stream>,
    /// The processes of this run that launched kernels, each with the time at which the system started it.
    launchers: Vec<(u64, ProcessId, Process)>,
    /// The last dispatch id of each process that has ended.
    last_ids: HashMap<Pid, (ProcessId, u64)>,
    order: Order,
    /// Has the order too, for processes that have yet to start.
    order_file: File,
    flush_period: Duration,
    replay: u32,
    processes: u32,
    /// How many of those could not be recorded.
    unrecorded: u32,
    last_flush: Instant,
}

impl Recorder {
    /// Starts a capture in `file`.
    pub fn start(file: File, config: RecorderConfig) -> Result<Self, rcap_format::Error> {
        let mut report = Report::default();
        report.is_thinned = config.metadata.run.as_ref().is_some_and(|run| run.thinned);
        let context = Context {
            sink: Sink::new(file, config.metadata, config.keep_last)?,
            report,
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
            order: Order::default(),
            order_file: rustix::fs::memfd_create("rcap-order", MemfdFlags::CLOEXEC).map_err(io::Error::from)?.into(),
            flush_period: (config.keep_last)
                .map_or(FLUSH_PERIOD, |limits| (limits.time / SEGMENTS).clamp(MIN_FLUSH_PERIOD, FLUSH_PERIOD)),
            replay: 0,
            processes: 0,
            unrecorded: 0,
            last_flush: Instant::now(),
        })
    }

    /// Gets ready for one run of the program, and tells `plan` where to find us. Each run has a socket of its own, so
    /// that a stray child of one is not taken for a part of the next.
    pub fn begin_run(&mut self, replay: u32, plan: &mut Plan) -> std::io::Result<()> {
        plan.socket = format!("rcap-{}", uuid::Uuid::new_v4().simple());
        self.listener = Some(Listener::bind(&plan.socket)?);
        plan.order_file = format!("/proc/{}/fd/{}", std::process::id(), self.order_file.as_raw_fd());
        self.replay = replay;
        self.context.window_ns = plan.window_ns;
        self.context.report.runs += 1;
        Ok(())
    }

    /// Takes what has arrived. Returns whether that was a lot.
    pub fn poll(&mut self) -> bool {
        while let Some(arrival) = self.listener.as_mut().and_then(Listener::receive) {
            self.admit(arrival);
        }
        // A process takes milliseconds to exit. If it is the only one, the user need not wait for its rows after that.
        let is_ending = self.processes == 1 && self.streams.iter_mut().any(Stream::has_begun_to_exit);
        let mut is_busy = false;
        self.streams.iter_mut().for_each(|stream| is_busy |= stream.drain(&mut self.context));
        let is_due = self.sink().flight().map_or(is_ending, |flight| flight.is_segment_full());
        if is_due || self.last_flush.elapsed() >= self.flush_period {
            self.flush();
        }
        is_busy
    }

    fn admit(&mut self, Arrival { pid, ring }: Arrival) {
        self.processes += 1;
        // A second ring from one process means that it has replaced its image.
        if let Some(index) = self.streams.iter().position(|stream| stream.pid() == pid) {
            let earlier = self.streams.remove(index);
            self.close(earlier);
        }
        let open = |ring| Stream::open(ProcessId(self.processes), pid, self.replay, ring);
        match ring.and_then(|ring| open(ring).map_err(|error| format!("rcap cannot map its shared memory: {error}"))) {
            Ok(stream) => {
                let stream = stream.numbered_after(self.last_ids.get(&pid).map_or(0, |&(_, last_id)| last_id));
                stream.steer(self.order);
                // After a stall there can be more rings of ended processes than we have address space for.
                if stream.is_alive() { self.streams.push(stream) } else { self.close(stream) }
            }
            Err(cause) => {
                // Thousands may have one cause, and would leave no room for other warnings.
                self.unrecorded += 1;
                if self.unrecorded <= NAMED_UNRECORDED {
                    self.report_unrecorded(format!("process {} is not recorded: {cause}", pid.as_raw_pid()));
                }
            }
        }
    }

    /// Warns that a process cannot be recorded, which then explains an empty capture too.
    pub fn report_unrecorded(&mut self, text: String) {
        self.context.report.has_unrecorded_process = true;
        self.warn(text);
    }

    fn flush(&mut self) {
        self.last_flush = Instant::now();
        for stream in self.streams.extract_if(.., |stream| !stream.is_alive()).collect::<Vec<_>>() {
            self.close(stream);
        }
        self.streams.iter_mut().for_each(|stream| stream.flush(&mut self.context.sink));
        self.context.sink.flush();
        if self.sink().flight().is_some() {
            let open = self.open_work();
            self.context.sink.end_segment(&open);
        }
        if let Some(flight) = self.context.sink.flight() {
            self.launchers.retain(|&(_, id, _)| flight.has(Reference::Process(id)));
            self.last_ids.retain(|_, &mut (id, _)| flight.has(Reference::Process(id)));
        }
    }

    fn open_work(&mut self) -> OpenWork {
        let processes = self.streams.iter_mut().map(|stream| stream.open_work(&mut self.context)).collect();
        // An open call may have been the first of its name.
        self.context.sink.write(|_| Ok(()));
        OpenWork { processes }
    }

    /// Starts or holds the recording, in all processes that there are or will be.
    pub fn steer(&mut self, holds: bool) -> io::Result<()> {
        self.order = self.order.next(holds);
        self.order_file.write_all_at(&self.order.to_bytes(), 0)?;
        // A process knows only its last dormant stretch, so what it sent in that one is taken first.
        self.poll();
        self.streams.iter().for_each(|stream| stream.steer(self.order));
        Ok(())
    }

    /// Takes all that has arrived, for `rcap dump`.
    pub fn dump(&mut self) -> io::Result<Dump> {
        self.poll();
        self.sink().store_code(DUMP_CODE_PATIENCE);
        self.flush();
        let open = self.open_work();
        self.sink().name_frames(FLUSH_PERIOD);
        self.sink().write(|_| Ok(()));
        let store =
            self.sink().store().ok_or_else(|| io::Error::other("the recording has ended with a failed write"))?;
        let excerpt = store.flight().map(|flight| {
            let mut excerpt = flight.excerpt(open);
            excerpt.metadata.clocks.push(host::clock_pair());
            let unfinished = "this is a dump of a running program, so unfinished rows are of work that was under way";
            excerpt.metadata.notes.extend([flight.describe(), Note::remark(unfinished)]);
            excerpt
        });
        Ok(Dump { capture: store.file(), excerpt })
    }

    fn close(&mut self, mut stream: Stream) {
        stream.drain(&mut self.context);
        self.last_ids.insert(stream.pid(), (stream.id(), stream.last_id()));
        self.launchers.extend(stream.close(&mut self.context));
    }

    /// The program has ended. Children that outlive it are not waited for.
    pub fn end_run(&mut self) {
        self.poll();
        if self.listener.take().is_some_and(Listener::close) {
            self.report_unrecorded(
                "processes are not recorded: rcap is out of file descriptors; raise `ulimit -n`".into(),
            );
        }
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
        self.flush();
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
    pub fn finish(mut self, status: ExitStatus) -> Summary {
        if self.unrecorded > NAMED_UNRECORDED {
            self.warn(format!("in all, {} could not be recorded", count(self.unrecorded, "process")));
        }
        self.sink().store_code(Duration::MAX);
        self.flush();
        let Context { mut sink, mut report, sampled, snapshot_folder, .. } = self.context;
        if report.runtime_started() {
            sampled.explain(&mut sink);
        }
        report.explain(&mut sink);
        report.snapshots = sink.snapshot_count();
        let mut text = report.describe(snapshot_folder.as_deref());
        text.extend(sink.describe_code().map(|code| format!("\n  {code}")));
        match sink.flight().map(|flight| flight.describe()) {
            Some(note) if note.warning => sink.warn(note.text),
            Some(note) => {
                text = format!("{text}\n  {}", note.text);
                sink.remark(note.text);
            }
            None => {}
        }
        let is_whole = sink.finish(End::new(boot_ns(), status.code(), status.signal()));
        Summary {
            events: sink.take_events(),
            report: text,
            is_whole,
            has_samples: sampled.has_samples(),
            has_pc_samples: report.pc.valid > 0,
        }
    }
}
