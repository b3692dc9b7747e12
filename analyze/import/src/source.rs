//! A file's bytes, unpacked if gzipped, and cut off at the limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{Error, limits};

const GZIP: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 64 << 10;

/// A file whose start has been looked at, and that can still be read from its first byte.
pub struct Source {
    pub start: Vec<u8>,
    pub is_packed: bool,
    rest: Box<dyn Read + Send>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut file = BufReader::with_capacity(BUFFER_BYTES, Interruptible(File::open(path)?));
            let is_packed = file.fill_buf()?.starts_with(&GZIP);
            let bytes: Box<dyn Read + Send> = match is_packed {
                true => Box::new(Unpacker { decoder: MultiGzDecoder::new(file.take(u64::MAX)), unpacked: 0 }),
                false => Box::new(file),
            };
            let mut rest = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let mut start = Vec::new();
            rest.by_ref().take(limits::SNIFF_BYTES).read_to_end(&mut start)?;
            io::Result::Ok(Self { start, is_packed, rest: Box::new(rest) })
        };
        open().map_err(|error| Error::new(path, error))
    }

    /// Everything from `offset`, which lies within the start.
    pub fn bytes_from(self, offset: usize) -> Box<dyn Read + Send> {
        let mut start = Cursor::new(self.start);
        start.set_position(offset as u64);
        Box::new(start.chain(self.rest))
    }
}

struct Interruptible(File);

impl Read for Interruptible {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        rcap_interrupt::checkpoint();
        self.0.read(buffer)
    }
}

struct Unpacker {
    /// `Take` counts the packed bytes.
    decoder: MultiGzDecoder<io::Take<BufReader<Interruptible>>>,
    unpacked: u64,
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged =
            |error| io::Error::other(format!("expected whole gzip data, but they are cut or damaged ({error})"));
        let count = self.decoder.read(buffer).map_err(damaged)?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > packed.saturating_mul(limits::EXPANSION).saturating_add(limits::EXPANSION_ALLOWANCE) {
            return Err(io::Error::other(format!(
                "expected gzip data that expand at most {} times, which is the limit; if the file is sound, unpack it",
                limits::EXPANSION
            )));
        }
        Ok(count)
    }
}
