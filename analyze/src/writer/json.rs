//! JSON: one array of objects, streamed.

use std::io::{self, Write};

use polars::prelude::{AnyValue, DataFrame};
use rcap_analyze_core::column::{Column, ColumnData, Table};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::ser::{CompactFormatter, Formatter};

use crate::frame::spell;

/// An array that stays open between pieces.
#[derive(Default)]
pub(super) struct JsonArray {
    has_rows: bool,
}

impl JsonArray {
    pub fn write_table(&mut self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        self.write_rows(
            table.height(),
            |row| table.columns.iter().map(move |column| (column.name.as_str(), TableCell(column, row))),
            out,
        )
    }

    pub fn write_frame(&mut self, frame: &DataFrame, out: &mut dyn Write) -> io::Result<()> {
        let fields = |row| {
            frame
                .columns()
                .iter()
                .map(move |column| (column.name().as_str(), FrameCell(column.get(row).unwrap_or_default())))
        };
        self.write_rows(frame.height(), fields, out)
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        if !self.has_rows {
            CompactFormatter.begin_array(out)?;
        }
        CompactFormatter.end_array(out)?;
        writeln!(out)
    }

    fn write_rows<'a, I: Iterator<Item = (&'a str, impl Serialize)>>(
        &mut self,
        height: usize,
        fields: impl Fn(usize) -> I,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        for row in 0..height {
            let is_first = !std::mem::replace(&mut self.has_rows, true);
            if is_first {
                CompactFormatter.begin_array(&mut buffer)?;
            }
            CompactFormatter.begin_array_value(&mut buffer, is_first)?;
            serde_json::Serializer::new(&mut buffer).collect_map(fields(row))?;
            out.write_all(buffer.drain(..).as_slice())?;
        }
        Ok(())
    }
}

/// One row of a column.
struct TableCell<'a>(&'a Column, usize);

impl Serialize for TableCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(column, row) = *self;
        match &column.data {
            ColumnData::Integer(rows) => rows[row].serialize(serializer),
            ColumnData::Float(rows) => rows[row].serialize(serializer),
            ColumnData::String { .. } => column.text(row).serialize(serializer),
        }
    }
}

/// A value of a query's result. What JSON has no type for becomes text.
struct FrameCell<'a>(AnyValue<'a>);

impl Serialize for FrameCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            AnyValue::Boolean(value) => value.serialize(serializer),
            AnyValue::Float32(value) => value.serialize(serializer),
            AnyValue::List(items) => {
                let items = (0..items.len()).map(|at| items.get(at).map(FrameCell)).collect::<Result<Vec<_>, _>>();
                items.map_err(S::Error::custom)?.serialize(serializer)
            }
            value if value.is_integer() => value.extract::<i128>().serialize(serializer),
            value if value.is_float() => value.extract::<f64>().serialize(serializer),
            value => spell(value.clone()).serialize(serializer),
        }
    }
}
