//! `--replay kernel`: each dispatch runs once per pass, and the program cannot tell.

use crate::replay::TWO_PASSES;
use rcap_format::{Capture, Values};
use rcap_tests::{Bed, Model, Output};
use std::collections::BTreeMap;

const OPTIONS: [&str; 4] = ["--replay", "kernel", "-m", TWO_PASSES];

fn digests(output: &Output) -> Vec<&str> {
    output.values("digest").collect()
}

/// The number after `word` in the report of the bytes that were moved.
fn traffic(output: &Output, word: &str) -> u64 {
    let line = output.stderr.lines().find(|line| line.contains("kernel replay saved")).expect("a report");
    line.split_once(word).unwrap().1.split([' ', ',']).find_map(|number| number.parse().ok()).unwrap()
}

#[test]
fn memory_ends_as_it_would_alone_and_a_repeated_counter_agrees_with_itself() {
    for gpu in [Model::Mi300x, Model::Rx7900xtx] {
        // Where the host cannot address video memory, touching it would be a segfault.
        let bed = Bed::new().gpus([gpu]).machine(|machine| machine.vram_visible = gpu == Model::Mi300x);
        let alone = bed.run(&bed.program("replayed"), ["effects"]).success();
        bed.clear_truth();
        std::fs::write(
            bed.path("passes.txt"),
            "pmc: SQ_WAVES\npmc: SQ_WAVES GRBM_COUNT\npmc: SQ_WAVES SQ_INSTS_VALU\n",
        )
        .unwrap();
        let options = ["--replay", "kernel", "-i", "passes.txt", "--exclude-kernel", "rocclr"];
        let replayed = bed.record(options, "replayed", ["effects"]);
        assert_eq!(digests(&replayed), digests(&alone));
        assert_eq!(digests(&alone).len(), 5);
        for kernel in ["increment", "bump_module_total", "follow_chain"] {
            assert_eq!(bed.truth().kernel(kernel).len(), 2 * 3, "{kernel} on {gpu:?}: {}", replayed.stderr);
            assert_eq!(bed.table(["run.rcap"]).kernel(kernel).len(), 2);
        }

        let capture = Capture::open(bed.path("run.rcap")).unwrap();
        let mut waves = BTreeMap::<_, Vec<u64>>::new();
        for chunk in capture.dispatch_chunks().iter().filter(|chunk| chunk.source().layout.is_some()) {
            let mut counters = capture.counters(chunk);
            let index = counters.counters().iter().position(|counter| counter.name == "SQ_WAVES").unwrap();
            let Values::Counts(totals) = counters.totals(index).unwrap() else { panic!("counts are integers") };
            capture
                .dispatches(chunk)
                .unwrap()
                .rows
                .iter()
                .zip(totals)
                .for_each(|(row, total)| waves.entry(row.id).or_default().push(total));
        }
        assert!(
            waves.len() == 6 && waves.values().all(|passes| passes[0] > 0 && passes[..] == [passes[0]; 3]),
            "{waves:?}"
        );
        assert!(capture.metadata().notes.iter().any(|note| note.text.contains("warm caches")));
    }
}

#[test]
fn only_what_changed_is_put_back() {
    let bed = Bed::new();
    let alone = bed.run(&bed.program("replayed"), ["sparse"]).success();
    let replayed = bed.record(OPTIONS.into_iter().chain(["--kernel", "increment"]), "replayed", ["sparse"]);
    println!("{}", replayed.stderr);
    assert_eq!(digests(&replayed), digests(&alone));
    assert!(traffic(&replayed, "bytes (") >= 1 << 30 && traffic(&replayed, "compared") >= 1 << 30);
    assert!((1 << 20..8 << 20).contains(&traffic(&replayed, "restored")));
}

#[test]
fn every_kind_of_memory_is_put_back_or_its_kernel_runs_once_and_says_why() {
    let bed = Bed::new();
    bed.record(OPTIONS, "memory_kinds", []).prints("done").says("host memory changed");
    let table = bed.table(["run.rcap", "-m", TWO_PASSES]);
    let whole = |row: &rcap_tests::Row| TWO_PASSES.split(',').all(|name| !row.is_null(name));
    let increments = table.kernel("increment");
    // Two launches each on device, pinned, managed, registered and pool memory.
    assert!(
        increments.iter().map(whole).eq([true, true, false, false, false, false, false, false, true, true]),
        "{table:?}"
    );
    assert!(increments.iter().all(|row| whole(row) == row.is_null("reason")));

    bed.record(OPTIONS.into_iter().chain(["--restore-host-memory"]), "memory_kinds", []).prints("done");
    assert!(bed.table(["run.rcap", "-m", TWO_PASSES]).kernel("increment").iter().all(whole));
}

#[test]
fn threads_that_allocate_copy_and_free_during_replays_get_their_own_results() {
    let output = Bed::new().gpus([Model::Mi300x; 2]).record(OPTIONS, "replayed", ["threads"]).prints("done");
    assert!(traffic(&output, "restored") > 0);
}

#[test]
fn a_kernel_that_waits_for_the_host_runs_once() {
    let bed = Bed::new();
    let options = OPTIONS.into_iter().chain(["--hold-timeout", "300ms", "--kernel", "wait_for_flag"]);
    bed.record(options, "puppet", ["gate", "open", "sync"]).prints("done").says("not run again");
    assert_eq!(bed.truth().kernel("wait_for_flag").len(), 1);
}

#[test]
fn the_programs_own_events_time_one_execution() {
    let output = Bed::new().record(OPTIONS, "streams", []).prints("done");
    let attached: f64 = output.values("attached_ms").next().unwrap().trim().parse().unwrap();
    assert!((attached - 2.0).abs() < 0.02, "{attached}");
}
