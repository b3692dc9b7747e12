//! `cargo xtask lint`.

use anyhow::{Context, Result};
use rcap_tests::workspace::{self, cargo};
use rcap_tests::{programs, web_tools};
use std::process::Command;

pub fn run() -> Result<()> {
    workspace::run(cargo().args(["fmt", "--all", "--check"]))?;
    workspace::run(cargo().args([
        "clippy",
        "--workspace",
        "--all-targets",
        "--features=rcap-fuzz/libfuzzer",
        "--",
        "-D",
        "warnings",
    ]))?;
    web_tools::lint();
    on_files("shellcheck", &[], &[".ci/run", "*.sh"], &[])?;
    let style = format!("--style=file:{}", programs::folder().join(".clang-format").display());
    on_files("clang-format-19", &["--dry-run", "-Werror", &style], &["*.cpp", "*.h", "*.hip", "*.cl"], &[])?;
    // Device code is checked when it is compiled, with warnings as errors.
    let [platform, headers] = programs::header_flags()?;
    on_files("clang-tidy-19", &["--quiet"], &["tests/programs/*.cpp"], &["--", "-std=c++17", &platform, &headers])
}

/// Runs `tool BEFORE FILES AFTER` on the tracked files that match.
fn on_files(tool: &str, before: &[&str], patterns: &[&str], after: &[&str]) -> Result<()> {
    workspace::read(Command::new(tool).arg("--version")).with_context(|| format!("install Debian's package {tool}"))?;
    let files = workspace::read(Command::new("git").current_dir(workspace::root()).arg("ls-files").args(patterns))?;
    workspace::run(Command::new(tool).current_dir(workspace::root()).args(before).args(files.lines()).args(after))
}
