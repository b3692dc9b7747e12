//! A GPU's busy and idle time in short, and its clock meanwhile.

use foldhash::HashMap;
use rcap_format::Interval;

use super::pauses::Pauses;
use super::stretches::Stretches;
use super::{Cause, GpuTimeline};
use crate::records;
use crate::store::GpuKey;
use crate::view::Scan;

/// Below this share of its maximum clock, a busy GPU is called throttled.
pub(crate) const THROTTLED: f64 = 0.8;

/// Fewer readings than this may all have caught the clock on its way up.
const FEWEST_READINGS: u64 = 3;

/// One GPU's timeline, from the start of its first kernel or copy to the end of its last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GpuTime {
    /// The GPU.
    pub gpu: GpuKey,
    /// The timeline's length.
    pub span_ns: u64,
    /// The part of it in which some kernel or copy was running.
    pub busy_ns: u64,
    /// The part in which none was, because of the profiler.
    pub overhead_ns: u64,
    /// The mean of the engine clock readings that fell in a kernel, if there were enough.
    pub busy_clock_mhz: Option<f64>,
}

impl GpuTime {
    /// The time in which the program had nothing running. It means nothing if the run
    /// [was serialised](crate::store::Store::is_serialised).
    pub fn idle_ns(&self) -> u64 {
        self.program_ns().saturating_sub(self.busy_ns)
    }

    /// The timeline's length without the profiler's overhead.
    pub fn program_ns(&self) -> u64 {
        self.span_ns - self.overhead_ns
    }
}

impl GpuTimeline {
    /// Its busy and idle time in short.
    pub fn time(&self) -> GpuTime {
        let Self { gpu, whole, busy_clock_mhz, .. } = *self;
        let (span_ns, overhead_ns) = (whole.span_ns(), whole.idle[Cause::Profiler]);
        GpuTime { gpu, span_ns, busy_ns: whole.busy_ns, overhead_ns, busy_clock_mhz }
    }
}

/// What is recorded of each GPU beside its work, in the order of time.
#[derive(Default)]
pub(super) struct GpuRecords {
    clocks: HashMap<GpuKey, Vec<(u64, f64)>>,
    overhead: HashMap<GpuKey, Stretches>,
    pub pauses: Pauses,
}

impl GpuRecords {
    pub fn read(scan: &Scan) -> Self {
        let Self { mut clocks, mut overhead, .. } = Self::default();
        for reading in records::readings::rows(scan).filter(|reading| reading.sensor.name == "engine_clock") {
            clocks.entry(reading.gpu).or_default().push((reading.time_ns, reading.value));
        }
        clocks.values_mut().for_each(|readings| readings.sort_by_key(|reading| reading.0));
        for wait in records::overhead::rows(scan).filter(|wait| wait.time.start_ns < wait.time.end_ns) {
            overhead.entry(wait.gpu).or_default().add(wait.time);
        }
        overhead.values_mut().for_each(Stretches::settle);
        Self { clocks, overhead, pauses: Pauses::find(scan) }
    }

    /// The stretches in which some queue waited for the profiler. They do not overlap.
    pub fn overhead(&self, gpu: GpuKey) -> &[Interval] {
        self.overhead.get(&gpu).map_or(&[], Stretches::in_order)
    }

    pub fn clock(&self, gpu: GpuKey) -> BusyClock<'_> {
        BusyClock { ahead: self.clocks.get(&gpu).map_or(&[], Vec::as_slice), sum_mhz: 0.0, readings: 0 }
    }
}

/// Averages the clock readings that fall in a kernel.
pub(super) struct BusyClock<'a> {
    /// As time and value.
    ahead: &'a [(u64, f64)],
    sum_mhz: f64,
    readings: u64,
}

impl BusyClock<'_> {
    /// Kernels must come in the order of their starts.
    pub fn add(&mut self, kernel: Interval) {
        while let [(at_ns, mhz), later @ ..] = self.ahead
            && *at_ns <= kernel.end_ns
        {
            if *at_ns >= kernel.start_ns {
                self.sum_mhz += mhz;
                self.readings += 1;
            }
            self.ahead = later;
        }
    }

    pub fn mean_mhz(&self) -> Option<f64> {
        (self.readings >= FEWEST_READINGS).then(|| self.sum_mhz / self.readings as f64)
    }
}
