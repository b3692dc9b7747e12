//! What `/proc` and the driver reveal of the other processes on a GPU.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// The driver lists each process here, with the GPU of each of its queues.
const PROCESSES: &str = "/sys/class/kfd/kfd/proc";

/// The processes that have a queue on the GPU with this id of the driver's. Their ids are the host's, and so mean nothing
/// inside a container.
pub fn with_queues_on(driver_id: u32) -> Vec<u32> {
    let entries = |folder: std::path::PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_on_gpu = |queue: fs::DirEntry| {
        fs::read_to_string(queue.path().join("gpuid")).is_ok_and(|text| text.trim().parse() == Ok(driver_id))
    };
    let processes = entries(PROCESSES.into()).filter(|process| entries(process.path().join("queues")).any(is_on_gpu));
    processes.filter_map(|process| process.file_name().to_str()?.parse().ok()).collect()
}

/// The processes that hold an `flock` on this file. Asking takes a lock of the whole system, so do it seldom.
pub fn lock_holders(file: &fs::Metadata) -> Vec<u32> {
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let wanted = format!("{:02x}:{:02x}:{}", libc::major(file.dev()), libc::minor(file.dev()), file.ino());
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, locked, ..] if locked == wanted => pid.parse().ok(),
        _ => None,
    };
    locks.lines().filter_map(holder).collect()
}

/// Whether job control or a debugger has stopped a process.
pub fn is_stopped(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("State:")).any(|state| state.trim().starts_with(['T', 't']))
}
