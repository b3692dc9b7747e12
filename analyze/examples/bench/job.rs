//! The work that is measured. Each job runs in a process of its own, so that its CPU time and memory are its alone.

use std::fmt;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{bail, ensure};
use rcap_analyze::{By, Dataset, Format, Key, Options, Query, TableWriter};
use wait4::Wait4;

const REPEATS: usize = 3;

/// The least of each over the repeats, in seconds and megabytes.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub memory: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8.3} s CPU {:8.3} s wall {:6.0} MB", self.cpu, self.wall, self.memory)
    }
}

/// Runs `job` on `input`, on so many threads or, with 0, on all cores.
pub fn measure(job: &str, input: &Path, argument: &str, threads: usize) -> anyhow::Result<Cost> {
    let mut best = Cost { cpu: f64::MAX, wall: f64::MAX, memory: f64::MAX };
    for _ in 0..REPEATS {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--job", job]).arg(input).arg(argument).env("RAYON_NUM_THREADS", threads.to_string());
        let start = Instant::now();
        let ended = command.spawn()?.wait4()?;
        ensure!(ended.status.success(), "the job `{job}` failed");
        best.wall = best.wall.min(start.elapsed().as_secs_f64());
        best.cpu = best.cpu.min((ended.rusage.utime + ended.rusage.stime).as_secs_f64());
        best.memory = best.memory.min(ended.rusage.maxrss as f64 / 1e6);
    }
    Ok(best)
}

pub fn run(job: &str, input: &Path, argument: &str) -> anyhow::Result<()> {
    let open = || Dataset::open(&[input], &Options::default());
    let query = |by| Query::new(argument.split_terminator(','), by);
    match job {
        "by-kernel" => {
            let table = open()?.table(&query(By::Keys(vec![Key::Kernel])))?;
            let all_known =
                argument.split(',').all(|name| table.column(name).is_ok_and(|column| column.null_count() == 0));
            ensure!(table.height() > 0 && all_known, "a metric is null");
        }
        "formulas" => {
            let mut options = Options::default();
            options
                .formulas
                .extend(argument.split(';').enumerate().map(|(at, text)| (format!("m{at}"), text.to_owned())));
            let query = Query::new(options.formulas.iter().map(|(name, _)| name), By::Keys(vec![Key::Kernel]));
            ensure!(
                Dataset::open(&[input], &options)?.table(&query)?.column("m0")?.null_count() == 0,
                "a metric is null"
            );
        }
        "csv" => {
            let mut nowhere = std::io::sink();
            let mut writer = TableWriter::new(&mut nowhere, Format::Csv);
            open()?.stream_table(&query(By::Dispatch), &mut |piece| writer.write(&piece))?;
            writer.finish()?;
        }
        "summary" => ensure!(!open()?.summary(8).value.kernels.is_empty(), "no kernels"),
        "export" => drop(open()?.export(tempfile::tempdir()?.path(), None)?),
        "read" => {
            for entry in walkdir::WalkDir::new(input).into_iter().flatten().filter(|entry| entry.path().is_file()) {
                std::io::copy(&mut std::fs::File::open(entry.path())?, &mut std::io::sink())?;
            }
        }
        "add" => {
            let values: Vec<u64> = black_box((0..1_200).collect());
            for _ in 0..argument.parse::<usize>()? / values.len() {
                // A sum of floats cannot be reordered, which keeps the loop scalar.
                black_box(black_box(&values).iter().map(|&value| value as f64).sum::<f64>());
            }
        }
        other => bail!("there is no job `{other}`"),
    }
    Ok(())
}
