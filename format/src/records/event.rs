//! Ranges, marks and calls on the host.

use super::call::{self, CallColumns};
use crate::column::{Column, Columns, from_option, join};
use crate::interval::{Intervals, TIMES, TimeValues};
use crate::row::Row;
use crate::{CallDetails, Interval, RangeId, Reference, Refers, StackId, TextId, ThreadId};

/// What a host [`Event`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A range that the program opened and closed.
    Range(RangeId),
    /// An instant that the program marked.
    Mark(TextId),
    /// A call of the HIP, RCCL or HSA interface.
    Call(TextId),
    /// An operator of a framework, such as `aten::addmm`.
    Operator(TextId),
    /// A kind that a later release added.
    Unknown,
}

/// Something that a host thread did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// What it is, and its name.
    pub kind: EventKind,
    /// When; a mark ends as it starts.
    pub time: Interval,
    /// The thread that began it.
    pub thread: ThreadId,
    /// Ties a call to the dispatches and copies that it launched.
    pub correlation: Option<u64>,
    /// The calls and operators that it was made in.
    pub stack: Option<StackId>,
    /// Whether it was still open when its process ended, which is then the end of `time`.
    pub unfinished: bool,
    /// A call's arguments and result.
    pub call: CallDetails,
}

impl Event {
    /// An event that finished.
    pub fn new(kind: EventKind, time: Interval, thread: ThreadId) -> Self {
        Self { kind, time, thread, correlation: None, stack: None, unfinished: false, call: CallDetails::default() }
    }
}

impl Default for Event {
    fn default() -> Self {
        Self::new(EventKind::Unknown, Interval::default(), ThreadId(0))
    }
}

impl Refers for Event {
    fn references(&self) -> impl Iterator<Item = Reference> {
        let name = match self.kind {
            EventKind::Range(range) => Some(Reference::Range(range)),
            EventKind::Mark(text) | EventKind::Call(text) | EventKind::Operator(text) => Some(Reference::Text(text)),
            EventKind::Unknown => None,
        };
        name.into_iter().chain(self.stack.map(Reference::Stack))
    }
}

impl Row for Event {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        let (names, mut times): ([_; 20], _) =
            (join(TIMES, join::<_, _, _, 18>(FIELDS, call::FIELDS)), TimeValues::default());
        columns.put_together(names, rows, |row| {
            join(times.next(Some(row.time)), join::<_, _, _, 18>(values(row), call::values(&row.call)))
        });
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        let columns = EventColumns::new(columns, rows.len());
        rows.iter_mut().enumerate().for_each(|(at, row)| *row = columns.row(at));
    }
}

/// A decoded batch of events, still as columns. Making a row from them costs only what is then used of it.
pub struct EventColumns {
    count: usize,
    times: Intervals,
    fields: [Column; FIELDS.len()],
    calls: CallColumns,
}

impl EventColumns {
    pub(crate) fn new(columns: &mut Columns, count: usize) -> Self {
        let fields = FIELDS.map(|name| columns.take(name));
        Self { count, times: Intervals::take(columns, count), fields, calls: CallColumns::take(columns) }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The row at a position below [`count`](Self::count).
    #[inline(always)]
    pub fn row(&self, at: usize) -> Event {
        let [name, kind, thread, correlation, stack, unfinished] = &self.fields;
        let name = name.at(at) as u32;
        Event {
            kind: match kind.at(at) {
                0 => EventKind::Range(RangeId(name)),
                1 => EventKind::Mark(TextId(name)),
                2 => EventKind::Call(TextId(name)),
                3 => EventKind::Operator(TextId(name)),
                _ => EventKind::Unknown,
            },
            time: self.times.at(at),
            thread: ThreadId(thread.at(at) as u32),
            correlation: correlation.number(at),
            stack: stack.id(at).map(StackId),
            unfinished: unfinished.at(at) != 0,
            call: self.calls.row(at),
        }
    }
}

/// All but the times and a call's details.
const FIELDS: [&str; 6] = ["name", "kind", "thread", "correlation", "stack", "unfinished"];

/// Those of [`FIELDS`].
#[inline(always)]
fn values(row: &Event) -> [u64; FIELDS.len()] {
    let (name, kind) = match row.kind {
        EventKind::Range(RangeId(id)) => (id, 0),
        EventKind::Mark(TextId(id)) => (id, 1),
        EventKind::Call(TextId(id)) => (id, 2),
        EventKind::Operator(TextId(id)) => (id, 3),
        EventKind::Unknown => (0, 255),
    };
    let (correlation, stack) = (from_option(row.correlation), from_option(row.stack.map(|id| id.0)));
    [name.into(), kind, row.thread.0.into(), correlation, stack, row.unfinished.into()]
}
