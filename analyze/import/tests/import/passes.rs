//! What is joined, and what is kept apart.

use crate::support::*;

/// A counter file of process `pid` that launches each of `kernels` in turn, from the time `start`.
fn counted(pid: u32, gpu: u32, start: u64, counter: &str, kernels: &str) -> String {
    let row = |(id, kernel): (u64, char)| {
        let start = start + 100 * id;
        format!("{id},{gpu},{pid},{pid},64,{kernel},{counter},{},{start},{}\n", u64::from(pid) + id, start + 10 + id)
    };
    let header = "Dispatch_Id,Agent_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,\
        Start_Timestamp,End_Timestamp\n";
    [header.to_owned()].into_iter().chain((1..).zip(kernels.chars()).map(row)).collect()
}

fn parts(run: &Imported) -> Vec<(u32, String, u32)> {
    run.0.metadata().processes.values().map(|it| (it.replay, it.role.clone(), it.pid.unwrap())).collect()
}

#[test]
fn numbered_folders_are_passes_in_the_order_of_their_numbers() {
    let folder = Folder::new().with("pmc_10/h/x.csv", counted(100, 1, 1000, "A", "k"));
    let folder = folder.with("pmc_2/h/x.csv.gz", gzip(counted(200, 1, 9000, "B", "k")));
    assert_eq!(folder.run().dispatches(), ["0/1 k 11 B=201", "1/1 k 11 A=101"]);
    assert_eq!(rcap_import::read(&[folder.path("pmc_10"), folder.path("pmc_2/h/x.csv.gz")]).unwrap().len(), 1);
}

#[test]
fn ranks_are_paired_across_passes_by_their_gpus() {
    let folder = [("1/10", 10, 1, "A"), ("1/11", 11, 2, "A"), ("2/20", 20, 2, "B"), ("2/21", 21, 1, "B")]
        .into_iter()
        .fold(Folder::new(), |folder, (name, pid, gpu, counter)| {
            folder.with(format!("pass_{name}_counter_collection.csv"), counted(pid, gpu, 1000, counter, "k"))
        });
    let expected = [(0, "0.0", 10), (0, "0.1", 11), (1, "0.0", 21), (1, "0.1", 20)];
    assert_eq!(parts(&folder.run()), expected.map(|(replay, role, pid)| (replay, role.to_owned(), pid)));
}

#[test]
fn hosts_of_one_job_share_its_id() {
    let names = ["pmc_1/a/x.csv", "pmc_1/b/x.csv", "pmc_2/a/x.csv", "pmc_2/b/x.csv"];
    let add =
        |folder: Folder, (pid, name)| folder.with(name, counted(pid, 1, 1000, if pid < 3 { "A" } else { "B" }, "k"));
    let runs = (1..).zip(names).fold(Folder::new(), add).runs();
    let [a, b] = [0, 1].map(|at| runs[at].0.metadata().run.clone().unwrap());
    assert_eq!((runs.len(), &a.id, a.host.as_str(), b.host.as_str()), (2, &b.id, "a", "b"));
    assert_eq!(runs[1].dispatches(), ["0/1 k 11 A=3", "1/1 k 11 B=5"]);
}

#[test]
fn a_kernel_that_only_a_later_pass_counted_is_not_lost() {
    let folder = Folder::new().with("pmc_1/x.csv", counted(10, 1, 1000, "A", "k"));
    let run = folder.with("pmc_2/x.csv", counted(20, 1, 9000, "B", "j")).run();
    assert_eq!(run.dispatches(), ["0/1 k 11 A=11", "0/2 j 11", "1/1 j 11 B=21"]);
}

