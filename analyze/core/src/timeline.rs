//! How long each GPU had a kernel running, and its clock meanwhile.

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::Interval;

use crate::records;
use crate::store::GpuKey;
use crate::view::{Scan, SelectedChunk};

/// Below this share of its maximum clock, a busy GPU is called throttled.
pub(crate) const THROTTLED: f64 = 0.8;

/// Fewer readings than this may all have caught the clock on its way up.
const FEWEST_READINGS: usize = 3;

/// One GPU's timeline, from the start of its first kernel to the end of its last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GpuTime {
    /// The GPU.
    pub gpu: GpuKey,
    /// The timeline's length.
    pub span_ns: u64,
    /// The part of it in which some kernel was running.
    pub busy_ns: u64,
    /// The part in which none was, because a queue waited for the profiler.
    pub overhead_ns: u64,
    /// The mean of the engine clock readings that fell in the busy part, if there were enough.
    pub busy_clock_mhz: Option<f64>,
}

impl GpuTime {
    /// The time in which the program had no kernel running. It means nothing if the run
    /// [was serialised](crate::store::Store::is_serialised).
    pub fn idle_ns(&self) -> u64 {
        self.program_ns() - self.busy_ns
    }

    /// The timeline's length without the profiler's overhead.
    pub fn program_ns(&self) -> u64 {
        self.span_ns - self.overhead_ns
    }
}

/// Adds up the union of intervals that come in the order of their starts.
#[derive(Default)]
struct Sweep<'a> {
    span: Option<Interval>,
    busy_ns: u64,
    /// The clock readings still ahead, as time and value.
    readings: &'a [(u64, f64)],
    busy_readings: Vec<f64>,
    /// The waits for the profiler that are still ahead, in the order of their starts.
    waits: &'a [Interval],
    overhead_ns: u64,
}

impl Sweep<'_> {
    fn add(&mut self, time: Interval) {
        let span = self.span.get_or_insert(Interval::new(time.start_ns, time.start_ns));
        let mut idle_from = span.end_ns;
        while let [wait, later @ ..] = self.waits
            && wait.start_ns < time.start_ns
        {
            let end_ns = wait.end_ns.min(time.start_ns);
            self.overhead_ns += end_ns.saturating_sub(wait.start_ns.max(idle_from));
            idle_from = idle_from.max(end_ns);
            if wait.end_ns > time.start_ns {
                break;
            }
            self.waits = later;
        }
        self.busy_ns += time.end_ns.saturating_sub(time.start_ns.max(span.end_ns));
        span.end_ns = span.end_ns.max(time.end_ns);
        while let [(at, mhz), later @ ..] = self.readings
            && *at <= time.end_ns
        {
            self.busy_readings.extend((*at >= time.start_ns).then_some(mhz));
            self.readings = later;
        }
    }
}

/// Each chosen GPU's busy and idle time. Empty if the filter leaves kernels out, whose time is not idle time.
pub fn gpu_times(scan: &Scan) -> Vec<GpuTime> {
    if scan.filter().picks_kernels() {
        return Vec::new();
    }
    let mut clocks: HashMap<GpuKey, Vec<(u64, f64)>> = HashMap::default();
    for reading in records::readings::rows(scan).filter(|reading| reading.sensor.name == "engine_clock") {
        clocks.entry(reading.gpu).or_default().push((reading.time_ns, reading.value));
    }
    clocks.values_mut().for_each(|readings| readings.sort_by_key(|reading| reading.0));
    let mut waits: HashMap<GpuKey, Vec<Interval>> = HashMap::default();
    records::overhead::rows(scan).for_each(|wait| waits.entry(wait.gpu).or_default().push(wait.time));
    waits.values_mut().for_each(|waits| waits.sort_by_key(|wait| wait.start_ns));
    let start = |chunk: &SelectedChunk| Some(scan.inputs()[chunk.input].on_axis(chunk.stored(scan).span()?.start_ns));
    let mut chunks: Vec<(u64, &SelectedChunk)> =
        scan.dispatch_chunks().iter().filter_map(|chunk| Some((start(chunk)?, chunk))).collect();
    chunks.sort_by_key(|&(start, chunk)| (chunk.gpu, start));
    scan.begin_pass();
    let of_gpu = |chunks: &[(u64, &SelectedChunk)]| {
        let gpu = chunks[0].1.gpu;
        let (readings, waits) =
            (clocks.get(&gpu).map_or(&[][..], Vec::as_slice), waits.get(&gpu).map_or(&[][..], Vec::as_slice));
        sweep_gpu(scan, chunks, Sweep { readings, waits, ..Sweep::default() })
    };
    chunks.par_chunk_by(|a, b| a.1.gpu == b.1.gpu).filter_map(of_gpu).collect()
}

fn sweep_gpu(scan: &Scan, chunks: &[(u64, &SelectedChunk)], mut sweep: Sweep) -> Option<GpuTime> {
    let gpu = chunks[0].1.gpu;
    let window = scan.window(scan[gpu].run).unwrap_or(Interval::new(0, u64::MAX));
    let mut waiting = Vec::new();
    for (index, (_, chunk)) in chunks.iter().enumerate() {
        let times = scan.dispatch_batch(chunk).rows.into_iter().filter_map(|row| row.time);
        let clipped =
            times.map(|time| Interval::new(time.start_ns.max(window.start_ns), time.end_ns.min(window.end_ns)));
        waiting.extend(clipped.filter(|time| time.start_ns < time.end_ns));
        waiting.sort_by_key(|time| time.start_ns);
        let horizon = chunks.get(index + 1).map_or(u64::MAX, |&(start, _)| start);
        let settled = waiting.partition_point(|time| time.start_ns <= horizon);
        waiting.drain(..settled).for_each(|time| sweep.add(time));
    }
    let readings = &sweep.busy_readings;
    let busy_clock_mhz =
        (readings.len() >= FEWEST_READINGS).then(|| readings.iter().sum::<f64>() / readings.len() as f64);
    Some(GpuTime {
        gpu,
        span_ns: sweep.span?.duration_ns()?,
        busy_ns: sweep.busy_ns,
        overhead_ns: sweep.overhead_ns,
        busy_clock_mhz,
    })
}
