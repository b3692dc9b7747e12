//! The host's boot clock, and each GPU's timestamp counter.

use crate::Gpu;

pub const GPU_CLOCK_KHZ: u32 = 100_000;

pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The GPU's counter at a time on the boot clock. Each GPU has its own offset and runs a little fast, so that a tool
/// which forgets to convert, or converts with the wrong GPU, is hours out.
pub fn gpu_ticks(gpu: Gpu, ns: u64) -> u64 {
    let number = u128::from(gpu.0) + 1;
    let drift_ppm = 40 * number;
    let offset = 700_000_000_000 * number;
    (offset + u128::from(ns) * (1_000_000 + drift_ppm) * u128::from(GPU_CLOCK_KHZ) / 1_000_000_000_000) as u64
}
