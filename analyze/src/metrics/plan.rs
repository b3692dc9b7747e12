//! How one metric is computed on one GPU model: its compiled formula, and the pass that each input is read from.

use std::sync::Arc;

use indexmap::IndexSet;
use rcap_expr::{Constants, Definitions, DivZero, Offer, Program, Shape};
use rcap_format::{Counter, CounterKind, Dimension};

use super::cell::in_formulas;
use super::stock::Stock;
use super::{Cell, Dims};
use crate::dataset::LayoutKey;

/// The layouts that all hold some set of inputs, best first. Each row reads the first that it has.
/// With no layouts, it stands for the row's own duration.
pub(crate) type Route = Vec<LayoutKey>;

/// One column to be gathered for a batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Feed {
    pub route: usize,
    /// The counter's position in each of the route's layouts; empty for the duration.
    pub positions: Vec<usize>,
    pub needs_cells: bool,
    pub cells: usize,
}

/// The routes and columns that the metrics of one GPU model share.
#[derive(Debug, Default)]
pub(crate) struct Supply {
    pub routes: IndexSet<Route>,
    pub feeds: IndexSet<Feed>,
}

impl Supply {
    fn duration(&mut self, route: usize) -> usize {
        self.feeds.insert_full(Feed { route, positions: Vec::new(), needs_cells: false, cells: 1 }).0
    }
}

/// Terms that are read from one pass.
#[derive(Debug)]
pub(crate) struct Part {
    pub route: usize,
    /// The feed of that pass's duration, where a rate spans passes.
    pub duration: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Term {
    pub part: usize,
    pub cells: usize,
    /// False for a percentage or mean that another tool computed, of which a total means nothing.
    pub adds_up: bool,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub program: Program,
    /// The feed of each of the program's inputs.
    pub feeds: Vec<usize>,
    /// One, unless the metric is cross-pass. The first supplies `duration_ns`.
    pub parts: Vec<Part>,
    /// The metric's terms, in its own order.
    pub terms: Vec<Term>,
    pub term_ids: Vec<usize>,
    pub cells: Arc<[Cell]>,
    /// The counters that it reads.
    pub counters: Vec<Counter>,
}

pub(crate) struct Planner<'a> {
    pub stock: Stock<'a>,
    pub definitions: &'a Definitions,
    pub constants: Constants,
    pub zero_on_division_by_zero: bool,
    pub supply: Supply,
}

