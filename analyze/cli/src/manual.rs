//! Shell completions and manual pages, made from the same definitions as `--help`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

/// Print the script that completes ranalyze's arguments in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ranalyze completions bash > ~/.local/share/bash-completion/completions/ranalyze")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the manual page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ranalyze manual | man -l -\n  ranalyze manual -o ~/.local/share/man/man1")]
pub struct Manual {
    /// Write all pages into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn completions(args: Completions, mut command: clap::Command) -> io::Result<()> {
    // Through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "ranalyze", &mut script);
    io::stdout().write_all(&script)
}

pub fn manual(args: Manual, command: clap::Command) -> anyhow::Result<()> {
    let Some(folder) = args.output else { return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?) };
    let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
    written.with_context(|| format!("cannot write into {}", folder.display()))
}
