//! The relations that hold no counters, one module each: its typed rows, filtered and on the run's time axis, and its
//! columns. Of a replayed application they hold only the first run.

mod agents;
mod allocations;
mod calls;
mod code_objects;
mod columns;
pub mod copies;
pub mod events;
pub mod overhead;
pub mod readings;
mod stacks;

use crate::column::{Column, Sink, Table};
use crate::error::Error;
use crate::store::Relation;
use crate::view::Scan;

pub(crate) mod statistics;

pub use calls::CallJoin;
pub(crate) use columns::{gpu_columns, hash_column, process_columns, process_id_column};
pub use copies::MemoryCopy;
pub use events::{EventName, HostEvent};
pub use readings::SensorReading;

const PIECE_ROWS: usize = 1 << 16;

/// Where a relation's rows come from.
pub(crate) enum Source<'a> {
    Dispatches,
    DispatchCounters { repeats: bool },
    Samples,
    SampleCounters,
    Records(Box<dyn RecordTable + 'a>),
}

/// The source of a relation's rows.
pub(crate) fn source(scan: &Scan, relation: Relation) -> Source<'_> {
    match relation {
        Relation::Dispatches => Source::Dispatches,
        Relation::Counters => Source::DispatchCounters { repeats: false },
        Relation::RepeatedCounters => Source::DispatchCounters { repeats: true },
        Relation::Samples => Source::Samples,
        Relation::SampleCounters => Source::SampleCounters,
        Relation::Ranges => records(scan, events::rows(scan), events::columns),
        Relation::Calls => records(scan, calls::rows(scan), calls::columns),
        Relation::Stacks => records(scan, stacks::rows(scan), stacks::columns),
        Relation::Copies => records(scan, copies::rows(scan), copies::columns),
        Relation::Readings => records(scan, readings::rows(scan), readings::columns),
        Relation::Overhead => records(scan, overhead::rows(scan), overhead::columns),
        Relation::Agents => records(scan, agents::rows(scan), agents::columns),
        Relation::CodeObjects => records(scan, code_objects::rows(scan), code_objects::columns),
        Relation::Allocations => records(scan, allocations::rows(scan), allocations::columns),
        Relation::Statistics => records(scan, statistics::rows(scan), statistics::columns),
    }
}

/// The rows of one relation, whatever their type.
pub(crate) trait RecordTable {
    fn count(self: Box<Self>) -> u64;
    fn stream(self: Box<Self>, sink: Sink) -> Result<(), Error>;
}

type Columns<R> = fn(&Scan, &[R]) -> Vec<Column>;

struct Rows<'a, I: Iterator> {
    scan: &'a Scan,
    rows: I,
    columns: Columns<I::Item>,
}

fn records<'a, I: Iterator + 'a>(scan: &'a Scan, rows: I, columns: Columns<I::Item>) -> Source<'a> {
    Source::Records(Box::new(Rows { scan, rows, columns }))
}

impl<I: Iterator> RecordTable for Rows<'_, I> {
    fn count(self: Box<Self>) -> u64 {
        self.rows.count() as u64
    }

    fn stream(mut self: Box<Self>, sink: Sink) -> Result<(), Error> {
        loop {
            let piece: Vec<I::Item> = self.rows.by_ref().take(PIECE_ROWS).collect();
            sink(Table::new((self.columns)(self.scan, &piece)))?;
            if piece.len() < PIECE_ROWS {
                return Ok(());
            }
        }
    }
}
