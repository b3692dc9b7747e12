//! The records of one process. The program can scribble on its ring, so every id, index and length is checked.

mod annotations;
mod calls;
mod code_objects;
mod copies;
mod decode;
mod dispatches;
mod overhead;
mod pc_samples;
mod stacks;
mod waves;

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use rcap_format::{AgentId, Counter, Event, KernelId, LayoutId, Process, ProcessId, Reference};
use rcap_protocol::calls::NO_RESULT;
use rcap_protocol::control::{LeftOut, Order};
use rcap_protocol::record::{Call, RuntimeInfo};
use rcap_protocol::ring::{Consumer, Lanes};
use rustix::process::Pid;

use self::annotations::Annotations;
use self::calls::Calls;
use self::code_objects::CodeObjects;
use self::copies::Copies;
use self::decode::report_gap;
use self::dispatches::InFlight;
use self::overhead::Delays;
use self::pc_samples::PcSamples;
use self::stacks::Stacks;
use crate::Context;
use crate::flight::OpenProcess;
use crate::host;
use crate::messages::count;
use crate::process_status::ProcessStatus;
use crate::sampling::Samples;
use crate::sink::{RawCounters, Sink};
use crate::snapshots::Snapshots;

pub struct Stream {
    ring: Consumer,
    lanes: Lanes,
    /// The calls from the lanes, while they wait for what they refer to.
    arrived: Vec<Call>,
    pid: Pid,
    /// When the system started the process, in its own ticks.
    started: u64,
    is_corrupt: bool,
    was_exiting: bool,
    decoder: Decoder,
}

/// Turns one process's records into rows.
pub struct Decoder {
    process: Process,
    runtime: RuntimeInfo,
    names: Names,
    in_flight: InFlight,
    annotations: Annotations,
    calls: Calls,
    code_objects: CodeObjects,
    copies: Copies,
    delays: Delays,
    pc_samples: PcSamples,
    samples: Samples,
    snapshots: Snapshots,
    stacks: Stacks,
    /// The dispatches of the gaps that have been reported.
    lost_in_gaps: u64,
    rejected: u64,
}

/// What the process's own ids stand for.
pub struct Names {
    pub process: ProcessId,
    /// Added to dispatch ids, so that they go on from those of an earlier image with the same process id.
    pub id_offset: u64,
    pub kernels: HashMap<u32, KernelId>,
    pub layouts: HashMap<u32, Buffer>,
    /// Why a GPU that should count does not.
    pub cannot_count: HashMap<AgentId, String>,
}

/// The output buffer of one pass on one GPU.
pub struct Buffer {
    pub layout: LayoutId,
    pub agent: AgentId,
    /// The layout's counters.
    pub planned: Vec<Counter>,
    words: usize,
    places: Vec<Vec<u32>>,
}

impl Buffer {
    pub fn counters<'a>(&'a self, bytes: &'a [u8]) -> Option<RawCounters<'a>> {
        let buffer = bytemuck::try_cast_slice(bytes).ok().filter(|words: &&[u64]| words.len() == self.words)?;
        Some(RawCounters { buffer, word_indices: &self.places })
    }
}

