//! Between our columns and polars'.

use polars::prelude as pl;
use polars::prelude::{ChunkTake, IntoColumn, NewChunkedArray};

use crate::{Column, Data, Error, Table};

pub(crate) fn polars_error(error: pl::PolarsError) -> Error {
    Error::Request(error.to_string())
}

impl Table {
    /// The same rows as a polars data frame.
    pub fn to_frame(&self) -> Result<pl::DataFrame, Error> {
        let columns = self.columns.iter().map(to_polars).collect::<Result<_, _>>();
        columns.and_then(|columns| pl::DataFrame::new(self.height(), columns)).map_err(polars_error)
    }

    /// A data frame's rows. What is neither a whole nor a real number becomes text.
    pub fn from_frame(frame: &pl::DataFrame) -> Result<Self, Error> {
        frame.columns().iter().map(from_polars).collect::<Result<_, _>>().map(Self::new).map_err(polars_error)
    }
}

fn to_polars(column: &Column) -> pl::PolarsResult<pl::Column> {
    let name = pl::PlSmallStr::from(column.name.as_str());
    Ok(match &column.data {
        Data::Integers(rows) => pl::Int64Chunked::from_slice_options(name, rows).into_column(),
        Data::Reals(rows) => pl::Float64Chunked::from_slice_options(name, rows).into_column(),
        // Taken rows share their bytes, so a long kernel name is not copied for each dispatch.
        Data::Texts { words, rows } => {
            let positions = pl::IdxCa::from_slice_options(pl::PlSmallStr::EMPTY, rows);
            pl::StringChunked::from_slice(name, words).take(&positions)?.into_column()
        }
    })
}

fn from_polars(column: &pl::Column) -> pl::PolarsResult<Column> {
    let name = column.name().as_str();
    let converted = if column.dtype().is_integer() {
        Column::new(name, Data::Integers(column.cast(&pl::DataType::Int64)?.i64()?.iter().collect()))
    } else if column.dtype().is_float() {
        let values: Vec<Option<f64>> = column.cast(&pl::DataType::Float64)?.f64()?.iter().collect();
        Column::reals(name, &values, |&value| value)
    } else {
        let texts = (0..column.len()).map(|row| column.get(row).map(spell)).collect::<Result<Vec<_>, _>>()?;
        Column::words(name, &texts, Option::as_deref)
    };
    Ok(converted.value())
}

/// polars' own text for a value rounds numbers and cuts lists short.
fn spell(value: pl::AnyValue) -> Option<String> {
    match value {
        pl::AnyValue::Null => None,
        pl::AnyValue::Float64(number) => Some(number.to_string()),
        pl::AnyValue::List(items) => {
            let item = |at| items.get(at).ok().and_then(spell).unwrap_or("null".to_owned());
            Some(format!("[{}]", (0..items.len()).map(item).collect::<Vec<_>>().join(", ")))
        }
        other => Some(other.get_str().map_or_else(|| other.to_string(), str::to_owned)),
    }
}
