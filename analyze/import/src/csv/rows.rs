//! Splits a CSV file into rows and cells, a block at a time.
//!
//! A table of counters has tens of millions of short cells, and splitting them is most of the cost of reading it. So a
//! row with plain quoting is only marked where its cells begin. Any other goes through `csv_core`.

use std::io::{self, Read};
use std::ops::Index;

use csv_core::ReadRecordResult;
use memchr::{memchr, memchr_iter, memchr2};

use crate::ahead::Ahead;
use crate::limits;

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    /// For each row, where each of its cells begins, and where one more would. A cell may be within quotes.
    marks: Vec<u32>,
    /// For each row, where its marks end and the line that it ends on.
    rows: Vec<(usize, u64)>,
}

struct Splitter {
    source: Option<Box<dyn Read + Send>>,
    /// The start of a row whose end has not been read.
    rest: Vec<u8>,
    delimiter: u8,
    parser: csv_core::Reader,
    line: u64,
    block_bytes: usize,
}

impl Iterator for Splitter {
    /// An error comes with its line.
    type Item = Result<Block, (u64, io::Error)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut source, mut block) = (self.source.take()?, Block::default());
        if self.rest.len() as u64 > limits::LINE_BYTES {
            let text = format!("expected the row to end within {} MiB, which is the limit", limits::LINE_BYTES >> 20);
            return Some(Err((self.line, io::Error::other(text))));
        }
        // Doubling keeps a long row from being searched over and over.
        let wanted = self.block_bytes.max(self.rest.len()).min(limits::LINE_BYTES as usize + 1 - self.rest.len());
        block.bytes.reserve(self.rest.len() + wanted + size_of::<u64>());
        block.bytes.append(&mut self.rest);
        match source.by_ref().take(wanted as u64).read_to_end(&mut block.bytes) {
            Ok(count) => self.source = (count == wanted).then_some(source),
            Err(error) => return Some(Err((self.line, error))),
        }
        self.split(&mut block);
        Some(Ok(block))
    }
}

impl Splitter {
    fn split(&mut self, block: &mut Block) {
        let (is_last, mut start) = (self.source.is_none(), 0);
        // A carriage return at the very end may be half of a line's ending.
        let whole = block.bytes.len();
        let len = whole - usize::from(!is_last && block.bytes.ends_with(b"\r"));
        block.marks.reserve(len / 3);
        while start < len {
            let end = match memchr2(b'\n', b'\r', &block.bytes[start..len]) {
                Some(0) => {
                    self.line += u64::from(!block.bytes[start..whole].starts_with(b"\r\n"));
                    start += 1;
                    continue;
                }
                Some(offset) => start + offset,
                None if is_last => len,
                None => break,
            };
            let marked = block.marks.len();
            start = if mark_plain(&block.bytes[..end], start, self.delimiter, &mut block.marks) {
                end
            } else {
                block.marks.truncate(marked);
                let Some(end) = self.unquote(block, start..len, is_last) else { break };
                self.line += memchr_iter(b'\n', &block.bytes[start..end]).count() as u64;
                end
            };
            block.rows.push((block.marks.len(), self.line));
        }
        self.rest = block.bytes[start..whole].to_vec();
        // Any cell can then be read as a word.
        block.bytes.extend([0; size_of::<u64>()]);
    }

    /// Adds the cells of the row that `text` begins with to the block's end, and returns where its line ends.
    fn unquote(&mut self, block: &mut Block, text: std::ops::Range<usize>, is_last: bool) -> Option<usize> {
        let (mut cells, mut ends, mut at) = (vec![0; 256], vec![0; 32], text.start);
        let (mut written, mut count) = (0, 0);
        self.parser.reset();
        let end = loop {
            let input = &block.bytes[at..text.end];
            let (result, read, bytes, fields) =
                self.parser.read_record(input, &mut cells[written..], &mut ends[count..]);
            (at, written, count) = (at + read, written + bytes, count + fields);
            match result {
                ReadRecordResult::InputEmpty if !is_last => return None,
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull if at == text.end && !is_last => {
                    return None;
                }
                ReadRecordResult::OutputFull => cells.resize(2 * cells.len(), 0),
                ReadRecordResult::OutputEndsFull => ends.resize(2 * ends.len(), 0),
                ReadRecordResult::Record | ReadRecordResult::End => break at - usize::from(!input.is_empty()),
            }
        };
        let mut start = 0;
        for &end in &ends[..count] {
            block.marks.push(block.bytes.len() as u32);
            block.bytes.push(b'"');
            block.bytes.extend(&cells[std::mem::replace(&mut start, end)..end]);
            block.bytes.extend([b'"', self.delimiter]);
        }
        block.marks.push(block.bytes.len() as u32);
        Some(end)
    }
}

/// Marks the cells of the row from `start` to the end of `text`. Fails unless its quotes only stand round whole cells.
fn mark_plain(text: &[u8], mut start: usize, delimiter: u8, marks: &mut Vec<u32>) -> bool {
    marks.push(start as u32);
    while let Some(opening) = memchr(b'"', &text[start..]).map(|offset| start + offset) {
        mark_delimiters(&text[start..opening], start, delimiter, marks);
        let Some(closing) = memchr(b'"', &text[opening + 1..]).map(|offset| opening + 1 + offset) else { return false };
        if marks.last() != Some(&(opening as u32)) || text.get(closing + 1).is_some_and(|&next| next != delimiter) {
            return false;
        }
        start = closing + 1;
    }
    mark_delimiters(&text[start..], start, delimiter, marks);
    marks.push(text.len() as u32 + 1);
    true
}

