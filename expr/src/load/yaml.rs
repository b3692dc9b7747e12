//! AMD's YAML: schema 1, under the key `rocprofiler-sdk`, and the older layout keyed by name.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::{Entry, from_fields};
use crate::{Error, ErrorKind};

pub(crate) fn from_yaml<T: DeserializeOwned>(text: &str, label: &str) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::FirstWins,
        // Python's YAML writer refers back to a list of architectures once per counter.
        budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Error::new(ErrorKind::File, format!("{label}: {error}")))
}

pub(super) fn parse(text: &str, label: &str) -> Result<Vec<Entry>, Error> {
    from_yaml::<Document>(text, label).map(|document| document.0)
}

#[derive(Deserialize)]
struct Schema {
    counters: Vec<Counter>,
}

#[derive(Deserialize)]
struct Counter {
    name: Spanned<String>,
    description: Option<String>,
    #[serde(default)]
    definitions: Vec<Fields>,
}

#[derive(Deserialize)]
struct Keyed {
    architectures: IndexMap<String, Spanned<Fields>>,
    description: Option<String>,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<String>,
    expression: Option<Spanned<String>>,
    description: Option<String>,
}

impl Fields {
    fn into_entry(self, name: &str, description: Option<&str>, line: u64) -> Entry {
        let expression = self.expression.as_ref();
        let formula = expression.map(|text| text.value.as_str());
        let description = self.description.as_deref().or(description).unwrap_or_default();
        Entry {
            definition: from_fields(name.trim(), self.block.as_deref(), self.event.as_deref(), formula)
                .with_description(description.trim()),
            line: expression.map_or(line, |text| text.referenced.line()) as usize,
            architectures: self.architectures,
        }
    }
}

struct Document(Vec<Entry>);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("counter definitions: the key `rocprofiler-sdk`, or one key per name")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut is_schema = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "rocprofiler-sdk" {
                is_schema = true;
                for Counter { name, description, definitions } in map.next_value::<Schema>()?.counters {
                    let entry =
                        |fields: Fields| fields.into_entry(&name.value, description.as_deref(), name.referenced.line());
                    self.0.extend(definitions.into_iter().map(entry));
                }
            } else if is_schema {
                map.next_value::<IgnoredAny>()?;
            } else {
                let Keyed { architectures, description } = map.next_value()?;
                for (joined, fields) in architectures {
                    let architectures = joined.split('/').map(|arch| arch.trim().to_owned()).collect();
                    let line = fields.referenced.line();
                    self.0.push(Fields { architectures, ..fields.value }.into_entry(
                        &key,
                        description.as_deref(),
                        line,
                    ));
                }
            }
        }
        Ok(self)
    }
}
