//! Collectives across ranks, on jobs whose kernels wait for each other as real ones do.

use rcap_analyze_core::message::{Answer, Code};
use rcap_analyze_core::ranks::{self, Cause, Ranks};
use rcap_fixtures::*;
use rcap_format::*;

use crate::support::*;

const RCCL: &str = "ncclDevKernel_Generic";
const STEP_NS: u64 = 10_000_000;
const TRANSFER_NS: u64 = 50_000;

/// Three ranks. In each step a rank runs `work` and then an all-reduce, which ends together on all.
#[derive(Clone)]
struct Job {
    steps: u64,
    /// By how much a rank's `work` is longer in a step, and by how much its host launches the all-reduce later.
    slower: fn(u32, u64) -> u64,
    later: fn(u32, u64) -> u64,
    records_calls: bool,
    /// The steps that a rank's trace has.
    has_step: fn(u32, u64) -> bool,
    /// What the clock of rank 2, which is then on a host of its own, shows at a time.
    far_clock: Option<fn(u64) -> u64>,
}

const JOB: Job =
    Job { steps: 40, slower: |_, _| 0, later: |_, _| 0, records_calls: true, has_step: |_, _| true, far_clock: None };

impl Job {
    fn rank(&self, rank: u32) -> Recording {
        let mut recording = Recording::new();
        let far_clock = self.far_clock.filter(|_| rank == 2);
        recording.run().host = if far_clock.is_some() { "far" } else { "near" }.into();
        (recording.process(0).rank, recording.agent().gpu) = (Some(rank), Some(rank));
        let (clock, mut rows) = (far_clock.unwrap_or(|time_ns| time_ns), Vec::new());
        let stack = recording.stack(&[(FrameKind::Python, "step", Some(("/home/me/train.py", 12)))]);
        for step in (0..self.steps).filter(|&step| (self.has_step)(rank, step)) {
            // Steps differ in length, as real ones do.
            let begin_ns = (step + 10) * STEP_NS + step * step % 17 * 9000;
            let worked_ns = |rank| begin_ns + 100_000 + (self.slower)(rank, step);
            let start_ns = |rank| worked_ns(rank) + (self.later)(rank, step);
            let end_ns = (0..3).map(start_ns).max().unwrap() + TRANSFER_NS;
            rows.push(row(2 * step, "work", 0, &[]).at(clock(begin_ns), clock(worked_ns(rank))));
            rows.push(row(2 * step + 1, RCCL, 0, &[]).at(clock(start_ns(rank)), clock(end_ns)).launched_by(step));
            if self.records_calls {
                recording.call("hipMalloc", clock(worked_ns(rank) - 20), clock(start_ns(rank) - 20), 1000 + step);
                let launch =
                    recording.call("hipExtLaunchKernel", clock(start_ns(rank) - 10), clock(start_ns(rank)), step);
                launch.stack = stack;
                let mut call = Collective::new(CollectiveOperation::AllReduce, launch.time);
                (call.communicator, call.sequence, call.correlation) = (Some(7), Some(step), Some(step));
                (call.bytes, call.rank, call.size) = (Some(3_000_000), Some(rank), Some(3));
                recording.collectives.push(call);
            }
        }
        recording.add(Source::default(), &rows);
        recording
    }

    fn compare(&self) -> Answer<Ranks> {
        compare(&[0, 1, 2].map(|rank| self.rank(rank)))
    }
}

fn compare(recordings: &[Recording]) -> Answer<Ranks> {
    whole(&store(&recordings.iter().map(Recording::bytes).collect::<Vec<_>>())).query(ranks::compare)
}

/// How often each rank was last, its wait and its lead.
fn figures(ranks: &Ranks) -> Vec<[u64; 3]> {
    ranks.ranks.iter().map(|rank| [rank.arrived_last, rank.wait_ns, rank.lead_ns].map(Option::unwrap)).collect()
}

fn codes(answer: &Answer<Ranks>) -> Vec<(Code, bool)> {
    answer.messages.iter().map(|message| (message.code, message.warning)).collect()
}

/// Rank 1 is a little late in every step, and rank 2 far later in one of ten.
fn uneven(rank: u32, step: u64) -> u64 {
    [0, 1000, if step % 10 == 5 { 201_000 } else { 0 }][rank as usize]
}

