//! rocprofv3's SQLite database. Only its tables are read, one at a time: its views are the file's own SQL, and slow.

mod activity;
mod pc_samples;
mod tables;

use std::path::Path;

use foldhash::HashMap;
use rcap_draft::Draft;
use rcap_format::{Dispatch, DispatchId, Interval, Launch, QueueId, StreamId, ThreadId};
use rusqlite::{Connection, OpenFlags, Row as Fields};

use crate::agents::{AgentNumber, Listed, Numbering, number_gpus};
use crate::readings::{Readings, Value};
use crate::recording::{Recording, Resources, Row, interval};
use crate::source::Source;
use crate::{Error, limits, rpd};
use tables::Tables;

type Sql<T> = rusqlite::Result<T>;

const DISPATCHES: &str = "rocpd_kernel_dispatch";

/// Opens without locks or side files, so that nothing is written beside the input.
fn open(path: &Path) -> Sql<(Connection, Vec<String>)> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
    let query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name";
    let tables = database.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Sql<_>>()?;
    Ok((database, tables))
}

fn unreadable(path: &Path, error: rusqlite::Error) -> Error {
    Error::new(path, format!("expected a whole rocpd database of schema 3 or 4: {error}"))
}

fn is_rpd(tables: &[String]) -> bool {
    tables.iter().any(|table| table == rpd::OPERATIONS)
}

fn check_tables(path: &Path, tables: &[String]) -> Result<(), Error> {
    let has = |prefix: &str| tables.iter().any(|table| table.starts_with(prefix));
    let found = match () {
        () if has(DISPATCHES) || is_rpd(tables) => return Ok(()),
        () if has("KERN") || has("OPS") => "rocprof v1's database: give the CSV file of the same name",
        () if has("compute_") => "rocprof-compute's analysis database: give the workload's folder",
        () => "a database without it",
    };
    Err(Error::new(path, format!("expected rocprofv3's database, with a table `{DISPATCHES}`; found {found}")))
}

pub fn check(path: &Path) -> Result<(), Error> {
    check_tables(path, &open(path).map_err(|error| unreadable(path, error))?.1)
}

pub fn read(path: &Path) -> Result<Vec<Recording>, Error> {
    let source = Source::open(path)?;
    let unpack = |source: Source| {
        let mut draft = Draft::beside(&std::env::temp_dir().join("unpacked"), None)?;
        std::io::copy(&mut source.bytes_from(0), &mut draft).and_then(|_| draft.into_temporary())
    };
    let unpacked = source.is_packed.then(|| unpack(source)).transpose().map_err(|error| Error::new(path, error))?;
    let (database, tables) = open(unpacked.as_deref().unwrap_or(path)).map_err(|e| unreadable(path, e))?;
    // An open file needs no name here, and without one an interrupt leaves nothing behind.
    #[cfg(unix)]
    drop(unpacked);
    check_tables(path, &tables)?;
    if is_rpd(&tables) {
        return rpd::read(path, &database, &tables);
    }

    // A merged database has a set of tables for each process, or several `guid`s in one set.
    let mut recordings = Vec::new();
    for suffix in tables.iter().filter_map(|table| table.strip_prefix(DISPATCHES)) {
        for process in Tables::of_processes(&database, &tables, suffix).map_err(|error| unreadable(path, error))? {
            recordings.push(process.read(path).map_err(|error| unreadable(path, error))?);
        }
    }
    if recordings.iter().any(|recording| recording.agents.len() > limits::AGENTS) {
        return Err(Error::new(path, format!("expected at most {} agents, which is the limit", limits::AGENTS)));
    }
    if recordings.iter().any(|recording| recording.counters.0.len() > limits::COUNTERS) {
        return Err(Error::new(path, format!("expected at most {} counters, which is the limit", limits::COUNTERS)));
    }
    Ok(recordings)
}

/// SQLite's integers are signed, so the top half of ours comes back negative.
pub fn unsigned(row: &Fields, column: usize) -> Sql<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

pub fn text(row: &Fields, column: usize) -> Sql<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()).into_owned())
}

