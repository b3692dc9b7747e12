//! Which job a rank belongs to. Ranks cannot ask each other, so each derives the run's id from what they have in common.

use rcap_protocol::{Launcher, Rank};

use crate::{host, processes};

/// What schedulers call a job, the most telling first.
const JOB_IDS: [&str; 7] =
    ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "COBALT_JOBID", "OAR_JOB_ID", "JOB_ID"];

/// What tells apart jobs of the same id.
const JOB_DETAILS: [&str; 4] = ["SLURM_CLUSTER_NAME", "SLURM_RESTART_COUNT", "LSB_JOBINDEX", "SGE_TASK_ID"];

/// What tells apart the launches within one job. Each node's torchrun may be a Slurm step of its own.
const TORCHRUN_IDS: [&str; 4] = ["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"];
const MPI_IDS: [&str; 8] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_orte_precondition_transports",
    "OMPI_MCA_ess_base_jobid",
    "PMI_JOBID",
    "PMI_KVSNAME",
    "PALS_APID",
    "ALPS_APP_ID",
    "SLURM_STEP_ID",
];

/// How many of the job's ranks were started by this rank's launching process.
const LOCAL_COUNTS: [&str; 3] = ["LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"];

/// Parts of the command lines of processes that start all of a host's ranks themselves.
const LAUNCHING_PROGRAMS: [&str; 8] =
    ["torchrun", "torch.distributed", "accelerate", "deepspeed", "pmi_proxy", "mpiexec", "mpirun", "prterun"];

/// The scheduler's or launcher's name for this job.
pub fn name() -> Option<String> {
    JOB_IDS.iter().chain(&["TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"]).find_map(|name| std::env::var(name).ok())
}

/// What a capture says of the run that it belongs to.
pub struct Identity {
    pub run_id: String,
    /// See [`Run::launcher`](rcap_format::Run::launcher).
    pub launcher: Option<String>,
}

impl Identity {
    pub fn new(rank: Option<Rank>, chosen_id: Option<String>) -> Self {
        let Some(rank) = rank.filter(Rank::is_one_of_several) else {
            return Self { run_id: chosen_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()), launcher: None };
        };
        let process = launching_process();
        let launcher =
            process.map(|pid| digest(&format!("{} {pid} {:?}", host::boot_id(), processes::start_time(pid))));
        let of_launch: &[&str] = match rank.launcher {
            Launcher::Torchrun => &TORCHRUN_IDS,
            Launcher::Mpi => &MPI_IDS,
            Launcher::Slurm => &["SLURM_STEP_ID"],
        };
        let values: Vec<_> = of_launch.iter().chain(&JOB_IDS).chain(&JOB_DETAILS).map(std::env::var_os).collect();
        let shared_launcher = launcher.as_ref().filter(|_| process.is_some_and(|pid| starts_all_ranks(pid, rank)));
        let derived_id = || digest(&format!("{values:?} {:?} {shared_launcher:?}", rank.count));
        Self { run_id: chosen_id.unwrap_or_else(derived_id), launcher }
    }
}

/// The nearest ancestor that is not itself this rank, as a wrapping script is.
fn launching_process() -> Option<u32> {
    let names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];
    let own: Vec<_> = names.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?))).collect();
    let is_this_rank = |pid| processes::environment(pid).is_some_and(|all| own.iter().all(|one| all.contains(one)));
    processes::lineage(std::process::id()).skip(1).find(|&pid| !is_this_rank(pid))
}

/// Only then is the process certain to be the same for every rank.
fn starts_all_ranks(pid: u32, rank: Rank) -> bool {
    let local_count = LOCAL_COUNTS.iter().find_map(|name| std::env::var(name).ok()?.trim().parse::<u32>().ok());
    let arguments = processes::arguments(pid).unwrap_or_default();
    // The program may be an interpreter's script or module. A shell's command line can name anything.
    let mut programs = arguments.iter().take(4).take_while(|argument| *argument != "-c");
    let is_launcher = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or(path);
        LAUNCHING_PROGRAMS.iter().any(|part| name.contains(part))
    };
    local_count.is_some() && local_count == rank.count && programs.any(is_launcher)
}

fn digest(text: &str) -> String {
    let hash = xxhash_rust::xxh3::xxh3_128(text.as_bytes());
    uuid::Builder::from_custom_bytes(hash.to_le_bytes()).into_uuid().to_string()
}
