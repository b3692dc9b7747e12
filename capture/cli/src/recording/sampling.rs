//! Turns passes that were planned for dispatches into passes for device-wide samples.

use rcap_expr::Gpu;
use rcap_format::Counter;
use rcap_protocol::sampling::{CYCLE_COUNTER, SampledGpu, SamplingPlan};
use rcap_protocol::{CounterPlan, Filter, GpuPlan};

use super::request::Sampling;
use crate::planning::Planned;

/// Drops the kernel filters, and adds the cycle counter to every pass that has room for it. A reset by another profiler
/// shows in that counter, and would otherwise look like the wrap of a 32-bit counter.
pub fn adapt_passes(planned: &mut Planned) {
    let mut has_filters = false;
    for (target, gpu) in &mut planned.gpus {
        let capacity =
            Gpu::typical(&target.arch).and_then(|model| model.block("GRBM")).map_or(0, |block| block.capacity);
        for pass in &mut gpu.passes {
            has_filters |= std::mem::take(&mut pass.plan.filter) != Filter::default();
            let counters = &mut pass.plan.counters;
            let taken = counters.iter().filter(|counter| counter.block == "GRBM").count();
            if taken < capacity as usize && counters.iter().all(|counter| counter.name != CYCLE_COUNTER) {
                counters.push(CounterPlan { name: CYCLE_COUNTER.into(), block: "GRBM".into(), event: 0, flags: 0 });
                pass.counters.push(Counter::new(CYCLE_COUNTER, Vec::new()));
            }
        }
    }
    if has_filters {
        planned.warnings.push("samples count whatever runs, so the input file's choice of kernels is not used".into());
    }
}

pub fn plan(options: &Sampling, gpus: impl Iterator<Item = GpuPlan>, planned: &Planned) -> SamplingPlan {
    let can_wrap = |node| {
        let passes = planned.gpus.iter().filter(|(target, _)| target.node == node).flat_map(|(_, gpu)| &gpu.passes);
        passes.flat_map(|pass| &pass.counters).any(|counter| counter.bits.is_some())
    };
    let gpus = gpus.filter(|gpu| gpu.refusal.is_none());
    let gpus = gpus.map(|gpu| SampledGpu { node: gpu.node, passes: gpu.passes, can_wrap: can_wrap(gpu.node) });
    SamplingPlan { period_ns: options.period.as_nanos() as u64, at_marks: options.at_marks, gpus: gpus.collect() }
}
