//! The order in which nodes are computed, and where their values are kept meanwhile.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::Program;
use super::graph::{NodeId, Op, Source};

/// Where a node's values are while a block is computed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Number(f64),
    /// One of the caller's columns, read where it lies.
    Column(usize),
    /// A buffer, which another node gets once this one's last reader is done.
    Buffer(usize),
}

/// A node whose values have to be written.
#[derive(Debug)]
pub(super) struct Step {
    pub node: NodeId,
    /// Each with its cells. A load's operand is the caller's column.
    pub operands: [(Place, usize); 2],
    pub buffer: usize,
    /// Which of the schedule's `results` it gives.
    pub results: Range<usize>,
}

/// One of the caller's columns.
#[derive(Debug)]
pub(super) struct Load {
    pub column: usize,
    pub cells: usize,
    pub is_term: bool,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    pub loads: Vec<Load>,
    pub steps: Vec<Step>,
    /// Each root with its position among the outputs, in the order of the steps.
    pub results: Vec<(NodeId, usize)>,
    /// For each buffer, the most cells that it holds for a row.
    pub buffer_cells: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    readers: u32,
    is_root: bool,
    /// Folds and gathers take raw counts as they are; arithmetic needs them converted.
    in_arithmetic: bool,
}

impl Schedule {
    fn new(program: &Program, roots: &[NodeId]) -> Self {
        let (graph, needed) = (&program.graph, program.graph.needed_by(roots));
        let mut uses = vec![Use::default(); needed.last().map_or(0, |last| last.0 + 1)];
        roots.iter().for_each(|root| uses[root.0].is_root = true);
        for op in needed.iter().map(|&id| &graph[id].op) {
            for operand in op.operands() {
                uses[operand.0].readers += 1;
                uses[operand.0].in_arithmetic |= matches!(op, Op::Binary(..) | Op::Round(..));
            }
        }

        let mut schedule = Self { results: roots.iter().copied().zip(0..).collect(), ..Self::default() };
        schedule.results.sort_unstable();
        let (mut places, mut free, mut given) = (vec![Place::Number(f64::NAN); uses.len()], Vec::new(), 0);
        for id in needed {
            let (node, usage) = (&graph[id], uses[id.0]);
            let is_ready = match node.op {
                Op::Number(bits) => {
                    places[id.0] = Place::Number(f64::from_bits(bits));
                    true
                }
                Op::Load(source) => {
                    let (column, is_term) = (program.column_of[&source], matches!(source, Source::Term(_)));
                    schedule.loads.push(Load { column, cells: node.cells, is_term });
                    places[id.0] = Place::Column(column);
                    is_term || !usage.in_arithmetic
                }
                _ => false,
            };
            if is_ready && !usage.is_root {
                continue;
            }
            let buffer = schedule.buffer(free.pop(), node.cells);
            let mut operands = [(std::mem::replace(&mut places[id.0], Place::Buffer(buffer)), node.cells); 2];
            for (slot, operand) in operands.iter_mut().zip(node.op.operands()) {
                let place = match (&node.op, &graph[operand].op) {
                    // Whole numbers add up exactly, and faster, even if arithmetic has had them converted.
                    (Op::Fold { .. }, Op::Load(source)) => Place::Column(program.column_of[source]),
                    _ => places[operand.0],
                };
                *slot = (place, graph[operand].cells);
                uses[operand.0].readers -= 1;
                if let (0, Place::Buffer(done)) = (uses[operand.0].readers, places[operand.0]) {
                    free.push(done);
                }
            }
            if usage.readers == 0 {
                free.push(buffer);
            }
            let first = given;
            given += schedule.results[first..].iter().take_while(|(root, _)| *root == id).count();
            schedule.steps.push(Step { node: id, operands, buffer, results: first..given });
        }
        schedule
    }

    /// A free buffer or else a new one, with room for so many cells.
    fn buffer(&mut self, free: Option<usize>, cells: usize) -> usize {
        let buffer = free.unwrap_or_else(|| {
            self.buffer_cells.push(0);
            self.buffer_cells.len() - 1
        });
        self.buffer_cells[buffer] = self.buffer_cells[buffer].max(cells);
        buffer
    }
}

/// Batch after batch asks for the same roots, and making their schedule costs as much as a small batch.
#[derive(Debug, Default)]
pub(super) struct Schedules(Mutex<HashMap<Vec<NodeId>, Arc<Schedule>>>);

impl Schedules {
    const MOST: usize = 1024;

    pub fn get(&self, program: &Program, roots: &[NodeId]) -> Arc<Schedule> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(schedule) = known.get(roots) {
            return Arc::clone(schedule);
        }
        if known.len() == Self::MOST {
            known.clear();
        }
        Arc::clone(known.entry(roots.to_vec()).or_insert(Arc::new(Schedule::new(program, roots))))
    }
}

impl Clone for Schedules {
    fn clone(&self) -> Self {
        Self::default()
    }
}
