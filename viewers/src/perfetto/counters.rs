//! Counter tracks: metrics of dispatches and of device-wide samples, and sensor readings.

use std::io;

use foldhash::HashMap;
use rcap_analyze::{Cell, Dataset, GpuKey, Metrics, Values};

use super::cache::cached;
use super::outline::{Outline, Section};
use super::seating::Seat;
use super::tracks::{self, Place, TrackId};
use super::writer::TraceWriter;

/// The tracks of one list of metrics. Each is declared with its first value, so none is empty.
pub(super) struct Counters<'a> {
    metrics: &'a Metrics,
    /// The places in `metrics` of those that get tracks.
    drawn: Vec<usize>,
    section: Section,
    /// By group, metric and the cell's place.
    tracks: HashMap<(TrackId, usize, usize), TrackId>,
    /// What holds the tracks of a metric's cells, by group and metric.
    headings: HashMap<(TrackId, usize), TrackId>,
}

impl<'a> Counters<'a> {
    pub fn new(metrics: &'a Metrics, drawn: &[String], section: Section) -> Self {
        let drawn = drawn.iter().filter_map(|name| metrics.position(name)).collect();
        Self { metrics, drawn, section, tracks: HashMap::default(), headings: HashMap::default() }
    }

    /// Raises the tracks while a kernel runs.
    pub fn dispatch(&mut self, trace: &mut TraceWriter, seat: &Seat, values: Values) -> io::Result<()> {
        self.each(trace, seat.group, values, |trace, track, value| {
            if value.is_some() || seat.takes_over {
                trace.counter(track, seat.time.start_ns, value.unwrap_or(0.0))?;
            }
            if value.is_some() && !seat.hands_over {
                trace.counter(track, seat.time.end_ns, 0.0)?;
            }
            Ok(())
        })
    }

    /// Draws all samples. Where passes rotate, a value holds until its pass comes round again.
    pub fn samples(&mut self, dataset: &Dataset, trace: &mut TraceWriter, outline: &mut Outline) -> io::Result<()> {
        let mut groups: HashMap<GpuKey, TrackId> = HashMap::default();
        let mut ends: HashMap<TrackId, u64> = HashMap::default();
        dataset.for_each_sample(self.metrics, |sample, values| {
            if !super::is_drawable(sample.time) {
                return Ok(());
            }
            let group = *cached(&mut groups, sample.gpu, || outline.device_group(trace, sample.gpu))?;
            self.each(trace, group, values, |trace, track, value| {
                let Some(value) = value else { return Ok(()) };
                ends.insert(track, sample.time.end_ns);
                trace.counter(track, sample.time.start_ns, value)
            })
        })?;
        let mut ends = Vec::from_iter(ends);
        ends.sort_unstable();
        ends.into_iter().try_for_each(|(track, end_ns)| trace.counter(track, end_ns, 0.0))
    }

    fn each(
        &mut self,
        trace: &mut TraceWriter,
        group: TrackId,
        values: Values,
        mut draw: impl FnMut(&mut TraceWriter, TrackId, Option<f64>) -> io::Result<()>,
    ) -> io::Result<()> {
        let by_cell = !self.metrics.dimensions().is_empty();
        for at in 0..self.drawn.len() {
            let metric = self.drawn[at];
            for (position, (cell, value)) in values.cells(metric).enumerate() {
                let key = (group, metric, position);
                let track = match self.tracks.get(&key) {
                    Some(&track) => track,
                    // The whole device's value has its track in the list without dimensions.
                    None if value.is_none() || (by_cell && cell == Cell::default()) => continue,
                    None => self.declare(trace, key, cell)?,
                };
                draw(trace, track, value)?;
            }
        }
        Ok(())
    }

    fn declare(&mut self, trace: &mut TraceWriter, key: (TrackId, usize, usize), cell: Cell) -> io::Result<TrackId> {
        let (group, index, position) = key;
        let metric = &self.metrics.list()[index];
        let suffix = if matches!(self.section, Section::SampleCounters) { " (device-wide)" } else { "" };
        // The UI puts a prefix of its own before a unit, as in "3K GB/s". Such metrics have the unit in their names.
        let unit = if metric.unit.starts_with(['G', 'M', 'K']) { "" } else { &metric.unit };
        let descriptor = if cell == Cell::default() {
            let name = format!("{}{suffix}", metric.name);
            tracks::counter(&name, self.section.place(group, 2 * index), unit, &name)
        } else {
            let parent = *cached(&mut self.headings, (group, index), || {
                let dimensions: Vec<&str> = cell.indices().map(|(dimension, _)| dimension.name()).collect();
                let name = format!("{} by {}{suffix}", metric.name, dimensions.join(", "));
                trace.track(tracks::group(&name, Some(self.section.place(group, 2 * index + 1))))
            })?;
            let place = Place { parent, rank: position as i32 };
            tracks::counter(&format!("{} {cell}{suffix}", metric.name), place, unit, &metric.name)
        };
        let track = trace.track(descriptor)?;
        self.tracks.insert(key, track);
        Ok(track)
    }
}

/// Draws clock, power and temperature.
pub(super) fn readings(dataset: &Dataset, trace: &mut TraceWriter, outline: &mut Outline) -> io::Result<()> {
    let mut known = HashMap::default();
    for reading in dataset.readings().filter(|reading| i64::try_from(reading.time_ns).is_ok()) {
        let (key, name) = ((reading.gpu, reading.sensor), &reading.sensor.name);
        let (scale, unit) = if reading.sensor.unit == "MHz" { (1e6, "Hz") } else { (1.0, &*reading.sensor.unit) };
        let position = known.len();
        let track = *cached(&mut known, key, || {
            let place = Section::Sensors.place(outline.device_group(trace, reading.gpu)?, position);
            trace.track(tracks::counter(name, place, unit, name))
        })?;
        trace.counter(track, reading.time_ns, scale * reading.value)?;
    }
    Ok(())
}
