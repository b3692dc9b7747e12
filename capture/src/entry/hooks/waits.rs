//! The ways in which a program learns that work has finished.
//!
//! It may end at any moment after that, by `_exit` or by a signal, and the worker with it. So whatever has finished is
//! reported before the program is told.

use std::ffi::c_void;

use hsa_sys::abi::{self, RootTable, SignalHandle, SignalHandler, Status};
use hsa_sys::api::slot;

use super::{active_runtime, api, with_runtime};
use crate::os::fault;
use crate::runtime::Runtime;

/// How long a thread that spins waits before it reports what has finished. That doubles whenever nothing has, and the longest
/// is the worker's own pause.
const FIRST_TURN_NS: u64 = 32_000;
const LONGEST_TURN_NS: u64 = 1_000_000;

/// Returns whether any dispatch had moved on.
#[inline]
fn report_finished() -> bool {
    let report = |runtime: &Runtime| {
        fault::injection_point("wait");
        runtime.report_finished()
    };
    !fault::is_interrupted() && with_runtime(report) == Some(true)
}

/// Waits in turns, and reports dispatches between them. Otherwise all those of the last millisecond would be reported once
/// the wait is over, while the GPU has nothing to do. `wait` takes a time-out in ticks.
#[inline]
fn spin(wait: impl Fn(u64) -> i64, is_met: impl Fn(i64) -> bool, mut timeout: u64) -> i64 {
    let mut turn_ns = FIRST_TURN_NS;
    while let Some(runtime) = active_runtime().filter(|runtime| runtime.has_dispatches_in_flight())
        && let turn = runtime.context.hsa.ticks(turn_ns)
        && turn < timeout
        && turn_ns <= LONGEST_TURN_NS
    {
        let value = wait(turn);
        if is_met(value) {
            return value;
        }
        // The largest time-out means none.
        if timeout != u64::MAX {
            timeout -= turn;
        }
        if !report_finished() {
            turn_ns *= 2;
        }
    }
    wait(timeout)
}

fn is_met(value: i64, condition: u32, other: i64) -> bool {
    match condition {
        abi::SIGNAL_CONDITION_EQ => value == other,
        abi::SIGNAL_CONDITION_NE => value != other,
        abi::SIGNAL_CONDITION_LT => value < other,
        _ => value >= other,
    }
}

/// Defines hooks that call the runtime, and report if its result says that something may have finished.
macro_rules! hooks {
    ($table:ident: $($function:ident($($name:ident: $ty:ty),*) -> $result:ty, if $has_finished:expr;)*) => {$({
        unsafe extern "C" fn hook($($name: $ty),*) -> $result {
            // SAFETY: the program's own call.
            let result = unsafe { (api().$function)($($name),*) };
            if ($has_finished)(result) {
                report_finished();
            }
            result
        }
        $table.replace(slot::$function, hook);
    })*};
}

/// The same for the waits on one signal, with which HIP spins by default.
macro_rules! hook_waits {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(signal: SignalHandle, condition: u32, other: i64, timeout: u64, hint: u32) -> i64 {
            // SAFETY: the program's own call, or a part of it.
            let wait = |timeout| unsafe { (api().$function)(signal, condition, other, timeout, hint) };
            let is_met = |value| is_met(value, condition, other);
            // The runtime answers 0 for a signal that was destroyed meanwhile, and no further turn may follow that.
            let spins = hint == abi::WAIT_STATE_ACTIVE && is_met(0);
            let value = if spins { spin(wait, is_met, timeout) } else { wait(timeout) };
            if is_met(value) {
                report_finished();
            }
            value
        }
        $table.replace(slot::$function, hook);
    })*};
}

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        hook_waits!(table: hsa_signal_wait_relaxed hsa_signal_wait_scacquire);
        hooks! { table:
            hsa_signal_load_relaxed(signal: SignalHandle) -> i64, if |value| value <= 0;
            hsa_signal_load_scacquire(signal: SignalHandle) -> i64, if |value| value <= 0;
            hsa_signal_group_wait_any_relaxed(
                group: u64, conditions: *const u32, others: *const i64, hint: u32, signal: *mut SignalHandle, value: *mut i64
            ) -> Status, if |status| status == Status::SUCCESS;
            hsa_signal_group_wait_any_scacquire(
                group: u64, conditions: *const u32, others: *const i64, hint: u32, signal: *mut SignalHandle, value: *mut i64
            ) -> Status, if |status| status == Status::SUCCESS;
            hsa_amd_signal_wait_any(
                count: u32, signals: *mut SignalHandle, conditions: *mut u32, others: *mut i64, timeout: u64, hint: u32,
                value: *mut i64
            ) -> u32, if |index| index < count;
            hsa_amd_signal_wait_all(
                count: u32, signals: *mut SignalHandle, conditions: *mut u32, others: *mut i64, timeout: u64, hint: u32,
                values: *mut i64
            ) -> u32, if |timed_out| timed_out == 0;
        }
        table.replace(slot::hsa_amd_signal_async_handler, add_handler);
    }
}

struct ProgramsHandler {
    handler: SignalHandler,
    data: *mut c_void,
}

unsafe extern "C" fn add_handler(
    signal: SignalHandle,
    condition: u32,
    other: i64,
    handler: Option<SignalHandler>,
    data: *mut c_void,
) -> Status {
    unsafe extern "C" fn on_signal(value: i64, theirs: *mut c_void) -> bool {
        report_finished();
        let theirs = theirs.cast::<ProgramsHandler>();
        // SAFETY: it is the box below, which the runtime forgets once a handler has returned false.
        unsafe {
            let is_kept = ((*theirs).handler)(value, (*theirs).data);
            if !is_kept {
                drop(Box::from_raw(theirs));
            }
            is_kept
        }
    }
    let add = api().hsa_amd_signal_async_handler;
    // SAFETY: the program's own call, with its handler inside ours.
    unsafe {
        let Some(handler) = handler else { return add(signal, condition, other, None, data) };
        let theirs = Box::into_raw(Box::new(ProgramsHandler { handler, data }));
        let status = add(signal, condition, other, Some(on_signal), theirs.cast());
        if status != Status::SUCCESS {
            drop(Box::from_raw(theirs));
        }
        status
    }
}
