//! Times `ranalyze timeline` beside Holistic Trace Analysis on PyTorch's traces.
//!
//! `cargo xtask bench timeline -- TRACE.json.gz...`
//!
//! The peer is installed from PyPI on first use. It is asked for its temporal and idle breakdowns and its overlap.

use std::process::Command;

use anyhow::{Context, Result};
use rcap_tests::bench::medians;
use rcap_tests::workspace::{self, artifact, read};

const PEER: &str = "HolisticTraceAnalysis==0.5.0";
/// The peer widens columns by assigning to them, which pandas 3 refuses.
const PANDAS: &str = "pandas==2.3.3";
const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let traces: Vec<String> = std::env::args().skip(1).collect();
    if traces.is_empty() {
        println!("SKIPPED: the comparison with {PEER} needs traces: cargo xtask bench timeline -- TRACE.json.gz...");
        return Ok(());
    }
    let (ranalyze, python) = (artifact("ranalyze")?, rcap_tests::python::environment(&[PEER, PANDAS])?);
    let script = workspace::root().join("tests/applications/holistic_trace_analysis.py");
    println!("Cost and idle time of ranalyze timeline | {PEER}; the median of {ROUNDS} runs");
    let mut sums = [0.0; 3];
    for trace in traces {
        let (mut ours, mut theirs) = (Command::new(&ranalyze), Command::new(python.join("bin/python")));
        let json: serde_json::Value =
            serde_json::from_str(&read(ours.args(["timeline", "--format", "json", &trace]))?)?;
        let idle_us = json["gpus"][0]["idle_ns"].as_f64().context("the trace has no work")? / 1000.0;
        let answer = read(theirs.arg(&script).arg(&trace))?;
        let (their_idle_us, imports_s) =
            answer.lines().last().and_then(|line| line.split_once(' ')).context("no answer")?;
        let (their_idle_us, imports_s): (f64, f64) = (their_idle_us.parse()?, imports_s.parse()?);
        let [ours, theirs] = medians(ROUNDS, [ours, theirs])?;
        let ratio = ours.cpu_s / theirs.cpu_s;
        println!("{ours} {idle_us:12.1} µs | {theirs} {their_idle_us:12.1} µs | ratio {ratio:5.3}  {trace}");
        sums = [sums[0] + ours.cpu_s, sums[1] + theirs.cpu_s, sums[2] + imports_s];
    }
    let [ours, theirs, imports] = sums;
    println!(
        "in all {ours:.3} s | {theirs:.3} s: ratio {:.3}, or {:.3} without the {imports:.3} s of the peer's imports",
        ours / theirs,
        ours / (theirs - imports)
    );
    Ok(())
}
