//! Device-wide counting.
//!
//! Each GPU has one sampler among the user's processes, which reads its counters on a private queue and holds no
//! kernel back. A thread of ours takes the periodic samples without waiting for them. The program's own threads take
//! those at marks and at the end, and wait for them within a limit.

mod reader;
mod watch;

use std::time::{Duration, Instant};

use hsa_sys::Packet;
use rcap_protocol::record::{Action, Boundary, Occasion};
use rcap_protocol::sampling::SamplingPlan;
use rcap_protocol::{Rank, boot_ns};

use crate::context::Context;
use crate::device::Device;
use crate::os::lock::{self, Mutex, MutexGuard};
use crate::os::process;
use crate::recording::Recording;
use watch::Watch;

/// How soon a GPU whose sampler has gone is taken over, and one that another process wants is given up.
const REVIEW_PERIOD_NS: u64 = 50_000_000;

/// A 32-bit counter that adds up the 64 waves of a workgroup processor in every cycle wraps in about 25 ms.
const WRAP_PERIOD_NS: u64 = 10_000_000;

/// The longest wait for the GPUs to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Sampler {
    context: &'static Context,
    plan: &'static SamplingPlan,
    /// Empty once sampling is over.
    watches: Mutex<Vec<Watch>>,
}

/// Names a mark or a range boundary for the recorder, and returns whether those take samples. The name is sent even
/// while nothing is sampled, as the end of a range is tagged with the name that its beginning gave.
pub fn name_boundary(recording: &Recording, action: Action, id: u64, text: &[u8]) -> bool {
    let takes_samples = recording.plan.sampling.as_ref().is_some_and(|plan| plan.at_marks);
    if takes_samples {
        recording.channel.send(&Boundary { id, thread: process::thread_id(), action: action as u32 }, text);
    }
    takes_samples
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
            waited if waited > ANSWER_TIMEOUT => return watches.iter_mut().for_each(Watch::give_up_waiting),
            waited if waited > Duration::from_micros(100) => std::thread::sleep(waited / 8),
            _ => std::thread::yield_now(),
        }
    }
}

impl Sampler {
    /// There is none unless the plan asks for samples.
    pub fn new(context: &'static Context, devices: &'static [Device]) -> Option<Self> {
        let plan = context.plan.sampling.as_ref()?;
        // A rank leaves the GPUs that it does not use to the ranks that do, so that their marks take samples.
        let takes_all = !Rank::of_this_process().is_some_and(|rank| rank.is_one_of_several());
        let watches = devices.iter().filter_map(|gpu| {
            let planned = plan.gpus.iter().find(|planned| planned.node == gpu.node.number)?;
            Some(Watch::new(context, gpu, planned, context.selection.rank_is_chosen(), takes_all))
        });
        Some(Self { context, plan, watches: Mutex::new(lock::Rank::Sampler, watches.collect()) })
    }

    pub fn start(&'static self) {
        let channel = self.context.channel;
        self.review(&mut self.watches.lock());
        let sample_until_the_end = || {
            // Other processes would otherwise wait for counters that nobody reads any more.
            if channel.shield(|| self.run()).is_none() {
                channel.shield(|| self.abandon());
            }
        };
        if let Err(error) = process::spawn("rcap-sampler", sample_until_the_end) {
            channel.warn(format!("no periodic samples are taken, as no thread could be started: {error}"));
        }
    }

    /// The runtime is about to shut down, or the process to exit. This may be called more than once.
    pub fn finish(&self) {
        if let Some(mut watches) = self.watches() {
            sample_now(&mut watches, Occasion::End);
            watches.drain(..).for_each(Watch::close);
        }
    }

    /// Lets go of the GPUs without calling the runtime.
    pub fn abandon(&self) {
        if let Some(mut watches) = self.watches() {
            watches.drain(..).for_each(|mut watch| watch.resign());
        }
    }

    /// A packet that each of the program's queues on this GPU must run first, whichever process samples it.
    pub fn first_packet(&self, gpu: &Device) -> Option<Packet> {
        let mut watches = self.watches.lock();
        let packet = watches.iter_mut().find(|watch| watch.gpu.agent == gpu.agent)?.add_queue();
        self.review(&mut watches);
        packet
    }

    /// The program has set a mark, or opened or closed a range.
    pub fn sample_at_boundary(&self) {
        if let Some(mut watches) = self.watches() {
            sample_now(&mut watches, Occasion::Boundary);
        }
    }

    /// The program has paused profiling, or resumed it.
    pub fn pause_changed(&self) {
        if let Some(mut watches) = self.watches() {
            self.review(&mut watches);
        }
    }

    /// Waits within a limit: a signal handler that exits may have interrupted the very thread that holds the lock.
    fn watches(&self) -> Option<MutexGuard<'_, Vec<Watch>>> {
        let started = Instant::now();
        loop {
            match self.watches.try_lock() {
                None if started.elapsed() <= 3 * ANSWER_TIMEOUT => std::thread::sleep(Duration::from_micros(20)),
                watches => return watches,
            }
        }
    }

    /// Starts and stops counting as the recording and the other processes require.
    fn review(&self, watches: &mut Vec<Watch>) {
        let (control, now_ns) = (self.context.control, boot_ns());
        if control.is_stopped() || now_ns >= self.context.plan.window_ns.1 {
            sample_now(watches, Occasion::End);
            watches.drain(..).for_each(Watch::close);
        } else if control.admit(now_ns).is_err() {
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
        let (period_ns, window_ns) = (self.plan.period_ns.max(1), self.context.plan.window_ns);
        let needs_interim = period_ns > WRAP_PERIOD_NS && self.plan.gpus.iter().any(|gpu| gpu.can_wrap);
        let mut now_ns = boot_ns();
        let (mut sample_ns, mut review_ns) = (now_ns.max(window_ns.0).saturating_add(period_ns), now_ns);
        loop {
            let interim_ns = if needs_interim { now_ns + WRAP_PERIOD_NS } else { u64::MAX };
            let wake_ns = sample_ns.min(review_ns).min(interim_ns);
            std::thread::sleep(Duration::from_nanos(wake_ns.saturating_sub(boot_ns())));

            let mut watches = self.watches.lock();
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
