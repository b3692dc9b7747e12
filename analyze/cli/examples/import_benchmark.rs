//! Grows a rocprof-compute workload, and times `ranalyze` on it beside a pass that only splits its CSV into fields.
//!
//!     cargo xtask bench import -- WORKLOAD [DISPATCHES]
//!
//! Each new dispatch copies one of the workload's, with its counters and duration multiplied by a number from 1 to 8.
//! The result serves to measure speed and memory, and says nothing of hardware.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

const KERNELS: u32 = 20;
const LARGEST_FACTOR: u64 = 8;
const GAP_NS: u64 = 5000;
const REPEATS: usize = 3;
const BLOCKS: [&str; 11] = ["SQ", "SQC", "TA", "TD", "TCP", "TCC", "TCA", "SPI", "CPC", "CPF", "GRBM"];

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some(source) = args.first().map(Path::new) else {
        println!("SKIPPED: this needs a rocprof-compute workload: cargo xtask bench import -- WORKLOAD [DISPATCHES]");
        return Ok(());
    };
    if let [flag, folder] = &args[..]
        && flag == "--split"
    {
        return split(Path::new(folder));
    }
    let dispatches = args.get(1).map_or(Ok(10_000), |count| count.parse())?;
    let temporary = tempfile::tempdir()?;
    let (grown, capture) = (temporary.path().join("workload"), temporary.path().join("run.rcap"));
    fs::create_dir(&grown)?;
    let mut bytes = 0;
    for table in tables(source)? {
        let name = table.file_name().unwrap_or_default();
        match name.to_string_lossy().as_ref() {
            "sysinfo.csv" | "roofline.csv" => drop(fs::copy(&table, grown.join(name))?),
            text if text == "pmc_perf.csv" || text == "timestamps.csv" || text.starts_with("SQ") => {
                bytes += grow(&table, &grown.join(name), dispatches)?;
            }
            _ => {}
        }
    }

    let this = std::env::current_exe()?;
    let program = this.with_file_name(format!("../ranalyze{}", std::env::consts::EXE_SUFFIX));
    ensure!(program.exists(), "build {} first", program.display());
    let word = Path::new;
    println!("grown to {dispatches} dispatches, {:.0} MB of CSV; the quickest of {REPEATS} runs", bytes as f64 / 1e6);
    println!("{:<44}{:>8}{:>10}", "", "CPU s", "peak MB");
    time("start-up alone (baseline)", &program, &[word("--version")])?;
    time("summary of the workload as given", &program, &[source])?;
    time("splitting the grown CSV (baseline)", &this, &[word("--split"), &grown])?;
    time("summary of the grown CSV", &program, &[&grown])?;
    time("import", &program, &[word("import"), word("--force"), &grown, word("-o"), &capture])?;
    time(&format!("summary of the capture ({:.1} MB)", capture.metadata()?.len() as f64 / 1e6), &program, &[&capture])
}

fn tables(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|extension| extension == "csv")).collect())
}

fn split(folder: &Path) -> Result<()> {
    for table in tables(folder)? {
        let (mut reader, mut row) = (csv::Reader::from_path(table)?, csv::ByteRecord::new());
        while reader.read_byte_record(&mut row)? {}
    }
    Ok(())
}

fn time(label: &str, program: &Path, args: &[&Path]) -> Result<()> {
    let mut runs = Vec::new();
    for _ in 0..REPEATS {
        let ended = Command::new(program).args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
        ensure!(ended.status.success(), "{label} failed");
        runs.push((ended.rusage.utime + ended.rusage.stime, ended.rusage.maxrss));
    }
    let (cpu, peak) = runs.into_iter().min().unwrap_or_default();
    println!("{label:<44}{:>8.3}{:>10.0}", cpu.as_secs_f64(), peak as f64 / 1e6);
    Ok(())
}

/// A part of a row. Only the last three differ between copies of one dispatch at one factor.
enum Piece {
    Text(String),
    Id,
    KernelPrefix,
    /// From the dispatch's start.
    Time(u64),
}

fn template(header: &csv::StringRecord, row: &csv::StringRecord, factor: u64) -> Result<Vec<Piece>> {
    let whole = |cell: &str| cell.split('.').next().unwrap_or_default().parse::<u64>();
    let start = header.iter().position(|name| matches!(name, "Start_Timestamp" | "BeginNs")).map(|at| whole(&row[at]));
    let start = start.transpose().context("the workload's timestamps are ruined")?.unwrap_or(0);
    let (mut pieces, mut text) = (Vec::new(), String::new());
    for (name, cell) in header.iter().zip(row) {
        let mut put = |piece, text: &mut String| pieces.extend([Piece::Text(std::mem::take(text)), piece]);
        match name {
            "Dispatch_ID" | "Index" => put(Piece::Id, &mut text),
            "Start_Timestamp" | "End_Timestamp" | "BeginNs" | "EndNs" => {
                put(Piece::Time(whole(cell)?.saturating_sub(start) * factor), &mut text);
            }
            "Kernel_Name" | "KernelName" => {
                text.push('"');
                put(Piece::KernelPrefix, &mut text);
                text += &format!("{}\"", cell.replace('"', "\"\""));
            }
            _ if name.split_once('_').is_some_and(|(block, _)| BLOCKS.contains(&block)) => {
                let point = if cell.ends_with(".0") { ".0" } else { "" };
                text += &format!("{}{point}", cell.parse::<f64>()? * factor as f64);
            }
            _ => text += cell,
        }
        text.push(',');
    }
    text.pop();
    pieces.push(Piece::Text(text + "\n"));
    Ok(pieces)
}

/// Makes the same choices for every table, and returns the new one's size.
fn grow(from: &Path, to: &Path, dispatches: u64) -> Result<u64> {
    let mut reader = csv::Reader::from_path(from)?;
    let header = reader.headers()?.clone();
    ensure!(!header.iter().any(|name| name == "Counter_Name"), "give a workload with a column per counter");
    let mut templates = Vec::new();
    for row in reader.records() {
        let row = row?;
        templates
            .extend((1..=LARGEST_FACTOR).map(|factor| template(&header, &row, factor)).collect::<Result<Vec<_>>>()?);
    }
    ensure!(!templates.is_empty(), "{} has no dispatches", from.display());
    let mut out = BufWriter::new(File::create(to)?);
    writeln!(out, "{}", header.iter().collect::<Vec<_>>().join(","))?;
    let (mut random, mut start) = (fastrand::Rng::with_seed(1), 1_000_000_000_000);
    for id in 0..dispatches {
        let (pieces, kernel, mut end) = (&templates[random.usize(..templates.len())], random.u32(..KERNELS), start);
        for piece in pieces {
            match piece {
                Piece::Text(text) => out.write_all(text.as_bytes())?,
                Piece::Id => write!(out, "{id}")?,
                Piece::KernelPrefix => write!(out, "k{kernel}_")?,
                Piece::Time(offset) => {
                    end = end.max(start + offset);
                    write!(out, "{}", start + offset)?;
                }
            }
        }
        start = end + GAP_NS;
    }
    out.flush()?;
    Ok(to.metadata()?.len())
}
