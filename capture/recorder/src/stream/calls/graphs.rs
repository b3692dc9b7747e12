//! The graphs of one process, from their capture to their launches.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_format::{CallDetails, GraphId, StackId};
use rcap_protocol::calls::{Details, Effect, ends_capture};
use rcap_protocol::record::{Call, GraphLaunch};

use super::captures::{Captured, Captures, Shape, Work};
use super::replays::{GraphPlace, Index, Replay, Submitted};

/// Another thread may hand a launch's last packets over after its call has returned, so this many are kept.
const KEPT_REPLAYS: usize = 256;

/// The handles of graphs that a program never destroys are forgotten past this many.
const MAX_GRAPHS: usize = 1 << 18;

/// The value of `hipStreamSetCaptureDependencies`.
const SET_DEPENDENCIES: u32 = 1;

/// A `hipGraph_t` or a `hipGraphExec_t`.
#[derive(Clone, Default)]
struct Graph {
    id: Option<GraphId>,
    captured: Arc<Captured>,
    /// Whether its nodes are known to be just those that were captured.
    is_as_captured: bool,
    /// Made at its first launch.
    index: Option<Arc<Index>>,
    /// When the call that made it returned. A call that began earlier meant another graph at this address.
    since_ns: u64,
}

#[derive(Default)]
pub struct Graphs {
    pub captures: Captures,
    templates: HashMap<u64, Graph>,
    executables: HashMap<u64, Graph>,
    /// By the id of their call.
    replays: HashMap<u64, Replay>,
    replay_order: VecDeque<u64>,
    count: u32,
}

impl Graphs {
    fn next_id(&mut self) -> GraphId {
        self.count = self.count.wrapping_add(1);
        GraphId(self.count)
    }

    /// Calls have been lost, so nothing is known any more of what graphs hold.
    pub fn forget(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }

    /// Follows a call that has returned, and fills in what it has to do with graphs.
    pub fn follow(
        &mut self,
        effect: Effect,
        call: &Call,
        details: &Details,
        stack: Option<StackId>,
        row: &mut CallDetails,
    ) {
        if self.templates.len() + self.executables.len() >= MAX_GRAPHS {
            self.forget();
        }
        let (stream, made) = (call.stream, details.made);
        let copy_of = |graph: Option<&Graph>| Graph { since_ns: call.end_ns, ..graph.cloned().unwrap_or_default() };
        match effect {
            Effect::EndCapture if ends_capture(call.result) => row.graph = self.end_capture(call, made),
            _ if call.result != 0 => {}
            Effect::BeginCapture => {
                let id = *row.graph.insert(self.next_id());
                self.captures.begin(stream, id);
            }
            Effect::UpdateCapture if details.value == SET_DEPENDENCIES => self.captures.lose_order(stream),
            Effect::RecordEvent => self.captures.record_event(stream, call.object),
            Effect::AwaitEvent => self.captures.await_event(stream, call.object),
            Effect::DestroyStream => self.captures.leave(stream),
            Effect::CloneGraph => _ = self.templates.insert(made, copy_of(self.templates.get(&call.object))),
            Effect::EditGraph => self.templates.entry(call.object).or_default().is_as_captured = false,
            Effect::EditNode => {
                self.templates.values_mut().for_each(|graph| graph.is_as_captured = false);
                self.captures.mark_all_incomplete();
            }
            Effect::DestroyGraph => destroy(&mut self.templates, call),
            Effect::Instantiate => {
                let mut executable = copy_of(self.templates.get(&call.object));
                row.graph = Some(*executable.id.get_or_insert_with(|| self.next_id()));
                self.executables.insert(made, executable);
            }
            Effect::UpdateExecutable => {
                let updated = copy_of(self.templates.get(&details.source));
                let executable = self.executable(call.object);
                *executable = Graph { id: executable.id, since_ns: executable.since_ns, ..updated };
                row.graph = executable.id;
            }
            Effect::EditExecutable => self.executable(call.object).is_as_captured = false,
            Effect::DestroyExecutable => destroy(&mut self.executables, call),
            _ => {}
        }
        if call.result == 0 {
            self.capture(effect, call, details, stack, row);
        }
    }

