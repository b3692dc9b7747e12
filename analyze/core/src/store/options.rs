//! What applies to every query on a store.

use std::path::PathBuf;

pub use rcap_import::AgentIndex;

/// How the inputs are read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Files of further definitions, which win over all others.
    pub definition_files: Vec<PathBuf>,
    /// Further metrics, as names and formulas, which win even over those.
    pub formulas: Vec<(String, String)>,
    /// Values that replace or add to every GPU's properties.
    pub constants: Vec<(String, f64)>,
    /// Whether to leave the inputs as they are, for comparing with AMD's tools. Otherwise what is known to be wrong
    /// is corrected or is null, and the passes of a merged workload are kept apart.
    pub as_recorded: bool,
    /// Further names of collectives, as `--collective` takes them. They win over what a capture says.
    pub collectives: Vec<String>,
    /// Names of kernels that are not collectives, as `--not-collective` takes them.
    pub not_collectives: Vec<String>,
    /// Whether dividing by zero gives 0, as in AMD's tools, rather than null.
    pub zero_on_division_by_zero: bool,
    /// How rocprofv3's CSV files number agents. If this is absent, it is worked out from the files.
    pub agent_index: Option<AgentIndex>,
}

impl Options {
    /// Those that bear on reading AMD's files.
    pub fn for_import(&self) -> rcap_import::Options {
        let mut options = rcap_import::Options::default();
        options.merge_passes = self.as_recorded;
        options.agent_index = self.agent_index;
        options
    }
}
