//! The kernel of `capture/kernels/restore.cl`, which kernel replay puts memory back with.

use super::{Call, StandIn};

const PAGE: u64 = 4096;
const WORD: u64 = 16;

pub const STAND_INS: &[StandIn] = &[StandIn { name: "rcap_restore", on_end: restore, ..StandIn::DEFAULT }];

fn restore(call: &Call) {
    let (live, saved, marks) = (call.wide(0), call.wide(8), call.wide(16));
    let bytes = u64::from(call.narrow(24)).min(call.work_items()) * WORD;
    for offset in (0..bytes).step_by(PAGE as usize) {
        let len = (bytes - offset).min(PAGE);
        let words = |start| call.memory.slice::<u64>(start + offset, len as usize / 8);
        if words(live) != words(saved) {
            call.memory.copy(live + offset, saved + offset, len);
            call.memory.write(marks + offset / PAGE * 4, 1u32);
        }
    }
}
