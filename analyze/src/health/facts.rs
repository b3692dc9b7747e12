//! GPU properties that contradict the counters or the GPU's model. Other tools read them from text, and misread them.

use rcap_expr::Constants;
use rcap_format::Dimension;

use crate::text::number;
use crate::{Dataset, GpuKey, Message};

const L2_CHANNELS_PER_DIE: f64 = 16.0;

/// Every whole MI300 and MI350 part has eight stacks of HBM, of 16 channels each.
const HBM_CHANNELS: f64 = 128.0;

/// The dies of a part or partition with this many compute units.
fn dies_by_model(arch: &str, cus: f64) -> Option<f64> {
    let per_die: &[f64] = match arch {
        "gfx940" | "gfx941" | "gfx942" => &[38.0, 20.0],
        "gfx950" => &[32.0],
        _ => &[],
    };
    per_die.iter().map(|per_die| cus / per_die).find(|dies| [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].contains(dies))
}

impl Dataset {
    /// The properties that must be wrong, each with its right value, and what shows it.
    fn corrections(&self, gpu: GpuKey) -> (Vec<(&'static str, f64)>, String) {
        let (constants, arch) = (self.constants(gpu), self[gpu].agent.arch.as_str());
        let dims =
            self.layouts_of(gpu).flat_map(|layout| &self.layout(layout).counters).flat_map(|counter| &counter.dims);
        let is_own = !self[self[gpu].run].facts.plan.is_empty();
        let counted = dims.filter(|dim| is_own && dim.0 == Dimension::Xcc).map(|dim| f64::from(dim.1)).reduce(f64::max);
        let cus = constants.get("cu_per_gpu").unwrap_or(f64::NAN);
        let (dies, witness) = match (counted, dies_by_model(arch, cus)) {
            (Some(dies), _) => (dies, format!("the counters come from {dies} dies")),
            (None, Some(dies)) => (dies, format!("a {arch} with {cus} CUs has {dies} dies")),
            (None, None) => return Default::default(),
        };
        let mut expected = vec![("num_xcd", dies)];
        if dies_by_model(arch, cus).is_some() {
            expected.push(("total_l2_chan", dies * L2_CHANNELS_PER_DIE));
            expected.extend((dies >= 6.0).then_some(("num_hbm_channels", HBM_CHANNELS)));
        }
        expected.retain(|&(name, right)| constants.get(name).is_some_and(|recorded| recorded != right));
        (expected, witness)
    }

    /// A GPU's properties, with those that must be wrong put right, unless the user gave them.
    pub(crate) fn mended_constants(&self, gpu: GpuKey) -> Constants {
        let mut constants = self.constants(gpu);
        constants.extend(self.corrections(gpu).0);
        constants.extend(self.options.constants.iter().map(|(name, value)| (name, *value)));
        constants
    }

    pub(super) fn doubt_facts(&self) -> Vec<Message> {
        let mut doubts = Vec::new();
        for (gpu, _) in self.classify(&[]).0.into_iter().filter(|(_, layouts)| !layouts.is_empty()) {
            let (constants, (corrections, witness)) = (self.constants(gpu), self.corrections(gpu));
            if !corrections.is_empty() {
                let recorded = |name| number(constants.get(name).unwrap_or(0.0));
                let wrong: Vec<_> =
                    corrections.iter().map(|(name, _)| format!("{name} is {}", recorded(name))).collect();
                let flags: Vec<_> = corrections.iter().map(|(name, right)| format!("--const {name}={right}")).collect();
                doubts.push(Message::warning(format!(
                    "the system facts are wrong: {}, but {witness}. Metrics that use them are wrong too, unless you \
                     give {}; verdicts assume these",
                    wrong.join(", "),
                    flags.join(" "),
                )));
            }
            let clocks = ["max_sclk", "max_mclk"].into_iter().filter(|name| constants.get(name).is_none());
            let flags: Vec<_> = clocks.map(|name| format!("--const {name}=MHZ")).collect();
            if !flags.is_empty() && !self[gpu].agent.arch.is_empty() {
                let flags = flags.join(" ");
                doubts.push(Message::note(format!(
                    "a highest clock was not recorded, so some peaks are unknown; give {flags}"
                )));
            }
            if let Some(level) = self[gpu].agent.attributes.get("power_level").filter(|level| is_slow(level)) {
                doubts.push(Message::warning(format!("the power level was `{level}`, which holds the clocks low")));
            }
        }
        doubts
    }
}

fn is_slow(power_level: &str) -> bool {
    matches!(power_level, "low" | "profile_min_sclk" | "profile_min_mclk")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_and_partitions_are_known_by_their_compute_units() {
        let dies = [304.0, 228.0, 80.0, 38.0, 100.0].map(|cus| dies_by_model("gfx942", cus));
        assert_eq!(dies, [Some(8.0), Some(6.0), Some(4.0), Some(1.0), None]);
        assert_eq!(dies_by_model("gfx90a", 104.0), None);
    }
}
