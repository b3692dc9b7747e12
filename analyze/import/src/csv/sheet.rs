//! A CSV file as a stream of checked rows, with messages that name the line and the column.

use std::borrow::Cow;
use std::path::Path;

use super::header::{self, Field};
use super::number::Numbers;
use super::rows::Rows;
use crate::agents::AgentNumber;
use crate::error::excerpt;
use crate::readings::Value;
use crate::source::Source;
use crate::{Error, limits};

/// The index of a column that a file may lack.
pub type Column = Option<usize>;

pub struct Sheet<'a> {
    pub path: &'a Path,
    /// The header's names as written, and as [`header::plain`] leaves them.
    pub names: Vec<String>,
    pub plain_names: Vec<String>,
    pub row: Rows,
    pub numbers: Numbers,
    header: Vec<Vec<u8>>,
    lines_before: u64,
    rows_left: u64,
}

impl<'a> Sheet<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        let source = Source::open(path)?;
        let found = header::find_header(&source.start).ok_or_else(|| Error::at(path, 1, "expected a CSV header"))?;
        let (lines_before, numbers) = (found.lines_before, Numbers::new(found.delimiter));
        let row = Rows::new(source.bytes_from(found.offset), found.delimiter, lines_before + 1);
        let (names, plain_names, header) = Default::default();
        let rows_left = limits::ROWS_ALLOWANCE + path.metadata().map_err(|error| Error::new(path, error))?.len() / 2;
        let mut sheet = Self { path, names, plain_names, row, numbers, header, lines_before, rows_left };
        sheet.read()?;
        sheet.check_limit(sheet.row.len(), limits::COUNTERS, "columns")?;
        sheet.header = sheet.row.iter().map(<[u8]>::to_vec).collect();
        let name = |name: &Vec<u8>| String::from_utf8_lossy(name).trim().trim_matches('"').to_owned();
        sheet.names = sheet.header.iter().map(name).collect();
        while sheet.names.pop_if(|name| name.is_empty()).is_some() {}
        sheet.plain_names = sheet.names.iter().map(|name| header::plain(name.as_bytes())).collect();
        // A long table's rows are single values, which take next to no memory.
        if sheet.column(header::COUNTER_NAME).is_some() {
            sheet.rows_left = u64::MAX;
        }
        Ok(sheet)
    }

    fn read(&mut self) -> Result<bool, Error> {
        self.row.advance().map_err(|error| self.error(error))
    }

    /// Moves to the next row that has data. The header comes again where files were joined with `cat`.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        while self.read()? {
            if self.row.iter().all(is_blank) || self.row.iter().eq(&self.header) {
                continue;
            }
            let (expected, found) = (self.names.len(), self.row.len());
            if found < expected || (expected..found).any(|column| !is_blank(&self.row[column])) {
                let cause =
                    if found < expected { "the file may be cut short" } else { "a name may have lost its quotes" };
                return Err(self.error(format!("expected {expected} fields as in the header, found {found}; {cause}")));
            }
            let too_many = "expected at most one row for every two packed bytes, which is the limit; if the file is sound, unpack it";
            self.rows_left = self.rows_left.checked_sub(1).ok_or_else(|| self.error(too_many))?;
            return Ok(true);
        }
        Ok(false)
    }

    pub fn line(&self) -> u64 {
        self.row.line
    }

    pub fn error(&self, cause: impl ToString) -> Error {
        Error::at(self.path, self.line(), cause)
    }

    pub fn check_limit(&self, count: usize, limit: usize, things: &str) -> Result<(), Error> {
        if count > limit {
            Err(self.error(format!("expected at most {limit} {things}, which is the limit")))
        } else {
            Ok(())
        }
    }

    /// Says what a cell should have held.
    pub fn unexpected(&self, column: usize, expected: &str) -> Error {
        let cell = self.row[column].trim_ascii();
        let is_formatted = cell.first().is_some_and(u8::is_ascii_digit)
            && cell.iter().any(|byte| b",. '".contains(byte) || !byte.is_ascii())
            && !cell.iter().any(u8::is_ascii_alphabetic);
        let advice = "; if a spreadsheet formatted it, save it without digit grouping, or use the tool's own file";
        let (name, found) = (excerpt(self.names[column].as_bytes()), excerpt(cell));
        self.error(format!(
            "expected {expected} in column {name}, found {found}{}",
            if is_formatted { advice } else { "" }
        ))
    }

    pub fn column(&self, field: Field) -> Column {
        field.split(' ').find_map(|spelling| self.plain_names.iter().position(|name| name == spelling))
    }

    /// A column that the table cannot do without. `shown` is its usual spelling.
    pub fn required(&self, field: Field, shown: &str) -> Result<usize, Error> {
        self.column(field)
            .ok_or_else(|| Error::at(self.path, self.lines_before + 1, format!("expected a column `{shown}`")))
    }

    pub fn bytes(&self, column: Column) -> &[u8] {
        column.map_or(&[], |column| self.row[column].trim_ascii())
    }

    pub fn text(&self, column: Column) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(column))
    }

    /// Text that no row of the tool's lacks, though a row of totals that was added later does.
    pub fn name(&self, column: usize) -> Result<Cow<'_, str>, Error> {
        Some(self.text(Some(column))).filter(|name| !name.is_empty()).ok_or_else(|| self.unexpected(column, "a name"))
    }

    #[inline]
    pub fn value(&mut self, column: usize) -> Result<Value, Error> {
        self.numbers.value(&self.row[column]).ok_or_else(|| self.unexpected(column, "a number"))
    }

    pub fn whole<T: TryFrom<u64>>(&mut self, column: Column) -> Result<Option<T>, Error> {
        let Some(column) = column else { return Ok(None) };
        let whole = match self.numbers.value(&self.row[column]) {
            Some(Value::Whole(whole)) => T::try_from(whole).ok(),
            Some(Value::Real(real)) if real.is_nan() => return Ok(None),
            _ => None,
        };
        whole
            .map(Some)
            .ok_or_else(|| self.unexpected(column, &format!("a whole number of {} bits", 8 * size_of::<T>())))
    }

    /// `4`, `Agent 4` or `GPU 0`.
    pub fn agent(&mut self, column: Column) -> Result<Option<AgentNumber>, Error> {
        let text = self.text(column).to_ascii_lowercase();
        let kinds: [(_, fn(_) -> _); 3] =
            [("agent", AgentNumber::Any), ("gpu", AgentNumber::Gpu), ("cpu", AgentNumber::Cpu)];
        match kinds.iter().find_map(|(word, kind)| Some(kind(text.strip_prefix(word)?.trim().parse().ok()?))) {
            Some(number) => Ok(Some(number)),
            None => Ok(self.whole(column)?.map(AgentNumber::Any)),
        }
    }
}
