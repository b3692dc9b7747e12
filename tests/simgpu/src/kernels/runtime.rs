//! The kernels with which HIP and ROCr copy and fill memory.

use super::{Call, Cost, StandIn};
use crate::device::Pitched;

pub const STAND_INS: &[StandIn] = &[
    StandIn { name: "__amd_rocclr_copyBufferRect", ..BOX_COPY },
    StandIn { name: "__amd_rocclr_copyBufferRectAligned", ..BOX_COPY },
    StandIn { name: "__amd_rocclr_copyBufferAligned", on_end: unmodelled, ..StandIn::DEFAULT },
    StandIn {
        name: "__amd_rocclr_copyBuffer",
        cost: |call| moving(call, call.wide(16), call.wide(16)),
        on_end: |call| call.memory.copy(call.wide(8), call.wide(0), call.wide(16)),
        ..StandIn::DEFAULT
    },
    StandIn { name: "__amd_rocclr_fillBufferAligned2D", on_end: unmodelled, ..StandIn::DEFAULT },
    StandIn {
        name: "__amd_rocclr_fillBufferAligned",
        cost: |call| moving(call, 0, call.wide(24) - call.wide(0)),
        on_end: |call| {
            let pattern = call.memory.slice(call.wide(8), (call.narrow(16) * call.narrow(20)) as usize);
            call.memory.fill(call.wide(0), pattern, call.wide(24) - call.wide(0));
        },
        ..StandIn::DEFAULT
    },
];

/// After the two pointers come three vectors of four: each side's row pitch, slice pitch and start, then the extents
/// and the size of the elements in which all of these count.
const BOX_COPY: StandIn = StandIn {
    cost: |call| {
        let bytes = box_extents(call).iter().product();
        moving(call, bytes, bytes)
    },
    on_end: |call| {
        let [from, to] = [(0, 32), (8, 64)].map(|(pointer, layout)| {
            let [row_bytes, slice_bytes, offset] = [0, 8, 16].map(|field| call.wide(layout + field) * call.wide(120));
            Pitched { start: call.wide(pointer) + offset, row_bytes, slice_bytes }
        });
        call.memory.copy_box(to, from, box_extents(call));
    },
    ..StandIn::DEFAULT
};

fn box_extents(call: &Call) -> [u64; 3] {
    [call.wide(96) * call.wide(120), call.wide(104), call.wide(112)]
}

pub const NAMELESS: StandIn = StandIn {
    cost: |call| moving(call, Blit::of(call).bytes, Blit::of(call).bytes),
    on_end: |call| match Blit::of(call) {
        Blit { to, from: Some(from), bytes } => call.memory.copy(to, from, bytes),
        Blit { to, from: None, bytes } => call.memory.fill(to, &call.narrow(24).to_le_bytes(), bytes),
    },
    ..StandIn::DEFAULT
};

fn unmodelled(call: &Call) {
    fault!("HIP's kernel {} is not modelled", call.code.name.as_deref().unwrap_or_default());
}

fn moving(call: &Call, read_bytes: u64, written_bytes: u64) -> Cost {
    let each = |bytes| bytes as f64 / 4.0 / call.work_items() as f64;
    Cost { fmas: 0.0, loads: each(read_bytes), stores: each(written_bytes), l1_hits: 0.0, l2_hits: 0.0, ..Cost::LIGHT }
}

/// The arguments of one of ROCr's three hand-assembled kernels.
pub struct Blit {
    pub to: u64,
    pub from: Option<u64>,
    pub bytes: u64,
}

impl Blit {
    /// The last argument repeats the grid size, and its place tells the kernels apart.
    pub fn of(call: &Call) -> Blit {
        let ends_at = |offset| call.narrow(offset) == call.packet.grid[0];
        let (first, second) = (call.wide(0), call.wide(8));
        if ends_at(28) {
            Blit { to: first, from: None, bytes: call.wide(16) - first }
        } else if ends_at(48) && call.wide(32).wrapping_sub(first) == call.wide(40).wrapping_sub(second) {
            Blit { to: second, from: Some(first), bytes: call.wide(32) - first }
        } else if ends_at(80) {
            Blit { to: second, from: Some(first), bytes: call.wide(64) - first }
        } else {
            fault!("the code at {:#x} is no loaded kernel", call.packet.kernel_object)
        }
    }
}
