//! Numbers as the tools, pandas and spreadsheets write them.

use crate::readings::Value;

/// Up to 19 digits, which always fit, with any number of zeros after a point. Nearly every cell is of this form.
#[inline]
pub fn plain_whole(text: &[u8]) -> Option<u64> {
    let mut whole = 0u64;
    for (at, &byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 if at < 19 => whole = whole.wrapping_mul(10).wrapping_add(digit.into()),
            _ if byte == b'.' && at > 0 && text[at + 1..].iter().all(|&byte| byte == b'0') => break,
            _ => return None,
        }
    }
    (!text.is_empty()).then_some(whole)
}

/// The number in the first `len` bytes of `word`, if those are one to eight digits. All are worked on at once.
#[inline]
fn short_whole(word: [u8; 8], len: usize) -> Option<u64> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let unused_bits = 8 * (8 - (1..=8).contains(&len).then_some(len)?);
    let digits = (u64::from_le_bytes(word) ^ (u64::from(b'0') * EACH_BYTE)) << unused_bits;
    let are_digits = (digits | digits.wrapping_add((0x80 - 10) * EACH_BYTE)) & (0x80 * EACH_BYTE) == 0;
    // Neighbours join into numbers of two digits, then of four and of eight.
    let twos = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    are_digits.then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// Whether a trimmed cell says that there is no value.
pub fn is_missing(text: &[u8]) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// What to say of a file in which [`Numbers::saw_rounding`].
pub const ROUNDED: &str =
    "large values are rounded to a few digits, as in 1.23457E+11, which a spreadsheet does on saving";

/// Reads the cells of one file, and remembers what they show of its history.
#[derive(Default)]
pub struct Numbers {
    /// Only a file whose commas are free can have them as decimal marks.
    allows_decimal_comma: bool,
    decimal_mark: Option<u8>,
    /// Whether a value was cut to a few digits, as in `1.23457E+11`. The tools write a small `e`.
    pub saw_rounding: bool,
}

impl Numbers {
    pub fn new(delimiter: u8) -> Self {
        Self { allows_decimal_comma: delimiter == b';', ..Self::default() }
    }

    /// A trimmed cell with a point as its decimal mark. A file that has both marks uses one to group digits.
    pub fn with_point(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        // Digits are never grouped before an exponent, and a spreadsheet leaves such a cell alone if it is foreign.
        let has_exponent = self.allows_decimal_comma && text.iter().any(|byte| b"eE".contains(byte));
        if let Some(&mark) = text.iter().find(|byte| b".,".contains(byte)).filter(|_| !has_exponent) {
            // Where commas may be decimal marks, `2.048` is two numbers, until another cell has shown which.
            let is_ambiguous = matches!(text, [b'1'..=b'9', .., b'.', _, _, _] if text.len() <= 7);
            let fits = match self.allows_decimal_comma {
                true => !is_ambiguous || self.decimal_mark.is_some(),
                false => mark == b'.',
            };
            (fits && *self.decimal_mark.get_or_insert(mark) == mark).then_some(())?;
        }
        Some(text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect())
    }

    /// A quick way to [`value`](Self::value) for most cells of up to eight bytes, given their length and first bytes.
    #[inline]
    pub fn short_value(&self, (len, word): (usize, [u8; 8])) -> Option<u64> {
        // pandas writes whole numbers as `7.0`.
        let ending = u64::from_le_bytes(word).wrapping_shr((len as u32).wrapping_sub(2).wrapping_mul(8)) as u16;
        let has_point = ending == u16::from_le_bytes(*b".0") && (3..=8).contains(&len) && !self.allows_decimal_comma;
        short_whole(word, if has_point { len - 2 } else { len })
    }

    /// `None` if the cell holds neither a number nor a sign of absence.
    #[inline]
    pub fn value(&mut self, text: &[u8]) -> Option<Value> {
        let whole = plain_whole(text).filter(|_| !(self.allows_decimal_comma && text.contains(&b'.')));
        whole.map(Value::Whole).or_else(|| self.unusual_value(text.trim_ascii()))
    }

    fn unusual_value(&mut self, text: &[u8]) -> Option<Value> {
        if is_missing(text) {
            return Some(Value::MISSING);
        }
        let real: f64 = match self.allows_decimal_comma {
            true => fast_float2::parse(self.with_point(text)?).ok()?,
            false => fast_float2::parse(text).ok()?,
        };
        self.saw_rounding |= text.contains(&b'E') && real >= 10f64.powi(significant_digits(text) as i32);
        Some(plain_whole(text).map_or_else(|| Value::from_real(real), Value::Whole))
    }
}

/// The number of digits before any exponent.
pub fn significant_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| !b"eE".contains(byte)).filter(|byte| byte.is_ascii_digit()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_cell_is_read_as_any_other_or_not_at_all() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let text: [u8; 10] = std::array::from_fn(|_| random.choice(*b"000001234567899..,-/: e\"\xb0").unwrap());
            let (len, mut numbers) = (random.usize(..=10), Numbers::new(random.choice(*b",;").unwrap()));
            let short = numbers.short_value((len, *text.first_chunk().unwrap()));
            assert!(
                short.is_none_or(|whole| numbers.value(&text[..len]) == Some(Value::Whole(whole))),
                "{text:?} {len}"
            );
            assert!(short.is_some() || !(1..=8).contains(&len) || !text[..len].iter().all(u8::is_ascii_digit));
            read += usize::from(short.is_some());
        }
        assert!(read > 10_000);
        assert_eq!(Numbers::new(b',').short_value((6, *b"1024.0,7")), Some(1024));
    }
}
