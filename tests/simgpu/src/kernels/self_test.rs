//! The kernel of `rcap doctor`, from `capture/kernels/self_test.cl`.

use super::{Call, Cost, StandIn};
use crate::clock::GPU_CLOCK_KHZ;

pub const STAND_INS: &[StandIn] = &[StandIn {
    name: "rcap_self_test",
    cost: |call| Cost::lasting(call.wide(8) * 1_000_000 / u64::from(GPU_CLOCK_KHZ)),
    on_end: answer,
    ..StandIn::DEFAULT
}];

fn answer(call: &Call) {
    (0..call.work_items()).for_each(|item| call.memory.write(call.wide(0) + item * 4, (item * item + 1) as u32));
}
