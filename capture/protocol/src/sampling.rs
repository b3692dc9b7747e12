//! Device-wide counting. Its record kinds count from 100.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SamplingPlan {}
