//! The stable API, as a program uses it.

use rcap_analyze::polars::prelude::DataFrame;
use rcap_analyze::{By, Code, Dataset, Error, Filter, Key, Message, Options, Query};
use rcap_fixtures::*;

fn open(recording: &Recording) -> Dataset {
    let file = tempfile::NamedTempFile::with_suffix(".rcap").unwrap();
    std::fs::write(&file, recording.bytes()).unwrap();
    Dataset::open(&[file.path()], &Options::default()).unwrap()
}

fn numbers(frame: &DataFrame, column: &str) -> Vec<Option<f64>> {
    frame.column(column).unwrap().f64().unwrap().iter().collect()
}

fn codes(messages: &[Message]) -> Vec<Code> {
    messages.iter().map(|message| message.code).collect()
}

#[test]
fn a_table_is_a_data_frame_and_its_warnings_are_the_data_sets() {
    let dataset = open(&hits());
    let frame: DataFrame = dataset.table(&Query::new(["l2_hit_pct", "ipc"], By::Keys(vec![Key::Kernel]))).unwrap();
    assert_eq!(numbers(&frame, "l2_hit_pct"), [Some(25.0), Some(20.0)]);
    assert_eq!(numbers(&frame, "ipc"), [None, None]);
    assert_eq!(codes(&dataset.messages()), [Code::MetricUnavailable, Code::HowToCollect]);
}

#[test]
fn other_queries_return_their_messages_and_leave_none_behind() {
    let dataset = open(&hits());
    let mut filter = Filter::default();
    filter.kernels = vec!["a".parse().unwrap()];
    let answer = dataset.with_filter(filter).unwrap().query(&Query::new(["l2_hit_pct"], By::Dispatch)).unwrap();
    assert_eq!((answer.value.height(), answer.messages), (2, Vec::new()));

    let answer = dataset.sql("select ipc, duration_ns from dispatches", None).unwrap();
    assert_eq!(numbers(&answer.value, "duration_ns"), [Some(100.0), Some(5000.0), Some(300.0)]);
    assert_eq!(codes(&answer.messages), [Code::MetricUnavailable, Code::HowToCollect]);
    assert!(matches!(dataset.sql("select * from nowhere", None), Err(Error::Sql(_))));

    assert_eq!(dataset.summary(1).value.kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), ["b"]);
    assert!(dataset.computable_metrics().contains(&"l2_hit_pct".to_owned()));
    assert_eq!(dataset.messages(), []);
}

#[test]
fn two_runs_are_compared() {
    let mut after = Recording::of(Vec::new(), &[row(1, "b", 7500, &[])]);
    after.run().serialised = true;
    let answer = open(&hits()).diff(&open(&after), &[Key::Kernel], None).unwrap();
    assert_eq!(numbers(&answer.value, "total_change_ns"), [Some(2500.0), Some(-400.0)]);
    assert_eq!(codes(&answer.messages), [Code::NotComparable]);
}
