//! Each tool's own files.

use crate::support::*;

#[test]
fn one_processs_traces_and_counters_become_one_row_per_dispatch() {
    let run = Imported::one(&fixture("trace"));
    let counted = "0/2 reduce 400 in step SQ_WAVES=64 SQ_WAVES_min=24 SQ_WAVES_max=40 SQ_WAVES_avr=32";
    assert_eq!(run.dispatches(), ["0/1 scale 1000 in step/forward", counted]);
    let activity = [
        "1000 range step",
        "1100 call hipMemcpy",
        "2000 range step/forward",
        "2100 call hipLaunchKernel",
        "2600 call hipLaunchKernel",
        "7000 mark done",
        "1200 host_to_device to node 6, None bytes",
        "900 allocate 7f0000001000 on node Some(6), Some(4096) bytes",
        "6600 free 7f0000001000 on node Some(6), Some(4096) bytes",
        "6800 free 7f0000009000 on node None, None bytes",
    ];
    assert_eq!(run.activity(), activity);
    let first = run.0.dispatches(&run.0.dispatch_chunks()[0]).unwrap();
    assert_eq!((first.rows[0].submit_ns, first.launches[0].grid), (Some(2100), [256, 256, 1]));
    assert_eq!(run.warnings(), "");
}

#[test]
fn without_calls_a_kernel_is_only_in_ranges_that_it_surely_was_launched_in() {
    let markers = text("trace/77_marker_api_trace.csv").replace("1000,3000", "1000,6900");
    let folder = Folder::copy_of("trace").with("77_marker_api_trace.csv", markers);
    std::fs::remove_file(folder.path("77_hip_api_trace.csv")).unwrap();
    let run = folder.run();
    assert_eq!(run.dispatches()[0], "0/1 scale 1000 in step");
    assert_says(&run.warnings(), "--hip-runtime-trace");
}

#[test]
fn agents_are_found_in_each_numbering() {
    for (spelled, node, gpu) in [("1", 6, 0), ("\"Agent 2\"", 7, 1), ("\"Agent 7\"", 7, 1), ("\"GPU 1\"", 7, 1)] {
        let trace = text("trace/77_kernel_trace.csv").replace("DISPATCH\",1,", &format!("DISPATCH\",{spelled},"));
        let folder = Folder::copy_of("trace").with("77_kernel_trace.csv", trace);
        let run = Imported::one(&folder.path("77_kernel_trace.csv"));
        assert_eq!((run.gpu().node, run.gpu().gpu, run.gpu().arch.as_str()), (node, Some(gpu), "gfx90a"), "{spelled}");
        assert_eq!(run.dispatches(), ["0/1 scale 1000", "0/2 reduce 400"], "a named file is read alone");
    }
}

#[test]
fn old_and_new_generations_of_columns_are_read() {
    let cases = [
        // rocprofv3 before it had dispatch ids.
        (
            "Correlation_Id,Agent_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value\n9,1,64,k,SQ_WAVES,1e+00\n",
            "0/9 k NaN SQ_WAVES=1",
        ),
        (
            "Guid,Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Later_Id\na-b,K,Agent 1,3,k,10,15,8\n",
            "0/3 k 5",
        ),
        (
            "Index,KernelName,gpu-id,grd,wgr,vgpr,fbar,obj,FETCH_SIZE,BeginNs,EndNs\n0,k.kd,0,64,64,4,0,0x7f,6.25,10,17\n",
            "0/0 k 7 FETCH_SIZE=6.25",
        ),
        (
            "Dispatch_ID,GPU_ID,Queue_Index,GRD,WGR,OBJ,Kernel_Name,Start_Timestamp,End_Timestamp,MY_sum\n\n1,4,1,64,64,1,k (.kd),0,0,3\n",
            "0/1 k NaN MY_sum=3",
        ),
    ];
    for (file, expected) in cases {
        assert_eq!(Folder::new().with("any name", file).run().dispatches(), [expected]);
    }
}

#[test]
fn rocprof_v2s_calls_are_not_taken_for_dispatches() {
    let calls =
        "Domain,Function,Kernel_Name,Start_Timestamp,End_Timestamp,Correlation_ID\nHIP_API_DOMAIN,hipFree,,5,9,1\n";
    let run = Folder::new().with("hip_api_trace.csv", calls).run();
    assert_eq!((run.dispatches(), run.activity()), (vec![], vec!["5 call hipFree".to_owned()]));
}

#[test]
fn a_grid_of_more_than_32_bits_keeps_its_size() {
    let run = Folder::new().with("a.csv", "Index,KernelName,grd,wgr\n0,k,12884901888,256\n").run();
    let grid = run.0.dispatches(&run.0.dispatch_chunks()[0]).unwrap().launches[0].grid;
    assert_eq!(grid.map(u64::from).iter().product::<u64>(), 12_884_901_888);
}

