//! rocprof-compute's folders.

use rcap_format::{Dimension, ReplayMode};

use crate::database::{PROCESS, database};
use crate::support::*;

pub const WORKLOAD: [&str; 4] = [
    "0/0 scale 2000.5 SQC_DCACHE_REQ_READ_8=5 SQ_INSTS_VMEM=2048 SQ_WAVES=1024 TCC_HIT=3000 TCC_MISS=1000 TCC_HIT=91,92,NaN",
    "0/1 reduce 500 SQC_DCACHE_REQ_READ_8=6 SQ_INSTS_VMEM=100 SQ_WAVES=64 TCC_HIT=100 TCC_MISS=300 TCC_HIT=3,4,NaN",
    "1/0 reduce NaN SQ_INSTS_VMEM=128 SQ_INST_LEVEL_VMEM+=25600",
    "1/1 scale NaN SQ_INSTS_VMEM=2000 SQ_INST_LEVEL_VMEM+=1000000",
];

pub fn with_system() -> Folder {
    Folder::new().with("sysinfo.csv", text("workload/sysinfo.csv"))
}

#[test]
fn the_merged_table_is_one_pass_and_level_files_add_only_their_own() {
    for input in ["workload", "workload/pmc_perf.csv"] {
        let run = Imported::one(&fixture(input));
        assert_eq!(run.dispatches(), WORKLOAD);
        let gpu = run.gpu();
        assert_eq!((gpu.arch.as_str(), gpu.gpu, gpu.properties["cu_per_gpu"]), ("gfx90a", Some(2), 104));
        assert!(!gpu.properties.contains_key("max_mclk") && !gpu.properties.contains_key("num_hbm_channels"));
        assert_eq!(format!("{:?}", gpu.ceilings), r#"{"fp32_gflops": 20000.0, "hbm_gbps": 1400.5}"#);
    }
}

#[test]
fn leftovers_beside_the_merged_table_are_ignored() {
    let table = text("workload/pmc_perf.csv");
    let folder = Folder::copy_of("workload").with("pmc_perf_0.csv", &table).with("out/pmc_1/results.csv", &table);
    let run = folder.with("pmc_dispatch_info.csv", "Dispatch_ID,Kernel_Name,GPU_ID\n0,k,2\n").run();
    assert_eq!((run.dispatches(), run.warnings()), (WORKLOAD.map(String::from).to_vec(), String::new()));
}

#[test]
fn long_tables_give_the_same_merged_or_in_a_file_per_pass() {
    let header = "GPU_ID,Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n";
    let passes =
        ["2,1,64,k,100,110,A,1.0\n", "2,1,64,k,200,240,B,2.0\n2,1,64,k,200,240,C,3.0\n", "2,1,64,k,300,320,A,4.0\n"];
    // The median of 10, 40, 40 and 20; and a counter that two passes have is not their sum.
    let expected = ["0/1 k 30 A=4 B=2 C=3"];
    let apart = ["0/1 k 30", "1/1 k 40 B=2 C=3", "2/1 k 20 A=4"];
    let add = |folder: Folder, (at, rows)| {
        folder.with(format!("results_pmc_perf_{at}.csv.gz"), gzip(header.to_owned() + rows))
    };
    for folder in [
        with_system().with("pmc_perf.csv.gz", gzip(header.to_owned() + &passes.concat())),
        passes.into_iter().enumerate().fold(with_system(), add),
    ] {
        assert_eq!(folder.merged().dispatches(), expected);
        assert_eq!(folder.run().dispatches(), apart);
    }
}

#[test]
fn wide_passes_are_merged_by_identity_with_their_mean_duration() {
    let header = "Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp";
    let folder =
        with_system().with("results_pmc_perf_0.csv", format!("{header},A\n0,64,k,100,110,1\n1,64,j,200,250,2\n")).with(
            "results_pmc_perf_SQ_LEVEL_WAVES_ACCUM.csv",
            format!("{header},B,SQ_ACCUM_PREV_HIRES\n0,64,j,100,170,3,30\n1,64,k,200,215,4,40\n"),
        );
    let levels = ["1/0 j 70 SQ_LEVEL_WAVES+=30", "1/1 k 15 SQ_LEVEL_WAVES+=40"];
    assert_eq!(folder.merged().dispatches(), [["0/0 k 12.5 A=1 B=4", "0/1 j 60 A=2 B=3"], levels].concat());
    let apart = [
        "0/0 k 12.5",
        "0/1 j 60",
        "1/0 k 10 A=1",
        "1/1 j 50 A=2",
        "2/0 k 15 B=4 SQ_LEVEL_WAVES+=40",
        "2/1 j 70 B=3 SQ_LEVEL_WAVES+=30",
    ];
    assert_eq!(folder.run().dispatches(), apart);
    let timed = folder.with("timestamps.csv", format!("{header}\n1,64,k,100,107\n2,64,j,200,209\n"));
    assert_eq!(timed.merged().dispatches()[..2], ["0/1 k 7 A=1 B=4", "0/2 j 9 A=2 B=3"]);
    assert_eq!(timed.run().dispatches()[..3], ["0/1 k 7", "0/2 j 9", "1/1 k 10 A=1"]);
}

#[test]
fn channels_are_laid_out_by_die() {
    let dims = |channels: u32| {
        let names: String = (0..channels).map(|channel| format!(",TCC_HIT[{channel}]")).collect();
        let table = format!("Dispatch_ID,Grid_Size,Kernel_Name{names}\n0,64,k{}\n", ",1".repeat(channels as usize));
        let folder = Folder::new().with("sysinfo.csv", text("workload/sysinfo.csv").replace("gfx90a", "gfx942"));
        folder.with("pmc_perf.csv", table).run().0.metadata().layouts.values().next().unwrap().counters[0].dims.clone()
    };
    assert_eq!(dims(96), [(Dimension::Xcc, 6), (Dimension::Instance, 16)]);
    assert_eq!(dims(16), [(Dimension::Instance, 16)]);
}

const LONG: &str = "GPU_ID,PID,Dispatch_ID,Grid_Size,Kernel_Name,Arch_VGPR,SGPR,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n";

fn replay(run: &Imported) -> Option<ReplayMode> {
    run.0.metadata().run.as_ref().unwrap().replay
}

#[test]
fn a_counter_of_several_passes_stays_with_its_companions_in_each() {
    let folder = with_system()
        .with(
            "results_pmc_perf_0.csv",
            format!("{LONG}2,7,0,64,k,8,8,100,140,CYCLES,100\n2,7,0,64,k,8,8,100,140,WAVES,60\n"),
        )
        .with(
            "results_pmc_perf_1.csv",
            format!("{LONG}2,8,0,64,k,8,8,200,260,WAITS,81\n2,8,0,64,k,8,8,200,260,WAVES,90\n"),
        );
    let run = folder.run();
    assert_eq!(run.dispatches(), ["0/0 k 50", "1/0 k 40 CYCLES=100 WAVES=60", "2/0 k 60 WAITS=81 WAVES=90"]);
    assert_eq!((replay(&run), run.warnings()), (Some(ReplayMode::App), String::new()));
    assert_eq!(folder.merged().dispatches(), ["0/0 k 50 CYCLES=100 WAITS=81 WAVES=90"]);
}

#[test]
fn the_passes_of_processes_with_the_same_dispatch_ids_are_not_mixed_up() {
    let pass =
        |counter: &str| format!("{LONG}2,7,0,64,k,8,8,100,110,{counter},1\n2,8,0,64,j,8,8,100,120,{counter},2\n");
    let run = with_system().with("results_pmc_perf_0.csv", pass("A")).with("results_pmc_perf_1.csv", pass("B")).run();
    assert_eq!(
        run.dispatches(),
        ["0/0 k 10", "0/1 j 20", "1/0 k 10 A=1", "1/1 j 20 A=2", "2/0 k 10 B=1", "2/1 j 20 B=2"]
    );
}

#[test]
fn a_wide_table_gives_way_to_its_passes_only_if_they_are_all_there() {
    let table = |counters: &str, row: &str| {
        format!("Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,{counters}\n0,64,{row}\n")
    };
    let passes = || {
        with_system()
            .with("pmc_perf_0.csv", table("A,B", "k,100,110,1,2"))
            .with("pmc_perf_1.csv", table("B,C", "k,200,220,3,4"))
    };
    let whole = passes().with("pmc_perf.csv", table("A,B,C", "k,150,166,1,2,4"));
    assert_eq!(whole.run().dispatches(), ["0/0 k 16", "1/0 k 10 A=1 B=2", "2/0 k 20 B=3 C=4"]);
    assert_eq!(whole.merged().dispatches(), ["0/0 k 16 A=1 B=2 C=4"]);
    assert_eq!(
        passes().with("pmc_perf.csv", table("A,B,D", "k,150,166,1,2,5")).run().dispatches(),
        ["0/0 k 16 A=1 B=2 D=5"]
    );
    assert_eq!(
        passes().with("pmc_perf.csv", table("A,B,C", "j,150,166,1,2,4")).run().dispatches(),
        ["0/0 j 16 A=1 B=2 C=4"]
    );
}

#[test]
fn passes_of_different_builds_are_warned_of() {
    let pass = |vgprs, counter| format!("{LONG}2,7,0,64,k,{vgprs},8,100,110,{counter},1\n");
    let run =
        with_system().with("results_pmc_perf_0.csv", pass(8, "A")).with("results_pmc_perf_1.csv", pass(16, "B")).run();
    assert_says(
        &run.warnings(),
        "results_pmc_perf_0.csv and results_pmc_perf_1.csv are passes over different builds, since `k`",
    );
}

#[test]
fn groups_that_the_launches_of_a_kernel_go_through_are_marked_as_multiplexed() {
    let with = |second: &str| {
        let rows = format!("{LONG}2,7,0,64,k,8,8,100,110,A,1\n2,7,1,64,{second},2\n");
        replay(&with_system().with("results_pmc_perf_0.csv", rows).run())
    };
    assert_eq!(with("k,8,8,200,210,B"), Some(ReplayMode::Rotate));
    assert_eq!(with("k,8,8,200,210,A"), None);
    assert_eq!(with("j,8,8,200,210,B"), None, "each kernel has a filter of its own");
}

#[test]
fn the_tools_own_counter_files_are_joined_to_their_databases() {
    let trace = database(&(PROCESS.to_owned() + "DELETE FROM rocpd_pmc_event@;").replace('@', ""));
    let counters = |rows: &str| {
        gzip(format!("dispatch_id,gpu_id,kernel_id,lds_per_workgroup,counter_id,counter_name,counter_value\n{rows}"))
    };
    let with_pass = |folder: Folder, pass: &str, rows| {
        folder
            .with(format!("out/{pass}/node/77_results.db"), &trace)
            .with(format!("out/{pass}/77_native_counter_collection.csv.gz"), counters(rows))
    };
    let first = "1,1,5,0,0,A_sum,5\n";
    let folder = with_pass(
        with_pass(with_system(), "pmc_perf_2", first),
        "pmc_perf_10",
        "1,1,5,0,0,B_sum,3\n1,1,5,0,0,B_sum,4\n",
    );
    let run = folder.run();
    assert_eq!(run.dispatches()[..2], ["0/1 scale 1000 in step", "1/1 scale 1000 A_sum=5"]);
    assert!(run.dispatches()[2].starts_with("2/1 scale 1000 B_sum=7") && run.dispatches().len() == 3);
    assert_eq!((run.warnings().as_str(), run.gpu().properties["cu_per_gpu"]), ("", 104));
    assert_eq!(Imported::one(&folder.path("out/pmc_perf_2")).dispatches(), ["0/1 scale 1000 in step A_sum=5"]);

    let stray = with_pass(Folder::new(), "pmc_1", "1,1,5,0,0,A_sum,5\n9,1,5,0,0,A_sum,6\n");
    let warnings = stray.with("out/pmc_1/78_native_counter_collection.csv.gz", counters(first)).run().warnings();
    assert_says(&warnings, "it lacks the dispatches of 1 of the values in 77_native_counter_collection.csv.gz");
    assert_says(
        &warnings,
        "78_native_counter_collection.csv.gz: expected the database or kernel trace of the same process",
    );
    assert_says(
        &refusal("77_native_counter_collection.csv.gz", counters(first)),
        "expected the database or kernel trace",
    );
}

#[test]
fn workloads_in_numbered_folders_are_ranks_if_they_ran_together() {
    let runs = |names: [&str; 2], second_start: u64, second_host: &str| {
        let add = |folder: Folder, (name, gpu, start, host): (&str, u32, u64, &str)| {
            let system = format!("workload_name,command,hostname,gpu_arch,cu_per_gpu\napp,./app,{host},gfx90a,104\n");
            let rows = format!("{LONG}{gpu},7,0,64,k,8,8,{start},{},A,1\n", start + 50);
            folder.with(format!("{name}/sysinfo.csv"), system).with(format!("{name}/results_pmc_perf_0.csv"), rows)
        };
        let runs = [(names[0], 2, 100, "a"), (names[1], 3, second_start, second_host)]
            .into_iter()
            .fold(Folder::new(), add)
            .runs();
        let ids: std::collections::BTreeSet<_> =
            runs.iter().map(|run| run.0.metadata().run.clone().unwrap().id).collect();
        let ranks =
            |run: &Imported| run.0.metadata().processes.values().map(|process| process.rank).collect::<Vec<_>>();
        (ids.len(), runs.iter().map(ranks).collect::<Vec<_>>())
    };
    assert_eq!(runs(["10", "2"], 110, "a"), (1, vec![vec![Some(2), Some(10)]]));
    assert_eq!(runs(["rank_0", "rank_1"], 110, "a"), (1, vec![vec![Some(0), Some(1)]]));
    assert_eq!(runs(["0", "1"], 9000, "b"), (1, vec![vec![Some(0)], vec![Some(1)]]), "on two hosts");
    assert_eq!(runs(["0", "1"], 9000, "a"), (2, vec![vec![None]; 2]), "one after the other");
    assert_eq!(runs(["before", "after"], 110, "a"), (2, vec![vec![None]; 2]));
}

#[test]
fn a_total_is_stored_alike_however_each_pass_spells_it() {
    let kinds = |second_pass: &[&str]| {
        let rows = |start: u64, names: &[&str]| {
            let row = |name| format!("2,7,0,64,k,8,8,{start},{},{name},1\n", start + 9);
            LONG.to_owned() + &names.iter().map(row).collect::<String>()
        };
        let folder = with_system().with("results_pmc_perf_0.csv", rows(100, &["SQ_WAVES"]));
        let run = folder.with("results_pmc_perf_1.csv", rows(200, second_pass)).run();
        run.0.metadata().layouts.values().map(|layout| layout.counters[0].kind).collect::<Vec<_>>()
    };
    use rcap_format::CounterKind::{Reported, Total};
    assert_eq!(kinds(&["SQ_WAVES_sum", "Z"]), [Total, Total]);
    assert_eq!(kinds(&["SQ_WAVES", "SQ_WAVES_sum"]), [Reported, Reported]);
}
