//! What is corrected or made null as counters are read. The test GPU has 76 CUs in two XCDs, and a clock of 2 GHz.

use rcap_analyze_core::message::Code;
use rcap_analyze_core::summary::summarise;
use rcap_analyze_core::verdict::Bound;
use rcap_fixtures::*;
use rcap_format::{Counter, CounterKind};

use crate::support::*;

const MS: u64 = 1_000_000;

/// A launch with so many counted cycles on each XCD, and so many of busy vector ALUs on each CU.
fn launch(id: u64, duration_ns: u64, cycles: u64, valu_cycles: u64) -> Row {
    row(id, "k", duration_ns, &[cycles, cycles, 76 * valu_cycles, 1000])
}

fn launches(rows: &[Row]) -> Recording {
    Recording::of(vec![per_die("GRBM_GUI_ACTIVE"), scalar("SQ_ACTIVE_INST_VALU"), scalar("TCC_REQ")], rows)
}

fn radeon(counters: Vec<Counter>, rows: &[Row]) -> Recording {
    let mut recording = Recording::of(counters, rows);
    recording.agent().arch = "gfx1100".into();
    recording.agent().properties.remove("num_xcc");
    recording
}

#[test]
fn shares_are_taken_over_the_cycles_that_a_kernel_can_have_had() {
    let untimed = launch(3, 0, 8000, 2000).with(|row| row.dispatch.time = None);
    let [ours, theirs] = both_ways(&launches(&[launch(1, 1000, 20_000, 1000), launch(2, 1000, 1000, 500), untimed]));
    let metrics = "valu_util_pct,kernel_cycles,gpu_active_cycles,VALUBusy";
    assert_eq!(values(&ours, "dispatch", metrics).value, "50,2000,20000,5 50,1000,1000,50 25,8000,8000,25");
    assert_eq!(values(&theirs, "dispatch", metrics).value, "5,20000,20000,5 50,1000,1000,50 25,8000,8000,25");
    assert_eq!(values(&ours, "kernel", "valu_util_pct").value.parse::<f32>(), Ok(100.0 * 3500.0 / 11_000.0));
}

#[test]
fn cycles_that_a_boost_can_explain_are_believed() {
    let [ours, _] = both_ways(&launches(&[launch(1, 1000, 2200, 1100), launch(2, 1000, 2400, 1100)]));
    assert_eq!(values(&ours, "dispatch", "kernel_cycles,valu_util_pct").value, "2200,50 2000,55");
}

#[test]
fn cycles_are_capped_by_the_duration_of_their_own_pass() {
    let mut recording = Recording::of(vec![scalar("SQ_WAVES")], &[row(1, "k", 9000, &[1])]);
    let second = recording.rerun(vec![per_die("GRBM_GUI_ACTIVE"), scalar("SQ_ACTIVE_INST_VALU"), scalar("TCC_REQ")]);
    recording.add(second, &[launch(1, 1000, 20_000, 1000)]);
    assert_eq!(values(&both_ways(&recording)[0], "dispatch", "valu_util_pct,duration_ns").value, "50,9000");
}

#[test]
fn timestamps_that_do_not_fit_their_counters_give_no_rates_and_cap_nothing() {
    // The second launch's vector ALUs alone were busy for a hundred times its duration.
    let [ours, theirs] =
        both_ways(&launches(&[launch(1, 100_000, 200_000, 100_000), launch(2, 500, 200_000, 100_000)]));
    let answer = values(&ours, "dispatch", "l2_gbps,valu_util_pct,duration_ns");
    assert_eq!(answer.value, "1.28,50,100000 ,50,500");
    assert!(codes(&answer.messages).contains(&Code::TimestampsDoNotFit));
    assert_eq!(values(&ours, "kernel", "l2_gbps").value, "1.28");
    assert_eq!(values(&theirs, "dispatch", "l2_gbps").value, "1.28 256");
}

#[test]
fn no_verdict_rests_on_traffic_at_thousands_of_percent_of_peak() {
    let counters = ["TCC_EA0_RDREQ", "TCC_EA0_RDREQ_32B", "TCC_BUBBLE"].map(scalar).into();
    let [ours, theirs] = both_ways(&Recording::of(counters, &[row(1, "k", 1000, &[800_000, 0, 0])]));
    let [ours, theirs] = [ours, theirs].map(|view| view.query(|scan| summarise(scan, 1)).value);
    assert_eq!(theirs.kernels[0].verdict.bound, Bound::Memory);
    assert_eq!(
        (ours.kernels[0].verdict.bound, ours.kernels[0].verdict.evidence.as_str()),
        (Bound::Unknown, "its timestamps do not fit its counters")
    );
    assert_eq!(codes(&ours.warnings), [Code::TimestampsDoNotFit]);
}

