//! Stream capture: which calls become the nodes of which graph, and which nodes must run before which.

use std::sync::Arc;

use foldhash::HashMap;
use rcap_format::{GraphId, StackId};

use super::collectives::Requested;

/// The nodes of a larger graph are not traced.
const MAX_NODES: usize = 1 << 20;
const MAX_CHAINS: u32 = 1024;

/// For each chain, how many of the graph's first nodes hold all of that chain's that must run earlier.
type Clock = Arc<[u32]>;

/// A launch's grid in work-items, and its workgroup.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(Extents, Extents);

/// As plain numbers they hash in a fraction of the time that an array takes.
type Extents = (u32, u32, u32);

impl Shape {
    /// HIP shrinks a workgroup that is larger than the grid.
    #[inline]
    pub fn new([x, y, z]: [u32; 3], [width, height, depth]: [u32; 3]) -> Self {
        Self((x, y, z), (width.min(x), height.min(y), depth.min(z)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Kernel {
        function: u64,
        shape: Shape,
    },
    Copy {
        bytes: Option<u64>,
    },
    Fill,
    /// Kernels that we know nothing of, such as another graph's.
    Unknown,
}

pub struct Node {
    pub work: Work,
    pub stack: Option<StackId>,
    /// The nodes of a chain were captured on one stream, and run in that order.
    chain: u32,
    clock: Clock,
}

/// What was captured.
#[derive(Default)]
pub struct Captured {
    /// In the order of their calls.
    pub nodes: Vec<Node>,
    /// Whether the graph has kernels that `nodes` lacks.
    pub is_incomplete: bool,
    /// Each with its kernel's node.
    pub collectives: Vec<(Requested, Option<u32>)>,
    chains: u32,
}

impl Captured {
    fn precedes(&self, earlier: u32, later: u32) -> bool {
        let (chain, node) = (self.nodes[earlier as usize].chain, &self.nodes[later as usize]);
        node.chain == chain || node.clock.get(chain as usize).is_some_and(|&passed| passed > earlier)
    }

    /// For each of these nodes, in ascending order, whether it runs after all those before it and before all the rest.
    pub fn fixed_places(&self, nodes: &[u32]) -> Vec<bool> {
        let (mut is_fixed, mut nearest) = (vec![true; nodes.len()], HashMap::default());
        for (is_fixed, &node) in is_fixed.iter_mut().zip(nodes) {
            *is_fixed &= nearest.values().all(|&earlier| self.precedes(earlier, node));
            nearest.insert(self.nodes[node as usize].chain, node);
        }
        nearest.clear();
        for (is_fixed, &node) in is_fixed.iter_mut().zip(nodes).rev() {
            *is_fixed &= nearest.values().all(|&later| self.precedes(node, later));
            nearest.insert(self.nodes[node as usize].chain, node);
        }
        is_fixed
    }
}

/// A stream that is being captured.
struct Member {
    graph: GraphId,
    /// Its chain and that one's last node, once it has any.
    last: Option<(u32, u32)>,
    clock: Clock,
}

#[derive(Default)]
pub struct Captures {
    open: HashMap<GraphId, Captured>,
    streams: HashMap<u32, Member>,
    /// The events that were last recorded on such a stream.
    events: HashMap<u64, (GraphId, Clock)>,
}

fn latest(first: &[u32], second: &[u32]) -> Clock {
    let at = |clock: &[u32], chain| clock.get(chain).copied().unwrap_or(0);
    (0..first.len().max(second.len())).map(|chain| at(first, chain).max(at(second, chain))).collect()
}

impl Captures {
    pub fn graph_of(&self, stream: u32) -> Option<GraphId> {
        self.streams.get(&stream).map(|member| member.graph)
    }

    pub fn get_mut(&mut self, graph: GraphId) -> Option<&mut Captured> {
        self.open.get_mut(&graph)
    }

    pub fn all(&self) -> impl Iterator<Item = &Captured> {
        self.open.values()
    }

    /// Any of them may have got a node that we do not know.
    pub fn mark_all_incomplete(&mut self) {
        self.open.values_mut().for_each(|captured| captured.is_incomplete = true);
    }

    pub fn begin(&mut self, stream: u32, graph: GraphId) {
        self.end(stream);
        self.open.insert(graph, Captured::default());
        self.streams.insert(stream, Member { graph, last: None, clock: Clock::default() });
    }

    /// Returns the node's number.
    pub fn add(&mut self, stream: u32, work: Work, stack: Option<StackId>) -> Option<u32> {
        let member = self.streams.get_mut(&stream)?;
        let captured = self.open.get_mut(&member.graph)?;
        let (chain, node) = (member.last.map_or(captured.chains, |(chain, _)| chain), captured.nodes.len() as u32);
        if captured.nodes.len() >= MAX_NODES || chain >= MAX_CHAINS {
            captured.is_incomplete = true;
            return None;
        }
        captured.is_incomplete |= work == Work::Unknown;
        captured.chains = captured.chains.max(chain + 1);
        captured.nodes.push(Node { work, stack, chain, clock: member.clock.clone() });
        member.last = Some((chain, node));
        Some(node)
    }

    pub fn record_event(&mut self, stream: u32, event: u64) {
        let Some(member) = self.streams.get(&stream) else {
            self.events.remove(&event);
            return;
        };
        let own = member.last.map(|(chain, node)| [vec![0; chain as usize], vec![node + 1]].concat());
        self.events.insert(event, (member.graph, latest(&member.clock, &own.unwrap_or_default())));
    }

    /// A stream joins a capture by waiting for one of its events.
    pub fn await_event(&mut self, stream: u32, event: u64) {
        let Some(&(graph, ref clock)) = self.events.get(&event) else { return };
        let member = self.streams.entry(stream).or_insert(Member { graph, last: None, clock: Clock::default() });
        if member.graph == graph {
            member.clock = latest(&member.clock, clock);
        }
    }

    /// The stream's next node may depend on any others, or on none.
    pub fn lose_order(&mut self, stream: u32) {
        if let Some(member) = self.streams.get_mut(&stream) {
            (member.last, member.clock) = (None, Clock::default());
        }
    }

    pub fn end(&mut self, stream: u32) -> Option<(GraphId, Captured)> {
        let graph = self.graph_of(stream)?;
        self.streams.retain(|_, member| member.graph != graph);
        self.events.retain(|_, (other, _)| *other != graph);
        self.open.remove_entry(&graph)
    }

    /// One stream is gone, and with the last of them its capture.
    pub fn leave(&mut self, stream: u32) {
        let Some(graph) = self.graph_of(stream) else { return };
        if self.streams.values().filter(|member| member.graph == graph).count() == 1 {
            self.end(stream);
        }
        self.streams.remove(&stream);
    }
}
