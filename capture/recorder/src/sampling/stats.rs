//! What has been sampled, over all processes and runs of the program.

use std::collections::{BTreeMap, BTreeSet};

use rcap_format::{AgentId, LayoutId};

use crate::Sink;

pub struct SamplingStats {
    gpus: BTreeMap<AgentId, GpuStats>,
}

#[derive(Default)]
struct GpuStats {
    planned_passes: usize,
    samples: u64,
    layouts: BTreeSet<LayoutId>,
}

impl SamplingStats {
    /// Takes the number of passes that each GPU is to be sampled with.
    pub fn new(passes: impl IntoIterator<Item = (AgentId, usize)>) -> Self {
        let of_gpu = |(agent, planned_passes)| (agent, GpuStats { planned_passes, ..GpuStats::default() });
        Self { gpus: passes.into_iter().map(of_gpu).collect() }
    }

    /// Notes a sample, and returns its index among those of its GPU.
    pub fn add(&mut self, agent: AgentId, layout: Option<LayoutId>) -> u64 {
        let gpu = self.gpus.entry(agent).or_default();
        gpu.layouts.extend(layout);
        gpu.samples += 1;
        gpu.samples - 1
    }

    pub fn has_samples(&self) -> bool {
        self.gpus.values().any(|gpu| gpu.samples > 0)
    }

    /// Says what was to be sampled and was not.
    pub fn explain(&self, sink: &mut Sink) {
        if !self.has_samples() && self.gpus.values().any(|gpu| gpu.planned_passes > 0) {
            sink.warn("no samples were taken. Unless a cause is given above, another rcap was sampling these GPUs, which have one sampler each, or --delay or --rank left nothing to sample".into());
        }
        if self.gpus.values().any(|gpu| gpu.samples > 0 && gpu.layouts.len() < gpu.planned_passes) {
            sink.warn(
                "sampling ended before every pass had been sampled, so some counters are missing; use a shorter period"
                    .into(),
            );
        }
    }
}
