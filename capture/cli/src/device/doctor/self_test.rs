//! The program that the doctor records: it runs the built-in kernel on each GPU, and prints what the host saw.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hsa_sys::abi::Agent;
use hsa_sys::{Hsa, OwnQueue, Packet, QueueCall, Signal, kfd};
use rustix::process::set_parent_process_death_signal;
use serde::{Deserialize, Serialize};

use crate::messages;

pub const KERNEL: &str = "rcap_self_test";
pub const LAUNCHES: usize = 3;
pub const KERNEL_TIME: Duration = Duration::from_millis(40);
/// Few enough to be resident all at once on the smallest GPU, so that the kernel lasts no longer than one wave.
pub const WORK_ITEMS: u32 = 1024;
pub const KERNEL_TIMEOUT: Duration = Duration::from_secs(15);

const WORKGROUP: u16 = 64;

macro_rules! code_objects {
    ($($arch:literal)*) => {
        &[$(($arch, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/self_test/", $arch, ".co")))),*]
    };
}

/// Rebuilt by `cargo xtask kernels`.
const CODE_OBJECTS: &[(&str, &[u8])] = code_objects!(
    "gfx908" "gfx90a" "gfx942" "gfx950" "gfx1030" "gfx1031" "gfx1032" "gfx1100" "gfx1101" "gfx1102" "gfx1103"
    "gfx1150" "gfx1151" "gfx1152" "gfx1153" "gfx1200" "gfx1201"
);

const AGENT_INFO_NAME: u32 = 0;

#[derive(clap::Args)]
pub struct Args {
    runtime: PathBuf,
    nodes: Vec<u32>,
}

/// One line of the output, in JSON.
#[derive(Serialize, Deserialize)]
pub struct GpuResult {
    pub node: u32,
    pub outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Ran {
        /// The runtime's function that made the queue.
        queue_call: String,
        /// For each launch, the host's time from submitting it to seeing it complete.
        wall_ns: Vec<u64>,
    },
    Hidden,
    NoKernel,
    Hung,
    WrongAnswers,
    Failed(String),
}

pub fn run(args: &Args) -> Result<u8> {
    set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let (hsa, queue_call) = (Hsa::start(&args.runtime)?, QueueCall::of_runtime(&args.runtime)?);
    for node in kfd::nodes().iter().filter(|node| args.nodes.contains(&node.number)) {
        let agent = hsa.gpus().into_iter().find(|&gpu| hsa.driver_id(gpu) == Ok(node.driver_id));
        let tested = agent.map_or(Ok(Outcome::Hidden), |agent| test(&hsa, agent, queue_call));
        let outcome = tested.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
        messages::print(serde_json::to_string(&GpuResult { node: node.number, outcome })? + "\n")?;
    }
    Ok(0)
}

fn test(hsa: &Hsa, gpu: Agent, queue_call: QueueCall) -> Result<Outcome> {
    // The runtime's name for the GPU, not the driver's: under HSA_OVERRIDE_GFX_VERSION only that one's code loads.
    // SAFETY: the name is 64 bytes.
    let name: [[u8; 32]; 2] = unsafe { hsa.agent_info(gpu, AGENT_INFO_NAME)? };
    let arch = name.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
    let Some((_, image)) = CODE_OBJECTS.iter().find(|(known, _)| known.as_bytes() == arch) else {
        return Ok(Outcome::NoKernel);
    };
    // SAFETY: the image is our own, and its executable is never destroyed.
    let kernel = unsafe { hsa.kernels(hsa.load(gpu, image)?.0) }.pop();
    let kernel = kernel.context("the runtime finds no kernel in the code object")?;
    let ticks = (hsa.wall_clock_hz(gpu)? as f64 * KERNEL_TIME.as_secs_f64()) as u64;
    let answers = hsa.allocate_for_commands(gpu, WORK_ITEMS as usize * 4, true)?.cast::<u32>();
    let arguments = hsa.allocate_for_commands(gpu, 4096, true)?;
    // SAFETY: the allocation is ours, aligned to a page, and has room.
    unsafe { arguments.cast::<[u64; 2]>().write([answers as u64, ticks]) };

    let (queue, done) = (OwnQueue::like_hips(hsa, gpu, 64, queue_call)?, Signal::new(hsa, 1)?);
    let mut packet = Packet::dispatch(kernel.object, WORK_ITEMS, WORKGROUP).with_completion(done.handle());
    packet.kernarg_address = arguments as u64;
    let mut wall_ns = Vec::new();
    for _ in 0..LAUNCHES {
        done.arm(1);
        let submitted = Instant::now();
        // SAFETY: the queue is ours and idle, and the kernel's code and memory are never freed.
        unsafe { queue.ring().submit(hsa, &[packet.with_flags(Packet::BARRIER | Packet::SYSTEM_FENCES)]) };
        while done.value() > 0 {
            if submitted.elapsed() > KERNEL_TIMEOUT {
                return Ok(Outcome::Hung);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        wall_ns.push(submitted.elapsed().as_nanos() as u64);
    }
    queue.destroy(hsa);
    done.destroy(hsa);
    // SAFETY: the allocation has that many words, and the GPU is done with it.
    let answers = unsafe { std::slice::from_raw_parts(answers, WORK_ITEMS as usize) };
    let is_right = (0..).zip(answers).all(|(item, &answer): (u32, _)| answer == item * item + 1);
    Ok(if is_right { Outcome::Ran { queue_call: queue_call.name().into(), wall_ns } } else { Outcome::WrongAnswers })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_architecture_that_compilers_know_has_the_kernel() {
        let lacking: Vec<_> = (rcap_expr::Gpu::all_typical().map(|gpu| gpu.arch))
            .filter(|arch| super::CODE_OBJECTS.iter().all(|(known, _)| known != arch))
            .collect();
        assert_eq!(lacking, ["gfx940", "gfx941"]);
    }
}
