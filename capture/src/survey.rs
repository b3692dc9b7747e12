//! One look at all queues of a GPU.

use rcap_protocol::boot_ns;

use crate::flight::{Flight, Stage, Treatment};
use crate::kernels::Kernel;
use crate::worker::Pace;

#[derive(Default)]
pub struct Survey {
    pub pace: Pace,
    pub progressed: bool,
    /// The latest end of a kernel, on the system clock.
    pub busy_until: u64,
    pub now_ns: u64,
    /// The counted dispatches at their gates: since when, and their queues' positions.
    pub counted_waiting: Vec<(u64, usize)>,
    pub shared_waiting_since: Option<u64>,
    /// The shared and the free dispatch that have been running longest.
    pub shared_running: Option<(u64, &'static Kernel)>,
    pub free_running: Option<(u64, &'static Kernel)>,
    /// Dispatches that have started since the last survey: their queue, the GPU's tick, and the kernel.
    pub started: Vec<(u32, u64, &'static Kernel)>,
}

impl Survey {
    pub fn begin(&mut self) {
        (self.pace, self.progressed, self.now_ns) = (Pace::Idle, false, boot_ns());
        (self.shared_waiting_since, self.shared_running, self.free_running) = (None, None, None);
        self.counted_waiting.clear();
        self.started.clear();
    }

    pub fn observe(&mut self, queue: u32, position: usize, flight: &mut Flight, stage: Stage) {
        let (kernel, before) = (flight.ticket.kernel, flight.seen.0);
        if stage != before {
            flight.seen = (stage, self.now_ns);
            self.progressed = true;
            if before != Stage::Running && matches!(stage, Stage::Running | Stage::Finished) {
                self.started.push((queue, flight.signal.gpu_ticks().start, kernel));
            }
        }
        let since = flight.seen.1;
        let keep_oldest =
            |oldest: &mut Option<(u64, _)>| *oldest = oldest.filter(|other| other.0 <= since).or(Some((since, kernel)));
        match (stage, flight.ticket.treatment) {
            (Stage::Waiting, Treatment::Counted(_)) => self.counted_waiting.push((since, position)),
            (Stage::Waiting, _) => {
                self.shared_waiting_since = Some(self.shared_waiting_since.map_or(since, |other| other.min(since)))
            }
            (Stage::Running, Treatment::Shared) => keep_oldest(&mut self.shared_running),
            (Stage::Running, _) => keep_oldest(&mut self.free_running),
            _ => {}
        }
    }
}
