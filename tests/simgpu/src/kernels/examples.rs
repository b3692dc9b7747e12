//! The kernels of `tests/programs/common`, which say there what their arguments mean.

use super::{Call, Cost, StandIn};
use std::sync::atomic::Ordering::SeqCst;

const MEETING: StandIn = StandIn {
    on_start: |call| _ = call.memory.atomic_u32(call.wide(0)).fetch_add(1, SeqCst),
    until: Some(|call| call.memory.atomic_u32(call.wide(0)).load(SeqCst) >= call.narrow(8)),
    ..StandIn::DEFAULT
};

pub const STAND_INS: &[StandIn] = &[
    StandIn { name: "spin_for", cost: |call| Cost::lasting(call.wide(0)), ..StandIn::DEFAULT },
    StandIn {
        name: "wait_for_flag",
        until: Some(|call| call.memory.atomic_u32(call.wide(0)).load(SeqCst) != 0),
        ..StandIn::DEFAULT
    },
    StandIn { name: "rendezvous", ..MEETING },
    StandIn { name: "ncclDevKernel_Generic", ..MEETING },
    StandIn {
        name: "saxpy",
        cost: |_| Cost { loads: 2.0, l1_hits: 0.0, ..Cost::LIGHT },
        on_end: saxpy,
        ..StandIn::DEFAULT
    },
    StandIn {
        name: "increment",
        on_end: |call| elements(call, call.narrow(8)).for_each(|offset| add(call, call.wide(0) + offset, 1)),
        ..StandIn::DEFAULT
    },
    StandIn {
        name: "bump_module_total",
        on_end: |call| add(call, call.variable("module_total"), call.narrow(0)),
        ..StandIn::DEFAULT
    },
    StandIn { name: "follow_chain", on_end: follow_chain, ..StandIn::DEFAULT },
    StandIn {
        name: "matrix_multiply",
        cost: |_| Cost {
            matrix_flops: 8192.0,
            loads: 16.0,
            l1_hits: 0.6,
            l2_hits: 0.8,
            lds_accesses: 32.0,
            ..Cost::LIGHT
        },
        ..StandIn::DEFAULT
    },
];

/// The byte offsets of the four-byte elements that the grid covers.
fn elements(call: &Call, count: u32) -> impl Iterator<Item = u64> {
    (0..call.work_items().min(count.into())).map(|index| index * 4)
}

fn add(call: &Call, address: u64, amount: u32) {
    call.memory.write(address, call.memory.read::<u32>(address).wrapping_add(amount));
}

fn saxpy(call: &Call) {
    let (y, x, factor) = (call.wide(0), call.wide(8), f32::from_bits(call.narrow(16)));
    for offset in elements(call, call.narrow(20)) {
        let sum = factor.mul_add(call.memory.read(x + offset), call.memory.read(y + offset));
        call.memory.write(y + offset, sum);
    }
}

fn follow_chain(call: &Call) {
    let mut link = call.wide(0);
    while link != 0 {
        add(call, link + 8, 1);
        link = call.memory.read(link);
    }
}
