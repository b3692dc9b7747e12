//! A folder of rocprof-compute or Omniperf. It has one table for all passes, a file per pass, or only the profiler's raw
//! files under `out`.
//!
//! Each dispatch becomes one row, whose duration is the one that the tool would give it. Its counters stay in their own
//! passes wherever the files tell those apart, unless they are to be merged as the tool merges them.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use rcap_format::{DispatchId, Note};

use super::passes::different_builds;
use super::{in_parallel, processes, read_file, sampling};
use crate::agents::model_only;
use crate::csv::{self, Scope, Table};
use crate::discover::{File, natural_order, stem};
use crate::kind::Kind;
use crate::recording::{Recording, Row, copy_readings, file_name, median, state_duration};
use crate::{Error, Options, Run};

/// The folders under a workload's `out`, each with its files.
pub type RawFolders<'a> = [(&'a Path, &'a [File])];

/// The running sum of whichever level its pass counted.
pub const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

/// Each level, and the count that turns its sum into a latency. Both must come from the same pass.
const LEVELS: [(&str, Option<&str>); 5] = [
    ("SQ_LEVEL_WAVES", None),
    ("SQ_IFETCH_LEVEL", Some("SQ_IFETCH")),
    ("SQ_INST_LEVEL_LDS", Some("SQ_INSTS_LDS")),
    ("SQ_INST_LEVEL_SMEM", Some("SQ_INSTS_SMEM")),
    ("SQ_INST_LEVEL_VMEM", Some("SQ_INSTS_VMEM")),
];

pub fn is_merged(path: &Path) -> bool {
    stem(path).eq_ignore_ascii_case("pmc_perf")
}

fn is_timing(file: &File) -> bool {
    stem(&file.path).ends_with("timestamps")
}

fn is_named_as_pass(file: &File) -> bool {
    ["pmc_perf", "SQ_", "results_"].iter().any(|part| stem(&file.path).contains(part))
}

fn chosen_tables(files: &[File]) -> impl Iterator<Item = &File> {
    files.iter().filter(|file| file.is_chosen && file.kind.has_dispatches())
}

pub fn is_workload(files: &[File], raw: &RawFolders) -> bool {
    let has_system = files.iter().any(|file| file.kind == Kind::Csv(Table::System));
    let has_raw_tables = || raw.iter().any(|(_, files)| chosen_tables(files).next().is_some());
    chosen_tables(files).any(|file| has_system || stem(&file.path).contains("pmc_perf"))
        || has_system && has_raw_tables()
}

pub fn read(
    folder: &Path,
    files: &[File],
    raw: &RawFolders,
    options: &Options,
    failures: &mut Vec<Error>,
) -> Result<Run, Error> {
    let (of_sampling, of_passes): (Vec<File>, Vec<File>) =
        files.iter().cloned().partition(|file| !is_named_as_pass(file) && sampling::is_of_sampling_run(file, files));
    let mut sampled = as_one(processes::read(&[&of_sampling], failures));
    let mut levels = Vec::new();
    let mut merged = match chosen_tables(files).find(|file| is_merged(&file.path)) {
        Some(file) => {
            let table = read_whole(file, Scope::Merged)?;
            let from_passes = if options.merge_passes { None } else { passes_behind(&table, &of_passes) };
            from_passes.unwrap_or_else(|| {
                levels = read_levels(&table, &of_passes, failures);
                table
            })
        }
        None => {
            let mut passes = read_passes(&of_passes, failures);
            if passes.is_empty() {
                passes = read_raw_passes(folder, raw, failures);
            }
            if options.merge_passes {
                for pass in passes.iter_mut().filter(|pass| pass.counters.iter().any(is_accumulator)) {
                    levels.extend(level_pass(pass.clone()));
                    pass.rename_counters(|name| (!is_accumulator(name)).then(|| name.to_owned()));
                }
            }
            merge(passes, options.merge_passes)
                .or_else(|| sampled.take())
                .ok_or_else(|| failures.pop().unwrap_or_else(|| Error::new(folder, "expected pmc_perf.csv")))?
        }
    };
    merged.keeps_passes_apart = !options.merge_passes;
    if merged.keeps_passes_apart && !merged.rows.is_sorted_by(|a, b| a.dispatch.id < b.dispatch.id) {
        // Passes are tied to their dispatch by its id, and several processes have used the same ones.
        (0..).zip(&mut merged.rows).for_each(|(id, row)| row.dispatch.id = DispatchId(id));
    }
    if let Some(sampled) = &mut sampled {
        sampling::join(&mut merged, sampled);
    }

    let of_kind = |table| files.iter().find(|file| file.kind == Kind::Csv(table)).map(|file| file.path.as_path());
    if let Some(mut system) = of_kind(Table::System).map(csv::read_system).transpose()? {
        let ceilings = of_kind(Table::Roofline).map(csv::read_ceilings).transpose();
        system.gpu.ceilings = ceilings.map_err(|error| failures.push(error)).ok().flatten().unwrap_or_default();
        (merged.host, merged.command, merged.agents) = (system.host, system.command, model_only(system.gpu));
    }
    merged.tool = if merged.tool == "rocprof v1" { "Omniperf" } else { "rocprof-compute" };
    for level in &mut levels {
        (level.host, level.agents) = (merged.host.clone(), merged.agents.clone());
        level.notes.retain(|_| merged.notes.is_empty());
    }
    // The tool takes the other times from the pass that has no counters, and leaves this one from another.
    let mut passes: Vec<Recording> = [merged].into_iter().chain(levels).collect();
    passes.iter_mut().flat_map(|pass| &mut pass.rows).for_each(|row| row.dispatch.submit_ns = None);
    let mut run = Run::new(passes.into_iter().map(|pass| vec![pass]).collect());
    if files.iter().all(|file| file.is_chosen) {
        run.path = folder.to_owned();
    }
    Ok(run)
}

