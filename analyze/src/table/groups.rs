//! The tables with a row for each group of dispatches.

use indexmap::IndexMap;

use super::cells::Pieces;
use super::rows::{hash_column, size_columns};
use super::{Column, Sink};
use crate::text::some_of;
use crate::{Aggregate, Dataset, Dispatch, Durations, Error, EventName, Group, Key, Metrics, ProcessKey, RangeKey};

/// A range, and the rank if that is a key.
type RangeOfRank = (RangeKey, Option<u32>);

#[derive(Clone, Copy)]
struct Row<'a> {
    /// Absent for a range in which nothing was launched directly.
    group: Option<&'a Group>,
    range: Option<RangeKey>,
    rank: Option<u32>,
    /// How often the range was entered, and for how long in all.
    visits: Option<(u64, u64)>,
}

/// The columns that show one key of groups, given a dispatch of each.
pub(crate) fn key_columns<R>(
    dataset: &Dataset,
    key: Key,
    rows: &[R],
    first: impl Fn(&R) -> Option<&Dispatch>,
) -> Vec<Column> {
    let (name, first) = (key.name(), &first);
    let column = match key {
        Key::Kernel => Column::texts(name, rows, |row| Some(dataset[first(row)?.kernel].name), |name| &dataset[name]),
        Key::Shape => Column::texts(name, rows, |row| Some(dataset.shape(first(row)?)), |shape| shape.to_string()),
        Key::Range => Column::texts(name, rows, |row| first(row)?.range, |range| dataset.range_path(range)),
        Key::Rank => Column::integers(name, rows, |row| dataset[first(row)?.process].facts.rank),
        Key::Gpu => Column::integers(name, rows, |row| dataset[first(row)?.gpu].agent.gpu),
    };
    let mut columns = vec![column.key()];
    if key == Key::Shape {
        columns.extend(size_columns(rows, first));
        columns.push(hash_column(rows, |row| dataset.shape(first(row)?).code_object_hash));
    }
    if key == Key::Gpu && dataset.has_several_hosts() {
        columns
            .insert(0, Column::texts("host", rows, |row| Some(first(row)?.gpu), |gpu| &dataset[gpu].agent.host).key());
    }
    columns
}

impl Dataset {
    pub(super) fn group_table(
        &self,
        keys: &[Key],
        metrics: &Metrics,
        aggregate: Aggregate,
        sink: Sink,
    ) -> Result<(), Error> {
        let groups = self.groups(keys, metrics, aggregate);
        self.remark_on(&groups, metrics);
        let mut pieces = Pieces::new(metrics, |rows: &[Row]| self.group_columns(keys, metrics, rows), sink);
        for row in self.group_rows(keys, &groups) {
            let (gpu, pooled) =
                (row.group.map(|group| group.first.gpu), row.group.map_or(&[][..], |group| &group.metrics));
            let text = row.group.map_or(0, |group| self.kernel_name(group.first.kernel).len());
            pieces.push(row, gpu, text, |metric| &pooled[metric].values)?;
        }
        pieces.finish()
    }

