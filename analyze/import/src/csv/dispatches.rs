//! Tables of dispatches: traces, counters in columns (wide), and counters in rows (long).

use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexMap;
use rcap_format::{Dispatch, DispatchId, Launch, QueueId, StreamId, ThreadId};

use super::header::{self as field, Field};
use super::sheet::{Column, Sheet};
use super::times::Times;
use super::wide::CounterColumns;
use crate::agents::AgentNumber;
use crate::arrange::ACCUMULATOR;
use crate::readings::Readings;
use crate::recording::{Recording, Resources, Row, median, state_duration};
use crate::{Error, limits};

/// What a file covers, which decides what its process ids mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Processes, which are kept apart.
    Processes,
    /// One pass of a workload, whose processes count as one.
    Pass,
    /// All passes of a workload, each of which had other process ids.
    Merged,
}

/// A grid or a workgroup, as its number of work-items or as three extents.
struct Size {
    product: Column,
    axes: [Column; 3],
}

impl Size {
    fn new(sheet: &Sheet, product: Field, axes: [Field; 3]) -> Self {
        Self { product: sheet.column(product), axes: axes.map(|axis| sheet.column(axis)) }
    }

    fn read(&self, sheet: &mut Sheet) -> Result<[u32; 3], Error> {
        let Some(product) = self.product.filter(|_| self.axes[0].is_none()) else {
            let [x, y, z] = self.axes;
            return Ok([sheet.whole(x)?.unwrap_or(0), sheet.whole(y)?.unwrap_or(1), sheet.whole(z)?.unwrap_or(1)]);
        };
        let items: u64 = sheet.whole(Some(product))?.unwrap_or(0);
        // A product too large for one extent is spread over two.
        let fewest = items.div_ceil(u32::MAX.into()).max(1);
        let rows = (fewest..1 << 16).chain([fewest.next_power_of_two()]).find(|&rows| items.is_multiple_of(rows));
        let size = rows.and_then(|rows| Some([(items / rows).try_into().ok()?, rows.try_into().ok()?, 1]));
        size.ok_or_else(|| sheet.unexpected(product, "a number of work-items"))
    }
}

struct Columns {
    kernel: usize,
    grid: Size,
    workgroup: Size,
    ids: [Column; 5],
    resources: [Column; 6],
    stream: Column,
    submitted: Column,
    times: Times,
}

impl Columns {
    fn new(sheet: &Sheet) -> Result<Self, Error> {
        let ids = [field::DISPATCH, field::AGENT, field::QUEUE, field::THREAD, field::CORRELATION];
        let resources = [field::LDS, field::SCRATCH, field::VGPRS, field::ACCUM_VGPRS, field::SGPRS, field::WAVE_SIZE];
        Ok(Self {
            kernel: sheet.required(field::KERNEL, "Kernel_Name")?,
            grid: Size::new(sheet, field::GRID, field::GRID_AXES),
            workgroup: Size::new(sheet, field::WORKGROUP, field::WORKGROUP_AXES),
            ids: ids.map(|field| sheet.column(field)),
            resources: resources.map(|field| sheet.column(field)),
            stream: sheet.column(field::STREAM),
            submitted: sheet.column(field::SUBMITTED),
            times: Times::new(sheet)?,
        })
    }