#[test]
fn unnumbered_files_are_passes_only_if_they_count_other_things_in_the_same_program() {
    let beside =
        |second: String| Folder::new().with("a.csv", counted(10, 1, 1000, "A", "kjk")).with("b.csv", second).runs();
    let replays = |runs: Vec<Imported>| {
        runs.iter().map(|run| parts(run).iter().map(|it| it.0).collect()).collect::<Vec<Vec<_>>>()
    };
    assert_eq!(replays(beside(counted(20, 1, 9000, "B", "kkj"))), [[0, 1]], "another pass");
    assert_eq!(replays(beside(counted(20, 1, 9000, "B", "kk"))), [[0, 1]], "a pass with a kernel filter");
    assert_eq!(replays(beside(counted(20, 2, 1001, "A", "kjk"))), [[0, 0]], "another rank");
    assert_eq!(replays(beside(counted(20, 1, 9000, "A", "kjk"))), [[0], [0]], "the same again");
    assert_eq!(replays(beside(counted(20, 1, 9000, "B", "kjj"))), [[0], [0]], "another program");
}

#[test]
fn counters_without_times_borrow_those_of_a_timed_run() {
    let folder = Folder::new().with("counters.csv", "Index,KernelName,pid,grd,A\n0,k,1,64,5\n");
    let run = folder.with("times.csv", "Index,KernelName,pid,grd,BeginNs,EndNs\n0,k,2,64,10,40\n").run();
    assert_eq!(run.dispatches(), ["0/0 k 30", "1/0 k 30 A=5"]);
    assert!(!run.0.metadata().run.as_ref().unwrap().serialised);
}

#[test]
fn dispatches_that_take_turns_through_groups_keep_their_own_counters() {
    let file = counted(10, 1, 1000, "A", "kk").replace("A,12", "B,12");
    assert_eq!(Folder::new().with("a.csv", file).run().dispatches(), ["0/1 k 11 A=11", "0/2 k 12 B=12"]);
}

#[test]
fn the_note_on_joined_passes_tells_files_of_one_name_apart() {
    let folder = Folder::new()
        .with("waves/r.csv", counted(10, 1, 1000, "A", "k"))
        .with("hits/r.csv", counted(20, 1, 9000, "B", "k"));
    assert_says(&folder.run().remarks(), "hits/r.csv and waves/r.csv are joined as passes");
}

#[test]
fn different_builds_are_not_joined_as_passes_in_silence() {
    let build = |pid: u32, counter, vgprs: u32| {
        let file = counted(pid, 1, u64::from(pid) * 100, counter, "k");
        file.replace("Kernel_Name", "VGPR_Count,SGPR_Count,Kernel_Name").replace(",k,", &format!(",{vgprs},16,k,"))
    };
    let pair =
        |names: [&str; 2], vgprs| Folder::new().with(names[0], build(10, "A", 8)).with(names[1], build(20, "B", vgprs));
    assert_eq!(pair(["a.csv", "b.csv"], 8).runs().len(), 1);
    let apart = pair(["a.csv", "b.csv"], 24).runs();
    assert_says(
        &apart[1].warnings(),
        "a.csv and b.csv are not joined as passes: they are of different builds, since `k`",
    );
    assert_eq!(pair(["pmc_1/r.csv", "pmc_2/r.csv"], 8).run().warnings(), "");
    assert_says(
        &pair(["pmc_1/r.csv", "pmc_2/r.csv"], 24).run().warnings(),
        "pmc_1/r.csv and pmc_2/r.csv are passes over different builds",
    );
}

#[test]
fn processes_in_folders_named_after_ranks_get_those_ranks() {
    let ranks = |names: [&str; 2]| {
        let folder = Folder::new().with(format!("{}/r.csv", names[0]), counted(10, 1, 1000, "A", "k"));
        let run = folder.with(format!("{}/r.csv", names[1]), counted(20, 2, 1001, "A", "k")).run();
        run.0.metadata().processes.values().map(|process| process.rank).collect::<Vec<_>>()
    };
    assert_eq!(ranks(["0", "1"]), [Some(0), Some(1)]);
    assert_eq!(ranks(["rank3/node", "rank7/node"]), [Some(3), Some(7)]);
    assert_eq!(ranks(["10", "20"]), [None, None], "these are process ids");
}
