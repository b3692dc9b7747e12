//! Raw counters in long form: one row for each value.

use foldhash::HashSet;
use rcap_format::{Counter, Values};

use crate::column::{Column, ColumnData, Sink, Table};
use crate::error::Error;
use crate::metrics::{DIMENSIONS, Metrics};
use crate::records::{gpu_columns, process_columns};
use crate::store::{RowRef, counter_key};
use crate::view::{Batch, Dispatch, Sample, Scan};

const PIECE_ROWS: usize = 1 << 18;

/// One recorded value.
struct Entry {
    row: u32,
    counter: u32,
    cell: u32,
}

/// The values of some counters of one batch, gathered until they make a piece.
struct Piece<'a> {
    /// The columns that identify each row of the batch.
    keys: Vec<Column>,
    /// Each with its pass.
    counters: Vec<(u32, &'a Counter)>,
    entries: Vec<Entry>,
    values: Vec<Option<f64>>,
}

fn index_along(counter: &Counter, cell: u32, dimension: rcap_format::Dimension) -> Option<u32> {
    let at = counter.dims.iter().position(|dim| dim.0 == dimension)?;
    let stride: u32 = counter.dims[at + 1..].iter().map(|dim| dim.1).product();
    Some(cell / stride % counter.dims[at].1)
}

impl Piece<'_> {
    fn take(&mut self) -> Table {
        let (entries, counters) = (std::mem::take(&mut self.entries), &self.counters);
        let repeat = |key: &Column| {
            let data = match &key.data {
                ColumnData::Integer(rows) => {
                    ColumnData::Integer(entries.iter().map(|entry| rows[entry.row as usize]).collect())
                }
                ColumnData::Float(rows) => {
                    ColumnData::Float(entries.iter().map(|entry| rows[entry.row as usize]).collect())
                }
                ColumnData::String { words, rows } => ColumnData::String {
                    words: words.clone(),
                    rows: entries.iter().map(|entry| rows[entry.row as usize]).collect(),
                },
            };
            Column::new(&key.name, data)
        };
        let mut columns: Vec<Column> = self.keys.iter().map(repeat).collect();
        let of = |entry: &Entry| counters[entry.counter as usize];
        columns.push(Column::integers("pass", &entries, |entry| Some(of(entry).0)));
        columns.push(Column::interned(
            "counter",
            &entries,
            |entry| Some(entry.counter),
            |at| counter_key(counters[at as usize].1),
        ));
        for dimension in DIMENSIONS {
            columns.push(Column::integers(dimension.name(), &entries, |entry| {
                index_along(of(entry).1, entry.cell, dimension)
            }));
        }
        columns.push(Column::new("value", ColumnData::Float(std::mem::take(&mut self.values))));
        Table::new(columns)
    }
}

/// Whether `metrics` read a counter. With none given, all counters are wanted.
fn read_by(metrics: Option<&Metrics>) -> impl Fn(&Counter) -> bool {
    let names: Option<HashSet<String>> =
        metrics.map(|metrics| metrics.plans().flat_map(|plan| &plan.counters).map(counter_key).collect());
    move |counter| names.as_ref().is_none_or(|names| names.contains(&counter_key(counter)))
}

/// The length of a table of counters, found without reading any counter.
pub(super) fn count_values<'a, R>(
    scan: &Scan,
    batches: impl Iterator<Item = Batch<'a, R>>,
    wanted: Option<&Metrics>,
) -> u64 {
    let is_wanted = read_by(wanted);
    let width = |layout: &rcap_format::Layout| {
        layout.counters.iter().filter(|counter| is_wanted(counter)).map(Counter::cells).fold(0, usize::saturating_add)
    };
    let widths: Vec<usize> = scan.layouts().map(width).collect();
    let passes = batches.flat_map(|batch| batch.passes);
    let rows = passes.map(|pass| {
        let counted = pass.sources.iter().filter(|&&source| source != RowRef::NONE).count();
        counted.saturating_mul(widths[pass.layout.0 as usize])
    });
    rows.fold(0, usize::saturating_add) as u64
}

