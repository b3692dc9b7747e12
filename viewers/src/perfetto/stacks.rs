//! Who made each call: its stack as arguments, and a flame chart of a thread's stacks from call to call.

use std::io;

use foldhash::HashMap;
use rcap_analyze_core::records::EventName;
use rcap_analyze_core::records::stacks::{self, StackFrame};
use rcap_analyze_core::store::ProcessKey;
use rcap_analyze_core::view::Scan;
use rcap_format::{FrameKind, StackId};

use super::cache::cached;
use super::event::Fields;
use super::host_events::Event;
use super::tracks::{self, TrackId, TrackPosition};
use super::writer::TraceWriter;

/// Past this many slices, the flame charts have only the operators.
const MOST_FRAME_SLICES: u64 = 1_000_000;

/// Perfetto drops slices that lie deeper than 255. Of a deeper stack, the innermost frames are drawn.
const MOST_DEPTH: usize = 200;

/// The arguments that say where a stack is from.
#[derive(Default)]
pub(super) struct StackArguments {
    known: HashMap<(ProcessKey, StackId), Fields>,
}

impl StackArguments {
    /// `operator`, `line` and `stack`, as far as they are known.
    pub fn of(
        &mut self,
        scan: &Scan,
        trace: &mut TraceWriter,
        process: ProcessKey,
        stack: StackId,
    ) -> io::Result<&Fields> {
        cached(&mut self.known, (process, stack), || {
            let frames = stacks::frames(scan, process, stack);
            let lines: Vec<String> = frames.iter().map(ToString::to_string).collect();
            let mut fields = Fields::default();
            for (key, value) in [
                ("operator", stacks::operator(&frames).map(|frame| frame.to_string())),
                ("line", stacks::line(&frames).and_then(|frame| frame.position())),
                ("stack", (!lines.is_empty()).then(|| lines.join("\n"))),
            ] {
                if let Some(value) = value {
                    fields.text(trace.key(key)?, trace.text(&value)?);
                }
            }
            Ok(fields)
        })
    }
}

/// Draws each frame from the first to the last of the consecutive calls that were made in it.
pub(super) struct FlameCharts<'a> {
    scan: &'a Scan,
    /// Each stack's frames, outermost first, as positions in `frames`.
    stacks: HashMap<(ProcessKey, StackId), Vec<usize>>,
    frames: indexmap::IndexMap<StackFrame<'a>, Option<Fields>, foldhash::fast::RandomState>,
    only_operators: bool,
}

/// A frame begins with the first of its calls, and ends with the last.
enum Edge {
    Begin(usize, u64),
    End(u64),
}

impl<'a> FlameCharts<'a> {
    /// `threads` are the events of each thread, in order.
    pub fn new<'e>(scan: &'a Scan, threads: impl Iterator<Item = &'e [Event]>) -> Self {
        let mut charts = Self { scan, stacks: HashMap::default(), frames: Default::default(), only_operators: false };
        let mut slices = 0;
        for events in threads {
            charts.for_each_edge(events, |edge| slices += u64::from(matches!(edge, Edge::Begin(..))));
        }
        if slices > MOST_FRAME_SLICES {
            charts.only_operators = true;
            charts.stacks.clear();
        }
        charts
    }

    pub fn write(&mut self, trace: &mut TraceWriter, thread: TrackId, events: &[Event]) -> io::Result<()> {
        let has_timed_operators = events.iter().any(|event| matches!(event.name, EventName::Operator(_)));
        let mut edges = Vec::new();
        if !(self.only_operators && has_timed_operators) {
            self.for_each_edge(events, |edge| edges.push(edge));
        }
        if edges.is_empty() {
            return Ok(());
        }
        let track = trace.track(tracks::lane("Stacks of the calls", TrackPosition { parent: thread, rank: 1 }))?;
        for edge in edges {
            match edge {
                Edge::End(time_ns) => trace.end(track, time_ns)?,
                Edge::Begin(position, time_ns) => {
                    let Some((frame, known)) = self.frames.get_index_mut(position) else { continue };
                    let category = if frame.kind == FrameKind::Operator { "operator_frame" } else { "frame" };
                    let title = match known {
                        Some(title) => title,
                        None => known.insert(trace.title(category, &frame.to_string())?),
                    };
                    trace.begin(track, time_ns, title)?;
                }
            }
        }
        Ok(())
    }

    fn for_each_edge(&mut self, events: &[Event], mut visit: impl FnMut(Edge)) {
        let (mut open, mut reach_ns): (Vec<usize>, u64) = (Vec::new(), 0);
        for call in events.iter().filter(|event| matches!(event.name, EventName::Call(_))) {
            // A call within another is made in the same frames, and more.
            let Some(stack) = call.stack.filter(|_| call.time.start_ns >= reach_ns) else { continue };
            let frames = self.stacks.entry((call.process, stack)).or_insert_with(|| {
                let mut frames = stacks::frames(self.scan, call.process, stack);
                frames.retain(|frame| !self.only_operators || frame.kind == FrameKind::Operator);
                let position = |frame| {
                    let entry = self.frames.entry(frame);
                    let position = entry.index();
                    entry.or_default();
                    position
                };
                frames.into_iter().take(MOST_DEPTH).rev().map(position).collect()
            });
            let shared = open.iter().zip(frames.iter()).take_while(|(a, b)| a == b).count();
            open.drain(shared..).for_each(|_| visit(Edge::End(reach_ns)));
            frames[shared..].iter().for_each(|&frame| visit(Edge::Begin(frame, call.time.start_ns)));
            open.extend(&frames[shared..]);
            reach_ns = call.time.end_ns;
        }
        open.iter().for_each(|_| visit(Edge::End(reach_ns)));
    }
}
