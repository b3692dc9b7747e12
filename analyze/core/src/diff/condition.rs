//! The tests of `--fail-if`.

use std::str::FromStr;

use super::KeyValue;
use super::table::is_timing;
use super::{Diff, DiffRow};
use crate::error::Error;
use crate::message::{Code, Message};
use crate::text::{counted, number, short_name};

/// A test on every matched row of a [`Diff`], written as `COLUMN OPERATOR NUMBER`.
///
/// `duration_ns > +5%` tests the relative change, `l2_hit_pct < -2` the change itself, and `l2_hit_pct < 80`, with no
/// sign, the value after. A column of [`Diff::table`], such as `duration_ns_before`, is tested as it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    text: String,
    quantity: String,
    operand: Operand,
    operator: &'static str,
    limit: f64,
    /// Whether the limit was a percentage without a sign, which for a share could mean either a change or a level.
    bare_percent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Before,
    After,
    Change,
    ChangePct,
}

/// A row for which a [`Condition`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The row's index in [`Diff::rows`].
    pub row: usize,
    /// The condition, the row's name and its values.
    pub text: String,
}

/// Those of two characters come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 6] = [">=", "<=", "==", "!=", ">", "<"];

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = || Error::InvalidOption("expected COLUMN OPERATOR NUMBER, such as 'duration_ns > +5%'".into());
        let split = OPERATORS.into_iter().find_map(|operator| Some((operator, text.split_once(operator)?)));
        let (operator, (column, limit)) = split.ok_or_else(refuse)?;
        let (column, limit) = (column.trim(), limit.trim());
        let (signed, percent) = (limit.starts_with(['+', '-']), limit.ends_with('%'));
        let limit = limit.trim_end_matches('%').trim().parse().ok().filter(|limit: &f64| limit.is_finite());
        let suffixes = [("_before", Operand::Before), ("_after", Operand::After), ("_change_pct", Operand::ChangePct)];
        let spelled_out =
            suffixes.into_iter().find_map(|(suffix, operand)| Some((column.strip_suffix(suffix)?, operand)));
        let (quantity, operand) = spelled_out.unwrap_or(match (column, percent, signed) {
            ("total_change_ns", false, _) => ("total_duration_ns", Operand::Change),
            (_, true, _) => (column, Operand::ChangePct),
            (_, false, true) => (column, Operand::Change),
            (_, false, false) => (column, Operand::After),
        });
        let (Some(limit), false) = (limit, quantity.is_empty()) else { return Err(refuse()) };
        let bare_percent = percent && !signed && spelled_out.is_none();
        Ok(Self { text: text.trim().to_owned(), quantity: quantity.to_owned(), operand, operator, limit, bare_percent })
    }
}

impl Condition {
    /// The metric that the comparison must hold for this test, unless it is on a timing column.
    pub fn metric(&self) -> Option<&str> {
        Some(self.quantity.as_str()).filter(|name| !is_timing(name))
    }

    fn read(&self, diff: &Diff, row: &DiffRow) -> Option<f64> {
        let [before, after] = diff.values(row, &self.quantity);
        match self.operand {
            Operand::Before => before,
            Operand::After => after,
            Operand::Change => Some(after? - before?),
            // From zero, any change is larger than every limit.
            Operand::ChangePct => diff.change_pct(row, &self.quantity).or(Some((after? - before?) * f64::INFINITY)),
        }
    }

    fn holds(&self, value: f64) -> bool {
        match self.operator {
            ">=" => value >= self.limit,
            "<=" => value <= self.limit,
            "==" => value == self.limit,
            "!=" => value != self.limit,
            ">" => value > self.limit,
            _ => value < self.limit,
        }
    }
}

impl Diff {
    /// The matched rows for which `condition` holds. A test that no row can answer is an error, not a pass; one that
    /// some cannot answer adds to the warnings.
    pub fn test(&mut self, condition: &Condition) -> Result<Vec<Violation>, Error> {
        let (text, quantity, limit) = (&condition.text, &condition.quantity, condition.limit);
        if condition.bare_percent && self.metrics.iter().any(|metric| metric.name == *quantity && metric.unit == "%") {
            return Err(Error::InvalidOption(format!(
                "`{text}` is ambiguous: write +{limit}% or -{limit}% for a change, or {limit} for the value after"
            )));
        }
        let matched = self.rows.iter().enumerate().filter(|(_, row)| row.before.is_some() && row.after.is_some());
        let values: Vec<_> = matched.map(|(at, row)| (at, condition.read(self, row))).collect();
        let untested = values.iter().filter(|(_, value)| value.is_none()).count();
        if untested == values.len() {
            let cause =
                if values.is_empty() { "no row matches between the runs" } else { "it is null in every matched row" };
            return Err(Error::NoData(format!("cannot test `{text}`: {cause}")));
        }
        if untested > 0 {
            let rows = counted(untested as u64, "matched row");
            self.warnings.push(Message::warning(
                Code::ConditionNotTested,
                format!("`{text}` was not tested on {rows}, where it is null"),
            ));
        }
        let violation = |(at, _): (usize, Option<f64>)| {
            let row = &self.rows[at];
            let name = self.row_name(row);
            let [before, after] = self.values(row, quantity).map(|value| value.map_or("null".to_owned(), number));
            let change = self.change_pct(row, quantity).map_or(String::new(), |pct| format!(" ({pct:+.1}%)"));
            Violation { row: at, text: format!("{text}: {name} went from {before} to {after}{change}") }
        };
        Ok(values
            .into_iter()
            .filter(|(_, value)| value.is_some_and(|value| condition.holds(value)))
            .map(violation)
            .collect())
    }

    /// A row's keys in a few words.
    pub fn row_name(&self, row: &DiffRow) -> String {
        let part = |(key, value): (&String, &Option<KeyValue>)| match (key.as_str(), value) {
            (_, None) => format!("no {key}"),
            ("kernel", Some(KeyValue::Text(name))) => short_name(name),
            (_, Some(KeyValue::Number(number))) => format!("{key} {number}"),
            (_, Some(KeyValue::Text(text))) => text.clone(),
        };
        let parts: Vec<String> = self.keys.iter().zip(&row.key).map(part).collect();
        if parts.is_empty() { "all".to_owned() } else { parts.join(", ") }
    }
}
