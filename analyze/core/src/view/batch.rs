//! Decodes one batch of dispatches or samples into filtered rows, and says where each row's counters lie.

use rcap_format::{AnyChunk, Capture, DispatchColumns, DispatchId, GraphId, Interval, Launch, QueueId, RecordKind};
use rcap_format::{StackId, Status, StreamId, ThreadId};

use super::{Scan, SelectedChunk};
use crate::store::{GpuKey, Input, KernelKey, LayoutKey, ProcessKey, RangeKey, RowRef, TextKey};

/// One execution of a kernel, however many passes measured it. Times are on the run's axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The process that launched it.
    pub process: ProcessKey,
    /// Its index in the process's launch order.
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
    /// Ties it to the [`HostEvent`](crate::records::HostEvent) of the call that launched it.
    pub correlation: Option<u64>,
    /// The HIP stream that it was launched on.
    pub stream: Option<StreamId>,
    /// The graph that launched it.
    pub graph: Option<GraphId>,
    /// Its node in that graph.
    pub node: Option<u32>,
    /// The stack that captured that node or, with no call, that asked for the work; by its id in the process's capture.
    pub node_stack: Option<StackId>,
    /// What became of it: `Unmeasured` if any of its passes failed.
    pub status: Status,
    /// Why, if that needs saying.
    pub reason: Option<TextKey>,
    /// Whether any pass obtained counters for it.
    pub counted: bool,
}

impl Dispatch {
    pub(crate) fn ends_before_it_starts(&self) -> bool {
        self.time.is_some() && self.duration_ns.is_none()
    }
}

/// An interval of device-wide counting. Its counters hold the increase over the interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The GPU that was read.
    pub gpu: GpuKey,
    /// Its index among that GPU's samples.
    pub id: u64,
    /// From the read before it to its own, on the run's axis.
    pub time: Interval,
    /// The occasion that ended it; absent for a periodic sample.
    pub tag: Option<TextKey>,
    /// Whether its counters were obtained.
    pub status: Status,
    /// Why not.
    pub reason: Option<TextKey>,
    /// The pass that it counted, if any.
    pub pass: Option<u32>,
}

/// Where each row of a batch finds the counters of one layout.
#[derive(Clone, Debug)]
pub(crate) struct PassRows {
    pub layout: LayoutKey,
    pub sources: Vec<RowRef>,
}

/// Decoded rows of one GPU, and the way to their counters.
pub(crate) struct Batch<'a, R> {
    pub rows: Vec<R>,
    pub input: &'a Input,
    pub gpu: GpuKey,
    /// The batches that a [`RowRef`] refers to.
    pub chunks: &'a [AnyChunk],
    pub own_chunk: u32,
    /// Each stored row's duration, with NaN for none.
    pub own_durations: Vec<f64>,
    /// For samples, each stored row's longest time between two reads of the counters.
    pub read_gaps: Vec<f64>,
    /// Each kept row's index in the stored batch.
    pub positions: Vec<u32>,
    pub passes: Vec<PassRows>,
}

/// A stored batch of dispatches, whose rows are made as they are needed.
pub(crate) struct DispatchRows<'a> {
    scan: &'a Scan,
    input: &'a Input,
    selected: &'a SelectedChunk,
    pub columns: DispatchColumns,
    /// That of each of the batch's launches.
    pub kernels: Vec<KernelKey>,
    has_counters: bool,
    keeps_all: bool,
}

