//! Finding a counter among the offers, and taking its total in place of its cells whenever that is exact.

use super::{Bare, Context, Lowering};
use crate::ast::{Accumulate, Expr, Form, Operator, Reading, Reduction};
use crate::program::graph::{NodeId, Op, Source};
use crate::program::scope::CellScope;
use crate::program::value::Value;
use crate::{Architecture, Dimension, Error, ErrorKind, Origin, Shape, Xcds};

/// What the offers hold of one counter.
struct Recorded {
    cells: Option<usize>,
    total: Option<usize>,
    shape: Option<Shape>,
}

impl Lowering<'_> {
    fn find(&self, key: &str) -> Recorded {
        let reading = Reading::from_key(key);
        let alias = match reading.accumulate {
            Accumulate::HighRes => Some(format!("{}_ACCUM", reading.counter)),
            _ => None,
        };
        let named = |name: &str| self.offer_named.get(name).copied();
        let own = named(key).or_else(|| named(alias.as_ref()?));
        let sum =
            || named(&format!("{key}_sum")).filter(|&at| self.offers[at].shape.as_ref().is_none_or(Shape::is_scalar));
        // A name without a definition begins with its block's, as AMD's counters do.
        let definition = self.definitions.get(key);
        let block = definition.as_ref().map_or_else(|| key.split('_').next(), |found| found.block());
        let once_per_gpu = matches!(block, Some("GRBM" | "CPC" | "CPF"))
            && Architecture::of(self.definitions.arch()).xcds == Some(Xcds::One);
        Recorded {
            cells: own.filter(|&at| self.offers[at].has_cells),
            total: own.filter(|&at| self.offers[at].has_total).or_else(sum),
            shape: own.and_then(|at| self.offers[at].shape.clone()).or(once_per_gpu.then(Shape::default)),
        }
    }

    pub(super) fn is_recorded(&self, key: &str) -> bool {
        let found = self.find(key);
        found.cells.or(found.total).is_some()
    }

    fn load_total(&mut self, offer: usize) -> NodeId {
        let source = if self.offers[offer].has_total { Source::Total(offer) } else { Source::Cells(offer) };
        self.graph.add(Op::Load(source), Shape::default())
    }

    /// A counter outside any further `reduce` or `select`.
    pub(super) fn counter(&mut self, key: &str, block: &str, context: &Context) -> Result<Value, Error> {
        let Recorded { cells, total, shape } = self.find(key);
        let listed = self.options.keep.as_deref().unwrap_or_default();
        let keeps = |dimension: Dimension| context.bare != Bare::Summed || listed.contains(&dimension);
        let kept = shape.as_ref().map(|shape| shape.keeping(keeps));
        let total_suffices = kept.as_ref().map_or_else(|| !Dimension::ALL.iter().copied().any(keeps), Shape::is_scalar);
        let (whole, kept) = (shape.unwrap_or_default(), kept.unwrap_or_default());
        let node = match (total, cells) {
            (Some(total), _) if total_suffices => self.load_total(total),
            (_, Some(cells)) => {
                let grid = self.graph.add(Op::Load(Source::Cells(cells)), whole.clone());
                self.graph.fold(grid, Reduction::Sum, kept.clone())
            }
            (Some(_), None) => return Err(Error::lacking(ErrorKind::NeedsCells, vec![key.to_owned()])),
            (None, None) => return Err(Error::lacking(ErrorKind::MissingInput, vec![key.to_owned()])),
        };
        let value = self.staged(node, context);
        Ok(match context.bare {
            Bare::Grid => Value { device_wide: true, ..value },
            Bare::Summed | Bare::EachCell => Value { scope: Some(CellScope::new(block, &whole, kept)), ..value },
        })
    }

    /// A value that was recorded under a derived metric's name.
    pub(super) fn recorded(&mut self, name: &str, context: &Context) -> Result<Value, Error> {
        match self.find(name) {
            Recorded { cells: None, total: Some(total), .. } if context.bare == Bare::Summed => {
                let node = self.load_total(total);
                Ok(Value { device_wide: true, ..self.staged(node, context) })
            }
            _ => self.counter(name, name.split('_').next().unwrap_or(name), context),
        }
    }

    /// `reduce(X, …)` without reading the cells of `X`, where what was recorded allows that.
    pub(super) fn reduce_from_total(
        &mut self,
        operand: &Expr,
        reduction: Reduction,
        over: Option<&[Dimension]>,
    ) -> Option<NodeId> {
        let key = self.recorded_key(operand, 0)?;
        let Recorded { cells, total, shape } = self.find(&key);
        if let Some(over) = over {
            shape.as_ref()?.axes().iter().all(|axis| over.contains(&axis.dimension)).then_some(())?;
        }
        let ready_made = self.offer_named.get(format!("{key}_{}", reduction.name()).as_str()).copied();
        let ready_made = ready_made.filter(|&at| cells.is_none() && self.offers[at].has_total);
        match (reduction, total, ready_made, shape) {
            (Reduction::Sum, Some(offer), ..) | (_, _, Some(offer), _) => Some(self.load_total(offer)),
            (Reduction::Avr, Some(total), _, Some(shape)) => {
                let (total, count) = (self.load_total(total), self.graph.number(shape.cells() as f64));
                Some(self.graph.add(Op::Binary(Operator::Divide, total, count), Shape::default()))
            }
            _ => None,
        }
    }

    /// The name that `expr` is recorded under, if it is no more than a name, or another name for one.
    fn recorded_key(&self, expr: &Expr, aliases: usize) -> Option<String> {
        let name = match &expr.form {
            Form::Name(name) => name,
            Form::Accumulate(reading) if reading.accumulate == Accumulate::None => &reading.counter,
            Form::Accumulate(reading) => {
                let defined = self.definitions.get(&reading.counter).is_some();
                return (!defined || self.definitions.check_accumulate(reading).is_ok()).then(|| reading.to_string());
            }
            _ => return None,
        };
        let definition = self.definitions.get(name);
        if self.is_constant(name, definition.as_deref()) {
            return None;
        }
        let Some(definition) = definition else { return Some(name.clone()) };
        match definition.expr().ok()? {
            None => Some(name.clone()),
            Some(_) if self.offer_named.contains_key(name.as_str()) && *definition.origin() != Origin::CommandLine => {
                Some(name.clone())
            }
            Some(alias) if aliases < 8 => self.recorded_key(alias, aliases + 1),
            Some(_) => None,
        }
    }
}
