//! `overhead`: the time that counting took in a run whose kernels otherwise ran freely.

use rcap_format::{Interval, QueueId};

use super::process_columns;
use crate::column::Column;
use crate::store::{GpuKey, ProcessKey};
use crate::view::Scan;

/// A stretch in which a queue waited for the profiler.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Overhead {
    /// The queue's process.
    pub process: ProcessKey,
    /// The queue's GPU.
    pub gpu: GpuKey,
    /// The queue.
    pub queue: Option<QueueId>,
    /// When.
    pub time: Interval,
}

/// The stretches, in no particular order. The filters on ranks, GPUs and time apply.
pub fn rows(scan: &Scan) -> impl Iterator<Item = Overhead> {
    let chunks = scan.inputs().iter().flat_map(move |input| {
        input.capture.chunks::<rcap_format::Overhead>().iter().filter_map(move |chunk| {
            let process = *input.processes.get(&chunk.source().process).filter(|&&key| scan.keeps_process(key))?;
            let gpu = *input.gpus.get(&chunk.source().agent).filter(|&&key| scan.keeps_gpu(key))?;
            Some((input, chunk, process, gpu))
        })
    });
    chunks.flat_map(move |(input, chunk, process, gpu)| {
        input.read(chunk, scan.log()).into_iter().flatten().filter_map(move |row| {
            let time = input.interval(row.time);
            scan.keeps_time(input.run, Some(time)).then_some(Overhead { process, gpu, queue: row.queue, time })
        })
    })
}

pub(super) fn columns(scan: &Scan, rows: &[Overhead]) -> Vec<Column> {
    let mut columns = process_columns(scan, rows, |row| row.process);
    columns.extend([
        Column::integers("gpu", rows, |row| scan[row.gpu].agent.gpu),
        Column::integers("queue", rows, |row| row.queue.map(|queue| queue.0)),
        Column::integers("start_ns", rows, |row| Some(row.time.start_ns)),
        Column::integers("end_ns", rows, |row| Some(row.time.end_ns)),
        Column::floats("duration_ns", rows, |row| Some(row.time.duration_ns()? as f64)),
    ]);
    columns
}
