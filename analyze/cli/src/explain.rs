use std::path::PathBuf;

use rcap_analyze_core::explain;
use rcap_viewers::terminal;

use crate::flags::{Common, MetricFlags, formula};
use crate::opened::Opened;
use crate::output::print;

const EXAMPLES: &str = "\
Examples:
  ranalyze explain l2_hit_pct
  ranalyze explain hbm_read_gbps --arch gfx1100
  ranalyze explain occupancy_pct run.rcap --kernel gemm";

/// Show a metric's formula, inputs, unit and origin; with an input, their values too
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A metric, counter or GPU property
    metric: String,
    /// Captures, AMD's output files, or folders of either
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Without an input, the architecture [default: gfx942, or another that has the metric]
    #[arg(long, conflicts_with = "inputs")]
    arch: Option<String>,
    /// Define a metric of your own; may be repeated
    #[arg(short = 'e', long = "expr", value_name = "NAME=FORMULA", value_parser = formula)]
    formulas: Vec<(String, String)>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (formulas, width) = (MetricFlags::of_formulas(args.formulas), terminal::width());
    if args.inputs.is_empty() {
        let explanation = explain::without_input(&args.metric, args.arch.as_deref(), &args.common.options(&formulas))?;
        return Ok(print(&terminal::explanation(&explanation, width))?);
    }
    let opened = Opened::new(&args.inputs, &args.common, &formulas)?;
    let explanations = opened.query(|scan| explain::with_values(scan, &args.metric))?;
    opened.end_progress();
    let texts: Vec<String> = explanations.iter().map(|explanation| terminal::explanation(explanation, width)).collect();
    Ok(print(&texts.join("\n"))?)
}
