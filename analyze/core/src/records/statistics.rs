//! `statistics`: the totals per name that AMD's tools work out, and that are often all that is left of a run.

use indexmap::IndexMap;
use rcap_format::{Kernel, Statistics, Total};

use crate::column::Column;
use crate::store::RunKey;
use crate::view::Scan;

/// One row of a table of statistics.
pub(crate) struct Statistic<'a> {
    pub run: RunKey,
    pub table: &'a Statistics,
    /// Demangled, if it is a kernel's.
    pub name: String,
    pub total: &'a Total,
}

/// The filter on kernels applies. No other can be applied to a total, so with any other there are none.
pub(crate) fn rows(scan: &Scan) -> impl Iterator<Item = Statistic<'_>> {
    let filter = scan.filter();
    let is_narrowed = filter.gpus.is_some()
        || filter.ranks.is_some()
        || filter.launches.is_some()
        || filter.time.is_some()
        || !filter.ranges.is_empty();
    let inputs = if is_narrowed { &[] } else { scan.inputs() };
    let tables =
        inputs.iter().flat_map(|input| input.capture.metadata().statistics.iter().map(|table| (input.run, table)));
    tables.flat_map(move |(run, table)| {
        table.totals.iter().filter_map(move |total| {
            let name = Kernel::new(&total.name).name();
            let is_of_others = table.subject.is_some() && !table.is_of_kernels();
            (is_of_others || filter.keeps_kernel(&name, &total.name)).then_some(Statistic { run, table, name, total })
        })
    })
}

/// Each kernel's calls and time over all tables of kernels, or else over those of no known subject. Longest first.
pub(crate) fn kernel_totals(scan: &Scan) -> Vec<Total> {
    let has_kernels = rows(scan).any(|row| row.table.is_of_kernels());
    let is_wanted = |table: &Statistics| if has_kernels { table.is_of_kernels() } else { table.subject.is_none() };
    let mut totals: IndexMap<String, Total> = IndexMap::new();
    for Statistic { name, total, .. } in rows(scan).filter(|row| is_wanted(row.table)) {
        let sum = totals.entry(name).or_insert_with_key(|name| {
            let mut sum = Total::new(name, 0);
            sum.total_ns = Some(0.0);
            sum
        });
        sum.calls = sum.calls.saturating_add(total.calls);
        sum.total_ns = sum.total_ns.zip(total.total_ns).map(|(a, b)| a + b).filter(|ns| ns.is_finite());
    }
    let mut totals: Vec<Total> = totals.into_values().collect();
    totals.sort_by(|a, b| b.total_ns.unwrap_or(-1.0).total_cmp(&a.total_ns.unwrap_or(-1.0)));
    totals
}

pub(super) fn columns(scan: &Scan, rows: &[Statistic]) -> Vec<Column> {
    let mean = |row: &Statistic| Some(row.total.total_ns? / row.total.calls as f64);
    vec![
        Column::strings("run_id", rows, |row| Some(&scan[row.run].metadata.id)),
        Column::strings("host", rows, |row| Some(&scan[row.run].metadata.host)),
        Column::strings("file", rows, |row| Some(&row.table.file)),
        Column::strings("subject", rows, |row| row.table.subject.as_deref()),
        Column::strings("name", rows, |row| Some(&row.name)),
        Column::integers("calls", rows, |row| Some(row.total.calls)),
        Column::floats("total_duration_ns", rows, |row| row.total.total_ns),
        Column::floats("mean_duration_ns", rows, mean),
        Column::floats("min_duration_ns", rows, |row| row.total.min_ns),
        Column::floats("max_duration_ns", rows, |row| row.total.max_ns),
        Column::floats("stddev_duration_ns", rows, |row| row.total.deviation_ns),
    ]
}
