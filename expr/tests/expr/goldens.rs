//! The headline metrics of recordings from real GPUs.

use std::collections::BTreeMap;
use std::path::Path;

use rcap_expr::Constants;
use serde_json::Value;

use crate::support::{Dispatch, close, reference_data};

/// Each column's mean over the kernel's dispatches, from a wide rocprof-compute file.
fn means(path: &Path, kernel: &str) -> Option<BTreeMap<String, f64>> {
    let mut reader = csv::Reader::from_path(path).ok()?;
    let header = reader.headers().unwrap().clone();
    let name = header.iter().position(|column| matches!(column, "Kernel_Name" | "KernelName"))?;
    let rows: Vec<_> = reader.records().map(Result::unwrap).filter(|row| row[name].starts_with(kernel)).collect();
    let mean = |of: &dyn Fn(&csv::StringRecord) -> Option<f64>| {
        Some(rows.iter().map(of).sum::<Option<f64>>()? / rows.len() as f64)
    };
    let mut means: BTreeMap<String, f64> = header
        .iter()
        .enumerate()
        .filter_map(|(at, column)| Some((column.into(), mean(&|row| row[at].parse().ok())?)))
        .collect();
    let column = |names: [&str; 2]| header.iter().position(|column| names.contains(&column));
    if let (Some(start), Some(end)) = (column(["Start_Timestamp", "BeginNs"]), column(["End_Timestamp", "EndNs"])) {
        // Timestamps are too large for a float to hold, and some have fractions.
        let time = |text: &str| {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            Some((whole.parse::<i64>().ok()?, format!("0.{fraction}").parse::<f64>().ok()?))
        };
        let duration = |row: &csv::StringRecord| {
            let (start, end) = (time(&row[start])?, time(&row[end])?);
            Some((end.0 - start.0) as f64 + end.1 - start.1)
        };
        means.insert("duration".into(), mean(&duration)?);
    }
    Some(means)
}

#[test]
fn pooled_goldens_come_out_of_our_formulas() {
    let Some(root) = reference_data("real") else { return };
    let mut compared = 0;
    // The long layout needs an importer, and is checked there.
    for set in [
        "gemm-mi325x-pair",
        "lds-conflict-mi300x-pair",
        "mixbench-mi200-omniperf1",
        "montecarlo-mi308x",
        "vcopy-mi200",
        "vcopy-mi300x",
        "vcopy-mi300x-timed",
        "vcopy-mi350",
    ] {
        let expected: Value =
            serde_json::from_slice(&std::fs::read(root.join(set).join("expected.json")).unwrap()).unwrap();
        for golden in expected["goldens"].as_array().unwrap() {
            let folder = root.join(set).join(golden["directory"].as_str().unwrap());
            let kernel = golden["kernel_name_prefix"].as_str().unwrap_or_default();
            let arch = golden["system"]["gpu_arch"].as_str().unwrap();
            let merged = means(&folder.join("pmc_perf.csv"), kernel).unwrap();
            let mut dispatch = Dispatch { constants: Constants::new(arch), ..Dispatch::on(arch) };
            dispatch.duration = Some(merged["duration"]).filter(|&time| time > 0.0).unwrap_or(f64::NAN);
            let system = golden["system"].as_object().unwrap();
            dispatch.constants.extend(system.iter().filter_map(|(name, value)| Some((name, value.as_f64()?))));
            let dispatch = merged.iter().fold(dispatch, |dispatch, (name, &mean)| dispatch.total(name, mean));

            for (name, metric) in golden["metrics"].as_object().unwrap() {
                let mut dispatch = dispatch.clone();
                let needs = dispatch.definitions.requirements(name).map(|needs| needs.counters).unwrap_or_default();
                for level in needs.iter().filter(|reading| reading.accumulate.flag() != 0) {
                    let Some(own) = means(&folder.join(format!("{}.csv", level.counter)), kernel) else { continue };
                    let Some(&accumulated) = own.get("SQ_ACCUM_PREV_HIRES") else { continue };
                    if name.ends_with("latency_cycles") {
                        let empty = Dispatch { offers: Vec::new(), values: Vec::new(), ..dispatch };
                        dispatch = own.iter().fold(empty, |dispatch, (name, &mean)| dispatch.total(name, mean));
                    }
                    dispatch = dispatch.total(&level.to_string(), accumulated);
                }
                let ours = dispatch.value(name).unwrap_or_else(|error| {
                    assert!(error.kind().is_unavailable(), "{set} {name}: {error}");
                    f64::NAN
                });
                let pooled = metric["pooled"].as_f64().unwrap_or(f64::NAN);
                assert!(
                    close(ours, pooled, golden["relative_tolerance"].as_f64().unwrap()),
                    "{set} {kernel} {name}: {ours}, not {pooled}"
                );
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 550);
}
