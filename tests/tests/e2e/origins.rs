//! The thread and the range of each dispatch, where the obvious answer is wrong.

use crate::expect::{Mode, workgroups};
use rcap_tests::{Bed, Output, Table};

/// The program says "thread N ID" for each thread, whose kernels have N workgroups and lie in the range "N".
#[track_caller]
fn each_row_has_its_own_origin(output: &Output, table: &Table) {
    let threads: Vec<_> = output.values("thread ").collect();
    for row in table.rows() {
        let number = workgroups(row).to_string();
        let is_right = row.text("range") == number && threads.contains(&&*format!("{number} {}", row.text("thread")));
        assert!(is_right, "{row:?} is none of {threads:?}");
    }
}

fn ranges(table: &Table) -> Vec<&str> {
    table.rows().map(|row| row.text("range")).collect()
}

#[test]
fn a_packet_that_another_thread_hands_over_keeps_its_origin() {
    for has_other_tool in [false, true] {
        let bed = Bed::new();
        let tools = if has_other_tool { bed.program("other_tool.so") } else { String::new() };
        let bed = bed.env("HSA_TOOLS_LIB", tools);
        let output = bed.record(Mode::Timing.options(), "origins", ["overtaken", &bed.code_objects("hsa_kernels")]);
        let table = bed.table(["run.rcap"]);
        assert_eq!(table.len(), 2);
        each_row_has_its_own_origin(&output, &table);
    }
}

#[test]
fn the_range_filter_follows_the_thread_that_launched() {
    let bed = Bed::new();
    bed.record(["-m", "SQ_WAVES", "--range", "2"], "origins", ["overtaken", &bed.code_objects("hsa_kernels")]);
    let table = Mode::Counting.table(&bed, "run.rcap");
    assert_eq!(table.rows().map(|row| row.text("SQ_WAVES")).collect::<Vec<_>>(), ["", "2"]);
}

#[test]
fn four_threads_on_one_hardware_queue_are_told_apart() {
    let bed = Bed::new().env("GPU_MAX_HW_QUEUES", "1");
    let output = bed.record(Mode::Timing.options(), "origins", ["crowded", "10000"]);
    let table = bed.table(["run.rcap"]);
    assert_eq!(table.len(), 40_000);
    each_row_has_its_own_origin(&output, &table);
}

#[test]
fn a_thread_inherits_no_range_from_a_dead_one_with_the_same_id() {
    let bed = Bed::new();
    let record = [&bed.tool("rcap"), "run", "-o", "run.rcap", "--set", "timing", &bed.program("origins"), "reused_id"];
    bed.run("unshare", ["--pid", "--fork", "--mount-proc"].into_iter().chain(record)).success();
    assert_eq!(ranges(&bed.table(["run.rcap"])), ["", "fresh"]);
    let query = "select range, status from ranges order by start_ns";
    bed.ranalyze(["sql", query, "run.rcap", "--format", "csv"]).prints("left open,unfinished\nfresh,ok\n");
}

#[test]
fn ranges_made_through_dlsym_on_either_library_are_recorded() {
    let bed = Bed::new();
    for library in ["libroctx64.so.4", &bed.program("sdk_roctx.so")] {
        let output = bed.record(["-m", "SQ_WAVES", "--range", "step"], "origins", ["by_handle", library]);
        assert_eq!(ranges(&bed.table(["run.rcap"])), ["before", "before/step", ""], "{library}");
        let output = output.says("1 counted");
        if library.contains("sdk_roctx") {
            output.prints("finds itself 1");
        }
    }
}
