//! `rcap` on a second simulator, written apart from ours in C, to show that it does not lean on ours.

use crate::expect::workgroups;
use rcap_tests::workspace::{self, read};
use rcap_tests::{Bed, Process, Rocm};
use std::process::Command;

const BUILD: &str = r#"set -e
mkdir include && ln -s "$ROCM/usr/include/libdrm" include/drm
cc="gcc -O1 -fno-strict-aliasing -idirafter include -idirafter $ROCM/usr/include -idirafter include/drm"
$cc -shared -fPIC -fvisibility=hidden "$SOURCE/kfd/kfd.c" "$SOURCE/kfd/cp.c" -o libsimgpu.so
$cc -shared -fPIC -I"$SOURCE/pmc" "$SOURCE/kfd/pmc_glue.c" "$SOURCE/pmc/pm4sim.c" -o libpmc.so
$cc "$SOURCE/pmc/learn.c" "$SOURCE/pmc/aqlp.c" "$SOURCE/pmc/pm4sim.c" -ldl -o learn
python3 "$SOURCE/kfd/topology.py" . gfx942"#;

/// The prototype's kernels last this long, and its counters advance by their rate every 10 ns.
const KERNEL_NS: u64 = 50_000;

/// The rate of the SQ block's event 4 at one location.
fn waves_rate(xcc: u64, se: u64) -> u64 {
    1 + (se << 7 | 4 << 10 | 6 << 20 | xcc << 26)
}

#[test]
fn rcap_times_and_counts_on_the_c_prototype() {
    let source = workspace::root().with_file_name("shared").join("prototype");
    if !source.exists() {
        return rcap_tests::skip("the C prototype is not beside the repository");
    }
    let (bed, stack) = (Bed::new(), Rocm::V7.stack().unwrap());
    read(
        Command::new("sh").args(["-c", BUILD]).current_dir(bed.path("")).env("ROCM", &stack.root).env("SOURCE", source),
    )
    .unwrap();
    std::fs::write(bed.path("map"), read(stack.command(bed.path("learn"), None).arg("MI300X")).unwrap()).unwrap();

    let preload = std::env::join_paths([bed.path("libsimgpu.so"), bed.path("libpmc.so")]).unwrap();
    let mut rcap = stack.command(bed.tool("rcap"), Some(&preload));
    rcap.current_dir(bed.path("")).env("SIMGPU_ROOT", bed.path("")).env("SIMGPU_PMC_MAP", bed.path("map"));
    rcap.env("SIMGPU_PMC_XCCS", "8").env("SIMGPU_KERNEL_NS", KERNEL_NS.to_string());
    rcap.args(["run", "-m", "SQ_WAVES", "-o", "run.rcap", &bed.program("launches"), "12", "0", "3"]);
    Process::spawn(&mut rcap, false).wait().success().prints("done\n");

    let table = bed.table(["run.rcap", "-m", "SQ_WAVES", "--dims", "all"]);
    assert_eq!(table.len(), 12 * 32);
    for (row, number) in table.rows().zip(0..) {
        assert!(row.text("kernel").starts_with("spin_for") && workgroups(row) == 1 + number / 32, "{row:?}");
        assert!(row.int("duration_ns").abs_diff(KERNEL_NS) < KERNEL_NS / 100, "{row:?}");
        assert_eq!(row.int("SQ_WAVES"), waves_rate(row.int("xcc"), row.int("se")) * (KERNEL_NS / 10), "{row:?}");
    }
}
