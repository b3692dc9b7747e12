//! One dispatch's counter values while files are being read. A file can have thousands per dispatch, most of them
//! small whole numbers in the same order as the dispatch before, so they are packed to about two bytes each.

/// The low bits of each packed word say what the rest is.
const WHOLE: u64 = 0;
const REAL: u64 = 1;
const JUMP: u64 = 2;
const NEXT_PASS: u64 = 3;
const TAG_BITS: u32 = 2;

/// Whole numbers up to here fit beside a tag.
const LARGEST_WHOLE: u64 = u64::MAX >> TAG_BITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Whole(u64),
    /// NaN stands for an empty cell.
    Real(f64),
}

impl Value {
    pub const MISSING: Self = Self::Real(f64::NAN);

    pub fn from_real(real: f64) -> Self {
        match real as u64 {
            whole if whole as f64 == real && whole <= LARGEST_WHOLE => Self::Whole(whole),
            _ if real.is_finite() => Self::Real(real),
            _ => Self::MISSING,
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(a), Self::Whole(b)) if a.checked_add(b).is_some() => Self::Whole(a + b),
            _ => Self::Real(self.real() + other.real()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// The index of the counter's name in its recording.
    pub column: usize,
    pub value: Value,
    /// A column that repeats within a pass has a value per hardware instance; in a later pass, a new measurement.
    pub pass: u32,
    /// How long the kernel ran in that pass, if that differs from pass to pass.
    pub duration_ns: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Readings {
    bytes: Vec<u8>,
    next_column: u32,
    count: u32,
    /// A hash of all that breaks the order of columns.
    jumps: u64,
}

impl Readings {
    #[inline]
    pub fn push(&mut self, column: usize, value: Value) {
        if column != self.next_column as usize {
            self.break_order((column as u64) << TAG_BITS | JUMP);
        }
        match value {
            Value::Whole(whole @ ..=LARGEST_WHOLE) => self.word(whole << TAG_BITS | WHOLE),
            _ => {
                self.word(REAL);
                self.bytes.extend(value.real().to_le_bytes());
            }
        }
        self.next_column = column as u32 + 1;
        self.count = self.count.saturating_add(1);
    }

    /// Starts the values of another execution of the kernel.
    pub fn begin_pass(&mut self, duration_ns: Option<f64>) {
        self.break_order(NEXT_PASS);
        self.bytes.extend(duration_ns.unwrap_or(f64::NAN).to_le_bytes());
    }

    fn break_order(&mut self, word: u64) {
        let state = [self.jumps, self.next_column.into(), word].map(u64::to_le_bytes);
        self.jumps = xxhash_rust::xxh3::xxh3_64(state.as_flattened());
        self.word(word);
    }

    #[inline]
    fn word(&mut self, mut word: u64) {
        while word >= 0x80 {
            self.bytes.push(word as u8 | 0x80);
            word >>= 7;
        }
        self.bytes.push(word as u8);
    }

    /// Leaves this empty but with its room, and returns a copy without spare room.
    pub fn take_exact(&mut self) -> Self {
        let exact = self.clone();
        self.bytes.clear();
        (self.next_column, self.count, self.jumps) = (0, 0, 0);
        exact
    }

    pub fn len(&self) -> u32 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The same for dispatches that have the same columns in the same order.
    pub fn pattern(&self) -> (u64, u32) {
        (self.jumps, self.next_column)
    }

    /// The values of each pass, with its duration. Of passes with the same columns, only the last is kept.
    pub fn split_passes(&self) -> Vec<(Option<f64>, Self)> {
        let (mut passes, mut current) = (Vec::<(Option<f64>, Self)>::new(), None);
        for reading in self.iter() {
            if current.replace(reading.pass) != Some(reading.pass) {
                passes.push((reading.duration_ns, Self::default()));
            }
            if let Some((_, readings)) = passes.last_mut() {
                readings.push(reading.column, reading.value);
            }
        }
        let mut seen = foldhash::HashSet::default();
        passes.reverse();
        passes.retain(|(_, readings)| seen.insert(readings.pattern()));
        passes.reverse();
        passes
    }

    pub fn iter(&self) -> impl Iterator<Item = Reading> {
        let (mut bytes, mut column, mut pass, mut duration_ns) = (self.bytes.as_slice(), 0, 0, None);
        std::iter::from_fn(move || {
            loop {
                let word = take_word(&mut bytes)?;
                let value = match word & ((1 << TAG_BITS) - 1) {
                    WHOLE => Value::Whole(word >> TAG_BITS),
                    REAL => Value::Real(take_real(&mut bytes)?),
                    JUMP => {
                        column = (word >> TAG_BITS) as usize;
                        continue;
                    }
                    _ => {
                        pass += 1;
                        duration_ns = Some(take_real(&mut bytes)?).filter(|ns| !ns.is_nan());
                        continue;
                    }
                };
                column += 1;
                return Some(Reading { column: column - 1, value, pass, duration_ns });
            }
        })
    }
}

fn take_real(bytes: &mut &[u8]) -> Option<f64> {
    let (real, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(f64::from_le_bytes(*real))
}

#[inline]
fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    let (mut word, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        word |= u64::from(byte & 0x7f).wrapping_shl(shift);
        if byte < 0x80 {
            return Some(word);
        }
        shift = shift.wrapping_add(7);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_with_their_columns_and_passes() {
        let given = [(0, Value::Whole(0)), (1, Value::Whole(LARGEST_WHOLE)), (700, Value::Real(-0.5))];
        let mut readings = Readings::default();
        given.iter().for_each(|&(column, value)| readings.push(column, value));
        let pattern = readings.pattern();
        readings.begin_pass(Some(7.5));
        readings.push(700, Value::Whole(128));

        let found: Vec<_> = readings.iter().map(|reading| (reading.column, reading.value)).collect();
        assert_eq!(found, [&given[..], &[(700, Value::Whole(128))]].concat());
        assert_eq!(readings.iter().map(|reading| reading.pass).collect::<Vec<_>>(), [0, 0, 0, 1]);
        assert_ne!(readings.pattern(), pattern);
        let passes: Vec<_> = readings.split_passes().into_iter().map(|(ns, readings)| (ns, readings.len())).collect();
        assert_eq!(passes, [(None, 3), (Some(7.5), 1)]);
    }
}
