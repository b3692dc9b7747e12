//! Finds each dispatch's partners in the other passes. A capture of one pass needs none of this, and pays nothing.
//!
//! Kernel replay repeats a dispatch under its own id. Application replay runs the program again, where ids and
//! order may differ, so partners are matched by process role, rank, GPU, kernel, launch shape and occurrence.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use rcap_format::{ProcessId, Status};

use super::matcher::matcher;
use super::sequence::{Entry, Kind, Sequence};
use super::{Dataset, Input, Partner, TextKey, Unit};
use crate::text::{counted, short_name, some_of};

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
                self.join(&own, &repeats, &counterparts, &mut units, [&mut missing, &mut extra]);
            }
            let chosen =
                |unit: &Unit| dataset.keeps_gpu(unit.gpu) && dataset.reaches_window(input, unit.chunk(dataset));
            all.extend(units.into_values().filter(chosen));
        }
        for chunks in self.chunks.values() {
            Sequence::new(dataset, input, chunks)
                .kinds
                .iter()
                .for_each(|(kind, &count)| self.count(&mut extra, kind, count));
        }
        self.report(&missing, "of the first run found no partner in a later run, whose counters are null for them");
        self.report(&extra, "of later runs found no partner in the first run, and are left out");
        all
    }

    /// Walks one process's dispatches in launch order, beside their repeats and its counterparts in later runs.
    fn join(
        &self,
        own: &[u32],
        repeats: &[u32],
        counterparts: &[Vec<u32>],
        units: &mut BTreeMap<u32, Unit>,
        [missing, extra]: [&mut Strays; 2],
    ) {
        let (dataset, chosen) = (self.dataset, self.dataset.options.filter.launches.as_ref());
        let sequence = |chunks: &[u32]| Sequence::new(dataset, self.input, chunks);
        let (first, repeats) = (sequence(own).stop_at_loss(), sequence(repeats));
        let later: Vec<_> = counterparts.iter().map(|chunks| sequence(chunks).stop_at_loss()).collect();
        let mut matchers: Vec<_> = later.iter().map(|later| matcher(dataset, &first, later)).collect();
        let (mut repeats, mut launches) = (repeats.entries().peekable(), HashMap::default());
        for (place, entry) in first.entries().enumerate() {
            let (Some(unit), Some((kind, _))) = (units.get_mut(&entry.place.chunk), first.kinds.get_index(entry.kind))
            else {
                continue;
            };
            if let Some(chosen) = chosen {
                let (number, rows) =
                    (launches.entry(dataset[kind.kernel].name).or_insert(0), unit.chunk(dataset).rows());
                *number += 1;
                unit.chosen_launches.get_or_insert_with(|| vec![false; rows])[entry.place.row as usize] =
                    chosen.contains(*number);
            }
            while let Some(repeat) = repeats.next_if(|repeat| repeat.id <= entry.id) {
                if repeat.id == entry.id {
                    self.link(unit, entry.place.row, &repeat);
                }
            }
            let mut lacks_one = false;
            for matcher in &mut matchers {
                match (place < first.countable).then(|| matcher.partner(&entry)).flatten() {
                    Some(partner) => self.link(unit, entry.place.row, &partner),
                    None => lacks_one = true,
                }
            }
            self.count(missing, kind, lacks_one.into());
        }
        matchers.iter().flat_map(|matcher| matcher.strays()).for_each(|(kind, count)| self.count(extra, kind, count));
    }

    fn link(&self, unit: &mut Unit, row: u32, partner: &Entry) {
        if partner.status != Status::Ok {
            return unit.failures.push((row, partner.reason));
        }
        let chunk = &self.input.capture.dispatch_chunks()[partner.place.chunk as usize];
        let Some(layout) = self.input.layout(chunk) else { return };
        let pass = unit.partners.iter().position(|pass| pass.layout == layout).unwrap_or_else(|| {
            unit.partners.push(Partner::new(layout));
            unit.partners.len() - 1
        });
        unit.partners[pass].add(row, partner.place);
    }

    fn count(&self, strays: &mut Strays, kind: &Kind, dispatches: u64) {
        if dispatches > 0 && self.dataset.keeps_kernel(kind.kernel) && self.dataset.keeps_gpu(kind.gpu) {
            *strays.entry(self.dataset[kind.kernel].name).or_default() += dispatches;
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
