use std::path::PathBuf;

/// Why an analysis could not be made. Damage within an input is never an error: it becomes a [`Message`](crate::Message).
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
    /// An option or a query makes no sense, or none for these inputs.
    #[error("{0}")]
    Request(String),
    /// A stream refused data.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn input(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Input { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn output(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::Output { path: path.into(), cause: cause.to_string() }
    }
}
