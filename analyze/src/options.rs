//! What applies to every analysis of a data set: which dispatches count, and how formulas are read.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use regex::Regex;

use crate::Error;

/// How to read a [`Dataset`](crate::Dataset).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What to leave out.
    pub filter: Filter,
    /// Files of further definitions, which win over all others.
    pub definition_files: Vec<PathBuf>,
    /// Further metrics, as names and formulas, which win even over those.
    pub formulas: Vec<(String, String)>,
    /// Values that replace or add to every GPU's properties.
    pub constants: Vec<(String, f64)>,
    /// Whether dividing by zero gives 0, as in AMD's tools, rather than null.
    pub zero_on_division_by_zero: bool,
}

/// Chooses part of a data set. An empty list, or `None`, leaves nothing out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Keeps the kernels whose full name or symbol one of these finds a match in.
    pub kernels: Vec<Regex>,
    /// Drops the kernels whose full name or symbol one of these finds a match in.
    pub excluded_kernels: Vec<Regex>,
    /// Keeps these launches of each kernel in each process, counted from 1.
    pub launches: Option<Numbers>,
    /// Keeps what was launched, at any depth, inside a range with one of these names or paths.
    pub ranges: Vec<String>,
    /// Keeps these GPUs.
    pub gpus: Option<Numbers>,
    /// Keeps these ranks.
    pub ranks: Option<Numbers>,
    /// Keeps what overlaps this stretch of time.
    pub time: Option<TimeWindow>,
}

impl Filter {
    /// Whether some kernels of a GPU are left out, so that the gaps between the others are not idle time.
    pub(crate) fn picks_kernels(&self) -> bool {
        !(self.kernels.is_empty() && self.excluded_kernels.is_empty() && self.ranges.is_empty())
            || self.launches.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.picks_kernels() && self.gpus.is_none() && self.ranks.is_none() && self.time.is_none()
    }
}

/// A set of whole numbers, written as `2-3,7` or `10-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    /// Whether `number` is in the set.
    pub fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|span| span.contains(&number))
    }
}

impl FromStr for Numbers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let span = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first = first.trim().parse().ok()?;
            let last = if last.trim().is_empty() { u64::MAX } else { last.trim().parse().ok()? };
            (first <= last).then_some(first..=last)
        };
        let spans = text.trim().trim_end_matches(',').split(',').map(span).collect::<Option<_>>();
        spans.map(Self).ok_or_else(|| Error::Request("expected numbers and rising spans, such as 2-3,7".into()))
    }
}

/// A stretch of time, counted from the start of the run. It is written as `1.5s..2s`; either end may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeWindow {
    /// Where it begins.
    pub from_ns: u64,
    /// Where it ends.
    pub until_ns: u64,
}

impl FromStr for TimeWindow {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |cause: &str| Error::Request(format!("{cause}; write a stretch of time as 1.5s..2s or 200ms.."));
        let (from, until) = text.split_once("..").ok_or_else(|| refuse("there is no `..`"))?;
        let end = |text: &str, open: u64| match text.trim() {
            "" => Ok(open),
            text => humantime::parse_duration(text)
                .map(|time| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX))
                .map_err(|error| refuse(&error.to_string())),
        };
        let window = Self { from_ns: end(from, 0)?, until_ns: end(until, u64::MAX)? };
        if window.from_ns < window.until_ns { Ok(window) } else { Err(refuse("it does not end after it begins")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spans_and_may_be_open() {
        let numbers: Numbers = "2-3, 7,10-".parse().unwrap();
        assert_eq!((0..12).filter(|&n| numbers.contains(n)).collect::<Vec<_>>(), [2, 3, 7, 10, 11]);
        assert!(["", "3-2", "a", "-1"].iter().all(|text| text.parse::<Numbers>().is_err()));
    }

    #[test]
    fn windows_need_units_and_order() {
        assert_eq!(
            "1.5s..2s".parse::<TimeWindow>().unwrap(),
            TimeWindow { from_ns: 1_500_000_000, until_ns: 2_000_000_000 }
        );
        assert_eq!("0..3us".parse::<TimeWindow>().unwrap(), TimeWindow { from_ns: 0, until_ns: 3_000 });
        assert!(["1..2", "2s..1s", "5s"].iter().all(|text| text.parse::<TimeWindow>().is_err()));
    }
}
