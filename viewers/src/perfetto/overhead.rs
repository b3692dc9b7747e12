//! The time that counting took: a track in each GPU's group, so that nobody takes those gaps for the program's.

use std::io;

use rcap_analyze_core::records;
use rcap_analyze_core::view::Scan;

use super::lanes::Lanes;
use super::outline::{Outline, TrackSection};
use super::writer::TraceWriter;

pub(super) fn write(scan: &Scan, trace: &mut TraceWriter, outline: &mut Outline) -> io::Result<()> {
    let mut stretches = Vec::new();
    for stretch in records::overhead::rows(scan).filter(|stretch| super::is_drawable(stretch.time)) {
        stretches.push((outline.group(trace, stretch.gpu, stretch.process)?, stretch.time));
    }
    stretches.sort_by_key(|&(group, time)| (group, time.start_ns));
    for stretches in stretches.chunk_by(|a, b| a.0 == b.0) {
        let mut lanes = Lanes::new("Profiler overhead".into(), TrackSection::Overhead.position(stretches[0].0, 0));
        for &(_, time) in stretches {
            let fields = trace.title("overhead", "counting")?;
            lanes.slice(trace, time, &fields)?;
        }
    }
    Ok(())
}
