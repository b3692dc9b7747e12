//! The one error type of the analysis.

use std::path::PathBuf;

/// Why an analysis could not be made. Damage within an input is never an error: it becomes a [`Message`](crate::message::Message).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input could not be opened or understood.
    #[error("{}: {cause}", path.display())]
    Input {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// An output could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Output {
        /// The file or folder.
        path: PathBuf,
        /// What stood in the way.
        cause: String,
    },
    /// A metric is unknown, or its definition is faulty.
    #[error(transparent)]
    Metric(#[from] rcap_expr::Error),
    /// The text of an option, such as a filter or a list of keys, is malformed or ambiguous.
    #[error("{0}")]
    InvalidOption(String),
    /// A metric has the name of one of the table's own columns.
    #[error("`{0}` is a column of this table; give the metric another name")]
    ColumnNameTaken(String),
    /// The inputs, after filtering, hold nothing that could answer the request.
    #[error("{0}")]
    NoData(String),
    /// The result would not fit in memory.
    #[error("{0}")]
    TooLarge(String),
    /// An SQL query is malformed, or names something that does not exist.
    #[error("in the query: {0}")]
    Sql(String),
    /// polars could not build or encode a table.
    #[error("{0}")]
    Frame(String),
    /// A stream refused data.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// The variant's name in snake case, for callers that cannot match on it.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Input { .. } => "input",
            Self::Output { .. } => "output",
            Self::Metric(_) => "metric",
            Self::InvalidOption(_) => "invalid_option",
            Self::ColumnNameTaken(_) => "column_name_taken",
            Self::NoData(_) => "no_data",
            Self::TooLarge(_) => "too_large",
            Self::Sql(_) => "sql",
            Self::Frame(_) => "frame",
            Self::Io(_) => "io",
        }
    }

    pub(crate) fn input(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Input { path: path.into(), cause: cause.to_string() }
    }

    /// An [`Error::Output`].
    pub fn output(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Output { path: path.into(), cause: cause.to_string() }
    }
}
