//! Children, private runtimes and other tools.

use crate::expect::{self, Mode, in_every_mode, puppet_is_recorded};
use rcap_tests::{Bed, Output, Rocm, Table, programs};
use std::collections::BTreeSet;

fn processes(table: &Table) -> usize {
    table.rows().map(|row| row.int("pid")).collect::<BTreeSet<_>>().len()
}

#[track_caller]
fn record(bed: &Bed, mode: Mode, command: &[&str]) -> Output {
    bed.rcap([&["run", "-o", "run.rcap"][..], &mode.options(), command].concat()).success()
}

fn facts(bed: &Bed) -> String {
    format!("{:?}", rcap_format::Capture::open(bed.path("run.rcap")).unwrap().metadata().processes)
}

#[test]
fn children_forked_before_the_runtime_starts_are_recorded() {
    in_every_mode(|bed, mode| {
        let table = puppet_is_recorded(&bed, mode, "fork run:3 sync join fork run:4 sync join run:5 sync");
        assert_eq!((table.len(), processes(&table)), (12, 3));
    });
}

/// The child runs the exit handlers that it inherited, with its parent's work in flight.
#[test]
fn a_child_forked_later_leaves_its_parents_recording_alone() {
    in_every_mode(|bed, mode| {
        let code_objects = bed.code_objects("hsa_kernels");
        bed.record(mode.options(), "hsa_cases", [&*code_objects, "fork_and_exit"]).prints("done\n");
        assert_eq!(expect::complete(&bed, "run.rcap", mode).len(), 10);
    });
}

#[test]
fn a_forked_child_that_execs_is_recorded() {
    in_every_mode(|bed, mode| {
        let table = puppet_is_recorded(&bed, mode, "run:3 sync fork exec run:4 sync join run:5 sync");
        assert_eq!((table.len(), processes(&table)), (12, 2));
    });
}

#[test]
fn both_images_of_a_process_that_execs_are_recorded() {
    in_every_mode(|bed, mode| {
        let table = puppet_is_recorded(&bed, mode, "run:3 sync sleep:300 exec run:4 sync");
        let identities: BTreeSet<_> = table.rows().map(|row| (row.int("pid"), row.int("dispatch_id"))).collect();
        assert_eq!((identities.len(), processes(&table)), (7, 1), "{table:?}");
    });
}

/// Python closes inherited descriptors in its children, and ends forked workers with `_exit`.
#[test]
fn python_children_that_open_hip_late_are_recorded() {
    const SCRIPT: &str = r#"
import ctypes, multiprocessing, subprocess, sys, time
def work(count: int) -> None:
    ctypes.CDLL(sys.argv[1]).run_kernels(count)
    time.sleep(0.3)
if __name__ == "__main__":
    workers = [multiprocessing.get_context(how).Process(target=work, args=(3,)) for how in ("fork", "spawn")]
    for worker in workers:
        worker.start()
    subprocess.run([sys.argv[2], "4"], check=True)
    work(5)
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
"#;
    in_every_mode(|bed, mode| {
        std::fs::write(bed.path("train.py"), SCRIPT).unwrap();
        record(&bed, mode, &["python3", "train.py", &bed.program("extension.so"), &bed.program("launches")]);
        let table = expect::complete(&bed, "run.rcap", mode);
        assert_eq!((table.len(), processes(&table)), (15, 4));
    });
}

#[test]
fn a_private_copy_of_the_runtime_is_used_and_named() {
    let bed = Bed::new();
    std::fs::create_dir(bed.path("wheel")).unwrap();
    for library in ["libhsa-runtime64.so.1", "libhsa-amd-aqlprofile64.so.1"] {
        std::fs::copy(bed.simulator().stack.libraries().join(library), bed.path("wheel").join(library)).unwrap();
    }
    let search = format!("LD_LIBRARY_PATH={}", bed.path("wheel").display());
    record(&bed, Mode::Counting, &["env", &search, &bed.program("launches")]);
    expect::complete(&bed, "run.rcap", Mode::Counting);
    let facts = facts(&bed);
    assert!(facts.contains("wheel/libhsa-runtime64") && facts.contains("wheel/libhsa-amd-aqlprofile64"), "{facts}");
}

/// As when a wheel brings ROCm 6 to a host that has 7.
#[test]
fn a_program_with_an_older_runtime_than_the_hosts_is_recorded() {
    let bed = Bed::new();
    let search = format!("LD_LIBRARY_PATH={}", Rocm::V6.stack().unwrap().libraries().display());
    let program = programs::build("launches", Rocm::V6).unwrap();
    record(&bed, Mode::Timing, &["env", &search, program.to_str().unwrap()]);
    expect::complete(&bed, "run.rcap", Mode::Timing);
}

#[test]
fn another_hsa_tool_is_loaded_beside_ours() {
    in_every_mode(|bed, mode| {
        let tool = bed.program("other_tool.so");
        let bed = bed.env("HSA_TOOLS_LIB", tool);
        let output = bed.record(mode.options(), "launches", []).prints("other tool loaded");
        assert_eq!(output.values("other tool saw a dispatch").count(), expect::complete(&bed, "run.rcap", mode).len());
    });
}

/// Neither of our runtimes is built with rocprofiler-register, so only the remedy can be checked.
#[test]
fn the_runtime_is_told_not_to_skip_us_for_an_sdk_tool() {
    let environment = record(&Bed::new(), Mode::Timing, &["env"]);
    let remedies = ["HSA_TOOLS_DISABLE_REGISTER=1", "HSA_TOOLS_ROCPROFILER_V1_TOOLS=1"];
    assert!(environment.stdout.lines().any(|line| remedies.contains(&line)), "{environment}");
}

#[test]
fn when_interception_is_refused_the_program_runs_and_the_report_says_so() {
    for rocm in Rocm::ALL {
        let bed = Bed::new().rocm(rocm).env("OTHER_TOOL_REFUSES", "1");
        // First in the list, so that we are handed the table as it leaves it.
        let script = r#"HSA_TOOLS_LIB="$0 $HSA_TOOLS_LIB" exec "$1""#;
        let command = ["sh", "-c", script, &bed.program("other_tool.so"), &bed.program("launches")];
        record(&bed, Mode::Timing, &command).prints("done\n").says("the dispatches of one queue are not recorded: ");
        assert_eq!((bed.truth().dispatches.len(), bed.table(["run.rcap"]).len()), (5, 0));
    }
}

#[test]
fn a_program_that_clears_our_variables_runs_and_the_report_says_so() {
    let bed = Bed::new();
    let command = ["env", "-u", "HSA_TOOLS_LIB", "-u", "RCAP_PLAN", &bed.program("launches")];
    record(&bed, Mode::Counting, &command).prints("done\n").says("never loaded");
}
