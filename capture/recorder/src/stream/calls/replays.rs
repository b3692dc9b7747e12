//! Which node of its graph each dispatch and copy of a graph launch is.
//!
//! A packet does not say. But HIP submits no node before those that it depends on, so the n-th kernel of one shape is the
//! n-th such node, wherever the dependencies leave no other order. Elsewhere the node is not known.

use std::sync::Arc;

use foldhash::HashMap;
use rcap_format::{GraphId, StackId};

use super::captures::{Captured, Shape, Work};

/// Where in a graph a dispatch or a copy came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GraphPlace {
    pub graph: Option<GraphId>,
    pub node: Option<u32>,
    /// It can be known where the node is not, if all that come into question share it.
    pub stack: Option<StackId>,
}

/// What the GPU was given.
#[derive(Clone, Copy)]
pub enum Submitted {
    Kernel {
        kernel: u32,
        shape: Shape,
    },
    /// HIP's own kernels, of which a node may take several.
    FillKernel,
    CopyKernel,
    OtherKernel,
    Copy {
        bytes: u64,
    },
}

/// A graph, prepared for looking its nodes up.
pub struct Index {
    captured: Arc<Captured>,
    /// Each class holds nodes that look alike. They are of one shape and, if that leaves doubt, of one kernel.
    class_of: HashMap<(Shape, Option<u32>), usize>,
    classes: Vec<Vec<GraphPlace>>,
    /// By node: its shape and class, if the shape alone tells that. Nodes mostly come in order, which spares a look-up.
    expected: Vec<Option<(Shape, usize)>>,
    /// The copies and fills.
    transfers: Vec<u32>,
    is_linear: bool,
}

impl Index {
    /// `kernel_of` gives the kernel that one of the program's functions has been seen to launch.
    pub fn new(captured: Arc<Captured>, kernel_of: impl Fn(u64) -> Option<u32>) -> Self {
        let (mut by_shape, mut transfers) = (HashMap::<Shape, Vec<(u32, u64)>>::default(), Vec::new());
        for (number, node) in (0..).zip(&captured.nodes) {
            match node.work {
                Work::Kernel { function, shape } => by_shape.entry(shape).or_default().push((number, function)),
                _ => transfers.push(number),
            }
        }
        let mut classes = HashMap::<_, Vec<u32>>::default();
        for (shape, nodes) in by_shape {
            let (numbers, functions): (Vec<_>, Vec<_>) = nodes.into_iter().unzip();
            let kernels: Option<Vec<_>> = functions.into_iter().map(&kernel_of).collect();
            match kernels {
                Some(kernels) if captured.fixed_places(&numbers).contains(&false) => {
                    for (number, kernel) in numbers.into_iter().zip(kernels) {
                        classes.entry((shape, Some(kernel))).or_default().push(number);
                    }
                }
                _ => _ = classes.insert((shape, None), numbers),
            }
        }
        let all: Vec<_> = (0..captured.nodes.len() as u32).collect();
        let class_of: HashMap<_, _> = classes.keys().copied().zip(0..).collect();
        let expect = |work| match work {
            Work::Kernel { shape, .. } => Some((shape, *class_of.get(&(shape, None))?)),
            _ => None,
        };
        Self {
            expected: captured.nodes.iter().map(|node| expect(node.work)).collect(),
            class_of,
            classes: classes.values().map(|nodes| places(&captured, nodes)).collect(),
            is_linear: !captured.fixed_places(&all).contains(&false),
            transfers,
            captured,
        }
    }
}

fn places(captured: &Captured, nodes: &[u32]) -> Vec<GraphPlace> {
    let (is_fixed, stack) = (captured.fixed_places(nodes), |node: u32| captured.nodes[node as usize].stack);
    let loose = nodes.iter().zip(&is_fixed).filter(|(_, is_fixed)| !**is_fixed);
    let shared = loose.map(|(&node, _)| stack(node)).reduce(|first, other| if first == other { first } else { None });
    let place = |(&node, is_fixed)| match is_fixed {
        true => GraphPlace { graph: None, node: Some(node), stack: stack(node) },
        false => GraphPlace { stack: shared.flatten(), ..GraphPlace::default() },
    };
    nodes.iter().zip(is_fixed).map(place).collect()
}

/// One launch of a graph.
pub struct Replay {
    graph: GraphId,
    /// Absent if the nodes are not known, or have proved to be others.
    index: Option<Arc<Index>>,
    /// How many nodes of each class have been submitted.
    seen: Vec<u32>,
    /// The node after the last kernel.
    next_node: u32,
}

impl Replay {
    pub fn new(graph: GraphId, index: Option<Arc<Index>>) -> Self {
        Self { graph, seen: vec![0; index.as_ref().map_or(0, |index| index.classes.len())], index, next_node: 0 }
    }

