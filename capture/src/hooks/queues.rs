//! Creating and destroying queues, and receiving their packets.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use hsa_sys::abi::{self, Agent, PacketWriter, QueueErrorCallback, RootTable, Status};
use hsa_sys::api::slot;
use hsa_sys::{Error, Packet, QueueRing};

use super::{api, with_runtime};
use crate::doorbell::DOORBELLS;
use crate::gpu::Gpu;
use crate::process::lock;
use crate::queue::Queue;
use crate::runtime::Runtime;

/// A GPU has one cooperative queue, which the runtime hands to all who ask. It can have only one proxy, so we count
/// the users of that: GPU, proxy and count.
static COOPERATIVE: Mutex<Vec<(Agent, QueueRing, usize)>> = Mutex::new(Vec::new());

pub unsafe fn install(table: &RootTable) {
    lock(&COOPERATIVE).clear();
    // SAFETY: see the caller.
    unsafe {
        table.replace(slot::hsa_queue_create, create_plain);
        // A tool loaded after us makes its queues this way, and its handler then goes in front of ours.
        table.replace(slot::hsa_amd_queue_intercept_create, create_intercepted);
        table.replace(slot::hsa_queue_destroy, destroy);
        table.replace(slot::hsa_amd_profiling_set_profiler_enabled, keep_timestamps);
    }
}

type Create =
    unsafe extern "C" fn(Agent, u32, u32, QueueErrorCallback, *mut c_void, u32, u32, *mut *mut abi::Queue) -> Status;

macro_rules! create_hook {
    ($hook:ident, $original:ident) => {
        unsafe extern "C" fn $hook(
            agent: Agent,
            size: u32,
            kind: u32,
            on_error: QueueErrorCallback,
            data: *mut c_void,
            private_bytes: u32,
            group_bytes: u32,
            out: *mut *mut abi::Queue,
        ) -> Status {
            // SAFETY: the program's own arguments, to either of the functions that take them.
            let call = |create: Create, out| unsafe {
                create(agent, size, kind, on_error, data, private_bytes, group_bytes, out)
            };
            let ours = with_runtime(|runtime| {
                let gpu = runtime.gpu(agent).filter(|_| !out.is_null() && !runtime.link.is_stopped())?;
                Some(if kind == abi::QUEUE_TYPE_COOPERATIVE {
                    share(runtime, gpu, &call)
                } else {
                    intercept(runtime, gpu, &call, None)
                })
            });
            match ours.flatten() {
                Some(Ok(proxy)) => {
                    // SAFETY: the program passed this place for the result.
                    unsafe { out.write(proxy.as_ptr()) };
                    Status::SUCCESS
                }
                refused => {
                    let status = call(api().$original, out);
                    if let (Some(Err(error)), Status::SUCCESS) = (refused, status) {
                        with_runtime(|runtime| {
                            runtime.link.warn(format!("the dispatches of one queue are not recorded: {error}"))
                        });
                    }
                    status
                }
            }
        }
    };
}

create_hook!(create_plain, hsa_queue_create);
create_hook!(create_intercepted, hsa_amd_queue_intercept_create);

/// Calls a creating function with the program's arguments.
type Call<'a> = &'a dyn Fn(Create, *mut *mut abi::Queue) -> Status;

fn make(call: Call, create: Create) -> Result<QueueRing, Error> {
    let mut queue = std::ptr::null_mut();
    call(create, &mut queue).check("creating the queue")?;
    // SAFETY: it is a new queue, which we stop using in `destroy`, and we submit only to hardware queues behind proxies.
    unsafe { QueueRing::new(queue) }.ok_or_else(|| Error("the runtime returned no queue".into()))
}

fn intercept(
    runtime: &'static Runtime,
    gpu: &'static Gpu,
    call: Call,
    hardware: Option<QueueRing>,
) -> Result<QueueRing, Error> {
    gpu.prepare(runtime);
    let proxy = make(call, api().hsa_amd_queue_intercept_create)?;
    let registered = Queue::new(runtime, gpu, proxy).map(Arc::new).and_then(|queue| {
        hardware.map(|hardware| queue.hardware.set(hardware));
        // SAFETY: the handler's argument is kept in the GPU's list until the queue has been destroyed.
        unsafe {
            (api().hsa_amd_profiling_set_profiler_enabled)(proxy.as_ptr(), 1).check("turning timestamps on")?;
            (api().hsa_amd_queue_intercept_register)(proxy.as_ptr(), on_packets, Arc::as_ptr(&queue).cast_mut().cast())
                .check("registering with the queue")?;
        }
        lock(&gpu.state).queues.push(queue);
        DOORBELLS.add(proxy);
        Ok(proxy)
    });
    if registered.is_err() {
        // SAFETY: nobody else knows of the proxy.
        unsafe { (api().hsa_queue_destroy)(hardware.unwrap_or(proxy).as_ptr()) };
    }
    registered
}

