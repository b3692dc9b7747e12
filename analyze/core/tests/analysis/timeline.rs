//! The timeline against a model that decides each nanosecond by itself.

use std::collections::BTreeMap;

use rcap_analyze_core::summary::summarise;
use rcap_analyze_core::timeline::{self, Breakdown, Cause};
use rcap_fixtures::{GPU, PROCESS, Recording};
use rcap_format::*;

use crate::support::{store, view, whole};

const CALLS: [(&str, Cause); 5] = [
    ("hipLaunchKernel", Cause::InOtherLaunch),
    ("hipStreamSynchronize", Cause::InWait),
    ("hipMemcpyAsync", Cause::InCopy),
    ("hipFree", Cause::InAllocation),
    ("hipGetDevice", Cause::InOtherCall),
];

const SECOND_GPU: AgentId = AgentId(1);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kernel,
    Collective,
    Copy,
    Fill,
}

struct Work {
    kind: Kind,
    gpu: AgentId,
    time: Interval,
    correlation: Option<u64>,
}

fn metadata() -> Metadata {
    let mut facts = Recording::new().facts;
    facts.agents.insert(SECOND_GPU, Agent::new("", 1, Some(1)));
    facts.texts.extend((0..).map(TextId).zip(CALLS.map(|(name, _)| name.to_owned())));
    facts.kernels.extend((0..).map(KernelId).zip(["scale", "ncclDevKernel_Generic"].map(Kernel::new)));
    facts.ranges.insert(RangeId(0), RangePath::new(None, "step"));
    facts
}

fn call(function: u32, time: Interval, thread: u32, correlation: u64) -> Event {
    let mut call = Event::new(EventKind::Call(TextId(function)), time, ThreadId(thread));
    call.correlation = Some(correlation);
    call
}

fn capture(work: &[Work], events: &[Event], overhead: &[Overhead], batch_rows: usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Effort::Fast).unwrap();
    writer.metadata(&metadata()).unwrap();
    for batch in work.chunks(batch_rows) {
        let mut dispatches = [GPU, SECOND_GPU].map(|gpu| Dispatches::new(Source::new(PROCESS, gpu, None)));
        let mut copies = Vec::new();
        for work in batch {
            if let Kind::Kernel | Kind::Collective = work.kind {
                let mut row = Dispatch::new(DispatchId(work.time.start_ns), Some(work.time));
                row.correlation = work.correlation;
                let kernel = KernelId((work.kind == Kind::Collective).into());
                dispatches[work.gpu.0 as usize].push(Launch::new(kernel, [1; 3], [1; 3]), row);
            } else {
                let direction = if work.kind == Kind::Fill { CopyDirection::Fill } else { CopyDirection::HostToDevice };
                let mut copy = MemoryCopy::new(direction, work.time, Some(8));
                (copy.to, copy.correlation) = (Some(work.gpu), work.correlation);
                copies.push(copy);
            }
        }
        dispatches.iter().for_each(|batch| writer.dispatches(batch, &[]).unwrap());
        writer.write(Source::of_process(PROCESS), &copies).unwrap();
    }
    events.chunks(batch_rows).for_each(|batch| writer.write(Source::of_process(PROCESS), batch).unwrap());
    writer.write(Source::new(PROCESS, GPU, None), overhead).unwrap();
    writer.finish(End::default()).unwrap()
}

/// What the nanosecond that begins at `now` counts as.
fn judge(now: u64, work: &[&Work], events: &[Event], overhead: &[Overhead]) -> &'static str {
    let holds = |time: Interval| (time.start_ns..time.end_ns).contains(&now);
    let runs = |kind| work.iter().any(|work| work.kind == kind && holds(work.time));
    let calls = || events.iter().filter(|event| matches!(event.kind, EventKind::Call(_)));
    let outermost = |call: &&Event| (call.time.start_ns, std::cmp::Reverse(call.time.end_ns));
    let next = work.iter().filter(|work| work.time.start_ns > now).min_by_key(|work| work.time.start_ns);
    let launcher =
        next.and_then(|next| calls().filter(|call| call.correlation == next.correlation).min_by_key(outermost));
    let cause = match launcher {
        _ if runs(Kind::Kernel) || runs(Kind::Fill) => return "kernels",
        _ if runs(Kind::Collective) => return "exposed collectives",
        _ if runs(Kind::Copy) => return "exposed copies",
        _ if overhead.iter().any(|stretch| holds(stretch.time)) => Cause::Profiler,
        None => Cause::Unknown,
        Some(launcher) if now >= launcher.time.end_ns => Cause::Queued,
        Some(launcher) => {
            let other = calls().filter(|call| call.thread == launcher.thread && holds(call.time)).min_by_key(outermost);
            let inside = if holds(launcher.time) { Some(launcher) } else { other };
            match inside.map(|call| (call, call.kind)) {
                Some((call, _)) if now < call.time.start_ns + call.call.profiler_ns => Cause::Profiler,
                Some(_) if holds(launcher.time) => Cause::Launching,
                Some((_, EventKind::Call(name))) => CALLS[name.0 as usize].1,
                _ => Cause::HostCode,
            }
        }
    };
    cause.name()
}

