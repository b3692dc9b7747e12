//! The ranges and marks of one process, and which range each of its threads is in.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rcap_format::{Event, EventKind, Interval, ProcessId, RangeId, ThreadId};
use rcap_protocol::boot_ns;
use rcap_protocol::record::{Action, Annotation};

use crate::Context;
use crate::sink::{BATCH_ROWS, Sink};

/// A program that pushes and never pops would otherwise make paths without end.
const MAX_DEPTH: usize = 256;
const MAX_SPANS: usize = 1 << 16;

#[derive(Default)]
pub struct Annotations {
    stacks: HashMap<u32, Stack>,
    /// Start-and-stop ranges by id, which is their order. They belong to no thread's stack.
    spans: BTreeMap<u64, Open>,
    events: Vec<Event>,
}

#[derive(Default)]
struct Stack {
    open: Vec<Open>,
    /// Pushes past [`MAX_DEPTH`], which are only counted.
    excess: u64,
}

#[derive(Clone, Copy)]
struct Open {
    range: RangeId,
    start_ns: u64,
    thread: u32,
}

impl Annotations {
    /// The range that a thread's work belongs to: the last that it opened or, with none, the latest start-and-stop range.
    pub fn innermost(&self, thread: u32) -> Option<RangeId> {
        let pushed = self.stacks.get(&thread).and_then(|stack| stack.open.last());
        let started = self
            .spans
            .values()
            .next_back()
            .filter(|span| pushed.is_none_or(|pushed| span.thread == thread && span.start_ns > pushed.start_ns));
        started.or(pushed).map(|open| open.range)
    }

    pub fn take(
        &mut self,
        annotation: Annotation,
        text: &str,
        process: ProcessId,
        context: &mut Context,
    ) -> Option<()> {
        let Annotation { time_ns, id, thread, .. } = annotation;
        let parent = self.innermost(thread);
        let closed = match Action::from_code(annotation.action)? {
            Action::Mark => {
                if (context.window_ns.0..context.window_ns.1).contains(&time_ns) {
                    let kind = EventKind::Mark(context.sink.text(text));
                    self.events.push(Event::new(kind, Interval::new(time_ns, time_ns), ThreadId(thread)));
                }
                None
            }
            Action::Push => {
                let stack = self.stacks.entry(thread).or_default();
                if stack.open.len() < MAX_DEPTH {
                    stack.open.push(Open { range: context.sink.range(parent, text), start_ns: time_ns, thread });
                } else {
                    stack.excess += 1;
                    context.sink.warn(format!("ranges nested more than {MAX_DEPTH} deep are left out"));
                }
                None
            }
            Action::Pop => self.stacks.get_mut(&thread).and_then(|stack| match stack.excess {
                0 => stack.open.pop(),
                _ => {
                    stack.excess -= 1;
                    None
                }
            }),
            Action::Start => {
                // Such ranges overlap freely, so one is never taken to lie within another.
                let parent = self.stacks.get(&thread).and_then(|stack| stack.open.last()).map(|open| open.range);
                if self.spans.len() < MAX_SPANS {
                    self.spans.insert(id, Open { range: context.sink.range(parent, text), start_ns: time_ns, thread });
                } else {
                    context.sink.warn(format!("ranges started while {MAX_SPANS} were open are left out"));
                }
                None
            }
            Action::Stop => self.spans.remove(&id),
        };
        self.events.extend(closed.and_then(|open| open.event(time_ns, context.window_ns)));
        if self.events.len() >= BATCH_ROWS {
            self.flush(process, &mut context.sink);
        }
        Some(())
    }

    pub fn flush(&mut self, process: ProcessId, sink: &mut Sink) {
        self.events
            .chunks(BATCH_ROWS)
            .for_each(|events| sink.write(|writer| writer.write(rcap_format::Source::of_process(process), events)));
        self.events.clear();
    }

    pub fn close(mut self, process: ProcessId, context: &mut Context) {
        let now = boot_ns();
        for open in self.stacks.values().flat_map(|stack| &stack.open).chain(self.spans.values()) {
            self.events.extend(open.event(now, context.window_ns).map(|mut event| {
                event.unfinished = true;
                event
            }));
        }
        self.flush(process, &mut context.sink);
    }
}

impl Open {
    /// The range as an event, if any of it lies in the stretch that is being recorded.
    fn event(self, end_ns: u64, window_ns: (u64, u64)) -> Option<Event> {
        let time = Interval::new(self.start_ns, end_ns.max(self.start_ns));
        (time.end_ns >= window_ns.0 && time.start_ns < window_ns.1)
            .then(|| Event::new(EventKind::Range(self.range), time, ThreadId(self.thread)))
    }
}
