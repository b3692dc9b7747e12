//! The operations of a program. Equal operations are one node, which is how metrics share their common parts.

use std::ops::Index;

use foldhash::{HashMap, HashSet};

use crate::ast::{Operator, Reduction, Rounding};
use crate::{LaunchValue, Shape};

/// A node's operands always have smaller ids than the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NodeId(pub usize);

/// A column that the caller supplies. Stage 1 reads offers, the duration and the launch; stage 2 reads terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Cells(usize),
    Total(usize),
    Duration,
    Launch(LaunchValue),
    Term(NodeId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// The bits of an `f64`.
    Number(u64),
    Load(Source),
    /// Operands have the node's cells, or one.
    Binary(Operator, NodeId, NodeId),
    Round(Rounding, NodeId),
    /// For each cell of the result, the operand's cell to copy.
    Gather(NodeId, Vec<u32>),
    /// Folds equal runs of the operand's cells, taken in `order` when there is one.
    Fold {
        operand: NodeId,
        reduction: Reduction,
        order: Option<Vec<u32>>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub op: Op,
    pub shape: Shape,
    pub cells: usize,
    /// Whether a null here may come from a division by zero, rather than from missing data.
    pub divides: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    ids: HashMap<(Op, Shape), NodeId>,
    total_cells: usize,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Op {
    pub fn operands(&self) -> impl Iterator<Item = NodeId> {
        match *self {
            Self::Number(_) | Self::Load(_) => [None, None],
            Self::Binary(_, left, right) => [Some(left), Some(right)],
            Self::Round(_, operand) | Self::Gather(operand, _) | Self::Fold { operand, .. } => [Some(operand), None],
        }
        .into_iter()
        .flatten()
    }
}

impl Graph {
    /// The number of nodes, and of their cells together.
    pub fn size(&self) -> (usize, usize) {
        (self.nodes.len(), self.total_cells)
    }

    pub fn add(&mut self, op: Op, shape: Shape) -> NodeId {
        let by_variable =
            |divisor: NodeId| !matches!(self[divisor].op, Op::Number(bits) if f64::from_bits(bits) != 0.0);
        let divides = matches!(op, Op::Binary(Operator::Divide, _, divisor) if by_variable(divisor))
            || op.operands().any(|operand| self[operand].divides);
        *self.ids.entry((op, shape)).or_insert_with_key(|(op, shape)| {
            self.total_cells += shape.cells();
            self.nodes.push(Node { op: op.clone(), shape: shape.clone(), cells: shape.cells(), divides });
            NodeId(self.nodes.len() - 1)
        })
    }

    pub fn number(&mut self, value: f64) -> NodeId {
        self.add(Op::Number(value.to_bits()), Shape::default())
    }

    /// Makes a stage 1 node available to stage 2.
    pub fn term(&mut self, node: NodeId) -> NodeId {
        self.add(Op::Load(Source::Term(node)), self[node].shape.clone())
    }

    /// Folds away the dimensions that `result` lacks.
    pub fn fold(&mut self, operand: NodeId, reduction: Reduction, result: Shape) -> NodeId {
        if result.cells() == self[operand].cells {
            return operand;
        }
        if reduction == Reduction::Avr && !self[operand].divides {
            // Metrics often take both the sum and the mean of a counter, which then is read once.
            let count = self.number((self[operand].cells / result.cells()) as f64);
            let sum = self.fold(operand, Reduction::Sum, result.clone());
            return self.add(Op::Binary(Operator::Divide, sum, count), result);
        }
        let targets = self[operand].shape.project(&result);
        let order = (!targets.is_sorted()).then(|| {
            let mut order: Vec<u32> = (0..targets.len() as u32).collect();
            order.sort_by_key(|&cell| targets[cell as usize]);
            order
        });
        self.add(Op::Fold { operand, reduction, order }, result)
    }

    pub fn gather(&mut self, operand: NodeId, cells: Vec<u32>, result: Shape) -> NodeId {
        match self[operand].op {
            // Selecting before the term keeps it small, and the mean of a cell is the cell of the mean.
            Op::Load(Source::Term(inner)) if cells.len() < self[operand].cells => {
                let selected = self.gather(inner, cells, result);
                self.term(selected)
            }
            _ => self.add(Op::Gather(operand, cells), result),
        }
    }

    /// The nodes that `roots` rest on, operands first.
    pub fn needed_by(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut seen = HashSet::default();
        let (mut pending, mut order) = (roots.to_vec(), Vec::new());
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                order.push(id);
                pending.extend(self[id].op.operands());
            }
        }
        order.sort_unstable();
        order
    }

    /// The columns that `root` reads.
    pub fn sources(&self, root: NodeId) -> Vec<Source> {
        let source = |id: NodeId| if let Op::Load(source) = self[id].op { Some(source) } else { None };
        self.needed_by(&[root]).into_iter().filter_map(source).collect()
    }
}
