use std::path::PathBuf;

use rcap_analyze_core::text::counted;

use crate::flags::{Common, MetricFlags, list_tables};
use crate::opened::Opened;

const EXAMPLES: &str = "\
Each capture writes files of its own, so many processes can add to one folder at once.

Examples:
  ranalyze export run.rcap -o runs/
  srun sh -c 'ranalyze export run-$SLURM_PROCID.rcap -o runs/'
  duckdb -c \"select host, count(*) from 'runs/dispatches/*/*/*.parquet' group by host\"";

/// Add the inputs to a Hive-partitioned Parquet data set, for polars, DuckDB or Spark
#[derive(clap::Args)]
#[command(after_help = format!("{}\n{EXAMPLES}", list_tables()), mut_arg("names", |arg| arg.help("Add these as columns, and keep only their counters")))]
pub struct Args {
    /// Captures, AMD's output files, or folders of either
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The data set's folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    metrics: MetricFlags,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let opened = Opened::new(&args.inputs, &args.common, &args.metrics)?;
    let files = opened.query(|scan| rcap_analyze::export::run(scan, &args.output, args.metrics.names().as_deref()))?;
    opened.end_progress();
    anstream::eprintln!("wrote {} to {}", counted(files.len() as u64, "file"), args.output.display());
    Ok(())
}
