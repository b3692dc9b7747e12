//! Finds the HSA runtimes on this host.
//!
//! A host often has several: ROCm's packages, a ROCm wheel, and the copy inside PyTorch. `rcap run` records whichever
//! the program loads. The doctor has to foresee which that is, and `sample`, `replay` and `agents` have to pick one.

mod loader;
mod program;
mod python;
mod version;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hsa_sys::aqlprofile;
use hsa_sys::library::{DEFAULT_ROOT, RUNTIME_NAMES, library_folders, rocm_path};

pub use program::{Prediction, predict};

pub const NOT_FOUND: &str =
    "libhsa-runtime64 was not found in the Python environment, on the loader's path, or in ROCM_PATH or /opt/rocm";

/// An HSA runtime that has not been loaded.
#[derive(Clone)]
pub struct Runtime {
    /// Its shared library, with links resolved.
    pub file: PathBuf,
    pub origin: Origin,
}

/// How a runtime was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Named,
    Linked,
    Preloaded,
    PyTorch,
    Wheel,
    Conda,
    LibraryPath,
    System,
    RocmPath,
    Opt,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Named => "named by --runtime",
            Self::Linked => "linked by the program",
            Self::Preloaded => "in LD_PRELOAD",
            Self::PyTorch => "PyTorch's own copy",
            Self::Wheel => "a ROCm wheel",
            Self::Conda => "in the conda environment",
            Self::LibraryPath => "on LD_LIBRARY_PATH",
            Self::System => "on the loader's default path",
            Self::RocmPath => "in ROCM_PATH",
            Self::Opt => "installed in /opt",
        })
    }
}

impl Runtime {
    /// The runtime that is this file, or is in this folder or installation.
    pub fn named(path: &Path) -> Result<Self> {
        let mut folders = std::iter::once(path.to_owned()).chain(library_folders(path));
        let found = Self::at(path, Origin::Named)
            .or_else(|| folders.find_map(|folder| Self::in_folder(&folder, Origin::Named)));
        found.with_context(|| {
            format!("{} is not an HSA runtime, nor a folder with {}", path.display(), RUNTIME_NAMES[0])
        })
    }

    fn at(file: &Path, origin: Origin) -> Option<Self> {
        Some(Self { file: file.canonicalize().ok().filter(|file| file.is_file())?, origin })
    }

    fn in_folder(folder: &Path, origin: Origin) -> Option<Self> {
        RUNTIME_NAMES.iter().find_map(|name| Self::at(&folder.join(name), origin))
    }

    fn has_aqlprofile_beside_it(&self) -> bool {
        aqlprofile::NAMES.iter().any(|name| self.file.with_file_name(name).exists())
    }
}

/// Every runtime, with the one first that a program started from here is likeliest to load.
///
/// Python's packages come before the loader's path, because PyTorch opens its runtime by the full path or through an
/// RPATH, and so ignores `LD_LIBRARY_PATH`.
pub fn find_all() -> Vec<Runtime> {
    without_repeats([loader::preloaded(), python::in_active_environment(), outside_python()].concat())
}

/// The runtime for a command that has no program to go by: the first that can count, or else the first.
pub fn for_own_use() -> Result<Runtime> {
    let all = find_all();
    // A preloaded runtime takes the calls of any other, so no other can be used.
    let best = all.iter().find(|runtime| runtime.origin == Origin::Preloaded || runtime.has_aqlprofile_beside_it());
    let found = best.or(all.first()).cloned();
    found.with_context(|| format!("{NOT_FOUND}; install ROCm 6.2 or later, or name its folder in ROCM_PATH"))
}

/// The folder of counter definitions in a ROCm wheel or in a ROCm that is installed side by side with others.
pub fn definitions_folder() -> Option<PathBuf> {
    let installations = rocm_path().into_iter().chain([DEFAULT_ROOT.into()]).map(|root| root.join("core"));
    let roots = python::wheel_roots().into_iter().chain(installations);
    roots.map(|root| root.join("share/rocprofiler-sdk")).find(|folder| folder.is_dir())
}

/// The runtimes that a program which is not Python's can find, in the order of the search.
fn outside_python() -> Vec<Runtime> {
    let in_root = |root: PathBuf, origin| {
        library_folders(&root).into_iter().filter_map(move |folder| Runtime::in_folder(&folder, origin))
    };
    let mut releases = [matching(Path::new("/opt"), "rocm-*"), matching(Path::new(DEFAULT_ROOT), "core-*")].concat();
    releases.sort_by_key(|root| std::cmp::Reverse(numbers_in(root)));

    let mut found = loader::on_library_path();
    found.extend(loader::on_default_path());
    found.extend(rocm_path().into_iter().flat_map(|root| in_root(root, Origin::RocmPath)));
    found.extend(std::iter::once(DEFAULT_ROOT.into()).chain(releases).flat_map(|root| in_root(root, Origin::Opt)));
    found
}

fn without_repeats(mut runtimes: Vec<Runtime>) -> Vec<Runtime> {
    let mut seen = std::collections::HashSet::new();
    runtimes.retain(|runtime| seen.insert(runtime.file.clone()));
    runtimes
}

/// The paths under `folder` that match a glob pattern.
fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

/// The numbers in a file's name, by which versions sort.
fn numbers_in(path: &Path) -> Vec<u32> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}
