//! Lists of records, as aligned text, CSV or JSON.

use std::fmt::Write;

use anyhow::Result;
use rcap_expr::command_line::guard_csv_cell;
use serde_json::{Map, Value};

use crate::messages;

pub type Record = Map<String, Value>;

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

pub fn record(fields: Value) -> Record {
    if let Value::Object(fields) = fields { fields } else { Record::new() }
}

/// A value as a cell shows it: nothing for null, and a list with spaces.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

pub fn print_json(records: &[Record]) -> Result<()> {
    messages::print(serde_json::to_string_pretty(records)? + "\n")
}

pub fn print_csv(columns: &[&str], records: &[Record]) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns)?;
    for record in records {
        writer.write_record(
            columns
                .iter()
                .map(|&column| guard_csv_cell(&record.get(column).map(text).unwrap_or_default()).into_owned()),
        )?;
    }
    messages::print(writer.into_inner()?)
}

/// Prints text that must not be able to steer the terminal.
pub fn print_text(text: &str) -> Result<()> {
    messages::print(text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}"))
}

/// The columns side by side, under their names.
pub fn aligned(columns: &[&str], records: &[Record]) -> String {
    let cells =
        |record: &Record| columns.iter().map(|&column| record.get(column).map(text).unwrap_or_default()).collect();
    let mut rows: Vec<Vec<String>> = vec![columns.iter().map(|&name| name.into()).collect()];
    rows.extend(records.iter().map(cells));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let mut table = String::new();
    for row in &rows {
        let padded: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        let _ = writeln!(table, "{}", padded.join("  ").trim_end());
    }
    table
}
