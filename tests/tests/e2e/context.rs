//! Ranges, marks, threads, and the choice of what is counted and recorded.

use crate::expect::{self, Mode, workgroups};
use rcap_format::{Capture, EventKind};
use rcap_tests::{Bed, Model, Process, Table};
use std::time::Duration;

const INNER: &str = "step/solve, \"π\"";

/// The workgroups of the launches that were counted, rightly.
#[track_caller]
fn counted(table: &Table) -> Vec<u32> {
    let rows = table.rows().filter(|row| !row.is_null("SQ_WAVES"));
    rows.inspect(|&row| assert_eq!(row.int("SQ_WAVES"), u64::from(workgroups(row)))).map(workgroups).collect()
}

fn capture(bed: &Bed) -> Capture {
    Capture::open(bed.path("run.rcap")).unwrap()
}

#[test]
fn each_dispatch_belongs_to_the_innermost_range_of_its_thread() {
    let bed = Bed::new();
    let alone = bed.run(&bed.program("ranges"), []).success();
    let profiled = bed.record(Mode::Counting.options(), "ranges", []).prints("unmatched 1\n");
    assert!(profiled.values("depths ").eq(alone.values("depths ")), "{alone}\n{profiled}");

    let table = bed.table(["run.rcap", "--by", "range", "-m", "SQ_WAVES", "--agg", "sum"]);
    for (range, calls, dispatches, waves) in [("step", 2, 4, 12), (INNER, 2, 2, 6), ("worker", 2, 2, 12)] {
        let row =
            table.rows().find(|row| row.text("range") == range).unwrap_or_else(|| panic!("no {range}: {table:?}"));
        assert_eq!(
            [row.int("calls"), row.int("dispatches"), row.int("SQ_WAVES")],
            [calls, dispatches, waves],
            "{row:?}"
        );
        assert!(expect::within_one_percent(row.float("total_duration_ns"), dispatches as f64 * 1e5), "{row:?}");
        assert!(row.int("wall_ns") > 0, "{row:?}");
    }
}

#[test]
fn marks_and_ranges_that_cross_threads_or_never_close_are_kept() {
    let bed = Bed::new();
    bed.record(Mode::Timing.options(), "ranges", []);
    let capture = capture(&bed);
    let facts = capture.metadata();
    let events: Vec<_> =
        capture.chunks::<rcap_format::Event>().iter().flat_map(|chunk| capture.read(chunk).unwrap()).collect();
    let named = |name: &str| {
        let matching = events.iter().filter(|event| match event.kind {
            EventKind::Mark(text) => facts.texts[&text] == name,
            EventKind::Range(range) => facts.ranges[&range].name == name,
            _ => false,
        });
        matching.map(|event| event.unfinished).collect::<Vec<_>>()
    };
    assert_eq!([named("halfway"), named("request"), named("never closed")], [vec![false; 2], vec![false], vec![true]]);
}

/// As Python bindings do it: by a private handle.
#[test]
fn ranges_from_a_library_that_was_opened_by_hand_are_recorded() {
    const SCRIPT: &str = r#"
import ctypes, sys
roctx, kernels = ctypes.CDLL("libroctx64.so.4"), ctypes.CDLL(sys.argv[1])
kernels.run_kernels(1)
for name, count in (b"first", 2), (b"second", 3):
    roctx.roctxRangePushA(name)
    kernels.run_kernels(count)
    roctx.roctxRangePop()
kernels.run_kernels(1)
"#;
    let bed = Bed::new();
    bed.rcap(["run", "-o", "run.rcap", "python3", "-c", SCRIPT, &bed.program("extension.so")]).success();
    let table = bed.table(["run.rcap"]);
    let ranges: Vec<_> = table.rows().map(|row| row.text("range")).collect();
    assert_eq!(ranges, ["", "first", "first", "second", "second", "second", ""]);
}

