//! A part of a formula once it is in the graph, and the shape rules of arithmetic and `select`.

use super::graph::{Graph, NodeId, Op};
use super::scope::CellScope;
use crate::ast::{Operator, Pick};
use crate::{Axis, Error, ErrorKind, Shape};

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub node: NodeId,
    pub shape: Shape,
    /// The cells of its bare counters, under table semantics.
    pub scope: Option<CellScope>,
    /// Whether it has a counted part that ignores the kept dimensions: a `reduce`, a `select` or a recorded metric.
    pub device_wide: bool,
}

impl Value {
    pub fn of(node: NodeId, graph: &Graph) -> Self {
        Self { node, shape: graph[node].shape.clone(), scope: None, device_wide: false }
    }

    pub fn is_counted(&self) -> bool {
        self.scope.is_some() || self.device_wide
    }

    pub fn combine(self, operator: Operator, right: Self, graph: &mut Graph) -> Result<Self, Error> {
        let scope = match (&self.scope, &right.scope) {
            (Some(left), Some(right)) => Some(left.join(right)?),
            (left, right) => left.as_ref().or(right.as_ref()).cloned(),
        };
        let fits = |part: &Self, whole: &Self| {
            let spreads = part.shape.is_scalar() || part.scope.as_ref().is_some_and(CellScope::is_clock);
            whole.shape.contains(&part.shape) && (spreads || part.shape.cells() == whole.shape.cells())
        };
        let shape = if fits(&right, &self) {
            self.shape.clone()
        } else if fits(&self, &right) {
            right.shape.clone()
        } else {
            let message = format!("cannot combine {} with {}; reduce one of them first", self.shape, right.shape);
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let mut spread = |operand: &Self| match operand.shape.cells() {
            cells if cells == 1 || cells == shape.cells() => operand.node,
            _ => graph.gather(operand.node, shape.project(&operand.shape), shape.clone()),
        };
        let op = Op::Binary(operator, spread(&self), spread(&right));
        Ok(Self {
            node: graph.add(op, shape.clone()),
            shape,
            scope,
            device_wide: self.device_wide || right.device_wide,
        })
    }

    pub fn select(self, picks: &[Pick], graph: &mut Graph) -> Result<Self, Error> {
        let passes = |dimension, index: u32| {
            let first = picks.iter().find(|pick| pick.dimension == dimension);
            first.is_none_or(|pick| pick.spans.iter().any(|span| span.contains(&index)))
        };
        let surviving = |axis: &Axis| Axis {
            dimension: axis.dimension,
            indices: axis.indices.iter().copied().filter(|&index| passes(axis.dimension, index)).collect(),
        };
        let axes: Vec<Axis> = self.shape.axes().iter().map(surviving).collect();
        let absent_but_picked = |pick: &Pick| self.shape.extent(pick.dimension) == 1 && !passes(pick.dimension, 0);
        if axes.iter().any(|axis| axis.indices.is_empty()) || picks.iter().any(absent_but_picked) {
            let message = format!("`select` keeps no cell; its operand is {}", self.shape);
            return Err(Error::new(ErrorKind::EmptySelection, message));
        }
        let mut cells = vec![0u32];
        for whole in self.shape.axes() {
            let ranks: Vec<u32> = (0..)
                .zip(&whole.indices)
                .filter(|(_, index)| passes(whole.dimension, **index))
                .map(|(at, _)| at)
                .collect();
            let extent = whole.indices.len() as u32;
            cells = cells.iter().flat_map(|outer| ranks.iter().map(move |rank| outer * extent + rank)).collect();
        }
        let node = graph.gather(self.node, cells, Shape::from_axes(axes));
        Ok(Self { device_wide: self.is_counted(), ..Self::of(node, graph) })
    }
}
