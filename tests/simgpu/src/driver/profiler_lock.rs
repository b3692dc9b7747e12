//! The request that reserves a GPU's counters for one profiler and turns off its peak TOPS limiter.

use super::{Driver, Errno};
use crate::Gpu;
use rcap_simspec::{Fault, Machine, ProfilerLock};

const OP_LOCK: u32 = 0;
const OP_VERSION: u32 = 2;
const OP_LIMITER: u32 = 3;

/// Room for the structure of any driver.
type Words = [u32; 10];

impl Driver {
    /// Like the real driver, this goes by the request's number alone. It fills up a shorter structure than its own
    /// with zeroes, and copies back as much as the caller gave.
    ///
    /// # Safety
    /// `argument` points to as many bytes as `request` says.
    pub(super) unsafe fn profiler_request(&self, request: u32, argument: *mut u8) -> Result<(), Errno> {
        let arguments_at = match (self.host.machine.profiler_lock, request as u8) {
            (ProfilerLock::OutOfTree, 0x86) | (ProfilerLock::Padded, 0x28) => 2,
            (ProfilerLock::Mainline, 0x28) => 1,
            (ProfilerLock::Mainline | ProfilerLock::Padded, _) => return Err(Errno(libc::ENOTTY)),
            _ => return Err(Errno::INVALID),
        };
        let (mut words, bytes) = (Words::default(), size_of::<Words>().min(request as usize >> 16 & 0x3fff));
        // SAFETY: both have that many bytes.
        unsafe { argument.copy_to(words.as_mut_ptr().cast(), bytes) };
        if words[1..arguments_at].iter().any(|&padding| padding != 0) {
            return Err(Errno::INVALID);
        }
        match (words[0], &mut words[arguments_at..]) {
            (OP_VERSION, [version, ..]) => *version = 1,
            (OP_LOCK, &mut [gpu_id, lock, count_all_queues, ..]) => {
                self.lock_counters(self.gpu(gpu_id)?, lock != 0, count_all_queues != 0)?;
            }
            (OP_LIMITER, &mut [gpu_id, enable, ..]) => self.set_limiter(self.gpu(gpu_id)?, enable != 0)?,
            _ => return Err(Errno::INVALID),
        }
        // SAFETY: as above.
        unsafe { argument.copy_from(words.as_ptr().cast(), bytes) };
        Ok(())
    }

    fn lock_counters(&self, gpu: Gpu, lock: bool, count_all_queues: bool) -> Result<(), Errno> {
        let machine = &self.host.machine;
        if machine.has(Fault::LockDenied) {
            return Err(Errno(libc::EPERM));
        }
        if machine.has(Fault::LockBusy) || !self.device().counters.reserve(gpu, lock, count_all_queues) {
            return Err(Errno(libc::EBUSY));
        }
        if machine.has(Fault::PeakTopsLimiter) { self.set_limiter(gpu, !lock) } else { Ok(()) }
    }

    /// The limiter is off for as long as any living process wants that. Asking takes no privilege.
    fn set_limiter(&self, gpu: Gpu, enable: bool) -> Result<(), Errno> {
        if !self.host.machine.has(Fault::PeakTopsLimiter) {
            return Err(Errno(libc::EOPNOTSUPP));
        }
        let is_on = self.device().counters.set_limiter(gpu, enable);
        let state = if is_on { "enabled\n" } else { "disabled\n" };
        std::fs::write(Machine::limiter_path(&self.host.folder, gpu.0), state).map_err(|_| Errno(libc::EIO))
    }
}
