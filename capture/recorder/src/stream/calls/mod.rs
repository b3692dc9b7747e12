//! The calls of HIP and RCCL that one process makes.
//!
//! A call that comes with [`Details`] has come through the main ring, in order with all others that do, and changes our
//! picture of the process's memory, graphs and communicators. Any other call may arrive late, and only becomes a row.

mod captures;
mod collectives;
mod graphs;
mod kernels;
mod memory;
mod replays;

use std::ops::Range;

use foldhash::HashMap;
use rcap_format::{
    AgentId, Allocation, Event, EventKind, Interval, ProcessId, Reference, Source, StackId, StreamId, TextId, ThreadId,
};
use rcap_protocol::calls::{Api, Details, Effect, FunctionId, MemoryKind, NO_RESULT, UNKNOWN_BYTES};
use rcap_protocol::record::{Call, CopyStart, GraphLaunch, Launch};

use self::collectives::Collectives;
use self::graphs::Graphs;
use self::kernels::Kernels;
use self::memory::{Memory, Region};
pub use self::replays::GraphPlace;
use self::replays::Submitted;
use crate::sink::{BATCH_ROWS, Sink, make_room};

/// Past this many handles, events are numbered afresh.
const MAX_EVENTS: usize = 1 << 20;

pub struct Calls {
    process: ProcessId,
    /// By function.
    names: Vec<Option<TextId>>,
    /// A wait is for the last record of its event, so a handle that is used again needs no new number.
    events: HashMap<u64, u32>,
    event_count: u32,
    /// The GPU that each of HIP's device numbers has been seen to mean.
    devices: HashMap<u32, AgentId>,
    kernels: Kernels,
    memory: Memory,
    graphs: Graphs,
    collectives: Collectives,
    rows: Vec<Event>,
    allocations: Vec<Allocation>,
}

impl Calls {
    pub fn new(process: ProcessId) -> Self {
        let (events, devices, kernels, memory, graphs, collectives, rows, allocations) = Default::default();
        let names = vec![None; FunctionId::COUNT];
        Self {
            process,
            names,
            events,
            event_count: 0,
            devices,
            kernels,
            memory,
            graphs,
            collectives,
            rows,
            allocations,
        }
    }

    pub fn kernel_described(&mut self, kernel: u32, symbol: &str) {
        self.kernels.described(kernel, symbol);
    }

    /// A code object's variables are device memory.
    pub fn code_loaded(&mut self, addresses: &Range<u64>) {
        let bytes = Some(addresses.end.saturating_sub(addresses.start));
        self.memory.add(addresses.start, Region { bytes, kind: MemoryKind::Device, owner: None, since_ns: 0 });
    }

    pub fn code_unloaded(&mut self, start: u64) {
        self.memory.remove_at(start);
    }

    /// Calls were dropped while the recorder had stalled.
    pub fn lose_track(&mut self) {
        self.memory = Memory::incomplete();
        self.graphs.forget();
        self.collectives.forget();
    }

    /// `in_lanes` have yet to be taken, and may include the launches that tell the graph's kernels apart.
    pub fn begin_graph_launch(&mut self, launch: GraphLaunch, in_lanes: &[Call]) -> Option<()> {
        if self.graphs.needs_index(launch.executable) {
            let launches = |call: &&Call| call.function.get().is_some_and(|function| function.effect == Effect::Launch);
            in_lanes.iter().filter(launches).for_each(|call| self.kernels.called(call));
        }
        (launch.call != 0).then(|| self.graphs.begin_replay(launch, |function| self.kernels.of_function(function)))
    }

    #[inline]
    pub fn place_dispatch(&mut self, launch: &Launch) -> GraphPlace {
        if launch.call == 0 {
            return GraphPlace::default();
        }
        self.graphs.place(launch.call, || self.kernels.submitted(launch)).unwrap_or_else(|| {
            self.kernels.launched(launch);
            GraphPlace::default()
        })
    }

    pub fn place_copy(&mut self, copy: &CopyStart) -> GraphPlace {
        self.graphs.place(copy.call, || Submitted::Copy { bytes: copy.bytes }).unwrap_or_default()
    }

    pub fn take(&mut self, call: &Call, rest: &[u8], stack: Option<StackId>, sink: &mut Sink) -> Option<()> {
        let (mut row, effect) = (self.row(call, stack, sink)?, call.function.get()?.effect);
        if !rest.is_empty() {
            let (details, made) = rest.split_at_checked(size_of::<Details>())?;
            self.follow(
                effect,
                call,
                &bytemuck::pod_read_unaligned(details),
                bytemuck::try_cast_slice(made).ok()?,
                &mut row,
                sink,
            );
        }
        match effect {
            Effect::Launch => self.kernels.called(call),
            Effect::RecordEvent | Effect::AwaitEvent | Effect::Wait | Effect::Poll if call.object != 0 => {
                row.call.event = Some(self.event_number(call.object));
            }
            _ => {}
        }
        if call.id != 0 {
            make_room(&mut self.rows);
            self.rows.push(row);
        }
        if self.rows.len().max(self.collectives.rows.len()) >= BATCH_ROWS {
            self.flush(sink);
        }
        Some(())
    }

