//! The kernel driver's topology, read from sysfs. It lists every GPU of the host, whatever is hidden from a process.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
/// The switch of the peak TOPS limiter, in the folder of a GPU's PCI device.
pub const LIMITER_FILE: &str = "ptl/ptl_enable";

/// A CPU or a GPU.
#[derive(Clone, Debug)]
pub struct Node {
    pub number: u32,
    /// The driver's id of the GPU; 0 for a CPU.
    pub driver_id: u32,
    /// Its place among the host's GPUs.
    pub gpu: Option<u32>,
    /// The whole `properties` file.
    pub properties: BTreeMap<String, u64>,
    /// The properties of its first memory bank.
    pub memory: BTreeMap<String, u64>,
}

/// The figures that aqlprofile needs to program a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuShape {
    pub arch: String,
    pub xccs: u32,
    /// Over all dies.
    pub shader_engines: u32,
    /// Those that work, over all dies.
    pub compute_units: u32,
    pub arrays_per_engine: u32,
    /// Including those that are fused off.
    pub compute_units_per_array: u32,
    pub render_minor: u32,
    pub domain: u32,
    pub location: u32,
}

/// The nodes that can be read, in order. A container's other GPUs cannot, but still take their places in `gpu`.
pub fn nodes() -> Vec<Node> {
    let entries = fs::read_dir(NODES).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    let mut places = 0..;
    let mut nodes = Vec::new();
    for number in numbers {
        let folder = folder(number);
        let driver_id = fs::read_to_string(folder.join("gpu_id")).ok().and_then(|text| text.trim().parse().ok());
        let gpu = if driver_id == Some(0) { None } else { places.next() };
        let properties = read_properties(&folder.join("properties"));
        if let Some(driver_id) = driver_id.filter(|_| !properties.is_empty()) {
            let memory = read_properties(&folder.join("mem_banks/0/properties"));
            nodes.push(Node { number, driver_id, gpu, properties, memory });
        }
    }
    nodes
}

fn folder(number: u32) -> PathBuf {
    Path::new(NODES).join(number.to_string())
}

fn read_properties(path: &Path) -> BTreeMap<String, u64> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(name, value)| Some((name.to_owned(), value.trim().parse().ok()?))).collect()
}

impl Node {
    pub fn folder(&self) -> PathBuf {
        folder(self.number)
    }

    fn property(&self, name: &str) -> u32 {
        self.properties.get(name).map_or(0, |&value| value as u32)
    }

    /// Such as `gfx90a`. Unlike the runtime's name for the agent, no variable can falsify it.
    pub fn arch(&self) -> String {
        match self.property("gfx_target_version") {
            0 => String::new(),
            version => format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100),
        }
    }

    pub fn uuid(&self) -> Option<String> {
        self.properties.get("unique_id").filter(|&&id| id != 0).map(|id| format!("GPU-{id:016x}"))
    }

    pub fn shape(&self) -> GpuShape {
        let arrays_per_engine = self.property("simd_arrays_per_engine");
        GpuShape {
            arch: self.arch(),
            xccs: self.property("num_xcc").max(1),
            shader_engines: self.property("array_count").checked_div(arrays_per_engine).unwrap_or(0),
            compute_units: self.property("simd_count").checked_div(self.property("simd_per_cu")).unwrap_or(0),
            arrays_per_engine,
            compute_units_per_array: self.property("cu_per_simd_array"),
            render_minor: self.property("drm_render_minor"),
            domain: self.property("domain"),
            location: self.property("location_id"),
        }
    }

    /// The folder of the GPU's PCI device.
    pub fn device_folder(&self) -> PathBuf {
        format!("/sys/class/drm/renderD{}/device", self.property("drm_render_minor")).into()
    }

    /// A file of the GPU's PCI device, such as `product_name`.
    pub fn device_file(&self, name: &str) -> Option<String> {
        let path = self.device_folder().join(name);
        fs::read_to_string(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Such as `auto` or `profile_standard`.
    pub fn power_level(&self) -> Option<String> {
        self.device_file("power_dpm_force_performance_level")
    }

    /// `enabled`, `disabled` or `permanently disabled`, on a GPU that has this limit on its arithmetic throughput.
    pub fn peak_tops_limiter(&self) -> Option<String> {
        self.device_file(LIMITER_FILE)
    }

    /// The connectors that have a display, such as `DP-1`, in order.
    pub fn displays(&self) -> Vec<String> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        // Each is a folder like `card0/card0-DP-1`.
        let names = entries(self.device_folder().join("drm")).flat_map(|card| {
            let card = card.file_name().to_string_lossy().into_owned();
            let connectors = entries(self.device_folder().join("drm").join(&card));
            connectors.filter_map(move |connector| {
                let name = connector.file_name().into_string().ok()?;
                let status = self.device_file(&format!("drm/{card}/{name}/status"))?;
                name.split_once('-').filter(|_| status == "connected").map(|(_, name)| name.to_owned())
            })
        });
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}