impl DispatchRows<'_> {
    /// As its own pass has it.
    #[inline(always)]
    pub fn row(&self, at: usize) -> Dispatch {
        let (row, input) = (self.columns.row(at), self.input);
        let launch = &self.columns.launches[row.launch as usize];
        Dispatch {
            process: self.selected.process,
            id: row.id,
            gpu: self.selected.gpu,
            queue: row.queue,
            thread: row.thread,
            range: input.range(row.range),
            kernel: self.kernels[row.launch as usize],
            grid: launch.grid,
            workgroup: launch.workgroup,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
            submit_ns: row.submit_ns.map(|time| input.on_axis(time)),
            time: row.time.map(|time| input.interval(time)),
            duration_ns: row.duration_ns(),
            correlation: row.correlation,
            stream: row.stream,
            graph: row.graph,
            node: row.node,
            node_stack: row.node_stack,
            status: row.status,
            reason: input.text(row.reason),
            counted: self.has_counters && row.status == Status::Ok,
        }
    }

    /// Whether the filter keeps a row.
    #[inline]
    pub fn is_chosen(&self, at: usize) -> bool {
        self.keeps_all || self.passes_filter(at)
    }

    fn passes_filter(&self, at: usize) -> bool {
        let (row, scan) = (self.row(at), self.scan);
        scan.keeps_kernel(row.kernel)
            && scan.keeps_range(row.range)
            && scan.keeps_time(self.input.run, row.time.or(row.submit_ns.map(|ns| Interval::new(ns, ns))))
            && self.selected.chosen_launches.as_ref().is_none_or(|chosen| chosen[at])
    }
}

impl Scan {
    /// The chosen dispatches, chunk by chunk on this thread.
    pub(crate) fn dispatch_batches(&self) -> impl Iterator<Item = Batch<'_, Dispatch>> {
        self.begin_pass();
        self.dispatch_chunks().iter().map(|selected| self.dispatch_batch(selected))
    }

    /// The chosen samples, chunk by chunk on this thread.
    pub(crate) fn sample_batches(&self) -> impl Iterator<Item = Batch<'_, Sample>> {
        self.sample_chunks().concat().into_iter().map(|(input, chunk)| self.sample_batch(input, chunk))
    }

    pub(crate) fn dispatch_batch(&self, selected: &SelectedChunk) -> Batch<'_, Dispatch> {
        self.dispatch_batch_of(selected, |_| true)
    }

    /// The same, of the chosen dispatches whose launches are wanted.
    pub(crate) fn dispatch_batch_of(
        &self,
        selected: &SelectedChunk,
        is_wanted: impl Fn(&Launch) -> bool,
    ) -> Batch<'_, Dispatch> {
        let (input, chunk) = (&self.inputs()[selected.input], selected.stored(self));
        let (mut rows, mut positions, mut own_durations) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(stored) = self.dispatch_rows(selected) {
            let wanted: Vec<bool> = stored.columns.launches.iter().map(is_wanted).collect();
            let is_kept = |&at: &usize| wanted[stored.columns.row(at).launch as usize] && stored.is_chosen(at);
            positions = (0..stored.columns.count()).filter(is_kept).map(|at| at as u32).collect();
            rows = positions.iter().map(|&at| stored.row(at as usize)).collect();
            let duration_ns = |at| stored.columns.row(at).duration_ns().unwrap_or(f64::NAN);
            own_durations = (0..stored.columns.count()).map(duration_ns).collect();
        }
        for &(position, reason) in &selected.failures {
            let row = positions.binary_search(&position).ok().map(|at| &mut rows[at]);
            if let Some(row) = row.filter(|row| row.status == Status::Ok) {
                row.status = Status::Unmeasured;
                row.reason = reason;
            }
        }

        let own = input.layout(chunk).map(|layout| {
            own_pass(layout, selected.index, positions.iter().zip(&rows).map(|(&at, row)| (at, row.counted)))
        });
        let mut passes = Vec::from_iter(own);
        for pass in &selected.other_passes {
            let sources = pass.matches(chunk.rows());
            let sources: Vec<RowRef> = positions.iter().map(|&position| sources[position as usize]).collect();
            rows.iter_mut().zip(&sources).for_each(|(row, &source)| row.counted |= source != RowRef::NONE);
            passes.push(PassRows { layout: pass.layout, sources });
        }
        let chunks = input.capture.chunks_of(RecordKind::Dispatch);
        let (gpu, own_chunk) = (selected.gpu, selected.index);
        Batch { rows, input, gpu, chunks, own_chunk, own_durations, read_gaps: Vec::new(), positions, passes }
    }

    /// Absent if the batch is damaged.
    pub(crate) fn dispatch_rows<'a>(&'a self, selected: &'a SelectedChunk) -> Option<DispatchRows<'a>> {
        let (input, chunk) = (&self.inputs()[selected.input], selected.stored(self));
        self.progress().advance(chunk.rows());
        let columns = input.read_as(chunk, self.log(), Capture::dispatch_columns)?;
        let kernels = columns.launches.iter().map(|launch| input.kernel(launch.kernel)).collect();
        let (has_counters, keeps_all) = (chunk.source().layout.is_some(), self.filter().is_empty());
        Some(DispatchRows { scan: self, input, selected, columns, kernels, has_counters, keeps_all })
    }

    /// The stored batches of samples that the filter keeps, GPU by GPU in order, with those that overlap together.
    pub(crate) fn sample_chunks(&self) -> Vec<Vec<(&Input, u32)>> {
        let mut chunks = Vec::new();
        for input in self.chosen_inputs() {
            for (index, chunk) in (0..).zip(input.capture.chunks_of(RecordKind::Sample)) {
                let gpu = input.gpus[&chunk.source().agent];
                if self.keeps_gpu(gpu) && self.reaches_window(input, chunk) {
                    chunks.push((gpu, input.interval(chunk.span().unwrap_or_default()), input, index));
                }
            }
        }
        chunks.sort_by_key(|&(gpu, span, ..)| (gpu, span.start_ns));
        let (mut sets, mut reached) = (Vec::<Vec<_>>::new(), (GpuKey::default(), 0));
        for (gpu, span, input, index) in chunks {
            match sets.last_mut() {
                Some(set) if (gpu, span.start_ns) < reached => set.push((input, index)),
                _ => sets.push(vec![(input, index)]),
            }
            reached = reached.max((gpu, span.end_ns));
        }
        sets
    }

    pub(crate) fn sample_batch<'a>(&self, input: &'a Input, own_chunk: u32) -> Batch<'a, Sample> {
        let chunks = input.capture.chunks_of(RecordKind::Sample);
        let chunk = &input.capture.chunks::<rcap_format::Sample>()[own_chunk as usize];
        let gpu = input.gpus[&chunk.source().agent];
        let stored = input.read(chunk, self.log()).unwrap_or_default();
        let own_durations = stored.iter().map(|row| row.time.duration_ns().map_or(f64::NAN, |ns| ns as f64)).collect();
        let period_ns = input.capture.metadata().run.as_ref().and_then(|run| run.sample_period_ns);
        let read_gaps = stored.iter().map(|row| longest_gap_ns(row, period_ns) as f64).collect();
        let pass = input.layout(chunk).map(|layout| self.layout(layout).pass);
        let convert = |row: &rcap_format::Sample| Sample {
            pass,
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
        Batch { rows, input, gpu, chunks, own_chunk, own_durations, read_gaps, positions, passes }
    }
}