const UNEVEN: [[u64; 3]; 3] = [[0, 840_000, 0], [36, 800_000, 36_000], [4, 36_000, 800_000]];

#[test]
fn the_rank_that_costs_most_is_not_the_one_that_is_last_most_often() {
    let answer = Job { slower: uneven, ..JOB }.compare();
    let ranks = &answer.value;
    assert_eq!((figures(ranks), ranks.collectives, ranks.transfer_ns), (UNEVEN.into(), 40, 40 * TRANSFER_NS));
    let late = &ranks.costliest[0];
    assert_eq!((late.rank, late.cause, late.extra_work_ns), (2, Cause::Work, 800_000));
    assert_eq!(late.evidence().unwrap(), "The largest increases were in work +800 µs.");
    let [sum] = &ranks.operations[..] else { panic!("{:?}", ranks.operations) };
    assert_eq!(
        (sum.operation, sum.bytes, sum.algorithm_gbps, sum.bus_gbps),
        ("all_reduce", Some(3_000_000), Some(60.0), Some(80.0))
    );
    assert_eq!(codes(&answer), []);
}

#[test]
fn a_late_host_is_shown_with_the_call_that_it_was_in_and_the_line() {
    let ranks = Job { later: uneven, ..JOB }.compare().value;
    let late = &ranks.costliest[0];
    assert_eq!((late.rank, late.cause, late.extra_host_ns, late.extra_work_ns), (2, Cause::Host, 800_000, 0));
    assert_eq!(
        late.evidence().unwrap(),
        "Its worst gap was 201 µs, spent in hipMalloc, before ncclDevKernel_Generic from hipExtLaunchKernel at step (train.py:12)."
    );
}

#[test]
fn traces_that_begin_and_end_at_different_steps_are_matched_with_or_without_calls() {
    // Each has 40 steps but the last, so that matching by order would go wrong unnoticed.
    let has_step = |rank, step| [0..40, 3..43, 2..44][rank as usize].contains(&step);
    let far_clock: fn(u64) -> u64 = |time_ns| time_ns + 34_567_890;
    for (records_calls, far_clock) in [(true, None), (false, None), (false, Some(far_clock))] {
        let answer = Job { steps: 44, slower: uneven, has_step, records_calls, far_clock, ..JOB }.compare();
        assert_eq!((answer.value.collectives, answer.value.unmatched_kernels), (37, 11));
        assert_eq!(figures(&answer.value), [[0, 837_000, 0], [33, 800_000, 33_000], [4, 33_000, 800_000]]);
        assert_eq!(codes(&answer), [(Code::UnmatchedCollectives, false)]);
    }
}

#[test]
fn the_offset_and_drift_of_a_hosts_clock_are_found_and_taken_out() {
    let far_clock = |time_ns| time_ns - 3_000_000 + time_ns / 20_000;
    let ranks = Job { slower: uneven, far_clock: Some(far_clock), ..JOB }.compare().value;
    let [clock] = &ranks.clocks[..] else { panic!("{:?}", ranks.clocks) };
    let true_offset_ns = (clock.at_ns as i64 + 3_000_000) / 20_001 - 3_000_000;
    assert!(clock.host == "far" && (clock.drift_ppm.unwrap() - 50.0).abs() < 0.1, "{clock:?}");
    assert!(clock.offset_ns.abs_diff(true_offset_ns) < 10, "{clock:?}");
    assert!((clock.min_offset_ns..clock.max_offset_ns).contains(&true_offset_ns), "{clock:?}");
    let errors = figures(&ranks).into_iter().flatten().zip(UNEVEN.into_iter().flatten()).map(|(a, b)| a.abs_diff(b));
    assert!(errors.max() < Some(200), "{:?}", figures(&ranks));
    assert_eq!(ranks.checks.ended_before_another_began, 0);
}

