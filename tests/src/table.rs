//! A table as `ranalyze` and `rcap` write it in CSV.

use std::fmt;

pub struct Table {
    header: Vec<String>,
    records: Vec<csv::StringRecord>,
}

/// A row, whose cells are asked for by column name. Each getter panics if the column is absent.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    header: &'a [String],
    record: &'a csv::StringRecord,
}

impl Table {
    #[track_caller]
    pub fn parse(text: &str) -> Table {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers().expect("a CSV header").iter().map(str::to_owned).collect();
        Table { header, records: reader.records().collect::<Result<_, _>>().expect("well-formed CSV") }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.header.iter().map(String::as_str)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records.iter().map(|record| Row { header: &self.header, record })
    }

    /// The rows of kernels whose names contain `name`.
    pub fn kernel(&self, name: &str) -> Vec<Row<'_>> {
        self.rows().filter(|row| row.text("kernel").contains(name)).collect()
    }
}

impl<'a> Row<'a> {
    pub fn get(&self, column: &str) -> Option<&'a str> {
        self.header.iter().position(|name| name == column).map(|index| &self.record[index])
    }

    #[track_caller]
    pub fn text(&self, column: &str) -> &'a str {
        let Some(text) = self.get(column) else { panic!("no column {column} in {self:?}") };
        text
    }

    #[track_caller]
    pub fn is_null(&self, column: &str) -> bool {
        self.text(column).is_empty()
    }

    #[track_caller]
    pub fn float(&self, column: &str) -> f64 {
        let Ok(number) = self.text(column).parse() else { panic!("{column} is not a number in {self:?}") };
        number
    }

    /// A whole number, which may be written as `7` or `7.0`.
    #[track_caller]
    pub fn int(&self, column: &str) -> u64 {
        let text = self.text(column);
        let Ok(number) = text.strip_suffix(".0").unwrap_or(text).parse() else {
            panic!("{column} is not a whole number in {self:?}")
        };
        number
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.header.iter().zip(self.record)).finish()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} rows:", self.len())?;
        self.rows().take(20).try_for_each(|row| writeln!(f, "{row:?}"))
    }
}
