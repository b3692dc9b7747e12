//! One GPU that the program can see: its queues, and its counter sets if it counts.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use hsa_sys::abi::Agent;
use hsa_sys::kfd::{GpuShape, Node};
use hsa_sys::{CounterRequest, CounterSet, Packet, Profiler, Signal};
use rcap_protocol::GpuPlan;
use rcap_protocol::record::{Message, Outcome, Shape};

use crate::arbiter::{Arbiter, Survey};
use crate::flight::Treatment;
use crate::gpu_lock::GpuLock;
use crate::kernels::Kernel;
use crate::link::Link;
use crate::process::lock;
use crate::queue::Queue;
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
}

type LaunchShape = (u32, [u32; 3], [u16; 3]);

pub struct Pass {
    pub layout: u32,
    pub set: CounterSet,
    filter: FilterIndex,
}

impl Counting {
    pub fn pass(&self, treatment: Treatment) -> Option<&Pass> {
        let Treatment::Counted(index) = treatment else { return None };
        self.passes.get(index as usize)
    }

    /// The pass whose turn it is, among those that want this launch.
    fn choose(&self, selection: &Selection, kernel: &Kernel, packet: &Packet, nth: u64) -> Option<u16> {
        let wanted = |&index: &usize| selection.accepts(self.passes[index].filter, &kernel.name, nth);
        let mut candidates = (0..self.passes.len()).filter(wanted);
        let turn = match candidates.clone().count() {
            0 | 1 => 0,
            count => {
                let mut rotation = lock(&self.rotation);
                let taken = rotation.entry((kernel.id, packet.grid_size, packet.workgroup_size)).or_default();
                std::mem::replace(taken, *taken + 1) % count
            }
        };
        candidates.nth(turn).map(|index| index as u16)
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
            let plan = link.plan.gpus.iter().find(|plan| plan.node == self.node.number);
            match plan {
                Some(GpuPlan { refusal: Some(_), .. }) => Err(Outcome::NoCounters),
                Some(plan) if !plan.passes.is_empty() => self.build(runtime, plan).map_err(|error| {
                    link.message(&Message::CannotCount { node: self.node.number, cause: error.to_string() });
                    Outcome::NoCounters
                }),
                _ => Err(if link.plan.counts() { Outcome::NotChosen } else { Outcome::Measured }),
            }
        });
    }

    fn build(&self, runtime: &Runtime, plan: &GpuPlan) -> hsa_sys::Result<Counting> {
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
        let gate = Signal::new(&runtime.hsa, 1)?;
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
        Ok(Counting { passes, gate, lock: link.locks.of(&self.node), rotation: Mutex::default() })
    }

    /// Decides how a dispatch is to run.
    pub fn treat(&self, link: &Link, kernel: &Kernel, packet: &Packet, recorded: bool) -> (Treatment, Outcome) {
        let nth = if link.plan.counts() { kernel.launches.fetch_add(1, Relaxed) + 1 } else { 0 };
        let counting = match self.counting.get() {
            Some(Ok(counting)) => counting,
            Some(&Err(outcome)) => return (Treatment::Timed, outcome),
            None => return (Treatment::Timed, Outcome::NoCounters),
        };
        let chosen =
            recorded && link.selection.accepts(Selection::WHOLE_RUN, &kernel.name, nth) && roctx::in_chosen_range(link);
        let pass = chosen.then(|| counting.choose(&link.selection, kernel, packet, nth)).flatten();
        if kernel.is_collective {
            counting.lock.begin_intrusion();
            return (Treatment::Free, if pass.is_some() { Outcome::Collective } else { Outcome::NotChosen });
        }
        pass.map_or((Treatment::Shared, Outcome::NotChosen), |pass| (Treatment::Counted(pass), Outcome::Measured))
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
