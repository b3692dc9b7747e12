use rcap_analyze_core::message::Code;
use rcap_analyze_core::store::Store;
use rcap_analyze_core::view::{Filter, View};
use rcap_fixtures::*;

use crate::support::*;

/// Two runs of a program. The second launches `b` before `a`, and lacks `c`.
fn replayed() -> Recording {
    let first = [row(1, "a", 10, &[1]), row(2, "b", 10, &[2]), row(3, "a", 10, &[3]), row(4, "c", 10, &[4])];
    let mut recording = Recording::of(vec![scalar("SQ_WAVES")], &first);
    let second = recording.rerun(vec![scalar("SQ_INSTS")]);
    recording.add(second, &[row(1, "b", 10, &[20]), row(2, "a", 10, &[10]), row(3, "a", 10, &[30])]);
    recording
}

fn joined(view: &View) -> String {
    table(view, "dispatch", &["SQ_WAVES", "SQ_INSTS"], "kernel,SQ_WAVES,SQ_INSTS").value
}

#[test]
fn views_of_one_store_filter_apart_and_open_no_file() {
    let store = store(&[replayed().bytes()]);
    let only_a = view(&store, |filter| filter.kernels = vec!["a".parse().unwrap()]);
    let second_launches = view(&store, |filter| filter.launches = "2".parse().ok());
    let early = view(&store, |filter| filter.time = "..2500us".parse().ok());
    assert_eq!(joined(&second_launches), "a,3,30");
    assert_eq!(joined(&only_a), "a,1,10 a,3,30");
    assert_eq!(joined(&early), "a,1,10 b,2,20");
    assert_eq!(joined(&whole(&store)), "a,1,10 b,2,20 a,3,30 c,4,");
}

#[test]
fn a_view_warns_only_of_the_unmatched_dispatches_that_it_keeps() {
    let store = store(&[replayed().bytes()]);
    let without_c = view(&store, |filter| filter.excluded_kernels = vec!["c".parse().unwrap()]);
    assert_eq!(codes(without_c.messages()), []);
    assert_eq!(codes(whole(&store).messages()), [Code::UnmatchedDispatches]);
    assert_eq!(codes(store.load_messages()), []);
}

#[test]
fn a_rank_that_one_view_leaves_out_is_there_for_the_next() {
    let store = store(&[0, 1].map(|number| rank(number, 0, Some(1)).bytes()));
    let waves = |ranks: &str| {
        table(&view(&store, |filter| filter.ranks = ranks.parse().ok()), "rank", &["SQ_WAVES"], "rank,SQ_WAVES").value
    };
    assert_eq!([waves("1"), waves("0"), waves("0-")], ["1,2", "0,1", "1,2 0,1"]);
}

#[test]
fn threads_share_a_store_from_its_first_view_on() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<Store>();
    is_shareable::<View>();
    let store = &store(&[replayed().bytes()]);
    std::thread::scope(|scope| {
        for (kernel, expected) in [("a", "a,1,10 a,3,30"), ("b", "b,2,20"), ("c", "c,4,")].repeat(3) {
            scope.spawn(move || {
                assert_eq!(joined(&view(store, |filter| filter.kernels = vec![kernel.parse().unwrap()])), expected)
            });
        }
    });
}

#[test]
fn a_bad_filter_is_an_error_with_a_code() {
    let mut filter = Filter::default();
    filter.launches = "0-2".parse().ok();
    assert_eq!(View::new(store(&[hits().bytes()]), filter).err().map(|error| error.code()), Some("invalid_option"));
}
