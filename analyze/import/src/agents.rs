//! The CPUs and GPUs that a file lists, and the several ways in which other files number them.

use std::collections::BTreeSet;

use rcap_format::Agent;
use serde_json::Value;

/// An agent as a row names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AgentNumber {
    /// In whichever numbering the tool was using.
    Any(u32),
    /// Its index among the GPUs.
    Gpu(u32),
    /// Its index among the CPUs.
    Cpu(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// Its index among the nodes that the process could see.
    pub logical: u32,
    pub agent: Agent,
}

/// Numbers that tell one machine or one process from another, and say nothing of the GPU.
const NOT_PROPERTIES: [&str; 8] =
    ["size", "type", "node_id", "logical_node_id", "logical_node_type_id", "gpu_index", "hive_id", "unique_id"];

const LOGICAL_NODE: &str = "logical_node";

impl Listed {
    /// From the fields of rocprofiler-sdk's agent, whose numeric names are the driver's.
    pub fn new(is_gpu: bool, name: &str, product: &str, numbers: impl IntoIterator<Item = (String, u64)>) -> Self {
        let mut agent = Agent::default();
        agent.properties = numbers.into_iter().collect();
        let properties = &mut agent.properties;
        let [node, logical] = ["node_id", "logical_node_id"].map(|name| properties.get(name).map(|&id| id as u32));
        properties.retain(|name, _| is_gpu && !NOT_PROPERTIES.contains(&name.as_str()));
        agent.node = node.or(logical).unwrap_or(0);
        agent.gpu = is_gpu.then_some(0);
        agent.arch = if is_gpu { name.to_ascii_lowercase() } else { String::new() };
        agent.product = if matches!(product, "unknown" | "ip discovery") { "" } else { product }.to_owned();
        // Most of AMD's files name agents by it.
        agent.attributes.extend(logical.map(|logical| (LOGICAL_NODE.to_owned(), logical.to_string())));
        Self { logical: logical.unwrap_or(agent.node), agent }
    }

    pub fn from_json(json: &Value) -> Self {
        const GPU: u64 = 2;
        let fields = json.as_object().into_iter().flatten();
        let numbers = fields.filter_map(|(name, value)| Some((name.clone(), value.as_u64()?)));
        let memory = [("mem_width", "width"), ("max_mclk", "mem_clk_max")].into_iter().filter_map(|(ours, theirs)| {
            Some((ours.to_owned(), json["mem_banks"][0][theirs].as_u64().filter(|&value| value > 0)?))
        });
        let text = |name: &str| json[name].as_str().unwrap_or_default();
        Self::new(json["type"] == GPU, text("name"), text("product_name"), numbers.chain(memory))
    }
}

/// Puts a list in the order of its nodes, and gives each GPU its index.
pub fn number_gpus(mut agents: Vec<Listed>) -> Vec<Listed> {
    agents.sort_by_key(|listed| listed.agent.node);
    (0..).zip(agents.iter_mut().filter_map(|listed| listed.agent.gpu.as_mut())).for_each(|(index, gpu)| *gpu = index);
    agents
}

/// A system file describes one model of GPU, and not which GPUs there are.
pub fn model_only(agent: Agent) -> Vec<Listed> {
    vec![Listed { logical: u32::MAX, agent }]
}

/// Finds the agents that rows name.
pub struct Directory<'a> {
    agents: &'a [Listed],
    numbering: Option<Numbering>,
}

/// What the number in [`AgentNumber::Any`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    Logical,
    Node,
    AmongGpus,
    DriverId,
}

impl Numbering {
    /// The likeliest first.
    pub const ALL: [Self; 4] = [Self::Logical, Self::Node, Self::AmongGpus, Self::DriverId];

    fn of(self, listed: &Listed) -> Option<u32> {
        match self {
            Self::Logical => Some(listed.logical),
            Self::Node => Some(listed.agent.node),
            Self::AmongGpus => listed.agent.gpu,
            Self::DriverId => listed.agent.properties.get("gpu_id").map(|&id| id as u32),
        }
    }
}

impl<'a> Directory<'a> {
    pub fn new(agents: &'a [Listed], numbering: Option<Numbering>) -> Self {
        Self { agents, numbering }
    }

    /// Whether each of these numbers is that of a GPU.
    pub fn has_gpus(&self, numbers: &BTreeSet<AgentNumber>) -> bool {
        numbers.iter().all(|&number| self.find(number).is_some_and(|agent| agent.gpu.is_some()))
    }

    pub fn listed(&self) -> impl Iterator<Item = &'a Agent> + use<'a> {
        self.agents.iter().filter(|listed| listed.logical != u32::MAX).map(|listed| &listed.agent)
    }

    pub fn find(&self, number: AgentNumber) -> Option<&'a Agent> {
        match number {
            AgentNumber::Gpu(index) => self.listed().find(|agent| agent.gpu == Some(index)),
            AgentNumber::Cpu(index) => self.listed().filter(|agent| agent.gpu.is_none()).nth(index as usize),
            AgentNumber::Any(number) => {
                let (numbering, mut listed) = (self.numbering?, self.agents.iter().filter(|it| it.logical != u32::MAX));
                listed.find(|listed| numbering.of(listed) == Some(number)).map(|listed| &listed.agent)
            }
        }
    }

    /// The GPU that ran a dispatch. One that is not listed keeps the file's number, and has the properties of the listed
    /// ones if those are all of one model.
    pub fn gpu(&self, number: AgentNumber) -> Agent {
        self.find(number).filter(|agent| agent.gpu.is_some()).cloned().unwrap_or_else(|| {
            let mut gpus = self.agents.iter().map(|listed| &listed.agent).filter(|agent| agent.gpu.is_some());
            let alike = |a: &Agent, b: &Agent| (&a.arch, &a.product) == (&b.arch, &b.product);
            let model = gpus.next().filter(|first| gpus.all(|other| alike(first, other)));
            let (AgentNumber::Any(number) | AgentNumber::Gpu(number) | AgentNumber::Cpu(number)) = number;
            let mut agent = model.cloned().unwrap_or_default();
            (agent.node, agent.gpu) = (number, Some(number));
            agent.attributes.remove(LOGICAL_NODE);
            agent
        })
    }
}
