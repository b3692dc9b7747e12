//! The first reading of the host's events: totals, whatever may mark steps, and the index of the calls.

use foldhash::HashMap;
use rcap_format::{CallClass, Capture, Chunk, Event, EventKind, Interval};

use super::calls::{Calls, CallsBuilder, Extent, Functions};
use super::length;
use super::marks::Marks;
use super::stretches::Stretches;
use super::work::Group;
use crate::store::{Input, ProcessKey, TextKey};
use crate::view::Scan;

#[derive(Clone, Copy, Default)]
pub(super) struct CallSum {
    pub calls: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

impl CallSum {
    pub fn absorb(&mut self, other: Self) {
        self.calls += other.calls;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
    }
}

/// A stored batch that holds ranges or operators.
pub(super) type ScopeBatch<'a> = (ProcessKey, &'a Input, &'a Chunk<Event>);

pub(super) struct HostSide<'a> {
    pub calls: Calls<'a>,
    /// Whether there is any call, in the chosen window or not.
    pub has_calls: bool,
    /// Of the calls in the chosen window.
    pub totals: HashMap<TextKey, CallSum>,
    pub marks: HashMap<ProcessKey, Marks>,
    pub scopes: Vec<ScopeBatch<'a>>,
    /// All times at which a call may have been in the profiler.
    pub profiler_times: HashMap<ProcessKey, Stretches>,
}

impl<'a> HostSide<'a> {
    /// Reads the events of a group's processes.
    pub fn of(scan: &'a Scan, group: &Group<'a>) -> Self {
        let (mut builder, mut has_calls) = (CallsBuilder::new(scan), false);
        let (mut totals, mut all_marks, mut scopes) =
            (HashMap::<_, CallSum>::default(), HashMap::<_, Marks>::default(), Vec::new());
        let mut profiler_times = HashMap::<_, Stretches>::default();
        for (process, input) in group.processes() {
            let (marks, mut functions) = (all_marks.entry(process).or_default(), Functions::new(scan, input));
            let (is_windowed, overhead) = (scan.filter().time.is_some(), profiler_times.entry(process).or_default());
            let is_its = |chunk: &&Chunk<Event>| input.processes.get(&chunk.source().process) == Some(&process);
            for chunk in input.capture.chunks::<Event>().iter().filter(is_its) {
                let Some(events) = input.read_as(chunk, scan.log(), Capture::event_columns) else { continue };
                let (mut extent, mut has_scopes) = (Extent::default(), false);
                for at in 0..events.count() {
                    let event = events.row(at);
                    let Some(call) = functions.call(&event) else {
                        has_scopes |= matches!(event.kind, EventKind::Range(_) | EventKind::Operator(_));
                        if let EventKind::Range(id) = event.kind
                            && let Some(range) = input.range(Some(id))
                        {
                            marks.add_range(scan, range, input.interval(event.time));
                        }
                        continue;
                    };
                    has_calls = true;
                    extent.add(&call, event.correlation);
                    if matches!(call.class, CallClass::Launch | CallClass::Copy) {
                        marks.last_launch_ns = marks.last_launch_ns.max(Some(call.time.start_ns));
                        if call.is_graph_launch {
                            marks.add_graph_launch(event.call.graph, call.time);
                        }
                    }
                    if call.profiler_ns > 0 {
                        overhead.add(Interval::new(
                            call.time.start_ns,
                            call.time.start_ns.saturating_add(call.profiler_ns),
                        ));
                    }
                    if !is_windowed || scan.keeps_time(input.run, Some(call.time)) {
                        let ns = length(call.time);
                        totals.entry(call.name).or_default().absorb(CallSum { calls: 1, total_ns: ns, max_ns: ns });
                    }
                }
                scopes.extend(has_scopes.then_some((process, input, chunk)));
                builder.add((process, input), chunk, extent);
            }
        }
        profiler_times.values_mut().for_each(Stretches::settle);
        Self { calls: builder.finish(), has_calls, totals, marks: all_marks, scopes, profiler_times }
    }
}
