//! Columns of integers as byte planes: all the low bytes, then all the next ones, and no plane that is all zero.
//! Counts differ in their low bytes only, so zstd finds long runs in the upper planes.

use std::collections::BTreeMap;

use crate::Error;

const PLAIN: u8 = 0;
const DIFFERENCES: u8 = 1;
/// The last plane is folded in half: each byte has four bits of a value of the first half, and of one of the second.
const FOLDED: u8 = 2;

/// Bytes before the first plane: the transform and the number of planes.
pub(crate) const PREFIX: usize = 2;

/// Appends `values` as they are.
pub(crate) fn encode(values: &[u64], out: &mut Vec<u8>) {
    encode_planes(PLAIN, values, out);
}

/// Appends `values` as differences from their predecessors, if those take fewer bits. They are then left in their place.
pub(crate) fn encode_shortest(values: &mut [u64], out: &mut Vec<u8>) {
    if !has_short_steps(values) {
        return encode(values, out);
    }
    let mut before = 0;
    for value in values.iter_mut() {
        (*value, before) = (difference(*value, before), *value);
    }
    encode_planes(DIFFERENCES, values, out);
}

/// A long column is judged by runs of values from all over it, since counting bits takes longer than storing them.
fn has_short_steps(values: &[u64]) -> bool {
    const RUNS: usize = 32;
    const RUN_LEN: usize = 16;
    let starts = (0..values.len()).step_by((values.len() / RUNS).max(RUN_LEN));
    let (mut plain_bits, mut step_bits) = (0, 0);
    for index in starts.flat_map(|start| start..values.len().min(start + RUN_LEN)) {
        let before = index.checked_sub(1).map_or(0, |before| values[before]);
        plain_bits += u64::BITS - values[index].leading_zeros();
        step_bits += u64::BITS - difference(values[index], before).leading_zeros();
    }
    // Differences hide repeats from zstd, so a narrow win is a loss.
    step_bits * 3 < plain_bits * 2
}

/// Appends rows of `cells`, each less its row's base. No difference is above `widest`.
///
/// A plane of noise with few distinct bytes is the slowest for zstd, so `is_noise` has it folded where it can be.
pub(crate) fn encode_excess(
    cells: &[u64],
    bases: &[u64],
    widest: u64,
    is_noise: bool,
    scratch: &mut Vec<u32>,
    out: &mut Vec<u8>,
) {
    let rows = cells.chunks_exact(cells.len() / bases.len()).zip(bases);
    if widest > u32::MAX.into() {
        return encode(&rows.flat_map(|(row, base)| row.iter().map(move |cell| cell - base)).collect::<Vec<_>>(), out);
    }
    // Narrow values split into planes several times as fast.
    scratch.clear();
    rows.for_each(|(row, &base)| scratch.extend(row.iter().map(|cell| cell.wrapping_sub(base) as u32)));
    let folds = is_noise && widest.checked_ilog2().is_some_and(|highest_bit| highest_bit % 8 < 4);
    let mut shifts = begin(if folds { FOLDED } else { PLAIN }, widest, out);
    let folded = folds.then(|| shifts.next_back()).flatten();
    for shift in shifts {
        out.extend(scratch.iter().map(|value| value.wrapping_shr(shift) as u8));
    }
    if let Some(shift) = folded {
        scratch.resize(scratch.len().next_multiple_of(2), 0);
        let (first, second) = scratch.split_at(scratch.len() / 2);
        out.extend(first.iter().zip(second).map(|(a, b)| (a.wrapping_shr(shift) | b.wrapping_shr(shift) << 4) as u8));
    }
}

fn encode_planes(transform: u8, values: &[u64], out: &mut Vec<u8>) {
    // The first of a column of differences is a whole time or id, and mostly the only value in the upper planes.
    let (first, rest) = values.split_first().map_or((0, values), |(&first, rest)| (first, rest));
    let rest_bits = rest.iter().fold(0, |bits, value| bits | value);
    for shift in begin(transform, first | rest_bits, out) {
        out.push((first >> shift) as u8);
        match (rest_bits >> shift) as u8 {
            0 => out.resize(out.len() + rest.len(), 0),
            _ => out.extend(rest.iter().map(|value| value.wrapping_shr(shift) as u8)),
        }
    }
}

/// Joins two lists of columns' names, or of a row's values. `N` is the sum of their lengths.
#[inline(always)]
pub(crate) fn join<T: Copy, const A: usize, const B: usize, const N: usize>(first: [T; A], second: [T; B]) -> [T; N] {
    const { assert!(A + B == N) };
    std::array::from_fn(|index| if index < A { first[index] } else { second[index - A] })
}

