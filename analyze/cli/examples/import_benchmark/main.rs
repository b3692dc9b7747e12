//! Times `ranalyze` on other profilers' files and on ten times as much, beside Python merely parsing them.
//!
//!     cargo xtask bench import [-- WORKLOAD]
//!
//! The traces are made up. The CSV is grown from a workload of rocprof-compute's.

mod traces;
mod workload;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rcap_tests::bench::{Cost, medians};
use rcap_tests::workspace::artifact;

const ROUNDS: usize = 3;

const SPLIT_CSV: &str = "
import csv, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob('*.csv'):
    for row in csv.reader(path.open(newline='')):
        pass
";

const LOAD_JSON: &str = "import json, sys; json.load(open(sys.argv[1]))";

/// `write` makes an input of so many dispatches, and returns its size.
fn compare(name: &str, dispatches: u64, baseline: &str, write: &dyn Fn(&Path, u64) -> Result<u64>) -> Result<()> {
    let (ranalyze, folder) = (artifact("ranalyze")?, tempfile::tempdir()?);
    let inputs = ["one", "ten"].map(|size| folder.path().join(format!("{size}_{name}")));
    let megabytes = [write(&inputs[0], dispatches)? / 1_000_000, write(&inputs[1], 10 * dispatches)? / 1_000_000];
    println!("{name}: {dispatches} dispatches in {} MB | ten times as many in {} MB", megabytes[0], megabytes[1]);
    let command = |program: &Path, words: &[&str], input: &Path| {
        let mut command = Command::new(program);
        let capture = input.with_extension("rcap");
        command.args(words.iter().map(|&word| match word {
            "IN" => input.as_os_str(),
            "CAPTURE" => capture.as_os_str(),
            _ => word.as_ref(),
        }));
        command
    };
    let cases: [(&str, &Path, &[&str]); 4] = [
        ("baseline: Python parses it", Path::new("python3"), &["-c", baseline, "IN"]),
        ("summary", &ranalyze, &["IN"]),
        ("import", &ranalyze, &["import", "IN", "--force", "-o", "CAPTURE"]),
        ("summary of the capture", &ranalyze, &["CAPTURE"]),
    ];
    // All take turns, since the machine's speed drifts.
    let turn = |at: usize| command(cases[at / 2].1, cases[at / 2].2, &inputs[at % 2]);
    let costs: [Cost; 8] = medians(ROUNDS, std::array::from_fn(turn))?;
    for ((label, ..), [one, ten]) in cases.iter().zip(costs.as_chunks().0) {
        let (share, growth) = (one.cpu_s / costs[0].cpu_s, ten.cpu_s / one.cpu_s);
        println!("  {label:27}{one} {share:5.3} of Python's |{ten} {growth:4.1}x CPU");
    }
    Ok(())
}

fn main() -> Result<()> {
    println!("Each figure is the median of {ROUNDS} runs.");
    match std::env::args_os().nth(1) {
        Some(source) => compare("workload", 10_000, SPLIT_CSV, &|to, size| workload::write(source.as_ref(), to, size))?,
        None => println!("SKIPPED: CSV needs a workload of rocprof-compute's: cargo xtask bench import -- WORKLOAD"),
    }
    compare("results.json", 100_000, LOAD_JSON, &traces::write_rocprofv3)?;
    compare("kineto.json", 50_000, LOAD_JSON, &traces::write_kineto)
}
