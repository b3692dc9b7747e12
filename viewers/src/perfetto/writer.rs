//! Writes tracks, interned strings and events.

use std::io::{self, Write};

use foldhash::HashMap;
use perfetto_protos::debug_annotation::DebugAnnotationName;
use perfetto_protos::interned_data::InternedData;
use perfetto_protos::profile_common::InternedString;
use perfetto_protos::trace_packet::TracePacket;
use perfetto_protos::trace_packet::trace_packet::SequenceFlags;
use perfetto_protos::track_descriptor::TrackDescriptor;
use perfetto_protos::track_event::{EventCategory, EventName};

use super::event::{self, Fields, Interned, Phase, SEQUENCE};
use super::stream::Stream;
use super::tracks::TrackId;

/// Perfetto keeps a table of strings for each use.
#[derive(Clone, Copy)]
enum Strings {
    Categories,
    Names,
    Keys,
    Texts,
}

pub(super) struct TraceWriter<'a> {
    stream: Stream<&'a mut dyn Write>,
    strings: [HashMap<String, Interned>; 4],
    scratch: Fields,
    pub tracks: u32,
    pub slices: u64,
    pub counter_values: u64,
}

impl<'a> TraceWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Self> {
        let mut stream = Stream::new(out);
        stream.packet(packet(SequenceFlags::SEQ_INCREMENTAL_STATE_CLEARED))?;
        let (strings, scratch) = Default::default();
        Ok(Self { stream, strings, scratch, tracks: 0, slices: 0, counter_values: 0 })
    }

    pub fn track(&mut self, mut descriptor: TrackDescriptor) -> io::Result<TrackId> {
        self.tracks += 1;
        descriptor.set_uuid(self.tracks.into());
        let mut packet = packet(SequenceFlags::SEQ_UNSPECIFIED);
        packet.set_track_descriptor(descriptor);
        self.stream.packet(packet)?;
        Ok(TrackId(self.tracks))
    }

    /// The first fields of a slice.
    pub fn title(&mut self, category: &str, name: &str) -> io::Result<Fields> {
        let mut fields = Fields::default();
        fields.title(self.intern(Strings::Categories, category)?, self.intern(Strings::Names, name)?);
        Ok(fields)
    }

    /// The name of an argument.
    pub fn key(&mut self, name: &str) -> io::Result<Interned> {
        self.intern(Strings::Keys, name)
    }

    /// The value of an argument.
    pub fn text(&mut self, text: &str) -> io::Result<Interned> {
        self.intern(Strings::Texts, text)
    }

    /// At equal times the order in the file decides, so end a slice before beginning the one that follows it.
    pub fn begin(&mut self, track: TrackId, time_ns: u64, fields: &Fields) -> io::Result<()> {
        self.slices += 1;
        self.stream.buffer().map(|out| event::put_packet(out, Phase::Begin, track, time_ns, fields))
    }

    pub fn end(&mut self, track: TrackId, time_ns: u64) -> io::Result<()> {
        self.stream.buffer().map(|out| event::put_packet(out, Phase::End, track, time_ns, &Fields::default()))
    }

    pub fn instant(&mut self, track: TrackId, time_ns: u64, fields: &Fields) -> io::Result<()> {
        self.slices += 1;
        self.stream.buffer().map(|out| event::put_packet(out, Phase::Instant, track, time_ns, fields))
    }

    /// Gives a counter a value, which holds until its next.
    pub fn counter(&mut self, track: TrackId, time_ns: u64, value: f64) -> io::Result<()> {
        self.counter_values += 1;
        let fields = self.scratch.clear().counter_value(value);
        self.stream.buffer().map(|out| event::put_packet(out, Phase::Counter, track, time_ns, fields))
    }

    pub fn finish(self) -> io::Result<()> {
        self.stream.finish()
    }

    fn intern(&mut self, table: Strings, text: &str) -> io::Result<Interned> {
        let known = &mut self.strings[table as usize];
        if let Some(&id) = known.get(text) {
            return Ok(id);
        }
        let id = Interned(known.len() as u64 + 1);
        known.insert(text.to_owned(), id);

        let (iid, name, mut data) = (Some(id.0), Some(text.to_owned()), InternedData::new());
        match table {
            Strings::Categories => data.event_categories.push(EventCategory { iid, name, ..Default::default() }),
            Strings::Names => data.event_names.push(EventName { iid, name, ..Default::default() }),
            Strings::Keys => data.debug_annotation_names.push(DebugAnnotationName { iid, name, ..Default::default() }),
            Strings::Texts => {
                let value = InternedString { iid, str: name.map(String::into_bytes), ..Default::default() };
                data.debug_annotation_string_values.push(value);
            }
        }
        let interned_data = Some(data).into();
        self.stream.packet(TracePacket { interned_data, ..packet(SequenceFlags::SEQ_NEEDS_INCREMENTAL_STATE) })?;
        Ok(id)
    }
}

fn packet(flags: SequenceFlags) -> TracePacket {
    let mut packet = TracePacket::new();
    packet.set_trusted_packet_sequence_id(SEQUENCE);
    packet.set_sequence_flags(flags as u32);
    packet
}
