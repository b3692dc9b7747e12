//! The metrics of `--set`, and counts per wave, cycle or second.

use indexmap::IndexSet;
use rcap_expr::{Definitions, ErrorKind, Per, Program};

use super::{RecordedCounters, gpu_classes, rcap_command};
use crate::error::Error;
use crate::message::Code;
use crate::text::{shell_word, some_of};
use crate::view::Scan;

/// The metrics of a named set, or else of a section, that the recording can give. A note names those that it cannot.
pub fn metrics_of_set(scan: &Scan, set: &str) -> Result<Vec<String>, Error> {
    let (mut given, mut uncollected, mut unknown) = (IndexSet::new(), IndexSet::new(), IndexSet::new());
    let classes = gpu_classes(scan);
    if classes.is_empty() {
        Definitions::builtin("").set_on_any_architecture(set)?;
    }
    for (gpu, layouts) in classes {
        let definitions = scan.definitions(gpu);
        let names = definitions.set_on_any_architecture(set)?;
        let (recorded, options) = (RecordedCounters::new(scan, layouts), rcap_expr::Options::table());
        let program = Program::compile(definitions, &names, recorded.offers(), scan.constants(gpu), &options);
        for (name, metric) in names.into_iter().zip(program.metrics()) {
            match metric.as_ref().map_err(|error| (error.kind(), error)) {
                Ok(_) => drop(given.insert(name)),
                Err((ErrorKind::MissingInput | ErrorKind::NeedsCells, _)) => drop(uncollected.insert(name)),
                Err((ErrorKind::MissingConstant, _)) => drop(unknown.insert(name)),
                Err((kind, _)) if kind.is_unavailable() => {}
                Err((_, fault)) => return Err(fault.clone().into()),
            }
        }
    }
    let left_out = |names: &IndexSet<&str>| {
        let names = Vec::from_iter(names.difference(&given));
        (!names.is_empty()).then(|| some_of(&names, 4))
    };
    if let Some(names) = left_out(&uncollected) {
        let command = rcap_command(scan, &format!("--set {}", shell_word(set)));
        scan.log()
            .note(Code::HowToCollect, format!("left out for lack of counters: {names}; to collect them: {command}"));
    }
    if let Some(names) = left_out(&unknown) {
        let text = format!("left out for lack of a GPU property, which `ranalyze explain` names: {names}");
        scan.log().note(Code::MetricUnavailable, text);
    }
    Ok(given.into_iter().map(str::to_owned).collect())
}

/// Replaces each count by that count per wave, cycle or second. Ratios, rates and properties stay.
pub fn counts_per(scan: &Scan, names: Vec<String>, per: Per) -> Vec<String> {
    let classes = gpu_classes(scan);
    let divided = |name: &str| classes.iter().find_map(|(gpu, _)| scan.definitions(*gpu).per(name, per));
    names.into_iter().map(|name| divided(&name).unwrap_or(name)).collect()
}
