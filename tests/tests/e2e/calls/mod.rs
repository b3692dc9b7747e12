//! The calls of HIP, and the work that each launched.

mod graphs;
mod libraries;
pub mod recorded;
mod slots;

use crate::replay::TWO_PASSES;
use crate::steering::{spawn, steer};
use rcap_format::CopyDirection::{DeviceToHost, HostToDevice};
use rcap_format::ThreadId;
use rcap_tests::{Bed, Model, Rocm, wait_until};
use recorded::Recorded;
use std::collections::{BTreeSet, HashMap};

const MB: u64 = 1 << 20;
const TIMING: &str = "--set timing";

#[track_caller]
fn record(bed: &Bed, options: &str, case: &str) -> Recorded {
    let output = bed.record(options.split_whitespace(), "calls", case.split(' ')).prints("done\n");
    assert!(!output.stderr.contains("warning"), "{output}");
    Recorded::open(bed, "run.rcap")
}

#[test]
fn every_call_that_does_work_is_recorded_with_its_arguments() {
    const TOUR: &str = "Malloc HostMalloc Malloc StreamCreateWithFlags StreamCreateWithFlags LaunchKernel LaunchKernel \
        LaunchKernel ExtLaunchKernel EventRecord StreamWaitEvent MemsetD32Async MemcpyAsync MemcpyAsync Memcpy2DAsync \
        StreamSynchronize HostRegister Memcpy HostUnregister StreamDestroy StreamCreateWithFlags LaunchKernel \
        DeviceSynchronize Free HostFree";
    for (rocm, options) in [(Rocm::V7, ""), (Rocm::V6, TIMING), (Rocm::V7, "--set timing --keep-last 1h")] {
        let run = record(&Bed::new().rocm(rocm), options, "tour");
        assert_eq!(run.calls.iter().map(|call| &call.name[3..]).collect::<Vec<_>>(), Vec::from_iter(TOUR.split(' ')));
        assert!(run.calls.windows(2).all(|pair| pair[0].event.time.end_ns <= pair[1].event.time.start_ns));
        run.all_work_has_its_call();
        assert!(!run.copies.is_empty());

        let allocated: Vec<_> = run.named("hipMalloc").iter().map(|row| (row.call.bytes, row.call.result)).collect();
        assert_eq!(allocated, [(Some(4 * MB), Some(0)), (Some(1 << 45), Some(2))]);
        assert_eq!(run.calls.iter().filter(|call| call.event.call.result != Some(0)).count(), 1);
        let is_on_gpu = |owner| run.capture.metadata().agents[&owner].gpu.is_some();
        let changes = run.allocations.iter().map(|(_, row)| (row.frees, row.bytes, row.owner.map(is_on_gpu)));
        let expected = [(false, true), (false, false), (true, true), (true, false)];
        assert_eq!(Vec::from_iter(changes), expected.map(|(frees, gpu)| (frees, Some(4 * MB), Some(gpu))));
        assert_eq!(run.allocations[0].1.address, run.allocations[2].1.address);

        let copies = run.calls.iter().filter(|call| call.name.contains("Memcpy")).map(|call| call.event.call);
        let expected = [
            (2 * MB, DeviceToHost, false),
            (4 * MB, HostToDevice, true),
            (2048, HostToDevice, false),
            (4 * MB, DeviceToHost, false),
        ];
        assert_eq!(
            Vec::from_iter(copies.map(|copy| (copy.bytes, copy.direction, copy.pageable))),
            expected.map(|(bytes, direction, pageable)| (Some(bytes), direction, Some(pageable)))
        );
        assert_eq!(run.named("hipMemsetD32Async")[0].call.bytes, Some(4096));

        let streams: Vec<_> = run.programs_kernels().map(|kernel| kernel.row.stream.unwrap()).collect();
        assert_eq!(BTreeSet::from_iter(&streams).len(), 5, "{streams:?}");
        let created: Vec<_> =
            run.named("hipStreamCreateWithFlags").iter().map(|row| row.call.stream.unwrap()).collect();
        assert_eq!(created, [streams[1], streams[3], streams[4]]);
        assert_eq!(run.named("hipMemcpy")[0].call.stream, Some(streams[0]));
        let [recorded, awaited] = ["hipEventRecord", "hipStreamWaitEvent"].map(|name| run.named(name)[0].call);
        assert!(recorded.event.is_some() && recorded.event == awaited.event);
        assert_eq!([recorded.stream, awaited.stream], [Some(streams[1]), Some(streams[3])]);
    }
}

