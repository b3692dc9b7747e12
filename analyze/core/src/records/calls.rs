//! `calls`: HIP, RCCL and HSA calls, and the join from each to the dispatches and copies that it launched.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use rcap_format::{CallClass, CopyDirection, Event, EventKind, Interval, StackId, Status, ThreadId};

use super::events;
use super::{EventName, HostEvent, process_columns, process_id_column};
use crate::column::Column;
use crate::store::{ProcessKey, TextKey};
use crate::view::Scan;

/// Orders the calls that share a correlation id, outermost first.
type Nesting = (u64, Reverse<u64>, ThreadId, EventName);

/// Decides which call launched the work that has a correlation id.
///
/// Ids are unique within a process, except that AMD's tools give a call's id to the calls made within it too. The
/// outermost is then the program's own. Only such shared ids are kept in memory.
pub struct CallJoin {
    outermost: HashMap<(ProcessKey, u64), Option<Nesting>>,
}

fn correlation(event: &HostEvent) -> Option<(ProcessKey, u64)> {
    match event.name {
        EventName::Call(_) => Some((event.process, event.correlation?)),
        EventName::Range(_) | EventName::Mark(_) | EventName::Operator(_) => None,
    }
}

fn nesting(call: &HostEvent) -> Nesting {
    (call.time.start_ns, Reverse(call.time.end_ns), call.thread, call.name)
}

impl CallJoin {
    /// `events` gives the host events, and is called a second time if some calls share an id.
    pub fn new<I: Iterator<Item = HostEvent>>(events: impl Fn() -> I) -> Self {
        let mut ids: Vec<(ProcessKey, u64)> = events().filter_map(|event| correlation(&event)).collect();
        ids.sort_unstable();
        let shared = ids.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1);
        let mut outermost: HashMap<_, Option<Nesting>> = shared.map(|equal| (equal[0], None)).collect();
        if !outermost.is_empty() {
            for event in events() {
                if let Some(known) = correlation(&event).and_then(|id| outermost.get_mut(&id)) {
                    *known = Some(known.map_or(nesting(&event), |known| known.min(nesting(&event))));
                }
            }
        }
        Self { outermost }
    }

    /// The correlation id of the dispatches and copies that `event` launched, if it is a call that can have done so.
    pub fn launched_by(&self, event: &HostEvent) -> Option<u64> {
        let id = correlation(event)?;
        self.outermost.get(&id).is_none_or(|outermost| *outermost == Some(nesting(event))).then_some(id.1)
    }
}

/// The call that launched some work.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Launcher {
    /// The function's name.
    pub name: TextKey,
    /// The thread that called it.
    pub thread: ThreadId,
    /// When it ran.
    pub time: Interval,
    /// The stack that it was made in.
    pub stack: Option<StackId>,
}

/// Finds the call that launched a dispatch or a copy, even if the filters leave that call out.
pub struct Launchers {
    /// In the order of their ids.
    calls: Vec<((ProcessKey, u64), Launcher)>,
    of_process: HashMap<ProcessKey, Range<usize>>,
}

/// Searches items whose ids rise strictly.
///
/// Few ids are unused, so an id's distances from both ends leave it few places.
fn find<T>(items: &[T], id_of: impl Fn(&T) -> u64, id: u64) -> Option<&T> {
    let last = items.len().checked_sub(1)?;
    let places = |from: u64, to: u64| Some(to.checked_sub(from)?.min(last as u64) as usize);
    let near = &items[last - places(id, id_of(&items[last]))?..=places(id_of(&items[0]), id)?];
    Some(&near[near.binary_search_by_key(&id, id_of).ok()?])
}

/// Where HSA is traced too, work has the id of an HSA call that HIP made. The program's own is the HIP call around it.
fn replace_hsa_calls(scan: &Scan, calls: &mut [((ProcessKey, u64), Launcher)]) {
    let is_hsa = |call: &Launcher| scan[call.name].starts_with("hsa_");
    if !calls.iter().any(|(_, call)| is_hsa(call)) {
        return;
    }
    calls.sort_by_key(|((process, _), call)| {
        (*process, call.thread, call.time.start_ns, Reverse(call.time.end_ns), is_hsa(call))
    });
    for of_thread in calls.chunk_by_mut(|(a, first), (b, second)| (a.0, first.thread) == (b.0, second.thread)) {
        let mut open: Vec<Launcher> = Vec::new();
        for (_, call) in of_thread {
            while open.pop_if(|outer| outer.time.end_ns < call.time.end_ns).is_some() {}
            if !is_hsa(call) {
                open.push(*call);
            } else if let Some(&outer) = open.last() {
                *call = outer;
            }
        }
    }
}

