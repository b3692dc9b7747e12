use std::sync::atomic::Ordering;

use crate::abi::{self, SignalHandle, SignalMemory, Times};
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

    /// Prepares a signal that no packet refers to for its next use.
    pub fn arm(&self, value: i64) {
        self.memory().end_ts.store(0, Ordering::Relaxed);
        self.memory().value.store(value, Ordering::Release);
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
}
