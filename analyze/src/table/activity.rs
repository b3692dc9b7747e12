//! The tables that SQL and exports offer, and those of them that hold no counters.

use rcap_format::Status;

use super::rows::{gpu_columns, process_columns};
use super::{Column, Sink, Table};
use crate::dataset::{Allocated, Statistic};
use crate::{Dataset, Error, EventName, GpuKey, HostEvent, Metrics, SensorReading, Transfer};

const PIECE_ROWS: usize = 1 << 16;

/// The properties that `agents` has a column for.
const PROPERTIES: [&str; 9] = [
    "cu_per_gpu",
    "num_xcd",
    "se_per_gpu",
    "wave_size",
    "max_waves_per_cu",
    "total_l2_chan",
    "num_hbm_channels",
    "max_sclk",
    "max_mclk",
];

/// One of the tables of [`Dataset::sql`] and [`Dataset::export`]. `docs/sql.md` lists their columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Relation {
    /// One row per dispatch.
    Dispatches,
    /// One row per dispatch, pass, counter and cell.
    Counters,
    /// One row per device-wide sample.
    Samples,
    /// One row per sample, counter and cell.
    SampleCounters,
    /// One row per roctx range or mark, and per call of HIP or HSA.
    Ranges,
    /// One row per memory copy.
    Copies,
    /// One row per reading of clock, power or temperature.
    Readings,
    /// One row per GPU.
    Agents,
    /// One row per call that allocated or freed memory, in AMD's traces.
    Allocations,
    /// One row per name in each of AMD's tables of statistics.
    Statistics,
}

impl Relation {
    /// Every table.
    pub const ALL: &[Self] = &[
        Self::Dispatches,
        Self::Counters,
        Self::Samples,
        Self::SampleCounters,
        Self::Ranges,
        Self::Copies,
        Self::Readings,
        Self::Agents,
        Self::Allocations,
        Self::Statistics,
    ];

    /// Its name in queries, and that of its folder in an export.
    pub fn name(self) -> &'static str {
        [
            "dispatches",
            "counters",
            "samples",
            "sample_counters",
            "ranges",
            "copies",
            "readings",
            "agents",
            "allocations",
            "statistics",
        ][self as usize]
    }
}

fn in_pieces<R>(
    mut rows: impl Iterator<Item = R>,
    columns: impl Fn(&[R]) -> Vec<Column>,
    sink: Sink,
) -> Result<(), Error> {
    loop {
        let piece: Vec<R> = rows.by_ref().take(PIECE_ROWS).collect();
        sink(Table::new(columns(&piece)))?;
        if piece.len() < PIECE_ROWS {
            return Ok(());
        }
    }
}

impl Dataset {
    /// Hands over a table in pieces. `metrics` become columns of dispatches and samples; if `only_their_counters`,
    /// the tables of counters hold no others.
    pub(crate) fn relation(
        &self,
        relation: Relation,
        metrics: &Metrics,
        only_their_counters: bool,
        sink: Sink,
    ) -> Result<(), Error> {
        let wanted = only_their_counters.then_some(metrics);
        match relation {
            Relation::Dispatches => self.dispatch_table(metrics, sink),
            Relation::Counters => self.counter_table(wanted, sink),
            Relation::Samples => self.sample_table(metrics, sink),
            Relation::SampleCounters => self.sample_counter_table(wanted, sink),
            Relation::Ranges => in_pieces(self.events(), |rows| self.event_columns(rows), sink),
            Relation::Copies => in_pieces(self.copies(), |rows| self.copy_columns(rows), sink),
            Relation::Readings => in_pieces(self.readings(), |rows| self.reading_columns(rows), sink),
            Relation::Allocations => in_pieces(self.allocations(), |rows| self.allocation_columns(rows), sink),
            Relation::Statistics => in_pieces(self.statistics(), |rows| self.statistic_columns(rows), sink),
            Relation::Agents => {
                in_pieces(self.chosen_gpus().map(|(gpu, _)| gpu), |rows| self.agent_columns(rows), sink)
            }
        }
    }

    fn event_columns(&self, rows: &[HostEvent]) -> Vec<Column> {
        let parts = |event: &HostEvent| match event.name {
            EventName::Range(range) => ("range", self[range].name, Some(range)),
            EventName::Mark(name) => ("mark", name, None),
            EventName::Call(name) => ("call", name, None),
        };
        let status = |event: &HostEvent| Some(if event.unfinished { Status::Unfinished } else { Status::Ok });
        let mut columns = process_columns(self, rows, |row| row.process);
        columns.extend([
            Column::integers("thread", rows, |row| Some(row.thread.0)),
            Column::words("kind", rows, |row| Some(parts(row).0)),
            Column::texts("name", rows, |row| Some(parts(row).1), |name| &self[name]),
            Column::texts("range", rows, |row| parts(row).2, |range| self.range_path(range)),
            Column::texts("status", rows, status, Status::name),
            Column::integers("start_ns", rows, |row| Some(row.time.start_ns)),
            Column::integers("end_ns", rows, |row| Some(row.time.end_ns)),
            Column::reals("duration_ns", rows, |row| Some(row.time.duration_ns()? as f64)),
        ]);
        columns
    }

