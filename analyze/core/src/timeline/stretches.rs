//! A set of times, as stretches that do not overlap.

use rcap_format::Interval;

use super::overlap;

#[derive(Default)]
pub(super) struct Stretches(Vec<Interval>);

impl Stretches {
    pub fn add(&mut self, time: Interval) {
        self.0.push(time);
    }

    /// Sorts and joins what was added. The other methods need this first.
    pub fn settle(&mut self) {
        self.0.sort_by_key(|time| time.start_ns);
        self.0.dedup_by(|next, kept| {
            let overlaps = next.start_ns <= kept.end_ns;
            if overlaps {
                kept.end_ns = kept.end_ns.max(next.end_ns);
            }
            overlaps
        });
    }

    pub fn in_order(&self) -> &[Interval] {
        &self.0
    }

    pub fn reach(&self, time: Interval) -> bool {
        let next = self.0.partition_point(|stretch| stretch.end_ns <= time.start_ns);
        self.0.get(next).is_some_and(|&stretch| overlap(stretch, time) > 0)
    }
}
