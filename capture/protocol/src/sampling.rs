//! The plan for device-wide counting.

use serde::{Deserialize, Serialize};

use crate::PassPlan;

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

/// The counter that shows whether the others are running. It is added to every pass that has room for it.
pub const CYCLE_COUNTER: &str = "GRBM_COUNT";
