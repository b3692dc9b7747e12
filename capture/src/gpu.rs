//! One GPU that the program can see: its queues, and its counter sets if it counts.

use std::num::NonZeroU64;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use hsa_sys::abi::Agent;
use hsa_sys::kfd::{GpuShape, Node};
use hsa_sys::{CounterRequest, CounterSet, Hsa, Packet, Profiler, Signal};
use rcap_protocol::record::{Message, Outcome, Shape};
use rcap_protocol::{GpuPlan, Turns};

use crate::arbiter::Arbiter;
use crate::survey::Survey;
use crate::flight::{Ticket, Treatment};
use crate::gpu_lock::GpuLock;
use crate::kernels::Kernel;
use crate::link::Link;
use crate::process::lock;
use crate::queue::Queue;
use crate::replay::Tools;
use crate::roctx;
use crate::runtime::Runtime;
use crate::selection::{FilterIndex, Selection};
use crate::worker::Pace;

pub struct Gpu {
    pub agent: Agent,
    pub node: Node,
    pub shape: GpuShape,
    /// Settled when the GPU gets its first queue. The outcome is that of all its dispatches if it does not count.
    counting: OnceLock<Result<Counting, Outcome>>,
    pub state: Mutex<GpuState>,
}

#[derive(Default)]
pub struct GpuState {
    pub queues: Vec<Arc<Queue>>,
    pub arbiter: Arbiter,
    survey: Survey,
}

/// What a GPU needs to count.
pub struct Counting {
    passes: Vec<Pass>,
    /// Lets shared dispatches through while it is 0.
    pub gate: Signal,
    pub lock: &'static GpuLock,
    /// How many counted launches each kernel and shape has had.
    rotation: Mutex<HashMap<LaunchShape, usize>>,
    pub replay_tools: Mutex<Option<Tools>>,
    replays: AtomicU32,
    /// The outcome of a chosen dispatch for which there is no pass.
    without_pass: Outcome,
}

type LaunchShape = (u32, [u32; 3], [u16; 3]);

pub struct Pass {
    pub layout: u32,
    pub set: CounterSet,
    filter: FilterIndex,
}

/// In place of a pass, for a dispatch that has the GPU to itself only to be saved.
const NO_PASS: u16 = u16::MAX;

impl Counting {
    pub fn pass(&self, treatment: Treatment) -> Option<&Pass> {
        let Treatment::Counted(index) = treatment else { return None };
        self.pass_at(index)
    }

    pub fn pass_at(&self, index: u16) -> Option<&Pass> {
        self.passes.get(index as usize)
    }

