//! `cargo xtask kernels`: from each `capture/kernels/NAME.cl` to the committed `capture/kernels/NAME/ARCH.co`.

use anyhow::{Context, Result, ensure};
use rcap_tests::{programs, workspace};
use std::{fs, path::Path};

/// Early samples of the MI300, which compilers no longer know.
const WITHOUT_COMPILER: [&str; 2] = ["gfx940", "gfx941"];

/// Version 5 is the newest code object that ROCm 6.2 loads. Its loader finds no kernel without the symbol table.
const FLAGS: &str = "-x cl -target amdgcn-amd-amdhsa -nogpulib -O2 -mcode-object-version=5 -Wall -Wextra -Werror \
    -fno-ident -Wl,--discard-all";

#[derive(clap::Args)]
pub struct Kernels {
    /// Only these, such as self_test
    names: Vec<String>,
}

impl Kernels {
    pub fn run(self) -> Result<()> {
        let folder = workspace::root().join("capture/kernels");
        let mut sources: Vec<_> = self.names.iter().map(|name| folder.join(format!("{name}.cl"))).collect();
        if sources.is_empty() {
            sources = fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
            sources.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
        }
        let models = fs::read_to_string(workspace::root().join("expr/catalogue/gpus.txt"))?;
        let first_words = models.lines().filter_map(|line| line.split_whitespace().next());
        let targets: Vec<_> =
            first_words.filter(|word| word.starts_with("gfx") && !WITHOUT_COMPILER.contains(word)).collect();
        sources.iter().try_for_each(|source| build(source, &targets))
    }
}

fn build(source: &Path, targets: &[&str]) -> Result<()> {
    ensure!(source.exists(), "there is no {}", source.display());
    let folder = source.with_extension("");
    fs::create_dir_all(&folder)?;
    for target in targets {
        let mut compile = programs::clang()?;
        compile.args(FLAGS.split_whitespace()).arg(format!("-mcpu={target}")).args([source, Path::new("-o")]);
        let object = folder.join(format!("{target}.co"));
        workspace::read(compile.arg(&object)).with_context(|| format!("for {target}"))?;
        // The linker makes it executable, which it is not for the host.
        fs::set_permissions(object, fs::metadata(source)?.permissions())?;
    }
    eprintln!("Built {} for {} architectures", folder.display(), targets.len());
    Ok(())
}
