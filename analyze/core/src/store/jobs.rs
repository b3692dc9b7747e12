//! Which captures are one run. The ranks of a job derive its id from their launcher's variables, which can be the same
//! for two jobs. No job has a rank twice, so captures that do are told apart here.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use rcap_format::Capture;

use crate::message::{Code, Log};

/// Captures that are taken to be of one job.
struct Job<'a> {
    /// Their positions among the inputs.
    members: Vec<usize>,
    ranks: BTreeSet<u32>,
    launcher: Option<&'a str>,
}

/// The id of each capture's run.
pub(super) fn run_ids(captures: &[(PathBuf, Arc<Capture>)], log: &Log) -> Vec<String> {
    let mut sharing: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (index, (path, capture)) in captures.iter().enumerate() {
        let stated = capture.metadata().run.as_ref().map(|run| run.id.clone()).filter(|id| !id.is_empty());
        sharing.entry(stated.unwrap_or_else(|| path.display().to_string())).or_default().push(index);
    }
    let mut ids = vec![String::new(); captures.len()];
    for (id, mut members) in sharing {
        members.sort_by_key(|&index| real_start_ns(&captures[index].1));
        let alone = members.into_iter().map(|index| Job::of(index, &captures[index].1));
        // What one process launched belongs together. Beyond that, only the order in time can tell.
        let of_launchers = gather(alone, |job, next| next.launcher.is_some() && job.launcher == next.launcher);
        let jobs = gather(of_launchers.into_iter(), |_, _| true);
        if let [first, second, ..] = &jobs[..]
            && let Some(rank) = first.ranks.intersection(&second.ranks).next()
        {
            let file = |job: &Job| {
                let holder = job.members.iter().find(|&&index| ranks(&captures[index].1).contains(rank));
                captures[*holder.unwrap_or(&job.members[0])].0.display()
            };
            let (first, second, count) = (file(first), file(second), jobs.len());
            log.warn(Code::MixedRuns, format!(
                "{first} and {second} both hold rank {rank} under one run id, so the files with that id are taken as {count} jobs, by their launchers and start times; give each job its own folder, or its own `rcap run --run-id`"
            ));
        }
        for (number, job) in (1..).zip(jobs) {
            let id = if number == 1 { id.clone() } else { format!("{id}-job{number}") };
            job.members.into_iter().for_each(|index| ids[index].clone_from(&id));
        }
    }
    ids
}

fn ranks(capture: &Capture) -> BTreeSet<u32> {
    capture.metadata().processes.values().filter_map(|process| process.rank).collect()
}

fn real_start_ns(capture: &Capture) -> Option<u64> {
    let (metadata, pair) = (capture.metadata(), capture.metadata().clocks.first()?);
    let start_ns = metadata.run.as_ref().and_then(|run| run.start_ns).unwrap_or(pair.boot_ns);
    Some(pair.real_ns.wrapping_sub(pair.boot_ns).wrapping_add(start_ns))
}

impl<'a> Job<'a> {
    fn of(index: usize, capture: &'a Capture) -> Self {
        let launcher = capture.metadata().run.as_ref().and_then(|run| run.launcher.as_deref());
        Self { members: vec![index], ranks: ranks(capture), launcher }
    }
}

/// Adds each part to the latest job that it may join and that has none of its ranks.
fn gather<'a>(parts: impl Iterator<Item = Job<'a>>, may_join: impl Fn(&Job, &Job) -> bool) -> Vec<Job<'a>> {
    let mut jobs: Vec<Job> = Vec::new();
    for part in parts {
        match jobs.iter_mut().rev().find(|job| may_join(job, &part) && job.ranks.is_disjoint(&part.ranks)) {
            Some(job) => {
                job.members.extend(part.members);
                job.ranks.extend(part.ranks);
            }
            None => jobs.push(part),
        }
    }
    jobs
}