#[test]
fn communicators_are_matched_apart_and_each_operation_has_its_bus_factor() {
    let mut recordings = [0, 1, 2].map(|rank| Job { steps: 4, ..JOB }.rank(rank));
    for (rank, recording) in recordings.iter_mut().enumerate() {
        let [_, gather, broadcast, pair] = &mut recording.collectives[..] else { unreachable!() };
        (gather.operation, broadcast.operation) = (CollectiveOperation::AllGather, CollectiveOperation::Broadcast);
        (pair.communicator, pair.sequence, pair.size) = (Some(8), Some(0), Some(2));
        if rank == 0 {
            (pair.operation, pair.sequence) = (CollectiveOperation::Send, None);
        }
    }
    let answer = compare(&recordings);
    let rows: Vec<_> = answer.value.operations.iter().map(|row| (row.operation, row.ranks, row.bus_gbps)).collect();
    let expected = [("all_reduce", 3, 80.0), ("all_gather", 3, 120.0), ("broadcast", 3, 60.0), ("all_reduce", 2, 60.0)];
    assert_eq!(rows, expected.map(|(operation, ranks, gbps)| (operation, Some(ranks), Some(gbps))));
    assert_eq!(answer.value.ranks.iter().map(|rank| rank.collectives).collect::<Vec<_>>(), [3, 4, 4]);
    assert_says(&answer, "sends and receives are not matched");
}

#[track_caller]
fn assert_says(answer: &Answer<Ranks>, text: &str) {
    assert!(answer.messages.iter().any(|message| message.text.contains(text)), "{:?}", answer.messages);
}

#[test]
fn what_cannot_be_known_is_null_with_the_reason() {
    let alone = compare(&[JOB.rank(1)]);
    assert_eq!((alone.value.ranks[0].wait_ns, alone.value.headline()), (None, None));
    assert_says(&alone, "hold 1 of a communicator's 3 ranks");
    assert_says(&compare(&[hits()]), "no collectives were found");

    let mut counted = [0, 1].map(|rank| JOB.rank(rank));
    counted[0].run().serialised = true;
    assert_says(&compare(&counted), "may be late because of the profiler");

    let mut unnamed = [0, 1, 2].map(|rank| Job { records_calls: false, slower: uneven, ..JOB }.rank(rank));
    for (pid, recording) in (1..).zip(&mut unnamed) {
        (recording.process(0).rank, recording.process(0).pid) = (None, Some(pid));
    }
    unnamed.reverse();
    let answer = compare(&unnamed);
    assert_eq!(figures(&answer.value), UNEVEN);
    assert_says(&answer, "numbered by host and GPU");

    let job = Job { far_clock: Some(|time_ns| time_ns + 400_000), ..JOB };
    let mut one_host = [0, 1, 2].map(|rank| job.rank(rank));
    one_host[2].run().host = "near".into();
    assert_says(&compare(&one_host), "in 100% of the collectives one rank ended before another began");
}

/// Kernels that overlap anyhow, on several hosts, and in odd rounds with times that no clock gives.
#[test]
fn whatever_the_times_every_kernel_is_accounted_for_and_the_causes_add_up_to_the_lead() {
    let mut explained = 0;
    for seed in 0..60 {
        let (mut random, mut kernels) = (fastrand::Rng::with_seed(seed), 0);
        let is_wild = seed % 2 == 1;
        let of_rank = |rank: u32| {
            let mut recording = Recording::new();
            recording.run().host = format!("node{}", random.u8(..2));
            (recording.process(0).rank, recording.agent().gpu) = (Some(rank), Some(rank));
            let count = 40 + 2 * random.u64(..2);
            let kernel = |id: u64| {
                let start_ns = 1_000_000 + id * 1000 + random.u64(..1500);
                let mut time = [start_ns, start_ns + random.u64(..3000)];
                if is_wild && random.u8(..4) == 0 {
                    time[random.usize(..2)] = random.choice([0, 1 << 63, u64::MAX]).unwrap();
                }
                kernels += id % 2;
                row(id, ["work", RCCL][id as usize % 2], 0, &[]).at(time[0], time[1])
            };
            recording.add(Source::default(), &(0..count).map(kernel).collect::<Vec<_>>());
            recording
        };
        let ranks = compare(&[0, 1, 2].map(of_rank)).value;
        assert_eq!(3 * ranks.collectives + ranks.unmatched_kernels, kernels, "seed {seed}");
        for late in ranks.costliest.iter().filter(|_| !is_wild) {
            assert_eq!(
                late.extra_work_ns + late.extra_host_ns + late.extra_gaps_ns,
                late.lead_ns as i64,
                "seed {seed}"
            );
            explained += 1;
        }
    }
    assert!(explained > 60, "{explained}");
}