    /// Among the passes that want this launch: the one to take first, and as bits those to repeat it for.
    fn choose(&self, link: &Link, kernel: &Kernel, packet: &Packet, nth: u64) -> Option<(u16, u64)> {
        let wanted = |&index: &usize| link.selection.accepts(self.passes[index].filter, &kernel.name, nth);
        let candidates = (0..self.passes.len()).filter(wanted);
        let repeats = link.plan.turns != Turns::Rotate;
        let turn = match candidates.clone().count() {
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

impl Gpu {
    pub fn new(agent: Agent, node: Node) -> Self {
        Self { agent, shape: node.shape(), node, counting: OnceLock::new(), state: Mutex::default() }
    }

    pub fn counting(&self) -> Option<&Counting> {
        self.counting.get()?.as_ref().ok()
    }

    /// Builds the counter sets, once, so that no dispatch has to call aqlprofile.
    pub fn prepare(&self, runtime: &Runtime) {
        self.counting.get_or_init(|| {
            let link = runtime.link;
            let not_chosen = if link.plan.counts() { Outcome::NotChosen } else { Outcome::Measured };
            let plan = link.plan.gpus.iter().find(|plan| plan.node == self.node.number).ok_or(not_chosen)?;
            let cannot_count = |error: hsa_sys::Error| {
                link.message(&Message::CannotCount { node: self.node.number, cause: error.to_string() });
                Outcome::NoCounters
            };
            let passes = match plan {
                GpuPlan { refusal: Some(_), .. } => Err(Outcome::NoCounters),
                _ if plan.passes.is_empty() => Err(if link.plan.snapshots { Outcome::Measured } else { not_chosen }),
                _ => self.build(runtime, plan).map_err(cannot_count),
            };
            let without_pass = passes.as_ref().err().copied().unwrap_or(Outcome::Measured);
            let passes = if link.plan.snapshots { passes.unwrap_or_default() } else { passes? };
            let (gate, lock) = (Signal::new(&runtime.hsa, 1).map_err(cannot_count)?, link.locks.of(&self.node));
            let (rotation, replay_tools, replays) = Default::default();
            Ok(Counting { passes, gate, lock, rotation, replay_tools, replays, without_pass })
        });
    }

    fn build(&self, runtime: &Runtime, plan: &GpuPlan) -> hsa_sys::Result<Vec<Pass>> {
        let link = runtime.link;
        let profiler = Profiler::new(&runtime.hsa, runtime.aqlprofile()?, self.agent, &self.shape)?;
        let mut passes = Vec::new();
        for pass in &plan.passes {
            let requests: Vec<_> = pass
                .counters
                .iter()
                .map(|counter| CounterRequest { block: &counter.block, event: counter.event, flags: counter.flags })
                .collect();
            let set = profiler.counter_set(&requests)?;
            passes.push(Pass { layout: link.next_name(), set, filter: link.selection.index_of(&pass.filter) });
        }
        for (pass, planned) in passes.iter().zip(&plan.passes) {
            let shapes =
                pass.set.shapes.iter().map(|shape| Shape { extents: shape.extents, words: shape.words.clone() });
            link.message(&Message::Layout {
                id: pass.layout,
                node: self.node.number,
                pass: planned.number,
                words: pass.set.output().len() as u32,
                shapes: shapes.collect(),
            });
        }
        Ok(passes)
    }

    /// Decides how a dispatch is to run. It has no id if it is not recorded.
    pub fn ticket(
        &self,
        runtime: &Runtime,
        id: Option<NonZeroU64>,
        kernel: &'static Kernel,
        packet: &Packet,
    ) -> Ticket {
        let link = runtime.link;
        let ticket = |treatment, outcome| Ticket { id, kernel, treatment, outcome, repeats: 0, holds_queue: false };
        let nth = if link.plan.counts() { kernel.launches.fetch_add(1, Relaxed) + 1 } else { 0 };
        let counting = match self.counting.get() {
            Some(Ok(counting)) => counting,
            Some(&Err(outcome)) => return ticket(Treatment::Timed, outcome),
            None => return ticket(Treatment::Timed, Outcome::NoCounters),
        };
        runtime.memory.as_ref().inspect(|memory| memory.holds_arguments(packet.kernarg_address));
        let chosen = id.is_some()
            && link.selection.accepts(Selection::WHOLE_RUN, &kernel.name, nth)
            && roctx::in_chosen_range(link);
        let only_saved = link.plan.snapshots.then_some((NO_PASS, 0));
        let passes = chosen.then(|| counting.choose(link, kernel, packet, nth).or(only_saved)).flatten();
        if kernel.is_collective {
            runtime.memory.as_ref().inspect(|memory| memory.before_collective());
            counting.lock.begin_intrusion();
            return ticket(Treatment::Free, if passes.is_some() { Outcome::Collective } else { Outcome::NotChosen });
        }
        let Some((pass, repeats)) = passes else { return ticket(Treatment::Shared, Outcome::NotChosen) };
        let outcome = if pass == NO_PASS { counting.without_pass } else { Outcome::Measured };
        Ticket {
            repeats,
            holds_queue: repeats != 0 || link.plan.snapshots,
            ..ticket(Treatment::Counted(pass), outcome)
        }
    }

    /// Collects completions and passes the GPU on. Returns how soon to come back, and whether anything happened.
    pub fn step(&self, link: &Link) -> (Pace, bool) {
        let GpuState { queues, arbiter, survey } = &mut *lock(&self.state);
        arbiter.note_finished_turns();
        survey.begin();
        queues.iter().enumerate().for_each(|(position, queue)| queue.survey(position, survey));
        if let Some(counting) = self.counting().filter(|_| !arbiter.is_retired()) {
            arbiter.decide(link, counting, queues, survey);
        }
        (survey.pace, survey.progressed)
    }

    /// Whether nothing is left to record on one queue, or on any.
    pub fn is_idle(&self, only: Option<&Queue>) -> bool {
        let state = lock(&self.state);
        let mut queues = state.queues.iter().filter(|queue| only.is_none_or(|only| only.id == queue.id));
        queues.all(|queue| queue.is_idle() && !state.arbiter.has_turn(queue))
    }
}
