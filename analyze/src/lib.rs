//! Analysis of AMD GPU profiles: `.rcap` captures and the output files of AMD's own profilers.
//!
//! A [`Dataset`] opens inputs, puts them on one time axis, joins their passes and applies a [`Filter`]. It then gives
//! polars tables ([`Dataset::table`]), rows one at a time ([`Dataset::for_each_dispatch`]) or pooled groups
//! ([`Dataset::groups`]). Nothing is printed: what is missing or doubtful is null, and [`Dataset::messages`] says why.
//!
//! ```no_run
//! use rcap_analyze::{By, Dataset, Key, Options, Query};
//!
//! let dataset = Dataset::open(&["run.rcap"], &Options::default())?;
//! let frame = dataset.table(&Query::new(["l2_hit_pct", "hbm_read_gbps"], By::Keys(vec![Key::Kernel])))?;
//! assert_eq!(frame.get_column_names()[0], "kernel");
//! # Ok::<(), rcap_analyze::Error>(())
//! ```

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod dataset;
mod diff;
mod error;
mod explain;
mod export;
mod group;
mod health;
mod info;
mod message;
mod metrics;
mod options;
mod output;
mod sql;
mod stream;
mod summary;
mod table;
pub mod text;
mod verdict;

pub use dataset::{
    Dataset, Dispatch, EventName, Gpu, GpuKey, HostEvent, Input, Kernel, KernelKey, Process, ProcessKey, Progress,
    Range, RangeKey, Run, RunKey, Sample, SensorReading, TextKey, Transfer,
};
pub use diff::{Condition, Diff, DiffRow, Trip};
pub use error::Error;
pub use explain::{Explanation, InputValue, Observed, explain};
pub use group::{Aggregate, Durations, Group, Key, Pooled, Shape};
pub use info::{AgentInfo, CounterInfo, Info, PassInfo};
pub use message::Message;
pub use metrics::{Cell, DIMENSIONS, Dims, Metric, Metrics};
pub use options::{Filter, Numbers, Options, TimeWindow};
pub use output::{Format, OutputFile, TableWriter};
/// The polars that [`Dataset::table`] returns frames of.
pub use polars;
pub use stream::Values;
pub use summary::{GpuTime, KernelSummary, SampledGpu, Summary, Variant};
pub use table::{By, Column, Data, Query, Relation, Role, Table};
pub use verdict::{Bound, Finding, Verdict};
