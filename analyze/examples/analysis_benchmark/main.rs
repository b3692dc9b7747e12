//! The speed and memory of `ranalyze`'s commands on seeded captures, each figure beside its baseline.
//!
//! `cargo xtask bench analysis [-- [--dispatches N] [--only PART] [--keep DIR] [INPUT...]]`
//!
//! The parts are `commands`, `breadth`, `metrics` and `selective`. `--keep` leaves the captures for a profiler. Given
//! inputs, it measures their summaries instead, and how hard their counts are to compress.

mod counted;
mod job;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use counted::Recipe;
use job::Job;
use rcap_format::{Counter, Dimension};
use rcap_tests::bench::{Cost, medians};
use rcap_tests::workspace::artifact;

const ROUNDS: usize = 3;

/// AMD's best-known metrics, among them sums and maxima over the cells.
const TEN_METRICS: &str = "GPU_UTIL,OccupancyPercent,VALUBusy,SALUBusy,VALUUtilization,MfmaUtil,FETCH_SIZE,WRITE_SIZE,\
    MemUnitStalled,LDSBankConflict";

const COUNT_AND_SUM: &str = "select count(*), sum(duration_ns) from dispatches";

/// Each command's arguments, where `IN` is the input and `OUT` begins the name of an output.
const COMMANDS: [&[&str]; 13] = [
    &["IN"],
    &["timeline", "IN"],
    &["diff", "IN", "IN"],
    &["report", "IN", "--force", "-o", "OUT.html"],
    &["kernel", "IN"],
    &["table", "IN", "--by", "kernel"],
    &["table", "IN", "--by", "line"],
    &["sql", COUNT_AND_SUM, "IN"],
    &["info", "IN"],
    &["explain", "l2_hit_pct", "IN"],
    &["table", "IN", "--format", "csv"],
    &["perfetto", "IN", "--force", "-o", "OUT.pftrace"],
    &["export", "IN", "-o", "OUT"],
];

/// The first of those, which most users run on every input.
const MAIN_COMMANDS: usize = 4;

struct Bench {
    ranalyze: PathBuf,
    folder: PathBuf,
    dispatches: u64,
}

fn show(label: &str, cost: Cost) {
    println!("  {label:44}{cost}");
}

fn label(arguments: &[&str]) -> String {
    let words = arguments.iter().take_while(|&&word| word != "--force" && word != "-o");
    let words: Vec<&str> = words.copied().filter(|&word| word != "IN" && word != COUNT_AND_SUM).collect();
    if words.is_empty() { "summary".to_owned() } else { words.join(" ") }
}

impl Bench {
    fn command(&self, arguments: &[&str], input: &Path) -> Command {
        let mut command = Command::new(&self.ranalyze);
        command.args(arguments.iter().map(|&word| if word == "IN" { input.as_os_str() } else { OsStr::new(word) }));
        command.current_dir(&self.folder);
        command
    }