/// Marks the byte after each delimiter of `text`, which lies at `offset`. Cells are too short for `memchr` to pay.
fn mark_delimiters(text: &[u8], offset: usize, delimiter: u8, marks: &mut Vec<u32>) {
    let (stretches, rest) = text.as_chunks::<64>();
    let mut after = offset as u32 + 1;
    for stretch in stretches {
        let flags = stretch.map(|byte| u8::from(byte == delimiter));
        // The product gathers the lowest bits of eight bytes in its highest byte.
        let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut found = flags.as_chunks().0.iter().rev().fold(0, |found, flags| found << 8 | gather(flags));
        marks.extend((0..found.count_ones()).map(|_| {
            let position = found.trailing_zeros();
            found &= found.wrapping_sub(1);
            after + position
        }));
        after += 64;
    }
    marks.extend((after..).zip(rest).filter(|&(_, &byte)| byte == delimiter).map(|(mark, _)| mark));
}

/// A file's rows, one at a time. Indexing gives a cell of the current one.
pub struct Rows {
    blocks: Ahead<Splitter>,
    block: Block,
    next_row: usize,
    /// The current row's, among the block's.
    marks: std::ops::Range<usize>,
    /// The line that the current row ends on, or after the last row the next.
    pub line: u64,
}

impl Rows {
    pub fn new(source: Box<dyn Read + Send>, delimiter: u8, first_line: u64) -> Self {
        Self::in_blocks(source, delimiter, first_line, BLOCK_BYTES)
    }

    fn in_blocks(source: Box<dyn Read + Send>, delimiter: u8, line: u64, block_bytes: usize) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        let blocks =
            Ahead::new(Splitter { source: Some(source), rest: Vec::new(), delimiter, parser, line, block_bytes });
        Self { blocks, block: Block::default(), next_row: 0, marks: 0..0, line }
    }

    /// Returns false at the end of the file.
    pub fn advance(&mut self) -> io::Result<bool> {
        while self.next_row == self.block.rows.len() {
            match self.blocks.next() {
                Some(Ok(block)) => (self.block, self.next_row, self.marks) = (block, 0, 0..0),
                Some(Err((line, error))) => {
                    self.line = line;
                    return Err(error);
                }
                None => {
                    self.line += 1;
                    return Ok(false);
                }
            }
        }
        let (end, line) = self.block.rows[self.next_row];
        (self.marks, self.line, self.next_row) = (self.marks.end..end, line, self.next_row + 1);
        Ok(true)
    }

    /// The number of cells in the current row.
    pub fn len(&self) -> usize {
        self.marks.len().saturating_sub(1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|column| &self[column])
    }

    /// Gives for a column the length of its cell, quotes and all, and the eight bytes that begin with it.
    #[inline]
    pub fn words(&self) -> impl Fn(usize) -> Option<(usize, [u8; 8])> {
        let (marks, bytes) = (&self.block.marks[self.marks.clone()], &self.block.bytes[..]);
        move |column| {
            let &[start, next] = marks.get(column..)?.first_chunk()?;
            Some(((next - start - 1) as usize, *bytes.get(start as usize..)?.first_chunk()?))
        }
    }
}

impl Index<usize> for Rows {
    type Output = [u8];

    #[inline]
    fn index(&self, column: usize) -> &[u8] {
        let marks = &self.block.marks[self.marks.clone()];
        match &self.block.bytes[marks[column] as usize..marks[column + 1] as usize - 1] {
            [b'"', text @ .., b'"'] => text,
            text => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &[u8], block_bytes: usize) -> Vec<(u64, Vec<Vec<u8>>)> {
        let (mut rows, mut all) =
            (Rows::in_blocks(Box::new(io::Cursor::new(text.to_vec())), b',', 1, block_bytes), Vec::new());
        while rows.advance().unwrap() {
            all.push((rows.line, rows.iter().map(<[u8]>::to_vec).collect()));
        }
        all
    }

    #[test]
    fn any_text_is_split_as_the_csv_crate_splits_it() {
        let long = "1,22,333,".repeat(30);
        let pieces = [",", ",", ",", "\"", "\"\"", "\n", "\r\n", "\r", "a", "12", " ", "\"x,y\"", ",\"q\",", &long];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
            let expected: Vec<Vec<Vec<u8>>> =
                reader.into_byte_records().map(|row| row.unwrap().iter().map(<[u8]>::to_vec).collect()).collect();
            let whole = split(text.as_bytes(), BLOCK_BYTES);
            assert!(whole.iter().map(|(_, cells)| cells).eq(&expected), "{text:?}");
            assert_eq!(split(text.as_bytes(), random.usize(1..40)), whole, "{text:?}");
        }
    }

    #[test]
    fn a_row_has_the_line_that_it_ends_on() {
        for ending in ["\n", "\r\n"] {
            let rows = split("a\n\nb,\"c\nd\"\ne".replace('\n', ending).as_bytes(), BLOCK_BYTES);
            assert_eq!(rows.iter().map(|&(line, _)| line).collect::<Vec<_>>(), [1, 4, 5]);
        }
    }
}
