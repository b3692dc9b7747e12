//! Each file of other people's recordings, against the facts that a separate reader found in it.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use crate::goldens::{assert_close, entries, names, ranalyze, sets};

/// What `ranalyze` makes of one file.
struct Read<'a> {
    file: &'a Path,
    info: Value,
    dispatches: Vec<Value>,
    kernels: Vec<Value>,
}

impl<'a> Read<'a> {
    fn new(file: &'a Path, facts: &Value) -> Self {
        let rows = |line: &str| match facts.get("dispatches") {
            Some(_) => ranalyze(line, file).as_array().unwrap().clone(),
            None => Vec::new(),
        };
        let totals = Some(names(&facts["counter_totals"])).filter(|names| !names.is_empty());
        let dispatches = rows(&format!("table -m {}", totals.as_deref().unwrap_or("duration_ns")));
        Self { file, info: ranalyze("info", file), dispatches, kernels: rows("table --by kernel -m duration_ns") }
    }

    fn count(&self, rows: &str) -> u64 {
        ranalyze(&format!("sql --as-recorded 'select count(*) as n from {rows}'"), self.file)[0]["n"].as_u64().unwrap()
    }

    fn total(&self, column: &str) -> Value {
        self.dispatches.iter().filter_map(|row| row[column].as_f64()).sum::<f64>().into()
    }

    fn distinct(&self, column: &str) -> Value {
        self.dispatches.iter().map(|row| row[column].as_u64()).collect::<HashSet<_>>().len().into()
    }

    /// The counters that the first pass stores, with each channel counted, and the merged table's columns that it drops.
    fn counters(&self) -> u64 {
        let stored = self.count(
            "(select distinct counter, xcc, instance from counters where pass = 0 and value is not null) as cells",
        );
        let header = csv::Reader::from_path(self.file).unwrap().headers().unwrap().clone();
        let is_hardware = |name: &str| ["SQ_", "GRBM_"].iter().any(|block| name.starts_with(block));
        let is_copy = |name: &str| {
            name.rsplit_once('_')
                .is_some_and(|(stem, number)| number.parse::<u32>().is_ok() && header.iter().any(|it| it == stem))
        };
        let dropped =
            header.iter().filter(|name| is_hardware(name) && (is_copy(name) || *name == "SQ_ACCUM_PREV_HIRES"));
        stored + dropped.count() as u64
    }

    /// A file's rows all go to one table, so the sum over the tables is their number.
    fn rows(&self) -> u64 {
        let others = ["events", "copies", "allocations", "statistics"].map(|kind| self.info[kind].as_u64().unwrap());
        self.count("counters where pass = 0 and value is not null") + others.iter().sum::<u64>()
    }

    fn gpus(&self) -> &[Value] {
        self.info["agents"].as_array().unwrap()
    }

    fn check(&self, fact: &str, expected: &Value) {
        let what = |detail: &str| format!("{} {fact} {detail}", self.file.display());
        let ours: Value = match fact {
            "dispatches" => self.dispatches.len().into(),
            "kernels" => self.kernels.len().into(),
            "total_duration_ns" => self.total("duration_ns"),
            "gpus_used" => self.distinct("gpu"),
            "queues_used" => self.distinct("queue"),
            "counters" => self.counters().into(),
            "rows" => self.rows().into(),
            "regions" => self.count("ranges").into(),
            "counter_values" | "counter_records" => self.count("counters").into(),
            "kernel_symbols" => self.info["processes"][0]["kernel_symbols"].clone(),
            "gpus" => self.gpus().len().into(),
            "agents" => {
                let capture = rcap_import::read(&[self.file]).unwrap().remove(0).into_capture().unwrap();
                capture.metadata().agents.len().into()
            }
            "counter_totals" => {
                return entries(expected)
                    .for_each(|(name, sum)| assert_close(&self.total(name), sum, 1e-9, &what(name)));
            }
            "first_gpu" => {
                return entries(expected)
                    .for_each(|(name, value)| assert_eq!(self.of_gpu(name), *value, "{}", what(name)));
            }
            "top_kernel" => return self.check_top(expected, &what("")),
            // Words that explain `total_duration_ns`.
            "duration_rule" => return,
            _ => panic!("{} is not checked", what("")),
        };
        assert_close(&ours, expected, 0.0, &what(""));
    }

    fn of_gpu(&self, column: &str) -> Value {
        let gpu = &self.gpus()[0];
        match column {
            "Name" => gpu["arch"].clone(),
            "Node_Id" => gpu["node"].clone(),
            "Logical_Node_Id" => gpu["attributes"]["logical_node"].as_str().unwrap().parse().unwrap(),
            _ => gpu["properties"][column.to_lowercase()].clone(),
        }
    }

    fn check_top(&self, expected: &Value, what: &str) {
        let top = &self.kernels[0];
        let prefix = rcap_format::Kernel::new(expected["name_prefix"].as_str().unwrap()).name();
        let ours = top["kernel"].as_str().unwrap();
        assert!(ours.starts_with(prefix.split(" [").next().unwrap()), "{what}: {ours}");
        assert_eq!(top["dispatches"], expected["calls"], "{what}");
        assert_close(&top["total_duration_ns"], &expected["total_duration_ns"], 0.0, what);
    }
}

#[test]
fn every_fact_of_every_file_is_reproduced() {
    let Some(sets) = sets() else { return };
    let mut checked = 0;
    for (set, expected) in &sets {
        for (name, facts) in entries(&expected["files"]) {
            let file = set.join(name);
            let read = Read::new(&file, facts);
            checked += entries(facts).map(|(fact, expected)| read.check(fact, expected)).count();
        }
    }
    assert!(checked >= 300, "{checked}");
}
