//! Using the runtime as a program does: starting it, loading code and making queues.

use std::path::Path;

use crate::abi::{self, Agent, CodeObjectReader, Executable, LoadedCodeObject};
use crate::api::Api;
use crate::library;
use crate::{Error, Hsa, QueueDescriptor, QueueRing, Result};

/// The call with which HIP makes its queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueCall {
    QueueCreate,
    /// From ROCm 10.
    AmdQueueCreate,
}

impl QueueCall {
    /// The newest that the runtime in this file exports.
    pub fn of_runtime(runtime: &Path) -> Result<Self> {
        // SAFETY: the user has this file as the HSA runtime, and the symbol is not used.
        let is_exported = unsafe { library::open_file(runtime)?.get::<*const ()>(Self::AmdQueueCreate.name()).is_ok() };
        Ok(if is_exported { Self::AmdQueueCreate } else { Self::QueueCreate })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::QueueCreate => "hsa_queue_create",
            Self::AmdQueueCreate => "hsa_amd_queue_create",
        }
    }
}

/// A queue that only we submit to, with timestamps turned on. It lasts until it is destroyed or the runtime shuts down.
pub struct OwnQueue {
    ring: QueueRing,
}

impl OwnQueue {
    /// `size` is a power of two, from 64.
    pub fn new(hsa: &Hsa, gpu: Agent, size: u32) -> Result<Self> {
        Self::create(hsa, gpu, size, abi::QUEUE_TYPE_SINGLE)
    }

    /// Asks for the queue as HIP does, so that a tool meets it as it would a program's.
    pub fn like_hips(hsa: &Hsa, gpu: Agent, size: u32, call: QueueCall) -> Result<Self> {
        if call == QueueCall::QueueCreate {
            return Self::create(hsa, gpu, size, abi::QUEUE_TYPE_MULTI);
        }
        let mut descriptor = QueueDescriptor::compute(size);
        // SAFETY: there is one descriptor, and the queue that it is given is new.
        unsafe {
            (hsa.api.hsa_amd_queue_create)(gpu, &mut descriptor, 1).check("creating a queue")?;
            Self::adopt(hsa, descriptor.queue)
        }
    }

    fn create(hsa: &Hsa, gpu: Agent, size: u32, kind: u32) -> Result<Self> {
        let (mut queue, unknown) = (std::ptr::null_mut(), u32::MAX);
        // SAFETY: the call only fills in the queue, which is new.
        unsafe {
            (hsa.api.hsa_queue_create)(gpu, size, kind, None, std::ptr::null_mut(), unknown, unknown, &mut queue)
                .check("creating a queue")?;
            Self::adopt(hsa, queue)
        }
    }

    /// # Safety
    /// `queue` is null, or a live queue that nothing else holds.
    unsafe fn adopt(hsa: &Hsa, queue: *mut abi::Queue) -> Result<Self> {
        // SAFETY: the queue lives until `destroy` consumes it.
        unsafe {
            let ring = QueueRing::new(queue).ok_or_else(|| Error("the runtime returned no queue".into()))?;
            (hsa.api.hsa_amd_profiling_set_profiler_enabled)(queue, 1).check("turning timestamps on")?;
            Ok(Self { ring })
        }
    }

    pub fn ring(&self) -> &QueueRing {
        &self.ring
    }

    pub fn destroy(self, hsa: &Hsa) {
        // SAFETY: the queue is ours.
        unsafe { (hsa.api.hsa_queue_destroy)(self.ring.as_ptr()) };
    }
}

impl Hsa {
    /// Opens the runtime in this file and starts it, for the life of the process.
    pub fn start(runtime: &Path) -> Result<Self> {
        // SAFETY: the user has this file as the HSA runtime, and it is never shut down.
        unsafe {
            let api = Api::from_library(library::open_file(runtime)?);
            (api.hsa_init)().check("starting the HSA runtime")?;
            Self::new(api)
        }
    }

    /// Loads a code object for one GPU into an executable of its own, and freezes that.
    ///
    /// # Safety
    /// The runtime trusts the image to be a well-formed code object.
    pub unsafe fn load(&self, gpu: Agent, image: &'static [u8]) -> Result<(Executable, LoadedCodeObject)> {
        let (mut reader, mut executable, mut code) =
            (CodeObjectReader::default(), Executable::default(), LoadedCodeObject::default());
        let (api, no_options) = (&self.api, std::ptr::null());
        // SAFETY: the image outlives its reader, and each call only fills in a handle.
        unsafe {
            (api.hsa_code_object_reader_create_from_memory)(image.as_ptr().cast(), image.len(), &mut reader)
                .check("reading the code object")?;
            (api.hsa_executable_create_alt)(
                abi::PROFILE_BASE,
                abi::DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                no_options,
                &mut executable,
            )
            .check("creating an executable")?;
            (api.hsa_executable_load_agent_code_object)(executable, gpu, reader, no_options, &mut code)
                .check("loading the code object")?;
            (api.hsa_executable_freeze)(executable, no_options).check("freezing the executable")?;
        }
        Ok((executable, code))
    }
}
