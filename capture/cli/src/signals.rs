//! Signals. We block those that concern the program and take them in our own time; the program starts with the mask
//! and the dispositions that we were started with.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Pid;

/// The signals that are meant for the program when they are sent to us.
pub const PASSED_ON: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

/// Those of them that ask for the run to end.
pub const ENDINGS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's start-up code ignores SIGPIPE, so how we found it has to be noted before that.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: with no new action, this only reads the disposition.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        PIPE_WAS_IGNORED.store(handler == libc::SIG_IGN, Relaxed);
    }
    note
};

/// How signals stood before [`block`].
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: libc::sigset_t,
    on_child: libc::sighandler_t,
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: a set is plain data, which these calls fill in.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

pub fn block() -> Inherited {
    // With SIGXFSZ blocked, a file past its size limit is an error like a full disk.
    let blocked = set_of(&[&PASSED_ON[..], &[libc::SIGCHLD, libc::SIGXFSZ]].concat());
    let mut mask = set_of(&[]);
    // SAFETY: these only change our own mask, and put back a default without which a child's status would be lost.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &blocked, &mut mask);
        Inherited { mask, on_child: libc::signal(libc::SIGCHLD, libc::SIG_DFL) }
    }
}

fn change_mask(how: i32, signal: i32) {
    // SAFETY: this only changes our own mask.
    unsafe { libc::sigprocmask(how, &set_of(&[signal]), std::ptr::null_mut()) };
}

pub fn block_also(signal: i32) {
    change_mask(libc::SIG_BLOCK, signal);
}

pub fn is_pending(signal: i32) -> bool {
    let mut pending = set_of(&[]);
    // SAFETY: the first call fills the set in, and the second reads it.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

/// Lets a blocked signal have its effect on us, if it is pending.
pub fn let_in(signal: i32) {
    change_mask(libc::SIG_UNBLOCK, signal);
    change_mask(libc::SIG_BLOCK, signal);
}

/// Has a blocked signal end or stop us. It does neither if we were started with it ignored, or are a container's first process.
pub fn raise(signal: i32) {
    // SAFETY: we have no handler for any signal that ends or stops a program.
    unsafe { libc::raise(signal) };
    let_in(signal);
}

pub fn unblock_all() {
    while take(&PASSED_ON, Duration::ZERO).is_some() {}
    // SAFETY: this only changes our own mask.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(&[]), std::ptr::null_mut()) };
}

/// Waits up to `limit` for one of these blocked signals.
pub fn take(signals: &[i32], limit: Duration) -> Option<i32> {
    let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: both arguments are whole, and no details are asked for.
    Some(unsafe { libc::sigtimedwait(&set_of(signals), std::ptr::null_mut(), &limit) }).filter(|&signal| signal > 0)
}

impl Inherited {
    /// For the child, between fork and exec. It is async-signal-safe.
    pub fn restore(&self) {
        // SAFETY: the dispositions are "default" or "ignore", as no handler survives exec.
        unsafe {
            libc::signal(libc::SIGCHLD, self.on_child);
            libc::signal(libc::SIGPIPE, if PIPE_WAS_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL });
            libc::sigprocmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut());
        }
    }
}

/// A process's group. There is none if its leader lies outside our process-id namespace, as a container's first
/// process may find; rustix's calls take that for impossible.
pub fn group_of(process: Pid) -> Option<Pid> {
    // SAFETY: a plain system call.
    Pid::from_raw(unsafe { libc::getpgid(process.as_raw_pid()) }.max(0))
}
