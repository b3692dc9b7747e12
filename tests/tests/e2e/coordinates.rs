//! Every value of every block, under the coordinates at which the simulator produced it.

use rcap_tests::{Bed, Cell, CounterMode, Location, Model, Row, TruthLevel};

/// Two, so that a mix-up between a block's slots shows.
const EVENTS: [u32; 2] = [3, 9];

/// The blocks that `rcap` must offer.
fn required_blocks(model: Model) -> &'static str {
    match model {
        Model::Mi210 | Model::Mi300x => "CPC CPF GRBM SPI SQ TA TCA TCC TCP TD",
        Model::Rx7900xtx | Model::Rx9070xt | Model::W7800 => "GRBM SQ TA GL2C",
    }
}

/// Other blocks that aqlprofile knows on some model. `rcap` must refuse each one, or get it right.
const OTHER_BLOCKS: &str = "CPC CPF SPI TCP TD GDS GRBM_SE SQ_CS SX MCVML2 ATC ATCL2 GCEA RPB SDMA GL1A GL1C GL2A GCR \
    GUS CPG RLC CHA CHC GC_UTCL1 GC_UTCL2 GC_VML2 GC_VML2_SPM GCEA_SE GRBMH SQG";

fn names(block: &str) -> [String; 2] {
    EVENTS.map(|event| format!("PROBE_{block}_{event}"))
}

fn define(bed: &Bed, model: Model, blocks: &[&str]) {
    let mut text = String::from("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n");
    for block in blocks {
        for (name, event) in names(block).iter().zip(EVENTS) {
            let definition = format!("{{architectures: [{}], block: {block}, event: {event}}}", model.chip().gfx);
            text +=
                &format!("  - {{name: {name}, description: A probe, properties: [], definitions: [{definition}]}}\n");
        }
    }
    std::fs::write(bed.path("probes.yaml"), text).unwrap();
}

fn location(row: Row) -> Location {
    let index = |name| row.get(name).filter(|text| !text.is_empty()).map_or(0, |text| text.parse().unwrap());
    Location { xcc: index("xcc"), se: index("se"), sa: index("sa"), wgp: index("wgp"), instance: index("instance") }
}

/// The capture has one dispatch, and the truth one read.
#[track_caller]
fn cells_are_true(bed: &Bed, columns: &[String], block: &str, events: &[(u32, u32)]) {
    let table = bed.table(["run.rcap", "--dims", "all", "-m", &columns.join(",")]);
    let read = bed.truth().reads.pop().expect("counters were read");
    for (column, &event) in columns.iter().zip(events) {
        let counter =
            read.counters.iter().find(|counter| counter.block == block && (counter.event, counter.accumulate) == event);
        let mut expected = counter.unwrap_or_else(|| panic!("{block} event {event:?} was never read")).cells.clone();
        let mut found: Vec<_> = table.rows().map(|row| Cell { at: location(row), value: row.int(column) }).collect();
        expected.sort();
        found.sort();
        assert!(expected.iter().all(|cell| cell.value != 0), "{column} never counted");
        assert_eq!(found.len(), expected.len(), "cells of {column}");
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found, expected, "{column}");
        }
    }
}

fn distinct(model: Model) -> Bed {
    Bed::new().gpus([model]).counters(CounterMode::Distinct).truth_level(TruthLevel::Cells)
}

/// All blocks are counted in one pass, as they would be in use.
fn check(model: Model) {
    let bed = distinct(model);
    let mut blocks: Vec<_> = required_blocks(model).split(' ').collect();
    let others: Vec<_> = OTHER_BLOCKS.split_whitespace().filter(|block| !blocks.contains(block)).collect();
    blocks.extend(others.into_iter().filter(|block| {
        define(&bed, model, &[block]);
        bed.rcap(["run", "--dry-run", "--defs", "probes.yaml", "-m", &names(block).join(","), "true"]).status.success()
    }));
    println!("{model:?} offers {blocks:?}");
    define(&bed, model, &blocks);
    let all: Vec<_> = blocks.iter().flat_map(|block| names(block)).collect();
    bed.record(["--defs", "probes.yaml", "-m", &all.join(",")], "launches", ["1"]);
    for block in blocks {
        cells_are_true(&bed, &names(block), block, &EVENTS.map(|event| (event, 0)));
    }
}

#[test]
fn every_cell_is_true_on_the_mi210() {
    check(Model::Mi210);
}

#[test]
fn every_cell_is_true_on_the_mi300x() {
    check(Model::Mi300x);
}

#[test]
fn every_cell_is_true_on_the_rx7900xtx() {
    check(Model::Rx7900xtx);
}

#[test]
fn every_cell_is_true_on_the_rx9070xt() {
    check(Model::Rx9070xt);
}

/// Accumulating makes aqlprofile reorder the events and hide a slot.
#[test]
fn an_accumulated_level_keeps_its_cells_and_its_neighbours() {
    let bed = distinct(Model::Mi300x);
    let level = "LEVEL:\n  architectures:\n    gfx942:\n      expression: accumulate(SQ_LEVEL_WAVES, HIGH_RES)\n  description: A level\n";
    std::fs::write(bed.path("level.yaml"), level).unwrap();
    let columns = ["SQ_INSTS", "LEVEL", "SQ_WAVES"].map(String::from);
    bed.record(["--defs", "level.yaml", "-m", &columns.join(",")], "launches", ["1"]);
    cells_are_true(&bed, &columns, "SQ", &[(25, 0), (5, 2), (4, 0)]);
}
