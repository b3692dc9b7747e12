//! Copies: asynchronous, rectangular, batched and synchronous.

use std::ffi::c_void;

use hsa_sys::abi::{Agent, PitchedPointer, RootTable, SignalHandle, Status};
use hsa_sys::api::slot;
use hsa_sys::{CopyEntry, CopyOperation};
use rcap_protocol::boot_ns;
use rcap_protocol::record::ReplayBlocker;

use super::{active_runtime, api, with_runtime};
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
        table.replace(slot::hsa_amd_memory_async_batch_copy, copy_batch);
        table.replace(slot::hsa_memory_copy, copy_synchronously);
    }
}

/// Records the transfers that `start` begins. They are asked for only if it succeeds.
///
/// # Safety
/// `signal` must be the program's, for those transfers.
unsafe fn record<T: AsRef<[CopyEntry]>>(
    signal: SignalHandle,
    start: impl FnOnce() -> Status,
    transfers: impl FnOnce(&Runtime) -> T,
) -> Status {
    let Some(runtime) = active_runtime().filter(|_| signal != SignalHandle::NONE) else { return start() };
    let submit_ns = boot_ns();
    let _gate = runtime.between_replays();
    // SAFETY: as the caller promises.
    let is_claimed = with_runtime(|runtime| unsafe { runtime.copies.claim(signal) }) == Some(true);
    let status = start();
    if status == Status::SUCCESS {
        with_runtime(|runtime| {
            let transfers = transfers(runtime);
            // The runtime ignores an empty copy, and leaves its signal alone.
            if transfers.as_ref().iter().any(|transfer| transfer.bytes > 0) {
                // SAFETY: as the caller promises, and destroying a signal releases it.
                unsafe { runtime.copies.started(transfers.as_ref(), signal, is_claimed, submit_ns) };
            }
        });
    }
    status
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
    unsafe {
        let start = || (api().hsa_amd_memory_async_copy)(target, to, source, from, bytes, wait_count, wait_for, signal);
        record(signal, start, |_| [CopyEntry { from, to, bytes: bytes as u64 }])
    }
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
    let copy = api().hsa_amd_memory_async_copy_on_engine;
    // SAFETY: the program's own call.
    unsafe {
        let start = || copy(target, to, source, from, bytes, wait_count, wait_for, signal, engine, force);
        record(signal, start, |_| [CopyEntry { from, to, bytes: bytes as u64 }])
    }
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
    let copy = api().hsa_amd_memory_async_copy_rect;
    // SAFETY: the program's own call, whose arguments the runtime has read by the time we do.
    unsafe {
        let start =
            || copy(target, target_offset, source, source_offset, extent, gpu, direction, wait_count, wait_for, signal);
        record(signal, start, |runtime| {
            // The call names only the GPU that copies, which need not own both ends.
            let owner = |end: *const PitchedPointer, bit| match direction & bit {
                0 => Agent::default(),
                _ => runtime.copies.gpu_owning((*end).base as u64).unwrap_or(gpu),
            };
            let bytes = (*extent).iter().fold(1u64, |all, &side| all.saturating_mul(side.into()));
            [CopyEntry { from: owner(source, FROM_DEVICE), to: owner(target, TO_DEVICE), bytes }]
        })
    }
}

unsafe extern "C" fn copy_batch(
    operations: *const CopyOperation,
    count: u32,
    wait_count: u32,
    wait_for: *const SignalHandle,
) -> Status {
    // SAFETY: the program's own call. Each operation's version says whether we know where the next one lies.
    unsafe {
        let start = || (api().hsa_amd_memory_async_batch_copy)(operations, count, wait_count, wait_for);
        let Some(runtime) = active_runtime().filter(|_| count > 0 && !operations.is_null()) else { return start() };
        if !(0..count as usize).all(|index| (*operations.add(index)).is_known()) {
            with_runtime(note_unknown_batch);
            return start();
        }
        // The operations of a batch are meant to share one signal, but each has its own field for it.
        let batch = std::slice::from_raw_parts(operations, count as usize);
        let completing = |signal| {
            let operations = batch.iter().filter(|operation| operation.completion_signal == signal);
            operations.flat_map(|operation| operation.transfers()).collect::<Vec<_>>()
        };
        let mut signals: Vec<_> = batch.iter().map(|operation| operation.completion_signal).collect();
        signals.sort_unstable_by_key(|signal| signal.0);
        signals.dedup();
        signals.retain(|&signal| signal != SignalHandle::NONE);

        let (submit_ns, _gate) = (boot_ns(), runtime.between_replays());
        let claim = |&signal| with_runtime(|runtime| runtime.copies.claim(signal)) == Some(true);
        let claims: Vec<_> = signals.iter().map(claim).collect();
        let status = start();
        for (&signal, is_claimed) in signals.iter().zip(claims).filter(|_| status == Status::SUCCESS) {
            with_runtime(|runtime| runtime.copies.started(&completing(signal), signal, is_claimed, submit_ns));
        }
        status
    }
}

fn note_unknown_batch(runtime: &Runtime) {
    runtime.memory.inspect(|memory| memory.block_replay_and_wait(ReplayBlocker::UnknownCopy));
    let context = runtime.context;
    context.channel.warn(format!(
        "batches of copies are missing: the program gave the {} operations of a version or kind that rcap does not know",
        context.runtime
    ));
}

/// OpenMP's runtimes copy this way.
unsafe extern "C" fn copy_synchronously(target: *mut c_void, source: *const c_void, bytes: usize) -> Status {
    let _gate = active_runtime().map(Runtime::between_replays);
    let start_ns = boot_ns();
    // SAFETY: the program's own call.
    let status = unsafe { (api().hsa_memory_copy)(target, source, bytes) };
    let end_ns = boot_ns();
    if status == Status::SUCCESS {
        with_runtime(|Runtime { copies, .. }| {
            let (from, to) = (copies.gpu_owning(source as u64), copies.gpu_owning(target as u64));
            // Within the host it is a plain memcpy.
            if from.or(to).is_some() {
                let transfer =
                    CopyEntry { from: from.unwrap_or_default(), to: to.unwrap_or_default(), bytes: bytes as u64 };
                copies.finished(&transfer, start_ns, end_ns);
            }
        });
    }
    status
}
