//! Totals per name: the `*stats.csv` of rocprofv3 and rocprof, and rocprof-compute's `pmc_kernel_top.csv`.

use std::path::Path;

use rcap_format::{Note, Statistics, Total};

use super::header as field;
use super::number::ROUNDED;
use super::sheet::{Column, Sheet};
use crate::discover::subject_of_statistics;
use crate::recording::file_name;
use crate::{Error, limits};

pub fn read_statistics(path: &Path) -> Result<(Statistics, Option<Note>), Error> {
    let mut sheet = Sheet::open(path)?;
    let kernel = sheet.column(field::KERNEL);
    let name = kernel.map_or_else(|| sheet.required("name", "Name"), Ok)?;
    let calls = sheet.required(field::CALLS, "Calls")?;
    let [total, min, max, deviation] = [field::TOTAL, "minns", "maxns", "stddev"].map(|field| sheet.column(field));
    let mut statistics = Statistics::default();
    statistics.file = file_name(path);
    // All subjects have the same columns, so only the file's name tells them apart.
    statistics.subject = kernel.map_or(subject_of_statistics(path), |_| Some(Statistics::KERNELS)).map(str::to_owned);
    while sheet.advance()? {
        let mut row = Total::default();
        row.name = sheet.text(Some(name)).into_owned();
        row.calls = sheet.whole(Some(calls))?.ok_or_else(|| sheet.unexpected(calls, "a number of calls"))?;
        (row.total_ns, row.min_ns) = (duration(&mut sheet, total)?, duration(&mut sheet, min)?);
        (row.max_ns, row.deviation_ns) = (duration(&mut sheet, max)?, duration(&mut sheet, deviation)?);
        // The tools write 0 where one call has no spread.
        row.deviation_ns = row.deviation_ns.filter(|_| row.calls > 1);
        statistics.totals.push(row);
        sheet.check_limit(statistics.totals.len(), limits::STATISTICS, "rows")?;
    }
    if let [others @ .., last] = &statistics.totals[..]
        && is_sum_of(last, others)
    {
        statistics.totals.pop();
    }
    let warning = sheet.numbers.saw_rounding.then(|| Note::warning(format!("{}: {ROUNDED}", statistics.file)));
    Ok((statistics, warning))
}

/// Whether a row is the sum that a spreadsheet's user has put below the others.
fn is_sum_of(row: &Total, others: &[Total]) -> bool {
    let calls = others.iter().try_fold(0u64, |calls, other| calls.checked_add(other.calls));
    others.len() > 1
        && row.total_ns > Some(0.0)
        && calls == Some(row.calls)
        && others.iter().map(|other| other.total_ns).sum::<Option<f64>>() == row.total_ns
}

fn duration(sheet: &mut Sheet, column: Column) -> Result<Option<f64>, Error> {
    let Some(column) = column else { return Ok(None) };
    match sheet.value(column)?.real() {
        ns if ns < 0.0 => Err(sheet.unexpected(column, "a duration")),
        ns => Ok(Some(ns).filter(|ns| !ns.is_nan())),
    }
}
