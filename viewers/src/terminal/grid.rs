//! Columns of text, aligned and fitted to the window.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::paint::{PLAIN, STRONG, escape_controls, fit, paint};

const GAP: usize = 2;

/// Names are not cut below this width.
const NARROWEST_TEXT: usize = 24;

#[derive(Clone)]
pub(super) struct Column {
    pub heading: String,
    pub cells: Vec<(String, Style)>,
    flush_right: bool,
    can_be_cut: bool,
    width: usize,
}

impl Column {
    pub fn styled(heading: &str, cells: impl IntoIterator<Item = (String, Style)>) -> Self {
        let (heading, cells) =
            (escape_controls(heading), cells.into_iter().map(|(text, style)| (escape_controls(&text), style)));
        let cells: Vec<_> = cells.collect();
        let width = cells.iter().map(|(text, _)| text.width()).fold(heading.width(), usize::max);
        Self { heading, cells, flush_right: false, can_be_cut: true, width }
    }

    pub fn text(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        Self::styled(heading, cells.into_iter().map(|text| (text, PLAIN)))
    }

    pub fn numbers(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        Self::text(heading, cells).right()
    }

    /// For numbers.
    pub fn right(self) -> Self {
        self.flush_right().keep_whole()
    }

    pub fn flush_right(self) -> Self {
        Self { flush_right: true, ..self }
    }

    pub fn keep_whole(self) -> Self {
        Self { can_be_cut: false, ..self }
    }

    fn narrowest(&self) -> usize {
        if self.can_be_cut { self.width.min(NARROWEST_TEXT.max(self.heading.width())) } else { self.width }
    }
}

/// The least width that these columns can be shown in.
pub(super) fn narrowest<'a>(columns: impl IntoIterator<Item = &'a Column>) -> usize {
    columns.into_iter().map(|column| column.narrowest() + GAP).sum::<usize>().saturating_sub(GAP)
}

/// The heading's line, then one for each row. The widest texts are cut until all fits; numbers never are.
pub(super) fn lines(columns: &[&Column], width: usize) -> Vec<String> {
    let capped = |cap: usize| columns.iter().map(move |column| column.width.min(cap).max(column.narrowest()));
    let fits = |&cap: &usize| capped(cap).map(|width| width + GAP).sum::<usize>() <= width + GAP;
    let widths: Vec<usize> = capped((0..=width).rev().find(fits).unwrap_or(0)).collect();
    let line = |row: Option<usize>| {
        let mut line = String::new();
        for (column, &width) in columns.iter().zip(&widths) {
            let (text, style) =
                row.map_or((&column.heading, STRONG), |row| (&column.cells[row].0, column.cells[row].1));
            let text = fit(text, width);
            let spare = width.saturating_sub(text.width());
            let (before, after) = if column.flush_right { (spare, GAP) } else { (0, spare + GAP) };
            line +=
                &format!("{:before$}{}{:after$}", "", paint(if text.is_empty() { PLAIN } else { style }, &text), "");
        }
        line.trim_end().to_owned() + "\n"
    };
    let height = columns.first().map_or(0, |column| column.cells.len());
    std::iter::once(None).chain((0..height).map(Some)).map(line).collect()
}

pub(super) fn render(columns: &[Column], width: usize) -> String {
    lines(&columns.iter().collect::<Vec<_>>(), width).concat()
}
