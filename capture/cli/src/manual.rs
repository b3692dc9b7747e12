//! Shell completions and manual pages, made from the same definitions as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::messages;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rcap completions bash > ~/.local/share/bash-completion/completions/rcap")]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rcap manual | man -l -\n  rcap manual -o ~/.local/share/man/man1")]
pub struct ManualArgs {
    /// Write all pages into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The same as --output
    #[arg(value_name = "DIR", conflicts_with = "output")]
    folder: Option<PathBuf>,
}

pub fn completions(args: &CompletionsArgs, mut command: clap::Command) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "rcap", &mut script);
    messages::print(script)?;
    Ok(0)
}

pub fn manual(args: &ManualArgs, command: clap::Command) -> Result<u8> {
    if let Some(folder) = args.output.as_ref().or(args.folder.as_ref()) {
        let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
        written.with_context(|| format!("cannot write into {}", folder.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        messages::print(page)?;
    }
    Ok(0)
}
