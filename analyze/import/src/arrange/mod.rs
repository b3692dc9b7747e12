//! Reads what was found, and works out what belongs together: files into processes, and processes into passes and runs.

mod numbering;
mod passes;
mod processes;
mod ranks;
mod sampling;
mod statistics;
mod traces;
mod workload;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rcap_format::Note;
pub use workload::ACCUMULATOR;

use crate::csv::{self, Scope, Table};
use crate::discover::{File, Found};
use crate::kind::Kind;
use crate::recording::Recording;
use crate::{Error, Options, Run, json, kineto, rocpd};

pub fn runs(found: Found, options: &Options) -> Result<Vec<Run>, Error> {
    let Found { folders, mut notes, mut failures, first_input } = found;
    let (mut runs, mut loose) = (Vec::<Run>::new(), Vec::new());
    let mut workloads: Vec<&Path> = Vec::new();
    for (folder, files) in &folders {
        // Without its merged table, a workload's other files would pass for the whole.
        let is_fatal = |error: &&Error| error.path().parent() == Some(folder) && workload::is_merged(error.path());
        if let Some(error) = failures.iter().find(is_fatal) {
            return Err(error.clone());
        }
        let out = folder.join("out");
        let raw = folders.range(out.clone()..).take_while(|(inner, _)| inner.starts_with(&out));
        let raw: Vec<_> = raw.map(|(inner, files)| (inner.as_path(), files.as_slice())).collect();
        if workload::is_workload(files, &raw) {
            runs.push(workload::read(folder, files, &raw, options, &mut failures)?);
            workloads.push(folder);
        } else if !workloads.iter().any(|workload| folder.starts_with(workload.join("out"))) {
            // A workload's `out` has the profiler's raw files, from which the others were made.
            loose.push(files.as_slice());
        }
    }
    let mut runs = ranks::join_workloads(runs);
    let (host_traces, others) = processes::read(&loose, &mut failures).into_iter().partition(|it| it.is_host_trace);
    runs.extend(traces::group(host_traces));
    for mut run in passes::group(others) {
        ranks::number_processes(&mut run);
        runs.push(run);
    }
    for run in &mut runs {
        numbering::settle(run, options.agent_index)?;
    }
    statistics::attach(&loose, &mut runs, &mut failures);

    let has_work = runs.iter().any(|run| run.dispatches() > 0 || run.pc_samples() > 0);
    if let Some(error) = failures.first().filter(|_| !has_work) {
        return Err(error.clone());
    }
    if runs.is_empty() {
        runs.push(agents_alone(folders.values().flatten(), &first_input)?);
    }
    notes.extend(failures.iter().map(|error| Note::warning(format!("{error}; this file is left out"))));
    runs[0].notes.splice(0..0, notes);
    Ok(runs)
}

fn read_file(file: &File, scope: Scope) -> Result<Vec<Recording>, Error> {
    match file.kind {
        Kind::Database => rocpd::read(&file.path),
        Kind::Json => json::read(&file.path),
        Kind::Kineto => kineto::read(&file.path),
        Kind::Listing => json::listing::read(&file.path),
        Kind::Csv(Table::PcSamples) => csv::read_pc_samples(&file.path),
        Kind::Csv(Table::Calls) => csv::read_calls(&file.path),
        Kind::Csv(Table::Copies) => csv::read_copies(&file.path),
        Kind::Csv(Table::Allocations) => csv::read_allocations(&file.path),
        _ => csv::read_dispatches(&file.path, scope),
    }
}

/// Reads as many files at a time as there are cores, and gives the results in order.
fn in_parallel<'a, F: Sync, T: Send + 'a>(
    files: &'a [F],
    read: &'a (impl Fn(&F) -> T + Sync),
) -> impl Iterator<Item = T> {
    files.chunks(rayon::current_num_threads()).flat_map(move |some| some.par_iter().map(read).collect::<Vec<_>>())
}

/// A list of agents is worth looking at by itself. The other tables without dispatches are not.
fn agents_alone<'a>(files: impl Iterator<Item = &'a File>, input: &Path) -> Result<Run, Error> {
    let file = files.filter(|file| file.is_chosen).min_by_key(|file| (!file.kind.describes_agents(), file.kind));
    let found = match file.map(|file| (file, file.kind)) {
        Some((file, Kind::Csv(Table::Agents) | Kind::Rocminfo)) => {
            let mut recording = Recording::new(&file.path, "a list of agents");
            recording.agents = processes::read_agents(file)?;
            recording.warn("it lists agents and has no dispatches; give the kernel trace or the counter file too");
            return Ok(Run::new(vec![vec![recording]]));
        }
        Some((_, Kind::Csv(Table::System | Table::Roofline))) => "only a description of the system: give pmc_perf.csv",
        Some((_, Kind::Csv(Table::NativeCounters))) => {
            "counters without kernels: give the folder that also has the database"
        }
        Some((_, Kind::Csv(Table::OtherTrace))) => "a trace of something else: give the kernel trace or its folder",
        _ => "none",
    };
    let path = file.map_or(input, |file| &file.path);
    Err(Error::at(path, 1, format!("expected dispatches, calls or copies; found {found}")))
}

impl Run {
    /// Its id comes from its content, so that the same recording has the same id in any place and any form.
    fn new(passes: Vec<Vec<Recording>>) -> Self {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        for process in passes.iter().flatten() {
            hash.update(&process.pid.unwrap_or(0).to_le_bytes());
            for row in process.rows.first().into_iter().chain(process.rows.last()) {
                hash.update(process.kernel_info(row.launch.kernel).0.as_bytes());
                let values = row.readings.iter().map(|reading| reading.value.real().to_bits());
                let time = row.dispatch.time.unwrap_or_default();
                let words = [row.dispatch.id.0, time.start_ns, time.end_ns, values.fold(0, u64::wrapping_add)];
                hash.update(words.map(u64::to_le_bytes).as_flattened());
            }
            if process.rows.is_empty() {
                process
                    .pc_samples
                    .iter()
                    .for_each(|set| hash.update(set.fingerprint().map(u64::to_le_bytes).as_flattened()));
            }
        }
        let paths = passes.iter().flatten().map(|process| process.path.clone());
        let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        let path = paths.reduce(shared).filter(|path| !path.as_os_str().is_empty()).unwrap_or_else(|| ".".into());
        Self { path, id: format!("{:016x}", hash.digest()), passes, statistics: Vec::new(), notes: Vec::new() }
    }
}