impl Tables<'_> {
    fn read(&self, path: &Path) -> Sql<Recording> {
        let mut recording = Recording::new(path, "rocprofv3 rocpd");
        self.each("info_node", "hostname", |row| text(row, 0).map(|host| recording.host = host))?;
        // Not `environment`, which may hold secrets.
        self.each("info_process", "pid, command", |row| {
            recording.command = text(row, 1)?.split_whitespace().map(str::to_owned).collect();
            row.get(0).map(|pid| recording.pid = pid)
        })?;
        let agents = self.map(
            "info_agent",
            "id, type, name, product_name, absolute_index, logical_index?, extdata, generic_name?",
            agent,
        )?;
        recording.agents = number_gpus(agents.values().cloned().collect());
        recording.numbering = Some(Numbering::Logical);
        let agents = agents.into_iter().map(|(id, listed)| (id, AgentNumber::Any(listed.logical))).collect();
        let track = |row: &Fields| Ok(Track { thread: row.get(1)?, agent: row.get(2)?, queue: row.get(3)? });
        let timestamp = |row: &Fields| Ok(unsigned(row, 1)?.unwrap_or(0));
        let links = Links {
            tracks: self.map("track", "id, tid, agent_id?, queue_id?", track)?,
            is_by_track: self.has_tracks,
            timestamps: self.has_timestamps.then(|| self.map("timestamp", "id, value", timestamp)).transpose()?,
            agents,
            threads: self.map("info_thread", "id, tid", |row| row.get(1).map(ThreadId))?,
            // `correlation_id` is the program's own; `stack_id` is what the other formats call by that name.
            events: self.map("event", "id, stack_id, category_id, extdata", |row| {
                let details = row.get_ref(3)?.as_str().ok().filter(|details| details.contains("\"message\""));
                let details = details.and_then(|details| serde_json::from_str::<serde_json::Value>(details).ok());
                let message = details.and_then(|details| details["message"].as_str().map(Box::from));
                Ok(Event { correlation: unsigned(row, 1)?.filter(|&id| id > 0), category: row.get(2)?, message })
            })?,
        };
        self.read_dispatches(&links, &mut recording)?;
        self.read_activity(&links, &mut recording)?;
        self.read_allocations(&links, &mut recording)?;
        self.read_pc_samples(&links, &mut recording)?;
        Ok(recording)
    }

    fn read_dispatches(&self, links: &Links, recording: &mut Recording) -> Sql<()> {
        let columns = "id, display_name, kernel_name, arch_vgpr_count, accum_vgpr_count, sgpr_count";
        let symbols = self.map("info_kernel_symbol", columns, |row| {
            let name = Some(text(row, 1)?).filter(|name| !name.is_empty()).map_or_else(|| text(row, 2), Ok)?;
            Ok((name, Resources { vgprs: row.get(3)?, accum_vgprs: row.get(4)?, sgprs: row.get(5)?, wave_size: None }))
        })?;
        recording.kernel_symbols = Some(symbols.len() as u64);
        let (mut kernels, mut indices) = (HashMap::default(), HashMap::default());
        let columns = "dispatch_id, kernel_id, agent_id, queue_id, tid, event_id, start, end, group_segment_size, \
            private_segment_size, grid_size_x, grid_size_y, grid_size_z, workgroup_size_x, workgroup_size_y, workgroup_size_z, \
            stream_id?";
        self.each("kernel_dispatch", columns, |row| {
            let (symbol, event): (i64, Option<i64>) = (row.get(1)?, row.get(5)?);
            let agent = links.resolve(row.get(2)?, |track| track.agent).unwrap_or(0);
            let kernel = *kernels.entry(symbol).or_insert_with(|| match symbols.get(&symbol) {
                Some((name, resources)) => recording.kernel(name, *resources),
                None => recording.kernel(&format!("(kernel {symbol})"), Resources::default()),
            });
            let size = |x: usize| Sql::Ok([row.get(x)?, row.get(x + 1)?, row.get(x + 2)?]);
            let mut launch = Launch::new(kernel, size(10)?, size(13)?);
            (launch.lds_bytes, launch.scratch_bytes) = (row.get(8)?, row.get(9)?);
            let mut dispatch = Dispatch::new(DispatchId(unsigned(row, 0)?.unwrap_or(0)), links.time(row, 6)?);
            dispatch.queue = links.resolve(row.get(3)?, |track| track.queue).map(|queue| QueueId(queue as u32));
            dispatch.stream = row.get::<_, Option<u32>>(16)?.map(StreamId);
            dispatch.thread = links.thread(row.get(4)?);
            dispatch.correlation = links.event(event).and_then(|event| event.correlation);
            let agent = links.agents.get(&agent).copied().unwrap_or(AgentNumber::Any(agent as u32));
            indices.extend(event.map(|event| (event, recording.rows.len())));
            recording.add_row(Row { agent, launch, dispatch, readings: Readings::default() });
            Ok(())
        })?;

        // Values that belong to no dispatch are another tool's samples of power and temperature.
        let names = self.map("info_pmc", "id, name", |row| text(row, 1))?;
        self.each("pmc_event", "event_id, pmc_id, value, sample_id?, xcc?, shader_engine?, instance?", |row| {
            let index = row.get::<_, Option<i64>>(0)?.and_then(|event| indices.get(&event));
            if let Some((&at, name)) = index.zip(names.get(&row.get(1)?)) {
                let value = row.get::<_, Option<f64>>(2)?.map_or(Value::MISSING, Value::from_real);
                let column = match row.get::<_, Option<i64>>(3)? {
                    Some(_) => recording.counters.intern(&streamed_name(name, row, 4)?),
                    None => recording.counters.intern(name),
                };
                recording.rows[at].readings.push(column, value);
            }
            Ok(())
        })?;
        recording.rows.sort_by_key(|row| row.dispatch.id);
        Ok(())
    }
}

