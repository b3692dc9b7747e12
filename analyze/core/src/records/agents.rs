//! `agents`: the GPUs in use.

use super::gpu_columns;
use crate::column::Column;
use crate::store::GpuKey;
use crate::view::Scan;

/// The properties that `agents` has a column for.
const PROPERTIES: [&str; 9] = [
    "cu_per_gpu",
    "num_xcd",
    "se_per_gpu",
    "wave_size",
    "max_waves_per_cu",
    "total_l2_chan",
    "num_hbm_channels",
    "max_sclk",
    "max_mclk",
];

pub(super) fn rows(scan: &Scan) -> impl Iterator<Item = GpuKey> {
    scan.chosen_gpus().map(|(gpu, _)| gpu)
}

pub(super) fn columns(scan: &Scan, rows: &[GpuKey]) -> Vec<Column> {
    let agent = |&gpu: &GpuKey| &scan[gpu].agent;
    let mut columns = gpu_columns(scan, rows, |&gpu| gpu);
    columns.extend([
        Column::integers("node", rows, |gpu| Some(agent(gpu).node)),
        Column::strings("arch", rows, |gpu| Some(&agent(gpu).arch)),
        Column::strings("product", rows, |gpu| Some(&agent(gpu).product)),
        Column::strings("uuid", rows, |gpu| agent(gpu).uuid.as_deref()),
        Column::strings("power_level", rows, |gpu| agent(gpu).attributes.get("power_level").map(String::as_str)),
        Column::integers("epoch_offset_ns", rows, |&gpu| scan.epoch_offset_ns(gpu)),
    ]);
    columns.extend(
        PROPERTIES.map(|name| Column::integers(name, rows, |&gpu| Some(scan.constants(gpu).get(name)? as i64))),
    );
    columns
}