#[test]
fn a_32_bit_counter_is_null_from_the_duration_in_which_it_can_wrap() {
    let mut derived = scalar("OccupancyPercent");
    derived.kind = CounterKind::Reported;
    let counters =
        vec![scalar("SQ_WAVE_CYCLES"), scalar("SQ_INSTS_VALU"), scalar("SQ_BUSY_CYCLES"), scalar("GL2C_HIT"), derived];
    // 2^32 counts take 33.6 ms at 64 in a cycle, 268 ms at 8, and 2.15 s at 1.
    let rows: Vec<Row> = (1..).zip([33, 34, 270, 2200]).map(|(id, ms)| row(id, "k", ms * MS, &[id; 5])).collect();
    let recording = radeon(counters, &rows);
    let [ours, theirs] = both_ways(&recording);
    let metrics = "SQ_WAVE_CYCLES,SQ_INSTS_VALU,SQ_BUSY_CYCLES,GL2C_HIT,OccupancyPercent";
    let answer = values(&ours, "dispatch", metrics);
    assert_eq!(answer.value, "1,1,1,1,1 ,2,2,2, ,,3,3, ,,,4,");
    assert!(
        answer.messages[0].text.starts_with("SQ_WAVE_CYCLES may have wrapped, and is null, in dispatches of 33.6 ms"),
        "{answer:?}"
    );
    assert_eq!(values(&theirs, "all", metrics).value, "2.5,2.5,2.5,2.5,2.5");
    let short = view(&store(&[recording.bytes()]), |filter| filter.launches = "1".parse().ok());
    assert!(!codes(&values(&short, "dispatch", metrics).messages).contains(&Code::PossibleWrap));
    assert!(!codes(&values(&ours, "dispatch", "GL2C_HIT").messages).contains(&Code::PossibleWrap));
}

#[test]
fn zeros_are_null_in_the_launches_in_which_the_gpu_did_not_count() {
    let counters = || ["SQ_WAVES", "SQ_WAVE_CYCLES", "SQC_LDS_BANK_CONFLICT", "TA_TA_BUSY"].map(scalar).into();
    let rows = [row(1, "k", 9, &[4, 100, 0, 0]), row(2, "k", 9, &[4, 0, 0, 0]), row(3, "k", 9, &[4, 300, 6, 0])];
    let metrics = "SQ_WAVES,SQ_WAVE_CYCLES,SQC_LDS_BANK_CONFLICT,TA_TA_BUSY";
    let [ours, theirs] = both_ways(&radeon(counters(), &rows));
    assert_eq!(values(&ours, "dispatch", metrics).value, "4,100,0,0 4,,, 4,300,6,0");
    assert_eq!(values(&theirs, "dispatch", metrics).value, "4,100,0,0 4,0,0,0 4,300,6,0");
    // The same, whether or not the counter that shows it is asked for.
    let answer = values(&ours, "kernel", "SQC_LDS_BANK_CONFLICT");
    assert_eq!((answer.value.as_str(), codes(&answer.messages)), ("3", vec![Code::ZeroCounters]));
    // On an Instinct, the other blocks are still believed.
    assert_eq!(
        values(&both_ways(&Recording::of(counters(), &rows))[0], "dispatch", metrics).value,
        "4,100,0,0 4,,,0 4,300,6,0"
    );
}

#[test]
fn a_radeon_that_counts_waves_and_no_instructions_is_at_the_wrong_power_level() {
    let valu = |counts: [u64; 2], power_level: &str| {
        let rows = [row(1, "k", 9, &[4, counts[0]]), row(2, "k", 9, &[4, counts[1]])];
        let mut recording = radeon(vec![scalar("SQ_WAVES"), scalar("SQ_INSTS_VALU")], &rows);
        recording.agent().attributes.insert("power_level".into(), power_level.into());
        let answer = values(&both_ways(&recording)[0], "dispatch", "valu_insts_per_wave");
        (
            answer.value,
            answer.messages.iter().any(|message| message.code == Code::ZeroCounters && message.text.contains("`auto`")),
        )
    };
    assert_eq!(valu([0, 0], "auto"), (" ".into(), true));
    assert_eq!(valu([0, 8], "auto"), ("0 2".into(), false));
    assert_eq!(valu([0, 0], "profile_standard"), ("0 0".into(), false));
}

#[test]
fn samples_may_be_zero_and_have_no_effective_clock() {
    let mut recording = Recording::new();
    let source = recording.pass(vec![per_die("GRBM_GUI_ACTIVE")]);
    recording.sample(source, &[(0, &[500_000, 500_000]), (1, &[0, 0])]);
    let [ours, theirs] =
        both_ways(&recording).map(|view| values(&view, "sample", "gpu_active_cycles,effective_clock_mhz"));
    assert_eq!((ours.value.as_str(), codes(&ours.messages)), ("500000, 0,", vec![Code::MetricUnavailable]));
    assert_eq!(theirs.value, "500000,500 0,0");
}
