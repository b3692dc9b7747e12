//! A verdict speaks only for what was measured, and for the launches that it is true of.

use rcap_analyze_core::kernel::{Sections, profile};
use rcap_analyze_core::summary::{Variant, summarise};

use crate::launches::*;
use crate::support::{store, whole};

/// Each row's launches, those that its verdict is of, and what it says.
fn rows(launches: &[Launch]) -> Vec<String> {
    let kernels = summary(launches).kernels;
    kernels.iter().map(|row| format!("{}/{} {}", row.judged.dispatches, row.group.dispatches, in_brief(row))).collect()
}

#[test]
fn an_unmeasured_load_is_not_an_idle_one() {
    let waiting = || calm().waits(90, 5);
    assert_eq!(judged(waiting()), "latency-bound");
    for (counter, gap) in [
        ("SQ_VALU_MFMA_BUSY_CYCLES", "matrix cores"),
        ("SQ_LDS_IDX_ACTIVE", "LDS"),
        ("SQ_ACTIVE_INST_VALU", "vector ALUs"),
        ("TCC_EA0_WRREQ", "traffic in the other direction"),
    ] {
        for launch in [waiting(), waiting().memory(50)] {
            let kernel = kernel(&[launch.without(counter)]);
            assert_eq!(in_brief(&kernel), "unknown");
            assert!(kernel.verdict.evidence.contains(&format!("(not measured: {gap})")), "{:?}", kernel.verdict);
        }
    }
}

#[test]
fn a_load_that_cannot_be_high_need_not_be_measured() {
    let waiting = || calm().waits(90, 5);
    assert_eq!(judged(waiting().valu(2).without("SQ_VALU_MFMA_BUSY_CYCLES")), "latency-bound");
    let no_lds = waiting().without("SQ_LDS_IDX_ACTIVE").change(|row| row.launch.lds_bytes = Some(0));
    assert_eq!(judged(no_lds), "latency-bound");
}

#[test]
fn part_of_a_load_decides_if_it_saturates() {
    // Three quarters of 2,048 FLOP for each compute unit and cycle, in operations of 512.
    let operations = [("SQ_INSTS_VALU_MFMA_MOPS_F16", 3 * CU_CYCLES)];
    let gemm = kernel(&[calm().waits(25, 50).without("SQ_VALU_MFMA_BUSY_CYCLES").with(&operations)]);
    assert_eq!(in_brief(&gemm), "compute-bound");
    assert!(gemm.verdict.evidence.starts_with("matrix cores at 75% of peak"), "{:?}", gemm.verdict);

    let writes = [("TCC_EA0_WRREQ", 1_280_000), ("TCC_EA0_WRREQ_64B", 1_280_000)];
    let fill = kernel(&[calm().without("TCC_EA0_RDREQ").with(&writes)]);
    assert!(fill.verdict.evidence.starts_with("819 GB/s are written beyond L2, 80% of peak"), "{:?}", fill.verdict);
}

#[test]
fn waiting_to_issue_is_not_latency() {
    assert_eq!(judged(calm().waits(50, 35)), "latency-bound");
    assert_eq!(judged(calm().waits(10, 80)), "issue-bound, contended issue +400");
}

#[test]
fn no_wait_is_said_to_take_all_the_time_or_more() {
    let evidence = |for_results, to_issue| kernel(&[calm().waits(for_results, to_issue)]).verdict.evidence;
    assert!(evidence(100, 0).starts_with("waves wait nearly all the time; "));
    assert!(evidence(102, 6).starts_with("waves wait nearly all the time (the counters disagree, and give 102%)"));
    assert!(evidence(71, 32).starts_with("waves wait 71% of the time; the rest to issue"));
}

#[test]
fn a_slow_first_launch_is_a_finding_and_does_not_decide() {
    let sweep = calm().memory(75).waits(88, 5);
    let launches = [vec![sweep.clone().stalled(200)], sweep.clone().times(19)].concat();
    // 21.9 ms would become 2 ms.
    assert_eq!(rows(&launches), ["19/20 memory-bound, outlier launches +995"]);
    let kernel = kernel(&launches);
    assert_eq!(kernel.findings[0].evidence, "the first of 20 launches took 20 ms, where 100 µs is usual");
    assert_eq!(kernel.basis().unwrap(), "for 19 of 20 launches");
    assert!(kernel.verdict.evidence.starts_with("768 GB/s") && kernel.verdict.next_step.starts_with("move fewer"));

    assert_eq!(rows(&[sweep.clone(), sweep.clone().stalled(21)]), ["1/2 memory-bound, outlier launches +1000"]);
    assert_eq!(rows(&[sweep.clone().stalled(2), sweep.clone(), sweep.clone()]), ["3/3 memory-bound"]);
    // Only the outlier was counted, so nothing is known of the others.
    let launches = [vec![sweep.clone().stalled(11)], sweep.uncounted().times(9)].concat();
    assert_eq!(rows(&launches), ["9/10 unknown, outlier launches +100"]);
}

#[test]
fn outliers_that_do_more_work_promise_no_gain() {
    let busy = calm().valu(90);
    let launches = [busy.clone().times(9), vec![busy.repeated(20)]].concat();
    assert_eq!(rows(&launches), ["9/10 compute-bound, outlier launches"]);
    assert!(kernel(&launches).findings[0].evidence.starts_with("1 of 10 launches (dispatch 10) took 2 ms"));
}

