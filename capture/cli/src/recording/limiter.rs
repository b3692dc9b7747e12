//! Keeps the peak TOPS limiter of each counted GPU off during a recording. Some counters do not count while it is on.
//!
//! `rcap` asks for this itself, so that it lasts through all the program's processes and runs. Should `rcap` be killed,
//! the driver takes the request back.

use std::io;

use hsa_sys::device::Driver;
use hsa_sys::kfd::Node;
use rcap_format::AgentId;
use rcap_recorder::Sink;

use crate::host::{LIMITER_ATTRIBUTE, LIMITER_ON, limiter_remedy};
use crate::messages::say;

/// The driver's ids of the GPUs whose limiters stay off until this is dropped.
pub struct SuspendedLimiters(Vec<u32>);

fn suspend(driver_id: u32, suspended: bool) -> io::Result<()> {
    Driver::open()?.suspend_peak_tops_limiter(driver_id, suspended)
}

impl SuspendedLimiters {
    pub fn of<'a>(gpus: impl Iterator<Item = &'a Node>, sink: &mut Sink) -> Self {
        let mut suspended = Vec::new();
        for node in gpus {
            let Some(state) = node.peak_tops_limiter() else { continue };
            let (gpu, was_on) = (node.gpu.unwrap_or_default(), state == LIMITER_ON);
            // One that is off may be so at another profiler's request, and would come on again when that ends.
            match suspend(node.driver_id, true) {
                Ok(()) => suspended.push(node.driver_id),
                Err(error) if was_on => {
                    sink.warn(format!(
                        "GPU {gpu}'s peak TOPS limiter is on and the driver did not turn it off ({error}), so some counters may read zero; {}",
                        limiter_remedy(node)
                    ));
                    continue;
                }
                Err(_) => continue,
            }
            if was_on {
                let text = format!(
                    "GPU {gpu}'s peak TOPS limiter is off for this recording, as counting needs; kernels that it slows run faster than usual"
                );
                say(&text);
                sink.remark(text);
                let now = node.peak_tops_limiter().map(|state| (LIMITER_ATTRIBUTE.into(), state));
                sink.update_agent(AgentId(node.number), |agent| agent.attributes.extend(now));
            }
        }
        Self(suspended)
    }
}

impl Drop for SuspendedLimiters {
    fn drop(&mut self) {
        for &driver_id in &self.0 {
            // If this fails, the driver does the same when rcap exits.
            _ = suspend(driver_id, false);
        }
    }
}
