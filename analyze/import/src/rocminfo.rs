//! The output of `rocminfo`, which rocprof saves as `*.sysinfo.txt`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::Error;
use crate::agents::{Listed, number_gpus};
use crate::source::Source;

const PROPERTIES: [(&str, &str); 8] = [
    ("Node", "node_id"),
    ("Chip ID", "device_id"),
    ("Compute Unit", "cu_per_gpu"),
    ("SIMDs per CU", "simd_per_cu"),
    ("Shader Arrs. per Eng.", "simd_arrays_per_engine"),
    ("Wavefront Size", "wave_size"),
    ("Max Waves Per CU", "max_waves_per_cu"),
    ("Max Clock Freq. (MHz)", "max_sclk"),
];

pub fn recognises(start: &[u8]) -> bool {
    ["HSA Agents", "Device Type:"].iter().all(|words| memchr::memmem::find(start, words.as_bytes()).is_some())
}

/// `Shader Engines` is not taken: older releases count arrays under that name.
pub fn read(path: &Path) -> Result<Vec<Listed>, Error> {
    let text = String::from_utf8_lossy(&Source::open(path)?.start).into_owned();
    let agent = |section: &str| {
        // In reverse, so that the agent's own `Name` replaces those of its instruction sets.
        let lines = section.lines().rev().filter_map(|line| line.split_once(':'));
        let fields: BTreeMap<&str, &str> = lines.fold(BTreeMap::new(), |mut fields, (name, value)| {
            fields.insert(name.trim(), value.trim());
            fields
        });
        let text = |name| fields.get(name).copied().unwrap_or_default();
        let number = |(theirs, ours): (_, &str)| Some((ours.to_owned(), text(theirs).split('(').next()?.parse().ok()?));
        let numbers = PROPERTIES.into_iter().filter_map(number);
        Listed::new(text("Device Type") == "GPU", text("Name"), text("Marketing Name"), numbers)
    };
    Ok(number_gpus(text.split("\nAgent ").skip(1).take(crate::limits::AGENTS).map(agent).collect()))
}
