//! The kernels of `tests/programs/demo.hip`. Each has another bottleneck; none computes anything here.

use super::{Cost, StandIn};

pub const STAND_INS: &[StandIn] = &[
    StandIn {
        name: "stream_triad",
        cost: |_| Cost { loads: 2.0, l1_hits: 0.0, l2_hits: 0.01, ..Cost::LIGHT },
        ..StandIn::DEFAULT
    },
    StandIn {
        name: "polynomial",
        cost: |call| Cost { fmas: call.narrow(12).into(), l1_hits: 0.0, ..Cost::LIGHT },
        ..StandIn::DEFAULT
    },
    StandIn {
        name: "column_sums",
        cost: |_| Cost { fmas: 32.0, lds_accesses: 33.0, lds_ways: 16.0, l1_hits: 0.0, ..Cost::LIGHT },
        ..StandIn::DEFAULT
    },
    StandIn {
        name: "final_sum",
        cost: |call| {
            let each = f64::from(call.narrow(16)) / call.work_items() as f64;
            Cost { fmas: each, integer_ops: 2.0 * each, loads: each, l1_hits: 0.0, l2_hits: 0.6, ..Cost::LIGHT }
        },
        ..StandIn::DEFAULT
    },
];
