//! AMD's files as inputs, and `ranalyze import`, on the importer's made-up fixtures.

use crate::harness::Folder;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../import/tests/fixtures");

#[test]
fn passes_are_joined_by_identity_and_not_by_position() {
    let table = Folder::new().csv(&format!("table '{FIXTURES}/two-passes' -m l2_hit_pct,TCC_MISS_sum"));
    assert_eq!(
        table.columns("dispatch_id,gpu,duration_ns,TCC_MISS_sum,l2_hit_pct"),
        "1,1,1001,1000,75 2,1,2001,300,25 3,1,3001,1000,90"
    );
}

#[test]
fn a_latency_comes_from_its_own_file_and_a_few_channels_do_not_pass_for_all() {
    let metrics = "-m vmem_latency_cycles,SQ_INSTS_VMEM,TCC_HIT,TCC_HIT[1] -e most=reduce(TCC_MISS,max)";
    let table = Folder::new().csv(&format!("table '{FIXTURES}/workload' {metrics}"));
    assert_eq!(
        table.columns("vmem_latency_cycles,SQ_INSTS_VMEM,TCC_HIT,TCC_HIT[1],most"),
        "500,2048,3000,92, 200,100,100,4,"
    );
}

#[test]
fn counters_answer_to_the_files_names_without_an_agent_file() {
    let folder = Folder::new();
    std::fs::write(folder.path("a.csv"), "Index,KernelName,grd,TCC_HIT_sum,TCC_MISS_sum,NEW_sum\n0,k,64,3,1,7\n")
        .unwrap();
    let table = folder.csv("table a.csv -m TCC_HIT_sum,NEW_sum,l2_hit_pct");
    assert_eq!(table.columns("TCC_HIT_sum,NEW_sum,l2_hit_pct"), "3,7,75");
}

#[test]
fn instances_without_coordinates_still_have_a_largest() {
    let table =
        Folder::new().csv(&format!("table '{FIXTURES}/77_results.json' -m SQ_WAVES -e most=reduce(SQ_WAVES,max)"));
    assert_eq!(table.columns("range,SQ_WAVES,most"), "step,1024,1000");
}

#[test]
fn an_imported_capture_gives_the_same_tables() {
    for input in ["two-passes", "workload", "trace", "77_results.json"] {
        let (folder, input) = (Folder::new(), format!("'{FIXTURES}/{input}'"));
        folder.run(&format!("import {input} -o run.rcap")).warns("to run.rcap");
        let queries =
            ["counters", "ranges", "allocations", "statistics"].map(|table| format!("sql 'select * from {table}'"));
        for command in queries.iter().map(String::as_str).chain(["table"]) {
            assert_eq!(folder.csv(&format!("{command} run.rcap")).out, folder.csv(&format!("{command} {input}")).out);
        }
    }
}

#[test]
fn a_failed_import_leaves_the_old_output_and_never_replaces_an_input() {
    let folder = Folder::new();
    let table = "Index,KernelName,grd\n0,k,64\n1,k,many\n";
    std::fs::write(folder.path("a.csv"), table).unwrap();
    std::fs::write(folder.path("run.rcap"), "old").unwrap();
    folder.refuses("import a.csv -o run.rcap", "a.csv: line 3: expected a whole number of 64 bits in column `grd`");
    folder.refuses("import a.csv -o a.csv", "would overwrite the input");
    assert_eq!(["a.csv", "run.rcap"].map(|name| std::fs::read_to_string(folder.path(name)).unwrap()), [table, "old"]);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
}

#[test]
fn a_free_has_the_size_and_owner_of_its_allocation_or_none() {
    let table = Folder::new().csv(&format!("sql 'select * from allocations' '{FIXTURES}/trace'"));
    assert_eq!(table.columns("operation,memory,gpu,bytes"), "allocate,device,0,4096 free,device,0,4096 free,,,");
}

#[test]
fn statistics_alone_rank_the_kernels_and_claim_no_more() {
    let folder = Folder::new();
    for rank in ["1", "2"] {
        std::fs::copy(format!("{FIXTURES}/trace/77_kernel_stats.csv"), folder.path(format!("{rank}_kernel_stats.csv")))
            .unwrap();
    }
    std::fs::write(folder.path("1_hip_api_stats.csv"), "Name,Calls,TotalDurationNs\nhipMalloc,9,90000\n").unwrap();
    folder.run(".").says("4 dispatches").says("1  scale").says("71%").says("no verdicts").omits("hipMalloc");
    assert_eq!(folder.run(". --kernel reduce --format json").json()["totals"][0]["total_duration_ns"], 800.0);
    assert_eq!(folder.run(". --gpu 0 --format json").json()["dispatches"], 0);
    let table = folder.csv("sql 'select * from statistics' 1_hip_api_stats.csv 1_kernel_stats.csv");
    assert_eq!(
        table.columns("subject,calls,mean_duration_ns,max_duration_ns,stddev_duration_ns"),
        "hip_api,9,10000,, kernel,1,400,400, kernel,1,1000,1000,"
    );
    folder.csv("table . --by kernel").warns("totals per name and no dispatches");
    for command in ["diff . .", "report . -o report.html"] {
        folder.refuses(command, "expected dispatches, found only totals per name");
    }
}

#[test]
fn statistics_beside_their_trace_add_nothing_to_it() {
    let summary = Folder::new().run(&format!("'{FIXTURES}/trace' --format json")).json();
    assert_eq!((&summary["dispatches"], &summary["totals"]), (&2.into(), &serde_json::json!([])));
}
