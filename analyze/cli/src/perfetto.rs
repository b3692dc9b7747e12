use std::io::Write;
use std::path::PathBuf;

use rcap_analyze_core::metrics::Dims;
use rcap_analyze_core::text::counted;
use rcap_viewers::{perfetto, terminal};

use crate::flags::{Common, MetricFlags};
use crate::opened::Opened;
use crate::output::Force;

const EXAMPLES: &str = "\
Examples:
  ranalyze perfetto run.rcap -o run.pftrace
  ranalyze perfetto run.rcap -m l2_hit_pct --dims xcc -o dies.pftrace
  ranalyze perfetto ranks/ --rank 0-7 --time 30s..32s -o step.pftrace";

/// Write a timeline for Perfetto: kernels, copies, ranges and counter tracks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Captures, AMD's output files, or folders of either
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The trace to write, such as run.pftrace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    metrics: MetricFlags,
    /// Add a counter track per hardware unit: all, or any of xcc, aid, se, sa, wgp, instance
    #[arg(long, value_name = "DIM,...")]
    dims: Option<Dims>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut file = args.force.create(&args.output, &args.inputs)?;
    let opened = Opened::new(&args.inputs, &args.common, &args.metrics)?;
    let mut options = perfetto::Options::default();
    options.metrics = args.metrics.names().unwrap_or_default();
    options.dims = args.dims.unwrap_or_default();
    let written = opened.query(|scan| perfetto::write(scan, &options, &mut file))?;
    file.commit()?;
    drop(opened);

    let mut messages: String = written.warnings.iter().map(terminal::message).collect();
    let (path, dispatches) = (args.output.display(), counted(written.dispatches, "dispatch"));
    messages += &format!("wrote {path} with {dispatches}; open it at https://ui.perfetto.dev\n");
    Ok(anstream::stderr().write_all(messages.as_bytes())?)
}
