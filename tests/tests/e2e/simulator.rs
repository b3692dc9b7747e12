//! The simulator itself: it must punish what hardware would, or the other tests prove little.

use rcap_tests::{Bed, Fault, Model, Output, Place, Process, ProfilerLock, Rocm, identifier};
use std::os::unix::process::ExitStatusExt;

/// The waves of `naive_counting`'s kernel where they are 64 wide.
const WAVES: u64 = 10_000;

fn start_naive(bed: &Bed, case: &str) -> Process {
    Process::spawn(bed.command(bed.program("naive_counting")).args([&bed.code_objects("hsa_kernels"), case]), true)
}

fn naive(bed: &Bed, case: &str) -> Output {
    start_naive(bed, case).wait()
}

fn counts(output: Output) -> Vec<u64> {
    output.success().values("count ").map(|count| count.parse().unwrap()).collect()
}

#[test]
fn hip_runs_on_every_model_and_version() {
    for rocm in Rocm::ALL {
        let bed = Bed::new().rocm(rocm).gpus(Model::ALL);
        let output = bed.run(&bed.program("streams"), []).success();
        assert_eq!(output.values("gpu ").collect::<Vec<_>>(), Model::ALL.map(Model::product_name));
    }
}

#[test]
fn memory_of_every_kind_really_changes() {
    for rocm in Rocm::ALL {
        for visible in [true, false] {
            let bed = Bed::new().rocm(rocm).machine(|machine| machine.vram_visible = visible);
            assert_eq!(bed.run(&bed.program("memory_kinds"), []).success().values("ok ").count(), 7);
        }
    }
}

#[test]
fn rectangular_copies_move_their_box_and_nothing_else() {
    for model in Model::ALL {
        let bed = Bed::new().gpus([model]);
        bed.run(&bed.program("box_copies"), []).success().prints("done");
        let truth = bed.truth();
        let by_engine = truth.transfers.iter().filter(|transfer| transfer.to != Place::Code).count();
        let by_kernel = truth.kernel("copyBufferRect").len();
        assert!(by_engine >= 2 && by_kernel >= 2, "{by_engine} by DMA and {by_kernel} by kernel on {model:?}");
    }
}

#[test]
fn device_memory_is_shared_between_processes() {
    let bed = Bed::new().gpus([Model::Mi300x; 2]);
    bed.run(&bed.program("shared_memory"), []).success().prints("done");
    let increments = bed.truth().kernel("increment").iter().map(|kernel| (kernel.pid, kernel.gpu)).collect::<Vec<_>>();
    assert!(matches!(increments[..], [(owner, 0), (guest, 1)] if owner != guest), "{increments:?}");
}

#[test]
fn a_stand_in_applies_to_its_whole_name_only() {
    for (mangled, name) in [
        ("saxpy", "saxpy"),
        ("_Z5saxpyPfPKffj", "saxpy"),
        ("_ZL22rocblas_saxpy_2_kernelILi256EEvi", "rocblas_saxpy_2_kernel"),
        ("_ZN6shapesL5scaleIfEEvPT_S1_", "scale"),
        ("_Z23ncclDevKernel_Generic_224ncclDevKernelArgsStorageILm4096EE", "ncclDevKernel_Generic_2"),
    ] {
        assert_eq!(identifier(mangled), name);
    }
}

#[test]
fn counting_by_the_book_gives_the_waves() {
    for model in Model::ALL {
        let waves = WAVES * 64 / u64::from(model.chip().wave_size);
        assert_eq!(counts(naive(&Bed::new().gpus([model]), "right")), [waves], "{model:?}");
    }
}

#[test]
fn unmapped_and_non_executable_buffers_fault() {
    for (case, message) in [("unmapped", "cannot reach"), ("not_executable", "not executable")] {
        assert_eq!(naive(&Bed::new(), case).says(message).status.signal(), Some(libc::SIGABRT));
    }
}

#[test]
fn a_read_without_the_barrier_bit_latches_mid_kernel() {
    let count = counts(naive(&Bed::new(), "early_read"))[0];
    assert!(count < WAVES, "{count}");
}

