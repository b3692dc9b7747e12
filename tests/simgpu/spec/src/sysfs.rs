//! The part of `/sys` and `/dev` that ROCm and its tools read, written under the machine's folder.

use crate::{FIRST_GPU_ID, FIRST_RENDER_MINOR, Fault, Machine, Model};
use std::{fs, io, os::unix::fs::symlink, path::Path};

const GIB: u64 = 1 << 30;
const DOORBELL_TYPE_2: u64 = 2 << 12;
const WATCHPOINTS: u64 = 0x280;
const SRAM_ECC: u64 = 1 << 26;
const DEBUG_FIRMWARE: u64 = 1 << 29;
const PCIE: u64 = 2;
const XGMI: u64 = 11;

pub fn write(machine: &Machine, root: &Path) -> io::Result<()> {
    let topology = root.join("sys/devices/virtual/kfd/kfd/topology");
    file(&root.join("dev/kfd"), "")?;
    file(&root.join("sys/module/amdgpu/initstate"), "live")?;
    file(&topology.join("generation_id"), 1)?;
    file(&topology.join("system_properties"), "platform_oem 0\nplatform_id 0\nplatform_rev 0")?;
    cpu_node(machine, &topology.join("nodes/0"))?;
    for (gpu, &model) in (0u32..).zip(&machine.gpus) {
        gpu_node(machine, gpu, model, &topology.join(format!("nodes/{}", gpu + 1)))?;
        pci_device(machine, gpu, model, root)?;
    }
    symlink("../devices/virtual/kfd", root.join("sys/class/kfd"))
}

/// The GPU's PCI device, and the two DRM devices that lead to it.
fn pci_device(machine: &Machine, gpu: u32, model: Model, root: &Path) -> io::Result<()> {
    let address = format!("0000:{:02x}:00.0", gpu + 1);
    let place = format!("devices/pci0000:00/{address}");
    let device = root.join("sys").join(&place);
    file(&device.join("vendor"), "0x1002")?;
    file(&device.join("device"), format_args!("{:#06x}", model.chip().device_id))?;
    let stable = model.is_rdna() && !machine.has(Fault::AutoPowerLevel);
    file(&device.join("power_dpm_force_performance_level"), if stable { "profile_standard" } else { "auto" })?;
    let sensors = device.join(format!("hwmon/hwmon{gpu}"));
    file(&sensors.join("name"), "amdgpu")?;
    file(&sensors.join("temp2_label"), "junction")?;
    file(&sensors.join("temp2_input"), (50 + gpu) * 1000)?;
    let class = root.join("sys/class/drm");
    fs::create_dir_all(&class)?;
    for name in [format!("card{gpu}"), format!("renderD{}", FIRST_RENDER_MINOR + gpu)] {
        fs::create_dir_all(device.join("drm").join(&name))?;
        symlink(format!("../../../{address}"), device.join("drm").join(&name).join("device"))?;
        symlink(format!("../../{place}/drm/{name}"), class.join(&name))?;
        file(&root.join("dev/dri").join(name), "")?;
    }
    if model.is_rdna() {
        let used = if machine.has(Fault::Desktop) { "connected" } else { "disconnected" };
        for (connector, status) in [("DP-1", "disconnected"), ("DP-2", used), ("Writeback-1", "unknown")] {
            file(&device.join(format!("drm/card{gpu}/card{gpu}-{connector}/status")), status)?;
        }
    }
    if machine.has(Fault::PeakTopsLimiter) {
        file(&Machine::limiter_path(root, gpu), "enabled")?;
    }
    Ok(())
}

fn cpu_node(machine: &Machine, node: &Path) -> io::Result<()> {
    // The driver lists a link towards a GPU only if the CPU can address its memory.
    let peers: Vec<_> =
        (1..=machine.gpus.len() as u64).filter(|_| machine.vram_visible).map(|peer| (peer, PCIE)).collect();
    links(node, 0, &peers)?;
    file(&node.join("gpu_id"), 0)?;
    file(&node.join("name"), "")?;
    let cores = std::thread::available_parallelism()?.get() as u64;
    #[rustfmt::skip]
    properties(node, &[
        ("cpu_cores_count", cores), ("simd_count", 0), ("mem_banks_count", 1), ("caches_count", 0),
        ("io_links_count", peers.len() as u64), ("p2p_links_count", 0), ("cpu_core_id_base", 0),
        ("max_engine_clk_ccompute", 3000),
    ])?;
    memory_bank(node, 0, 16 * GIB, 64, 4800)
}