impl Launchers {
    /// Reads the calls of the chosen ranks.
    pub fn new(scan: &Scan) -> Self {
        let calls = scan.process_records_at_any_time().filter_map(|(input, process, event): (_, _, Event)| {
            let EventKind::Call(name) = event.kind else { return None };
            let (name, time) = (input.text(Some(name))?, input.interval(event.time));
            Some(((process, event.correlation?), Launcher { name, thread: event.thread, time, stack: event.stack }))
        });
        let mut calls: Vec<_> = calls.collect();
        replace_hsa_calls(scan, &mut calls);
        // As in `CallJoin`, the outermost of the calls that share an id is the program's own.
        calls.sort_by_key(|(id, call)| (*id, call.time.start_ns, Reverse(call.time.end_ns), call.thread, call.name));
        calls.dedup_by_key(|(id, _)| *id);
        let mut of_process = HashMap::default();
        let mut end = 0;
        for own in calls.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            of_process.insert(own[0].0.0, end..end + own.len());
            end += own.len();
        }
        Self { calls, of_process }
    }

    /// The call with the correlation id of some work of `process`.
    pub fn of(&self, process: ProcessKey, correlation: Option<u64>) -> Option<&Launcher> {
        let calls = &self.calls[self.of_process.get(&process)?.clone()];
        find(calls, |&((_, id), _)| id, correlation?).map(|(_, call)| call)
    }
}

/// The calls, with a correlation id only where [`CallJoin`] gives one, so that a join finds one call for a dispatch.
pub fn rows(scan: &Scan) -> impl Iterator<Item = HostEvent> {
    let calls = move || events::rows(scan).filter(|event| matches!(event.name, EventName::Call(_)));
    let join = CallJoin::new(calls);
    calls().map(move |call| HostEvent { correlation: join.launched_by(&call), ..call })
}

pub(super) fn columns(scan: &Scan, rows: &[HostEvent]) -> Vec<Column> {
    let name = |row: &HostEvent| if let EventName::Call(name) = row.name { Some(name) } else { None };
    let direction = |row: &HostEvent| (row.call.direction != CopyDirection::Unknown).then_some(row.call.direction);
    let mut columns = process_columns(scan, rows, |row| row.process);
    columns.extend([
        Column::integers("thread", rows, |row| Some(row.thread.0)),
        Column::interned("name", rows, name, |name| &scan[name]),
        Column::integers("correlation", rows, |row| row.correlation),
        Column::integers("stack", rows, |row| row.stack.map(|stack| stack.0)),
        Column::interned("status", rows, |row| Some(row.status()), Status::name),
        Column::integers("start_ns", rows, |row| Some(row.time.start_ns)),
        Column::integers("end_ns", rows, |row| Some(row.time.end_ns)),
        Column::floats("duration_ns", rows, |row| Some(row.time.duration_ns()? as f64)),
        Column::interned("class", rows, name, |name| CallClass::of(&scan[name]).name()),
        Column::integers("result", rows, |row| row.call.result),
        Column::integers("stream", rows, |row| row.call.stream.map(|stream| stream.0)),
        Column::integers("bytes", rows, |row| row.call.bytes),
        Column::integers("address", rows, |row| row.call.address),
        Column::integers("source_address", rows, |row| row.call.source),
        Column::interned("direction", rows, direction, CopyDirection::name),
        Column::strings("host_memory", rows, |row| Some(if row.call.pageable? { "pageable" } else { "pinned" })),
        Column::integers("graph", rows, |row| row.call.graph.map(|graph| graph.0)),
        Column::integers("node", rows, |row| row.call.node),
        Column::integers("captured", rows, |row| Some(u8::from(row.call.captured))),
        Column::integers("event", rows, |row| row.call.event),
        Column::integers("profiler_ns", rows, |row| Some(row.call.profiler_ns)),
        process_id_column(scan, rows, |row| row.process),
    ]);
    columns
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_id_is_found_whatever_the_gaps_around_it() {
        let all = [0, 1, 2, 3, 4, 9, 10, 4096, u64::MAX - 1, u64::MAX];
        for subset in 0..1 << all.len() {
            let ids: Vec<u64> = (0..all.len()).filter(|at| subset >> at & 1 == 1).map(|at| all[at]).collect();
            for id in all {
                assert_eq!(super::find(&ids, |&id| id, id), ids.contains(&id).then_some(&id), "{id} in {ids:?}");
            }
        }
    }
}
