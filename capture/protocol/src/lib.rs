//! What the capture library and the recorder share: the [`Plan`] that goes in, and the [`ring`] of [`record`]s that
//! comes out. Both ends are built together, so none of it is versioned and none of it is a stable interface.

pub mod handover;
mod plan;
pub mod record;
pub mod ring;

pub use plan::{CounterPlan, Filter, GpuPlan, PLAN_VARIABLE, PassPlan, Plan, Turns};

/// Nanoseconds on the boot-time clock, which is also the HSA runtime's.
pub fn boot_ns() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The variables that launchers of parallel jobs set to a process's rank and to the number of ranks, innermost
/// launcher first: torchrun or mpirun may run within a Slurm step.
pub const RANK_VARIABLES: [(&str, &str); 5] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// This process's rank in a parallel job, and the number of ranks if that is known.
pub fn rank() -> Option<(u32, Option<u32>)> {
    let number = |name| std::env::var(name).ok()?.trim().parse().ok();
    RANK_VARIABLES.iter().find_map(|&(rank, size)| Some((number(rank)?, number(size))))
}
