//! Files as spreadsheets, editors and pandas save them again.

use crate::support::*;
use crate::workloads::WORKLOAD;

fn with_table(table: impl AsRef<[u8]>) -> Imported {
    Folder::copy_of("workload").with("pmc_perf.csv", table).run()
}

fn rewritten(delimiter: u8, cell: impl Fn(&str) -> String) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    for row in
        csv::ReaderBuilder::new().has_headers(false).from_path(fixture("workload/pmc_perf.csv")).unwrap().records()
    {
        writer.write_record(row.unwrap().iter().rev().map(&cell)).unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn harmless_changes_give_the_same_result() {
    let table = text("workload/pmc_perf.csv");
    let forms = [
        format!("\u{feff}{}", table.replace('\n', "\r\n").trim_end()).into_bytes(),
        table.replace('\n', "\r").into_bytes(),
        format!("sep=,\nMy run,,\n\n{}\n,,,\n  \n", table.replace('\n', ",\n")).into_bytes(),
        format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        rewritten(b'\t', |cell| format!(" {cell} ")),
        rewritten(b';', |cell| if cell == "3000" { "3000,00".into() } else { cell.replace("1.5", "1,5") }),
        table.replace(",3000,", ",3.0e+03,").replace("1234567890123451.5", "1.2345678901234515e+15").into_bytes(),
        table
            .lines()
            .zip(["", "0", "1"])
            .map(|(line, index)| format!("{index},{line}\n"))
            .collect::<String>()
            .into_bytes(),
    ];
    for (at, form) in forms.iter().enumerate() {
        let run = with_table(form);
        assert_eq!(run.dispatches(), WORKLOAD, "form {at}");
        assert_eq!(run.warnings(), "", "form {at}");
    }
}

#[test]
fn rounding_is_named() {
    let stamps = |stamp: &dyn Fn(&str) -> String| {
        with_table(rewritten(b',', |cell| if cell.starts_with("12345") { stamp(cell) } else { cell.into() }))
    };
    let ruined = stamps(&|_| "1.23457E+15".into());
    assert!(ruined.dispatches()[0].starts_with("0/0 scale NaN "));
    assert_says(&ruined.warnings(), "line 2: timestamps are rounded to a few digits, as in `1.23457E+15`");

    let blurred = stamps(&|cell| format!("1.{}E+015", &cell[1..15]));
    assert!(blurred.dispatches()[0].starts_with("0/0 scale 2000 "));
    assert_says(&blurred.warnings(), "rounded to 15 digits");

    let counts = with_table(text("workload/pmc_perf.csv").replace(",3000,", ",1.23457E+11,"));
    assert_says(&counts.warnings(), "large values are rounded");
}

#[test]
fn edits_are_named() {
    let table = text("workload/pmc_perf.csv");
    let annotated: String =
        table.lines().zip(["Notes", "slow", ""]).map(|(line, note)| format!("{line},{note}\n")).collect();
    assert_eq!(with_table(&annotated).dispatches(), WORKLOAD);
    assert_says(&with_table(annotated).warnings(), "column `Notes` is no counter");
    assert_says(&with_table(table.to_uppercase()).warnings(), "metrics will not find `TCC_HIT_SUM`");
    assert_says(&with_table(table.replace(",3000,", ",,")).dispatches()[0], "TCC_HIT=NaN TCC_MISS=1000");
}

#[test]
fn grouped_digits_are_refused_and_never_misread() {
    let table = text("workload/pmc_perf.csv");
    assert_says(
        &refusal("a.csv", table.replace(",3000,", ",\"3,000\",")),
        "found `3,000`; if a spreadsheet formatted it",
    );
    assert_says(&refusal("a.csv", "Index;KernelName;grd;A\n0;k;64;2.000\n"), "found `2.000`; if a spreadsheet");
    let both_marks = rewritten(b';', |cell| cell.replace("1.5", "1,5").replace("2048", "2.048"));
    assert_says(&refusal("a.csv", both_marks), "found `2.048`; if a spreadsheet formatted it");
}

#[test]
fn a_point_before_an_exponent_does_not_settle_what_other_points_mean() {
    let statistics = "Name;Calls;TotalDurationNs;StdDev\na;2;400;1.5e+00\nb;1;1.000;0\n";
    assert_says(&refusal("a.csv", statistics), "line 3: expected a number in column `TotalDurationNs`, found `1.000`");
}

#[test]
fn an_added_row_of_totals_is_never_data() {
    let statistics = text("trace/77_kernel_stats.csv") + "Total,2,1400,,,,,\n";
    assert_eq!(Folder::new().with("a.csv", statistics).run().0.metadata().statistics[0].totals.len(), 2);
    let untimed = Folder::new().with("a.csv", "Name,Calls,TotalDurationNs\na,1,0\nb,1,0\nc,2,0\n").run();
    assert_eq!(untimed.0.metadata().statistics[0].totals.len(), 3, "calls alone can add up by chance");
    for (file, row) in [("memory_allocation", "Total,,,4096,,,14300,14550"), ("hip_api", "Total,,,,,5800,6900")] {
        let table = text(&format!("trace/77_{file}_trace.csv")) + row;
        assert_says(&refusal("a.csv", table), "line 5: expected a name in column");
    }
}

#[test]
fn a_dispatch_whose_rows_were_edited_apart_is_named() {
    let table = text("trace/77_counter_collection.csv").replacen("reduce", "renamed", 1);
    assert_says(
        &Folder::new().with("a.csv", table).run().warnings(),
        "the rows of dispatch 2 differ in kernel or size",
    );
}

#[test]
fn timestamps_that_end_in_zero_are_doubted_unless_a_coarse_clock_explains_it() {
    let warnings = |duration: u64| {
        let row = |id: u64| {
            format!(
                "{id},k,{0},{1}\n",
                1_234_567_890_123_450 + 9_000 * id,
                1_234_567_890_123_450 + 9_000 * id + duration
            )
        };
        let table = format!("Index,KernelName,BeginNs,EndNs\n{}", (0..3).map(row).collect::<String>());
        Folder::new().with("a.csv", table).run().warnings()
    };
    assert_eq!(warnings(1_920), "");
    assert_says(&warnings(1_930), "rounded to 15 digits");
}

#[test]
fn a_system_fact_in_foreign_digits_is_not_taken_for_unknown() {
    let folder =
        Folder::copy_of("workload").with("sysinfo.csv", text("workload/sysinfo.csv").replace("1700", "１７００"));
    assert_says(&rcap_import::read(&[folder.path("")]).err().unwrap().detail(), "expected a number in column");
}
