//! Traces for [Perfetto](https://ui.perfetto.dev). `docs/viewers.md` describes their tracks and arguments.
//!
//! ```no_run
//! # use rcap_analyze_core::store::{Options, Store};
//! # use rcap_analyze_core::view::{Filter, View};
//! use rcap_viewers::perfetto;
//!
//! let view = View::new(Store::open(&["run.rcap"], &Options::default())?.into(), Filter::default())?;
//! let file = std::fs::File::create("run.pftrace")?;
//! let written = view.query(|scan| perfetto::write(scan, &perfetto::Options::default(), file)).value?;
//! println!("{} kernels", written.dispatches);
//! # Ok::<(), rcap_analyze_core::error::Error>(())
//! ```

mod cache;
mod copies;
mod counters;
mod event;
mod host;
mod host_events;
mod idle;
mod kernels;
mod lane_assignment;
mod lanes;
mod outline;
mod overhead;
mod stacks;
mod stream;
mod tracks;
mod wire;
mod writer;

use std::convert::Infallible;
use std::io::{self, Write};

use rcap_analyze_core::error::Error;
use rcap_analyze_core::message::{Code, Message};
use rcap_analyze_core::metrics::{Dims, Metrics};
use rcap_analyze_core::text::{count, counted};
use rcap_analyze_core::view::Scan;
use rcap_format::Interval;

use counters::Counters;
use host::Host;
use kernels::Kernels;
use lane_assignment::{KernelSlice, LaneAssignment, SliceKind};
use outline::{Outline, TrackSection};
use writer::TraceWriter;

/// Past this many values, metrics that the user did not name are left out: they would triple the time to load.
const MOST_DEFAULT_VALUES: u64 = 1_000_000;

/// Of more default metrics than fit a screen, only those of the section `trace_tracks` get tracks. All are arguments.
const MOST_DEFAULT_TRACKS: usize = 8;

/// What to put in a trace, beyond what the view's filter chooses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Become slice arguments and counter tracks. With none, the metrics that were collected do.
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
    /// What was left out, and whether the trace is too big for a browser.
    pub warnings: Vec<Message>,
}

/// Writes a trace to `out`, which needs no buffering. Having nothing to draw is an error.
pub fn write(scan: &Scan, options: &Options, mut out: impl Write) -> Result<Written, Error> {
    export(scan, options, &mut out)
}

/// Perfetto's times are signed.
fn is_drawable(time: Interval) -> bool {
    time.start_ns <= time.end_ns && i64::try_from(time.end_ns).is_ok()
}

fn export(scan: &Scan, options: &Options, out: &mut dyn Write) -> Result<Written, Error> {
    let mut chosen = TraceMetrics::new(scan, options)?;
    let mut warnings = Vec::new();
    let mut trace = TraceWriter::new(out)?;
    let mut outline = Outline::new(scan);

    let none = Metrics::none(scan);
    let (mut lanes, mut with_counters) = (LaneAssignment::default(), 0);
    let Ok(()) = none.for_each_dispatch(|row, _| {
        lanes.add(row);
        with_counters += u64::from(row.counted);
        Ok::<_, Infallible>(())
    });
    let slices = lanes.assign(scan, &mut trace, &mut outline)?;
    let dispatches = slices.iter().flatten().count() as u64;

    for metrics in chosen.lists() {
        Counters::new(metrics, &chosen.drawn, TrackSection::SampleCounters).samples(&mut trace, &mut outline)?;
    }
    if options.metrics.is_empty() && with_counters * chosen.totals.list().len() as u64 > MOST_DEFAULT_VALUES {
        let dispatches = counted(with_counters, "dispatch");
        let text = format!("the metrics of {dispatches} are left out to keep the trace small; name some with -m");
        warnings.push(Message::warning(Code::LeftOutOfTrace, text));
        chosen = TraceMetrics { totals: none, cells: None, drawn: Vec::new() };
    }
    let mut host = Host::new(scan, &mut trace)?;
    write_dispatches(scan, &chosen, &slices, &mut trace, &mut outline, &mut host)?;
    copies::write(scan, &mut trace, &mut outline, &mut host)?;
    overhead::write(scan, &mut trace, &mut outline)?;
    idle::write_gaps(scan, &mut trace, &mut outline)?;
    idle::write_memory(scan, &mut trace, &mut outline)?;
    host.write(scan, &mut trace, &mut outline)?;
    counters::readings(scan, &mut trace, &mut outline)?;

    let untimed = counted(slices.len() as u64 - dispatches, "dispatch");
    if trace.slices + trace.counter_values == 0 {
        return Err(Error::NoData(match slices.len() {
            0 => {
                "there is nothing to draw: no dispatch, copy, range or sample is recorded and passes the filters".into()
            }
            _ => {
                format!("none of the {untimed} has times, so there is no timeline; `ranalyze table` shows the counters")
            }
        }));
    }
    if dispatches < slices.len() as u64 {
        warnings
            .push(Message::warning(Code::LeftOutOfTrace, format!("the trace leaves out {untimed} without timestamps")));
    }
    warnings.extend(size_warning(&trace).map(|text| Message::warning(Code::TraceTooLarge, text)));
    let written = Written { dispatches, counter_values: trace.counter_values, warnings };
    trace.finish()?;
    Ok(written)
}

