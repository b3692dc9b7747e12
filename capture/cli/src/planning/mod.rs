//! From the names that the user asked for to the passes of each GPU.

mod planned;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rcap_expr::{CounterInput, DefinitionFile, Definitions, ErrorKind, Gpu, Request};
use rcap_protocol::Filter;

use crate::rocm;
use planned::Passes;
pub use planned::{Planned, Target};

/// What to count.
#[derive(Clone, Default)]
pub struct CounterRequest {
    /// Lists of counters and metrics, as `-m` takes them.
    pub metrics: Vec<String>,
    pub sets: Vec<String>,
    /// A counter input file of rocprofv3.
    pub input_file: Option<PathBuf>,
    pub definition_files: Vec<PathBuf>,
}

/// Names that share a filter. Each group gets passes of its own.
struct Job {
    groups: Vec<Vec<Request>>,
    sets: Vec<String>,
    filter: Filter,
    gpus: Vec<u32>,
}

impl CounterRequest {
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty() && self.sets.is_empty() && self.input_file.is_none()
    }

    /// The catalogue, this host's ROCm installation and `--defs`, for one architecture.
    pub fn definitions(&self, arch: &str, warnings: &mut Vec<String>) -> Result<Definitions> {
        let mut definitions = Definitions::builtin(arch);
        if let Err(error) = add_installed_definitions(&mut definitions) {
            warnings.push(format!("ROCm's own counter definitions are not used: {error}"));
        }
        for path in &self.definition_files {
            if definitions.add_file(&DefinitionFile::read(path)?) == 0 {
                warnings.push(format!("{} defines nothing for {arch}", path.display()));
            }
        }
        Ok(definitions)
    }

    /// Plans for each target. A name that only some of them know is counted on those; one that none knows is an error.
    pub fn plan(&self, targets: &[Target]) -> Result<Planned> {
        let mut planned = Planned::default();
        let jobs = self.jobs(&mut planned)?;
        let wants_counters = jobs
            .iter()
            .any(|job| job.groups.iter().any(|group| !group.is_empty()) || job.sets.iter().any(|set| set != "timing"));
        if !wants_counters && self.definition_files.is_empty() {
            planned.gpus = targets.iter().map(|target| (target.clone(), Passes::default())).collect();
            return Ok(planned);
        }

        let mut by_arch = HashMap::new();
        for target in targets {
            if !by_arch.contains_key(&target.arch) {
                by_arch.insert(target.arch.clone(), self.definitions(&target.arch, &mut planned.warnings)?);
            }
        }
        let mut unknown = BTreeMap::new();
        let mut known_plans: HashMap<_, Passes> = HashMap::new();
        for target in targets {
            let definitions = &by_arch[&target.arch];
            let mut wanted = Vec::new();
            for job in
                jobs.iter().filter(|job| job.gpus.is_empty() || target.gpu.is_none_or(|gpu| job.gpus.contains(&gpu)))
            {
                wanted.push((job, names_for(job, target, definitions, &mut unknown)?));
            }
            let key = (
                &target.arch,
                wanted.iter().map(|(job, groups)| (std::ptr::from_ref(*job), groups.clone())).collect::<Vec<_>>(),
            );
            let passes = match known_plans.get(&key) {
                Some(passes) => passes.clone(),
                None => planned.add_plan(definitions, &wanted, wants_counters)?,
            };
            planned.gpus.push((target.clone(), known_plans.entry(key).or_insert(passes).clone()));
        }

        for ((name, arch), error) in unknown {
            // On a GPU that cannot count at all, every name is unknown; the run goes ahead if another model knows it.
            let is_real = || {
                Gpu::typical(&arch).is_none()
                    && Gpu::all_typical().any(|gpu| Definitions::builtin(&gpu.arch).get(&name).is_some())
            };
            if planned.requested.contains(&name) {
                planned.warnings.push(format!("{name} is not counted on {arch}, which does not have it"));
            } else if !is_real() {
                // One of these may be why the name is unknown.
                planned.warnings.iter().for_each(crate::messages::warn);
                return Err(error.into());
            }
        }
        Ok(planned)
    }

    fn jobs(&self, planned: &mut Planned) -> Result<Vec<Job>> {
        let mut names = Vec::new();
        for list in &self.metrics {
            names.extend(Request::parse_list(list)?);
        }
        if names.is_empty() && !self.metrics.is_empty() {
            bail!("-m names no counter or metric");
        }
        let mut jobs =
            vec![Job { groups: vec![names], sets: self.sets.clone(), filter: Filter::default(), gpus: Vec::new() }];
        if let Some(path) = &self.input_file {
            let input = CounterInput::read(path)?;
            planned.warnings.extend(input.warnings);
            for job in input.jobs {
                planned.rotates |= job.groups.len() > 1;
                if let Some(interval) = job.rotation_interval.and_then(NonZeroU32::new) {
                    let first = *planned.multiplex_interval.get_or_insert(interval);
                    let path = path.display();
                    ensure!(
                        first == interval,
                        "{path} sets pmc_group_interval to {first} and to {interval}; a run has one interval"
                    );
                }
                let (include, exclude) = (Vec::from_iter(job.kernel_include), Vec::from_iter(job.kernel_exclude));
                for pattern in include.iter().chain(&exclude) {
                    parse_pattern(pattern).with_context(|| format!("in {}", path.display()))?;
                }
                let filter = Filter { include, exclude, launches: job.launches };
                jobs.push(Job { groups: job.groups, sets: Vec::new(), filter, gpus: job.gpus });
            }
        }
        Ok(jobs)
    }

    /// The GPU numbers that `NAME:device=N` mentions.
    pub fn devices(&self) -> Vec<u32> {
        let requests = self.metrics.iter().flat_map(|list| Request::parse_list(list).unwrap_or_default());
        requests.filter_map(|request| request.device).collect()
    }
}

/// Adds the definitions of ROCm's usual installation or, without one, of a wheel or of `/opt/rocm/core`.
fn add_installed_definitions(definitions: &mut Definitions) -> Result<(), rcap_expr::Error> {
    if definitions.add_installed_rocm()?.is_none()
        && let Some(folder) = rocm::definitions_folder()
    {
        definitions.add_rocm(&folder)?;
    }
    Ok(())
}

/// Checks a regular expression with the engine that the capture library uses.
pub fn parse_pattern(text: &str) -> Result<String> {
    regex_lite::Regex::new(text).with_context(|| format!("`{text}` is not a regular expression"))?;
    Ok(text.to_owned())
}

/// A job's groups as one GPU can count them. What it cannot goes into `unknown`.
fn names_for(
    job: &Job,
    target: &Target,
    definitions: &Definitions,
    unknown: &mut BTreeMap<(String, String), rcap_expr::Error>,
) -> Result<Vec<Vec<String>>> {
    let mut groups = Vec::new();
    for group in &job.groups {
        let mut names = Vec::new();
        for set in &job.sets {
            names.extend(definitions.set(set)?);
        }
        for request in
            group.iter().filter(|request| request.device.zip(target.gpu).is_none_or(|(only, gpu)| only == gpu))
        {
            match definitions.plan(&[&request.name]) {
                Ok(_) => names.push(request.name.clone()),
                Err(error) if matches!(error.kind(), ErrorKind::UnknownName | ErrorKind::Unsupported) => {
                    unknown.insert((request.name.clone(), target.arch.clone()), error);
                }
                Err(error) => return Err(error.into()),
            }
        }
        groups.push(names);
    }
    Ok(groups)
}
