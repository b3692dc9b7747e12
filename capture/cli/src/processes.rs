//! What `/proc` says of this host's other processes.

use std::os::unix::fs::MetadataExt;

/// A field of `/proc/PID/stat`, counting from the state.
fn status_field(pid: u32, index: usize) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&status).rsplit_once(") ")?.1.split(' ').nth(index)?.parse().ok()
}

/// The process, its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    let parent = |&pid: &u32| status_field(pid, 1).filter(|&parent| parent != 0).map(|parent| parent as u32);
    // Ids are used again, so a walk that races with exits could go round.
    std::iter::successors(Some(pid), parent).take(1024)
}

/// When the system started the process, in its own ticks.
pub fn start_time(pid: u32) -> Option<u64> {
    status_field(pid, 19)
}

/// The user that the process runs as.
pub fn user(pid: u32) -> Option<u32> {
    Some(std::fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}

pub fn arguments(pid: u32) -> Option<Vec<String>> {
    list(pid, "cmdline")
}

/// The variables that the process was started with, each as `NAME=VALUE`.
pub fn environment(pid: u32) -> Option<Vec<String>> {
    list(pid, "environ")
}

fn list(pid: u32, file: &str) -> Option<Vec<String>> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
}
