//! Sets up a simulated machine and runs commands on it.

use crate::workspace::{self, artifact, cached};
use crate::{Machine, Model, Rocm, Stack};
use anyhow::Result;
use rcap_simspec::MACHINE_VARIABLE;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, os::unix::fs::symlink, process::Command};
use tempfile::TempDir;

/// One simulated host. All commands made from it share its GPUs and its truth log.
pub struct Simulator {
    pub stack: Stack,
    folder: TempDir,
    preload: OsString,
}

impl Simulator {
    pub fn new(machine: &Machine, rocm: Rocm) -> Result<Simulator> {
        let folder = TempDir::with_prefix("simgpu-")?;
        machine.write(folder.path())?;
        for model in Model::ALL.into_iter().filter(|model| machine.gpus.iter().any(|gpu| gpu.die() == *model)) {
            symlink(register_map(model)?, Machine::register_map_path(folder.path(), model))?;
        }
        // LD_PRELOAD cannot hold a path with a space, which the build folder may have.
        symlink(artifact("libsimgpu.so")?, folder.path().join("libsimgpu.so"))?;
        Ok(Simulator { stack: rocm.stack()?, preload: folder.path().join("libsimgpu.so").into(), folder })
    }

    /// Gives ROCm 7's runtime the API table of ROCm 10, and has all queues made as that release's HIP makes them.
    pub fn shaped_as_rocm10(mut self) -> Result<Simulator> {
        let library = self.folder.path().join("rocm10.so");
        symlink(crate::programs::build("rocm10.so", Rocm::V7)?, &library)?;
        self.preload.extend([":".as_ref(), library.as_os_str()]);
        Ok(self)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.stack.command(program, Some(&self.preload));
        command.env(MACHINE_VARIABLE, self.folder.path());
        command
    }

    /// The machine's folder. What is at `/sys/...` on the machine is at `sys/...` in here, and may be changed.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn truth_path(&self) -> PathBuf {
        Machine::truth_path(self.folder.path())
    }
}

/// Learned from ROCm 7's aqlprofile on first use.
fn register_map(model: Model) -> Result<PathBuf> {
    let sources = ["spec/src/model.rs", "spec/src/registers.rs", "src/bin/simgpu-learn/main.rs"];
    let version = crate::programs::fingerprint(sources.map(|file| workspace::root().join("tests/simgpu").join(file)))?;
    let name = format!("{model:?}").to_lowercase();
    let folder = cached(&format!("registers/{name}-{version}"), |folder| {
        let map = workspace::read(Rocm::V7.stack()?.command(artifact("simgpu-learn")?, None).arg(&name))?;
        Ok(fs::write(folder.join("map.json"), map)?)
    })?;
    Ok(folder.join("map.json"))
}
