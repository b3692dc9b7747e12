//! This process's view of the machine: its description and its truth log.

use crate::Gpu;
use rcap_simspec::{MACHINE_VARIABLE, Machine, Model, TruthLevel, truth::Record};
use std::{fs::File, io::Write, path::PathBuf};

pub struct Host {
    pub folder: PathBuf,
    pub machine: Machine,
    pub pid: u32,
    truth: Option<File>,
}

impl Host {
    /// `None` outside a simulated machine.
    pub fn from_environment() -> Option<Host> {
        let folder = PathBuf::from(std::env::var_os(MACHINE_VARIABLE)?);
        let machine = Machine::read(&folder).unwrap_or_else(|error| fault!("{}: {error}", folder.display()));
        let truth = (machine.truth > TruthLevel::Off).then(|| {
            let log = File::options().create(true).append(true).open(Machine::truth_path(&folder));
            log.unwrap_or_else(|error| fault!("cannot open the truth log: {error}"))
        });
        Some(Host { folder, machine, pid: std::process::id(), truth })
    }

    pub fn gpus(&self) -> impl Iterator<Item = Gpu> + use<> {
        (0..self.machine.gpus.len() as u32).map(Gpu)
    }

    pub fn model(&self, gpu: Gpu) -> Model {
        self.machine.gpus[gpu.index()]
    }

    /// One unbuffered write per record, so that processes do not interleave and a kill loses nothing.
    pub fn log(&self, record: impl FnOnce() -> Record) {
        let Some(mut file) = self.truth.as_ref() else { return };
        let mut line = serde_json::to_vec(&record()).unwrap_or_else(|error| fault!("truth record: {error}"));
        line.push(b'\n');
        file.write_all(&line).unwrap_or_else(|error| fault!("cannot write the truth log: {error}"));
    }
}
