//! Walks through JSON one value at a time. Each is parsed from a buffer, which is several times as fast as parsing
//! from a stream, lets it borrow its strings, and lets all cores share a long list.

use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::ahead::Ahead;
use crate::error::excerpt;
use crate::source::Source;
use crate::{Error, limits};

const READ_BYTES: usize = 1 << 20;

/// A value is first tried once this much is at hand, so that few are tried twice.
const AHEAD_BYTES: usize = 64 << 10;

/// A core is not given less of a list than this.
const LEAST_SHARE_BYTES: usize = 32 << 10;

/// Values that nobody reads are walked down to this depth, and must be short below it.
const DEEPEST_SKIPPED: usize = 4;

type Blocks = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

pub struct Cursor<'a> {
    path: &'a Path,
    blocks: Ahead<Blocks>,
    buffer: Vec<u8>,
    position: usize,
    /// The lines that ended before the buffer.
    lines: u64,
    /// The bytes of the buffer's first line that came before it.
    line_start: u64,
    /// Up to where the buffer has been shared out. Nothing is twice, so that many short lists cost no more than one.
    shared_until: usize,
}

/// The value that `text` begins with, and its length.
pub fn first_value<'t, T: Deserialize<'t>>(text: &'t [u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    // Blank text has no value, and parsing it whole gives the error for that.
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(text))?;
    Ok((value, values.byte_offset()))
}

/// The whole and sound objects that `text`, a part of a list, begins with, each with where it ends.
///
/// Each core begins where the text looks as it does between the first two. Its objects count only if those of the core
/// before it end just there, so a wrong guess costs time and nothing else.
pub fn objects<'t, T: Deserialize<'t> + Send>(text: &'t [u8]) -> impl Iterator<Item = (T, usize)> {
    objects_in_shares(text, rayon::current_num_threads().min(text.len() / LEAST_SHARE_BYTES))
}

fn objects_in_shares<'t, T: Deserialize<'t> + Send>(text: &'t [u8], shares: usize) -> impl Iterator<Item = (T, usize)> {
    let next_start = |end: usize| {
        let rest = text[end..].trim_ascii_start().strip_prefix(b",")?.trim_ascii_start();
        rest.starts_with(b"{").then(|| text.len() - rest.len())
    };
    let guesses = || {
        let (_, end) = first_value::<IgnoredAny>(text).ok()?;
        let second = next_start(end)?;
        let between = &text[end - 1..=second + memchr::memchr(b':', &text[second..])?];
        let guess = move |share: usize| {
            let from = share * text.len() / shares;
            Some(from + memmem::find(&text[from..], between)? + second - (end - 1))
        };
        Some((1..shares).filter_map(guess))
    };
    let mut edges: Vec<usize> = [0].into_iter().chain(guesses().into_iter().flatten()).chain([text.len()]).collect();
    edges.dedup();
    let share = |edges: &[usize]| {
        let (mut found, mut next) = (Vec::new(), Some(edges[0]));
        while let Some(start) = next.filter(|&start| start < edges[1]) {
            let Ok((object, length)) = first_value(&text[start..]) else { break };
            found.push((object, start + length));
            next = next_start(start + length);
        }
        (found, next == Some(edges[1]))
    };
    let mut shares: Vec<_> = edges.par_windows(2).map(share).collect();
    shares.truncate(shares.iter().take_while(|(_, meets_next)| *meets_next).count() + 1);
    shares.into_iter().flat_map(|(found, _)| found)
}

