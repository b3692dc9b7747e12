//! What the program does with signals: rings doorbells, reuses them, and reads times from them.

use hsa_sys::abi::{Agent, HostUpdateQuery, RootTable, SignalHandle, Status, Times};
use hsa_sys::api::slot;

use super::{active_runtime, api, with_runtime};
use crate::os::fault;

macro_rules! hook_stores {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(signal: SignalHandle, value: i64) {
            // SAFETY: the program's own call.
            unsafe { store(signal, || (api().$function)(signal, value)) };
        }
        $table.replace(slot::$function, hook);
    })*};
}

/// Hooks the other ways to arm a signal again, after which a copy that used it could no longer be seen to have finished.
macro_rules! hook_updates {
    ($table:ident: $($function:ident($($operand:ident),*) -> $result:ty;)*) => {$({
        unsafe extern "C" fn hook(signal: SignalHandle, $($operand: i64),*) -> $result {
            with_runtime(|runtime| runtime.copies.collect_one(signal));
            // SAFETY: the program's own call.
            unsafe { (api().$function)(signal, $($operand),*) }
        }
        $table.replace(slot::$function, hook);
    })*};
}

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        hook_stores!(table: hsa_signal_store_relaxed hsa_signal_store_screlease);
        hook_stores!(table: hsa_signal_silent_store_relaxed hsa_signal_silent_store_screlease);
        hook_updates! { table:
            hsa_signal_exchange_relaxed(value) -> i64;
            hsa_signal_exchange_scacquire(value) -> i64;
            hsa_signal_exchange_screlease(value) -> i64;
            hsa_signal_exchange_scacq_screl(value) -> i64;
            hsa_signal_add_relaxed(value) -> ();
            hsa_signal_add_scacquire(value) -> ();
            hsa_signal_add_screlease(value) -> ();
            hsa_signal_add_scacq_screl(value) -> ();
            hsa_signal_cas_relaxed(expected, value) -> i64;
            hsa_signal_cas_scacquire(expected, value) -> i64;
            hsa_signal_cas_screlease(expected, value) -> i64;
            hsa_signal_cas_scacq_screl(expected, value) -> i64;
        }
        table.replace(slot::hsa_signal_destroy, destroy);
        table.replace(slot::hsa_amd_profiling_get_dispatch_time, dispatch_time);
        table.replace(slot::hsa_amd_profiling_get_async_copy_time, copy_time);
        table.replace(slot::hsa_amd_tool_query_signal_host_rmw, may_complete_from_host);
    }
}

/// From ROCm 10 on, a signal's value may lie in device memory, where the host cannot subtract atomically. The worker does
/// that to the signals of overlapping kernels, and this answer keeps such signals off the packets that we see.
unsafe extern "C" fn may_complete_from_host(query: *mut HostUpdateQuery) -> Status {
    // SAFETY: the runtime passes a query to answer.
    unsafe { (*query).answer = 1 };
    Status::SUCCESS
}

/// # Safety
/// The signal must exist.
#[inline]
unsafe fn store(signal: SignalHandle, store: impl Fn()) {
    if active_runtime().is_some_and(|runtime| runtime.registry.ring(signal, &store)) {
        return;
    }
    with_runtime(|runtime| {
        fault::injection_point("store-signal");
        // SAFETY: as the caller promises.
        if unsafe { signal.is_compute_doorbell() } {
            runtime.note_unknown_queue();
        }
        runtime.copies.release(signal);
    });
    store();
}

unsafe extern "C" fn destroy(signal: SignalHandle) -> Status {
    with_runtime(|runtime| {
        runtime.copies.destroyed(signal);
        runtime.program_signals.reused(signal);
    });
    // SAFETY: the program's own call.
    unsafe { (api().hsa_signal_destroy)(signal) }
}

unsafe extern "C" fn dispatch_time(agent: Agent, signal: SignalHandle, out: *mut Times) -> Status {
    let answer = with_runtime(|runtime| {
        let gpu = runtime.gpu(agent).filter(|_| !out.is_null())?;
        fault::injection_point("dispatch-time");
        let of_kernel = runtime.program_signals.kernel_times(&runtime.context.hsa, agent, signal);
        // SAFETY: the program's own signal.
        let times = of_kernel.or_else(|| unsafe { runtime.context.hsa.dispatch_times(agent, signal) })?;
        Some(gpu.on_program_clock(times, of_kernel.is_some()))
    });
    // SAFETY: the program's own call, or the result that it expects from it.
    unsafe {
        answer.flatten().map_or_else(
            || (api().hsa_amd_profiling_get_dispatch_time)(agent, signal, out),
            |times| deliver(times, out),
        )
    }
}

unsafe extern "C" fn copy_time(signal: SignalHandle, out: *mut Times) -> Status {
    let answer = with_runtime(|runtime| {
        let gpu = runtime.gpu(runtime.copies.gpu_of(signal)?).filter(|_| !out.is_null())?;
        // SAFETY: the program's own signal.
        Some(gpu.on_program_clock(unsafe { runtime.context.hsa.copy_times(signal) }?, true))
    });
    // SAFETY: the program's own call, or the result that it expects from it.
    unsafe {
        answer
            .flatten()
            .map_or_else(|| (api().hsa_amd_profiling_get_async_copy_time)(signal, out), |times| deliver(times, out))
    }
}

unsafe fn deliver(times: Times, out: *mut Times) -> Status {
    // SAFETY: the program passed this place for the result.
    unsafe { out.write(times) };
    Status::SUCCESS
}
