//! rocprofv3's counter input files (`-i`): text, YAML and JSON.

use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::command_line::{parse_range, split_names};
use crate::error::{excerpt, suggestion};
use crate::load::{file_error, from_yaml, read_text};
use crate::{Accumulate, Error, ErrorKind, Reading};

/// A counter or metric that was asked for: `NAME`, or `NAME:device=N` for one GPU only.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The name, which may be indexed, as in `TCC_HIT[3]`.
    pub name: String,
    /// The only GPU to count it on.
    pub device: Option<u32>,
}

/// What a counter input file asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterInput {
    /// One per `pmc:` line or `jobs` entry.
    pub jobs: Vec<Job>,
    /// One sentence for each setting in the file that has no effect here.
    pub warnings: Vec<String>,
}

/// One run's counters and filters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// One group for `pmc`, several for `pmc_groups`, and none for a job without counters.
    pub groups: Vec<Vec<Request>>,
    /// `pmc_group_interval`: how many of a GPU's dispatches each group counts before the next takes over.
    pub rotation_interval: Option<u32>,
    /// A regular expression that the kernel's name must contain.
    pub kernel_include: Option<String>,
    /// A regular expression that it must not contain.
    pub kernel_exclude: Option<String>,
    /// Launches of each kernel, from 1. Empty means all.
    pub launches: Vec<RangeInclusive<u64>>,
    /// GPU numbers. Empty means all.
    pub gpus: Vec<u32>,
}

impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, qualifier) =
            text.trim().split_once(':').map_or((text.trim(), None), |(name, rest)| (name, Some(rest)));
        match qualifier.map(|text| text.strip_prefix("device=")?.parse().ok()) {
            device @ (None | Some(Some(_))) if !name.is_empty() => {
                Ok(Self { name: name.into(), device: device.flatten() })
            }
            _ => {
                Err(Error::new(ErrorKind::Syntax, format!("expected NAME or NAME:device=N, found `{}`", excerpt(text))))
            }
        }
    }
}

impl Request {
    /// Splits names at commas and blanks.
    ///
    /// Older files ask for `SQ_ACCUM_PREV_HIRES` or `SQ_ACCUM_PREV` right after a level counter, to add that one up.
    /// These become `accumulate(…)` of it.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, Error> {
        let mut requests: Vec<Self> = Vec::new();
        for word in split_names(text) {
            let mut request: Self = word.parse()?;
            let mode = match request.name.as_str() {
                "SQ_ACCUM_PREV" => Some(Accumulate::LowRes),
                "SQ_ACCUM_PREV_HIRES" => Some(Accumulate::HighRes),
                _ => None,
            };
            if let Some(mode) = mode
                && let Some(level) = requests.iter().rfind(|earlier| earlier.name.starts_with("SQ"))
            {
                request.name = Reading::new(&level.name, mode).to_string();
            }
            requests.push(request);
        }
        Ok(requests)
    }
}

impl CounterInput {
    /// Reads a file. The layout is recognised by content.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_text(path)?, &path.display().to_string())
    }

    /// Parses text. `label` stands for the file in messages.
    pub fn parse(text: &str, label: &str) -> Result<Self, Error> {
        let mut lines = text.lines().map(|line| line.trim_start().trim_start_matches(['"', '\'']));
        let structured = lines.any(|line| line.starts_with('{') || line.starts_with("jobs"));
        let input = if structured { parse_jobs(text, label)? } else { parse_lines(text, label)? };
        if input.jobs.is_empty() {
            return Err(Error::new(ErrorKind::File, format!("{label}: has no `pmc:` line and no entry under `jobs`")));
        }
        Ok(input)
    }
}

