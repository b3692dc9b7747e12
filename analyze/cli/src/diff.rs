use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use rcap_analyze_core::diff::{Condition, Diff, Violation};
use rcap_analyze_core::table::By;
use rcap_analyze_core::view::Scan;
use rcap_viewers::terminal;

use crate::flags::{Common, MetricFlags};
use crate::opened::Opened;
use crate::output::{OutputFlags, is_closed_pipe};
use crate::report;

const CONDITION_HOLDS: u8 = 1;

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

fn both<T>(before: &Opened, after: &Opened, query: impl FnOnce(&Scan, &Scan) -> T) -> T {
    before.query(|before| after.query(|after| query(before, after)))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let By::Keys(keys) = &args.by else { bail!("single dispatches and samples cannot be matched; try --by kernel") };
    let output = args.output.open(&[args.before.clone(), args.after.clone()])?;
    let open = |path: &PathBuf, side: &'static str| {
        let opened = Opened::new(std::slice::from_ref(path), &args.common, &args.metrics);
        opened?.labelled(side).requiring_dispatches()
    };
    let before = open(&args.before, "before")?;
    before.end_progress();
    let after = open(&args.after, "after")?;

    let named = args.metrics.names();
    let mut diff = both(&before, &after, |before, after| {
        let mut names = named.clone().unwrap_or_else(|| Diff::shared_metrics(before, after));
        names.extend(args.fail_if.iter().filter_map(Condition::metric).map(str::to_owned));
        Diff::new(before, after, keys, Some(&names))
    })?;
    after.end_progress();
    let violations: Vec<Vec<Violation>> = args.fail_if.iter().map(|test| diff.test(test)).collect::<Result<_, _>>()?;

    let written = if output.is_for_reading() && args.output.output.as_deref().is_some_and(report::is_page) {
        let options = report::options(&args.metrics);
        // The page repeats the messages that were raised above.
        let messages = [&before, &after].map(Opened::messages);
        output.text(|out| {
            both(&before, &after, |before, after| {
                [before, after].into_iter().zip(messages).for_each(|(scan, messages)| scan.log().extend(messages));
                rcap_viewers::report::write_comparison([before, after], keys, &options, out)
            })
        })
    } else if output.is_for_reading() {
        let text = terminal::diff(&diff, args.top, named.is_some(), terminal::width());
        output.text(|out| Ok(out.write_all(text.as_bytes())?))
    } else {
        output.table(|sink| sink(diff.table()))
    };
    drop((before, after));
    let failures = violations.iter().flatten().map(|violation| terminal::failure(&violation.text));
    let remarks: String = diff.warnings.iter().map(terminal::message).chain(failures).collect();
    let written = written.and(anstream::stderr().write_all(remarks.as_bytes()).map_err(Into::into));
    // A closed pipe must not turn a failed test into a pass.
    if violations.iter().any(|violations| !violations.is_empty()) && written.as_ref().err().is_none_or(is_closed_pipe) {
        return Ok(ExitCode::from(CONDITION_HOLDS));
    }
    written.map(|()| ExitCode::SUCCESS)
}
