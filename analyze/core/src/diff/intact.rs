//! Whether two runs are whole. A program that crashed half-way takes less time, and would pass any test on time.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;

use super::Violation;
use crate::health;
use crate::message::Code;
use crate::metrics::Metrics;
use crate::store::ProcessKey;
use crate::text::{count, counted};
use crate::view::{Filter, Scan, View};

const BROKEN: [Code; 4] = [Code::ProgramFailed, Code::UnfinishedDispatches, Code::DamagedData, Code::UnreadableInput];

/// What shows that either run is broken, whatever the filters keep of it.
pub fn check_intact(before: &Scan, after: &Scan) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (side, scan) in [("first", before), ("second", after)] {
        let mut filter = Filter::default();
        filter.ranks.clone_from(&scan.filter().ranks);
        let whole = View::new(scan.store().clone(), filter).unwrap_or_else(|_| View::clone(scan));
        let endings = whole.query(health::check_endings);
        let mut messages = scan.all_messages().into_iter().chain(endings.value).chain(endings.messages);
        let fault = messages.find(|message| BROKEN.contains(&message.code));
        violations.extend(fault.map(|fault| Violation { text: format!("the {side} run is broken: {}", fault.text) }));
    }
    if violations.is_empty() { Vec::from_iter(stops_early(before, after)) } else { violations }
}

/// AMD's files do not say how the program ended. A crash shows there as launches that are those of the first run, in
/// their order, up to some point.
fn stops_early(before: &Scan, after: &Scan) -> Option<Violation> {
    let has_exit_status = after
        .inputs()
        .iter()
        .any(|input| input.capture().metadata().end.as_ref().is_some_and(|end| end.exit_code.is_some()));
    if has_exit_status {
        return None;
    }
    let second = launches(after, &[]);
    let first = launches(before, &second.iter().map(|launches| launches.count).collect::<Vec<_>>());
    let [all, made] = [&first, &second].map(|processes| processes.iter().map(|launches| launches.count).sum::<u64>());
    let is_prefix = second.len() <= first.len()
        && first.iter().zip(&second).all(|(first, second)| first.names.finish() == second.names.finish());
    (is_prefix && (1..all).contains(&made)).then(|| {
        let text = format!(
            "the second run seems to have stopped early: it has only the first {} of {}",
            count(made),
            counted(all, "dispatch")
        );
        Violation { text }
    })
}

#[derive(Default)]
struct Launches {
    count: u64,
    /// A hash of kernel names, in launch order.
    names: DefaultHasher,
}

/// Each process's launches. Where `hashed` has a number for a process, only so many go into its hash.
fn launches(scan: &Scan, hashed: &[u64]) -> Vec<Launches> {
    let mut processes: IndexMap<ProcessKey, Launches> = IndexMap::new();
    let Ok(()) = Metrics::none(scan).for_each_dispatch(|row, _| {
        let entry = processes.entry(row.process);
        let most = hashed.get(entry.index()).copied().unwrap_or(u64::MAX);
        let launches = entry.or_default();
        launches.count += 1;
        if launches.count <= most {
            scan.kernel_name(row.kernel).hash(&mut launches.names);
        }
        Ok::<_, Infallible>(())
    });
    processes.into_values().collect()
}
