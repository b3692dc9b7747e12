//! The first of two readings of the dispatches. It keeps only their times, and gives each a lane on its queue.
//!
//! It also writes the end of every slice. With all ends before all begins in the file, a kernel that starts as
//! another ends is read rightly whichever comes first, so the second reading can stream names and metrics unsorted.

use std::io;

use foldhash::HashMap;
use rcap_analyze_core::store::{GpuKey, ProcessKey};
use rcap_analyze_core::view::{Dispatch, Scan};
use rcap_format::{Interval, QueueId, Status};

use super::lanes::Lanes;
use super::outline::{Outline, TrackSection};
use super::tracks::TrackId;
use super::writer::TraceWriter;

/// Where and how one dispatch is drawn.
#[derive(Clone, Copy)]
pub(super) struct KernelSlice {
    pub lane: TrackId,
    pub group: TrackId,
    pub time: Interval,
    pub kind: SliceKind,
    pub next: Next,
}

/// What a group's counter tracks hold from the end of a counted kernel until the next one starts.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// Zero, since no kernel runs.
    Idle,
    /// No value, since kernels run that were not counted.
    Uncounted,
    /// Another counted kernel has taken over already.
    Counted,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SliceKind {
    /// It ran during `time`.
    Ran,
    /// It is its queue's oldest unfinished dispatch; `time` is from when it could start until the recording ends.
    ProbablyRunning,
    /// It was submitted at `time`, and no more is known.
    Submitted,
}

type Queue = (GpuKey, ProcessKey, Option<QueueId>);

struct Unassigned {
    time: Interval,
    position: u32,
    counted: bool,
}

#[derive(Default)]
struct QueueRows {
    ran: Vec<Unassigned>,
    /// With their dispatch ids, and whether they are unfinished rather than merely without times.
    submitted: Vec<(u64, bool, Unassigned)>,
}

#[derive(Default)]
pub(super) struct LaneAssignment {
    queues: HashMap<Queue, QueueRows>,
    count: u32,
}

impl LaneAssignment {
    pub fn add(&mut self, row: &Dispatch) {
        let waiting = |time| Unassigned { time, position: self.count, counted: row.counted };
        let queue = self.queues.entry((row.gpu, row.process, row.queue)).or_default();
        // The table's duration, which for another tool's merged passes is not the distance from start to end.
        let ran = row.time.zip(row.duration_ns).map(|(time, ns)| match time.duration_ns() {
            Some(length) if length as f64 == ns => time,
            _ => Interval::new(time.start_ns, time.start_ns.saturating_add(ns.round() as u64)),
        });
        let submitted = row.submit_ns.or(row.time.map(|time| time.start_ns)).map(|ns| Interval::new(ns, ns));
        let drawable = |time: &Interval| super::is_drawable(*time);
        match (ran.filter(drawable), submitted.filter(drawable)) {
            (Some(time), _) => queue.ran.push(waiting(time)),
            (None, Some(time)) => queue.submitted.push((row.id.0, row.status == Status::Unfinished, waiting(time))),
            (None, None) => {}
        }
        self.count += 1;
    }

