//! Joins each launch with its completion into one row.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rcap_format::{
    AgentId, Dispatch, DispatchId, Dispatches, Interval, KernelId, Launch, QueueId, RangeId, Source, Status, StreamId,
    TextId, ThreadId,
};
use rcap_protocol::record::{self, Completion, NO_THREAD, Outcome, ReplayBlocker};

use super::Names;
use super::calls::GraphPlace;
use super::waves;
use crate::Context;
use crate::sink::{BATCH_ROWS, RawCounters, Sink};

/// Far more than all queues of a process can hold.
const MAX_IN_FLIGHT: usize = 1 << 22;

/// The dispatches of one process that have been submitted and not seen to complete.
#[derive(Default)]
pub struct InFlight {
    launches: HashMap<u64, Submitted>,
    pub last_id: u64,
    /// The words for each outcome, GPU and detail.
    reasons: HashMap<(Outcome, AgentId, u32), TextId>,
}

#[derive(Clone, Copy)]
struct Submitted {
    record: record::Launch,
    kernel: KernelId,
    range: Option<RangeId>,
    place: GraphPlace,
    /// Whether the file has it as in flight.
    is_written: bool,
}

impl Submitted {
    #[inline(always)]
    fn row(&self, names: &Names, status: Status) -> (Source, Launch, Dispatch) {
        let record = &self.record;
        let mut launch = Launch::new(self.kernel, record.grid, record.workgroup.map(u32::from));
        (launch.lds_bytes, launch.scratch_bytes) = (Some(record.lds_bytes), Some(record.scratch_bytes));
        let mut dispatch = Dispatch::default();
        (dispatch.id, dispatch.queue, dispatch.thread) = (
            DispatchId(record.id.wrapping_add(names.id_offset)),
            Some(QueueId(record.queue)),
            (record.thread != NO_THREAD).then_some(ThreadId(record.thread)),
        );
        (dispatch.range, dispatch.submit_ns, dispatch.status) = (self.range, Some(record.submit_ns), status);
        dispatch.correlation = (record.call != 0).then_some(record.call);
        dispatch.stream = (record.stream != 0).then_some(StreamId(record.stream));
        (dispatch.graph, dispatch.node, dispatch.node_stack) = (self.place.graph, self.place.node, self.place.stack);
        (Source::new(names.process, AgentId(record.node), None), launch, dispatch)
    }
}

impl InFlight {
    #[inline]
    pub fn launch(
        &mut self,
        record: record::Launch,
        range: Option<RangeId>,
        place: GraphPlace,
        names: &Names,
        context: &mut Context,
    ) -> Option<()> {
        context.sink.agent(AgentId(record.node))?.gpu?;
        let kernel = *names.kernels.get(&record.kernel).filter(|_| self.launches.len() < MAX_IN_FLIGHT)?;
        context.report.seen += 1;
        self.last_id = self.last_id.max(record.id);
        self.launches
            .insert(record.id, Submitted { record, kernel, range, place, is_written: false })
            .is_none()
            .then_some(())
    }

    pub fn complete(
        &mut self,
        completion: Completion,
        rest: &[u8],
        names: &Names,
        context: &mut Context,
    ) -> Option<()> {
        let outcome = Outcome::from_code(completion.outcome)?;
        let buffer = if completion.layout == 0 { None } else { Some(names.layouts.get(&completion.layout)?) };
        let counters = buffer.map_or(Some(RawCounters::default()), |buffer| buffer.counters(rest))?;
        // It is read where it lies: a copy that is read at once stalls the processor.
        let Entry::Occupied(entry) = self.launches.entry(completion.id) else { return None };
        let submitted = entry.get();
        if buffer.is_some_and(|buffer| buffer.agent.0 != submitted.record.node) {
            return None;
        }
        let checked = buffer.filter(|_| !outcome.is_unmeasured());
        let spoiled =
            checked.and_then(|buffer| waves::check(buffer, counters, &submitted.record, names, &mut context.sink));
        let outcome = spoiled.unwrap_or(outcome);
        // Nobody asked for the counters of any one launch of a thinned run, and a later launch takes its place.
        let is_failure = outcome.is_unmeasured()
            && (!context.report.is_thinned || outcome == Outcome::NoCounters || spoiled.is_some());
        let status = if is_failure { Status::Unmeasured } else { Status::Ok };
        let (mut source, launch, mut dispatch) = submitted.row(names, status);
        (source.layout, source.repeat) = (buffer.map(|buffer| buffer.layout), completion.repeat);
        if completion.repeat == 0 {
            entry.remove();
        }

        let Context { sink, report, .. } = context;
        buffer.inspect(|buffer| crate::sampling::check_for_zeros(buffer, counters, sink));
        let is_timed = completion.start_ns != 0 && completion.start_ns <= completion.end_ns;
        dispatch.time = is_timed.then(|| Interval::new(completion.start_ns, completion.end_ns));
        if outcome != Outcome::Measured {
            let key = (outcome, source.agent, completion.detail);
            dispatch.reason = Some(*self.reasons.entry(key).or_insert_with(|| {
                let text = reason(outcome, completion.detail, names, sink, names.cannot_count.get(&source.agent));
                report.reasons.entry(sink.text(&text)).or_default().text = text.clone();
                sink.text(&text)
            }));
        } else if !is_timed {
            dispatch.reason = Some(sink.text("the GPU gave no valid times"));
        }
        if completion.repeat == 0 {
            report.count(outcome, buffer.is_some(), is_timed, launch.kernel, dispatch.reason, sink);
        }
        sink.dispatch(source, launch, dispatch, counters);
        Some(())
    }

