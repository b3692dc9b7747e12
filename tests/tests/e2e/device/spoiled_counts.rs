//! What spoils counts on real GPUs: units that are fused off, a desktop, and the peak TOPS limiter.

use super::{for_each, metadata, samples, total, waves_launched};
use crate::expect::{self, Mode};
use rcap_tests::{Bed, Fault, Machine, Model, Process, ProfilerLock};

/// Launches of 1 to 80 workgroups: some fill only a few WGPs, and some all.
const LAUNCHES: [&str; 2] = ["run:80", "sync"];
const MATRIX_COUNTER: &str = "SQ_INSTS_MFMA";

#[test]
fn waves_are_exact_on_a_cut_down_radeon() {
    // Beside a whole GPU of the same architecture, which must keep its own layout.
    let bed = Bed::new().gpus([Model::W7800, Model::Rx7900xtx]);
    expect::puppet_is_recorded(&bed, Mode::Counting, "run:80 sync gpu:1 run:80 sync");
}

#[test]
fn exactly_the_wgps_that_are_fused_off_read_zero() {
    let bed = Bed::new().gpus([Model::W7800]);
    bed.record(["-m", "SQ_WAVES"], "matrix", []);
    let table = bed.table(["run.rcap", "-m", "SQ_WAVES", "--dims", "all"]);
    assert_eq!(table.len(), 6 * 2 * 4);
    for cell in table.rows() {
        let [se, sa, wgp] = ["se", "sa", "wgp"].map(|dimension| cell.int(dimension) as u32);
        assert_eq!(cell.int("SQ_WAVES") > 0, Model::W7800.has_wgp(se, sa, wgp), "{cell:?}");
    }
}

#[test]
fn samples_are_exact_on_a_cut_down_radeon() {
    let bed = Bed::new().gpus([Model::W7800]).machine(|machine| machine.profiler_lock = ProfilerLock::Absent);
    bed.record(["--sample", "2ms", "-m", "SQ_WAVES"], "puppet", LAUNCHES);
    assert_eq!(total(&samples(&bed, "run.rcap", "SQ_WAVES"), "SQ_WAVES"), waves_launched(&bed));
}

#[test]
fn the_doctor_passes_a_cut_down_radeon() {
    Bed::new().gpus([Model::W7800]).rcap(["doctor"]).success().prints("70 compute units").prints("32 counted, of 32");
}

#[test]
fn a_cut_down_radeon_is_only_timed_if_the_driver_does_not_tell_its_gaps() {
    let bed = Bed::new().gpus([Model::W7800]).fault(Fault::NoDeviceInfo);
    bed.record(["-m", "SQ_WAVES"], "puppet", ["run:3", "sync"]).says("which of its compute units are fused off");
    let table = bed.table(["run.rcap"]);
    assert!(table.len() == 3 && table.rows().all(|row| row.text("status") == "unmeasured"), "{table:?}");
    // A whole GPU has nothing to ask.
    let whole = Bed::new().gpus([Model::Rx7900xtx]).fault(Fault::NoDeviceInfo);
    expect::puppet_is_recorded(&whole, Mode::Counting, "run:3 sync");
}

#[test]
fn counts_with_a_desktops_waves_are_not_passed_as_good() {
    for_each(&[Model::Rx7900xtx, Model::Rx9070xt], |model| {
        let bed = Bed::new().gpus([model]).fault(Fault::Desktop);
        bed.record(["-m", "SQ_WAVES"], "puppet", ["run:12", "sync"]).says("GPU 0 drives a display (DP-2)");
        assert!(metadata(&bed).notes.iter().any(|note| note.warning && note.text.contains("drives a display")));
        let (table, truth) = (Mode::Counting.table(&bed, "run.rcap"), bed.truth());
        let mut spoiled = 0;
        for (row, dispatch) in expect::pair(&table, &truth.dispatches) {
            if truth.read_of(dispatch).unwrap().counters[0].total == dispatch.waves {
                expect::row_is_true(row, dispatch, Mode::Counting);
            } else {
                let is_flagged = row.text("status") == "unmeasured" && row.text("reason").contains("more waves");
                assert!(is_flagged && row.is_null("SQ_WAVES") && !row.is_null("duration_ns"), "{row:?}");
                spoiled += 1;
            }
        }
        assert_eq!(spoiled, 4);
    });
}

