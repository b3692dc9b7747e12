//! Creating, configuring and destroying queues.

use std::ffi::c_void;

use hsa_sys::abi::{self, Agent, QueueErrorCallback, RootTable, Status};
use hsa_sys::api::slot;
use hsa_sys::{Error, QueueDescriptor};

use super::packets::on_packets;
use super::{active_runtime, api, with_runtime};
use crate::runtime::{QueueRequest, Runtime};

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        table.replace(slot::hsa_queue_create, create_plain);
        table.replace(slot::hsa_amd_queue_create, create_described);
        // A tool loaded after us makes its queues this way, and its handler then goes in front of ours.
        table.replace(slot::hsa_amd_queue_intercept_create, create_intercepted);
        table.replace(slot::hsa_queue_destroy, destroy);
        table.replace(slot::hsa_amd_profiling_set_profiler_enabled, keep_timestamps);
        table.replace(slot::hsa_amd_queue_get_info, hide_hardware_doorbell);
    }
}

/// Makes one of our queues or, where we cannot or need not, leaves it to `fall_back`.
///
/// # Safety
/// The request must be the program's own, and `out` a place for the result.
unsafe fn create(
    request: QueueRequest,
    out: *mut *mut abi::Queue,
    configure: impl FnOnce(*mut abi::Queue) -> Result<(), Error>,
    fall_back: impl FnOnce() -> Status,
) -> Status {
    let ours = with_runtime(|runtime| {
        let gpu = runtime.gpu(request.agent).filter(|_| !out.is_null() && !runtime.context.control.is_stopped())?;
        // SAFETY: as the caller promises. Nobody else knows of a queue that could not be configured.
        Some(unsafe { runtime.create_queue(gpu, request, on_packets) }.and_then(|queue| {
            // SAFETY: the queue was just made, and the program has not seen it.
            configure(queue).map(|()| queue).inspect_err(|_| _ = unsafe { runtime.destroy_queue(queue) })
        }))
    });
    match ours.flatten() {
        Some(Ok(queue)) => {
            // SAFETY: as the caller promises.
            unsafe { out.write(queue) };
            Status::SUCCESS
        }
        refused => {
            let status = fall_back();
            if let (Some(Err(error)), Status::SUCCESS) = (refused, status) {
                let text = format!("the dispatches of one queue are not recorded: {error}");
                with_runtime(|runtime| runtime.context.channel.warn(text));
            }
            status
        }
    }
}

macro_rules! create_hook {
    ($hook:ident, $original:ident) => {
        unsafe extern "C" fn $hook(
            agent: Agent,
            size: u32,
            kind: u32,
            on_error: QueueErrorCallback,
            error_data: *mut c_void,
            private_segment_size: u32,
            group_segment_size: u32,
            out: *mut *mut abi::Queue,
        ) -> Status {
            let request =
                QueueRequest { agent, size, kind, on_error, error_data, private_segment_size, group_segment_size };
            // SAFETY: the program's own arguments.
            unsafe { create(request, out, |_| Ok(()), || request.call(api().$original, out)) }
        }
    };
}

create_hook!(create_plain, hsa_queue_create);
create_hook!(create_intercepted, hsa_amd_queue_intercept_create);

/// As the runtime does, this goes on after a failure, keeps what was made, and returns the first error.
unsafe extern "C" fn create_described(agent: Agent, descriptors: *mut QueueDescriptor, count: u32) -> Status {
    let original = api().hsa_amd_queue_create;
    // SAFETY: the program's own call. The first descriptor's version says whether we know their size.
    unsafe {
        if count == 0 || descriptors.is_null() || !(*descriptors).has_known_version() {
            return original(agent, descriptors, count);
        }
        let mut first_error = Status::SUCCESS;
        for descriptor in (0..count as usize).map(|index| descriptors.add(index)) {
            let fall_back = || original(agent, descriptor, 1);
            let status =
                if (*descriptor).is_plain_compute() { create_one(agent, descriptor, fall_back) } else { fall_back() };
            if first_error == Status::SUCCESS {
                first_error = status;
            }
        }
        first_error
    }
}

/// # Safety
/// The descriptor must be the program's own, and ask for a plain compute queue.
unsafe fn create_one(agent: Agent, descriptor: *mut QueueDescriptor, fall_back: impl FnOnce() -> Status) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let (asked, out) = (*descriptor, &raw mut (*descriptor).queue);
        let request = QueueRequest {
            agent,
            size: asked.packets(),
            kind: asked.kind,
            on_error: asked.on_error,
            error_data: asked.error_data,
            private_segment_size: asked.private_segment_size,
            group_segment_size: u32::MAX,
        };
        let configure = |queue| {
            if asked.priority != abi::AMD_QUEUE_PRIORITY_NORMAL {
                (api().hsa_amd_queue_set_priority)(queue, asked.priority).check("setting its priority")?;
            }
            if asked.cu_mask_bits != 0 {
                match (api().hsa_amd_queue_cu_set_mask)(queue, asked.cu_mask_bits, asked.cu_mask) {
                    Status::CU_MASK_REDUCED => {}
                    status => status.check("setting its compute-unit mask")?,
                }
            }
            // An intercept queue's ring is in system memory, and HIP reads these back to choose how it writes packets.
            (*descriptor).flags = 0;
            Ok(())
        };
        create(request, out, configure, fall_back)
    }
}

unsafe extern "C" fn destroy(queue: *mut abi::Queue) -> Status {
    // SAFETY: the program's own call.
    unsafe { active_runtime().map_or_else(|| (api().hsa_queue_destroy)(queue), |ours| ours.destroy_queue(queue)) }
}

/// Our own timing needs timestamps, whether or not the program wants them. HIP turns them on for each queue that it
/// makes, so this also shows one that was made by a call that we do not know.
unsafe extern "C" fn keep_timestamps(queue: *mut abi::Queue, _enable: i32) -> Status {
    // SAFETY: the program's own call, which succeeds only for a queue that exists.
    unsafe {
        let status = (api().hsa_amd_profiling_set_profiler_enabled)(queue, 1);
        if status == Status::SUCCESS && (*queue).doorbell_signal.is_compute_doorbell() {
            with_runtime(Runtime::note_unknown_queue);
        }
        status
    }
}

/// An intercept queue answers with the doorbell of the hardware queue behind it. HIP would write to that under
/// `DEBUG_CLR_DIRECT_DOORBELL=1`, and wait for ever for packets that nobody took. It copes with a refusal.
unsafe extern "C" fn hide_hardware_doorbell(queue: *mut abi::Queue, attribute: u32, out: *mut c_void) -> Status {
    let is_ours = || active_runtime().is_some_and(|runtime| runtime.registry.contains(queue));
    if attribute == abi::AMD_QUEUE_INFO_DOORBELL_ID && is_ours() {
        return Status::INVALID_ARGUMENT;
    }
    // SAFETY: the program's own call.
    unsafe { (api().hsa_amd_queue_get_info)(queue, attribute, out) }
}
