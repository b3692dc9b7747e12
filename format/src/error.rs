use std::fmt;

/// Why a capture could not be written or opened, or one of its batches not decoded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused a read or a write.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file does not begin with [`MAGIC`](crate::MAGIC).
    #[error("not an .rcap file")]
    NotACapture,
    /// The file does not begin with a snapshot's [`MAGIC`](crate::snapshot::MAGIC).
    #[error("not a snapshot")]
    NotASnapshot,
    /// The file ends, or is damaged, within its first sixteen bytes.
    #[error("the file's header is cut short or damaged")]
    BadHeader,
    /// A later release wrote the file.
    #[error("the file has format version {0}, and this release reads up to {max}; upgrade to read it", max = crate::VERSION)]
    TooNew(u32),
    /// Stored data fail their checksum or make no sense. Other chunks are not affected.
    #[error("damaged data: {0}")]
    Damaged(String),
    /// The writer was given something that the format cannot hold.
    #[error("cannot store this: {0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn damaged(cause: impl fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// Something missing from a capture that opened all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// The file stops before its closing record: it is cut, or still being written.
    Cut {
        /// Where the last whole chunk ends.
        offset: u64,
    },
    /// A stretch of the file could not be used and was passed over.
    Damaged {
        /// Where the stretch begins.
        offset: u64,
        /// Its length in bytes.
        length: u64,
        /// What is wrong with it.
        cause: String,
    },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut { offset } => {
                write!(f, "the capture is cut short after byte {offset}; what was recorded up to there is shown")
            }
            Self::Damaged { offset, length, cause } => {
                write!(f, "{length} bytes at offset {offset} are damaged and left out ({cause})")
            }
        }
    }
}
