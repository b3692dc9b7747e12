//! Traces for [Perfetto](https://ui.perfetto.dev). `docs/viewers.md` describes their tracks and arguments.
//!
//! ```no_run
//! use rcap_analyze::{Dataset, Options};
//! use rcap_viewers::perfetto;
//!
//! let dataset = Dataset::open(&["run.rcap"], &Options::default())?;
//! let file = std::fs::File::create("run.pftrace")?;
//! let written = perfetto::write(&dataset, &perfetto::Options::default(), file)?;
//! println!("{} kernels", written.dispatches);
//! # Ok::<(), rcap_analyze::Error>(())
//! ```

mod cache;
mod copies;
mod counters;
mod event;
mod host;
mod kernels;
mod lanes;
mod outline;
mod seating;
mod stream;
mod tracks;
mod writer;

use std::convert::Infallible;
use std::io::{self, Write};

use rcap_analyze::text::{count, counted};
use rcap_analyze::{Dataset, Dims, Error, Metrics};
use rcap_format::Interval;

use counters::Counters;
use host::{Host, Origin};
use kernels::Kernels;
use outline::{Outline, Section};
use seating::{Seat, Seating, Shape};
use writer::TraceWriter;

/// Past this many values, metrics that the user did not name are left out: they would triple the time to load.
const MOST_DEFAULT_VALUES: u64 = 1_000_000;

/// Of more default metrics than fit a screen, only the headlines get tracks. All are arguments.
const MOST_DEFAULT_TRACKS: usize = 8;
const HEADLINES: [&str; 10] = [
    "occupancy_pct",
    "occupancy_estimate_pct",
    "valu_util_pct",
    "valu_issue_pct",
    "mfma_util_pct",
    "lds_conflict_pct",
    "l2_hit_pct",
    "hbm_read_gbps",
    "hbm_write_gbps",
    "hbm_estimate_gbps",
];

/// What to put in a trace, beyond what the data set's own filter chooses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Become slice arguments and counter tracks. With none, the data set's default metrics do.
    pub metrics: Vec<String>,
    /// Adds a counter track for each cell of these dimensions.
    pub dims: Dims,
}

/// What went into a trace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Written {
    /// The dispatches that are drawn.
    pub dispatches: u64,
    /// The values on counter tracks.
    pub counter_values: u64,
    /// What was left out, and whether the trace is too big for a browser. [`Dataset::messages`] has the rest.
    pub warnings: Vec<String>,
}

/// Writes a trace of the data set to `out`, which needs no buffering. Having nothing to draw is an error.
pub fn write(dataset: &Dataset, options: &Options, mut out: impl Write) -> Result<Written, Error> {
    export(dataset, options, &mut out)
}

/// Perfetto's times are signed.
fn is_drawable(time: Interval) -> bool {
    time.start_ns <= time.end_ns && i64::try_from(time.end_ns).is_ok()
}

fn export(dataset: &Dataset, options: &Options, out: &mut dyn Write) -> Result<Written, Error> {
    let mut choice = Choice::new(dataset, options)?;
    let mut warnings = Vec::new();
    let mut trace = TraceWriter::new(out)?;
    let mut outline = Outline::new(dataset);

    let none = dataset.metrics_if_available(&[""; 0], &Dims::Device);
    let (mut seating, mut with_counters) = (Seating::default(), 0);
    let Ok(()) = dataset.for_each_dispatch(&none, |row, _| {
        seating.add(row);
        with_counters += u64::from(row.counted);
        Ok::<_, Infallible>(())
    });
    let seats = seating.seat(dataset, &mut trace, &mut outline)?;
    let dispatches = seats.iter().flatten().count() as u64;

    for metrics in choice.lists() {
        Counters::new(metrics, &choice.drawn, Section::SampleCounters).samples(dataset, &mut trace, &mut outline)?;
    }
    if options.metrics.is_empty() && with_counters * choice.totals.list().len() as u64 > MOST_DEFAULT_VALUES {
        let dispatches = counted(with_counters, "dispatch");
        warnings.push(format!("the metrics of {dispatches} are left out to keep the trace light; name some with -m"));
        choice = Choice { totals: none, cells: None, drawn: Vec::new() };
    }
    let mut host = Host::new(dataset, &mut trace)?;
    write_dispatches(dataset, &choice, &seats, &mut trace, &mut outline, &mut host)?;
    copies::write(dataset, &mut trace, &mut outline, &mut host)?;
    host.write(dataset, &mut trace, &mut outline)?;
    counters::readings(dataset, &mut trace, &mut outline)?;

    let untimed = counted(seats.len() as u64 - dispatches, "dispatch");
    if trace.slices + trace.counter_values == 0 {
        return Err(Error::Request(match seats.len() {
            0 => {
                "there is nothing to draw: no dispatch, copy, range or sample is recorded and passes the filters".into()
            }
            _ => {
                format!("none of the {untimed} has times, so there is no timeline; `ranalyze table` shows the counters")
            }
        }));
    }
    if dispatches < seats.len() as u64 {
        warnings.push(format!("left out for lack of times: {untimed}"));
    }
    warnings.extend(size_warning(&trace));
    let written = Written { dispatches, counter_values: trace.counter_values, warnings };
    trace.finish()?;
    Ok(written)
}

