//! Where the runtime and the program call in. This is the only layer that reads a global, and no panic leaves it.

mod calls;
#[cfg(target_arch = "x86_64")]
mod dlsym;
mod globals;
mod hooks;
mod roctx;

use std::sync::Once;

use hsa_sys::Hsa;
use hsa_sys::abi::RootTable;
use hsa_sys::api::Api;

use crate::context::Context;
use crate::os::fault;
use crate::os::own_time::OwnTime;
use crate::recording::Recording;
use crate::runtime::Runtime;
use globals::{with_recording, with_runtime};

/// Called by the HSA runtime each time that it starts up.
///
/// # Safety
/// `table` must be the runtime's API table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(
    table: *mut RootTable,
    _version: u64,
    _failures: u64,
    _failed: *const *const u8,
) -> bool {
    let _own = OwnTime::begin();
    with_recording(|recording| {
        // SAFETY: as the caller promises.
        if let Err(cause) = unsafe { start(&*table, recording) } {
            recording.channel.give_up(cause);
        }
    });
    calls::look_for_libraries();
    // Declining would make the runtime complain on the program's standard error.
    true
}

/// Called by the HSA runtime as it shuts down, when it no longer takes calls.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    with_runtime(Runtime::close);
}

/// An error completes "because …".
///
/// # Safety
/// `table` must be the one that the runtime passed to `OnLoad`.
unsafe fn start(table: &RootTable, recording: &Recording) -> Result<(), String> {
    fault::injection_point("load");
    if globals::active_runtime().is_some() {
        let text = "the process started a second copy of the HSA runtime, whose dispatches are not recorded";
        recording.channel.warn(text.into());
        return Ok(());
    }
    // SAFETY: as the caller promises. The runtime is up by the time it loads tools, and we close before it goes.
    let context = unsafe {
        if !table.is_known() {
            return Err("this HSA runtime's API table is of a major version that rcap does not know".into());
        }
        let hsa = Hsa::new(Api::from_table(table)).map_err(|error| error.to_string())?;
        Context::new(hsa, table.unknown_functions(), *recording)
    };
    let runtime = Runtime::start(context).map_err(|error| error.to_string())?;
    globals::set_runtime(runtime);
    roctx::trace_library(runtime.context.file.as_deref());
    // SAFETY: as the caller promises, and the hooks now find the runtime's own functions.
    unsafe { hooks::install(table, runtime) };
    // Now, so that the operator that makes the first call is seen to begin.
    recording.stacks.look_for_libraries();
    runtime.sampler.as_ref().inspect(|sampler| sampler.start());

    static REGISTERED: Once = Once::new();
    // SAFETY: this library is never unloaded. Many programs exit without shutting the runtime down.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    Ok(())
}

extern "C" fn at_exit() {
    let can_wait = !fault::is_interrupted();
    with_runtime(|runtime| {
        fault::injection_point("exit");
        if can_wait {
            runtime.drain()
        } else {
            runtime.context.close()
        }
        runtime.context.control.note_exit();
    });
}
