//! GPU properties that are wrong, missing or bad for measuring.

use crate::message::{Code, Message};
use crate::metrics::gpu_classes;
use crate::text::number;
use crate::view::View;

pub(super) fn check(view: &View) -> Vec<Message> {
    let mut messages = Vec::new();
    for (gpu, _) in gpu_classes(view).into_iter().filter(|(_, layouts)| !layouts.is_empty()) {
        let (constants, corrections) = (view.constants(gpu), view.corrections(gpu));
        if !corrections.values.is_empty() {
            let recorded = |name| number(constants.get(name).unwrap_or(0.0));
            let values = || corrections.values.iter();
            let wrong: Vec<_> = values().map(|(name, _)| format!("{name} is {}", recorded(name))).collect();
            let flags: Vec<_> = values().map(|(name, right)| format!("--const {name}={right}")).collect();
            let text = format!(
                "the recorded system info is wrong: {}, but {}. Verdicts use the right values; for metrics to use them \
                 too, give {}",
                wrong.join(", "),
                corrections.evidence,
                flags.join(" "),
            );
            messages.push(Message::warning(Code::WrongSystemInfo, text));
        }
        let clocks = ["max_sclk", "max_mclk"].into_iter().filter(|name| constants.get(name).is_none());
        let flags: Vec<_> = clocks.map(|name| format!("--const {name}=MHZ")).collect();
        if !flags.is_empty() && !view[gpu].agent.arch.is_empty() {
            let text = format!("a maximum clock was not recorded, so some peaks are unknown; give {}", flags.join(" "));
            messages.push(Message::note(Code::UnknownPeak, text));
        }
        if let Some(level) = view[gpu].agent.attributes.get("power_level").filter(|level| is_slow(level)) {
            let text = format!(
                "the power level was `{level}`, which holds the clocks low; `amd-smi set --perf-level` changes it"
            );
            messages.push(Message::warning(Code::LowPowerLevel, text));
        }
    }
    messages
}

fn is_slow(power_level: &str) -> bool {
    matches!(power_level, "low" | "profile_min_sclk" | "profile_min_mclk")
}
