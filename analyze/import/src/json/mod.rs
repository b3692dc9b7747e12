//! rocprofv3's JSON. The text is parsed as it is read, and only the fields named here are kept.

use std::path::Path;

use foldhash::HashMap;
use rcap_format::{
    Allocation, CallClass, Dispatch, DispatchId, Launch, MemoryCopy, PcMethod, QueueId, StreamId, ThreadId,
};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::agents::{AgentNumber, Listed, Numbering, number_gpus};
use crate::allocations::{self, Allocated};
use crate::cursor::Cursor;
use crate::readings::{Readings, Value};
use crate::recording::{IndexSet, ListedCopy, Recording, Resources, Row, copy_direction, copy_readings, interval};
use crate::{Error, limits};

mod document;
pub mod listing;
mod pc_samples;
mod schema;

use schema::{Execution, Handle, Process};

pub fn read(path: &Path) -> Result<Vec<Recording>, Error> {
    let mut recordings = Vec::new();
    document::read(&mut Cursor::open(path)?, |process| {
        convert(path, process).map(|recording| recordings.push(recording))
    })?;
    Ok(recordings)
}

/// One dispatch's counter records, packed as they are parsed.
#[derive(Default)]
struct Records {
    counters: Vec<u64>,
    readings: Readings,
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Records {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of counter records")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        let mut counters = IndexSet::default();
        while let Some(record) = list.next_element::<schema::Record>()? {
            let value = record.value.or(record.record_counter.map(|older| older.counter_value));
            let column = counters.insert_full(record.counter_id.handle).0;
            self.readings.push(column, value.map_or(Value::MISSING, Value::from_real));
        }
        Ok(Self { counters: counters.into_iter().collect(), readings: self.readings.take_exact() })
    }
}

fn stream(id: Handle) -> StreamId {
    StreamId(id.handle as u32)
}

