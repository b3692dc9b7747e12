//! Gives each table of statistics to its run, and holds it against the trace that it was made from.

use rcap_format::Note;

use crate::csv::{self, Table};
use crate::discover::{File, prefix};
use crate::kind::Kind;
use crate::recording::Recording;
use crate::{Error, Run};

pub fn attach(folders: &[&[File]], runs: &mut Vec<Run>, failures: &mut Vec<Error>) {
    let files = folders.iter().copied().flatten();
    for file in files.filter(|file| file.is_chosen && file.kind == Kind::Csv(Table::Statistics)) {
        let Ok((statistics, warning)) = csv::read_statistics(&file.path).map_err(|error| failures.push(error)) else {
            continue;
        };
        let own_prefix = prefix(&file.path);
        let is_beside = |process: &&Recording| process.path.parent() == file.path.parent();
        let is_source = |process: &&Recording| is_beside(process) && prefix(&process.path) == own_prefix;
        let run_with = |is_wanted: &dyn Fn(&&Recording) -> bool| {
            runs.iter().position(|run| run.passes.iter().flatten().any(|process| is_wanted(&process)))
        };
        let at = run_with(&is_source).or_else(|| run_with(&is_beside)).unwrap_or_else(|| {
            runs.push(Run::new(vec![vec![Recording::new(&file.path, "a table of statistics")]]));
            runs.len() - 1
        });
        let run = &mut runs[at];
        run.notes.extend(warning);
        let traced: u64 = run.passes.iter().flatten().filter(is_source).map(|trace| trace.rows.len() as u64).sum();
        let counted = statistics.totals.iter().fold(0, |calls: u64, total| calls.saturating_add(total.calls));
        if statistics.is_of_kernels() && traced > 0 && counted != traced {
            run.notes.push(Note::warning(format!(
                "{} counts {counted} dispatches, but its trace has {traced}: one is cut short, or they are of different runs",
                statistics.file
            )));
        }
        if run.dispatches() == 0 {
            // With no dispatches to tell runs apart, their totals do.
            let content = format!("{}{:?}", run.id, statistics.totals);
            run.id = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(content.as_bytes()));
        }
        run.statistics.push(statistics);
    }
}
