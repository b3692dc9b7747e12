//! What formulas know of each GPU: the definitions for its architecture, and its properties.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rcap_expr::{Constants, Definition, DefinitionFile, Definitions, Origin};

use crate::{Dataset, Error, GpuKey};

/// GPUs that differ in any of these are unlike, and their counters are never pooled.
const MODEL_PROPERTIES: [&str; 7] =
    ["cu_per_gpu", "num_xcd", "se_per_gpu", "total_l2_chan", "num_hbm_channels", "max_sclk", "max_mclk"];

#[derive(Default)]
pub(crate) struct Models {
    by_arch: BTreeMap<String, Definitions>,
    /// For each GPU, a number that it shares with the GPUs that are like it.
    of_gpu: Vec<usize>,
}

impl Models {
    pub fn new(dataset: &Dataset) -> Result<Self, Error> {
        let files = read_files(&dataset.options.definition_files)?;
        let (mut models, mut distinct) = (Self::default(), IndexSet::new());
        for (key, gpu) in dataset.gpus() {
            let agent = &gpu.agent;
            if !models.by_arch.contains_key(&agent.arch) {
                let definitions = definitions(&agent.arch, Some(dataset), &files, &dataset.options.formulas)?;
                models.by_arch.insert(agent.arch.clone(), definitions);
            }
            let constants = dataset.constants(key);
            let figures = MODEL_PROPERTIES.map(|name| constants.get(name).map(f64::to_bits));
            models.of_gpu.push(distinct.insert_full((&agent.arch, &agent.product, figures)).0);
        }
        for (path, file) in dataset.options.definition_files.iter().zip(&files) {
            if !models.by_arch.is_empty()
                && models.by_arch.keys().all(|arch| Definitions::empty(arch).add_file(file) == 0)
            {
                dataset.log.warn(format!("{} defines nothing for the architectures of these GPUs", path.display()));
            }
        }
        for (name, _) in &dataset.options.constants {
            let may_be_used = Constants::is_known(name)
                || !files.is_empty()
                || dataset.options.formulas.iter().any(|(_, formula)| formula.contains(name))
                || dataset.gpus().any(|(_, gpu)| gpu.agent.properties.contains_key(name))
                || models.by_arch.values().any(|definitions| definitions.get(name).is_some());
            if !may_be_used {
                dataset
                    .log
                    .warn(format!("no GPU property is called `{name}`; `ranalyze info --format json` lists them"));
            }
        }
        Ok(models)
    }
}

pub(crate) fn read_files(paths: &[std::path::PathBuf]) -> Result<Vec<DefinitionFile>, Error> {
    Ok(paths.iter().map(|path| DefinitionFile::read(path)).collect::<Result<_, _>>()?)
}

/// The catalogue, then what the captures stored, then what the user gives now.
pub(crate) fn definitions(
    arch: &str,
    dataset: Option<&Dataset>,
    files: &[DefinitionFile],
    formulas: &[(String, String)],
) -> Result<Definitions, Error> {
    let mut definitions = Definitions::builtin(arch);
    let inputs = dataset.iter().flat_map(|dataset| &dataset.inputs);
    for stored in inputs.flat_map(|input| &input.capture.metadata().definitions).filter(|stored| stored.arch == arch) {
        let definition = match (&stored.block, stored.event, &stored.expression) {
            (Some(block), Some(event), _) => Definition::counter(&stored.name, block, event),
            (_, _, Some(formula)) => Definition::metric(&stored.name, formula),
            _ => continue,
        };
        let origin = match Origin::from_text(&stored.origin) {
            // Never the command line, or `--defs` could not correct it.
            _ if stored.overrides => Origin::File(format!("{}, stored in the capture", stored.origin)),
            origin @ (Origin::Builtin | Origin::Rocm(_)) => origin,
            _ => Origin::Rocm(stored.origin.clone()),
        };
        definitions.add(definition.with_description(&stored.description).with_origin(origin));
    }
    for file in files {
        definitions.add_file(file);
    }
    formulas.iter().try_for_each(|(name, formula)| definitions.define(name, formula))?;
    Ok(definitions)
}

impl Dataset {
    /// A GPU's properties as formulas see them, with the user's corrections.
    pub fn constants(&self, gpu: GpuKey) -> Constants {
        let agent = &self[gpu].agent;
        let mut constants = Constants::new(&agent.arch);
        constants.extend(agent.properties.iter().map(|(name, &value)| (name, value as f64)));
        constants.extend(self.options.constants.iter().map(|(name, value)| (name, *value)));
        constants
    }

    /// What each name means for a GPU.
    pub fn definitions(&self, gpu: GpuKey) -> &Definitions {
        &self.models.by_arch[&self[gpu].agent.arch]
    }

    pub(crate) fn model_of(&self, gpu: GpuKey) -> usize {
        self.models.of_gpu[gpu.index()]
    }
}
