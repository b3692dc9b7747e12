//! One dispatch's counter values while files are being read. A file can have thousands per dispatch, most of them
//! small whole numbers in the same order as the dispatch before, so they are packed to about two bytes each.

/// A packed word has one to eight bytes. Its lowest bits say how many more than one, and the next what the rest is.
const LENGTH_BITS: u32 = 3;
const TAG_BITS: u32 = 2;
const WHOLE: u64 = 0;
/// Eight bytes follow: a float or, if the rest of the word is 1, a whole number.
const LONG: u64 = 1;
const JUMP: u64 = 2;
const NEXT_PASS: u64 = 3;

/// Whole numbers up to here fit in a word.
const LARGEST_SHORT: u64 = u64::MAX >> (LENGTH_BITS + TAG_BITS);

/// A float above this is not taken for a whole number.
const LARGEST_WHOLE: u64 = 1 << 62;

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
    has_several_passes: bool,
}

impl Readings {
    #[inline]
    pub fn push(&mut self, column: usize, value: Value) {
        if column != self.next_column as usize {
            self.break_order((column as u64) << TAG_BITS | JUMP);
        }
        match value {
            Value::Whole(whole @ ..=LARGEST_SHORT) => self.word(whole << TAG_BITS | WHOLE),
            Value::Whole(whole) => self.long(1 << TAG_BITS | LONG, whole),
            Value::Real(real) => self.long(LONG, real.to_bits()),
        }
        self.next_column = column as u32 + 1;
        self.count = self.count.saturating_add(1);
    }

    /// As [`push`](Self::push) for up to `most` numbers below 2⁵⁹, in the columns from `column` on, and several times
    /// as fast. Returns how many there were.
    #[inline]
    pub fn push_wholes(&mut self, column: usize, most: usize, mut wholes: impl Iterator<Item = u64>) -> usize {
        const PIECE: usize = 64;
        let Some(first) = wholes.next() else { return 0 };
        self.push(column, Value::Whole(first));
        let (mut piece, mut count) = ([0; PIECE * 8], 1);
        while count < most {
            let (mut len, before) = (0, count);
            for whole in wholes.by_ref().take(PIECE) {
                let (bytes, used) = pack(whole << TAG_BITS | WHOLE);
                piece[len..len + 8].copy_from_slice(&bytes);
                (len, count) = (len + used, count + 1);
            }
            self.bytes.extend_from_slice(&piece[..len]);
            if count < before + PIECE {
                break;
            }
        }
        self.next_column = (column + count) as u32;
        self.count = self.count.saturating_add(count as u32 - 1);
        count
    }

    /// Starts the values of another execution of the kernel.
    pub fn begin_pass(&mut self, duration_ns: Option<f64>) {
        self.has_several_passes |= self.count > 0;
        self.break_order(NEXT_PASS);
        self.bytes.extend(duration_ns.unwrap_or(f64::NAN).to_le_bytes());
    }

    fn break_order(&mut self, word: u64) {
        let state = [self.jumps, self.next_column.into(), word].map(u64::to_le_bytes);
        self.jumps = xxhash_rust::xxh3::xxh3_64(state.as_flattened());
        self.word(word);
    }

    #[inline]
    fn word(&mut self, word: u64) {
        let ((bytes, used), len) = (pack(word), self.bytes.len());
        self.bytes.extend_from_slice(&bytes);
        self.bytes.truncate(len + used);
    }

    fn long(&mut self, word: u64, bits: u64) {
        self.word(word);
        self.bytes.extend(bits.to_le_bytes());
    }

    /// Leaves this empty but with its room, and returns a copy without spare room.
    pub fn take_exact(&mut self) -> Self {
        let exact = self.clone();
        self.bytes.clear();
        (self.next_column, self.count, self.jumps, self.has_several_passes) = (0, 0, 0, false);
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

    /// Whether [`split_passes`](Self::split_passes) may give more than one.
    pub fn has_several_passes(&self) -> bool {
        self.has_several_passes
    }

    /// Puts each value at its column, unless one is no whole number.
    pub fn put_wholes(&self, columns: &mut [u64]) -> Option<()> {
        let (mut bytes, mut column) = (self.bytes.as_slice(), 0);
        while let Some(word) = take_word(&mut bytes) {
            match word & ((1 << TAG_BITS) - 1) {
                WHOLE => (columns[column], column) = (word >> TAG_BITS, column + 1),
                LONG => return None,
                JUMP => column = (word >> TAG_BITS) as usize,
                _ => _ = take_long(&mut bytes)?,
            }
        }
        Some(())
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
                    LONG if word == LONG => Value::Real(f64::from_bits(take_long(&mut bytes)?)),
                    LONG => Value::Whole(take_long(&mut bytes)?),
                    JUMP => {
                        column = (word >> TAG_BITS) as usize;
                        continue;
                    }
                    _ => {
                        pass += 1;
                        duration_ns = Some(f64::from_bits(take_long(&mut bytes)?)).filter(|ns| !ns.is_nan());
                        continue;
                    }
                };
                column += 1;
                return Some(Reading { column: column - 1, value, pass, duration_ns });
            }
        })
    }
}

/// A word's bytes, and how many of them it needs. No branch depends on that, since neighbours differ in it.
#[inline]
fn pack(word: u64) -> ([u8; 8], usize) {
    let more = (word << LENGTH_BITS | 1).ilog2() / 8;
    ((word << LENGTH_BITS | u64::from(more)).to_le_bytes(), more as usize + 1)
}

fn take_long(bytes: &mut &[u8]) -> Option<u64> {
    let (long, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_le_bytes(*long))
}

#[inline]
fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    let more = usize::from(*bytes.first()?) & ((1 << LENGTH_BITS) - 1);
    let ahead = match bytes.first_chunk() {
        Some(ahead) => u64::from_le_bytes(*ahead),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    *bytes = bytes.get(more + 1..)?;
    Some((ahead & (u64::MAX >> (56 - 8 * more))) >> LENGTH_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back_however_they_were_pushed() {
        let wholes: Vec<u64> = (5..64).flat_map(|bits| [u64::MAX >> bits, 1 << (63 - bits), 0]).collect();
        let (mut singly, mut together) = (Readings::default(), Readings::default());
        (3..).zip(&wholes).for_each(|(column, &whole)| singly.push(column, Value::Whole(whole)));
        assert_eq!(together.push_wholes(3, 999, wholes.iter().copied()), wholes.len());
        assert!(
            together.iter().eq(singly.iter())
                && (together.pattern(), together.len()) == (singly.pattern(), singly.len())
        );
        let mut columns = vec![0; 3 + wholes.len()];
        assert!(together.put_wholes(&mut columns).is_some() && columns[3..] == wholes);
        together.push(0, Value::Whole(u64::MAX));
        assert_eq!(together.iter().last().unwrap().value, Value::Whole(u64::MAX));
    }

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