/// The level files that add something to the merged table.
fn read_levels(merged: &Recording, files: &[File], failures: &mut Vec<Error>) -> Vec<Recording> {
    let lacks = |level: &str| !merged.counters.0.contains(&format!("{level}_ACCUM"));
    let is_needed = |file: &&File| LEVELS.iter().any(|(level, _)| stem(&file.path).contains(level) && lacks(level));
    let needed: Vec<&File> = files.iter().filter(|file| file.kind.has_dispatches()).filter(is_needed).collect();
    read_each(&needed, failures).into_iter().filter_map(level_pass).collect()
}

fn read_each(passes: &[&File], failures: &mut Vec<Error>) -> Vec<Recording> {
    let read = |file: &&File| read_whole(file, Scope::Pass);
    in_parallel(passes, &read).filter_map(|pass| pass.map_err(|error| failures.push(error)).ok()).collect()
}

fn read_passes(files: &[File], failures: &mut Vec<Error>) -> Vec<Recording> {
    let mut chosen: Vec<&File> = chosen_tables(files).filter(|file| !is_merged(&file.path)).collect();
    // Other features of the tool leave traces here that are no passes.
    if chosen.iter().any(|file| is_named_as_pass(file)) {
        chosen.retain(|file| is_named_as_pass(file) || is_timing(file));
    }
    chosen.sort_by_key(|file| !is_timing(file));
    read_each(&chosen, failures)
}

/// A wide table does not say which pass a counter is from. The files that it was merged from do, if they are all there
/// and are of the same recording. The result keeps the table's own times.
fn passes_behind(table: &Recording, files: &[File]) -> Option<Recording> {
    let is_numbered_pass = |file: &&File| stem(&file.path).contains("pmc_perf_");
    if table.is_long || chosen_tables(files).filter(is_numbered_pass).count() < 2 {
        return None;
    }
    let mut passes = read_passes(files, &mut Vec::new());
    passes.retain(|pass| !pass.counters.0.is_empty());
    let has = |name: &str| passes.iter().any(|pass| pass.counters.0.contains(name));
    let matches =
        |pass: &Recording| pass.rows.len() == table.rows.len() && table.counterparts(pass).iter().all(Option::is_some);
    if !table.counters.iter().all(has) || !passes.iter().all(matches) {
        return None;
    }
    let mut times = table.clone();
    times.rename_counters(|_| None);
    merge([times].into_iter().chain(passes).collect(), false)
}

/// Each folder in `out` is a pass, with the files of its processes in it or below it.
fn read_raw_passes(folder: &Path, raw: &RawFolders, failures: &mut Vec<Error>) -> Vec<Recording> {
    let mut passes: BTreeMap<_, Vec<&[File]>> = BTreeMap::new();
    for &(inner, files) in raw {
        let name = inner.components().nth(folder.components().count() + 1).map(Component::as_os_str);
        passes.entry(natural_order(Path::new(name.unwrap_or_default()))).or_default().push(files);
    }
    passes.values().filter_map(|folders| as_one(processes::read(folders, failures))).collect()
}

/// A file's dispatches, whichever processes launched them.
fn read_whole(file: &File, scope: Scope) -> Result<Recording, Error> {
    as_one(read_file(file, scope)?).ok_or_else(|| Error::new(&file.path, "expected dispatches, found none"))
}

fn as_one(processes: Vec<Recording>) -> Option<Recording> {
    let mut parts = processes.into_iter();
    let mut whole = parts.next()?;
    for mut part in parts {
        let appended: Vec<_> = (whole.rows.len()..).take(part.rows.len()).map(Some).collect();
        let columns: Vec<_> = part.counters.iter().map(|name| Some(whole.counters.intern(name))).collect();
        for row in &part.rows {
            let at = append(&mut whole, &part, row);
            copy_readings(&row.readings, None, &columns, &mut whole.rows[at].readings);
        }
        whole.adopt_pc_samples(&mut part, &appended, false);
        whole.notes.append(&mut part.notes);
    }
    Some(whole)
}

