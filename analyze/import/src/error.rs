use std::path::{Path, PathBuf};

/// Why a file could not be read: which file, where in it, and what was expected there.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {}", path.display(), self.detail())]
pub struct Error {
    path: PathBuf,
    line: Option<u64>,
    cause: String,
}

impl Error {
    pub(crate) fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn at(path: &Path, line: u64, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(path, cause) }
    }

    /// The file or folder at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line at fault, from 1, if the file is text.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The message without the path.
    pub fn detail(&self) -> String {
        self.line.map_or_else(|| self.cause.clone(), |line| format!("line {line}: {}", self.cause))
    }
}

/// The start of a file's own text, fit to be shown in a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]).replace(char::is_control, "\u{fffd}");
    match text.len() {
        0 => "nothing".to_owned(),
        1..=SHOWN => format!("`{start}`"),
        _ => format!("`{start}…`"),
    }
}