/// Where a capture does not say, the time by which the sample was late is taken as one stall.
fn longest_gap_ns(sample: &rcap_format::Sample, period_ns: Option<u64>) -> u64 {
    /// How often `rcap` reads narrow counters within a longer period.
    const READ_PERIOD_NS: u64 = 10_000_000;
    sample.longest_gap_ns.unwrap_or_else(|| {
        let duration_ns = sample.time.duration_ns().unwrap_or(0);
        let late_ns = duration_ns.saturating_sub(period_ns.unwrap_or(0));
        duration_ns.min(late_ns.saturating_add(READ_PERIOD_NS))
    })
}

fn own_pass(layout: LayoutKey, chunk: u32, measured: impl Iterator<Item = (u32, bool)>) -> PassRows {
    PassRows {
        layout,
        sources: measured.map(|(row, ok)| if ok { RowRef { chunk, row } } else { RowRef::NONE }).collect(),
    }
}

/// Cuts work into batches that run one after the other, each in parallel. They are long enough to keep the
/// threads busy, and short enough that the results of one, of which `values` gives the size, take about 8 MB.
pub(crate) fn parallel_batches<T>(mut work: &[T], values: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = work.iter().take_while(|item| {
            total += values(item);
            total <= 1 << 20
        });
        let length = fitting.count().max(rayon::current_num_threads().min(8)).min(work.len());
        work.split_off(..length).filter(|batch| !batch.is_empty())
    })
}
