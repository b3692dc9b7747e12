//! Device-wide counting. Its record kinds count from 100.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::PassPlan;
use crate::record::{Annotation, Record};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SamplingPlan {
    pub period_ns: u64,
    /// Whether marks and range boundaries take samples too.
    pub at_marks: bool,
    pub gpus: Vec<SampledGpu>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SampledGpu {
    pub node: u32,
    /// They take turns, one sample each. There are none if only constants were asked for.
    pub passes: Vec<PassPlan>,
    /// Whether any counter has fewer than 64 bits, and so must be read before it can wrap twice.
    pub can_wrap: bool,
}

/// The counters were read. If there is a layout, their output buffer follows.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Readout {
    /// The read before this one, or the start of the counters.
    pub start_ns: u64,
    pub end_ns: u64,
    pub node: u32,
    /// A [`Message::Layout`](crate::record::Message::Layout), or 0.
    pub layout: u32,
    /// An [`Occasion`].
    pub occasion: u32,
    /// For [`Occasion::Boundary`], the thread whose last [`Boundary`] it was.
    pub thread: u32,
    /// Whether the counters were started at `start_ns`. Otherwise they go on from the read before.
    pub is_from_zero: u32,
    /// Whether someone else has reset them since `start_ns`. No buffer follows then.
    pub was_reset: u32,
}

/// This process has become a GPU's sampler.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Elected {
    pub node: u32,
    /// The error number with which the driver refused its profiler lock, or 0 if it is held.
    pub lock_error: i32,
}

/// A mark or range boundary that may end samples. Its text follows.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Boundary(pub Annotation);

impl Record for Readout {
    const KIND: u32 = 100;
}

impl Record for Elected {
    const KIND: u32 = 101;
}

impl Record for Boundary {
    const KIND: u32 = 102;
}

const _: () = assert!(size_of::<Readout>() == 40 && size_of::<Elected>() == 8);

/// Why the counters were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Period,
    /// Only to keep track of counters that wrap. It ends no sample.
    Interim,
    Boundary,
    /// The program paused profiling, or another profiled process wants the counters.
    Pause,
    End,
}

impl Occasion {
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Period, Self::Interim, Self::Boundary, Self::Pause, Self::End].get(code as usize).copied()
    }
}

/// The counter that shows whether the others are running. It is added to every pass that has room for it.
pub const CYCLE_COUNTER: &str = "GRBM_COUNT";
