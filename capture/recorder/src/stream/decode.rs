//! Hands each record of a process to the module that knows its kind.

use std::ops::Range;

use rcap_format::{AgentId, Dimension, Layout, Process, ProcessId, StackId};
use rcap_protocol::record::{AnyRecord, Call, Message, Packed, RuntimeInfo, Shape};
use rcap_protocol::ring::MAX_RECORD_LEN;
use rcap_protocol::stacks::StackKey;

use super::calls::Calls;
use super::code_objects::CodeObjects;
use super::overhead::Delays;
use super::pc_samples::PcSamples;
use super::stacks::Stacks;
use super::{Buffer, Decoder, Names};
use crate::messages::count;
use crate::sampling::{Samples, note_lock};
use crate::snapshots::Snapshots;
use crate::{Context, role};

const DIMENSIONS: [Dimension; 5] = [Dimension::Xcc, Dimension::Se, Dimension::Sa, Dimension::Wgp, Dimension::Instance];

impl Decoder {
    pub fn new(id: ProcessId, process: Process) -> Self {
        let (kernels, layouts, cannot_count, in_flight, annotations, copies) = Default::default();
        let names = Names { process: id, id_offset: 0, kernels, layouts, cannot_count };
        Self {
            stacks: Stacks::new(process.pid),
            process,
            runtime: RuntimeInfo::default(),
            names,
            in_flight,
            annotations,
            copies,
            calls: Calls::new(id),
            code_objects: CodeObjects::default(),
            delays: Delays::default(),
            pc_samples: PcSamples::default(),
            samples: Samples::default(),
            snapshots: Snapshots::default(),
            lost_in_gaps: 0,
            rejected: 0,
        }
    }

    /// `in_lanes` are the calls that have arrived, and are taken after the ring's records.
    #[inline]
    pub fn take(&mut self, kind: u32, bytes: &[u8], in_lanes: &[Call], context: &mut Context) {
        self.rejected += u64::from(self.decode(kind, bytes, in_lanes, context).is_none());
    }

    #[inline(always)]
    fn decode(&mut self, kind: u32, bytes: &[u8], in_lanes: &[Call], context: &mut Context) -> Option<()> {
        let (record, rest) = AnyRecord::parse(kind, bytes)?;
        let (names, text) = (&self.names, || String::from_utf8_lossy(rest));
        match record {
            AnyRecord::Launch(launch) => {
                let mut place = self.calls.place_dispatch(&launch);
                place.stack = place.stack.or_else(|| self.stacks.resolve_bytes(rest, &mut context.sink));
                self.in_flight.launch(launch, self.annotations.range(launch.range), place, names, context)
            }
            AnyRecord::Completion(completion) => self.in_flight.complete(completion, rest, names, context),
            AnyRecord::Delay(delay) => self.delays.take(delay, names.process, &mut context.sink),
            AnyRecord::Annotation(annotation) => self.annotations.take(annotation, &text(), names.process, context),
            AnyRecord::CopyStart(start) => {
                let mut place = self.calls.place_copy(&start);
                place.stack = place.stack.or_else(|| self.stacks.resolve_bytes(rest, &mut context.sink));
                self.copies.start(start, self.annotations.range(start.range), place, &context.sink)
            }
            AnyRecord::StackNode(node) => self.stacks.take(node, rest),
            AnyRecord::CopyEnd(end) => self.copies.end(end, names.process, &mut context.sink),
            AnyRecord::SnapshotPiece(piece) => self.snapshots.piece(piece, rest, context),
            AnyRecord::CodePiece(piece) => self.code_objects.piece(piece, rest, &self.process, &mut context.sink),
            AnyRecord::Readout(readout) => self.samples.readout(readout, rest, names, context),
            AnyRecord::PcSamples(record) => self.pc_samples.take(record, rest, names, &self.code_objects, context),
            AnyRecord::Elected(elected) => note_lock(elected, &mut context.sink),
            AnyRecord::Boundary(boundary) => self.samples.tags.take(boundary, &text()),
            AnyRecord::Call(call) => self.call(&call, rest, context),
            AnyRecord::GraphLaunch(launch) => self.calls.begin_graph_launch(launch, in_lanes),
            AnyRecord::Packed(Packed {}) => self.message(Message::from_bytes(rest)?, context),
        }
    }

    pub(super) fn call(&mut self, call: &Call, rest: &[u8], context: &mut Context) -> Option<()> {
        let stack = self.stack(call, context);
        self.calls.take(call, rest, stack, &mut context.sink)
    }

    pub(super) fn stack(&mut self, call: &Call, context: &mut Context) -> Option<StackId> {
        self.stacks.resolve(StackKey(call.stack), &mut context.sink)
    }

