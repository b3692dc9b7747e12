//! Tables of dispatches, groups and samples.

mod activity;
mod cells;
mod column;
mod counters;
mod groups;
mod rows;

use std::str::FromStr;

use polars::prelude::DataFrame;

pub use activity::Relation;
pub use column::{Column, Data, Role, Table};
pub(crate) use groups::key_columns;

use crate::output::polars_error;
use crate::{Aggregate, Dataset, Dims, Error, Key, Metrics};

/// Takes the pieces of a table. The first piece always comes, even if it has no rows.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Table) -> Result<(), Error>;

/// What a table's rows are. Written as `dispatch`, `sample`, `all`, or keys such as `kernel,rank`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Dispatches, in launch order.
    #[default]
    Dispatch,
    /// Device-wide samples.
    Sample,
    /// Groups of dispatches, largest total time first. With no keys, all dispatches are one group.
    Keys(Vec<Key>),
}

impl FromStr for By {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let key = |name: &str| {
            Key::ALL.into_iter().find(|key| key.name() == name).ok_or_else(|| {
                let keys = Key::ALL.map(Key::name).join(", ");
                Error::Request(format!("`{name}` is not a key; give any of {keys}, or one of dispatch, sample, all"))
            })
        };
        match text.trim() {
            "dispatch" => Ok(Self::Dispatch),
            "sample" => Ok(Self::Sample),
            "all" => Ok(Self::Keys(Vec::new())),
            list => {
                let keys = list.trim_end_matches(',').split(',').map(str::trim).map(key);
                Ok(Self::Keys(keys.collect::<Result<indexmap::IndexSet<_>, _>>()?.into_iter().collect()))
            }
        }
    }
}

/// A request for a table. The default is one row per dispatch, with the metrics that were collected.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// The counters and metrics, each a column; `None` for [`Dataset::default_metrics`].
    pub metrics: Option<Vec<String>>,
    /// What the rows are.
    pub by: By,
    /// The dimensions to keep, with one row for each cell.
    pub dims: Dims,
    /// Whether a group's counts are means or totals.
    pub aggregate: Aggregate,
}

impl Query {
    /// These metrics, for these rows.
    pub fn new(metrics: impl IntoIterator<Item = impl Into<String>>, by: By) -> Self {
        Self { metrics: Some(metrics.into_iter().map(Into::into).collect()), by, ..Self::default() }
    }
}

impl Dataset {
    /// A whole table, in memory.
    pub fn table(&self, query: &Query) -> Result<DataFrame, Error> {
        collect(|sink| self.stream_table(query, sink))
    }

    /// Hands a table to `sink` piece by piece, so that memory does not grow with its length. The first piece always
    /// comes, even if it has no rows.
    pub fn stream_table(&self, query: &Query, sink: &mut dyn FnMut(Table) -> Result<(), Error>) -> Result<(), Error> {
        let metrics = self.metrics_or_default(query.metrics.as_deref(), &query.dims)?;
        let mut height = 0;
        let mut counting = |piece: Table| {
            height += piece.height();
            self.doubt_shares(&piece);
            sink(piece)
        };
        match &query.by {
            By::Dispatch => self.dispatch_table(&metrics, &mut counting)?,
            By::Sample => self.sample_table(&metrics, &mut counting)?,
            By::Keys(keys) => self.group_table(keys, &metrics, query.aggregate, &mut counting)?,
        }
        self.spot_check(&metrics);
        if height == 0 {
            self.log.warn(self.why_empty(query.by == By::Sample));
        }
        Ok(())
    }

    /// The named metrics, or the default ones, of which any that cannot be computed are quietly null.
    pub fn metrics_or_default(&self, names: Option<&[String]>, dims: &Dims) -> Result<Metrics, Error> {
        match names {
            Some(names) => self.metrics(names, dims),
            None => {
                let names = self.default_metrics();
                self.metrics(&names, dims).or_else(|_| Ok(self.metrics_if_available(&names, dims)))
            }
        }
    }

    pub(crate) fn why_empty(&self, of_samples: bool) -> &'static str {
        let captures = || self.inputs.iter().map(|input| &input.capture);
        let has_dispatches = captures().any(|capture| !capture.dispatch_chunks().is_empty());
        let has_samples = captures().any(|capture| !capture.chunks::<rcap_format::Sample>().is_empty());
        let has_statistics = captures().any(|capture| !capture.metadata().statistics.is_empty());
        match (of_samples, has_dispatches, has_samples) {
            (true, _, false) => "no samples were recorded; `rcap run --sample 10ms` and `rcap sample` take them",
            (false, false, true) => "no dispatches were recorded, only samples: see `ranalyze table --by sample`",
            (false, false, false) if has_statistics => {
                "the input has totals per name and no dispatches, so there are no verdicts, metrics or timeline; \
                 `ranalyze sql 'select * from statistics'` has every total"
            }
            (false, false, false) => "no dispatches were recorded",
            _ if self.options.filter.is_empty() => "no row could be read",
            _ => "the filters match nothing",
        }
    }
}

/// Joins the pieces of a table into one data frame.
pub(crate) fn collect(stream: impl FnOnce(Sink) -> Result<(), Error>) -> Result<DataFrame, Error> {
    let mut whole: Option<DataFrame> = None;
    stream(&mut |piece| {
        let piece = piece.to_frame()?;
        match &mut whole {
            Some(whole) => drop(whole.vstack_mut_owned(piece).map_err(polars_error)?),
            None => whole = Some(piece),
        }
        Ok(())
    })?;
    Ok(whole.unwrap_or_default())
}
