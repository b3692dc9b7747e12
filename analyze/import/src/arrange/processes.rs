//! Brings together the files that tell of one process: its traces, its counters, and its copies in other formats.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rcap_format::{EventKind, TextId};

use super::{in_parallel, read_file, sampling};
use crate::agents::Listed;
use crate::csv::{self, Scope};
use crate::discover::{File, prefix};
use crate::kind::Kind;
use crate::recording::{Recording, Resources, Row, copy_readings, overlap};
use crate::{Error, rocminfo};

/// A folder, and what the names of some files in it begin with.
type Bundle = (PathBuf, String);

struct Process {
    recording: Recording,
    bundles: Vec<Bundle>,
    /// Which files gave the calls, copies and allocations. Those of any other would be the same again.
    activity_from: Option<(Bundle, &'static str)>,
}

pub fn read_agents(file: &File) -> Result<Vec<Listed>, Error> {
    if file.kind == Kind::Rocminfo { rocminfo::read(&file.path) } else { csv::read_agents(&file.path) }
}

pub fn read(folders: &[&[File]], failures: &mut Vec<Error>) -> Vec<Recording> {
    let mut files: Vec<(&File, &[File])> = Vec::new();
    for &folder in folders {
        files
            .extend(folder.iter().filter(|file| file.is_chosen && file.kind.has_activity()).map(|file| (file, folder)));
    }
    // The richest format first, and dispatches before the calls that are matched to them.
    files.sort_by_key(|(file, _)| file.kind);
    let (mut processes, mut host_traces) = (Vec::<Process>::new(), Vec::new());
    let mut lists: HashMap<&Path, Vec<Listed>> = HashMap::default();
    let read = |&(file, _): &(&File, _)| read_file(file, Scope::Processes);
    for (&(file, folder), parts) in files.iter().zip(in_parallel(&files, &read)) {
        let bundle = (file.path.parent().unwrap_or(Path::new("")).to_owned(), prefix(&file.path));
        for mut part in parts.map_err(|error| failures.push(error)).unwrap_or_default() {
            if part.is_host_trace {
                host_traces.push(part);
                continue;
            }
            if let Some(list) = agent_list(folder, &bundle.1).filter(|_| part.agents.is_empty()) {
                let read = || read_agents(list).map_err(|error| failures.push(error)).unwrap_or_default();
                part.agents = lists.entry(&list.path).or_insert_with(read).clone();
            }
            match processes.iter_mut().find(|process| process.is_also(&part, &bundle)) {
                Some(process) => process.absorb(part, &bundle),
                None => {
                    let activity_from = has_activity(&part).then(|| (bundle.clone(), part.tool));
                    processes.push(Process { recording: part, bundles: vec![bundle.clone()], activity_from });
                }
            }
        }
    }
    let mut recordings: Vec<_> = processes.into_iter().map(Process::finish).collect();
    let files = folders.iter().copied().flatten();
    for file in files.filter(|file| file.is_chosen && file.kind == Kind::Csv(csv::Table::NativeCounters)) {
        failures.extend(add_native_counters(&file.path, &mut recordings).err());
    }
    sampling::drop_sums_of_others(&mut recordings);
    recordings.append(&mut host_traces);
    recordings
}

/// rocprof-compute's own collector writes `PID_native_counter_collection.csv` beside the folder of that process's trace.
fn add_native_counters(path: &Path, recordings: &mut [Recording]) -> Result<(), Error> {
    let (folder, own_prefix) = (path.parent(), prefix(path));
    let is_owner = |recording: &&mut Recording| {
        let is_named_alike =
            prefix(&recording.path) == own_prefix || recording.pid.is_some_and(|pid| own_prefix == pid.to_string());
        is_named_alike && recording.path.ancestors().skip(1).take(2).any(|above| Some(above) == folder)
    };
    let missing = "expected the database or kernel trace of the same process in its folder, or in one within that";
    csv::read_native_counters(path, recordings.iter_mut().find(is_owner).ok_or_else(|| Error::new(path, missing))?)
}

/// The process's own list, or else another's in its folder.
fn agent_list<'a>(folder: &'a [File], own_prefix: &str) -> Option<&'a File> {
    let lists = || folder.iter().filter(|file| matches!(file.kind, Kind::Rocminfo | Kind::Csv(csv::Table::Agents)));
    lists().find(|file| prefix(&file.path) == own_prefix).or_else(|| lists().next())
}

fn has_activity(recording: &Recording) -> bool {
    recording.calls.len() + recording.markers.len() + recording.copies.len() + recording.allocations.len() > 0
}

