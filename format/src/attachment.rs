//! Files that are stored whole in a capture, such as code objects and sources. Each is stored once, under the hash of
//! its content, and is read only when it is asked for.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::blob::{Blob, Directory, TailReader, TailWriter};
use crate::storage::Storage;
use crate::{Error, MAX_ATTACHMENT_LEN};

/// An attachment is compressed in parts of this length, which bounds the extra memory that it takes to write or read.
const PART_LEN: usize = 4 << 20;

/// The XXH3-64 hash of a file's bytes. It tells files apart, but does not stand up to deliberate collisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ContentHash(pub u64);

impl ContentHash {
    /// The hash of `content`.
    pub fn of(content: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(content))
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The stored head of an attachment's chunk.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    hash: ContentHash,
    blobs: Vec<Blob>,
}

/// Compresses `content` into `tail`, and returns the head that goes with it.
pub(crate) fn write(tail: &mut TailWriter, hash: ContentHash, content: &[u8]) -> Result<Head, Error> {
    if content.len() as u64 > MAX_ATTACHMENT_LEN {
        let len = content.len();
        return Err(Error::Invalid(format!("an attachment of {len} bytes, where {MAX_ATTACHMENT_LEN} is the limit")));
    }
    tail.clear();
    for part in content.chunks(PART_LEN) {
        tail.add(0, |out| out.extend_from_slice(part))?;
    }
    tail.close_blob()?;
    Ok(Head { hash, blobs: std::mem::take(&mut tail.blobs) })
}

/// An attachment of an open capture, not yet read.
pub(crate) struct Attachment {
    pub hash: ContentHash,
    pub directory: Directory,
    pub bytes: Range<u64>,
}

impl Attachment {
    pub fn new(head: Head, bytes: Range<u64>, tail_len: u32) -> Result<Self, Error> {
        let directory = Directory::new(&head.blobs, bytes.end - u64::from(tail_len)..bytes.end)?;
        if directory.expanded_len() > MAX_ATTACHMENT_LEN {
            return Err(Error::damaged("an attachment is longer than the format allows"));
        }
        Ok(Self { hash: head.hash, directory, bytes })
    }

    pub fn read(&self, file: &Storage) -> Result<Vec<u8>, Error> {
        let mut tail = TailReader::new(file, &self.directory);
        let mut content = Vec::with_capacity(self.directory.expanded_len() as usize);
        for part in 0..self.directory.column_count() {
            content.extend_from_slice(tail.bytes(part)?);
        }
        if ContentHash::of(&content) != self.hash {
            return Err(Error::damaged(format_args!("attachment {} has content with another hash", self.hash)));
        }
        Ok(content)
    }
}
