//! What to show when the user names no metric, and how to collect what is missing.

use indexmap::IndexSet;
use rcap_expr::{Definition, Origin, Program};

use super::{RecordedCounters, gpu_classes};
use crate::store::GpuKey;
use crate::text::shell_word;
use crate::view::View;

/// Another tool's recording of up to this many counters was a choice of the user's, and is shown as it is.
const FEW_COUNTERS: usize = 64;

/// Our own metrics are in lower case; those in capitals are AMD's names.
fn is_ours(definition: &Definition) -> bool {
    *definition.origin() == Origin::Builtin && !definition.name().contains(char::is_uppercase)
}

/// What `rcap` was asked to collect. For other tools' files: the headline metrics that they can give, and the
/// recorded counters themselves if these are few.
pub fn default_metrics(view: &View) -> Vec<String> {
    let runs = view.inputs().iter().filter_map(|input| input.capture.metadata().run.as_ref());
    let requested = runs.flat_map(|run| &run.requested).map(|name| name.split(":device=").next().unwrap_or(name));
    let mut names: IndexSet<String> = requested.map(str::to_owned).collect();
    if names.is_empty() {
        for (gpu, layouts) in gpu_classes(view) {
            let recorded = RecordedCounters::new(view, layouts);
            if recorded.offers().len() <= FEW_COUNTERS {
                names.extend(recorded.offers().iter().map(|offer| offer.name().to_owned()));
            }
            let headline = view.definitions(gpu).set("headline").unwrap_or_default();
            names.extend(computable_of(view, gpu, &recorded, headline));
        }
    }
    names.into_iter().filter(|name| name != rcap_expr::DURATION).collect()
}

/// Every derived metric that the recorded counters can give, ours first.
pub fn computable_metrics(view: &View) -> Vec<String> {
    let mut names = IndexSet::new();
    for (gpu, layouts) in gpu_classes(view) {
        let mut derived: Vec<_> = view.definitions(gpu).iter().filter(|known| known.formula().is_some()).collect();
        derived.sort_by_key(|definition| !is_ours(definition));
        let derived = derived.iter().map(|definition| definition.name().to_owned()).collect();
        names.extend(computable_of(view, gpu, &RecordedCounters::new(view, layouts), derived));
    }
    names.into_iter().collect()
}

fn computable_of(view: &View, gpu: GpuKey, recorded: &RecordedCounters, names: Vec<String>) -> Vec<String> {
    if recorded.offers().is_empty() {
        return Vec::new();
    }
    let options = rcap_expr::Options::table();
    let program = Program::compile(view.definitions(gpu), &names, recorded.offers(), view.constants(gpu), &options);
    let counts = |metric: &&rcap_expr::Metric| metric.inputs.iter().any(|&at| program.inputs()[at].is_offer());
    program.metrics().iter().flatten().filter(counts).map(|metric| metric.name.clone()).collect()
}

/// The `rcap run` line that records these metrics for the same program.
pub(crate) fn collect_command(view: &View, metrics: &[&str]) -> String {
    let mut names = IndexSet::new();
    for &metric in metrics {
        // `rcap` does not know a formula that was typed here, so it is asked for the counters.
        let typed = view.options().formulas.iter().any(|(name, _)| name == metric);
        let gpu = if typed { view.chosen_gpus().next().map(|(gpu, _)| gpu) } else { None };
        match gpu.and_then(|gpu| view.definitions(gpu).requirements_with(metric, view.constants(gpu)).ok()) {
            Some(needs) => names.extend(needs.counters.iter().map(ToString::to_string)),
            None => drop(names.insert(metric.to_owned())),
        }
    }
    let files = view.options().definition_files.iter().map(|path| shell_word(&path.to_string_lossy()));
    let files: String = files.map(|path| format!("--defs {path} ")).collect();
    let names: Vec<String> = names.iter().map(|name| shell_word(name)).collect();
    rcap_command(view, &format!("{files}-m {}", names.join(",")))
}

/// The `rcap run` line for the same program, with these options.
pub(crate) fn rcap_command(view: &View, options: &str) -> String {
    let command = view.runs().iter().map(|run| &run.metadata.command).find(|command| !command.is_empty());
    let words = command.map(|words| words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "));
    format!("rcap run {options} -- {}", words.as_deref().unwrap_or("PROGRAM"))
}
