//! A simulated AMD GPU, preloaded beneath the real HIP, ROCr and aqlprofile. See `docs/testing.md`.
//!
//! - [`exports`] replaces the few libc and libdrm functions through which ROCm reaches the kernel.
//! - [`driver`] is amdkfd: memory, events, queues.
//! - [`device`] is the command processor: one thread that serves every ring of this process.
//! - [`kernels`] stands in for GPU code, which is not executed.
//! - [`counters`] runs aqlprofile's command streams against counters that all processes of a machine share.
//!
//! The library is loaded into every child process, shells included, so nothing starts until a device is opened.
//! Whatever would fault or hang real hardware ends the process with a message.

/// Ends the process as a GPU fault would.
macro_rules! fault {
    ($($message:tt)*) => {{
        eprintln!("simgpu: {}", format_args!($($message)*));
        std::process::abort()
    }};
}

mod clock;
mod counters;
mod device;
mod driver;
mod exports;
mod host;
mod kernels;

/// A GPU's place among the machine's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Gpu(u32);

impl Gpu {
    fn index(self) -> usize {
        self.0 as usize
    }
}
