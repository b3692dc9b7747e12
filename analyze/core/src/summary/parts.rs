//! Sorts a kernel's launches into parts that are alike, so that each can be judged by itself.

use foldhash::HashMap;

use crate::group::{Durations, Group, Shape};
use crate::store::TextKey;
use crate::verdict::workgroups;
use crate::view::{Dispatch, Scan};

/// A row's further shapes are judged in batches of like size, which bounds the memory.
const MOST_SHAPES: usize = 64;

/// A launch is slow if it takes this many times the median of its shape, and this much longer.
const SLOW: f64 = 3.0;
const SLOWER_BY_NS: f64 = 20_000.0;

/// With fewer launches than this, the median says little, and a slow one must stand out further.
pub(super) const FEW_LAUNCHES: u64 = 5;
const SLOW_AMONG_FEW: f64 = 10.0;

/// Slow launches are set apart if they add this share to their shape's time.
const NOTABLE_EXCESS: f64 = 0.05;

/// A kernel's name and its GPU model.
pub(super) type Name = (TextKey, usize);

pub(super) fn identity(scan: &Scan, row: &Dispatch) -> (Name, Shape) {
    ((scan[row.kernel].name, scan.model_of(row.gpu)), Shape::of(scan, row))
}

/// How long a launch took, among those of its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pace {
    Usual,
    /// Slow, like more than a quarter of them: the kernel has two kinds of work.
    Slow,
    /// Slow, like few others.
    Outlier,
}

/// Launches of one shape, or of a batch of rare shapes, at one pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PartKey {
    /// An index into what [`Sorter::add`] has returned so far.
    pub batch: usize,
    pub pace: Pace,
}

/// The duration past which a shape's launches are not usual, and what they are then.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Cut {
    ns: f64,
    pace: Pace,
}

/// Gives each launch of the chosen kernels its part.
#[derive(Clone, Debug, Default)]
pub(super) struct Sorter {
    shapes: HashMap<(Name, Shape), (usize, Option<Cut>)>,
    batches: usize,
}

impl Sorter {
    /// Takes in a row's shapes, largest first, and returns them in batches.
    pub fn add<'a>(&mut self, scan: &Scan, shapes: &[&'a Group]) -> Vec<Vec<&'a Group>> {
        let (mut batches, mut alike): (Vec<Vec<&Group>>, HashMap<_, usize>) = Default::default();
        for (rank, &shape) in shapes.iter().enumerate() {
            let next = batches.len();
            let batch = if rank < MOST_SHAPES { next } else { *alike.entry(size_class(scan, shape)).or_insert(next) };
            batches.resize_with(next.max(batch + 1), Vec::new);
            batches[batch].push(shape);
            // A collective's time is mostly that of the other ranks.
            let is_collective = scan.is_collective(shape.first.process, shape.first.kernel);
            let cut = if is_collective { None } else { cut(&shape.durations) };
            self.shapes.insert(identity(scan, &shape.first), (self.batches + batch, cut));
        }
        self.batches += batches.len();
        batches
    }

    pub fn part_of(&self, scan: &Scan, row: &Dispatch) -> Option<PartKey> {
        let &(batch, cut) = self.shapes.get(&identity(scan, row))?;
        let pace = cut.filter(|cut| row.duration_ns > Some(cut.ns)).map_or(Pace::Usual, |cut| cut.pace);
        Some(PartKey { batch, pace })
    }
}

/// How many quarters of the GPU the grid fills, and the duration's order of magnitude.
fn size_class(scan: &Scan, shape: &Group) -> (Option<u64>, Option<u32>) {
    let cus = scan.constants(shape.first.gpu).get("cu_per_gpu");
    let quarters =
        workgroups(&shape.first).zip(cus).map(|(workgroups, cus)| (4.0 * workgroups as f64 / cus).min(4.0) as u64);
    (quarters, shape.durations.mean().and_then(|ns| (ns as u64).checked_ilog2()))
}

fn cut(durations: &Durations) -> Option<Cut> {
    let launches = durations.count();
    // The lower of the middle two, so that one slow launch of two does not raise it.
    let mut passed = 0;
    let (median, _) = durations.value_counts().find(|(_, count)| {
        passed += count;
        2 * passed >= launches
    })?;
    let factor = if launches < FEW_LAUNCHES { SLOW_AMONG_FEW } else { SLOW };
    let ns = (factor * median).max(median + SLOWER_BY_NS);
    let slow = || durations.value_counts().filter(|&(value, _)| value > ns);
    let excess: f64 = slow().map(|(value, count)| (value - median) * count as f64).sum();
    let are_few = slow().map(|(_, count)| count).sum::<u64>() <= (launches / 4).max(1);
    (median > 0.0 && excess >= NOTABLE_EXCESS * durations.total()?)
        .then_some(Cut { ns, pace: if are_few { Pace::Outlier } else { Pace::Slow } })
}
