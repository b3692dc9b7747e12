use rcap_format::*;

use crate::fixture::*;
use crate::harness::Folder;

/// `step` twice holds `inner`; `outer` holds all and launches nothing itself.
fn ranges() -> Recording {
    let rows = [
        row(1, "a", 10, &[]),
        row(2, "a", 20, &[]).in_range(1),
        row(3, "b", 40, &[]).in_range(2),
        row(4, "a", 80, &[]).in_range(2),
    ];
    let mut recording = Recording::of(Vec::new(), &rows);
    for (id, parent, name) in [(0, None, "outer"), (1, Some(0), "step"), (2, Some(1), "inner")] {
        recording.facts.ranges.insert(RangeId(id), RangePath::new(parent.map(RangeId), name));
    }
    for (id, start, end) in [(0, 0, 9000), (1, 100, 600), (2, 200, 300), (2, 400, 550)] {
        recording.events.push(Event::new(EventKind::Range(RangeId(id)), Interval::new(start, end), ThreadId(1)));
    }
    recording
}

#[test]
fn each_filter_keeps_its_rows() {
    let folder = Folder::with(&ranges());
    for (filter, ids) in [
        ("--kernel ^a$", "1 2 4"),
        ("--exclude-kernel a", "3"),
        ("--launches 2-3", "2 4"),
        ("--range step", "2 3 4"),
        ("--range outer/step/inner --launches 1", "3"),
        ("--time 1.5ms..4ms", "2 3"),
        ("--gpu 0-1", "1 2 3 4"),
    ] {
        assert_eq!(folder.csv(&format!("table run.rcap {filter}")).columns("dispatch_id"), ids, "{filter}");
    }
    for filter in ["--gpu 1", "--rank 0", "--kernel none"] {
        assert_eq!(folder.csv(&format!("table run.rcap {filter}")).warns("match nothing").columns("kernel"), "");
    }
}

#[test]
fn ranges_have_kernel_time_calls_and_wall_time() {
    let table = Folder::with(&ranges()).csv("table run.rcap --by range");
    assert_eq!(
        table.columns("range,dispatches,total_duration_ns,calls,wall_ns"),
        "outer/step/inner,2,120,2,250 outer/step,1,20,1,500 ,1,10,, outer,0,0,1,9000"
    );
}

#[test]
fn ranks_are_one_run_on_one_axis() {
    let folder = Folder::new();
    folder.save("job/b.rcap", &rank(0, 1_000_000_000, Some(2_000)));
    folder.save("job/a.rcap", &rank(1, 1_000_000_700, Some(3_000)));
    let table = folder.csv("table job");
    assert_eq!(table.columns("host,rank,start_ns,SQ_WAVES"), "node0,0,1000000,1 node1,1,1000700,2");
    table.warns("trusted to 5 µs").omits("mix");
    assert_eq!(folder.csv("table job --by gpu").columns("host,gpu,total_duration_ns"), "node1,0,200 node0,0,100");
    assert_eq!(folder.csv("table job --rank 1 --by rank").columns("rank,dispatches"), "1,1");

    folder.save("job/c.rcap", &rank(2, 1_000_000_000, None));
    folder.csv("table job").warns("the clock of node2 is not synchronised");
}

#[test]
fn other_runs_are_announced_and_copies_left_out() {
    let (folder, mut other) = (Folder::with(&hits()), hits());
    folder.save("copy.rcap", &hits());
    assert_eq!(folder.csv("table . run.rcap --by all").warns("same recording").columns("dispatches"), "3");
    other.run().id = "run-2".into();
    folder.save("copy.rcap", &other);
    assert_eq!(folder.csv("table . --by all").warns("2 different runs").columns("dispatches"), "6");
}
