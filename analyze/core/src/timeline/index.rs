//! Finds the intervals that overlap a given one.

/// Intervals of any ordered type, ends included, each with a value.
pub(super) struct IntervalIndex<K, V> {
    /// In the order of their lower ends.
    entries: Vec<Entry<K, V>>,
    /// Where the last search ended.
    hint: usize,
}

struct Entry<K, V> {
    low: K,
    high: K,
    /// The highest end of this and all earlier entries.
    reach: K,
    value: V,
}

impl<K: Copy + Ord, V: Copy> IntervalIndex<K, V> {
    pub fn new(mut intervals: Vec<(K, K, V)>) -> Self {
        intervals.sort_by_key(|&(low, ..)| low);
        let mut highest: Option<K> = None;
        let entry = |(low, high, value): (K, K, V)| {
            let reach = *highest.insert(highest.map_or(high, |reach| reach.max(high)));
            Entry { low, high, reach, value }
        };
        Self { entries: intervals.into_iter().map(entry).collect(), hint: 0 }
    }

    /// The values of the intervals that touch `low..=high`, the last to begin first.
    #[inline]
    pub fn overlapping(&mut self, low: K, high: K) -> impl Iterator<Item = V> {
        let mut candidates = self.begun_by(high);
        std::iter::from_fn(move || {
            loop {
                let entry = candidates.split_off_last().filter(|entry| entry.reach >= low)?;
                if entry.high >= low {
                    return Some(entry.value);
                }
            }
        })
    }

    /// The lower end and the value of the last interval that begins by `key`.
    pub fn last_begun_by(&mut self, key: K) -> Option<(K, V)> {
        self.begun_by(key).last().map(|entry| (entry.low, entry.value))
    }

    #[inline]
    fn begun_by(&mut self, key: K) -> &[Entry<K, V>] {
        &self.entries[..partition_near(&self.entries, &mut self.hint, |entry| entry.low <= key)]
    }
}

/// As [`slice::partition_point`], but quick when the answer lies just after `hint`, which it then replaces.
#[inline]
pub(super) fn partition_near<T>(items: &[T], hint: &mut usize, is_before: impl Fn(&T) -> bool) -> usize {
    const NEAR: usize = 8;
    let from = (*hint).min(items.len());
    if from == 0 || is_before(&items[from - 1]) {
        let near = items[from..].iter().take(NEAR).take_while(|item| is_before(item)).count();
        if near < NEAR {
            *hint = from + near;
            return *hint;
        }
    }
    *hint = items.partition_point(&is_before);
    *hint
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_interval_is_found_behind_short_ones() {
        let mut index = IntervalIndex::new(vec![(20, 30, 'c'), (0, 100, 'a'), (5, 6, 'b'), (101, 110, 'd')]);
        let mut found = |low, high| index.overlapping(low, high).collect::<String>();
        assert_eq!([found(50, 50), found(6, 20), found(100, 101), found(111, 200)], ["a", "cba", "da", ""]);
    }

    #[test]
    fn no_hint_changes_the_answer() {
        let items: Vec<u32> = (0..30).map(|item| item / 2).collect();
        for (wanted, mut hint) in (0..17).flat_map(|wanted| (0..40).map(move |hint| (wanted, hint))) {
            let expected = items.partition_point(|&item| item < wanted);
            assert_eq!(partition_near(&items, &mut hint, |&item| item < wanted), expected);
        }
    }
}
