//! Asynchronous copies.

use std::ffi::c_void;

use hsa_sys::abi::{Agent, PitchedPointer, RootTable, SignalHandle, Status};
use hsa_sys::api::slot;

use super::api;
use crate::copies::Request;
use crate::runtime::Runtime;

/// Values of `hsa_amd_copy_direction_t` are a source bit and a destination bit, set for a device.
const TO_DEVICE: u32 = 1;
const FROM_DEVICE: u32 = 2;

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        enable_times(true);
        table.replace(slot::hsa_amd_profiling_async_copy_enable, enable_times);
        table.replace(slot::hsa_amd_memory_async_copy, copy);
        table.replace(slot::hsa_amd_memory_async_copy_on_engine, copy_on_engine);
        table.replace(slot::hsa_amd_memory_async_copy_rect, copy_rectangle);
    }
}

fn record(request: Request, start: impl FnOnce() -> Status) -> Status {
    match Runtime::active() {
        Some(runtime) => runtime.copies.around(runtime, request, start),
        None => start(),
    }
}

/// HIP turns the timing of copies off whenever it has no use for it.
unsafe extern "C" fn enable_times(_enable: bool) -> Status {
    // SAFETY: the call has no preconditions.
    unsafe { (api().hsa_amd_profiling_async_copy_enable)(true) }
}

unsafe extern "C" fn copy(
    target: *mut c_void,
    to: Agent,
    source: *const c_void,
    from: Agent,
    bytes: usize,
    wait_count: u32,
    wait_for: *const SignalHandle,
    signal: SignalHandle,
) -> Status {
    // SAFETY: the program's own call.
    record(Request { from: Some(from), to: Some(to), bytes: bytes as u64, signal }, || unsafe {
        (api().hsa_amd_memory_async_copy)(target, to, source, from, bytes, wait_count, wait_for, signal)
    })
}

unsafe extern "C" fn copy_on_engine(
    target: *mut c_void,
    to: Agent,
    source: *const c_void,
    from: Agent,
    bytes: usize,
    wait_count: u32,
    wait_for: *const SignalHandle,
    signal: SignalHandle,
    engine: u32,
    force: bool,
) -> Status {
    // SAFETY: the program's own call.
    record(Request { from: Some(from), to: Some(to), bytes: bytes as u64, signal }, || unsafe {
        (api().hsa_amd_memory_async_copy_on_engine)(
            target, to, source, from, bytes, wait_count, wait_for, signal, engine, force,
        )
    })
}

unsafe extern "C" fn copy_rectangle(
    target: *const PitchedPointer,
    target_offset: *const [u32; 3],
    source: *const PitchedPointer,
    source_offset: *const [u32; 3],
    extent: *const [u32; 3],
    gpu: Agent,
    direction: u32,
    wait_count: u32,
    wait_for: *const SignalHandle,
    signal: SignalHandle,
) -> Status {
    // SAFETY: the runtime would read the extent too, unless it is null.
    let bytes = unsafe { extent.as_ref() }
        .map_or(0, |extent| extent.iter().fold(1u64, |all, &side| all.saturating_mul(side.into())));
    let end = |bit| (direction & bit != 0).then_some(gpu);
    // SAFETY: the program's own call.
    record(Request { from: end(FROM_DEVICE), to: end(TO_DEVICE), bytes, signal }, || unsafe {
        let copy = api().hsa_amd_memory_async_copy_rect;
        copy(target, target_offset, source, source_offset, extent, gpu, direction, wait_count, wait_for, signal)
    })
}
