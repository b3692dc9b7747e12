//! The names of one architecture, in layers.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::ast::{Accumulate, Reading, Reduction};
use crate::error::{excerpt, suggestion};
use crate::load::{Catalogue, builtin_architectures_of, rocm_files};
use crate::{
    Architecture, Constants, Definition, DefinitionFile, Error, ErrorKind, LaunchValue, Origin, Per, Section, Xcds,
    arch, find_rocm_definitions, parse,
};

/// The name of a dispatch's duration in formulas.
pub const DURATION: &str = "duration_ns";

/// What each name means on one architecture.
///
/// Start from [`builtin`](Self::builtin) and add layers in any order. A definition's [`Origin`] decides what it
/// replaces: the command line beats files, files beat the catalogue, and the catalogue's formulas beat ROCm's. ROCm's
/// event numbers beat the catalogue's. Among equals, the later layer wins.
#[derive(Clone, Debug)]
pub struct Definitions {
    arch: String,
    catalogue: Option<Arc<Catalogue>>,
    /// Those that were added, and outrank the catalogue's.
    added: IndexMap<String, Definition, foldhash::fast::RandomState>,
    /// Those of the files that were added, which serve as sets.
    users_sections: Vec<Section>,
}

impl Definitions {
    /// No definitions at all.
    pub fn empty(arch: &str) -> Self {
        Self { arch: arch::normalise(arch), catalogue: None, added: IndexMap::default(), users_sections: Vec::new() }
    }

    /// Our catalogue for an architecture, such as `gfx942`. Pass `""` when it is not known.
    pub fn builtin(arch: &str) -> Self {
        let empty = Self::empty(arch);
        Self { catalogue: Some(Arc::new(Catalogue::new(&empty.arch))), ..empty }
    }

    /// The architecture.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Adds a definition, unless one that outranks it is there. This also restores those stored in a capture.
    pub fn add(&mut self, definition: Definition) {
        let rank = |definition: &Definition| match definition.origin() {
            Origin::Rocm(_) if definition.block().is_none() => 0,
            Origin::Builtin if definition.block().is_some() => 1,
            Origin::Rocm(_) => 2,
            Origin::Builtin => 3,
            Origin::File(_) => 4,
            Origin::CommandLine => 5,
        };
        let kept = match self.explicit(definition.name()) {
            None => definition,
            Some(old) if rank(old) > rank(&definition) => return,
            // A capture's copy of our catalogue is older than the catalogue itself.
            Some(old) if *old.origin() == Origin::Builtin && *definition.origin() == Origin::Builtin => return,
            Some(old) if *old.origin() == Origin::Builtin && !definition.origin().is_users() => {
                definition.with_unit(old.unit()).with_description(old.description()).inheriting_attributes(old)
            }
            Some(old) => definition.inheriting_attributes(old),
        };
        self.added.insert(kept.name().to_owned(), kept);
    }

    /// Adds a metric, above every file. Its syntax is checked now, and its names when it is used.
    pub fn define(&mut self, name: &str, formula: &str) -> Result<(), Error> {
        if name == DURATION {
            return Err(Error::new(ErrorKind::Syntax, format!("`{DURATION}` cannot be redefined")));
        }
        let definition = Definition::metric(name, formula);
        definition.expr()?;
        self.add(definition);
        Ok(())
    }

    /// Adds what a file defines for this architecture, and returns how many definitions that is.
    pub fn add_file(&mut self, file: &DefinitionFile) -> usize {
        let definitions = file.definitions(&self.arch);
        let count = definitions.len();
        definitions.into_iter().for_each(|definition| self.add(definition));
        self.users_sections.extend_from_slice(file.sections());
        count
    }

    pub(crate) fn users_sections(&self) -> &[Section] {
        &self.users_sections
    }

    pub(crate) fn is_explicit(&self, name: &str) -> bool {
        self.explicit(name).is_some()
    }

    fn explicit(&self, name: &str) -> Option<&Definition> {
        self.added.get(name).or_else(|| self.in_catalogue(name))
    }

