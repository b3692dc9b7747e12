//! Memory copies: a track for each direction, in the group of the GPU that takes part.

use std::io;

use rcap_analyze_core::records::{self, MemoryCopy};
use rcap_analyze_core::store::GpuKey;
use rcap_analyze_core::view::Scan;
use rcap_format::{CopyDirection, Status};

use super::host::Host;
use super::lanes::Lanes;
use super::outline::{Outline, TrackSection};
use super::writer::TraceWriter;

pub(super) fn write(scan: &Scan, trace: &mut TraceWriter, outline: &mut Outline, host: &mut Host) -> io::Result<()> {
    let mut copies = Vec::new();
    for copy in records::copies::rows(scan).filter(|copy| super::is_drawable(copy.time)) {
        let group = match copy.from.or(copy.to) {
            Some(gpu) => outline.group(trace, gpu, copy.process)?,
            None => outline.process(trace, copy.process)?.0,
        };
        copies.push(((group, copy.direction as usize), copy));
    }
    copies.sort_by_key(|(track, copy)| (*track, copy.time.start_ns));

    for copies in copies.chunk_by(|a, b| a.0 == b.0) {
        let ((group, direction), first) = copies[0];
        let mut lanes = Lanes::new(
            if first.direction == CopyDirection::Fill {
                "Fills".to_owned()
            } else {
                format!("Copies{}", route(&first))
            },
            TrackSection::Copies.position(group, direction),
        );
        for (_, copy) in copies {
            let noun = if copy.direction == CopyDirection::Fill { "fill" } else { "copy" };
            let mut fields = match copy.status {
                Status::Ok => trace.title("copy", &format!("{noun}{}", route(copy)))?,
                status => trace.title("copy", &format!("{}: {noun}{}", status.name(), route(copy)))?,
            };
            let number = |gpu: Option<_>| gpu.and_then(|gpu: GpuKey| scan[gpu].agent.gpu).map(u64::from);
            for (key, value) in [("bytes", copy.bytes), ("from_gpu", number(copy.from)), ("to_gpu", number(copy.to))] {
                if let Some(value) = value {
                    fields.integer(trace.key(key)?, value);
                }
            }
            if let (Some(bytes), Some(ns @ 1..)) = (copy.bytes, copy.time.duration_ns()) {
                fields.real(trace.key("gbps")?, bytes as f64 / ns as f64);
            }
            if let Some(range) = copy.range {
                fields.text(trace.key("range")?, trace.text(&scan.range_path(range))?);
            }
            let MemoryCopy { process, thread, correlation, .. } = *copy;
            let origin = host.origin(process, thread, None, correlation);
            if let Some(source) = host.source(scan, trace, &origin, copy.node_stack)? {
                fields.append(source);
            }
            if let Some(flow) = host.arrow(trace, outline, &origin, copy.time.start_ns)? {
                fields.arrow_to(flow);
            }
            lanes.slice(trace, copy.time, &fields)?;
        }
    }
    Ok(())
}

fn route(copy: &MemoryCopy) -> &'static str {
    match copy.direction {
        CopyDirection::HostToDevice => " host to device",
        CopyDirection::DeviceToHost => " device to host",
        CopyDirection::DeviceToDevice => " device to device",
        CopyDirection::HostToHost => " host to host",
        _ => "",
    }
}
