//! A Hive-partitioned Parquet data set: `TABLE/run_id=…/host=…/part-….parquet`.
//!
//! A capture's files depend on that capture alone, so any number of processes can add to one data set at once, and
//! exporting a capture again replaces its files.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rcap_analyze_core::column::Table;
use rcap_analyze_core::error::Error;
use rcap_analyze_core::health;
use rcap_analyze_core::metrics::{Dims, Metrics};
use rcap_analyze_core::store::Relation;
use rcap_analyze_core::table::{self, CounterChoice};
use rcap_analyze_core::view::{Scan, View};

use crate::file::{OutputFile, Overwrite};
use crate::writer::{Format, TableWriter};

/// Escaped as Hive does it, which also keeps any text from leaving its folder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// These are in the folders' names, and readers refuse a column that is also in the files.
const PARTITIONS: [&str; 2] = ["run_id", "host"];

/// Writes the files, and returns their paths. [`Dataset::export`](crate::Dataset::export) says what `names` do.
pub fn run(scan: &Scan, folder: &Path, names: Option<&[String]>) -> Result<Vec<PathBuf>, Error> {
    let mut written = Vec::new();
    for input in scan.chosen_inputs() {
        let alone = View::new(scan.of_input(input)?.into(), scan.filter().clone())?;
        let answer = alone
            .query_with_progress(scan.progress().clone(), |alone| export_input(alone, folder, names, &mut written));
        scan.log().extend(answer.messages);
        answer.value?;
    }
    Ok(written)
}

fn export_input(scan: &Scan, folder: &Path, names: Option<&[String]>, written: &mut Vec<PathBuf>) -> Result<(), Error> {
    let metrics = Metrics::new(scan, names.unwrap_or_default(), &Dims::Device)?;
    health::spot_check(&metrics);
    let choice = if names.is_some() { CounterChoice::InputsOfMetrics } else { CounterChoice::All };
    let (run, hosts) = (&scan.runs()[0].metadata, hosts(scan));
    for &relation in Relation::ALL {
        for host in &hosts {
            let partition = folder.join(relation.name()).join(segment("run_id", &run.id)).join(segment("host", host));
            let path = partition.join(part_name(scan));
            let only_host = (hosts.len() > 1).then_some(host.as_str());
            fs::create_dir_all(&partition).map_err(|error| Error::output(&partition, error))?;
            let mut file = OutputFile::create(&path, &[], Overwrite::UnlessRecording)?;
            let mut writer = TableWriter::new(&mut file, Format::Parquet);
            table::stream_relation(&metrics, relation, choice, &mut |piece| {
                writer.write(&stored_part(piece, only_host))
            })?;
            writer.finish()?;
            file.commit()?;
            written.push(path);
        }
    }
    Ok(())
}

fn hosts(scan: &Scan) -> indexmap::IndexSet<String> {
    let of_gpus = scan.chosen_gpus().map(|(_, gpu)| &gpu.agent.host);
    let mut hosts: indexmap::IndexSet<String> =
        of_gpus.chain(scan.processes().map(|(_, p)| &p.metadata.host)).cloned().collect();
    if hosts.is_empty() {
        hosts.insert(scan.runs()[0].metadata.host.clone());
    }
    hosts
}

/// Tells apart the captures of one run and host, wherever their files lie and whatever they are called.
fn part_name(scan: &Scan) -> String {
    let first = scan.processes().next().map(|(_, process)| &process.metadata);
    let number = |label: &str, number: Option<u64>| number.map_or(String::new(), |number| format!("-{label}{number}"));
    let rank = number("rank", first.and_then(|process| process.rank).map(u64::from));
    let pid = number("pid", first.and_then(|process| process.pid).map(u64::from));
    format!("part{rank}{pid}{}.parquet", number("t", scan.runs()[0].start_ns))
}

fn segment(key: &str, value: &str) -> String {
    format!("{key}={}", utf8_percent_encode(if value.is_empty() { "unknown" } else { value }, ESCAPED))
}

fn stored_part(mut piece: Table, only_host: Option<&str>) -> Table {
    if let Some((host, column)) = only_host.zip(piece.column("host")) {
        let keep: Vec<bool> = (0..piece.height()).map(|row| column.text(row).unwrap_or_default() == host).collect();
        piece.retain_rows(&keep);
    }
    piece.columns.retain(|column| !PARTITIONS.contains(&column.name.as_str()));
    piece
}
