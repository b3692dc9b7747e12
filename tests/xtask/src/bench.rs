//! `cargo xtask bench`.

use crate::setup::{Purpose, prepare_host};
use anyhow::{Result, ensure};
use rcap_tests::workspace::{self, cargo, read};
use serde_json::Value;
use std::ffi::OsString;
use std::process::Command;

#[derive(clap::Args)]
pub struct Bench {
    /// Run only the benchmarks with this in their PACKAGE/EXAMPLE name
    #[arg(default_value = "")]
    filter: String,
    /// Print their names and stop
    #[arg(long)]
    list: bool,
    /// Passed to each benchmark
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut chosen = benchmarks()?;
        chosen.retain(|(package, example)| format!("{package}/{example}").contains(&self.filter));
        ensure!(!chosen.is_empty(), "no benchmark's name contains {:?}; see --list", self.filter);
        if self.list {
            chosen.iter().for_each(|(package, example)| println!("{package}/{example}"));
            return Ok(());
        }
        prepare_host(&[Purpose::Test])?;
        for (package, example) in &chosen {
            let mut command = prepare(package, example)?;
            println!("\n== {package}/{example}");
            workspace::run(command.args(&self.arguments))?;
        }
        Ok(())
    }
}

/// Builds a benchmark and, in the release profile, what it measures.
fn prepare(package: &str, example: &str) -> Result<Command> {
    let release = workspace::profile_folder().with_file_name("release");
    // It calls the library itself.
    if package == "rcap-expr" {
        workspace::run(cargo().args(["build", "--release", "--package", package, "--example", example]))?;
        return Ok(Command::new(release.join("examples").join(example)));
    }
    // A single package would get other features, and be compiled again.
    workspace::run(cargo().args(["build", "--workspace", "--example", example]))?;
    let mut command = Command::new(workspace::profile_folder().join("examples").join(example));
    let [rcap, ranalyze] = workspace::OTHER_PROGRAMS;
    let (program, variable) = if example.contains("cost") { rcap } else { ranalyze };
    if std::env::var_os(variable).is_none() {
        workspace::run(cargo().args(["build", "--release", "--package", program]))?;
        command.env(variable, release.join(program));
    }
    Ok(command)
}

/// A benchmark is any package's example with `cost` in its name, for recording, or `bench`, for analysis.
fn benchmarks() -> Result<Vec<(String, String)>> {
    let metadata: Value = serde_json::from_str(&read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |value: &Value| value["name"].as_str().unwrap_or_default().to_owned();
    let mut found = Vec::new();
    for package in list(&metadata["packages"]) {
        let examples = list(&package["targets"]).into_iter().filter(|target| target["kind"][0] == "example");
        found.extend(examples.map(|example| (name(&package), name(&example))));
    }
    found.retain(|(_, example)| example.contains("bench") || example.contains("cost"));
    Ok(found)
}
