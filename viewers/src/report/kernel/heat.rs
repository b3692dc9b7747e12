//! Raw counters by XCD, shader engine and channel, as the numbers from which the page draws its heat maps.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_analyze_core::group::{self, Aggregate, AggregatedMetric, Group, Key};
use rcap_analyze_core::metrics::{Cell, Dims, Metrics};
use rcap_analyze_core::store::ProcessKey;
use rcap_analyze_core::view::Scan;
use rcap_format::{Accumulate, Dimension, DispatchId};
use serde::Serialize;

use crate::report::card::Card;
use crate::report::data::KernelData;

/// Bounds the memory for all kernels' cells together.
const MOST_CELLS: usize = 4 << 20;

/// A single dimension is wrapped into rows of this many cells.
const WRAP: usize = 16;

pub(in crate::report) struct Heat {
    counters: Vec<String>,
    /// By each group's first dispatch.
    pooled: HashMap<(ProcessKey, DispatchId), Arc<[AggregatedMetric]>>,
}

/// A kernel's counters that are laid out alike.
#[derive(Serialize)]
struct Maps {
    name: String,
    json: String,
}

#[derive(Serialize)]
struct Layouts {
    layouts: Vec<Maps>,
}

/// The maps that fit in about `most_bytes`.
pub(super) fn card(kernel: KernelData, most_bytes: usize, is_compared: bool) -> io::Result<Option<Card>> {
    let layouts = kernel.report.heat.maps(kernel.group, most_bytes, is_compared);
    if layouts.is_empty() {
        return Ok(None);
    }
    let caption =
        format!("count per dispatch in each hardware unit, coloured by its distance from the mean{}", kernel.basis());
    Card::drawing("Across the chip", caption, "heat.html", &Layouts { layouts }).map(Some)
}

/// `Maps` in `heat.js`.
#[derive(Serialize)]
struct Grid<'a> {
    axis: String,
    rows: Vec<String>,
    columns: Vec<String>,
    counters: Vec<(&'a str, Vec<Option<serde_json::Number>>)>,
}

impl Heat {
    pub fn new(scan: &Scan, keys: &[Key], kernels: usize) -> Self {
        let layouts = scan.inputs().iter().flat_map(|input| input.capture().metadata().layouts.values());
        let mut counters: Vec<_> = layouts.flat_map(|layout| &layout.counters).collect();
        counters.retain(|counter| counter.cells() > 1 && counter.accumulate == Accumulate::None);
        let rank =
            |name: &str| scan.sections().metrics("heat_maps").position(|listed| listed == name).unwrap_or(usize::MAX);
        counters.sort_by_key(|counter| (rank(&counter.name), &counter.name));
        counters.dedup_by_key(|counter| &counter.name);
        let mut cells = 0usize;
        let fitting = counters.iter().take_while(|counter| {
            cells = cells.saturating_add(counter.cells().saturating_mul(kernels));
            cells <= MOST_CELLS
        });
        let counters: Vec<String> = fitting.map(|counter| counter.name.clone()).collect();

        let metrics = Metrics::if_available(scan, &counters, &Dims::All);
        let groups = (!counters.is_empty()).then(|| group::by_keys(&metrics, keys, Aggregate::Mean));
        let pooled = groups.into_iter().flatten().map(|group| ((group.first.process, group.first.id), group.metrics));
        Self { counters, pooled: pooled.collect() }
    }

    /// The mean per dispatch in each cell, for those counters that fit. Those that counted nothing are left out,
    /// unless another run's may be shown beside them.
    fn maps(&self, group: &Group, mut room: usize, keep_zeros: bool) -> Vec<Maps> {
        const BYTES_PER_CELL: usize = 9;
        let pooled = self.pooled.get(&(group.first.process, group.first.id)).map_or(&[][..], Arc::as_ref);
        let mut grids: Vec<((String, Vec<Cell>), Grid)> = Vec::new();
        for (name, pooled) in self.counters.iter().zip(pooled) {
            let (cells, values): (Vec<Cell>, Vec<Option<f64>>) = pooled.cells().unzip();
            let is_zero = values.iter().flatten().all(|&value| value == 0.0);
            if cells.len() < 2 || values.iter().all(Option::is_none) || is_zero && !keep_zeros {
                continue;
            }
            let Some(left) = room.checked_sub(cells.len() * if is_zero { 2 } else { BYTES_PER_CELL }) else { break };
            room = left;
            let words: Vec<&str> = cells[0].indices().map(|(dimension, _)| word(dimension, name)).collect();
            let layout = (words.join(" and "), cells);
            let at = grids.iter().position(|(known, _)| *known == layout).unwrap_or_else(|| {
                grids.push((layout.clone(), Grid::new(&layout.1)));
                grids.len() - 1
            });
            grids[at].1.counters.push((name, values.into_iter().map(|value| shortened(value?)).collect()));
        }
        let maps = |((name, _), grid)| Maps { name, json: serde_json::to_string::<Grid>(&grid).unwrap_or_default() };
        grids.into_iter().map(maps).collect()
    }
}

impl Grid<'_> {
    /// The last dimension runs across, and the others down.
    fn new(cells: &[Cell]) -> Self {
        let last = |cell: &Cell| cell.indices().last().map_or(0, |(_, index)| index as usize);
        let extent = cells.iter().map(last).max().unwrap_or(0) + 1;
        let width = if extent > WRAP && extent % WRAP == 0 { WRAP } else { extent };
        let row_label = |cell: &Cell| {
            let mut labels: Vec<String> =
                cell.indices().map(|(dimension, index)| format!("{} {index}", dimension.name())).collect();
            labels.pop();
            labels.extend((width < extent).then(|| format!("{} +", last(cell))));
            labels.join(" · ")
        };
        Self {
            axis: cells[0].indices().last().map_or(String::new(), |(dimension, _)| dimension.name().into()),
            rows: cells.iter().step_by(width).map(row_label).collect(),
            columns: (0..width).map(|index| index.to_string()).collect(),
            counters: Vec::new(),
        }
    }
}

fn word(dimension: Dimension, counter: &str) -> &'static str {
    match dimension {
        Dimension::Xcc => "XCD",
        Dimension::Aid => "I/O die",
        Dimension::Se => "shader engine",
        Dimension::Sa => "shader array",
        Dimension::Wgp => "workgroup processor",
        Dimension::Instance if counter.starts_with("TCC_") || counter.starts_with("GL2C_") => "L2 channel",
        other => other.name(),
    }
}

/// Whole numbers from 1,000 up, and four significant digits below.
fn shortened(value: f64) -> Option<serde_json::Number> {
    if value >= 1000.0 || value.fract() == 0.0 {
        return Some((value.round() as i64).into());
    }
    serde_json::Number::from_f64(format!("{value:.3e}").parse().ok()?)
}
