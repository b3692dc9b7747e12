//! The request that reserves a GPU's counters for one profiler, in both of its encodings.

use super::{Driver, Errno};
use rcap_simspec::{Fault, ProfilerLock};

const OUT_OF_TREE_REQUEST: u32 = 0xc028_4b86;
const MAINLINE_REQUEST: u32 = 0xc010_4b28;
const OP_LOCK: u32 = 0;
const OP_VERSION: u32 = 2;

impl Driver {
    /// Any other request is unknown, and gets EINVAL as from the real driver.
    ///
    /// # Safety
    /// `words` points to the structure that belongs to `request`.
    pub(super) unsafe fn profiler_lock(&self, request: u32, words: *mut u32) -> Result<(), Errno> {
        let machine = &self.host.machine;
        let arguments_at = match (machine.profiler_lock, request) {
            (ProfilerLock::OutOfTree, OUT_OF_TREE_REQUEST) => 2,
            (ProfilerLock::Mainline, MAINLINE_REQUEST) => 1,
            _ => return Err(Errno::INVALID),
        };
        // SAFETY: both layouts begin with the operation and have three words of arguments.
        let (operation, arguments) = unsafe { (*words, &mut *words.add(arguments_at).cast::<[u32; 3]>()) };
        match operation {
            OP_VERSION => arguments[0] = 1,
            OP_LOCK if machine.has(Fault::LockDenied) => return Err(Errno(libc::EPERM)),
            OP_LOCK if machine.has(Fault::LockBusy) => return Err(Errno(libc::EBUSY)),
            OP_LOCK => {
                let [gpu_id, lock, count_all_queues] = *arguments;
                if !self.device().counters.reserve(self.gpu(gpu_id)?, lock != 0, count_all_queues != 0) {
                    return Err(Errno(libc::EBUSY));
                }
            }
            _ => return Err(Errno::INVALID),
        }
        Ok(())
    }
}
