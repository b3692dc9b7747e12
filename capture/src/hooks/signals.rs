//! What the program does with signals: rings doorbells, reuses them, and reads times from them.

use hsa_sys::abi::{Agent, RootTable, SignalHandle, Status, Times};
use hsa_sys::api::slot;

use super::{api, with_runtime};
use crate::doorbell::DOORBELLS;
use crate::gpu::Gpu;
use crate::process::lock;
use crate::runtime::Runtime;

macro_rules! hook_stores {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(signal: SignalHandle, value: i64) {
            // SAFETY: the program's own call.
            store(signal, || unsafe { (api().$function)(signal, value) });
        }
        $table.replace(slot::$function, hook);
    })*};
}

/// Hooks the other ways to arm a signal again, after which a copy that used it could no longer be seen to have finished.
macro_rules! hook_updates {
    ($table:ident: $($function:ident($($operand:ident),*) -> $result:ty;)*) => {$({
        unsafe extern "C" fn hook(signal: SignalHandle, $($operand: i64),*) -> $result {
            with_runtime(|runtime| runtime.copies.collect_one(runtime, signal));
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
    }
}

#[inline]
fn store(signal: SignalHandle, store: impl Fn()) {
    if Runtime::active().is_none() || !DOORBELLS.ring(signal, &store) {
        with_runtime(|runtime| runtime.copies.release(runtime, signal));
        store();
    }
}

unsafe extern "C" fn destroy(signal: SignalHandle) -> Status {
    with_runtime(|runtime| {
        runtime.copies.destroyed(runtime, signal);
        runtime.program_signals.reused(signal);
    });
    // SAFETY: the program's own call.
    unsafe { (api().hsa_signal_destroy)(signal) }
}

unsafe extern "C" fn dispatch_time(agent: Agent, signal: SignalHandle, out: *mut Times) -> Status {
    let answer = with_runtime(|runtime| {
        let gpu = runtime.gpu(agent).filter(|_| !out.is_null())?;
        let of_kernel = runtime.program_signals.kernel_times(&runtime.hsa, agent, signal);
        let times = of_kernel.or_else(|| runtime.hsa.dispatch_times(agent, signal))?;
        Some(on_program_clock(runtime, gpu, times, of_kernel.is_some()))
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
        let gpu = runtime.copies.gpu_of(signal).filter(|_| !out.is_null())?;
        Some(on_program_clock(runtime, gpu, runtime.hsa.copy_times(signal)?, true))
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

fn on_program_clock(runtime: &Runtime, gpu: &Gpu, times: Times, rigid: bool) -> Times {
    if gpu.counting().is_none() {
        return times;
    }
    // The program can be quicker than the worker, and the clock must know of every turn that has ended.
    gpu.step(runtime.link);
    runtime.wake_worker();
    lock(&gpu.state).arbiter.clock.convert(times, rigid)
}
