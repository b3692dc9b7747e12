//! From the names that a file gives its counters to a layout, and from packed readings to that layout's columns.

use std::collections::{BTreeMap, BTreeSet};

use rcap_expr::{Architecture, Definitions, Xcds};
use rcap_format::{Accumulate, Agent, Counter, CounterKind, Dimension, Values};

use crate::readings::{Readings, Value};
use crate::recording::Names;

const CHANNELS_PER_DIE: u32 = 16;

/// Beyond these, columns are kept one by one, so that filling in absent channels cannot blow a file up.
const MOST_CHANNELS: u32 = 512;
const MOST_GRIDS: usize = 256;
const MOST_CELLS_PER_COLUMN: usize = 16;

/// The columns that a dispatch has, each with the number of hardware instances that it has a value for.
pub type Columns = BTreeMap<usize, u32>;

pub fn columns_of(readings: &Readings, names: &Names) -> Columns {
    let mut seen: BTreeMap<usize, (u32, u32)> = BTreeMap::new();
    for reading in readings.iter() {
        let (pass, instances) = seen.entry(reading.column).or_default();
        *instances = if *pass == reading.pass { instances.saturating_add(1) } else { 1 };
        *pass = reading.pass;
    }
    // The repeats of one cell are samples over time, whose number differs from dispatch to dispatch.
    let instances = |column: usize, count| if located(&names.0[column]).is_some() { 1 } else { count };
    seen.into_iter().map(|(column, (_, count))| (column, instances(column, count))).collect()
}

/// Where a stored counter takes its values from.
enum Origin {
    /// The sum of a column for each cell; `None` for a cell that the file lacks.
    Cells(Vec<Option<usize>>),
    /// Instances come without coordinates, but their extremes and their mean do not depend on those.
    Smallest(usize),
    Largest(usize),
    Mean(usize, u32),
}

#[derive(Default)]
pub struct Plan {
    pub counters: Vec<Counter>,
    origins: Vec<Origin>,
    column_count: usize,
    /// How many of the columns its dispatches have.
    columns_used: usize,
}

fn counter(name: &str, kind: CounterKind) -> Counter {
    let mut counter = Counter::new(name, Vec::new());
    counter.kind = kind;
    counter
}

fn indexed(name: &str) -> Option<(&str, u32)> {
    let (name, index) = name.strip_suffix(']')?.split_once('[')?;
    Some((name, index.parse().ok()?))
}

/// A cell's coordinates, in the canonical order of dimensions.
type Coordinates = Vec<(Dimension, u32)>;

/// The counter and the cell in a name such as `SQ_WAVES[XCC: 0, SE: 1, Instance: 0]`, which streamed counters have.
fn located(name: &str) -> Option<(&str, Coordinates)> {
    let (name, list) = name.strip_suffix(']')?.split_once('[')?;
    if list.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let coordinate = |text: &str| {
        let (dimension, index) = text.split_once([':', '='])?;
        let dimension = match dimension.trim().to_ascii_lowercase().trim_start_matches("dimension_") {
            "xcc" => Dimension::Xcc,
            "aid" => Dimension::Aid,
            "se" | "shader_engine" => Dimension::Se,
            "sa" | "shader_array" => Dimension::Sa,
            "wgp" => Dimension::Wgp,
            "instance" => Dimension::Instance,
            _ => return None,
        };
        Some((dimension, index.trim().parse().ok().filter(|&index| index < MOST_CHANNELS)?))
    };
    let mut coordinates: Coordinates = list.split(',').map(coordinate).collect::<Option<_>>()?;
    coordinates.sort_unstable();
    coordinates.is_sorted_by(|a, b| a.0 < b.0).then_some((name.trim_end(), coordinates))
}

/// The counter that holds these cells, and the column of each of its cells; `None` if they make no grid.
fn grid_of(name: &str, cells: &BTreeMap<Coordinates, usize>) -> Option<(Counter, Origin)> {
    let mut dims = cells.keys().next()?.clone();
    for coordinates in cells.keys() {
        if !coordinates.iter().map(|it| it.0).eq(dims.iter().map(|it| it.0)) {
            return None;
        }
        dims.iter_mut().zip(coordinates).for_each(|(dim, &(_, index))| dim.1 = dim.1.max(index));
    }
    let counter = Counter::new(name, dims.into_iter().map(|(dimension, last)| (dimension, last + 1)).collect());
    if counter.cells() > cells.len() * MOST_CELLS_PER_COLUMN {
        return None;
    }
    let mut columns = vec![None; counter.cells()];
    for (coordinates, &column) in cells {
        let cell =
            coordinates.iter().zip(&counter.dims).fold(0, |cell, (at, dim)| cell * dim.1 as usize + at.1 as usize);
        columns[cell] = Some(column);
    }
    Some((counter, Origin::Cells(columns)))
}

