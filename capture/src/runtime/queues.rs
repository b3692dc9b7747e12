//! Making an intercept queue in place of one that the program asks for, and destroying it.

use std::ffi::c_void;
use std::sync::Arc;

use hsa_sys::abi::{self, Agent, InterceptHandler, QueueErrorCallback, Status};
use hsa_sys::{Error, QueueRing};

use super::Runtime;
use crate::dispatch::Queue;
use crate::gpu::Gpu;
use crate::os::fault;

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
pub struct QueueRequest {
    pub agent: Agent,
    pub size: u32,
    pub kind: u32,
    pub on_error: QueueErrorCallback,
    pub error_data: *mut c_void,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
}

type Create =
    unsafe extern "C" fn(Agent, u32, u32, QueueErrorCallback, *mut c_void, u32, u32, *mut *mut abi::Queue) -> Status;

impl QueueRequest {
    /// # Safety
    /// The request must be the program's own, and `out` a place for the result.
    pub unsafe fn call(self, create: Create, out: *mut *mut abi::Queue) -> Status {
        let Self { agent, size, kind, on_error, error_data, private_segment_size, group_segment_size } = self;
        // SAFETY: as the caller promises.
        unsafe { create(agent, size, kind, on_error, error_data, private_segment_size, group_segment_size, out) }
    }

    /// # Safety
    /// The request must be the program's own, and the result unused once the queue is destroyed.
    unsafe fn make(self, create: Create) -> Result<QueueRing, Error> {
        let mut queue = std::ptr::null_mut();
        // SAFETY: as the caller promises.
        unsafe {
            self.call(create, &mut queue).check("creating the queue")?;
            QueueRing::new(queue).ok_or_else(|| Error("the runtime returned no queue".into()))
        }
    }
}

/// A GPU has one cooperative queue, which the runtime hands to all who ask. It can have only one proxy, so we count the
/// users of that.
pub struct Cooperative {
    queue: Arc<Queue>,
    users: usize,
}

impl Runtime {
    /// Returns the program's handle to a queue whose packets go to `handler`, with our [`Queue`] as its argument.
    ///
    /// # Safety
    /// The request must be the program's own.
    pub unsafe fn create_queue(
        &'static self,
        gpu: &'static Gpu,
        request: QueueRequest,
        handler: InterceptHandler,
    ) -> Result<*mut abi::Queue, Error> {
        fault::injection_point("create-queue");
        if request.kind != abi::QUEUE_TYPE_COOPERATIVE {
            // SAFETY: as the caller promises.
            return unsafe { self.intercept(gpu, request, handler, None) }.map(|queue| queue.proxy.as_ptr());
        }
        let (api, mut cooperative) = (self.context.hsa.api(), self.cooperative.lock());
        if let Some(shared) = cooperative.iter_mut().find(|shared| shared.queue.device().agent == request.agent) {
            shared.users += 1;
            return Ok(shared.queue.proxy.as_ptr());
        }
        // SAFETY: as the caller promises. The first use is taken just to learn the hardware queue's address, and is
        // given back once the proxy has its own.
        let queue = unsafe {
            let hardware = request.make(api.hsa_queue_create)?;
            let handle = hardware.as_ptr();
            let queue = self.intercept(gpu, request, handler, Some(hardware));
            (api.hsa_queue_destroy)(handle);
            queue?
        };
        cooperative.push(Cooperative { queue: queue.clone(), users: 1 });
        Ok(queue.proxy.as_ptr())
    }

    /// # Safety
    /// The request must be the program's own, and `hardware` the queue that it will give.
    unsafe fn intercept(
        &'static self,
        gpu: &'static Gpu,
        request: QueueRequest,
        handler: InterceptHandler,
        hardware: Option<QueueRing>,
    ) -> Result<Arc<Queue>, Error> {
        let (api, admission) = (self.context.hsa.api(), gpu.admission());
        // SAFETY: as the caller promises; we stop using the queue in `destroy_queue`.
        let proxy = unsafe { request.make(api.hsa_amd_queue_intercept_create)? };
        let (handle, to_give_back) = (proxy.as_ptr(), hardware.as_ref().unwrap_or(&proxy).as_ptr());
        let register = || {
            let first_packet = self.sampler.as_ref().and_then(|sampler| sampler.first_packet(gpu.device));
            let queue = Arc::new(Queue::new(proxy, admission, self.program_signals, first_packet)?);
            hardware.map(|hardware| queue.hardware.set(hardware));
            // SAFETY: the GPU's list keeps our queue until the runtime's has been destroyed.
            unsafe {
                (api.hsa_amd_profiling_set_profiler_enabled)(handle, 1).check("turning timestamps on")?;
                (api.hsa_amd_queue_intercept_register)(handle, handler, Arc::as_ptr(&queue).cast_mut().cast())
                    .check("registering with the queue")?;
                gpu.add_queue(queue.clone());
                self.registry.add(&queue);
            }
            Ok(queue)
        };
        // SAFETY: nobody else knows of the proxy.
        register().inspect_err(|_| _ = unsafe { (api.hsa_queue_destroy)(to_give_back) })
    }

    /// Destroys any queue of the program's, ours or not, exactly once even if we panic.
    ///
    /// # Safety
    /// The conditions are those of `hsa_queue_destroy`.
    pub unsafe fn destroy_queue(&self, handle: *mut abi::Queue) -> Status {
        let (channel, destroy) = (self.context.channel, self.context.hsa.api().hsa_queue_destroy);
        let find = || self.gpus.iter().find_map(|gpu| Some((gpu, gpu.find_queue(handle)?)));
        // SAFETY: as the caller promises.
        let Some((gpu, queue)) = channel.shield(find).flatten() else { return unsafe { destroy(handle) } };

        let (mut doomed, mut cooperative) = (handle, queue.proxy.is_cooperative().then(|| self.cooperative.lock()));
        if let Some(cooperative) = &mut cooperative
            && let Some(index) = cooperative.iter().position(|shared| shared.queue.id == queue.id)
        {
            cooperative[index].users -= 1;
            if cooperative[index].users > 0 {
                return Status::SUCCESS;
            }
            cooperative.swap_remove(index);
            // Destroying the proxy would delete the shared queue under the runtime, so it is leaked.
            doomed = queue.hardware.get().map_or(handle, QueueRing::as_ptr);
        }
        channel.shield(|| {
            fault::injection_point("destroy-queue");
            self.wait_until(|| queue.is_idle());
        });
        channel.shield(|| self.registry.remove(&queue));
        let _gate = channel.shield(|| {
            gpu.cancel_replays();
            let gate = self.between_replays();
            gpu.remove_queue(&queue);
            gate
        });
        // SAFETY: as the caller promises, and we no longer touch the queue.
        let status = unsafe { destroy(doomed) };
        channel.shield(|| Arc::into_inner(queue).map(Queue::release));
        status
    }
}
