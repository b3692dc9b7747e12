//! Throttling, as the GPUs' own clock readings show it.

use crate::message::{Code, Message};
use crate::records;
use crate::text::{number, percent};
use crate::timeline::{GpuTime, THROTTLED};
use crate::view::Scan;

/// What the sensors say of the GPU whose clock was furthest from its maximum.
pub(crate) fn check_sensors(scan: &Scan, times: &[GpuTime]) -> Option<Message> {
    let share = |time: &GpuTime| {
        let (mhz, highest) = (time.busy_clock_mhz?, scan.constants(time.gpu).get("max_sclk")?);
        Some((time.gpu, mhz, mhz / highest)).filter(|(.., share)| !(THROTTLED..=1.0 / THROTTLED).contains(share))
    };
    let odd: Vec<_> = times.iter().filter_map(share).collect();
    let &(gpu, mhz, share) = odd.iter().max_by(|a, b| (a.2 - 1.0).abs().total_cmp(&(b.2 - 1.0).abs()))?;
    let peak = |name: &str| {
        let readings =
            records::readings::rows(scan).filter(|reading| reading.gpu == gpu && reading.sensor.name == name);
        let peak = readings.max_by(|a, b| a.value.total_cmp(&b.value))?;
        Some(format!("; {name} reached {} {}", number(peak.value), peak.sensor.unit))
    };
    let agent = &scan[gpu].agent;
    Some(Message::warning(
        if share < 1.0 { Code::Throttling } else { Code::ImpossibleClock },
        format!(
            "{}: GPU {}{}{} ran its kernels at {} MHz, {} of its maximum clock{}",
            if share < 1.0 { "throttling" } else { "impossible clock" },
            agent.gpu.unwrap_or(0),
            if scan.has_several_hosts() { format!(" of {}", agent.host) } else { String::new() },
            if odd.len() > 1 { format!(", the worst of {},", odd.len()) } else { String::new() },
            number(mhz),
            percent(100.0 * share),
            ["power", "temperature"].into_iter().filter_map(peak).collect::<String>(),
        ),
    ))
}
