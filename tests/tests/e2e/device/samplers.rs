//! Who samples a GPU: locks, several processes, `rcap sample`, and programs that end in awkward ways.

use super::{for_each, metadata, samples, total, waves_launched};
use crate::expect::{self, Mode};
use rcap_tests::{Bed, Fault, Model, Process, ProfilerLock, wait_until};
use std::collections::BTreeSet;

const WAVES: [&str; 4] = ["--sample", "5ms", "-m", "SQ_WAVES"];

fn sampled_waves(bed: &Bed, input: &str) -> u64 {
    total(&samples(bed, input, "SQ_WAVES"), "SQ_WAVES")
}

/// `rcap sample`, once it is counting.
fn watcher(bed: &Bed) -> Process {
    let arguments = ["sample", "-m", "SQ_WAVES", "--period", "5ms", "-o", "watch.rcap"];
    let process = Process::spawn(bed.command(bed.tool("rcap")).args(arguments), false);
    wait_until("the counters are read", || !bed.truth().reads.is_empty());
    process
}

#[test]
fn the_drivers_lock_is_tried_in_every_encoding_and_a_refusal_is_explained() {
    let cases = [
        (ProfilerLock::OutOfTree, None, "held", ""),
        (ProfilerLock::Mainline, None, "held", ""),
        (ProfilerLock::Padded, None, "held", ""),
        (ProfilerLock::Absent, None, "not held: this driver has none", "see only programs that run under"),
        (ProfilerLock::Mainline, Some(Fault::LockBusy), "not held: another profiler has it (EBUSY)", "stop it"),
        (
            ProfilerLock::OutOfTree,
            Some(Fault::LockDenied),
            "not held: it needs the capability CAP_PERFMON (EPERM)",
            "as root",
        ),
    ];
    for_each(&cases, |(lock, fault, state, advice)| {
        let bed = Bed::new().machine(|machine| (machine.profiler_lock, machine.faults) = (lock, Vec::from_iter(fault)));
        let output = bed.record(WAVES, "launches", []).says(advice);
        assert_eq!(output.stderr.contains("profiler lock"), state != "held", "{output}");
        assert_eq!(metadata(&bed).agents.values().last().unwrap().attributes["profiler_lock"], state);
        assert_eq!(sampled_waves(&bed, "run.rcap"), waves_launched(&bed));
    });
}

#[test]
fn rcap_sample_counts_other_programs_on_every_gpu_until_interrupted() {
    for_each(&[ProfilerLock::OutOfTree, ProfilerLock::Mainline, ProfilerLock::Padded], |lock| {
        let bed = Bed::new().gpus([Model::Mi300x, Model::Rx9070xt]).machine(|machine| machine.profiler_lock = lock);
        let mut watcher = watcher(&bed);
        bed.run(&bed.program("launches"), ["7"]).success();
        watcher.signal_group(libc::SIGINT);
        watcher.wait().success().says("device-wide samples");
        let (table, truth) = (samples(&bed, "watch.rcap", "SQ_WAVES"), bed.truth().dispatches);
        for gpu in 0..2 {
            let rows: Vec<_> = table.rows().filter(|row| row.int("gpu") == gpu).collect();
            let launched =
                truth.iter().filter(|dispatch| u64::from(dispatch.gpu) == gpu).map(|dispatch| dispatch.waves);
            assert_eq!(rows.iter().map(|row| row.int("SQ_WAVES")).sum::<u64>(), launched.sum::<u64>());
            assert_eq!(rows.last().unwrap().text("tag"), "end");
        }
    });
}

#[test]
fn rcap_sample_ends_after_its_duration_and_fails_where_it_cannot_sample() {
    let bed = Bed::new().gpus([Model::Mi210; 2]);
    bed.rcap(["sample", "--duration", "300ms", "--gpu", "1", "-o", "run.rcap"]).success();
    let table = samples(&bed, "run.rcap", "GRBM_COUNT");
    assert!(table.rows().all(|row| row.int("gpu") == 1) && total(&table, "duration_ns") >= 300_000_000, "{table:?}");
    assert_eq!(metadata(&bed).run.unwrap().command[1], "sample");

    bed.clear_truth();
    let _first = watcher(&bed);
    bed.rcap(["sample", "--duration", "100ms"]).code(125).says("another rcap was sampling these GPUs");
    Bed::new().fault(Fault::NoDriver).rcap(["sample"]).code(125).says("no AMD GPU");
    Bed::new().fault(Fault::NoDeviceAccess).rcap(["sample"]).code(125).says("cannot open /dev/kfd");
}