#[test]
fn extra_waves_on_a_gpu_that_cannot_draw_are_marked_and_warned_of() {
    let bed = Bed::new().fault(Fault::Desktop);
    bed.record(["-m", "SQ_WAVES"], "puppet", ["run:12", "sync"]).says("GPU 0 counted more waves than were launched");
    let (table, truth) = (Mode::Counting.table(&bed, "run.rcap"), bed.truth().dispatches);
    for (row, dispatch) in expect::pair(&table, &truth) {
        assert_eq!(row.text("reason").contains("preempted"), row.int("SQ_WAVES") > dispatch.waves, "{row:?}");
    }
    bed.ranalyze(["table", "run.rcap"]).success().says("counted more waves");
}

#[test]
fn a_display_is_mentioned_only_where_it_matters() {
    let desktop = Bed::new().gpus([Model::Rx7900xtx, Model::Mi210]).fault(Fault::Desktop);
    let headless = Bed::new().gpus([Model::Rx7900xtx]);
    for (bed, options) in [(&desktop, "--set timing"), (&desktop, "-m SQ_WAVES --gpu 1"), (&headless, "-m SQ_WAVES")] {
        let output = bed.record(options.split(' '), "puppet", ["run:3", "sync"]);
        assert!(!output.stderr.contains("display"), "{output}");
    }
}

fn limited(lock: ProfilerLock) -> Bed {
    Bed::new().fault(Fault::PeakTopsLimiter).machine(|machine| machine.profiler_lock = lock)
}

fn limiter(bed: &Bed) -> String {
    std::fs::read_to_string(Machine::limiter_path(bed.simulator().folder(), 0)).unwrap().trim().to_owned()
}

fn matrix_instructions(bed: &Bed) -> u64 {
    total(&bed.table(["run.rcap", "-m", MATRIX_COUNTER]), MATRIX_COUNTER)
}

#[test]
fn the_limiter_is_off_while_counting_and_on_again_afterwards() {
    for_each(&[ProfilerLock::OutOfTree, ProfilerLock::Mainline, ProfilerLock::Padded], |lock| {
        // It takes no privilege, unlike the lock.
        let bed = limited(lock).fault(Fault::LockDenied);
        bed.record(["-m", MATRIX_COUNTER], "matrix", []).says("peak TOPS limiter is off");
        assert!(matrix_instructions(&bed) > 0);
        assert_eq!(metadata(&bed).agents.values().last().unwrap().attributes["peak_tops_limiter"], "disabled");
        assert_eq!(limiter(&bed), "enabled");
        bed.record(["--sample", "5ms", "-m", MATRIX_COUNTER], "matrix", []);
        assert!(total(&samples(&bed, "run.rcap", MATRIX_COUNTER), MATRIX_COUNTER) > 0);
    });
}

#[test]
fn the_limiter_stays_off_until_the_last_counting_run_ends_and_timing_leaves_it_alone() {
    let bed = limited(ProfilerLock::Mainline);
    let start = |name: &str, options: [&str; 2]| {
        let mut rcap = bed.command(bed.tool("rcap"));
        rcap.args(["run", "-o", name]).args(options).args(["sh", "-c", "echo ready; read -r _; true"]);
        let rcap = Process::spawn(&mut rcap, true);
        rcap.line("ready");
        rcap
    };
    let _timing = start("timing.rcap", ["--set", "timing"]);
    assert_eq!(limiter(&bed), "enabled");
    for (mut run, then) in [("first.rcap", "disabled"), ("second.rcap", "enabled")]
        .map(|(name, then)| (start(name, ["-m", MATRIX_COUNTER]), then))
    {
        run.wait().success();
        assert_eq!(limiter(&bed), then);
    }
}

#[test]
fn a_limiter_that_cannot_be_turned_off_is_warned_of() {
    let bed = limited(ProfilerLock::Absent);
    bed.record(["-m", MATRIX_COUNTER], "matrix", []).says("peak TOPS limiter is on").says("ptl/ptl_enable");
    assert_eq!(matrix_instructions(&bed), 0);
    assert!(metadata(&bed).notes.iter().any(|note| note.warning && note.text.contains("peak TOPS limiter")));
    bed.rcap(["doctor"]).code(2).prints("WARN  peak TOPS");
    limited(ProfilerLock::Mainline).rcap(["doctor"]).success().prints("ok    peak TOPS");
}
