use rcap_analyze_core::error::Error;
use rcap_analyze_core::message::Code;
use rcap_analyze_core::metrics::{Dims, Metrics};
use rcap_analyze_core::summary::summarise;
use rcap_fixtures::*;
use rcap_format::Status;

use crate::support::*;

#[test]
fn each_query_has_its_own_messages_every_time() {
    let view = whole(&store(&[hits().bytes()]));
    let messages = |metric| codes(&table(&view, "kernel", &[metric], "kernel").messages);
    for _ in 0..2 {
        assert_eq!(messages("SQ_WAVES"), [Code::MetricUnavailable, Code::HowToCollect]);
        assert_eq!(messages("l2_hit_pct"), []);
    }
    assert_eq!(codes(view.messages()), []);
}

#[test]
fn what_is_wrong_with_an_input_belongs_to_the_view() {
    let mut bytes = hits().bytes();
    bytes.truncate(bytes.len() - 5);
    let view = whole(&store(&[bytes]));
    assert_eq!(codes(view.messages()), [Code::DamagedData]);
    let answer = table(&view, "all", &["l2_hit_pct"], "dispatches");
    assert_eq!((answer.value.as_str(), codes(&answer.messages)), ("3", Vec::new()));
}

#[test]
fn an_empty_result_says_so() {
    let view = view(&store(&[hits().bytes()]), |filter| filter.gpus = "7".parse().ok());
    assert_eq!(codes(&table(&view, "dispatch", &[], "kernel").messages), [Code::NoRows]);
}

#[test]
fn the_warnings_of_a_summary_have_codes() {
    let hung = row(2, "b", 0, &[]).with(|row| {
        row.dispatch.time = None;
        row.dispatch.status = Status::Unfinished;
    });
    let mut recording = Recording::of(Vec::new(), &[row(1, "a", 0, &[]), hung]);
    recording.end.signal = Some(9);
    let summary = whole(&store(&[recording.bytes()])).query(|scan| summarise(scan, 8)).value;
    assert_eq!(
        codes(&summary.warnings),
        [Code::ProgramFailed, Code::UnfinishedDispatches, Code::ZeroDuration, Code::PartialTotal]
    );
}

#[test]
fn an_unknown_metric_is_an_error_that_can_be_matched() {
    let answer = whole(&store(&[hits().bytes()])).query(|scan| Metrics::new(scan, &["l2_hit_pc"], &Dims::Device).err());
    assert!(matches!(answer.value, Some(Error::Metric(error)) if error.kind() == rcap_expr::ErrorKind::UnknownName));
}