    #[inline(always)]
    pub fn place(&mut self, work: Submitted) -> GraphPlace {
        let place = match work {
            Submitted::Kernel { kernel, shape } => {
                let place = self.next_kernel(kernel, shape);
                if place.is_none() {
                    self.index = None;
                }
                place
            }
            Submitted::FillKernel => self.only_transfer(|work| work == Work::Fill),
            Submitted::CopyKernel => self.only_transfer(|work| matches!(work, Work::Copy { .. })),
            Submitted::Copy { bytes } => self
                .only_transfer(|work| matches!(work, Work::Copy { bytes: all } if all.is_none_or(|all| all >= bytes))),
            Submitted::OtherKernel => None,
        };
        GraphPlace { graph: Some(self.graph), ..place.unwrap_or_default() }
    }

    #[inline(always)]
    fn next_kernel(&mut self, kernel: u32, shape: Shape) -> Option<GraphPlace> {
        let index = self.index.as_ref()?;
        let class = match index.expected.get(self.next_node as usize) {
            Some(&Some((expected, class))) if expected == shape => class,
            _ => *index.class_of.get(&(shape, None)).or_else(|| index.class_of.get(&(shape, Some(kernel))))?,
        };
        let place = *index.classes[class].get(self.seen[class] as usize)?;
        self.seen[class] += 1;
        self.next_node = place.node.map_or(self.next_node, |node| node + 1);
        Some(place)
    }

    /// The node that fits, if there is just one: in a linear graph before the next kernel, and otherwise at all.
    fn only_transfer(&self, fits: impl Fn(Work) -> bool) -> Option<GraphPlace> {
        let Index { captured, transfers, is_linear, .. } = &**self.index.as_ref()?;
        let first = if *is_linear { transfers.partition_point(|&node| node < self.next_node) } else { 0 };
        let candidates =
            transfers[first..].iter().zip(self.next_node..).take_while(|&(&node, next)| !is_linear || node == next);
        let mut fitting = candidates.map(|(&node, _)| node).filter(|&node| fits(captured.nodes[node as usize].work));
        let (Some(node), None) = (fitting.next(), fitting.next()) else { return None };
        Some(GraphPlace { graph: None, node: Some(node), stack: captured.nodes[node as usize].stack })
    }
}

#[cfg(test)]
mod tests {
    use super::super::captures::Captures;
    use super::*;

    /// Captures random work on three streams, with random waits, and submits it in a random order that keeps every
    /// dependency.
    #[test]
    fn no_order_of_submission_gives_a_kernel_the_wrong_node() {
        let (mut known, mut unknown) = (0, 0);
        for seed in 0..2000 {
            let (mut random, mut captures) = (fastrand::Rng::with_seed(seed), Captures::default());
            let streams = 1 + seed as usize % 3;
            let (mut frontiers, mut nodes) = (vec![Vec::new(); streams], Vec::new());
            captures.begin(0, GraphId(1));
            captures.record_event(0, 1);
            (1..streams).for_each(|stream| captures.await_event(stream as u32, 1));
            for _ in 0..20 {
                let (stream, other) = (random.usize(..streams), random.usize(..streams));
                if random.u8(..3) == 0 {
                    captures.record_event(other as u32, 1);
                    captures.await_event(stream as u32, 1);
                    let awaited = frontiers[other].clone();
                    frontiers[stream].extend(awaited);
                } else {
                    let (kernel, shape) = (random.u32(..2), Shape::new([random.u32(1..4); 3], [1; 3]));
                    let stack = Some(StackId(random.u32(..2)));
                    let node =
                        captures.add(stream as u32, Work::Kernel { function: kernel.into(), shape }, stack).unwrap();
                    nodes.push((node, kernel, shape, stack, std::mem::replace(&mut frontiers[stream], vec![node])));
                }
            }
            let knows_kernels = random.bool();
            let index =
                Index::new(captures.end(0).unwrap().1.into(), |function| knows_kernels.then_some(function as u32));
            let (mut replay, mut done) = (Replay::new(GraphId(1), Some(index.into())), Vec::new());
            while !nodes.is_empty() {
                let ready: Vec<_> =
                    (0..nodes.len()).filter(|&at| nodes[at].4.iter().all(|node| done.contains(node))).collect();
                let (node, kernel, shape, stack, _) = nodes.remove(random.choice(ready).unwrap());
                let place = replay.place(Submitted::Kernel { kernel, shape });
                assert!(place.node.map_or(streams > 1, |found| found == node), "seed {seed}: {node} became {place:?}");
                assert!(place.stack.is_none() || place.stack == stack, "seed {seed}: {node} became {place:?}");
                *(if place.node.is_some() { &mut known } else { &mut unknown }) += u32::from(streams > 1);
                done.push(node);
            }
        }
        assert!(known > 1000 && unknown > 1000, "{known} nodes of branched graphs were found, and {unknown} not");
    }
}
