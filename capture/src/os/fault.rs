//! Panics in our own code, none of which may reach the runtime or the program.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    // No destructors: HIP submits packets after those of thread-locals have run.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<&'static str> = const { Cell::new("") };
}

/// A panic that was caught.
pub struct Fault {
    cause: String,
    location: &'static str,
}

impl Fault {
    #[cold]
    fn caught(panic: Box<dyn Any + Send>) -> Self {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self { cause: cause.unwrap_or("no detail").to_owned(), location: LOCATION.get() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, at {}", self.cause, self.location)
    }
}

/// Replaces the default hook, which would write to the program's standard error. This library has its own copy of std.
pub fn silence_panics() {
    std::panic::set_hook(Box::new(|panic| {
        LOCATION.set(panic.location().map_or("an unknown place", |location| location.to_string().leak()));
    }));
}

/// Whether this thread is in the middle of our own code. For a call from the program, that means that it comes from a
/// signal handler, and that the thread may hold any of our locks.
pub fn is_interrupted() -> bool {
    INSIDE.get()
}

/// Runs our own code.
#[inline(always)]
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Fault> {
    let was_inside = INSIDE.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(was_inside);
    result.map_err(Fault::caught)
}

/// A point at which tests can make the library panic. With `RCAP_PANIC_AT=NAME:N`, a build with debug assertions does so
/// on every pass after the first N. In any other build this is nothing.
#[inline(always)]
#[track_caller]
pub fn injection_point(name: &str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    static PASSES: AtomicU64 = AtomicU64::new(0);
    static CHOSEN: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
        let setting = std::env::var("RCAP_PANIC_AT").ok()?;
        let (name, spared) = setting.split_once(':')?;
        Some((name.to_owned(), spared.parse().ok()?))
    });
    if cfg!(debug_assertions)
        && let Some((chosen, spared)) = &*CHOSEN
        && chosen == name
    {
        assert!(PASSES.fetch_add(1, Relaxed) < *spared, "injected at {name}");
    }
}
