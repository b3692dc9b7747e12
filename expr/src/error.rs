//! The crate's one error type, and how it points at a place.

use std::fmt;
use std::ops::Range;

use crate::Definition;

/// What went wrong, for callers that act on the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text does not match the grammar.
    Syntax,
    /// No constant, counter, metric or set has this name.
    UnknownName,
    /// Not one of the seven dimensions.
    UnknownDimension,
    /// `reduce` with an unknown operation.
    BadReduceOp,
    /// `accumulate` with an unknown resolution, or of something that cannot be accumulated.
    BadAccumulate,
    /// A metric depends on itself.
    Cycle,
    /// Operands or columns of unlike shapes.
    Shape,
    /// `select` keeps no cell.
    EmptySelection,
    /// Counters were not recorded; [`Error::missing`] lists them.
    MissingInput,
    /// The formula needs a counter's cells and only its total was recorded.
    NeedsCells,
    /// A GPU property has no known value.
    MissingConstant,
    /// The metric has no right value for the cells that were asked for.
    NotPerCell,
    /// This architecture does not have the metric, or cannot collect the counter.
    Unsupported,
    /// Input past one of the [`limits`](crate::limits).
    Limit,
    /// A file cannot be read or understood.
    File,
}

impl ErrorKind {
    /// The kind's name in snake case, such as `unknown_name`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Syntax => "syntax",
            Self::UnknownName => "unknown_name",
            Self::UnknownDimension => "unknown_dimension",
            Self::BadReduceOp => "bad_reduce_op",
            Self::BadAccumulate => "bad_accumulate",
            Self::Cycle => "cycle",
            Self::Shape => "shape",
            Self::EmptySelection => "empty_selection",
            Self::MissingInput => "missing_input",
            Self::NeedsCells => "needs_cells",
            Self::MissingConstant => "missing_constant",
            Self::NotPerCell => "not_per_cell",
            Self::Unsupported => "unsupported",
            Self::Limit => "limit",
            Self::File => "file",
        }
    }

    /// True when the request is sound and this data cannot answer it: show null and the reason. False when the
    /// request itself is at fault.
    pub fn is_unavailable(self) -> bool {
        matches!(
            self,
            Self::MissingInput | Self::NeedsCells | Self::MissingConstant | Self::NotPerCell | Self::Unsupported
        )
    }
}

/// A failure. It displays as one line, followed by the definition and a caret when a formula is at fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    kind: ErrorKind,
    message: String,
    span: Option<Range<usize>>,
    site: Option<String>,
    missing: Vec<String>,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message alone, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The counters or constants that were lacking, sorted.
    pub fn missing(&self) -> &[String] {
        &self.0.missing
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), span: None, site: None, missing: Vec::new() }))
    }

    pub(crate) fn lacking(kind: ErrorKind, mut names: Vec<String>) -> Self {
        names.sort();
        names.dedup();
        let list = names.join(", ");
        let mut error = Self::new(
            kind,
            match kind {
                ErrorKind::MissingConstant => {
                    let flags: Vec<_> = names.iter().map(|name| format!("--const {name}=VALUE")).collect();
                    format!("this GPU's {list} is not known; give {}", flags.join(" "))
                }
                ErrorKind::NeedsCells => format!("needs each cell of {list}, but only the total was recorded"),
                _ => format!("not recorded: {list}"),
            },
        );
        error.0.missing = names;
        error
    }

    /// The error to report when both operands fail: a fault in the formula before a lack of data, and all that is
    /// lacking at once.
    pub(crate) fn merge(self, other: Self) -> Self {
        let rank = |error: &Self| match error.kind() {
            kind if !kind.is_unavailable() => 2,
            ErrorKind::MissingInput => 1,
            _ => 0,
        };
        if self.kind() == other.kind() && !self.missing().is_empty() {
            Self::lacking(self.kind(), [self.0.missing, other.0.missing].concat())
        } else if rank(&other) > rank(&self) {
            other
        } else {
            self
        }
    }

    /// Marks the bytes at fault, unless an inner place is marked already.
    pub(crate) fn at(mut self, span: &Range<usize>) -> Self {
        if self.0.span.is_none() && !self.kind().is_unavailable() {
            self.0.span = Some(span.clone());
        }
        self
    }

    /// Names the definition whose formula the marked bytes belong to.
    pub(crate) fn within(mut self, definition: &Definition) -> Self {
        if let (Some(span), None, Some(formula)) = (&self.0.span, &self.0.site, definition.formula()) {
            let (name, origin) = (definition.name(), definition.origin());
            self.0.site = Some(format!("  in `{name}` ({origin})\n{}", caret(formula, span)));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.site.iter().try_for_each(|site| write!(f, "\n{site}"))
    }
}

impl std::error::Error for Error {}

/// The line of `text` that holds `span`, cut to fit a terminal, with carets below.
fn caret(text: &str, span: &Range<usize>) -> String {
    const CONTEXT: usize = 60;
    let (before, after) = text.split_at_checked(span.start).unwrap_or((text, ""));
    let visible = |c: char| if c.is_control() { ' ' } else { c };
    let mut left: Vec<char> = before.chars().rev().take_while(|&c| c != '\n').take(CONTEXT).map(visible).collect();
    left.reverse();
    let right: String = after.chars().take_while(|&c| c != '\n').take(CONTEXT).map(visible).collect();
    let width = right.char_indices().take_while(|(at, _)| *at < span.len()).count().max(1);
    format!("    {}{right}\n    {}{}", String::from_iter(&left), " ".repeat(left.len()), "^".repeat(width))
}

/// "; did you mean `X`?" for the nearest candidate, or nothing when none is near.
pub(crate) fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = name.to_ascii_lowercase();
    let allowed = (wanted.len() / 3).clamp(1, 6);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(wanted.len()) <= allowed && candidate.len() <= 128)
        .map(|candidate| (strsim::osa_distance(&wanted, &candidate.to_ascii_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map_or_else(String::new, |(_, nearest)| format!("; did you mean `{nearest}`?"))
}

/// User text made fit for a one-line message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut shown: String = text.chars().take(80).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(80).is_some() {
        shown.push('…');
    }
    shown
}
