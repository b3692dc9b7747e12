//! Metrics that are compiled together must come out as each does alone.

use rcap_analyze_core::store::Options;
use rcap_fixtures::*;

use crate::support::*;

const FORMULAS: [(&str, &str); 7] = [
    ("first", "A / CYCLES"),
    // The same counter, which this metric must read from the second pass.
    ("second", "B / CYCLES"),
    ("both", "A + B"),
    ("rate", "(A + B) / duration_ns"),
    ("second_rate", "B / duration_ns"),
    ("most", "reduce(A, max) + first"),
    ("lacking", "SQ_WAVES + A"),
];

fn two_passes(is_rotated: bool) -> Vec<u8> {
    let mut recording = Recording::of(
        vec![per_die("A"), scalar("CYCLES")],
        &[row(1, "k", 10, &[1, 3, 2]), row(2, "k", 10, &[5, 7, 6])],
    );
    let counters = vec![scalar("B"), scalar("CYCLES")];
    if is_rotated {
        recording.run().replay = Some(rcap_format::ReplayMode::Rotate);
    }
    let (source, first_id) = if is_rotated { (recording.pass(counters), 3) } else { (recording.rerun(counters), 1) };
    recording.add(source, &[row(first_id, "k", 20, &[100, 50]), row(first_id + 1, "k", 40, &[200, 25])]);
    recording.bytes()
}

fn options() -> Options {
    let mut options = Options::default();
    options.formulas = FORMULAS.map(|(name, formula)| (name.into(), formula.into())).into();
    options
}

#[test]
fn a_counter_that_two_passes_have_is_read_from_each_metrics_own() {
    let view = whole(&store_with(&[two_passes(false)], &options()));
    let names = FORMULAS.map(|(name, _)| name);
    assert_eq!(table(&view, "dispatch", &names, &names.join(",")).value, "2,2,104,5.4,5,5, 2,8,212,6.2,5,9,");
    assert_eq!(table(&view, "kernel", &names, &names.join(",")).value, "2,4,158,5.8,5,7,");
}

#[test]
fn no_metric_depends_on_its_company_or_its_position() {
    for is_rotated in [false, true] {
        let view = whole(&store_with(&[two_passes(is_rotated)], &options()));
        let mut names = FORMULAS.map(|(name, _)| name);
        for by in ["dispatch", "kernel"] {
            let alone = names.map(|name| (name, table(&view, by, &[name], name).value));
            for _ in 0..names.len() {
                names.rotate_left(1);
                for (name, expected) in &alone {
                    assert_eq!(&table(&view, by, &names, name).value, expected, "{name} among {names:?} by {by}");
                }
            }
        }
    }
}