/// Adds another recording's dispatch without its counters, under an id that is free.
fn append(to: &mut Recording, from: &Recording, row: &Row) -> usize {
    let mut row = Row { readings: Default::default(), ..*row };
    row.launch.kernel = to.kernel_of(from, row.launch.kernel);
    row.dispatch.id = DispatchId(to.rows.last().map_or(0, |last| last.dispatch.id.0.saturating_add(1)));
    to.rows.push(row);
    to.rows.len() - 1
}

fn is_accumulator(name: &str) -> bool {
    name == ACCUMULATOR || LEVELS.iter().any(|(level, _)| name.strip_suffix("_ACCUM") == Some(level))
}

/// Renames `SQ_ACCUM_PREV_HIRES` after the level that its pass counted, or drops it if that is not known.
fn name_accumulator(pass: &mut Recording) {
    let (file, counters) = (stem(&pass.path), pass.counters.0.clone());
    if !counters.contains(ACCUMULATOR) {
        return;
    }
    let counted: Vec<_> = LEVELS.iter().filter(|(level, _)| counters.contains(*level)).collect();
    let only_counted = if let [only] = counted[..] { Some(only) } else { None };
    let level = LEVELS.iter().find(|(level, _)| file.contains(level)).or(only_counted);
    let new_name = level.map(|(level, _)| format!("{level}_ACCUM")).filter(|name| !counters.contains(name));
    pass.rename_counters(|name| if name == ACCUMULATOR { new_name.clone() } else { Some(name.to_owned()) });
}

/// Leaves of a pass its accumulated levels and their denominators; `None` if it has none.
fn level_pass(mut pass: Recording) -> Option<Recording> {
    name_accumulator(&mut pass);
    let counters = pass.counters.0.clone();
    let is_denominator = |name: &str| {
        LEVELS.iter().any(|&(level, count)| count == Some(name) && counters.contains(&format!("{level}_ACCUM")))
    };
    pass.rename_counters(|name| (is_accumulator(name) || is_denominator(name)).then(|| name.to_owned()));
    (!pass.counters.0.is_empty()).then_some(pass)
}

/// Puts each dispatch's counters from all passes in one row. Its duration is that of a first pass without counters,
/// or else the median over the values of long tables, or the mean over wide ones.
fn merge(mut passes: Vec<Recording>, as_the_tool_does: bool) -> Option<Recording> {
    passes.iter_mut().for_each(name_accumulator);
    let mut passes = passes.into_iter();
    let mut merged = passes.next()?;
    let is_timed_apart = merged.counters.0.is_empty() && merged.span().is_some();
    let timing = |row: &Row| row.dispatch.duration_ns().map(|ns| (ns, row.readings.len()));
    let mut durations: Vec<Vec<(f64, u32)>> = merged.rows.iter().map(|row| timing(row).into_iter().collect()).collect();
    // The first pass's values keep their own duration too, once the row has that of all passes.
    let same_columns: Vec<_> = (0..merged.counters.0.len()).map(Some).collect();
    for row in &mut merged.rows {
        copy_readings(&std::mem::take(&mut row.readings), row.dispatch.duration_ns(), &same_columns, &mut row.readings);
    }
    let mut strays = 0;
    for mut pass in passes {
        if let Some(kernel) = merged.kernel_built_differently(&pass) {
            let note = different_builds(&file_name(&merged.path), &file_name(&pass.path), kernel);
            merged.notes.push(note);
        }
        // Of a counter that several passes have, the tool takes the last from long tables and the first from wide ones.
        let mut column = |name| {
            (!as_the_tool_does || pass.is_long || !merged.counters.0.contains(name))
                .then(|| merged.counters.intern(name))
        };
        let columns: Vec<_> = pass.counters.iter().map(&mut column).collect();
        for (row, index) in pass.rows.iter().zip(merged.counterparts(&pass)) {
            let at = index.unwrap_or_else(|| append(&mut merged, &pass, row));
            if index.is_none() {
                strays += 1;
                durations.push(Vec::new());
                // Its times are of another run than those around it.
                (merged.rows[at].dispatch.time, merged.rows[at].dispatch.stated_duration_ns) = (None, None);
            }
            copy_readings(&row.readings, row.dispatch.duration_ns(), &columns, &mut merged.rows[at].readings);
            durations[at].extend(timing(row));
        }
        sampling::join(&mut merged, &mut pass);
        merged.notes.append(&mut pass.notes);
    }
    for (row, mut durations) in merged.rows.iter_mut().zip(durations) {
        let duration = match () {
            () if is_timed_apart || durations.len() < 2 => durations.first().map(|&(ns, _)| ns),
            () if merged.is_long => median(&mut durations),
            () => Some(durations.iter().map(|&(ns, _)| ns).sum::<f64>() / durations.len() as f64),
        };
        state_duration(&mut row.dispatch, duration);
    }
    if strays > 0 {
        let text =
            format!("the passes differ: the first lacks {strays} of the dispatches, which have only some counters");
        merged.notes.push(Note::warning(text));
    }
    Some(merged)
}
