//! The driver's events, on which the runtime sleeps until the GPU completes a signal.

use super::{Errno, lock};
use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

const SIGNAL_EVENTS: usize = 4096;
const ALL_EVENTS: usize = SIGNAL_EVENTS + 256;

/// ROCr 7's handler thread forgets the age of the event that it waits for, so its wait returns at once, a million times a
/// second. A GPU host has cores to spare for that. Here an answer that tells a thread nothing new takes up to this long.
const REPEAT_PAUSE: Duration = Duration::from_millis(1);

thread_local! {
    /// A digest of the events of this thread's last wait, and of their ages when it returned. It has no destructor, since
    /// the runtime waits after those have run.
    static LAST_AGES: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy, Default)]
struct Event {
    used: bool,
    auto_reset: bool,
    /// Raised while nobody waited.
    latched: bool,
    waiters: u32,
    age: u64,
}

/// `struct kfd_event_data`.
#[repr(C)]
pub struct Wait {
    last_age: u64,
    rest: [u64; 4],
    id: u32,
    pad: u32,
}

pub struct Events {
    table: Mutex<Vec<Event>>,
    changed: Condvar,
}

impl Default for Events {
    fn default() -> Self {
        Events { table: Mutex::new(vec![Event::default(); ALL_EVENTS]), changed: Condvar::new() }
    }
}

fn used(table: &mut [Event], id: u32) -> Result<&mut Event, Errno> {
    table.get_mut(id as usize).filter(|event| event.used).ok_or(Errno::INVALID)
}

impl Events {
    /// Only signal events are ever raised by the device; the others report faults, which abort instead.
    pub fn create(&self, for_signal: bool, auto_reset: bool) -> Result<u32, Errno> {
        let mut table = lock(&self.table);
        let mut ids = if for_signal { 1..SIGNAL_EVENTS } else { SIGNAL_EVENTS..ALL_EVENTS };
        let id = ids.find(|&id| !table[id].used && table[id].waiters == 0).ok_or(Errno(libc::ENOSPC))?;
        table[id] = Event { used: true, auto_reset, age: 1, ..Event::default() };
        Ok(id as u32)
    }

    pub fn raise(&self, id: u32) -> Result<(), Errno> {
        let mut table = lock(&self.table);
        let event = used(&mut table, id)?;
        let awaited = event.waiters > 0;
        event.age += 1;
        event.latched = !(event.auto_reset && awaited);
        drop(table);
        if awaited {
            self.changed.notify_all();
        }
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Result<(), Errno> {
        used(&mut lock(&self.table), id).map(|event| event.latched = false)
    }

    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        self.raise(id)?;
        used(&mut lock(&self.table), id).map(|event| event.used = false)
    }

    /// Returns false on a time-out.
    pub fn wait(&self, waits: &mut [Wait], for_all: bool, timeout: Duration) -> Result<bool, Errno> {
        let mut table = lock(&self.table);
        waits.iter().try_for_each(|wait| used(&mut table, wait.id).map(drop))?;
        let has_age = |wait: &Wait| (wait.id as usize) < SIGNAL_EVENTS && wait.last_age != 0;
        let mut seen = Vec::with_capacity(waits.len());
        for wait in waits.iter() {
            let event = &mut table[wait.id as usize];
            let age = if has_age(wait) { wait.last_age } else { event.age };
            seen.push((wait.id as usize, if event.latched { 0 } else { age }));
            event.latched &= !event.auto_reset;
            event.waiters += 1;
        }
        let done = |table: &[Event]| {
            let fired = seen.iter().filter(|&&(id, age)| table[id].age != age).count();
            if for_all { fired == seen.len() } else { fired > 0 }
        };
        let ages = |table: &[Event]| {
            let numbers = seen.iter().flat_map(|&(id, _)| [id as u64, table[id].age]);
            numbers.fold(0, |digest: u64, number| (digest ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        };
        let woken = if done(&table) {
            self.changed.wait_timeout_while(table, timeout.min(REPEAT_PAUSE), |table| ages(table) == LAST_AGES.get())
        } else {
            self.changed.wait_timeout_while(table, timeout, |table| !done(table))
        };
        let (mut table, _) = woken.unwrap_or_else(PoisonError::into_inner);
        LAST_AGES.set(ages(&table));
        let complete = done(&table);
        for wait in waits {
            let event = &mut table[wait.id as usize];
            event.waiters -= 1;
            if complete && has_age(wait) {
                wait.last_age = event.age;
            }
        }
        Ok(complete)
    }
}
