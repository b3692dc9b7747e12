//! The distribution of a group's durations, in bounded memory.

/// Up to this many distinct values are kept exactly. Beyond it they are rounded until they fit.
const MOST_DISTINCT: usize = 1 << 16;

/// Counting goes over all distinct values so far, which does not pay for fewer new ones than this.
const LEAST_TO_COUNT: usize = 1 << 12;

/// How long the dispatches of a group took, in nanoseconds.
///
/// Count, total, extremes and spread are exact. So are quantiles, up to 65,536 distinct durations; beyond that they
/// are within 0.05%.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    count: u64,
    total: f64,
    min: f64,
    max: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
    /// Distinct values in rising order, and how often each occurred.
    counts: Vec<(f64, u64)>,
    /// Whole numbers that are not among `counts`, in a quarter of the room. Once settled, they are in rising order,
    /// and either these or those are all.
    whole: Vec<u32>,
    dropped_bits: u32,
}

impl Durations {
    /// How many dispatches have a duration.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn total(&self) -> Option<f64> {
        (self.count > 0).then_some(self.total)
    }

    /// Their mean.
    pub fn mean(&self) -> Option<f64> {
        Some(self.total()? / self.count as f64)
    }

    /// The shortest.
    pub fn min(&self) -> Option<f64> {
        (self.count > 0).then_some(self.min)
    }

    /// The longest.
    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }

    /// The sample standard deviation, which takes two dispatches.
    pub fn deviation(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    /// The middle one, or the mean of the middle two.
    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    /// The duration that a `share` (0 to 1) of the others stay below, interpolated linearly.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = share.clamp(0.0, 1.0) * self.count.checked_sub(1)? as f64;
        let at = |rank: u64| {
            let mut passed = 0;
            let reached = self.value_counts().find(|(_, count)| {
                passed += count;
                passed > rank
            });
            reached.map(|(value, _)| value.max(self.min).min(self.max))
        };
        let (below, above) = (at(rank.floor() as u64)?, at(rank.ceil() as u64)?);
        Some(below + (above - below) * rank.fract())
    }

    /// The distinct durations in rising order, and how often each occurred: what a histogram is made from.
    pub fn value_counts(&self) -> impl Iterator<Item = (f64, u64)> {
        runs(&self.whole).chain(self.counts.iter().copied())
    }

    pub(crate) fn add(&mut self, values: &[f64]) {
        let Some(&first) = values.first() else { return };
        let (mut total, mut min, mut max) = (0.0, first, first);
        for &ns in values {
            (total, min, max) = (total + ns, if ns < min { ns } else { min }, if ns > max { ns } else { max });
            match ns as u32 {
                whole if f64::from(whole) == ns => self.whole.push(whole),
                _ => self.counts.push((ns, 1)),
            }
        }
        let mean = total / values.len() as f64;
        self.absorb(values.len() as u64, total, values.iter().map(|ns| (ns - mean).powi(2)).sum(), min, max);
        self.keep_small();
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.absorb(other.count, other.total, other.squares, other.min, other.max);
        self.whole.extend(&other.whole);
        self.counts.extend(&other.counts);
        self.keep_small();
    }

    fn keep_small(&mut self) {
        if self.whole.len() > LEAST_TO_COUNT.max(4 * self.counts.len()) || self.counts.len() > 2 * MOST_DISTINCT {
            self.settle();
        }
    }

    /// Chan's update, which does not lose the spread of long, steady kernels to cancellation.
    fn absorb(&mut self, count: u64, total: f64, squares: f64, min: f64, max: f64) {
        if self.count == 0 {
            (self.min, self.max) = (min, max);
        } else {
            let (ours, theirs) = (self.count as f64, count as f64);
            self.squares += (total / theirs - self.total / ours).powi(2) * ours * theirs / (ours + theirs);
        }
        (self.count, self.total, self.squares) = (self.count + count, self.total + total, self.squares + squares);
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
    }

    /// Puts what was added in order. Quantiles need this first.
    pub(crate) fn settle(&mut self) {
        if self.counts.is_empty() && self.whole.len() <= LEAST_TO_COUNT {
            self.whole.shrink_to_fit();
            return self.whole.sort_unstable();
        }
        count_into(std::mem::take(&mut self.whole), &mut self.counts);
        self.counts.sort_by(|a, b| a.0.total_cmp(&b.0));
        loop {
            let half = (1u64 << self.dropped_bits) >> 1;
            for (value, _) in &mut self.counts {
                *value = f64::from_bits(value.to_bits().saturating_add(half) >> self.dropped_bits << self.dropped_bits);
            }
            self.counts.dedup_by(|next, kept| {
                kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
                next.0 == kept.0
            });
            if self.counts.len() <= MOST_DISTINCT {
                return self.counts.shrink_to_fit();
            }
            self.dropped_bits = self.dropped_bits.max(31) + 1;
        }
    }
}

fn runs(sorted: &[u32]) -> impl Iterator<Item = (f64, u64)> {
    sorted.chunk_by(|a, b| a == b).map(|equal| (equal[0].into(), equal.len() as u64))
}

/// Appends the distinct values in rising order. A kernel's mostly lie close together, and then need no sorting.
fn count_into(mut values: Vec<u32>, counts: &mut Vec<(f64, u64)>) {
    let (least, most) = values.iter().fold((u32::MAX, 0), |(least, most), &ns| (least.min(ns), most.max(ns)));
    let Some(spread) = most.checked_sub(least).filter(|&spread| spread as usize / 4 < values.len()) else {
        values.sort_unstable();
        return counts.extend(runs(&values));
    };
    let mut bins = vec![0u32; spread as usize + 1];
    values.iter().for_each(|&ns| bins[(ns - least) as usize] += 1);
    counts
        .extend((least..=most).zip(bins).filter(|&(_, count)| count > 0).map(|(ns, count)| (ns.into(), count.into())));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = f64>) -> Durations {
        let mut all = Durations::default();
        for piece in values.collect::<Vec<_>>().chunks(1000) {
            let mut part = Durations::default();
            part.add(piece);
            all.merge(&part);
        }
        all.settle();
        all
    }

    #[test]
    fn few_values_are_exact() {
        let durations = of([40.0, 10.0, 20.0, 10.0].into_iter());
        assert_eq!((durations.min(), durations.median(), durations.max()), (Some(10.0), Some(15.0), Some(40.0)));
        assert!((durations.deviation().unwrap() - 200f64.sqrt()).abs() < 1e-9);
        assert_eq!(of(std::iter::empty()).median(), None);
    }

    #[test]
    fn each_value_is_counted_however_many_and_however_spread() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, spread, step) in [(9, 5, 1.0), (30_000, 900, 1.0), (30_000, 1 << 34, 1.0), (30_000, 900, 0.5)] {
            let mut values: Vec<f64> = (0..count).map(|_| random.u64(..spread) as f64 * step).collect();
            let durations = of(values.iter().copied());
            values.sort_by(f64::total_cmp);
            assert!(
                durations.value_counts().eq(values.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u64)))
            );
        }
    }

    #[test]
    fn many_values_stay_bounded_and_close() {
        let durations = of((0..500_001u64).map(|n| (1_000_000 + n * 7_919 % 500_001) as f64));
        assert!(durations.value_counts().count() <= MOST_DISTINCT);
        assert!((durations.median().unwrap() / 1_250_000.0 - 1.0).abs() < 5e-4);
        assert_eq!(durations.max(), Some(1_500_000.0));
    }
}
