//! The requests on a render node that programs make without libdrm, with the layouts of `<drm/amdgpu_drm.h>`.

use super::{Driver, Errno};
use libc::{c_int, c_void};
use rcap_simspec::Fault;

const INFO: u8 = 0x45;
const QUERY_DEVICE: u32 = 0x16;

/// The start of `struct drm_amdgpu_info`.
#[repr(C)]
struct Query {
    answer: *mut u8,
    answer_bytes: u32,
    kind: u32,
}

/// The start of `struct drm_amdgpu_info_device`.
#[derive(Default)]
#[repr(C)]
struct DeviceInfo {
    device_id: u32,
    revisions_and_family: [u32; 4],
    engines: u32,
    arrays_per_engine: u32,
    counter_khz: u32,
    clocks: [u64; 2],
    active_cus: u32,
    always_on_cus: u32,
    cu_bitmap: [[u32; 4]; 4],
}

impl Driver {
    /// # Safety
    /// `argument` points to the structure that belongs to `request`, and the pointers in that are valid.
    pub unsafe fn render_ioctl(&self, fd: c_int, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let model = self.host.model(self.gpu_of_render_fd(fd)?);
        // SAFETY: the caller's duty.
        let query = (request as u8 == INFO).then(|| unsafe { &*argument.cast::<Query>() });
        let query = query.filter(|query| query.kind == QUERY_DEVICE).ok_or(Errno::INVALID)?;
        if self.host.machine.has(Fault::NoDeviceInfo) {
            return Err(Errno(libc::EPERM));
        }
        let chip = model.chip();
        let (engines, arrays_per_engine) = (chip.engines / chip.xccs, chip.arrays_per_engine);
        let mut info = DeviceInfo { device_id: chip.device_id, engines, arrays_per_engine, ..DeviceInfo::default() };
        info.active_cus = chip.cus;
        for (se, sa) in (0..engines).flat_map(|se| (0..arrays_per_engine).map(move |sa| (se, sa))) {
            let wgps = (0..chip.cus_per_array / 2).filter(|&wgp| model.has_wgp(se, sa, wgp));
            // The bitmap has room for four engines. The next four take the columns of arrays that no GPU has.
            info.cu_bitmap[se as usize % 4][(sa + se / 4 * 2) as usize] = wgps.map(|wgp| 3 << (2 * wgp)).sum();
        }
        let bytes = size_of::<DeviceInfo>().min(query.answer_bytes as usize);
        // SAFETY: the caller has room for that many bytes, and the structure has no padding.
        unsafe { query.answer.copy_from((&raw const info).cast(), bytes) };
        Ok(())
    }
}
