//! Columns of integers as byte planes: all the low bytes, then all the next ones, and no plane that is all zero.
//! Counts differ in their low bytes only, so zstd finds long runs in the upper planes.

use std::collections::BTreeMap;

use crate::Error;

const PLAIN: u8 = 0;
const DIFFERENCES: u8 = 1;

/// Bytes before the first plane: the transform and the number of planes.
pub(crate) const PREFIX: usize = 2;

/// Appends `values` as they are.
pub(crate) fn encode(values: &[u64], out: &mut Vec<u8>) {
    encode_planes(PLAIN, values, out);
}

/// Appends `values` as differences from their predecessors, if those take fewer bits.
pub(crate) fn encode_shortest(values: &[u64], out: &mut Vec<u8>) {
    let previous = std::iter::once(&0).chain(values);
    let differences: Vec<u64> =
        values.iter().zip(previous).map(|(&value, &before)| difference(value, before)).collect();
    let bits = |column: &[u64]| column.iter().map(|value| u64::from(64 - value.leading_zeros())).sum::<u64>();
    // Differences hide repeats from zstd, so a narrow win is a loss.
    if bits(&differences) * 3 < bits(values) * 2 {
        encode_planes(DIFFERENCES, &differences, out);
    } else {
        encode_planes(PLAIN, values, out);
    }
}

fn encode_planes(transform: u8, values: &[u64], out: &mut Vec<u8>) {
    let used = values.iter().fold(0, |bits, value| bits | value);
    let planes = (64 - used.leading_zeros()).div_ceil(8);
    out.extend([transform, planes as u8]);
    for shift in (0..planes).map(|plane| plane * 8) {
        out.extend(values.iter().map(|value| (value >> shift) as u8));
    }
}

/// Decodes a column of `count` values.
pub(crate) fn decode(bytes: &[u8], count: usize) -> Result<Vec<u64>, Error> {
    let (transform, planes) = match bytes {
        [transform @ (PLAIN | DIFFERENCES), width @ 0..=8, planes @ ..] if planes.len() == count * *width as usize => {
            (*transform, planes)
        }
        _ => return Err(Error::damaged(format_args!("a column of {} bytes cannot hold {count} values", bytes.len()))),
    };
    let planes: Vec<&[u8]> = planes.chunks_exact(count.max(1)).collect();
    let mut values: Vec<u64> = match planes[..] {
        [] => vec![0; count],
        [low] => low.iter().map(|&low| low.into()).collect(),
        [low, high, ..] => low.iter().zip(high).map(|(&low, &high)| u16::from_le_bytes([low, high]).into()).collect(),
    };
    for (index, plane) in planes.iter().enumerate().skip(2) {
        for (value, &byte) in values.iter_mut().zip(*plane) {
            *value |= u64::from(byte) << (index * 8);
        }
    }
    if transform == DIFFERENCES {
        let mut before = 0;
        for value in &mut values {
            before = add_difference(before, *value);
            *value = before;
        }
    }
    Ok(values)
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

pub(crate) fn to_option(stored: u64) -> Option<u32> {
    stored.checked_sub(1).map(|value| value as u32)
}

/// The named columns of one chunk. A column that is all zero is left out, and one that is absent reads as zeros.
#[derive(Default)]
pub(crate) struct Columns(pub BTreeMap<String, Vec<u64>>);

impl Columns {
    pub fn put<T>(&mut self, name: &str, rows: &[T], value: impl FnMut(&T) -> u64) {
        let values: Vec<u64> = rows.iter().map(value).collect();
        if values.iter().any(|&value| value != 0) {
            self.0.insert(name.to_owned(), values);
        }
    }

    pub fn get<T>(&self, name: &str, rows: &mut [T], mut set: impl FnMut(&mut T, u64)) {
        match self.0.get(name) {
            Some(values) => rows.iter_mut().zip(values).for_each(|(row, &value)| set(row, value)),
            None => rows.iter_mut().for_each(|row| set(row, 0)),
        }
    }
}
