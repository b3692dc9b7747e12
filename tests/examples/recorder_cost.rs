//! How many dispatches a second of the recorder's CPU time takes in, beside a loop that only empties the same ring.
//!
//! No simulated GPU is fast enough to load it, so this program, under `rcap run`, plays the capture library's part.

use rcap_protocol::record::{Completion, KernelInfo, Launch, Message, Packed, Record, Shape};
use rcap_protocol::ring::{Consumer, Producer};
use rcap_protocol::{PLAN_VARIABLE, Plan, handover};
use rcap_tests::Bed;
use std::os::fd::AsFd;
use std::time::Duration;

/// Twelve counters that fit one pass, each given 100 cells.
const COUNTERS: &str = "SQ_WAVES,SQ_INSTS,SQ_INSTS_VALU,SQ_INSTS_SALU,SQ_INSTS_LDS,SQ_WAVE_CYCLES,SQ_WAIT_ANY,\
    SQ_BUSY_CYCLES,TCC_HIT,TCC_MISS,TCC_REQ,TCC_READ";
const CELLS: u32 = 100;
const KERNELS: u32 = 20;

fn main() {
    if let Some(dispatches) = std::env::args().nth(1).filter(|_| std::env::var_os(PLAN_VARIABLE).is_some()) {
        return play_library(dispatches.parse().unwrap());
    }
    let this = std::env::current_exe().unwrap();
    for (label, options, dispatches) in
        [("timing alone", ["--set", "timing"], 3_000_000), ("1,200 values each", ["-m", COUNTERS], 200_000)]
    {
        let (bed, count) = (Bed::new(), dispatches.to_string());
        let output =
            bed.rcap(["run", "-o", "run.rcap"].into_iter().chain(options).chain([this.to_str().unwrap(), &count]));
        let output = output.success().says(&format!("{dispatches} timed"));
        let rate = |name| dispatches as f64 / output.values(name).next().unwrap().trim().parse::<f64>().unwrap();
        let bytes = bed.path("run.rcap").metadata().unwrap().len() as f64 / dispatches as f64;
        println!(
            "{label}: {:.0} dispatches per second of CPU, {bytes:.1} bytes each; only emptying the ring: {:.0}",
            rate("recorder"),
            rate("baseline")
        );
    }
}

fn recorder_cpu_seconds() -> f64 {
    let pid = std::os::unix::process::parent_id();
    let statistics = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    statistics.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

fn play_library(dispatches: u64) {
    let plan = Plan::from_bytes(&std::fs::read(std::env::var_os(PLAN_VARIABLE).unwrap()).unwrap()).unwrap();
    let (mut producer, file) = Producer::create(8 << 20).unwrap();
    let (mut consumer, mut emptying) = (Consumer::open(file).unwrap(), 0.0);
    produce(&plan, dispatches, &mut producer, &mut || {
        let before = thread_cpu_seconds();
        consumer.drain(|_, bytes| _ = std::hint::black_box(bytes)).unwrap();
        emptying += thread_cpu_seconds() - before;
    });
    println!("baseline {emptying}");

    let (mut producer, file) = Producer::create(8 << 20).unwrap();
    let before = recorder_cpu_seconds();
    handover::send(&plan.socket, file.as_fd()).unwrap();
    produce(&plan, dispatches, &mut producer, &mut || std::thread::sleep(Duration::from_micros(200)));
    // Long enough for the last batch to be written.
    std::thread::sleep(Duration::from_secs(1));
    println!("recorder {}", recorder_cpu_seconds() - before);
}

fn thread_cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn send(producer: &mut Producer, record: &impl Record, rest: &[u8], when_full: &mut dyn FnMut()) {
    while !producer.try_push(record, rest) {
        when_full();
    }
}

fn produce(plan: &Plan, dispatches: u64, producer: &mut Producer, when_full: &mut dyn FnMut()) {
    let (node, counters) =
        (plan.gpus[0].node, plan.gpus[0].passes.first().map_or(0, |pass| pass.counters.len() as u32));
    let shape = |index| Shape { extents: [1, 1, 1, 1, CELLS], words: (index * CELLS..(index + 1) * CELLS).collect() };
    let layout =
        Message::Layout { id: 1, node, pass: 0, words: counters * CELLS, shapes: (0..counters).map(shape).collect() };
    let kernel =
        |id| Message::Kernel { id, info: KernelInfo { symbol: format!("kernel{id}"), ..KernelInfo::default() } };
    let start = [Message::Process { name: "load".into(), rank: None }, Message::Libraries(Default::default())];
    for message in start.into_iter().chain((1..=KERNELS).map(kernel)).chain((counters > 0).then_some(layout)) {
        send(producer, &Packed {}, &message.to_bytes(), when_full);
    }

    // Counts of 18 to 29 bits whose low 10 bits are noise. There are more buffers than zstd's window holds rows.
    let mut random = fastrand::Rng::with_seed(1);
    let mut buffer = |kernel: u64| -> Vec<u8> {
        let counts = (0..counters * CELLS).map(|cell| (kernel + 8) << (15 + cell / CELLS % 10) | random.u64(..1024));
        counts.flat_map(u64::to_le_bytes).collect()
    };
    let buffers: Vec<_> = (0..2000).map(|index| buffer(index % u64::from(KERNELS))).collect();
    let mut now = 1_000_000_000;
    for id in 1..=dispatches {
        let kernel = (id % u64::from(KERNELS)) as u32 + 1;
        // Large enough for the waves that are counted.
        let (grid, workgroup) = ([kernel << 12, 1 << 20, 1], [256, 1, 1]);
        let launch = Launch {
            id,
            submit_ns: now - random.u64(..4000),
            kernel,
            node,
            queue: 1,
            thread: 1,
            grid,
            workgroup,
            ..Launch::default()
        };
        let start_ns = now + random.u64(..2000);
        now = start_ns + u64::from(kernel) * 3000 + random.u64(..1000);
        let completion = Completion { id, start_ns, end_ns: now, layout: counters.min(1), ..Completion::default() };
        send(producer, &launch, &[], when_full);
        send(producer, &completion, &buffers[id as usize % buffers.len()], when_full);
    }
    when_full();
}