/// The metrics of a trace.
struct TraceMetrics<'a> {
    totals: Metrics<'a>,
    cells: Option<Metrics<'a>>,
    /// Those that get counter tracks.
    drawn: Vec<String>,
}

impl<'a> TraceMetrics<'a> {
    fn new(scan: &'a Scan, options: &Options) -> Result<Self, Error> {
        let named = !options.metrics.is_empty();
        let totals = Metrics::named_or_default(scan, named.then_some(&options.metrics), &Dims::Device)?;
        let mut drawn: Vec<String> = totals.list().iter().map(|metric| metric.name.clone()).collect();
        if !named && drawn.len() > MOST_DEFAULT_TRACKS {
            let is_headline = |name: &String| scan.sections().metrics("trace_tracks").any(|listed| listed == name);
            if drawn.iter().any(is_headline) { drawn.retain(is_headline) } else { drawn.truncate(MOST_DEFAULT_TRACKS) }
        }
        let cells = match &options.dims {
            Dims::Device => None,
            dims if named => Some(Metrics::new(scan, &drawn, dims)?),
            dims => Some(Metrics::if_available(scan, &drawn, dims)),
        };
        Ok(Self { totals, cells: cells.filter(|cells| !cells.dimensions().is_empty()), drawn })
    }

    fn lists(&self) -> impl Iterator<Item = &Metrics<'a>> {
        std::iter::once(&self.totals).chain(&self.cells)
    }
}

fn write_dispatches(
    scan: &Scan,
    chosen: &TraceMetrics,
    slices: &[Option<KernelSlice>],
    trace: &mut TraceWriter,
    outline: &mut Outline,
    host: &mut Host,
) -> io::Result<()> {
    let mut kernels = Kernels::new(scan, trace, &chosen.totals)?;
    for (reading, metrics) in chosen.lists().enumerate() {
        let mut counters = Counters::new(metrics, &chosen.drawn, TrackSection::DispatchCounters);
        let mut slices = slices.iter();
        metrics.for_each_dispatch(|row, values| {
            let Some(Some(slice)) = slices.next() else { return Ok(()) };
            if reading == 0 {
                let origin = host.origin(row.process, row.thread, row.submit_ns, row.correlation);
                let arrow = match slice.kind {
                    SliceKind::Submitted => None,
                    _ => host.arrow(trace, outline, &origin, slice.time.start_ns)?,
                };
                let source = host.source(scan, trace, &origin, row.node_stack)?;
                kernels.write(trace, row, slice, (arrow, source), values)?;
            }
            if row.counted && slice.kind == SliceKind::Ran { counters.dispatch(trace, slice, values) } else { Ok(()) }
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
