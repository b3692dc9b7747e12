//! Finds each dispatch's partners in the other passes. A capture of one pass needs none of this, and pays nothing.
//!
//! Kernel replay repeats a dispatch under its own id. Application replay runs the program again, where ids and
//! order may differ, so partners are matched by process role, rank, GPU, kernel, launch shape and occurrence.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::{DispatchId, ProcessId, Status};

use super::{Dataset, GpuKey, Input, KernelKey, Link, Pass, TextKey, Unit};
use crate::text::{counted, short_name, some_of};

/// What matching needs to know of a dispatch.
struct Entry {
    id: DispatchId,
    place: Link,
    kernel: KernelKey,
    gpu: GpuKey,
    grid: [u32; 3],
    workgroup: [u32; 3],
    status: Status,
    reason: Option<TextKey>,
}

/// Dispatches without a partner, by kernel name.
type Strays = BTreeMap<TextKey, u64>;

pub(super) fn units(dataset: &Dataset) -> Vec<Unit> {
    let of_input = |(index, input)| Joiner::new(dataset, input).units(index);
    dataset.inputs.par_iter().enumerate().flat_map_iter(of_input).collect()
}

struct Joiner<'a> {
    dataset: &'a Dataset,
    input: &'a Input,
    /// The batches of each process: first executions under `false`, repeats under `true`.
    chunks: BTreeMap<(ProcessId, bool), Vec<u32>>,
}

impl<'a> Joiner<'a> {
    fn new(dataset: &'a Dataset, input: &'a Input) -> Self {
        let mut chunks: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for (index, chunk) in (0..).zip(input.capture.dispatch_chunks()) {
            chunks.entry((chunk.source().process, chunk.source().repeat > 0)).or_default().push(index);
        }
        Self { dataset, input, chunks }
    }

    fn units(mut self, index: usize) -> Vec<Unit> {
        let (dataset, input) = (self.dataset, self.input);
        let (stored, processes) = (input.capture.dispatch_chunks(), &input.capture.metadata().processes);
        let mut later: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (&id, process) in processes.iter().filter(|(id, _)| !input.processes.contains_key(id)) {
            later.entry(process.replay).or_default().push((id, process));
        }
        let mut shown: Vec<_> = input.processes.iter().map(|(&id, &key)| (key, id)).collect();
        shown.sort_unstable();

        let (mut all, mut missing, mut extra) = (Vec::new(), Strays::new(), Strays::new());
        for (process, id) in shown {
            let own = self.chunks.remove(&(id, false)).unwrap_or_default();
            let repeats = self.chunks.remove(&(id, true)).unwrap_or_default();
            let facts = &dataset[process].facts;
            let counterpart = |run: &mut Vec<(ProcessId, &rcap_format::Process)>| {
                let at = run.iter().position(|(_, other)| other.role == facts.role && other.rank == facts.rank);
                at.and_then(|at| self.chunks.remove(&(run.remove(at).0, false))).unwrap_or_default()
            };
            let counterparts: Vec<Vec<u32>> = later.values_mut().map(counterpart).collect();
            if !dataset.keeps_process(process) {
                continue;
            }
            let unit = |&chunk: &u32| {
                let gpu = input.gpus[&stored[chunk as usize].source().agent];
                let (partners, failures) = Default::default();
                (chunk, Unit { input: index, chunk, process, gpu, partners, failures, chosen_launches: None })
            };
            let mut units: BTreeMap<u32, Unit> = own.iter().map(unit).collect();
            if !(repeats.is_empty() && counterparts.is_empty() && dataset.options.filter.launches.is_none()) {
                let entries = self.entries(&own);
                self.number_launches(&entries, &mut units);
                self.join_repeats(&entries, &repeats, &mut units);
                let mut lacking = vec![false; entries.len()];
                let first = self.before_any_loss(&entries, &own);
                for chunks in &counterparts {
                    let later = self.entries(chunks);
                    self.join_run(first, self.before_any_loss(&later, chunks), &mut units, &mut lacking, &mut extra);
                    lacking[first.len()..].fill(true);
                }
                let lacking = entries.iter().zip(lacking).filter(|&(_, lacks)| lacks);
                lacking.for_each(|(entry, _)| self.count(&mut missing, entry));
            }
            let chosen =
                |unit: &Unit| dataset.keeps_gpu(unit.gpu) && dataset.reaches_window(input, unit.chunk(dataset));
            all.extend(units.into_values().filter(chosen));
        }
        for chunks in self.chunks.values() {
            self.entries(chunks).iter().for_each(|entry| self.count(&mut extra, entry));
        }
        self.report(&missing, "of the first run found no partner in a later run, whose counters are null for them");
        self.report(&extra, "of later runs found no partner in the first run, and are left out");
        all
    }

