//! Decodes one batch of dispatches or samples into filtered rows, and says where each row's counters lie.

use std::sync::atomic::Ordering;

use rcap_format::{AnyChunk, Chunk, DispatchId, Interval, QueueId, RecordKind, Status, ThreadId};

use super::{Dataset, GpuKey, Input, KernelKey, LayoutKey, ProcessKey, RangeKey, TextKey};

/// One execution of a kernel, however many passes measured it. Times are on the run's axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The process that launched it.
    pub process: ProcessKey,
    /// Its place in the process's launch order.
    pub id: DispatchId,
    /// The GPU that ran it.
    pub gpu: GpuKey,
    /// The queue that it ran on.
    pub queue: Option<QueueId>,
    /// The thread that launched it.
    pub thread: Option<ThreadId>,
    /// The innermost range that was open on that thread.
    pub range: Option<RangeKey>,
    /// The kernel.
    pub kernel: KernelKey,
    /// The grid's size in work-items.
    pub grid: [u32; 3],
    /// A workgroup's size in work-items.
    pub workgroup: [u32; 3],
    /// LDS per workgroup.
    pub lds_bytes: Option<u32>,
    /// Scratch memory per work-item.
    pub scratch_bytes: Option<u32>,
    /// When the host submitted it.
    pub submit_ns: Option<u64>,
    /// When it ran.
    pub time: Option<Interval>,
    /// How long it ran. For merged passes of another tool this may differ from `time`'s length.
    pub duration_ns: Option<f64>,
    /// Ties it to the [`HostEvent`](crate::HostEvent) of the call that launched it.
    pub correlation: Option<u64>,
    /// What became of it: `Unmeasured` if any of its passes failed.
    pub status: Status,
    /// Why, if that needs saying.
    pub reason: Option<TextKey>,
    /// Whether any pass obtained counters for it.
    pub counted: bool,
}

/// An interval of device-wide counting. Its counters hold the increase over the interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The GPU that was read.
    pub gpu: GpuKey,
    /// Its place among that GPU's samples.
    pub id: u64,
    /// From the read before it to its own, on the run's axis.
    pub time: Interval,
    /// The occasion that ended it; absent for a periodic sample.
    pub tag: Option<TextKey>,
    /// Whether its counters were obtained.
    pub status: Status,
    /// Why not.
    pub reason: Option<TextKey>,
}

/// A row of one of an input's batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub chunk: u32,
    pub row: u32,
}

impl Link {
    /// Half the size of an `Option`, which counts with a link per dispatch and pass.
    pub const NONE: Self = Self { chunk: u32::MAX, row: 0 };
}

/// Where each row of a batch finds the counters of one layout.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub layout: LayoutKey,
    pub links: Vec<Link>,
}

/// The same for the rows of a [`Unit`], as stretches of rows whose partners also follow each other. A program
/// mostly runs alike each time, so these are few.
#[derive(Debug)]
pub(crate) struct Partner {
    pub layout: LayoutKey,
    /// Our rows, and where the first of them finds its counters.
    stretches: Vec<(std::ops::Range<u32>, Link)>,
}

impl Partner {
    pub fn new(layout: LayoutKey) -> Self {
        Self { layout, stretches: Vec::new() }
    }

    pub fn add(&mut self, row: u32, link: Link) {
        match self.stretches.last_mut() {
            Some((rows, first))
                if row == rows.end && link == (Link { row: first.row + (row - rows.start), ..*first }) =>
            {
                rows.end += 1
            }
            _ => self.stretches.push((row..row + 1, link)),
        }
    }

    /// A link for each of so many rows. Of a row's several partners, the first holds.
    fn links(&self, rows: usize) -> Vec<Link> {
        let mut links = vec![Link::NONE; rows];
        for (ours, first) in self.stretches.iter().rev() {
            ours.clone().zip(first.row..).for_each(|(at, row)| links[at as usize] = Link { row, ..*first });
        }
        links
    }
}