#[test]
fn one_process_samples_for_all_and_another_takes_over_when_it_dies() {
    let bed = Bed::new().machine(|machine| machine.profiler_lock = ProfilerLock::Absent);
    let script = r#""$0" sync say:first sleep:600000 & read go; "$0" run:3 sync say:second wait run:4 sync; wait"#;
    let mut command = bed.command(bed.tool("rcap"));
    command.args(["run", "-o", "run.rcap"]).args(WAVES).args(["sh", "-c", script, &bed.program("puppet")]);
    let mut run = Process::spawn(&mut command, true);
    let first: u32 = run.line("first ").parse().unwrap();
    run.send(b"\n");
    let second: u32 = run.line("second ").parse().unwrap();
    // A read reaches the recorder before the next is made.
    let reads_so_far = bed.truth().reads.len();
    wait_until("the second's waves are handed over", || bed.truth().reads.len() >= reads_so_far + 3);
    assert_eq!(bed.truth().reads.iter().map(|read| read.pid).collect::<BTreeSet<_>>(), [first].into());
    run.signal(first, libc::SIGKILL);
    wait_until("the second samples", || bed.truth().reads.iter().any(|read| read.pid == second));
    run.send(b"\n");
    run.wait().success();
    let table = samples(&bed, "run.rcap", "SQ_WAVES");
    assert_eq!(total(&table, "SQ_WAVES"), waves_launched(&bed));
    assert!((0..).zip(table.rows()).all(|(id, row)| row.int("sample_id") == id), "{table:?}");
}

#[test]
fn a_rank_samples_only_the_gpus_that_it_uses() {
    let bed = Bed::new().gpus([Model::Mi210; 2]).env("OMPI_COMM_WORLD_RANK", "1").env("OMPI_COMM_WORLD_SIZE", "2");
    bed.record(WAVES, "puppet", ["gpu:1", "run:5", "sync"]);
    assert_eq!(sampled_waves(&bed, "run-rank1.rcap"), waves_launched(&bed));
    assert!(bed.truth().reads.iter().all(|read| read.gpu == 1));
}

#[test]
fn a_sampler_makes_way_for_counting_per_dispatch() {
    let bed = Bed::new();
    let mut watcher = watcher(&bed);
    bed.record(Mode::Counting.options(), "launches", ["20"]);
    expect::complete(&bed, "run.rcap", Mode::Counting);
    let reads_so_far = bed.truth().reads.len();
    wait_until("sampling goes on", || bed.truth().reads.len() > reads_so_far + 1);
    watcher.signal(watcher.pid(), libc::SIGTERM);
    watcher.wait().success().says("another rcap was counting per dispatch");
    let table = samples(&bed, "watch.rcap", "SQ_WAVES");
    assert!(table.rows().all(|row| row.text("status") == "ok") && table.rows().any(|row| row.text("tag") == "pause"));
}

#[test]
fn forks_and_restarts_of_the_runtime_lose_no_wave() {
    for_each(&["restart", "fork_and_exit", "short_lived_queues"], |case| {
        let bed = Bed::new().machine(|machine| machine.profiler_lock = ProfilerLock::Absent);
        bed.record(WAVES, "hsa_cases", [&*bed.code_objects("hsa_kernels"), case]).prints("done\n");
        assert_eq!(sampled_waves(&bed, "run.rcap"), waves_launched(&bed), "{case}");
    });
}

#[test]
fn a_kernel_that_never_ends_does_not_hold_up_the_last_sample() {
    let bed = Bed::new().fault(Fault::HungKernels);
    bed.record(WAVES, "hsa_cases", [&*bed.code_objects("hsa_kernels"), "abandon"]).says("unfinished");
    assert_eq!(samples(&bed, "run.rcap", "SQ_WAVES").rows().last().unwrap().text("tag"), "end");
}

#[test]
fn the_program_ends_as_it_would_alone_and_its_samples_are_kept() {
    for_each(
        &[("run:1:300000000 exit:3", 3), ("_exit:4", 4), ("raise:9", 137), ("exec exit:5", 5)],
        |(ending, status)| {
            let bed = Bed::new();
            let steps = "run:5 sync say:ready wait".split(' ').chain(ending.split(' '));
            let mut run = Process::spawn(&mut bed.record_command(WAVES, "puppet", steps), true);
            run.line("ready");
            let (reads_so_far, waves) = (bed.truth().reads.len(), waves_launched(&bed));
            wait_until("the waves are handed over", || bed.truth().reads.len() >= reads_so_far + 3);
            run.send(b"\n");
            run.wait().code(status);
            assert!(sampled_waves(&bed, "run.rcap") >= waves, "{ending}");
        },
    );
}
