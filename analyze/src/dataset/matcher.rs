//! Pairs the dispatches of a program's first run with those of a later one, by GPU, kernel, shape and occurrence.
//!
//! Both runs are read in launch order, and how often each launch occurs is known beforehand. So only dispatches that
//! come in a different order have to wait in memory.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::sequence::{Entry, Kind, Sequence};
use super::{Dataset, TextKey};

pub(super) struct Matcher<I> {
    later: I,
    /// For each kind of the first run and of the later one, its place in `lines`.
    line_of: [Vec<usize>; 2],
    lines: Vec<Line>,
}

/// The dispatches of both runs that can stand for each other.
struct Line {
    kind: Kind,
    /// How many of the first run and of the later one have no partner yet.
    left: [u64; 2],
    /// Those of the later run that were read ahead.
    waiting: VecDeque<Entry>,
}

pub(super) fn matcher(dataset: &Dataset, first: &Sequence, later: &Sequence) -> Matcher<impl Iterator<Item = Entry>> {
    // Some of AMD's files give only the product of a shape's extents.
    let is_flat =
        |run: &Sequence| run.kinds.keys().all(|k| k.grid[1..].iter().chain(&k.workgroup[1..]).all(|&n| n <= 1));
    let flatten = is_flat(first) || is_flat(later);
    let extents = |size: [u32; 3]| match size.map(|extent| u64::from(extent.max(1))) {
        [x, y, z] if flatten => [x.wrapping_mul(y).wrapping_mul(z), 1, 1],
        size => size,
    };
    // Code that is compiled at run time may hash differently in each run, so the hash counts only where it must.
    let variants = [has_variants(dataset, first), has_variants(dataset, later)];
    let (mut places, mut lines) = (HashMap::default(), Vec::new());
    let mut line_up = |side: usize, run: &Sequence| {
        let line = |(&kind, &count): (&Kind, &u64)| {
            let kernel = &dataset[kind.kernel];
            let code =
                kernel.facts.code_object_hash.filter(|_| variants.iter().any(|of| of.get(&kernel.name) == Some(&true)));
            let key = (kind.gpu, kernel.name, code, extents(kind.grid), extents(kind.workgroup));
            let place = *places.entry(key).or_insert_with(|| {
                lines.push(Line { kind, left: [0; 2], waiting: VecDeque::new() });
                lines.len() - 1
            });
            lines[place].left[side] += count;
            place
        };
        run.kinds.iter().map(line).collect()
    };
    let line_of = [line_up(0, first), line_up(1, later)];
    Matcher { later: later.entries().take(later.countable), line_of, lines }
}

/// For each kernel name, whether it was launched from several code objects.
fn has_variants(dataset: &Dataset, run: &Sequence) -> HashMap<TextKey, bool> {
    let mut seen: HashMap<TextKey, (Option<u64>, bool)> = HashMap::default();
    for kernel in run.kinds.keys().map(|kind| &dataset[kind.kernel]) {
        let (hash, differs) = seen.entry(kernel.name).or_insert((kernel.facts.code_object_hash, false));
        *differs |= *hash != kernel.facts.code_object_hash;
    }
    seen.into_iter().map(|(name, (_, differs))| (name, differs)).collect()
}

impl<I: Iterator<Item = Entry>> Matcher<I> {
    /// Takes the first run's dispatches in launch order.
    pub fn partner(&mut self, first: &Entry) -> Option<Entry> {
        let wanted = self.line_of[0][first.kind];
        if self.lines[wanted].left.contains(&0) {
            return None;
        }
        while self.lines[wanted].waiting.is_empty() {
            let entry = self.later.next()?;
            let line = &mut self.lines[self.line_of[1][entry.kind]];
            if (line.waiting.len() as u64) < line.left[0] {
                line.waiting.push_back(entry);
            }
        }
        let line = &mut self.lines[wanted];
        line.left = line.left.map(|left| left - 1);
        line.waiting.pop_front()
    }

    /// The later run's dispatches that found no partner.
    pub fn strays(&self) -> impl Iterator<Item = (&Kind, u64)> {
        self.lines.iter().map(|line| (&line.kind, line.left[1]))
    }
}