impl Stream {
    pub fn open(id: ProcessId, pid: Pid, replay: u32, ring: OwnedFd) -> std::io::Result<Self> {
        let mut process = Process::default();
        (process.host, process.pid, process.replay) = (host::name(), Some(pid.as_raw_pid() as u32), replay);
        let status = ProcessStatus::of(pid.as_raw_pid() as u32);
        let started = status.map_or_else(|| rcap_protocol::boot_ns() / 10_000_000, |status| status.start_ticks);
        let ring = Consumer::open(ring)?;
        Ok(Self {
            lanes: Lanes::beside(&ring),
            ring,
            arrived: Vec::new(),
            pid,
            started,
            is_corrupt: false,
            was_exiting: false,
            decoder: Decoder::new(id, process),
        })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn id(&self) -> ProcessId {
        self.decoder.names.process
    }

    /// The highest dispatch id so far.
    pub fn last_id(&self) -> u64 {
        self.decoder.names.id_offset.wrapping_add(self.decoder.in_flight.last_id)
    }

    pub fn numbered_after(mut self, id: u64) -> Self {
        self.decoder.names.id_offset = id;
        self
    }

    pub fn is_alive(&self) -> bool {
        // The status cannot be read while we are out of descriptors.
        let exists = || rustix::process::test_kill_process(self.pid).is_ok();
        ProcessStatus::of(self.pid.as_raw_pid() as u32).map_or_else(exists, |status| status.is_running)
    }

    /// Whether the process has begun to exit since the last look.
    pub(crate) fn has_begun_to_exit(&mut self) -> bool {
        self.ring.header().is_exiting.load(Relaxed) != 0 && !std::mem::replace(&mut self.was_exiting, true)
    }

    /// Takes what has arrived. Returns whether that was a lot.
    pub fn drain(&mut self, context: &mut Context) -> bool {
        if self.is_corrupt || context.sink.has_failed() {
            self.ring.header().control.stop();
            return false;
        }
        let lanes = self.lanes.drain(&mut self.arrived);
        let taken = self.ring.drain(|kind, bytes| self.decoder.take(kind, bytes, &self.arrived, context));
        if matches!(taken, Ok(0)) {
            self.ring.allocate_ahead();
        }
        let taken = lanes.and(taken).map(|_| self.ring.is_busy() || self.lanes.is_busy());
        for call in self.arrived.drain(..) {
            self.decoder.rejected += u64::from(self.decoder.call(&call, &[], context).is_none());
        }
        self.decoder.annotations.leave_out(self.ring.header().control.dormant_ns());
        taken.unwrap_or_else(|_| {
            self.is_corrupt = true;
            let pid = self.pid.as_raw_pid();
            context.sink.warn(format!("process {pid} overwrote rcap's shared memory, so its recording ends here"));
            false
        })
    }

    pub fn flush(&mut self, sink: &mut Sink) {
        let Decoder { process, names, in_flight, annotations, calls, copies, delays, pc_samples, samples, .. } =
            &mut self.decoder;
        in_flight.write_new(names, sink);
        annotations.flush(names.process, sink);
        calls.flush(sink);
        copies.flush(names.process, sink);
        delays.flush(names.process, sink);
        pc_samples.flush(process, names, sink);
        samples.flush(sink);
    }

    pub fn steer(&self, order: Order) {
        self.ring.header().control.steer(order);
    }

    /// What the process has begun and not ended.
    pub(crate) fn open_work(&mut self, context: &mut Context) -> OpenProcess {
        let open_calls = self.open_calls(context);
        let Decoder { names, in_flight, annotations, calls, copies, .. } = &self.decoder;
        let kernels = names.kernels.values().map(|&id| Reference::Kernel(id));
        OpenProcess {
            id: names.process,
            dispatches: in_flight.unfinished(names),
            events: [annotations.unfinished(), open_calls].concat(),
            copies: copies.unfinished(),
            held: kernels.chain(in_flight.reasons().map(Reference::Text)).chain(calls.held()).collect(),
        }
    }

    /// The calls that the process's threads are in.
    fn open_calls(&mut self, context: &mut Context) -> Vec<Event> {
        let (calls, now_ns) = (self.lanes.shelved().filter(|_| !self.is_corrupt), rcap_protocol::boot_ns());
        let row = |call: Call| {
            let stack = self.decoder.stack(&call, context);
            let end_ns = if call.result == NO_RESULT { now_ns.max(call.start_ns) } else { call.end_ns };
            self.decoder.calls.row(&Call { end_ns, ..call }, stack, &mut context.sink)
        };
        calls.filter_map(row).collect()
    }

    /// Closes whatever is open. Returns the process if it launched any kernel.
    pub fn close(mut self, context: &mut Context) -> Option<(u64, ProcessId, Process)> {
        let open_calls = self.open_calls(context);
        self.decoder.calls.close(open_calls, &mut context.sink);
        self.decoder.pc_samples.flush(&mut self.decoder.process, &self.decoder.names, &mut context.sink);
        let (
            header,
            pid,
            Decoder {
                process,
                names,
                in_flight,
                annotations,
                copies,
                mut delays,
                mut samples,
                lost_in_gaps,
                rejected,
                ..
            },
        ) = (self.ring.header(), self.pid.as_raw_pid(), self.decoder);
        let (stopped_ns, open_gap) = (header.control.abandoned_ns(), header.control.gap_start_ns());
        header.control.stop();
        in_flight.close(&names, stopped_ns.or(open_gap).is_some() || self.is_corrupt, context);
        annotations.close(names.process, context);
        copies.close(names.process, &mut context.sink);
        delays.flush(names.process, &mut context.sink);
        samples.flush(&mut context.sink);
        if !self.is_corrupt {
            context.report.add_left_out(header);
        }

        if let Some(start_ns) = open_gap.filter(|_| !self.is_corrupt) {
            let dispatches = header.control.left_out(LeftOut::Gap).saturating_sub(lost_in_gaps);
            report_gap(&process, start_ns..rcap_protocol::boot_ns(), dispatches, 0, context);
        }

        let sink = &mut context.sink;
        if let Some(stopped_ns) = stopped_ns
            && !self.is_corrupt
            && !sink.has_failed()
        {
            let seconds = stopped_ns.saturating_sub(context.window_ns.0) as f64 / 1e9;
            let missed = count(header.control.left_out(LeftOut::Stopped), "dispatch");
            sink.warn(format!(
                "there is a gap: process {pid} stopped recording {seconds:.1} s into the run and made {missed} after that"
            ));
        }
        if rejected > 0 {
            sink.warn(format!("dropped {} from process {pid}", count(rejected, "malformed record")));
        }
        (!names.kernels.is_empty()).then_some((self.started, names.process, process))
    }
}
