//! One GPU that the program can see: its queues, and how their dispatches are treated.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use hsa_sys::abi::Agent;
use hsa_sys::kfd::{GpuShape, Node};
use hsa_sys::{CounterRequest, Packet, Profiler, Signal};
use rcap_protocol::GpuPlan;
use rcap_protocol::record::{Message, Outcome, Shape};

use crate::arbiter::Arbiter;
use crate::counting::{Counting, NO_PASS, Pass};
use crate::flight::{Ticket, Treatment};
use crate::kernels::Kernel;
use crate::link::Link;
use crate::process::lock;
use crate::queue::Queue;
use crate::roctx;
use crate::runtime::Runtime;
use crate::selection::Selection;
use crate::survey::Survey;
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
            Ok(Counting::new(passes, gate, lock, without_pass))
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
