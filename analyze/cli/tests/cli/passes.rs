use rcap_format::*;

use crate::fixture::*;
use crate::harness::Folder;

#[test]
fn runs_in_different_orders_join_by_identity_and_strays_are_counted() {
    let first = [
        row(1, "a", 10, &[1]),
        row(2, "b", 10, &[2]),
        row(3, "a", 10, &[3]).grid(512),
        row(4, "a", 10, &[4]),
        row(5, "gone", 10, &[5]),
    ];
    let mut recording = Recording::of(vec![scalar("SQ_WAVES")], &first);
    let second = recording.rerun(vec![scalar("SQ_INSTS")]);
    recording.add(second, &[row(6, "a", 10, &[40]), row(5, "new", 10, &[0]), row(4, "new", 10, &[0])]);
    recording.add(second, &[row(1, "b", 10, &[20]), row(2, "a", 10, &[30]).grid(512), row(3, "a", 10, &[10])]);
    let folder = Folder::with(&recording);
    let table = folder.csv("table run.rcap -m SQ_WAVES,SQ_INSTS,insts_per_wave");
    assert_eq!(
        table.columns("pid,SQ_WAVES,SQ_INSTS,insts_per_wave"),
        "100,1,10,10 100,2,20,10 100,3,30,10 100,4,40,10 100,5,,"
    );
    table.warns("1 dispatch of the first run had no match").warns("2 dispatches of later runs");
    table.warns("cross-pass, so computed from counters of different executions: insts_per_wave");
    assert_eq!(folder.csv("table run.rcap --by all -m insts_per_wave").columns("dispatches,insts_per_wave"), "5,10");
    assert_eq!(folder.run("info run.rcap --format json").json()["cross_pass"][0], "insts_per_wave");
}

#[test]
fn processes_join_by_role() {
    let mut recording = Recording::new();
    let passes = [recording.pass(vec![scalar("SQ_WAVES")]), recording.pass(vec![scalar("SQ_INSTS")])];
    for (id, replay, role, value) in [(0, 0, "x", 1), (1, 0, "y", 2), (2, 1, "y", 20), (3, 1, "x", 10)] {
        (recording.process(id).replay, recording.process(id).role) = (replay, role.into());
        recording.add(Source::new(ProcessId(id), GPU, passes[replay as usize].layout), &[row(1, "a", 10, &[value])]);
    }
    assert_eq!(Folder::with(&recording).csv("table run.rcap").columns("SQ_WAVES,SQ_INSTS"), "1,10 2,20");
}

#[test]
fn a_metric_reads_one_pass_and_a_cross_pass_rate_each_passes_own_duration() {
    let mut recording = Recording::of(vec![scalar("SQ_WAVES"), scalar("TCC_HIT")], &[row(1, "a", 100, &[5, 1000])]);
    let second = recording.rerun(vec![scalar("SQ_WAVES"), scalar("SQ_INSTS")]);
    recording.add(second, &[row(1, "a", 400, &[8, 800])]);
    let folder = Folder::with(&recording);
    let formulas = "-m insts_per_wave -e own=SQ_INSTS/duration_ns -e 'both=(TCC_HIT+SQ_INSTS)/duration_ns' -e sum=TCC_HIT+SQ_INSTS";
    for by in ["dispatch", "kernel"] {
        let table = folder.csv(&format!("table run.rcap {formulas} --by {by}"));
        assert_eq!(table.warns("executions: both, sum").columns("insts_per_wave,own,both,sum"), "100,2,12,1800");
    }
}

#[test]
fn kernel_replay_gives_one_row_for_each_dispatch() {
    let mut recording =
        Recording::of(vec![scalar("SQ_WAVES")], &[row(1, "a", 10, &[1]), row(2, "a", 10, &[2]), row(3, "a", 10, &[3])]);
    let mut repeat = recording.pass(vec![per_die("SQ_INSTS")]);
    repeat.repeat = 1;
    let failed = row(1, "a", 10, &[9, 9]).with(|row| row.dispatch.status = Status::Unmeasured);
    recording.add(repeat, &[row(3, "a", 99, &[10, 20]), failed]);
    let table = Folder::with(&recording).csv("table run.rcap -m SQ_WAVES,SQ_INSTS_max");
    assert_eq!(table.columns("status,duration_ns,SQ_WAVES,SQ_INSTS_max"), "unmeasured,10,1, ok,10,2, ok,10,3,20");
}

#[test]
fn rotated_metrics_say_what_they_rest_on_and_are_null_where_that_is_too_little() {
    let first = [row(1, "a", 10, &[2]), row(3, "a", 10, &[4]), row(4, "once", 1, &[1000])];
    let mut recording = Recording::of(vec![scalar("SQ_WAVES")], &first);
    recording.run().replay = Some(rcap_format::ReplayMode::Rotate);
    let second = recording.pass(vec![scalar("SQ_INSTS")]);
    recording.add(second, &[row(2, "a", 10, &[30])]);
    let folder = Folder::with(&recording);
    let table = folder.csv("table run.rcap --by kernel -m SQ_WAVES,insts_per_wave");
    let columns = "kernel,SQ_WAVES,SQ_WAVES_dispatches,insts_per_wave,insts_per_wave_dispatches";
    assert_eq!(table.warns("too few launches").columns(columns), "a,3,2,10,1 once,1000,1,,0");
    // The kernel that met only one pass must not weigh on one side of the ratio.
    assert_eq!(folder.csv("table run.rcap --by all -m insts_per_wave").columns("insts_per_wave"), "10");
}
