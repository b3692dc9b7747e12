//! Two jobs never become one run, whatever their launcher tells their ranks.

use rcap_format::Capture;
use rcap_tests::Bed;
use std::collections::BTreeMap;

const TORCHRUN: &str = "WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none";

fn stored_id(bed: &Bed, file: &str) -> String {
    Capture::open(bed.path(file)).unwrap().metadata().run.clone().unwrap().id
}

/// The ranks of each run in a folder, each with its number of dispatches.
fn runs(bed: &Bed, folder: &str) -> Vec<Vec<(u64, usize)>> {
    let mut runs = BTreeMap::<String, BTreeMap<u64, usize>>::new();
    for row in bed.table([folder]).rows() {
        *runs.entry(row.text("run_id").into()).or_default().entry(row.int("rank")).or_default() += 1;
    }
    let mut runs: Vec<_> = runs.into_values().map(Vec::from_iter).collect();
    runs.sort();
    runs
}

#[test]
fn the_same_rank_twice_is_two_runs() {
    for variables in ["PMI_RANK=0 PMI_SIZE=2".to_owned(), format!("RANK=0 {TORCHRUN}")] {
        let bed = Bed::new();
        for file in ["%j/first.rcap", "%j/second.rcap"] {
            let rcap = [&bed.tool("rcap"), "run", "-o", file, &bed.program("puppet"), "run:3", "sync"];
            bed.run("env", variables.split(' ').chain(rcap)).success();
        }
        let folder = if variables.starts_with("PMI") { "0" } else { "none" };
        bed.ranalyze([folder]).success().says("both hold rank 0").says("the inputs mix 2 different runs");
        assert_eq!(runs(&bed, folder), [[(0, 3)], [(0, 3)]]);
        bed.ranalyze(["export", folder, "-o", "set"]).success();
        assert_eq!(bed.path("set/dispatches").read_dir().unwrap().count(), 2);
    }
}

/// The ranks start in the order A0, B0, A1, B1, so that the order in time would pair them wrongly.
#[test]
fn jobs_that_run_at_once_are_told_apart_by_their_launchers() {
    let bed = Bed::new();
    let script = r#"mkdir job; mkfifo a0 b0 a1 b1 end
        rank() { read -r _ <$1$2; PMI_SIZE=2 PMI_RANK=$2 "$0" run -o job/$1.rcap "$program" run:$3 sync; echo >$4; }
        program=$1
        (rank a 0 2 b0; rank a 1 2 b1) &
        (rank b 0 5 a1; rank b 1 5 end) &
        echo >a0; read -r _ <end"#;
    bed.run("sh", ["-c", script, &bed.tool("rcap"), &bed.program("puppet")]).success();
    assert_eq!(runs(&bed, "job"), [[(0, 2), (1, 2)], [(0, 5), (1, 5)]]);
}

#[test]
fn each_schedulers_id_and_the_users_own_tell_jobs_apart() {
    let bed = Bed::new();
    let id = |variable: &str, rank: u32, options: &[&str]| {
        let (rank, rcap) = (format!("PMI_RANK={rank}"), bed.tool("rcap"));
        let start = [variable, &rank, "PMI_SIZE=2", &rcap, "run", "--force", "-o", "%r.rcap"];
        bed.run("env", start.into_iter().chain(options.iter().copied()).chain(["true"])).success();
        stored_id(&bed, &format!("{}.rcap", &rank[9..]))
    };
    for name in ["PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID", "PMI_KVSNAME", "SLURM_STEP_ID"] {
        let (first, second) = (format!("{name}=1"), format!("{name}=2"));
        assert_eq!(id(&first, 0, &[]), id(&first, 1, &[]));
        assert_ne!(id(&first, 0, &[]), id(&second, 0, &[]));
    }
    assert_eq!(id("PBS_JOBID=1", 1, &["--run-id", "night 7"]), "night 7");
    bed.rcap(["run", "--run-id", "", "true"]).code(125).says("empty");
}

#[test]
fn two_torchruns_with_the_default_id_and_port_store_different_ids() {
    let bed = Bed::new();
    // Each rank is behind a script of the user's.
    let launcher = format!(
        r#"for rank in 0 1; do
            env {TORCHRUN} LOCAL_WORLD_SIZE=2 RANK=$rank sh -c '"$0" run -o "$1" true; true' "$1" "$2"
        done"#
    );
    std::fs::write(bed.path("torchrun"), launcher).unwrap();
    let ids = ["a", "b"].map(|job| {
        bed.run("sh", ["torchrun", &bed.tool("rcap"), &format!("{job}.rcap")]).success();
        [0, 1].map(|rank| stored_id(&bed, &format!("{job}-rank{rank}.rcap")))
    });
    assert!(ids[0][0] == ids[0][1] && ids[1][0] == ids[1][1] && ids[0][0] != ids[1][0], "{ids:?}");
}
