//! What ROCm 10 and its HIP do differently, on ROCr 7.2 with that release's API table.

use crate::expect::{self, Mode, puppet_is_recorded};
use crate::replay::TWO_PASSES;
use rcap_tests::{Bed, Dispatch, Output, ProfilerLock};

const MODES: [Mode; 2] = [Mode::Timing, Mode::Counting];
const REPLAY: [&str; 4] = ["--replay", "kernel", "-m", TWO_PASSES];

fn rocm10() -> Bed {
    Bed::new().shaped_as_rocm10()
}

#[track_caller]
fn record<'a>(bed: &Bed, options: impl IntoIterator<Item = &'a str>, case: &[&str]) -> Output {
    let (code_objects, options) = (bed.code_objects("hsa_kernels"), Vec::from_iter(options));
    bed.record(options, "rocm10_cases", [&*code_objects].into_iter().chain(case.iter().copied())).prints("done\n")
}

#[track_caller]
fn run_alone(bed: &Bed, case: &str) -> Output {
    let output = bed.run(&bed.program("rocm10_cases"), [&*bed.code_objects("hsa_kernels"), case]).success();
    bed.clear_truth();
    output
}

#[test]
fn hip_is_recorded_whole() {
    for mode in MODES {
        let table = puppet_is_recorded(&rocm10(), mode, "run:20 graph:10:2 cooperative spread:8:4 sync");
        assert_eq!(table.len(), 49);
    }
}

#[test]
fn queues_of_every_kind_are_recorded_and_keep_their_masks_and_priorities() {
    for mode in MODES {
        let bed = rocm10();
        let recorded = record(&bed, mode.options(), &["queues"]);
        assert_eq!(expect::complete(&bed, "run.rcap", mode).len(), 5);
        assert_eq!(recorded.values("type ").collect::<Vec<_>>(), ["0", "2", "2", "0", "0"]);
        // What the driver was told of the queue on which each kernel ran.
        let truth = bed.truth();
        let settings = |kernel: &Dispatch| {
            let of_queue = || truth.queue_settings.iter().filter(|setting| setting.queue == kernel.queue);
            let is_urgent = of_queue().any(|setting| setting.priority > Some(7));
            (of_queue().find_map(|setting| setting.cu_mask.clone()), is_urgent)
        };
        let expected = [(None, false), (None, false), (None, false), (Some(vec![0xff0f, 0xf0]), false), (None, true)];
        assert_eq!(truth.dispatches.iter().map(settings).collect::<Vec<_>>(), expected);
        assert!(!recorded.stderr.contains("rcap: warning"), "{recorded}");
        // Our ring is in system memory, and the descriptor must say so.
        recorded.prints("flags 0");
    }
}

#[test]
fn sampling_counts_the_waves_of_the_new_queues() {
    // Without the driver's lock, only a packet of ours on each queue makes its waves count.
    let bed = rocm10().machine(|machine| machine.profiler_lock = ProfilerLock::Absent);
    bed.record(["--sample", "10ms", "-m", "SQ_WAVES"], "puppet", ["run:20", "sync"]);
    let table = bed.table(["run.rcap", "--by", "sample", "-m", "SQ_WAVES"]);
    assert_eq!(table.rows().map(|row| row.int("SQ_WAVES")).sum::<u64>(), (1..=20).sum::<u64>(), "{table:?}");
}

#[test]
fn a_queue_made_by_an_unknown_call_is_reported_with_the_runtimes_version() {
    let bed = rocm10().env("ROCM10_SUCCESSOR", "1");
    let output = bed.record(Mode::Timing.options(), "puppet", ["run:3", "sync"]);
    assert!(!output.stderr.contains("made no dispatches"), "{output}");
    output.says("a queue that rcap did not see the HSA runtime 1.").says("libhsa-runtime64");
    bed.ranalyze(["info", "run.rcap"]).prints("kernels are missing");
}

#[test]
fn work_on_one_unknown_queue_among_known_ones_is_reported() {
    let bed = rocm10();
    record(&bed, Mode::Timing.options(), &["counted_queue"]).says("kernels are missing");
    assert_eq!((bed.table(["run.rcap"]).len(), bed.truth().dispatches.len()), (1, 2));
}

#[test]
fn an_empty_capture_is_blamed_on_a_longer_table_only_if_the_table_is_longer() {
    let longer = record(&rocm10().env("ROCM10_SUCCESSOR", "1"), Mode::Timing.options(), &["ask_tools"]);
    longer.says("the API table of the HSA runtime 1.").says("has 3 functions that rcap does not know");
    record(&rocm10(), Mode::Timing.options(), &["ask_tools"]).says("started the GPU runtime but made no dispatches");
}

#[test]
fn the_runtime_is_told_that_we_may_complete_signals_from_the_host() {
    let bed = rocm10();
    run_alone(&bed, "ask_tools").prints("host completes signals 0");
    record(&bed, Mode::Timing.options(), &["ask_tools"]).prints("host completes signals 1");
}

#[test]
fn a_program_that_asks_for_the_hardware_doorbell_does_not_hang() {
    let bed = Bed::new();
    run_alone(&bed, "direct_doorbell").prints("direct 1");
    record(&bed, Mode::Timing.options(), &["direct_doorbell"]).prints("direct 0");
    expect::complete(&bed, "run.rcap", Mode::Timing);
}

#[test]
fn a_first_packet_without_the_barrier_bit_leaves_later_signals_to_the_gpu() {
    // In the second run the GPU counts, but none of these kernels.
    for options in [&Mode::Timing.options()[..], &["-m", "SQ_WAVES", "--kernel", "other"]] {
        let bed = Bed::new();
        record(&bed, options.iter().copied(), &["first_without_barrier"]).prints("completed by the host 0\n");
        assert_eq!(expect::complete(&bed, "run.rcap", Mode::Timing).len(), 22);
    }
}

#[test]
fn extended_dispatches_are_recorded_and_wait_for_their_dependency_ahead_of_our_gates() {
    for mode in MODES {
        let bed = Bed::new();
        record(&bed, mode.options(), &["extended_dispatches"]);
        expect::complete(&bed, "run.rcap", mode);
        let [clustered, dependent] = &bed.truth().dispatches[..] else { panic!("two kernels ran") };
        assert!(clustered.grid == [5 * 2 * 64, 3 * 4 * 2, 2] && clustered.end_ns <= dependent.start_ns);
    }
    // The dependent kernel is uncounted here, so it must not hold the shared gate's side either.
    let bed = Bed::new();
    record(&bed, ["-m", "SQ_WAVES", "--launches", "2"], &["extended_dispatches"]).says("1 counted");
    let bed = Bed::new();
    record(&bed, REPLAY, &["extended_dispatches"]).says("2 counted");
    assert_eq!(bed.truth().kernel("spin_for").len(), 4);
}

#[test]
fn kernel_replay_undoes_no_batch_copy_and_no_read_from_a_file() {
    for call in ["batch", "file"] {
        let options = REPLAY.into_iter().chain(["--hold-timeout", "60s"]);
        record(&rocm10(), options, &["writes_beside_kernels", call]).says("repeated pass");
    }
}

#[test]
fn the_new_ways_of_sharing_memory_rule_replay_out() {
    for table_offset in ["688", "696", "736"] {
        let bed = rocm10();
        record(&bed, REPLAY, &["sharing", table_offset]).says("shares GPU memory with another process");
        assert_eq!(bed.truth().kernel("spin_for").len(), 2 + 1, "only the first kernel is repeated");
    }
}