fn each_kernel_has_the_very_call_that_launched_it(bed: &Bed, threads: usize, launches: usize) {
    let output = bed.record(TIMING.split(' '), "calls", ["threads", &threads.to_string(), &launches.to_string()]);
    let numbers = output.values("thread ").map(|line| line.split_once(' ').unwrap());
    let numbers: HashMap<_, u32> =
        numbers.map(|(number, id)| (ThreadId(id.parse().unwrap()), number.parse().unwrap())).collect();
    let (run, mut counts, mut expected) = (Recorded::open(bed, "run.rcap"), HashMap::<_, u32>::new(), HashMap::new());
    for call in run.named("hipLaunchKernel") {
        let count = counts.entry(call.thread).or_default();
        expected.insert(call.correlation, [1 + *count % 50, numbers[&call.thread], 1]);
        *count += 1;
    }
    assert_eq!([run.kernels.len(), expected.len()], [threads * launches; 2]);
    run.all_work_has_its_call();
    for kernel in &run.kernels {
        assert_eq!(expected.remove(&kernel.row.correlation), Some(kernel.workgroups), "{kernel:?}");
    }
}

#[test]
fn with_four_threads_on_one_queue_no_dispatch_has_the_wrong_call() {
    for rocm in Rocm::ALL {
        each_kernel_has_the_very_call_that_launched_it(&Bed::new().rocm(rocm).env("GPU_MAX_HW_QUEUES", "1"), 4, 10_000);
    }
}

#[test]
fn calls_in_a_burst_have_their_own_streams_and_results() {
    let run = record(&Bed::new().gpus([Model::Mi210; 2]), TIMING, "burst");
    run.all_work_has_its_call();
    let pairs: BTreeSet<_> =
        run.programs_kernels().map(|kernel| (kernel.workgroups[0], kernel.row.stream.unwrap())).collect();
    assert_eq!(Vec::from_iter(pairs.iter().map(|pair| pair.0)), Vec::from_iter(1..=10));
    assert_eq!(BTreeSet::from_iter(pairs.iter().map(|pair| pair.1)).len(), 10, "{pairs:?}");
    assert_eq!(run.named("hipLaunchKernel").len(), 9000);
    assert!(run.named("hipLaunchKernel").iter().all(|launch| launch.stack.is_some()));
    let results: Vec<_> = run.named("hipSetDevice").iter().map(|row| row.call.result.unwrap()).collect();
    assert_eq!(results, [&[0, 0, 101].repeat(3000)[..], &[0, 0]].concat());
    assert!(run.calls.windows(2).all(|pair| pair[0].event.time.end_ns <= pair[1].event.time.start_ns));
}

#[test]
fn a_call_that_an_exception_leaves_has_no_result_and_later_calls_lie_in_no_other() {
    let run = record(&Bed::new().rocm(Rocm::V6), TIMING, "exceptions");
    let results = run.named("hipSetDevice").into_iter().map(|row| row.call.result);
    assert!(results.eq((1..=50_000).map(|number| (number % 1000 != 0).then_some(0))));
    run.all_work_has_its_call();
    assert!(run.named("hipLaunchKernel")[0].stack.is_some());
}

