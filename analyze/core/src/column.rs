//! Finished tables, in the form that goes to polars, to files and to the terminal.

use std::hash::Hash;

use foldhash::HashMap;

use crate::error::Error;

/// Takes the pieces of a table. The first piece always comes, even if it has no rows.
pub type Sink<'a> = &'a mut dyn FnMut(Table) -> Result<(), Error>;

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
    /// Decides which columns a narrow terminal drops first.
    pub role: Role,
    /// The values.
    pub data: ColumnData,
}

/// How important a [`Column`] is to the terminal, which cannot show them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It identifies the row.
    Key,
    /// It is a result that was asked for.
    Value,
    /// Only files show it.
    Detail,
}

/// The values of a [`Column`], with `None` for null.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnData {
    /// Whole numbers. They are signed because Spark has no other kind.
    Integer(Vec<Option<i64>>),
    /// Finite numbers.
    Float(Vec<Option<f64>>),
    /// Text, with each distinct value stored once.
    String {
        /// The distinct values.
        words: Vec<String>,
        /// Each row's position in `words`.
        rows: Vec<Option<u32>>,
    },
}

impl Table {
    /// A table of these columns, which must be of one length.
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns }
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// Keeps the rows for which `keep` is true.
    pub fn retain_rows(&mut self, keep: &[bool]) {
        fn retain<T>(rows: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            rows.retain(|_| keep.next() == Some(&true));
        }
        for column in &mut self.columns {
            match &mut column.data {
                ColumnData::Integer(rows) => retain(rows, keep),
                ColumnData::Float(rows) => retain(rows, keep),
                ColumnData::String { rows, .. } => retain(rows, keep),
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
            ColumnData::Integer(rows) => rows[row].map(|value| value as f64),
            ColumnData::Float(rows) => rows[row],
            ColumnData::String { .. } => None,
        }
    }

    /// A row's text, unless it is null or a number.
    pub fn text(&self, row: usize) -> Option<&str> {
        match &self.data {
            ColumnData::String { words, rows } => rows[row].map(|word| words[word as usize].as_str()),
            _ => None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.data {
            ColumnData::Integer(rows) => rows.len(),
            ColumnData::Float(rows) => rows.len(),
            ColumnData::String { rows, .. } => rows.len(),
        }
    }

    /// A column with no unit, in the role of a [`Role::Detail`].
    pub fn new(name: &str, data: ColumnData) -> Self {
        Self { name: name.to_owned(), unit: String::new(), role: Role::Detail, data }
    }

    pub(crate) fn integers<R, N: TryInto<i64>>(name: &str, rows: &[R], value: impl Fn(&R) -> Option<N>) -> Self {
        Self::new(name, ColumnData::Integer(rows.iter().map(|row| value(row)?.try_into().ok()).collect()))
    }

    /// A number for each row. What is not finite is null.
    pub fn floats<R>(name: &str, rows: &[R], value: impl Fn(&R) -> Option<f64>) -> Self {
        Self::new(
            name,
            ColumnData::Float(rows.iter().map(|row| value(row).filter(|value| value.is_finite())).collect()),
        )
    }

    /// Text that is spelled out once for each distinct `key`. Empty text is null, as it must be in CSV.
    pub(crate) fn interned<'a, R, K: Copy + Eq + Hash, S: Into<String>>(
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
        Self::new(name, ColumnData::String { words, rows })
    }

    /// A text for each row.
    pub fn strings<'a, R>(name: &str, rows: &'a [R], word: impl Fn(&'a R) -> Option<&'a str>) -> Self {
        Self::interned(name, rows, word, |word| word)
    }

    pub(crate) fn key(self) -> Self {
        self.key_if(true)
    }

    pub(crate) fn key_if(self, tells_rows_apart: bool) -> Self {
        Self { role: if tells_rows_apart { Role::Key } else { Role::Detail }, ..self }
    }

    /// The same column in the role of a [`Role::Value`].
    pub fn value(self) -> Self {
        self.value_if(true)
    }

    pub(crate) fn value_if(self, worth_showing: bool) -> Self {
        Self { role: if worth_showing { Role::Value } else { Role::Detail }, ..self }
    }

    pub(crate) fn unit(self, unit: &str) -> Self {
        Self { unit: unit.to_owned(), ..self }
    }
}
