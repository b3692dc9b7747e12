//! `perfetto` and `report` as commands. What they draw is tested in `rcap-viewers`, which these must agree with.

use std::fs;

use rcap_analyze_core::group::Key;
use rcap_analyze_core::store::{Options, Store};
use rcap_analyze_core::view::{Filter, View};
use rcap_viewers::{perfetto, report};

use crate::fixture::*;
use crate::harness::Folder;

#[test]
fn the_flags_reach_the_viewers() {
    let folder = Folder::with(&hits());
    let (mut options, mut filter) = (Options::default(), Filter::default());
    options.formulas.push(("twice".into(), "2*TCC_MISS".into()));
    filter.kernels = vec!["a".parse().unwrap()];
    let view = View::new(Store::open(&[folder.path("run.rcap")], &options).unwrap().into(), filter).unwrap();
    let (mut traced, mut reported) = (perfetto::Options::default(), report::Options::default());
    traced.metrics = vec!["l2_hit_pct".into(), "twice".into()];
    traced.dims = "xcc".parse().unwrap();
    reported.metrics = traced.metrics.clone();

    let [mut trace, mut page, mut comparison] = [const { Vec::new() }; 3];
    view.query(|scan| perfetto::write(scan, &traced, &mut trace)).value.unwrap();
    view.query(|scan| report::write(scan, &reported, &mut page)).value.unwrap();
    view.query(|scan| report::write_comparison([scan, scan], &[Key::Kernel], &reported, &mut comparison))
        .value
        .unwrap();
    for (command, expected) in
        [("perfetto run.rcap --dims xcc", trace), ("report run.rcap", page), ("diff run.rcap run.rcap", comparison)]
    {
        folder.run(&format!("{command} --kernel a -m l2_hit_pct -e twice=2*TCC_MISS -o out.html"));
        assert!(fs::read(folder.path("out.html")).unwrap() == expected, "{command}");
    }
}

#[test]
fn the_warnings_of_a_trace_are_printed() {
    let rows = [row(1, "a", 10, &[]), row(2, "a", 10, &[]).with(|row| row.dispatch.time = None)];
    let folder = Folder::with(&Recording::of(Vec::new(), &rows));
    folder.run("perfetto run.rcap -o out").warns("warning: the trace leaves out 1 dispatch").warns("with 1 dispatch;");
}

#[test]
fn what_cannot_be_drawn_is_refused_and_leaves_no_file() {
    let folder = Folder::with(&hits());
    folder
        .save("untimed.rcap", &Recording::of(Vec::new(), &[row(1, "a", 10, &[]).with(|row| row.dispatch.time = None)]));
    for (arguments, cause) in [
        ("untimed.rcap -o out", "has times"),
        ("run.rcap -o out --kernel absent", "nothing to draw"),
        ("run.rcap -o out -m no_such_metric", "no_such_metric"),
        ("run.rcap -o run.rcap", "overwrite the input"),
        ("run.rcap -o absent/out", "absent/out"),
    ] {
        folder.refuses(&format!("perfetto {arguments}"), cause);
    }
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 2);
}
