//! The second reading of the dispatches: each slice's begin, with its name and arguments.

use std::io;

use foldhash::HashMap;
use rcap_analyze::text::short_name;
use rcap_analyze::{Dataset, Dispatch, KernelKey, Metrics, RangeKey, TextKey, Values};
use rcap_format::Status;

use super::cache::cached;
use super::event::{Fields, FlowId, Interned};
use super::seating::{Seat, Shape};
use super::writer::TraceWriter;

/// What many dispatches have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Look {
    kernel: KernelKey,
    sizes: [[u32; 3]; 2],
    memory: [Option<u32>; 2],
    outcome: (Status, Option<TextKey>),
    shape: Shape,
}

/// A program whose every launch has a new shape must not fill memory with them.
const MOST_LOOKS: usize = 1 << 16;

pub(super) struct Kernels<'a> {
    dataset: &'a Dataset,
    looks: HashMap<Look, Fields>,
    names: HashMap<TextKey, (String, Interned)>,
    ranges: HashMap<RangeKey, Interned>,
    id_key: Interned,
    range_key: Interned,
    metric_keys: Vec<Interned>,
    scratch: Fields,
}

impl<'a> Kernels<'a> {
    pub fn new(dataset: &'a Dataset, trace: &mut TraceWriter, metrics: &Metrics) -> io::Result<Self> {
        let (looks, names, ranges, scratch) = Default::default();
        let metric_keys = metrics.list().iter().map(|metric| trace.key(&metric.name)).collect::<io::Result<_>>()?;
        let (id_key, range_key) = (trace.key("dispatch_id")?, trace.key("range")?);
        Ok(Self { dataset, looks, names, ranges, id_key, range_key, metric_keys, scratch })
    }

    pub fn write(
        &mut self,
        trace: &mut TraceWriter,
        row: &Dispatch,
        seat: &Seat,
        arrow: Option<FlowId>,
        values: Values,
    ) -> io::Result<()> {
        let look = Look {
            kernel: row.kernel,
            sizes: [row.grid, row.workgroup],
            memory: [row.lds_bytes, row.scratch_bytes],
            outcome: (row.status, row.reason),
            shape: seat.shape,
        };
        if let Some(shared) = self.looks.get(&look) {
            self.scratch.reset(shared);
        } else {
            if self.looks.len() == MOST_LOOKS {
                self.looks.clear();
            }
            self.scratch = self.describe(trace, &look)?;
            self.looks.insert(look, self.scratch.clone());
        }
        let fields = self.scratch.integer(self.id_key, row.id.0);
        if let Some(range) = row.range {
            let path = cached(&mut self.ranges, range, || trace.text(&self.dataset.range_path(range)))?;
            fields.text(self.range_key, *path);
        }
        for (metric, &key) in self.metric_keys.iter().enumerate() {
            if let Some(value) = values.get(metric) {
                fields.real(key, value);
            }
        }
        if let Some(flow) = arrow {
            fields.arrow_to(flow);
        }
        if seat.time.end_ns > seat.time.start_ns {
            trace.begin(seat.lane, seat.time.start_ns, fields)
        } else {
            trace.instant(seat.lane, seat.time.start_ns, fields)
        }
    }

    fn describe(&mut self, trace: &mut TraceWriter, look: &Look) -> io::Result<Fields> {
        let (dataset, (status, reason)) = (self.dataset, look.outcome);
        let kernel = &dataset[look.kernel];
        let name = &dataset[kernel.name];
        let (short, full) = cached(&mut self.names, kernel.name, || Ok((short_name(name), trace.text(name)?)))?;
        let mut fields = match (look.shape, status) {
            (Shape::Ran, _) => trace.title("kernel", short)?,
            (Shape::ProbablyRunning, _) => {
                trace.title("unfinished", &format!("unfinished, probably running: {short}"))?
            }
            (Shape::Submitted, Status::Unfinished) => trace.title("unfinished", &format!("unfinished: {short}"))?,
            (Shape::Submitted, _) => trace.title("untimed", &format!("untimed: {short}"))?,
        };
        fields.text(trace.key("kernel")?, *full);
        for (key, [x, y, z]) in ["grid", "workgroup"].into_iter().zip(look.sizes) {
            // Sources that do not record a size give 0.
            if x > 0 {
                fields.text(trace.key(key)?, trace.text(&format!("{x} x {y} x {z}"))?);
            }
        }
        let resources = [
            ("vgprs", kernel.facts.vgprs),
            ("accum_vgprs", kernel.facts.accum_vgprs),
            ("sgprs", kernel.facts.sgprs),
            ("lds_bytes", look.memory[0]),
            ("scratch_bytes", look.memory[1]),
        ];
        for (key, value) in resources {
            if let Some(value) = value {
                fields.integer(trace.key(key)?, value.into());
            }
        }
        if status != Status::Ok {
            fields.text(trace.key("status")?, trace.text(status.name())?);
        }
        if let Some(reason) = reason {
            fields.text(trace.key("reason")?, trace.text(&dataset[reason])?);
        }
        Ok(fields)
    }
}
