//! The runtimes that come with Python packages.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Origin, Runtime, matching};

const WHEEL: &str = "_rocm_sdk_core";

/// It imports only a built-in module, so no file in the working folder is run.
const PRINT_SEARCH_PATH: &str =
    "import sys; sys.stdout.buffer.write(b'\\0'.join(p.encode(errors='surrogateescape') for p in sys.path))";

/// Those of the active virtual environment, of the Python on the path, and of the active conda environment.
pub fn in_active_environment() -> Vec<Runtime> {
    let mut found = Vec::new();
    found.extend(variable("VIRTUAL_ENV").iter().flat_map(|prefix| in_packages(&package_folders(prefix))));
    found.extend(default_interpreter().iter().flat_map(|interpreter| of_interpreter(interpreter)));
    found.extend(variable("CONDA_PREFIX").iter().flat_map(|prefix| in_prefix(prefix)));
    found
}

/// Those that this interpreter can import. It is asked for its search path, which alone covers the user's own packages,
/// `PYTHONPATH`, and wrappers such as pyenv's.
pub fn of_interpreter(interpreter: &Path) -> Vec<Runtime> {
    let output = Command::new(interpreter).args(["-c", PRINT_SEARCH_PATH]).stdin(Stdio::null()).output();
    let printed = output.map(|output| output.stdout).unwrap_or_default();
    let folders = printed.split(|&byte| byte == 0).map(|folder| PathBuf::from(OsStr::from_bytes(folder)));
    let mut found = in_packages(&folders.filter(|folder| folder.is_absolute()).collect::<Vec<_>>());
    found.extend(prefix_of(interpreter).into_iter().flat_map(in_prefix));
    found
}

/// The folders of the ROCm wheels in the active environment. No interpreter is started.
pub fn wheel_roots() -> Vec<PathBuf> {
    let interpreter = default_interpreter();
    let of_interpreter = interpreter.as_deref().and_then(prefix_of).map(Path::to_owned);
    let prefixes = [variable("VIRTUAL_ENV"), of_interpreter, variable("CONDA_PREFIX")].into_iter().flatten();
    prefixes.flat_map(|prefix| package_folders(&prefix)).map(|packages| packages.join(WHEEL)).collect()
}

pub fn default_interpreter() -> Option<PathBuf> {
    ["python3", "python"].into_iter().find_map(|name| which::which(name).ok())
}

/// Whether a program is `python`, `python3`, `python3.13t` or the like.
pub fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().and_then(OsStr::to_str).unwrap_or_default();
    name.strip_prefix("python").is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || ".t".contains(c)))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Links are not followed, since a virtual environment's interpreter is a link out of it.
fn prefix_of(interpreter: &Path) -> Option<&Path> {
    interpreter.parent()?.parent()
}

fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    matching(prefix, "lib*/python3*/*-packages")
}

fn in_prefix(prefix: &Path) -> Vec<Runtime> {
    let mut found = in_packages(&package_folders(prefix));
    if prefix.join("conda-meta").is_dir() {
        found.extend(Runtime::in_folder(&prefix.join("lib"), Origin::Conda));
    }
    found
}

/// A PyTorch that has a copy of its own loads that, even beside a ROCm wheel.
fn in_packages(folders: &[PathBuf]) -> Vec<Runtime> {
    let find = |package: &'static str, origin| {
        folders.iter().filter_map(move |folder| Runtime::in_folder(&folder.join(package).join("lib"), origin))
    };
    find("torch", Origin::PyTorch).chain(find(WHEEL, Origin::Wheel)).collect()
}
