//! A workspace's packages, as `cargo metadata` describes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcap_tests::workspace::{self, cargo};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Package {
    pub manifest_path: PathBuf,
    pub targets: Vec<Target>,
    pub dependencies: Vec<Dependency>,
    metadata: Option<Settings>,
}

#[derive(Deserialize)]
pub struct Target {
    kind: Vec<String>,
    pub src_path: PathBuf,
}

#[derive(Deserialize)]
pub struct Dependency {
    pub name: String,
    pub rename: Option<String>,
    /// Absent for an ordinary dependency.
    pub kind: Option<DependencyKind>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DependencyKind {
    Dev,
    Build,
}

/// Our tables under `[package.metadata]`.
#[derive(Deserialize)]
struct Settings {
    layers: Option<LayerSettings>,
    dependencies: Option<DependencySettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LayerSettings {
    order: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct DependencySettings {
    only_for_features: Vec<String>,
}

pub fn of_workspace(manifest: &Path) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let arguments = ["metadata", "--no-deps", "--format-version=1", "--manifest-path"];
    let metadata: Metadata = serde_json::from_str(&workspace::read(cargo().args(arguments).arg(manifest))?)
        .context("[package.metadata.layers] or [package.metadata.dependencies] is malformed in some manifest")?;
    Ok(metadata.packages)
}

impl Package {
    /// The top-level modules of each layer, lowest first, if the package declares them.
    pub fn layers(&self) -> Option<&[Vec<String>]> {
        Some(&self.metadata.as_ref()?.layers.as_ref()?.order)
    }

    pub fn only_for_features(&self) -> &[String] {
        let settings = self.metadata.as_ref().and_then(|settings| settings.dependencies.as_ref());
        settings.map_or(&[], |settings| &settings.only_for_features)
    }

    /// The library or, without one, the first program.
    pub fn main_target(&self) -> Option<&Target> {
        let shipped = self.targets.iter().filter(|target| !target.is_for_development() && !target.is("custom-build"));
        shipped.min_by_key(|target| target.is("bin"))
    }
}

impl Target {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }

    pub fn is_for_development(&self) -> bool {
        ["test", "example", "bench"].iter().any(|kind| self.is(kind))
    }
}