    /// Declares the queues' tracks, and returns a slice for each dispatch that was added, if it has any time at all.
    pub fn assign(
        self,
        scan: &Scan,
        trace: &mut TraceWriter,
        outline: &mut Outline,
    ) -> io::Result<Vec<Option<KernelSlice>>> {
        let mut queues: Vec<(Queue, QueueRows)> = self.queues.into_iter().collect();
        queues.retain(|(_, rows)| !rows.ran.is_empty() || !rows.submitted.is_empty());
        queues.sort_by_key(|&((gpu, process, queue), _)| (scan[process].metadata.rank, gpu, process, queue));
        let ends = recording_ends(scan, &queues);
        let mut slices = vec![None; self.count as usize];

        let group_of = |&(gpu, process, _): &Queue| (gpu, scan[process].metadata.rank);
        for queues in queues.chunk_by_mut(|a, b| group_of(&a.0) == group_of(&b.0)) {
            let (gpu, first_process, _) = queues[0].0;
            let group = outline.group(trace, gpu, first_process)?;
            let shared = queues.iter().any(|((_, process, _), _)| *process != first_process);
            let (mut counted, mut uncounted) = (Vec::new(), Vec::new());
            for (position, ((_, process, queue), rows)) in queues.iter_mut().enumerate() {
                let mut name = queue.map_or("Kernels".to_owned(), |queue| format!("Queue {}", queue.0));
                if shared && let Some(pid) = scan[*process].metadata.pid {
                    name = format!("{name} of process {pid}");
                }
                let mut take = |lanes: &mut Lanes, row: &Unassigned, time: Interval, kind| -> io::Result<()> {
                    let lane = lanes.reserve(trace, time)?;
                    let slice = KernelSlice { lane, group, time, kind, next: Next::Idle };
                    slices[row.position as usize] = Some(slice);
                    if time.end_ns > time.start_ns { trace.end(lane, time.end_ns) } else { Ok(()) }
                };

                let QueueRows { mut ran, mut submitted } = std::mem::take(rows);
                ran.sort_by_key(|row| (row.time.start_ns, row.time.end_ns));
                let mut lanes = Lanes::new(name.clone(), TrackSection::Queues.position(group, 2 * position));
                ran.iter().try_for_each(|row| take(&mut lanes, row, row.time, SliceKind::Ran))?;
                counted.extend(ran.iter().filter(|row| row.counted).map(|row| (row.time.start_ns, row.position)));
                uncounted.extend(ran.iter().filter(|row| !row.counted).map(|row| row.time));

                submitted.sort_by_key(|(id, ..)| *id);
                let oldest = submitted.iter().position(|&(_, unfinished, _)| unfinished);
                if let Some((.., row)) = oldest.map(|oldest| submitted.remove(oldest)) {
                    let before = ran.iter().map(|other| other.time.end_ns);
                    let start_ns = before.fold(row.time.start_ns, u64::max);
                    let time = Interval::new(start_ns, ends[scan[gpu].run.index()].max(start_ns));
                    take(&mut lanes, &row, time, SliceKind::ProbablyRunning)?;
                }
                submitted.sort_by_key(|(.., row)| row.time.start_ns);
                let track_position = TrackSection::Queues.position(group, 2 * position + 1);
                let mut lanes = Lanes::new(format!("{name}: submitted, no times"), track_position);
                submitted.iter().try_for_each(|(.., row)| take(&mut lanes, row, row.time, SliceKind::Submitted))?;
            }
            mark_what_follows(counted, uncounted, &mut slices);
        }
        Ok(slices)
    }
}

/// `counted` has the start and the position of each counted kernel of one group.
fn mark_what_follows(mut counted: Vec<(u64, u32)>, mut uncounted: Vec<Interval>, slices: &mut [Option<KernelSlice>]) {
    if counted.is_empty() {
        return;
    }
    counted.sort_unstable();
    uncounted.sort_unstable_by_key(|time| time.start_ns);
    let (mut uncounted, mut uncounted_until) = (uncounted.into_iter().peekable(), 0);
    let mut last_to_end: Option<(u64, u32)> = None;
    // The end of time closes the gap after the last kernel.
    for (start_ns, position) in counted.into_iter().map(|(ns, at)| (ns, Some(at))).chain([(u64::MAX, None)]) {
        while let Some(time) = uncounted.next_if(|time| time.start_ns < start_ns) {
            uncounted_until = uncounted_until.max(time.end_ns);
        }
        let this = position.and_then(|at| Some((slices[at as usize]?.time.end_ns, at)));
        let mut mark = |(_, at): (u64, u32), next| slices[at as usize].iter_mut().for_each(|slice| slice.next = next);
        match (last_to_end, this) {
            (Some(running), Some(this)) if running.0 >= start_ns => mark(running.min(this), Next::Counted),
            (Some(ended), _) if uncounted_until > ended.0 => mark(ended, Next::Uncounted),
            _ => {}
        }
        last_to_end = last_to_end.max(this);
    }
}

/// The last moment of each run that is known.
fn recording_ends(scan: &Scan, queues: &[(Queue, QueueRows)]) -> Vec<u64> {
    let mut ends = vec![0; scan.runs().len()];
    for ((gpu, ..), rows) in queues {
        let end = &mut ends[scan[*gpu].run.index()];
        let all = rows.ran.iter().chain(rows.submitted.iter().map(|(.., row)| row));
        *end = all.map(|row| row.time.end_ns).fold(*end, u64::max);
    }
    for input in scan.inputs() {
        let metadata = input.capture().metadata();
        // With several runs of the program in one capture, the stated end is that of the last.
        let replayed = metadata.processes.values().any(|process| process.replay > 0);
        let stated = if replayed { None } else { metadata.end.as_ref().and_then(|end| end.end_ns) };
        let end = &mut ends[input.run().index()];
        *end = stated.map_or(0, |ns| input.on_axis(ns)).max(*end).min(i64::MAX as u64);
    }
    ends
}
