//! Definition files and their layers.

use rcap_expr::{Definition, DefinitionFile, Definitions, ErrorKind, Gpu, Origin};

use crate::support::reference_data;

pub const SCHEMA: &str = include_str!("../fixtures/schema.yaml");
pub const KEYED: &str = include_str!("../fixtures/keyed.yaml");
pub const XML: &str = include_str!("../fixtures/counters.xml");
pub const NATIVE: &str = include_str!("../fixtures/native.defs");

fn loaded(arch: &str, file: &DefinitionFile) -> Definitions {
    let mut definitions = Definitions::empty(arch);
    definitions.add_file(file);
    definitions
}

#[test]
fn every_layout_gives_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("defs");
    for (text, line) in [(SCHEMA, 10), (KEYED, 9), (XML, 6), (NATIVE, 5)] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            [text.as_bytes().to_vec(), text.trim_end().replace('\n', "\r").into(), marked.clone().into_bytes(), utf16]
        {
            std::fs::write(&path, bytes).unwrap();
            let file = DefinitionFile::read(&path).unwrap();
            let definitions = loaded("gfx942:sramecc+", &file);
            let (hits, all) = (definitions.get("HITS").unwrap(), definitions.get("ALL").unwrap());
            assert_eq!((hits.block(), hits.event(), hits.description()), (Some("TCC"), Some(17), "Café"));
            assert_eq!(all.formula(), Some("reduce(HITS,sum)"));
            assert_eq!(all.origin().to_string(), format!("{}:{line}", path.display()));
            assert_eq!((file.definitions("gfx90a").len(), file.definitions("gfx9").len()), (1, 0));
        }
    }
}

#[test]
fn a_bad_entry_spoils_only_its_users_and_is_located() {
    let text = "good = 1\nbad [%] \"text\" = 1 +\n    2 * * 3\nuser = bad\nodd\n    all: SQ event 0x10\n";
    let definitions = loaded("gfx942", &DefinitionFile::parse(text, "my.defs").unwrap());
    assert!(definitions.requirements("good").is_ok());
    assert_eq!(
        definitions.requirements("user").unwrap_err().to_string(),
        "expected a number, a name or `(`, found `*`\n  in `bad` (my.defs:2)\n    2 * * 3\n        ^"
    );
    let error = definitions.requirements("odd").unwrap_err();
    assert_eq!(error.to_string(), "my.defs:6: `odd` has the event `0x10`, not a decimal number");
}

#[test]
fn a_broken_file_is_refused_with_the_place() {
    for (text, expected) in [
        ("a = 1\njust some words\n", "f:2: expected `NAME = FORMULA`"),
        ("<gfx9>\n<metric name=\"A\" expr=1></metric>\n", "f:3: the file ends before `</gfx9>`"),
        ("<gfx9 base=\"gfx8\">", "f:1: the base `gfx8` is not an earlier section"),
        ("A:\n  description: none\n", "architectures"),
        ("rocprofiler-sdk:\n  counters:\n  - name: [\n", "line 3"),
    ] {
        let error = DefinitionFile::parse(text, "f").unwrap_err();
        assert!(error.kind() == ErrorKind::File && error.message().contains(expected), "{error}");
    }
    let repeating = format!("a \"{}\"\n{}", "x".repeat(1 << 20), " all: 1\n".repeat(100_000));
    assert_eq!(DefinitionFile::parse(&repeating, "f").unwrap_err().kind(), ErrorKind::Limit);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge");
    std::fs::File::create(&path).unwrap().set_len(1 << 32).unwrap();
    assert_eq!(DefinitionFile::read(&path).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn layers_rank_the_same_in_any_order_and_survive_storage() {
    let folder = tempfile::tempdir().unwrap();
    let rocm = "GPU_UTIL = 1\nTheirs = SQ_WAVES\nVALUBusy = 1\nSQ_WAVES\n    all: SQ event 99\n";
    std::fs::write(folder.path().join("config.yaml"), rocm).unwrap();
    std::fs::write(folder.path().join("counter_defs.yaml"), "Older = 1").unwrap();
    let mut definitions = Definitions::builtin("gfx942");
    definitions.define("ipc", "3").unwrap();
    definitions.add_file(&DefinitionFile::parse("ipc = 2\nVALUBusy = 2\n", "mine").unwrap());
    definitions.add_rocm(folder.path()).unwrap();

    let mut restored = Definitions::builtin("gfx942");
    for used in definitions.used_by(&["ipc", "VALUBusy", "GPU_UTIL", "Theirs"]) {
        let stored = match (used.block(), used.event()) {
            (Some(block), Some(event)) => Definition::counter(used.name(), block, event),
            _ => Definition::metric(used.name(), used.formula().unwrap()),
        };
        restored.add(stored.with_origin(Origin::from_text(&used.origin().to_string())));
    }
    for definitions in [definitions, restored] {
        let formula = |name| definitions.get(name).map(|found| found.formula().unwrap().to_owned());
        assert_eq!(["ipc", "VALUBusy", "Theirs"].map(|name| formula(name).unwrap()), ["3", "2", "SQ_WAVES"]);
        assert_eq!(*definitions.get("GPU_UTIL").unwrap().origin(), Origin::Builtin);
        assert_eq!((definitions.get("SQ_WAVES").unwrap().event(), formula("Older")), (Some(99), None));
    }
}

#[test]
fn all_of_amds_definitions_load_in_every_layout() {
    for (layout, architectures) in [("xml", 15), ("yaml-keyed", 16), ("yaml-schema1", 20)] {
        let Some(folder) = reference_data(&format!("counter-defs/{layout}")) else { return };
        let names = ["basic_counters.xml", "derived_counters.xml", "counter_defs.yaml"];
        let paths = names.iter().map(|name| folder.join(name)).filter(|path| path.exists());
        let files: Vec<_> = paths.map(|path| DefinitionFile::read(&path).unwrap()).collect();
        assert!(files[0].architectures().len() >= architectures, "{layout} {:?}", files[0].architectures());
        for arch in files[0].architectures() {
            let mut definitions = Definitions::empty(arch);
            files.iter().for_each(|file| assert!(definitions.add_file(file) > 0 || arch == "gfx900"));
            let faults: Vec<_> =
                definitions.iter().filter_map(|found| definitions.requirements(found.name()).err()).collect();
            assert!(faults.is_empty(), "{layout} {arch}: {faults:#?}");
        }
        let (gpu, mut layered) = (Gpu::typical("gfx90a").unwrap(), Definitions::builtin("gfx90a"));
        let before = layered.list(&gpu).len();
        layered.add_rocm(&folder).unwrap();
        assert!(layered.list(&gpu).len() > before + 50, "{layout}");
    }
}
