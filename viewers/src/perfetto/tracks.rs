//! The kinds of track, and their descriptors.

use perfetto_protos::counter_descriptor::CounterDescriptor;
use perfetto_protos::process_descriptor::ProcessDescriptor;
use perfetto_protos::thread_descriptor::ThreadDescriptor;
use perfetto_protos::track_descriptor::TrackDescriptor;
use perfetto_protos::track_descriptor::track_descriptor::ChildTracksOrdering;
use protobuf::Message;

// Fields that are newer than the schema in perfetto_protos.
const SIBLING_MERGE_BEHAVIOR: u32 = 15;
const MERGE_BY_KEY: u64 = 3;
const SIBLING_MERGE_KEY: u32 = 16;
const Y_AXIS_SHARE_KEY: u32 = 7;

/// A track that has been declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TrackId(pub u32);

/// Where a track goes: under `parent`, after the siblings of lower `rank`.
#[derive(Clone, Copy)]
pub(super) struct TrackPosition {
    pub parent: TrackId,
    pub rank: i32,
}

/// A heading that keeps its children in order.
pub(super) fn group(name: &str, track_position: Option<TrackPosition>) -> TrackDescriptor {
    let mut track = named(name, track_position);
    track.set_child_ordering(ChildTracksOrdering::EXPLICIT);
    track
}

/// A lane of slices. Perfetto draws the lanes that share a position as one track.
pub(super) fn lane(name: &str, track_position: TrackPosition) -> TrackDescriptor {
    let mut track = named(name, Some(track_position));
    track.mut_unknown_fields().add_varint(SIBLING_MERGE_BEHAVIOR, MERGE_BY_KEY);
    track.mut_unknown_fields().add_length_delimited(SIBLING_MERGE_KEY, track_position.rank.to_string().into_bytes());
    track
}

/// A counter. Siblings with the same `scale` share their vertical axis.
pub(super) fn counter(name: &str, track_position: TrackPosition, unit: &str, scale: &str) -> TrackDescriptor {
    let mut counter = CounterDescriptor::new();
    counter.unit_name = Some(unit.to_owned()).filter(|unit| !unit.is_empty());
    counter.mut_unknown_fields().add_length_delimited(Y_AXIS_SHARE_KEY, scale.into());
    TrackDescriptor { counter: Some(counter).into(), ..named(name, Some(track_position)) }
}

pub(super) fn process(pid: i32, name: String) -> TrackDescriptor {
    let process = ProcessDescriptor { pid: Some(pid), process_name: Some(name), ..ProcessDescriptor::new() };
    TrackDescriptor { process: Some(process).into(), ..TrackDescriptor::new() }
}

pub(super) fn thread(pid: i32, tid: i32) -> TrackDescriptor {
    // Without a name, the UI's list of arrows says NULL.
    let thread_name = Some("Thread".into());
    let thread = ThreadDescriptor { pid: Some(pid), tid: Some(tid), thread_name, ..ThreadDescriptor::new() };
    TrackDescriptor { thread: Some(thread).into(), ..TrackDescriptor::new() }
}

fn named(name: &str, track_position: Option<TrackPosition>) -> TrackDescriptor {
    let mut track = TrackDescriptor::new();
    track.set_name(name.to_owned());
    track.parent_uuid = track_position.map(|track_position| track_position.parent.0.into());
    track.sibling_order_rank = track_position.map(|track_position| track_position.rank);
    track
}
