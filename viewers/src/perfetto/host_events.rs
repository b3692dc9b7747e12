//! All events of host threads, in the order in which they are drawn. There can be tens of millions, so they are small.

use std::cmp::Reverse;

use rcap_analyze_core::records::{self, CallJoin, EventName};
use rcap_analyze_core::store::ProcessKey;
use rcap_analyze_core::view::Scan;
use rcap_format::{CallDetails, CopyDirection, Interval, StackId, ThreadId};

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub process: ProcessKey,
    pub thread: ThreadId,
    pub name: EventName,
    pub time: Interval,
    pub stack: Option<StackId>,
    pub unfinished: bool,
    details: u32,
    /// How many events were read before it.
    number: u32,
}

/// What is shown of a call's arguments and result. Most calls share it with others.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Details {
    pub result: Option<u32>,
    pub stream: Option<u32>,
    pub bytes: Option<u64>,
    pub graph: Option<u32>,
    pub node: Option<u32>,
    pub profiler_ns: u64,
    pub direction: CopyDirection,
    pub pageable: Option<bool>,
}

impl Details {
    fn of(
        CallDetails { result, stream, bytes, graph, node, profiler_ns, direction, pageable, .. }: CallDetails,
    ) -> Self {
        let (stream, graph) = (stream.map(|stream| stream.0), graph.map(|graph| graph.0));
        Self { result, stream, bytes, graph, node, profiler_ns, direction, pageable }
    }
}

pub(super) struct Events {
    /// By thread and start, the outer first.
    pub all: Vec<Event>,
    details: indexmap::IndexSet<Details, foldhash::fast::RandomState>,
    /// The correlation id of each call that can have launched work, with the call's position, in order.
    launchers: Vec<(ProcessKey, u64, u32)>,
}

impl Events {
    pub fn read(scan: &Scan) -> Self {
        let rows = || records::events::rows(scan).filter(|event| super::is_drawable(event.time));
        let join = CallJoin::new(rows);
        let (mut all, mut details, mut launchers) = (Vec::new(), indexmap::IndexSet::default(), Vec::new());
        for (event, number) in rows().zip(0..) {
            launchers.extend(join.launched_by(&event).map(|id| (event.process, id, number)));
            let records::HostEvent { process, thread, name, time, stack, unfinished, call, .. } = event;
            let details = details.insert_full(Details::of(call)).0 as u32;
            all.push(Event { process, thread, name, time, stack, unfinished, details, number });
        }
        all.sort_by_key(|event| {
            let kind = (matches!(event.name, EventName::Range(_)), matches!(event.name, EventName::Operator(_)));
            (event.process, event.thread, event.time.start_ns, Reverse((event.time.end_ns, kind)))
        });
        let mut positions = vec![0; all.len()];
        all.iter().zip(0..).for_each(|(event, position)| positions[event.number as usize] = position);
        launchers.iter_mut().for_each(|(.., call)| *call = positions[*call as usize]);
        launchers.sort_unstable();
        launchers.dedup_by_key(|&mut (process, id, _)| (process, id));
        Self { all, details, launchers }
    }

    /// The position of the call that launched the work with a correlation id.
    pub fn launcher(&self, process: ProcessKey, correlation: Option<u64>) -> Option<usize> {
        let found = self.launchers.binary_search_by_key(&(process, correlation?), |&(process, id, _)| (process, id));
        Some(self.launchers[found.ok()?].2 as usize)
    }

    pub fn details(&self, event: &Event) -> &Details {
        &self.details[event.details as usize]
    }
}
