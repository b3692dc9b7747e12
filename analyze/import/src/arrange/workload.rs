//! A folder of rocprof-compute or Omniperf. It has one table for all passes, or a file per pass, which are merged as
//! that tool would merge them, so that both give the same figures.

use std::path::Path;

use rcap_format::{DispatchId, Note};

use super::read_file;
use crate::agents::model_only;
use crate::csv::{self, Scope, Table};
use crate::discover::{File, stem};
use crate::kind::Kind;
use crate::recording::{Recording, Row, copy_readings, median, state_duration};
use crate::{Error, Run};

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

pub fn is_workload(files: &[File]) -> bool {
    let has_system = files.iter().any(|file| file.kind == Kind::Csv(Table::System));
    let mut chosen = files.iter().filter(|file| file.is_chosen && file.kind.has_dispatches());
    chosen.any(|file| has_system || stem(&file.path).contains("pmc_perf"))
}

pub fn read(folder: &Path, files: &[File], failures: &mut Vec<Error>) -> Result<Run, Error> {
    let tables = || files.iter().filter(|file| file.kind.has_dispatches());
    let read_pass = |file| read_whole(file, Scope::Pass).map_err(|error| failures.push(error)).ok();
    let mut levels = Vec::new();
    let mut merged = match tables().find(|file| file.is_chosen && is_merged(&file.path)) {
        Some(file) => {
            let merged = read_whole(file, Scope::Merged)?;
            let lacks = |level: &str| !merged.counters.0.contains(&format!("{level}_ACCUM"));
            let is_needed =
                |file: &&File| LEVELS.iter().any(|(level, _)| stem(&file.path).contains(level) && lacks(level));
            levels.extend(tables().filter(is_needed).filter_map(read_pass).filter_map(level_pass));
            merged
        }
        None => {
            let mut chosen: Vec<&File> = tables().filter(|file| file.is_chosen).collect();
            // Other features of the tool leave traces here that are no passes.
            if chosen.iter().any(|file| is_named_as_pass(file)) {
                chosen.retain(|file| is_named_as_pass(file) || is_timing(file));
            }
            chosen.sort_by_key(|file| !is_timing(file));
            let mut passes: Vec<Recording> = chosen.into_iter().filter_map(read_pass).collect();
            for pass in passes.iter_mut().filter(|pass| pass.counters.iter().any(is_accumulator)) {
                levels.extend(level_pass(pass.clone()));
                pass.rename_counters(|name| (!is_accumulator(name)).then(|| name.to_owned()));
            }
            merge(passes)
                .ok_or_else(|| failures.pop().unwrap_or_else(|| Error::new(folder, "expected pmc_perf.csv")))?
        }
    };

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

/// A file's dispatches, whichever processes launched them.
fn read_whole(file: &File, scope: Scope) -> Result<Recording, Error> {
    let mut parts = read_file(file, scope)?.into_iter();
    let mut whole = parts.next().ok_or_else(|| Error::new(&file.path, "expected dispatches, found none"))?;
    for part in parts {
        let columns: Vec<_> = part.counters.iter().map(|name| Some(whole.counters.place(name))).collect();
        for row in &part.rows {
            let at = append(&mut whole, &part, row);
            copy_readings(&row.readings, &columns, &mut whole.rows[at].readings);
        }
    }
    Ok(whole)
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

/// Leaves of a pass its accumulated levels and their denominators; `None` if it has none.
fn level_pass(mut pass: Recording) -> Option<Recording> {
    let (file, counters) = (stem(&pass.path), pass.counters.0.clone());
    let counted: Vec<_> = LEVELS.iter().filter(|(level, _)| counters.contains(*level)).collect();
    let named = LEVELS.iter().find(|(level, _)| file.contains(level));
    let unnamed = named.or(counted.first().copied().filter(|_| counted.len() == 1)).map(|(level, _)| *level);
    let unnamed =
        unnamed.filter(|level| counters.contains(ACCUMULATOR) && !counters.contains(&format!("{level}_ACCUM")));
    let is_present = |level: &str| unnamed == Some(level) || counters.contains(&format!("{level}_ACCUM"));
    pass.rename_counters(|name| match name {
        ACCUMULATOR => unnamed.map(|level| format!("{level}_ACCUM")),
        _ if is_accumulator(name) => Some(name.to_owned()),
        _ => LEVELS.iter().any(|&(level, count)| count == Some(name) && is_present(level)).then(|| name.to_owned()),
    });
    (!pass.counters.0.is_empty()).then_some(pass)
}

/// Puts each dispatch's counters from all passes in one row. Its duration is that of a first pass without counters,
/// or else the median over the values of long tables, or the mean over wide ones.
fn merge(passes: Vec<Recording>) -> Option<Recording> {
    let mut passes = passes.into_iter();
    let mut merged = passes.next()?;
    let is_timed_apart = merged.counters.0.is_empty() && merged.span().is_some();
    let timing = |row: &Row| row.dispatch.duration_ns().map(|ns| (ns, row.readings.len()));
    let mut durations: Vec<Vec<(f64, u32)>> = merged.rows.iter().map(|row| timing(row).into_iter().collect()).collect();
    let mut strays = 0;
    for mut pass in passes {
        // Of a counter that several passes have, the tool takes the last from long tables and the first from wide ones.
        let mut column =
            |name| (pass.is_long || !merged.counters.0.contains(name)).then(|| merged.counters.place(name));
        let columns: Vec<_> = pass.counters.iter().map(&mut column).collect();
        for (row, place) in pass.rows.iter().zip(merged.counterparts(&pass)) {
            let at = place.unwrap_or_else(|| append(&mut merged, &pass, row));
            if place.is_none() {
                strays += 1;
                durations.push(Vec::new());
                // Its times are of another run than those around it.
                (merged.rows[at].dispatch.time, merged.rows[at].dispatch.stated_duration_ns) = (None, None);
            }
            copy_readings(&row.readings, &columns, &mut merged.rows[at].readings);
            durations[at].extend(timing(row));
        }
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
