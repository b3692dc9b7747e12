//! Opening ROCm's shared libraries.

use std::fmt;
use std::path::{Path, PathBuf};

use libloading::Library;

/// The names of the HSA runtime. ROCm's wheels have only the first, and PyTorch's own copy only the second.
pub const RUNTIME_NAMES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

/// Why a library could not be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LibraryError {
    NotFound { name: String },
    DoesNotLoad { path: PathBuf, cause: String },
}

impl fmt::Display for LibraryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound { name } => {
                write!(
                    f,
                    "{name} was not found beside the HSA runtime, on the loader's path, or in ROCM_PATH or /opt/rocm"
                )
            }
            Self::DoesNotLoad { path, cause } => write!(f, "{} does not load: {cause}", path.display()),
        }
    }
}

impl std::error::Error for LibraryError {}

impl From<LibraryError> for crate::Error {
    fn from(error: LibraryError) -> Self {
        Self(error.to_string())
    }
}

/// The library folders of the installation at `root`. From ROCm 10, `core` is a link to the chosen release.
pub fn library_folders(root: &Path) -> [PathBuf; 2] {
    [root.join("lib"), root.join("core/lib")]
}

/// The installation that `ROCM_PATH` names.
pub fn rocm_path() -> Option<PathBuf> {
    std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty()).map(PathBuf::from)
}

/// Where ROCm's packages install it.
pub const DEFAULT_ROOT: &str = "/opt/rocm";

/// Opens one file for good.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open_file(path: &Path) -> Result<&'static Library, LibraryError> {
    // SAFETY: as the caller accepts.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        LibraryError::DoesNotLoad { path: path.to_owned(), cause }
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// Opens a ROCm library for good, under the first of `names` found: beside `runtime`, as wheels carry their own ROCm,
/// then on the loader's path, then in `ROCM_PATH` and `/opt/rocm`.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open_rocm_library(runtime: Option<&Path>, names: &[&str]) -> Result<&'static Library, LibraryError> {
    let installed = rocm_path().into_iter().chain([DEFAULT_ROOT.into()]).flat_map(|root| library_folders(&root));
    let beside = runtime.and_then(Path::parent).map(Path::to_owned);
    // A name without a folder is looked for by the loader.
    let folders = beside.into_iter().chain([PathBuf::new()]).chain(installed);
    let mut first_failure = None;
    for path in folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))) {
        // SAFETY: as the caller accepts.
        match unsafe { open_file(&path) } {
            Ok(library) => return Ok(library),
            Err(error) if path.is_absolute() && path.exists() => _ = first_failure.get_or_insert(error),
            Err(_) => {}
        }
    }
    Err(first_failure.unwrap_or_else(|| LibraryError::NotFound { name: names[0].to_owned() }))
}
