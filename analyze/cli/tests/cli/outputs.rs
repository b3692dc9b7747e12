use std::fs;
use std::process::Stdio;

use crate::fixture::*;
use crate::harness::{Folder, Outcome};

#[test]
fn names_stay_text() {
    let names = ["=cmd|' /C calc'!A0", "\u{1b}[2Jwiped\r\n", "@SUM(1)"];
    let folder =
        Folder::with(&Recording::of(Vec::new(), &[1, 2, 3].map(|id| row(id, names[id as usize - 1], 10, &[]).grid(1))));
    assert_eq!(folder.csv("table run.rcap").columns("kernel"), format!("'{} {} '{}", names[0], names[1], names[2]));
    folder.csv("sql 'select kernel from dispatches' run.rcap").says("'@SUM");
    assert_eq!(folder.run("table run.rcap --format json").json()[0]["kernel"], names[0]);
    for command in ["run.rcap", "table run.rcap", "diff run.rcap run.rcap"] {
        let coloured = Outcome::of(folder.command(command).env("CLICOLOR_FORCE", "1"));
        coloured.says("\u{1b}[1m").says(r"\u{1b}[2Jwiped\r\n").omits("\u{1b}[2J");
    }
    Outcome::of(folder.command("run.rcap").env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")).omits("\u{1b}");
}

#[test]
fn text_fits_the_window_and_loses_no_metric() {
    let rows: Vec<Row> = (1..=9)
        .map(|id| row(id, &format!("{}_{id}", "long".repeat(60)), 12_345 * id, &[id, 1, 2, 3]).grid(64))
        .collect();
    let folder = Folder::with(&Recording::of(vec![per_die("TCC_HIT"), per_die("TCC_MISS")], &rows));
    let metrics = "-m l2_hit_pct,TCC_HIT_sum,TCC_HIT_max,TCC_HIT_min,TCC_MISS_sum,TCC_MISS_max,TCC_MISS_min";
    let tables = ["", "--by kernel", "--by all"].map(|by| format!("table run.rcap {metrics} {by}"));
    for command in tables.iter().map(String::as_str).chain(["run.rcap", "info run.rcap", "diff run.rcap run.rcap"]) {
        let text = Outcome::of(folder.command(command).env("COLUMNS", "80"));
        assert!(
            text.out.lines().count() > 3 && text.out.lines().all(|line| line.chars().count() <= 80),
            "{}",
            text.out
        );
        if command.starts_with("table") {
            text.says("TCC_MISS_min").says("µs");
        }
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let folder =
        Folder::with(&Recording::of(Vec::new(), &(1..5000).map(|id| row(id, "a", 10, &[])).collect::<Vec<_>>()));
    for format in ["table", "csv", "json", "parquet", "arrow"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome =
            Outcome::of(folder.command(&format!("table run.rcap --format {format}")).stdout(Stdio::from(writer)));
        assert_eq!((outcome.status, outcome.err.as_str()), (0, ""), "{format}");
    }
}

#[test]
fn a_file_appears_whole_or_not_at_all_and_never_over_an_input() {
    let folder = Folder::with(&hits());
    fs::write(folder.path("old.csv"), "kept").unwrap();
    folder.refuses("table run.rcap -m nonsense -o old.csv", "nonsense");
    folder.refuses("table run.rcap -e kernel=1 -o new.csv", "is a column of this table");
    folder.refuses("table run.rcap -o ./run.rcap", "overwrite the input");
    folder.refuses("table . -o run.rcap", "overwrite the input");
    folder.refuses("table run.rcap -o missing/new.csv", "cannot write missing/new.csv");
    assert_eq!(fs::read_to_string(folder.path("old.csv")).unwrap(), "kept");
    assert_eq!(fs::read(folder.path("run.rcap")).unwrap(), hits().bytes());
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 2);
    folder.run("table . -o old.csv");
    assert!(fs::read_to_string(folder.path("old.csv")).unwrap().starts_with("run_id,"));
}

#[test]
fn the_files_that_belong_with_an_input_are_not_replaced_either() {
    let (folder, workload) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../import/tests/fixtures/workload"));
    for name in ["pmc_perf.csv", "sysinfo.csv"] {
        fs::copy(format!("{workload}/{name}"), folder.path(name)).unwrap();
    }
    folder.refuses("table pmc_perf.csv -o sysinfo.csv", "overwrite the input");
    folder.refuses("table . -o pmc_perf.csv", "overwrite the input");
    let totals =
        [(); 2].map(|()| folder.run("table . -o ours.csv")).map(|_| fs::read(folder.path("ours.csv")).unwrap());
    assert_eq!(totals[0], totals[1]);
}

#[test]
fn help_has_examples_and_there_are_completions_and_manual_pages() {
    let folder = Folder::new();
    for command in ["", "table", "sql", "diff", "export", "info", "explain"] {
        folder.run(&format!("{command} --help")).says("Examples:");
    }
    folder.run("completions bash").says("--fail-if");
    folder.run("manual -o man");
    assert!(fs::read_to_string(folder.path("man/ranalyze-table.1")).unwrap().contains("dims"));
}