    /// Writes the launches that the file does not know of yet, in case we are killed before they complete.
    pub fn write_new(&mut self, names: &Names, sink: &mut Sink) {
        let mut new: Vec<_> = self.launches.values_mut().filter(|submitted| !submitted.is_written).collect();
        if new.is_empty() {
            return;
        }
        new.sort_unstable_by_key(|submitted| submitted.record.id);
        let reason = sink.text("the recording was cut off before it was seen to complete");
        for part in new.chunks_mut(BATCH_ROWS) {
            let mut batches = BTreeMap::new();
            for submitted in part {
                submitted.is_written = true;
                let (source, launch, mut dispatch) = submitted.row(names, Status::Unfinished);
                dispatch.reason = Some(reason);
                batches.entry(source).or_insert_with(|| Dispatches::new(source)).push(launch, dispatch);
            }
            batches.values().for_each(|batch| sink.write(|writer| writer.in_flight(batch)));
        }
    }

    /// All of them as unfinished rows, for a dump.
    pub fn unfinished(&self, names: &Names) -> Vec<Dispatches> {
        let mut batches = BTreeMap::new();
        for (index, submitted) in self.launches.values().enumerate() {
            let (source, launch, dispatch) = submitted.row(names, Status::Unfinished);
            let batch = batches.entry((source, index / BATCH_ROWS)).or_insert_with(|| Dispatches::new(source));
            batch.push(launch, dispatch);
        }
        batches.into_values().collect()
    }

    /// The texts that later rows may have as their reasons.
    pub fn reasons(&self) -> impl Iterator<Item = TextId> {
        self.reasons.values().copied()
    }

    /// Records all that remain as unfinished.
    pub fn close(self, names: &Names, had_stopped: bool, context: &mut Context) {
        let mut remaining: Vec<_> = self.launches.into_values().collect();
        remaining.sort_unstable_by_key(|submitted| submitted.record.id);
        context.report.unfinished += remaining.len() as u64;
        let ended = if had_stopped { "the recording stopped" } else { "its process or queue ended" };
        let reason = format!("{ended} before it was seen to complete");
        for submitted in remaining {
            let (source, launch, mut dispatch) = submitted.row(names, Status::Unfinished);
            dispatch.reason = Some(context.sink.text(&reason));
            context.sink.dispatch(source, launch, dispatch, RawCounters::default());
        }
    }
}

fn reason(outcome: Outcome, detail: u32, names: &Names, sink: &Sink, cannot_count: Option<&String>) -> String {
    let other = names.kernels.get(&detail).map_or("another process".into(), |&kernel| sink.kernel_name(kernel));
    match outcome {
        Outcome::Measured => String::new(),
        Outcome::NotChosen => "not chosen for counting".into(),
        Outcome::NotSampled => "not in the sample of launches that was counted".into(),
        Outcome::BesideOtherProcess => {
            "a process outside rcap's control had a queue on the GPU, and may have added to these counts".into()
        }
        Outcome::NoCounters => {
            cannot_count.map_or("its GPU has no counter support".into(), |cause| format!("no counter support: {cause}"))
        }
        Outcome::RanOnce => {
            format!(
                "not run again for the other passes, because {}",
                ReplayBlocker::from_code(detail).map_or("of a fault", ReplayBlocker::cause)
            )
        }
        Outcome::Collective => "a collective kernel, which is never held back for counting".into(),
        Outcome::Released => format!("released after the hold time-out, while {other} had the GPU"),
        Outcome::Overlapped => format!("overlapped by {other}, which could not be held back"),
        Outcome::Preempted => "more waves were counted than it launched: it was probably preempted".into(),
        Outcome::ForeignWaves => {
            "more waves were counted than it launched: other work, such as a desktop's, ran beside it".into()
        }
        Outcome::OverlappedByProcess => "overlapped by another process's kernel, which could not be held back".into(),
    }
}
