//! The small grammars that `rcap`, `ranalyze` and counter input files share, so that none reads them differently.

use std::borrow::Cow;
use std::ops::RangeInclusive;

/// Splits a list of names at commas and blanks, but not within `accumulate(X, HIGH_RES)`.
pub fn split_names(list: &str) -> impl Iterator<Item = String> {
    let mut in_parentheses = false;
    let words = list.split(move |c: char| {
        in_parentheses = c == '(' || (in_parentheses && c != ')');
        !in_parentheses && (c == ',' || c.is_whitespace())
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace(char::is_whitespace, ""))
}

/// The name and the formula of `NAME=FORMULA`.
pub fn split_assignment(text: &str) -> Option<(&str, &str)> {
    // In a formula without a name, the first `=` is that of a `select`.
    let (name, formula) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty() && !name.contains('('))?;
    Some((name.trim(), formula.trim()))
}

/// Reads `7`, `2-3` or `10-`. A range that ends before it begins is refused.
pub fn parse_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = first.trim().parse().ok()?;
    let last = if last.trim().is_empty() { u64::MAX } else { last.trim().parse().ok()? };
    (first <= last).then_some(first..=last)
}

/// The text of a CSV cell, with a leading `'` where a spreadsheet would otherwise run it as a formula.
pub fn guard_csv_cell(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}
