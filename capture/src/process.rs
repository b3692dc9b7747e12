//! Living in somebody else's process: forks, threads and panics.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::link::Link;

static FORKS: AtomicU32 = AtomicU32::new(0);
static NOT_INHERITED: [AtomicI32; 256] = [const { AtomicI32::new(-1) }; 256];

/// Changes in a forked child, which must leave its parent's ring, locks and queues alone.
pub fn generation() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

/// Prepares for forks and panics. Call it before making any state.
pub fn prepare() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
        for descriptor in NOT_INHERITED.iter().map(|slot| slot.swap(-1, Ordering::Relaxed)).filter(|&fd| fd >= 0) {
            // SAFETY: the file belongs to state that the child never uses or drops.
            unsafe { libc::close(descriptor) };
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        // The default hook would write to the program's standard error. This library has its own copy of std.
        std::panic::set_hook(Box::new(|_| {}));
    });
}

/// Has forked children close a file that is never dropped, so that its lock goes when this process does.
pub fn close_in_children(file: &File) {
    let claim = |slot: &AtomicI32| slot.compare_exchange(-1, file.as_raw_fd(), Ordering::Relaxed, Ordering::Relaxed);
    let _ = NOT_INHERITED.iter().any(|slot| claim(slot).is_ok());
}

pub fn thread_id() -> u32 {
    thread_local! {
        // No destructor: HIP submits packets after those of thread-locals have run.
        static KNOWN: Cell<(u32, u32)> = const { Cell::new((u32::MAX, 0)) };
    }
    KNOWN.with(|known| {
        if known.get().0 != generation() {
            // SAFETY: gettid has no arguments and cannot fail.
            known.set((generation(), unsafe { libc::syscall(libc::SYS_gettid) } as u32));
        }
        known.get().1
    })
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<std::thread::Thread> {
    // SAFETY: the sets are plain data, and this thread's mask is put back as it was.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.map(|handle| handle.thread().clone())
    }
}

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the middle of our own code. For a call from the program, that means that it comes from a
/// signal handler, and that the thread may hold any of our locks.
pub fn is_interrupted() -> bool {
    INSIDE.get()
}

/// Runs our own code. A fault in it ends the recording, and does not reach the runtime.
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    let was_inside = INSIDE.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(was_inside);
    result
        .map_err(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            if let Some(link) = Link::existing() {
                link.give_up(format!("of a fault in rcap's library ({})", cause.unwrap_or("no detail")));
            }
        })
        .ok()
}

/// Takes a lock even after a fault: the program's packets must still get through.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
