//! Kernel dispatches, and how they turn into columns.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

use crate::column::{Column, Columns, from_option, join};
use crate::interval::{Intervals, TIMES, TimeValues};
use crate::row::Decode;
use crate::{
    AnyChunk, DispatchId, Error, GraphId, Interval, KernelId, QueueId, RangeId, Reference, Refers, Source, StackId,
    Status, StreamId, TextId, ThreadId,
};

/// A kernel with the shape and memory that it was launched with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel.
    pub kernel: KernelId,
    /// The grid's size in work-items. A source that knows only the product stores it as the first extent.
    pub grid: [u32; 3],
    /// A workgroup's size in work-items.
    pub workgroup: [u32; 3],
    /// LDS per workgroup.
    pub lds_bytes: Option<u32>,
    /// Scratch memory per work-item.
    pub scratch_bytes: Option<u32>,
}

impl Launch {
    /// A launch whose memory use is unknown.
    pub fn new(kernel: KernelId, grid: [u32; 3], workgroup: [u32; 3]) -> Self {
        Self { kernel, grid, workgroup, lds_bytes: None, scratch_bytes: None }
    }
}

/// As plain numbers, the fields hash in a fraction of the time that arrays and options take.
impl Hash for Launch {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { kernel, grid: [x, y, z], workgroup: [width, height, depth], lds_bytes, scratch_bytes } = *self;
        (kernel, x, y, z, width, height, depth, lds_bytes.unwrap_or(0), scratch_bytes.unwrap_or(0)).hash(state);
    }
}

/// One execution of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Dispatch {
    /// Its index in the process's launch order.
    pub id: DispatchId,
    /// The position of its launch in [`Dispatches::launches`].
    pub launch: u32,
    /// The queue that it ran on.
    pub queue: Option<QueueId>,
    /// The thread that launched it.
    pub thread: Option<ThreadId>,
    /// The innermost range that was open on that thread.
    pub range: Option<RangeId>,
    /// When the host submitted it.
    pub submit_ns: Option<u64>,
    /// When it ran on the GPU.
    pub time: Option<Interval>,
    /// Its duration, where a source gives one that differs from `time`'s: a mean or median over passes.
    pub stated_duration_ns: Option<f64>,
    /// Ties it to the [`Event`](crate::Event) of the call that launched it.
    pub correlation: Option<u64>,
    /// The HIP stream that it was launched on.
    pub stream: Option<StreamId>,
    /// The graph that launched it.
    pub graph: Option<GraphId>,
    /// Its node in that graph.
    pub node: Option<u32>,
    /// The stack of the call that was captured as that node or, for work that no call made, its own.
    pub node_stack: Option<StackId>,
    /// What became of it.
    pub status: Status,
    /// Why, if that needs saying.
    pub reason: Option<TextId>,
}

impl Dispatch {
    /// A dispatch that completed, and ran during `time` if that is known.
    pub fn new(id: DispatchId, time: Option<Interval>) -> Self {
        Self { id, time, ..Self::default() }
    }

    /// How long the kernel ran.
    #[inline]
    pub fn duration_ns(&self) -> Option<f64> {
        self.stated_duration_ns.or_else(|| Some(self.time?.duration_ns()? as f64))
    }
}

/// A batch of dispatches. Rows are in no particular order, within a batch or between batches.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Dispatches {
    /// What the rows have in common.
    pub source: Source,
    /// The distinct launches of the batch.
    pub launches: Vec<Launch>,
    /// The dispatches.
    pub rows: Vec<Dispatch>,
    positions: HashMap<Launch, u32>,
}

impl Dispatches {
    /// An empty batch.
    pub fn new(source: Source) -> Self {
        Self { source, ..Self::default() }
    }

    /// Adds a row, and sets its `launch`.
    #[inline(always)]
    pub fn push(&mut self, launch: Launch, dispatch: Dispatch) {
        let launch = match self.rows.last() {
            Some(last) if self.launches.get(last.launch as usize) == Some(&launch) => last.launch,
            _ => self.positions.get(&launch).copied().unwrap_or_else(|| self.add_launch(launch)),
        };
        // Unlike `push`, this makes room first, so the row is put together where it stays.
        self.rows.extend(std::iter::once_with(|| Dispatch { launch, ..dispatch }));
    }

    #[inline(never)]
    fn add_launch(&mut self, launch: Launch) -> u32 {
        let position = self.launches.len() as u32;
        self.launches.push(launch);
        self.positions.insert(launch, position);
        position
    }

    /// Removes all rows.
    pub fn clear(&mut self) {
        self.launches.clear();
        self.rows.clear();
        self.positions.clear();
    }

    /// The launch of one of the batch's rows.
    pub fn launch(&self, dispatch: &Dispatch) -> &Launch {
        &self.launches[dispatch.launch as usize]
    }

    pub(crate) fn to_columns(&self) -> Columns {
        let (mut columns, rows, launches) = (Columns::default(), &self.rows, &self.launches);
        columns.put("kernel", launches, |launch| launch.kernel.0.into());
        for (axis, (grid, workgroup)) in AXES.into_iter().enumerate() {
            columns.put(grid, launches, |launch| launch.grid[axis].into());
            columns.put(workgroup, launches, |launch| launch.workgroup[axis].into());
        }
        columns.put("lds", launches, |launch| from_option(launch.lds_bytes));
        columns.put("scratch", launches, |launch| from_option(launch.scratch_bytes));
        let mut times = TimeValues::default();
        columns.put_together::<_, 17>(join(TIMES, FIELDS), rows, |row| join(times.next(row.time), values(row)));
        columns
    }
}