    fn read(&mut self, sheet: &mut Sheet, recording: &mut Recording) -> Result<Row, Error> {
        let ([id, agent, queue, thread, correlation], [lds, scratch, vgprs, accum_vgprs, sgprs, wave_size]) =
            (self.ids, self.resources);
        let resources = Resources {
            vgprs: sheet.whole(vgprs)?,
            accum_vgprs: sheet.whole(accum_vgprs)?,
            sgprs: sheet.whole(sgprs)?,
            wave_size: sheet.whole(wave_size)?,
        };
        let mut dispatch = Dispatch::default();
        dispatch.id = DispatchId(match id {
            Some(id) => sheet.whole(Some(id))?.ok_or_else(|| sheet.unexpected(id, "the dispatch's number"))?,
            None => recording.rows.len() as u64 + 1,
        });
        // Some releases of rocprof write the queue's address.
        dispatch.queue = sheet.whole::<u64>(queue)?.map(|queue| QueueId(queue as u32));
        dispatch.stream = sheet.whole::<u64>(self.stream)?.map(|stream| StreamId(stream as u32));
        dispatch.thread = sheet.whole(thread)?.map(ThreadId);
        dispatch.correlation = sheet.whole(correlation)?.filter(|&id| id > 0);
        if let Some((time, duration)) = self.times.read(sheet)? {
            dispatch.time = Some(time);
            state_duration(&mut dispatch, Some(duration));
        }
        dispatch.submit_ns = self.times.stamp(sheet, self.submitted)?.map(|stamp| stamp.0).filter(|&ns| ns > 0);

        let name = sheet.text(Some(self.kernel));
        let kernel = recording.kernel(if name.is_empty() { "(no name)" } else { &name }, resources);
        let mut launch = Launch::new(kernel, self.grid.read(sheet)?, self.workgroup.read(sheet)?);
        (launch.lds_bytes, launch.scratch_bytes) = (sheet.whole(lds)?, sheet.whole(scratch)?);
        let agent = sheet.agent(agent)?.unwrap_or(AgentNumber::Any(0));
        Ok(Row { agent, launch, dispatch, readings: Readings::default() })
    }
}

/// One pass's run of a dispatch.
struct Execution {
    start_ns: Option<u64>,
    duration_ns: Option<f64>,
    values: u32,
}

/// A process while its rows arrive.
#[derive(Default)]
struct Process {
    recording: Recording,
    /// The row of each dispatch of a long table.
    rows: HashMap<(Option<u32>, DispatchId, AgentNumber, Launch), usize>,
    /// For each row of a long table, its executions.
    executions: Vec<Vec<Execution>>,
}

impl Process {
    /// Finds or adds the row of a long table's dispatch. Other times under the same id are another pass.
    fn row_of(&mut self, pid: Option<u32>, row: Row) -> usize {
        let (start_ns, duration_ns) = (row.dispatch.time.map(|time| time.start_ns), row.dispatch.duration_ns());
        let at = *self.rows.entry((pid, row.dispatch.id, row.agent, row.launch)).or_insert_with(|| {
            self.recording.add_row(row);
            self.executions.push(Vec::with_capacity(1));
            self.executions.len() - 1
        });
        if self.executions[at].last().is_none_or(|last| last.start_ns != start_ns) {
            self.executions[at].push(Execution { start_ns, duration_ns, values: 0 });
            self.recording.rows[at].readings.begin_pass(duration_ns);
        }
        at
    }

    fn finish(mut self) -> Recording {
        for (row, executions) in self.recording.rows.iter_mut().zip(self.executions).filter(|(_, all)| all.len() > 1) {
            let mut durations: Vec<_> = executions.iter().filter_map(|it| Some((it.duration_ns?, it.values))).collect();
            state_duration(&mut row.dispatch, median(&mut durations));
        }
        self.recording.rows.sort_by_key(|row| row.dispatch.id);
        let start = |row: &Row| row.dispatch.time.map(|time| time.start_ns);
        let origin = |row: &Row| (row.dispatch.id, row.agent, row.dispatch.thread, start(row));
        let torn = self.recording.rows.windows(2).find(|pair| origin(&pair[0]) == origin(&pair[1]));
        if let Some(id) = torn.filter(|_| self.recording.is_long).map(|pair| pair[0].dispatch.id.0) {
            self.recording
                .warn(format_args!("the rows of dispatch {id} differ in kernel or size, so it is shown as several"));
        }
        self.recording
    }
}