#[test]
fn rocprof_v1_takes_its_gpu_from_the_rocminfo_dump() {
    let dump = "HSA Agents\nAgent 1\n Name: Some CPU\n Node: 0\n Device Type: CPU\nAgent 2\n Name: gfx908\n Node: 1\n \
        Device Type: GPU\n Compute Unit: 120\n Wavefront Size: 64(0x40)\n ISA 1\n  Name: amdgcn-amd-amdhsa--gfx908\n";
    let folder = Folder::new().with("r.csv", "Index,KernelName,gpu-id,grd\n0,k,0,64\n").with("r.sysinfo.txt", dump);
    let run = Imported::one(&folder.path("r.csv"));
    let gpu = run.gpu();
    assert_eq!((gpu.arch.as_str(), gpu.properties["cu_per_gpu"], gpu.properties["wave_size"]), ("gfx908", 120, 64));
}

pub const COUNTED: &str =
    "0/1 scale 1000 in step L2CacheHit=62.5 SQ_WAVES=1024 SQ_WAVES_min=24 SQ_WAVES_max=1000 SQ_WAVES_avr=512";
pub const ACTIVITY: [&str; 5] = [
    "1000 range step",
    "2100 call hipLaunchKernel",
    "1200 host_to_device to node 6, Some(4096) bytes",
    "900 allocate 7f0000001000 on node Some(6), Some(4096) bytes",
    "6600 free 7f0000001000 on node Some(6), Some(4096) bytes",
];

#[test]
fn json_is_read_with_its_counters_and_without_its_environment() {
    let json = text("77_results.json");
    let older = json.replace("\"value\":24.0", "\"record_counter\":{\"counter_value\":24.0}");
    for bytes in [gzip(&json), older.into_bytes()] {
        let run = Folder::new().with("results", bytes).run();
        assert_eq!(run.dispatches(), [COUNTED]);
        assert_eq!(run.activity(), ACTIVITY);
        assert_eq!((run.gpu().properties["max_mclk"], run.gpu().host.as_str()), (1600, "node"));
        assert_eq!(run.0.metadata().kernels.len(), 1);
        assert!(!format!("{:?}", run.0.metadata()).contains("hunter2"));
    }
}

#[test]
fn a_process_in_two_formats_or_two_places_counts_once() {
    let trace = text("trace/77_kernel_trace.csv").lines().take(2).collect::<Vec<_>>().join("\n");
    let folder = Folder::new().with("77_results.json", text("77_results.json")).with("77_kernel_trace.csv", &trace);
    let folder = folder.with("77_hip_api_trace.csv", text("trace/77_hip_api_trace.csv")).with("copy/x.csv", &trace);
    let run = folder.run();
    assert_eq!(run.dispatches(), [COUNTED]);
    assert_eq!(run.activity(), ACTIVITY);
}

#[test]
fn statistics_that_disagree_with_their_trace_are_named() {
    let cut = text("trace/77_kernel_trace.csv").lines().take(2).collect::<Vec<_>>().join("\n");
    let folder = Folder::new().with("77_kernel_trace.csv", cut);
    let folder = folder.with("77_kernel_stats.csv", text("trace/77_kernel_stats.csv"));
    assert_says(&folder.run().warnings(), "77_kernel_stats.csv counts 2 dispatches, but its trace has 1");

    let statistics = "Name,Calls,TotalDurationNs\nk,5,50\n";
    let rocprof = Folder::new().with("results.csv", "Index,KernelName,grd\n0,k,64\n");
    let rocprof = rocprof.with("results.hip_stats.csv", statistics).with("other.stats.csv", statistics);
    assert_eq!(rocprof.run().warnings(), "", "these are not of its kernels");
    assert_says(&rocprof.with("results.stats.csv", statistics).run().warnings(), "counts 5 dispatches");
}

#[test]
fn a_missing_instance_leaves_the_extremes_unknown() {
    let run = Folder::new().with("a.json", text("77_results.json").replace("1000.0", "null")).run();
    assert_says(&run.dispatches()[0], "SQ_WAVES=NaN SQ_WAVES_min=NaN SQ_WAVES_max=NaN");
}

#[test]
fn a_file_beside_its_gzipped_copy_counts_once() {
    let folder = Folder::copy_of("trace").with("77_hip_api_trace.csv.gz", gzip(text("trace/77_hip_api_trace.csv")));
    assert_eq!(folder.run().activity(), Imported::one(&fixture("trace")).activity());
}
