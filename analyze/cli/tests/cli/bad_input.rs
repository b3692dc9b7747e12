use std::collections::HashSet;
use std::fs;

use crate::fixture::*;
use crate::harness::Folder;

#[test]
fn mistakes_are_named() {
    let folder = Folder::with(&hits());
    fs::write(folder.path("empty.rcap"), "").unwrap();
    for (line, cause) in [
        ("missing.rcap", "missing.rcap"),
        ("empty.rcap", "empty.rcap"),
        ("table run.rcap -m l2_hit_pcnt", "l2_hit_pct"),
        ("table run.rcap -e 'x=(TCC_HIT'", "^"),
        ("table run.rcap -e TCC_HIT*2", "NAME=FORMULA"),
        ("table run.rcap --by kernels", "not a key"),
        ("table run.rcap --dims die", "not a dimension"),
        ("table run.rcap --kernel (", "unclosed group"),
        ("table run.rcap --launches 0", "counted from 1"),
        ("table run.rcap --time 1..2", "1.5s..2s"),
        ("table run.rcap --const num_xcd", "NAME=NUMBER"),
        ("table run.rcap --defs missing.yaml", "missing.yaml"),
    ] {
        folder.refuses(line, cause);
    }
    folder.run("table run.rcap --const num_xdc=8").warns("no GPU property is called `num_xdc`");
}

/// Three launches of one kernel in two runs, each in a batch of its own, so that damage can hit the join.
fn replayed() -> Recording {
    let mut recording = Recording::new();
    let passes = [recording.pass(vec![per_die("SQ_WAVES")]), recording.rerun(vec![per_die("SQ_INSTS")])];
    for (source, scale) in passes.into_iter().zip([1, 100]) {
        (1..=3).for_each(|id| recording.add(source, &[row(id, "a", 10 * id, &[id * scale, 0])]));
    }
    recording
}

#[test]
fn damage_gives_a_warning_and_nulls_but_never_a_wrong_number() {
    let (folder, whole) = (Folder::new(), replayed().bytes());
    let right = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        let id: u64 = cells[0].parse().unwrap();
        cells[1..].iter().zip([10, 1, 100]).all(|(cell, scale)| cell.is_empty() || *cell == (id * scale).to_string())
    };
    let mut outcomes = HashSet::new();
    for at in (16..whole.len()).step_by(29) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for bytes in [&flipped[..], &whole[..at]] {
            fs::write(folder.path("run.rcap"), bytes).unwrap();
            let table = folder.csv("table run.rcap -m SQ_WAVES,SQ_INSTS_max");
            let rows = table.columns("dispatch_id,duration_ns,SQ_WAVES,SQ_INSTS_max");
            assert!(rows.split_whitespace().all(right), "at {at}: {rows}");
            assert!(rows == "1,10,1,100 2,20,2,200 3,30,3,300" || table.err.contains("warning"), "at {at}: {rows}");
            outcomes.insert(rows);
        }
    }
    assert!(outcomes.len() > 4, "{outcomes:?}");
}

#[test]
fn one_ranks_bad_file_does_not_spoil_the_job() {
    let folder = Folder::new();
    folder.save("job/0.rcap", &rank(0, 0, None));
    fs::write(folder.path("job/1.rcap"), "").unwrap();
    assert_eq!(folder.csv("table job").warns("1.rcap").columns("rank"), "0");
}
