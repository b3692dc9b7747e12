//! Compares the recordings of the built-in kernel with its known answers.

use hsa_sys::kfd::Node;

use super::findings::Findings;
use super::self_test::{KERNEL_TIME, LAUNCHES, Outcome, PATIENCE, WORK_ITEMS};
use super::trial::Trial;
use crate::host;
use crate::messages::count;

const REPORT: &str = "please report this output as a bug";
const STOP_OTHERS: &str = "stop other profilers and programs on this GPU, and try again";

/// Radeon GPUs boost to about a third above the clock that the driver lists.
const HIGHEST_CLOCK_SHARE: f64 = 1.5;
const LOWEST_CLOCK_SHARE: f64 = 0.6;

/// Returns whether the runtime started and loaded the capture library.
pub fn loading(trial: &Trial, findings: &mut Findings) -> bool {
    let processes = trial.capture.iter().flat_map(|capture| capture.metadata().processes.values());
    let libraries = processes.map(|process| &process.libraries).find(|libraries| !libraries.is_empty());
    let dmesg = "`rocminfo` should fail in the same way; `dmesg | grep -i amdgpu` tells why";
    match (libraries, trial.status) {
        (Some(libraries), _) => {
            let version = libraries.get("hsa_runtime_version").map_or("of unknown version", String::as_str);
            findings.pass("library", format_args!("loaded by HSA runtime {version}"));
        }
        (None, Some(status)) if status.success() => {
            let fix =
                "unset HSA_TOOLS_DISABLE_REGISTER and HSA_TOOLS_ROCPROFILER_V1_TOOLS, and see that /proc is mounted";
            findings.fail("library", "the runtime started without loading rcap's library", fix);
        }
        (None, Some(status)) => findings.fail("library", format_args!("the runtime did not start ({status})"), dmesg),
        (None, None) => findings.fail("library", "the runtime hung while starting", dmesg),
    }
    libraries.is_some()
}

/// Returns whether the kernel ran and was recorded.
pub fn kernel(trial: &Trial, node: &Node, findings: &mut Findings) -> bool {
    let gpu = node.gpu.unwrap_or_default();
    let reset = format!("look for errors in `dmesg`, and reset the GPU: as root, `amd-smi reset -G -g {gpu}`");
    let recorded = trial.dispatches(node).len();
    match trial.outcome(node) {
        Some(Outcome::Ran { .. }) if recorded == LAUNCHES => {
            findings.pass("kernel", format_args!("{LAUNCHES} launches ran, gave the right answers and were recorded"));
            return true;
        }
        Some(Outcome::Ran { .. }) => {
            findings.fail("kernel", format_args!("{recorded} of {LAUNCHES} launches were recorded"), REPORT);
        }
        Some(Outcome::Hidden) => {
            let fix =
                format!("unset ROCR_VISIBLE_DEVICES if it is set; otherwise use a ROCm that supports {}", node.arch());
            findings.warn("kernel", "not run, as the runtime does not show this GPU", fix);
        }
        Some(Outcome::NoKernel) => findings.note("kernel", format_args!("not run: rcap has none for {}", node.arch())),
        Some(Outcome::Hung) => findings.fail("kernel", format_args!("it did not finish within {PATIENCE:?}"), reset),
        Some(Outcome::WrongAnswers) => findings.fail("kernel", "it gave wrong answers", reset),
        Some(Outcome::Failed(cause)) => findings.fail("kernel", cause, format_args!("if `rocminfo` works, {REPORT}")),
        None => {
            let ending = trial.status.map_or("hung".into(), |status| format!("ended early ({status})"));
            findings.fail(
                "kernel",
                format_args!("the self-test {ending}"),
                format_args!("{reset}; if it recurs, {REPORT}"),
            );
        }
    }
    false
}

/// The kernel times itself by the GPU's constant clock, and the host's wait for it is an upper bound.
pub fn duration(trial: &Trial, node: &Node, findings: &mut Findings) {
    let Some(Outcome::Ran { wall_ns }) = trial.outcome(node) else { return };
    let launches = trial.dispatches(node).into_iter().zip(wall_ns);
    let times = launches.map(|(dispatch, &wall_ns)| Some((dispatch.duration_ns?, wall_ns)));
    let Some((stamped_ns, wall_ns)) = times.min().flatten() else {
        return findings.fail("duration", "the GPU gave no timestamps", REPORT);
    };
    let [stamped, wall, known] = [stamped_ns, wall_ns, KERNEL_TIME.as_nanos() as u64].map(|ns| ns as f64 / 1e6);
    let detail = format!("{stamped:.2} ms for a kernel of {known} ms, which the host waited {wall:.2} ms for");
    if stamped >= known * 0.99 && stamped <= (known * 1.05).min(wall * 1.01) {
        findings.pass("duration", detail);
    } else {
        let fix = format!("{STOP_OTHERS}; if it stays, the GPU's timestamps are wrong: update driver and firmware");
        findings.fail("duration", detail, fix);
    }
}