#[test]
fn threads_beyond_those_that_have_lanes_lose_no_call() {
    each_kernel_has_the_very_call_that_launched_it(&Bed::new(), 40, 60);
}

#[test]
fn what_hips_own_thread_submits_has_no_call_rather_than_a_wrong_one() {
    let run = record(&Bed::new().rocm(Rocm::V6).env("AMD_DIRECT_DISPATCH", "0"), TIMING, "threads 2 100");
    assert_eq!([run.kernels.len(), run.named("hipLaunchKernel").len()], [200; 2]);
    assert!(run.kernels.iter().all(|kernel| kernel.row.correlation.is_none()));
}

#[test]
fn no_calls_leaves_the_kernels() {
    let run = record(&Bed::new(), "--set timing --no-calls", "tour");
    assert!(run.calls.is_empty() && run.allocations.is_empty());
    assert_eq!(run.programs_kernels().filter(|kernel| kernel.row.correlation.is_none()).count(), 5);
}

#[test]
fn a_loop_of_polls_becomes_few_calls() {
    let run = record(&Bed::new(), TIMING, "polls");
    let polls = run.named("hipStreamQuery");
    let (last, busy) = polls.split_last().unwrap();
    assert!(
        (1..10_000).contains(&busy.len()) && busy.iter().all(|poll| poll.call.result == Some(600)),
        "{}",
        busy.len()
    );
    assert_eq!(last.call.result, Some(0));
}

#[test]
fn a_dump_and_a_kill_show_the_call_that_hangs() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, "--set timing --keep-last 1h", "calls", "hang");
    let pid = rcap.line("waiting ");
    let hangs = |file: &str| {
        let run = Recorded::open(&bed, file);
        run.all_work_has_its_call();
        let open: Vec<_> = run.calls.iter().filter(|call| call.event.unfinished).collect();
        matches!(open[..], [call] if call.name == "hipStreamSynchronize" && call.event.call.result.is_none())
    };
    wait_until("a dump has the wait", || hangs(steer(&bed, "dump", &pid).stdout.trim()));
    rcap.signal(pid.parse().unwrap(), libc::SIGKILL);
    rcap.wait().code(128 + libc::SIGKILL);
    assert!(hangs("run.rcap"));
}

#[test]
fn each_process_of_a_fork_has_its_own_calls() {
    let run = record(&Bed::new(), TIMING, "forks");
    run.all_work_has_its_call();
    assert_eq!(run.kernels.iter().map(|kernel| kernel.workgroups[0]).collect::<Vec<_>>(), [1, 2, 2]);
    assert_eq!([run.calls.len(), run.named("hipDeviceSynchronize").len()], [6, 3]);
}

#[test]
fn calls_are_recorded_only_between_start_and_stop() {
    let bed = Bed::new();
    let steps = "run:2 sync say:first wait run:3 sync say:second wait run:4 sync";
    let mut rcap = spawn(&bed, "--set timing --paused", "puppet", steps);
    for (line, action) in [("first", "start"), ("second", "stop")] {
        rcap.line(line);
        steer(&bed, action, rcap.pid());
        rcap.send(b"\n");
    }
    rcap.wait().success();
    let run = Recorded::open(&bed, "run.rcap");
    run.all_work_has_its_call();
    assert_eq!([run.kernels.len(), run.calls.len(), run.named("hipDeviceSynchronize").len()], [3, 4, 1]);
}

/// A launch returns only when its replay has ended, and the kernel alone takes 20 ms each time.
#[test]
fn the_time_of_a_replay_is_the_profilers() {
    let bed = Bed::new();
    bed.record(["--replay", "kernel", "-m", TWO_PASSES], "puppet", ["run:2:20000000", "sync"]);
    let run = Recorded::open(&bed, "run.rcap");
    run.all_work_has_its_call();
    let call = run.call_of(&run.kernels[1]);
    assert!(call.event.call.profiler_ns >= 20_000_000, "{call:?}");
}
