//! rocprof-compute's folders.

use rcap_format::Dimension;

use crate::support::*;

pub const WORKLOAD: [&str; 4] = [
    "0/0 scale 2000.5 SQC_DCACHE_REQ_READ_8=5 SQ_INSTS_VMEM=2048 SQ_WAVES=1024 TCC_HIT=3000 TCC_MISS=1000 TCC_HIT=91,92,NaN",
    "0/1 reduce 500 SQC_DCACHE_REQ_READ_8=6 SQ_INSTS_VMEM=100 SQ_WAVES=64 TCC_HIT=100 TCC_MISS=300 TCC_HIT=3,4,NaN",
    "1/0 reduce NaN SQ_INSTS_VMEM=128 SQ_INST_LEVEL_VMEM+=25600",
    "1/1 scale NaN SQ_INSTS_VMEM=2000 SQ_INST_LEVEL_VMEM+=1000000",
];

fn with_system() -> Folder {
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
    assert_eq!(
        with_system().with("pmc_perf.csv.gz", gzip(header.to_owned() + &passes.concat())).run().dispatches(),
        expected
    );
    let add = |folder: Folder, (at, rows)| {
        folder.with(format!("results_pmc_perf_{at}.csv.gz"), gzip(header.to_owned() + rows))
    };
    assert_eq!(passes.into_iter().enumerate().fold(with_system(), add).run().dispatches(), expected);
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
    assert_eq!(folder.run().dispatches(), [["0/0 k 12.5 A=1 B=4", "0/1 j 60 A=2 B=3"], levels].concat());
    let timed = folder.with("timestamps.csv", format!("{header}\n1,64,k,100,107\n2,64,j,200,209\n"));
    assert_eq!(timed.run().dispatches()[..2], ["0/1 k 7 A=1 B=4", "0/2 j 9 A=2 B=3"]);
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
