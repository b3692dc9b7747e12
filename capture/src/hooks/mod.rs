//! The functions that we put into the runtime's table. Each calls the runtime's own, and falls back on that alone in a
//! forked child, after a shutdown, or after a fault of ours.

mod code;
mod copies;
mod memory;
mod queues;
mod signals;

use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::Hsa;
use hsa_sys::abi::{RootTable, Status};
use hsa_sys::api::{Api, slot};

use crate::link::Link;
use crate::process::{self, shield};
use crate::roctx;
use crate::runtime::Runtime;

/// The runtime's own functions.
#[inline]
fn api() -> &'static Api {
    &Runtime::latest().expect("hooks are installed only once there is a runtime").hsa.api
}

/// Runs `work` if this process is recording.
#[inline]
fn with_runtime<T>(work: impl FnOnce(&'static Runtime) -> T) -> Option<T> {
    let runtime = Runtime::active()?;
    shield(|| work(runtime))
}

/// # Safety
/// `table` must be the one that the runtime passed to `OnLoad`.
pub unsafe fn install(table: &RootTable) {
    let Some(link) = Link::get() else { return };
    if Runtime::active().is_some() {
        return link
            .warn("the process started a second copy of the HSA runtime, whose dispatches are not recorded".into());
    }
    // SAFETY: as the caller promises. The runtime is up by the time it loads tools, and we close before it goes.
    let hsa = unsafe {
        if !table.is_known() {
            return link.give_up("this HSA runtime's tool interface is of a version that rcap does not know".into());
        }
        Hsa::new(Api::from_table(table))
    };
    let runtime = match hsa.and_then(|hsa| Runtime::start(hsa, link)) {
        Ok(runtime) => runtime,
        Err(error) => return link.give_up(error.to_string()),
    };
    roctx::trace_library(runtime.file.as_deref());
    // SAFETY: each hook has its function's type and calls it.
    unsafe {
        table.replace(slot::hsa_init, init);
        table.replace(slot::hsa_shut_down, shut_down);
        code::install(table);
        copies::install(table);
        if runtime.memory.is_some() {
            memory::install(table);
        }
        queues::install(table);
        signals::install(table);
    }
    crate::sampler::start(runtime);

    extern "C" fn at_exit() {
        let finish = if process::is_interrupted() { Runtime::walk_away } else { Runtime::drain };
        with_runtime(finish);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: this library is never unloaded. Many programs exit without shutting the runtime down.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

unsafe extern "C" fn init() -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { (api().hsa_init)() };
    if status == Status::SUCCESS {
        with_runtime(|runtime| runtime.users.fetch_add(1, Relaxed));
    }
    status
}

unsafe extern "C" fn shut_down() -> Status {
    with_runtime(|runtime| {
        if runtime.users.fetch_sub(1, Relaxed) == 1 {
            runtime.drain();
            runtime.close();
        }
    });
    // SAFETY: the program's own call.
    unsafe { (api().hsa_shut_down)() }
}
