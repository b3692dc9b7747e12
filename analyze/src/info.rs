//! What a data set holds.

use std::collections::BTreeMap;

use rcap_format::{CounterKind, RecordKind};
use serde::Serialize;

use crate::metrics::counter_key;
use crate::{Aggregate, Dataset, Dims, GpuKey, Message};

macro_rules! records {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize)]
        #[non_exhaustive]
        pub struct $name { $($(#[$field_doc])* pub $field: $ty,)* }
    )*};
}

records! {
    /// What a data set holds. Serialised, it is the output of `ranalyze info --format json`.
    struct Info {
        /// The files and folders that were read.
        inputs: Vec<String>,
        /// How each run was recorded.
        runs: Vec<rcap_format::Run>,
        /// The processes, those of later runs of a replayed program included.
        processes: Vec<rcap_format::Process>,
        /// The GPUs.
        agents: Vec<AgentInfo>,
        /// The lists of counters that were collected together.
        passes: Vec<PassInfo>,
        /// The chosen dispatches.
        dispatches: u64,
        /// Those of them that have counters.
        counted_dispatches: u64,
        /// Their distinct kernel names.
        kernels: u64,
        /// The device-wide samples.
        samples: u64,
        /// The ranges, marks and calls.
        events: u64,
        /// The memory copies.
        copies: u64,
        /// The calls that allocated or freed memory.
        allocations: u64,
        /// The rows of AMD's tables of statistics.
        statistics: u64,
        /// The derived metrics that the counters can give.
        computable: Vec<String>,
        /// Those of them whose inputs no single pass has.
        cross_pass: Vec<String>,
        /// What is missing, damaged or doubtful.
        problems: Vec<String>,
        /// What else is worth knowing.
        notes: Vec<String>,
    }

    /// One GPU.
    struct AgentInfo {
        /// The host that has it.
        host: String,
        /// Its place among the host's GPUs.
        gpu: Option<u32>,
        /// Its node in the driver's topology.
        node: u32,
        /// Such as `gfx942`.
        arch: String,
        /// Its marketing name.
        product: String,
        /// Its unique id.
        uuid: Option<String>,
        /// Whether any dispatch or sample is of this GPU.
        used: bool,
        /// Its properties as recorded.
        properties: BTreeMap<String, u64>,
        /// What formulas see: the properties, what follows from them, and the user's corrections.
        constants: BTreeMap<String, f64>,
        /// Facts in words, such as `power_level`.
        attributes: BTreeMap<String, String>,
        /// Peak rates that a benchmark measured.
        ceilings: BTreeMap<String, f64>,
    }

    /// Counters that were collected together.
    struct PassInfo {
        /// Its number, from 0.
        pass: u32,
        /// The architecture that it was collected on.
        arch: String,
        /// The counters.
        counters: Vec<CounterInfo>,
    }

    /// One recorded counter.
    struct CounterInfo {
        /// Its name in formulas.
        name: String,
        /// Whether it has a value for each hardware unit, only their total, or another tool's result.
        kind: CounterKind,
        /// Its dimensions and their extents.
        dims: Vec<(rcap_format::Dimension, u32)>,
    }
}

impl Dataset {
    /// Describes the data set. This reads every byte of it, to find damage.
    pub fn info(&self) -> Info {
        for input in &self.inputs {
            input
                .capture
                .verify()
                .iter()
                .for_each(|problem| self.log.warn(format!("{}: {problem}", input.path.display())));
        }
        let computable = self.computable_metrics();
        let probed = self.metrics_if_available(&computable, &Dims::Device);
        let kernels = self.groups(&[crate::Key::Kernel], &self.probe(&[]), Aggregate::Mean);
        let names: foldhash::HashSet<_> = kernels.iter().map(|group| self[group.first.kernel].name).collect();
        let stored = |kind: RecordKind| {
            self.inputs.iter().flat_map(|input| input.capture.chunks_of(kind)).map(|chunk| chunk.rows() as u64).sum()
        };
        let (events, copies) = (self.events().count() as u64, self.copies().count() as u64);
        self.doubts().into_iter().chain(self.endings()).for_each(|message| self.log.add(message));
        let (problems, notes): (Vec<_>, Vec<_>) = self.messages().into_iter().partition(|message| message.warning);
        let texts = |messages: Vec<Message>| messages.into_iter().map(|message| message.text).collect();
        Info {
            inputs: self.inputs.iter().map(|input| input.path.display().to_string()).collect(),
            runs: self.runs().iter().map(|run| run.facts.clone()).collect(),
            processes: self
                .inputs
                .iter()
                .flat_map(|input| input.capture.metadata().processes.values())
                .cloned()
                .collect(),
            agents: self.gpus().filter(|&(gpu, _)| self.keeps_gpu(gpu)).map(|(gpu, _)| self.agent_info(gpu)).collect(),
            passes: self.passes(),
            dispatches: kernels.iter().map(|group| group.dispatches).sum(),
            counted_dispatches: kernels.iter().map(|group| group.counted_dispatches).sum(),
            kernels: names.len() as u64,
            samples: stored(RecordKind::Sample),
            events,
            copies,
            allocations: self.allocations().count() as u64,
            statistics: self.statistics().count() as u64,
            cross_pass: probed
                .list()
                .iter()
                .filter(|metric| metric.cross_pass)
                .map(|metric| metric.name.clone())
                .collect(),
            computable,
            problems: texts(problems),
            notes: texts(notes),
        }
    }

    fn agent_info(&self, gpu: GpuKey) -> AgentInfo {
        let agent = self[gpu].agent.clone();
        AgentInfo {
            host: agent.host,
            gpu: agent.gpu,
            node: agent.node,
            arch: agent.arch,
            product: agent.product,
            uuid: agent.uuid,
            used: self[gpu].used,
            properties: agent.properties,
            constants: self.constants(gpu).values().into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            attributes: agent.attributes,
            ceilings: agent.ceilings,
        }
    }

    fn passes(&self) -> Vec<PassInfo> {
        let counter = |counter: &rcap_format::Counter| CounterInfo {
            name: counter_key(counter),
            kind: counter.kind,
            dims: counter.dims.clone(),
        };
        let mut passes = Vec::new();
        for (gpu, layouts) in self.classify(&[]).0 {
            let mut layouts: Vec<_> = layouts.into_iter().map(|key| self.layout(key)).collect();
            layouts.sort_by_key(|layout| layout.pass);
            passes.extend(layouts.into_iter().map(|layout| PassInfo {
                pass: layout.pass,
                arch: self[gpu].agent.arch.clone(),
                counters: layout.counters.iter().map(counter).collect(),
            }));
        }
        passes
    }
}
