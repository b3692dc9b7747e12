//! Queues as real programs use them, including the ways that crash ROCr 7.2 under a naive tool.

use crate::expect::{self, Mode, in_every_mode, puppet_is_recorded};
use rcap_tests::{Bed, Model, Output, Table};
use std::collections::BTreeSet;

#[track_caller]
fn record_case(bed: &Bed, mode: Mode, case: &[&str]) -> (Output, Table) {
    let code_objects = bed.code_objects("hsa_kernels");
    let output = bed.record(mode.options(), "hsa_cases", [&*code_objects].into_iter().chain(case.iter().copied()));
    (output.prints("done\n"), expect::complete(bed, "run.rcap", mode))
}

fn check_case(case: &[&str], dispatches: usize) {
    in_every_mode(|bed, mode| assert_eq!(record_case(&bed, mode, case).1.len(), dispatches));
}

fn check_puppet(steps: &str, dispatches: usize) {
    in_every_mode(|bed, mode| assert_eq!(puppet_is_recorded(&bed, mode, steps).len(), dispatches));
}

fn distinct<'a>(table: &'a Table, column: &str) -> BTreeSet<&'a str> {
    table.rows().map(|row| row.text(column)).collect()
}

#[test]
fn a_wait_that_spins_ends_when_it_would_alone() {
    check_case(&["spinning"], 200);
}

#[test]
fn graphs_of_any_size_are_recorded() {
    check_puppet("graph:1:3 graph:255:2 graph:257:2 graph:3000:2 sync", 3 + 510 + 514 + 6000);
}

#[test]
fn batches_that_wrap_the_ring_are_recorded() {
    check_case(&["batches", "210"], 2100);
}

/// ROCr 7.2 overruns a buffer when it hands over more than 256 packets that wrap.
#[test]
fn batches_too_large_for_rocr_7_2_are_recorded() {
    check_case(&["batches", "700"], 2100);
}

#[test]
fn the_host_can_run_100_000_launches_ahead() {
    in_every_mode(|bed, mode| {
        // Counting each of them would only test the simulator's speed.
        let filter = ["--launches", "1-500,99501-100000"].into_iter().filter(|_| mode == Mode::Counting);
        bed.record(mode.options().into_iter().chain(filter), "puppet", ["run:1:500000000", "run:99999:10000", "sync"]);
        expect::complete(&bed, "run.rcap", Mode::Timing);
        if mode == Mode::Counting {
            let table = bed.table(["run.rcap", "--by", "all", "-m", "SQ_WAVES", "--agg", "sum"]);
            assert_eq!(table.rows().next().unwrap().int("SQ_WAVES"), (1..=1000).sum::<u64>());
        }
    });
}

#[test]
fn a_tiny_queue_is_recorded() {
    check_case(&["tiny_queue"], 1500);
}

#[test]
fn our_packets_do_not_block_a_thread_that_is_about_to_lift_a_barrier() {
    check_case(&["full_behind_barrier"], 62);
}

#[test]
fn launches_from_the_runtimes_handler_thread_are_recorded() {
    check_case(&["from_handler"], 40);
}

#[test]
fn a_signal_shared_by_overlapping_kernels_is_completed_once_for_each() {
    check_case(&["overlapping"], 4);
}

#[test]
fn timing_alone_leaves_overlapping_kernels_overlapping() {
    let bed = Bed::new();
    record_case(&bed, Mode::Timing, &["overlapping"]);
    let kernels = bed.truth().dispatches;
    assert!(kernels.iter().all(|kernel| kernel.start_ns < kernels[0].end_ns), "{kernels:?}");
}

#[test]
fn vendor_packets_pass_through() {
    check_case(&["vendor_packet"], 2);
}

#[test]
fn a_queue_destroyed_at_once_keeps_its_dispatches() {
    check_case(&["short_lived_queues"], 30);
}

#[test]
fn cooperative_launches_are_recorded() {
    check_puppet("run:2 cooperative run:2 stream:1 cooperative cooperative sync", 7);
}