impl Planner<'_> {
    pub fn plan(&mut self, name: &str, dims: &Dims) -> Result<Plan, rcap_expr::Error> {
        let div_zero = if self.zero_on_division_by_zero { DivZero::Zero } else { DivZero::Null };
        let kept = dims.kept().iter().filter_map(|&dimension| in_formulas(dimension));
        let options = rcap_expr::Options::table().keep(kept).div_zero(div_zero);
        let program = Program::compile(self.definitions, &[name], &self.stock.offers, &self.constants, &options);
        let metric = program.metrics()[0].clone()?;

        let (routes, part_of) = self.divide(&program);
        let times_each_pass = metric.is_rate && routes.len() > 1;
        let part = |route: &Route| {
            let route = self.supply.routes.insert_full(route.clone()).0;
            Part { route, duration: times_each_pass.then(|| self.supply.duration(route)) }
        };
        let parts: Vec<Part> = routes.iter().map(part).collect();
        let feed = |(input, &part): (&rcap_expr::Input, &usize)| {
            let route = parts[part].route;
            if input.is_duration {
                return self.supply.duration(route);
            }
            let positions = routes[part].iter().filter_map(|&layout| Some(self.stock.find(input, layout)?.0)).collect();
            self.supply
                .feeds
                .insert_full(Feed { route, positions, needs_cells: input.needs_cells, cells: input.cells })
                .0
        };
        let feeds = program.inputs().iter().zip(&part_of).map(feed).collect();

        let counter = |&input: &usize| {
            let input = &program.inputs()[input];
            (!input.is_duration).then(|| self.stock.counter(input.offer))
        };
        let term = |&id: &usize| {
            let term = &program.terms()[id];
            Term {
                part: term.inputs.iter().map(|&input| part_of[input]).max().unwrap_or(0),
                cells: term.shape.cells(),
                adds_up: term.inputs.iter().filter_map(counter).all(|counter| self.adds_up(counter)),
            }
        };
        let terms = metric.terms.iter().map(term).collect();
        let counters: Vec<Counter> = metric.inputs.iter().filter_map(counter).cloned().collect();
        let cells = self.cells(&metric.shape, &counters, dims);
        Ok(Plan { program, feeds, parts, terms, term_ids: metric.terms, cells, counters })
    }

    /// Shares the inputs out over as few passes as it can find, and returns each input's place among the routes.
    fn divide(&self, program: &Program) -> (Vec<Route>, Vec<usize>) {
        let inputs = program.inputs();
        let holds = |layout: LayoutKey, input: usize| self.stock.find(&inputs[input], layout).is_some();
        let mut left: Vec<usize> = (0..inputs.len()).filter(|&input| !inputs[input].is_duration).collect();
        let (mut routes, mut part_of) = (Vec::new(), vec![0; inputs.len()]);
        // In reverse, since the last of equals wins and the earliest pass should.
        let fullest = |left: &[usize]| {
            let held = |&layout: &LayoutKey| left.iter().copied().filter(|&input| holds(layout, input)).collect();
            self.stock.layouts.iter().rev().map(held).max_by_key(Vec::len).filter(|taken| !taken.is_empty())
        };
        while let Some(taken) = fullest(&left) {
            taken.iter().for_each(|&input| part_of[input] = routes.len());
            left.retain(|input| !taken.contains(input));
            let holds_all = |layout: &LayoutKey| taken.iter().all(|&input| holds(*layout, input));
            routes.push(self.stock.layouts.iter().copied().filter(holds_all).collect());
        }
        if routes.is_empty() {
            routes.push(Route::new());
        }
        (routes, part_of)
    }

    /// Formulas drop a dimension of one position. Tables show it as index 0, if nothing else was folded away.
    fn cells(&self, shape: &Shape, counters: &[Counter], dims: &Dims) -> Arc<[Cell]> {
        let extent = |counter: &Counter, dimension| counter.dims.iter().find(|dim| dim.0 == dimension).map(|dim| dim.1);
        let in_result = |dimension| in_formulas(dimension).is_some_and(|dimension| shape.extent(dimension) > 1);
        let unfolded = !counters.is_empty()
            && (counters.iter().flat_map(|counter| &counter.dims))
                .all(|&(dimension, extent)| extent == 1 || in_result(dimension) || !dims.kept().contains(&dimension));
        let only_die = matches!(dims, Dims::Listed(_)) && self.constants.get("num_xcd") == Some(1.0);
        let is_single = |dimension| {
            let has_one =
                |counter| extent(counter, dimension).map_or(only_die && dimension == Dimension::Xcc, |n| n == 1);
            unfolded && dims.kept().contains(&dimension) && counters.iter().all(has_one)
        };
        let cell = |at: usize| {
            Cell::new(|dimension| shape.coordinate(at, in_formulas(dimension)?).or(is_single(dimension).then_some(0)))
        };
        (0..shape.cells()).map(cell).collect()
    }

    /// AMD's files mix counts with percentages and means, and mark neither. Counts are named in capitals.
    fn adds_up(&self, counter: &Counter) -> bool {
        let name = counter.name.as_str();
        let is_share = self.definitions.get(name).is_some_and(|definition| definition.unit() == "%");
        let named_as_count = !name.trim_end_matches("_sum").contains(char::is_lowercase) && !name.ends_with("_UTIL");
        counter.kind != CounterKind::Reported
            || !is_share && (named_as_count || matches!(name, "Wavefronts" | "FetchSize" | "WriteSize"))
    }
}

impl Plan {
    /// The sum over the cells of one gathered column.
    pub fn of_feed(feed: usize, supply: &Supply) -> Result<Self, rcap_expr::Error> {
        let Feed { route, cells, .. } = supply.feeds[feed];
        let offer = Offer::cells("input", Shape::new([(rcap_expr::Dimension::Instance, cells as u32)])?);
        let options = rcap_expr::Options::table();
        let program = Program::compile(&Definitions::empty(""), &["input"], &[offer], &Constants::default(), &options);
        let term_ids = program.metrics()[0].clone()?.terms;
        let (parts, terms) = (vec![Part { route, duration: None }], vec![Term { part: 0, cells: 1, adds_up: true }]);
        Ok(Self {
            program,
            feeds: vec![feed],
            parts,
            terms,
            term_ids,
            cells: [Cell::default()].into(),
            counters: Vec::new(),
        })
    }

    pub fn is_cross_pass(&self) -> bool {
        self.parts.len() > 1
    }

    /// Applies the formula to `rows` rows of terms. A rate that spans passes first has each pass's terms brought to
    /// the first pass's duration, which takes each counter over its own pass's time.
    pub fn finish(&self, mut terms: Vec<Vec<f64>>, durations: &[&[f64]], rows: usize) -> Vec<f64> {
        for (term, values) in self.terms.iter().zip(&mut terms).filter(|(term, _)| term.part > 0 && term.adds_up) {
            let Some((first, own)) = durations.first().zip(durations.get(term.part)) else { break };
            for (row, cells) in values.chunks_exact_mut(term.cells).enumerate() {
                cells.iter_mut().for_each(|value| *value *= first[row] / own[row]);
            }
        }
        let terms: Vec<&[f64]> = terms.iter().map(Vec::as_slice).collect();
        self.program.apply(0, &terms, rows).unwrap_or_else(|_| vec![f64::NAN; rows * self.cells.len()])
    }
}