    fn group_rows<'a>(&self, keys: &[Key], groups: &'a [Group]) -> Vec<Row<'a>> {
        let rank = |process: ProcessKey| self[process].facts.rank.filter(|_| keys.contains(&Key::Rank));
        let mut visits: IndexMap<RangeOfRank, (u64, u64, bool)> = IndexMap::new();
        for event in keys.contains(&Key::Range).then(|| self.events()).into_iter().flatten() {
            if let EventName::Range(range) = event.name {
                let (calls, wall_ns, _) = visits.entry((range, rank(event.process))).or_default();
                *calls += 1;
                *wall_ns = wall_ns.saturating_add(event.time.duration_ns().unwrap_or(0));
            }
        }
        let row = |group: &'a Group| {
            let (range, rank) = (group.first.range, rank(group.first.process));
            let visits = range.and_then(|range| visits.get_mut(&(range, rank))).map(|(calls, wall_ns, has_row)| {
                *has_row = true;
                (*calls, *wall_ns)
            });
            Row { group: Some(group), range, rank, visits }
        };
        let mut rows: Vec<Row> = groups.iter().map(row).collect();
        let filter = &self.options.filter;
        let picks_kernels = !filter.kernels.is_empty() || filter.launches.is_some() || filter.gpus.is_some();
        if !picks_kernels && keys.iter().all(|key| matches!(key, Key::Range | Key::Rank)) {
            visits.sort_by_cached_key(|_, &(_, wall_ns, _)| std::cmp::Reverse(wall_ns));
            for ((range, rank), (calls, wall_ns, _)) in visits.into_iter().filter(|(_, (.., has_row))| !has_row) {
                rows.push(Row { group: None, range: Some(range), rank, visits: Some((calls, wall_ns)) });
            }
        }
        rows
    }

    fn group_columns(&self, keys: &[Key], metrics: &Metrics, rows: &[Row]) -> Vec<Column> {
        let of_key = |&key: &Key| match key {
            Key::Range => vec![Column::texts("range", rows, |row| row.range, |range| self.range_path(range)).key()],
            Key::Rank => vec![Column::integers("rank", rows, |row| row.rank).key()],
            _ => key_columns(self, key, rows, |row| Some(&row.group?.first)),
        };
        let mut columns: Vec<Column> = keys.iter().flat_map(of_key).collect();
        if metrics.classes.len() > 1 {
            columns.push(
                Column::texts("gpu_model", rows, |row| Some(row.group?.first.gpu), |gpu| self[gpu].model()).key(),
            );
        }
        let count = |name: &str, count: &dyn Fn(&Group) -> u64| {
            Column::integers(name, rows, |row| Some(row.group.map_or(0, count)))
        };
        let time = |name: &str, time: fn(&Durations) -> Option<f64>| {
            Column::reals(name, rows, |row| time(&row.group?.durations)).unit("ns")
        };
        let partly_counted = !metrics.list().is_empty()
            && rows.iter().filter_map(|row| row.group).any(|group| group.counted_dispatches < group.dispatches);
        let roomy = metrics.list().len() < 3 && metrics.dimensions().is_empty();
        columns.extend([
            count("dispatches", &|group| group.dispatches).value(),
            count("counted_dispatches", &|group| group.counted_dispatches).value_if(partly_counted),
            Column::reals("total_duration_ns", rows, |row| {
                row.group.map_or(Some(0.0), |group| group.durations.total())
            })
            .unit("ns")
            .value(),
            time("min_duration_ns", Durations::min).value_if(roomy),
            time("median_duration_ns", Durations::median).value(),
            time("p99_duration_ns", |durations| durations.quantile(0.99)).value_if(roomy),
            time("max_duration_ns", Durations::max).value_if(roomy),
        ]);
        if keys.contains(&Key::Range) {
            columns.push(Column::integers("calls", rows, |row| Some(row.visits?.0)).value());
            columns.push(Column::integers("wall_ns", rows, |row| Some(row.visits?.1)).unit("ns").value());
        }
        for (index, metric) in metrics.list().iter().enumerate().filter(|_| self.is_rotated()) {
            columns.push(count(&format!("{}_dispatches", metric.name), &|group| group.metrics[index].rows()));
        }
        columns
    }

    /// Says where a pooled value rests on less, or is other, than one would think.
    pub(crate) fn remark_on(&self, groups: &[Group], metrics: &Metrics) {
        let names_where = |test: &dyn Fn(usize) -> bool| -> Vec<&str> {
            let available =
                metrics.list().iter().enumerate().filter(|&(index, metric)| metric.available && test(index));
            available.map(|(_, metric)| metric.name.as_str()).collect()
        };
        let counted = || groups.iter().filter(|group| group.counted_dispatches > 0);
        let starved = names_where(&|metric| counted().any(|group| group.metrics[metric].rows() == 0));
        if self.is_rotated() && !metrics.list().is_empty() {
            let rows =
                || counted().flat_map(|group| &group.metrics).map(|pooled| pooled.rows()).filter(|&rows| rows > 0);
            self.log.note(format!(
                "passes rotated: values rest on {} to {} launches; in files, each METRIC_dispatches column has the number",
                rows().min().unwrap_or(0),
                rows().max().unwrap_or(0),
            ));
            if !starved.is_empty() {
                self.log.warn(format!("null where too few launches came to reach its pass: {}", some_of(&starved, 6)));
            }
        }
        let plans = |metric: usize| metrics.classes.iter().filter_map(move |class| class.plans[metric].as_ref().ok());
        let averaged = names_where(&|metric| plans(metric).any(|plan| plan.terms.iter().any(|term| !term.adds_up)));
        if !averaged.is_empty() && counted().any(|group| group.counted_dispatches > 1) {
            let names = some_of(&averaged, 6);
            self.log.note(format!(
                "computed by the other tool, so averaged over dispatches, not pooled or summed: {names}"
            ));
        }
        if metrics.classes.len() > 1 {
            self.log.note("the GPUs are unlike, so each model has rows of its own");
        }
    }
}
