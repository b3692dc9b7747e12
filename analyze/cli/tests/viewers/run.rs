//! Runs `ranalyze`, and compares what it gives in different forms.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Output};

use rcap_tests::perfetto::Table;

pub fn output(folder: &Path, args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_ranalyze")).args(args).current_dir(folder).output().unwrap()
}

/// Standard output and standard error of a command that must succeed.
pub fn ranalyze(folder: &Path, args: &[&str]) -> (String, String) {
    let output = output(folder, args);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "ranalyze {args:?}: {stderr}");
    (stdout, stderr)
}

/// The rows of `ranalyze table ARGS`.
pub fn table(folder: &Path, args: &[&str]) -> Table {
    let (csv, _) = ranalyze(folder, &[&["table", "--format", "csv"], args].concat());
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// One column of a table.
pub fn column<'a>(table: &'a Table, name: &str) -> Vec<&'a str> {
    table.iter().map(|row| row[name].as_str()).collect()
}

/// Each row's cells in the named columns, joined by spaces.
pub fn lines(table: &Table, names: &[&str]) -> Vec<String> {
    table.iter().map(|row| names.iter().map(|&name| row[name].as_str()).collect::<Vec<_>>().join(" ")).collect()
}

/// The query whose result [`assert_slices_match`] takes.
pub const KERNEL_SLICES: &str = "
    select extract_arg(arg_set_id, 'debug.dispatch_id') as dispatch_id, ts as start_ns, dur as duration_ns,
           extract_arg(arg_set_id, 'debug.kernel') as kernel
    from slice where category = 'kernel'";

/// Asserts that there is one slice for each timed row of the table, with the same name, start and duration.
pub fn assert_slices_match(slices: &Table, dispatches: &Table, what: &str) {
    let facts = |table: &Table| {
        let fact = |row: &BTreeMap<String, String>| {
            let duration = row["duration_ns"].parse::<f64>().ok()?.round() as u64;
            Some((row["start_ns"].parse::<u64>().ok()?, duration, row["dispatch_id"].clone(), row["kernel"].clone()))
        };
        let mut facts: Vec<_> = table.iter().filter_map(fact).collect();
        facts.sort();
        facts
    };
    let (drawn, timed) = (facts(slices), facts(dispatches));
    assert!(!timed.is_empty(), "{what}: no dispatch has times");
    assert_eq!((slices.len(), drawn.len()), (timed.len(), timed.len()), "{what}: slices and dispatches");
    assert_eq!(drawn.iter().zip(&timed).find(|(slice, row)| slice != row), None, "{what}");
}
