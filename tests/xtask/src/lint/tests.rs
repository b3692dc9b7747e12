//! The two checks, on small workspaces that break each rule.

use super::{Check, faults};

/// The faults of a workspace of one package, without their folder.
fn lint(check: Check, manifest: &str, files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let manifest = format!("[workspace]\n[package]\nname = 'subject'\nedition = '2024'\n{manifest}");
    for (name, text) in files.iter().chain(&[("Cargo.toml", manifest.as_str())]) {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), text).unwrap();
    }
    faults(check, &root).unwrap()
}

const LAYERS: &str = "[package.metadata.layers]\norder = [['low'], ['middle', 'peer'], ['high']]";

/// The faults of a crate in which `middle` and the module within it hold this code.
fn with_middle(middle: &str, inner: &str) -> Vec<String> {
    let root = "mod low; mod middle; mod peer; mod high;
        pub use crate::high::{Top, Other as Renamed, deep::*};
        use low::Bottom;
        const LIMIT: u32 = low::LIMIT;
        type Alias = Vec<Top>;
        struct Plain;
        struct Holder;
        impl Holder { fn run() { self::high::run() } }";
    let high = "use crate::{low, middle::A, peer::*};
        #[macro_export] macro_rules! shout { () => {} }
        pub mod deep { pub struct Globbed; pub use self::deeper::*; mod deeper { pub fn far() {} } }";
    let files = [
        ("src/lib.rs", root),
        ("src/low.rs", ""),
        ("src/peer.rs", ""),
        ("src/high/mod.rs", high),
        ("src/middle.rs", &format!("mod inner;\n{middle}")),
        ("src/middle/inner.rs", inner),
    ];
    lint(Check::Layers, LAYERS, &files)
}

#[test]
fn imports_from_lower_layers_and_within_a_module_pass() {
    let middle = r#"use crate::{low::*, Bottom, LIMIT, Plain, middle::inner};
        /// Not [`crate::high::Top`].
        pub(crate) fn f(high: u32) -> &'static str { let _ = other::high::Top; "crate::high" }
        macro_rules! define { () => { pub(crate) struct A; pub(super) struct B; } }
        mod tests { use super::*; }"#;
    assert_eq!(
        with_middle(middle, "use super::{*, high}; use super::super::low; pub(in crate::middle) struct S;"),
        [""; 0]
    );
}

#[test]
fn an_import_from_a_higher_layer_fails_however_it_is_written() {
    for code in [
        "use crate::high;",
        "use crate::{low, high::{self as h}};",
        "use super::high::*;",
        "use self::super::high::Top;",
        "fn f() { crate::high::run() }",
        "fn f() { use crate::high::run; }",
        "fn f(_: Vec<Option<super::high::Top>>) {}",
        "impl crate::high::Trait for u8 {}",
        "fn f() { assert!(matches!(1, crate::high::ONE)); }",
        "macro_rules! m { () => { $crate::high::run() } }",
        "m! { use crate::{low, high::Top}; }",
        "#[serde(default = \"crate::high::default\")] struct S;",
        "mod inline { use super::super::high; }",
        "use crate::Top;",
        "use super::Renamed;",
        "use crate::Globbed;",
        "use crate::far;",
        "use crate::Alias;",
        "use crate::Holder;",
        "fn f() { crate::shout!() }",
    ] {
        let faults = with_middle(code, "");
        let expected = "src/middle.rs:2: `middle` imports `high`, which is in a higher layer";
        assert!(matches!(&faults[..], [fault] if fault.starts_with(expected)), "{code}: {faults:?}");
    }
    let expected = "src/middle/inner.rs:1: `middle` imports `high`, which is in a higher layer (super::super::Top)";
    assert_eq!(with_middle("", "use super::super::Top;"), [expected]);
}

#[test]
fn an_import_from_the_same_layer_or_of_the_whole_root_fails() {
    let expected = "src/middle.rs:2: `middle` imports `peer`, which is in the same layer (crate::peer::P)";
    assert_eq!(with_middle("use crate::peer::P;", ""), [expected]);
    for code in ["use crate::*;", "use super::*;", "use crate as root;", "use crate::{self as root};"] {
        let expected = "src/middle.rs:2: `middle` imports the whole crate root; name the items that it uses";
        assert_eq!(with_middle(code, ""), [expected], "{code}");
    }
}

#[test]
fn the_list_must_name_each_top_level_module_once() {
    let layers = "[package.metadata.layers]\norder = [['a', 'gone'], ['a']]";
    let files = [
        ("src/main.rs", "mod a {} #[path = 'other.rs'] mod new;".replace('\'', "\"")),
        ("src/other.rs", String::new()),
    ];
    let expected = [
        "src/main.rs: `gone` is in [package.metadata.layers], but is not a top-level module",
        "src/main.rs: `a` is in [package.metadata.layers] twice",
        "src/main.rs: the module `new` has no layer; add it to [package.metadata.layers] in Cargo.toml",
    ];
    assert_eq!(lint(Check::Layers, layers, &files.each_ref().map(|(name, text)| (*name, text.as_str()))), expected);
}

#[test]
fn a_dependency_must_be_named_by_the_targets_that_it_is_for() {
    let manifest = "
        [package.metadata.dependencies]
        only-for-features = ['unifier']
        [workspace.dependencies]
        by-import = '1'
        forgotten = '1'
        [dependencies]
        by-import.workspace = true
        by_derive = '1'
        by_macro = '1'
        by_attribute = '1'
        short = { package = 'long-name', version = '1' }
        unifier = '1'
        in_comment = '1'
        in_stray_file = '1'
        in_test = '1'
        variable = '1'
        [dev-dependencies]
        for_test = '1'
        idle_dev = '1'
        [build-dependencies]
        for_build = '1'
        by_macro = '1'";
    let library = r#"mod inner; use by_import as _;
        /// in_comment::f
        #[derive(by_derive::D)] #[serde(with = "by_attribute")] struct S;"#;
    let files = [
        ("src/lib.rs", library),
        ("src/inner.rs", "fn f(variable: u8) { short::f(variable); m!(by_macro::X, variable, \"variable::x\"); }"),
        ("src/stray.rs", "use in_stray_file;"),
        ("tests/it.rs", "use {in_test::A, for_test::B};"),
        ("build.rs", "fn main() { for_build::run() }"),
    ];
    let expected = [
        "Cargo.toml: no package uses the dependency `forgotten`; remove it",
        "Cargo.toml: the dependency `in_comment` is not used; remove it",
        "Cargo.toml: the dependency `in_stray_file` is not used; remove it",
        "Cargo.toml: the dependency `in_test` is used by tests and examples alone; move it to [dev-dependencies]",
        "Cargo.toml: the dependency `variable` is not used; remove it",
        "Cargo.toml: the dependency `idle_dev` is not used; remove it",
        "Cargo.toml: the dependency `by_macro` is not used; remove it",
    ];
    assert_eq!(lint(Check::Dependencies, manifest, &files), expected);
}
