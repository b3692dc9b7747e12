use crate::fixture::*;
use crate::harness::Folder;

const KERNELS: [&str; 6] = [
    "syncClusters(int*)",
    "void srcClamp<float>(float*)",
    "ncclDevKernel_Generic",
    "void c10d::intra_node_comm::oneShotAllReduceKernel<8u, true>(c10::BFloat16*)",
    "halo_exchange",
    "ncclUnpack",
];

/// Which of [`KERNELS`] get the verdict `communication`, if `rcap` stored these changes.
fn collectives(recorded: &[&str], flags: &str) -> Vec<usize> {
    let rows: Vec<Row> = (1..).zip(KERNELS).map(|(id, kernel)| row(id, kernel, 100_000 - id, &[])).collect();
    let mut recording = Recording::of(Vec::new(), &rows);
    recording.run().collectives = recorded.iter().map(|&change| change.into()).collect();
    let summary = Folder::with(&recording).run(&format!("run.rcap --format json {flags}")).json();
    (0..KERNELS.len()).filter(|&at| summary["kernels"][at]["verdict"] == "communication").collect()
}

#[test]
fn collectives_are_known_by_whole_words_of_their_names() {
    assert_eq!(collectives(&[], ""), [2, 3, 5]);
}

#[test]
fn what_rcap_was_told_holds_until_ranalyze_is_told_otherwise() {
    let recorded = ["halo", "-ncclUnpack"];
    assert_eq!(collectives(&recorded, ""), [2, 3, 4]);
    assert_eq!(collectives(&[], "--collective halo --not-collective ncclUnpack"), [2, 3, 4]);
    assert_eq!(collectives(&recorded, "--not-collective halo --collective ncclUnpack"), [2, 3, 5]);
    Folder::with(&hits()).refuses("run.rcap --collective 'halo.*'", "no pattern");
}