/// The metrics of a trace.
struct Choice {
    totals: Metrics,
    cells: Option<Metrics>,
    /// Those that get counter tracks.
    drawn: Vec<String>,
}

impl Choice {
    fn new(dataset: &Dataset, options: &Options) -> Result<Self, Error> {
        let named = !options.metrics.is_empty();
        let totals = dataset.metrics_or_default(named.then_some(&options.metrics), &Dims::Device)?;
        let mut drawn: Vec<String> = totals.list().iter().map(|metric| metric.name.clone()).collect();
        if !named && drawn.len() > MOST_DEFAULT_TRACKS {
            let is_headline = |name: &String| HEADLINES.contains(&name.as_str());
            if drawn.iter().any(is_headline) { drawn.retain(is_headline) } else { drawn.truncate(MOST_DEFAULT_TRACKS) }
        }
        let cells = match &options.dims {
            Dims::Device => None,
            dims if named => Some(dataset.metrics(&drawn, dims)?),
            dims => Some(dataset.metrics_if_available(&drawn, dims)),
        };
        Ok(Self { totals, cells: cells.filter(|cells| !cells.dimensions().is_empty()), drawn })
    }

    fn lists(&self) -> impl Iterator<Item = &Metrics> {
        std::iter::once(&self.totals).chain(&self.cells)
    }
}

fn write_dispatches(
    dataset: &Dataset,
    choice: &Choice,
    seats: &[Option<Seat>],
    trace: &mut TraceWriter,
    outline: &mut Outline,
    host: &mut Host,
) -> io::Result<()> {
    let mut kernels = Kernels::new(dataset, trace, &choice.totals)?;
    for (reading, metrics) in choice.lists().enumerate() {
        let mut counters = Counters::new(metrics, &choice.drawn, Section::DispatchCounters);
        let mut seats = seats.iter();
        dataset.for_each_dispatch(metrics, |row, values| {
            let Some(Some(seat)) = seats.next() else { return Ok(()) };
            if reading == 0 {
                let (process, thread, submit_ns, correlation) =
                    (row.process, row.thread, row.submit_ns, row.correlation);
                let origin = Origin { process, thread, submit_ns, correlation };
                let arrow = match seat.shape {
                    Shape::Submitted => None,
                    _ => host.arrow(trace, outline, &origin, seat.time.start_ns)?,
                };
                kernels.write(trace, row, seat, arrow, values)?;
            }
            if row.counted && seat.shape == Shape::Ran { counters.dispatch(trace, seat, values) } else { Ok(()) }
        })?;
    }
    Ok(())
}

/// A browser gives Perfetto's trace processor 2 to 4 GB, and its UI slows to a crawl with thousands of tracks.
fn size_warning(trace: &TraceWriter) -> Option<String> {
    const MOST_SLICES: u64 = 3_000_000;
    const COUNTER_VALUES_PER_SLICE: u64 = 4;
    const MOST_TRACKS: u32 = 10_000;
    let weight = trace.slices + trace.counter_values / COUNTER_VALUES_PER_SLICE;
    (weight > MOST_SLICES || trace.tracks > MOST_TRACKS).then(|| {
        format!(
            "with {} slices, {} counter values and {} tracks, this trace may be too big for a browser; cut it with \
             --time, --kernel or --rank, name fewer metrics or dimensions, or open it with `trace_processor --httpd`",
            count(trace.slices),
            count(trace.counter_values),
            count(trace.tracks.into()),
        )
    })
}
