//! What a metric means, and how it came out in a data set.

use rcap_expr::{Constants, Definition, Definitions, ErrorKind};

use crate::metrics::model;
use crate::{Aggregate, Dataset, Dims, Error, GpuKey, Options};

/// Explained where the user names no architecture and gives no input.
const USUAL_ARCH: &str = "gfx942";

/// A counter, metric or constant on one architecture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The name that was asked about.
    pub name: String,
    /// The architecture, or the GPU model if there is a data set.
    pub gpu: String,
    /// Its formula or event, unit, description and origin. Absent for a constant, for `duration_ns` and for a value
    /// of which we know only that another tool recorded it.
    pub definition: Option<Definition>,
    /// The formula, with every metric in it replaced by its own.
    pub expansion: String,
    /// The metrics and counters that it is built on.
    pub parts: Vec<Definition>,
    /// The hardware counters that it needs.
    pub counters: Vec<String>,
    /// The GPU properties that it needs, with their values if there is a data set that has them.
    pub constants: Vec<(String, Option<f64>)>,
    /// What the data set gives for it.
    pub observed: Option<Observed>,
}

/// A metric over all chosen dispatches, or else samples, of one GPU model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observed {
    /// The pooled value.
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
pub fn explain(name: &str, arch: Option<&str>, options: &Options) -> Result<Explanation, Error> {
    let files = model::read_files(&options.definition_files)?;
    let on = |arch: &str| {
        let mut constants = Constants::new(arch);
        constants.extend(options.constants.iter().map(|(name, value)| (name, *value)));
        let definitions = model::definitions(arch, None, &files, &options.formulas)?;
        let mut explanation = describe(name, &definitions, &constants)?;
        explanation.constants.iter_mut().for_each(|(_, value)| *value = None);
        Ok(explanation)
    };
    let elsewhere = || rcap_expr::Gpu::all_typical().filter(|_| arch.is_none()).find_map(|gpu| on(&gpu.arch).ok());
    on(arch.unwrap_or(USUAL_ARCH)).or_else(|error| elsewhere().ok_or(error))
}

fn describe(name: &str, definitions: &Definitions, constants: &Constants) -> Result<Explanation, rcap_expr::Error> {
    let found = definitions.explain(name, constants)?;
    Ok(Explanation {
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

impl Dataset {
    /// Explains a name for each GPU model in the data set, with its value and those of its inputs.
    pub fn explain(&self, name: &str) -> Result<Vec<Explanation>, Error> {
        let metrics = self.probe(&[(name, &Dims::Device)]);
        let mut explanations = Vec::new();
        for class in &metrics.classes {
            let (definitions, constants) = (self.definitions(class.gpu), self.constants(class.gpu));
            let mut explanation = match (describe(name, definitions, &constants), &class.plans[0]) {
                (_, Err(fault)) if !fault.kind().is_unavailable() => return Err(fault.clone().into()),
                (Ok(explanation), _) => explanation,
                // It rests on something that was recorded and has no definition.
                (Err(_), _) => {
                    let (gpu, expansion, parts, counters, constants, observed) = Default::default();
                    let definition = definitions.get(name).map(|found| found.into_owned());
                    Explanation {
                        name: name.to_owned(),
                        gpu,
                        definition,
                        expansion,
                        parts,
                        counters,
                        constants,
                        observed,
                    }
                }
            };
            explanation.gpu = self[class.gpu].model();
            explanation.observed = Some(match &class.plans[0] {
                Ok(plan) => {
                    let pass = |&layout| self.layout(layout).pass;
                    let input = |(input, &feed): (&rcap_expr::Input, &usize)| {
                        let passes = class.supply.routes[class.supply.feeds[feed].route].iter().map(pass).collect();
                        InputValue { name: input.name.clone(), mean: None, passes }
                    };
                    let inputs = plan.program.inputs().iter().zip(&plan.feeds).map(input).collect();
                    self.observe(
                        name,
                        class.gpu,
                        Observed { inputs, cross_pass: plan.is_cross_pass(), ..Observed::default() },
                    )
                }
                Err(gap) => {
                    let can_collect = matches!(gap.kind(), ErrorKind::MissingInput | ErrorKind::NeedsCells);
                    let collect = can_collect.then(|| self.collect_command(&[name]));
                    Observed { gap: Some(gap.message().to_owned()), collect, ..Observed::default() }
                }
            });
            explanations.push(explanation);
        }
        if explanations.is_empty() {
            self.log.warn(self.why_empty(false));
            explanations.push(explain(name, None, &self.options)?);
        }
        Ok(explanations)
    }

    /// Fills in the values. Each input is read from the same passes as in the metric, so that they give its value.
    fn observe(&self, name: &str, gpu: GpuKey, mut observed: Observed) -> Observed {
        let mut metrics = self.probe(&[(name, &Dims::Device)]);
        let class = metrics.class_of(gpu);
        metrics.classes.iter_mut().for_each(|class| class.add_inputs_of_first());
        let of_dispatches =
            self.groups(&[], &metrics, Aggregate::Mean).into_iter().map(|group| (group.first.gpu, group.metrics));
        let of_samples = self.pool_samples(&metrics).into_iter().map(|(gpu, _, pooled)| (gpu, pooled));
        let is_it =
            |(gpu, pooled): &(GpuKey, Vec<crate::Pooled>)| metrics.class_of(*gpu) == class && pooled[0].rows() > 0;
        if let Some((_, pooled)) = of_dispatches.chain(of_samples).find(is_it) {
            (observed.value, observed.rows) = (pooled[0].value(), pooled[0].rows());
            observed.inputs.iter_mut().zip(&pooled[1..]).for_each(|(input, pooled)| input.mean = pooled.value());
        }
        let cause = match observed.rows {
            0 => "none of the chosen dispatches has all its inputs",
            _ if metrics.cells(gpu, 0).len() > 1 => "it has a value for each of several cells; see `ranalyze table`",
            _ => "it divides by zero",
        };
        observed.gap = observed.value.is_none().then(|| cause.to_owned());
        observed
    }
}
