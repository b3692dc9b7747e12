//! Foresees which runtime a program will load, without running the program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Origin, Runtime, find_all, loader, outside_python, python};

/// Linux reads this much of a script's first line.
const SHEBANG_LEN: u64 = 256;

pub enum Prediction {
    /// The program is linked with this runtime, or its Python has it in a package.
    Loads(Runtime),
    /// Nothing shows which it loads. This is the one that it would find first, if there is one.
    Guess(Option<Runtime>),
    /// It cannot start, as the loader does not find these libraries.
    Missing(Vec<String>),
}

pub fn predict(program: &OsStr) -> Result<Prediction> {
    // A script or a library need not be executable.
    let file = which::which(program).or_else(|_| std::path::absolute(program))?;
    let mut start = Vec::new();
    let read = File::open(&file).and_then(|file| file.take(SHEBANG_LEN).read_to_end(&mut start));
    read.with_context(|| format!("cannot read the program {}", program.display()))?;

    let first_outside_python = || [loader::preloaded(), outside_python()].concat().into_iter().next();
    if let Some(interpreter) = python_of(&file, &start) {
        let packaged = [loader::preloaded(), python::of_interpreter(&interpreter)].concat().into_iter().next();
        return Ok(packaged.map_or_else(|| Prediction::Guess(first_outside_python()), Prediction::Loads));
    }
    if !start.starts_with(b"\x7fELF") {
        return Ok(Prediction::Guess(find_all().into_iter().next()));
    }
    let dependencies = loader::dependencies(&file);
    let missing = dependencies.iter().filter(|dependency| dependency.file.is_none());
    let mut missing: Vec<_> = missing.map(|dependency| dependency.name.clone()).collect();
    missing.sort();
    missing.dedup();
    if !missing.is_empty() {
        return Ok(Prediction::Missing(missing));
    }
    let mut linked = dependencies.iter().filter(|dependency| dependency.is_runtime());
    let linked = linked.find_map(|dependency| Runtime::at(dependency.file.as_ref()?, Origin::Linked));
    Ok(linked.map_or_else(|| Prediction::Guess(first_outside_python()), Prediction::Loads))
}

/// The Python interpreter that a program is, or is run by. `start` is the beginning of its file.
fn python_of(file: &Path, start: &[u8]) -> Option<PathBuf> {
    if python::is_interpreter(file) {
        return Some(file.to_owned());
    }
    let text = String::from_utf8_lossy(start);
    let shebang = text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    // This covers both `#!/venv/bin/python` and `#!/usr/bin/env python3`.
    match shebang.split_whitespace().find(|word| python::is_interpreter(Path::new(word))) {
        Some(interpreter) => which::which(interpreter).ok(),
        None if file.extension().is_some_and(|extension| extension == "py") => python::default_interpreter(),
        None => None,
    }
}
