//! A Hive-partitioned Parquet data set: `TABLE/run_id=…/host=…/part-….parquet`.
//!
//! A capture's files depend on that capture alone, so any number of processes can add to one data set at once, and
//! exporting a capture again replaces its files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Dataset, Dims, Error, Format, OutputFile, Relation, Table, TableWriter};

/// These are in the folders' names, and readers refuse a column that is also in the files.
const PARTITIONS: [&str; 2] = ["run_id", "host"];

impl Dataset {
    /// Adds every capture to the data set in `folder`, and returns the files written. Each keeps its own host's
    /// clock, which `agents.epoch_offset_ns` ties to real time.
    ///
    /// `metrics` become columns of `dispatches` and `samples`, and narrow the tables of counters to their inputs.
    pub fn export(&self, folder: &Path, metrics: Option<&[String]>) -> Result<Vec<PathBuf>, Error> {
        let mut written = Vec::new();
        for input in self.inputs.iter().filter(|input| self.keeps_input(input)) {
            let alone = self.alone(input)?;
            let known = alone.messages().len();
            alone.export_alone(folder, metrics, &mut written)?;
            alone.messages().into_iter().skip(known).for_each(|message| self.log.add(message));
        }
        Ok(written)
    }

    fn export_alone(&self, folder: &Path, names: Option<&[String]>, written: &mut Vec<PathBuf>) -> Result<(), Error> {
        let metrics = self.metrics(names.unwrap_or_default(), &Dims::Device)?;
        self.spot_check(&metrics);
        let (run, hosts) = (&self.runs()[0].facts, self.hosts());
        for &relation in Relation::ALL {
            for host in &hosts {
                let partition =
                    folder.join(relation.name()).join(segment("run_id", &run.id)).join(segment("host", host));
                let path = partition.join(self.part_name());
                let only_host = (hosts.len() > 1).then_some(host.as_str());
                fs::create_dir_all(&partition).map_err(|error| Error::output(&partition, error))?;
                let mut file = OutputFile::create(&path, &[] as &[&Path])?;
                let mut writer = TableWriter::new(&mut file, Format::Parquet);
                self.relation(relation, &metrics, names.is_some(), &mut |piece| {
                    writer.write(&stored_part(piece, only_host))
                })?;
                writer.finish()?;
                file.commit()?;
                written.push(path);
            }
        }
        Ok(())
    }

    fn hosts(&self) -> indexmap::IndexSet<String> {
        let of_gpus = self.chosen_gpus().map(|(_, gpu)| &gpu.agent.host);
        let mut hosts: indexmap::IndexSet<String> =
            of_gpus.chain(self.processes().map(|(_, p)| &p.facts.host)).cloned().collect();
        if hosts.is_empty() {
            hosts.insert(self.runs()[0].facts.host.clone());
        }
        hosts
    }

    /// Tells apart the captures of one run and host, wherever their files lie and whatever they are called.
    fn part_name(&self) -> String {
        let first = self.processes().next().map(|(_, process)| &process.facts);
        let number =
            |label: &str, number: Option<u64>| number.map_or(String::new(), |number| format!("-{label}{number}"));
        let rank = number("rank", first.and_then(|process| process.rank).map(u64::from));
        let pid = number("pid", first.and_then(|process| process.pid).map(u64::from));
        format!("part{rank}{pid}{}.parquet", number("t", self.runs()[0].start_ns))
    }
}

/// Escaped as Hive does it, which also keeps any text from leaving its folder.
fn segment(key: &str, value: &str) -> String {
    let escape = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'_' | b'.' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let value: String = value.bytes().map(escape).collect();
    format!("{key}={}", if value.is_empty() { "unknown" } else { &value })
}

fn stored_part(mut piece: Table, only_host: Option<&str>) -> Table {
    if let Some((host, column)) = only_host.zip(piece.column("host")) {
        let keep: Vec<bool> = (0..piece.height()).map(|row| column.text(row).unwrap_or_default() == host).collect();
        piece.retain_rows(&keep);
    }
    piece.columns.retain(|column| !PARTITIONS.contains(&column.name.as_str()));
    piece
}
