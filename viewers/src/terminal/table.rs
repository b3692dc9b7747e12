//! A table's readable selection: the columns that tell rows apart, and those that were asked for.

use rcap_analyze_core::column::{self, ColumnData, Role, Table};
use rcap_analyze_core::text;

use super::grid::{self, Column};
use super::paint::{FAINT, PLAIN, bar};

/// Up to this many rows, a table that is too wide, and has more values than rows, is turned on its side.
const FEW_ROWS: usize = 16;

const BAR_WIDTH: usize = 4;

/// One piece of a table. Columns that do not fit side by side continue below, beside their keys again.
pub fn table(table: &Table, width: usize) -> String {
    let with_role = |role| table.columns.iter().filter(move |column| column.role == role);
    let shown = |role, bars| with_role(role).map(|column| spell(column, table.height(), bars)).collect::<Vec<_>>();
    let (keys, values) = (shown(Role::Key, false), shown(Role::Value, true));
    if grid::narrowest(keys.iter().chain(&values)) <= width {
        return grid::lines(&keys.iter().chain(&values).collect::<Vec<_>>(), width).concat();
    }
    let values = shown(Role::Value, false);
    if (1..=FEW_ROWS).contains(&table.height())
        && values.len() > table.height()
        && grid::narrowest(keys.iter().chain(&values)) > width
    {
        let units = with_role(Role::Key).chain(with_role(Role::Value)).map(unit);
        let (names, rows) = turn(keys.iter().chain(&values).zip(units).collect(), table.height());
        return panels(&[names], &rows, width).map(|lines| lines[1..].concat()).collect::<Vec<_>>().join("\n");
    }
    panels(&keys, &values, width).map(|lines| lines.concat()).collect::<Vec<_>>().join("\n")
}

/// The lines of each panel: the keys, and as many of the values as fit beside them.
fn panels<'a>(keys: &'a [Column], values: &'a [Column], width: usize) -> impl Iterator<Item = Vec<String>> {
    let mut panels: Vec<Vec<&Column>> = vec![keys.iter().collect()];
    for value in values {
        let has_room = |panel: &[&Column]| {
            panel.len() == keys.len() || grid::narrowest(panel.iter().copied().chain([value])) <= width
        };
        match panels.last_mut().filter(|panel| has_room(panel)) {
            Some(panel) => panel.push(value),
            None => panels.push(keys.iter().chain([value]).collect()),
        }
    }
    panels.into_iter().map(move |panel| grid::lines(&panel, width))
}

/// The unit, unless each value carries its own.
fn unit(column: &column::Column) -> &str {
    if matches!(column.unit.as_str(), "ns" | "bytes" | "%") { "" } else { &column.unit }
}

/// The columns' names with their units, and a column for each row.
fn turn(columns: Vec<(&Column, &str)>, rows: usize) -> (Column, Vec<Column>) {
    let name = |(column, unit): &(&Column, &str)| match *unit {
        "" => column.heading.clone(),
        unit => format!("{} ({unit})", column.heading),
    };
    let row =
        |row: usize| Column::styled("", columns.iter().map(|(column, _)| column.cells[row].clone())).flush_right();
    (Column::text("", columns.iter().map(name)).keep_whole(), (0..rows).map(row).collect())
}

/// A value with its unit, where that scales or is a single sign.
pub(super) fn quantity(value: f64, unit: &str) -> String {
    match unit {
        "ns" => text::duration(value),
        "bytes" => text::bytes(value),
        "%" => format!("{}%", text::number(value)),
        _ => text::number(value),
    }
}

fn spell(column: &column::Column, rows: usize, bars: bool) -> Column {
    let cell = |text: Option<String>| text.map_or(("-".to_owned(), FAINT), |text| (text, PLAIN));
    let heading = if column.unit == "ns" { column.name.trim_end_matches("_ns") } else { &column.name };
    let heading = heading.strip_suffix("_duration").unwrap_or(heading);
    match &column.data {
        ColumnData::String { words, rows } => {
            let words = if column.name == "kernel" { text::short_names(words) } else { words.clone() };
            Column::styled(heading, rows.iter().map(|word| cell(word.map(|word| words[word as usize].clone()))))
        }
        ColumnData::Integer(rows) if column.unit.is_empty() => {
            Column::styled(heading, rows.iter().map(|value| cell(value.map(|value| value.to_string())))).right()
        }
        _ => {
            let spelled = |value: f64| match quantity(value, &column.unit) {
                text if bars && column.unit == "%" => format!("{text} {:BAR_WIDTH$}", bar(value / 100.0, BAR_WIDTH)),
                text => text,
            };
            Column::styled(heading, (0..rows).map(|row| cell(column.number(row).map(spelled)))).right()
        }
    }
}