#[test]
fn many_streams_share_a_few_queues() {
    in_every_mode(|bed, mode| {
        let table = puppet_is_recorded(&bed, mode, "spread:260:13 sync");
        let queues: BTreeSet<_> = bed.truth().dispatches.iter().map(|kernel| kernel.queue).collect();
        assert_eq!(distinct(&table, "queue").len(), queues.len());
    });
}

#[test]
fn many_threads_on_eight_gpus_are_recorded() {
    in_every_mode(|bed, mode| {
        let bed = bed.gpus([Model::Mi300x; 8]);
        let table = puppet_is_recorded(&bed, mode, "threads:24:40");
        assert_eq!((distinct(&table, "dispatch_id").len(), distinct(&table, "gpu").len()), (960, 8));
    });
}

#[test]
fn hidden_gpus_keep_their_numbers() {
    for (variable, visible, gpus) in
        [("ROCR_VISIBLE_DEVICES", "3,1", ["1", "3"]), ("HIP_VISIBLE_DEVICES", "2,3", ["2", "3"])]
    {
        in_every_mode(|bed, mode| {
            let bed = bed.gpus(Model::ALL).env(variable, visible);
            let table = puppet_is_recorded(&bed, mode, "run:3 sync gpu:1 run:4 sync");
            assert_eq!(distinct(&table, "gpu"), gpus.into());
        });
    }
}

#[test]
fn reloaded_code_gets_its_new_name() {
    in_every_mode(|bed, mode| {
        let (output, table) = record_case(&bed, mode, &["reload", &bed.code_objects("other_kernels")]);
        assert_eq!(table.rows().map(|row| row.text("kernel")).collect::<Vec<_>>(), ["empty", "blank"].repeat(3));
        let addresses: Vec<_> = output.values("address ").collect();
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no address was reused: {addresses:?}");

        // The program's first executable is destroyed unused, and the other six take turns.
        let capture = rcap_format::Capture::open(bed.path("run.rcap")).unwrap();
        let loads = capture.metadata().code_objects.values();
        for (row, address) in table.rows().zip(addresses) {
            let (address, time_ns) = (u64::from_str_radix(address, 16).unwrap(), row.int("start_ns"));
            let holding: Vec<_> = loads.clone().filter(|load| load.file_address(address, time_ns).is_some()).collect();
            let source = if row.text("kernel") == "empty" { "hsa_kernels" } else { "other_kernels" };
            assert!(matches!(holding[..], [load] if load.uri.as_ref().unwrap().contains(source)), "{holding:?}");
        }
        assert_eq!(loads.filter(|load| load.unload_ns.is_some()).count(), 7);
    });
}

#[test]
fn restarting_the_runtime_keeps_recording() {
    in_every_mode(|bed, mode| assert_eq!(distinct(&record_case(&bed, mode, &["restart"]).1, "dispatch_id").len(), 12));
}

#[test]
fn kernels_still_queued_at_exit_are_waited_for() {
    check_case(&["abandon"], 10);
    check_puppet("run:10:10000000", 10);
}

#[test]
fn launches_from_a_late_exit_handler_are_recorded() {
    check_case(&["launch_at_exit"], 4);
}

#[test]
fn signals_without_interrupts_and_copies_without_dma_work() {
    in_every_mode(|bed, mode| {
        let bed = bed.env("HSA_ENABLE_INTERRUPT", "0").env("HSA_ENABLE_SDMA", "0");
        bed.record(mode.options(), "plain_hsa", [&*bed.code_objects("hsa_kernels")]).prints("done\n");
        assert_eq!(expect::complete(&bed, "run.rcap", mode).len(), 3);
    });
}

#[test]
fn memory_of_every_kind_is_left_as_it_would_be() {
    in_every_mode(|bed, mode| {
        let bed = bed.machine(|machine| machine.vram_visible = false);
        bed.record(mode.options(), "memory_kinds", []).prints("done\n");
        expect::complete(&bed, "run.rcap", mode);
    });
}
