//! Forks and threads.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};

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
        super::fault::silence_panics();
    });
}

/// Has forked children close a file that is never dropped, so that its lock goes when this process does.
pub fn close_in_children(file: &File) {
    let claim = |slot: &AtomicI32| slot.compare_exchange(-1, file.as_raw_fd(), Ordering::Relaxed, Ordering::Relaxed);
    let _ = NOT_INHERITED.iter().any(|slot| claim(slot).is_ok());
}

#[inline]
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

/// Keeps a value for the life of the process. HIP calls in after exit handlers have run, so little can ever be freed.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
