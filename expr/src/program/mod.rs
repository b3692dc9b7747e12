//! Metrics compiled for the inputs at hand.

mod graph;
mod inputs;
mod kernels;
mod lower;
mod options;
mod run;
mod schedule;
mod scope;
mod value;

use foldhash::HashMap;

pub use inputs::{Column, Input, Offer};
pub use options::{DivZero, Options};

use crate::{Constants, Definitions, Error, ErrorKind, Shape};
use graph::{Graph, NodeId, Op, Source};
use lower::Lowering;
use schedule::Schedules;

/// A set of metrics, compiled once for given inputs, constants and options.
///
/// [`evaluate`](Self::evaluate) computes them all for a batch of dispatches. What they have in common is computed once.
///
/// All columns are dispatch-major: `rows` times the cells of their shape. NaN is null, and no result is infinite.
// Evaluation has two stages. The first turns a dispatch's raw counters into terms: counters summed over the dimensions
// that are not kept, `reduce` results, the duration and the launch. The second applies a formula to its terms. Between them the
// analysis averages terms over a group, or gathers them from several passes. The hidden items serve that, and are
// not stable.
#[derive(Clone, Debug)]
pub struct Program {
    graph: Graph,
    div_zero: DivZero,
    inputs: Vec<Input>,
    terms: Vec<Term>,
    metrics: Vec<Result<Metric, Error>>,
    /// From the graph's sources, some of which only failed metrics use, to indices into `inputs` and `terms`.
    column_of: HashMap<Source, usize>,
    schedules: Schedules,
}

/// A per-dispatch value that formulas are applied to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Term {
    /// The cells it has per dispatch.
    pub shape: Shape,
    /// What it is computed from, as indices into [`Program::inputs`].
    pub inputs: Vec<usize>,
    /// Whether it is `duration_ns` itself.
    pub is_duration: bool,
    node: NodeId,
}

/// A metric that can be computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// The name that was asked for.
    pub name: String,
    /// The cells it has per dispatch. Where it lacks a kept dimension, the value is for that whole dimension and must
    /// not be shown as one cell's.
    pub shape: Shape,
    /// Its terms, as indices into [`Program::terms`].
    #[doc(hidden)]
    pub terms: Vec<usize>,
    /// What it reads, as indices into [`Program::inputs`].
    pub inputs: Vec<usize>,
    /// Whether it combines counters with `duration_ns`.
    pub is_rate: bool,
    node: NodeId,
}

impl Program {
    /// Compiles `names` for the data described by `offers`. `duration_ns` and the launch are always taken to be on
    /// offer. A metric that cannot be computed has its reason in [`metrics`](Self::metrics), and does not affect the others.
    pub fn compile(
        definitions: &Definitions,
        names: &[impl AsRef<str>],
        offers: &[Offer],
        constants: &Constants,
        options: &Options,
    ) -> Self {
        let mut lowering = Lowering::new(definitions, offers, constants, options);
        let values: Vec<_> = names.iter().map(|name| lowering.metric(name.as_ref())).collect();
        let mut program = Self {
            graph: lowering.graph,
            div_zero: options.div_zero,
            inputs: Vec::new(),
            terms: Vec::new(),
            metrics: Vec::new(),
            column_of: HashMap::default(),
            schedules: Schedules::default(),
        };
        for (name, value) in names.iter().zip(values) {
            let metric = value.map(|value| program.register(name.as_ref(), value.node, value.shape, offers));
            program.metrics.push(metric);
        }
        program
    }

    /// The columns to supply, in order. Only what some metric uses is listed.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The terms, shared between metrics.
    #[doc(hidden)]
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// For each name that was asked for, the metric or why there is none.
    pub fn metrics(&self) -> &[Result<Metric, Error>] {
        &self.metrics
    }

