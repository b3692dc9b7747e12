//! How long each GPU had a kernel running, and how it fared meanwhile.

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::Interval;

use crate::dataset::Unit;
use crate::text::{number, percent};
use crate::{Dataset, GpuKey, Message};

/// Below this share of its highest clock, a busy GPU is called throttled.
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
    /// The mean of the engine clock readings that fell in that part, if there were enough.
    pub busy_clock_mhz: Option<f64>,
}

impl GpuTime {
    /// The time with no kernel running. It means nothing if the data set [is serialised](Dataset::is_serialised).
    pub fn idle_ns(&self) -> u64 {
        self.span_ns - self.busy_ns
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
}

impl Sweep<'_> {
    fn add(&mut self, time: Interval) {
        let span = self.span.get_or_insert(Interval::new(time.start_ns, time.start_ns));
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

impl Dataset {
    /// Each chosen GPU's busy and idle time. Empty if the filter leaves kernels out, whose time is not idle time.
    pub fn gpu_times(&self) -> Vec<GpuTime> {
        if self.options.filter.picks_kernels() {
            return Vec::new();
        }
        let mut clocks: HashMap<GpuKey, Vec<(u64, f64)>> = HashMap::default();
        for reading in self.readings().filter(|reading| reading.sensor.name == "engine_clock") {
            clocks.entry(reading.gpu).or_default().push((reading.time_ns, reading.value));
        }
        clocks.values_mut().for_each(|readings| readings.sort_by_key(|reading| reading.0));
        let start = |unit: &Unit| Some(self.inputs[unit.input].on_axis(unit.chunk(self).span()?.start_ns));
        let mut units: Vec<(u64, &Unit)> = self.units.iter().filter_map(|unit| Some((start(unit)?, unit))).collect();
        units.sort_by_key(|&(start, unit)| (unit.gpu, start));
        self.begin_pass();
        let of_gpu = |units: &[(u64, &Unit)]| self.sweep(units, clocks.get(&units[0].1.gpu).map_or(&[], Vec::as_slice));
        units.par_chunk_by(|a, b| a.1.gpu == b.1.gpu).filter_map(of_gpu).collect()
    }

    fn sweep(&self, units: &[(u64, &Unit)], readings: &[(u64, f64)]) -> Option<GpuTime> {
        let gpu = units[0].1.gpu;
        let window = self.window(self[gpu].run).unwrap_or(Interval::new(0, u64::MAX));
        let (mut sweep, mut waiting) = (Sweep { readings, ..Sweep::default() }, Vec::new());
        for (index, (_, unit)) in units.iter().enumerate() {
            let times = self.dispatch_batch(unit).rows.into_iter().filter_map(|row| row.time);
            let clipped =
                times.map(|time| Interval::new(time.start_ns.max(window.start_ns), time.end_ns.min(window.end_ns)));
            waiting.extend(clipped.filter(|time| time.start_ns < time.end_ns));
            waiting.sort_by_key(|time| time.start_ns);
            let horizon = units.get(index + 1).map_or(u64::MAX, |&(start, _)| start);
            let settled = waiting.partition_point(|time| time.start_ns <= horizon);
            waiting.drain(..settled).for_each(|time| sweep.add(time));
        }
        let readings = &sweep.busy_readings;
        let busy_clock_mhz =
            (readings.len() >= FEWEST_READINGS).then(|| readings.iter().sum::<f64>() / readings.len() as f64);
        Some(GpuTime { gpu, span_ns: sweep.span?.duration_ns()?, busy_ns: sweep.busy_ns, busy_clock_mhz })
    }

    /// What the sensors say of the GPU whose clock was furthest from its highest.
    pub(super) fn doubt_sensors(&self, times: &[GpuTime]) -> Option<Message> {
        let share = |time: &GpuTime| {
            let (mhz, highest) = (time.busy_clock_mhz?, self.constants(time.gpu).get("max_sclk")?);
            Some((time.gpu, mhz, mhz / highest)).filter(|(.., share)| !(THROTTLED..=1.0 / THROTTLED).contains(share))
        };
        let odd: Vec<_> = times.iter().filter_map(share).collect();
        let &(gpu, mhz, share) = odd.iter().max_by(|a, b| (a.2 - 1.0).abs().total_cmp(&(b.2 - 1.0).abs()))?;
        let peak = |name: &str| {
            let readings = self.readings().filter(|reading| reading.gpu == gpu && reading.sensor.name == name);
            let peak = readings.max_by(|a, b| a.value.total_cmp(&b.value))?;
            Some(format!("; {name} reached {} {}", number(peak.value), peak.sensor.unit))
        };
        let agent = &self[gpu].agent;
        Some(Message::warning(format!(
            "{}: GPU {}{}{} ran its kernels at {} MHz, {} of its highest clock{}",
            if share < 1.0 { "throttling" } else { "impossible clock" },
            agent.gpu.unwrap_or(0),
            if self.has_several_hosts() { format!(" of {}", agent.host) } else { String::new() },
            if odd.len() > 1 { format!(", the worst of {},", odd.len()) } else { String::new() },
            number(mhz),
            percent(100.0 * share),
            ["power", "temperature"].into_iter().filter_map(peak).collect::<String>(),
        )))
    }
}
