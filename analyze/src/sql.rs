//! SQL over the documented tables, by polars. Only the tables that a query names are built.

use indexmap::IndexSet;
use polars::prelude::{DataFrame, IntoLazy};
use polars::sql::SQLContext;

use crate::metrics::counter_key;
use crate::output::polars_error;
use crate::text::count;
use crate::{Dataset, Dims, Error, Relation, table};

/// The tables are held in memory, at up to 150 bytes for a row of `counters`.
const MOST_ROWS: usize = 20_000_000;

impl Dataset {
    /// Runs a query over the tables of [`Relation`].
    ///
    /// `dispatches` and `samples` have a column for each of `metrics`, or else of the default metrics, and for each
    /// other metric that the query names. Given `metrics`, the tables of counters hold only their inputs.
    pub fn sql(&self, query: &str, metrics: Option<&[String]>) -> Result<DataFrame, Error> {
        let words: IndexSet<&str> = query.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = |relation: &&Relation| words.iter().any(|word| word.eq_ignore_ascii_case(relation.name()));
        let relations: Vec<Relation> = Relation::ALL.iter().filter(is_named).copied().collect();

        let mut names = metrics.map_or_else(|| self.default_metrics(), <[_]>::to_vec);
        if relations.iter().any(|relation| matches!(relation, Relation::Dispatches | Relation::Samples)) {
            let mentioned: Vec<&str> = words.iter().copied().filter(|word| self.is_metric(word)).collect();
            // What the query cannot select need not be computed.
            if metrics.is_none() && !selects_all_columns(query) {
                names.retain(|name| query.contains(name.as_str()));
            }
            names.extend(mentioned.into_iter().map(str::to_owned));
        } else if metrics.is_none() {
            names.clear();
        }
        let prepared = self.metrics(&names, &Dims::Device)?;
        self.spot_check(&prepared);

        let mut context = SQLContext::new();
        // For `show tables`.
        Relation::ALL.iter().for_each(|relation| context.register(relation.name(), DataFrame::empty().lazy()));
        for relation in relations {
            if relation == Relation::Counters && self.counter_rows(metrics.map(|_| &prepared)) > MOST_ROWS {
                return Err(too_long(relation));
            }
            // These tables are long, so they keep only the columns that the query can select.
            let is_pruned =
                matches!(relation, Relation::Counters | Relation::SampleCounters) && !selects_all_columns(query);
            let mut rows = 0;
            let frame = table::collect(|sink| {
                self.relation(relation, &prepared, metrics.is_some(), &mut |mut piece| {
                    piece
                        .columns
                        .retain(|column| !is_pruned || column.name == "value" || words.contains(column.name.as_str()));
                    rows += piece.height();
                    if rows > MOST_ROWS { Err(too_long(relation)) } else { sink(piece) }
                })
            })?;
            for spelling in words.iter().filter(|word| word.eq_ignore_ascii_case(relation.name())) {
                context.register(spelling, frame.clone().lazy());
            }
        }
        context.execute(query).and_then(|plan| plan.collect()).map_err(|error| {
            // polars follows the cause with its whole plan.
            let cause = polars_error(error).to_string().split("\n\n").next().unwrap_or_default().to_owned();
            let tables: Vec<_> = Relation::ALL.iter().map(|relation| relation.name()).collect();
            let hint = if cause.contains("relation") {
                format!("; the tables are {}", tables.join(", "))
            } else {
                String::new()
            };
            Error::Request(format!("in the query: {cause}{hint}"))
        })
    }

    fn is_metric(&self, word: &str) -> bool {
        let is_defined = self.classify(&[]).0.iter().any(|(gpu, _)| self.definitions(*gpu).get(word).is_some());
        is_defined
            || self
                .layouts
                .iter()
                .flat_map(|layout| &layout.counters)
                .any(|counter| counter.name == word || counter_key(counter) == word)
    }
}

/// Errs towards yes: any `*` but that of `count(*)` may be a wildcard.
fn selects_all_columns(query: &str) -> bool {
    query.replace("(*)", "").contains('*')
        || ["columns", "natural"].iter().any(|word| query.to_lowercase().contains(word))
}

fn too_long(relation: Relation) -> Error {
    Error::Request(format!(
        "the table `{}` would have over {} rows, too many to hold in memory; narrow it with -m or a filter, or query \
         the files of `ranalyze export`",
        relation.name(),
        count(MOST_ROWS as u64),
    ))
}