pub(super) fn counter_table(scan: &Scan, wanted: Option<&Metrics>, sink: Sink) -> Result<(), Error> {
    let keys = |rows: &[Dispatch]| {
        let mut keys = process_columns(scan, rows, |row| row.process);
        keys.push(Column::integers("dispatch_id", rows, |row| Some(row.id.0)));
        keys.push(Column::integers("gpu", rows, |row| scan[row.gpu].agent.gpu));
        keys
    };
    long_table(scan, scan.dispatch_batches(), keys, wanted, sink)
}

pub(super) fn sample_counter_table(scan: &Scan, wanted: Option<&Metrics>, sink: Sink) -> Result<(), Error> {
    let keys = |rows: &[Sample]| {
        let mut keys = gpu_columns(scan, rows, |row| row.gpu);
        keys.push(Column::integers("sample_id", rows, |row| Some(row.id)));
        keys
    };
    long_table(scan, scan.sample_batches(), keys, wanted, sink)
}

fn long_table<'a, R>(
    scan: &'a Scan,
    batches: impl Iterator<Item = Batch<'a, R>>,
    keys: impl Fn(&[R]) -> Vec<Column>,
    wanted: Option<&Metrics>,
    sink: Sink,
) -> Result<(), Error> {
    let is_wanted = read_by(wanted);
    let piece = |rows: &[R]| Piece { keys: keys(rows), counters: Vec::new(), entries: Vec::new(), values: Vec::new() };
    sink(piece(&[]).take())?;
    for batch in batches {
        let mut piece = piece(&batch.rows);
        for pass in &batch.passes {
            let layout = scan.layout(pass.layout);
            let mut sources: Vec<(u32, RowRef)> =
                (0..).zip(pass.sources.iter().copied()).filter(|(_, source)| *source != RowRef::NONE).collect();
            sources.sort_by_key(|(_, source)| source.chunk);
            for sources in sources.chunk_by(|a, b| a.1.chunk == b.1.chunk) {
                let mut reader = batch.input.capture.counters(&batch.chunks[sources[0].1.chunk as usize]);

                let mut counters: Vec<_> =
                    layout.counters.iter().enumerate().filter(|(_, counter)| is_wanted(counter)).collect();
                // In the order of storage, which is the quickest to read.
                counters.sort_by_key(|(_, counter)| counter.cells() > 1);
                for (position, counter) in counters {
                    let Some(values) = batch.input.or_warn(
                        scan.log(),
                        "some counters of a batch are left out",
                        reader.cells(position),
                    ) else {
                        continue;
                    };
                    piece.counters.push((layout.pass, counter));
                    piece.add(sources, counter.cells(), &values, sink)?;
                }
            }
        }
        if !piece.entries.is_empty() {
            sink(piece.take())?;
        }
    }
    Ok(())
}

impl Piece<'_> {
    /// Adds the values of the last of `counters`.
    fn add(&mut self, sources: &[(u32, RowRef)], cells: usize, values: &Values, sink: Sink) -> Result<(), Error> {
        let counter = self.counters.len() as u32 - 1;
        for &(row, source) in sources {
            let stored = source.row as usize * cells..(source.row as usize + 1) * cells;
            self.entries.extend((0..cells as u32).map(|cell| Entry { row, counter, cell }));
            match values {
                Values::Counts(counts) => self.values.extend(counts[stored].iter().map(|&count| Some(count as f64))),
                Values::Reals(reals) => {
                    self.values.extend(reals[stored].iter().map(|&real| real.is_finite().then_some(real)))
                }
            }
            if self.entries.len() >= PIECE_ROWS {
                sink(self.take())?;
            }
        }
        Ok(())
    }
}
