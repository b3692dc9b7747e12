//! Other people's recordings from real GPUs, against the facts and metrics that a separate reader computed.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Folder, Outcome};

/// Each set's folder and its expected values.
fn sets() -> Option<Vec<(PathBuf, Value)>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/real");
    let Ok(entries) = root.read_dir() else {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", root.display());
        // Written past the harness's capture, so that the skip is seen.
        std::io::stderr().write_all(format!("SKIPPED: no {}\n", root.display()).as_bytes()).unwrap();
        return None;
    };
    let load = |set: PathBuf| {
        Some((set.clone(), serde_json::from_slice(&std::fs::read(set.join("expected.json")).ok()?).unwrap()))
    };
    Some(
        entries
            .filter_map(|entry| load(entry.unwrap().path()))
            .filter(|(set, _)| !set.ends_with("counter-inputs"))
            .collect(),
    )
}

fn set(name: &str) -> Option<(PathBuf, Value)> {
    Some(sets()?.into_iter().find(|(set, _)| set.ends_with(name)).unwrap())
}

fn ranalyze(line: &str, input: &Path) -> Value {
    let outcome = Outcome::of(Folder::new().command(line).arg(input).args(["--format", "json"]));
    assert_eq!(outcome.status, 0, "{line} {}: {}", input.display(), outcome.err);
    outcome.json()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn names(object: &Value) -> String {
    entries(object).map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(",")
}

#[track_caller]
fn assert_close(ours: &Value, expected: &Value, tolerance: f64, what: &str) {
    let is_close = match (ours.as_f64(), expected.as_f64()) {
        (Some(ours), Some(expected)) => (ours - expected).abs() <= tolerance * expected.abs(),
        _ => ours == expected,
    };
    assert!(is_close, "{what}: {ours}, not {expected}");
}

/// Returns the number of metrics compared.
fn check_golden(input: &Path, golden: &Value) -> usize {
    let mut line = format!("table --by all -m {}", names(&golden["metrics"]));
    line.extend(golden["kernel_name_prefix"].as_str().map(|prefix| format!(" --kernel '^{}'", regex::escape(prefix))));
    line.extend(entries(&golden["system_overrides"]).map(|(name, value)| format!(" --const {name}={value}")));
    let row = &ranalyze(&line, input)[0];
    assert_eq!(row["dispatches"], golden["dispatches"]);
    let check = |(name, metric): (&String, &Value)| {
        let tolerance = golden["relative_tolerance"].as_f64().unwrap();
        assert_close(row.get(name).unwrap(), &metric["pooled"], tolerance, &format!("{} {name}", input.display()));
    };
    entries(&golden["metrics"]).map(check).count()
}

#[test]
fn every_pooled_metric_is_reproduced_directly_and_once_imported() {
    let Some(sets) = sets() else { return };
    let mut compared = 0;
    for (set, expected) in sets {
        for golden in expected["goldens"].as_array().into_iter().flatten() {
            let (folder, input) = (Folder::new(), set.join(golden["directory"].as_str().unwrap()));
            folder.run(&format!("import '{}' -o run.rcap", input.display()));
            compared += check_golden(&input, golden) + check_golden(&folder.path("run.rcap"), golden);

            let gpu = &ranalyze("info", &input)["agents"][0];
            for (name, value) in
                entries(&golden["system"]).filter(|(name, _)| golden["system_overrides"].get(name).is_none())
            {
                let ours = if name == "gpu_arch" { &gpu["arch"] } else { &gpu["constants"][name] };
                assert_close(ours, if *value == 0 { &Value::Null } else { value }, 0.0, name);
            }
        }
    }
    assert!(compared >= 2 * 600, "{compared}");
}

#[test]
fn a_workloads_own_passes_give_what_its_merged_table_does() {
    let Some((set, expected)) = set("vcopy-mi350") else { return };
    let folder = Folder::new();
    for file in set
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
        .filter(|file| file.path().is_file() && file.file_name() != "pmc_perf.csv")
    {
        std::fs::copy(file.path(), folder.path(file.file_name())).unwrap();
    }
    assert_eq!(check_golden(&folder.path(""), &expected["goldens"][0]), 50);
}

fn check_dispatches(file: &Path, facts: &Value) {
    let what = |fact: &str| format!("{} {fact}", file.display());
    let totals = Some(names(&facts["counter_totals"])).filter(|names| !names.is_empty());
    let rows = ranalyze(&format!("table -m {}", totals.as_deref().unwrap_or("duration_ns")), file);
    let rows = rows.as_array().unwrap();
    let total = |name: &str| Value::from(rows.iter().filter_map(|row| row[name].as_f64()).sum::<f64>());
    assert_eq!(rows.len(), facts["dispatches"], "{}", what("dispatches"));
    assert_close(&total("duration_ns"), facts.get("total_duration_ns").unwrap_or(&0.into()), 0.0, &what("time"));
    entries(&facts["counter_totals"]).for_each(|(name, sum)| assert_close(&total(name), sum, 1e-9, &what(name)));
    for (fact, column) in
        [("gpus_used", "gpu"), ("queues_used", "queue")].into_iter().filter(|it| facts.get(it.0).is_some())
    {
        let distinct: std::collections::HashSet<_> = rows.iter().map(|row| row[column].as_u64()).collect();
        assert_eq!(distinct.len(), facts[fact], "{}", what(fact));
    }

    let kernels = ranalyze("table --by kernel -m duration_ns", file);
    assert_eq!(kernels.as_array().unwrap().len(), facts["kernels"], "{}", what("kernels"));
    if let Some(top) = facts.get("top_kernel") {
        let prefix = rcap_format::Kernel::new(top["name_prefix"].as_str().unwrap()).name();
        let (ours, prefix) = (kernels[0]["kernel"].as_str().unwrap(), prefix.split(" [").next().unwrap());
        assert!(ours.starts_with(prefix), "{}: {ours}", what(prefix));
        assert_eq!(kernels[0]["dispatches"], top["calls"], "{}", what("calls"));
        assert_close(&kernels[0]["total_duration_ns"], &top["total_duration_ns"], 0.0, &what("top time"));
    }
}

/// The counters that the first pass stores, with each channel counted, and the merged table's columns that it drops.
fn counter_count(file: &Path) -> u64 {
    let query = "sql 'select count(*) as n from (select distinct counter, xcc, instance from counters \
        where pass = 0 and value is not null) as cells'";
    let stored = ranalyze(query, file)[0]["n"].as_u64().unwrap();
    let header = csv::Reader::from_path(file).unwrap().headers().unwrap().clone();
    let is_hardware = |name: &str| ["SQ_", "GRBM_"].iter().any(|block| name.starts_with(block));
    let is_copy = |name: &str| {
        name.rsplit_once('_')
            .is_some_and(|(stem, number)| number.parse::<u32>().is_ok() && header.iter().any(|it| it == stem))
    };
    let dropped = header.iter().filter(|name| is_hardware(name) && (is_copy(name) || *name == "SQ_ACCUM_PREV_HIRES"));
    stored + dropped.count() as u64
}

#[test]
fn every_files_facts_are_reproduced() {
    let Some(sets) = sets() else { return };
    let mut checked = 0;
    for (file, facts) in
        sets.iter().flat_map(|(set, all)| entries(&all["files"]).map(|(name, facts)| (set.join(name), facts)))
    {
        let name = file.to_str().unwrap();
        let count = |table: &str| ranalyze(&format!("sql 'select count(*) as n from {table}'"), &file)[0]["n"].clone();
        if facts.get("dispatches").is_some() {
            check_dispatches(&file, facts);
        } else if name.ends_with("api_trace.csv") {
            assert_eq!(count("ranges"), facts["rows"], "{name}");
        } else if name.ends_with("copy_trace.csv") {
            assert_eq!(count("copies"), facts["rows"], "{name}");
        } else if facts.get("gpus").is_none() {
            // Statistics and allocations are not imported.
            Folder::new().refuses(&format!("info '{name}'"), "line 1: expected dispatches");
        }
        if let Some(expected) = facts.get("counters") {
            assert_eq!(counter_count(&file), *expected, "{name}");
        }
        if let Some(expected) = facts.get("gpus") {
            let capture = rcap_import::read(&[&file]).unwrap().remove(0).into_capture().unwrap();
            let agents = &capture.metadata().agents;
            let gpus: Vec<_> = agents.values().filter(|agent| agent.gpu.is_some()).collect();
            assert_eq!(gpus.len(), *expected, "{name}");
            assert!(facts.get("agents").is_none_or(|count| *count == agents.len()), "{name}");
            for (column, value) in entries(&facts["first_gpu"]).filter(|(column, _)| *column != "Logical_Node_Id") {
                let ours: Value = match column.as_str() {
                    "Name" => gpus[0].arch.clone().into(),
                    "Node_Id" => gpus[0].node.into(),
                    _ => gpus[0].properties[&column.to_lowercase()].into(),
                };
                assert_eq!(ours, *value, "{name} {column}");
            }
        }
        checked += 1;
    }
    assert!(checked >= 60, "{checked}");
}

#[test]
fn amds_statistics_follow_from_its_traces() {
    for (name, trace, statistics) in [
        ("v3-trace-stats-gfx950", "3785403_kernel_trace.csv", "3785403_kernel_stats.csv"),
        ("v1-laplacian-mi250x", "results.csv", "results.stats.csv"),
    ] {
        let Some((set, _)) = set(name) else { return };
        let ours = ranalyze("table --by kernel -m duration_ns", &set.join(trace));
        let figures = |row: &Value| ["dispatches", "total_duration_ns"].map(|name| row[name].as_f64().unwrap() as u64);
        let mut ours: Vec<_> = ours.as_array().unwrap().iter().map(figures).collect();
        let rows = csv::Reader::from_path(set.join(statistics)).unwrap().into_records().map(Result::unwrap);
        let mut theirs: Vec<_> = rows.map(|row| [1, 2].map(|at| row[at].parse::<u64>().unwrap())).collect();
        ours.sort_unstable();
        theirs.sort_unstable();
        assert_eq!(ours, theirs);
    }
}

#[test]
fn imported_files_are_small() {
    // The workloads' limits are what `zstd -19` makes of their pmc_perf.csv alone.
    for (name, folder, limit) in [
        ("v3-json-pytorch-gfx950", "", 8 * 43_915),
        ("mixbench-mi200-omniperf1", "", 108_547),
        ("gemm-mi325x-pair", "no_swizzle", 124_526),
        ("gemm-mi325x-pair", "swizzle", 115_627),
    ] {
        let (Some((set, _)), out) = (set(name), Folder::new()) else { return };
        out.run(&format!("import '{}' -o run.rcap", set.join(folder).display()));
        let size = out.path("run.rcap").metadata().unwrap().len();
        assert!(size < limit, "{name} {folder}: {size} bytes");
    }
}
