//! The tests of `--fail-if`.

use std::str::FromStr;

use super::table::is_timing;
use crate::error::Error;

/// A test on every matched row of a [`Diff`](super::Diff), written as `COLUMN OPERATOR NUMBER`.
///
/// `duration_ns > +5%` tests the relative change, `l2_hit_pct < -2` the change itself, and `l2_hit_pct < 80`, with no
/// sign, the value after. A column of [`Diff::table`](super::Diff::table), such as `duration_ns_before`, is tested as it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub(super) text: String,
    pub(super) quantity: String,
    pub(super) operand: Operand,
    operator: &'static str,
    pub(super) limit: f64,
    /// Whether the limit was a percentage without a sign, which for a share could mean either a change or a level.
    pub(super) bare_percent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Before,
    After,
    Change,
    ChangePct,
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

    /// The number that is tested, given the quantity before and after.
    pub(super) fn operand_of(&self, [before, after]: [Option<f64>; 2]) -> Option<f64> {
        match self.operand {
            Operand::Before => before,
            Operand::After => after,
            Operand::Change => Some(after? - before?),
            Operand::ChangePct if before? == after? => Some(0.0),
            // From zero, any change is larger than every limit.
            Operand::ChangePct => Some(100.0 * (after? - before?) / before?.abs()),
        }
    }

    pub(super) fn holds(&self, value: f64) -> bool {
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
