//! This host's name and clocks.

use std::time::{SystemTime, UNIX_EPOCH};

use rcap_format::ClockPair;
use rcap_protocol::boot_ns;

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn clock_pair() -> ClockPair {
    let before = boot_ns();
    let real_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let boot_ns = before.midpoint(boot_ns());
    // SAFETY: with no mode bits set, adjtimex only fills the struct in.
    let (state, clock) = unsafe {
        let mut clock: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&mut clock), clock)
    };
    let max_error_ns = (state >= 0 && state != libc::TIME_ERROR).then_some(clock.maxerror as u64 * 1000);
    ClockPair::new(boot_ns, real_ns, max_error_ns)
}
