//! The host's calls by correlation id and by thread and time, without holding them all.
//!
//! An index says which stored batches can hold a call. Those are decoded when they are needed, and the ones that have
//! gone unused for longest are dropped. A sweep moves forwards in time, so it decodes each batch once.

use std::cmp::Reverse;

use foldhash::HashMap;
use rcap_format::{CallClass, Capture, Chunk, Event, EventKind, Interval, StackId, TextId, ThreadId};

use super::index::{IntervalIndex, partition_near};
use crate::store::{Input, ProcessKey, TextKey};
use crate::view::Scan;

/// Decoded batches are dropped once they hold more calls than this, which is about 20 MB.
const MOST_HELD: usize = 1 << 18;

/// The sweep works in up to this many places at once: at the launching call, at the gap, and across a batch's end.
const FEWEST_HELD_BATCHES: usize = 3;

/// A batch that has been decoded this often stays, so that no order of ids makes the sweep slow.
const MOST_DECODINGS: u8 = 4;

/// A batch's ids are indexed as at most this many runs.
const MOST_ID_RUNS: usize = 256;

/// `hipErrorNotReady`. A thread that polls until it gets anything else is waiting.
const NOT_READY: u32 = 600;

/// One call of HIP, RCCL or HSA.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub time: Interval,
    /// How much of it was the profiler's.
    pub profiler_ns: u64,
    pub name: TextKey,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub class: CallClass,
    pub is_graph_launch: bool,
    pub is_async: bool,
    pub is_pageable: bool,
    is_hsa: bool,
}

impl Call {
    /// Puts a thread's calls in order, and a call before those made within it.
    fn order(&self) -> (u64, Reverse<u64>) {
        (self.time.start_ns, Reverse(self.time.end_ns))
    }
}

/// A function that is called.
#[derive(Clone, Copy)]
struct Function {
    name: TextKey,
    class: CallClass,
    is_graph_launch: bool,
    is_async: bool,
    is_hsa: bool,
}

/// The functions of one input, by the ids of their names.
pub(super) struct Functions<'a> {
    scan: &'a Scan,
    input: &'a Input,
    known: HashMap<TextId, Option<Function>>,
}

struct Entry {
    call: Call,
    /// The latest end of this and the thread's earlier calls in its batch. Calls may nest, so ends are not in order.
    reach_ns: u64,
    correlation: Option<u64>,
}

/// The calls of one stored batch.
#[derive(Default)]
struct Decoded {
    /// Thread by thread, in [`Call::order`].
    calls: Vec<Entry>,
    /// Correlation ids and positions in `calls`, sorted.
    ids: Vec<(u64, u32)>,
    /// Where the last searches ended.
    call_hint: usize,
    id_hint: usize,
}

struct Slot<'a> {
    input: &'a Input,
    chunk: &'a Chunk<Event>,
    decoded: Option<Decoded>,
    decodings: u8,
    last_use: u64,
}

/// The stored batches, some of them decoded.
struct Batches<'a> {
    scan: &'a Scan,
    slots: Vec<Slot<'a>>,
    /// The decoded slots that may be dropped, and the calls in them.
    held: Vec<usize>,
    held_calls: usize,
    uses: u64,
}

type IdKey = (ProcessKey, u64);
type TimeKey = (ProcessKey, ThreadId, u64);

/// Builds [`Calls`] during the first reading of the events.
pub(super) struct CallsBuilder<'a> {
    batches: Batches<'a>,
    ids: Vec<(IdKey, IdKey, usize)>,
    times: Vec<(TimeKey, TimeKey, usize)>,
}

pub(super) struct Calls<'a> {
    batches: Batches<'a>,
    by_id: IntervalIndex<IdKey, usize>,
    by_time: IntervalIndex<TimeKey, usize>,
}

/// What the index needs to know of one batch's calls.
#[derive(Default)]
pub(super) struct Extent {
    ids: Vec<u64>,
    /// From the first start to the last end, for each run of one thread's calls.
    threads: Vec<(ThreadId, Interval)>,
}

impl Extent {
    #[inline]
    pub fn add(&mut self, call: &Call, correlation: Option<u64>) {
        self.ids.extend(correlation);
        match self.threads.last_mut() {
            Some((thread, time)) if *thread == call.thread => *time = cover(*time, call.time),
            _ => self.threads.push((call.thread, call.time)),
        }
    }
}

fn cover(a: Interval, b: Interval) -> Interval {
    Interval::new(a.start_ns.min(b.start_ns), a.end_ns.max(b.end_ns))
}

impl<'a> Functions<'a> {
    pub fn new(scan: &'a Scan, input: &'a Input) -> Self {
        Self { scan, input, known: HashMap::default() }
    }

