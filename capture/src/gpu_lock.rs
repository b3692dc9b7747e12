//! The lock that keeps profiled processes out of each other's counts.
//!
//! It is made of `flock`s on four of the GPU's own sysfs files, so there is nothing to create or clean up, and death
//! releases it. The main lock is exclusive for a count and shared for other kernels. Whoever waits for it holds the
//! turnstile, which keeps the last holder from taking it straight back and tells sharers to make way. A process that
//! runs a kernel without the main lock holds the third, so that a count which it overlaps is known to be worthless.
//! The GPU's one sampler holds the fourth.

use std::fs::{File, TryLockError};
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use hsa_sys::kfd::Node;

use crate::process::{self, lock};

/// How often a sharer looks at the turnstile.
const LOOK_PERIOD_NS: u64 = 500_000;

/// A process that is counting looks for intruders every millisecond.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    Shared,
    Exclusive,
}

/// The locks of all GPUs that this process has counted on.
#[derive(Default)]
pub struct GpuLocks(Mutex<HashMap<u32, &'static GpuLock>>);

impl GpuLocks {
    pub fn of(&self, node: &Node) -> &'static GpuLock {
        let open = |name| {
            let file = File::open(node.folder().join(name)).ok().inspect(process::close_in_children);
            FileLock { file, held: None }
        };
        lock(&self.0).entry(node.number).or_insert_with(|| {
            let (main, turnstile, intrusion) = (open("gpu_id"), open("properties"), open("mem_banks/0/properties"));
            Box::leak(Box::new(GpuLock(Mutex::new(State {
                main,
                turnstile,
                intrusion,
                sampler: open("name"),
                intruders: 0,
                looked_ns: 0,
            }))))
        })
    }
}

pub struct GpuLock(Mutex<State>);

struct State {
    main: FileLock,
    turnstile: FileLock,
    intrusion: FileLock,
    sampler: FileLock,
    /// How many reasons this process has to hold `intrusion`.
    intruders: usize,
    looked_ns: u64,
}

impl GpuLock {
    /// Takes the main lock, or else a place in the line for it.
    pub fn try_acquire(&self, hold: Hold) -> bool {
        lock(&self.0).try_acquire(hold)
    }

    pub fn release(&self) {
        lock(&self.0).main.unlock();
    }

    pub fn try_become_sampler(&self) -> bool {
        lock(&self.0).sampler.try_lock(Hold::Exclusive)
    }

    pub fn resign_as_sampler(&self) {
        lock(&self.0).sampler.unlock();
    }

    /// Leaves the line, unless an intrusion has yet to be settled.
    pub fn stop_waiting_if_settled(&self) {
        let mut state = lock(&self.0);
        if !state.is_unsettled() {
            state.turnstile.unlock();
        }
    }

    pub fn release_all(&self) {
        let state = &mut *lock(&self.0);
        [&mut state.main, &mut state.turnstile, &mut state.intrusion].into_iter().for_each(FileLock::unlock);
        state.intruders = 0;
    }

    /// Whether other processes are being kept waiting on our account.
    pub fn is_pending(&self) -> bool {
        lock(&self.0).turnstile.held.is_some()
    }

    /// Whether another process is waiting for the main lock.
    pub fn is_wanted_elsewhere(&self, now_ns: u64) -> bool {
        let mut state = lock(&self.0);
        if now_ns < state.looked_ns + LOOK_PERIOD_NS {
            return false;
        }
        state.looked_ns = now_ns;
        let free = state.turnstile.try_lock(Hold::Shared);
        state.turnstile.unlock();
        !free
    }

    /// Announces a kernel that will run whoever has the main lock.
    pub fn begin_intrusion(&self) {
        let mut state = lock(&self.0);
        state.intruders += 1;
        state.announce();
    }

    pub fn end_intrusion(&self) {
        let mut state = lock(&self.0);
        state.intruders = state.intruders.saturating_sub(1);
    }

    /// Withdraws the announcement once its kernels are done. That takes the main lock: only then has every count that
    /// they overlapped been judged.
    pub fn settle_intrusion(&self) {
        let mut state = lock(&self.0);
        if state.is_unsettled() && state.try_acquire(Hold::Shared) {
            state.intrusion.unlock();
        }
    }

    /// Before this process lets go for good, gives another that is counting time to see an announcement.
    pub fn linger(&self) {
        let mut state = lock(&self.0);
        if state.intrusion.held.is_some() && !state.try_acquire(Hold::Shared) {
            std::thread::sleep(LINGER);
        }
    }

    /// Whether another process has announced a kernel.
    pub fn has_intruder(&self) -> bool {
        let mut state = lock(&self.0);
        let announced = state.intrusion.held.is_some();
        let alone = state.intrusion.try_lock(Hold::Exclusive);
        state.intrusion.unlock();
        if announced {
            state.announce();
        }
        !alone
    }
}

impl State {
    fn try_acquire(&mut self, hold: Hold) -> bool {
        let acquired =
            self.main.held >= Some(hold) || (self.turnstile.try_lock(Hold::Exclusive) && self.main.try_lock(hold));
        if acquired {
            self.turnstile.unlock();
        }
        acquired
    }

    fn is_unsettled(&self) -> bool {
        self.intruders == 0 && self.intrusion.held.is_some()
    }

    fn announce(&mut self) {
        // Others hold it exclusively only for an instant, but one of them may have been stopped in that instant.
        for _ in 0..1000 {
            if self.intrusion.try_lock(Hold::Shared) {
                break;
            }
            std::thread::yield_now();
        }
    }
}

struct FileLock {
    file: Option<File>,
    held: Option<Hold>,
}

impl FileLock {
    /// Where the file cannot be opened or locked at all, no process can hold it, so it counts as free.
    fn try_lock(&mut self, hold: Hold) -> bool {
        if self.held != Some(hold) {
            let attempt = |file: &File| if hold == Hold::Shared { file.try_lock_shared() } else { file.try_lock() };
            // Changing from one kind to the other lets go first, whether or not it then succeeds.
            self.held =
                Some(hold).filter(|_| !matches!(self.file.as_ref().map(attempt), Some(Err(TryLockError::WouldBlock))));
        }
        self.held.is_some()
    }

    fn unlock(&mut self) {
        if let (Some(_), Some(file)) = (self.held.take(), &self.file) {
            let _ = file.unlock();
        }
    }
}
