//! Device-wide counting.
//!
//! Each GPU has one sampler among the user's processes, which reads its counters on a private queue and holds no
//! kernel back. A thread of ours takes the periodic samples without waiting for them. The program's own threads take
//! those at marks and at the end, and wait for them within a limit.
//!
//! The sampler's lock is taken with none of the library's other locks held but that of the cooperative queues.

mod reader;
mod watch;

use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use hsa_sys::Packet;
use rcap_protocol::record::{Action, Annotation};
use rcap_protocol::sampling::{Boundary, Occasion, SamplingPlan};
use rcap_protocol::{Rank, boot_ns};

use crate::gpu::Gpu;
use crate::link::Link;
use crate::process::{self, lock, shield};
use crate::runtime::Runtime;
use watch::Watch;

/// How soon a GPU whose sampler has gone is taken over, and one that another process wants is given up.
const REVIEW_PERIOD_NS: u64 = 50_000_000;

/// A 32-bit counter that adds up the 64 waves of a workgroup processor in every cycle wraps in about 25 ms.
const WRAP_PERIOD_NS: u64 = 10_000_000;

/// The longest wait for the GPUs to answer.
const PATIENCE: Duration = Duration::from_secs(2);

static LATEST: AtomicPtr<Sampler> = AtomicPtr::new(std::ptr::null_mut());

struct Sampler {
    runtime: &'static Runtime,
    plan: &'static SamplingPlan,
    /// Empty once sampling is over.
    watches: Mutex<Vec<Watch>>,
}

/// The runtime has come up.
pub fn start(runtime: &'static Runtime) {
    let link = runtime.link;
    let Some(plan) = &link.plan.sampling else { return };
    let rank = Rank::of_this_process();
    let number = rank.map_or(0, |rank| rank.number.into());
    let is_chosen = link.plan.ranks.is_empty() || link.plan.ranks.iter().any(|range| range.contains(&number));
    // A rank leaves the GPUs that it does not use to the ranks that do, so that their marks take samples.
    let takes_all = !rank.is_some_and(|rank| rank.is_one_of_several());
    let watches = runtime.gpus().iter().filter_map(|gpu| {
        let planned = plan.gpus.iter().find(|planned| planned.node == gpu.node.number)?;
        Some(Watch::new(runtime, gpu, planned, is_chosen, takes_all))
    });
    let sampler: &Sampler = Box::leak(Box::new(Sampler { runtime, plan, watches: Mutex::new(watches.collect()) }));
    LATEST.store(std::ptr::from_ref(sampler).cast_mut(), Release);
    sampler.review(&mut lock(&sampler.watches));
    if let Err(error) = process::spawn("rcap-sampler", || _ = shield(|| sampler.run())) {
        link.warn(format!("no periodic samples are taken, as no thread could be started: {error}"));
    }
}

/// The runtime is about to shut down, or the process to exit. This may be called more than once.
pub fn finish(runtime: &Runtime) {
    let Some(mut watches) = Sampler::of(runtime).and_then(Sampler::watches) else { return };
    sample_now(&mut watches, Occasion::End);
    watches.drain(..).for_each(Watch::close);
}

/// The runtime takes no more calls.
pub fn abandon(runtime: &Runtime) {
    if let Some(mut watches) = Sampler::of(runtime).and_then(Sampler::watches) {
        watches.drain(..).for_each(|mut watch| watch.resign());
    }
}

/// A packet that each of the program's queues on this GPU must run first, whichever process samples it.
pub fn first_packet(runtime: &Runtime, gpu: &Gpu) -> Option<Packet> {
    let sampler = Sampler::of(runtime)?;
    let mut watches = lock(&sampler.watches);
    let packet = watches.iter_mut().find(|watch| watch.gpu.agent == gpu.agent)?.add_queue();
    sampler.review(&mut watches);
    packet
}

/// The program has set a mark, or opened or closed a range.
pub fn annotated(link: &Link, action: Action, id: u64, text: &[u8]) {
    if !link.plan.sampling.as_ref().is_some_and(|plan| plan.at_marks) {
        return;
    }
    // Sent even while nothing is sampled, as the end of a range is tagged with the name that its beginning gave.
    link.send(&Boundary(Annotation { time_ns: 0, id, thread: process::thread_id(), action: action as u32 }), text);
    if let Some(mut watches) = Runtime::active().and_then(Sampler::of).and_then(Sampler::watches) {
        sample_now(&mut watches, Occasion::Boundary);
    }
}

