//! What happens beside the dispatches: host events, memory copies, device-wide samples and sensor readings.

use serde::{Deserialize, Serialize};

use crate::column::{Columns, from_option, to_option};
use crate::dispatch::{get_intervals, put_intervals};
use crate::{AgentId, Interval, RangeId, Status, TextId, ThreadId};

/// A row that a batch stores as columns.
pub(crate) trait Row: Clone + Default {
    fn time(&self) -> Interval;
    fn put(rows: &[Self], columns: &mut Columns);
    fn get(columns: &Columns, rows: &mut [Self]);
}

/// What a host [`Event`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A range that the program opened and closed.
    Range(RangeId),
    /// An instant that the program marked.
    Mark(TextId),
    /// A call of the HIP or HSA interface.
    Call(TextId),
    /// A kind that a later release added.
    Unknown,
}

/// Something that a host thread did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// What it is, and its name.
    pub kind: EventKind,
    /// When; a mark ends as it starts.
    pub time: Interval,
    /// The thread that began it.
    pub thread: ThreadId,
    /// Ties a call to the dispatches and copies that it launched.
    pub correlation: Option<u64>,
    /// Whether it was still open when its process ended, which is then the end of `time`.
    pub unfinished: bool,
}

impl Event {
    /// An event that finished.
    pub fn new(kind: EventKind, time: Interval, thread: ThreadId) -> Self {
        Self { kind, time, thread, correlation: None, unfinished: false }
    }
}

impl Default for Event {
    fn default() -> Self {
        Self::new(EventKind::Unknown, Interval::default(), ThreadId(0))
    }
}

impl Row for Event {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("name", rows, |row| match row.kind {
            EventKind::Range(RangeId(id)) | EventKind::Mark(TextId(id)) | EventKind::Call(TextId(id)) => id.into(),
            EventKind::Unknown => 0,
        });
        columns.put("kind", rows, |row| match row.kind {
            EventKind::Range(_) => 0,
            EventKind::Mark(_) => 1,
            EventKind::Call(_) => 2,
            EventKind::Unknown => 255,
        });
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("thread", rows, |row| row.thread.0.into());
        columns.put("correlation", rows, |row| from_option(row.correlation));
        columns.put("unfinished", rows, |row| row.unfinished.into());
    }

    fn get(columns: &Columns, rows: &mut [Self]) {
        columns.get("name", rows, |row, id| row.kind = EventKind::Range(RangeId(id as u32)));
        columns.get("kind", rows, |row, code| {
            row.kind = match (code, row.kind) {
                (0, range) => range,
                (1, EventKind::Range(RangeId(id))) => EventKind::Mark(TextId(id)),
                (2, EventKind::Range(RangeId(id))) => EventKind::Call(TextId(id)),
                _ => EventKind::Unknown,
            }
        });
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("thread", rows, |row, id| row.thread = ThreadId(id as u32));
        columns.get("correlation", rows, |row, id| row.correlation = id.checked_sub(1));
        columns.get("unfinished", rows, |row, flag| row.unfinished = flag != 0);
    }
}

/// Which way a [`MemoryCopy`] went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyDirection {
    /// Not recorded.
    #[default]
    Unknown,
    /// From host memory to a GPU's.
    HostToDevice,
    /// From a GPU's memory to the host's.
    DeviceToHost,
    /// Within one GPU or between two.
    DeviceToDevice,
    /// Within host memory.
    HostToHost,
}

impl CopyDirection {
    const ALL: [Self; 5] =
        [Self::Unknown, Self::HostToDevice, Self::DeviceToHost, Self::DeviceToDevice, Self::HostToHost];

    /// The word that tables show.
    pub fn name(self) -> &'static str {
        ["unknown", "host_to_device", "device_to_host", "device_to_device", "host_to_host"][self as usize]
    }
}

