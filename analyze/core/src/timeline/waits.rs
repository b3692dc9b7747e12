//! What blocking waits cost beyond their own idle time: without them the host would be ahead, and its next work hidden.

use std::collections::VecDeque;

use rcap_format::{CallClass, Interval};

use super::calls::Call;
use super::cut::Part;
use super::losses::SLOW_NS;
use super::phases::Phases;
use crate::store::ProcessKey;

/// Older waits than these hide nothing.
const MOST_WAITS: usize = 1024;

/// A call that blocked while the GPU was busy.
struct Wait {
    process: ProcessKey,
    call: Call,
    /// How far ahead the host would still be without it.
    head_start_ns: u64,
    /// Whether it is among the calls of its site's loss already.
    is_counted: bool,
}

/// Goes through the gaps of one GPU, in order.
#[derive(Default)]
pub(super) struct Waits {
    /// Those that have some head start left, the latest last.
    waits: VecDeque<Wait>,
    /// The end of the last gap for which the host was late.
    host_late_until_ns: u64,
}

impl Waits {
    /// `parts` are those of a gap that the work of `launcher` ends. `host_ns` of it went on the host's own work.
    #[inline]
    pub fn gap(&mut self, phases: &mut Phases, parts: &[Part], process: ProcessKey, launcher: &Call, host_ns: u64) {
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return };
        let gap = Interval::new(first.time.start_ns, last.time.end_ns);
        first.call.inspect(|call| self.note(process, call, gap.start_ns));
        if launcher.time.end_ns > gap.start_ns {
            self.host_late_until_ns = gap.end_ns;
        }
        // The latest wait comes first, since it would take away whatever head start the earlier ones left.
        let mut rest_ns = host_ns;
        while rest_ns > 0
            && let Some(wait) = self.waits.back_mut()
        {
            let Some(losses) = phases.losses_after(wait.call.time) else { return self.waits.clear() };
            let hidden_ns = rest_ns.min(wait.head_start_ns);
            let is_new = !std::mem::replace(&mut wait.is_counted, true);
            losses.add_hidden(hidden_ns, wait.process, &wait.call, is_new);
            (rest_ns, wait.head_start_ns) = (rest_ns - hidden_ns, wait.head_start_ns - hidden_ns);
            self.waits.pop_back_if(|wait| wait.head_start_ns == 0);
        }
    }

    /// Looks whether the host was blocked in `call` when the GPU ran out of work.
    fn note(&mut self, process: ProcessKey, call: &Call, dry_ns: u64) {
        let blocked_ns = dry_ns.saturating_sub(call.time.start_ns.max(self.host_late_until_ns));
        let can_block = match call.class {
            // Few traces say of an asynchronous copy whether its memory is pageable.
            CallClass::Copy => !call.is_async || call.is_pageable || blocked_ns >= SLOW_NS,
            class => class == CallClass::Wait,
        };
        if !can_block || blocked_ns == 0 || call.time.end_ns <= dry_ns {
            return;
        }
        match self.waits.back_mut() {
            // A copy waits for earlier work, and then for itself.
            Some(wait) if (wait.call.thread, wait.call.time) == (call.thread, call.time) => {
                wait.head_start_ns = wait.head_start_ns.saturating_add(blocked_ns);
            }
            _ => {
                if self.waits.len() == MOST_WAITS {
                    self.waits.pop_front();
                }
                let is_counted = call.class == CallClass::Wait;
                self.waits.push_back(Wait { process, call: *call, head_start_ns: blocked_ns, is_counted });
            }
        }
    }
}