/// Appends the prefix of a column whose values are no longer than `widest`, and returns each plane's shift.
fn begin(transform: u8, widest: u64, out: &mut Vec<u8>) -> impl DoubleEndedIterator<Item = u32> + use<> {
    let planes = (64 - widest.leading_zeros()).div_ceil(8);
    out.extend([transform, planes as u8]);
    (0..planes).map(|plane| plane * 8)
}

/// Decodes a column of `count` values.
pub(crate) fn decode(bytes: &[u8], count: usize) -> Result<Vec<u64>, Error> {
    let unfolded: Vec<u8>;
    let (transform, planes, last) = match bytes {
        [FOLDED, width @ 1..=8, planes @ ..] if planes.len() + count / 2 == count * *width as usize => {
            let (whole, folded) = planes.split_at(planes.len() - count.div_ceil(2));
            let (first, second) = (folded.iter().map(|byte| byte & 15), folded.iter().map(|byte| byte >> 4));
            unfolded = first.chain(second).collect();
            (PLAIN, whole, &unfolded[..count])
        }
        [transform @ (PLAIN | DIFFERENCES), width @ 0..=8, planes @ ..] if planes.len() == count * *width as usize => {
            (*transform, planes, &[][..])
        }
        _ => return Err(Error::damaged(format_args!("a column of {} bytes cannot hold {count} values", bytes.len()))),
    };
    let planes = [planes, last].into_iter().flat_map(|some| some.chunks_exact(count.max(1)));
    let mut values = join_planes(&planes.collect::<Vec<_>>(), count);
    if transform == DIFFERENCES {
        let mut before = 0;
        for value in &mut values {
            before = add_difference(before, *value);
            *value = before;
        }
    }
    Ok(values)
}

fn join_planes(planes: &[&[u8]], count: usize) -> Vec<u64> {
    // As in `encode_planes`, the upper planes mostly hold the first value alone.
    let is_used = |plane: &&[u8]| plane[1..].iter().fold(0, |bits, byte| bits | byte) != 0;
    let used = planes.iter().rposition(is_used).map_or(0, |last| last + 1);
    let pair = |(&low, &high): (&u8, &u8)| u64::from(u16::from_le_bytes([low, high]));
    let mut values: Vec<u64> = match planes[..used] {
        [] => vec![0; count],
        [low] => low.iter().map(|&low| low.into()).collect(),
        [low, high, ..] => low.iter().zip(high).map(pair).collect(),
    };
    for (shift, planes) in (16..).step_by(16).zip(planes[used.min(2)..used].chunks(2)) {
        match *planes {
            [low, high] => {
                values.iter_mut().zip(low.iter().zip(high)).for_each(|(value, bytes)| *value |= pair(bytes) << shift)
            }
            _ => values.iter_mut().zip(planes[0]).for_each(|(value, &byte)| *value |= u64::from(byte) << shift),
        }
    }
    if let Some(first) = values.first_mut() {
        *first = planes.iter().rev().fold(0, |value, plane| value << 8 | u64::from(plane[0]));
    }
    values
}

/// `value - base` with the sign in the lowest bit, so that small steps in either direction are small numbers.
pub(crate) fn difference(value: u64, base: u64) -> u64 {
    let signed = value.wrapping_sub(base) as i64;
    ((signed << 1) ^ (signed >> 63)) as u64
}

pub(crate) fn add_difference(base: u64, difference: u64) -> u64 {
    base.wrapping_add((difference >> 1) ^ (difference & 1).wrapping_neg())
}

/// Stores an optional id as one more than itself, which leaves 0 for none.
pub(crate) fn from_option(value: Option<impl Into<u64>>) -> u64 {
    value.map_or(0, |value| value.into().wrapping_add(1))
}

#[inline]
pub(crate) fn to_option(stored: u64) -> Option<u32> {
    stored.checked_sub(1).map(|value| value as u32)
}

/// One decoded column, which reads as zeros past its end.
#[derive(Default)]
pub(crate) struct Column(pub Vec<u64>);

impl Column {
    #[inline]
    pub fn at(&self, row: usize) -> u64 {
        self.0.get(row).copied().unwrap_or(0)
    }

    /// For a column that was stored with [`from_option`].
    #[inline]
    pub fn id(&self, row: usize) -> Option<u32> {
        to_option(self.at(row))
    }

    /// The same for 64 bits.
    #[inline]
    pub fn number(&self, row: usize) -> Option<u64> {
        self.at(row).checked_sub(1)
    }
}