    fn copy_columns(&self, rows: &[Transfer]) -> Vec<Column> {
        let time = |copy: &Transfer| (copy.status == Status::Ok).then_some(copy.time);
        let mut columns = process_columns(self, rows, |row| row.process);
        columns.extend([
            Column::integers("thread", rows, |row| row.thread.map(|thread| thread.0)),
            Column::texts("range", rows, |row| row.range, |range| self.range_path(range)),
            Column::words("direction", rows, |row| Some(row.direction.name())),
            Column::integers("from_gpu", rows, |row| self[row.from?].agent.gpu),
            Column::integers("to_gpu", rows, |row| self[row.to?].agent.gpu),
            Column::integers("bytes", rows, |row| row.bytes),
            Column::words("status", rows, |row| Some(row.status.name())),
            Column::integers("start_ns", rows, |row| Some(time(row)?.start_ns)),
            Column::integers("end_ns", rows, |row| Some(time(row)?.end_ns)),
            Column::reals("duration_ns", rows, |row| Some(time(row)?.duration_ns()? as f64)),
        ]);
        columns
    }

    fn allocation_columns(&self, rows: &[Allocated]) -> Vec<Column> {
        let memory = |row: &Allocated| row.call.owner.map(|_| if row.gpu.is_some() { "device" } else { "host" });
        let mut columns = process_columns(self, rows, |row| row.process);
        columns.extend([
            Column::integers("thread", rows, |row| row.call.thread.map(|thread| thread.0)),
            Column::words("operation", rows, |row| Some(if row.call.frees { "free" } else { "allocate" })),
            Column::words("memory", rows, memory),
            Column::integers("gpu", rows, |row| self[row.gpu?].agent.gpu),
            Column::integers("address", rows, |row| row.call.address),
            Column::integers("bytes", rows, |row| row.call.bytes),
            Column::integers("start_ns", rows, |row| Some(row.call.time.start_ns)),
            Column::integers("end_ns", rows, |row| Some(row.call.time.end_ns)),
            Column::reals("duration_ns", rows, |row| Some(row.call.time.duration_ns()? as f64)),
        ]);
        columns
    }

    fn statistic_columns(&self, rows: &[Statistic]) -> Vec<Column> {
        let mean = |row: &Statistic| Some(row.total.total_ns? / row.total.calls as f64);
        vec![
            Column::words("run_id", rows, |row| Some(&self[row.run].facts.id)),
            Column::words("host", rows, |row| Some(&self[row.run].facts.host)),
            Column::words("file", rows, |row| Some(&row.table.file)),
            Column::words("subject", rows, |row| row.table.subject.as_deref()),
            Column::words("name", rows, |row| Some(&row.name)),
            Column::integers("calls", rows, |row| Some(row.total.calls)),
            Column::reals("total_duration_ns", rows, |row| row.total.total_ns),
            Column::reals("mean_duration_ns", rows, mean),
            Column::reals("min_duration_ns", rows, |row| row.total.min_ns),
            Column::reals("max_duration_ns", rows, |row| row.total.max_ns),
            Column::reals("stddev_duration_ns", rows, |row| row.total.deviation_ns),
        ]
    }

    fn reading_columns(&self, rows: &[SensorReading]) -> Vec<Column> {
        let mut columns = gpu_columns(self, rows, |row| row.gpu);
        columns.extend([
            Column::words("sensor", rows, |row| Some(&row.sensor.name)),
            Column::words("unit", rows, |row| Some(&row.sensor.unit)),
            Column::integers("time_ns", rows, |row| Some(row.time_ns)),
            Column::reals("value", rows, |row| Some(row.value)),
        ]);
        columns
    }

    fn agent_columns(&self, rows: &[GpuKey]) -> Vec<Column> {
        let agent = |&gpu: &GpuKey| &self[gpu].agent;
        let mut columns = gpu_columns(self, rows, |&gpu| gpu);
        columns.extend([
            Column::integers("node", rows, |gpu| Some(agent(gpu).node)),
            Column::words("arch", rows, |gpu| Some(&agent(gpu).arch)),
            Column::words("product", rows, |gpu| Some(&agent(gpu).product)),
            Column::words("uuid", rows, |gpu| agent(gpu).uuid.as_deref()),
            Column::words("power_level", rows, |gpu| agent(gpu).attributes.get("power_level").map(String::as_str)),
            Column::integers("epoch_offset_ns", rows, |&gpu| self.epoch_offset_ns(gpu)),
        ]);
        columns.extend(
            PROPERTIES.map(|name| Column::integers(name, rows, |&gpu| Some(self.constants(gpu).get(name)? as i64))),
        );
        columns
    }
}
