//! The records in a ring. Frequent ones are plain structs that are copied as they are; rare ones are [`Message`]s.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::replay::{ReplayTally, SnapshotHead};

/// A fixed-size record, which bytes of any length may follow.
pub trait Record: Pod {
    const KIND: u32;
}

macro_rules! records {
    ($($(#[$doc:meta])* $kind:literal struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $ty,)* }

        impl Record for $name {
            const KIND: u32 = $kind;
        }

        const _: () = assert!(size_of::<$name>().is_multiple_of(8));
    )*};
}

/// In place of a GPU's node: the host.
pub const HOST: u32 = u32::MAX;

records! {
    /// Followed by a [`Message`] in MessagePack.
    1 struct Packed {}

    /// A dispatch was submitted.
    2 struct Launch {
        id: u64,
        submit_ns: u64,
        /// A [`Message::Kernel`].
        kernel: u32,
        node: u32,
        queue: u32,
        thread: u32,
        grid: [u32; 3],
        workgroup: [u16; 3],
        unused: u16,
        lds_bytes: u32,
        scratch_bytes: u32,
        unused2: u32,
    }

    /// A dispatch finished. If it has a layout, its counters' output buffer follows.
    3 struct Completion {
        id: u64,
        /// Both times are 0 if the GPU gave none.
        start_ns: u64,
        end_ns: u64,
        /// A [`Message::Layout`], or 0.
        layout: u32,
        /// An [`Outcome`].
        outcome: u32,
        /// The other kernel that the outcome speaks of, or 0; for [`Outcome::RanOnce`], an [`Obstacle`].
        detail: u32,
        /// How many times the dispatch has run before, under kernel replay. The run with 0 is sent last.
        repeat: u32,
    }

    /// A range began or ended, or a mark was set. Its text follows.
    4 struct Annotation {
        time_ns: u64,
        /// Pairs a start with its stop.
        id: u64,
        thread: u32,
        /// An [`Action`].
        action: u32,
    }

    /// A memory copy was asked for.
    5 struct CopyStart {
        id: u64,
        submit_ns: u64,
        bytes: u64,
        /// A GPU's node, or [`HOST`].
        from: u32,
        to: u32,
        thread: u32,
        unused: u32,
    }

    /// A memory copy finished.
    6 struct CopyEnd {
        id: u64,
        /// Both times are 0 if they are not known.
        start_ns: u64,
        end_ns: u64,
    }

    /// The next bytes of the snapshot that a [`Message::SnapshotBegins`] announced follow.
    7 struct SnapshotPiece {
        address: u64,
        /// A [`Part`].
        part: u32,
        unused: u32,
    }
}

const _: () = assert!(size_of::<Launch>() == 64);

macro_rules! codes {
    ($($(#[$doc:meta])* enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub fn from_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].get(code as usize).copied()
            }
        }
    )*};
}

codes! {
    /// Why a dispatch has the counters it has, or none.
    enum Outcome {
        /// It has all that was asked for, which may be times alone.
        Measured,
        NotChosen,
        /// Its GPU cannot count; a [`Message::CannotCount`] has said why.
        NoCounters,
        Collective,
        /// It was let onto the GPU while the other kernel, or another process, still had it.
        Released,
        /// The other kernel ran beside it.
        Overlapped,
        OverlappedByProcess,
        /// It has the counters of some passes only, as it could not safely be run again.
        RanOnce,
        /// The recorder found more waves in its counts than it launched, on a GPU that also draws.
        ForeignWaves,
        /// The same on a GPU that only computes.
        Preempted,
    }

    /// Why a dispatch cannot be repeated or saved.
    enum Obstacle {
        SharedWithProcess,
        SharedWithGpu,
        UnifiedMemory,
        Collectives,
        CopyInFlight,
        NoRoom,
        HostMemoryChanged,
        TimedOut,
        RuntimeFailed,
        Cooperative,
        UnknownCode,
    }

    /// What a [`SnapshotPiece`] holds.
    enum Part {
        Code,
        Before,
        After,
    }

    /// What an [`Annotation`] does.
    enum Action {
        Mark,
        Push,
        Pop,
        Start,
        Stop,
    }
}

/// A rare record. Ids are the sending process's own, and count from 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// The first record of a ring.
    Process {
        name: String,
        rank: Option<u32>,
    },
    /// The runtime has started the library. Gives the files and versions of ROCm libraries in use.
    Libraries(BTreeMap<String, String>),
    /// What the runtime knows of a GPU that the process can see.
    Gpu {
        node: u32,
        product: String,
        wall_clock_hz: Option<u64>,
    },
    CannotCount {
        node: u32,
        cause: String,
    },
    Kernel {
        id: u32,
        facts: KernelFacts,
    },
    /// Where the counters of a planned pass lie in its output buffer of `words` words.
    Layout {
        id: u32,
        node: u32,
        pass: u32,
        words: u32,
        shapes: Vec<Shape>,
    },
    Warning(String),
    /// What kernel replay did for one dispatch.
    Replayed(ReplayTally),
    /// A process sends one snapshot at a time.
    SnapshotBegins(Box<SnapshotHead>),
    /// Gives the dispatch's duration, or why the snapshot is to be thrown away.
    SnapshotEnds(Result<u64, String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelFacts {
    pub symbol: String,
    pub code_object_hash: Option<u64>,
    pub vgprs: Option<u32>,
    pub accum_vgprs: Option<u32>,
    pub sgprs: Option<u32>,
    pub wave_size: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The number of dies, engines per die, arrays per engine, workgroup processors per array, and instances.
    pub extents: [u32; 5],
    /// For each cell, row-major over `extents`, its word in the output buffer.
    pub words: Vec<u32>,
}

impl Message {
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).unwrap_or_default()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        rmp_serde::from_slice(bytes).ok()
    }
}

impl Outcome {
    /// Whether counters were asked of the dispatch and not obtained.
    pub fn is_unmeasured(self) -> bool {
        !matches!(self, Self::Measured | Self::NotChosen | Self::RanOnce | Self::Preempted)
    }
}