/// The shape of an L2 counter with values up to channel `last`, if that is known. Without it, a few channels would
/// pass for all, and their sum for the GPU's.
fn channels(name: &str, last: u32, present: usize, gpu: &Agent) -> Option<Vec<(Dimension, u32)>> {
    let is_whole = present == last as usize + 1 && present.is_multiple_of(CHANNELS_PER_DIE as usize);
    let architecture = Architecture::of(&gpu.arch);
    let has_dies = architecture.xcds == Some(Xcds::Several);
    match architecture.l2_channels_per_xcd {
        _ if !name.starts_with("TCC_") || last >= MOST_CHANNELS => None,
        _ if has_dies && last >= CHANNELS_PER_DIE => {
            // The driver's count of dies is reliable. The system file's is not, and that tool asks for all channels.
            let dies = gpu.properties.get("num_xcc").map_or(0, |&dies| dies.min(64) as u32);
            Some(vec![(Dimension::Xcc, dies.max(last / CHANNELS_PER_DIE + 1)), (Dimension::Instance, CHANNELS_PER_DIE)])
        }
        // Each of these is already the sum over dies.
        _ if has_dies => Some(vec![(Dimension::Instance, CHANNELS_PER_DIE)]),
        Some(channels) => Some(vec![(Dimension::Instance, (last + 1).max(channels as u32))]),
        None => is_whole.then(|| vec![(Dimension::Instance, last + 1)]),
    }
}

impl Plan {
    /// `summed` are the counters that other passes have as `X_sum`. They are stored alike here, so that a formula can
    /// take them from whichever pass has its other inputs.
    pub fn new(
        columns: &Columns,
        names: &Names,
        summed: &BTreeSet<String>,
        gpu: &Agent,
        catalogue: &Definitions,
    ) -> Self {
        let mut plan = Self { column_count: names.0.len(), columns_used: columns.len(), ..Self::default() };
        let has = |name: &str| names.0.get_index_of(name).is_some_and(|column| columns.contains_key(&column));
        // `X_sum` leads to `X` only where `X` is a known counter. Any other must keep the name that the user knows.
        let is_known = |name: &str| catalogue.get(name).is_some_and(|definition| definition.block().is_some());
        let mut named: Vec<_> =
            columns.iter().map(|(&column, &count)| (names.0[column].as_str(), column, count)).collect();
        // Related counters then lie together, and compress better.
        named.sort_unstable();
        let mut grids: BTreeMap<&str, BTreeMap<u32, usize>> = BTreeMap::new();
        let mut streamed: BTreeMap<&str, BTreeMap<Coordinates, usize>> = BTreeMap::new();
        for (name, column, instances) in named {
            if let Some((name, coordinates)) = located(name) {
                streamed.entry(name).or_default().insert(coordinates, column);
                continue;
            }
            if let Some((name, index)) = indexed(name) {
                grids.entry(name).or_default().insert(index, column);
                continue;
            }
            let stored = match (name.strip_suffix("_sum"), name.strip_suffix("_ACCUM")) {
                (Some(summed), _) if is_known(summed) && !has(summed) => counter(summed, CounterKind::Total),
                (_, Some(level)) if is_known(level) => {
                    let mut stored = counter(level, CounterKind::Total);
                    stored.accumulate = Accumulate::HighRes;
                    stored
                }
                _ if summed.contains(name) && is_known(name) => counter(name, CounterKind::Total),
                _ => counter(name, if instances > 1 { CounterKind::Total } else { CounterKind::Reported }),
            };
            let spread = [
                ("min", Origin::Smallest(column)),
                ("max", Origin::Largest(column)),
                ("avr", Origin::Mean(column, instances)),
            ];
            let has_spread = instances > 1 && stored.name == name;
            plan.add(stored, Origin::Cells(vec![Some(column)]));
            for (reduction, origin) in spread.into_iter().filter(|_| has_spread) {
                let name = format!("{name}_{reduction}");
                if !has(&name) {
                    plan.add(counter(&name, CounterKind::Reported), origin);
                }
            }
        }
        for (index, (name, cells)) in grids.into_iter().enumerate() {
            match channels(name, cells.keys().last().copied().unwrap_or(0), cells.len(), gpu)
                .filter(|_| index < MOST_GRIDS)
            {
                Some(dims) => {
                    let stored = Counter::new(name, dims);
                    let origin =
                        Origin::Cells((0..stored.cells() as u32).map(|cell| cells.get(&cell).copied()).collect());
                    plan.add(stored, origin);
                }
                None => cells.into_values().for_each(|column| plan.add_as_named(names, column)),
            }
        }
        for (name, cells) in streamed {
            match grid_of(name, &cells) {
                Some((counter, origin)) => plan.add(counter, origin),
                None => cells.into_values().for_each(|column| plan.add_as_named(names, column)),
            }
        }
        plan
    }

