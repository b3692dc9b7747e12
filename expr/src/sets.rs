//! The named sets of `--set`.

use crate::error::{excerpt, suggestion};
use crate::{Definitions, Error, ErrorKind};

const SETS: &str = include_str!("../catalogue/sets.txt");

/// A named choice of metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedSet {
    /// The name that `--set` takes.
    pub name: &'static str,
    /// What it is for.
    pub description: &'static str,
    /// Its metrics on all architectures together.
    pub metrics: Vec<&'static str>,
}

impl NamedSet {
    /// Every set.
    pub fn all() -> Vec<Self> {
        let mut sets: Vec<Self> = Vec::new();
        for line in SETS.lines().filter(|line| !line.starts_with('#')) {
            match (line.split_once(": "), sets.last_mut()) {
                (Some((name, description)), _) => sets.push(Self { name, description, metrics: Vec::new() }),
                (None, Some(set)) => set.metrics.extend(line.split_whitespace()),
                (None, None) => {}
            }
        }
        sets
    }
}

impl Definitions {
    /// The metrics of a named set that this architecture has. `timing` has none.
    pub fn set(&self, name: &str) -> Result<Vec<String>, Error> {
        let sets = NamedSet::all();
        let Some(set) = sets.iter().find(|set| set.name == name) else {
            let names: Vec<_> = sets.iter().map(|set| set.name).collect();
            let hint = suggestion(name, names.iter().copied());
            let message = format!("unknown set `{}` (there are {}){hint}", excerpt(name), names.join(", "));
            return Err(Error::new(ErrorKind::UnknownName, message));
        };
        let present = |metric: &&&str| match self.requirements(metric) {
            Ok(_) => true,
            // A fault in a user's replacement is for the planner to report.
            Err(error) => error.kind() != ErrorKind::Unsupported,
        };
        Ok(set.metrics.iter().filter(present).map(|metric| metric.to_string()).collect())
    }
}
