//! A GPU's work over time, in a bounded number of equal slices.

use rcap_format::Interval;

/// Slices are joined in pairs whenever there would be more than this many.
const MOST_SLICES: usize = 512;

/// A GPU's span in equal slices, of which there are from 256 to 512 unless it lasts under 256 ns.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Activity {
    /// When the first slice begins, on the run's axis.
    pub start_ns: u64,
    /// The slices. The last may reach past the end of the span.
    pub slices: Vec<Slice>,
    /// The base-2 logarithm of a slice's length.
    shift: u32,
}

/// What a GPU did in one slice of its time. For the rest of the slice, the program left it idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// The time in which a fill, or a kernel other than a collective, was running.
    pub compute_ns: u64,
    /// The time in which any kernel or fill was running.
    pub kernel_ns: u64,
    /// The time in which anything was running.
    pub busy_ns: u64,
    /// The idle time that is the profiler's.
    pub profiler_ns: u64,
}

impl Activity {
    pub(super) fn starting_at(start_ns: u64) -> Self {
        Self { start_ns, ..Self::default() }
    }

    /// The length of each slice.
    pub fn slice_ns(&self) -> u64 {
        1 << self.shift
    }

    /// Adds `time` to one field of the slices that it falls in.
    #[inline]
    pub(super) fn add(&mut self, time: Interval, field: impl Fn(&mut Slice) -> &mut u64) {
        let [mut from, until] = [time.start_ns, time.end_ns].map(|time_ns| time_ns.saturating_sub(self.start_ns));
        if from >= until {
            return;
        }
        while (until - 1) >> self.shift >= self.slices.len() as u64 {
            self.extend();
        }
        while from < until {
            let end = (from | (self.slice_ns() - 1)).saturating_add(1).min(until);
            *field(&mut self.slices[(from >> self.shift) as usize]) += end - from;
            from = end;
        }
    }

    #[cold]
    fn extend(&mut self) {
        if self.slices.len() < MOST_SLICES {
            return self.slices.push(Slice::default());
        }
        let join = |pair: &[Slice]| Slice {
            compute_ns: pair[0].compute_ns + pair[1].compute_ns,
            kernel_ns: pair[0].kernel_ns + pair[1].kernel_ns,
            busy_ns: pair[0].busy_ns + pair[1].busy_ns,
            profiler_ns: pair[0].profiler_ns + pair[1].profiler_ns,
        };
        self.slices = self.slices.chunks_exact(2).map(join).collect();
        self.shift += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_widen_and_lose_nothing() {
        let mut activity = Activity::starting_at(1000);
        activity.add(Interval::new(1000, 1100), |slice| &mut slice.busy_ns);
        activity.add(Interval::new(3000, 5000), |slice| &mut slice.busy_ns);
        assert_eq!((activity.slice_ns(), activity.slices.len()), (8, 500));
        assert_eq!(activity.slices.iter().map(|slice| slice.busy_ns).sum::<u64>(), 2100);
        assert_eq!([12, 13, 249, 250].map(|slice| activity.slices[slice].busy_ns), [4, 0, 0, 8]);
        activity.add(Interval::new(5000, u64::MAX), |slice| &mut slice.busy_ns);
        assert_eq!(activity.slices.len(), 512);
    }
}
