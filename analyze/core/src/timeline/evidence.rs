//! The losses of the steady state, with names in place of keys, so that those of several GPUs and ranks add up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rcap_format::CopyDirection;

use super::context::{self, Stretch, describe_site};
use super::host_side::HostSide;
use super::losses::{Amount, CopyClass, Loss, Site};
use super::phases::Divided;
use super::{Breakdown, words};
use crate::view::Scan;

/// For each loss of each GPU, the stacks of this many sites are looked up.
const MOST_SITES: usize = 256;

/// Times are sums over the GPUs.
#[derive(Default)]
pub(super) struct Evidence {
    pub steady: Breakdown,
    /// One device counts once for each run that used it.
    pub gpus: u64,
    pub is_of_several_runs: bool,
    /// How many steps the steady states hold; `None` if any GPU has none.
    pub steps: Option<f64>,
    /// Whether there is time outside the steady state.
    pub is_part_of_run: bool,
    pub idle: BTreeMap<Loss, NamedLoss>,
    pub copies: HashMap<CopyClass, NamedCopies>,
}

#[derive(Default)]
pub(super) struct NamedLoss {
    pub ns: f64,
    pub count: u64,
    /// The time by function, and by function and place.
    pub calls: BTreeMap<String, f64>,
    pub sites: BTreeMap<String, f64>,
    /// For host code, the range or operator that the longest stretch before a site lay in.
    pub scopes: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub(super) struct NamedCopies {
    pub count: u64,
    pub exposed_ns: f64,
    pub in_call_ns: f64,
    pub unexplained_ns: f64,
    pub site: Option<String>,
}

/// The entry with the most time.
pub(super) fn largest(times: &BTreeMap<String, f64>) -> Option<(&str, f64)> {
    times.iter().rev().max_by(|a, b| a.1.total_cmp(b.1)).map(|(name, &ns)| (name.as_str(), ns))
}

impl NamedLoss {
    pub fn main_place(&self) -> Option<String> {
        largest(&self.sites).map(|(site, _)| site.to_owned())
    }
}

impl CopyClass {
    pub fn crosses_bus(&self) -> bool {
        matches!(self.direction, CopyDirection::HostToDevice | CopyDirection::DeviceToHost)
    }
}

impl Evidence {
    pub fn of(scan: &Scan, host_side: &HostSide, phases: &Divided) -> Self {
        let (steady, losses) = (phases.steady.time, &phases.steady.losses);
        let function = |site: Site| site.name.map_or("the code", |name| &scan[name]);
        let name = |site: Site| describe_site(scan, site.process, function(site), site.stack);
        let mut ranked: Vec<(&(Loss, Option<Site>), &Amount)> = losses.idle.iter().collect();
        ranked.sort_by_key(|&(&(loss, site), amount)| (loss, Reverse(amount.ns), site));
        let mut idle = BTreeMap::new();
        for sites in ranked.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (loss, mut named, mut longest) = (sites[0].0.0, NamedLoss::default(), BTreeMap::new());
            for (rank, &(&(_, site), amount)) in sites.iter().enumerate() {
                named.ns += amount.ns as f64;
                named.count += amount.count;
                let Some(site) = site else { continue };
                *named.calls.entry(function(site).to_owned()).or_default() += amount.ns as f64;
                if rank < MOST_SITES {
                    let place = name(site);
                    *named.sites.entry(place.clone()).or_default() += amount.ns as f64;
                    longest.entry(place).or_insert((site.process, amount.longest));
                }
            }
            if loss == Loss::HostCode
                && let Some((place, _)) = largest(&named.sites)
                && let Some(&(process, Some((time, call)))) = longest.get(place)
            {
                let stretch = Stretch { process, thread: Some(call.thread), time };
                let scope = context::scopes(scan, &host_side.scopes, &[stretch]).pop().unwrap_or_default();
                let range = scope.range.map(|range| format!("the range {}", words::short_path(&range)));
                named.scopes.extend(scope.operator.or(range).map(|scope| (place.to_owned(), scope)));
            }
            idle.insert(loss, named);
        }

        // Kernels that began later have covered some of what was counted as exposed.
        let counted_ns: f64 = losses.copies.values().map(|cost| cost.exposed_ns as f64).sum();
        let still_exposed = (steady.exposed_copy_ns() as f64 / counted_ns.max(1.0)).min(1.0);
        let copies = losses.copies.iter().map(|(&class, cost)| {
            let named = NamedCopies {
                count: cost.count,
                exposed_ns: still_exposed * cost.exposed_ns as f64,
                in_call_ns: cost.in_call_ns as f64,
                unexplained_ns: cost.unexplained_ns as f64,
                site: cost.site.map(name),
            };
            (class, named)
        });
        let steps = phases.steps.as_ref().map(|steps| {
            let operations: u64 = steps.each.iter().map(|step| step.operations).sum();
            steps.each.len() as f64 * steady.operations() as f64 / operations.max(1) as f64
        });
        let is_part_of_run = phases.startup.span_ns() > 0 || phases.wind_down.span_ns() > 0;
        Self { steady, gpus: 1, is_of_several_runs: false, steps, is_part_of_run, idle, copies: copies.collect() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.steps = match (self.gpus, other.gpus) {
            (0, _) => other.steps,
            (_, 0) => self.steps,
            _ => self.steps.zip(other.steps).map(|(ours, theirs)| ours + theirs),
        };
        self.steady = self.steady.plus(&other.steady);
        self.gpus += other.gpus;
        self.is_part_of_run |= other.is_part_of_run;
        for (loss, more) in other.idle {
            let named = self.idle.entry(loss).or_default();
            named.ns += more.ns;
            named.count += more.count;
            more.calls.into_iter().for_each(|(call, ns)| *named.calls.entry(call).or_default() += ns);
            more.sites.into_iter().for_each(|(site, ns)| *named.sites.entry(site).or_default() += ns);
            named.scopes.extend(more.scopes);
        }
        for (class, more) in other.copies {
            let named = self.copies.entry(class).or_default();
            named.count += more.count;
            named.exposed_ns += more.exposed_ns;
            named.in_call_ns += more.in_call_ns;
            named.unexplained_ns += more.unexplained_ns;
            named.site = named.site.take().or(more.site);
        }
    }
}
