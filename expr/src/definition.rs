//! What one name means, and who said so.

use std::fmt;
use std::sync::OnceLock;

use crate::Error;
use crate::ast::Expr;
use crate::parse::parse;

/// Where a definition comes from. Its text form is what a capture stores.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Our catalogue.
    Builtin,
    /// A ROCm installation, at `path:line`.
    Rocm(String),
    /// A file that the user gave, at `path:line`.
    File(String),
    /// `-e`, or [`Definitions::define`](crate::Definitions::define).
    CommandLine,
}

impl Origin {
    /// The inverse of `to_string`.
    pub fn from_text(text: &str) -> Self {
        match (text, text.strip_prefix("ROCm, ")) {
            ("built in", _) => Self::Builtin,
            ("command line", _) => Self::CommandLine,
            (_, Some(place)) => Self::Rocm(place.to_owned()),
            _ => Self::File(text.to_owned()),
        }
    }

    pub(crate) fn is_users(&self) -> bool {
        matches!(self, Self::File(_) | Self::CommandLine)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin => f.write_str("built in"),
            Self::Rocm(place) => write!(f, "ROCm, {place}"),
            Self::File(place) => f.write_str(place),
            Self::CommandLine => f.write_str("command line"),
        }
    }
}

/// A hardware counter or a derived metric.
#[derive(Clone, Debug)]
pub struct Definition {
    name: String,
    body: Body,
    unit: String,
    description: String,
    origin: Origin,
    attributes: Attributes,
}

/// What the `KEY: VALUE` lines of a definition say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes {
    pub label: Option<String>,
    pub peak: Option<String>,
    pub share_of_peak: Option<String>,
    pub max_per_cycle: Option<u32>,
}

#[derive(Clone, Debug)]
enum Body {
    Counter {
        block: String,
        event: u64,
    },
    /// Parsed on first use, so that loading is quick and a bad formula spoils only its users.
    Formula {
        text: String,
        parsed: OnceLock<Result<Expr, Error>>,
    },
    /// An entry of a file that makes no sense, and why.
    Broken(String),
}

impl Definition {
    /// A hardware counter. Bits 32 and up of `event` are aqlprofile's flags.
    pub fn counter(name: impl Into<String>, block: impl Into<String>, event: u64) -> Self {
        Self::new(name.into(), Body::Counter { block: block.into(), event })
    }

    /// A derived metric. The formula is checked when it is first used.
    pub fn metric(name: impl Into<String>, formula: impl Into<String>) -> Self {
        Self::new(name.into(), Body::Formula { text: formula.into(), parsed: OnceLock::new() })
    }

    pub(crate) fn broken(name: &str, why: impl Into<String>) -> Self {
        Self::new(name.to_owned(), Body::Broken(why.into()))
    }

    fn new(name: String, body: Body) -> Self {
        Self {
            name,
            body,
            unit: String::new(),
            description: String::new(),
            origin: Origin::CommandLine,
            attributes: Attributes::default(),
        }
    }

    /// Sets the unit.
    pub fn with_unit(self, unit: impl Into<String>) -> Self {
        Self { unit: unit.into(), ..self }
    }

    /// Sets the description.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Sets the origin, which is the command line otherwise.
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn with_attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// A corrected formula is still shown as the one that it replaces was, unless it says otherwise.
    pub(crate) fn inheriting_attributes(self, replaced: &Self) -> Self {
        let Attributes { label, peak, share_of_peak, max_per_cycle } = self.attributes;
        let old = &replaced.attributes;
        let attributes = Attributes {
            label: label.or_else(|| old.label.clone()),
            peak: peak.or_else(|| old.peak.clone()),
            share_of_peak: share_of_peak.or_else(|| old.share_of_peak.clone()),
            max_per_cycle: max_per_cycle.or(old.max_per_cycle),
        };
        Self { attributes, ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A hardware counter's block.
    pub fn block(&self) -> Option<&str> {
        if let Body::Counter { block, .. } = &self.body { Some(block) } else { None }
    }

    /// A hardware counter's event number.
    pub fn event(&self) -> Option<u64> {
        if let Body::Counter { event, .. } = self.body { Some(event) } else { None }
    }

    /// A derived metric's formula.
    pub fn formula(&self) -> Option<&str> {
        if let Body::Formula { text, .. } = &self.body { Some(text) } else { None }
    }

    /// The unit; empty when none is given.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The description; empty when none is given.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// A few words for charts, such as `Matrix FP16`.
    pub fn label(&self) -> Option<&str> {
        self.attributes.label.as_deref()
    }

    /// For a rate, the metric that gives its peak.
    pub fn peak(&self) -> Option<&str> {
        self.attributes.peak.as_deref()
    }

    /// For a rate, the metric that gives it as a percentage of its peak.
    pub fn share_of_peak(&self) -> Option<&str> {
        self.attributes.share_of_peak.as_deref()
    }

    /// For a hardware counter, the most that one cell can rise in a cycle, if that is less than a count of waves can.
    pub fn max_per_cycle(&self) -> Option<u32> {
        self.attributes.max_per_cycle
    }

    /// Where it was defined.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The parsed formula, or `None` for a hardware counter.
    pub(crate) fn expr(&self) -> Result<Option<&Expr>, Error> {
        match &self.body {
            Body::Counter { .. } => Ok(None),
            Body::Formula { text, parsed } => {
                let parsed = parsed.get_or_init(|| parse(text));
                parsed.as_ref().map(Some).map_err(|error| error.clone().within(self))
            }
            Body::Broken(why) => {
                Err(Error::new(crate::ErrorKind::File, format!("{}: `{}` {why}", self.origin, self.name)))
            }
        }
    }
}