/// The program has paused profiling, or resumed it.
pub fn pause_changed() {
    if let Some(sampler) = Runtime::active().and_then(Sampler::of)
        && let Some(mut watches) = sampler.watches()
    {
        sampler.review(&mut watches);
    }
}

/// Samples all GPUs at once, and waits for the values.
fn sample_now(watches: &mut [Watch], occasion: Occasion) {
    settle(watches);
    watches.iter_mut().for_each(|watch| watch.sample(occasion));
    settle(watches);
}

/// Waits until no read is in flight. A GPU that has once kept us waiting too long is not waited for until it answers.
fn settle(watches: &mut [Watch]) {
    let started = Instant::now();
    while watches.iter_mut().map(Watch::is_awaited).fold(false, |any, this| any | this) {
        match started.elapsed() {
            waited if waited > PATIENCE => return watches.iter_mut().for_each(Watch::give_up_waiting),
            waited if waited > Duration::from_micros(100) => std::thread::sleep(waited / 8),
            _ => std::thread::yield_now(),
        }
    }
}

impl Sampler {
    fn of(runtime: &Runtime) -> Option<&'static Self> {
        // SAFETY: samplers are leaked.
        unsafe { LATEST.load(Acquire).as_ref() }.filter(|sampler| std::ptr::eq(sampler.runtime, runtime))
    }

    /// Waits within a limit: a signal handler that exits may have interrupted the very thread that holds the lock.
    fn watches(&self) -> Option<MutexGuard<'_, Vec<Watch>>> {
        let started = Instant::now();
        loop {
            match self.watches.try_lock() {
                Ok(watches) => return Some(watches),
                Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) if started.elapsed() > 3 * PATIENCE => return None,
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(20)),
            }
        }
    }

    /// Starts and stops counting as the recording and the other processes require.
    fn review(&self, watches: &mut Vec<Watch>) {
        let (link, now_ns) = (self.runtime.link, boot_ns());
        if link.is_stopped() || now_ns >= link.plan.window_ns.1 {
            sample_now(watches, Occasion::End);
            watches.drain(..).for_each(Watch::close);
        } else if link.admit(now_ns).is_err() {
            sample_now(watches, Occasion::Pause);
            watches.iter_mut().for_each(Watch::release_counters);
        } else {
            let mut has_begun = false;
            for watch in watches.iter_mut() {
                if watch.must_yield(now_ns) {
                    sample_now(std::slice::from_mut(watch), Occasion::Pause);
                    watch.release_counters();
                }
                has_begun |= watch.try_begin(now_ns);
            }
            // The program's next kernel must find the counters running.
            if has_begun {
                settle(watches);
            }
        }
    }

    /// Each round collects the reads of the round before and submits the next, so a period costs one wake-up.
    fn run(&self) {
        let (period_ns, window_ns) = (self.plan.period_ns.max(1), self.runtime.link.plan.window_ns);
        let needs_interim = period_ns > WRAP_PERIOD_NS && self.plan.gpus.iter().any(|gpu| gpu.can_wrap);
        let mut now_ns = boot_ns();
        let (mut sample_ns, mut review_ns) = (now_ns.max(window_ns.0).saturating_add(period_ns), now_ns);
        loop {
            let interim_ns = if needs_interim { now_ns + WRAP_PERIOD_NS } else { u64::MAX };
            let wake_ns = sample_ns.min(review_ns).min(interim_ns);
            std::thread::sleep(Duration::from_nanos(wake_ns.saturating_sub(boot_ns())));

            let mut watches = lock(&self.watches);
            now_ns = boot_ns();
            if now_ns >= review_ns {
                self.review(&mut watches);
                let next_edge_ns = if now_ns < window_ns.0 { window_ns.0 } else { window_ns.1 };
                review_ns = next_edge_ns.min(now_ns + REVIEW_PERIOD_NS);
            }
            if watches.is_empty() {
                return;
            }
            if now_ns >= sample_ns {
                watches.iter_mut().for_each(|watch| watch.sample(Occasion::Period));
                // Periods that were missed are not made up for.
                sample_ns = now_ns.saturating_add(period_ns - (now_ns - sample_ns) % period_ns);
            } else {
                watches.iter_mut().for_each(Watch::between_samples);
            }
        }
    }
}
