//! The bytes of an open file.

use std::fs::File;
use std::io;
use std::path::Path;

use positioned_io::ReadAt;

/// A file or a buffer that any number of threads can read at once.
pub(crate) struct Storage {
    bytes: Box<dyn ReadAt + Send + Sync>,
    /// The length on opening. A capture that is still being written grows past it.
    pub len: u64,
}

impl Storage {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { len: file.metadata()?.len(), bytes: Box::new(file) })
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len() as u64, bytes: Box::new(bytes) }
    }

    pub fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.bytes.read_exact_at(offset, &mut bytes)?;
        Ok(bytes)
    }
}
