//! The speed and memory of analysis, each figure beside its baseline.
//!
//! `cargo run -p rcap-analyze --example bench -- [--dispatches N] [--only PART] [--keep DIR] [INPUT...]`
//!
//! The parts are `metrics`, `selective` and `scaling`. The targets are stated for a million dispatches, which take
//! 2 GB of temporary space; the default is a tenth of that. `--keep` leaves the captures for a profiler.
//! Given inputs, it measures their summaries instead, and how hard their counts are to compress.

mod data;
mod job;

use std::path::{Path, PathBuf};

use anyhow::Context;
use data::Recipe;
use job::{Cost, measure};
use rcap_format::{Counter, Dimension};

/// AMD's best-known metrics, among them sums and maxima over the cells.
const TEN_METRICS: [&str; 10] = [
    "GPU_UTIL",
    "OccupancyPercent",
    "VALUBusy",
    "SALUBusy",
    "VALUUtilization",
    "MfmaUtil",
    "FETCH_SIZE",
    "WRITE_SIZE",
    "MemUnitStalled",
    "LDSBankConflict",
];

fn show(label: &str, cost: Cost) -> Cost {
    println!("  {label:44}{cost}");
    cost
}

fn ten_metrics(folder: &Path, dispatches: usize) -> anyhow::Result<()> {
    let counters = data::counters_of(&TEN_METRICS)?;
    let recipe = Recipe { counters: &counters, dispatches, kernels: 50, ranks: 1, passes: 1 };
    let (bytes, width, names) = (recipe.write(folder)?, recipe.values_per_dispatch(), TEN_METRICS.join(","));
    let bits = 8.0 * bytes as f64 / (dispatches * width) as f64;
    println!("Ten metrics over {dispatches} dispatches of {width} values, stored in {bits:.1} bits each");
    show(
        "baseline: a scalar loop adding as many values",
        measure("add", folder, &(dispatches * width).to_string(), 1)?,
    );
    show("baseline: reading the file", measure("read", folder, "", 1)?);
    let one = show("by kernel, one thread", measure("by-kernel", folder, &names, 1)?);
    let all = show("by kernel, all cores", measure("by-kernel", folder, &names, 0)?);
    show("by dispatch, as CSV", measure("csv", folder, &names, 0)?);
    show("summary", measure("summary", folder, "", 0)?);
    println!(
        "  targets for a million: 3 s of CPU and 512 MB; speed-up on two cores {:.2} (target 1.7)\n",
        one.wall / all.wall
    );
    Ok(())
}

fn one_in_a_hundred(folder: &Path, dispatches: usize) -> anyhow::Result<()> {
    let counters: Vec<_> =
        (0..100).map(|at| Counter::new(format!("C{at}"), vec![(Dimension::Xcc, 8), (Dimension::Se, 4)])).collect();
    Recipe { counters: &counters, dispatches, kernels: 50, ranks: 1, passes: 1 }.write(folder)?;
    println!("One counter in a hundred, by kernel, over {dispatches} dispatches of 3200 values");
    show("baseline: no counter at all", measure("formulas", folder, "duration_ns", 0)?);
    for (what, spell) in [("every cell", "reduce(C#,max)"), ("totals only", "C#")] {
        let names =
            |count: usize| (0..count).map(|at| spell.replace('#', &at.to_string())).collect::<Vec<_>>().join(";");
        let all = show(&format!("baseline: all 100, {what}"), measure("formulas", folder, &names(100), 0)?);
        let one = show(&format!("one, {what}"), measure("formulas", folder, &names(1), 0)?);
        println!("  share of CPU {:.3} (target 0.1)", one.cpu / all.cpu);
    }
    println!();
    Ok(())
}

fn scaling(folder: &Path, dispatches: usize) -> anyhow::Result<()> {
    let counters = data::counters_of(&["gpu_active_cycles"])?;
    let base = Recipe { counters: &counters, dispatches, kernels: 100, ranks: 1, passes: 1 };
    let more = data::counters_of(&["gpu_active_cycles", "GRBM_COUNT"])?;
    let joined = Recipe { counters: &more, passes: 2, ..base };
    let cases = [
        ("dispatches", base, Recipe { dispatches: 10 * dispatches, ..base }),
        ("kernels", base, Recipe { kernels: 1_000, ..base }),
        ("ranks", base, Recipe { ranks: 10, ..base }),
        ("dispatches in two passes", joined, Recipe { dispatches: 10 * dispatches, ..joined }),
    ];
    println!("Ten times {dispatches} dispatches, 100 kernels or one rank (targets: 11 times the time, flat memory)");
    for (name, small, large) in cases {
        let [baseline, larger] = ["baseline", "larger"].map(|size| folder.join(name).join(size));
        small.write(&baseline).and_then(|_| large.write(&larger))?;
        println!("  {name}");
        for job in ["summary", "export"] {
            let baseline = show(&format!("  baseline: {job}"), measure(job, &baseline, "", 0)?);
            let cost = measure(job, &larger, "", 0)?;
            let (time, memory) = (cost.cpu / baseline.cpu, cost.memory / baseline.memory);
            show(&format!("  ten times: {time:.1} x CPU, {memory:.2} x memory"), cost);
        }
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (mut dispatches, mut only, mut keep, mut inputs) = (100_000, None, None, Vec::new());
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().with_context(|| format!("{argument} needs a value"));
        match argument.as_str() {
            "--job" => return job::run(&value()?, Path::new(&value()?), &value()?),
            "--dispatches" => dispatches = value()?.parse::<usize>()?.max(10),
            "--keep" => keep = Some(PathBuf::from(value()?)),
            "--only" => only = Some(value()?),
            _ => inputs.push(PathBuf::from(argument)),
        }
    }
    for input in &inputs {
        println!("{}", input.display());
        if let Some(bits) = data::bits_per_cell(input)? {
            println!("  its counters with a value per unit take {bits:.1} bits each, stored as the recorder would");
        }
        show("baseline: reading the files", measure("read", input, "", 1)?);
        show("summary", measure("summary", input, "", 0)?);
    }
    type Part = fn(&Path, usize) -> anyhow::Result<()>;
    let parts: [(&str, Part, usize); 3] = [
        ("metrics", ten_metrics, dispatches),
        ("selective", one_in_a_hundred, dispatches / 5),
        ("scaling", scaling, dispatches / 10),
    ];
    anyhow::ensure!(only.as_ref().is_none_or(|only| parts.iter().any(|part| part.0 == only)), "there is no such part");
    for (name, part, dispatches) in parts {
        if inputs.is_empty() && only.as_ref().is_none_or(|only| only == name) {
            let scratch = tempfile::tempdir()?;
            part(&keep.as_deref().unwrap_or(scratch.path()).join(name), dispatches)?;
        }
    }
    Ok(())
}
