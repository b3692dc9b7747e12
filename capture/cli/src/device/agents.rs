//! `rcap agents`: the CPUs and GPUs of this host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::Result;
use hsa_sys::Hsa;
use hsa_sys::device::Driver;
use hsa_sys::kfd::{self, Node};
use serde_json::json;

use super::output::{self, Format, Record, record};
use crate::{host, messages, rocm};

const COLUMNS: [&str; 16] = [
    "node",
    "type",
    "gpu",
    "name",
    "arch",
    "units",
    "xcc",
    "se",
    "max_clock_mhz",
    "memory_mhz",
    "memory_gib",
    "power_level",
    "uuid",
    "pci_address",
    "wave_size",
    "wall_clock_hz",
];

/// How many of the columns the terminal shows.
const SHOWN: usize = 13;

const EXAMPLES: &str = "\
Examples:
  rcap agents                  each CPU and GPU, with the number that other commands know it by
  rcap agents --format json    the same for a script";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// CSV and JSON always hold every property
    #[arg(long, default_value = "table")]
    format: Format,
    /// Also show every property that the driver lists; formulas know them as constants
    #[arg(short, long)]
    properties: bool,
}

/// What only the runtime knows of a GPU.
struct RuntimeInfo {
    product: Option<String>,
    wall_clock_hz: Option<u64>,
}

pub fn run(args: &Args) -> Result<u8> {
    let nodes = kfd::nodes();
    let has_gpus = nodes.iter().any(|node| node.gpu.is_some());
    if !has_gpus {
        messages::warn(format_args!("no AMD GPU is listed in {}; `rcap doctor` says more", kfd::NODES));
    }
    let known = if has_gpus { ask_runtime() } else { BTreeMap::new() };
    let mut records: Vec<_> = nodes.iter().map(|node| describe(node, known.get(&node.driver_id))).collect();
    let properties: Vec<_> = nodes.iter().map(|node| host::agent(node).properties).collect();
    match args.format {
        Format::Table => {
            let mut text = output::aligned(&COLUMNS[..SHOWN], &records);
            for (node, properties) in nodes.iter().zip(&properties).filter(|_| args.properties) {
                let _ = writeln!(text, "\nnode {}", node.number);
                properties.iter().for_each(|(name, value)| _ = writeln!(text, "  {name:28} {value}"));
            }
            output::print_text(&text)?;
        }
        Format::Csv => {
            for (record, properties) in records.iter_mut().zip(&properties) {
                record.extend(properties.iter().map(|(name, &value)| (name.clone(), value.into())));
            }
            let names: BTreeSet<_> = properties.iter().flat_map(BTreeMap::keys).map(String::as_str).collect();
            output::print_csv(&COLUMNS.into_iter().chain(names).collect::<Vec<_>>(), &records)?;
        }
        Format::Json => {
            for (record, properties) in records.iter_mut().zip(&properties) {
                record.insert("properties".into(), json!(properties));
            }
            output::print_json(&records)?;
        }
    }
    Ok(0)
}

/// By the driver's id. It is empty where the runtime is absent, or the user may not open the GPUs.
fn ask_runtime() -> BTreeMap<u32, RuntimeInfo> {
    let start = |_| Hsa::start(&rocm::for_own_use().ok()?.file).ok();
    let Some(hsa) = Driver::open().ok().and_then(start) else { return BTreeMap::new() };
    let known = |gpu| RuntimeInfo { product: hsa.product_name(gpu).ok(), wall_clock_hz: hsa.wall_clock_hz(gpu).ok() };
    hsa.gpus().into_iter().filter_map(|gpu| Some((hsa.driver_id(gpu).ok()?, known(gpu)))).collect()
}

fn describe(node: &Node, known: Option<&RuntimeInfo>) -> Record {
    let property = |name: &str| node.properties.get(name).copied().filter(|&value| value != 0);
    let of_memory = |name: &str| node.memory.get(name).copied().filter(|&value| value != 0);
    let (shape, gpu) = (node.shape(), node.gpu.map(|_| node));
    let product = || known.and_then(|known| known.product.clone()).filter(|name| !name.is_empty());
    record(json!({
        "node": node.number,
        "type": if gpu.is_some() { "GPU" } else { "CPU" },
        "gpu": node.gpu,
        "name": if gpu.is_some() { product().or_else(|| node.device_file("product_name")) } else { processor_name() },
        "arch": gpu.map(Node::arch),
        "units": gpu.map(|_| shape.compute_units.into()).or(property("cpu_cores_count")),
        "xcc": gpu.map(|_| shape.xccs),
        "se": gpu.map(|_| shape.shader_engines),
        "max_clock_mhz": property(if gpu.is_some() { "max_engine_clk_fcompute" } else { "max_engine_clk_ccompute" }),
        "memory_mhz": of_memory("mem_clk_max"),
        "memory_gib": of_memory("size_in_bytes").map(|bytes| (bytes as f64 / f64::from(1 << 30) * 10.0).round() / 10.0),
        "power_level": gpu.and_then(Node::power_level),
        "uuid": gpu.and_then(Node::uuid),
        "pci_address": gpu.map(|_| {
            let [function, bus, ..] = shape.location.to_le_bytes();
            format!("{:04x}:{bus:02x}:{:02x}.{}", shape.domain, function >> 3, function & 7)
        }),
        "wave_size": property("wave_front_size"),
        "wall_clock_hz": known.and_then(|known| known.wall_clock_hz),
    }))
}

fn processor_name() -> Option<String> {
    let text = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned()))
}
