//! The two things that a C entry point cannot be handed: this process's recording, and the state of its runtime.

use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use hsa_sys::api::Api;

use crate::os::{fault, process};
use crate::recording::Recording;
use crate::runtime::Runtime;

/// The attempt to reach the recorder, for one fork generation.
struct Attempt {
    generation: u32,
    recording: OnceLock<Option<Recording>>,
}

static ATTEMPT: AtomicPtr<Attempt> = AtomicPtr::new(std::ptr::null_mut());

/// The runtime whose table was hooked last, even if it has shut down or belongs to our parent.
static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

/// Made on first use. There is none unless a recorder is waiting for this process.
fn recording() -> Option<&'static Recording> {
    loop {
        let latest = ATTEMPT.load(Acquire);
        // SAFETY: attempts are leaked.
        match unsafe { latest.as_ref() } {
            Some(attempt) if attempt.generation == process::generation() => {
                return attempt.recording.get_or_init(Recording::connect).as_ref();
            }
            _ => {
                process::prepare();
                let fresh = Box::new(Attempt { generation: process::generation(), recording: OnceLock::new() });
                let _ = ATTEMPT.compare_exchange(latest, Box::into_raw(fresh), AcqRel, Acquire);
            }
        }
    }
}

/// Runs `work` if this process is being recorded. A panic ends the recording, and gives `None`.
pub fn with_recording<T>(work: impl FnOnce(&'static Recording) -> T) -> Option<T> {
    let recording = fault::catch(recording).ok()??;
    recording.channel.shield(|| work(recording))
}

pub fn set_runtime(runtime: &'static Runtime) {
    RUNTIME.store(std::ptr::from_ref(runtime).cast_mut(), Release);
}

#[inline]
fn latest_runtime() -> Option<&'static Runtime> {
    // SAFETY: runtimes are leaked.
    unsafe { RUNTIME.load(Acquire).as_ref() }
}

#[inline]
pub fn active_runtime() -> Option<&'static Runtime> {
    latest_runtime().filter(|runtime| runtime.is_active())
}

/// The runtime's own functions.
#[inline]
pub fn api() -> &'static Api {
    latest_runtime().expect("hooks are installed only once there is a runtime").context.hsa.api()
}

/// Runs `work` if this process has a runtime of its own. A panic ends the recording, and gives `None`.
#[inline]
pub fn with_runtime<T>(work: impl FnOnce(&'static Runtime) -> T) -> Option<T> {
    let runtime = active_runtime()?;
    runtime.context.channel.shield(|| work(runtime))
}
