//! Seeded captures of an MI300X. The counts are made up, with about ten bits of noise in every cell.

use std::fs::File;
use std::path::Path;

use rcap_analyze_core::store::{Options, Store};
use rcap_expr::Definitions;
use rcap_format::*;

/// The size of the recorder's own batches, in which a dispatch weighs as much as so many values.
const BATCH_VALUES: usize = 1 << 19;
const ROW_VALUES: usize = size_of::<Dispatch>() / 8;

const KERNELS: u32 = 50;

/// The counters that these metrics need, in the MI300X's shapes.
pub fn counters_of(metrics: &[impl AsRef<str>]) -> anyhow::Result<Vec<Counter>> {
    let definitions = Definitions::builtin("gfx942");
    let mut readings = std::collections::BTreeSet::new();
    for metric in metrics {
        readings.extend(definitions.requirements(metric.as_ref())?.counters);
    }
    let shaped = |reading: rcap_expr::Reading| {
        let inner: &[_] = match reading.counter.split('_').next() {
            Some("GRBM") => &[],
            Some("SQ") => &[(Dimension::Se, 4)],
            Some("TCC") => &[(Dimension::Instance, 16)],
            _ => &[(Dimension::Se, 4), (Dimension::Instance, 10)],
        };
        Counter::new(reading.counter, [&[(Dimension::Xcc, 8)], inner].concat())
    };
    Ok(readings.into_iter().map(shaped).collect())
}

/// A run on one rank's GPU.
pub fn on_mi300x(rank: u32) -> Metadata {
    let mut facts = Metadata::default();
    let run = facts.run.insert(Run::default());
    (run.id, run.host) = ("bench".into(), "node".into());
    let agent = facts.agents.entry(AgentId(0)).or_default();
    (agent.gpu, agent.arch, agent.product) = (Some(rank), "gfx942".into(), "made-up MI300X".into());
    let properties = [("cu_per_gpu", 304), ("se_per_gpu", 32), ("num_xcc", 8), ("max_waves_per_cu", 32)];
    let memory = [("max_sclk", 2100), ("max_mclk", 1300), ("num_hbm_channels", 128)];
    agent.properties.extend(properties.into_iter().chain(memory).map(|(name, value)| (name.to_owned(), value)));
    facts
}

/// The counts of one counter for a batch.
pub fn counts(counter: &Counter, batch: &Dispatches, random: &mut fastrand::Rng) -> Values {
    let mut counts = Vec::with_capacity(batch.rows.len() * counter.cells());
    for row in &batch.rows {
        let level = 40_000 + 2_000 * u64::from(batch.launch(row).kernel.0 % 64);
        counts.extend((0..counter.cells()).map(|_| level + (random.u64(..) >> 54)));
    }
    Values::Counts(counts)
}

/// A run in which every dispatch is counted.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub counters: &'a [Counter],
    pub dispatches: usize,
    /// Runs of the program, which share the counters out.
    pub passes: u32,
}

impl Recipe<'_> {
    pub fn values_per_dispatch(&self) -> usize {
        self.counters.iter().map(Counter::cells).sum()
    }

    fn facts(&self) -> Metadata {
        let mut facts = on_mi300x(0);
        for pass in 0..self.passes {
            facts.processes.entry(ProcessId(pass)).or_default().replay = pass;
            facts.layouts.insert(LayoutId(pass), Layout::new(pass, self.counters_of_pass(pass).cloned().collect()));
        }
        facts.kernels.extend((0..KERNELS).map(|id| (KernelId(id), Kernel::new(format!("kernel_{id}(float*, int)")))));
        facts
    }

    fn counters_of_pass(&self, pass: u32) -> impl Iterator<Item = &Counter> {
        self.counters.iter().skip(pass as usize).step_by(self.passes as usize)
    }

    /// Writes the capture, and returns its size.
    pub fn write(&self, path: &Path) -> anyhow::Result<u64> {
        let mut writer = Writer::new(File::create(path)?, Effort::Fast)?;
        writer.metadata(&self.facts())?;
        (0..self.passes).try_for_each(|pass| self.write_pass(pass, &mut writer))?;
        Ok(writer.finish(End::default())?.metadata()?.len())
    }

    fn write_pass(&self, pass: u32, writer: &mut Writer<File>) -> anyhow::Result<()> {
        let mut program = fastrand::Rng::with_seed(0);
        let (mut random, mut now) = (fastrand::Rng::with_seed(program.u64(..) + u64::from(pass)), 0);
        let step = BATCH_VALUES / (self.counters_of_pass(pass).map(Counter::cells).sum::<usize>() + ROW_VALUES);
        for first in (0..self.dispatches).step_by(step) {
            let mut batch = Dispatches::new(Source::new(ProcessId(pass), AgentId(0), Some(LayoutId(pass))));
            for id in first..self.dispatches.min(first + step) {
                let kernel = program.u32(..KERNELS);
                let start = now + random.u64(2_000..9_000);
                // The GPU's timestamps count in steps of 10 ns.
                now = start + 20_000 + 1_000 * u64::from(kernel % 64) + 10 * random.u64(..400);
                let mut dispatch = Dispatch::default();
                (dispatch.id, dispatch.queue) = (DispatchId(id as u64 + 1), Some(QueueId(1)));
                (dispatch.submit_ns, dispatch.time) =
                    (Some(start - random.u64(..2_000)), Some(Interval::new(start, now)));
                batch.push(Launch::new(KernelId(kernel), [1 << 20, 1, 1], [256, 1, 1]), dispatch);
            }
            let column = |counter| counts(counter, &batch, &mut random);
            writer.dispatches(&batch, &self.counters_of_pass(pass).map(column).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// What a cell of a recording's counters costs in a capture, for comparison with the made-up ones.
pub fn bits_per_cell(input: &Path) -> anyhow::Result<Option<f64>> {
    let (mut bytes, mut cells) = (0, 0);
    for input in Store::open(&[input], &Options::default())?.inputs() {
        let capture = input.capture();
        for chunk in capture.dispatch_chunks() {
            let (mut reader, mut batch) = (capture.counters(chunk), capture.dispatches(chunk)?);
            let (mut counters, mut values) = (Vec::new(), Vec::new());
            for (at, counter) in reader.counters().iter().enumerate().filter(|(_, counter)| counter.cells() > 1) {
                // Counters that are always zero cost nothing, and would flatter the figure.
                if let Values::Counts(counts) = reader.cells(at)?
                    && counts.iter().any(|&count| count > 0)
                {
                    cells += counts.len();
                    counters.push(counter.clone());
                    values.push(Values::Counts(counts));
                }
            }
            batch.source.layout = Some(LayoutId(0));
            bytes += stored_len(&batch, counters, &values)? - stored_len(&batch, Vec::new(), &[])?;
        }
    }
    Ok((cells > 0).then(|| 8.0 * bytes as f64 / cells as f64))
}

fn stored_len(batch: &Dispatches, counters: Vec<Counter>, values: &[Values]) -> anyhow::Result<usize> {
    let (mut writer, mut facts) = (Writer::new(Vec::new(), Effort::Fast)?, Metadata::default());
    facts.layouts.insert(LayoutId(0), Layout::new(0, counters));
    writer.metadata(&facts)?;
    writer.dispatches(batch, values)?;
    Ok(writer.finish(End::default())?.len())
}
