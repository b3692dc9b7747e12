//! Choices that AMD's files leave open.

/// How files are read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Merge a workload's passes into one, as rocprof-compute does, even where its files tell them apart.
    pub merge_passes: bool,
    /// How the CSV files number agents. If this is absent, it is worked out from the files.
    pub agent_index: Option<AgentIndex>,
}

/// The values of rocprofv3's `--agent-index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentIndex {
    /// The node in the driver's topology.
    Absolute,
    /// The index among the nodes that the process could see. This is rocprofv3's default.
    Relative,
    /// The index among the GPUs.
    TypeRelative,
}