pub fn read_dispatches(path: &Path, scope: Scope) -> Result<Vec<Recording>, Error> {
    let mut sheet = Sheet::open(path)?;
    let mut columns = Columns::new(&sheet)?;
    let long = match sheet.column(field::COUNTER_NAME).or(sheet.column(field::COUNTER_VALUE)) {
        Some(_) => {
            // The earliest writers have no dispatch id, and one correlation id per dispatch.
            columns.ids[0] = columns.ids[0].or(columns.ids[4]);
            columns.ids[0].map_or_else(|| sheet.required(field::DISPATCH, "Dispatch_Id"), Ok)?;
            Some((
                sheet.required(field::COUNTER_NAME, "Counter_Name")?,
                sheet.required(field::COUNTER_VALUE, "Counter_Value")?,
            ))
        }
        None => None,
    };
    let tool = match () {
        () if sheet.column("agentid").is_some() => "rocprofv3 CSV",
        () if sheet.column("index").is_some() => "rocprof v1",
        () if long.is_some() || sheet.column(field::QUEUE).is_none() => "rocprof-compute",
        () => "rocprof v2",
    };
    // A merged table has an accumulator from each level's pass, and does not say which is which.
    // A trace has no counters, whatever columns a later release adds to it.
    let is_trace = long.is_none() && sheet.column("kind").is_some();
    let wanted = |name: &str| !is_trace && (scope != Scope::Merged || name != ACCUMULATOR);
    let (pid_column, guid_column) = (sheet.column(field::PID), sheet.column(field::GUID));
    // Rows that agree in these are of the same execution, and need not be parsed again.
    let telling = [columns.ids[0], columns.ids[1], columns.times.start, pid_column, guid_column, Some(columns.kernel)];
    let mut previous: [Vec<u8>; 6] = Default::default();

    let mut processes: IndexMap<(String, Option<u32>), Process> = IndexMap::new();
    let (mut wide, mut current) = (None, None);
    while sheet.advance()? {
        let is_same = long.is_some() && telling.iter().zip(&previous).all(|(&column, old)| sheet.bytes(column) == old);
        if !is_same || current.is_none() {
            let pid = sheet.whole(pid_column)?;
            let key = if scope == Scope::Processes {
                (sheet.text(guid_column).into_owned(), pid)
            } else {
                Default::default()
            };
            let entry = processes.entry(key);
            let index = entry.index();
            sheet.check_limit(index + 1, limits::PROCESSES, "processes")?;
            let recording = || Recording { pid, is_long: long.is_some(), ..Recording::new(path, tool) };
            let process = entry.or_insert_with(|| Process { recording: recording(), ..Process::default() });
            let mut row = columns.read(&mut sheet, &mut process.recording)?;
            if long.is_none() {
                row.readings = wide.get_or_insert_with(|| CounterColumns::new(&mut sheet, wanted)).read(&mut sheet)?;
                process.recording.add_row(row);
                continue;
            }
            current = Some((index, process.row_of(pid.filter(|_| scope != Scope::Merged), row)));
            telling.iter().zip(&mut previous).for_each(|(&column, old)| sheet.bytes(column).clone_into(old));
        }
        let (Some((name_column, value_column)), Some((process, row))) = (long, current) else { continue };
        let (process, value) = (&mut processes[process], sheet.value(value_column)?);
        process.executions[row].last_mut().into_iter().for_each(|last| last.values = last.values.saturating_add(1));
        let name = sheet.text(Some(name_column));
        if name.is_empty() {
            return Err(sheet.unexpected(name_column, "a counter's name"));
        }
        if wanted(&name) {
            let column = process.recording.counters.intern(&name);
            sheet.check_limit(column + 1, limits::COUNTERS, "counters")?;
            process.recording.rows[row].readings.push(column, value);
        }
    }

    let finish = |process: Process| {
        let mut recording = process.finish();
        wide.iter().for_each(|wide| wide.describe(&mut recording));
        columns.times.review(&mut recording);
        if sheet.numbers.saw_rounding {
            recording.warn(super::number::ROUNDED);
        }
        recording
    };
    let recordings: Vec<Recording> = processes.into_values().map(finish).collect();
    if recordings.is_empty() {
        return Err(Error::at(
            path,
            sheet.line().max(2),
            "expected a dispatch after the header, found the end of the file",
        ));
    }
    Ok(recordings)
}