    /// The dispatches of some batches of one process, in launch order.
    fn entries(&self, chunks: &[u32]) -> Vec<Entry> {
        let input = self.input;
        let of_chunk = |&chunk: &u32| {
            let stored = &input.capture.dispatch_chunks()[chunk as usize];
            let batch =
                self.dataset.or_warn(input, "a batch of dispatches is left out", input.capture.dispatches(stored));
            let (batch, gpu) = (batch.unwrap_or_default(), input.gpus[&stored.source().agent]);
            let entry = |(row, dispatch): (u32, &rcap_format::Dispatch)| {
                let launch = batch.launch(dispatch);
                let (kernel, grid, workgroup) = (input.kernel(launch.kernel), launch.grid, launch.workgroup);
                let (status, reason) = (dispatch.status, input.text(dispatch.reason));
                Entry { id: dispatch.id, place: Link { chunk, row }, kernel, gpu, grid, workgroup, status, reason }
            };
            (0..).zip(&batch.rows).map(entry).collect::<Vec<_>>()
        };
        let mut entries: Vec<Entry> = chunks.par_iter().flat_map_iter(of_chunk).collect();
        entries.sort_by_key(|entry| entry.id);
        entries
    }

    /// After a lost dispatch, occurrences can no longer be counted, and would pair the wrong launches. In a damaged
    /// capture, a gap in the ids is taken for such a loss.
    fn before_any_loss<'e>(&self, entries: &'e [Entry], chunks: &[u32]) -> &'e [Entry] {
        let capture = &self.input.capture;
        let stored: usize = chunks.iter().map(|&chunk| capture.dispatch_chunks()[chunk as usize].rows()).sum();
        if capture.problems().is_empty() && stored == entries.len() {
            return entries;
        }
        let first_id = entries.first().map_or(0, |entry| entry.id.0.min(1));
        &entries[..(first_id..).zip(entries).take_while(|(id, entry)| entry.id.0 == *id).count()]
    }

    fn number_launches(&self, entries: &[Entry], units: &mut BTreeMap<u32, Unit>) {
        let Some(launches) = &self.dataset.options.filter.launches else { return };
        units.values_mut().for_each(|unit| unit.chosen_launches = Some(vec![false; unit.chunk(self.dataset).rows()]));
        let mut seen: HashMap<TextKey, u64> = HashMap::default();
        for entry in entries {
            let number = seen.entry(self.dataset[entry.kernel].name).or_default();
            *number += 1;
            if let Some(chosen) = units.get_mut(&entry.place.chunk).and_then(|unit| unit.chosen_launches.as_mut()) {
                chosen[entry.place.row as usize] = launches.contains(*number);
            }
        }
    }

    fn join_repeats(&self, entries: &[Entry], repeats: &[u32], units: &mut BTreeMap<u32, Unit>) {
        for repeat in repeats.chunks(16).flat_map(|chunks| self.entries(chunks)) {
            if let Ok(at) = entries.binary_search_by_key(&repeat.id, |entry| entry.id) {
                self.link(&entries[at], &repeat, units);
            }
        }
    }

    fn join_run(
        &self,
        first: &[Entry],
        later: &[Entry],
        units: &mut BTreeMap<u32, Unit>,
        lacking: &mut [bool],
        extra: &mut Strays,
    ) {
        let dataset = self.dataset;
        // Some of AMD's files give only the product of a shape's extents.
        let is_flat =
            |entries: &[Entry]| entries.iter().all(|e| e.grid[1..].iter().chain(&e.workgroup[1..]).all(|&n| n <= 1));
        let flatten = is_flat(first) || is_flat(later);
        let extents = |size: [u32; 3]| match size.map(|extent| u64::from(extent.max(1))) {
            [x, y, z] if flatten => [x.wrapping_mul(y).wrapping_mul(z), 1, 1],
            size => size,
        };
        // Code that is compiled at run time may hash differently in each run, so the hash counts only where it must.
        let (first_variants, later_variants) = (self.has_variants(first), self.has_variants(later));
        let key = |entry: &Entry| {
            let kernel = &dataset[entry.kernel];
            let has_variants = [&first_variants, &later_variants].iter().any(|v| v.get(&kernel.name) == Some(&true));
            let code = kernel.facts.code_object_hash.filter(|_| has_variants);
            (entry.gpu, kernel.name, code, extents(entry.grid), extents(entry.workgroup))
        };
        let mut waiting: HashMap<_, VecDeque<u32>> = HashMap::default();
        (0..).zip(first).for_each(|(at, entry)| waiting.entry(key(entry)).or_default().push_back(at));
        for entry in later {
            match waiting.get_mut(&key(entry)).and_then(VecDeque::pop_front) {
                Some(at) => self.link(&first[at as usize], entry, units),
                None => self.count(extra, entry),
            }
        }
        waiting.into_values().flatten().for_each(|at| lacking[at as usize] = true);
    }

    /// For each kernel name, whether it was launched from several code objects.
    fn has_variants(&self, entries: &[Entry]) -> HashMap<TextKey, bool> {
        let mut seen: HashMap<TextKey, (Option<u64>, bool)> = HashMap::default();
        for kernel in entries.iter().map(|entry| &self.dataset[entry.kernel]) {
            let (hash, differs) = seen.entry(kernel.name).or_insert((kernel.facts.code_object_hash, false));
            *differs |= *hash != kernel.facts.code_object_hash;
        }
        seen.into_iter().map(|(name, (_, differs))| (name, differs)).collect()
    }

    fn link(&self, shown: &Entry, partner: &Entry, units: &mut BTreeMap<u32, Unit>) {
        let Some(unit) = units.get_mut(&shown.place.chunk) else { return };
        if partner.status != Status::Ok {
            return unit.failures.push((shown.place.row, partner.reason));
        }
        let chunk = &self.input.capture.dispatch_chunks()[partner.place.chunk as usize];
        let Some(layout) = self.input.layout(chunk) else { return };
        let pass = unit.partners.iter().position(|pass| pass.layout == layout).unwrap_or_else(|| {
            unit.partners.push(Pass { layout, links: vec![Link::NONE; unit.chunk(self.dataset).rows()] });
            unit.partners.len() - 1
        });
        let link = &mut unit.partners[pass].links[shown.place.row as usize];
        if *link == Link::NONE {
            *link = partner.place;
        }
    }

    fn count(&self, strays: &mut Strays, entry: &Entry) {
        if self.dataset.keeps_kernel(entry.kernel) && self.dataset.keeps_gpu(entry.gpu) {
            *strays.entry(self.dataset[entry.kernel].name).or_default() += 1;
        }
    }

    fn report(&self, strays: &Strays, fate: &str) {
        if !strays.is_empty() {
            let names: Vec<String> = strays.keys().map(|&name| short_name(&self.dataset[name])).collect();
            let (path, amount) = (self.input.path.display(), counted(strays.values().sum(), "dispatch"));
            self.dataset.log.warn(format!("{path}: the runs differ: {amount} {fate} ({})", some_of(&names, 3)));
        }
    }
}
