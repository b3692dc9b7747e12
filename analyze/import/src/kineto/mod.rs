//! The JSON of Kineto, which is behind `torch.profiler` and the profilers of vLLM and SGLang.

mod events;
mod schema;

use std::path::Path;

use rcap_format::Agent;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::cursor::{Cursor, first_value, objects};
use crate::host::{GridUnit, Trace};
use crate::recording::Recording;
use crate::{Error, agents, limits};
use schema::{Device, Distributed};

const TOOL: &str = "Kineto";

/// No workgroup has more work-items.
const MAX_WORKGROUP: u64 = 1024;

/// Whether JSON that begins like this is Kineto's. Other tools write Chrome's format too, with other categories and keys.
pub fn recognises(start: &[u8]) -> bool {
    let has = |text: &str| memchr::memmem::find(start, format!("\"{text}\"").as_bytes()).is_some();
    let words = ["cpu_op", "cuda_runtime", "python_function", "user_annotation", "gpu_memcpy", "ac2g", "correlation"];
    has("schemaVersion") && (has("deviceProperties") || has("traceEvents"))
        || has("traceEvents") && words.into_iter().any(has)
}

/// What the file says beside its events.
#[derive(Default)]
struct Header {
    devices: Vec<Device>,
    distributed: Distributed,
    epoch_ns: u64,
    host: Option<String>,
}

pub fn read(path: &Path) -> Result<Vec<Recording>, Error> {
    let (mut cursor, mut trace, mut header) = (Cursor::open(path)?, Trace::new(path, TOOL)?, Header::default());
    let mut has_events = false;
    cursor.object(|cursor, key| {
        match key {
            "traceEvents" => has_events = read_events(cursor, &mut trace).map(|()| true)?,
            "deviceProperties" => header.devices = cursor.owned()?,
            "distributedInfo" => header.distributed = owned(cursor, "a rank and the size of its job")?,
            "baseTimeNanoseconds" => header.epoch_ns = owned(cursor, "a time in nanoseconds")?,
            "host_name" => header.host = owned(cursor, "a host's name")?,
            _ => _ = owned::<IgnoredAny>(cursor, "a JSON value")?,
        }
        Ok(())
    })?;
    if cursor.peek()?.is_some() {
        return Err(cursor.unexpected("the end of the file, which holds one trace"));
    }
    if !has_events {
        return Err(cursor.error("expected the key `traceEvents`"));
    }
    if trace
        .grids()
        .any(|[_, block]| block.iter().fold(1, |items: u64, &n| items.saturating_mul(n.into())) > MAX_WORKGROUP)
    {
        trace.grid_unit = GridUnit::Swapped;
    }
    if trace.work.is_empty() && !trace.has_hip_calls() {
        trace.warn(format_args!(
            "it holds no GPU work; torch.profiler records that only with `ProfilerActivity.CUDA`, on AMD's GPUs too"
        ));
    }
    let model = header.model(trace.has_hip_calls());
    let host = header.host.or_else(|| host_in_name(path)).unwrap_or_default();
    let Distributed { rank, world_size } = header.distributed;
    let mut recordings = trace.finish()?;
    let is_alone = recordings.len() == 1;
    for recording in &mut recordings {
        recording.agents = model.clone().map(agents::model_only).unwrap_or_default();
        recording.host.clone_from(&host);
        recording.epoch_ns = Some(header.epoch_ns);
        if is_alone && world_size != Some(1) {
            recording.rank = rank.and_then(|rank| rank.try_into().ok());
        }
    }
    Ok(recordings)
}

fn owned<T: DeserializeOwned>(cursor: &mut Cursor, expected: &str) -> Result<T, Error> {
    cursor.value(|text| first_value(text))?.map_err(|_| cursor.unexpected(expected))
}

fn read_events(cursor: &mut Cursor, trace: &mut Trace) -> Result<(), Error> {
    let (mut malformed, mut first_line) = (0, None);
    cursor.each(|cursor| {
        let add_sound = |text: &[u8]| {
            objects(text).try_fold(None, |_, (event, end)| {
                match events::add(&event, trace).and_then(|()| trace.check_limits()) {
                    Ok(()) => Ok(Some(end)),
                    Err(cause) => Err((cause, end)),
                }
            })
        };
        if cursor.many(add_sound)? {
            return Ok(());
        }
        let mut add = |text: &[u8]| first_value(text).map(|(event, length)| (events::add(&event, trace), length));
        let added = match cursor.value(&mut add)? {
            Ok(added) => Some(added),
            Err(_) if cursor.peek()? != Some(b'{') => return Err(cursor.unexpected("an event")),
            Err(_) => add(mended(cursor.malformed_object()?).as_bytes()).ok().map(|(added, _)| added),
        };
        if let Some(added) = added {
            added.and_then(|()| trace.check_limits()).map_err(|cause| cursor.error(cause))?;
        } else {
            malformed += 1;
            first_line.get_or_insert_with(|| cursor.line());
            if malformed > limits::MALFORMED_EVENTS {
                let limit = limits::MALFORMED_EVENTS;
                return Err(cursor.error(format_args!("expected at most {limit} malformed events, which is the limit")));
            }
        }
        Ok(())
    })?;
    if let Some(line) = first_line {
        trace.warn(format_args!(
            "events that are not valid JSON are left out: {malformed}, the first ending on line {line}"
        ));
    }
    Ok(())
}

/// Some releases write names that are not text, and a bandwidth that is not a number for a copy of no duration.
fn mended(event: &[u8]) -> String {
    let text = String::from_utf8_lossy(event).replace(char::is_control, " ");
    ["Infinity", "-Infinity", "NaN", "inf", "-inf", "nan", "-nan"]
        .iter()
        .fold(text, |text, number| text.replace(&format!("\": {number}"), "\": null"))
}

/// PyTorch's handler for TensorBoard names a file `HOST_PID.TIME.pt.trace.json`.
fn host_in_name(path: &Path) -> Option<String> {
    let stem = crate::discover::stem(path);
    let (worker, _) = stem.strip_suffix(".pt.trace")?.rsplit_once('.')?;
    let (host, pid) = worker.rsplit_once('_')?;
    (pid.parse::<u32>().is_ok() && !host.contains("rank") && !host.contains('_')).then(|| host.to_owned())
}

impl Header {
    /// Events number GPUs in another way than the list of devices, so only a host of one model tells theirs.
    fn model(&self, is_amd: bool) -> Option<Agent> {
        let device = self.devices.first()?;
        if self.devices.iter().any(|other| (&other.name, other.num_sms) != (&device.name, device.num_sms)) {
            return None;
        }
        let mut agent = Agent::new("", 0, Some(0));
        agent.product = device.name.clone().unwrap_or_default();
        // The version lacks the last digit of the architecture. On RDNA, HIP counts pairs of compute units.
        if (is_amd || device.warp_size == Some(64)) && device.compute_major == Some(9) {
            let arch = match (device.compute_minor, device.num_sms) {
                (Some(0), Some(104 | 110)) => "gfx90a",
                (Some(0), Some(120)) => "gfx908",
                (Some(4), _) => "gfx942",
                (Some(5), _) => "gfx950",
                _ => "",
            };
            agent.arch = arch.to_owned();
            let figures = [
                ("cu_per_gpu", device.num_sms),
                ("wave_size", device.warp_size),
                ("mem_bytes", device.total_global_mem),
            ];
            agent.properties.extend(figures.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        }
        Some(agent)
    }
}