/// A stored batch whose rows tables show, with what the other passes add to them. It is the unit of parallel work.
#[derive(Debug)]
pub(crate) struct Unit {
    pub input: usize,
    pub chunk: u32,
    pub process: ProcessKey,
    pub gpu: GpuKey,
    pub partners: Vec<Partner>,
    /// The rows for which another pass failed, and why.
    pub failures: Vec<(u32, Option<TextKey>)>,
    /// Which rows the filter on launch numbers keeps, if there is one.
    pub chosen_launches: Option<Vec<bool>>,
}

impl Unit {
    pub fn chunk<'a>(&self, dataset: &'a Dataset) -> &'a Chunk<rcap_format::Dispatch> {
        &dataset.inputs[self.input].capture.dispatch_chunks()[self.chunk as usize]
    }
}

/// Decoded rows of one GPU, and the way to their counters.
pub(crate) struct Batch<'a, R> {
    pub rows: Vec<R>,
    pub input: &'a Input,
    pub gpu: GpuKey,
    /// The batches that links refer to.
    pub chunks: &'a [AnyChunk],
    pub own_chunk: u32,
    /// Each stored row's duration, with NaN for none.
    pub own_durations: Vec<f64>,
    /// Each kept row's place in the stored batch.
    pub positions: Vec<u32>,
    pub passes: Vec<Pass>,
}

impl Dataset {
    pub(crate) fn dispatch_batch(&self, unit: &Unit) -> Batch<'_, Dispatch> {
        let (input, chunk) = (&self.inputs[unit.input], unit.chunk(self));
        self.progress.done.fetch_add(chunk.rows() as u64, Ordering::Relaxed);
        let stored = self.or_warn(input, "a batch of dispatches is left out", input.capture.dispatches(chunk));
        let stored = stored.unwrap_or_default();
        let kernels: Vec<KernelKey> = stored.launches.iter().map(|launch| input.kernel(launch.kernel)).collect();
        let has_counters = chunk.source().layout.is_some();
        let convert = |row: &rcap_format::Dispatch| {
            let launch = stored.launch(row);
            Dispatch {
                process: unit.process,
                id: row.id,
                gpu: unit.gpu,
                queue: row.queue,
                thread: row.thread,
                range: input.range(row.range),
                kernel: kernels[row.launch as usize],
                grid: launch.grid,
                workgroup: launch.workgroup,
                lds_bytes: launch.lds_bytes,
                scratch_bytes: launch.scratch_bytes,
                submit_ns: row.submit_ns.map(|time| input.on_axis(time)),
                time: row.time.map(|time| input.interval(time)),
                duration_ns: row.duration_ns(),
                correlation: row.correlation,
                status: row.status,
                reason: input.text(row.reason),
                counted: has_counters && row.status == Status::Ok,
            }
        };
        let mut rows: Vec<Dispatch> = stored.rows.iter().map(convert).collect();
        for &(position, reason) in &unit.failures {
            if let Some(row) = rows.get_mut(position as usize).filter(|row| row.status == Status::Ok) {
                (row.status, row.reason) = (Status::Unmeasured, reason);
            }
        }
        let own_durations = rows.iter().map(|row| row.duration_ns.unwrap_or(f64::NAN)).collect();
        let positions = self.keep_chosen(unit, input, &mut rows);

