//! Made-up captures, written with the real writer.

use rcap_format::*;

pub const GPU: AgentId = AgentId(0);
pub const PROCESS: ProcessId = ProcessId(0);

/// A capture under construction, at first of one process on a gfx942 with two dies, 76 CUs and a 2 GHz clock.
pub struct Recording {
    pub facts: Metadata,
    pub batches: Vec<(Dispatches, Vec<Values>)>,
    pub samples: Vec<(Source, Vec<Sample>, Vec<Values>)>,
    pub events: Vec<Event>,
    pub copies: Vec<MemoryCopy>,
    pub readings: Vec<(Sensor, Vec<Reading>)>,
    pub end: End,
}

/// One dispatch, with the cells of all its pass's counters in a row.
#[derive(Clone)]
pub struct Row {
    pub kernel: String,
    pub launch: Launch,
    pub dispatch: Dispatch,
    pub cells: Vec<u64>,
}

/// It starts `id` milliseconds into the run.
pub fn row(id: u64, kernel: &str, duration_ns: u64, cells: &[u64]) -> Row {
    let mut dispatch = Dispatch::default();
    dispatch.id = DispatchId(id);
    dispatch.queue = Some(QueueId(1));
    dispatch.time = Some(Interval::new(id * 1_000_000, id * 1_000_000 + duration_ns));
    let launch = Launch::new(KernelId(0), [1 << 20, 1, 1], [256, 1, 1]);
    Row { kernel: kernel.to_owned(), launch, dispatch, cells: cells.to_vec() }
}

impl Row {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn grid(self, work_items: u32) -> Self {
        self.with(|row| row.launch.grid[0] = work_items)
    }

    pub fn in_range(self, range: u32) -> Self {
        self.with(|row| row.dispatch.range = Some(RangeId(range)))
    }
}

pub fn scalar(name: &str) -> Counter {
    Counter::new(name, Vec::new())
}

pub fn per_die(name: &str) -> Counter {
    Counter::new(name, vec![(Dimension::Xcc, 2)])
}

impl Recording {
    pub fn new() -> Self {
        let mut facts = Metadata::default();
        let run = facts.run.insert(Run::default());
        (run.id, run.host, run.start_ns) = ("run-1".into(), "node1".into(), Some(0));
        run.command = vec!["./app".into(), "two words".into()];
        let agent = facts.agents.entry(GPU).or_default();
        (agent.gpu, agent.arch, agent.product) = (Some(0), "gfx942".into(), "Test GPU".into());
        let properties =
            [("cu_per_gpu", 76), ("num_xcc", 2), ("max_waves_per_cu", 32), ("max_sclk", 2000), ("max_mclk", 1000)];
        agent.properties.extend(properties.map(|(name, value)| (name.to_owned(), value)));
        agent.properties.insert("num_hbm_channels".into(), 32);
        facts.processes.entry(PROCESS).or_default().pid = Some(100);
        let (batches, samples, events, copies, readings, end) = Default::default();
        Self { facts, batches, samples, events, copies, readings, end }
    }

    /// One pass of these counters, with these dispatches.
    pub fn of(counters: Vec<Counter>, rows: &[Row]) -> Self {
        let mut recording = Self::new();
        let source = if counters.is_empty() { Source::default() } else { recording.pass(counters) };
        recording.add(source, rows);
        recording
    }

    pub fn run(&mut self) -> &mut Run {
        self.facts.run.as_mut().unwrap()
    }

    pub fn agent(&mut self) -> &mut Agent {
        self.facts.agents.get_mut(&GPU).unwrap()
    }

    pub fn process(&mut self, id: u32) -> &mut Process {
        self.facts.processes.entry(ProcessId(id)).or_default()
    }

    /// Adds the next pass, and returns its source in the first process.
    pub fn pass(&mut self, counters: Vec<Counter>) -> Source {
        let pass = self.facts.layouts.len() as u32;
        self.facts.layouts.insert(LayoutId(pass), Layout::new(pass, counters));
        Source::new(PROCESS, GPU, Some(LayoutId(pass)))
    }