    /// One column per metric from one per input. A metric that cannot be computed gets one null per row.
    pub fn evaluate(&self, inputs: &[Column], rows: usize) -> Result<Vec<Vec<f64>>, Error> {
        let terms = self.evaluate_terms(&(0..self.terms.len()).collect::<Vec<_>>(), inputs, rows)?;
        let terms: Vec<Column> = terms.iter().map(|term| Column::Values(term)).collect();
        let roots: Vec<NodeId> = self.metrics.iter().flatten().map(|metric| metric.node).collect();
        let mut computed = self.run(&roots, &terms, rows)?.into_iter();
        let column = |metric: &Result<Metric, Error>| metric.as_ref().ok().and_then(|_| computed.next());
        Ok(self.metrics.iter().map(column).map(|found| found.unwrap_or_else(|| vec![f64::NAN; rows])).collect())
    }

    /// Stage 1: one column for each of the terms listed in `which`. `inputs` has one column per [`Input`]; those that
    /// these terms do not use may be [`Column::Absent`].
    #[doc(hidden)]
    pub fn evaluate_terms(&self, which: &[usize], inputs: &[Column], rows: usize) -> Result<Vec<Vec<f64>>, Error> {
        let node = |&term: &usize| self.terms.get(term).map(|term| term.node).ok_or_else(|| misuse("no such term"));
        self.run(&which.iter().map(node).collect::<Result<Vec<_>, _>>()?, inputs, rows)
    }

    /// Stage 2: the column of metric number `metric`, from one column for each of its [`Metric::terms`], in that order.
    #[doc(hidden)]
    pub fn apply(&self, metric: usize, terms: &[&[f64]], rows: usize) -> Result<Vec<f64>, Error> {
        let metric = self.compiled(metric)?;
        if terms.len() != metric.terms.len() {
            return Err(misuse("a metric takes one column for each of its terms"));
        }
        let mut columns = vec![Column::Absent; self.terms.len()];
        metric.terms.iter().zip(terms).for_each(|(&term, values)| columns[term] = Column::Values(values));
        Ok(self.run(&[metric.node], &columns, rows)?.pop().unwrap_or_default())
    }

    /// Stage 2 for several metrics together. `terms` has one column for each of the program's terms; those that these
    /// metrics do not use are not looked at.
    #[doc(hidden)]
    pub fn apply_all(&self, metrics: &[usize], terms: &[Column], rows: usize) -> Result<Vec<Vec<f64>>, Error> {
        let roots = metrics.iter().map(|&metric| Ok(self.compiled(metric)?.node));
        self.run(&roots.collect::<Result<Vec<_>, Error>>()?, terms, rows)
    }

    fn compiled(&self, metric: usize) -> Result<&Metric, Error> {
        self.metrics.get(metric).ok_or_else(|| misuse("no such metric"))?.as_ref().map_err(Error::clone)
    }

    fn register(&mut self, name: &str, node: NodeId, shape: Shape, offers: &[Offer]) -> Metric {
        let sources = self.graph.sources(node);
        let terms: Vec<usize> = sources.into_iter().map(|source| self.column(source, offers)).collect();
        let mut inputs: Vec<usize> = terms.iter().flat_map(|&term| self.terms[term].inputs.clone()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let is_rate = inputs.len() > 1 && inputs.iter().any(|&input| self.inputs[input].is_duration);
        Metric { name: name.to_owned(), shape, terms, inputs, is_rate, node }
    }

    /// The index of an input or term, which is listed on first use.
    fn column(&mut self, source: Source, offers: &[Offer]) -> usize {
        if let Some(&column) = self.column_of.get(&source) {
            return column;
        }
        let column = match source {
            Source::Term(node) => {
                let inputs = self.graph.sources(node).into_iter().map(|inner| self.column(inner, offers)).collect();
                let is_duration = self.graph[node].op == Op::Load(Source::Duration);
                self.terms.push(Term { shape: self.graph[node].shape.clone(), inputs, is_duration, node });
                self.terms.len() - 1
            }
            _ => {
                self.inputs.push(Input::new(source, offers));
                self.inputs.len() - 1
            }
        };
        self.column_of.insert(source, column);
        column
    }
}

fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Shape, message)
}
