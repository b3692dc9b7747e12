//! `readings`: the GPUs' clock, power and temperature.

use rcap_format::{Interval, Reading, Sensor};

use super::gpu_columns;
use crate::column::Column;
use crate::store::GpuKey;
use crate::view::Scan;

/// One value that a GPU reported about itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SensorReading<'a> {
    /// The GPU.
    pub gpu: GpuKey,
    /// What was read.
    pub sensor: &'a Sensor,
    /// When.
    pub time_ns: u64,
    /// The value, in the sensor's unit.
    pub value: f64,
}

/// Sensor readings, in no particular order. The filters on ranks, GPUs and time apply.
pub fn rows(scan: &Scan) -> impl Iterator<Item = SensorReading<'_>> {
    let chunks = scan
        .chosen_inputs()
        .flat_map(|input| input.capture.chunks::<Reading>().iter().map(move |chunk| (input, chunk)));
    let chosen = chunks.filter_map(|(input, chunk)| {
        let gpu = *input.gpus.get(&chunk.source().agent).filter(|&&gpu| scan.keeps_gpu(gpu))?;
        Some((input, chunk, gpu, chunk.sensor()?))
    });
    chosen.flat_map(move |(input, chunk, gpu, sensor)| {
        input.read(chunk, scan.log()).into_iter().flatten().filter_map(move |reading| {
            let time_ns = input.on_axis(reading.time_ns);
            let is_kept =
                reading.value.is_finite() && scan.keeps_time(input.run, Some(Interval::new(time_ns, time_ns)));
            is_kept.then_some(SensorReading { gpu, sensor, time_ns, value: reading.value })
        })
    })
}

pub(super) fn columns(scan: &Scan, rows: &[SensorReading]) -> Vec<Column> {
    let mut columns = gpu_columns(scan, rows, |row| row.gpu);
    columns.extend([
        Column::strings("sensor", rows, |row| Some(&row.sensor.name)),
        Column::strings("unit", rows, |row| Some(&row.sensor.unit)),
        Column::integers("time_ns", rows, |row| Some(row.time_ns)),
        Column::floats("value", rows, |row| Some(row.value)),
    ]);
    columns
}