#[test]
fn two_kinds_of_work_in_one_shape_are_judged_apart() {
    let launches = [calm().memory(80).times(6), calm().valu(90).repeated(10).times(4)].concat();
    assert_eq!(rows(&launches), ["4/10 compute-bound"]);
}

#[test]
fn one_shape_does_not_decide_for_the_rest() {
    let (small, large) = (calm().workgroups(8), |at: u32| calm().memory(80).workgroups(4096 + at));
    let launches = [small.clone().times(5), (0..4).map(large).collect()].concat();
    assert_eq!(rows(&launches), ["5/5 grid too small", "4/4 memory-bound"]);
    assert_eq!(summary(&launches).kernels[1].variant, Variant::Shapes(4));
    let timed: Vec<Launch> = launches.into_iter().map(Launch::uncounted).collect();
    assert_eq!(rows(&timed), ["5/5 grid too small", "4/4 unknown"]);
    // The heaviest shape has under a tenth of the time, and the others are more than are judged one by one.
    assert_eq!(rows(&[small.times(2), (0..98).map(large).collect()].concat()), ["98/100 memory-bound"]);
}

#[test]
fn a_finding_counts_for_the_launches_that_it_is_true_of() {
    let busy = calm().valu(70);
    let kernel = kernel(&[busy.clone().workgroups(57).times(2), busy.times(3)].concat());
    // A quarter of the compute units is idle for two fifths of the time.
    assert_eq!(in_brief(&kernel), "compute-bound, idle compute units +11");
    assert_eq!(kernel.findings[0].evidence, "57 workgroups for 76 compute units (in 2 of 5 launches)");
    assert_eq!(kernel.findings[0].saving_ns.map(f64::round), Some(50_000.0));
}

#[test]
fn one_short_launch_does_not_show_throttling() {
    let slow = calm().valu(60).clock(75);
    assert_eq!(judged(slow.clone()), "compute-bound");
    assert_eq!(rows(&slow.clone().times(5)), ["5/5 compute-bound, throttling +33"]);
    assert_eq!(judged(slow.clone().repeated(10)), "compute-bound, throttling +33");
    // The memory's clock is another, and leaves a tenth.
    assert_eq!(judged(slow.memory(90).repeated(10)), "memory-bound, throttling +11");
}

#[test]
fn a_launch_with_more_cycles_than_it_can_have_had_does_not_hide_throttling() {
    let mut launches = calm().valu(42).clock(70).times(9);
    launches.push(calm().valu(42).clock(200));
    // The mean clock is 73%, with the last launch at the maximum.
    assert_eq!(rows(&launches), ["10/10 compute-bound, throttling +37"]);
}

#[test]
fn the_priorities_go_by_the_time_that_they_save() {
    let conflicts = |name, pct| calm().busy("SQ_LDS_IDX_ACTIVE", 70).busy("SQ_LDS_BANK_CONFLICT", pct).named(name);
    let launches = [
        calm().valu(70).workgroups(57).named("ragged").times(40),
        conflicts("a", 50).times(12),
        conflicts("b", 50).times(10),
        calm().memory(70).named("copy").times(5),
        calm().workgroups(1).named("tiny").times(1),
    ];
    let priorities = summary(&launches.concat()).priorities.into_iter().map(|priority| {
        (priority.finding.label, priority.kernels, (priority.finding.saving_ns.unwrap() / 1000.0).round())
    });
    assert_eq!(
        priorities.collect::<Vec<_>>(),
        [
            ("LDS bank conflicts", vec![1, 2], 1100.0),
            ("idle compute units", vec![0], 1000.0),
            ("memory-bound", vec![3], 150.0)
        ]
    );
}

#[test]
fn gpus_of_one_model_with_different_ceilings_share_a_row_and_not_a_verdict() {
    let run = |launches: usize, gbps: f64| {
        let mut recording = recording(&[calm().memory(70).times(launches), vec![calm().valu(90).named("z")]].concat());
        recording.run().id = format!("run-{launches}");
        recording.agent().ceilings.insert("hbm_gbps".into(), gbps);
        recording.bytes()
    };
    whole(&store(&[run(2, 1024.0), run(3, 896.0)])).query(|scan| {
        let summary = summarise(scan, 8);
        let launches = summary.kernels.iter().map(|row| (row.judged.dispatches, row.group.dispatches));
        assert_eq!(launches.collect::<Vec<_>>(), [(3, 5), (1, 2)]);
        let shares =
            profile(scan, &summary, &Sections::Main).into_iter().map(|page| page.breakdown.unwrap().pct.round());
        assert_eq!(shares.collect::<Vec<_>>(), [80.0, 90.0]);
    });
}

#[test]
fn a_radeons_matrix_instructions_are_a_load() {
    // Three quarters of 1,024 FLOP for each compute unit and cycle, in instructions of 8,192.
    let mut gemm = recording(&[calm().uncounted().with(&[("SQ_WMMA_VALU_INSTS", CU_CYCLES * 3 / 32)])]);
    gemm.agent().arch = "gfx1201".into();
    let verdict = summary_of(&gemm).kernels.remove(0).verdict;
    assert_eq!((verdict.bound.name(), verdict.evidence.as_str()), ("compute-bound", "matrix cores at 75% of peak"));
}
