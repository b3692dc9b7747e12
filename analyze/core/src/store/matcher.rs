//! Pairs the dispatches of a program's first run with those of a later one, by GPU, kernel, shape and occurrence.
//!
//! Both runs are read in launch order, and how often each launch occurs is known beforehand. So only dispatches that
//! come in a different order have to wait in memory.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::sequence::{Entry, LaunchKind, Sequence};
use super::{Store, TextKey};

pub(super) struct Matcher<I> {
    later: I,
    /// For each kind of the first run and of the later one, its index in `buckets`.
    bucket_of: [Vec<usize>; 2],
    buckets: Vec<Bucket>,
}

/// The dispatches of both runs that can be matched with each other.
struct Bucket {
    kind: LaunchKind,
    /// How many of the first run and of the later one have no match yet.
    left: [u64; 2],
    /// Those of the later run that were read ahead.
    waiting: VecDeque<Entry>,
}

pub(super) fn matcher(store: &Store, first: &Sequence, later: &Sequence) -> Matcher<impl Iterator<Item = Entry>> {
    // Some of AMD's files give only the product of a shape's extents.
    let is_flat =
        |run: &Sequence| run.kinds.keys().all(|k| k.grid[1..].iter().chain(&k.workgroup[1..]).all(|&n| n <= 1));
    let flatten = is_flat(first) || is_flat(later);
    let extents = |size: [u32; 3]| match size.map(|extent| u64::from(extent.max(1))) {
        [x, y, z] if flatten => [x.wrapping_mul(y).wrapping_mul(z), 1, 1],
        size => size,
    };
    // Code that is compiled at run time may hash differently in each run, so the hash counts only where it must.
    let variants = [has_variants(store, first), has_variants(store, later)];
    let (mut indices, mut buckets) = (HashMap::default(), Vec::new());
    let mut assign_buckets = |side: usize, run: &Sequence| {
        let bucket = |(&kind, &count): (&LaunchKind, &u64)| {
            let kernel = &store[kind.kernel];
            let has_variants = variants.iter().any(|of| of.get(&kernel.name) == Some(&true));
            let code = if has_variants { kernel.metadata.code_object_hash } else { None };
            let key = (kind.gpu, kernel.name, code, extents(kind.grid), extents(kind.workgroup));
            let index = *indices.entry(key).or_insert_with(|| {
                buckets.push(Bucket { kind, left: [0; 2], waiting: VecDeque::new() });
                buckets.len() - 1
            });
            buckets[index].left[side] += count;
            index
        };
        run.kinds.iter().map(bucket).collect()
    };
    let bucket_of = [assign_buckets(0, first), assign_buckets(1, later)];
    Matcher { later: later.entries().take(later.countable), bucket_of, buckets }
}

/// For each kernel name, whether it was launched from several code objects.
fn has_variants(store: &Store, run: &Sequence) -> HashMap<TextKey, bool> {
    let mut seen: HashMap<TextKey, (Option<u64>, bool)> = HashMap::default();
    for kernel in run.kinds.keys().map(|kind| &store[kind.kernel]) {
        let (hash, differs) = seen.entry(kernel.name).or_insert((kernel.metadata.code_object_hash, false));
        *differs |= *hash != kernel.metadata.code_object_hash;
    }
    seen.into_iter().map(|(name, (_, differs))| (name, differs)).collect()
}

impl<I: Iterator<Item = Entry>> Matcher<I> {
    /// Takes the first run's dispatches in launch order.
    pub fn find(&mut self, first: &Entry) -> Option<Entry> {
        let wanted = self.bucket_of[0][first.kind];
        if self.buckets[wanted].left.contains(&0) {
            return None;
        }
        while self.buckets[wanted].waiting.is_empty() {
            let entry = self.later.next()?;
            let bucket = &mut self.buckets[self.bucket_of[1][entry.kind]];
            if (bucket.waiting.len() as u64) < bucket.left[0] {
                bucket.waiting.push_back(entry);
            }
        }
        let bucket = &mut self.buckets[wanted];
        bucket.left = bucket.left.map(|left| left - 1);
        bucket.waiting.pop_front()
    }

    /// The later run's dispatches that found no match.
    pub fn unmatched(&self) -> impl Iterator<Item = (&LaunchKind, u64)> {
        self.buckets.iter().map(|bucket| (&bucket.kind, bucket.left[1]))
    }
}