/// A transfer by a copy engine. Copies that a runtime makes with kernels are dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemoryCopy {
    /// Which way it went.
    pub direction: CopyDirection,
    /// When it ran; for one that is not `Ok`, the instant at which it was submitted.
    pub time: Interval,
    /// Its size.
    pub bytes: Option<u64>,
    /// The owner of the source.
    pub from: Option<AgentId>,
    /// The owner of the destination.
    pub to: Option<AgentId>,
    /// The thread that asked for it.
    pub thread: Option<ThreadId>,
    /// The innermost range that was open on that thread.
    pub range: Option<RangeId>,
    /// Ties it to the [`Event`] of the call that asked for it.
    pub correlation: Option<u64>,
    /// `Unmeasured` if it completed but its times are not known.
    pub status: Status,
}

impl Row for MemoryCopy {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("direction", rows, |row| row.direction as u64);
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("bytes", rows, |row| from_option(row.bytes));
        columns.put("from", rows, |row| from_option(row.from.map(|id| id.0)));
        columns.put("to", rows, |row| from_option(row.to.map(|id| id.0)));
        columns.put("thread", rows, |row| from_option(row.thread.map(|id| id.0)));
        columns.put("range", rows, |row| from_option(row.range.map(|id| id.0)));
        columns.put("correlation", rows, |row| from_option(row.correlation));
        columns.put("status", rows, |row| row.status as u64);
    }

    fn get(columns: &Columns, rows: &mut [Self]) {
        columns.get("direction", rows, |row, code| {
            row.direction = CopyDirection::ALL.get(code as usize).copied().unwrap_or_default();
        });
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("bytes", rows, |row, bytes| row.bytes = bytes.checked_sub(1));
        columns.get("from", rows, |row, id| row.from = to_option(id).map(AgentId));
        columns.get("to", rows, |row, id| row.to = to_option(id).map(AgentId));
        columns.get("thread", rows, |row, id| row.thread = to_option(id).map(ThreadId));
        columns.get("range", rows, |row, id| row.range = to_option(id).map(RangeId));
        columns.get("correlation", rows, |row, id| row.correlation = id.checked_sub(1));
        columns.get("status", rows, |row, code| row.status = Status::from_code(code));
    }
}

/// An interval of device-wide counting. Its counters hold the increase over the interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// Its place among its GPU's samples.
    pub id: u64,
    /// From the read before it to its own.
    pub time: Interval,
    /// The mark, range boundary or other occasion that ended it; absent for a periodic sample.
    pub tag: Option<TextId>,
    /// Whether its counters were obtained.
    pub status: Status,
    /// Why not.
    pub reason: Option<TextId>,
}

impl Row for Sample {
    fn time(&self) -> Interval {
        self.time
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("id", rows, |row| row.id);
        put_intervals(columns, rows, |row| Some(row.time));
        columns.put("tag", rows, |row| from_option(row.tag.map(|id| id.0)));
        columns.put("status", rows, |row| row.status as u64);
        columns.put("reason", rows, |row| from_option(row.reason.map(|id| id.0)));
    }

    fn get(columns: &Columns, rows: &mut [Self]) {
        columns.get("id", rows, |row, id| row.id = id);
        get_intervals(columns, rows, |row| &mut row.time);
        columns.get("tag", rows, |row, id| row.tag = to_option(id).map(TextId));
        columns.get("status", rows, |row, code| row.status = Status::from_code(code));
        columns.get("reason", rows, |row, id| row.reason = to_option(id).map(TextId));
    }
}

/// A quantity that a GPU reports about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sensor {
    /// Such as `engine_clock`, `power` or `temperature`.
    pub name: String,
    /// Such as `MHz`.
    pub unit: String,
}

impl Sensor {
    /// The quantity `name`, measured in `unit`.
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

/// One value of a [`Sensor`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// When it was read.
    pub time_ns: u64,
    /// The value, in the sensor's unit.
    pub value: f64,
}

impl Row for Reading {
    fn time(&self) -> Interval {
        Interval::new(self.time_ns, self.time_ns)
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("time", rows, |row| row.time_ns);
        columns.put("value", rows, |row| row.value.to_bits());
    }

    fn get(columns: &Columns, rows: &mut [Self]) {
        columns.get("time", rows, |row, time| row.time_ns = time);
        columns.get("value", rows, |row, bits| row.value = f64::from_bits(bits));
    }
}
