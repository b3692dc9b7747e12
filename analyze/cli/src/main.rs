//! `ranalyze`: summaries, tables, traces and reports from AMD GPU profiles.

#![forbid(unsafe_code)]

mod diff;
mod explain;
mod export;
mod flags;
mod import;
mod info;
mod kernel;
mod manual;
mod occupancy;
mod opened;
mod output;
mod perfetto;
mod ranks;
mod report;
mod source;
mod sql;
mod summary;
mod table;
mod timeline;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use rcap_viewers::terminal;

const BAD_INPUT: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  ranalyze run.rcap                                 top kernels, and what bounds each
  ranalyze workloads/vcopy/MI300X                   the same from rocprof-compute's files
  ranalyze timeline run.rcap                        where the time went, and why the GPU was idle
  ranalyze kernel run.rcap --kernel gemm            one kernel in depth
  ranalyze source run.rcap --kernel gemm            its hottest lines, and why they wait
  ranalyze table run.rcap --by kernel -m l2_hit_pct
  ranalyze diff before.rcap after.rcap
  ranalyze perfetto run.rcap -o run.pftrace

Exit status: 0, or 1 when a --fail-if test fails, or 2 for bad input.";

/// Analyses AMD GPU profiles: rcap's captures, and the files of rocprofv3, rocprof, rocprof-compute and torch.profiler.
///
/// With no command, prints a summary: the top kernels, what bounds each, and any problems with the data.
#[derive(Parser)]
#[command(name = "ranalyze", version, after_help = EXAMPLES, max_term_width = 120)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    summary: summary::Args,
}

#[derive(Subcommand)]
enum Command {
    Timeline(timeline::Args),
    Kernel(kernel::Args),
    Source(source::Args),
    Occupancy(occupancy::Args),
    Table(table::Args),
    Ranks(ranks::Args),
    Sql(sql::Args),
    Diff(diff::Args),
    Perfetto(perfetto::Args),
    Report(report::Args),
    Export(export::Args),
    Import(import::Args),
    Info(info::Args),
    Explain(explain::Args),
    Completions(manual::Completions),
    Manual(manual::Manual),
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        None => summary::run(cli.summary)?,
        Some(Command::Timeline(args)) => timeline::run(args)?,
        Some(Command::Kernel(args)) => kernel::run(args)?,
        Some(Command::Source(args)) => source::run(args)?,
        Some(Command::Occupancy(args)) => occupancy::run(args)?,
        Some(Command::Table(args)) => table::run(args)?,
        Some(Command::Perfetto(args)) => perfetto::run(args)?,
        Some(Command::Ranks(args)) => ranks::run(args)?,
        Some(Command::Report(args)) => report::run(args)?,
        Some(Command::Sql(args)) => sql::run(args)?,
        Some(Command::Diff(args)) => return diff::run(args),
        Some(Command::Export(args)) => export::run(args)?,
        Some(Command::Explain(args)) => explain::run(args)?,
        Some(Command::Import(args)) => import::run(args)?,
        Some(Command::Info(args)) => info::run(args)?,
        Some(Command::Completions(args)) => manual::completions(args, Cli::command())?,
        Some(Command::Manual(args)) => manual::manual(args, Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// glibc gives freed memory back to the system beyond twice the largest block that was ever freed, and each batch then
/// faults its pages in again. Freeing one large block, which is never touched, spares a tenth of the time.
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
}

fn main() -> ExitCode {
    keep_freed_memory();
    match run(Cli::parse()) {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // There is nowhere left to report a failure of standard error.
            let _ = anstream::stderr().write_all(terminal::error(&format!("{error:#}")).as_bytes());
            ExitCode::from(BAD_INPUT)
        }
    }
}
