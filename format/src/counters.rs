//! Counter values. Each counter is stored as its totals, one per row, and then, if it has several cells, as each
//! row's smallest value and every cell's excess over that. Most formulas need only totals, and never touch the rest.

use crate::blob::{TailReader, TailWriter};
use crate::{AnyChunk, Counter, Error, Layout, MAX_BATCH_VALUES, MAX_VALUES, column};

/// One counter's values for a batch: row after row, each with all its cells.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Raw counts.
    Counts(Vec<u64>),
    /// Values of another tool that are not all whole numbers, with NaN where one is missing.
    Reals(Vec<f64>),
}

impl Values {
    /// The number of values.
    pub fn len(&self) -> usize {
        match self {
            Self::Counts(values) => values.len(),
            Self::Reals(values) => values.len(),
        }
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub(crate) fn column_count(layout: &Layout) -> usize {
    layout.counters.len() + 2 * layout.counters.iter().filter(|counter| counter.cells() > 1).count()
}

fn value_count(counter: &Counter, rows: usize) -> Option<usize> {
    let cells = counter.cells();
    cells.checked_mul(rows).filter(|&count| (1..=MAX_VALUES).contains(&cells) && count <= MAX_VALUES)
}

/// The values of all counters in a batch, if they are within the limits.
pub(crate) fn batch_values(layout: &Layout, rows: usize) -> Option<usize> {
    let add = |all: usize, counter| Some(all + value_count(counter, rows)?).filter(|&all| all <= MAX_BATCH_VALUES);
    layout.counters.iter().try_fold(0, add)
}

/// What one pass over a counter's values finds.
struct Sums {
    totals: Vec<u64>,
    bases: Vec<u64>,
    /// The most that any cell exceeds its row's base by.
    widest: u64,
}

impl Sums {
    fn of(values: &Values, cells: usize) -> Self {
        let (rows, mut widest) = (values.len() / cells, 0);
        let (totals, bases) = match values {
            Values::Counts(counts) => (counts.chunks_exact(cells))
                .map(|row| {
                    let add = |(total, least, most): (u64, u64, u64), &count| {
                        (total.wrapping_add(count), least.min(count), most.max(count))
                    };
                    let (total, least, most) = row.iter().fold((0, u64::MAX, 0), add);
                    widest = widest.max(most - least);
                    (total, least)
                })
                .unzip(),
            Values::Reals(reals) => {
                (reals.chunks_exact(cells).map(|row| row.iter().sum::<f64>().to_bits()).collect(), vec![0; rows])
            }
        };
        Self { totals, bases, widest }
    }

    /// Instruction counts come back exactly with each launch of a kernel; cycles and cache hits never do.
    fn has_repeats(&self) -> bool {
        let mut distinct = self.totals[..self.totals.len().min(512)].to_vec();
        let sampled = distinct.len();
        distinct.sort_unstable();
        distinct.dedup();
        distinct.len() * 4 < sampled * 3
    }
}

/// Writes the columns of all counters, and returns the positions of those that hold floating-point values.
pub(crate) fn write(
    tail: &mut TailWriter,
    layout: &Layout,
    values: &[Values],
    rows: usize,
    scratch: &mut Vec<u32>,
) -> Result<Vec<u32>, Error> {
    if values.len() != layout.counters.len() {
        return Err(Error::Invalid(format!("{} counters for a layout of {}", values.len(), layout.counters.len())));
    }
    if batch_values(layout, rows).is_none() {
        return Err(Error::Invalid(format!("{rows} rows of these counters are more than one batch may hold")));
    }
    let mut grids = Vec::new();
    for (counter, values) in layout.counters.iter().zip(values) {
        if value_count(counter, rows) != Some(values.len()) {
            return Err(Error::Invalid(format!("{} values of {} for {rows} rows", values.len(), counter.name)));
        }
        let sums = Sums::of(values, counter.cells());
        tail.add(rows, |out| column::encode(&sums.totals, out))?;
        grids.extend((counter.cells() > 1).then_some((values, sums)));
    }
    tail.close_blob()?;
    for (values, sums) in grids {
        tail.add(rows, |out| column::encode(&sums.bases, out))?;
        match values {
            Values::Counts(counts) => {
                let is_noise = !sums.has_repeats();
                tail.expect_repeats(!is_noise);
                tail.add(counts.len(), |out| {
                    column::encode_excess(counts, &sums.bases, sums.widest, is_noise, scratch, out)
                })?;
                tail.expect_repeats(true);
            }
            Values::Reals(reals) => {
                let bits: Vec<u64> = reals.iter().map(|real| real.to_bits()).collect();
                tail.add(bits.len(), |out| column::encode(&bits, out))?;
            }
        }
    }
    Ok((0..).zip(values).filter(|(_, values)| matches!(values, Values::Reals(_))).map(|(index, _)| index).collect())
}

/// Decodes the counters of one batch on demand. Asking in the layout's order, totals first, is cheapest.
pub struct CounterReader<'a> {
    tail: TailReader<'a>,
    chunk: &'a AnyChunk,
    counters: &'a [Counter],
}

impl<'a> CounterReader<'a> {
    pub(crate) fn new(tail: TailReader<'a>, chunk: &'a AnyChunk, counters: &'a [Counter]) -> Self {
        Self { tail, chunk, counters }
    }

    /// The batch's counters, whose positions [`totals`](Self::totals) and [`cells`](Self::cells) take.
    pub fn counters(&self) -> &'a [Counter] {
        self.counters
    }

    /// The sum over the cells of counter `index`, one per row.
    pub fn totals(&mut self, index: usize) -> Result<Values, Error> {
        self.counter(index)?;
        let totals = self.tail.column(self.chunk.head.columns.len() + index, self.chunk.rows())?;
        Ok(self.typed(index, totals))
    }

    /// Every cell of counter `index`, row after row.
    pub fn cells(&mut self, index: usize) -> Result<Values, Error> {
        let (counter, rows) = (self.counter(index)?, self.chunk.rows());
        let count = value_count(counter, rows).ok_or_else(|| Error::damaged("a counter has an impossible shape"))?;
        if counter.cells() == 1 {
            return self.totals(index);
        }
        let grids_before = self.counters[..index].iter().filter(|counter| counter.cells() > 1).count();
        let first = self.chunk.head.columns.len() + self.counters.len() + 2 * grids_before;
        let bases = self.tail.column(first, rows)?;
        let mut cells = self.tail.column(first + 1, count)?;
        for (row, base) in cells.chunks_exact_mut(counter.cells()).zip(bases) {
            row.iter_mut().for_each(|cell| *cell = cell.wrapping_add(base));
        }
        Ok(self.typed(index, cells))
    }

    fn counter(&self, index: usize) -> Result<&'a Counter, Error> {
        self.counters.get(index).ok_or_else(|| Error::damaged(format_args!("the batch has no counter {index}")))
    }

    fn typed(&self, index: usize, words: Vec<u64>) -> Values {
        match self.chunk.head.reals.binary_search(&(index as u32)) {
            Ok(_) => Values::Reals(words.into_iter().map(f64::from_bits).collect()),
            Err(_) => Values::Counts(words),
        }
    }
}
