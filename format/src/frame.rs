//! The fixed-size headers of the file and of each chunk.

use crate::{Error, MAGIC, VERSION};

pub(crate) const FILE_HEADER_LEN: usize = 16;
pub(crate) const FRAME_LEN: usize = 24;

/// Begins every chunk, so that a reader can find the next one after damage.
pub(crate) const SYNC: [u8; 4] = *b"\xd1RCK";

/// The kind of a chunk, in ASCII. The tags of batches are in the list of [`RecordKind`](crate::RecordKind).
pub(crate) type Tag = [u8; 4];
pub(crate) const METADATA: Tag = *b"META";
pub(crate) const IN_FLIGHT: Tag = *b"PEND";
pub(crate) const ATTACHMENT: Tag = *b"ATCH";
pub(crate) const PADDING: Tag = *b"PAD ";

pub(crate) fn file_header(magic: [u8; 8]) -> Vec<u8> {
    with_checksum([&magic[..], &VERSION.to_le_bytes()].concat())
}

pub(crate) fn check_file_header(bytes: &[u8], magic: [u8; 8]) -> Result<(), Error> {
    if bytes.is_empty() || !bytes.iter().zip(magic).all(|(&found, expected)| found == expected) {
        return Err(if magic == MAGIC { Error::NotACapture } else { Error::NotASnapshot });
    }
    if bytes.len() < FILE_HEADER_LEN || !checksum_holds(bytes) {
        return Err(Error::BadHeader);
    }
    match word(bytes, 8) {
        ..=VERSION => Ok(()),
        newer => Err(Error::TooNew(newer)),
    }
}

/// Says what a chunk holds and how long its two parts are: the head (MessagePack) and the tail (columns).
pub(crate) struct Frame {
    pub tag: Tag,
    pub head_len: u32,
    pub tail_len: u32,
    pub head_checksum: u32,
}

impl Frame {
    pub fn to_bytes(&self) -> Vec<u8> {
        let numbers = [self.head_len, self.tail_len, self.head_checksum].map(u32::to_le_bytes);
        with_checksum([&SYNC, &self.tag, numbers.as_flattened()].concat())
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..FRAME_LEN)?;
        (bytes.starts_with(&SYNC) && checksum_holds(bytes)).then(|| Self {
            tag: word(bytes, 4).to_le_bytes(),
            head_len: word(bytes, 8),
            tail_len: word(bytes, 12),
            head_checksum: word(bytes, 16),
        })
    }

    pub fn chunk_len(&self) -> u64 {
        FRAME_LEN as u64 + u64::from(self.head_len) + u64::from(self.tail_len)
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn checksum_holds(bytes: &[u8]) -> bool {
    let checked = bytes.len() - 4;
    crc32fast::hash(&bytes[..checked]) == word(bytes, checked)
}
