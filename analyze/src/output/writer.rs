//! Tables as files, written by polars one piece at a time.

use std::io::Write;

use polars::io::csv::write as csv;
use polars::io::ipc;
use polars::io::parquet::write as parquet;
use polars::prelude as pl;
use polars::prelude::SerWriter;

use super::polars_error;
use crate::{Data, Error, Table};

/// A file format for tables. All hold full precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One header row, and empty cells for null. Text that a spreadsheet would run as a formula gets a leading `'`.
    Csv,
    /// An array of objects, one per row.
    Json,
    /// Apache Parquet.
    Parquet,
    /// The Arrow IPC file format.
    Arrow,
}

type Out<'a> = &'a mut (dyn Write + Send);

enum State<'a> {
    Unopened(Out<'a>),
    Csv(csv::BatchedWriter<Out<'a>>),
    Json { out: Out<'a>, has_rows: bool },
    Parquet(Box<parquet::BatchedWriter<Out<'a>>>),
    Arrow(ipc::BatchedWriter<Out<'a>>),
}

/// Writes the pieces of one table as one file.
pub struct TableWriter<'a> {
    format: Format,
    state: Option<State<'a>>,
}

impl<'a> TableWriter<'a> {
    /// Starts a file in `out`.
    pub fn new(out: &'a mut (dyn Write + Send), format: Format) -> Self {
        Self { format, state: Some(State::Unopened(out)) }
    }

    /// Adds rows. The first piece, which may be empty, settles the columns.
    pub fn write(&mut self, piece: &Table) -> Result<(), Error> {
        let frame = if self.format == Format::Csv { inert(piece.clone()).to_frame() } else { piece.to_frame() };
        self.write_as_it_is(frame?).map_err(polars_error)
    }

    /// Adds the rows of a data frame, keeping its types where the format has them.
    pub fn write_frame(&mut self, frame: &pl::DataFrame) -> Result<(), Error> {
        match self.format {
            Format::Csv => self.write(&Table::from_frame(frame)?),
            _ => self.write_as_it_is(frame.clone()).map_err(polars_error),
        }
    }

    /// Ends the file.
    pub fn finish(self) -> Result<(), Error> {
        match self.state {
            Some(State::Csv(mut writer)) => writer.finish().map_err(polars_error),
            Some(State::Json { out, has_rows }) => Ok(out.write_all(if has_rows { b"]\n" } else { b"[]\n" })?),
            Some(State::Parquet(writer)) => writer.finish().map(drop).map_err(polars_error),
            Some(State::Arrow(mut writer)) => writer.finish().map_err(polars_error),
            Some(State::Unopened(_)) | None => Ok(()),
        }
    }

    fn write_as_it_is(&mut self, mut frame: pl::DataFrame) -> pl::PolarsResult<()> {
        frame.rechunk_mut();
        self.state = match self.state.take() {
            Some(State::Unopened(out)) => Some(open(out, self.format, frame.schema())?),
            opened => opened,
        };
        match &mut self.state {
            Some(State::Csv(writer)) => writer.write_batch(&frame),
            Some(State::Parquet(writer)) => writer.write_batch(&frame),
            Some(State::Arrow(writer)) => writer.write_batch(&frame),
            Some(State::Json { out, has_rows }) if frame.height() > 0 => {
                // polars streams only JSON lines, so the arrays of the pieces are spliced into one.
                let mut array = Vec::new();
                pl::JsonWriter::new(&mut array).with_json_format(pl::JsonFormat::Json).finish(&mut frame)?;
                out.write_all(if std::mem::replace(has_rows, true) { b"," } else { b"[" })?;
                Ok(out.write_all(&array[1..array.len() - 1])?)
            }
            _ => Ok(()),
        }
    }
}

fn open<'a>(out: Out<'a>, format: Format, schema: &pl::Schema) -> pl::PolarsResult<State<'a>> {
    Ok(match format {
        // Without an exponent, a count is also written without a fraction.
        Format::Csv => State::Csv(csv::CsvWriter::new(out).with_float_scientific(Some(false)).batched(schema)?),
        Format::Json => State::Json { out, has_rows: false },
        Format::Parquet => State::Parquet(Box::new(parquet::ParquetWriter::new(out).batched(schema)?)),
        // The oldest layout of strings is the one that every reader knows.
        Format::Arrow => {
            let writer = ipc::IpcWriter::new(out).with_compat_level(pl::CompatLevel::oldest());
            State::Arrow(writer.batched(schema, vec![Default::default(); schema.len()])?)
        }
    })
}

/// Keeps a spreadsheet from taking text for a formula.
fn inert(mut table: Table) -> Table {
    for column in &mut table.columns {
        let words = match &mut column.data {
            Data::Texts { words, .. } => words.as_mut_slice(),
            _ => &mut [],
        };
        for word in words.iter_mut().chain([&mut column.name]) {
            if word.starts_with(['\t', '\r']) || word.trim_start().starts_with(['=', '+', '-', '@']) {
                word.insert(0, '\'');
            }
        }
    }
    table
}
