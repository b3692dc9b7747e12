//! One dispatch on its way through the GPU: the packets that stand for it, and how far they have got.
//!
//! Each has one signal of ours. Every barrier before the kernel takes 1 off it, and so does the kernel itself, which
//! also leaves its timestamps there.

use hsa_sys::abi::SignalHandle;
use hsa_sys::{CounterSet, Packet, Signal};
use rcap_protocol::record::Outcome;

use crate::kernels::Kernel;

/// The most packets that one dispatch turns into.
pub const MAX_PACKETS: u64 = 8;

const NONE: SignalHandle = SignalHandle::NONE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// Nothing is counted on its GPU, so it only has to be timed.
    Timed,
    /// Runs beside others of its kind whenever no count is under way.
    Shared,
    /// Never held back. We only need to know when it starts.
    Free,
    /// Has the GPU to itself, and is counted with the set at this index, if there is one.
    Counted(u16),
}

/// What was decided about a dispatch when it was submitted.
#[derive(Clone, Copy)]
pub struct Ticket {
    /// Absent if it is not recorded.
    pub id: Option<std::num::NonZeroU64>,
    pub kernel: &'static Kernel,
    pub treatment: Treatment,
    pub outcome: Outcome,
    /// One bit for each further pass that kernel replay is to run it for.
    pub repeats: u64,
    /// Whether it is repeated or saved, so that its queue must stand still after it.
    pub holds_queue: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Behind earlier work.
    Queued,
    /// The GPU has reached its gate.
    Waiting,
    /// Nothing of ours holds it back any more.
    Running,
    Finished,
}

pub struct Flight {
    pub ticket: Ticket,
    pub signal: Signal,
    /// The completion signal that the program gave the kernel.
    pub program_signal: SignalHandle,
    /// Whether the worker completes `program_signal`, rather than a barrier packet.
    pub host_completes: bool,
    /// The stage at which it was last seen, and since when.
    pub seen: (Stage, u64),
}

/// The signals that hold dispatches back while a GPU counts.
pub struct Gates<'a> {
    /// The GPU's gate for shared dispatches, open at 0.
    pub shared: SignalHandle,
    /// The queue's gate for counted dispatches. The one that passes takes it from 0 to -1, which closes it again.
    pub turn: SignalHandle,
    /// Falls to 0 when the queue's counted dispatch has been read out.
    pub done: SignalHandle,
    pub set: Option<&'a CounterSet>,
}

impl Flight {
    /// Appends the packets that take the place of `kernel`.
    ///
    /// A barrier can complete the program's signal only in a queue that runs one kernel at a time: where kernels
    /// overlap it would wait for earlier ones and hold up later ones.
    #[inline(always)]
    pub fn launch(
        ticket: Ticket,
        kernel: Packet,
        signal: Signal,
        gates: Gates,
        overlaps: bool,
        out: &mut Vec<Packet>,
    ) -> Self {
        let (own, program_signal) = (signal.handle(), kernel.completion_signal);
        let kernel = kernel.with_completion(own);
        let fenced = Packet::BARRIER | Packet::SYSTEM_FENCES;
        let countdown = match (ticket.treatment, gates.set) {
            (Treatment::Counted(_), set) => {
                // The turn is asked for when the GPU gets here. Granting turns in the order of submission would
                // deadlock where an earlier packet waits for another queue.
                out.extend([Packet::barrier(fenced, NONE, own), Packet::barrier(fenced, gates.turn, gates.turn)]);
                out.extend(set.map(|set| set.start.with_flags(0)));
                out.push(kernel.with_flags(kernel.header | Packet::BARRIER));
                out.extend(
                    set.iter().flat_map(|set| [set.read, set.stop]).map(|packet| packet.with_flags(Packet::BARRIER)),
                );
                out.push(Packet::barrier(fenced, NONE, gates.done));
                2
            }
            (Treatment::Shared, _) => {
                out.extend([Packet::barrier(0, NONE, own), Packet::barrier(0, gates.shared, own), kernel]);
                3
            }
            (Treatment::Free, _) => {
                out.extend([Packet::barrier(kernel.header & Packet::BARRIER, NONE, own), kernel]);
                2
            }
            _ => {
                out.push(kernel);
                1
            }
        };
        signal.arm(countdown);

        let host_completes = program_signal != NONE && overlaps && !matches!(ticket.treatment, Treatment::Counted(_));
        if program_signal != NONE && !host_completes && !ticket.holds_queue {
            out.push(Packet::barrier(Packet::BARRIER | kernel.header & Packet::FENCE_MASK, NONE, program_signal));
        }
        Self { ticket, signal, program_signal, host_completes, seen: (Stage::Queued, 0) }
    }

    /// How far it has got. A counted dispatch leaves its queue's care when it is granted the GPU.
    pub fn stage(&self) -> Stage {
        match (self.ticket.treatment, self.signal.value()) {
            (Treatment::Counted(_), ..=1) | (Treatment::Shared, 2) => Stage::Waiting,
            (_, ..=0) => Stage::Finished,
            (_, 1) => Stage::Running,
            _ => Stage::Queued,
        }
    }
}
