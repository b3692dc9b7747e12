//! Device-wide counters and sensors over time.

use rcap_format::Run;
use rcap_protocol::Plan;

use crate::recorder::{Context, Names, Sink};

#[derive(clap::Args, Clone, Default)]
pub struct SampleArgs {}

impl SampleArgs {
    /// Whether counters are sampled device-wide, in place of per dispatch.
    pub fn is_on(&self) -> bool {
        false
    }

    /// What to tell the user at the launch, in place of the notice about serialising.
    pub fn announce(&self, _planned: &crate::planning::Planned) {}

    pub fn describe(&self, _run: &mut Run) {}

    /// Turns a plan for counting per dispatch into one for sampling.
    pub fn adapt(&self, _plan: &mut Plan) {}
}

/// The samples of one process.
#[derive(Default)]
pub struct Samples {}

impl Samples {
    /// Takes a record of a kind that the rest of the recorder does not know. Returns `None` if it makes no sense.
    pub fn take(&mut self, _kind: u32, _bytes: &[u8], _names: &Names, _context: &mut Context) -> Option<()> {
        None
    }

    pub fn flush(&mut self, _sink: &mut Sink) {}
}

/// The GPUs' own sensors, which the recorder reads.
pub struct Sensors {}

impl Sensors {
    pub fn start(_args: &SampleArgs, _sink: &mut Sink) -> Self {
        Self {}
    }

    pub fn flush(&mut self, _sink: &mut Sink) {}
}
