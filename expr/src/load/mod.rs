//! Definition files: AMD's two YAML layouts, its XML, and ours.

mod catalogue;
mod native;
mod xml;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashSet;

use crate::error::excerpt;
use crate::{Definition, Error, ErrorKind, Origin, Section, arch, limits};
pub(crate) use catalogue::{ANALYSED_ONLY, Catalogue, builtin_architectures_of, builtin_names, builtin_sections};
pub(crate) use yaml::from_yaml;

/// A parsed definition file, with all its architectures. The layout is recognised by content.
#[derive(Clone, Debug)]
pub struct DefinitionFile {
    label: String,
    of_rocm: bool,
    entries: Vec<Entry>,
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// Names or patterns.
    architectures: Vec<String>,
    definition: Definition,
    line: usize,
}

impl DefinitionFile {
    /// Reads a file. A faulty formula is not an error here: it spoils only the metrics that use it.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_text(path)?, &path.display().to_string())
    }

    /// Parses text, which may be empty, as some of rocprof-compute's files are. `label` stands for the file in origins
    /// and messages.
    pub fn parse(text: &str, label: &str) -> Result<Self, Error> {
        let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let first = first.unwrap_or_default();
        let before_value = first.split(['=', ' ', '\t']).next().unwrap_or_default();
        let (entries, sections) = if first.starts_with('<') {
            (xml::parse(text, label)?, Vec::new())
        } else if first.starts_with(['{', '-', '%', '"', '\'']) || before_value.contains(':') || first.ends_with(':') {
            (yaml::parse(text, label)?, Vec::new())
        } else {
            native::parse(text, label, None)?
        };
        Ok(Self { label: label.to_owned(), of_rocm: false, entries, sections })
    }

    /// The architectures that it names, sorted.
    pub fn architectures(&self) -> Vec<&str> {
        let all = self.entries.iter().flat_map(|entry| &entry.architectures).map(String::as_str);
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Its definitions for one architecture. The first of each name holds.
    pub fn definitions(&self, arch: &str) -> Vec<Definition> {
        let arch = arch::normalise(arch);
        let mut seen = HashSet::default();
        let origin = if self.of_rocm { Origin::Rocm } else { Origin::File };
        self.entries
            .iter()
            .filter(|entry| entry.architectures.iter().any(|pattern| arch::matches(pattern, &arch)))
            .filter(|entry| seen.insert(entry.definition.name()))
            .map(|entry| entry.definition.clone().with_origin(origin(format!("{}:{}", self.label, entry.line))))
            .collect()
    }

    /// Its sections, which only our own layout has.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub(crate) fn of_rocm(self) -> Self {
        Self { of_rocm: true, ..self }
    }
}

/// The folder with this host's ROCm definitions: `$ROCPROFILER_METRICS_PATH`, or `share/rocprofiler-sdk` under
/// `$ROCM_PATH`, `/opt/rocm` or `/usr`.
pub fn find_rocm_definitions() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let roots = variable("ROCM_PATH").into_iter().chain(["/opt/rocm", "/usr"].map(PathBuf::from));
    let folders = roots.map(|root| root.join("share/rocprofiler-sdk"));
    variable("ROCPROFILER_METRICS_PATH").into_iter().chain(folders).find(|folder| !rocm_files(folder).is_empty())
}

/// The newest layout in a folder. Later releases install the XML files too, but no longer read them.
pub(crate) fn rocm_files(folder: &Path) -> Vec<PathBuf> {
    let layouts: [&[&str]; 3] =
        [&["config.yaml"], &["counter_defs.yaml"], &["basic_counters.xml", "derived_counters.xml"]];
    let present = |names: &[&str]| names.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect();
    layouts.into_iter().map(present).find(|paths: &Vec<_>| !paths.is_empty()).unwrap_or_default()
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let failed = |error: std::io::Error| Error::new(ErrorKind::File, format!("{}: {error}", path.display()));
    let file = File::open(path).map_err(failed)?;
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).bom_override(true).build(file);
    let mut bytes = Vec::new();
    decoded.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() > limits::FILE_BYTES {
        let message = format!("{}: larger than the limit of {} MiB", path.display(), limits::FILE_BYTES >> 20);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    String::from_utf8(bytes).map(|text| text.replace("\r\n", "\n").replace('\r', "\n")).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        file_error(&path.display().to_string(), line, "not UTF-8 text; save the file as UTF-8")
    })
}

pub(crate) fn file_error(label: &str, line: usize, message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, format!("{label}:{line}: {message}"))
}

/// Entries repeat text that the file has once, so a small file could otherwise fill the memory.
fn bounded(entries: impl Iterator<Item = Entry>, label: &str) -> Result<Vec<Entry>, Error> {
    let mut bytes = 0;
    let checked = entries.map(|entry| {
        let found = &entry.definition;
        let texts = [
            found.name(),
            found.unit(),
            found.description(),
            found.label().unwrap_or(""),
            found.peak().unwrap_or(""),
            found.share_of_peak().unwrap_or(""),
            found.formula().or(found.block()).unwrap_or(""),
        ];
        bytes += size_of::<Entry>() + texts.map(str::len).iter().sum::<usize>();
        bytes += entry.architectures.iter().map(String::len).sum::<usize>();
        if bytes <= limits::DEFINITION_BYTES { Ok(entry) } else { Err(too_many(label)) }
    });
    checked.collect()
}

fn too_many(label: &str) -> Error {
    let message = format!("{label}: its definitions expand to more than {} MiB", limits::DEFINITION_BYTES >> 20);
    Error::new(ErrorKind::Limit, message)
}

/// A definition from the fields that all of AMD's layouts share.
fn from_fields(name: &str, block: Option<&str>, event: Option<&str>, expression: Option<&str>) -> Definition {
    match (expression.filter(|text| !text.is_empty()), block, event) {
        (Some(formula), ..) => Definition::metric(name, formula),
        (None, Some(block), Some(event)) => match event.trim().parse() {
            Ok(event) => Definition::counter(name, block.trim(), event),
            Err(_) => Definition::broken(name, format!("has the event `{}`, not a decimal number", excerpt(event))),
        },
        _ => Definition::broken(name, "needs either an expression, or a block and an event"),
    }
}
