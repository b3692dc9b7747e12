//! The part of libdrm and libdrm_amdgpu that ROCr calls. Handles are small numbers, never dereferenced.

use super::c_result;
use crate::driver::dma_buf::{Description, DmaBuf, Metadata};
use crate::driver::{self, Driver, Errno, memory::Handle};
use crate::{Gpu, clock::GPU_CLOCK_KHZ};
use libc::{c_char, c_int, c_ulong};
use std::ffi::CString;

const VA_OP_MAP: u32 = 1;
const VA_OP_UNMAP: u32 = 2;
const COMMAND_GEM_MMAP: c_ulong = 1;

/// `amdgpu_device_handle`: the GPU's place, from 1 so that it is never null.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct DeviceHandle(u64);

impl DeviceHandle {
    fn gpu(self) -> Gpu {
        Gpu(self.0 as u32 - 1)
    }
}

/// `amdgpu_bo_handle`: an allocation as imported by one GPU.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Buffer {
    allocation: Handle,
    gpu: u32,
}

/// `struct amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    asic_id: u32,
    revisions: [u32; 2],
    family_id: u32,
    before: [u32; 14],
    gpu_counter_khz: u32,
    after: [u32; 85],
}
const _: () = assert!(size_of::<GpuInfo>() == 416 && std::mem::offset_of!(GpuInfo, gpu_counter_khz) == 72);

#[repr(C)]
struct ImportResult {
    buffer: Buffer,
    bytes: u64,
}

/// `struct amdgpu_bo_info`.
#[repr(C)]
struct BufferInfo {
    bytes: u64,
    placement: [u64; 3],
    metadata: Metadata,
}

fn driver() -> &'static Driver {
    driver::start().unwrap_or_else(|| fault!("libdrm was called outside a simulated machine"))
}

/// libdrm returns errors as negative numbers.
fn status(result: Result<(), Errno>) -> c_int {
    result.map_or_else(|Errno(code)| -code, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    c_result(driver().open_render(minor as u32))
}

#[unsafe(no_mangle)]
extern "C" fn drmClose(fd: c_int) -> c_int {
    // SAFETY: the caller gives up its descriptor.
    unsafe { libc::close(fd) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(fd: c_int, major: &mut u32, minor: &mut u32, out: &mut DeviceHandle) -> c_int {
    (*major, *minor) = (3, 64);
    status(driver().gpu_of_render_fd(fd).map(|gpu| *out = DeviceHandle(u64::from(gpu.0) + 1)))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_: DeviceHandle) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_: DeviceHandle) -> c_int {
    driver().memory_fd()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: DeviceHandle) -> *const c_char {
    // Leaked: the caller never frees the name, and asks once per start of the runtime.
    CString::new(driver().host.model(device.gpu()).product_name()).unwrap_or_default().into_raw()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(device: DeviceHandle, out: &mut GpuInfo) -> c_int {
    let chip = driver().host.model(device.gpu()).chip();
    let family_id = match chip.gfx_target_version / 10000 {
        9 => 141,
        11 => 145,
        _ => 152,
    };
    let (asic_id, gpu_counter_khz) = (chip.device_id, GPU_CLOCK_KHZ);
    *out = GpuInfo { asic_id, revisions: [0; 2], family_id, before: [0; 14], gpu_counter_khz, after: [0; 85] };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(device: DeviceHandle, _kind: u32, fd: c_int, out: &mut ImportResult) -> c_int {
    status(DmaBuf::of(fd).and_then(|buffer| {
        let Description { handle, bytes, .. } = buffer.description()?;
        let allocation = if driver().owns(fd) { Handle(handle) } else { driver().device().memory.import(buffer, 0)? };
        *out = ImportResult { buffer: Buffer { allocation, gpu: device.gpu().0 }, bytes };
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_query_info(buffer: Buffer, out: &mut BufferInfo) -> c_int {
    status(driver().device().memory.export(buffer.allocation).and_then(|buffer| {
        *out = BufferInfo { bytes: buffer.description()?.bytes, placement: [0; 3], metadata: buffer.metadata()? };
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(buffer: Buffer, metadata: &Metadata) -> c_int {
    status(driver().device().memory.export(buffer.allocation).and_then(|buffer| buffer.set_metadata(metadata)))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_cpu_map(buffer: Buffer, out: &mut u64) -> c_int {
    status(driver().device().memory.host_address(buffer.allocation).map(|address| *out = address))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(buffer: Buffer, _kind: u32, out: &mut Handle) -> c_int {
    *out = buffer.allocation;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(buffer: Buffer) -> c_int {
    status(driver().device().memory.release(buffer.allocation))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(buffer: Buffer, offset: u64, bytes: u64, address: u64, _flags: u64, op: u32) -> c_int {
    let memory = &mut driver().device().memory;
    status(match op {
        VA_OP_MAP => memory.map_at(buffer.allocation, Gpu(buffer.gpu), address, offset, bytes),
        VA_OP_UNMAP => memory.unmap_at(Gpu(buffer.gpu), address),
        _ => Err(Errno(libc::EINVAL)),
    })
}

/// Answers only "at which offset do I map this buffer?", whose handle and answer share one word.
#[unsafe(no_mangle)]
extern "C" fn drmCommandWriteRead(_fd: c_int, command: c_ulong, word: &mut u64, _bytes: c_ulong) -> c_int {
    if command != COMMAND_GEM_MMAP {
        return -libc::EINVAL;
    }
    status(driver().device().memory.file_offset(Handle(*word as u32)).map(|offset| *word = offset))
}
