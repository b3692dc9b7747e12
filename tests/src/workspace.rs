//! Where things are in the source tree and the build folder.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The variable that names an `rcap` to use in place of this build's.
pub const OTHER_RCAP: &str = "RCAP_TEST_RCAP";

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

/// A file that cargo builds, such as `rcap` or `libsimgpu.so`. It is built if missing; `cargo xtask test` also brings
/// it up to date.
pub fn artifact(name: &str) -> Result<PathBuf> {
    if let Some(other) = std::env::var_os(OTHER_RCAP).filter(|_| name == "rcap") {
        return Ok(other.into());
    }
    let path = profile_folder().join(name);
    if !path.exists() {
        run(cargo().args(["build", "--package", if name.contains("simgpu") { "rcap-simgpu" } else { name }]))?;
    }
    Ok(path)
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
