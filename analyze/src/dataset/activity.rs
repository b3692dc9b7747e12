//! Ranges, marks, calls, copies, allocations and sensor readings: filtered, on the run's axis, and of the first run only.

use rcap_format::{AgentId, Allocation, Chunk, CopyDirection, EventKind, Interval, Record, Sensor, Status, ThreadId};

use super::{Dataset, GpuKey, Input, ProcessKey, RangeKey, TextKey};

/// What a [`HostEvent`] is, and what it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventName {
    /// A range that the program opened and closed.
    Range(RangeKey),
    /// An instant that the program marked.
    Mark(TextKey),
    /// A call of the HIP or HSA interface.
    Call(TextKey),
}

/// Something that a host thread did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostEvent {
    /// The thread's process.
    pub process: ProcessKey,
    /// The thread that began it.
    pub thread: ThreadId,
    /// What it is.
    pub name: EventName,
    /// When; a mark ends as it starts.
    pub time: Interval,
    /// Ties a call to the dispatches and copies that it launched.
    pub correlation: Option<u64>,
    /// Whether it was still open when its process ended.
    pub unfinished: bool,
}

/// A memory copy by a copy engine.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// The process that asked for it.
    pub process: ProcessKey,
    /// The thread that asked for it.
    pub thread: Option<ThreadId>,
    /// The innermost range that was open on that thread.
    pub range: Option<RangeKey>,
    /// Which way it went.
    pub direction: CopyDirection,
    /// The GPU that owns the source, if one does.
    pub from: Option<GpuKey>,
    /// The GPU that owns the destination, if one does.
    pub to: Option<GpuKey>,
    /// Its size.
    pub bytes: Option<u64>,
    /// When it ran; for one that is not `Ok`, the instant at which it was submitted.
    pub time: Interval,
    /// Ties it to the [`HostEvent`] of the call that asked for it.
    pub correlation: Option<u64>,
    /// `Unmeasured` if it completed but its times are not known.
    pub status: Status,
}

/// A call that allocated or freed memory. With an owner and no GPU, that memory is the host's.
pub(crate) struct Allocated {
    pub process: ProcessKey,
    pub gpu: Option<GpuKey>,
    pub call: Allocation,
}

/// One value that a GPU reported about itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SensorReading<'a> {
    /// The GPU.
    pub gpu: GpuKey,
    /// What was read.
    pub sensor: &'a Sensor,
    /// When.
    pub time_ns: u64,
    /// The value, in the sensor's unit.
    pub value: f64,
}

impl Dataset {
    /// Ranges, marks and calls, in no particular order. The filters on ranks, ranges and time apply.
    pub fn events(&self) -> impl Iterator<Item = HostEvent> {
        self.process_chunks::<rcap_format::Event>().flat_map(move |(input, process, chunk)| {
            let events = self.or_warn(input, "a batch of host events is left out", input.capture.read(chunk));
            events.into_iter().flatten().filter_map(move |event| {
                let name = match event.kind {
                    EventKind::Range(id) => {
                        EventName::Range(input.range(Some(id)).filter(|&range| self.keeps_range(Some(range)))?)
                    }
                    EventKind::Mark(id) => EventName::Mark(input.text(Some(id))?),
                    EventKind::Call(id) => EventName::Call(input.text(Some(id))?),
                    _ => return None,
                };
                let (thread, correlation, unfinished) = (event.thread, event.correlation, event.unfinished);
                let time = input.interval(event.time);
                let event = HostEvent { process, thread, name, time, correlation, unfinished };
                self.keeps_time(input.run, Some(time)).then_some(event)
            })
        })
    }

    /// Memory copies, in no particular order. The filters on ranks, GPUs, ranges and time apply.
    pub fn copies(&self) -> impl Iterator<Item = Transfer> {
        self.process_chunks::<rcap_format::MemoryCopy>().flat_map(move |(input, process, chunk)| {
            let copies = self.or_warn(input, "a batch of copies is left out", input.capture.read(chunk));
            let gpu = |agent: Option<AgentId>| input.gpus.get(&agent?).copied();
            let convert = move |copy: rcap_format::MemoryCopy| Transfer {
                process,
                thread: copy.thread,
                range: input.range(copy.range),
                direction: copy.direction,
                from: gpu(copy.from),
                to: gpu(copy.to),
                bytes: copy.bytes,
                time: input.interval(copy.time),
                correlation: copy.correlation,
                status: copy.status,
            };
            copies.into_iter().flatten().map(convert).filter(move |copy| {
                let on_chosen_gpu = copy.from.into_iter().chain(copy.to).any(|gpu| self.keeps_gpu(gpu));
                (on_chosen_gpu || self.options.filter.gpus.is_none())
                    && self.keeps_range(copy.range)
                    && self.keeps_time(input.run, Some(copy.time))
            })
        })
    }

    /// Calls that allocated or freed memory. The filters on ranks, GPUs and time apply.
    pub(crate) fn allocations(&self) -> impl Iterator<Item = Allocated> {
        self.process_chunks::<Allocation>().flat_map(move |(input, process, chunk)| {
            let calls = self.or_warn(input, "a batch of allocations is left out", input.capture.read(chunk));
            calls.into_iter().flatten().filter_map(move |mut call| {
                call.time = input.interval(call.time);
                let gpu = call.owner.and_then(|owner| input.gpus.get(&owner).copied());
                let kept = gpu.map_or(self.options.filter.gpus.is_none(), |gpu| self.keeps_gpu(gpu))
                    && self.keeps_time(input.run, Some(call.time));
                kept.then_some(Allocated { process, gpu, call })
            })
        })
    }

    /// Readings of clock, power and temperature. The filters on ranks, GPUs and time apply.
    pub fn readings(&self) -> impl Iterator<Item = SensorReading<'_>> {
        let inputs = self.inputs.iter().filter(|input| self.keeps_input(input));
        let chunks = inputs
            .flat_map(|input| input.capture.chunks::<rcap_format::Reading>().iter().map(move |chunk| (input, chunk)));
        let chosen = chunks.filter_map(|(input, chunk)| {
            let gpu = *input.gpus.get(&chunk.source().agent).filter(|&&gpu| self.keeps_gpu(gpu))?;
            Some((input, chunk, gpu, chunk.sensor()?))
        });
        chosen.flat_map(move |(input, chunk, gpu, sensor)| {
            let readings = self.or_warn(input, "a batch of readings is left out", input.capture.read(chunk));
            readings.into_iter().flatten().filter_map(move |reading| {
                let time_ns = input.on_axis(reading.time_ns);
                let kept =
                    reading.value.is_finite() && self.keeps_time(input.run, Some(Interval::new(time_ns, time_ns)));
                kept.then_some(SensorReading { gpu, sensor, time_ns, value: reading.value })
            })
        })
    }

    fn process_chunks<R: Record>(&self) -> impl Iterator<Item = (&Input, ProcessKey, &Chunk<R>)> {
        self.inputs.iter().flat_map(move |input| {
            input.capture.chunks::<R>().iter().filter_map(move |chunk| {
                let process = *input.processes.get(&chunk.source().process)?;
                (self.keeps_process(process) && self.reaches_window(input, chunk)).then_some((input, process, chunk))
            })
        })
    }
}
