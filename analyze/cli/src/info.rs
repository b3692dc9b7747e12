use std::io::Write;
use std::path::PathBuf;

use rcap_analyze_core::info;
use rcap_viewers::terminal;

use crate::flags::{Common, MetricFlags};
use crate::opened::Opened;
use crate::output::{TextOrJson, print};

const EXAMPLES: &str = "\
Examples:
  ranalyze info run.rcap
  ranalyze info run.rcap --format json | jq .computable";

/// Describe an input: its GPUs and passes, what can be computed from it, and its problems
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, AMD's output files, or folders of either
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: TextOrJson,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut opened = Opened::new(&args.inputs, &args.common, &MetricFlags::default())?;
    let info = opened.query(info::describe);
    opened.end_progress();
    if args.format == TextOrJson::Json {
        return Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&info)?)?);
    }
    opened.mark_shown(&opened.messages());
    Ok(print(&terminal::info(&info, terminal::width()))?)
}
