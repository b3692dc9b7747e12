//! RCCL's own kernels. They move no data here, but wait for every rank of their communicator.
//!
//! A kernel's arguments tell its rank and the number of ranks, but not which communicator it serves. So communicators of
//! one size share a meeting place, and every kernel is taken for a collective, though a send needs only one peer.

use super::{Call, StandIn};
use crate::host::Host;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const MAX_RANKS: usize = 32;

const COLLECTIVE: StandIn = StandIn { is_collective: true, ..StandIn::DEFAULT };

/// The number is how often loops are unrolled, which RCCL chooses by GPU.
pub const STAND_INS: &[StandIn] = &[
    StandIn { name: "ncclDevKernel_Generic_1", ..COLLECTIVE },
    StandIn { name: "ncclDevKernel_Generic_2", ..COLLECTIVE },
    StandIn { name: "ncclDevKernel_Generic_4", ..COLLECTIVE },
];

/// One rank's part in one collective.
pub struct Meeting {
    /// The high half counts the meetings that are over, and the low half has a bit for each rank that has come since.
    place: &'static AtomicU64,
    number: u64,
    was_asked: Cell<bool>,
}

impl Meeting {
    pub fn join(host: &Host, call: &Call) -> Meeting {
        // The first argument points to the communicator, which begins with these two.
        let [rank, ranks]: [u32; 2] = call.memory.read(call.wide(0));
        if rank >= ranks || ranks as usize > MAX_RANKS {
            fault!("a collective of rank {rank} among {ranks} is not modelled");
        }
        let (place, everyone) = (&host.meeting_places()[ranks as usize - 1], (1u64 << ranks) - 1);
        let before = place.update(SeqCst, SeqCst, |state| {
            let state = state | 1 << rank;
            if state & everyone == everyone { state - everyone + (1 << 32) } else { state }
        });
        Meeting { place, number: before >> 32, was_asked: Cell::new(false) }
    }

    /// Never at the first asking. The kernel would end at its modelled time, which may be before a peer's start.
    pub fn is_over(&self) -> bool {
        self.was_asked.replace(true) && self.place.load(SeqCst) >> 32 != self.number
    }
}
