//! Which launches the default run counts.
//!
//! Each shape of each kernel is due at its first, second, fourth, eighth launch and so on. A launch that is due is counted
//! if the budget of time allows; otherwise the shape stays due. A kernel with no counts yet is owed them whatever the
//! budget says, so that every kernel gets a verdict.

use foldhash::HashMap;

use super::counting::LaunchShape;

/// The most time that counting may take at a stretch.
const BUDGET_NS: i64 = 40_000_000;

/// The budget grows back by one part in this many of the time that passes.
const BUDGET_SHARE: u64 = 50;

/// What a count is taken to cost when it is chosen. The host may be thousands of launches ahead of any measurement.
const ESTIMATE_NS: i64 = 200_000;

/// A kernel that has been chosen this often draws only on the upper half of the budget, and leaves the rest to newer ones.
const WELL_SAMPLED: u32 = 8;

/// Further shapes of a kernel share one entry.
const MAX_SHAPES: usize = 1 << 16;

#[derive(Default)]
struct Schedule {
    launches: u64,
    due_at: u64,
    taken_ns: u64,
}

impl Schedule {
    /// A count from before `stale_ns` is as good as none.
    fn launch_is_due(&mut self, stale_ns: u64) -> bool {
        self.launches += 1;
        self.launches >= self.due_at || self.taken_ns < stale_ns
    }

    fn taken(&mut self, now_ns: u64) {
        (self.due_at, self.taken_ns) = (2 * self.launches, now_ns);
    }
}

#[derive(Default)]
struct KernelHistory {
    /// Thins the attempts at a kernel that something always overlaps.
    attempts: Schedule,
    chosen: u32,
    in_flight: u32,
    has_counts: bool,
}

pub struct Thinning {
    shapes: HashMap<LaunchShape, Schedule>,
    kernels: HashMap<u32, KernelHistory>,
    recount_ns: Option<u64>,
    balance_ns: i64,
    updated_ns: u64,
}

impl Thinning {
    /// With `recount_ns`, counts last only that long.
    pub fn new(recount_ns: Option<u64>) -> Self {
        let (shapes, kernels) = Default::default();
        Self { shapes, kernels, recount_ns, balance_ns: BUDGET_NS, updated_ns: 0 }
    }

    /// Whether to count this launch. Each yes must be followed by [`settle`](Self::settle).
    pub fn chooses(&mut self, mut shape: LaunchShape, now_ns: u64) -> bool {
        if self.shapes.len() >= MAX_SHAPES && !self.shapes.contains_key(&shape) {
            shape = LaunchShape { kernel: shape.kernel, grid: [0; 3], workgroup: [0; 3] };
        }
        let (kernel, schedule) = (self.kernels.entry(shape.kernel).or_default(), self.shapes.entry(shape).or_default());
        let stale_ns = self.recount_ns.map_or(0, |recount_ns| now_ns.saturating_sub(recount_ns));
        kernel.has_counts &= kernel.attempts.taken_ns >= stale_ns;
        let is_owed = kernel.attempts.launch_is_due(stale_ns) && !kernel.has_counts && kernel.in_flight == 0;
        if !schedule.launch_is_due(stale_ns) && !is_owed {
            return false;
        }
        let earned_ns = (now_ns.saturating_sub(self.updated_ns) / BUDGET_SHARE).min(i64::MAX as u64 / 2);
        self.updated_ns += earned_ns * BUDGET_SHARE;
        self.balance_ns = (self.balance_ns + earned_ns as i64).min(BUDGET_NS);
        let reserve_ns = BUDGET_NS / 2 * i64::from(kernel.chosen.min(WELL_SAMPLED)) / i64::from(WELL_SAMPLED);
        if !is_owed && self.balance_ns < reserve_ns + ESTIMATE_NS {
            return false;
        }
        self.balance_ns -= ESTIMATE_NS;
        schedule.taken(now_ns);
        kernel.attempts.taken(now_ns);
        kernel.chosen = kernel.chosen.saturating_add(1);
        kernel.in_flight += 1;
        true
    }

    /// A chosen launch is over, and has held its queue or others up for this long.
    pub fn settle(&mut self, kernel: u32, was_counted: bool, cost_ns: u64) {
        let history = self.kernels.entry(kernel).or_default();
        history.in_flight = history.in_flight.saturating_sub(1);
        history.has_counts |= was_counted;
        self.balance_ns = self.balance_ns.saturating_sub_unsigned(cost_ns.saturating_sub(ESTIMATE_NS as u64));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND_NS: u64 = 1_000_000_000;

    /// Launches these kernels and grids at a steady pace. Returns those that were counted, from 1.
    fn chosen(launches: impl IntoIterator<Item = (u32, u32)>, pace_ns: u64, cost_ns: u64, succeeds: bool) -> Vec<u64> {
        let mut thinning = Thinning::new(None);
        let is_chosen = |(number, (kernel, grid)): (u64, (u32, u32))| {
            let shape = LaunchShape { kernel, grid: [grid, 1, 1], workgroup: [1; 3] };
            let is_chosen = thinning.chooses(shape, SECOND_NS + number * pace_ns);
            is_chosen.then(|| thinning.settle(kernel, succeeds, cost_ns)).map(|()| number)
        };
        (1..).zip(launches).filter_map(is_chosen).collect()
    }

    #[test]
    fn each_shape_is_counted_at_the_powers_of_two() {
        assert_eq!(chosen([(1, 64); 100], 1000, 0, true), [1, 2, 4, 8, 16, 32, 64]);
        assert_eq!(chosen([(1, 64), (1, 128)].repeat(5), 1000, 0, true), [1, 2, 3, 4, 7, 8]);
    }

    #[test]
    fn counts_that_do_not_last_are_taken_again() {
        let (mut thinning, shape) =
            (Thinning::new(Some(10 * SECOND_NS)), LaunchShape { kernel: 1, grid: [1; 3], workgroup: [1; 3] });
        let is_chosen =
            |second: &u64| thinning.chooses(shape, second * SECOND_NS).then(|| thinning.settle(1, true, 0)).is_some();
        assert_eq!((1..=50).filter(is_chosen).collect::<Vec<_>>(), [1, 2, 4, 8, 16, 27, 38, 49]);
    }

    #[test]
    fn endless_shapes_take_a_fiftieth_of_the_time() {
        const COST_NS: u64 = 1_000_000;
        let spent_ns = chosen((0..100_000).map(|grid| (1, grid / 2)), 100_000, COST_NS, true).len() as u64 * COST_NS;
        let share_ns = 10 * SECOND_NS / BUDGET_SHARE;
        assert!((share_ns..=share_ns + BUDGET_NS as u64).contains(&spent_ns), "{spent_ns}");
    }

    #[test]
    fn a_new_kernel_is_counted_when_the_budget_is_spent() {
        let launches = (0..1000).map(|grid| (1, grid)).chain([(2, 1), (2, 1), (3, 1)]);
        assert_eq!(chosen(launches, 1, SECOND_NS, true), [1, 1001, 1003]);
    }

    #[test]
    fn a_kernel_whose_counts_are_always_spoiled_is_tried_ever_more_seldom() {
        assert_eq!(chosen((0..100).map(|grid| (1, grid)), 1, SECOND_NS, false), [1, 2, 4, 8, 16, 32, 64]);
    }
}
