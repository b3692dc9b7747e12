//! Allocations, as every format of rocprofv3 has them.

use foldhash::HashMap;
use rcap_format::Allocation;

use crate::agents::AgentNumber;

#[derive(Clone, Copy)]
pub struct Allocated {
    pub call: Allocation,
    pub owner: Option<AgentNumber>,
}

/// Whether an operation, such as `MEMORY_ALLOCATION_VMEM_FREE`, gives memory back.
pub fn frees(operation: &str) -> bool {
    ["FREE", "RECLAIM"].iter().any(|word| operation.to_ascii_uppercase().ends_with(word))
}

pub fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.to_ascii_lowercase().strip_prefix("0x")?, 16).ok()
}

/// The files give a free no size and no real owner. Both are those of the last allocation at its address.
pub fn match_frees(calls: &mut [Allocated]) {
    // Memory exists once its allocation returns, and can be given out again as soon as its free begins.
    calls.sort_by_key(|Allocated { call, .. }| if call.frees { call.time.start_ns } else { call.time.end_ns });
    let mut live = HashMap::default();
    for Allocated { call, owner } in calls {
        if call.frees {
            (call.bytes, *owner) = call.address.and_then(|address| live.remove(&address)).unwrap_or_default();
        } else {
            live.extend(call.address.map(|address| (address, (call.bytes, *owner))));
        }
    }
}