#[test]
fn each_dispatch_has_its_thread_and_submit_time() {
    let bed = Bed::new();
    let output = bed.record(Mode::Timing.options(), "ranges", []);
    let capture = capture(&bed);
    let mut seen = 0;
    for batch in capture.dispatch_chunks().iter().map(|chunk| capture.dispatches(chunk).unwrap()) {
        for row in &batch.rows {
            let role = if matches!(batch.launch(row).grid[0] / 64, 5 | 6) { "worker " } else { "main " };
            assert!(output.values(role).any(|thread| thread == row.thread.unwrap().0.to_string()), "{row:?}\n{output}");
            let (submitted, started) = (row.submit_ns.unwrap(), row.time.unwrap().start_ns);
            assert!(submitted <= started && started - submitted < 10_000_000_000, "{row:?}");
            seen += 1;
        }
    }
    assert!(seen >= 13);
}

#[test]
fn nothing_is_counted_during_a_pause() {
    let bed = Bed::new();
    bed.record(Mode::Counting.options(), "ranges", []);
    assert_eq!(counted(&Mode::Counting.table(&bed, "run.rcap")), [1, 2, 3, 4, 5, 6, 2, 3, 4, 5, 6, 7, 9]);
    assert_eq!(bed.truth().dispatches.len(), 14);
}

#[test]
fn the_range_filter_counts_within_that_range_and_those_inside_it() {
    let bed = Bed::new();
    bed.record(["-m", "SQ_WAVES", "--range", "step"], "ranges", []);
    assert_eq!(counted(&Mode::Counting.table(&bed, "run.rcap")), [2, 3, 4, 2, 3, 4]);
}

#[test]
fn filters_choose_what_is_counted_and_everything_is_timed() {
    for (filter, expected) in [
        ("--kernel spin_for", &[1, 2, 3, 4, 5, 6][..]),
        ("--kernel ^empty\\(\\)$", &[1, 1]),
        ("--exclude-kernel spin", &[1, 1]),
        ("--launches 2-3,6", &[2, 3, 1, 6]),
        ("--gpu 1", &[5, 6]),
        ("--gpu 0 --kernel spin --launches 4-5", &[4]),
    ] {
        let bed = Bed::new().gpus([Model::Mi210; 2]);
        let options = Mode::Counting.options().into_iter().chain(filter.split(' '));
        bed.record(options, "puppet", "run:3 empty:2 run:1 sync gpu:1 run:2 sync".split(' '));
        expect::complete(&bed, "run.rcap", Mode::Timing);
        assert_eq!(counted(&Mode::Counting.table(&bed, "run.rcap")), expected, "{filter}");
    }
}

/// A launch every 20 ms, for longer than the stretch however slowly the program starts.
#[test]
fn delay_and_duration_record_only_their_stretch() {
    const SLACK_NS: u64 = 500_000_000;
    let bed = Bed::new();
    let steps = ["run:1", "sync", "sleep:20"].repeat(300);
    let mut command = bed.record_command(["-m", "SQ_WAVES", "--delay", "3s", "--duration", "1.5s"], "puppet", steps);
    Process::spawn(&mut command, false).patience(Duration::from_secs(120)).wait().success();
    let numbers = counted(&Mode::Counting.table(&bed, "run.rcap"));
    let (truth, start_ns) = (bed.truth().dispatches, capture(&bed).metadata().run.as_ref().unwrap().start_ns.unwrap());
    assert!(truth.len() == 300 && numbers.len() == bed.table(["run.rcap"]).len() && !numbers.is_empty());
    for (kernel, number) in truth.iter().zip(1..) {
        let at = kernel.start_ns - start_ns;
        let inside = (3_000_000_000 + SLACK_NS..4_500_000_000 - SLACK_NS).contains(&at);
        let outside = !(3_000_000_000 - SLACK_NS..4_500_000_000 + SLACK_NS).contains(&at);
        assert!(if numbers.contains(&number) { !outside } else { !inside }, "launch {number} at {at} ns: {numbers:?}");
    }
}
