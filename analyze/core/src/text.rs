//! Numbers and names as people read them. Files never use these: they hold full precision and whole names.

use std::collections::{BTreeMap, BTreeSet};

/// A number to about three significant digits, with thousands set apart: `0.0421`, `93.2`, `16,384`.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size < 1e-4 && size > 0.0) => format!("{value:.2e}"),
        size if size >= 99.95 || value.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        size => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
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

/// Template arguments up to this length are kept as they are.
const SHORT_ARGUMENTS: usize = 48;

/// A kernel's name without return type, namespaces and parameters, and with long template arguments cut down to
/// the one that tells most: `void at::native::elementwise_kernel<4, at::native::MulFunctor<float>, …>(int)` becomes
/// `elementwise_kernel<…MulFunctor…>`.
pub fn short_name(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let (mut depth, mut start, mut arguments, mut end) = (0usize, 0, None, name.len());
    for (at, c) in name.char_indices() {
        match c {
            '(' if depth == 0 && at > start => {
                end = at;
                break;
            }
            '<' | '(' | '{' => {
                arguments = arguments.or((depth == 0 && c == '<').then_some(at));
                depth += 1;
            }
            '>' | ')' | '}' => depth = depth.saturating_sub(1),
            ':' if depth == 0 && name[..at].ends_with(':') => (start, arguments) = (at + 1, None),
            ' ' if depth == 0 && &name[..at] == "void" => start = at + 1,
            _ => {}
        }
    }
    let base = &name[start..arguments.unwrap_or(end)];
    if base.is_empty() {
        return name;
    }
    match without_namespaces(&name[start + base.len()..end]) {
        arguments if arguments.len() <= SHORT_ARGUMENTS => format!("{base}{arguments}"),
        arguments => match telling_word(&arguments) {
            Some(word) => format!("{base}<…{word}…>"),
            None => format!("{base}<…>"),
        },
    }
}

/// The [`short_name`] of each. Where different kernels would share one, a word that tells them apart is added.
pub fn short_names(names: &[impl AsRef<str>]) -> Vec<String> {
    let mut namesakes: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for name in names.iter().map(AsRef::as_ref) {
        namesakes.entry(short_name(name)).or_default().insert(name);
    }
    let mut shown: BTreeMap<&str, String> = BTreeMap::new();
    for (short, kernels) in &namesakes {
        let words = |name| str::split(name, |c| !is_word(c)).filter(|word| !word.is_empty());
        let mut users: BTreeMap<&str, usize> = BTreeMap::new();
        for word in kernels.iter().flat_map(|name| words(name).collect::<BTreeSet<_>>()) {
            *users.entry(word).or_default() += 1;
        }
        for (number, name) in (1..).zip(kernels) {
            let text = match words(name).find(|word| users[word] == 1) {
                _ if kernels.len() == 1 => short.clone(),
                Some(word) => format!("{short} ({word})"),
                None => format!("{short} (#{number})"),
            };
            shown.insert(name, text);
        }
    }
    names.iter().map(|name| shown[name.as_ref()].clone()).collect()
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn without_namespaces(text: &str) -> String {
    let mut pieces = text.rsplit("::");
    let last = pieces.next().unwrap_or_default();
    let mut kept: Vec<&str> = pieces.map(|piece| piece.trim_end_matches(is_word)).collect();
    kept.reverse();
    kept.concat() + last
}

/// Generic launchers are told apart by their functor, which is the first long word that is not itself a wrapper.
fn telling_word(arguments: &str) -> Option<&str> {
    const WRAPPERS: [&str; 8] =
        ["gpu_kernel", "aryFunctor", "TensorIterator", "_config", "unsigned", "operator", "BFloat16", "ReduceOp"];
    arguments
        .split(|c| !is_word(c))
        .filter(|word| word.len() >= 7 && word.starts_with(char::is_alphabetic))
        .find(|word| !WRAPPERS.iter().any(|wrapper| word.contains(wrapper)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.04213, 93.24, 99.97, 16384.0, -1234567.8, 2e-7].map(number);
        assert_eq!(shown, ["0", "0.0421", "93.2", "100", "16,384", "-1,234,568", "2.00e-7"]);
        assert_eq!([850.0, 17_440.0, 2.05e9, 7.2e12].map(duration), ["850 ns", "17.4 µs", "2.05 s", "7,200 s"]);
    }

    #[test]
    fn namesakes_are_told_apart() {
        let shown = short_names(&["f(int)", "g()", "f(float)", "f(int)", "h(a, b)", "h(b, a)"]);
        assert_eq!(shown, ["f (int)", "g", "f (float)", "f (int)", "h (#1)", "h (#2)"]);
    }

    #[test]
    fn short_names_keep_what_tells_kernels_apart() {
        for (full, short) in [
            ("vecCopy(double*, int)", "vecCopy"),
            ("void bench<int, 256, 8u>(int, int*)", "bench<int, 256, 8u>"),
            ("void a::(anonymous namespace)::b<c::d>::run<(e)1>(f::g)", "run<(e)1>"),
            (
                "void at::native::elementwise<4, at::native::BinaryFunctor<float, float, at::MulFunctor<float> > >(int)",
                "elementwise<…MulFunctor…>",
            ),
            ("Cijk_Ailk_Bljk", "Cijk_Ailk_Bljk"),
            ("(odd) name::", "(odd) name::"),
            ("<b>é", "<b>é"),
        ] {
            assert_eq!(short_name(full), short);
        }
    }
}
