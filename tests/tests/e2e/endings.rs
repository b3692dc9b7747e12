//! A kernel that the program saw finish has its times, however the program or `rcap` then ends.

use crate::expect::{self, Mode, in_every_mode};
use crate::replay::TWO_PASSES;
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use rcap_format::Capture;
use rcap_tests::{Bed, Process, Rocm, TruthLevel};
use std::collections::BTreeSet;
use std::time::Duration;

/// What a killed recorder may lose.
const LAST_STRETCH: Duration = Duration::from_secs(1);

const MODES: [(Rocm, &str); 9] = [
    (Rocm::V7, ""),
    (Rocm::V7, "--set timing"),
    (Rocm::V6, "--set timing"),
    (Rocm::V7, "-m SQ_WAVES"),
    (Rocm::V7, "--replay app -m PASSES"),
    (Rocm::V7, "--replay rotate -m PASSES"),
    (Rocm::V7, "--replay kernel -m PASSES --launches 2,5"),
    (Rocm::V7, "--sample 5ms -m SQ_WAVES"),
    (Rocm::V7, "--set timing --snapshot saved --launches 2"),
];

#[test]
fn an_exit_without_handlers_right_after_a_wait_loses_no_times() {
    in_every_mode(|bed, mode| {
        for wait in ["sync", "drain", "copy:4096 sync"].repeat(3) {
            bed.clear_truth();
            bed.record(mode.options(), "puppet", format!("run:1 sync sleep:30 run:20 {wait} _exit:0").split(' '));
            expect::complete(&bed, "run.rcap", mode);
        }
    });
}

#[test]
fn a_forked_worker_that_ends_without_handlers_loses_no_times() {
    let bed = Bed::new();
    let worker = "fork run:1 sync sleep:10 run:20 sync _exit:0 join ";
    expect::puppet_is_recorded(&bed, Mode::Timing, worker.repeat(5).trim_end());
}

#[test]
fn after_a_crash_the_kernel_that_hung_is_named() {
    in_every_mode(|bed, mode| {
        for _ in 0..4 {
            let steps = "run:1 sync sleep:20 empty:20 sync gate abort".split(' ');
            Process::spawn(&mut bed.record_command(mode.options(), "puppet", steps), false).wait();
            let summary = bed.ranalyze(["run.rcap"]).success();
            let text = summary.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(text.contains("wait_for_flag (dispatch 22) was probably running"), "{summary}");
        }
    });
}

/// Returns how many launches the program had waited for.
fn end_somehow(bed: &Bed, options: &str, random: &mut fastrand::Rng) -> u64 {
    let burst = |random: &mut fastrand::Rng| {
        let then = ["sync", "sync", "sync sleep:7", "sleep:1"][random.usize(..4)];
        format!("stream:{} run:{}:{} {then}", random.u32(..3), random.u32(1..40), random.u32(2_000..200_000))
    };
    let bursts: Vec<_> = (0..random.u32(1..10)).map(|_| burst(random)).collect();
    let (kind, own_end) = (random.u32(..16), ["_exit:3", "abort", "segfault", "raise:9", "exit:3"][random.usize(..5)]);
    let ending = match kind {
        0..10 => own_end,
        10..15 => "sleep:100000",
        _ => "say:idle sleep:100000",
    };
    let steps = format!("journal:journal run:1 sync say:ready {} {ending}", bursts.join(" "));
    println!("{kind}: {options} -- {steps}");
    let mut rcap =
        Process::spawn(&mut bed.record_command(options.split_whitespace(), "puppet", steps.split(' ')), false);
    let pid: u32 = rcap.line("ready ").parse().unwrap();
    let mut pause = |most_us: u64| std::thread::sleep(Duration::from_micros(random.u64(..most_us)));
    match kind {
        0..6 => {}
        // The whole job, or the recorder alone, stands still while the program may be ending.
        6..10 => {
            pause(20_000);
            let send = |signal| if kind < 8 { rcap.signal_group(signal) } else { rcap.signal(rcap.pid(), signal) };
            send(SIGSTOP);
            pause(150_000);
            send(SIGCONT);
        }
        10..15 => {
            pause(40_000);
            if kind == 14 {
                rcap.signal(pid, SIGSTOP);
                pause(150_000);
            }
            rcap.signal(pid, if kind == 13 { SIGTERM } else { SIGKILL });
        }
        _ => {
            rcap.line("idle ");
            std::thread::sleep(LAST_STRETCH);
            rcap.signal_group(SIGKILL);
        }
    }
    rcap.wait();
    u64::from_ne_bytes(std::fs::read(bed.path("journal")).unwrap()[8..].try_into().unwrap())
}

/// `RCAP_TEST_ENDINGS` sets the number of runs, and `RCAP_TEST_SEED` repeats the programs of a failed test.
#[test]
fn no_ending_in_any_mode_loses_the_times_of_a_kernel_that_was_waited_for() {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seed = number("RCAP_TEST_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("RCAP_TEST_SEED={seed}");
    let random = &mut fastrand::Rng::with_seed(seed);
    for (rocm, options) in MODES.into_iter().cycle().take(number("RCAP_TEST_ENDINGS").unwrap_or(72) as usize) {
        let bed = Bed::new().rocm(rocm).truth_level(TruthLevel::Off);
        let waited_for = end_somehow(&bed, &options.replace("PASSES", TWO_PASSES), random);
        let (capture, mut timed) = (Capture::open(bed.path("run.rcap")).unwrap(), BTreeSet::new());
        for chunk in capture.dispatch_chunks() {
            let rows = capture.dispatches(chunk).unwrap().rows;
            timed.extend(rows.iter().filter(|row| row.time.is_some()).map(|row| row.id.0));
        }
        let lost: Vec<u64> = (1..=waited_for).filter(|id| !timed.contains(id)).collect();
        assert!(waited_for > 0 && lost.is_empty(), "of {waited_for} launches, these have no times: {lost:?}");
    }
}
