//! The embedded catalogue.

use std::ptr;
use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;

use super::{Entry, native};
use crate::{Definition, Gpu, Origin, Section, arch};

const DEFINITIONS: &[&str] = &[
    include_str!("../../catalogue/counters.defs"),
    include_str!("../../catalogue/counters-gfx950.defs"),
    include_str!("../../catalogue/counters-radeon.defs"),
    include_str!("../../catalogue/metrics/launch.defs"),
    include_str!("../../catalogue/metrics/wave_states.defs"),
    include_str!("../../catalogue/metrics/instruction_mix.defs"),
    include_str!("../../catalogue/metrics/arithmetic.defs"),
    include_str!("../../catalogue/metrics/pipes.defs"),
    include_str!("../../catalogue/metrics/lds.defs"),
    include_str!("../../catalogue/metrics/address_unit.defs"),
    include_str!("../../catalogue/metrics/l1.defs"),
    include_str!("../../catalogue/metrics/tlb.defs"),
    include_str!("../../catalogue/metrics/l2.defs"),
    include_str!("../../catalogue/metrics/fabric.defs"),
    include_str!("../../catalogue/metrics/scalar_cache.defs"),
    include_str!("../../catalogue/metrics/instruction_cache.defs"),
    include_str!("../../catalogue/metrics/workgroup_manager.defs"),
    include_str!("../../catalogue/metrics/command_processor.defs"),
    include_str!("../../catalogue/metrics/roofline.defs"),
    include_str!("../../catalogue/peaks.defs"),
    include_str!("../../catalogue/amd-names.defs"),
];

const SECTIONS: [&str; 2] =
    [include_str!("../../catalogue/kernel-page.defs"), include_str!("../../catalogue/sections.defs")];

/// Architectures that have formulas but no counters here: other tools' recordings are analysed, and `rcap` cannot count.
pub(crate) const ANALYSED_ONLY: [&str; 1] = ["gfx1250"];

const WELL_FORMED: &str = "the embedded catalogue is well formed";

/// The definitions, unparsed. Blank lines part them.
static PARAGRAPHS: LazyLock<Paragraphs> = LazyLock::new(|| {
    let mut paragraphs = Paragraphs::default();
    paragraphs.first.reserve(1024);
    let blank_line = memchr::memmem::Finder::new("\n\n");
    for text in DEFINITIONS {
        let mut start = 0;
        for end in blank_line.find_iter(text.as_bytes()).map(|at| at + 2).chain([text.len()]) {
            paragraphs.add(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
    paragraphs
});

#[derive(Default)]
struct Paragraphs {
    /// Each with the index of the next one of its name, which is for other architectures.
    all: Vec<(&'static str, Option<usize>)>,
    /// The index of each name's first.
    first: IndexMap<&'static str, usize, foldhash::fast::RandomState>,
}

impl Paragraphs {
    fn add(&mut self, mut text: &'static str) {
        while text.starts_with('#') {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
        }
        let Some(name) = text.split_ascii_whitespace().next() else { return };
        match self.of(name).last() {
            Some(last) => self.all[last].1 = Some(self.all.len()),
            None => _ = self.first.insert(name, self.all.len()),
        }
        self.all.push((text, None));
    }

    /// The indices of a name's paragraphs.
    fn of(&self, name: &str) -> impl Iterator<Item = usize> {
        std::iter::successors(self.first.get(name).copied(), |&index| self.all[index].1)
    }

    fn parse(&self, index: usize, arch: Option<&str>) -> Vec<Entry> {
        native::parse(self.all[index].0, "catalogue", arch).expect(WELL_FORMED).0
    }
}

/// The definitions of one architecture. Each is parsed when it is first asked for, since a command needs few of them.
#[derive(Debug)]
pub(crate) struct Catalogue {
    arch: String,
    /// For each paragraph.
    parsed: Vec<OnceLock<Option<Box<Definition>>>>,
}

impl Catalogue {
    pub fn new(arch: &str) -> Self {
        Self { arch: arch.to_owned(), parsed: vec![OnceLock::new(); PARAGRAPHS.all.len()] }
    }

    pub fn get(&self, name: &str) -> Option<&Definition> {
        PARAGRAPHS.of(name).find_map(|index| self.at(index))
    }

    /// In the order of the files.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        let holds =
            |definition: &&Definition| self.get(definition.name()).is_some_and(|first| ptr::eq(first, *definition));
        (0..self.parsed.len()).filter_map(|index| self.at(index)).filter(holds)
    }

    fn at(&self, index: usize) -> Option<&Definition> {
        let parse = || {
            let entry = PARAGRAPHS.parse(index, Some(&self.arch)).pop()?;
            Some(Box::new(entry.definition.with_origin(Origin::Builtin)))
        };
        self.parsed[index].get_or_init(parse).as_deref()
    }
}

pub(crate) fn builtin_sections() -> &'static [Section] {
    static PARSED: LazyLock<Vec<Section>> = LazyLock::new(|| {
        SECTIONS.iter().flat_map(|text| native::parse(text, "catalogue", None).expect(WELL_FORMED).1).collect()
    });
    &PARSED
}

/// The names that the catalogue defines on any architecture.
pub(crate) fn builtin_names<'a>() -> impl Iterator<Item = &'a str> {
    PARAGRAPHS.first.keys().map(|name| -> &'a str { name })
}

/// The architectures on which the catalogue defines a name.
pub(crate) fn builtin_architectures_of(name: &str) -> Vec<&'static str> {
    static KNOWN: LazyLock<Vec<String>> =
        LazyLock::new(|| Gpu::all_typical().map(|gpu| gpu.arch).chain(ANALYSED_ONLY.map(str::to_owned)).collect());
    let entries = PARAGRAPHS.of(name).flat_map(|index| PARAGRAPHS.parse(index, None));
    let patterns: Vec<String> = entries.flat_map(|entry| entry.architectures).collect();
    KNOWN
        .iter()
        .map(String::as_str)
        .filter(|arch| patterns.iter().any(|pattern| arch::matches(pattern, arch)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_that_are_parsed_one_by_one_are_those_of_the_whole_files() {
        for arch in Gpu::all_typical().map(|gpu| gpu.arch).chain(["gfx1250".into(), String::new()]) {
            let mut whole = IndexMap::new();
            for entry in DEFINITIONS.iter().flat_map(|text| native::parse(text, "catalogue", Some(&arch)).unwrap().0) {
                whole
                    .entry(entry.definition.name().to_owned())
                    .or_insert(entry.definition.with_origin(Origin::Builtin));
            }
            let catalogue = Catalogue::new(&arch);
            assert!(whole.len() > 30, "{arch}");
            for (name, definition) in &whole {
                assert_eq!(format!("{:?}", catalogue.get(name)), format!("{:?}", Some(definition)), "on {arch}");
            }
            assert!(catalogue.iter().map(Definition::name).eq(whole.keys()), "on {arch}");
        }
    }
}
