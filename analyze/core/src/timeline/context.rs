//! What the host was doing round a gap: its calls, their stacks, and the range and operator that it was in.

use std::cmp::Reverse;

use rcap_format::{Capture, EventKind, FrameKind, Interval, StackId, ThreadId};

use super::calls::Call;
use super::cut::Part;
use super::host_side::{HostSide, ScopeBatch};
use super::work::{Work, WorkKind};
use super::{Cause, IdleCauses, length, overlap};
use crate::records::stacks::{self, StackFrame};
use crate::store::ProcessKey;
use crate::view::Scan;

/// A stretch in which a GPU ran nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// When, on the run's axis.
    pub time: Interval,
    /// When it began, counted from the start of the run as the filter on time is.
    pub start_ns: u64,
    /// Its length by cause.
    pub causes: IdleCauses,
    /// Whether it lies before the steady state.
    pub is_in_startup: bool,
    /// The work that ended as it began.
    pub after: String,
    /// The work that began as it ended.
    pub before: String,
    /// The line that launched that work, or that captured it in a graph.
    pub line: Option<String>,
    /// The path of the innermost range that was open for most of it.
    pub range: Option<String>,
    /// The innermost operator that was running for most of it.
    pub operator: Option<String>,
    /// The call that launched the work which ended it.
    pub launch: Option<CallSite>,
    /// The call that its longest part was spent in or, if that part is host code, the call that came next.
    pub main_call: Option<CallSite>,
    /// If its longest part is host code, the call that came before.
    pub previous_call: Option<CallSite>,
}

impl Gap {
    /// Its length.
    pub fn duration_ns(&self) -> u64 {
        length(self.time)
    }
}

/// A call, and where it was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The function.
    pub name: String,
    /// When it ran, on the run's axis.
    pub time: Interval,
    /// The calling thread.
    pub thread: ThreadId,
    /// The innermost operator that it was made in.
    pub operator: Option<String>,
    /// The line of the user's code, such as `train.py:42`, or else the calling function.
    pub line: Option<String>,
    /// The frames of its stack, innermost first, without folders.
    pub stack: Vec<String>,
}

impl CallSite {
    pub(super) fn new(scan: &Scan, process: ProcessKey, call: &Call) -> Self {
        let frames = frames(scan, process, call.stack);
        let (operator, line) = (operator(&frames), line(&frames));
        let stack = frames.iter().map(ToString::to_string).collect();
        Self { name: scan[call.name].clone(), time: call.time, thread: call.thread, operator, line, stack }
    }

    /// Such as `hipMalloc in aten::empty at train.py:42`.
    pub fn describe(&self) -> String {
        describe(&self.name, self.operator.as_deref(), self.line.as_deref())
    }
}

fn frames(scan: &Scan, process: ProcessKey, stack: Option<StackId>) -> Vec<StackFrame<'_>> {
    stack.map(|stack| stacks::frames(scan, process, stack)).unwrap_or_default()
}

fn operator(frames: &[StackFrame]) -> Option<String> {
    stacks::operator(frames)?.function.map(str::to_owned)
}

fn line(frames: &[StackFrame]) -> Option<String> {
    let function = || frames.iter().find(|frame| frame.kind == FrameKind::Native).map(ToString::to_string);
    stacks::line(frames).and_then(|frame| frame.position()).or_else(function)
}

fn describe(call: &str, operator: Option<&str>, line: Option<&str>) -> String {
    let clause = |word: &str, text: Option<&str>| text.map(|text| format!(" {word} {text}")).unwrap_or_default();
    format!("{call}{}{}", clause("in", operator), clause("at", line))
}

/// A function and where it was called, in the words of [`CallSite::describe`].
pub(super) fn describe_site(scan: &Scan, process: ProcessKey, name: &str, stack: Option<StackId>) -> String {
    let frames = frames(scan, process, stack);
    describe(name, operator(&frames).as_deref(), line(&frames).as_deref())
}

