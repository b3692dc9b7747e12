//! How a batch of records turns into columns and back. The traits are not exported, which seals [`Record`](crate::Record).

use crate::column::Columns;
use crate::{AnyChunk, Error, Interval};

/// A record whose fields are all columns of its batch.
pub trait Row: Clone + Default {
    fn time(&self) -> Interval;
    fn put(rows: &[Self], columns: &mut Columns);
    fn get(columns: &mut Columns, rows: &mut [Self]);
}

/// A batch that can be made from a chunk's columns.
pub trait Decode: Sized {
    fn decode(chunk: &AnyChunk, columns: &mut Columns) -> Result<Self, Error>;
}

impl<R: Row> Decode for Vec<R> {
    fn decode(chunk: &AnyChunk, columns: &mut Columns) -> Result<Self, Error> {
        let mut rows = vec![R::default(); chunk.rows()];
        R::get(columns, &mut rows);
        Ok(rows)
    }
}
