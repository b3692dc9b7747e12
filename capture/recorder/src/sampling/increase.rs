//! From running totals to the increase over a sample, which may span several reads.

use rcap_format::{Counter, Values};

use crate::sink::RawCounters;

/// A 32-bit counter that rises by one in every cycle can wrap unseen between reads that are further apart.
const LONGEST_GAP_NS: u64 = 1_000_000_000;

/// Why a sample has no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidReason {
    Reset,
    MayHaveWrapped,
}

/// Every cell of every counter of one pass, in the order of its layout.
#[derive(Default)]
pub struct Increase {
    last_read: Vec<u64>,
    gathered: Vec<u64>,
    invalid_reason: Option<InvalidReason>,
}

impl Increase {
    /// Takes a read, which came `gap_ns` after the last one or after the counters' start.
    pub fn add(&mut self, counters: &[Counter], read: RawCounters, is_from_zero: bool, gap_ns: u64) {
        let cells = read.word_indices.iter().map(Vec::len).sum();
        if is_from_zero {
            self.last_read.clear();
        }
        self.last_read.resize(cells, 0);
        self.gathered.resize(cells, 0);
        let mut first = 0;
        for (counter, words) in counters.iter().zip(read.word_indices) {
            let mask = u64::MAX >> (64 - counter.bits.unwrap_or(64).clamp(1, 64));
            let (last_read, gathered) = (&mut self.last_read[first..], &mut self.gathered[first..]);
            let mut has_fallen = false;
            for ((&word, last), sum) in words.iter().zip(last_read).zip(gathered) {
                let value = read.buffer[word as usize];
                has_fallen |= value < *last;
                *sum = sum.wrapping_add(value.wrapping_sub(*last) & mask);
                *last = value;
            }
            match counter.bits {
                None if has_fallen => self.invalidate(InvalidReason::Reset),
                Some(_) if gap_ns > LONGEST_GAP_NS => self.invalidate(InvalidReason::MayHaveWrapped),
                _ => {}
            }
            first += words.len();
        }
    }

    pub fn invalidate(&mut self, cause: InvalidReason) {
        self.invalid_reason.get_or_insert(cause);
    }

    /// Ends the sample, and appends each counter's cells to its column unless they are worthless.
    pub fn finish(&mut self, counters: &[Counter], columns: &mut Vec<Values>) -> Result<(), InvalidReason> {
        if self.invalid_reason.is_none() {
            columns.resize(counters.len(), Values::Counts(Vec::new()));
            let mut rest = &self.gathered[..];
            for (counter, column) in counters.iter().zip(columns) {
                if let (Values::Counts(column), Some(cells)) = (column, rest.split_off(..counter.cells())) {
                    column.extend_from_slice(cells);
                }
            }
        }
        self.gathered.clear();
        self.invalid_reason.take().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The one sample that these reads of one counter make, the first of them from zero.
    fn sample(bits: Option<u8>, gap_ns: u64, reads: &[u64]) -> Result<Vec<Values>, InvalidReason> {
        let mut counter = Counter::new("X", Vec::new());
        counter.bits = bits;
        let (counters, mut increase, mut columns) = ([counter], Increase::default(), Vec::new());
        for (index, &value) in reads.iter().enumerate() {
            increase.add(&counters, RawCounters { buffer: &[7, value], word_indices: &[vec![1]] }, index == 0, gap_ns);
        }
        increase.finish(&counters, &mut columns).map(|()| columns)
    }

    #[test]
    fn a_narrow_counter_wraps_and_a_wide_one_was_reset() {
        let reads = [0xffff_fff0, 5, 0xffff_fff0, 9];
        assert_eq!(sample(Some(32), 1000, &reads), Ok(vec![Values::Counts(vec![(2 << 32) + 9])]));
        assert_eq!(sample(None, 1000, &reads), Err(InvalidReason::Reset));
    }

    #[test]
    fn only_a_narrow_counter_is_rejected_after_a_long_gap() {
        assert_eq!(sample(Some(32), 2 * LONGEST_GAP_NS, &[3, 4]), Err(InvalidReason::MayHaveWrapped));
        assert_eq!(sample(None, 2 * LONGEST_GAP_NS, &[3, 4]), Ok(vec![Values::Counts(vec![4])]));
    }
}
