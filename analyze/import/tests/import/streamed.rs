//! Streaming performance counters, which give each hardware unit several samples during one dispatch.

use rcap_format::Dimension::{Instance, Se, Xcc};

use crate::database::{PROCESS, database};
use crate::support::*;

fn with_rows(rows: impl IntoIterator<Item = (usize, String, u64)>) -> Imported {
    let header = "Dispatch_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n";
    let rows: String =
        rows.into_iter().map(|(id, name, value)| format!("{id},64,k,\"{name}\",{value},0,0\n")).collect();
    Folder::new().with("out_spm_counter_collection_trace.csv", header.to_owned() + &rows).run()
}

fn dims(run: &Imported) -> Vec<(rcap_format::Dimension, u32)> {
    run.0.metadata().layouts.values().next().unwrap().counters[0].dims.clone()
}

#[test]
fn samples_add_up_within_the_cell_that_their_name_gives() {
    let cell = |se, value| (1, format!("SQ_WAVES[XCC: 0, SE: {se}, Instance: 0]"), value);
    let run = with_rows([cell(1, 100), cell(0, 50), cell(0, 150), cell(1, 300), cell(0, 0)]);
    assert_eq!(
        (run.dispatches(), dims(&run)),
        (vec!["0/1 k NaN SQ_WAVES=200,400".into()], vec![(Xcc, 1), (Se, 2), (Instance, 1)])
    );
    assert_eq!(with_rows([cell(0, 1), cell(2, 3)]).dispatches(), ["0/1 k NaN SQ_WAVES=1,NaN,3"]);
}

#[test]
fn dispatches_with_different_numbers_of_samples_share_one_layout() {
    let run = with_rows((1..=40).flat_map(|id| (0..id).map(move |_| (id, "A[XCC: 0]".to_owned(), 2))));
    assert_eq!(run.0.dispatch_chunks().len(), 1);
    assert!(run.dispatches().contains(&"0/40 k NaN A=80".to_owned()));
}

#[test]
fn coordinates_that_make_no_grid_keep_their_names() {
    for names in
        [["A[XCC: 0]", "A[SE: 1]"], ["A[XCC: 0, SE: 0]", "A[XCC: 500, SE: 500]"], ["A[XCC: 0, XCC: 1]", "A[Y: 1]"]]
    {
        let line = with_rows(names.map(|name| (1, name.to_owned(), 7))).dispatches().remove(0);
        names.iter().for_each(|name| assert_says(&line, &format!("{name}=7")));
    }
}

#[test]
fn samples_in_a_database_are_not_taken_for_hardware_instances() {
    let read = |rows: &str| {
        let table = "DROP TABLE rocpd_pmc_event; CREATE TABLE rocpd_pmc_event \
            (guid DEFAULT 'g', event_id DEFAULT 3, pmc_id DEFAULT 3, sample_id, value, xcc, shader_engine, instance);";
        let rows =
            format!("INSERT INTO rocpd_pmc_event (sample_id, value, xcc, shader_engine, instance) VALUES {rows}");
        Folder::new().with("77_results.db", database(&(PROCESS.replace('@', "") + table + &rows))).run()
    };
    let located = read("(1, 100, 0, 0, 0), (1, 10, 1, 0, 0), (2, 300, 0, 0, 0), (2, 30, 1, 0, 0)");
    assert_eq!(located.dispatches(), ["0/1 scale 1000 in step SQ_WAVES=400,40"]);
    assert_eq!(dims(&located), [(Xcc, 2), (Se, 1), (Instance, 1)]);
    let unlocated = read("(1, 100, NULL, NULL, NULL), (2, 300, NULL, NULL, NULL)");
    assert_eq!(unlocated.dispatches(), ["0/1 scale 1000 in step SQ_WAVES=400"]);
}