/// The agent's whole record is in `extdata`; the columns serve where that is empty.
fn agent(row: &Fields) -> Sql<Listed> {
    let details: serde_json::Value = serde_json::from_str(&text(row, 6)?).unwrap_or_default();
    if details["node_id"].is_u64() {
        return Ok(Listed::from_json(&details));
    }
    let fields = details.as_object().into_iter().flatten();
    let numbers = fields.filter_map(|(name, value)| Some((name.clone(), value.as_u64()?)));
    let ids = [("node_id", unsigned(row, 4)?), ("logical_node_id", unsigned(row, 5)?)];
    let ids = ids.into_iter().filter_map(|(name, id)| Some((name.to_owned(), id?)));
    // Schema 4 has the product in `name`, and the architecture in `generic_name`.
    let arch = Some(text(row, 7)?).filter(|name| !name.is_empty()).map_or_else(|| text(row, 2), Ok)?;
    Ok(Listed::new(text(row, 1)? == "GPU", &arch, &text(row, 3)?, numbers.chain(ids)))
}

struct Event {
    correlation: Option<u64>,
    category: Option<i64>,
    /// A marker's text.
    message: Option<Box<str>>,
}

#[derive(Clone, Copy, Default)]
struct Track {
    thread: Option<i64>,
    agent: Option<i64>,
    queue: Option<i64>,
}

/// The tables that rows refer to by id.
struct Links {
    agents: HashMap<i64, AgentNumber>,
    threads: HashMap<i64, ThreadId>,
    events: HashMap<i64, Event>,
    tracks: HashMap<i64, Track>,
    /// See [`Tables::has_tracks`].
    is_by_track: bool,
    /// Absent if rows hold their times themselves.
    timestamps: Option<HashMap<i64, u64>>,
}

impl Links {
    /// What a row's `tid`, `agent_id` or `queue_id` stands for.
    fn resolve(&self, stored: Option<i64>, field: fn(&Track) -> Option<i64>) -> Option<i64> {
        if self.is_by_track { field(self.tracks.get(&stored?)?) } else { stored }
    }

    fn thread(&self, stored: Option<i64>) -> Option<ThreadId> {
        self.resolve(stored, |track| track.thread).map(|id| self.thread_with_id(id))
    }

    fn thread_with_id(&self, id: i64) -> ThreadId {
        self.threads.get(&id).copied().unwrap_or(ThreadId(id as u32))
    }

    fn event(&self, id: Option<i64>) -> Option<&Event> {
        self.events.get(&id?)
    }

    /// The interval in the column `start` and the one after it.
    fn time(&self, row: &Fields, start: usize) -> Sql<Option<Interval>> {
        let read = |column| match &self.timestamps {
            Some(timestamps) => Ok(row.get::<_, Option<i64>>(column)?.and_then(|id| timestamps.get(&id).copied())),
            None => unsigned(row, column),
        };
        Ok(interval(read(start)?.unwrap_or(0), read(start + 1)?.unwrap_or(0)))
    }
}

/// The name under which one sample of a streamed counter is kept, from `xcc`, `shader_engine` and `instance` in the
/// columns from `first` on. Samples under one name are added up.
fn streamed_name(counter: &str, row: &Fields, first: usize) -> Sql<String> {
    let mut coordinates = Vec::new();
    for (column, dimension) in (first..).zip(["XCC", "SE", "Instance"]) {
        coordinates.extend(row.get::<_, Option<u32>>(column)?.map(|index| format!("{dimension}: {index}")));
    }
    Ok(if coordinates.is_empty() { format!("{counter}_sum") } else { format!("{counter}[{}]", coordinates.join(", ")) })
}
