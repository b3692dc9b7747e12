//! The runtimes that the dynamic loader finds. It is asked to list libraries, so that none of their code runs here.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hsa_sys::library::RUNTIME_NAMES;

use super::{Origin, Runtime};

/// One line of the loader's list.
pub struct Dependency {
    pub name: String,
    /// Absent if the loader does not find it.
    pub file: Option<PathBuf>,
}

impl Dependency {
    pub fn is_runtime(&self) -> bool {
        is_runtime(Path::new(&self.name))
    }
}

/// Tools that bundle libraries into wheels add a hash to the name.
fn is_runtime(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libhsa-runtime64"))
}

pub fn preloaded() -> Vec<Runtime> {
    let list = std::env::var("LD_PRELOAD").unwrap_or_default();
    let files = list.split([':', ' ']).map(Path::new).filter(|file| is_runtime(file));
    files.filter_map(|file| Runtime::at(file, Origin::Preloaded)).collect()
}

pub fn on_library_path() -> Vec<Runtime> {
    let Some(list) = std::env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty()) else { return Vec::new() };
    std::env::split_paths(&list).filter_map(|folder| Runtime::in_folder(&folder, Origin::LibraryPath)).collect()
}

/// The runtime in the loader's cache or default folders. It is found by having the loader list what a shell would load
/// if the runtime were preloaded. `rcap` itself would not do: the loader lists nothing for a file that has capabilities.
pub fn on_default_path() -> Option<Runtime> {
    let mut trace = Command::new("/bin/sh");
    trace.env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", RUNTIME_NAMES.join(":")).env_remove("LD_LIBRARY_PATH");
    let file = listed_by(&mut trace).into_iter().filter(Dependency::is_runtime).find_map(|runtime| runtime.file)?;
    Runtime::at(&file, Origin::System)
}

/// All that a program or library loads when it starts.
pub fn dependencies(program: &Path) -> Vec<Dependency> {
    listed_by(Command::new("ldd").arg(program).env("LC_ALL", "C"))
}

fn listed_by(command: &mut Command) -> Vec<Dependency> {
    let Ok(output) = command.stdin(Stdio::null()).output() else { return Vec::new() };
    String::from_utf8_lossy(&output.stdout).lines().map(parse_line).collect()
}

/// A line is `NAME => FILE (ADDRESS)`, `NAME => not found` or `FILE (ADDRESS)`.
fn parse_line(line: &str) -> Dependency {
    let line = line.rsplit_once(" (0x").map_or(line, |(before, _)| before).trim();
    let (name, file) = line.split_once(" => ").unwrap_or((line, line));
    Dependency { name: name.into(), file: (file != "not found").then(|| file.into()) }
}
