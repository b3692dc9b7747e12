//! rocprofv3's counter input files.

use rcap_expr::{CounterInput, DefinitionFile, Definitions, Request};
use serde_json::{Value, json};

use crate::planner::assert_fits;
use crate::support::reference_data;

fn groups(input: &CounterInput) -> Vec<Vec<&str>> {
    let groups = input.jobs.iter().flat_map(|job| &job.groups);
    groups.map(|group| group.iter().map(|request| request.name.as_str()).collect()).collect()
}

#[test]
fn text_has_passes_and_filters() {
    let text = &include_str!("../fixtures/passes.txt").trim_end().replace('\n', "\r\n");
    let input = CounterInput::parse(text, "in").unwrap();
    assert_eq!(groups(&input), [&["A", "B[3]"][..], &["SQ_LEVEL_WAVES", "accumulate(SQ_LEVEL_WAVES,HIGH_RES)", "C"]]);
    let job = &input.jobs[1];
    assert_eq!((job.groups[0][2].device, &job.gpus[..]), (Some(1), &[0, 2][..]));
    assert_eq!(job.kernel_include.as_deref(), Some(r"a\(int\)|b"));
    assert!(input.warnings[0].starts_with("in:5: `range` is ignored"));
}

#[test]
fn yaml_and_json_agree() {
    let (yaml, json) = (include_str!("../fixtures/jobs.yaml"), include_str!("../fixtures/jobs.json"));
    let input = CounterInput::parse(yaml, "in").unwrap();
    assert_eq!(input, CounterInput::parse(json, "in").unwrap());
    assert_eq!(groups(&input), [&["A", "B[3]"][..], &["A"], &["B", "C"]]);
    assert_eq!((&input.jobs[0].launches[..], input.jobs[1].rotation_interval), (&[1..=2, 7..=7][..], Some(1)));
    assert_eq!(input.warnings, ["in: `kernel_includ_regex` is ignored; did you mean `kernel_include_regex`?"]);
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("", "in: has no `pmc:` line"),
        ("pmc: A\nB C\n", "in:2: expected `pmc:`"),
        ("pmc: A:device=x", "in:1: expected NAME or NAME:device=N"),
        ("jobs:\n- kernel_iteration_range: 5-2\n", "in: job 1, `kernel_iteration_range`: expected N or N-M"),
        ("{\"jobs\": [\n{\"pmc\": ", "in:2: "),
    ] {
        let error = CounterInput::parse(text, "in").unwrap_err();
        assert!(error.message().starts_with(expected), "{error}");
    }
    assert_eq!(Request::parse_list("accumulate(X, LOW_RES),Y").unwrap()[0].name, "accumulate(X,LOW_RES)");
}

#[test]
fn real_inputs_read_and_plan_with_the_catalogue_alone() {
    let Some(folder) = reference_data("real/counter-inputs") else { return };
    let expected: Value = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    for (file, facts) in expected["files"].as_object().unwrap() {
        let Some(passes) = facts.get("passes").or(facts.get("rotating_groups")) else {
            let mut definitions = Definitions::builtin("gfx942");
            definitions.add_file(&DefinitionFile::read(&folder.join(file)).unwrap());
            assert_eq!(definitions.plan(&[facts["defines"][0].as_str().unwrap()]).unwrap().passes.len(), 1);
            continue;
        };
        let input = CounterInput::read(&folder.join(file)).unwrap();
        assert_eq!(&json!(groups(&input)), passes, "{file}");
        for arch in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
            assert_eq!(
                Definitions::builtin(arch).plan_groups(&groups(&input)).unwrap().passes.len(),
                groups(&input).len()
            );
        }
    }
    let ranges = CounterInput::read(&folder.join("iteration-ranges.json")).unwrap();
    assert_eq!(ranges.jobs[0].launches, [1..=1, 3..=3, 5..=5, 8..=12]);
}

#[test]
fn each_of_rocprof_computes_passes_is_one_of_ours() {
    for (set, arch) in [
        ("vcopy-mi200", "gfx90a"),
        ("vcopy-mi300x", "gfx942"),
        ("vcopy-mi300x-long", "gfx942"),
        ("vcopy-mi350", "gfx950"),
    ] {
        let Some(folder) = reference_data(&format!("real/{set}/perfmon")) else { return };
        let mut installed = Definitions::builtin(arch);
        if arch == "gfx950" {
            installed.add_rocm(&reference_data("counter-defs/yaml-schema1").unwrap()).unwrap();
        }
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt")) {
            let input = CounterInput::read(&path).unwrap();
            let mut with_extras = installed.clone();
            if path.with_extension("yaml").exists() {
                with_extras.add_file(&DefinitionFile::read(&path.with_extension("yaml")).unwrap());
            }
            let plan = with_extras.plan_groups(&groups(&input)).unwrap_or_else(|error| panic!("{path:?}: {error}"));
            assert_fits(&plan, arch);
            assert_eq!(plan.passes.len(), groups(&input).len(), "{path:?}");
            assert_eq!(installed.plan_groups(&groups(&input)).unwrap(), plan, "indexed names need no definitions");
        }
    }
}