    #[inline(never)]
    fn message(&mut self, message: Message, context: &mut Context) -> Option<()> {
        let sink = &mut context.sink;
        match message {
            Message::Process { name, rank } => {
                (self.process.name, self.process.rank) = (name, rank);
                context.report.has_ranks |= rank.is_some();
                // Its place among its namesakes is settled when the run ends.
                self.process.role = role(&self.process, &format!("p{}", self.names.process.0));
                sink.update_process(self.names.process, self.process.clone());
            }
            Message::Runtime(runtime) => {
                let described = [("hsa_runtime", &runtime.file), ("hsa_runtime_version", &runtime.version)];
                let known = described.into_iter().filter_map(|(name, text)| Some((name.into(), text.clone()?)));
                self.process.libraries.extend(known);
                if runtime.unknown_functions > 0 {
                    self.process
                        .libraries
                        .insert("hsa_unknown_functions".into(), runtime.unknown_functions.to_string());
                }
                sink.update_process(self.names.process, self.process.clone());
                context.report.add_runtime(&runtime);
                self.runtime = runtime;
            }
            Message::UnknownQueue => {
                context.report.has_unknown_queue = true;
                sink.warn(format!(
                    "kernels are missing: the program uses a queue that rcap did not see the {} make. Its kernels have no rows, and may have added to the counters of others; look for a newer rcap",
                    self.runtime
                ));
            }
            Message::Libraries(libraries) => {
                self.process.libraries.extend(libraries.into_iter().take(16));
                sink.update_process(self.names.process, self.process.clone());
            }
            Message::Gpu { node, product, wall_clock_hz } => sink.update_agent(AgentId(node), |agent| {
                if !product.is_empty() {
                    agent.product = product;
                }
                agent.properties.extend(wall_clock_hz.map(|rate| ("wall_clock_hz".into(), rate)));
            }),
            Message::CannotCount { node, cause } => {
                let gpu = sink.agent(AgentId(node))?.gpu?;
                sink.warn(format!("GPU {gpu} has no counter support here, so only timing is recorded: {cause}"));
                self.names.cannot_count.insert(AgentId(node), cause);
            }
            Message::CodeLoaded(info) => {
                self.calls.code_loaded(&info.addresses);
                self.code_objects.load(info, self.names.process, sink)?;
            }
            Message::CodeUnloaded { start, time_ns } => {
                self.calls.code_unloaded(start);
                self.code_objects.unload(start, time_ns, sink)?;
            }
            Message::Kernel { id, info } => {
                self.calls.kernel_described(id, &info.symbol);
                self.names.kernels.insert(id, self.code_objects.kernel(info, sink));
            }
            Message::Layout { id, node, pass, words, shapes } => {
                let buffer = describe_buffer(node, pass, words as usize, shapes, context)?;
                self.names.layouts.insert(id, buffer);
            }
            Message::Gap { time_ns, dispatches, annotations, calls } => {
                if calls > 0 {
                    self.calls.lose_track();
                    sink.warn(format!(
                        "so many calls of HIP and RCCL piled up in a gap that some were dropped: the graphs and communicators that process {} had then have no nodes and no sequence numbers after it",
                        self.process.pid.unwrap_or_default()
                    ));
                }
                self.lost_in_gaps = self.lost_in_gaps.saturating_add(dispatches);
                report_gap(&self.process, time_ns, dispatches, annotations, context);
            }
            Message::PcSession(plan) => self.pc_samples.open(plan, context)?,
            Message::Replayed(traffic) => context.report.add_replay(traffic),
            Message::SnapshotBegins(head) => {
                let uri = self.code_objects.uri(head.code.start).map(str::to_owned);
                self.snapshots.begin(*head, uri, self.process.pid.unwrap_or(0), context)?;
            }
            Message::SnapshotEnds(duration_ns) => self.snapshots.end(duration_ns, &self.process, context),
            Message::ForgetStacks => self.stacks.begin_generation(),
            Message::Warning(text) => sink.warn(text),
        }
        Some(())
    }
}

pub(super) fn report_gap(
    process: &Process,
    time_ns: Range<u64>,
    dispatches: u64,
    annotations: u64,
    context: &mut Context,
) {
    let [from, to] = [time_ns.start, time_ns.end].map(|ns| ns.saturating_sub(context.window_ns.0) as f64 / 1e9);
    let calls = if annotations > 0 { format!(" and {}", count(annotations, "roctx call")) } else { String::new() };
    context.sink.warn(format!(
        "there is a gap from {from:.1} s to {to:.1} s into the run: the recorder had stalled, so {}{calls} of process {} went unrecorded",
        count(dispatches, "dispatch"),
        process.pid.unwrap_or_default()
    ));
}

fn describe_buffer(node: u32, pass: u32, words: usize, shapes: Vec<Shape>, context: &mut Context) -> Option<Buffer> {
    let mut counters = context.planned.get(&(node, pass)).filter(|planned| planned.len() == shapes.len())?.clone();
    for (counter, shape) in counters.iter_mut().zip(&shapes) {
        counter.dims = DIMENSIONS.into_iter().zip(shape.extents).filter(|&(_, extent)| extent != 1).collect();
        let fits = (1..=MAX_RECORD_LEN / 8).contains(&shape.words.len())
            && shape.words.iter().all(|&word| (word as usize) < words);
        (fits && counter.cells() == shape.words.len()).then_some(())?;
    }
    let layout = context.sink.layout(Layout::new(pass, counters.clone()));
    Some(Buffer {
        layout,
        agent: AgentId(node),
        planned: counters,
        words,
        places: shapes.into_iter().map(|shape| shape.words).collect(),
    })
}
