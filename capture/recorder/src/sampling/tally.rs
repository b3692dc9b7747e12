//! What has been sampled, over all processes and runs of the program.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rcap_format::{AgentId, LayoutId};

use crate::Sink;

pub struct Tally {
    gpus: BTreeMap<AgentId, OfGpu>,
    has_samples: Arc<AtomicBool>,
}

#[derive(Default)]
struct OfGpu {
    planned_passes: usize,
    samples: u64,
    layouts: BTreeSet<LayoutId>,
}

impl Tally {
    /// Takes the number of passes that each GPU is to be sampled with, and a flag to raise at the first sample.
    pub fn new(passes: impl IntoIterator<Item = (AgentId, usize)>, has_samples: Arc<AtomicBool>) -> Self {
        let of_gpu = |(agent, planned_passes)| (agent, OfGpu { planned_passes, ..OfGpu::default() });
        Self { gpus: passes.into_iter().map(of_gpu).collect(), has_samples }
    }

    /// Notes a sample, and returns its place among those of its GPU.
    pub fn add(&mut self, agent: AgentId, layout: Option<LayoutId>) -> u64 {
        let gpu = self.gpus.entry(agent).or_default();
        gpu.layouts.extend(layout);
        gpu.samples += 1;
        self.has_samples.store(true, Relaxed);
        gpu.samples - 1
    }

    /// Says what was to be sampled and was not.
    pub fn explain(&self, sink: &mut Sink) {
        if !self.has_samples.load(Relaxed) && self.gpus.values().any(|gpu| gpu.planned_passes > 0) {
            sink.warn("no samples were taken. Unless a cause is given above, another rcap was sampling these GPUs, which have one sampler each, or --delay or --rank left nothing to sample".into());
        }
        if self.gpus.values().any(|gpu| gpu.samples > 0 && gpu.layouts.len() < gpu.planned_passes) {
            sink.warn(
                "sampling ended before every pass had had a turn, so some counters are missing; use a shorter period"
                    .into(),
            );
        }
    }
}