#[test]
fn another_queue_pollutes_the_count_only_if_its_counting_is_enabled() {
    assert_eq!(counts(naive(&Bed::new(), "polluted")), [WAVES + 7]);
    assert_eq!(counts(naive(&Bed::new(), "not_enabled")), [WAVES]);
}

#[test]
fn kernels_without_the_barrier_bit_overlap() {
    let bed = Bed::new();
    bed.run(&bed.program("hsa_cases"), [&*bed.code_objects("hsa_kernels"), "overlapping"]).success();
    let kernels = bed.truth().dispatches;
    assert!(kernels.len() == 4 && kernels.is_sorted_by_key(|kernel| std::cmp::Reverse(kernel.end_ns)), "{kernels:?}");
}

#[test]
fn processes_share_the_counters() {
    let bed = Bed::new();
    let mut watcher = start_naive(&bed, "watch");
    watcher.line("watching");
    assert_eq!(counts(naive(&bed, "right")), [WAVES]);
    assert_eq!(counts(watcher.wait()), [2 * WAVES]);
}

#[test]
fn the_profiler_lock_is_exclusive_and_enables_other_processes_queues() {
    let bed = Bed::new();
    let mut holder = start_naive(&bed, "lock");
    holder.line("watching");
    naive(&bed, "lock").prints(&format!("lock {} {}", libc::EBUSY, libc::EINVAL));
    bed.run(&bed.program("launches"), ["3"]).success();
    assert_eq!(counts(holder.wait().prints("lock 0 ")), [2 * WAVES + 1 + 2 + 3]);
}

#[test]
fn each_driver_knows_its_own_encoding_of_the_lock() {
    let with = |kind| Bed::new().machine(|machine| machine.profiler_lock = kind);
    for (bed, [first, second]) in [
        (with(ProfilerLock::Mainline), [libc::ENOTTY, 0]),
        // Linux's form puts the GPU's id where this driver wants zero.
        (with(ProfilerLock::Padded), [libc::ENOTTY, libc::EINVAL]),
        (with(ProfilerLock::Absent), [libc::EINVAL, libc::EINVAL]),
        (Bed::new().fault(Fault::LockDenied), [libc::EPERM, libc::EINVAL]),
    ] {
        naive(&bed, "lock").success().prints(&format!("lock {first} {second}\n"));
    }
}

#[test]
fn rdna_counters_wrap_at_32_bits() {
    let bed = Bed::new().gpus([Model::Rx7900xtx]);
    let read = counts(naive(&bed, "wrap"))[0];
    let total = bed.truth().reads[0].counters[0].total;
    assert!(total > read && (total - read).is_multiple_of(1 << 32), "read {read} of {total}");
}

#[test]
fn faults_change_the_counts() {
    for (model, fault, expected) in [
        (Model::Mi210, Fault::DeadCounters, [0; 6]),
        (Model::Mi210, Fault::LostWaves, [WAVES / 2; 6]),
        (Model::Mi210, Fault::AutoPowerLevel, [WAVES; 6]),
        (Model::Rx9070xt, Fault::AutoPowerLevel, [0; 6]),
        (Model::Mi300x, Fault::ForeignReset, [WAVES, WAVES, WAVES, WAVES, 0, 0]),
    ] {
        assert_eq!(counts(naive(&Bed::new().gpus([model]).fault(fault), "repeat")), expected, "{fault:?}");
    }
}

#[test]
fn the_gpu_clock_is_not_the_host_clock() {
    let bed = Bed::new();
    let offsets = [(); 2].map(|()| {
        let ticks: u64 = naive(&bed, "right").success().values("ticks ").next().unwrap().parse().unwrap();
        ticks * 10 - bed.truth().dispatches.last().unwrap().start_ns
    });
    assert!(offsets[0] > 3_600_000_000_000, "no offset: {offsets:?}");
    assert!(offsets[1] > offsets[0] + 20, "no drift: {offsets:?}");
}

#[test]
fn a_barrier_that_waits_for_a_negative_signal_faults() {
    let bed = Bed::new();
    let output = bed.run(&bed.program("hsa_cases"), [&*bed.code_objects("hsa_kernels"), "negative_dependency"]);
    assert_eq!(output.says("negative signal").status.signal(), Some(libc::SIGABRT));
}
