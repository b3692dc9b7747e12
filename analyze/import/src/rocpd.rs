//! rocprofv3's SQLite database. Only its tables are read, one at a time: its views are the file's own SQL, and slow.

use std::path::Path;

use foldhash::HashMap;
use rcap_format::{Allocation, Dispatch, DispatchId, Launch, MemoryCopy, QueueId, ThreadId};
use rusqlite::{Connection, OpenFlags, Row as Fields};

use crate::agents::{AgentNumber, Listed, number_gpus};
use crate::allocations::{self, Allocated};
use crate::readings::{Readings, Value};
use crate::recording::{Recording, Resources, Row, Transfer, copy_direction, interval};
use crate::source::Source;
use crate::{Error, limits};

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
    Error::new(path, format!("expected a whole rocpd database of schema 3: {error}"))
}

fn check_tables(path: &Path, tables: &[String]) -> Result<(), Error> {
    let has = |prefix: &str| tables.iter().any(|table| table.starts_with(prefix));
    let found = match () {
        () if has(DISPATCHES) => return Ok(()),
        () if has("KERN") || has("OPS") => "rocprof v1's database: give the CSV file of the same name",
        () if has("compute_") => "rocprof-compute's analysis database: give the workload's folder",
        () if has("rocpd_op") => "an .rpd trace, which is not supported",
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
        let mut file = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut source.bytes_from(0), &mut file).map(|_| file)
    };
    let unpacked = source.is_packed.then(|| unpack(source)).transpose().map_err(|error| Error::new(path, error))?;
    let (database, tables) =
        open(unpacked.as_ref().map_or(path, |file| file.path())).map_err(|e| unreadable(path, e))?;
    check_tables(path, &tables)?;

    // A merged database has a set of tables for each process, or several `guid`s in one set.
    let mut recordings = Vec::new();
    for suffix in tables.iter().filter_map(|table| table.strip_prefix(DISPATCHES)) {
        let set = Tables { database: &database, tables: &tables, suffix, guid: None };
        let mut guids = Vec::new();
        set.each("info_process", "DISTINCT guid", |row| row.get(0).map(|guid| guids.push(guid)))
            .map_err(|error| unreadable(path, error))?;
        for guid in guids {
            recordings.push(Tables { guid: Some(guid), ..set }.read(path).map_err(|error| unreadable(path, error))?);
        }
    }
    if recordings.iter().any(|recording| recording.agents.len() > limits::AGENTS) {
        return Err(Error::new(path, format!("expected at most {} agents, which is the limit", limits::AGENTS)));
    }
    Ok(recordings)
}

/// The tables of one process.
struct Tables<'a> {
    database: &'a Connection,
    tables: &'a [String],
    suffix: &'a str,
    guid: Option<String>,
}

/// SQLite's integers are signed, so the top half of ours comes back negative.
fn unsigned(row: &Fields, column: usize) -> Sql<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

fn text(row: &Fields, column: usize) -> Sql<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()).into_owned())
}

fn time(row: &Fields, start: usize) -> Sql<Option<rcap_format::Interval>> {
    Ok(interval(unsigned(row, start)?.unwrap_or(0), unsigned(row, start + 1)?.unwrap_or(0)))
}

