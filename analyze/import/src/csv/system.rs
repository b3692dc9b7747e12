//! What a run ran on: rocprofv3's list of agents, and rocprof-compute's system information and measured ceilings.

use std::collections::BTreeMap;
use std::path::Path;

use rcap_format::Agent;

use super::header::{self as field, Field};
use super::sheet::Sheet;
use crate::agents::{Listed, number_gpus};
use crate::readings::Value;
use crate::{Error, limits};

/// Our name for each figure of `sysinfo.csv`, and its spellings since Omniperf 1.
const PROPERTIES: [(&str, Field); 20] = [
    ("cu_per_gpu", "cupergpu numcu"),
    ("simd_per_cu", "simdpercu numsimd"),
    ("se_per_gpu", "sepergpu numse"),
    ("wave_size", "wavesize"),
    ("workgroup_max_size", "workgroupmaxsize maxworkgroupsize"),
    ("max_waves_per_cu", "maxwavespercu"),
    ("max_sclk", "maxsclk sclk"),
    ("max_mclk", "maxmclk mclk"),
    ("cur_sclk", "cursclk"),
    ("cur_mclk", "curmclk"),
    ("total_l2_chan", "totall2chan l2banks"),
    ("lds_banks_per_cu", "ldsbankspercu ldsbanks"),
    ("sqc_per_gpu", "sqcpergpu numsqc"),
    ("pipes_per_gpu", "pipespergpu numpipes"),
    ("num_xcd", "numxcd"),
    ("num_hbm_channels", "numhbmchannels nummemorychannels"),
    ("hbm_bw", "hbmbw"),
    ("gpu_l1", "gpul1 l1"),
    ("gpu_l2", "gpul2 l2"),
    ("device_id", "gpuchipid chipid"),
];

const ATTRIBUTES: [(&str, Field); 3] = [
    ("compute_partition", "computepartition"),
    ("memory_partition", "memorypartition"),
    ("rocm_version", "rocmversion hostrocmver"),
];

pub struct System {
    pub host: String,
    pub command: Vec<String>,
    pub gpu: Agent,
}

pub fn read_agents(path: &Path) -> Result<Vec<Listed>, Error> {
    let mut sheet = Sheet::open(path)?;
    let kind = sheet.required(field::AGENT_TYPE, "Agent_Type")?;
    let [name, product] = ["name", "productname"].map(|field| sheet.column(field));
    let words = ["agenttype", "name", "productname", "vendorname", "modelname", "guid", "hiveid"];
    let mut agents = Vec::new();
    while sheet.advance()? {
        let mut numbers = Vec::new();
        for column in 0..sheet.names.len() {
            let name = sheet.names[column].to_ascii_lowercase().replace([' ', '-'], "_");
            let is_vital = ["node_id", "logical_node_id", "simd_count", "num_xcc", "max_engine_clk_fcompute"];
            match sheet.whole(Some(column)) {
                _ if words.contains(&sheet.plain_names[column].as_str()) => {}
                Ok(number) => numbers.extend(number.map(|number| (name, number))),
                Err(error) if is_vital.contains(&name.as_str()) => return Err(error),
                Err(_) => {}
            }
        }
        let is_gpu = match sheet.text(Some(kind)).to_ascii_lowercase().as_str() {
            known @ ("gpu" | "cpu" | "unk") => known == "gpu",
            _ => return Err(sheet.unexpected(kind, "CPU or GPU")),
        };
        let listed = Listed::new(is_gpu, &sheet.text(name), &sheet.text(product), numbers);
        // A list that was exported from several processes has each agent several times.
        if !agents.iter().any(|known: &Listed| known.agent.node == listed.agent.node) {
            agents.push(listed);
        }
        sheet.check_limit(agents.len(), limits::AGENTS, "agents")?;
    }
    Ok(number_gpus(agents))
}

fn first_row(path: &Path) -> Result<Sheet<'_>, Error> {
    let mut sheet = Sheet::open(path)?;
    match sheet.advance()? {
        true => Ok(sheet),
        false => Err(Error::at(path, 2, "expected a row of values after the header, found the end of the file")),
    }
}

/// A figure that is 0 or empty is one that the tool did not know.
pub fn read_system(path: &Path) -> Result<System, Error> {
    let mut sheet = first_row(path)?;
    let mut gpu = Agent::default();
    let arch = sheet.required(field::ARCH, "gpu_arch")?;
    gpu.arch = sheet.text(Some(arch)).to_ascii_lowercase();
    if !gpu.arch.starts_with("gfx") {
        return Err(sheet.unexpected(arch, "an architecture such as gfx942"));
    }
    for (name, field) in PROPERTIES {
        let Some(column) = sheet.column(field) else { continue };
        // The tool passes on whatever its own sources printed, such as `Not supported`.
        let is_words = sheet.bytes(Some(column)).first().is_some_and(|byte| byte.is_ascii() && !byte.is_ascii_digit());
        let value = if is_words { Value::MISSING } else { sheet.value(column)? };
        gpu.properties.extend((value.real() > 0.0).then(|| (name.to_owned(), value.real().round() as u64)));
    }
    let text = |field| sheet.text(sheet.column(field)).into_owned();
    let is_known = |value: &str| !super::number::is_missing(value.as_bytes());
    let attributes = ATTRIBUTES.into_iter().map(|(name, field)| (name.to_owned(), text(field)));
    gpu.attributes = attributes.filter(|(_, value)| is_known(value)).collect();
    gpu.product = Some(text("gpumodel name").to_ascii_uppercase()).filter(|name| is_known(name)).unwrap_or_default();
    gpu.gpu = Some(0);
    Ok(System { host: text("hostname"), command: text("command").split_whitespace().map(str::to_owned).collect(), gpu })
}

/// The first device's ceilings: the file numbers devices in a way that the dispatches do not.
pub fn read_ceilings(path: &Path) -> Result<BTreeMap<String, f64>, Error> {
    let mut sheet = first_row(path)?;
    let mut ceilings = BTreeMap::new();
    for column in 0..sheet.names.len() {
        let units = [("bw", "gbps"), ("flops", "gflops"), ("ops", "giops")];
        let name = units.iter().find_map(|(suffix, unit)| {
            let subject = sheet.plain_names[column].strip_suffix(suffix)?;
            Some(format!("{}_{unit}", subject.replace("mfma", "mfma_")))
        });
        if let Some(name) = name {
            ceilings.extend(Some((name, sheet.value(column)?.real())).filter(|&(_, rate)| rate > 0.0));
        }
    }
    Ok(ceilings)
}
