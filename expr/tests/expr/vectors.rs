//! Conformance with AMD's language.

use rcap_expr::{DefinitionFile, Definitions};
use serde_json::{Value, json};

use crate::cases::Case;
use crate::support::{close, reference_data};

pub fn read_cases(file: &str) -> Option<Vec<Case>> {
    let text = std::fs::read_to_string(reference_data(&format!("expr/{file}.jsonl"))?).unwrap();
    Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

fn check(case: &Case, definitions: &Definitions) {
    for (check, result) in case.checks.iter().zip(case.results(definitions).unwrap()) {
        let (expect, context) = (&check["expect"], format!("{} {}: {result}", case.id, check["metric"]));
        assert_eq!((&result["error"], &result["dims"]), (&expect["error"], &expect["dims"]), "{context}");
        let numbers = |grid: &Value| serde_json::from_value::<Vec<f64>>(grid["values"].clone()).unwrap_or_default();
        assert_eq!(numbers(&result).len(), numbers(expect).len(), "{context}");
        assert!(numbers(&result).into_iter().zip(numbers(expect)).all(|(a, b)| close(a, b, 1e-9)), "{context}");
        if let Some(requires) = check.get("requires") {
            let found = definitions.requirements_with(check["metric"].as_str().unwrap(), &case.constants()).unwrap();
            let mut counters: Vec<_> = found.counters.iter().map(ToString::to_string).collect();
            counters.sort();
            assert_eq!(&json!({"counters": counters, "constants": found.constants}), requires, "{context}");
        }
    }
}

#[test]
fn every_vector_passes() {
    for (file, checks) in [("handpicked", 414), ("random", 225), ("gfx90a", 212), ("gfx942", 154), ("gfx1100", 40)] {
        let Some(cases) = read_cases(file) else { return };
        cases.iter().for_each(|case| check(case, &case.definitions()));
        assert!(cases.iter().map(|case| case.checks.len()).sum::<usize>() >= checks);
    }
}

#[test]
fn shipped_metrics_pass_when_loaded_from_amds_file() {
    let Some(path) = reference_data("counter-defs/yaml-schema1/counter_defs.yaml") else { return };
    let file = DefinitionFile::read(&path).unwrap();
    for arch in ["gfx90a", "gfx942", "gfx1100"] {
        let mut definitions = Definitions::empty(arch);
        definitions.add_file(&file);
        check(&read_cases(arch).unwrap()[0], &definitions);
    }
}

#[test]
fn our_formulas_for_amds_names_give_amds_values() {
    for arch in ["gfx90a", "gfx942", "gfx1100"] {
        let Some(mut cases) = read_cases(arch) else { return };
        let (ours, case) = (Definitions::builtin(arch), &mut cases[0]);
        case.checks.retain(|check| ours.get(check["metric"].as_str().unwrap()).is_some());
        case.checks.iter_mut().for_each(|check| drop(check.as_object_mut().unwrap().remove("requires")));
        assert!(case.checks.len() > 30);
        check(case, &ours);
    }
}

#[test]
fn a_case_of_our_own() {
    let case: Case = serde_json::from_value(json!({
        "counters": {"A": "TCC"},
        "definitions": {"M": "100-A", "Z": "1/(A-A)", "S": "select(A,[DIMENSION_SHADER_ENGINE=[1:9]])", "C": "C+1"},
        "inputs": {"A": {"dims": [["DIMENSION_SHADER_ENGINE", [0, 1]], ["DIMENSION_XCC", [0, 1]]], "values": [1, 2, 3, 4]}},
        "checks": [
            {"metric": "M", "expect": {
                "dims": [["DIMENSION_XCC", [0, 1]], ["DIMENSION_SHADER_ENGINE", [0, 1]]], "values": [99, 97, 98, 96]}},
            {"metric": "Z", "expect": {
                "dims": [["DIMENSION_XCC", [0, 1]], ["DIMENSION_SHADER_ENGINE", [0, 1]]], "values": [0, 0, 0, 0]}},
            {"metric": "S", "expect": {"dims": [["DIMENSION_XCC", [0, 1]]], "values": [3, 4]}},
            {"metric": "C", "expect": {"error": "cycle"}},
        ],
    }))
    .unwrap();
    check(&case, &case.definitions());
}