fn parts(time: &Breakdown) -> BTreeMap<&'static str, u64> {
    let causes = time.idle.ranked().into_iter().map(|(cause, ns)| (cause.name(), ns));
    time.parts().into_iter().take(3).filter(|&(_, ns)| ns > 0).chain(causes).collect()
}

/// Calls on three threads, some within others, with ranges; and work of all kinds, some of it without a call.
fn random_run(random: &mut fastrand::Rng) -> (Vec<Work>, Vec<Event>) {
    let mut events = Vec::new();
    for thread in 1..=3 {
        let mut now = random.u64(..50);
        for number in 0..25 {
            let (time, id) = (Interval::new(now, now + random.u64(4..40)), u64::from(thread) << 40 | (2 * number));
            let mut outer = call(random.u32(..5), time, thread, id);
            outer.call.profiler_ns = if random.u8(..6) == 0 { random.u64(..4) } else { 0 };
            events.push(outer);
            if random.u8(..4) == 0 {
                let inner = Interval::new(time.start_ns + 1, time.start_ns + 3);
                events.push(call(random.u32(..5), inner, thread, id + random.u64(..2)));
            }
            now = time.end_ns + random.u64(..25);
        }
    }
    let mut starts: Vec<u64> = (0..1200).collect();
    random.shuffle(&mut starts);
    let one = |&start_ns: &u64| Work {
        kind: [Kind::Kernel, Kind::Kernel, Kind::Collective, Kind::Copy, Kind::Fill][random.usize(..5)],
        gpu: AgentId(random.u32(..2)),
        time: Interval::new(start_ns, start_ns + random.u64(..40)),
        correlation: match random.u8(..10) {
            0 => None,
            1 => Some(7),
            _ => events[random.usize(..events.len())].correlation,
        },
    };
    let work = starts[..60].iter().map(one).collect();
    let step = |number: u64| {
        Event::new(EventKind::Range(RangeId(0)), Interval::new(200 * number, 200 * number + 190), ThreadId(1))
    };
    events.extend((1..random.u64(..6)).map(step));
    random.shuffle(&mut events);
    (work, events)
}

#[test]
fn every_nanosecond_gets_the_cause_that_the_definition_gives_it() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (work, events) = random_run(&mut random);
        let stretch = |start_ns| Overhead::new(Interval::new(start_ns, start_ns + 30), None);
        let overhead: Vec<Overhead> = (0..5).map(|_| stretch(random.u64(..1200))).collect();
        let store = store(&[capture(&work, &events, &overhead, random.usize(1..50))]);
        let timeline = whole(&store).query(|scan| timeline::timeline(scan, 1000)).value;
        assert_eq!(timeline.gpus.len(), 2);
        for (gpu, found) in [GPU, SECOND_GPU].into_iter().zip(&timeline.gpus) {
            let work: Vec<&Work> = work.iter().filter(|work| work.gpu == gpu).collect();
            let first = work.iter().map(|work| work.time.start_ns).min().unwrap();
            let last = work.iter().map(|work| work.time.end_ns).max().unwrap();
            let mut expected = BTreeMap::new();
            for now in first..last {
                *expected.entry(judge(now, &work, &events, if gpu == GPU { &overhead } else { &[] })).or_default() += 1;
            }
            assert_eq!((parts(&found.whole), found.whole.span_ns()), (expected, last - first), "seed {seed}");

            for phase in [&found.startup, &found.steady, &found.wind_down] {
                assert_eq!(phase.parts().map(|(_, ns)| ns).iter().sum::<u64>(), phase.span_ns(), "seed {seed}");
            }
            let in_gaps: u64 = found.longest_gaps.iter().map(|gap| gap.causes.of_program_ns()).sum();
            let in_slices: u64 = found.activity.slices.iter().map(|slice| slice.busy_ns).sum();
            assert_eq!((in_gaps, in_slices), (found.whole.idle.of_program_ns(), found.whole.busy_ns), "seed {seed}");
        }

        let idle_ns = whole(&store).query(timeline::idle_ns).value;
        assert_eq!(idle_ns, Some(timeline.sum(|gpu| &gpu.whole).idle.of_program_ns()), "seed {seed}");

        let halves = ["..600ns", "600ns.."].map(|window| {
            let half = view(&store, |filter| filter.time = window.parse().ok());
            half.query(|scan| timeline::timeline(scan, 0)).value.sum(|gpu| &gpu.whole).busy_ns
        });
        assert_eq!(halves[0] + halves[1], timeline.sum(|gpu| &gpu.whole).busy_ns, "seed {seed}");
    }
}

