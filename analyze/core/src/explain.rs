//! What a metric means, and how it came out in a recording.

use rcap_expr::{Constants, Definition, Definitions, ErrorKind, Origin};

use crate::error::Error;
use crate::group::{self, Aggregate, AggregatedMetric};
use crate::metrics::{Dims, Metrics, collect_command};
use crate::store::{self, GpuKey, Options};
use crate::view::Scan;

/// Explained where the user names no architecture and gives no input.
const USUAL_ARCH: &str = "gfx942";

/// A counter, metric or constant on one architecture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The name that was asked about.
    pub name: String,
    /// The architecture, or the GPU model if there is an input.
    pub gpu: String,
    /// Its formula or event, unit, description and origin. Absent for a constant, for `duration_ns` and for a value
    /// of which we know only that another tool recorded it.
    pub definition: Option<Definition>,
    /// The formula, with every metric in it replaced by its own.
    pub expansion: String,
    /// The metrics and counters that it is built on.
    pub parts: Vec<Definition>,
    /// For one of our own metrics, the architectures on which a real recording has confirmed it.
    pub confirmed_on: Option<Vec<&'static str>>,
    /// The hardware counters that it needs.
    pub counters: Vec<String>,
    /// The GPU properties that it needs, with their values if there is an input that has them.
    pub constants: Vec<(String, Option<f64>)>,
    /// What the input gives for it.
    pub observed: Option<Observed>,
}

/// A metric over all chosen dispatches, or else samples, of one GPU model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observed {
    /// The aggregated value.
    pub value: Option<f64>,
    /// How many dispatches or samples it rests on.
    pub rows: u64,
    /// The recorded values that it is computed from.
    pub inputs: Vec<InputValue>,
    /// Whether no single pass has them all.
    pub cross_pass: bool,
    /// Why it is null.
    pub gap: Option<String>,
    /// The command that would record what is missing.
    pub collect: Option<String>,
}

/// One input of a metric.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InputValue {
    /// A counter's name, or `duration_ns`.
    pub name: String,
    /// The mean of its total over the GPU.
    pub mean: Option<f64>,
    /// The passes that it is read from.
    pub passes: Vec<u32>,
}

/// Explains a name without any data: for `arch`, or else for the MI300 series or the first GPU that has the name.
pub fn without_input(name: &str, arch: Option<&str>, options: &Options) -> Result<Explanation, Error> {
    let files = store::read_definition_files(&options.definition_files)?;
    let on = |arch: &str| {
        let mut constants = Constants::new(arch);
        constants.extend(options.constants.iter().map(|(name, value)| (name, *value)));
        let definitions = store::definitions(arch, None, &files, &options.formulas)?;
        let mut explanation = describe(name, &definitions, &constants)?;
        explanation.constants.iter_mut().for_each(|(_, value)| *value = None);
        Ok(explanation)
    };
    match arch {
        Some(arch) => on(arch),
        None => on(USUAL_ARCH)
            .or_else(|error| rcap_expr::Gpu::all_typical().find_map(|gpu| on(&gpu.arch).ok()).ok_or(error)),
    }
}

fn describe(name: &str, definitions: &Definitions, constants: &Constants) -> Result<Explanation, rcap_expr::Error> {
    let found = definitions.explain(name, constants)?;
    let is_ours = |found: &Definition| *found.origin() == Origin::Builtin && found.formula().is_some();
    Ok(Explanation {
        confirmed_on: found.definition.as_ref().is_some_and(is_ours).then(|| definitions.confirmed_on(name)),
        name: name.to_owned(),
        gpu: definitions.arch().to_owned(),
        definition: found.definition,
        expansion: found.expansion,
        parts: found.parts,
        counters: found.requirements.counters.iter().map(ToString::to_string).collect(),
        constants: found.requirements.constants.iter().map(|name| (name.clone(), constants.get(name))).collect(),
        observed: None,
    })
}

/// Explains a name for each GPU model in the scan, with its value and those of its inputs.
pub fn with_values(scan: &Scan, name: &str) -> Result<Vec<Explanation>, Error> {
    let metrics = Metrics::if_available(scan, &[name], &Dims::Device);
    let mut explanations = Vec::new();
    for class in &metrics.classes {
        let (definitions, constants) = (scan.definitions(class.gpu), scan.constants(class.gpu));
        let mut explanation = match (describe(name, definitions, constants), &class.plans[0]) {
            (_, Err(fault)) if !fault.kind().is_unavailable() => return Err(fault.clone().into()),
            (Ok(explanation), _) => explanation,
            // It rests on something that was recorded and has no definition.
            (Err(_), _) => {
                let (gpu, expansion, parts, confirmed_on, counters, constants, observed) = Default::default();
                let definition = definitions.get(name).map(|found| found.into_owned());
                Explanation {
                    name: name.to_owned(),
                    gpu,
                    definition,
                    expansion,
                    parts,
                    confirmed_on,
                    counters,
                    constants,
                    observed,
                }
            }
        };
        explanation.gpu = scan[class.gpu].model();
        explanation.observed = Some(match &class.plans[0] {
            Ok(plan) => {
                let pass = |&layout| scan.layout(layout).pass;
                let input = |input| {
                    let passes = class.gather.layouts_of(input).iter().map(pass).collect();
                    InputValue { name: plan.program.inputs()[input.index].name.clone(), mean: None, passes }
                };
                let inputs = plan.inputs.iter().map(input).collect();
                observe(
                    scan,
                    name,
                    class.gpu,
                    Observed { inputs, cross_pass: plan.is_cross_pass(), ..Observed::default() },
                )
            }
            Err(gap) => {
                let can_collect = matches!(gap.kind(), ErrorKind::MissingInput | ErrorKind::NeedsCells);
                let collect = can_collect.then(|| collect_command(scan, &[name]));
                Observed { gap: Some(gap.message().to_owned()), collect, ..Observed::default() }
            }
        });
        explanations.push(explanation);
    }
    if explanations.is_empty() {
        scan.log().add(scan.why_empty(false));
        explanations.push(without_input(name, None, scan.options())?);
    }
    Ok(explanations)
}

/// Fills in the values. Each input is read from the same passes as in the metric, so that they give its value.
fn observe(scan: &Scan, name: &str, gpu: GpuKey, mut observed: Observed) -> Observed {
    let mut metrics = Metrics::if_available(scan, &[name], &Dims::Device);
    let class = metrics.class_of(gpu);
    metrics.classes.iter_mut().for_each(|class| class.add_inputs_of_first());
    let of_dispatches = group::by_keys(&metrics, &[], Aggregate::Mean)
        .into_iter()
        .map(|group| (group.first.gpu, group.metrics.to_vec()));
    let of_samples = group::samples_by_gpu(&metrics).into_iter().map(|group| (group.gpu, group.metrics));
    let has_value =
        |(gpu, values): &(GpuKey, Vec<AggregatedMetric>)| metrics.class_of(*gpu) == class && values[0].rows() > 0;
    if let Some((_, values)) = of_dispatches.chain(of_samples).find(has_value) {
        observed.value = values[0].value();
        observed.rows = values[0].rows();
        observed.inputs.iter_mut().zip(&values[1..]).for_each(|(input, values)| input.mean = values.value());
    }
    let cause = match observed.rows {
        0 => "none of the chosen dispatches has all its inputs",
        _ if metrics.cells(gpu, 0).len() > 1 => "it has a value for each of several cells; see `ranalyze table`",
        _ => "it divides by zero",
    };
    observed.gap = observed.value.is_none().then(|| cause.to_owned());
    observed
}
