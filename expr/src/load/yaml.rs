//! AMD's YAML: schema 1, under the key `rocprofiler-sdk`, and the older layout keyed by name.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::{Entry, bounded, from_fields};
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
    let entries =
        from_yaml::<Document>(text, label)?.0.into_iter().flat_map(|Counter { name, description, definitions }| {
            definitions.into_iter().map(move |fields| fields.into_entry(&name, description.as_deref()))
        });
    bounded(entries, label)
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
    architectures: IndexMap<String, Fields>,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<String>,
    expression: Option<Spanned<String>>,
    description: Option<String>,
}

impl Fields {
    fn into_entry(self, name: &Spanned<String>, description: Option<&str>) -> Entry {
        let expression = self.expression.as_ref();
        let formula = expression.map(|text| text.value.as_str());
        let description = self.description.as_deref().or(description).unwrap_or_default();
        Entry {
            definition: from_fields(name.value.trim(), self.block.as_deref(), self.event.as_deref(), formula)
                .with_description(description.trim()),
            line: expression.unwrap_or(name).referenced.line() as usize,
            architectures: self.architectures,
        }
    }
}

struct Document(Vec<Counter>);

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
        while let Some(name) = map.next_key::<Spanned<String>>()? {
            if name.value == "rocprofiler-sdk" {
                is_schema = true;
                self.0.extend(map.next_value::<Schema>()?.counters);
            } else if is_schema {
                map.next_value::<IgnoredAny>()?;
            } else {
                let Keyed { architectures, description } = map.next_value()?;
                let definitions = architectures.into_iter().map(|(joined, fields)| Fields {
                    architectures: joined.split('/').map(|arch| arch.trim().to_owned()).collect(),
                    ..fields
                });
                self.0.push(Counter { name, description, definitions: definitions.collect() });
            }
        }
        Ok(self)
    }
}
