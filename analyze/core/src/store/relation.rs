//! The one list of relations: the tables that SQL, export, `info` and `--help` offer, and that set a run's start.
//!
//! A new kind of record in the format does not compile until [`Relation::of`] names its relation, and a new relation
//! does not compile until `records::source` gives its rows.

use rcap_format::{AnyChunk, Capture, RecordKind};

macro_rules! relations {
    ($($relation:ident { name: $name:literal, row: $row:literal, starts_run: $starts_run:literal })*) => {
        /// One of the tables that SQL and export offer. `docs/sql.md` lists their columns.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Relation {
            $(#[doc = concat!("`", $name, "`: one row for each ", $row, ".")] $relation,)*
        }

        impl Relation {
            /// Every table.
            pub const ALL: &[Self] = &[$(Self::$relation),*];

            /// Its name in queries, and that of its folder in an export.
            pub fn name(self) -> &'static str {
                match self { $(Self::$relation => $name,)* }
            }

            /// What one of its rows is, as a noun in the singular.
            pub fn row_noun(self) -> &'static str {
                match self { $(Self::$relation => $row,)* }
            }

            /// Whether its earliest row can be the start of a run whose start was not recorded. Sensors, for one, are
            /// read from before the program starts.
            pub(super) fn starts_run(self) -> bool {
                match self { $(Self::$relation => $starts_run,)* }
            }
        }
    };
}

relations! {
    Dispatches { name: "dispatches", row: "dispatch", starts_run: true }
    Counters { name: "counters", row: "dispatch counter value", starts_run: false }
    RepeatedCounters { name: "repeated_counters", row: "repeated counter value", starts_run: false }
    Samples { name: "samples", row: "sample", starts_run: true }
    SampleCounters { name: "sample_counters", row: "sample counter value", starts_run: false }
    Ranges { name: "ranges", row: "host event", starts_run: true }
    Calls { name: "calls", row: "API call", starts_run: false }
    Stacks { name: "stacks", row: "call stack", starts_run: false }
    Copies { name: "copies", row: "memory copy", starts_run: true }
    Readings { name: "readings", row: "sensor reading", starts_run: false }
    Overhead { name: "overhead", row: "wait for the profiler", starts_run: false }
    Agents { name: "agents", row: "GPU", starts_run: false }
    CodeObjects { name: "code_objects", row: "code object load", starts_run: false }
    Allocations { name: "allocations", row: "allocation record", starts_run: true }
    Statistics { name: "statistics", row: "total", starts_run: false }
}

impl Relation {
    /// The relation that has a row for each record of this kind.
    pub(crate) fn of(kind: RecordKind) -> Self {
        match kind {
            RecordKind::Dispatch => Self::Dispatches,
            RecordKind::Event => Self::Ranges,
            RecordKind::MemoryCopy => Self::Copies,
            RecordKind::Allocation => Self::Allocations,
            RecordKind::Sample => Self::Samples,
            RecordKind::Reading => Self::Readings,
            RecordKind::Overhead => Self::Overhead,
        }
    }

    /// The chunks that hold its rows; none for a relation that is derived from others or from the metadata.
    pub(super) fn chunks(self, capture: &Capture) -> impl Iterator<Item = &AnyChunk> {
        let kinds = RecordKind::ALL.iter().filter(move |&&kind| Self::of(kind) == self);
        kinds.flat_map(|&kind| capture.chunks_of(kind))
    }
}
