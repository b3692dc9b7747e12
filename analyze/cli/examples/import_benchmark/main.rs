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
use rcap_tests::bench::medians;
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
    let of_input = |input: &Path| {
        let capture = input.with_extension("rcap");
        let mut python = Command::new("python3");
        python.args(["-c", baseline]).arg(input);
        let [mut summary, mut import, mut of_capture] = [(); 3].map(|()| Command::new(&ranalyze));
        summary.arg(input);
        import.args(["import", "--force", "-o"]).args([&capture, input]);
        of_capture.arg(&capture);
        medians(ROUNDS, [python, summary, import, of_capture])
    };
    let (one, ten) = (of_input(&inputs[0])?, of_input(&inputs[1])?);
    for (at, label) in ["baseline: Python parses it", "summary", "import", "summary of the capture"].iter().enumerate()
    {
        let (share, growth) = (one[at].cpu_s / one[0].cpu_s, ten[at].cpu_s / one[at].cpu_s);
        println!("  {label:27}{} {share:5.3} of Python's |{} {growth:4.1}x CPU", one[at], ten[at]);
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
