//! The checks that need no kernel: driver, device files and variables.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use hsa_sys::device::{DEVICE, Driver};
use hsa_sys::kfd::{self, Node};

use super::report::Report;
use crate::messages::count;

const CONTAINER_FIX: &str = "start the container with `--device /dev/kfd --device /dev/dri`";

pub fn heading() -> String {
    let system = rustix::system::uname();
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    let (kernel, machine) = (system.release().to_string_lossy(), system.machine().to_string_lossy());
    format!("rcap {} on {name}, kernel {kernel}, {machine}", env!("CARGO_PKG_VERSION"))
}

/// The number of AMD's display controllers and accelerators on the PCI bus.
fn cards() -> usize {
    let has =
        |device: &Path, file, prefix| fs::read_to_string(device.join(file)).is_ok_and(|id| id.starts_with(prefix));
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().map(|entry| entry.path());
    devices.filter(|at| has(at, "vendor", "0x1002") && (has(at, "class", "0x03") || has(at, "class", "0x12"))).count()
}

/// Returns whether the driver lists any GPU.
pub fn driver(gpus: &[Node], report: &mut Report) -> bool {
    let (is_loaded, cards) = (Path::new("/sys/module/amdgpu").exists(), cards());
    if !gpus.is_empty() {
        let version =
            fs::read_to_string("/sys/module/amdgpu/version").map(|version| format!("amdgpu {}", version.trim()));
        let name = version.unwrap_or_else(|_| "the kernel's own amdgpu".into());
        report.pass("driver", format_args!("{name}, with {}", count(gpus.len(), "GPU")));
    } else if Path::new("/dev/dxg").exists() {
        report.fail("driver", "this is WSL, which has no amdgpu driver and so no counters", "record on Linux itself");
    } else if is_loaded {
        report.fail(
            "driver",
            format_args!("amdgpu is loaded, but {} lists no GPU that this process may use", kfd::NODES),
            format_args!("ask the scheduler for a GPU, or {CONTAINER_FIX}; otherwise `dmesg | grep -i kfd` tells why"),
        );
    } else if cards > 0 {
        report.fail(
            "driver",
            format_args!("the PCI bus has {}, but the amdgpu driver is not loaded", count(cards, "AMD GPU")),
            "as root, `modprobe amdgpu`; if that fails, install the driver, and look for a blacklist in /etc/modprobe.d",
        );
    } else {
        report.fail(
            "driver",
            "this machine has no AMD GPU: none is on the PCI bus, and the amdgpu driver is not loaded",
            "record on a GPU host (on a cluster, `srun --gpus 1 rcap doctor`), and copy the capture here to analyse it",
        );
    }
    !gpus.is_empty()
}

/// Returns whether every device file opens.
pub fn access(gpus: &[Node], report: &mut Report) -> bool {
    let minors = gpus.iter().filter_map(|node| node.properties.get("drm_render_minor"));
    let open = |path: &String| File::options().read(true).write(true).open(path).err();
    let render_nodes = minors.map(|minor| format!("/dev/dri/renderD{minor}"));
    let refused: Vec<_> = render_nodes.filter_map(|path| open(&path).map(|error| (path, error))).collect();
    let version = Driver::open().and_then(|driver| driver.version());
    match &version {
        Ok((major, minor)) => report.pass("device", format_args!("{DEVICE} opens, with interface {major}.{minor}")),
        Err(error) => report.fail("device", format_args!("cannot open {DEVICE}: {error}"), access_fix(error)),
    }
    match refused.first() {
        None => report.pass("render nodes", "each GPU's file in /dev/dri opens"),
        Some((_, error)) => {
            let paths: Vec<_> = refused.iter().map(|(path, _)| path.as_str()).collect();
            report.fail("render nodes", format_args!("cannot open {}: {error}", paths.join(", ")), access_fix(error));
        }
    }
    version.is_ok() && refused.len() < gpus.len()
}

fn access_fix(error: &io::Error) -> String {
    if error.raw_os_error() == Some(libc::EACCES) {
        "`sudo usermod -aG render,video $USER`, then log in again; a container needs `--group-add` for those groups"
            .into()
    } else if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) {
        format!("{CONTAINER_FIX}, or ask the scheduler for a GPU")
    } else {
        "`dmesg | grep -i amdgpu` tells what is wrong with the driver".into()
    }
}

pub fn environment(report: &mut Report) {
    let set = |name: &str| std::env::var(name).ok().map(|value| format!("{name}={value}"));
    if let Some(setting) = set("HSA_OVERRIDE_GFX_VERSION") {
        report.note("variables", format_args!("{setting}: counters are still those of the GPU's true architecture"));
    }
    for setting in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(set) {
        report.note("variables", format_args!("{setting} hides GPUs from programs; rcap numbers them all"));
    }
    for setting in
        ["HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"].into_iter().filter_map(set).filter(|text| !text.ends_with('='))
    {
        report.warn(
            "variables",
            format_args!("{setting} loads another tool, which may use the counters too"),
            "unset it",
        );
    }
}
