//! Where things are in the source tree and the build folder.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

/// Each program, and the variable that names another to use in place of this build's.
pub const OTHER_PROGRAMS: [(&str, &str); 2] = [("rcap", "RCAP_TEST_RCAP"), ("ranalyze", "RCAP_TEST_RANALYZE")];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are inside the workspace")
}

/// The folder with this build's programs, such as `target/debug`.
pub fn profile_folder() -> PathBuf {
    let exe = std::env::current_exe().expect("a running program has a path");
    exe.ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("deps") && !folder.ends_with("examples"))
        .expect("a program is in a folder")
        .to_owned()
}

/// A file that cargo builds, such as `rcap` or `libsimgpu.so`. It is built first if it is missing or older than its
/// sources, since `cargo test` builds only the tests themselves.
pub fn artifact(name: &str) -> Result<PathBuf> {
    /// Held during a build, so that no other test starts a program that is about to be replaced.
    static CURRENT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let variable = OTHER_PROGRAMS.iter().find(|(program, _)| *program == name);
    if let Some(other) = variable.and_then(|(_, variable)| std::env::var_os(variable)) {
        return Ok(other.into());
    }
    let (folder, mut current) = (profile_folder(), CURRENT.lock().unwrap_or_else(PoisonError::into_inner));
    let path = folder.join(name);
    if !current.contains(name) && !is_current(&path) {
        // With --workspace, dependencies keep the features that they were built with.
        let target: &[&str] = if name == "libsimgpu.so" {
            &["--package", "rcap-simgpu", "--lib"]
        } else if name.ends_with(".so") {
            &["--workspace", "--lib"]
        } else {
            &["--workspace", "--bin", name]
        };
        let profile = folder.file_name().filter(|&profile| profile != "debug").unwrap_or("dev".as_ref());
        run(cargo()
            .arg("build")
            .args(target)
            .arg("--profile")
            .arg(profile)
            .arg("--target-dir")
            .arg(folder.with_file_name("")))?;
    }
    current.insert(name.to_owned());
    Ok(path)
}

/// Whether a built file is as new as every source in the list that cargo writes beside it.
fn is_current(built: &Path) -> bool {
    let (Ok(list), Some(built)) = (fs::read_to_string(built.with_extension("d")), last_change(built)) else {
        return false;
    };
    // It is a rule for make: `FILE: SOURCE SOURCE`, with a backslash before each space within a path.
    let list = list.replace("\\ ", "\0");
    let mut sources = list.split_whitespace().skip(1).map(|source| PathBuf::from(source.replace('\0', " ")));
    sources.all(|source| last_change(&source).is_some_and(|changed| changed <= built))
}

/// Of a file, or of anything in a folder.
fn last_change(path: &Path) -> Option<SystemTime> {
    let within = fs::read_dir(path).into_iter().flatten().flatten().filter_map(|entry| last_change(&entry.path()));
    within.chain([path.metadata().ok()?.modified().ok()?]).max()
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // Cargo describes the running package in these. Build scripts that watch them would be run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// The folder `bed/NAME` of the build folder, which `make` fills on first use. Threads and processes that want the
/// same folder wait for each other, and an interrupted attempt is made again.
pub fn cached(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = profile_folder().with_file_name("bed");
    let (folder, complete) = (cache.join(name), cache.join(name).join(".complete"));
    if !complete.exists() {
        let parent = folder.parent().unwrap_or(&cache);
        fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
        let lock = File::create(cache.join(format!("{name}.lock")))?;
        lock.lock()?;
        if !complete.exists() {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(&folder)?;
            make(&folder)?;
            fs::write(complete, "")?;
        }
    }
    Ok(folder)
}

/// The folder `bed/NAME`, for state that changes. Others who want it wait until the file is dropped.
pub(crate) fn locked(name: &str) -> Result<(PathBuf, File)> {
    let folder = profile_folder().with_file_name("bed").join(name);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let lock = File::create(folder.join(".lock"))?;
    lock.lock()?;
    Ok((folder, lock))
}

/// Runs a command with our own streams, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command and returns its standard output. Its messages are shown only if it fails.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{}", output.status, messages.trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_program_is_stale_once_any_of_its_sources_is_newer_or_gone() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let touch = |name: &str, hours: u64| {
            let time = SystemTime::now() + Duration::from_secs(3600 * hours);
            File::create(path(name)).unwrap().set_modified(time).unwrap();
        };
        fs::create_dir_all(path("library/src")).unwrap();
        let rebuild = || {
            ["my main.rs", "library/src/lib.rs"].into_iter().for_each(|source| touch(source, 0));
            touch("program", 1);
        };
        rebuild();
        assert!(!is_current(&path("program")), "nothing says what it was built from");
        let escaped = |name| path(name).display().to_string().replace(' ', "\\ ");
        fs::write(
            path("program.d"),
            format!("{}: {} {}\n", escaped("program"), escaped("my main.rs"), escaped("library")),
        )
        .unwrap();
        for source in ["my main.rs", "library/src/lib.rs"] {
            rebuild();
            assert!(is_current(&path("program")));
            touch(source, 2);
            assert!(!is_current(&path("program")), "{source} has changed");
        }
        for gone in ["my main.rs", "program"] {
            rebuild();
            fs::remove_file(path(gone)).unwrap();
            assert!(!is_current(&path("program")), "{gone} is gone");
        }
    }
}
