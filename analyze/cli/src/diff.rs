use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use rcap_analyze::{By, Condition, Diff, Trip};
use rcap_viewers::terminal;

use crate::flags::{Common, MetricFlags};
use crate::opened::Opened;
use crate::output::OutputFlags;
use crate::report;

const TRIPPED: u8 = 1;

const EXAMPLES: &str = "\
Examples:
  ranalyze diff before.rcap after.rcap
  ranalyze diff before.rcap after.rcap -m l2_hit_pct,hbm_read_gbps --by kernel,shape
  ranalyze diff before.rcap after.rcap -o change.html
  ranalyze diff main.rcap branch.rcap --kernel gemm --fail-if 'duration_ns > +5%'

In --fail-if, +5% is a relative change, +5 a change, and 5 the value after.";

/// Compare two runs, largest change in total time first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The first run: a capture, one of AMD's output files, or a folder of either
    before: PathBuf,
    /// The second run
    after: PathBuf,
    #[command(flatten)]
    metrics: MetricFlags,
    /// What rows are matched by: all, or any of kernel, shape, range, rank, gpu
    #[arg(long, value_name = "KEY,...", default_value = "kernel")]
    by: By,
    /// Exit with 1 if this holds for any matched row, such as 'duration_ns > +5%'; may be repeated
    #[arg(long, value_name = "TEST")]
    fail_if: Vec<Condition>,
    /// How many rows the terminal shows; files have them all
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let By::Keys(keys) = &args.by else { bail!("single dispatches and samples cannot be matched; try --by kernel") };
    let output = args.output.open(&[args.before.clone(), args.after.clone()])?;
    let open = |path: &PathBuf, side: &'static str| {
        let opened = Opened::new(std::slice::from_ref(path), &args.common, &args.metrics);
        opened?.labelled(side).beyond_statistics()
    };
    let before = open(&args.before, "before")?;
    before.end_progress();
    let after = open(&args.after, "after")?;

    let named = args.metrics.names();
    let mut names = named.clone().unwrap_or_else(|| Diff::shared_metrics(&before, &after));
    names.extend(args.fail_if.iter().filter_map(Condition::metric).map(str::to_owned));
    let mut diff = Diff::new(&before, &after, keys, Some(&names))?;
    after.end_progress();
    let trips: Vec<Vec<Trip>> = args.fail_if.iter().map(|test| diff.test(test)).collect::<Result<_, _>>()?;

    let written = if output.is_for_reading() && args.output.output.as_deref().is_some_and(report::is_page) {
        let options = report::options(&args.metrics);
        output.text(|out| rcap_viewers::report::write_comparison([&before, &after], keys, &options, out))
    } else if output.is_for_reading() {
        let text = terminal::diff(&diff, args.top, named.is_some(), terminal::width());
        output.text(|out| Ok(out.write_all(text.as_bytes())?))
    } else {
        output.table(|sink| sink(diff.table()))
    };
    drop((before, after));
    let failures = trips.iter().flatten().map(|trip| terminal::failure(&trip.text));
    let remarks: String = diff.warnings.iter().map(terminal::message).chain(failures).collect();
    let written = written.and(anstream::stderr().write_all(remarks.as_bytes()).map_err(Into::into));
    // A closed pipe must not turn a failed test into a pass.
    if trips.iter().any(|trips| !trips.is_empty()) && written.as_ref().err().is_none_or(crate::is_closed_pipe) {
        return Ok(ExitCode::from(TRIPPED));
    }
    written.map(|()| ExitCode::SUCCESS)
}
