//! Applies the conditions of `--fail-if`, so that a real change fails and noise does not.

use super::condition::Operand;
use super::{Condition, Diff, DiffRow, KeyValue};
use crate::error::Error;
use crate::group::{Durations, Group};
use crate::message::{Code, Message};
use crate::text::{counted, duration, number, short_name, some_of};

/// A change is passed over in a row that has less than this share of the kernel time, before and after.
const TRIFLING_SHARE: f64 = 0.01;

/// Quartiles of fewer launches say nothing.
const FEWEST_FOR_QUARTILES: u64 = 5;

/// A reason for a gate to fail.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The condition, what it holds for, and the values.
    pub text: String,
}

fn total_ns(group: &Option<Group>) -> f64 {
    group.as_ref().and_then(|group| group.durations.total()).unwrap_or(0.0)
}

impl DiffRow {
    /// Whether its launches are as many, and as long within their spread. One slow launch makes the standard error
    /// hide any change, so the middle halves of the durations must overlap too.
    fn is_within_noise(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return false };
        let is_above = |high: &Durations, low: &Durations| high.quantile(0.25) > low.quantile(0.75);
        let (first, second) = (&before.durations, &after.durations);
        let has_shifted = first.count().min(second.count()) >= FEWEST_FOR_QUARTILES
            && (is_above(first, second) || is_above(second, first));
        self.beyond_noise() == Some(false) && !has_shifted
    }

    fn has_same_launches(&self) -> bool {
        self.before.as_ref().map(|group| group.dispatches) == self.after.as_ref().map(|group| group.dispatches)
    }
}

impl Diff {
    /// Where `condition` holds: in matched rows and, for a change in time, in the total kernel time.
    ///
    /// A test that nothing can answer is an error, not a pass. The warnings say which rows could not be tested, and
    /// which were passed over.
    pub fn test(&mut self, condition: &Condition) -> Result<Vec<Violation>, Error> {
        let (text, quantity, limit) = (&condition.text, &condition.quantity, condition.limit);
        if condition.bare_percent && self.metrics.iter().any(|metric| metric.name == *quantity && metric.unit == "%") {
            return Err(Error::InvalidOption(format!(
                "`{text}` is ambiguous: write +{limit}% or -{limit}% for a change, or {limit} for the value after"
            )));
        }
        let of_total = self.test_total(condition);
        let matched = self.rows.iter().filter(|row| row.before.is_some() && row.after.is_some());
        let operands: Vec<_> = matched.map(|row| (row, condition.operand_of(self.values(row, quantity)))).collect();
        let untested = operands.iter().filter(|(_, operand)| operand.is_none()).count();
        if untested == operands.len() && of_total.is_none() {
            let cause =
                if operands.is_empty() { "no row matches between the runs" } else { "it is null in every matched row" };
            return Err(Error::NoData(format!("cannot test `{text}`: {cause}")));
        }
        let holding =
            operands.into_iter().filter(|(_, operand)| operand.is_some_and(|operand| condition.holds(operand)));
        let totals = self.totals_ns();
        let (passed_over, failing): (Vec<_>, Vec<_>) =
            holding.map(|(row, _)| row).partition(|row| is_negligible(condition, row, totals));
        let violation = |row: &DiffRow| {
            let [before, after] = self.values(row, quantity).map(|value| value.map_or("null".to_owned(), number));
            let change = self.change_pct(row, quantity).map_or(String::new(), |pct| format!(" ({pct:+.1}%)"));
            Violation { text: format!("{text}: {} went from {before} to {after}{change}", self.row_name(row)) }
        };
        let violations = failing.into_iter().map(violation).chain(of_total).collect();
        if !passed_over.is_empty() {
            let names: Vec<String> = passed_over.into_iter().map(|row| self.row_name(row)).collect();
            let text = format!(
                "`{text}` also holds for {} within noise or with under 1% of the time, which do not fail it: {}. Choose one \
                 with --kernel to test it alone",
                counted(names.len() as u64, "row"),
                some_of(&names, 3),
            );
            self.warnings.push(Message::note(Code::ConditionPassedOver, text));
        }
        if untested > 0 {
            let text =
                format!("`{text}` was not tested on {}, where it is null", counted(untested as u64, "matched row"));
            self.warnings.push(Message::warning(Code::ConditionNotTested, text));
        }
        Ok(violations)
    }

    fn totals_ns(&self) -> [f64; 2] {
        [
            self.rows.iter().map(|row| total_ns(&row.before)).sum(),
            self.rows.iter().map(|row| total_ns(&row.after)).sum(),
        ]
    }

    /// The total has the added and removed rows, which no other test sees, and the many small ones that are passed over.
    fn test_total(&self, condition: &Condition) -> Option<Violation> {
        let applies = match (condition.operand, condition.quantity.as_str()) {
            (Operand::ChangePct, "stddev_duration_ns") => false,
            (Operand::ChangePct, quantity) => is_time(quantity),
            (Operand::Change, quantity) => quantity == "total_duration_ns",
            (Operand::Before | Operand::After, _) => false,
        };
        let [before, after] = self.totals_ns();
        let holds = |after: f64| {
            condition.operand_of([Some(before), Some(after)]).is_some_and(|operand| condition.holds(operand))
        };
        let is_one_row = matches!(&self.rows[..], [only] if only.status() == "matched" && only.has_same_launches());
        if !applies || is_one_row || before <= 0.0 || after <= 0.0 || !holds(after) {
            return None;
        }
        // It is no noise if it holds without the rows that are, or if these moved together by more than chance would.
        let noisy = || self.rows.iter().filter(|row| row.is_within_noise() && row.has_same_launches());
        let noise_ns: f64 = noisy().filter_map(DiffRow::total_change_ns).sum();
        let variance_of_sum =
            |group: &Group| group.durations.deviation().unwrap_or(0.0).powi(2) * group.durations.count() as f64;
        let variance: f64 = noisy().flat_map(|row| [&row.before, &row.after]).flatten().map(variance_of_sum).sum();
        (holds(after - noise_ns) || noise_ns.abs() > 2.0 * variance.sqrt()).then(|| {
            let (change, text) = (100.0 * (after - before) / before, &condition.text);
            Violation {
                text: format!(
                    "{text}: the total kernel time went from {} to {} ({change:+.1}%)",
                    duration(before),
                    duration(after)
                ),
            }
        })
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

fn is_time(quantity: &str) -> bool {
    quantity.ends_with("duration_ns") && super::table::is_timing(quantity)
}

/// Whether a condition that holds for a row is nevertheless no reason to fail. Levels and counts of launches are exact.
fn is_negligible(condition: &Condition, row: &DiffRow, [before_ns, after_ns]: [f64; 2]) -> bool {
    let quantity = condition.quantity.as_str();
    if matches!(condition.operand, Operand::Before | Operand::After) || quantity.ends_with("dispatches") {
        return false;
    }
    let is_trifle =
        total_ns(&row.before) < TRIFLING_SHARE * before_ns && total_ns(&row.after) < TRIFLING_SHARE * after_ns;
    // Extremes and spreads are what a user tests to catch outliers, which the noise of the mean would excuse.
    let is_noise = match quantity {
        "duration_ns" | "median_duration_ns" => row.is_within_noise(),
        "total_duration_ns" => row.is_within_noise() && row.has_same_launches(),
        _ => false,
    };
    is_trifle || is_noise
}
