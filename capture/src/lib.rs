//! The library that `rcap run` loads into a program.
//!
//! It puts an intercept queue in front of each of the program's queues, records every launch as it is submitted, and
//! surrounds the packet with whatever timing or counting needs. One thread of ours, the worker, watches for
//! completions and decides who gets a GPU's counters next. Everything goes to the recorder through shared memory.
//!
//! Locks are taken in this order: a GPU's state, a queue's state, then any one of the rest.

mod arbiter;
mod copies;
mod counting;
mod doorbell;
mod flight;
mod gpu;
mod gpu_lock;
mod hooks;
mod kernels;
mod link;
mod process;
mod program_times;
mod queue;
mod replay;
mod roctx;
mod runtime;
mod sampler;
mod selection;
mod survey;
mod worker;

use hsa_sys::abi::RootTable;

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
    // SAFETY: as the caller promises.
    process::shield(|| unsafe { hooks::install(&*table) });
    // Declining would make the runtime complain on the program's standard error.
    true
}

/// Called by the HSA runtime as it shuts down, when it no longer takes calls.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    if let Some(runtime) = runtime::Runtime::active() {
        process::shield(|| runtime.close());
    }
}
