//! The kinds of record that are stored in batches.
//!
//! To add one, write its module with implementations of `Row` and [`Refers`], and add a line to the list in this file.
//! The writer, the reader, the flight recorder and the fuzz target then handle it, and each `match` on [`RecordKind`]
//! fails to compile until it does too.

mod allocation;
mod call;
mod collective;
mod copy;
mod dispatch;
mod event;
mod overhead;
mod pc_sample;
mod reading;
mod sample;
mod status;
mod wave_state;

pub use allocation::Allocation;
pub use call::{CallClass, CallDetails};
pub use collective::{Collective, CollectiveOperation};
pub use copy::{CopyDirection, MemoryCopy};
pub use dispatch::{Dispatch, DispatchColumns, Dispatches, Launch};
pub use event::{Event, EventColumns, EventKind};
pub use overhead::Overhead;
pub use pc_sample::{PcSample, RawPcSample};
pub use reading::{Reading, Sensor};
pub use sample::Sample;
pub use status::Status;
pub use wave_state::{InstructionType, Pipe, Pipes, StallReason, WaveState};

use crate::Refers;
use crate::frame::Tag;
use crate::row::Decode;

/// A type that is stored in batches. Only this crate implements it.
pub trait Record: Copy + Default + Send + Sync + 'static {
    /// Its entry in the list of kinds.
    const KIND: RecordKind;

    /// A decoded batch: a `Vec` of the records, or [`Dispatches`].
    type Batch: AsRef<[Self]> + Default + Decode + Refers;
}

/// Work that is the same for every type of record; see [`RecordKind::visit`].
pub trait RecordVisitor {
    /// The result of the work.
    type Output;

    /// Does the work for the type `R`.
    fn visit<R: Record>(self) -> Self::Output;
}

macro_rules! record_kinds {
    ($($record:ident {
        name: $name:literal, tag: $tag:literal, batch: $batch:ty,
        has_process: $process:literal, has_gpu: $gpu:literal, starts_run: $starts_run:literal
    })*) => {
        /// The types of [`Record`], as values.
        ///
        /// The enum is exhaustive on purpose, so that code which must handle every kind is told of a new one by the
        /// compiler. Code that need not should have a wildcard arm, since later releases add kinds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum RecordKind {
            $(#[doc = concat!("[`", stringify!($record), "`]")] $record,)*
        }

        impl RecordKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$record),*];

            /// What the records are called in messages, in the plural.
            pub fn name(self) -> &'static str {
                match self { $(Self::$record => $name,)* }
            }

            /// Whether a batch belongs to one process, so that [`Source::process`](crate::Source::process) has a meaning.
            pub fn has_process(self) -> bool {
                match self { $(Self::$record => $process,)* }
            }

            /// Whether a batch belongs to one GPU, so that [`Source::agent`](crate::Source::agent) has a meaning.
            pub fn has_gpu(self) -> bool {
                match self { $(Self::$record => $gpu,)* }
            }

            /// Whether the earliest record can be the start of a run whose start was not recorded. Sensors, for one, are
            /// read from before the program starts.
            pub fn starts_run(self) -> bool {
                match self { $(Self::$record => $starts_run,)* }
            }

            /// Calls `visitor` with this kind's type.
            pub fn visit<V: RecordVisitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$record => visitor.visit::<$record>(),)* }
            }

            pub(crate) fn tag(self) -> Tag {
                match self { $(Self::$record => *$tag,)* }
            }

            /// The lint makes an error of a tag that is used twice.
            #[deny(unreachable_patterns)]
            pub(crate) fn from_tag(tag: Tag) -> Option<Self> {
                match &tag {
                    $($tag => Some(Self::$record),)*
                    _ => None,
                }
            }
        }

        $(impl Record for $record {
            const KIND: RecordKind = RecordKind::$record;
            type Batch = $batch;
        })*
    };
}

record_kinds! {
    Dispatch { name: "dispatches", tag: b"DISP", batch: Dispatches, has_process: true, has_gpu: true, starts_run: true }
    Event { name: "host events", tag: b"EVNT", batch: Vec<Self>, has_process: true, has_gpu: false, starts_run: true }
    MemoryCopy { name: "copies", tag: b"COPY", batch: Vec<Self>, has_process: true, has_gpu: false, starts_run: true }
    Allocation { name: "allocations", tag: b"ALOC", batch: Vec<Self>, has_process: true, has_gpu: false, starts_run: true }
    Sample { name: "samples", tag: b"SAMP", batch: Vec<Self>, has_process: false, has_gpu: true, starts_run: true }
    Reading { name: "readings", tag: b"SENS", batch: Vec<Self>, has_process: false, has_gpu: true, starts_run: false }
    Overhead { name: "overhead", tag: b"OVHD", batch: Vec<Self>, has_process: true, has_gpu: true, starts_run: false }
    Collective { name: "collectives", tag: b"COLL", batch: Vec<Self>, has_process: true, has_gpu: false, starts_run: false }
    PcSample { name: "PC samples", tag: b"PCSM", batch: Vec<Self>, has_process: true, has_gpu: true, starts_run: false }
}