        let own = input.layout(chunk).map(|layout| {
            own_pass(layout, unit.chunk, positions.iter().zip(&rows).map(|(&at, row)| (at, row.counted)))
        });
        let mut passes = Vec::from_iter(own);
        for partner in &unit.partners {
            let links = partner.links(chunk.rows());
            let links: Vec<Link> = positions.iter().map(|&position| links[position as usize]).collect();
            rows.iter_mut().zip(&links).for_each(|(row, &link)| row.counted |= link != Link::NONE);
            passes.push(Pass { layout: partner.layout, links });
        }
        let chunks = input.capture.chunks_of(RecordKind::Dispatch);
        Batch { rows, input, gpu: unit.gpu, chunks, own_chunk: unit.chunk, own_durations, positions, passes }
    }

    /// Drops the rows that the filter does, and returns where the others were.
    fn keep_chosen(&self, unit: &Unit, input: &Input, rows: &mut Vec<Dispatch>) -> Vec<u32> {
        if self.options.filter.is_empty() {
            return (0..rows.len() as u32).collect();
        }
        let (mut positions, mut position) = (Vec::new(), 0);
        rows.retain(|row| {
            let time = row.time.or(row.submit_ns.map(|ns| Interval::new(ns, ns)));
            let keep = self.keeps_kernel(row.kernel)
                && self.keeps_range(row.range)
                && self.keeps_time(input.run, time)
                && unit.chosen_launches.as_ref().is_none_or(|chosen| chosen[position as usize]);
            positions.extend(keep.then_some(position));
            position += 1;
            keep
        });
        positions
    }

    /// The stored batches of samples that the filter keeps, GPU by GPU in order, with those that overlap together.
    pub(crate) fn sample_chunks(&self) -> Vec<Vec<(&Input, u32)>> {
        let mut chunks = Vec::new();
        for input in self.inputs.iter().filter(|input| self.keeps_input(input)) {
            for (index, chunk) in (0..).zip(input.capture.chunks::<rcap_format::Sample>()) {
                let gpu = input.gpus[&chunk.source().agent];
                if self.keeps_gpu(gpu) && self.reaches_window(input, chunk) {
                    chunks.push((gpu, input.interval(chunk.span().unwrap_or_default()), input, index));
                }
            }
        }
        chunks.sort_by_key(|&(gpu, span, ..)| (gpu, span.start_ns));
        let (mut sets, mut reached) = (Vec::<Vec<_>>::new(), (GpuKey::default(), 0));
        for (gpu, span, input, index) in chunks {
            match sets.last_mut().filter(|_| (gpu, span.start_ns) < reached) {
                Some(set) => set.push((input, index)),
                None => sets.push(vec![(input, index)]),
            }
            reached = reached.max((gpu, span.end_ns));
        }
        sets
    }

    pub(crate) fn sample_batch<'a>(&self, input: &'a Input, own_chunk: u32) -> Batch<'a, Sample> {
        let chunks = input.capture.chunks_of(RecordKind::Sample);
        let chunk = &input.capture.chunks::<rcap_format::Sample>()[own_chunk as usize];
        let gpu = input.gpus[&chunk.source().agent];
        let stored = self.or_warn(input, "a batch of samples is left out", input.capture.read(chunk));
        let stored = stored.unwrap_or_default();
        let own_durations = stored.iter().map(|row| row.time.duration_ns().map_or(f64::NAN, |ns| ns as f64)).collect();
        let convert = |row: &rcap_format::Sample| Sample {
            gpu,
            id: row.id,
            time: input.interval(row.time),
            tag: input.text(row.tag),
            status: row.status,
            reason: input.text(row.reason),
        };
        let kept = (0..).zip(stored.iter().map(convert)).filter(|(_, row)| self.keeps_time(input.run, Some(row.time)));
        let (positions, rows): (Vec<u32>, Vec<Sample>) = kept.unzip();
        let measured = positions.iter().zip(&rows).map(|(&at, row)| (at, row.status == Status::Ok));
        let passes = Vec::from_iter(input.layout(chunk).map(|layout| own_pass(layout, own_chunk, measured)));
        Batch { rows, input, gpu, chunks, own_chunk, own_durations, positions, passes }
    }
}

fn own_pass(layout: LayoutKey, chunk: u32, measured: impl Iterator<Item = (u32, bool)>) -> Pass {
    Pass { layout, links: measured.map(|(row, ok)| if ok { Link { chunk, row } } else { Link::NONE }).collect() }
}
