//! Markers as nested ranges, and the range that each dispatch and copy was launched in.

use std::cmp::Reverse;

use foldhash::HashMap;
use rcap_format::{Event, EventKind, Interval, RangeId, TextId, ThreadId};

use crate::recording::{Marker, Recording};

struct Span {
    time: Interval,
    range: RangeId,
    /// The index of the enclosing span among its thread's.
    parent: Option<usize>,
}

#[derive(Default)]
struct Thread {
    /// By their starts.
    spans: Vec<Span>,
    /// The correlation id and start of each marker and call, in order.
    moments: Vec<(u64, u64)>,
}

impl Thread {
    /// The innermost span that holds all of `time`.
    fn around(&self, time: Interval) -> Option<usize> {
        let last_begun = self.spans.partition_point(|span| span.time.start_ns <= time.start_ns).checked_sub(1);
        std::iter::successors(last_begun, |&at| self.spans[at].parent)
            .find(|&at| self.spans[at].time.end_ns >= time.end_ns)
    }

    /// Correlation ids rise with time. So what has no traced call was still launched between its neighbours in that
    /// order, and before it ran.
    fn range_of(&self, correlation: u64, ran_ns: Option<u64>) -> Option<RangeId> {
        let next = self.moments.partition_point(|&(id, _)| id <= correlation);
        let (id, earliest) = self.moments[next.checked_sub(1)?];
        let latest = self.moments.get(next).map(|&(_, start)| start).into_iter().chain(ran_ns).min();
        let latest = if id == correlation { earliest } else { latest?.max(earliest) };
        Some(self.spans[self.around(Interval::new(earliest, latest))?].range)
    }
}

/// Turns the markers into events, and gives dispatches and copies their ranges and the times of their calls.
/// `range` gives the id of a path.
pub fn resolve(recording: &mut Recording, mut range: impl FnMut(Option<RangeId>, &str) -> RangeId) {
    let mut markers = std::mem::take(&mut recording.markers);
    markers.sort_by_key(|marker| (marker.time.start_ns, Reverse(marker.time.end_ns)));
    let mut threads: HashMap<ThreadId, Thread> = HashMap::default();
    // The first of nested calls with one correlation id is the program's own.
    let mut calls: HashMap<u64, (ThreadId, u64)> = HashMap::default();
    for call in &recording.calls {
        let Some(correlation) = call.correlation else { continue };
        let first = calls.entry(correlation).or_insert((call.thread, call.time.start_ns));
        first.1 = first.1.min(call.time.start_ns);
    }
    for &Marker { name, time, thread: id, correlation } in &markers {
        let thread = threads.entry(id).or_default();
        thread.moments.extend(correlation.map(|correlation| (correlation, time.start_ns)));
        let kind = if time.start_ns == time.end_ns {
            EventKind::Mark(name)
        } else {
            let (parent, TextId(name)) = (thread.around(time), name);
            let range = range(parent.map(|at| thread.spans[at].range), &recording.texts.0[name as usize]);
            thread.spans.push(Span { time, range, parent });
            EventKind::Range(range)
        };
        recording.calls.push(Event::new(kind, time, id));
    }
    for (&correlation, (thread, start_ns)) in &calls {
        threads.get_mut(thread).into_iter().for_each(|thread| thread.moments.push((correlation, *start_ns)));
    }
    threads.values_mut().for_each(|thread| thread.moments.sort_unstable());

    let call = |correlation: Option<u64>| calls.get(&correlation?).copied();
    let range_of = |thread: Option<ThreadId>, correlation: Option<u64>, time: Option<Interval>| {
        threads.get(&thread?)?.range_of(correlation?, time.map(|time| time.start_ns))
    };
    for dispatch in recording.rows.iter_mut().map(|row| &mut row.dispatch) {
        dispatch.submit_ns = dispatch.submit_ns.or(call(dispatch.correlation).map(|(_, start_ns)| start_ns));
        dispatch.range = range_of(dispatch.thread, dispatch.correlation, dispatch.time);
    }
    for copy in recording.copies.iter_mut().map(|transfer| &mut transfer.copy) {
        copy.thread = copy.thread.or(call(copy.correlation).map(|(thread, _)| thread));
        copy.range = range_of(copy.thread, copy.correlation, Some(copy.time));
    }
    if calls.is_empty() && !recording.rows.is_empty() && threads.values().any(|thread| !thread.spans.is_empty()) {
        recording.warn(
            "without a trace of HIP calls, a kernel is counted in a range only if it surely was launched there; \
             add --hip-runtime-trace to index them all",
        );
    }
    recording.calls.sort_by_key(|event| (event.time.start_ns, Reverse(event.time.end_ns)));
}
