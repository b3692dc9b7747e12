//! What a GPU needs to count: its passes, its gate and its lock.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use foldhash::HashMap;
use hsa_sys::{CounterSet, Hsa, Packet, Signal};
use rcap_protocol::Turns;
use rcap_protocol::record::Outcome;

use crate::flight::Treatment;
use crate::gpu_lock::GpuLock;
use crate::kernels::Kernel;
use crate::link::Link;
use crate::process::lock;
use crate::replay::Tools;
use crate::selection::FilterIndex;

pub struct Counting {
    passes: Vec<Pass>,
    /// Lets shared dispatches through while it is 0.
    pub gate: Signal,
    pub lock: &'static GpuLock,
    /// How many counted launches each kernel and shape has had.
    rotation: Mutex<HashMap<LaunchShape, usize>>,
    /// How many dispatches have been counted under the plan's `multiplex_interval`.
    multiplexed: AtomicUsize,
    pub replay_tools: Mutex<Option<Tools>>,
    replays: AtomicU32,
    /// The outcome of a chosen dispatch for which there is no pass.
    pub without_pass: Outcome,
}

type LaunchShape = (u32, [u32; 3], [u16; 3]);

pub struct Pass {
    pub layout: u32,
    pub set: CounterSet,
    pub filter: FilterIndex,
}

/// In place of a pass, for a dispatch that has the GPU to itself only to be saved.
pub const NO_PASS: u16 = u16::MAX;

impl Counting {
    pub fn new(passes: Vec<Pass>, gate: Signal, lock: &'static GpuLock, without_pass: Outcome) -> Self {
        let (rotation, multiplexed, replay_tools, replays) = Default::default();
        Self { passes, gate, lock, rotation, multiplexed, replay_tools, replays, without_pass }
    }

    pub fn pass(&self, treatment: Treatment) -> Option<&Pass> {
        let Treatment::Counted(index) = treatment else { return None };
        self.pass_at(index)
    }

    pub fn pass_at(&self, index: u16) -> Option<&Pass> {
        self.passes.get(index as usize)
    }

    /// Among the passes that want this launch: the one to take first, and as bits those to repeat it for.
    pub fn choose(&self, link: &Link, kernel: &Kernel, packet: &Packet, nth: u64) -> Option<(u16, u64)> {
        let wanted = |&index: &usize| link.selection.accepts(self.passes[index].filter, &kernel.name, nth);
        let candidates = (0..self.passes.len()).filter(wanted);
        let repeats = link.plan.turns != Turns::Rotate;
        let turn = match candidates.clone().count() {
            count @ 2.. if let Some(interval) = link.plan.multiplex_interval => {
                self.multiplexed.fetch_add(1, Relaxed) / interval.get() as usize % count
            }
            // A kernel that cannot be repeated still gets through all passes, by taking turns.
            count @ 2.. if !repeats || kernel.ran_once.load(Relaxed) => {
                let mut rotation = lock(&self.rotation);
                let taken = rotation.entry((kernel.id, packet.grid_size, packet.workgroup_size)).or_default();
                std::mem::replace(taken, *taken + 1) % count
            }
            _ => 0,
        };
        let first = candidates.clone().nth(turn)?;
        let others = candidates.filter(|&index| repeats && index != first);
        Some((first as u16, others.fold(0, |bits, index| bits | 1u64.unbounded_shl(index as u32))))
    }

    /// Marks a replay as under way until the result is dropped.
    pub fn attend_replay(&self) -> impl Sized {
        struct Attended<'a>(&'a AtomicU32);
        impl Drop for Attended<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        self.replays.fetch_add(1, SeqCst);
        Attended(&self.replays)
    }

    pub fn is_replaying(&self) -> bool {
        self.replays.load(SeqCst) > 0
    }

    /// For a shutdown that leaves no queue behind. Debug builds of the runtime complain about signals that are kept.
    pub fn give_back_signals(&self, hsa: &Hsa) {
        lock(&self.replay_tools).take().into_iter().for_each(Tools::destroy);
        // SAFETY: with no queue left and the arbiter retired, nothing uses the gate again.
        unsafe { self.gate.destroy_in_place(hsa) };
    }
}
