//! Our one thread. It polls: that needs no interrupt or call into the runtime, and no kernel that is slow to finish
//! can keep it from noticing another.

use std::time::{Duration, Instant};

use crate::process::shield;
use crate::runtime::Runtime;

/// How soon the worker is needed again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Nothing is in flight.
    #[default]
    Idle,
    /// Something is, but nobody waits for us.
    Watching,
    /// The GPU or the program waits for us.
    Urgent,
    Again,
}

const IDLE_PAUSE: Duration = Duration::from_millis(5);
const WATCHING_PAUSE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const RECORDER_CHECK_PERIOD: Duration = Duration::from_millis(100);

pub fn run(runtime: &'static Runtime) {
    // SAFETY: this only makes our own short sleeps exact, in place of 50 µs late.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000) };
    let (mut last_progress, mut last_check) = (Instant::now(), Instant::now());
    let mut mapped = 0;
    while !runtime.is_closed() {
        let (pace, progressed) = shield(|| runtime.step()).unwrap_or((Pace::Watching, false));
        mapped = runtime.link.memory.map_ahead(mapped);
        let now = Instant::now();
        if progressed || pace < Pace::Urgent {
            last_progress = now;
        }
        if now - last_check > RECORDER_CHECK_PERIOD {
            last_check = now;
            runtime.link.check_recorder();
        }
        std::thread::park_timeout(match pace {
            Pace::Idle => IDLE_PAUSE,
            // Beside a sampler, whose wake-ups cannot be spared, a long kernel is looked at seldom.
            Pace::Watching if !progressed && runtime.link.plan.sampling.is_some() => IDLE_PAUSE,
            Pace::Watching => WATCHING_PAUSE,
            // The longer a kernel has run, the less a late answer matters.
            Pace::Urgent => ((now - last_progress) / 8).clamp(SHORTEST_PAUSE, WATCHING_PAUSE),
            Pace::Again => Duration::ZERO,
        });
    }
}