impl<'a> Cursor<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        let mut source = Source::open(path)?.bytes_from(0);
        let blocks: Blocks = Box::new(std::iter::from_fn(move || {
            let mut block = Vec::with_capacity(READ_BYTES);
            let read = source.by_ref().take(READ_BYTES as u64).read_to_end(&mut block);
            read.map(|count| (count > 0).then_some(block)).transpose()
        }));
        Ok(Self {
            path,
            blocks: Ahead::new(blocks),
            buffer: Vec::new(),
            position: 0,
            lines: 0,
            line_start: 0,
            shared_until: 0,
        })
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    pub fn line(&self) -> u64 {
        self.lines + memchr::memchr_iter(b'\n', &self.buffer[..self.position]).count() as u64 + 1
    }

    /// How much of the current line has been passed.
    fn column(&self) -> u64 {
        let newline = memchr::memrchr(b'\n', &self.buffer[..self.position]);
        newline.map_or(self.line_start + self.position as u64, |newline| (self.position - newline - 1) as u64)
    }

    pub fn error(&self, cause: impl ToString) -> Error {
        Error::at(self.path, self.line(), cause)
    }

    pub fn check_length(&self, entries: usize, limit: usize) -> Result<(), Error> {
        if entries > limit {
            return Err(self.error(format_args!("expected a list of at most {limit} entries, which is the limit")));
        }
        Ok(())
    }

    fn cut_short(&self) -> Error {
        self.error("expected more JSON, but the file is cut short")
    }

    /// Returns false at the end of the file.
    fn read_more(&mut self) -> Result<bool, Error> {
        if self.rest().len() as u64 > limits::LINE_BYTES {
            let limit = limits::LINE_BYTES >> 20;
            return Err(self.error(format_args!("expected the value to end within {limit} MiB, which is the limit")));
        }
        let Some(block) = self.blocks.next().transpose().map_err(|error| self.error(error))? else { return Ok(false) };
        (self.lines, self.line_start) = (self.line() - 1, self.column());
        self.shared_until = self.shared_until.saturating_sub(self.position);
        self.buffer.drain(..std::mem::take(&mut self.position));
        self.buffer.extend_from_slice(&block);
        Ok(true)
    }

    /// The next byte that is not blank.
    pub fn peek(&mut self) -> Result<Option<u8>, Error> {
        loop {
            self.position = self.buffer.len() - self.rest().trim_ascii_start().len();
            if !self.rest().is_empty() || !self.read_more()? {
                return Ok(self.rest().first().copied());
            }
        }
    }

    /// Passes over `mark`, if that comes next.
    pub fn take(&mut self, mark: u8) -> Result<bool, Error> {
        let is_next = self.peek()?.ok_or_else(|| self.cut_short())? == mark;
        self.position += usize::from(is_next);
        Ok(is_next)
    }

    pub fn expect(&mut self, mark: u8) -> Result<(), Error> {
        if self.take(mark)? { Ok(()) } else { Err(self.unexpected(&format!("`{}`", mark as char))) }
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        self.error(format_args!("expected {expected}, found {}", excerpt(self.rest())))
    }

    /// Passes over the value that `parse` reads and gives the length of. The inner error is for one that is malformed,
    /// which stays next.
    pub fn value<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> serde_json::Result<(T, usize)>,
    ) -> Result<serde_json::Result<T>, Error> {
        self.peek()?;
        if self.rest().len() < AHEAD_BYTES {
            self.read_more()?;
        }
        loop {
            match parse(self.rest()) {
                Ok((value, length)) => {
                    self.position += length;
                    return Ok(Ok(value));
                }
                Err(error) if !error.is_eof() => return Ok(Err(error)),
                Err(_) if self.read_more()? => {}
                Err(_) => return Err(self.cut_short()),
            }
        }
    }

    /// The next value. An error names the place within it.
    pub fn owned<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        self.value(|text| first_value(text))?.map_err(|error| {
            // Unlike the parser of slices, that of streams names the column of the byte that it refuses.
            let error = T::deserialize(&mut serde_json::Deserializer::from_reader(self.rest())).err().unwrap_or(error);
            let (line, column) = (error.line(), error.column());
            let cause: String =
                error.to_string().replace(&format!(" at line {line} column {column}"), "").chars().take(200).collect();
            let column = column as u64 + if line <= 1 { self.column() } else { 0 };
            Error::at(self.path, self.line() + line.saturating_sub(1) as u64, format!("column {column}: {cause}"))
        })
    }

    /// Has `read` pass over the value of each key of an object.
    pub fn object(&mut self, mut read: impl FnMut(&mut Self, &str) -> Result<(), Error>) -> Result<(), Error> {
        self.members([b'{', b'}'], |cursor| {
            let key: String = cursor.value(|text| first_value(text))?.map_err(|_| cursor.unexpected("a key"))?;
            cursor.expect(b':')?;
            read(cursor, &key)
        })
    }

    /// Has `read` pass over each entry of a list.
    pub fn each(&mut self, read: impl FnMut(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.members([b'[', b']'], read)
    }

    fn members(
        &mut self,
        [opening, closing]: [u8; 2],
        mut read: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.expect(opening)?;
        while !self.take(closing)? {
            read(self)?;
            if !self.take(b',')? {
                return self.expect(closing);
            }
        }
        Ok(())
    }

    /// Hands each entry of a list to `visit`, in order.
    pub fn list<T: DeserializeOwned + Send>(&mut self, mut visit: impl FnMut(T)) -> Result<(), Error> {
        self.each(|cursor| {
            let visit_each = |_, (entry, end)| {
                visit(entry);
                Some(end)
            };
            if cursor.many(|text| Ok(objects(text).fold(None, visit_each)))? {
                Ok(())
            } else {
                cursor.owned().map(&mut visit)
            }
        })
    }

    /// Lets `read` take the [`objects`] of a list that are at hand, unless those have been tried. It returns where the
    /// last of them ends, or else a fault and where the object with that fault does. Returns whether there was any.
    pub fn many(&mut self, read: impl FnOnce(&[u8]) -> Result<Option<usize>, (String, usize)>) -> Result<bool, Error> {
        if self.peek()? != Some(b'{') || self.position < self.shared_until {
            return Ok(false);
        }
        self.shared_until = self.buffer.len();
        match read(self.rest()) {
            Ok(end) => {
                self.position += end.unwrap_or(0);
                Ok(end.is_some())
            }
            Err((cause, end)) => {
                self.position += end;
                Err(self.error(cause))
            }
        }
    }

    /// Passes over a value that may be too long to hold.
    pub fn skip(&mut self) -> Result<(), Error> {
        self.skip_within(DEEPEST_SKIPPED)
    }

    fn skip_within(&mut self, depth: usize) -> Result<(), Error> {
        match self.peek()? {
            Some(b'[') => self.list(|_: IgnoredAny| {}),
            Some(b'{') if depth > 0 => self.object(|cursor, _| cursor.skip_within(depth - 1)),
            _ => self.owned().map(|_: IgnoredAny| {}),
        }
    }

    /// Passes over a malformed object in a list, and returns its text. It is taken to end at the first `}` that the
    /// start of another object or the end of the list follows.
    pub fn malformed_object(&mut self) -> Result<&[u8], Error> {
        let ends_object = |after: &[u8]| match after.trim_ascii_start() {
            [b',', next @ ..] => matches!(next.trim_ascii_start(), [b'{', ..]),
            [b']', ..] => true,
            _ => false,
        };
        loop {
            let rest = self.rest();
            if let Some(end) = memchr::memchr_iter(b'}', rest).find(|&end| ends_object(&rest[end + 1..])) {
                let start = self.position;
                self.position += end + 1;
                return Ok(&self.buffer[start..self.position]);
            }
            if !self.read_more()? {
                return Err(self.cut_short());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn shared_objects_are_the_first_of_their_list_whatever_lies_within_and_after_them() {
        let (mut random, mut shared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..500 {
            let mut object = |id: usize| match random.u8(..8) {
                0 => json!({"id": id, "inner": [{"id": 0}, {"id": 1}, {"id": 2}]}),
                1 => json!({"id": id, "text": "},{\"id\":"}),
                _ => json!({"id": id}),
            };
            let list: Vec<Value> = (0..30).map(&mut object).collect();
            let text = format!("{},{}", json!(list), json!(list));
            let text = &text.as_bytes()[1..random.usize(2..text.len())];
            let found: Vec<(Value, usize)> = objects_in_shares(text, random.usize(..6)).collect();
            assert!(found.iter().map(|(object, _)| object).eq(&list[..found.len()]));
            assert!(found.iter().all(|(object, end)| text[..*end].ends_with(object.to_string().as_bytes())));
            shared += usize::from(found.len() == list.len());
        }
        assert!(shared > 100);
    }
}
