//! Perfetto silently pairs each end with the latest begin on its track, so slices that overlap without nesting would
//! swap their ends. These types give such slices lanes of their own and leave all times as they are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use rcap_format::Interval;

use super::event::Fields;
use super::tracks::{self, TrackId, TrackPosition};
use super::writer::TraceWriter;

/// A track on which no slice lies inside another: a kernel that runs during another is not its child.
pub(super) struct Lanes {
    name: String,
    track_position: TrackPosition,
    busy_until: BinaryHeap<Reverse<(u64, TrackId)>>,
    free: BinaryHeap<Reverse<TrackId>>,
}

impl Lanes {
    pub fn new(name: String, track_position: TrackPosition) -> Self {
        Self { name, track_position, busy_until: BinaryHeap::new(), free: BinaryHeap::new() }
    }

    /// Reserves the first lane that is free during `time`. Calls must come in order of the start.
    pub fn reserve(&mut self, trace: &mut TraceWriter, time: Interval) -> io::Result<TrackId> {
        while let Some(&Reverse((_, lane))) = self.busy_until.peek().filter(|next| next.0.0 <= time.start_ns) {
            self.busy_until.pop();
            self.free.push(Reverse(lane));
        }
        let lane = match self.free.pop() {
            Some(Reverse(lane)) => lane,
            None => trace.track(tracks::lane(&self.name, self.track_position))?,
        };
        self.busy_until.push(Reverse((time.end_ns, lane)));
        Ok(lane)
    }

    /// Writes a slice on the lane that [`reserve`](Self::reserve) gives.
    pub fn slice(&mut self, trace: &mut TraceWriter, time: Interval, fields: &Fields) -> io::Result<()> {
        let lane = self.reserve(trace, time)?;
        trace.begin(lane, time.start_ns, fields)?;
        trace.end(lane, time.end_ns)
    }
}

/// A thread's track, on which slices nest. Those that cross the end of an open slice go to a track beneath it.
pub(super) struct Stack {
    pub track: TrackId,
    open_ends: Vec<u64>,
    crossing: Lanes,
}

impl Stack {
    /// Perfetto drops slices that lie deeper than 255.
    const MAX_DEPTH: usize = 200;

    pub fn new(track: TrackId) -> Self {
        let crossing = Lanes::new("Overlapping ranges".into(), TrackPosition { parent: track, rank: 0 });
        Self { track, open_ends: Vec::new(), crossing }
    }

    /// Slices must come in order of their start, the longer first.
    pub fn slice(&mut self, trace: &mut TraceWriter, time: Interval, fields: &Fields) -> io::Result<()> {
        self.close_until(trace, time.start_ns)?;
        if self.open_ends.len() >= Self::MAX_DEPTH || self.open_ends.last().is_some_and(|&end| end < time.end_ns) {
            return self.crossing.slice(trace, time, fields);
        }
        self.open_ends.push(time.end_ns);
        trace.begin(self.track, time.start_ns, fields)
    }

    pub fn close_until(&mut self, trace: &mut TraceWriter, time_ns: u64) -> io::Result<()> {
        while let Some(end) = self.open_ends.pop_if(|end| *end <= time_ns) {
            trace.end(self.track, end)?;
        }
        Ok(())
    }
}
