use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::abi::{self, Agent, SignalHandle, SignalMemory, Times};
use crate::{Hsa, Result};

/// A signal of ours that packets complete and wait for, and that the host polls. It raises no interrupt, so it takes
/// none of the process's 4,096 events, and is read and set without calling the runtime.
#[derive(Debug)]
pub struct Signal(SignalHandle);

impl Signal {
    pub fn new(hsa: &Hsa, value: i64) -> Result<Self> {
        let mut handle = SignalHandle::NONE;
        // SAFETY: with no consumers listed, the runtime only fills in the handle.
        unsafe {
            (hsa.api.hsa_amd_signal_create)(value, 0, std::ptr::null(), abi::AMD_SIGNAL_AMD_GPU_ONLY, &mut handle)
        }
        .check("creating a signal")?;
        Ok(Self(handle))
    }

    /// Gives the signal back. Dropping it instead leaks it, which is right while a packet may still refer to it.
    pub fn destroy(self, hsa: &Hsa) {
        // SAFETY: the handle is ours, and is consumed.
        unsafe { (hsa.api.hsa_signal_destroy)(self.0) };
    }

    /// The same for a signal that cannot be moved out of its owner.
    ///
    /// # Safety
    /// It must not be used again.
    pub unsafe fn destroy_in_place(&self, hsa: &Hsa) {
        Self(self.0).destroy(hsa);
    }

    pub fn handle(&self) -> SignalHandle {
        self.0
    }

    pub fn value(&self) -> i64 {
        self.memory().value.load(Ordering::Acquire)
    }

    /// Sets the value. Later loads by this thread are not moved ahead of it.
    pub fn set(&self, value: i64) {
        self.memory().value.store(value, Ordering::SeqCst);
    }

    /// Waits for the value to fall to 0, unless `give_up` says so first. Returns whether it has.
    pub fn wait(&self, mut give_up: impl FnMut() -> bool) -> bool {
        let start = Instant::now();
        while self.value() > 0 {
            if give_up() {
                return false;
            }
            // The longer it has taken, the less a late answer matters.
            std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(1)));
        }
        true
    }

    /// Prepares a signal that no packet refers to for its next use.
    pub fn arm(&self, value: i64) {
        self.memory().end_ts.store(0, Ordering::Relaxed);
        self.memory().value.store(value, Ordering::Release);
    }

    /// Makes an [`arm`](Self::arm) that follows soon cheaper.
    pub fn prefetch(&self) {
        crate::prefetch::for_writing(self.memory());
    }

    /// When the packet that completed it ran, on the system clock.
    pub fn dispatch_times(&self, hsa: &Hsa, gpu: Agent) -> Option<Times> {
        // SAFETY: the signal is ours.
        unsafe { hsa.dispatch_times(gpu, self.0) }
    }

    /// The stamps of the last packet that completed it, on the GPU's own clock.
    pub fn gpu_ticks(&self) -> Times {
        let memory = self.memory();
        Times { start: memory.start_ts.load(Ordering::Relaxed), end: memory.end_ts.load(Ordering::Relaxed) }
    }

    fn memory(&self) -> &SignalMemory {
        // SAFETY: the signal is ours and lives as long as the runtime.
        unsafe { self.0.memory() }
    }
}

impl SignalHandle {
    /// # Safety
    /// The signal must exist for as long as the result is used.
    pub unsafe fn memory<'a>(self) -> &'a SignalMemory {
        // SAFETY: the kernel ABI fixes a handle to be the address of the signal's `amd_signal_t`.
        unsafe { &*(self.0 as *const SignalMemory) }
    }

    /// Whether this is the doorbell of a hardware queue that runs kernels. An intercept queue's is not.
    ///
    /// # Safety
    /// The signal must exist.
    #[inline]
    pub unsafe fn is_compute_doorbell(self) -> bool {
        // SAFETY: as the caller promises; a doorbell lasts no longer than its queue.
        unsafe {
            let signal = self.memory();
            let runs_kernels = |queue: &abi::Queue| queue.features & abi::QUEUE_FEATURE_KERNEL_DISPATCH != 0;
            signal.kind < 0 && signal.queue.as_ref().is_some_and(runs_kernels)
        }
    }
}
