//! The thread that watches the GPUs. It polls: that needs no interrupt or call into the runtime, and no kernel that is
//! slow to finish can keep it from noticing another.

use std::time::{Duration, Instant};

use super::Runtime;
use crate::gpu::Gpu;
use crate::os::PollRate;

const IDLE_PAUSE: Duration = Duration::from_millis(5);
const WATCHING_PAUSE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(25);
const CHECK_PERIOD: Duration = Duration::from_millis(100);

pub fn run(runtime: &'static Runtime) {
    // SAFETY: this only makes our own short sleeps exact, in place of 50 µs late.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000) };
    let context = runtime.context;
    let (mut last_progress, mut last_check) = (Instant::now(), Instant::now());
    let mut mapped = 0;
    while !context.is_closed() {
        let polled = runtime.step();
        context.channel.catch_up();
        mapped = context.channel.map_ahead(mapped);
        let now = Instant::now();
        if polled.progressed || polled.rate < PollRate::Urgent {
            last_progress = now;
        }
        if now - last_check > CHECK_PERIOD {
            last_check = now;
            context.control.check_recorder();
            context.channel.shield(|| runtime.gpus.iter().for_each(Gpu::look_at_neighbours));
        }
        std::thread::park_timeout(match polled.rate {
            PollRate::Idle => IDLE_PAUSE,
            // Beside a sampler, whose wake-ups cannot be spared, a long kernel is looked at seldom.
            PollRate::Watching if !polled.progressed && runtime.sampler.is_some() => IDLE_PAUSE,
            PollRate::Watching => WATCHING_PAUSE,
            // The longer a kernel has run, the less a late answer matters.
            PollRate::Urgent => ((now - last_progress) / 2).clamp(SHORTEST_PAUSE, WATCHING_PAUSE),
            PollRate::Again => Duration::ZERO,
        });
    }
}
