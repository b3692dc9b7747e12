//! Grows a rocprof-compute workload. Each new dispatch copies one of the workload's, with its counters and duration
//! multiplied by a number from 1 to 8. The result serves to measure speed and memory, and says nothing of hardware.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const KERNELS: u32 = 20;
const LARGEST_FACTOR: u64 = 8;
const GAP_NS: u64 = 5000;
const BLOCKS: [&str; 11] = ["SQ", "SQC", "TA", "TD", "TCP", "TCC", "TCA", "SPI", "CPC", "CPF", "GRBM"];

/// Returns the size of the grown tables.
pub fn write(source: &Path, folder: &Path, dispatches: u64) -> Result<u64> {
    fs::create_dir(folder)?;
    let mut bytes = 0;
    for entry in source.read_dir()? {
        let (table, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        match name.to_string_lossy().as_ref() {
            "sysinfo.csv" | "roofline.csv" => drop(fs::copy(&table, folder.join(&name))?),
            text if text == "pmc_perf.csv" || text == "timestamps.csv" || text.starts_with("SQ") => {
                bytes += grow(&table, &folder.join(&name), dispatches)?;
            }
            _ => {}
        }
    }
    Ok(bytes)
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
