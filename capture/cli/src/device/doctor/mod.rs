//! `rcap doctor`: checks the host, then records a kernel with known answers and checks the capture.

mod answers;
mod findings;
mod host_checks;
pub mod self_test;
mod trial;

use anyhow::Result;
use hsa_sys::kfd::{self, Node};
use rcap_expr::Gpu;

use crate::host;
use findings::Findings;
use trial::Trial;

const EXAMPLES: &str = "\
Examples:
  rcap doctor            check this host and all its GPUs
  rcap doctor --gpu 2    leave the other GPUs alone, as when they are in use

The exit status is 0 if every check passes, 1 if recordings would be wrong or impossible, and 2 if there are only
warnings. The output names no host or user, and can be pasted into a bug report.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Test these GPUs only, numbered as `rcap agents` shows them
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    gpu: Vec<u32>,
}

pub fn run(args: &Args) -> Result<u8> {
    let mut gpus: Vec<_> = kfd::nodes().into_iter().filter(|node| node.gpu.is_some()).collect();
    let places: Vec<_> = gpus.iter().filter_map(|node| node.gpu).collect();
    if let Some(absent) = args.gpu.iter().find(|gpu| !places.is_empty() && !places.contains(gpu)) {
        anyhow::bail!("there is no GPU {absent}; this host has {places:?}");
    }
    gpus.retain(|node| args.gpu.is_empty() || node.gpu.is_some_and(|gpu| args.gpu.contains(&gpu)));

    let mut findings = Findings::default();
    findings.section(&host_checks::heading());
    let is_open = host_checks::driver(&gpus, &mut findings) && host_checks::access(&gpus, &mut findings);
    host_checks::environment(&mut findings);
    let libraries = host_checks::libraries(&gpus, &mut findings);
    if is_open && libraries.has_runtime {
        test_gpus(&gpus, libraries.can_count, &mut findings)?;
    } else {
        findings.section("No kernel was run. These work on any machine: `ranalyze`, `rcap list --arch gfx942`, and\n`rcap run --dry-run --arch gfx942`.");
    }
    findings.conclude()
}

fn test_gpus(gpus: &[Node], can_count: bool, findings: &mut Findings) -> Result<()> {
    let counts = |node: &Node| can_count && Gpu::typical(&node.arch()).is_some();
    let counters = ["-m", "SQ_WAVES,GRBM_COUNT,GRBM_GUI_ACTIVE"];
    let all: Vec<_> = gpus.iter().collect();
    let first = Trial::record(if gpus.iter().any(counts) { &counters } else { &["--set", "timing"] }, &all)?;
    let working: Vec<_> = gpus.iter().filter(|node| counts(node) && first.has_run(node)).collect();
    let sampling = [&counters[..], &["--sample", "10ms"]].concat();
    let sampled = (!working.is_empty()).then(|| Trial::record(&sampling, &working)).transpose()?;

    findings.section("Capture");
    if answers::loading(&first, findings) {
        for node in gpus {
            let (gpu, product) = (node.gpu.unwrap_or_default(), first.product(node));
            findings.section(&format!(
                "GPU {gpu}: {product}, {}, {} compute units",
                node.arch(),
                node.shape().compute_units
            ));
            power_level(node, findings);
            if Gpu::typical(&node.arch()).is_none() {
                let detail = format!("rcap knows no counters of {}, so it can only be timed", node.arch());
                findings.warn("counters", detail, "use `rcap run --set timing`, or a later rcap");
            }
            if answers::kernel(&first, node, findings) {
                answers::duration(&first, node, findings);
                if let Some(sampled) = sampled.as_ref().filter(|_| counts(node)) {
                    answers::counts(&first, node, findings);
                    answers::samples(sampled, node, findings);
                }
            }
        }
    }
    if findings.has_failed() {
        for trial in [Some(&first), sampled.as_ref()].into_iter().flatten() {
            findings.quote(&format!("What `rcap run {}` said:", trial.options), &trial.messages);
        }
    }
    Ok(())
}

fn power_level(node: &Node, findings: &mut Findings) {
    let level = node.power_level().unwrap_or_else(|| "not readable".into());
    if host::power_level_warning(node).is_some() {
        let fix =
            format!("as root, `amd-smi set -g {} -l stable_std`; `-l auto` undoes it", node.gpu.unwrap_or_default());
        findings.fail("power level", format!("{level}, at which this GPU's counters may read zero"), fix);
    } else {
        findings.pass("power level", level);
    }
}
