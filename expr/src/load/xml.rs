//! `basic_counters.xml` and `derived_counters.xml`. No XML parser takes them: they have no root, their values may be
//! unquoted, and `#` starts a comment.

use indexmap::IndexMap;

use super::{Entry, bounded, file_error, from_fields, too_many};
use crate::error::excerpt;
use crate::{Error, limits};

struct Tag<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, &'a str)>,
    line: usize,
}

impl<'a> Tag<'a> {
    fn get(&self, key: &str) -> Option<&'a str> {
        self.attributes.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }
}

pub(super) fn parse(text: &str, label: &str) -> Result<Vec<Entry>, Error> {
    let mut scanner = Scanner { rest: text, line: 1, label };
    let mut metrics: Vec<Entry> = Vec::new();
    // For each section, its own metrics and then its inherited ones, as indices into `metrics`.
    let mut sections: IndexMap<&str, [Vec<usize>; 2]> = IndexMap::new();
    let (mut open, mut inherited) = (None, 0);
    while let Some(tag) = scanner.tag()? {
        let fail = |message: String| file_error(label, tag.line, message);
        if tag.name == "metric" {
            let section = open.ok_or_else(|| fail("a metric outside any architecture's section".into()))?;
            let name = tag.get("name").ok_or_else(|| fail("a metric without a name".into()))?;
            let definition = from_fields(name, tag.get("block"), tag.get("event"), tag.get("expr"));
            let definition = definition.with_description(tag.get("descr").unwrap_or_default().trim());
            sections.entry(section).or_default()[0].push(metrics.len());
            metrics.push(Entry { architectures: Vec::new(), definition, line: tag.line });
        } else if let Some(closed) = tag.name.strip_prefix('/') {
            open = open.filter(|section| *section != closed);
        } else {
            open = Some(tag.name);
            sections.entry(tag.name).or_default();
            if let Some(base) = tag.get("base").filter(|base| *base != tag.name) {
                let unknown = || fail(format!("the base `{}` is not an earlier section", excerpt(base)));
                let more = sections.get(base).ok_or_else(unknown)?.concat();
                inherited += more.len();
                if inherited * size_of::<Entry>() > limits::DEFINITION_BYTES {
                    return Err(too_many(label));
                }
                sections[tag.name][1].extend(more);
            }
        }
    }
    if let Some(section) = open {
        return Err(file_error(label, scanner.line, format!("the file ends before `</{}>`", excerpt(section))));
    }
    let architectures = sections.iter().filter(|(name, _)| **name != "common_derived");
    let pairs = architectures.flat_map(|(name, members)| members.iter().flatten().map(move |&at| (*name, at)));
    bounded(pairs.map(|(name, at)| Entry { architectures: vec![name.to_owned()], ..metrics[at].clone() }), label)
}

struct Scanner<'a> {
    rest: &'a str,
    line: usize,
    label: &'a str,
}

impl<'a> Scanner<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_until(&mut self, stop: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(stop).unwrap_or(self.rest.len()))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && !self.take(text.len()).is_empty()
    }

    fn through(&mut self, end: &str) -> Result<&'a str, Error> {
        let inner =
            self.rest.find(end).map(|at| self.take(at)).ok_or_else(|| self.expected(&format!("a closing `{end}`")))?;
        self.eat(end);
        Ok(inner)
    }

    fn expected(&self, what: &str) -> Error {
        let found =
            self.rest.lines().next().map_or("the end of the file".into(), |line| format!("`{}`", excerpt(line)));
        file_error(self.label, self.line, format!("expected {what}, found {found}"))
    }

    fn skip_blanks(&mut self) -> Result<(), Error> {
        loop {
            self.take_until(|c| !c.is_whitespace());
            if self.eat("#") {
                self.take_until(|c| c == '\n');
            } else if self.eat("<!--") {
                self.through("-->")?;
            } else if self.eat("<?") {
                self.through("?>")?;
            } else {
                return Ok(());
            }
        }
    }

    fn tag(&mut self) -> Result<Option<Tag<'a>>, Error> {
        self.skip_blanks()?;
        if self.rest.is_empty() {
            return Ok(None);
        }
        if !self.eat("<") {
            return Err(self.expected("`<`"));
        }
        let ends_word = |c: char| c.is_whitespace() || c == '>';
        let mut tag = Tag { line: self.line, name: self.take_until(ends_word), attributes: Vec::new() };
        loop {
            self.skip_blanks()?;
            if self.eat(">") || self.eat("/>") {
                return Ok(Some(tag));
            }
            let key = self.take_until(|c| ends_word(c) || c == '=');
            self.skip_blanks()?;
            if !self.eat("=") {
                return Err(self.expected("`NAME=VALUE` or `>`"));
            }
            self.skip_blanks()?;
            let value = match ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
                Some(quote) => self.through(quote)?,
                None => self.take_until(ends_word).trim_end_matches('/'),
            };
            tag.attributes.push((key, value));
        }
    }
}
