//! The options that turn a run's plan into one for sampling.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rcap_expr::Gpu;
use rcap_format::{Counter, Run};
use rcap_protocol::sampling::{CYCLE_COUNTER, SampledGpu, SamplingPlan};
use rcap_protocol::{CounterPlan, Filter, Plan};

use crate::messages::{count, say};
use crate::planning::Planned;

const SHORTEST_PERIOD: Duration = Duration::from_micros(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(3600);

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Counters over time")]
pub struct SampleArgs {
    /// Read the whole GPU's counters this often, such as 10ms, in place of counting each dispatch
    #[arg(
        long = "sample",
        id = "sample",
        value_name = "PERIOD",
        value_parser = parse_period,
        conflicts_with_all = ["kernel", "exclude_kernel", "launches", "range"]
    )]
    pub period: Option<Duration>,
    /// Also take a sample at each roctx mark and range boundary, tagged with its name
    #[arg(long, requires = "sample")]
    pub sample_marks: bool,
    /// Do not read engine clock, power and temperature through amd-smi
    #[arg(long)]
    pub no_sensors: bool,
    /// Set by `rcap sample`, which has no program of its own and watches those of others.
    #[arg(skip)]
    pub is_standalone: bool,
    /// Set by the recorder at the first sample.
    #[arg(skip)]
    pub has_samples: Arc<AtomicBool>,
}

pub fn parse_period(text: &str) -> Result<Duration> {
    let period = humantime::parse_duration(text).context("expected a time with its unit, such as 10ms or 1s")?;
    ensure!((SHORTEST_PERIOD..=LONGEST_PERIOD).contains(&period), "a period is at least 100us and at most 1h");
    Ok(period)
}

impl SampleArgs {
    /// Whether counters are sampled device-wide, in place of per dispatch.
    pub fn is_on(&self) -> bool {
        self.period.is_some()
    }

    /// Adds the cycle counter to every pass that has room for it. A reset by someone else shows in it, and would
    /// otherwise look like the wrap of a 32-bit counter.
    pub fn amend(&self, planned: &mut Planned) {
        let mut has_filters = false;
        for (target, gpu) in planned.gpus.iter_mut().filter(|_| self.is_on()) {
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
            planned
                .warnings
                .push("samples count whatever runs, so the input file's choice of kernels is not used".into());
        }
    }

    /// What to tell the user at the launch, in place of the notice about serialising.
    pub fn announce(&self, planned: &Planned) {
        let period = humantime::format_duration(self.period.unwrap_or_default());
        let gpus = count(planned.gpus.iter().filter(|(_, gpu)| !gpu.passes.is_empty()).count(), "GPU");
        match planned.pass_count() {
            0 if planned.gpus.iter().all(|(_, gpu)| gpu.refusal.is_some()) => {}
            0 if planned.requested.is_empty() => say("no counters were asked for, so no packet is sent to a GPU"),
            0 => say("only constants were asked for, so no counter is read and no packet is sent to a GPU"),
            1 => say(format_args!("sampling {gpus} every {period}; nothing is serialised")),
            passes => say(format_args!("sampling {gpus} every {period}, in {passes} passes; nothing is serialised")),
        }
    }

    pub fn describe(&self, run: &mut Run) {
        run.sample_period_ns = self.period.map(|period| period.as_nanos() as u64);
        if self.is_standalone {
            run.command = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
        }
    }

    /// Turns a plan for counting per dispatch into one for sampling.
    pub fn adapt(&self, plan: &mut Plan, planned: &Planned) {
        let Some(period) = self.period else { return };
        let can_wrap = |node| {
            let passes = planned.gpus.iter().filter(|(target, _)| target.node == node).flat_map(|(_, gpu)| &gpu.passes);
            passes.flat_map(|pass| &pass.counters).any(|counter| counter.bits.is_some())
        };
        let gpus = plan.gpus.drain(..).filter(|gpu| gpu.refusal.is_none());
        let gpus =
            gpus.map(|gpu| SampledGpu { node: gpu.node, passes: gpu.passes, can_wrap: can_wrap(gpu.node) }).collect();
        plan.sampling = Some(SamplingPlan { period_ns: period.as_nanos() as u64, at_marks: self.sample_marks, gpus });
    }
}
