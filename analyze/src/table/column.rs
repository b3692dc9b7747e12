//! Finished columns, before they go to polars or to the terminal.

use std::hash::Hash;

use foldhash::HashMap;

/// Some or all rows of a table.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// The columns, all of one length.
    pub columns: Vec<Column>,
}

/// One column of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Column {
    /// Its name in files and queries.
    pub name: String,
    /// The unit of its numbers; empty if they have none or it is unknown.
    pub unit: String,
    /// What it is to a reader with little room.
    pub role: Role,
    /// The values.
    pub data: Data,
}

/// What a [`Column`] is to a reader with little room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It says which row this is.
    Key,
    /// It is what the reader came for.
    Value,
    /// It can be left to files.
    Detail,
}

/// The values of a [`Column`], with `None` for null.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// Whole numbers. They are signed because Spark has no other kind.
    Integers(Vec<Option<i64>>),
    /// Finite numbers.
    Reals(Vec<Option<f64>>),
    /// Text, with each distinct value stored once.
    Texts {
        /// The distinct values.
        words: Vec<String>,
        /// Each row's position in `words`.
        rows: Vec<Option<u32>>,
    },
}

impl Table {
    pub(crate) fn new(columns: Vec<Column>) -> Self {
        Self { columns }
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    pub(crate) fn retain_rows(&mut self, keep: &[bool]) {
        fn retain<T>(rows: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            rows.retain(|_| keep.next() == Some(&true));
        }
        for column in &mut self.columns {
            match &mut column.data {
                Data::Integers(rows) => retain(rows, keep),
                Data::Reals(rows) => retain(rows, keep),
                Data::Texts { rows, .. } => retain(rows, keep),
            }
        }
    }

    /// The column of that name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl Column {
    /// A row's number, unless it is null or text.
    pub fn number(&self, row: usize) -> Option<f64> {
        match &self.data {
            Data::Integers(rows) => rows[row].map(|value| value as f64),
            Data::Reals(rows) => rows[row],
            Data::Texts { .. } => None,
        }
    }

    /// A row's text, unless it is null or a number.
    pub fn text(&self, row: usize) -> Option<&str> {
        match &self.data {
            Data::Texts { words, rows } => rows[row].map(|word| words[word as usize].as_str()),
            _ => None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.data {
            Data::Integers(rows) => rows.len(),
            Data::Reals(rows) => rows.len(),
            Data::Texts { rows, .. } => rows.len(),
        }
    }

    pub(crate) fn new(name: &str, data: Data) -> Self {
        Self { name: name.to_owned(), unit: String::new(), role: Role::Detail, data }
    }

    pub(crate) fn integers<R, N: TryInto<i64>>(name: &str, rows: &[R], value: impl Fn(&R) -> Option<N>) -> Self {
        Self::new(name, Data::Integers(rows.iter().map(|row| value(row)?.try_into().ok()).collect()))
    }

    pub(crate) fn reals<R>(name: &str, rows: &[R], value: impl Fn(&R) -> Option<f64>) -> Self {
        Self::new(name, Data::Reals(rows.iter().map(|row| value(row).filter(|value| value.is_finite())).collect()))
    }

    /// Text that is spelled out once for each distinct `key`. Empty text is null, as it must be in CSV.
    pub(crate) fn texts<'a, R, K: Copy + Eq + Hash, S: Into<String>>(
        name: &str,
        rows: &'a [R],
        key: impl Fn(&'a R) -> Option<K>,
        spell: impl Fn(K) -> S,
    ) -> Self {
        let (mut words, mut known) = (Vec::new(), HashMap::default());
        let mut position = |key: K| {
            *known.entry(key).or_insert_with(|| {
                let word = Some(spell(key).into()).filter(|word| !word.is_empty())?;
                words.push(word);
                Some(words.len() as u32 - 1)
            })
        };
        let rows = rows.iter().map(|row| position(key(row)?)).collect();
        Self::new(name, Data::Texts { words, rows })
    }

    pub(crate) fn words<'a, R>(name: &str, rows: &'a [R], word: impl Fn(&'a R) -> Option<&'a str>) -> Self {
        Self::texts(name, rows, word, |word| word)
    }

    pub(crate) fn key(self) -> Self {
        self.key_if(true)
    }

    pub(crate) fn key_if(self, tells_rows_apart: bool) -> Self {
        Self { role: if tells_rows_apart { Role::Key } else { Role::Detail }, ..self }
    }

    pub(crate) fn value(self) -> Self {
        self.value_if(true)
    }

    pub(crate) fn value_if(self, worth_showing: bool) -> Self {
        Self { role: if worth_showing { Role::Value } else { Role::Detail }, ..self }
    }

    pub(crate) fn unit(self, unit: &str) -> Self {
        Self { unit: unit.to_owned(), ..self }
    }
}
