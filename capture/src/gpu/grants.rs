//! The exclusive dispatches that have been let onto a GPU, from their grant until their counters are sent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rcap_protocol::boot_ns;
use rcap_protocol::record::{Completion, Outcome};

use crate::code_objects::Kernel;
use crate::context::Context;
use crate::dispatch::{Counting, Granted, ProgramClock, Queue};
use crate::replay::{Job, Replayer};
use crate::scheduler::{Finished, Invalid, QueueId, Surroundings, Tick};

struct Grant {
    queue: Arc<Queue>,
    dispatch: Granted,
    /// Runs it again, or saves it.
    replay: Option<Arc<Job>>,
}

pub struct Grants {
    context: &'static Context,
    open: Vec<Grant>,
    pub clock: ProgramClock,
    /// The latest end of a kernel, on the system clock.
    pub busy_until: u64,
}

impl Grants {
    pub fn new(context: &'static Context) -> Self {
        Self { context, open: Vec::new(), clock: ProgramClock::default(), busy_until: 0 }
    }

    /// Lets the dispatch that waits on `queue` run. Without a replayer it runs once, whatever was planned.
    pub fn begin(&mut self, queue: &Arc<Queue>, replayer: Option<&'static Replayer>) {
        let Some(dispatch) = queue.grant() else { return };
        let replay = replayer.zip(dispatch.held).map(|(with, packet)| with.start(queue.clone(), dispatch.plan, packet));
        if replay.is_none() {
            queue.open_granted_gate();
        }
        self.open.push(Grant { queue: queue.clone(), dispatch, replay });
    }

    pub fn finished(&self) -> impl Iterator<Item = Finished> {
        let has_finished =
            |grant: &&Grant| grant.replay.as_ref().is_none_or(|job| job.is_over()) && grant.queue.done.value() <= 0;
        self.open.iter().filter(has_finished).map(|grant| {
            let end = grant.queue.done.gpu_ticks().end;
            let was_repeated = grant.replay.as_ref().is_some_and(|job| job.has_repeated());
            Finished { queue: grant.queue.id, at: (end != 0 && !was_repeated).then_some(Tick(end)) }
        })
    }

    pub fn forget(&mut self, queue: QueueId) {
        self.open.retain(|grant| grant.queue.id != queue);
    }

    /// Returns whether other dispatches can be let onto the GPU without a replay undoing their work.
    pub fn cancel_replays(&self) -> bool {
        self.open.iter().filter_map(|grant| grant.replay.as_ref()).all(|job| job.cancel())
    }

    /// Sends a finished dispatch's counters, which frees their buffers for the next.
    pub fn collect(&mut self, queue: QueueId, counting: &Counting, invalid: Option<Invalid<&'static Kernel>>) {
        let Some(index) = self.open.iter().position(|grant| grant.queue.id == queue) else { return };
        let grant = self.open.swap_remove(index);
        let (queue, plan) = (&grant.queue, &grant.dispatch.plan);
        let repeats = grant.replay.as_ref().map(|job| job.take_repeats()).unwrap_or_default();
        let counted = |pass, repeat| {
            let counters = counting.counters(pass);
            // SAFETY: the GPU is granted to no other dispatch, or this one would be invalid.
            let output = bytemuck::cast_slice(unsafe { counters.set.output() });
            (Completion { layout: counters.layout, repeat, ..Completion::default() }, output)
        };

        let (mut result, mut output) = (Completion::default(), &[][..]);
        if let Some(invalid) = invalid {
            let (outcome, other) = match invalid {
                Invalid::Released(holder) => (Outcome::Released, holder),
                Invalid::OverlappedBy(kernel) => (Outcome::Overlapped, Some(kernel)),
                Invalid::OverlappedByProcess => (Outcome::OverlappedByProcess, None),
            };
            result.outcome = outcome as u32;
            result.detail = other.map_or(0, |kernel| kernel.id);
        } else {
            for (repeat, &(pass, times)) in (1..).zip(&repeats.passes) {
                let (result, output) = counted(pass, repeat);
                queue.report(plan, result, times, output);
            }
            if let Some(pass) = plan.pass() {
                (result, output) = counted(pass, 0);
            }
            if let Some(blocker) = repeats.blocker {
                result.outcome = Outcome::RanOnce as u32;
                result.detail = blocker as u32;
            }
        }
        plan.kernel.ran_once.fetch_or(repeats.blocker.is_some(), Relaxed);

        let (hsa, agent) = (&self.context.hsa, queue.device().agent);
        let system_time = |tick| if tick == 0 { None } else { hsa.system_time(agent, tick) };
        let done =
            if grant.replay.is_some() { Some(hsa.ticks(boot_ns())) } else { system_time(queue.done.gpu_ticks().end) };
        let Some(kernel) = queue.collect_granted(result, output) else { return };
        if let (None, Some(arrived), Some(done)) = (invalid, system_time(grant.dispatch.arrival.0), done) {
            self.clock.leave_out(arrived.max(self.busy_until), kernel.start);
            self.clock.leave_out(kernel.end, done);
        }
        self.busy_until = self.busy_until.max(kernel.end);
    }
}

impl Surroundings<&'static Kernel> for Grants {
    fn timeout_ns(&self, holder: Option<&'static Kernel>) -> u64 {
        let hold_timeout_ns = self.context.plan.hold_timeout_ns;
        holder.map_or(hold_timeout_ns, |kernel| kernel.timeout_ns(hold_timeout_ns))
    }

    fn cancel_replays(&self) -> bool {
        self.cancel_replays()
    }
}
