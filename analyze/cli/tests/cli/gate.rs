//! `diff --fail-if` as a check for CI, which must fail on what is real and only on that.

use std::fs;

use rcap_format::Status;

use crate::fixture::*;
use crate::harness::{Folder, Outcome};

type Kernels<'a> = &'a [(&'a str, &'a [u64])];

const STEADY: &[u64] = &[99_000, 100_000, 101_000, 100_000, 100_000];
const THRICE: &[u64] = &[297_000, 300_000, 303_000, 300_000, 300_000];

/// A program that ended well, after these launches of each kernel.
fn run(kernels: Kernels) -> Recording {
    let launches = kernels.iter().flat_map(|&(name, durations)| durations.iter().map(move |&ns| (name, ns)));
    let rows: Vec<Row> = (1..).zip(launches).map(|(id, (name, ns))| row(id, name, ns, &[])).collect();
    let mut recording = Recording::of(Vec::new(), &rows);
    recording.end.exit_code = Some(0);
    recording
}

fn compare(before: &Recording, after: &Recording, flags: &str) -> Outcome {
    let folder = Folder::with(before);
    folder.save("after.rcap", after);
    folder.try_run(&format!("diff run.rcap after.rcap {flags}"))
}

fn gate(before: Kernels, after: Kernels) -> Outcome {
    compare(&run(before), &run(after), "--fail-if 'duration_ns > +5%'")
}

#[track_caller]
fn assert_fails(outcome: &Outcome, cause: &str) {
    assert_eq!(outcome.status, 1, "{}", outcome.err);
    assert!(outcome.err.lines().any(|line| line.starts_with("failed: ") && line.contains(cause)), "{}", outcome.err);
}

#[test]
fn noise_and_trifles_pass_and_are_named() {
    let before: Kernels = &[("big", STEADY), ("jumpy", &[5_000, 25_000]), ("tiny", &[3000])];
    let after: Kernels = &[("big", STEADY), ("jumpy", &[8_000, 28_000]), ("tiny", &[4000])];
    assert_eq!(gate(before, after).warns("also holds for 2 rows").warns("jumpy, tiny").status, 0);
    assert_fails(&compare(&run(before), &run(after), "--kernel tiny --fail-if 'duration_ns > +5%'"), "tiny went from");
    assert_eq!(gate(&[("a", &[50, 150]), ("b", &[150, 50])], &[("a", &[60, 160]), ("b", &[160, 60])]).status, 0);
}

#[test]
fn a_slower_kernel_fails_even_if_the_total_hardly_moves_or_a_slow_first_launch_hides_it() {
    let outcome = gate(&[("big", STEADY), ("small", &[5000, 5001])], &[("big", STEADY), ("small", &[5500, 5501])]);
    assert_fails(outcome.omits("total kernel time"), "small went from");
    assert_fails(
        &gate(
            &[("a", &[900_000, 100, 101, 102, 100, 101])],
            &[("a", &[900_000, 30_000, 30_001, 30_002, 30_000, 30_001])],
        ),
        "a went",
    );
}

#[test]
fn the_total_fails_where_no_matched_row_does() {
    let total = "the total kernel time went from";
    assert_fails(&gate(&[("a", STEADY)], &[("a", STEADY), ("new", STEADY)]), total);
    assert_fails(&gate(&[("a", STEADY), ("b", STEADY)], &[("c", THRICE), ("d", STEADY)]), total);
    assert_fails(&gate(&[("a", STEADY)], &[("a", &STEADY.repeat(2))]), total);
    let names: Vec<String> = (0..200).map(|number| format!("k{number}")).collect();
    let [before, after] =
        [&[1000, 1200], &[1100, 1300]].map(|ns| names.iter().map(|name| (&**name, &ns[..])).collect::<Vec<_>>());
    assert_fails(&gate(&before, &after), total);
}

#[test]
fn a_lone_removed_kernel_is_compared_with_a_lone_added_one() {
    let [before, after] = [run(&[("gemm", STEADY), ("b", STEADY)]), run(&[("gemm_v2", THRICE), ("b", STEADY)])];
    assert_fails(&compare(&before, &after, "--fail-if 'duration_ns > +150%'"), "gemm_v2 went from 100,000 to 300,000");
    for by in ["kernel", "kernel,shape"] {
        let table = compare(&before, &after, &format!("--by {by} --format csv"));
        assert_eq!(
            table.warns("gemm is compared with gemm_v2").columns("kernel,renamed_from,status"),
            "gemm_v2,gemm,matched b,,matched"
        );
    }
}

#[test]
fn any_two_kernels_can_be_compared() {
    let folder = Folder::with(&run(&[("naive", THRICE), ("tiled", STEADY), ("other", STEADY)]));
    let table = folder.csv("diff run.rcap run.rcap --before-kernel naive --after-kernel tiled");
    assert_eq!(table.columns("renamed_from,kernel,total_change_ns"), "naive,tiled,-1000000");
    folder.refuses("diff run.rcap run.rcap --before-kernel naive --after-kernel absent", "must each match one kernel");
}

#[test]
fn a_broken_run_fails_however_fast_it_is() {
    let (whole, test) = (run(&[("a", STEADY), ("b", STEADY)]), "--fail-if 'duration_ns > +5%'");
    let broken = |change: fn(&mut Recording)| {
        let mut half = run(&[("a", STEADY)]);
        change(&mut half);
        half
    };
    assert_eq!(compare(&whole, &broken(|_| ()), test).status, 0);
    let crashed = broken(|half| half.end.exit_code = Some(134));
    assert_fails(&compare(&whole, &crashed, test), "the second run is broken: the program exited with status 134");
    assert_fails(&compare(&crashed, &crashed, &format!("{test} --kernel b")), "the first run is broken");
    assert_eq!(compare(&whole, &crashed, "").status, 0);
    let hung = broken(|half| {
        half.add(Default::default(), &[row(6, "b", 0, &[]).with(|row| row.dispatch.status = Status::Unfinished)])
    });
    assert_fails(&compare(&whole, &hung, &format!("{test} --kernel a")), "1 dispatch unfinished");
    assert_fails(
        &compare(&whole, &broken(|half| half.end.exit_code = None), test),
        "only the first 5 of 10 dispatches",
    );

    // Without an exit status, fewer launches are a crash only if they are the first ones.
    let mut fused = run(&[("b", STEADY)]);
    fused.end.exit_code = None;
    assert_eq!(compare(&whole, &fused, test).status, 0);

    let folder = Folder::with(&whole);
    fs::write(folder.path("cut.rcap"), &whole.bytes()[..whole.bytes().len() - 5]).unwrap();
    assert_fails(&folder.try_run(&format!("diff run.rcap cut.rcap {test}")), "cut short");
}
