//! What was recorded for one GPU model, and in which passes.

use std::cell::OnceCell;

use indexmap::IndexMap;
use rcap_expr::{Definitions, Offer, Shape};
use rcap_format::{Counter, CounterKind};

use super::cell::in_formulas;
use crate::store::{LayoutKey, Store, counter_key};

pub(super) const CYCLES: &str = "GRBM_GUI_ACTIVE";

/// What formulas call those cycles once they are limited to the dispatch's duration.
pub(super) const CAPPED_CYCLES: &str = "GRBM_GUI_ACTIVE_CAPPED";

/// Where one layout stores a counter.
#[derive(Clone)]
struct Location<'a> {
    layout: LayoutKey,
    position: usize,
    counter: &'a Counter,
}

/// Every location of the counters of one name.
#[derive(Clone, Default)]
struct Item<'a> {
    /// The shape of the first that has cells. Those of another shape give only their totals.
    shape: Option<Shape>,
    locations: Vec<Location<'a>>,
    /// Whether its values are limited to the dispatch's duration as they are read.
    is_capped: bool,
}

pub(crate) struct RecordedCounters<'a> {
    /// In the order of their passes.
    pub layouts: Vec<LayoutKey>,
    /// Made from the items when they are first needed.
    offers: OnceCell<Vec<Offer>>,
    items: IndexMap<String, Item<'a>, foldhash::fast::RandomState>,
}

/// `None` unless the counter has its cells, stored in the order that formulas expect.
fn shape_of(counter: &Counter) -> Option<Shape> {
    let has_cells = counter.kind == CounterKind::Cells || counter.cells() > 1;
    let in_order = counter.dims.is_sorted_by(|a, b| a.0 < b.0);
    if !has_cells || !in_order {
        return None;
    }
    let extents = counter.dims.iter().map(|&(dimension, extent)| Some((in_formulas(dimension)?, extent)));
    Shape::new(extents.collect::<Option<Vec<_>>>()?).ok()
}

impl<'a> RecordedCounters<'a> {
    pub fn new(store: &'a Store, layouts: impl IntoIterator<Item = LayoutKey>) -> Self {
        let mut layouts: Vec<LayoutKey> = layouts.into_iter().collect();
        layouts.sort_by_key(|&key| (store.layout(key).pass, key));
        layouts.dedup();
        let mut items: IndexMap<String, Item, _> = IndexMap::default();
        items.reserve(layouts.iter().map(|&layout| store.layout(layout).counters.len()).sum());
        for &layout in &layouts {
            for (position, counter) in store.layout(layout).counters.iter().enumerate() {
                let item: &mut Item = items.entry(counter_key(counter)).or_default();
                item.shape = item.shape.take().or_else(|| shape_of(counter));
                item.locations.push(Location { layout, position, counter });
            }
        }
        Self { layouts, offers: OnceCell::new(), items }
    }

    pub fn offers(&self) -> &[Offer] {
        let offer = |(name, item): (&String, &Item)| match &item.shape {
            // Another tool's per-channel columns often come from a different pass than its total.
            Some(shape) if self.items.contains_key(&format!("{name}_sum")) => Offer::cells(name, shape.clone()),
            Some(shape) => Offer::cells_and_total(name, shape.clone()),
            None => Offer::total(name),
        };
        self.offers.get_or_init(|| self.items.iter().map(offer).collect())
    }

    /// Also offers [`CAPPED_CYCLES`], in each form in which the cycles themselves were recorded.
    pub fn with_capped_cycles(mut self) -> Self {
        for suffix in ["", "_sum"] {
            if let Some(cycles) = self.items.get(&format!("{CYCLES}{suffix}")).cloned() {
                self.items.insert(format!("{CAPPED_CYCLES}{suffix}"), Item { is_capped: true, ..cycles });
            }
        }
        Self { offers: OnceCell::new(), ..self }
    }

    /// Stops offering those of another tool's metrics that the raw counters give too, and returns their names.
    pub fn prefer_raw(&mut self, metrics: &[String], definitions: &Definitions) -> Vec<String> {
        let is_recorded = |name: &str| self.items.contains_key(name) || self.items.contains_key(&format!("{name}_sum"));
        let has_raw = |name: &str| {
            definitions.requirements(name).is_ok_and(|needs| needs.counters.iter().all(|raw| is_recorded(&raw.counter)))
        };
        let replaced: Vec<String> = metrics.iter().filter(|name| is_recorded(name) && has_raw(name)).cloned().collect();
        if !replaced.is_empty() {
            self.items.retain(|name, _| !replaced.contains(name));
            self.offers.take();
        }
        replaced
    }

    pub fn is_capped(&self, offer: usize) -> bool {
        self.items[offer].is_capped
    }

    /// Where a layout stores what a program's input needs, if it does.
    pub fn position(&self, input: &rcap_expr::Input, layout: LayoutKey) -> Option<usize> {
        let item = &self.items[input.offer];
        let mut here = item.locations.iter().filter(|location| location.layout == layout);
        Some(here.find(|location| !input.needs_cells || shape_of(location.counter) == item.shape)?.position)
    }

    /// The first stored counter of an offer, preferring one with cells.
    pub fn counter(&self, offer: usize) -> &'a Counter {
        let locations = &self.items[offer].locations;
        locations.iter().find(|location| location.counter.cells() > 1).unwrap_or(&locations[0]).counter
    }
}