fn parse_lines(text: &str, label: &str) -> Result<CounterInput, Error> {
    let (mut input, mut filters, mut kernels) = (CounterInput::default(), Job::default(), Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default().trim();
        let fail =
            |expected: &str| file_error(label, number, format!("expected {expected}, found `{}`", excerpt(line)));
        let (key, value) = line.split_once(':').unwrap_or((line, ""));
        let words = value.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
        match key.trim().to_ascii_lowercase().as_str() {
            "pmc" => {
                let group = Request::parse_list(value).map_err(|error| file_error(label, number, error))?;
                input.jobs.push(Job { groups: Vec::from_iter((!group.is_empty()).then_some(group)), ..Job::default() });
            }
            "gpu" => {
                let gpus = words.map(str::parse).collect::<Result<Vec<u32>, _>>();
                filters.gpus.extend(gpus.map_err(|_| fail("GPU numbers"))?);
            }
            "kernel" => kernels.extend(words.map(regex_lite::escape)),
            "range" if value.trim().is_empty() => {}
            "range" => input.warnings.push(format!(
                "{label}:{number}: `range` is ignored, as in rocprofv3; --launches chooses launches of each kernel"
            )),
            _ if line.is_empty() => {}
            _ => return Err(fail("`pmc:`, `gpu:`, `kernel:` or `range:`")),
        }
    }
    for job in &mut input.jobs {
        job.gpus.clone_from(&filters.gpus);
        job.kernel_include = (!kernels.is_empty()).then(|| kernels.join("|"));
    }
    Ok(input)
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<IndexMap<String, Value>>,
}

fn parse_jobs(text: &str, label: &str) -> Result<CounterInput, Error> {
    let file: Jobs = if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|error| file_error(label, error.line(), error))?
    } else {
        from_yaml(text, label)?
    };
    let mut input = CounterInput::default();
    let mut ignored = indexmap::IndexSet::new();
    for (number, settings) in (1..).zip(&file.jobs) {
        let mut job = Job::default();
        for (key, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
            let fail =
                |why: String| Error::new(ErrorKind::File, format!("{label}: job {number}, `{}`: {why}", excerpt(key)));
            if !apply_setting(&mut job, key, value).map_err(fail)? {
                ignored.insert(key.as_str());
            }
        }
        job.groups.retain(|group| !group.is_empty());
        input.jobs.push(job);
    }
    let known = ["pmc", "pmc_groups", "kernel_include_regex", "kernel_exclude_regex", "kernel_iteration_range"];
    let warning = |key: &str| format!("{label}: `{}` is ignored{}", excerpt(key), suggestion(key, known));
    input.warnings.extend(ignored.into_iter().map(warning));
    Ok(input)
}

/// Returns whether the setting is one that we act on.
fn apply_setting(job: &mut Job, key: &str, value: &Value) -> Result<bool, String> {
    let group = |value: &Value| Request::parse_list(&flatten(value)?).map_err(|error| error.to_string());
    let regex = || match value {
        Value::Array(_) => Err("expected one regular expression, found a list".to_owned()),
        _ => flatten(value).map(|text| Some(text).filter(|text| !text.is_empty())),
    };
    match key {
        "pmc" => job.groups.push(group(value)?),
        "pmc_groups" => {
            for names in value.as_array().ok_or("expected a list of lists of names")? {
                job.groups.push(group(names)?);
            }
        }
        "pmc_group_interval" => {
            let interval = flatten(value)?.trim().parse().ok().filter(|&interval| interval > 0);
            job.rotation_interval = Some(interval.ok_or("expected a whole number of dispatches, from 1")?);
        }
        "kernel_include_regex" => job.kernel_include = regex()?,
        "kernel_exclude_regex" => job.kernel_exclude = regex()?,
        "kernel_iteration_range" => job.launches = launches(&flatten(value)?)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// A value, or the values of a list with commas between them: the files use either for the same setting.
fn flatten(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(items) => Ok(items.iter().map(flatten).collect::<Result<Vec<_>, _>>()?.join(",")),
        Value::Null => Ok(String::new()),
        Value::Object(_) => Err(format!("expected text or a list, found `{}`", excerpt(&value.to_string()))),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
    }
}

/// `[1, 3, [8-12]]`. The brackets mean nothing.
fn launches(text: &str) -> Result<Vec<RangeInclusive<u64>>, String> {
    let parts = text.split([',', '[', ']']).map(str::trim).filter(|part| !part.is_empty());
    parts.map(|part| parse_range(part).ok_or_else(|| format!("expected N or N-M, found `{}`", excerpt(part)))).collect()
}