    /// Adds the next pass as a further run of the program.
    pub fn rerun(&mut self, counters: Vec<Counter>) -> Source {
        let (mut source, id) = (self.pass(counters), self.facts.processes.len() as u32);
        source.process = ProcessId(id);
        (self.process(id).replay, self.process(id).pid) = (id, Some(100 + id));
        source
    }

    pub fn text(&mut self, text: &str) -> TextId {
        let id = TextId(self.facts.texts.len() as u32);
        self.facts.texts.insert(id, text.to_owned());
        id
    }

    pub fn add(&mut self, source: Source, rows: &[Row]) {
        let mut batch = Dispatches::new(source);
        for row in rows {
            let kernels = &mut self.facts.kernels;
            let known = kernels.iter().find(|(_, kernel)| kernel.symbol == row.kernel).map(|(&id, _)| id);
            let mut launch = row.launch;
            launch.kernel = known.unwrap_or(KernelId(kernels.len() as u32));
            kernels.entry(launch.kernel).or_insert_with(|| Kernel::new(&row.kernel));
            batch.push(launch, row.dispatch);
        }
        let values = self.values(source, rows.iter().map(|row| &row.cells[..]));
        self.batches.push((batch, values));
    }

    /// Samples of a millisecond each, with these ids and cells.
    pub fn sample(&mut self, source: Source, rows: &[(u64, &[u64])]) {
        let sample = |&(id, _): &(u64, _)| {
            let mut sample = Sample::default();
            (sample.id, sample.time) = (id, Interval::new(id * 1_000_000, (id + 1) * 1_000_000));
            sample
        };
        let values = self.values(source, rows.iter().map(|row| row.1));
        self.samples.push((source, rows.iter().map(sample).collect(), values));
    }

    fn values<'a>(&self, source: Source, rows: impl Iterator<Item = &'a [u64]> + Clone) -> Vec<Values> {
        let mut offset = 0;
        let column = |counter: &Counter| {
            offset += counter.cells();
            Values::Counts(rows.clone().flat_map(|cells| &cells[offset - counter.cells()..offset]).copied().collect())
        };
        source.layout.iter().flat_map(|id| &self.facts.layouts[id].counters).map(column).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), Effort::Fast).unwrap();
        writer.metadata(&self.facts).unwrap();
        self.batches.iter().for_each(|(batch, values)| writer.dispatches(batch, values).unwrap());
        self.samples
            .iter()
            .for_each(|(source, rows, values)| writer.write_with_counters(*source, rows, values).unwrap());
        self.readings.iter().for_each(|(sensor, readings)| writer.readings(GPU, sensor, readings).unwrap());
        writer.write(Source::of_process(PROCESS), &self.events).unwrap();
        writer.write(Source::of_process(PROCESS), &self.copies).unwrap();
        writer.finish(self.end.clone()).unwrap()
    }
}

/// L2 hits and misses on two dies, for two launches of `a` and one of `b`.
pub fn hits() -> Recording {
    let rows =
        [row(1, "a", 100, &[90, 0, 10, 0]), row(2, "b", 5000, &[1, 1, 1, 5]), row(3, "a", 300, &[10, 100, 290, 500])];
    let mut recording = Recording::of(vec![per_die("TCC_HIT"), per_die("TCC_MISS")], &rows);
    recording.run().requested = vec!["l2_hit_pct".into()];
    recording
}

/// One rank of a job, with one dispatch. Its host booted at `boot_real_ns`.
pub fn rank(rank: u32, boot_real_ns: u64, max_error_ns: Option<u64>) -> Recording {
    let mut recording =
        Recording::of(vec![per_die("SQ_WAVES")], &[row(1, "a", 100 * u64::from(rank + 1), &[1, rank.into()])]);
    recording.run().host = format!("node{rank}");
    recording.process(0).rank = Some(rank);
    let mut pair = ClockPair::default();
    (pair.boot_ns, pair.real_ns, pair.max_error_ns) = (50, boot_real_ns + 50, max_error_ns);
    recording.facts.clocks.push(pair);
    recording
}
