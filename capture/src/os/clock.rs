//! The boot-time clock, for the paths that every launch and call takes.
//!
//! Asking the system takes 30 ns, and reading the processor's counter a third of that. So each thread asks only once in a
//! while, and in between goes on from the answer by the counter. That is within some tens of nanoseconds of the system's
//! clock, and never runs backwards on one thread.

use std::cell::Cell;
use std::sync::LazyLock;

use rcap_protocol::boot_ns;

/// For how many ticks a thread goes on from one answer: about 100 µs, in which the system adjusts its clock by 50 ns at most.
const REACH_TICKS: u64 = 1 << 18;

/// The counter's rate is measured over at least this many ticks.
const BASELINE_TICKS: u64 = 1 << 21;

/// An answer that took longer was interrupted, and belongs to no one tick.
const MAX_ANSWER_TICKS: u64 = 1 << 9;

/// A rate is in nanoseconds per 2^32 ticks.
const RATE_SHIFT: u32 = 32;

/// A moment on both clocks.
#[derive(Clone, Copy)]
struct Anchor {
    ticks: u64,
    time_ns: u64,
}

struct Clock {
    anchor: Cell<Anchor>,
    /// [`REACH_TICKS`], or 0 while the anchor or the rate cannot be trusted.
    reach: Cell<u64>,
    /// Where the current measurement of the rate began, the last result, and whether the one before agreed with it.
    base: Cell<Anchor>,
    rate: Cell<u64>,
    is_steady: Cell<bool>,
    last_ns: Cell<u64>,
}

thread_local! {
    static CLOCK: Clock = const { Clock::new() };
}

/// The system keeps time by the counter only if that runs evenly, and alike on all cores.
static HAS_COUNTER: LazyLock<bool> = LazyLock::new(|| {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    source.is_ok_and(|name| name.trim_ascii() == b"tsc")
});

#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: it is read only where the system's own clock reads it in this process too.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    estimate_ns().unwrap_or_else(|| Clock::own().advance(Clock::own().ask()))
}

/// The same, unless it is time to ask the system.
#[inline(always)]
pub fn estimate_ns() -> Option<u64> {
    let clock = Clock::own();
    if clock.reach.get() == 0 { None } else { Some(clock.advance(clock.estimate(ticks())?)) }
}

impl Clock {
    const fn new() -> Self {
        const NEVER: Anchor = Anchor { ticks: 0, time_ns: 0 };
        Self {
            anchor: Cell::new(NEVER),
            reach: Cell::new(0),
            base: Cell::new(NEVER),
            rate: Cell::new(0),
            is_steady: Cell::new(false),
            last_ns: Cell::new(0),
        }
    }

    #[inline(always)]
    fn own() -> &'static Self {
        // The compiler would keep apart a closure with all that is done to it.
        // SAFETY: it has no destructor, and a reference to it cannot be sent to another thread.
        unsafe { &*CLOCK.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    fn estimate(&self, ticks: u64) -> Option<u64> {
        let anchor = self.anchor.get();
        let passed = ticks.wrapping_sub(anchor.ticks);
        (passed < self.reach.get()).then(|| anchor.time_ns + (passed.wrapping_mul(self.rate.get()) >> RATE_SHIFT))
    }

    #[inline(always)]
    fn advance(&self, time_ns: u64) -> u64 {
        self.last_ns.update(|last_ns| last_ns.max(time_ns));
        self.last_ns.get()
    }

    #[cold]
    #[inline(never)]
    fn ask(&self) -> u64 {
        if !*HAS_COUNTER {
            return boot_ns();
        }
        let (before, time_ns, after) = (ticks(), boot_ns(), ticks());
        self.take_answer(before, time_ns, after);
        time_ns
    }

    fn take_answer(&self, before: u64, time_ns: u64, after: u64) {
        self.reach.set(0);
        let taken = after.wrapping_sub(before);
        if taken > MAX_ANSWER_TICKS {
            return;
        }
        let (anchor, base) = (Anchor { ticks: before.wrapping_add(taken / 2), time_ns }, self.base.get());
        let baseline = anchor.ticks.wrapping_sub(base.ticks);
        if baseline >= BASELINE_TICKS {
            // Across a suspend or a move to another host, the result is nonsense and agrees with no other.
            let rate = ((u128::from(time_ns.wrapping_sub(base.time_ns)) << RATE_SHIFT) / u128::from(baseline)) as u64;
            self.is_steady.set(rate.abs_diff(self.rate.replace(rate)) < rate / 4096);
            self.base.set(anchor);
        }
        self.anchor.set(anchor);
        self.reach.set(if self.is_steady.get() { REACH_TICKS } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A counter of 2.5 GHz is read every microsecond or so. The host sleeps for an hour now and then, and some answers
    /// are interrupted.
    #[test]
    fn it_follows_the_system_closely_and_seldom_asks() {
        let (clock, mut random) = (Clock::new(), fastrand::Rng::with_seed(1));
        let (mut ticks, mut slept_ns, mut answers) = (1 << 40, 0, 0);
        for reading in 0..400_000 {
            ticks += random.u64(100..5000);
            if reading % 100_000 == 50_000 {
                (ticks, slept_ns) = (ticks + 1_000_000, slept_ns + 3_600_000_000_000);
            }
            let true_ns = ticks * 2 / 5 + slept_ns;
            let time_ns = clock.estimate(ticks).unwrap_or_else(|| {
                let delay = if random.u8(..10) == 0 { 100_000 } else { 0 };
                clock.take_answer(ticks - random.u64(10..60) - delay, true_ns, ticks + random.u64(10..60));
                answers += 1;
                true_ns
            });
            assert!(clock.advance(time_ns).abs_diff(true_ns) < 30, "reading {reading} is {time_ns}, not {true_ns}");
        }
        assert!(answers < 20_000, "{answers}");
    }
}
