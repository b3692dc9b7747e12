//! CSV that no spreadsheet runs.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use rcap_analyze_core::column::{Column, ColumnData, Table};
use rcap_expr::command_line::guard_csv_cell;

/// Writes a piece's rows, after the header if it is the first.
pub(super) fn write(piece: &Table, is_first: bool, out: &mut dyn Write) -> io::Result<()> {
    // Through a buffer, so that a closed pipe or a full disk reaches the caller as the error that it is.
    let mut writer = csv::Writer::from_writer(Vec::new());
    if is_first {
        writer.write_record(piece.columns.iter().map(|column| guard_csv_cell(&column.name).into_owned()))?;
    }
    let guarded: Vec<Vec<Cow<str>>> = piece.columns.iter().map(guarded_words).collect();
    let mut number = String::new();
    for row in 0..piece.height() {
        for (column, words) in piece.columns.iter().zip(&guarded) {
            number.clear();
            // `Display` gives every digit and no exponent, so a count has no fraction. A `String` takes any text.
            let field = match &column.data {
                ColumnData::Integer(rows) => {
                    rows[row].and_then(|value| write!(number, "{value}").ok()).map(|()| &*number)
                }
                ColumnData::Float(rows) => {
                    rows[row].and_then(|value| write!(number, "{value}").ok()).map(|()| &*number)
                }
                ColumnData::String { rows, .. } => rows[row].map(|word| &*words[word as usize]),
            };
            writer.write_field(field.unwrap_or_default())?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn guarded_words(column: &Column) -> Vec<Cow<'_, str>> {
    match &column.data {
        ColumnData::String { words, .. } => words.iter().map(|word| guard_csv_cell(word)).collect(),
        ColumnData::Integer(_) | ColumnData::Float(_) => Vec::new(),
    }
}
