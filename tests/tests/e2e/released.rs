//! Files of released format versions, in `tests/released`, which every later release must read whole. Never
//! regenerate them.
//!
//! `passes`, `copies`, `samples` and the snapshot were recorded on a simulated MI210, and the snapshot cut down to one
//! kilobyte of data. `imported` is the importer's own fixture. The format crate's tests describe `folded` and `padded`.

use rcap_tests::{Bed, Model, Table, workspace};

fn released(file: &str) -> String {
    workspace::root().join("tests/released").join(file).to_str().unwrap().to_owned()
}

#[test]
fn captures_of_version_1_give_the_tables_that_they_gave() {
    let bed = Bed::new();
    for (capture, table, condition) in [
        ("passes", "dispatches", ""),
        ("passes", "counters", "where dispatch_id = 3"),
        ("passes", "ranges", ""),
        ("passes", "agents", ""),
        ("copies", "copies", ""),
        ("samples", "samples", ""),
        ("imported", "allocations", ""),
        ("imported", "statistics", ""),
        ("folded", "counters", ""),
        ("padded", "dispatches", ""),
    ] {
        let expected = Table::parse(&std::fs::read_to_string(released(&format!("v1/{capture}.{table}.csv"))).unwrap());
        let (query, input) = (format!("select * from {table} {condition}"), released(&format!("v1/{capture}.rcap")));
        let found =
            Table::parse(&bed.ranalyze(["sql", &query, &input, "--as-recorded", "--format", "csv"]).success().stdout);
        // Later releases may add columns.
        let cells = |table: &Table| {
            let row = |row: rcap_tests::Row| expected.columns().map(|name| row.text(name).to_owned()).collect();
            let mut rows: Vec<Vec<String>> = table.rows().map(row).collect();
            rows.sort();
            rows
        };
        assert!(!expected.is_empty());
        assert_eq!(cells(&found), cells(&expected), "{table} of {capture}");
    }
}

#[test]
fn a_snapshot_of_version_1_replays() {
    let output = Bed::new().gpus([Model::Mi210]).rcap(["replay", &released("v1/increment.rsnap")]).success();
    output.prints("matches byte for byte").prints("changed pages of 1024 bytes");
}