    fn add_as_named(&mut self, names: &Names, column: usize) {
        self.add(counter(&names.0[column], CounterKind::Reported), Origin::Cells(vec![Some(column)]));
    }

    fn add(&mut self, counter: Counter, origin: Origin) {
        self.counters.push(counter);
        self.origins.push(origin);
    }

    /// The number of values of one dispatch.
    pub fn width(&self) -> usize {
        self.counters.iter().map(Counter::cells).sum()
    }

    /// Each counter's values for some dispatches, all of which have this plan's columns.
    pub fn values(&self, rows: &[&Readings]) -> Vec<Values> {
        self.plain_values(rows).unwrap_or_else(|| self.any_values(rows))
    }

    /// The usual case, in which each cell has one whole number.
    fn plain_values(&self, rows: &[&Readings]) -> Option<Vec<Values>> {
        /// Rows that are unpacked together stay in the cache while every counter takes its cells.
        const BLOCK_ROWS: usize = 16;
        let columns = |origin: &Origin| match origin {
            Origin::Cells(columns) => columns.iter().copied().collect(),
            _ => None,
        };
        let columns: Vec<Vec<usize>> = self.origins.iter().map(columns).collect::<Option<_>>()?;
        if columns.is_empty() || rows.iter().any(|readings| readings.len() as usize != self.columns_used) {
            return None;
        }
        let mut all: Vec<Vec<u64>> = columns.iter().map(|cells| Vec::with_capacity(rows.len() * cells.len())).collect();
        let mut block = vec![0; BLOCK_ROWS * self.column_count];
        for rows in rows.chunks(BLOCK_ROWS) {
            rows.iter()
                .zip(block.chunks_exact_mut(self.column_count))
                .try_for_each(|(readings, row)| readings.put_wholes(row))?;
            let unpacked = || block.chunks_exact(self.column_count).take(rows.len());
            for (cells, counts) in columns.iter().zip(&mut all) {
                match cells[..] {
                    [column] => counts.extend(unpacked().map(|row| row[column])),
                    _ => unpacked().for_each(|row| counts.extend(cells.iter().map(|&column| row[column]))),
                }
            }
        }
        Some(all.into_iter().map(Values::Counts).collect())
    }

    fn any_values(&self, rows: &[&Readings]) -> Vec<Values> {
        let empty = |counter: &Counter| Values::Counts(Vec::with_capacity(rows.len() * counter.cells()));
        let mut all: Vec<Values> = self.counters.iter().map(empty).collect();
        // Per column: the row and pass of its last reading, that pass's sum, and its smallest and largest value.
        let mut sums = vec![((usize::MAX, 0), Value::MISSING); self.column_count];
        let has_spread = self.origins.iter().any(|origin| !matches!(origin, Origin::Cells(_)));
        let mut extremes = vec![(f64::NAN, f64::NAN); if has_spread { self.column_count } else { 0 }];
        for (row, readings) in rows.iter().enumerate() {
            for reading in readings.iter() {
                let (when, sum) = &mut sums[reading.column];
                let is_first = std::mem::replace(when, (row, reading.pass)) != (row, reading.pass);
                *sum = if is_first { reading.value } else { sum.plus(reading.value) };
                if let Some((low, high)) = extremes.get_mut(reading.column) {
                    let value = reading.value.real();
                    // One missing instance leaves the extremes unknown, as it does the sum.
                    (*low, *high) = match () {
                        () if sum.real().is_nan() => (f64::NAN, f64::NAN),
                        () if is_first => (value, value),
                        () => (low.min(value), high.max(value)),
                    };
                }
            }
            for (origin, values) in self.origins.iter().zip(&mut all) {
                match *origin {
                    Origin::Cells(ref columns) => {
                        columns.iter().for_each(|column| push(values, column.map_or(Value::MISSING, |at| sums[at].1)));
                    }
                    Origin::Smallest(at) => push(values, Value::from_real(extremes[at].0)),
                    Origin::Largest(at) => push(values, Value::from_real(extremes[at].1)),
                    Origin::Mean(at, count) => push(values, Value::from_real(sums[at].1.real() / f64::from(count))),
                }
            }
        }
        all
    }
}

/// A column holds counts until a value comes that is none.
#[inline]
fn push(values: &mut Values, value: Value) {
    match (&mut *values, value) {
        (Values::Counts(counts), Value::Whole(whole)) => counts.push(whole),
        (Values::Reals(reals), _) => reals.push(value.real()),
        (Values::Counts(counts), Value::Real(real)) => {
            *values = Values::Reals(counts.iter().map(|&count| count as f64).chain([real]).collect());
        }
    }
}
