//! Numbers and names as people read them. Files never use these: they hold full precision and whole names.

mod differences;
mod names;

pub use names::{make_distinct, short_name, short_names};

/// A number to about three significant digits, with thousands set apart: `0.0421`, `93.2`, `16,384`.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size < 1e-4 && size > 0.0) => format!("{value:.2e}"),
        size if size >= 99.95 || value.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        // What rounds up to a power of ten has that power's digits.
        size => format!("{value:.*}", (2.0 - (size / 0.9995).log10().floor()) as usize),
    }
}

/// A whole number with thousands set apart.
pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// Nanoseconds in the unit that suits them: `850 ns`, `17.4 µs`, `2.05 s`.
pub fn duration(ns: f64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// Bytes in the unit that suits them: `512 B`, `8 MiB`.
pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// A percentage: `63%`, `4.2%`.
pub fn percent(value: f64) -> String {
    match value.abs() {
        0.0 | 9.95.. => format!("{value:.0}%"),
        ..0.05 => "<0.1%".to_owned(),
        _ => format!("{value:.1}%"),
    }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    format!("{} {}", number(value), units[unit])
}

/// `1 dispatch`, `2 dispatches`.
pub fn counted(amount: u64, noun: &str) -> String {
    let (stem, ending) = match noun.strip_suffix('y') {
        _ if amount == 1 => (noun, ""),
        Some(stem) => (stem, "ies"),
        None if noun.ends_with("ch") || noun.ends_with('s') => (noun, "es"),
        None => (noun, "s"),
    };
    format!("{} {stem}{ending}", count(amount))
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of<T: AsRef<str>>(items: &[T], most: usize) -> String {
    let shown = items.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A word as a POSIX shell must be given it.
pub(crate) fn shell_word(word: &str) -> String {
    // Quoting fails only on a NUL, which no real argument holds.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.04213, 93.24, 99.97, 16384.0, -1234567.8, 2e-7].map(number);
        assert_eq!(shown, ["0", "0.0421", "93.2", "100", "16,384", "-1,234,568", "2.00e-7"]);
        assert_eq!([850.0, 17_440.0, 2.05e9, 7.2e12].map(duration), ["850 ns", "17.4 µs", "2.05 s", "7,200 s"]);
        assert_eq!([999.4, 999.7, 9_994.0, 9_997.0].map(duration), ["999 ns", "1.00 µs", "9.99 µs", "10.0 µs"]);
    }
}
