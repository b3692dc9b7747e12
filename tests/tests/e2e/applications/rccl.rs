//! RCCL on two GPUs. Its kernels wait for each other, so a profiler that holds one back in the wrong way hangs the job.

use super::{Job, compare};
use rcap_tests::{Application, Bed, Model};
use std::collections::BTreeSet;

/// Ten all-reduces and ten broadcasts.
const COLLECTIVES: usize = 20;
const ONE_PROCESS: Job = Job::new(Application::Rccl, &[Model::Mi300x; 2], "");

/// No collective ended before its peer had begun, and so the punctual rank waited for the late one.
fn ranks_met(bed: &Bed, processes: usize) {
    let mut collectives = bed.truth().dispatches;
    collectives.retain(compare::is_collective);
    assert_eq!(collectives.iter().map(|kernel| kernel.pid).collect::<BTreeSet<_>>().len(), processes);
    let (punctual, late): (Vec<_>, Vec<_>) = collectives.iter().partition(|kernel| kernel.gpu == 0);
    assert_eq!([punctual.len(), late.len()], [COLLECTIVES; 2]);
    for (first, second) in punctual.into_iter().zip(late) {
        assert!(first.end_ns >= second.start_ns && second.end_ns >= first.start_ns, "{first:?}\nmissed\n{second:?}");
    }
}

#[test]
fn ranks_in_one_process_are_recorded() {
    // RCCL then asks rocm-smi about the GPUs, and not only the driver's topology.
    let launcher = &["env", "RCCL_USE_ROCM_SMI_LIB=1", "NCCL_DEBUG=INFO"];
    Job { launcher, ..ONE_PROCESS }.is_recorded(|bed, output| {
        assert!(!output.stdout.contains("alternative rsmi"), "rocm-smi did not start: {output}");
        ranks_met(bed, 1);
    });
}

#[test]
fn ranks_in_two_processes_are_recorded() {
    let both = r#"RANK=1 "$@" & RANK=0 "$@" && wait $!"#;
    let launcher = &["env", "WORLD_SIZE=2", "NCCL_DEBUG=INFO", "sh", "-c", both, "sh"];
    Job { launcher, ..ONE_PROCESS }.is_recorded(|bed, output| {
        assert!(output.stdout.contains("via P2P/IPC"), "the ranks shared no device memory: {output}");
        ranks_met(bed, 2);
        assert!(bed.table(["run.rcap"]).rows().all(|row| row.int("rank") == row.int("gpu")));
    });
}