impl Tables<'_> {
    /// Visits the rows of a table, if the file has it.
    fn each(&self, table: &str, columns: &str, mut visit: impl FnMut(&Fields) -> Sql<()>) -> Sql<()> {
        let table = format!("rocpd_{table}{}", self.suffix);
        if !self.tables.contains(&table) {
            return Ok(());
        }
        let table = table.replace('"', "\"\"");
        let mut query =
            self.database.prepare(&format!("SELECT {columns} FROM \"{table}\" WHERE ?1 IS NULL OR guid = ?1"))?;
        let mut rows = query.query([&self.guid])?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// A table by its first column.
    fn map<T>(&self, table: &str, columns: &str, mut value: impl FnMut(&Fields) -> Sql<T>) -> Sql<HashMap<i64, T>> {
        let mut map = HashMap::default();
        self.each(table, columns, |row| {
            map.insert(row.get(0)?, value(row)?);
            Ok(())
        })?;
        Ok(map)
    }

    fn read(&self, path: &Path) -> Sql<Recording> {
        let mut recording = Recording::new(path, "rocprofv3 rocpd");
        self.each("info_node", "hostname", |row| text(row, 0).map(|host| recording.host = host))?;
        // Not `environment`, which may hold secrets.
        self.each("info_process", "pid, command", |row| {
            recording.command = text(row, 1)?.split_whitespace().map(str::to_owned).collect();
            row.get(0).map(|pid| recording.pid = pid)
        })?;
        let agents =
            self.map("info_agent", "id, type, name, product_name, absolute_index, logical_index, extdata", agent)?;
        recording.agents = number_gpus(agents.values().cloned().collect());
        let agents = agents.into_iter().map(|(id, listed)| (id, AgentNumber::Any(listed.logical))).collect();
        let links = Links {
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
        Ok(recording)
    }

    fn read_dispatches(&self, links: &Links, recording: &mut Recording) -> Sql<()> {
        let columns = "id, display_name, kernel_name, arch_vgpr_count, accum_vgpr_count, sgpr_count";
        let symbols = self.map("info_kernel_symbol", columns, |row| {
            let name = Some(text(row, 1)?).filter(|name| !name.is_empty()).map_or_else(|| text(row, 2), Ok)?;
            Ok((name, Resources { vgprs: row.get(3)?, accum_vgprs: row.get(4)?, sgprs: row.get(5)?, wave_size: None }))
        })?;
        recording.kernel_symbols = Some(symbols.len() as u64);
        let (mut kernels, mut places) = (HashMap::default(), HashMap::default());
        let columns = "dispatch_id, kernel_id, agent_id, queue_id, tid, event_id, start, end, group_segment_size, \
            private_segment_size, grid_size_x, grid_size_y, grid_size_z, workgroup_size_x, workgroup_size_y, workgroup_size_z";
        self.each("kernel_dispatch", columns, |row| {
            let (symbol, agent, event): (i64, i64, Option<i64>) = (row.get(1)?, row.get(2)?, row.get(5)?);
            let kernel = *kernels.entry(symbol).or_insert_with(|| match symbols.get(&symbol) {
                Some((name, resources)) => recording.kernel(name, *resources),
                None => recording.kernel(&format!("(kernel {symbol})"), Resources::default()),
            });
            let size = |x: usize| Sql::Ok([row.get(x)?, row.get(x + 1)?, row.get(x + 2)?]);
            let mut launch = Launch::new(kernel, size(10)?, size(13)?);
            (launch.lds_bytes, launch.scratch_bytes) = (row.get(8)?, row.get(9)?);
            let mut dispatch = Dispatch::default();
            dispatch.id = DispatchId(unsigned(row, 0)?.unwrap_or(0));
            dispatch.queue = unsigned(row, 3)?.map(|queue| QueueId(queue as u32));
            (dispatch.thread, dispatch.time) = (links.thread(row.get(4)?), time(row, 6)?);
            dispatch.correlation = links.event(event).and_then(|event| event.correlation);
            let agent = links.agents.get(&agent).copied().unwrap_or(AgentNumber::Any(agent as u32));
            places.extend(event.map(|event| (event, recording.rows.len())));
            recording.rows.push(Row { agent, launch, dispatch, readings: Readings::default() });
            Ok(())
        })?;

        // Values that belong to no dispatch are another tool's samples of power and temperature.
        let names = self.map("info_pmc", "id, name", |row| text(row, 1))?;
        self.each("pmc_event", "event_id, pmc_id, value", |row| {
            let place = row.get::<_, Option<i64>>(0)?.and_then(|event| places.get(&event));
            if let Some((&at, name)) = place.zip(names.get(&row.get(1)?)) {
                let value = row.get::<_, Option<f64>>(2)?.map_or(Value::MISSING, Value::from_real);
                recording.rows[at].readings.push(recording.counters.place(name), value);
            }
            Ok(())
        })?;
        recording.rows.sort_by_key(|row| row.dispatch.id);
        Ok(())
    }

    fn read_activity(&self, links: &Links, recording: &mut Recording) -> Sql<()> {
        let strings = self.map("string", "id, string", |row| text(row, 1))?;
        let string = |id: Option<i64>| id.and_then(|id| strings.get(&id)).map_or("", String::as_str);
        let mut add_call = |name, event: Option<&Event>, time, thread: Option<ThreadId>| {
            let (domain, correlation) = (string(event.and_then(|it| it.category)), event.and_then(|it| it.correlation));
            let name = event.and_then(|event| event.message.as_deref()).unwrap_or(string(name));
            recording.add_call(domain, name, time, thread.unwrap_or_default(), correlation);
        };
        self.each("region", "name_id, event_id, start, end, tid", |row| {
            let Some(time) = time(row, 2)? else { return Ok(()) };
            add_call(row.get(0)?, links.event(row.get(1)?), time, links.thread(row.get(4)?));
            Ok(())
        })?;
        // A mark has no length, so it is stored as a sample on its thread's track.
        let tracks = self.map("track", "id, tid", |row| Ok(links.thread(row.get(1)?)))?;
        self.each("sample", "event_id, timestamp, timestamp, track_id", |row| {
            let mark = links.event(row.get(0)?).filter(|event| event.message.is_some());
            let Some(time) = time(row, 1)?.filter(|_| mark.is_some()) else { return Ok(()) };
            add_call(None, mark, time, tracks.get(&row.get(3)?).copied().flatten());
            Ok(())
        })?;
        self.each("memory_copy", "name_id, event_id, start, end, tid, size, src_agent_id, dst_agent_id", |row| {
            let Some(time) = time(row, 2)? else { return Ok(()) };
            let mut copy = MemoryCopy::default();
            (copy.time, copy.direction) = (time, copy_direction(string(row.get(0)?)));
            (copy.thread, copy.bytes) = (links.thread(row.get(4)?), unsigned(row, 5)?);
            copy.correlation = links.event(row.get(1)?).and_then(|event| event.correlation);
            let agent = |id: Option<i64>| links.agents.get(&id?).copied();
            recording.copies.push(Transfer { copy, from: agent(row.get(6)?), to: agent(row.get(7)?) });
            Ok(())
        })
    }

    fn read_allocations(&self, links: &Links, recording: &mut Recording) -> Sql<()> {
        self.each("memory_allocate", "type, level, start, end, address, size, agent_id, tid, event_id", |row| {
            // The runtime's scratch memory is a trace of its own in the other formats.
            let is_scratch = text(row, 1)? == "SCRATCH";
            let Some(time) = time(row, 2)?.filter(|_| !is_scratch) else { return Ok(()) };
            let mut call = Allocation::default();
            (call.time, call.frees) = (time, allocations::frees(&text(row, 0)?));
            (call.address, call.bytes, call.thread) = (unsigned(row, 4)?, unsigned(row, 5)?, links.thread(row.get(7)?));
            call.correlation = links.event(row.get(8)?).and_then(|event| event.correlation);
            let owner = row.get::<_, Option<i64>>(6)?.and_then(|id| links.agents.get(&id).copied());
            recording.allocations.push(Allocated { call, owner });
            Ok(())
        })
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
    Ok(Listed::new(text(row, 1)? == "GPU", &text(row, 2)?, &text(row, 3)?, numbers.chain(ids)))
}

struct Event {
    correlation: Option<u64>,
    category: Option<i64>,
    /// A marker's text.
    message: Option<Box<str>>,
}

/// The small tables that rows refer to by id.
struct Links {
    agents: HashMap<i64, AgentNumber>,
    threads: HashMap<i64, ThreadId>,
    events: HashMap<i64, Event>,
}

impl Links {
    fn thread(&self, id: Option<i64>) -> Option<ThreadId> {
        id.map(|id| self.threads.get(&id).copied().unwrap_or(ThreadId(id as u32)))
    }

    fn event(&self, id: Option<i64>) -> Option<&Event> {
        self.events.get(&id?)
    }
}