    /// The call as far as it says so itself.
    pub fn row(&mut self, call: &Call, stack: Option<StackId>, sink: &mut Sink) -> Option<Event> {
        let function = call.function.get().filter(|_| call.start_ns <= call.end_ns)?;
        let name = *self.names[usize::from(call.function.0)].get_or_insert_with(|| sink.text(function.name));
        let time = Interval::new(call.start_ns, call.end_ns);
        let mut row = Event::new(EventKind::Call(name), time, ThreadId(call.thread));
        (row.correlation, row.stack, row.unfinished) = (Some(call.id), stack, call.result == NO_RESULT);
        row.call.result = (!row.unfinished).then_some(call.result);
        row.call.stream = (call.stream != 0).then_some(StreamId(call.stream));
        row.call.profiler_ns = (u64::from(call.profiler_us) * 1000).min(call.end_ns - call.start_ns);
        Some(row)
    }

    fn event_number(&mut self, handle: u64) -> u32 {
        if self.events.len() >= MAX_EVENTS {
            self.events.clear();
        }
        *self.events.entry(handle).or_insert_with(|| {
            self.event_count = self.event_count.wrapping_add(1);
            self.event_count
        })
    }

    fn follow(&mut self, effect: Effect, call: &Call, details: &Details, made: &[u64], row: &mut Event, sink: &Sink) {
        let known = |address| Some(address).filter(|&address| address != 0);
        row.call.bytes = Some(details.bytes).filter(|&bytes| bytes != UNKNOWN_BYTES);
        if call.function.api() == Api::Rccl {
            return self.collectives.follow(effect, call, details, made, &row.call, &mut self.graphs.captures);
        }
        self.graphs.follow(effect, call, details, row.stack, &mut row.call);
        match effect {
            Effect::Launch if call.is_in_rccl != 0 && call.result == 0 => {
                self.collectives.kernel_launched(call, &row.call)
            }
            Effect::LaunchGraph if call.result == 0 && !row.call.captured => {
                if let Some((captured, has_same_nodes)) = self.graphs.captured(call.object) {
                    self.collectives.replay(call, captured, has_same_nodes);
                }
            }
            Effect::Transfer => {
                (row.call.address, row.call.source) = (known(details.target), known(details.source));
                self.memory.describe_copy(details, &mut row.call);
            }
            Effect::Fill(_) => row.call.address = known(details.target),
            Effect::Allocate(_) | Effect::Register(_) | Effect::Free | Effect::Unregister => {
                row.call.address = known(details.made).or(known(details.target));
                if let Some(address) = row.call.address.filter(|_| call.result == 0) {
                    self.follow_memory(effect, call, details, address, row, sink);
                }
            }
            _ => {}
        }
    }

    fn follow_memory(
        &mut self,
        effect: Effect,
        call: &Call,
        details: &Details,
        address: u64,
        row: &mut Event,
        sink: &Sink,
    ) {
        let mut changes = Vec::new();
        if let Effect::Allocate(kind) | Effect::Register(kind) = effect {
            let region =
                Region { bytes: row.call.bytes, kind, owner: self.owner(kind, details, sink), since_ns: call.end_ns };
            self.memory.add(address, region);
            changes.push((Allocation::new(row.time, Some(address), region.bytes), region.owner));
        } else {
            for (start, region) in self.memory.remove(call, address, row.call.bytes) {
                row.call.bytes = row.call.bytes.or(region.bytes);
                let mut freed = Allocation::free(row.time, Some(start));
                freed.bytes = region.bytes;
                changes.push((freed, region.owner));
            }
        }
        // Registering takes no memory, and a captured call takes none until its graph is launched.
        if call.id != 0 && matches!(effect, Effect::Allocate(_) | Effect::Free) && !row.call.captured {
            for (mut change, owner) in changes {
                (change.owner, change.thread, change.correlation) = (owner, Some(row.thread), row.correlation);
                self.allocations.push(change);
            }
        }
    }

    fn owner(&mut self, kind: MemoryKind, details: &Details, sink: &Sink) -> Option<AgentId> {
        let gpu = sink.agent(AgentId(details.owner)).and_then(|agent| agent.gpu).map(|_| AgentId(details.owner));
        match (kind, gpu) {
            (MemoryKind::Pinned, _) => sink.host_agent(),
            (MemoryKind::Device, Some(gpu)) => {
                // Only `hipMalloc` and its like are sure to allocate on the current device.
                if details.made != 0 && details.bytes != UNKNOWN_BYTES {
                    self.devices.entry(details.device % 1024).or_insert(gpu);
                }
                Some(gpu)
            }
            // The runtime does not say who owns mapped memory.
            (MemoryKind::Device, None) => self.devices.get(&details.device).copied(),
            (MemoryKind::Managed, _) => gpu,
        }
    }

    /// The names that later rows may refer to.
    pub fn held(&self) -> impl Iterator<Item = Reference> {
        self.names.iter().flatten().map(|&name| Reference::Text(name)).chain(self.graphs.stacks().map(Reference::Stack))
    }

    /// `open` are the calls that never returned.
    pub fn close(&mut self, open: Vec<Event>, sink: &mut Sink) {
        self.rows.extend(open);
        self.flush(sink);
    }

    pub fn flush(&mut self, sink: &mut Sink) {
        // In this order, ids and times differ little from one row to the next.
        self.rows.sort_by_cached_key(|row| (row.thread, row.time.start_ns));
        let source = Source::of_process(self.process);
        self.rows.chunks(BATCH_ROWS).for_each(|rows| sink.write(|writer| writer.write(source, rows)));
        self.allocations.chunks(BATCH_ROWS).for_each(|rows| sink.write(|writer| writer.write(source, rows)));
        self.collectives.rows.chunks(BATCH_ROWS).for_each(|rows| sink.write(|writer| writer.write(source, rows)));
        self.rows.clear();
        self.allocations.clear();
        self.collectives.rows.clear();
    }
}
