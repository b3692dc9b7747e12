//! A comparison as a table. Each quantity has three columns: before, after, and the change in percent.

use super::{Diff, DiffRow};
use crate::column::{Column, Table};
use crate::group::{Durations, Group};

type Measure = fn(&Group) -> Option<f64>;

/// The quantities that every comparison has.
const TIMING: [(&str, Measure); 9] = [
    ("total_duration_ns", |group| group.durations.total()),
    ("dispatches", |group| Some(group.dispatches as f64)),
    ("counted_dispatches", |group| Some(group.counted_dispatches as f64)),
    ("duration_ns", |group| group.durations.mean()),
    ("stddev_duration_ns", |group| group.durations.deviation()),
    ("min_duration_ns", |group| Durations::min(&group.durations)),
    ("median_duration_ns", |group| group.durations.median()),
    ("p99_duration_ns", |group| group.durations.quantile(0.99)),
    ("max_duration_ns", |group| Durations::max(&group.durations)),
];

pub(super) fn is_timing(name: &str) -> bool {
    TIMING.iter().any(|(known, _)| *known == name)
}

impl Diff {
    /// A row's value of a metric or of a timing column such as `duration_ns`, before and after.
    pub fn values(&self, row: &DiffRow, quantity: &str) -> [Option<f64>; 2] {
        [&row.before, &row.after].map(|side| match TIMING.iter().find(|(name, _)| *name == quantity) {
            Some((_, measure)) => measure(side.as_ref()?),
            None => side.as_ref()?.metrics[self.metrics.iter().position(|metric| metric.name == quantity)?].value(),
        })
    }

    /// The change of a quantity in percent of its value before; absent if that was zero and no longer is.
    pub fn change_pct(&self, row: &DiffRow, quantity: &str) -> Option<f64> {
        let [before, after] = self.values(row, quantity);
        let (before, after) = (before?, after?);
        Some(if before == after { 0.0 } else { 100.0 * (after - before) / before.abs() }).filter(|pct| pct.is_finite())
    }

    /// The whole comparison, as files hold it.
    pub fn table(&self) -> Table {
        let rows = &self.rows[..];
        let key = |(at, name): (usize, &String)| match self.numeric_keys[at] {
            true => Column::integers(name, rows, |row| row.key[at].as_ref()?.number()).key(),
            false => Column::strings(name, rows, |row| row.key[at].as_ref()?.text()).key(),
        };
        let mut columns: Vec<Column> = self.keys.iter().enumerate().map(key).collect();
        let noise = |row: &DiffRow| Some(if row.beyond_noise()? { "true" } else { "false" });
        columns.extend([
            Column::strings("status", rows, |row| Some(row.status())).value(),
            Column::floats("total_change_ns", rows, DiffRow::total_change_ns).unit("ns").value(),
            Column::strings("beyond_noise", rows, noise),
        ]);
        let timing = TIMING.iter().map(|&(name, _)| (name, if name.ends_with("_ns") { "ns" } else { "" }));
        let metrics = self.metrics.iter().map(|metric| (metric.name.as_str(), metric.unit.as_str()));
        for (name, unit) in timing.chain(metrics.filter(|(name, _)| !is_timing(name))) {
            columns.extend([
                Column::floats(&format!("{name}_before"), rows, |row| self.values(row, name)[0]).unit(unit),
                Column::floats(&format!("{name}_after"), rows, |row| self.values(row, name)[1]).unit(unit),
                Column::floats(&format!("{name}_change_pct"), rows, |row| self.change_pct(row, name)),
            ]);
        }
        columns.push(Column::strings("renamed_from", rows, |row| row.renamed_from.as_deref()));
        Table::new(columns)
    }
}