    fn write(&self, name: &str, job: Job) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        job.write(&folder).map(|()| folder)
    }

    fn scale(&self, label: &str, arguments: &[&str], inputs: &[PathBuf; 2]) -> Result<()> {
        let [tenth, whole] = medians(ROUNDS, inputs.each_ref().map(|input| self.command(arguments, input)))?;
        println!("  {label:28}{tenth} |{whole} | {:4.1}x CPU", whole.cpu_s / tenth.cpu_s);
        Ok(())
    }

    fn commands(&self) -> Result<()> {
        let sizes = [("tenth", self.dispatches / 10), ("whole", self.dispatches)];
        let both = |write: &dyn Fn(&str, u64) -> Result<PathBuf>| -> Result<[PathBuf; 2]> {
            let [tenth, whole] = sizes.map(|(name, size)| write(name, size));
            Ok([tenth?, whole?])
        };
        println!("Each command on {} dispatches with their calls | on ten times as many", self.dispatches / 10);
        let alone = both(&|name, dispatches| self.write(name, Job { dispatches, kernels: 200, ranks: 1 }))?;
        COMMANDS.iter().try_for_each(|arguments| self.scale(&label(arguments), arguments, &alone))?;

        let job = |dispatches| Job { dispatches, kernels: 200, ranks: 8 };
        let ranks = both(&|name, dispatches| self.write(&format!("{name}-ranks"), job(dispatches)))?;
        self.scale("ranks, of eight", &["ranks", "IN"], &ranks)?;
        let sampled = both(&|name, samples| {
            let path = self.folder.join(format!("{name}-sampled.rcap"));
            job::write_pc_samples(samples as usize, &path).map(|()| path)
        })?;
        self.scale("source, of PC samples", &["source", "IN"], &sampled)?;
        let counters = counted::counters_of(&["gpu_active_cycles", "GRBM_COUNT"])?;
        let joined = both(&|name, dispatches| {
            let path = self.folder.join(format!("{name}-passes.rcap"));
            Recipe { counters: &counters, dispatches: dispatches as usize, passes: 2 }.write(&path).map(|_| path)
        })?;
        self.scale("summary, of two passes", &["IN"], &joined)
    }

    fn breadth(&self) -> Result<()> {
        let job = Job { dispatches: self.dispatches, kernels: 200, ranks: 1 };
        let inputs = [
            self.write("whole", job)?,
            self.write("many-ranks", Job { ranks: 1000, ..job })?,
            self.write("many-kernels", Job { kernels: 100_000, ..job })?,
        ];
        println!("{} dispatches of 200 kernels on one rank | on 1,000 ranks | of 100,000 kernels", self.dispatches);
        for arguments in &COMMANDS[..MAIN_COMMANDS] {
            let [baseline, ranks, kernels] =
                medians(ROUNDS, inputs.each_ref().map(|input| self.command(arguments, input)))?;
            let [of_ranks, of_kernels] = [ranks, kernels].map(|cost| cost.cpu_s / baseline.cpu_s);
            println!("  {:10}{baseline} |{ranks} {of_ranks:.2}x |{kernels} {of_kernels:.2}x", label(arguments));
        }
        Ok(())
    }

    fn metrics(&self) -> Result<()> {
        let counters = counted::counters_of(&TEN_METRICS.split(',').collect::<Vec<_>>())?;
        let (dispatches, input) = (self.dispatches as usize / 10, self.folder.join("counted.rcap"));
        let recipe = Recipe { counters: &counters, dispatches, passes: 1 };
        let (bytes, width) = (recipe.write(&input)?, recipe.values_per_dispatch());
        let bits = 8.0 * bytes as f64 / (dispatches * width) as f64;
        println!("Ten metrics over {dispatches} dispatches of {width} values, stored in {bits:.1} bits each");
        let mut add = Command::new(std::env::current_exe()?);
        add.args(["--add", &(dispatches * width).to_string()]);
        let by_kernel = || self.command(&["table", "IN", "--by", "kernel", "-m", TEN_METRICS], &input);
        let mut on_one_thread = by_kernel();
        on_one_thread.env("RAYON_NUM_THREADS", "1");
        let by_dispatch = self.command(&["table", "IN", "--format", "csv", "-m", TEN_METRICS], &input);
        let costs = medians(ROUNDS, [add, on_one_thread, by_kernel(), by_dispatch, self.command(&["IN"], &input)])?;
        let labels = [
            "baseline: a scalar loop adding as many values",
            "by kernel, one thread",
            "by kernel, all cores",
            "by dispatch, as CSV",
            "summary",
        ];
        labels.into_iter().zip(costs).for_each(|(label, cost)| show(label, cost));
        Ok(())
    }

    fn selective(&self) -> Result<()> {
        let counter = |at| Counter::new(format!("C{at}"), vec![(Dimension::Xcc, 8), (Dimension::Se, 4)]);
        let counters: Vec<Counter> = (0..100).map(counter).collect();
        let (dispatches, input) = (self.dispatches as usize / 50, self.folder.join("hundred.rcap"));
        Recipe { counters: &counters, dispatches, passes: 1 }.write(&input)?;
        println!("One counter in a hundred, by kernel, over {dispatches} dispatches of 3200 values");
        for (what, formula) in [("every cell", "m#=reduce(C#,max)"), ("totals only", "m#=C#")] {
            let of = |count: usize| {
                let mut command = self.command(&["table", "IN", "--by", "kernel"], &input);
                (0..count).for_each(|at| _ = command.args(["-e", &formula.replace('#', &at.to_string())]));
                command
            };
            let [all, one] = medians(ROUNDS, [of(100), of(1)])?;
            show(&format!("baseline: all 100, {what}"), all);
            show(&format!("one, {what}: {:.3} of the CPU", one.cpu_s / all.cpu_s), one);
        }
        Ok(())
    }

    fn given(&self, input: &Path) -> Result<()> {
        println!("{}", input.display());
        if let Some(bits) = counted::bits_per_cell(input)? {
            println!("  its counters with a value per unit take {bits:.1} bits each, stored as the recorder would");
        }
        let [start, summary] = medians(ROUNDS, [&["--version"], &["IN"]].map(|words| self.command(words, input)))?;
        show("baseline: start-up alone", start);
        show("summary", summary);
        Ok(())
    }
}

/// A sum of floats cannot be reordered, which keeps the loop scalar.
fn add(count: usize) {
    use std::hint::black_box;
    let values: Vec<u64> = black_box((0..1_200).collect());
    for _ in 0..count / values.len() {
        black_box(black_box(&values).iter().map(|&value| value as f64).sum::<f64>());
    }
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (mut dispatches, mut only, mut keep, mut inputs) = (10_000_000, None, None, Vec::new());
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().with_context(|| format!("{argument} needs a value"));
        match argument.as_str() {
            "--add" => return Ok(value()?.parse().map(add)?),
            "--dispatches" => dispatches = value()?.parse()?,
            "--keep" => keep = Some(std::path::absolute(value()?)?),
            "--only" => only = Some(value()?),
            _ => inputs.push(std::path::absolute(argument)?),
        }
    }
    let scratch = tempfile::tempdir()?;
    let bench = Bench { ranalyze: artifact("ranalyze")?, folder: keep.unwrap_or(scratch.path().into()), dispatches };
    std::fs::create_dir_all(&bench.folder)?;
    println!("Each figure is the median of {ROUNDS} runs.");
    if !inputs.is_empty() {
        return inputs.iter().try_for_each(|input| bench.given(input));
    }
    type Part = fn(&Bench) -> Result<()>;
    let mut parts: Vec<(&str, Part)> = vec![
        ("commands", Bench::commands),
        ("breadth", Bench::breadth),
        ("metrics", Bench::metrics),
        ("selective", Bench::selective),
    ];
    parts.retain(|(name, _)| only.as_ref().is_none_or(|only| only == name));
    anyhow::ensure!(!parts.is_empty(), "the parts are commands, breadth, metrics and selective");
    parts.into_iter().try_for_each(|(_, part)| part(&bench))
}
