//! Which workgroup processors of an RDNA 3 GPU work, and which are fused off.
//!
//! Reading the counters of one that is fused off gives a neighbour's values. And aqlprofile reads only as many of each
//! shader array as there would be if the working ones were spread evenly, so it misses those that lie behind a gap.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use crate::kfd::GpuShape;

/// `DRM_IOCTL_AMDGPU_INFO`.
const INFO: u32 = 0x4020_6445;
/// `AMDGPU_INFO_DEV_INFO`.
const QUERY_DEVICE: u32 = 0x16;

/// `struct drm_amdgpu_info`.
#[repr(C)]
struct Query {
    answer: *mut DeviceInfo,
    answer_bytes: u32,
    kind: u32,
    arguments: [u32; 4],
}

/// The start of `struct drm_amdgpu_info_device`. The driver fills in as much as it is given.
#[derive(Default)]
#[repr(C)]
struct DeviceInfo {
    before: [u32; 14],
    cu_bitmap: [[u32; 4]; 4],
}

/// A bit for each working compute unit of each shader array.
pub(crate) struct WorkingUnits([[u32; 4]; 4]);

impl WorkingUnits {
    /// Asks the GPU's render node.
    pub fn of(gpu: &GpuShape) -> io::Result<Self> {
        let node = File::open(format!("/dev/dri/renderD{}", gpu.render_minor))?;
        let mut info = DeviceInfo::default();
        let query = Query {
            answer: &mut info,
            answer_bytes: size_of::<DeviceInfo>() as u32,
            kind: QUERY_DEVICE,
            arguments: [0; 4],
        };
        // SAFETY: the query is whole, and `info` has the room that it states.
        if unsafe { libc::ioctl(node.as_raw_fd(), INFO as _, &raw const query) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let listed: u32 = info.cu_bitmap.as_flattened().iter().map(|units| units.count_ones()).sum();
        if listed != gpu.compute_units {
            return Err(io::Error::other(format!(
                "it lists {listed} working compute units, not {}",
                gpu.compute_units
            )));
        }
        Ok(Self(info.cu_bitmap))
    }

    pub fn has_wgp(&self, engine: u32, array: u32, wgp: u32) -> bool {
        // There are rows for four engines. The next four are folded into the third and fourth columns.
        let units = self.0[engine as usize % 4].get((array + engine / 4 * 2) as usize);
        units.and_then(|units| units.checked_shr(2 * wgp)).is_some_and(|units| units & 3 != 0)
    }
}