fn with_id<'a>(rows: &'a [Row], row: &Row) -> Option<(usize, &'a Row)> {
    let at = rows.binary_search_by_key(&row.dispatch.id, |row| row.dispatch.id).ok()?;
    Some((at, &rows[at]))
}

impl Process {
    /// Names alone do not tell: a second run under the same `-o` overwrites only the files that it writes.
    fn is_also(&self, part: &Recording, bundle: &Bundle) -> bool {
        let (known, is_named_alike) = (&self.recording, self.bundles.contains(bundle));
        if known.pid.zip(part.pid).is_some_and(|(a, b)| a != b) || known.path == part.path {
            return false;
        }
        if known.shares_pc_samples_with(part) {
            return true;
        }
        let is_concurrent = || known.span().zip(part.span()).is_none_or(|(a, b)| overlap(a, b));
        let (Some(own_first), Some(first)) = (known.rows.first(), part.rows.first()) else {
            return is_named_alike && is_concurrent();
        };
        let pair = with_id(&known.rows, first).map(|(_, own)| (own, first));
        let pair = pair.or_else(|| with_id(&part.rows, own_first).map(|(_, other)| (own_first, other)));
        let Some((a, b)) = pair.map(|(a, b)| (a.dispatch, b.dispatch)) else { return false };
        match (a.time, b.time) {
            _ if a.thread != b.thread => false,
            (Some(a), Some(b)) if !is_named_alike => a == b,
            _ => is_named_alike && is_concurrent(),
        }
    }

    fn absorb(&mut self, mut part: Recording, bundle: &Bundle) {
        let own = &mut self.recording;
        let has_counters = !own.counters.0.is_empty();
        let mut column = |name| (!own.counters.0.contains(name)).then(|| own.counters.intern(name));
        let columns: Vec<_> = part.counters.iter().map(&mut column).collect();
        let (known, mut kernels) = (own.rows.len(), HashMap::default());
        for mut row in std::mem::take(&mut part.rows) {
            let readings = std::mem::take(&mut row.readings);
            let kernel = row.launch.kernel;
            row.launch.kernel = *kernels.entry(kernel).or_insert_with(|| own.kernel_of(&part, kernel));
            let at = with_id(&own.rows[..known], &row).map_or(own.rows.len(), |(at, _)| at);
            let lacks_resources = |row: &Row| own.kernels[row.launch.kernel.0 as usize].1 == Resources::default();
            match own.rows.get_mut(at) {
                None => own.rows.push(row),
                Some(same) => {
                    if lacks_resources(same) {
                        same.launch.kernel = row.launch.kernel;
                    }
                    // A trace has the three extents, and times where old counter files have none.
                    if has_counters && readings.is_empty() {
                        (same.launch.grid, same.launch.workgroup) = (row.launch.grid, row.launch.workgroup);
                    }
                    same.dispatch.stream = same.dispatch.stream.or(row.dispatch.stream);
                    same.dispatch.time = same.dispatch.time.or(row.dispatch.time);
                }
            }
            copy_readings(&readings, None, &columns, &mut own.rows[at].readings);
        }
        own.rows.sort_by_key(|row| row.dispatch.id);

        own.absorb_pc_samples(&mut part);
        let origin = (bundle.clone(), part.tool);
        if has_activity(&part) && *self.activity_from.get_or_insert_with(|| origin.clone()) == origin {
            let texts: Vec<TextId> = part.texts.iter().map(|text| own.text(text)).collect();
            for call in &mut part.calls {
                if let EventKind::Call(name) = &mut call.kind {
                    *name = texts[name.0 as usize];
                }
            }
            part.markers.iter_mut().for_each(|marker| marker.name = texts[marker.name.0 as usize]);
            own.calls.append(&mut part.calls);
            own.markers.append(&mut part.markers);
            own.graph_handles.extend(part.graph_handles);
            own.copies.append(&mut part.copies);
            own.allocations.append(&mut part.allocations);
        }
        own.pid = own.pid.or(part.pid);
        own.kernel_symbols = own.kernel_symbols.or(part.kernel_symbols);
        own.notes.append(&mut part.notes);
        if own.agents.is_empty() {
            own.agents = part.agents;
        }
        self.bundles.push(bundle.clone());
    }

    /// A kernel trace has no column for the process id, but by default the file is named after it.
    fn finish(self) -> Recording {
        let named = self.bundles[0].1.parse::<u32>().ok();
        let is_thread =
            |&pid: &u32| self.recording.rows.iter().any(|row| row.dispatch.thread.is_some_and(|it| it.0 == pid));
        Recording { pid: self.recording.pid.or(named.filter(is_thread)), ..self.recording }
    }
}