/// There are more calls than are kept decoded. Each 100 ns, the host frees for 30, launches for 10, and a kernel runs
/// for 20.
#[test]
fn causes_stay_exact_when_calls_are_read_piece_by_piece_in_any_order_of_ids() {
    const LAUNCHES: u64 = 200_000;
    let in_order: fn(u64) -> u64 = |number| number;
    let scattered: fn(u64) -> u64 = |number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1;
    for id in [in_order, scattered] {
        let at = |number: u64, from: u64, until: u64| Interval::new(100 * number + from, 100 * number + until);
        let calls = |n| [call(3, at(n, 0, 30), 1, id(2 * n)), call(0, at(n, 50, 60), 1, id(2 * n + 1))];
        let kernel = |n| Work { kind: Kind::Kernel, gpu: GPU, time: at(n, 65, 85), correlation: Some(id(2 * n + 1)) };
        let (work, events): (Vec<_>, Vec<_>) =
            ((0..LAUNCHES).map(kernel).collect(), (0..LAUNCHES).flat_map(calls).collect());
        let store = store(&[capture(&work, &events, &[], 50_001)]);
        let timeline = whole(&store).query(|scan| timeline::timeline(scan, 1)).value;
        let gaps = [("host_code", 35), ("in_allocation", 30), ("launching", 10), ("queued", 5)];
        let expected =
            gaps.map(|(cause, ns)| (cause, ns * (LAUNCHES - 1))).into_iter().chain([("kernels", 20 * LAUNCHES)]);
        assert_eq!(parts(&timeline.gpus[0].whole), expected.collect());
    }
}

#[test]
fn times_at_the_ends_of_their_range_break_nothing() {
    let times = [0, 1, u64::MAX / 2, u64::MAX - 1, u64::MAX];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (mut work, mut events) = random_run(&mut random);
        for time in work.iter_mut().map(|work| &mut work.time).chain(events.iter_mut().map(|event| &mut event.time)) {
            if random.u8(..12) == 0 {
                *time = Interval::new(times[random.usize(..5)], times[random.usize(..5)]);
            }
        }
        let timeline =
            whole(&store(&[capture(&work, &events, &[], 20)])).query(|scan| timeline::timeline(scan, 3)).value;
        for gpu in &timeline.gpus {
            assert_eq!(
                gpu.whole.parts().iter().try_fold(0u64, |sum, part| sum.checked_add(part.1)),
                Some(gpu.whole.span_ns())
            );
        }
    }
}

#[test]
fn a_chain_of_tiny_kernels_in_every_step_is_named_even_beside_a_slow_loader() {
    use rcap_fixtures::script::{MS, Script, US};
    let minor_findings = |kernels: u64| {
        let mut script = Script::default();
        for _ in 0..8 {
            script.range("step", |script| {
                script.compute(50 * MS).at(5, "");
                script.repeat(kernels, |script, _| script.compute(20 * US).launch("tiny", 5 * US)).synchronize()
            });
        }
        let timeline = whole(&store(&[script.finish().bytes()])).query(|scan| summarise(scan, 1)).value.timeline;
        assert_eq!(timeline.findings.iter().map(|finding| finding.label).collect::<Vec<_>>(), ["slow host code"]);
        timeline.minor_findings
    };
    let found = minor_findings(6).into_iter().find(|finding| finding.label == "launch-bound").unwrap();
    assert!(
        found.evidence.contains("(6 a step)") && found.place.unwrap().ends_with("train.py:5"),
        "{}",
        found.evidence
    );
    assert!(minor_findings(2).iter().all(|finding| finding.label != "launch-bound"));
}
