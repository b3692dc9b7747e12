//! Tables as files, written by polars one piece at a time.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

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

/// What polars writes into. We pass it on ourselves, because polars turns a closed pipe or a full disk into text.
#[derive(Clone, Default)]
struct Spool(Arc<Mutex<Vec<u8>>>);

impl Spool {
    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Encoder {
    Csv(csv::BatchedWriter<Spool>),
    Json { spool: Spool, has_rows: bool },
    Parquet(Box<parquet::BatchedWriter<Spool>>),
    Arrow(ipc::BatchedWriter<Spool>),
}

/// Writes the pieces of one table as one file.
pub struct TableWriter<'a> {
    out: &'a mut (dyn Write + Send),
    format: Format,
    spool: Spool,
    /// Made for the columns of the first piece.
    encoder: Option<Encoder>,
}

impl<'a> TableWriter<'a> {
    /// Starts a file in `out`.
    pub fn new(out: &'a mut (dyn Write + Send), format: Format) -> Self {
        Self { out, format, spool: Spool::default(), encoder: None }
    }

    /// Adds rows. The first piece, which may be empty, settles the columns.
    pub fn write(&mut self, piece: &Table) -> Result<(), Error> {
        let frame = if self.format == Format::Csv { inert(piece.clone()).to_frame() } else { piece.to_frame() };
        self.write_as_it_is(frame?)
    }

    /// Adds the rows of a data frame, keeping its types where the format has them.
    pub fn write_frame(&mut self, frame: &pl::DataFrame) -> Result<(), Error> {
        match self.format {
            Format::Csv => self.write(&Table::from_frame(frame)?),
            _ => self.write_as_it_is(frame.clone()),
        }
    }

    /// Ends the file.
    pub fn finish(mut self) -> Result<(), Error> {
        self.encoder.take().map_or(Ok(()), Encoder::finish).map_err(polars_error)?;
        self.pass_on()
    }

    fn write_as_it_is(&mut self, mut frame: pl::DataFrame) -> Result<(), Error> {
        frame.rechunk_mut();
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => Encoder::new(self.spool.clone(), self.format, frame.schema()).map_err(polars_error)?,
        };
        self.encoder.insert(encoder).write(frame).map_err(polars_error)?;
        self.pass_on()
    }

    fn pass_on(&mut self) -> Result<(), Error> {
        Ok(self.out.write_all(self.spool.bytes().drain(..).as_slice())?)
    }
}

impl Encoder {
    fn new(spool: Spool, format: Format, schema: &pl::Schema) -> pl::PolarsResult<Self> {
        Ok(match format {
            // Without an exponent, a count is also written without a fraction.
            Format::Csv => Self::Csv(csv::CsvWriter::new(spool).with_float_scientific(Some(false)).batched(schema)?),
            Format::Json => Self::Json { spool, has_rows: false },
            Format::Parquet => Self::Parquet(Box::new(parquet::ParquetWriter::new(spool).batched(schema)?)),
            // The oldest layout of strings is the one that every reader knows.
            Format::Arrow => {
                let writer = ipc::IpcWriter::new(spool).with_compat_level(pl::CompatLevel::oldest());
                Self::Arrow(writer.batched(schema, vec![Default::default(); schema.len()])?)
            }
        })
    }

    fn write(&mut self, mut frame: pl::DataFrame) -> pl::PolarsResult<()> {
        match self {
            Self::Csv(writer) => writer.write_batch(&frame),
            Self::Parquet(writer) => writer.write_batch(&frame),
            Self::Arrow(writer) => writer.write_batch(&frame),
            Self::Json { .. } if frame.height() == 0 => Ok(()),
            Self::Json { spool, has_rows } => {
                // polars streams only JSON lines, so the arrays of the pieces are spliced into one.
                let mut array = Vec::new();
                pl::JsonWriter::new(&mut array).with_json_format(pl::JsonFormat::Json).finish(&mut frame)?;
                spool.write_all(if std::mem::replace(has_rows, true) { b"," } else { b"[" })?;
                Ok(spool.write_all(&array[1..array.len() - 1])?)
            }
        }
    }

    fn finish(self) -> pl::PolarsResult<()> {
        match self {
            Self::Csv(mut writer) => writer.finish(),
            Self::Json { mut spool, has_rows } => Ok(spool.write_all(if has_rows { b"]\n" } else { b"[]\n" })?),
            Self::Parquet(writer) => writer.finish().map(drop),
            Self::Arrow(mut writer) => writer.finish(),
        }
    }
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
