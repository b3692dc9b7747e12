//! The counters that rocprof-compute collects itself. They name dispatches by id, and leave the rest to a trace.

use std::path::Path;

use super::header as field;
use super::sheet::Sheet;
use crate::readings::Readings;
use crate::recording::{Names, Recording, copy_readings};
use crate::{Error, limits};

/// Adds a file's counters to the dispatches of its process. A file with a fault adds nothing.
pub fn read_native_counters(path: &Path, recording: &mut Recording) -> Result<(), Error> {
    let mut sheet = Sheet::open(path)?;
    let id_column = sheet.required(field::DISPATCH, "dispatch_id")?;
    let name_column = sheet.required(field::COUNTER_NAME, "counter_name")?;
    let value_column = sheet.required(field::COUNTER_VALUE, "counter_value")?;
    let (mut names, mut readings, mut unmatched) =
        (Names::default(), vec![Readings::default(); recording.rows.len()], 0u64);
    while sheet.advance()? {
        let id: u64 =
            sheet.whole(Some(id_column))?.ok_or_else(|| sheet.unexpected(id_column, "the dispatch's number"))?;
        let column = names.intern(&sheet.name(name_column)?);
        sheet.check_limit(column + 1, limits::COUNTERS, "counters")?;
        let value = sheet.value(value_column)?;
        match recording.rows.binary_search_by_key(&id, |row| row.dispatch.id.0) {
            Ok(row) => readings[row].push(column, value),
            Err(_) => unmatched += 1,
        }
    }
    // Some releases also copy the values into the database.
    let mut column = |name| (!recording.counters.0.contains(name)).then(|| recording.counters.intern(name));
    let columns: Vec<_> = names.iter().map(&mut column).collect();
    for (row, readings) in recording.rows.iter_mut().zip(readings) {
        copy_readings(&readings, None, &columns, &mut row.readings);
    }
    if unmatched > 0 {
        let file = crate::recording::file_name(path);
        recording
            .warn(format_args!("it lacks the dispatches of {unmatched} of the values in {file}, which are left out"));
    }
    if sheet.numbers.saw_rounding {
        recording.warn(super::number::ROUNDED);
    }
    Ok(())
}
