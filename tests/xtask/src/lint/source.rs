//! A crate's source, reduced to the paths that each of its modules names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Span, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit, Meta, UseTree};

/// The last segment of the path of a glob import.
pub const GLOB: &str = "*";

/// A module, with its own items and not those of the modules within it.
pub struct Module {
    /// Its path from the crate root, which is empty for the root itself.
    pub path: Vec<String>,
    pub file: PathBuf,
    pub items: Vec<Item>,
}

/// A path as it is written.
pub struct Mention {
    pub segments: Vec<String>,
    pub line: usize,
    /// For an import, the name that it brings into scope, or [`GLOB`].
    pub binds: Option<String>,
}

/// Every module of the crate whose root is in `file`, the root first.
pub fn modules(file: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    add_module(Vec::new(), file, parse(file)?, &folder_of(file), &mut modules)?;
    Ok(modules)
}

fn folder_of(file: &Path) -> PathBuf {
    file.with_file_name("")
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?.items)
}

/// `folder` is where the files of the module's children are.
fn add_module(path: Vec<String>, file: &Path, items: Vec<Item>, folder: &Path, all: &mut Vec<Module>) -> Result<()> {
    let (mut own, mut children) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Item::Mod(child) => children.push(child),
            other => own.push(other),
        }
    }
    all.push(Module { path: path.clone(), file: file.to_owned(), items: own });
    for child in children {
        let name = child.ident.to_string();
        let (path, child_folder) = ([&path[..], std::slice::from_ref(&name)].concat(), folder.join(&name));
        if let Some(stated) = stated_file(&child) {
            let file = folder_of(file).join(stated);
            add_module(path, &file, parse(&file)?, &folder_of(&file), all)?;
        } else if let Some((_, items)) = child.content {
            add_module(path, file, items, &child_folder, all)?;
        } else {
            let beside = child_folder.with_extension("rs");
            let file = if beside.exists() { beside } else { child_folder.join("mod.rs") };
            add_module(path, &file, parse(&file)?, &child_folder, all)?;
        }
    }
    Ok(())
}

/// The file that `#[path = "…"]` names.
fn stated_file(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// The paths in an item: in imports, types, expressions, attributes, and the bodies and arguments of macros.
pub fn mentions(item: &Item) -> Vec<Mention> {
    let mut collector = Collector(Vec::new());
    collector.visit_item(item);
    collector.0
}

struct Collector(Vec<Mention>);

impl Collector {
    fn add(&mut self, segments: Vec<String>, span: Span, binds: Option<String>) {
        self.0.push(Mention { segments, line: span.start().line, binds });
    }

    fn add_imports(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: String| if last == "self" { prefix.to_vec() } else { [prefix, &[last]].concat() };
        match tree {
            UseTree::Path(path) => self.add_imports(&[prefix, &[path.ident.to_string()]].concat(), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_imports(prefix, tree)),
            UseTree::Glob(glob) => self.add(with(GLOB.into()), glob.star_token.span, Some(GLOB.into())),
            UseTree::Rename(name) => {
                self.add(with(name.ident.to_string()), name.ident.span(), Some(name.rename.to_string()));
            }
            UseTree::Name(name) => {
                let segments = with(name.ident.to_string());
                let binds = segments.last().cloned();
                self.add(segments, name.ident.span(), binds);
            }
        }
    }

    /// Macros and attributes have no grammar that is known here, so any identifiers joined by `::` count as a path.
    fn add_tokens(&mut self, tokens: TokenStream, strings_are_paths: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':');
        let mut rest = &tokens[..];
        while let Some(token) = rest.split_off_first() {
            match token {
                TokenTree::Group(group) => self.add_tokens(group.stream(), strings_are_paths),
                TokenTree::Ident(first) => {
                    let mut segments = vec![first.to_string()];
                    while let [one, other, next, after @ ..] = rest
                        && is_colon(one)
                        && is_colon(other)
                    {
                        match next {
                            TokenTree::Ident(segment) => segments.push(segment.to_string()),
                            TokenTree::Group(group) => {
                                if let Ok(tree) = syn::parse2(TokenTree::from(group.clone()).into()) {
                                    self.add_imports(&std::mem::take(&mut segments), &tree);
                                }
                                break;
                            }
                            _ => break,
                        }
                        rest = after;
                    }
                    self.add(segments, first.span(), None);
                }
                // As in `#[serde(with = "serde_bytes")]`, which stands for `serde_bytes::serialize`.
                TokenTree::Literal(literal) if strings_are_paths => {
                    let text = literal.to_string();
                    let segments = text.trim_matches('"').split("::").chain(["_"]).map(String::from);
                    self.add(segments.collect(), literal.span(), None);
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Collector {
    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        self.add_imports(&[], &import.tree);
    }

    fn visit_item_extern_crate(&mut self, import: &syn::ItemExternCrate) {
        self.add(vec![import.ident.to_string()], import.ident.span(), Some(import.ident.to_string()));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|segment| segment.ident.to_string());
        self.add(segments.collect(), path.segments[0].ident.span(), None);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone(), false);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        match &attribute.meta {
            Meta::List(list) => {
                self.visit_path(&list.path);
                self.add_tokens(list.tokens.clone(), list.path.is_ident("serde"));
            }
            other => self.visit_meta(other),
        }
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