fn waves_per_launch(node: &Node) -> u64 {
    u64::from(WORK_ITEMS) / if node.arch().starts_with("gfx9") { 64 } else { 32 }
}

fn zeros_fix(node: &Node) -> String {
    match host::power_level_warning(node) {
        Some(_) => "set the power level as above".into(),
        None => format!("{STOP_OTHERS}; a virtual function (SR-IOV) may have no counters, so try the host itself"),
    }
}

pub fn counts(trial: &Trial, node: &Node, findings: &mut Findings) {
    let dispatches = trial.dispatches(node);
    if let Some(trouble) = dispatches.iter().find_map(|dispatch| dispatch.trouble.as_ref()) {
        return findings.fail("counters", format_args!("the kernel was not counted: {trouble}"), STOP_OTHERS);
    }
    let known = waves_per_launch(node);
    // Other programs' waves can only add to the count, so the lowest is the best.
    let waves = dispatches.iter().map(|dispatch| dispatch.waves.unwrap_or(0)).min().unwrap_or(0);
    let detail = format!("{waves} counted, of {known} launched");
    match waves {
        0 => findings.fail("waves", detail, zeros_fix(node)),
        _ if waves == known => findings.pass("waves", detail),
        _ => findings.fail("waves", detail, format_args!("{STOP_OTHERS}; if it stays, {REPORT}")),
    }

    // Over the known time, so that wrong timestamps do not look like a wrong clock. The first launch may find the GPU asleep.
    let cycles = dispatches.iter().skip(1).map(|dispatch| dispatch.active_cycles.unwrap_or(0)).min().unwrap_or(0);
    let clock = cycles as f64 / KERNEL_TIME.as_secs_f64() / 1e6;
    let Some(&highest) = node.properties.get("max_engine_clk_fcompute").filter(|&&mhz| mhz > 0) else {
        return findings.note("cycles", format_args!("{clock:.0} MHz; the driver lists no maximum to compare with"));
    };
    let (share, detail) =
        (clock / highest as f64, format!("{clock:.0} MHz during the kernel, of at most {highest} MHz"));
    if cycles == 0 {
        findings.fail("cycles", "none counted", zeros_fix(node));
    } else if share > HIGHEST_CLOCK_SHARE {
        findings.fail(
            "cycles",
            format_args!("{detail}, which is impossible"),
            format_args!("update ROCm; if it stays, {REPORT}"),
        );
    } else if share < LOWEST_CLOCK_SHARE {
        let fix =
            "look at temperature, power cap and power level with `amd-smi metric`; a stable level lowers the clock";
        findings.warn("cycles", format_args!("{detail}: the GPU is throttled"), fix);
    } else {
        findings.pass("cycles", detail);
    }
}

pub fn samples(trial: &Trial, node: &Node, findings: &mut Findings) {
    let (samples, known) = (trial.samples(node), waves_per_launch(node) * LAUNCHES as u64);
    let waves = samples.iter().filter_map(|sample| sample.waves).fold(0, u64::saturating_add);
    let detail = format!("{waves} waves in {}, of {known} launched", count(samples.len(), "sample"));
    if !trial.has_run(node) {
        findings.fail("sampling", "the kernel did not finish while the GPU was being sampled", REPORT);
    } else if samples.is_empty() {
        findings.warn("sampling", "no samples were taken; a GPU has one sampler", "stop any other rcap, and try again");
    } else if let Some(trouble) = samples.iter().find_map(|sample| sample.trouble.as_ref()) {
        findings.fail("sampling", trouble, STOP_OTHERS);
    } else if waves == 0 {
        findings.fail("sampling", detail, zeros_fix(node));
    } else if waves < known {
        findings.fail("sampling", detail, format_args!("{STOP_OTHERS}; if it stays, {REPORT}"));
    } else {
        findings
            .pass("sampling", format_args!("{detail}{}", if waves > known { "; others use the GPU too" } else { "" }));
    }

    let Some(lock) = trial.agent(node).and_then(|agent| agent.attributes.get("profiler_lock")) else { return };
    let limited = format!("{lock}, so `rcap sample` cannot count the waves of other processes");
    if lock == "held" {
        findings.pass("profiler lock", "held, so `rcap sample` counts every process");
    } else if lock.contains("EBUSY") {
        findings.fail("profiler lock", lock, "stop that profiler, which can change the counters under rcap");
    } else if lock.contains("EPERM") {
        findings.warn(
            "profiler lock",
            limited,
            "only for that, run it as root or with CAP_PERFMON; `rcap run` needs neither",
        );
    } else {
        findings.note("profiler lock", limited);
    }
}