fn share(runtime: &'static Runtime, gpu: &'static Gpu, call: Call) -> Result<QueueRing, Error> {
    let mut shared = lock(&COOPERATIVE);
    if let Some((_, proxy, users)) = shared.iter_mut().find(|entry| entry.0 == gpu.agent) {
        *users += 1;
        return Ok(*proxy);
    }
    let hardware = make(call, api().hsa_queue_create)?;
    let proxy = intercept(runtime, gpu, call, Some(hardware));
    // SAFETY: this gives back the use that we took just to learn the address; the proxy has its own.
    unsafe { (api().hsa_queue_destroy)(hardware.as_ptr()) };
    proxy.inspect(|&proxy| shared.push((gpu.agent, proxy, 1)))
}

unsafe extern "C" fn destroy(handle: *mut abi::Queue) -> Status {
    let find = |gpu: &Gpu| lock(&gpu.state).queues.iter().find(|queue| queue.proxy.as_ptr() == handle).cloned();
    let ours = with_runtime(|runtime| {
        let queue = runtime.gpus().iter().find_map(find)?;
        let mut doomed = queue.proxy;
        let mut shared = lock(&COOPERATIVE);
        let is_cooperative = shared.iter_mut().find(|entry| entry.1 == queue.proxy).map(|entry| entry.2 -= 1).is_some();
        shared.retain(|entry| entry.2 > 0);
        if shared.iter().any(|entry| entry.1 == queue.proxy) {
            return Some(Status::SUCCESS);
        }
        // Destroying the proxy would delete the shared queue under the runtime, so it is leaked.
        let shared = is_cooperative.then_some(shared);
        if shared.is_some() {
            doomed = queue.hardware.get().copied().unwrap_or(doomed);
        }
        runtime.wait_until(|| queue.gpu.is_idle(Some(&queue)));
        lock(&queue.gpu.state).arbiter.cancel_replays();
        let _gate = runtime.between_replays();
        DOORBELLS.remove(queue.proxy);
        {
            let mut state = lock(&queue.gpu.state);
            state.queues.retain(|other| other.id != queue.id);
            state.arbiter.forget(&queue);
        }
        // SAFETY: the program's own call, and we no longer touch the queue.
        let status = unsafe { (api().hsa_queue_destroy)(doomed.as_ptr()) };
        Arc::into_inner(queue).into_iter().for_each(Queue::release);
        Some(status)
    });
    // SAFETY: the program's own call.
    ours.flatten().unwrap_or_else(|| unsafe { (api().hsa_queue_destroy)(handle) })
}

/// Our own timing needs timestamps, whether or not the program wants them.
unsafe extern "C" fn keep_timestamps(queue: *mut abi::Queue, _enable: i32) -> Status {
    // SAFETY: the program's own call.
    unsafe { (api().hsa_amd_profiling_set_profiler_enabled)(queue, 1) }
}

unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    _index: u64,
    data: *mut c_void,
    write: PacketWriter,
) {
    unsafe extern "C" fn reveal(marker: *const Packet, hardware: *mut abi::Queue, _index: u64) {
        // SAFETY: the marker is ours and carries the queue. From now on we are the hardware queue's only producer.
        unsafe { QueueRing::new(hardware).map(|ring| (*((*marker).words()[2] as *const Queue)).hardware.set(ring)) };
    }
    // SAFETY: `data` is the queue that we registered, and the runtime passes `count` packets and a writer for them.
    unsafe {
        let queue = &*data.cast::<Queue>();
        if Runtime::active().is_none() {
            return write(packets, count);
        }
        if queue.hardware.get().is_none() {
            write(&Packet::marker(reveal, data as u64), 1);
        }
        if queue.hardware.get().is_none() {
            queue.runtime.link.give_up("this HSA runtime does not reveal its hardware queues".into());
            return write(packets, count);
        }
        crate::process::shield(|| queue.accept(std::slice::from_raw_parts(packets, count as usize)));
    }
}
