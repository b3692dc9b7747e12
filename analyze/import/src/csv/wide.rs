//! The counters of a table that has a column for each.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::header::{describes_dispatch, plain};
use super::sheet::Sheet;
use crate::Error;
use crate::error::excerpt;
use crate::readings::{Readings, Value};
use crate::recording::{Names, Recording};

pub struct CounterColumns {
    /// The index in the file of each of `names`.
    indices: Vec<usize>,
    pub names: Names,
    scratch: Readings,
    warnings: Vec<String>,
}

impl CounterColumns {
    /// Takes the header and the first row, which shows columns of text that somebody added.
    pub fn new(sheet: &mut Sheet, wanted: impl Fn(&str) -> bool) -> Self {
        let all = LazyCell::new(|| sheet.names.iter().map(String::as_str).collect::<HashSet<_>>());
        let (mut indices, mut names, mut warnings) = (Vec::new(), Names::default(), Vec::new());
        names.0.reserve(sheet.names.len());
        for (index, name) in sheet.names.iter().enumerate() {
            // Merging passes numbers the repeats of a column. Some counters' own names end in a number too.
            let stem = name.rsplit_once(['_', '.']).filter(|(_, number)| number.parse::<u32>().is_ok()).map(|it| it.0);
            let is_copy = stem.is_some_and(|stem| all.contains(stem) || describes_dispatch(&plain(stem.as_bytes())));
            if is_copy || name.is_empty() || name.starts_with("Unnamed:") || !wanted(name) {
                continue;
            }
            if !name.contains('[') && describes_dispatch(&sheet.plain_names[index]) {
                continue;
            }
            let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_[]".contains(&byte));
            let is_hardware = name.split_once('_').is_some_and(|(block, _)| !block.contains(char::is_lowercase));
            let is_words = sheet.bytes(Some(index)).first().is_some_and(u8::is_ascii_alphabetic);
            if !is_name || !is_hardware && is_words && sheet.numbers.value(&sheet.row[index]).is_none() {
                warnings.push(format!("column {} is no counter, and is left out", excerpt(name.as_bytes())));
            } else if names.0.insert(name.clone()) {
                indices.push(index);
            }
        }
        warnings.truncate(1);
        let is_retyped = |name: &&str| {
            let blocks = ["sq_", "sqc_", "ta_", "td_", "tcp_", "tcc_", "grbm_", "gl2c_", "spi_"];
            name.ends_with("_SUM") || blocks.iter().any(|block| name.starts_with(block))
        };
        if let Some(name) = names.iter().find(is_retyped) {
            warnings.push(format!("the header seems retyped: metrics will not find `{name}`, since case matters"));
        }
        Self { indices, names, scratch: Readings::default(), warnings }
    }

    /// A row whose cells are all empty was not counted.
    pub fn read(&mut self, sheet: &mut Sheet) -> Result<Readings, Error> {
        let (mut missing, mut column) = (0, 0);
        loop {
            let (word, numbers) = (sheet.row.words(), &sheet.numbers);
            let short = self.indices[column..].iter().map_while(move |&index| numbers.short_value(word(index)?));
            column += self.scratch.push_wholes(column, self.indices.len() - column, short);
            let Some(&index) = self.indices.get(column) else { break };
            let value = sheet.value(index)?;
            missing += usize::from(matches!(value, Value::Real(real) if real.is_nan()));
            self.scratch.push(column, value);
            column += 1;
        }
        let readings = self.scratch.take_exact();
        Ok(if missing < self.indices.len() { readings } else { Readings::default() })
    }

    pub fn describe(&self, recording: &mut Recording) {
        recording.counters = self.names.clone();
        self.warnings.iter().for_each(|warning| recording.warn(warning));
    }
}