/// Those of [`FIELDS`].
#[inline(always)]
fn values(row: &Dispatch) -> [u64; FIELDS.len()] {
    [
        row.id.0,
        row.launch.into(),
        from_option(row.queue.map(|id| id.0)),
        from_option(row.thread.map(|id| id.0)),
        from_option(row.range.map(|id| id.0)),
        from_option(row.submit_ns),
        row.time.is_none().into(),
        from_option(row.stated_duration_ns.map(f64::to_bits)),
        from_option(row.correlation),
        from_option(row.stream.map(|id| id.0)),
        from_option(row.graph.map(|id| id.0)),
        from_option(row.node),
        from_option(row.node_stack.map(|id| id.0)),
        row.status as u64,
        from_option(row.reason.map(|id| id.0)),
    ]
}

/// A decoded batch of dispatches, still as columns. Making a row from them costs only what is then used of it.
pub struct DispatchColumns {
    /// The distinct launches of the batch.
    pub launches: Vec<Launch>,
    count: usize,
    times: Intervals,
    fields: [Column; FIELDS.len()],
}

const FIELDS: [&str; 15] = [
    "id",
    "launch",
    "queue",
    "thread",
    "range",
    "submit",
    "untimed",
    "stated_duration",
    "correlation",
    "stream",
    "graph",
    "node",
    "node_stack",
    "status",
    "reason",
];

impl DispatchColumns {
    pub(crate) fn new(chunk: &AnyChunk, columns: &mut Columns) -> Result<Self, Error> {
        let stored = Self::of_rows(chunk.head.rows as usize, columns)?;
        let Some(kept_rows) = &chunk.kept_rows else { return Ok(stored) };
        let mut kept = Dispatches::default();
        for row in kept_rows.iter().map(|&index| stored.row(index as usize)) {
            kept.push(stored.launches[row.launch as usize], row);
        }
        Self::of_rows(kept_rows.len(), &mut kept.to_columns())
    }

    fn of_rows(count: usize, columns: &mut Columns) -> Result<Self, Error> {
        let of_rows = columns.0.get("launch").into_iter().flatten();
        let launch_count = of_rows.fold(0, |last, &launch| last.max(launch as u32)) as usize + usize::from(count > 0);
        if launch_count > count {
            return Err(Error::damaged("a dispatch refers to a launch that is not stored"));
        }
        let [kernel, lds, scratch] = ["kernel", "lds", "scratch"].map(|name| columns.take(name));
        let [grid, workgroup] =
            [AXES.map(|axis| axis.0), AXES.map(|axis| axis.1)].map(|names| names.map(|name| columns.take(name)));
        let launch = |at| Launch {
            kernel: KernelId(kernel.at(at) as u32),
            grid: std::array::from_fn(|axis| grid[axis].at(at) as u32),
            workgroup: std::array::from_fn(|axis| workgroup[axis].at(at) as u32),
            lds_bytes: lds.id(at),
            scratch_bytes: scratch.id(at),
        };
        let (launches, times) = ((0..launch_count).map(launch).collect(), Intervals::take(columns, count));
        Ok(Self { launches, count, times, fields: FIELDS.map(|name| columns.take(name)) })
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The row at a position below [`count`](Self::count).
    #[inline(always)]
    pub fn row(&self, at: usize) -> Dispatch {
        let [id, launch, queue, thread, range, submit, untimed, stated, correlation, rest @ ..] = &self.fields;
        let [stream, graph, node, node_stack, status, reason] = rest;
        Dispatch {
            id: DispatchId(id.at(at)),
            launch: launch.at(at) as u32,
            queue: queue.id(at).map(QueueId),
            thread: thread.id(at).map(ThreadId),
            range: range.id(at).map(RangeId),
            submit_ns: submit.number(at),
            time: (untimed.at(at) == 0).then(|| self.times.at(at)),
            stated_duration_ns: stated.number(at).map(f64::from_bits).filter(|ns| ns.is_finite()),
            correlation: correlation.number(at),
            stream: stream.id(at).map(StreamId),
            graph: graph.id(at).map(GraphId),
            node: node.id(at),
            node_stack: node_stack.id(at).map(StackId),
            status: Status::from_code(status.at(at)),
            reason: reason.id(at).map(TextId),
        }
    }
}

impl AsRef<[Dispatch]> for Dispatches {
    fn as_ref(&self) -> &[Dispatch] {
        &self.rows
    }
}

impl Refers for Dispatches {
    fn references(&self) -> impl Iterator<Item = Reference> {
        let of_rows = self.rows.iter().flat_map(|row| {
            [row.range.map(Reference::Range), row.reason.map(Reference::Text), row.node_stack.map(Reference::Stack)]
        });
        self.launches.iter().map(|launch| Reference::Kernel(launch.kernel)).chain(of_rows.flatten())
    }
}

impl Decode for Dispatches {
    fn decode(chunk: &AnyChunk, columns: &mut Columns) -> Result<Self, Error> {
        let stored = DispatchColumns::new(chunk, columns)?;
        let rows = (0..stored.count).map(|at| stored.row(at)).collect();
        Ok(Self { source: chunk.source(), launches: stored.launches, rows, positions: HashMap::default() })
    }
}

const AXES: [(&str, &str); 3] = [("grid_x", "workgroup_x"), ("grid_y", "workgroup_y"), ("grid_z", "workgroup_z")];
