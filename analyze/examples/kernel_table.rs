//! The library at work: a table by kernel as a polars `DataFrame`, narrowed further with polars itself.
//!
//! `cargo run -p rcap-analyze --example kernel_table -- run.rcap`

use std::path::PathBuf;

use rcap_analyze::polars::prelude::{DataFrame, IntoLazy, col, lit};
use rcap_analyze::{By, Dataset, Key, Options, Query, Table};

/// The kernels that take at least 1% of the time, with a built-in metric and one of our own.
fn heavy_kernels(inputs: &[PathBuf]) -> anyhow::Result<DataFrame> {
    let mut options = Options::default();
    options.formulas.push(("waves_per_us".into(), "1000 * SQ_WAVES / duration_ns".into()));
    let dataset = Dataset::open(inputs, &options)?;
    let frame = dataset.table(&Query::new(["hbm_estimate_gbps", "waves_per_us"], By::Keys(vec![Key::Kernel])))?;
    dataset.messages().iter().for_each(|message| eprintln!("{}", message.text));

    let time = || col("total_duration_ns");
    Ok(frame.lazy().filter(time().gt_eq(time().sum() * lit(0.01))).collect()?)
}

fn main() -> anyhow::Result<()> {
    let inputs: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    anyhow::ensure!(!inputs.is_empty(), "name a capture, one of AMD's output files, or a folder of either");
    let frame = heavy_kernels(&inputs)?.select(["kernel", "total_duration_ns", "hbm_estimate_gbps", "waves_per_us"])?;

    let mut out = std::io::stdout();
    let mut writer = rcap_analyze::TableWriter::new(&mut out, rcap_analyze::Format::Csv);
    writer.write(&Table::from_frame(&frame)?)?;
    Ok(writer.finish()?)
}
