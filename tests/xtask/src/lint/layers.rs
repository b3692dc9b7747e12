//! Checks that a crate's modules import only from lower layers.
//!
//! A crate lists its top-level modules in its manifest, lowest layer first:
//!
//! ```toml
//! [package.metadata.layers]
//! order = [["os", "device"], ["channel"], ["queue"]]
//! ```
//!
//! The crate root is above every layer. A name that it imports or defines stands for the modules that it leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use syn::{Item, Type};

use super::source::{self, GLOB, Mention, Module};

/// The faults of the crate whose root is in `root_file`.
pub fn check(root_file: &Path, order: &[Vec<String>]) -> Result<Vec<String>> {
    let modules = source::modules(root_file)?;
    let root = Root::new(&modules);
    let (mut faults, mut layers) = (Vec::new(), BTreeMap::new());
    let mut fault_in_list = |text: String| faults.push(format!("{}: {text}", root_file.display()));
    for (layer, name) in order.iter().enumerate().flat_map(|(layer, names)| names.iter().map(move |name| (layer, name)))
    {
        if layers.insert(name.as_str(), layer).is_some() {
            fault_in_list(format!("`{name}` is in [package.metadata.layers] twice"));
        } else if !root.modules.contains(name.as_str()) {
            fault_in_list(format!("`{name}` is in [package.metadata.layers], but is not a top-level module"));
        }
    }
    for name in root.modules.iter().filter(|name| !layers.contains_key(*name)) {
        fault_in_list(format!("the module `{name}` has no layer; add it to [package.metadata.layers] in Cargo.toml"));
    }

    for module in &modules[1..] {
        let own = module.path[0].as_str();
        let Some(&own_layer) = layers.get(own) else { continue };
        for mention in module.items.iter().flat_map(source::mentions) {
            let Some(path) = from_root(&module.path, &mention.segments) else { continue };
            let at = format!("{}:{}", module.file.display(), mention.line);
            let Some(name) = path.first().filter(|&name| name != GLOB) else {
                if mention.binds.is_some() {
                    faults.push(format!("{at}: `{own}` imports the whole crate root; name the items that it uses"));
                }
                continue;
            };
            for used in root.modules_behind(name).into_iter().filter(|&used| used != own) {
                let relation = match layers.get(used) {
                    Some(&layer) if layer > own_layer => "a higher",
                    Some(&layer) if layer == own_layer => "the same",
                    _ => continue,
                };
                let written = mention.segments.join("::");
                faults.push(format!("{at}: `{own}` imports `{used}`, which is in {relation} layer ({written})"));
            }
        }
    }
    Ok(faults)
}

/// A path that begins with `crate`, `super` or `self`, as seen from the crate root.
fn from_root(module: &[String], segments: &[String]) -> Option<Vec<String>> {
    let (base, rest) = match segments.first()?.as_str() {
        "crate" => (&[][..], &segments[1..]),
        "self" => (module, &segments[1..]),
        "super" => (module, segments),
        _ => return None,
    };
    let ups = rest.iter().take_while(|&segment| segment == "super").count();
    Some([&base[..base.len().checked_sub(ups)?], &rest[ups..]].concat())
}

/// What the names in the crate root lead to.
struct Root<'a> {
    modules: BTreeSet<&'a str>,
    /// For each name, the other names of the root that its import or its definition mentions.
    links: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Root<'a> {
    fn new(all: &'a [Module]) -> Self {
        let modules = all.iter().filter_map(|module| module.path.first()).map(String::as_str).collect();
        let mut links = BTreeMap::<_, BTreeSet<_>>::new();
        let absolute = |mention: &Mention| from_root(&[], &mention.segments).unwrap_or(mention.segments.clone());
        for item in &all[0].items {
            for mention in source::mentions(item) {
                let path = absolute(&mention);
                let Some((_, glob_source)) = path.split_last() else { continue };
                let names = match (item, &mention.binds) {
                    (Item::Use(_), Some(name)) if name == GLOB => exported_names(all, glob_source, all.len()),
                    (Item::Use(_), Some(name)) => vec![name.clone()],
                    _ => Vec::from_iter(defined_name(item)),
                };
                names.into_iter().for_each(|name| _ = links.entry(name).or_default().insert(path[0].clone()));
            }
        }
        // An exported macro is named through the root, wherever it is defined.
        for (module, item) in all[1..].iter().flat_map(|module| module.items.iter().map(move |item| (module, item))) {
            if let Item::Macro(definition) = item
                && definition.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export"))
                && let Some(name) = &definition.ident
            {
                links.entry(name.to_string()).or_default().insert(module.path[0].clone());
            }
        }
        Self { modules, links }
    }

    fn modules_behind(&self, name: &str) -> BTreeSet<&'a str> {
        let (mut seen, mut pending, mut found) = (BTreeSet::new(), vec![name], BTreeSet::new());
        while let Some(name) = pending.pop() {
            if let Some(&module) = self.modules.get(name) {
                found.insert(module);
            } else if seen.insert(name) {
                pending.extend(self.links.get(name).into_iter().flatten().map(String::as_str));
            }
        }
        found
    }
}

/// The names that a glob import of the module at `path` can bring in. `depth` ends a circle of globs.
fn exported_names(all: &[Module], path: &[String], depth: usize) -> Vec<String> {
    let children = all.iter().filter_map(|module| module.path.split_last()).filter(|(_, parent)| *parent == path);
    let mut names: Vec<_> = children.map(|(name, _)| name.clone()).collect();
    for item in all.iter().filter(|module| module.path == path && depth > 0).flat_map(|module| &module.items) {
        match item {
            Item::Use(import) if !matches!(import.vis, syn::Visibility::Inherited) => {
                for Mention { segments, binds, .. } in source::mentions(item) {
                    if binds.as_deref() == Some(GLOB) {
                        let glob = from_root(path, &segments).unwrap_or([path, &segments].concat());
                        names.extend(exported_names(all, &glob[..glob.len() - 1], depth - 1));
                    } else {
                        names.extend(binds);
                    }
                }
            }
            Item::Impl(_) => {}
            _ => names.extend(defined_name(item)),
        }
    }
    names
}

/// The name that an item defines. An `impl` is part of its type's definition.
fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        Item::Impl(item) => match &*item.self_ty {
            Type::Path(path) => &path.path.segments.last()?.ident,
            _ => return None,
        },
        _ => return None,
    };
    Some(name.to_string())
}