    #[cold]
    fn learn(&mut self, id: TextId) -> Option<Function> {
        let function = self.input.text(Some(id)).map(|name| {
            let class = CallClass::of(&self.scan[name]);
            let is_graph_launch = class == CallClass::Launch && self.scan[name].contains("Graph");
            let is_async = ["Async", "_async_"].iter().any(|word| self.scan[name].contains(word));
            Function { name, class, is_graph_launch, is_async, is_hsa: self.scan[name].starts_with("hsa_") }
        });
        *self.known.entry(id).or_insert(function)
    }

    /// Absent if the event is no call.
    #[inline(always)]
    pub fn call(&mut self, event: &Event) -> Option<Call> {
        let EventKind::Call(id) = event.kind else { return None };
        let Function { name, class, is_graph_launch, is_async, is_hsa } =
            self.known.get(&id).copied().unwrap_or_else(|| self.learn(id))?;
        Some(Call {
            time: self.input.interval(Interval::new(event.time.start_ns, event.time.end_ns.max(event.time.start_ns))),
            profiler_ns: event.call.profiler_ns,
            name,
            thread: event.thread,
            stack: event.stack,
            class: match class {
                // A call under capture only describes a node of a graph.
                _ if event.call.captured => CallClass::Setup,
                CallClass::Other if event.call.result == Some(NOT_READY) => CallClass::Wait,
                class => class,
            },
            is_graph_launch,
            is_async,
            is_hsa,
            is_pageable: event.call.pageable == Some(true),
        })
    }
}

impl<'a> CallsBuilder<'a> {
    pub fn new(scan: &'a Scan) -> Self {
        let batches = Batches { scan, slots: Vec::new(), held: Vec::new(), held_calls: 0, uses: 0 };
        Self { batches, ids: Vec::new(), times: Vec::new() }
    }

    /// Indexes a batch.
    pub fn add(&mut self, (process, input): (ProcessKey, &'a Input), chunk: &'a Chunk<Event>, extent: Extent) {
        let (slot, Extent { mut ids, mut threads }) = (self.batches.slots.len(), extent);
        threads.sort_by_key(|&(thread, _)| thread);
        for runs in threads.chunk_by(|a, b| a.0 == b.0) {
            let (thread, time) = (runs[0].0, runs.iter().map(|&(_, time)| time).fold(runs[0].1, cover));
            self.times.push(((process, thread, time.start_ns), (process, thread, time.end_ns), slot));
        }
        // Each thread may have a block of ids to itself, so one range would take in the ids of many other batches.
        ids.sort();
        let runs = |jump: u64| ids.chunk_by(move |a, b| b - a <= jump);
        let jumps = (6..u64::BITS).step_by(6).map(|bits| 1 << bits);
        let jump = jumps.into_iter().find(|&jump| runs(jump).nth(MOST_ID_RUNS).is_none()).unwrap_or(u64::MAX);
        self.ids.extend(runs(jump).map(|run| ((process, run[0]), (process, run[run.len() - 1]), slot)));
        self.batches.slots.push(Slot { input, chunk, decoded: None, decodings: 0, last_use: 0 });
    }

    pub fn finish(self) -> Calls<'a> {
        Calls { batches: self.batches, by_id: IntervalIndex::new(self.ids), by_time: IntervalIndex::new(self.times) }
    }
}

impl Decoded {
    fn read(scan: &Scan, input: &Input, chunk: &Chunk<Event>) -> Option<Self> {
        let (events, mut functions) =
            (input.read_as(chunk, scan.log(), Capture::event_columns)?, Functions::new(scan, input));
        let mut calls = Vec::with_capacity(events.count());
        for at in 0..events.count() {
            let event = events.row(at);
            if let Some(call) = functions.call(&event) {
                calls.push(Entry { call, reach_ns: 0, correlation: event.correlation });
            }
        }
        let order = |entry: &Entry| (entry.call.thread, entry.call.order());
        if !calls.is_sorted_by_key(order) {
            calls.sort_by_key(order);
        }
        let (mut ids, mut reach) = (Vec::with_capacity(calls.len()), (ThreadId(0), 0));
        for (position, entry) in (0..).zip(&mut calls) {
            reach = reach.max((entry.call.thread, entry.call.time.end_ns));
            entry.reach_ns = reach.1;
            ids.extend(entry.correlation.map(|id| (id, position)));
        }
        if !ids.is_sorted() {
            ids.sort();
        }
        Some(Self { calls, ids, ..Self::default() })
    }
}