/// A gap as the sweep keeps it, before any name is looked up.
#[derive(Clone, Copy)]
pub(super) struct FoundGap {
    pub time: Interval,
    pub causes: IdleCauses,
    pub after: WorkKind,
    pub before: Work,
    pub launcher: Option<Call>,
    pub longest_part: Part,
}

impl FoundGap {
    pub fn stretch(&self) -> Stretch {
        Stretch { process: self.before.process, thread: self.launcher.map(|call| call.thread), time: self.time }
    }

    pub fn describe(&self, scan: &Scan, host_side: &mut HostSide, scope: Scope, steady_from_ns: u64) -> Gap {
        let (process, part) = (self.before.process, self.longest_part);
        let site = |call: Option<Call>| call.map(|call| CallSite::new(scan, process, &call));
        let previous_call = match (part.cause, part.call) {
            (Cause::HostCode, Some(next)) => host_side.calls.last_before(process, next.thread, part.time.start_ns),
            _ => None,
        };
        Gap {
            time: self.time,
            start_ns: self.time.start_ns.saturating_sub(scan[scan[process].run].start_ns.unwrap_or(0)),
            causes: self.causes,
            is_in_startup: self.time.start_ns < steady_from_ns,
            after: self.after.name(scan),
            before: self.before.kind.name(scan),
            line: line(&frames(scan, process, self.before.stack.or(self.launcher.and_then(|call| call.stack)))),
            range: scope.range,
            operator: scope.operator,
            launch: site(self.launcher),
            main_call: site(part.call),
            previous_call: site(previous_call),
        }
    }
}

/// A stretch of a process's time, and the thread that matters in it.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub process: ProcessKey,
    pub thread: Option<ThreadId>,
    pub time: Interval,
}

/// The innermost range and operator that cover more than half of a [`Stretch`].
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub range: Option<String>,
    pub operator: Option<String>,
}

/// Reads only the batches that reach one of the stretches. Another thread's range will do if the stretch's own has
/// none, as on the thread that runs PyTorch's backward pass.
pub(super) fn scopes(scan: &Scan, batches: &[ScopeBatch], stretches: &[Stretch]) -> Vec<Scope> {
    let mut ranges = vec![None; stretches.len()];
    let mut operators = vec![None; stretches.len()];
    for &(process, input, chunk) in batches {
        let span = input.interval(chunk.span().unwrap_or_default());
        let is_reached =
            |(_, stretch): &(usize, &Stretch)| stretch.process == process && overlap(stretch.time, span) > 0;
        let reached: Vec<(usize, &Stretch)> = stretches.iter().enumerate().filter(is_reached).collect();
        if reached.is_empty() {
            continue;
        }
        let Some(events) = input.read_as(chunk, scan.log(), Capture::event_columns) else { continue };
        for at in 0..events.count() {
            let event = events.row(at);
            if !matches!(event.kind, EventKind::Range(_) | EventKind::Operator(_)) {
                continue;
            }
            let time = input.interval(event.time);
            for &(index, stretch) in reached.iter().filter(|(_, it)| overlap(it.time, time) > length(it.time) / 2) {
                let is_own = stretch.thread.is_none_or(|thread| thread == event.thread);
                let rank = (is_own, time.start_ns, Reverse(time.end_ns));
                match event.kind {
                    EventKind::Range(id) => {
                        ranges[index] = ranges[index].max(input.range(Some(id)).map(|key| (rank, key)))
                    }
                    EventKind::Operator(id) if is_own => {
                        operators[index] = operators[index].max(input.text(Some(id)).map(|key| (rank, key)));
                    }
                    _ => {}
                }
            }
        }
    }
    let range_paths = ranges.into_iter().map(|found| found.map(|(_, range)| scan.range_path(range)));
    let operator_names = operators.into_iter().map(|found| found.map(|(_, name)| scan[name].clone()));
    range_paths.zip(operator_names).map(|(range, operator)| Scope { range, operator }).collect()
}
