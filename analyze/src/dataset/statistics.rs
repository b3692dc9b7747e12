//! The totals per name that AMD's tools work out, and that are often all that is left of a run.

use indexmap::IndexMap;
use rcap_format::{Kernel, Statistics, Total};

use super::{Dataset, RunKey};

/// One row of a table of statistics.
pub(crate) struct Statistic<'a> {
    pub run: RunKey,
    pub table: &'a Statistics,
    /// Demangled, if it is a kernel's.
    pub name: String,
    pub total: &'a Total,
}

impl Dataset {
    /// The filter on kernels applies. No other can be applied to a total, so with any other there are none.
    pub(crate) fn statistics(&self) -> impl Iterator<Item = Statistic<'_>> {
        let filter = &self.options.filter;
        let is_narrowed = filter.gpus.is_some()
            || filter.ranks.is_some()
            || filter.launches.is_some()
            || filter.time.is_some()
            || !filter.ranges.is_empty();
        let inputs = self.inputs.iter().filter(move |_| !is_narrowed);
        let tables =
            inputs.flat_map(|input| input.capture.metadata().statistics.iter().map(|table| (input.run, table)));
        tables.flat_map(move |(run, table)| {
            table.totals.iter().filter_map(move |total| {
                let name = Kernel::new(&total.name).name();
                let is_of_others = table.subject.is_some() && !table.is_of_kernels();
                (is_of_others || filter.keeps_kernel(&name, &total.name)).then_some(Statistic {
                    run,
                    table,
                    name,
                    total,
                })
            })
        })
    }

    /// Each kernel's calls and time over all tables of kernels, or else over those of no known subject. Longest first.
    pub(crate) fn kernel_totals(&self) -> Vec<Total> {
        let has_kernels = self.statistics().any(|row| row.table.is_of_kernels());
        let is_wanted = |table: &Statistics| if has_kernels { table.is_of_kernels() } else { table.subject.is_none() };
        let mut totals: IndexMap<String, Total> = IndexMap::new();
        for Statistic { name, total, .. } in self.statistics().filter(|row| is_wanted(row.table)) {
            let sum = totals.entry(name).or_insert_with_key(|name| {
                let mut sum = Total::default();
                (sum.name, sum.total_ns) = (name.clone(), Some(0.0));
                sum
            });
            sum.calls = sum.calls.saturating_add(total.calls);
            sum.total_ns = sum.total_ns.zip(total.total_ns).map(|(a, b)| a + b).filter(|ns| ns.is_finite());
        }
        let mut totals: Vec<Total> = totals.into_values().collect();
        totals.sort_by(|a, b| b.total_ns.unwrap_or(-1.0).total_cmp(&a.total_ns.unwrap_or(-1.0)));
        totals
    }
}
