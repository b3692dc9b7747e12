//! Host threads: ranges, marks, operators and calls, and the tails of the arrows from launches to their work.

use std::io;

use foldhash::HashMap;
use rcap_analyze_core::records::EventName;
use rcap_analyze_core::store::ProcessKey;
use rcap_analyze_core::view::Scan;
use rcap_format::{CopyDirection, Interval, StackId, ThreadId};

use super::cache::cached;
use super::event::{Fields, FlowId};
use super::host_events::{Details, Event, Events};
use super::lanes::Stack;
use super::outline::Outline;
use super::stacks::{FlameCharts, StackArguments};
use super::writer::TraceWriter;

/// Where a kernel or copy was launched from.
pub(super) struct Origin {
    process: ProcessKey,
    thread: Option<ThreadId>,
    submit_ns: Option<u64>,
    /// The position of its call among the events.
    call: Option<usize>,
}

pub(super) struct Host {
    events: Events,
    /// The arrows that start at calls, with the calls' positions.
    arrows: Vec<(usize, FlowId)>,
    flows: u64,
    launch: Fields,
    stacks: StackArguments,
    scratch: Fields,
}

impl Host {
    pub fn new(scan: &Scan, trace: &mut TraceWriter) -> io::Result<Self> {
        let launch = trace.title("launch", "launch")?;
        let (stacks, scratch) = Default::default();
        Ok(Self { events: Events::read(scan), arrows: Vec::new(), flows: 0, launch, stacks, scratch })
    }

    pub fn origin(
        &self,
        process: ProcessKey,
        thread: Option<ThreadId>,
        submit_ns: Option<u64>,
        correlation: Option<u64>,
    ) -> Origin {
        Origin { process, thread, submit_ns, call: self.events.launcher(process, correlation) }
    }

    /// Starts an arrow at the call that launched some work, or else at a new instant on the launching thread.
    ///
    /// Perfetto cannot draw an arrow back in time, so there is none if the clocks put the work before its launch.
    pub fn arrow(
        &mut self,
        trace: &mut TraceWriter,
        outline: &mut Outline,
        origin: &Origin,
        start_ns: u64,
    ) -> io::Result<Option<FlowId>> {
        self.flows += 1;
        let flow = FlowId(self.flows);
        if let Some(call) = origin.call {
            let forwards = self.events.all[call].time.start_ns < start_ns;
            self.arrows.extend(forwards.then_some((call, flow)));
            return Ok(forwards.then_some(flow));
        }
        let Some((thread, submit_ns)) = origin.thread.zip(origin.submit_ns).filter(|&(_, ns)| ns <= start_ns) else {
            return Ok(None);
        };
        let track = outline.thread(trace, origin.process, thread)?;
        trace.instant(track, submit_ns, self.scratch.reset(&self.launch).arrow_from(flow))?;
        Ok(Some(flow))
    }

    /// The arguments that say who launched some work: from the stack that captured its graph node, or else its call's.
    pub fn source(
        &mut self,
        scan: &Scan,
        trace: &mut TraceWriter,
        origin: &Origin,
        node_stack: Option<StackId>,
    ) -> io::Result<Option<&Fields>> {
        let of_call = || self.events.all[origin.call?].stack;
        node_stack.or_else(of_call).map(|stack| self.stacks.of(scan, trace, origin.process, stack)).transpose()
    }

    /// Writes the events, once all arrows are known.
    pub fn write(mut self, scan: &Scan, trace: &mut TraceWriter, outline: &mut Outline) -> io::Result<()> {
        // They come in long runs, which this sort finds.
        self.arrows.sort();
        let mut arrows = self.arrows.into_iter().peekable();
        let mut titles = HashMap::default();
        let mut positions = 0..;
        let threads = || self.events.all.chunk_by(|a, b| (a.process, a.thread) == (b.process, b.thread));
        let mut flame_charts = FlameCharts::new(scan, threads());
        for events in threads() {
            let mut stack = Stack::new(outline.thread(trace, events[0].process, events[0].thread)?);
            for (event, position) in events.iter().zip(&mut positions) {
                let title = cached(&mut titles, (event.name, event.unfinished), || title(scan, trace, event))?;
                let fields = self.scratch.reset(title);
                describe_call(trace, self.events.details(event), fields)?;
                if let Some(stack) = event.stack {
                    fields.append(self.stacks.of(scan, trace, event.process, stack)?);
                }
                while let Some((_, flow)) = arrows.next_if(|&(call, _)| call == position) {
                    fields.arrow_from(flow);
                }
                let Interval { start_ns, end_ns } = event.time;
                if start_ns == end_ns {
                    stack.close_until(trace, start_ns)?;
                    trace.instant(stack.track, start_ns, fields)?;
                } else {
                    stack.slice(trace, event.time, fields)?;
                }
            }
            stack.close_until(trace, u64::MAX)?;
            flame_charts.write(trace, stack.track, events)?;
        }
        Ok(())
    }
}

fn describe_call(trace: &mut TraceWriter, call: &Details, fields: &mut Fields) -> io::Result<()> {
    let numbers = [
        ("result", call.result.filter(|&code| code != 0).map(u64::from)),
        ("stream", call.stream.map(u64::from)),
        ("bytes", call.bytes),
        ("graph", call.graph.map(u64::from)),
        ("node", call.node.map(u64::from)),
        ("profiler_ns", Some(call.profiler_ns).filter(|&ns| ns > 0)),
    ];
    for (key, value) in numbers {
        if let Some(value) = value {
            fields.integer(trace.key(key)?, value);
        }
    }
    let direction = (call.direction != CopyDirection::Unknown).then(|| call.direction.name());
    let host_memory = call.pageable.map(|is_pageable| if is_pageable { "pageable" } else { "pinned" });
    for (key, value) in [("direction", direction), ("host_memory", host_memory)] {
        if let Some(value) = value {
            fields.text(trace.key(key)?, trace.text(value)?);
        }
    }
    Ok(())
}

fn title(scan: &Scan, trace: &mut TraceWriter, event: &Event) -> io::Result<Fields> {
    let (category, name) = match event.name {
        EventName::Range(range) => ("range", scan[scan[range].name].as_str()),
        EventName::Mark(text) => ("mark", scan[text].as_str()),
        EventName::Call(text) => ("call", scan[text].as_str()),
        EventName::Operator(text) => ("operator", scan[text].as_str()),
    };
    if event.unfinished { trace.title(category, &format!("unfinished: {name}")) } else { trace.title(category, name) }
}
