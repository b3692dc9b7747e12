//! The tables with a row for each dispatch or sample.

use super::cells::Pieces;
use super::{Column, Sink};
use crate::{Dataset, Dispatch, Error, GpuKey, Metrics, ProcessKey, Sample};

fn varies<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|value| value != first))
}

/// `run_id`, `host`, `pid` and `rank`.
pub(super) fn process_columns<R>(dataset: &Dataset, rows: &[R], process: fn(&R) -> ProcessKey) -> Vec<Column> {
    let facts = |row: &R| &dataset[process(row)].facts;
    let all = || dataset.processes().filter(|&(key, _)| dataset.keeps_process(key)).map(|(_, process)| &process.facts);
    let ranks_suffice = all().map(|facts| facts.rank).collect::<foldhash::HashSet<_>>().len() == all().count();
    vec![
        Column::texts("run_id", rows, |row| Some(dataset[process(row)].run), |run| &dataset[run].facts.id)
            .key_if(dataset.runs().len() > 1 && !varies(all().map(|facts| facts.pid))),
        Column::texts("host", rows, |row| Some(process(row)), |process| &dataset[process].facts.host)
            .key_if(!ranks_suffice && varies(all().map(|facts| &facts.host))),
        Column::integers("pid", rows, |row| facts(row).pid).key_if(!ranks_suffice),
        Column::integers("rank", rows, |row| facts(row).rank).key_if(varies(all().map(|facts| facts.rank))),
    ]
}

/// `run_id`, `host` and `gpu`.
pub(super) fn gpu_columns<R>(dataset: &Dataset, rows: &[R], gpu: fn(&R) -> GpuKey) -> Vec<Column> {
    vec![
        Column::texts("run_id", rows, |row| Some(dataset[gpu(row)].run), |run| &dataset[run].facts.id)
            .key_if(dataset.runs().len() > 1),
        Column::texts("host", rows, |row| Some(gpu(row)), |gpu| &dataset[gpu].agent.host)
            .key_if(dataset.has_several_hosts()),
        Column::integers("gpu", rows, |row| dataset[gpu(row)].agent.gpu).key(),
    ]
}

/// Grid and workgroup sizes.
pub(super) fn size_columns<R>(rows: &[R], dispatch: impl Fn(&R) -> Option<&Dispatch>) -> Vec<Column> {
    let sizes = |name: &str, size: fn(&Dispatch) -> [u32; 3]| {
        [0, 1, 2].map(|axis| {
            let name = format!("{name}_{}", ["x", "y", "z"][axis]);
            // A launch of no work-items cannot be: the source did not say.
            Column::integers(&name, rows, |row| {
                Some(size(dispatch(row)?)).filter(|size| size[0] > 0).map(|size| size[axis])
            })
        })
    };
    [sizes("grid", |row| row.grid), sizes("workgroup", |row| row.workgroup)].into_iter().flatten().collect()
}

pub(super) fn hash_column<'a, R>(rows: &'a [R], hash: impl Fn(&'a R) -> Option<u64>) -> Column {
    Column::texts("code_object_hash", rows, hash, |hash| format!("{hash:016x}"))
}

impl Dataset {
    pub(crate) fn dispatch_table(&self, metrics: &Metrics, sink: Sink) -> Result<(), Error> {
        let mut pieces = Pieces::new(metrics, |rows: &[Dispatch]| self.dispatch_columns(rows), sink);
        self.for_each_dispatch(metrics, |row, values| {
            pieces.push(*row, Some(row.gpu), self.kernel_name(row.kernel).len(), |metric| values.raw(metric))
        })?;
        if self.is_rotated() && !metrics.list().is_empty() {
            self.log.note("passes rotated, so each dispatch has only one pass's metrics; `--by kernel` has them all");
        }
        pieces.finish()
    }

    pub(crate) fn sample_table(&self, metrics: &Metrics, sink: Sink) -> Result<(), Error> {
        let mut pieces = Pieces::new(metrics, |rows: &[Sample]| self.sample_columns(rows), sink);
        self.for_each_sample(metrics, |row, values| pieces.push(*row, Some(row.gpu), 0, |metric| values.raw(metric)))?;
        pieces.finish()
    }

    fn dispatch_columns(&self, rows: &[Dispatch]) -> Vec<Column> {
        let kernel = |row: &Dispatch| &self[row.kernel].facts;
        let has_trouble = rows.iter().any(|row| row.status != rcap_format::Status::Ok);
        let mut columns = process_columns(self, rows, |row| row.process);
        columns.extend([
            Column::integers("dispatch_id", rows, |row| Some(row.id.0)).key(),
            Column::integers("gpu", rows, |row| self[row.gpu].agent.gpu).key_if(self.chosen_gpus().count() > 1),
            Column::integers("queue", rows, |row| row.queue.map(|queue| queue.0)),
            Column::texts("kernel", rows, |row| Some(self[row.kernel].name), |name| &self[name]).key(),
            Column::texts("status", rows, |row| Some(row.status), |status| status.name()).value_if(has_trouble),
            Column::texts("reason", rows, |row| row.reason, |reason| &self[reason]).value_if(has_trouble),
            Column::integers("start_ns", rows, |row| Some(row.time?.start_ns)),
            Column::integers("end_ns", rows, |row| Some(row.time?.end_ns)),
            Column::reals("duration_ns", rows, |row| row.duration_ns).unit("ns").value(),
        ]);
        columns.extend(size_columns(rows, |row| Some(row)));
        columns.extend([
            Column::integers("vgprs", rows, |row| kernel(row).vgprs),
            Column::integers("accum_vgprs", rows, |row| kernel(row).accum_vgprs),
            Column::integers("sgprs", rows, |row| kernel(row).sgprs),
            Column::integers("lds_bytes", rows, |row| row.lds_bytes),
            Column::integers("scratch_bytes", rows, |row| row.scratch_bytes),
            hash_column(rows, |row| kernel(row).code_object_hash),
            Column::texts("range", rows, |row| row.range, |range| self.range_path(range)),
            Column::integers("thread", rows, |row| row.thread.map(|thread| thread.0)),
            Column::integers("submit_ns", rows, |row| row.submit_ns),
        ]);
        columns
    }

    fn sample_columns(&self, rows: &[Sample]) -> Vec<Column> {
        let has_trouble = rows.iter().any(|row| row.status != rcap_format::Status::Ok);
        let mut columns = gpu_columns(self, rows, |row| row.gpu);
        columns.extend([
            Column::integers("sample_id", rows, |row| Some(row.id)).key(),
            Column::integers("start_ns", rows, |row| Some(row.time.start_ns)),
            Column::integers("end_ns", rows, |row| Some(row.time.end_ns)),
            Column::texts("tag", rows, |row| row.tag, |tag| &self[tag])
                .key_if(rows.iter().any(|row| row.tag.is_some())),
            Column::texts("status", rows, |row| Some(row.status), |status| status.name()).value_if(has_trouble),
            Column::texts("reason", rows, |row| row.reason, |reason| &self[reason]).value_if(has_trouble),
            Column::reals("duration_ns", rows, |row| Some(row.time.duration_ns()? as f64)).unit("ns").value(),
        ]);
        columns
    }
}
