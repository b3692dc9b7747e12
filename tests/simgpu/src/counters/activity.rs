//! Adds up what one GPU does. A kernel's work is spread evenly over its time, and in the end adds up exactly.

use super::shared::is_alive;
use crate::kernels::Work;

const MAX_RUNNING: usize = 256;

/// Names a running kernel.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

/// What happened over a stretch of time.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Tally {
    pub ns: u64,
    pub busy_ns: u64,
    /// Of every kernel. The memory system counts this.
    pub all: Work,
    /// Of the kernels whose queues have counting enabled. The shader counts only this.
    pub enabled: Work,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Kernel {
    ticket: u64,
    pid: u32,
    counts_waves: u32,
    start_ns: u64,
    duration_ns: u64,
    /// Later than the modelled end while the kernel waits for something.
    end_ns: u64,
    work: Work,
}

#[repr(C)]
pub struct Activity {
    /// Everything up to this time is accounted for, and nothing may start before it.
    now_ns: u64,
    pub since_ns: u64,
    counting: u64,
    /// Since power-on, for the blocks that ignore the global start and stop.
    pub kernels_started: u64,
    live: Tally,
    pub latched: Tally,
    running_count: u64,
    running: [Kernel; MAX_RUNNING],
}

impl Kernel {
    fn add_work_between(&self, from_ns: u64, to_ns: u64, tally: &mut Tally) {
        let [from, to] = [from_ns, to_ns].map(|ns| (ns.min(self.end_ns) - self.start_ns).min(self.duration_ns));
        for (index, &total) in self.work.0.iter().enumerate() {
            // Rounded up, so that a kernel of a few waves shows at once.
            let done = |ns: u64| (u128::from(total) * u128::from(ns)).div_ceil(self.duration_ns.into()) as u64;
            let more = done(to) - done(from);
            tally.all.0[index] += more;
            tally.enabled.0[index] += more * u64::from(self.counts_waves);
        }
    }
}

impl Activity {
    fn running(&mut self) -> &mut [Kernel] {
        &mut self.running[..self.running_count as usize]
    }

    /// Moves on to `at`, unless the GPU is already past it. Returns the GPU's time.
    pub fn advance(&mut self, at: u64, own_pid: u32) -> u64 {
        let (from, to) = (self.now_ns, at.max(self.now_ns));
        let mut busy_until = from;
        for index in (0..self.running_count as usize).rev() {
            let kernel = &mut self.running[index];
            if kernel.pid != own_pid && kernel.end_ns > to && !is_alive(kernel.pid) {
                kernel.end_ns = from;
            }
            busy_until = busy_until.max(kernel.end_ns.min(to));
            if self.counting != 0 {
                kernel.add_work_between(from, to, &mut self.live);
            }
            if kernel.end_ns <= to {
                self.running_count -= 1;
                self.running[index] = self.running[self.running_count as usize];
            }
        }
        if self.counting != 0 {
            self.live.ns += to - from;
            self.live.busy_ns += busy_until - from;
        }
        self.now_ns = to;
        to
    }

    /// Starts a kernel at the GPU's time. One that `waits` keeps the GPU busy until it is stopped.
    pub fn begin(&mut self, pid: u32, work: Work, duration_ns: u64, waits: bool, counts_waves: bool) -> Ticket {
        if self.running_count as usize == MAX_RUNNING {
            fault!("more than {MAX_RUNNING} kernels at once on one GPU are not modelled");
        }
        self.kernels_started += 1;
        let (ticket, start_ns, duration_ns) = (self.kernels_started, self.now_ns, duration_ns.max(1));
        let end_ns = if waits { u64::MAX } else { start_ns + duration_ns };
        self.running[self.running_count as usize] =
            Kernel { ticket, pid, counts_waves: counts_waves.into(), start_ns, duration_ns, end_ns, work };
        self.running_count += 1;
        Ticket(ticket)
    }

    pub fn stop(&mut self, Ticket(ticket): Ticket, at: u64) {
        let at = at.max(self.now_ns);
        if let Some(kernel) = self.running().iter_mut().find(|kernel| kernel.ticket == ticket) {
            kernel.end_ns = kernel.end_ns.min(at);
        }
    }

    pub fn reset(&mut self) {
        (self.live, self.latched, self.since_ns) = (Tally::default(), Tally::default(), self.now_ns);
    }

    pub fn set_counting(&mut self, counting: bool) {
        self.counting = counting.into();
    }

    /// Makes the counts so far readable. Counting goes on.
    pub fn latch(&mut self) -> u64 {
        self.latched = self.live;
        self.now_ns
    }
}
