//! Rates and changes, as the report words them.

use rcap_analyze_core::text;

/// A rate that is given in units of 10⁹, with the prefix that suits it: `869 GB/s`, `1.31 PFLOP/s`.
pub(super) fn rate(giga: f64, unit: &str) -> String {
    let (scale, prefix) = match giga {
        0.0 => (1.0, ""),
        ..0.9995e-3 => (1e-6, "k"),
        ..0.9995 => (1e-3, "M"),
        ..999.5 => (1.0, "G"),
        ..999.5e3 => (1e3, "T"),
        _ => (1e6, "P"),
    };
    format!("{} {prefix}{unit}", text::number(giga / scale))
}

/// A change with its sign, its size worded by `show`.
pub(super) fn signed(change: f64, show: impl FnOnce(f64) -> String) -> String {
    let sign = match change {
        0.0 => "",
        ..0.0 => "−",
        _ => "+",
    };
    sign.to_owned() + &show(change.abs())
}

/// How much larger `after` is than `before`, in percent.
pub(super) fn percent_change(before: Option<f64>, after: Option<f64>) -> Option<f64> {
    let (before, after) = (before?, after?);
    Some(if before == after { 0.0 } else { 100.0 * (after - before) / before.abs() })
        .filter(|change| change.is_finite())
}
