//! What formulas know of each GPU: the definitions for its architecture, and its properties.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rcap_expr::{Constants, Definition, DefinitionFile, Definitions, Origin, Sections};
use rcap_format::{Accumulate, Counter, CounterKind};

use super::corrections::{MemoryCeiling, Properties};
use super::{Gpu, GpuKey, Store};
use crate::error::Error;
use crate::message::{Code, Log};

/// GPUs that differ in any of these are different models, and their counters are never pooled.
const MODEL_PROPERTIES: [&str; 7] =
    ["cu_per_gpu", "num_xcd", "se_per_gpu", "total_l2_chan", "num_hbm_channels", "max_sclk", "max_mclk"];

#[derive(Default)]
pub(crate) struct Models {
    by_arch: BTreeMap<String, Definitions>,
    /// For each GPU, a number that it shares with the GPUs that are like it.
    of_gpu: Vec<usize>,
    /// One for each GPU.
    properties: Vec<Properties>,
    sections: Sections,
}

impl Models {
    pub fn new(store: &Store, log: &Log) -> Result<Self, Error> {
        let files = read_definition_files(&store.options.definition_files)?;
        let (mut models, mut distinct) = (Self::default(), IndexSet::new());
        models.sections = Sections::builtin();
        files.iter().for_each(|file| models.sections.add_file(file));
        for (key, gpu) in store.gpus() {
            let agent = &gpu.agent;
            if !models.by_arch.contains_key(&agent.arch) {
                let definitions = definitions(&agent.arch, Some(store), &files, &store.options.formulas)?;
                models.by_arch.insert(agent.arch.clone(), definitions);
            }
            let properties = Properties::new(store, key, &models.by_arch[&agent.arch]);
            let figures = MODEL_PROPERTIES.map(|name| properties.constants.get(name).map(f64::to_bits));
            models.properties.push(properties);
            models.of_gpu.push(distinct.insert_full((&agent.arch, &agent.product, figures)).0);
        }
        for (path, file) in store.options.definition_files.iter().zip(&files) {
            if !models.by_arch.is_empty()
                && file.sections().is_empty()
                && models.by_arch.keys().all(|arch| Definitions::empty(arch).add_file(file) == 0)
            {
                log.warn(
                    Code::UnusedDefinitions,
                    format!("{} defines nothing for the architectures of these GPUs", path.display()),
                );
            }
        }
        for (name, _) in &store.options.constants {
            let may_be_used = Constants::is_known(name)
                || name == "peak_hbm_gbps"
                || !files.is_empty()
                || store.options.formulas.iter().any(|(_, formula)| formula.contains(name))
                || store.gpus().any(|(_, gpu)| gpu.agent.properties.contains_key(name))
                || models.by_arch.values().any(|definitions| definitions.get(name).is_some());
            if !may_be_used {
                log.warn(
                    Code::UnknownConstant,
                    format!("no GPU property is called `{name}`; `ranalyze info --format json` lists them"),
                );
            }
        }
        Ok(models)
    }
}

pub(crate) fn read_definition_files(paths: &[std::path::PathBuf]) -> Result<Vec<DefinitionFile>, Error> {
    Ok(paths.iter().map(|path| DefinitionFile::read(path)).collect::<Result<_, _>>()?)
}

/// The catalogue, then what the captures stored, then what the user gives now.
pub(crate) fn definitions(
    arch: &str,
    store: Option<&Store>,
    files: &[DefinitionFile],
    formulas: &[(String, String)],
) -> Result<Definitions, Error> {
    let mut definitions = Definitions::builtin(arch);
    let inputs = store.iter().flat_map(|store| &store.inputs);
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

impl Store {
    /// A GPU's properties as formulas see them, corrected, and with the user's overrides.
    pub fn constants(&self, gpu: GpuKey) -> &Constants {
        &self.properties(gpu).constants
    }

    /// Where a GPU's `hbm_ceiling_gbps` comes from.
    pub fn memory_ceiling(&self, gpu: GpuKey) -> MemoryCeiling {
        self.properties(gpu).memory_ceiling
    }

    pub(crate) fn properties(&self, gpu: GpuKey) -> &Properties {
        &self.models.properties[gpu.index()]
    }

    /// What each name means for a GPU.
    pub fn definitions(&self, gpu: GpuKey) -> &Definitions {
        &self.models.by_arch[&self[gpu].agent.arch]
    }

    /// The catalogue's sections, and those of the user's definition files.
    pub fn sections(&self) -> &Sections {
        &self.models.sections
    }

    /// Whether a word names a metric on some GPU in use, or a recorded counter.
    pub fn is_metric(&self, word: &str) -> bool {
        let is_defined = |(key, gpu): (GpuKey, &Gpu)| gpu.used && self.definitions(key).get(word).is_some();
        let mut counters = self.layouts.iter().flat_map(|layout| &layout.counters);
        self.gpus().any(is_defined) || counters.any(|counter| counter.name == word || counter_key(counter) == word)
    }

    /// A number that a GPU shares with those of the same model.
    pub fn model_of(&self, gpu: GpuKey) -> usize {
        self.models.of_gpu[gpu.index()]
    }
}

/// The name under which formulas and tables find a stored counter. Another tool's total is `X_sum`, as in its files.
pub(crate) fn counter_key(counter: &Counter) -> String {
    let mode = match counter.accumulate {
        Accumulate::None if counter.kind == CounterKind::Total && !counter.name.ends_with("_sum") => {
            return format!("{}_sum", counter.name);
        }
        Accumulate::None => return counter.name.clone(),
        Accumulate::LowRes => rcap_expr::Accumulate::LowRes,
        Accumulate::HighRes => rcap_expr::Accumulate::HighRes,
    };
    rcap_expr::Reading::new(&counter.name, mode).to_string()
}