fn gpu_node(machine: &Machine, gpu: u32, model: Model, node: &Path) -> io::Result<()> {
    let chip = model.chip();
    let number = u64::from(gpu) + 1;
    let hive = (1..).zip(&machine.gpus).filter(|&(n, &other)| n != number && other == model && chip.xgmi_engines > 0);
    let peers: Vec<_> = [(0, PCIE)].into_iter().chain(hive.map(|(n, _)| (n, XGMI))).collect();
    links(node, number, &peers)?;
    file(&node.join("gpu_id"), FIRST_GPU_ID + gpu)?;
    file(&node.join("name"), "ip discovery")?;
    let first_simd = 0x8000_0000 + number * 0x1000;
    let ecc = if model.is_rdna() { 0 } else { SRAM_ECC };
    #[rustfmt::skip]
    properties(node, &[
        ("cpu_cores_count", 0), ("simd_count", (chip.cus * chip.simds_per_cu).into()), ("mem_banks_count", 1),
        ("caches_count", 2), ("io_links_count", peers.len() as u64), ("p2p_links_count", 0), ("cpu_core_id_base", 0),
        ("simd_id_base", first_simd), ("max_waves_per_simd", chip.waves_per_simd.into()), ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0), ("num_gws", 64), ("wave_front_size", chip.wave_size.into()),
        ("array_count", (chip.engines * chip.arrays_per_engine).into()),
        ("simd_arrays_per_engine", chip.arrays_per_engine.into()), ("cu_per_simd_array", chip.cus_per_array.into()),
        ("simd_per_cu", chip.simds_per_cu.into()), ("max_slots_scratch_cu", 32),
        ("gfx_target_version", chip.gfx_target_version.into()), ("vendor_id", 0x1002),
        ("device_id", chip.device_id.into()), ("location_id", number << 8), ("domain", 0),
        ("drm_render_minor", (FIRST_RENDER_MINOR + gpu).into()),
        ("hive_id", if peers.len() > 1 { chip.device_id.into() } else { 0 }), ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", chip.xgmi_engines.into()), ("num_sdma_queues_per_engine", 8), ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", chip.engine_mhz.into()), ("local_mem_size", 0),
        ("fw_version", chip.firmware.into()), ("capability", DOORBELL_TYPE_2 | WATCHPOINTS | DEBUG_FIRMWARE | ecc),
        ("sdma_fw_version", 24), ("unique_id", 0x51a1_0000_00ab_c000 + number), ("num_xcc", chip.xccs.into()),
        ("max_engine_clk_ccompute", 3000),
    ])?;
    for (index, kib) in (0..).zip([32, chip.l2_kib]) {
        #[rustfmt::skip]
        properties(&node.join(format!("caches/{index}")), &[
            ("processor_id_low", first_simd), ("level", index + 1), ("size", kib.into()),
            ("cache_line_size", chip.line_bytes.into()), ("type", 9),
        ])?;
    }
    let heap = if machine.vram_visible { 1 } else { 2 };
    memory_bank(node, heap, chip.vram_gib * GIB, chip.memory_width_bits, chip.memory_mhz)
}

fn memory_bank(node: &Path, heap: u64, bytes: u64, width: u32, mhz: u32) -> io::Result<()> {
    #[rustfmt::skip]
    let bank = [
        ("heap_type", heap), ("size_in_bytes", bytes), ("flags", 0), ("width", width.into()),
        ("mem_clk_max", mhz.into()),
    ];
    properties(&node.join("mem_banks/0"), &bank)
}

fn links(node: &Path, from: u64, peers: &[(u64, u64)]) -> io::Result<()> {
    peers.iter().enumerate().try_for_each(|(index, &(to, kind))| {
        #[rustfmt::skip]
        let link = [
            ("type", kind), ("version_major", 0), ("version_minor", 0), ("node_from", from), ("node_to", to),
            ("weight", if kind == PCIE { 20 } else { 15 }), ("min_latency", 0), ("max_latency", 0),
            ("min_bandwidth", if kind == PCIE { 312 } else { 64000 }), ("max_bandwidth", 64000),
            ("recommended_transfer_size", 0), ("flags", 1),
        ];
        properties(&node.join(format!("io_links/{index}")), &link)
    })
}

fn properties(folder: &Path, values: &[(&str, u64)]) -> io::Result<()> {
    let lines: Vec<_> = values.iter().map(|(key, value)| format!("{key} {value}")).collect();
    file(&folder.join("properties"), lines.join("\n"))
}

fn file(path: &Path, line: impl std::fmt::Display) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, format!("{line}\n"))
}
