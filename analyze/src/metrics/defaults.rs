//! What to show when the user names no metric, and how to collect what is missing.

use indexmap::IndexSet;
use rcap_expr::{Definition, Origin, Program};

use super::Stock;
use crate::text::shell_word;
use crate::{Dataset, GpuKey};

/// Another tool's recording of up to this many counters was a choice of the user's, and is shown as it is.
const FEW_COUNTERS: usize = 64;

/// Our own metrics are in lower case; those in capitals are AMD's names.
fn is_ours(definition: &Definition) -> bool {
    *definition.origin() == Origin::Builtin && !definition.name().contains(char::is_uppercase)
}

impl Dataset {
    /// What `rcap` was asked to collect. For other tools' files: the headline metrics that they can give, and the
    /// recorded counters themselves if these are few.
    pub fn default_metrics(&self) -> Vec<String> {
        let runs = self.inputs.iter().filter_map(|input| input.capture.metadata().run.as_ref());
        let requested = runs.flat_map(|run| &run.requested).map(|name| name.split(":device=").next().unwrap_or(name));
        let mut names: IndexSet<String> = requested.map(str::to_owned).collect();
        if names.is_empty() {
            for (gpu, layouts) in self.classify(&[]).0 {
                let stock = Stock::new(self, layouts);
                if stock.offers.len() <= FEW_COUNTERS {
                    names.extend(stock.offers.iter().map(|offer| offer.name().to_owned()));
                }
                let headline = self.definitions(gpu).set("full").unwrap_or_default();
                names.extend(self.computable_of(gpu, &stock, headline));
            }
        }
        names.into_iter().filter(|name| name != rcap_expr::DURATION).collect()
    }

    /// Every derived metric that the recorded counters can give, ours first.
    pub fn computable_metrics(&self) -> Vec<String> {
        let mut names = IndexSet::new();
        for (gpu, layouts) in self.classify(&[]).0 {
            let mut derived: Vec<_> = self.definitions(gpu).iter().filter(|known| known.formula().is_some()).collect();
            derived.sort_by_key(|definition| !is_ours(definition));
            let derived = derived.iter().map(|definition| definition.name().to_owned()).collect();
            names.extend(self.computable_of(gpu, &Stock::new(self, layouts), derived));
        }
        names.into_iter().collect()
    }

    fn computable_of(&self, gpu: GpuKey, stock: &Stock, names: Vec<String>) -> Vec<String> {
        if stock.offers.is_empty() {
            return Vec::new();
        }
        let options = rcap_expr::Options::table();
        let program = Program::compile(self.definitions(gpu), &names, &stock.offers, &self.constants(gpu), &options);
        let counts = |metric: &&rcap_expr::Metric| metric.inputs.iter().any(|&at| !program.inputs()[at].is_duration);
        program.metrics().iter().flatten().filter(counts).map(|metric| metric.name.clone()).collect()
    }

    /// The `rcap run` line that records these metrics for the same program.
    pub(crate) fn collect_command(&self, metrics: &[&str]) -> String {
        let mut names = IndexSet::new();
        for &metric in metrics {
            // `rcap` does not know a formula that was typed here, so it is asked for the counters.
            let typed = self.options.formulas.iter().any(|(name, _)| name == metric);
            let gpu = self.chosen_gpus().next().filter(|_| typed).map(|(gpu, _)| gpu);
            match gpu.and_then(|gpu| self.definitions(gpu).requirements_with(metric, &self.constants(gpu)).ok()) {
                Some(needs) => names.extend(needs.counters.iter().map(ToString::to_string)),
                None => drop(names.insert(metric.to_owned())),
            }
        }
        let files = self.options.definition_files.iter().map(|path| shell_word(&path.to_string_lossy()));
        let files: String = files.map(|path| format!("--defs {path} ")).collect();
        self.rcap_command(&format!("{files}-m {}", shell_word(&Vec::from_iter(names).join(","))))
    }

    pub(crate) fn rcap_command(&self, options: &str) -> String {
        let command = self.runs().iter().map(|run| &run.facts.command).find(|command| !command.is_empty());
        let words = command.map(|words| words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "));
        format!("rcap run {options} -- {}", words.as_deref().unwrap_or("PROGRAM"))
    }
}
