//! Bin packing in which items overlap: a pass pays once for a counter that several of its metrics share.
//!
//! A greedy fill is tried on a fixed sequence of orders, and stops early when it meets the lower bound.

use std::cmp::Reverse;

/// Sorted indices into [`Packer::slots`].
type Set = Vec<usize>;

/// Bounds the search to a few milliseconds: the number of orders tried is this over the number of items squared.
const EFFORT: usize = 200_000;

/// One reading. Those of the same counter are neighbours, the plain one first.
pub(super) struct Slot {
    pub block: usize,
    pub counter: usize,
    pub accumulated: bool,
}

pub(super) struct Packer {
    pub capacities: Vec<usize>,
    pub slots: Vec<Slot>,
}

impl Packer {
    pub fn pack(&self, needs: Vec<Set>) -> Vec<Set> {
        let mut items = self.items(needs);
        let bound = self.lower_bound(&items);
        let mut best = self.fill(&items);
        let mut random = 0x9E37_79B9_7F4A_7C15u64;
        for _ in 0..(EFFORT / items.len().pow(2).max(1)).min(500) {
            if best.len() <= bound {
                break;
            }
            // Large items still tend to go first, as they are the hardest to place.
            items.sort_by_cached_key(|item| {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                Reverse(item.len() as u64 * 64 + (random >> 56))
            });
            let passes = self.fill(&items);
            if passes.len() < best.len() {
                best = passes;
            }
        }
        best
    }

    /// The sets that must each lie in one pass, largest first. A metric that cannot fit falls into single counters.
    fn items(&self, needs: Vec<Set>) -> Vec<Set> {
        let split = |need: Set| match self.cost(&need) {
            Some(_) => vec![need],
            None => need.into_iter().map(|slot| vec![slot]).collect(),
        };
        let mut all: Vec<Set> = needs.into_iter().flat_map(split).filter(|item| !item.is_empty()).collect();
        all.sort_by_cached_key(|item| (Reverse(item.len()), Reverse(self.cost(item)), item.clone()));
        all.dedup();
        let mut items: Vec<Set> = Vec::new();
        for item in all {
            if !items.iter().any(|larger| item.iter().all(|slot| larger.contains(slot))) {
                items.push(item);
            }
        }
        items
    }

    /// Slots taken in each block. An accumulated reading takes two, of which one is the plain count.
    fn usage(&self, set: &[usize]) -> Vec<usize> {
        let mut used = vec![0; self.capacities.len()];
        for (at, &reading) in set.iter().enumerate() {
            let slot = &self.slots[reading];
            let comes_free = set.get(at + 1).is_some_and(|&next| self.slots[next].counter == slot.counter);
            used[slot.block] += if slot.accumulated { 2 } else { usize::from(!comes_free) };
        }
        used
    }

    /// Slots taken in all, if the set fits one pass.
    fn cost(&self, set: &[usize]) -> Option<usize> {
        let used = self.usage(set);
        used.iter().zip(&self.capacities).all(|(used, capacity)| used <= capacity).then(|| used.iter().sum())
    }

    fn lower_bound(&self, items: &[Set]) -> usize {
        let used = self.usage(&union(&items.concat(), &[]));
        used.iter().zip(&self.capacities).map(|(used, &capacity)| used.div_ceil(capacity)).max().unwrap_or(0)
    }

    /// Puts each item where it adds the fewest slots, and into the earliest such pass.
    fn fill(&self, items: &[Set]) -> Vec<Set> {
        let mut passes: Vec<(Set, usize)> = Vec::new();
        for item in items {
            let options = passes.iter().enumerate().filter_map(|(at, (pass, before))| {
                let joined = union(pass, item);
                let after = self.cost(&joined)?;
                Some((after - before, at, joined, after))
            });
            match options.min() {
                Some((_, at, joined, cost)) => passes[at] = (joined, cost),
                None => passes.push((item.clone(), self.usage(item).iter().sum())),
            }
        }
        passes.into_iter().map(|(pass, _)| pass).collect()
    }
}

fn union(first: &[usize], second: &[usize]) -> Set {
    let mut all = [first, second].concat();
    all.sort_unstable();
    all.dedup();
    all
}
