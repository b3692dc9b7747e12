//! Finds dependencies that no source names.
//!
//! One that is there only to turn features on is listed in its package's manifest:
//!
//! ```toml
//! [package.metadata.dependencies]
//! only-for-features = ["serde_json"]
//! ```

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::packages::{DependencyKind, Package, Target};
use super::source;

pub fn check_package(package: &Package) -> Result<Vec<String>> {
    let (mut in_product, mut in_build_script, mut in_tests) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for target in &package.targets {
        let named = if target.is("custom-build") {
            &mut in_build_script
        } else if target.is_for_development() {
            &mut in_tests
        } else {
            &mut in_product
        };
        named.extend(path_roots(target)?);
    }
    let mut faults = Vec::new();
    for dependency in package.dependencies.iter().filter(|it| !package.only_for_features().contains(&it.name)) {
        let name = dependency.rename.as_ref().unwrap_or(&dependency.name).replace('-', "_");
        let advice = match dependency.kind {
            None if in_product.contains(&name) => continue,
            None if in_tests.contains(&name) => "is used by tests and examples alone; move it to [dev-dependencies]",
            Some(DependencyKind::Dev) if in_product.contains(&name) || in_tests.contains(&name) => continue,
            Some(DependencyKind::Build) if in_build_script.contains(&name) => continue,
            _ => "is not used; remove it",
        };
        faults.push(format!("{}: the dependency `{}` {advice}", package.manifest_path.display(), dependency.name));
    }
    Ok(faults)
}

/// The names in a target that can be those of crates.
fn path_roots(target: &Target) -> Result<Vec<String>> {
    let modules = source::modules(&target.src_path)?;
    let mentions = modules.iter().flat_map(|module| &module.items).flat_map(source::mentions);
    let paths = mentions.filter(|mention| mention.segments.len() > 1 || mention.binds.is_some());
    Ok(paths.filter_map(|mention| mention.segments.into_iter().next()).collect())
}

/// Finds the entries of `[workspace.dependencies]` that no package takes, other than the workspace's own crates.
pub fn check_workspace(manifest: &Path, packages: &[Package]) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(manifest).with_context(|| format!("cannot read {}", manifest.display()))?;
    let table: toml::Table = text.parse()?;
    let declared = table.get("workspace").and_then(|workspace| workspace.get("dependencies")?.as_table());
    let dependencies = packages.iter().flat_map(|package| &package.dependencies);
    let taken: BTreeSet<_> = dependencies.map(|it| it.rename.as_ref().unwrap_or(&it.name)).collect();
    let unused =
        declared.into_iter().flatten().filter(|(name, entry)| !taken.contains(name) && entry.get("path").is_none());
    Ok(unused
        .map(|(name, _)| format!("{}: no package uses the dependency `{name}`; remove it", manifest.display()))
        .collect())
}
