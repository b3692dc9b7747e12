//! The columns that several relations share.

use crate::column::Column;
use crate::store::{GpuKey, ProcessKey};
use crate::view::Scan;

fn varies<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|value| value != first))
}

/// `run_id`, `host`, `pid` and `rank`.
pub(crate) fn process_columns<R>(scan: &Scan, rows: &[R], process: fn(&R) -> ProcessKey) -> Vec<Column> {
    let metadata = |row: &R| &scan[process(row)].metadata;
    let all = || scan.processes().filter(|&(key, _)| scan.keeps_process(key)).map(|(_, process)| &process.metadata);
    let ranks_suffice = all().map(|metadata| metadata.rank).collect::<foldhash::HashSet<_>>().len() == all().count();
    vec![
        Column::interned("run_id", rows, |row| Some(scan[process(row)].run), |run| &scan[run].metadata.id)
            .key_if(scan.runs().len() > 1 && !varies(all().map(|metadata| metadata.pid))),
        Column::interned("host", rows, |row| Some(process(row)), |process| &scan[process].metadata.host)
            .key_if(!ranks_suffice && varies(all().map(|metadata| &metadata.host))),
        Column::integers("pid", rows, |row| metadata(row).pid).key_if(!ranks_suffice),
        Column::integers("rank", rows, |row| metadata(row).rank).key_if(varies(all().map(|metadata| metadata.rank))),
    ]
}

/// `process_id`, which joins tables even where the host or the pid is not known.
pub(crate) fn process_id_column<R>(scan: &Scan, rows: &[R], process: fn(&R) -> ProcessKey) -> Column {
    Column::integers("process_id", rows, |row| Some(scan[process(row)].id))
}

/// `run_id`, `host` and `gpu`.
pub(crate) fn gpu_columns<R>(scan: &Scan, rows: &[R], gpu: fn(&R) -> GpuKey) -> Vec<Column> {
    vec![
        Column::interned("run_id", rows, |row| Some(scan[gpu(row)].run), |run| &scan[run].metadata.id)
            .key_if(scan.runs().len() > 1),
        Column::interned("host", rows, |row| Some(gpu(row)), |gpu| &scan[gpu].agent.host)
            .key_if(scan.has_several_hosts()),
        Column::integers("gpu", rows, |row| scan[gpu(row)].agent.gpu).key(),
    ]
}

/// `code_object_hash`, as 16 hexadecimal digits.
pub(crate) fn hash_column<'a, R>(rows: &'a [R], hash: impl Fn(&'a R) -> Option<u64>) -> Column {
    Column::interned("code_object_hash", rows, hash, |hash| format!("{hash:016x}"))
}