impl Batches<'_> {
    fn hold(&mut self, index: usize, decoded: Decoded) {
        let slot = &mut self.slots[index];
        slot.decodings += 1;
        if slot.decodings < MOST_DECODINGS {
            self.held.push(index);
            self.held_calls += decoded.calls.len();
        }
        slot.decoded = Some(decoded);
    }

    #[inline]
    fn get(&mut self, index: usize) -> &mut Decoded {
        if self.slots[index].decoded.is_none() {
            self.decode(index);
        }
        self.uses += 1;
        self.slots[index].last_use = self.uses;
        self.slots[index].decoded.get_or_insert_default()
    }

    #[cold]
    fn decode(&mut self, index: usize) {
        if self.held_calls > MOST_HELD {
            self.held.sort_by_key(|&held| Reverse(self.slots[held].last_use));
            // Going well below the limit keeps small batches from being sorted each time.
            while self.held_calls > MOST_HELD / 4 * 3 && self.held.len() >= FEWEST_HELD_BATCHES {
                let dropped = self.held.pop().and_then(|oldest| self.slots[oldest].decoded.take());
                self.held_calls -= dropped.map_or(0, |dropped| dropped.calls.len());
            }
        }
        let Slot { input, chunk, .. } = self.slots[index];
        self.hold(index, Decoded::read(self.scan, input, chunk).unwrap_or_default());
    }
}

impl Calls<'_> {
    /// The program's call that launched the work with this id. Where HSA was traced too, the id may be that of a call
    /// which HIP made within it.
    #[inline]
    pub fn launcher(&mut self, process: ProcessKey, correlation: u64) -> Option<Call> {
        let (slot, position) = self.with_id(process, correlation)?;
        let call = self.batches.get(slot).calls[position].call;
        Some(if call.is_hsa { self.around(process, call) } else { call })
    }

    #[cold]
    fn around(&mut self, process: ProcessKey, call: Call) -> Call {
        let mut around = Vec::new();
        self.during(process, call.thread, call.time, &mut around);
        let encloses =
            |outer: &Call| outer.time.start_ns <= call.time.start_ns && outer.time.end_ns >= call.time.end_ns;
        around.into_iter().rfind(|outer| !outer.is_hsa && encloses(outer)).unwrap_or(call)
    }

    /// AMD's tools may give a call's id to those made within it too. The outermost is the program's.
    /// Gives its slot, and its position there.
    #[inline]
    fn with_id(&mut self, process: ProcessKey, correlation: u64) -> Option<(usize, usize)> {
        let (key, mut outermost) = ((process, correlation), None);
        for slot in self.by_id.overlapping(key, key) {
            let batch = self.batches.get(slot);
            let at = partition_near(&batch.ids, &mut batch.id_hint, |&(id, _)| id < correlation);
            if let Some(&(_, position)) = batch.ids.get(at).filter(|&&(id, _)| id == correlation) {
                let order = batch.calls[position as usize].call.order();
                if outermost.is_none_or(|(known, _)| order < known) {
                    outermost = Some((order, (slot, position as usize)));
                }
            }
        }
        outermost.map(|(_, place)| place)
    }

    /// Replaces `found` with the calls of a thread that overlap `time`, in order.
    pub fn during(&mut self, process: ProcessKey, thread: ThreadId, time: Interval, found: &mut Vec<Call>) {
        found.clear();
        let mut slots = 0;
        for slot in self.by_time.overlapping((process, thread, time.start_ns), (process, thread, time.end_ns)) {
            let batch = self.batches.get(slot);
            let is_over = |entry: &Entry| (entry.call.thread, entry.reach_ns) <= (thread, time.start_ns);
            let from = partition_near(&batch.calls, &mut batch.call_hint, is_over);
            let begun = batch.calls[from..]
                .iter()
                .map(|entry| &entry.call)
                .take_while(|call| (call.thread, call.time.start_ns) < (thread, time.end_ns));
            found.extend(begun.filter(|call| call.time.end_ns > time.start_ns));
            slots += 1;
        }
        if slots > 1 {
            found.sort_by_key(Call::order);
        }
    }

    /// The last call that a thread began before `time_ns`, leaving out queries and HSA's.
    pub fn last_before(&mut self, process: ProcessKey, thread: ThreadId, time_ns: u64) -> Option<Call> {
        let (first, slot) = self.by_time.last_begun_by((process, thread, time_ns.checked_sub(1)?))?;
        let calls = &self.batches.get(slot).calls;
        let begun = calls.partition_point(|Entry { call, .. }| (call.thread, call.time.start_ns) < (thread, time_ns));
        let earlier = calls[..begun]
            .iter()
            .rev()
            .map(|entry| &entry.call)
            .take_while(|call| first.0 == process && call.thread == thread);
        earlier.copied().find(|call| call.class != CallClass::Other && !call.is_hsa)
    }
}