    fn in_catalogue(&self, name: &str) -> Option<&Definition> {
        self.catalogue.as_ref()?.get(name)
    }

    /// Adds the definitions of this host's ROCm installation, if there is one, and returns their folder.
    pub fn add_installed_rocm(&mut self) -> Result<Option<PathBuf>, Error> {
        let folder = find_rocm_definitions();
        folder.iter().try_for_each(|folder| self.add_rocm(folder))?;
        Ok(folder)
    }

    /// Adds the definitions in a ROCm installation's `share/rocprofiler-sdk` folder.
    pub fn add_rocm(&mut self, folder: &Path) -> Result<(), Error> {
        for path in rocm_files(folder) {
            self.add_file(&DefinitionFile::read(&path)?.of_rocm());
        }
        Ok(())
    }

    /// Every explicit definition, in the order of first addition.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        let builtin = self.catalogue.iter().flat_map(|catalogue| catalogue.iter());
        let builtin = builtin.map(|definition| self.added.get(definition.name()).unwrap_or(definition));
        builtin.chain(self.added.values().filter(|definition| self.in_catalogue(definition.name()).is_none()))
    }

    /// A name's definition. With the catalogue, every hardware counter `X` also brings `X_sum`, `X_min`, `X_max`,
    /// `X_avr` and `X[i]`, and in the SQ block `X_ACCUM`. Every count brings `X_per_wave`, `X_per_cycle` and
    /// `X_per_second`.
    pub fn get(&self, name: &str) -> Option<Cow<'_, Definition>> {
        self.explicit(name).map(Cow::Borrowed).or_else(|| self.implied(name).map(Cow::Owned))
    }

    fn implied(&self, name: &str) -> Option<Definition> {
        self.catalogue.as_ref()?;
        if let Some(divided) = self.implied_per(name) {
            return Some(divided);
        }
        let counter = |stem: &str| self.explicit(stem).filter(|found| found.block().is_some() && parse::is_name(stem));
        let (counter, formula, description) = if let Some(indexed) = name.strip_suffix(']') {
            let (stem, index) = indexed.split_once('[')?;
            let (counter, index) = (counter(stem)?, index.parse::<u32>().ok()?);
            // rocprof-compute numbers the L2 channels of all XCDs in one sequence.
            let architecture = Architecture::of(&self.arch);
            let picks = match (counter.block(), architecture.xcds, architecture.l2_channels_per_xcd) {
                (Some("TCC"), Some(Xcds::Several), Some(channels)) => {
                    let channels = channels as u32;
                    format!("DIMENSION_XCC=[{}],DIMENSION_INSTANCE=[{}]", index / channels, index % channels)
                }
                _ => format!("DIMENSION_INSTANCE=[{index}]"),
            };
            (counter, format!("reduce(select({stem},[{picks}]),sum)"), format!("Instance {index} of {stem}."))
        } else {
            let (stem, suffix) = name.rsplit_once('_')?;
            let counter = counter(stem)?;
            if suffix == "ACCUM" && counter.block() == Some("SQ") {
                (counter, format!("accumulate({stem},HIGH_RES)"), format!("{stem}, added up every cycle."))
            } else {
                let reduction = Reduction::ALL.into_iter().find(|reduction| reduction.name() == suffix)?;
                let word = ["Sum", "Minimum", "Maximum", "Mean"][reduction as usize];
                let has_gaps = matches!(counter.block(), Some("TA" | "TD" | "TCP")) && matches!(suffix, "min" | "avr");
                let gaps = if has_gaps {
                    " As in AMD's tools, that includes the zeros of disabled compute units."
                } else {
                    ""
                };
                (counter, format!("reduce({stem},{suffix})"), format!("{word} of {stem} over all its cells.{gaps}"))
            }
        };
        let definition = Definition::metric(name, formula).with_unit(counter.unit()).with_description(description);
        Some(definition.with_origin(Origin::Builtin))
    }

    /// Checks that the hardware can take this reading's mode.
    pub(crate) fn check_accumulate(&self, reading: &Reading) -> Result<(), Error> {
        let name = &reading.counter;
        let refuse =
            |why: &str| Err(Error::new(ErrorKind::BadAccumulate, format!("cannot accumulate `{name}`: {why}")));
        match self.get(name).as_deref().map(Definition::block) {
            _ if reading.accumulate == Accumulate::None => Ok(()),
            Some(Some("SQ")) => Ok(()),
            Some(Some(block)) => refuse(&format!("it is in block {block}, and only SQ has accumulators")),
            None if !Constants::is_known(name) => Err(self.unknown(name, [])),
            _ => refuse("it is not a hardware counter"),
        }
    }

    /// The error for a name that means nothing here. `more` are further names to suggest.
    pub(crate) fn unknown<'a>(&'a self, name: &str, more: impl IntoIterator<Item = &'a str>) -> Error {
        let (stem, suffix) = match name.rsplit_once('_') {
            Some((stem, "sum" | "min" | "max" | "avr")) => name.split_at(stem.len()),
            _ => (Per::split(name).map_or(name, |(count, _)| count), ""),
        };
        let elsewhere = builtin_architectures_of(stem);
        if self.catalogue.is_some() && !elsewhere.is_empty() && !self.is_explicit(stem) {
            let here = if self.arch.is_empty() { "a GPU of unknown architecture" } else { &self.arch };
            let others = elsewhere.join(", ");
            // Hardware counters are named in capitals, and a GPU has many more than the catalogue lists.
            let message = if self.arch.is_empty() || stem.contains(char::is_lowercase) {
                format!("`{name}` is not defined for {here}, only for {others}")
            } else {
                format!(
                    "the built-in list has `{name}` for {others}, but not for {here}. If ROCm's definitions have it, \
                     rcap finds it in an installed ROCm, and `--defs` takes their file"
                )
            };
            return Error::new(ErrorKind::Unsupported, message);
        }
        if let Some((ratio, _)) = Per::split(name).filter(|(count, _)| self.is_explicit(count)) {
            let message = format!("unknown name `{}`: `{}` is not a count", excerpt(name), excerpt(ratio));
            return Error::new(ErrorKind::UnknownName, message);
        }
        let counters = self.iter().filter(|definition| !suffix.is_empty() && definition.block().is_some());
        let reduced: Vec<String> = counters.map(|counter| format!("{}{suffix}", counter.name())).collect();
        let mut known: Vec<&str> = more.into_iter().collect();
        known.extend(self.iter().map(Definition::name).chain(reduced.iter().map(String::as_str)));
        known.extend(Constants::KNOWN.split_whitespace().chain([DURATION]));
        known.extend(LaunchValue::all().map(|value| value.name()));
        Error::new(ErrorKind::UnknownName, format!("unknown name `{}`{}", excerpt(name), suggestion(name, known)))
    }
}

/// The metrics being expanded, outermost first, and how deep the expansion is.
#[derive(Default)]
pub(crate) struct ExpansionStack {
    names: Vec<String>,
    pub depth: usize,
}

impl ExpansionStack {
    pub fn enter(&mut self, name: &str) -> Result<(), Error> {
        if let Some(start) = self.names.iter().position(|outer| outer == name) {
            let cycle = self.names[start..].join(" -> ");
            return Err(Error::new(ErrorKind::Cycle, format!("`{name}` depends on itself: {cycle} -> {name}")));
        }
        self.names.push(name.to_owned());
        Ok(())
    }

    pub fn leave(&mut self) {
        self.names.pop();
    }

    /// Goes one level deeper; the caller takes `depth` down again.
    pub fn descend(&mut self) -> Result<(), Error> {
        if self.depth == crate::limits::DEPTH {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("a metric may expand at most {} levels deep", self.depth),
            ));
        }
        self.depth += 1;
        Ok(())
    }
}