fn convert(path: &Path, process: Process) -> Result<Recording, Error> {
    let Process {
        metadata,
        agents,
        counters,
        strings,
        code_objects,
        kernel_symbols,
        counter_collection,
        buffer_records,
    } = process;
    let mut recording = Recording::new(path, "rocprofv3 JSON");
    (recording.host, recording.pid, recording.command) = (metadata.node.hostname, metadata.pid, metadata.command);
    let (mut listed, mut numbers) = (Vec::new(), HashMap::default());
    for text in agents.iter().map(|agent| agent.get()) {
        let too_long =
            format!("expected an agent's record of at most {} MiB, which is the limit", limits::AGENT_BYTES >> 20);
        let text = (text.len() <= limits::AGENT_BYTES).then_some(text).ok_or_else(|| Error::new(path, too_long))?;
        let json: serde_json::Value = serde_json::from_str(text).map_err(|error| Error::new(path, error))?;
        let agent = Listed::from_json(&json);
        numbers.insert(json["id"]["handle"].as_u64(), agent.logical);
        listed.push(agent);
    }
    let agent = |id: Handle| numbers.get(&Some(id.handle)).map(|&logical| AgentNumber::Any(logical));
    recording.agents = number_gpus(listed);
    recording.numbering = Some(Numbering::Logical);

    let symbols: HashMap<u64, _> = kernel_symbols.iter().map(|symbol| (symbol.kernel_id, symbol)).collect();
    recording.kernel_symbols = Some(symbols.len() as u64);
    let mut kernels = HashMap::default();
    let mut to_row = |execution: &Execution, thread: Option<u32>, recording: &mut Recording| {
        let info = &execution.dispatch_info;
        let kernel = *kernels.entry(info.kernel_id).or_insert_with(|| match symbols.get(&info.kernel_id) {
            Some(symbol) => recording.kernel(symbol.name(), symbol.resources()),
            None => recording.kernel(&format!("(kernel {})", info.kernel_id), Resources::default()),
        });
        let mut launch = Launch::new(kernel, info.grid_size.extents(), info.workgroup_size.extents());
        (launch.lds_bytes, launch.scratch_bytes) = (info.group_segment_size, info.private_segment_size);
        let mut dispatch = Dispatch::default();
        dispatch.id = DispatchId(info.dispatch_id);
        dispatch.queue = info.queue_id.map(|queue| QueueId(queue.handle as u32));
        dispatch.stream = execution.stream_id.map(stream);
        dispatch.thread = thread.or(execution.thread_id).map(ThreadId);
        dispatch.time = interval(execution.start_timestamp, execution.end_timestamp);
        dispatch.correlation = execution.correlation_id.internal;
        let agent = agent(info.agent_id).unwrap_or(AgentNumber::Any(info.agent_id.handle as u32));
        Row { agent, launch, dispatch, readings: Readings::default() }
    };
    for execution in buffer_records.kernel_dispatch {
        let row = to_row(&execution, None, &mut recording);
        recording.add_row(row);
    }

    let names: HashMap<u64, &str> = counters.iter().map(|counter| (counter.id.handle, counter.name.as_str())).collect();
    let mut indices: HashMap<u64, usize> = HashMap::default();
    if !counter_collection.is_empty() {
        indices.extend(recording.rows.iter().enumerate().map(|(at, row)| (row.dispatch.id.0, at)));
    }
    for counted in counter_collection {
        let id = counted.dispatch_data.dispatch_info.dispatch_id;
        let at = *indices.entry(id).or_insert_with(|| {
            let row = to_row(&counted.dispatch_data, counted.thread_id, &mut recording);
            recording.add_row(row);
            recording.rows.len() - 1
        });
        let mut column = |handle: &u64| match names.get(handle) {
            Some(name) => Ok(Some(recording.counters.intern(name))),
            None => Err(Error::new(path, format!("expected dispatch {id}'s counter {handle} in the list `counters`"))),
        };
        let columns = counted.records.counters.iter().map(&mut column).collect::<Result<Vec<_>, _>>()?;
        copy_readings(&counted.records.readings, None, &columns, &mut recording.rows[at].readings);
    }
    recording.rows.sort_by_key(|row| row.dispatch.id);

    let context =
        pc_samples::Context { strings: &strings, code_objects: &code_objects, symbols: &kernel_symbols, agent: &agent };
    for (method, samples) in [
        (PcMethod::HostTrap, buffer_records.pc_sample_host_trap),
        (PcMethod::Stochastic, buffer_records.pc_sample_stochastic),
    ] {
        samples.finish(method, &context, &mut recording).map_err(|cause| Error::new(path, cause))?;
    }

    let operation = |kind: usize, operation: usize| {
        let kind = strings.buffer_records.get(kind);
        let name = kind.and_then(|kind| kind.operations.get(operation)).map_or("(unknown call)", String::as_str);
        (kind.map_or("", |kind| kind.kind.as_str()), name)
    };
    let messages: HashMap<u64, &str> =
        strings.marker_api.iter().map(|entry| (entry.key, entry.value.as_str())).collect();
    let schema::BufferRecords { hip_api, hsa_api, rccl_api, marker_api, memory_copy, memory_allocation, .. } =
        buffer_records;
    for call in [hip_api, hsa_api, rccl_api, marker_api].into_iter().flatten() {
        let Some(time) = interval(call.start_timestamp, call.end_timestamp) else { continue };
        let ((domain, name), correlation) = (operation(call.kind, call.operation), call.correlation_id.internal);
        let message = correlation.and_then(|id| messages.get(&id)).filter(|_| domain.starts_with("MARKER"));
        recording.add_call(domain, message.unwrap_or(&name), time, ThreadId(call.thread_id), correlation);
        if let Some(event) = recording.calls.last_mut().filter(|_| domain.starts_with("HIP")) {
            event.call.stream = call.stream_id.map(stream).filter(|_| CallClass::of(name) != CallClass::Other);
            // The value is stored wider than it is, and only a call that does work returns a status.
            let result = call.retval.and_then(|returned| returned.value).map(|value| value as u32);
            event.call.result = result.filter(|_| CallClass::of(name) != CallClass::Other);
            call.args.iter().for_each(|argument| recording.add_argument(&argument.name, &argument.value));
        }
    }
    for record in memory_copy {
        let Some(time) = interval(record.start_timestamp, record.end_timestamp) else { continue };
        let mut copy = MemoryCopy::default();
        (copy.time, copy.direction) = (time, copy_direction(operation(record.kind, record.operation).1));
        (copy.bytes, copy.thread) = (record.bytes, record.thread_id.map(ThreadId));
        copy.stream = record.stream_id.map(stream);
        copy.correlation = record.correlation_id.internal;
        let (from, to) = (record.src_agent_id.and_then(agent), record.dst_agent_id.and_then(agent));
        recording.copies.push(ListedCopy { copy, from, to });
    }
    for record in memory_allocation {
        let Some(time) = interval(record.start_timestamp, record.end_timestamp) else { continue };
        let mut call = Allocation::default();
        (call.time, call.frees) = (time, allocations::frees(operation(record.kind, record.operation).1));
        let address = record.address.as_ref().map(|text| text.get().trim_matches('"'));
        call.address = address.and_then(|text| allocations::address(text).or(text.parse().ok()));
        (call.bytes, call.thread) = (record.allocation_size, record.thread_id.map(ThreadId));
        call.correlation = record.correlation_id.internal;
        recording.allocations.push(Allocated { call, owner: record.agent_id.and_then(agent) });
    }
    Ok(recording)
}
