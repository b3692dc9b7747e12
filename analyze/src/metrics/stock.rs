//! What was recorded for one GPU model, and in which passes.

use indexmap::IndexMap;
use rcap_expr::{Offer, Shape};
use rcap_format::{Accumulate, Counter, CounterKind};

use super::cell::in_formulas;
use crate::Dataset;
use crate::dataset::LayoutKey;

/// Every place at which a counter of one name is stored.
#[derive(Default)]
struct Item<'a> {
    /// The shape of the first place that has cells. Places of another shape lend only their totals.
    shape: Option<Shape>,
    places: Vec<(LayoutKey, usize, &'a Counter)>,
}

pub(crate) struct Stock<'a> {
    /// In the order of their passes.
    pub layouts: Vec<LayoutKey>,
    pub offers: Vec<Offer>,
    items: IndexMap<String, Item<'a>, foldhash::fast::RandomState>,
}

/// The name under which formulas and tables find a stored counter. Another tool's total is `X_sum`, as in its files.
pub(crate) fn counter_key(counter: &Counter) -> String {
    match counter.accumulate {
        Accumulate::None if counter.kind == CounterKind::Total && !counter.name.ends_with("_sum") => {
            format!("{}_sum", counter.name)
        }
        Accumulate::None => counter.name.clone(),
        Accumulate::LowRes => format!("accumulate({},LOW_RES)", counter.name),
        Accumulate::HighRes => format!("accumulate({},HIGH_RES)", counter.name),
    }
}

/// `None` unless the counter has its cells, stored in the order that formulas expect.
fn shape_of(counter: &Counter) -> Option<Shape> {
    let has_cells = counter.kind == CounterKind::Cells || counter.cells() > 1;
    let in_order = counter.dims.is_sorted_by(|a, b| a.0 < b.0);
    let extents = counter.dims.iter().map(|&(dimension, extent)| Some((in_formulas(dimension)?, extent)));
    Shape::new(extents.collect::<Option<Vec<_>>>().filter(|_| has_cells && in_order)?).ok()
}

impl<'a> Stock<'a> {
    pub fn new(dataset: &'a Dataset, layouts: impl IntoIterator<Item = LayoutKey>) -> Self {
        let mut layouts: Vec<LayoutKey> = layouts.into_iter().collect();
        layouts.sort_by_key(|&key| (dataset.layout(key).pass, key));
        layouts.dedup();
        let mut items: IndexMap<String, Item, _> = IndexMap::default();
        for &layout in &layouts {
            for (position, counter) in dataset.layout(layout).counters.iter().enumerate() {
                let item: &mut Item = items.entry(counter_key(counter)).or_default();
                item.shape = item.shape.take().or_else(|| shape_of(counter));
                item.places.push((layout, position, counter));
            }
        }
        let offer = |(name, item): (&String, &Item)| match &item.shape {
            // Another tool's per-channel columns often come from a different pass than its total.
            Some(shape) if items.contains_key(&format!("{name}_sum")) => Offer::cells(name, shape.clone()),
            Some(shape) => Offer::cells_and_total(name, shape.clone()),
            None => Offer::total(name),
        };
        Self { layouts, offers: items.iter().map(offer).collect(), items }
    }

    /// Where a layout stores what a program's input needs, if it does.
    pub fn find(&self, input: &rcap_expr::Input, layout: LayoutKey) -> Option<(usize, &'a Counter)> {
        let item = &self.items[input.offer];
        let mut here = item.places.iter().filter(|place| place.0 == layout).map(|&(_, at, counter)| (at, counter));
        here.find(|(_, counter)| !input.needs_cells || shape_of(counter) == item.shape)
    }

    /// The first stored counter of an offer, preferring one with cells.
    pub fn counter(&self, offer: usize) -> &'a Counter {
        let places = &self.items[offer].places;
        places.iter().find(|place| place.2.cells() > 1).unwrap_or(&places[0]).2
    }
}
