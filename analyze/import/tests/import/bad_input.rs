//! Unknown, broken and oversized files.

use crate::support::*;

#[test]
fn a_bad_cell_is_named_with_its_line_and_column() {
    let table = text("workload/pmc_perf.csv").replace(",300,", ",many,");
    let expected = |line| format!("line {line}: expected a number in column `TCC_MISS_sum`, found `many`");
    assert_eq!(refusal("a.csv", &table), expected(3));
    assert_eq!(refusal("a.csv", table.trim_end()), expected(3));
    assert_eq!(refusal("a.csv", table.replace('\n', "\r\n")), expected(3));
    assert_eq!(refusal("a.csv", format!("title\n{}", table.replace('\n', "\n\n"))), expected(6));
}

#[test]
fn each_fault_has_its_own_message() {
    let (table, json) = (text("workload/pmc_perf.csv"), text("77_results.json"));
    let cases: [(Vec<u8>, &str); 13] = [
        ("Dispatch_ID,Kernel_Name\n".into(), "when its filters match no dispatch"),
        ("".into(), "found an empty file"),
        ("a,b\x1b[2J\n1,2\n".into(), "and Dispatch_Id; found `a,b\u{fffd}[2J`"),
        ("{\"traceEvents\":[]}".into(), "found JSON without the key"),
        (b"PK\x03\x04".into(), "save it as CSV"),
        ("Name,Calls,TotalDurationNs\nk,1,-2\n".into(), "line 2: expected a duration in column `TotalDurationNs`"),
        (table.lines().next().unwrap().into(), "line 2: expected a dispatch after the header"),
        (
            table[..table.len() - 40].into(),
            "line 3: expected 22 fields as in the header, found 18; the file may be cut",
        ),
        (table.replace("Kernel_Name", "K").into(), "line 1: expected a column `Kernel_Name`"),
        (table.replace("End_Timestamp", "E").into(), "line 1: expected a column `End_Timestamp`"),
        (gzip(&table)[..100].into(), "expected whole gzip data"),
        (json[..900].into(), "expected more JSON, but the file is cut short"),
        (json.replace("\"pid\":77", "\"pid\":[]").into(), "line 2: column 19: invalid type: sequence, expected u32"),
    ];
    for (bytes, expected) in cases {
        assert_says(&refusal("input", bytes), expected);
    }
}

#[test]
fn one_bad_file_is_a_warning_unless_the_rest_would_mislead() {
    let run = Folder::copy_of("trace").with("78_kernel_trace.csv", "").with("notes.txt", "hello").run();
    assert_eq!(run.dispatches().len(), 2);
    assert_says(&run.warnings(), "78_kernel_trace.csv: line 1: expected");
    assert!(!run.warnings().contains("notes.txt"));

    let workload = Folder::copy_of("workload").with("pmc_perf.csv", "rubbish");
    assert_eq!(rcap_import::read(&[workload.path("")]).err().unwrap().path(), workload.path("pmc_perf.csv"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let header = "Index,KernelName,grd\n";
    let endless = |start: &str| [start.as_bytes(), &vec![b'x'; 17 << 20]].concat();
    assert_says(&refusal("a.csv", endless(&format!("{header}0,\""))), "line 2: expected the row to end within 16 MiB");
    assert_says(
        &refusal("a.json", endless("{\"rocprofiler-sdk-tool\":[{\"a\":\"")),
        "expected the value to end within 16 MiB",
    );
    assert_says(&refusal("a.csv", format!("{}{}\n", header.trim(), ",a".repeat(70_000))), "at most 65536 columns");
    let processes: String = (0..20_000).map(|pid| format!("0,k,64,{pid}\n")).collect();
    assert_says(&refusal("a.csv", format!("Index,KernelName,grd,pid\n{processes}")), "at most 16384 processes");

    // Members of a gzip file follow one another, so this one would expand to 4 GiB.
    let bomb = [gzip(header), gzip(format!("0,{},64\n", "k".repeat(1 << 20))).repeat(4096)].concat();
    assert_says(&refusal("a.csv.gz", bomb), "expand at most 500 times");
}

#[test]
fn cut_and_altered_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let workload =
        ["pmc_perf", "sysinfo", "roofline", "SQ_INST_LEVEL_VMEM"].map(|name| ("workload", format!("{name}.csv")));
    let kinds = ["kernel_trace", "counter_collection", "agent_info", "marker_api_trace", "memory_copy_trace"];
    let kinds = kinds.into_iter().chain(["memory_allocation_trace", "kernel_stats"]);
    let trace = kinds.map(|kind| ("trace", format!("77_{kind}.csv")));
    let (mut accepted, mut refused) = (0, 0);
    for (set, name) in workload.into_iter().chain(trace).chain([("trace", "../77_results.json".to_owned())]) {
        let (folder, original) = (Folder::copy_of(set), text(&format!("{set}/{name}")).into_bytes());
        for round in 0..60 {
            let (mut bytes, at) = (original.clone(), random.usize(..original.len()));
            let pieces: [&[u8]; 8] =
                [b"18446744073709551615", b"4294967295", b"-", b"\"", b",", b"\n", b"e99", b"\xff"];
            match round % 4 {
                0 => bytes.truncate(at),
                _ => drop(bytes.splice(at..=at, random.choice(pieces).unwrap().iter().copied())),
            }
            std::fs::write(folder.path(name.trim_start_matches("../")), bytes).unwrap();
            match rcap_import::read(&[folder.path("")]) {
                Ok(runs) => accepted += runs.into_iter().filter_map(|run| run.into_capture().ok()).count(),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(accepted > 100 && refused > 20, "{accepted} accepted, {refused} refused");
}