/// The named columns of one chunk. A column that is all zero is left out, and one that is absent reads as zeros.
#[derive(Default)]
pub struct Columns(pub BTreeMap<String, Vec<u64>>);

impl Columns {
    /// `value` is called once for each row, in order.
    pub fn put<T>(&mut self, name: &str, rows: &[T], mut value: impl FnMut(&T) -> u64) {
        let Some((zeros, first)) = rows.iter().map(&mut value).enumerate().find(|&(_, value)| value != 0) else {
            return;
        };
        let mut values = Vec::with_capacity(rows.len());
        values.resize(zeros, 0);
        values.push(first);
        values.extend(rows[zeros + 1..].iter().map(value));
        self.0.insert(name.to_owned(), values);
    }

    /// The same for many columns, in one pass over rows that may not fit the cache.
    #[inline]
    pub fn put_together<T, const N: usize>(
        &mut self,
        names: [&str; N],
        rows: &[T],
        mut values: impl FnMut(&T) -> [u64; N],
    ) {
        const PART_ROWS: usize = 64;
        let (mut columns, mut part) = ([const { Vec::new() }; N], Vec::with_capacity(PART_ROWS));
        for (start, some) in (0..).step_by(PART_ROWS).zip(rows.chunks(PART_ROWS)) {
            part.clear();
            part.extend(some.iter().map(&mut values));
            let bits = part.iter().fold([0; N], |bits, row| std::array::from_fn(|index| bits[index] | row[index]));
            for (index, column) in columns.iter_mut().enumerate().filter(|&(index, _)| bits[index] != 0) {
                column.reserve_exact(rows.len() - column.len());
                column.resize(start, 0);
                column.extend(part.iter().map(|row| row[index]));
            }
        }
        for (name, mut column) in names.into_iter().zip(columns).filter(|(_, column)| !column.is_empty()) {
            column.resize(rows.len(), 0);
            self.0.insert(name.to_owned(), column);
        }
    }

    pub(crate) fn take(&mut self, name: &str) -> Column {
        Column(self.0.remove(name).unwrap_or_default())
    }

    /// For a field whose default is what 0 stands for, so that an absent column needs no pass over the rows.
    pub fn get_if_stored<T>(&self, name: &str, rows: &mut [T], set: impl FnMut(&mut T, u64)) {
        if self.0.contains_key(name) {
            self.get(name, rows, set);
        }
    }

    pub fn get<T>(&self, name: &str, rows: &mut [T], mut set: impl FnMut(&mut T, u64)) {
        match self.0.get(name) {
            Some(values) => rows.iter_mut().zip(values).for_each(|(row, &value)| set(row, value)),
            None => rows.iter_mut().for_each(|row| set(row, 0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_that_are_made_together_are_those_that_are_made_one_by_one() {
        let (names, values) = (["all", "one", "none"], |&row: &u64| [row, (row == 700).into(), 0]);
        let (rows, mut singly, mut together) = (Vec::from_iter(0..1001), Columns::default(), Columns::default());
        names.iter().enumerate().for_each(|(index, name)| singly.put(name, &rows, |row| values(row)[index]));
        together.put_together(names, &rows, values);
        assert_eq!(singly.0, together.0);
        assert!(singly.0.keys().eq(["all", "one"]) && singly.0["all"] == rows && singly.0["one"][700] == 1);
    }

    #[test]
    fn values_of_any_width_come_back_wherever_the_widest_lies() {
        for (bits, at) in (0..64).flat_map(|bits| [0, 1, 9].map(|at| (bits, at))) {
            for others in [0, 200, 0x1_0203] {
                let (mut values, mut bytes) = (vec![others; 10], Vec::new());
                values[at] = u64::MAX >> bits;
                encode(&values, &mut bytes);
                assert_eq!(decode(&bytes, 10).unwrap(), values);
            }
        }
    }

    #[test]
    fn a_column_of_any_length_is_stored_as_steps_only_where_those_are_short() {
        for len in [8, 31, 512, 513, 1023, 8192, 70_001] {
            let times = (0..len).map(|index| (1 << 45) + index * 3000);
            let repeats = (0..len).map(|index| [7, 900, 31][index as usize % 3]);
            for (values, transform) in [(Vec::from_iter(times), DIFFERENCES), (Vec::from_iter(repeats), PLAIN)] {
                let mut bytes = Vec::new();
                encode_shortest(&mut values.clone(), &mut bytes);
                assert_eq!(bytes[0], transform, "{len} values");
                assert_eq!(decode(&bytes, values.len()).unwrap(), values);
            }
        }
    }
}