    /// Makes the call a node, if its stream is being captured.
    fn capture(
        &mut self,
        effect: Effect,
        call: &Call,
        details: &Details,
        stack: Option<StackId>,
        row: &mut CallDetails,
    ) {
        let work = match effect {
            Effect::Launch if details.grid != [0; 3] => {
                Some(Work::Kernel { function: call.object, shape: Shape::new(details.grid, details.workgroup) })
            }
            Effect::Launch | Effect::LaunchGraph => Some(Work::Unknown),
            Effect::Transfer => Some(Work::Copy { bytes: row.bytes }),
            Effect::Fill(_) => Some(Work::Fill),
            Effect::RecordEvent | Effect::AwaitEvent | Effect::Enqueue | Effect::Allocate(_) | Effect::Free => None,
            _ => return,
        };
        // `hipLaunchByPtr` does not name its stream, and may have gone into any capture.
        if effect == Effect::Launch && call.stream == 0 {
            self.captures.mark_all_incomplete();
        }
        if let Some(graph) = self.captures.graph_of(call.stream) {
            (row.captured, row.graph) = (true, Some(graph));
            row.node = work.and_then(|work| self.captures.add(call.stream, work, stack));
        } else if effect == Effect::LaunchGraph {
            row.graph = self.executable(call.object).id;
        }
    }

    fn end_capture(&mut self, call: &Call, made: u64) -> Option<GraphId> {
        let (id, captured) = self.captures.end(call.stream)?;
        if call.result == 0 {
            // The handle is known already if the capture added to a graph, or the graph was edited meanwhile.
            let is_as_captured = !captured.is_incomplete && !self.templates.contains_key(&made);
            let graph =
                Graph { id: Some(id), captured: captured.into(), is_as_captured, index: None, since_ns: call.end_ns };
            self.templates.insert(made, graph);
        }
        Some(id)
    }

    fn executable(&mut self, handle: u64) -> &mut Graph {
        if !self.executables.contains_key(&handle) {
            let id = Some(self.next_id());
            self.executables.insert(handle, Graph { id, ..Graph::default() });
        }
        self.executables.entry(handle).or_default()
    }

    /// What was captured for an executable graph, and whether its nodes are still those.
    pub fn captured(&self, executable: u64) -> Option<(&Captured, bool)> {
        self.executables.get(&executable).map(|graph| (&*graph.captured, graph.is_as_captured))
    }

    /// Whether its next launch will ask for the kernels of its functions.
    pub fn needs_index(&self, executable: u64) -> bool {
        self.executables.get(&executable).is_some_and(|graph| graph.is_as_captured && graph.index.is_none())
    }

    pub fn begin_replay(&mut self, launch: GraphLaunch, kernel_of: impl Fn(u64) -> Option<u32>) {
        let Graph { id, captured, is_as_captured, index, .. } = self.executable(launch.executable);
        let index =
            is_as_captured.then(|| index.get_or_insert_with(|| Index::new(captured.clone(), kernel_of).into()).clone());
        let replay = Replay::new(id.unwrap_or_default(), index);
        self.replays.insert(launch.call, replay);
        self.replay_order.push_back(launch.call);
        if self.replay_order.len() > KEPT_REPLAYS {
            self.replay_order.pop_front().map(|oldest| self.replays.remove(&oldest));
        }
    }

    /// Gives nothing unless `call` is the launch of a graph.
    #[inline(always)]
    pub fn place(&mut self, call: u64, work: impl FnOnce() -> Submitted) -> Option<GraphPlace> {
        Some(self.replays.get_mut(&call)?.place(work()))
    }

    /// The stacks that later rows may refer to.
    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        let graphs = self.templates.values().chain(self.executables.values()).map(|graph| &*graph.captured);
        graphs.chain(self.captures.all()).flat_map(|captured| &captured.nodes).filter_map(|node| node.stack)
    }
}

fn destroy(graphs: &mut HashMap<u64, Graph>, call: &Call) {
    if graphs.get(&call.object).is_some_and(|graph| graph.since_ns <= call.start_ns) {
        graphs.remove(&call.object);
    }
}
