//! Counters that read zero although they cannot have.

use crate::sink::{RawCounters, Sink};
use crate::stream::Buffer;

/// These rise whenever a kernel runs.
const NEVER_ZERO: [&str; 3] = ["GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES"];

/// Warns if a kernel that ran has counted nothing.
pub fn check_for_zeros(buffer: &Buffer, read: RawCounters, sink: &mut Sink) {
    let is_dead = |words: &[u32]| words.iter().all(|&word| read.buffer[word as usize] == 0);
    let mut counters = buffer.planned.iter().zip(read.word_indices);
    if counters.any(|(counter, words)| NEVER_ZERO.contains(&counter.name.as_str()) && is_dead(words)) {
        warn(buffer, "on a kernel that ran", sink);
    }
}

pub fn warn(buffer: &Buffer, when: &str, sink: &mut Sink) {
    let Some(agent) = sink.agent(buffer.agent) else { return };
    let level = agent.attributes.get("power_level").map_or("unknown", String::as_str);
    let gpu = agent.gpu.unwrap_or_default();
    sink.warn(format!(
        "GPU {gpu}'s counters read zero {when} (power level `{level}`); `rcap doctor` looks for the cause"
    ));
}
