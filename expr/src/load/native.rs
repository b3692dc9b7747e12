//! Our own layout, which the catalogue is written in.
//!
//! ```text
//! NAME [unit] "description"
//!     gfx90a gfx94*: FORMULA
//!         MORE OF THE FORMULA
//!     rdna: BLOCK event NUMBER
//! NAME = FORMULA
//! ```

use super::{Entry, bounded, file_error, from_fields};
use crate::error::excerpt;
use crate::{Error, arch};

#[derive(Clone, Copy)]
struct Heading<'a> {
    name: &'a str,
    unit: &'a str,
    description: &'a str,
}

struct Body<'a> {
    architectures: &'a str,
    lines: Vec<&'a str>,
    line: usize,
}

/// With `only`, each name gives just its first definition for that architecture.
pub(super) fn parse(text: &str, label: &str, only: Option<&str>) -> Result<Vec<Entry>, Error> {
    let mut names: Vec<(Heading, usize, Vec<Body>)> = Vec::new();
    for (line, whole) in (1..).zip(text.lines()) {
        let content = whole.trim();
        let fail =
            |expected: &str| file_error(label, line, format!("expected {expected}, found `{}`", excerpt(content)));
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if !whole.starts_with(char::is_whitespace) {
            let (heading, formula) =
                heading(content).ok_or_else(|| fail("`NAME = FORMULA` or `NAME [unit] \"description\"`"))?;
            let body = formula.map(|formula| Body { architectures: "all", lines: vec![formula], line });
            names.push((heading, line, body.into_iter().collect()));
            continue;
        }
        let (_, _, bodies) = names.last_mut().ok_or_else(|| fail("a name at the start of the line"))?;
        let is_selector = |words: &str| !words.is_empty() && words.split_whitespace().all(arch::is_pattern);
        match (content.split_once(':').filter(|(words, _)| is_selector(words)), bodies.last_mut()) {
            (Some((architectures, rest)), _) => bodies.push(Body { architectures, lines: vec![rest.trim()], line }),
            (None, Some(body)) => body.lines.push(content),
            (None, None) => return Err(fail("`ARCHITECTURES: FORMULA`, such as `all: …` or `gfx942: …`")),
        }
    }

    if let Some((heading, line, _)) = names.iter().find(|(_, _, bodies)| bodies.is_empty()) {
        return Err(file_error(label, *line, format!("`{}` has no formula", excerpt(heading.name))));
    }
    let applies = |body: &&Body| {
        only.is_none_or(|arch| body.architectures.split_whitespace().any(|pattern| arch::matches(pattern, arch)))
    };
    let entries = names.iter().flat_map(|(heading, _, bodies)| {
        let wanted = bodies.iter().filter(applies).take(if only.is_some() { 1 } else { usize::MAX });
        wanted.map(|body| entry(*heading, body))
    });
    bounded(entries, label)
}

fn heading(line: &str) -> Option<(Heading<'_>, Option<&str>)> {
    let (name, rest) = line.split_at(line.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(line.len()));
    let (unit, rest) = enclosed(rest, '[', ']')?;
    let (description, rest) = enclosed(rest, '"', '"')?;
    let formula = rest.trim().strip_prefix('=').map(str::trim);
    let is_complete = !name.is_empty() && (formula.is_some() || rest.trim().is_empty());
    is_complete.then_some((Heading { name, unit, description }, formula))
}

/// An optional bracketed part, and what follows it.
fn enclosed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix(open).map_or(Some(("", text)), |inner| inner.split_once(close))
}

fn entry(heading: Heading, body: &Body) -> Entry {
    let text = body.lines.join("\n");
    let definition = match text.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [block, "event", event] => from_fields(heading.name, Some(block), Some(event), None),
        _ => from_fields(heading.name, None, None, Some(text.trim())),
    };
    Entry {
        architectures: body.architectures.split_whitespace().map(str::to_owned).collect(),
        definition: definition.with_unit(heading.unit).with_description(heading.description),
        line: body.line,
    }
}
