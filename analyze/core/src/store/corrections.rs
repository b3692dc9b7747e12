//! GPU properties that contradict the counters or the GPU's model. Other tools read them from text, and misread them.

use rcap_expr::{Architecture, Constants};
use rcap_format::Dimension;

use super::{GpuKey, Store};

/// The properties of one GPU that must be wrong.
#[derive(Default)]
pub(crate) struct Corrections {
    /// Each with its right value.
    pub values: Vec<(&'static str, f64)>,
    /// What shows that they are wrong, as a clause.
    pub evidence: String,
}

impl Store {
    pub(crate) fn corrections(&self, gpu: GpuKey) -> Corrections {
        if self.options.as_recorded {
            return Corrections::default();
        }
        let (constants, arch) = (self.constants(gpu), self[gpu].agent.arch.as_str());
        let architecture = Architecture::of(arch);
        let cus = constants.get("cu_per_gpu").unwrap_or(f64::NAN);
        let by_model = architecture.xcds_with(cus);
        let (xcds, evidence) = match (self.counted_xcds(gpu), by_model) {
            (Some(xcds), _) => (xcds, format!("the counters come from {xcds} XCDs")),
            (None, Some(xcds)) => (xcds, format!("a {arch} with {cus} CUs has {xcds} XCDs")),
            (None, None) => return Corrections::default(),
        };
        let mut values = vec![("num_xcd", xcds)];
        if by_model.is_some() {
            values.extend(architecture.l2_channels_per_xcd.map(|channels| ("total_l2_chan", xcds * channels)));
            values.extend(architecture.hbm_channels_with(xcds).map(|channels| ("num_hbm_channels", channels)));
        }
        values.retain(|&(name, right)| constants.get(name).is_some_and(|recorded| recorded != right));
        Corrections { values, evidence }
    }

    /// The XCDs that `rcap` read counters from. The importer only infers the shapes of other tools' counters.
    fn counted_xcds(&self, gpu: GpuKey) -> Option<f64> {
        if self[self[gpu].run].metadata.plan.is_empty() {
            return None;
        }
        let counters = self.layouts_of(gpu).flat_map(|layout| &self.layout(layout).counters);
        let dims = counters.flat_map(|counter| &counter.dims).filter(|(dimension, _)| *dimension == Dimension::Xcc);
        dims.map(|&(_, extent)| extent).max().map(f64::from)
    }

    /// A GPU's properties, with those that must be wrong corrected, unless the user gave them.
    pub(crate) fn corrected_constants(&self, gpu: GpuKey) -> Constants {
        let mut constants = self.constants(gpu);
        constants.extend(self.corrections(gpu).values);
        constants.extend(self.options.constants.iter().map(|(name, value)| (name, *value)));
        constants
    }
}
