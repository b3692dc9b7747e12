//! Allocating, sharing and freeing memory. These are installed only for kernel replay and snapshots.

use std::ffi::c_void;
use std::ops::Range;

use hsa_sys::abi::{self, AccessGrant, Agent, FabricHandle, MemoryPool, PhysicalMemory, RootTable, Status};
use hsa_sys::api::slot;
use rcap_protocol::record::ReplayBlocker;

use super::{active_runtime, api, with_runtime};
use crate::os::fault;
use crate::replay::memory::{Location, Memory, Writers};

/// Defines hooks that wait for any replay to end, call the runtime, and on success tell [`Memory`].
macro_rules! hooks {
    ($table:ident, $memory:ident: $($function:ident($($name:ident: $ty:ty),*) $on_success:block)*) => {$({
        unsafe extern "C" fn hook($($name: $ty),*) -> Status {
            // SAFETY: the program's own call, whose results are there to be read once it has succeeded.
            let call = || unsafe { (api().$function)($($name),*) };
            let Some($memory) = active_runtime().and_then(|runtime| runtime.memory) else { return call() };
            let _alone = $memory.between_changes();
            let status = call();
            if status == Status::SUCCESS {
                with_runtime(|_| {
                    fault::injection_point("memory");
                    // SAFETY: as above.
                    #[allow(unused_unsafe)]
                    unsafe { $on_success };
                });
            }
            status
        }
        $table.replace(slot::$function, hook);
    })*};
}

fn span(start: *const c_void, bytes: usize) -> Range<u64> {
    start as u64..start as u64 + bytes as u64
}

fn grant(memory: &Memory, addresses: Range<u64>, agent: Agent) {
    with_runtime(|runtime| runtime.gpu(agent).inspect(|_| memory.granted(addresses, agent)));
}

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        hooks! { table, memory:
            hsa_amd_memory_pool_allocate(pool: MemoryPool, bytes: usize, flags: u32, out: *mut *mut c_void) {
                memory.allocated(pool, flags, span(*out, bytes))
            }
            hsa_memory_allocate(region: MemoryPool, bytes: usize, out: *mut *mut c_void) {
                memory.allocated(region, 0, span(*out, bytes))
            }
            hsa_amd_memory_pool_free(start: *mut c_void) { memory.remove(span(start, 1)) }
            hsa_memory_free(start: *mut c_void) { memory.remove(span(start, 1)) }
            hsa_amd_agents_allow_access(count: u32, agents: *const Agent, flags: *const u32, start: *const c_void) {
                let addresses = memory.region_at(start as u64).map_or(0..0, |region| region.addresses);
                std::slice::from_raw_parts(agents, count as usize).iter().for_each(|&agent| grant(memory, addresses.clone(), agent))
            }
            hsa_amd_memory_lock(host: *mut c_void, bytes: usize, agents: *const Agent, count: i32, out: *mut *mut c_void) {
                memory.add(span(*out, bytes), Location::Locked(host as u64), Writers::Host)
            }
            hsa_amd_memory_lock_to_pool(
                host: *mut c_void, bytes: usize, agents: *const Agent, count: i32, pool: MemoryPool, flags: u32,
                out: *mut *mut c_void
            ) {
                memory.add(span(*out, bytes), Location::Locked(host as u64), Writers::Host)
            }
            hsa_amd_memory_unlock(host: *mut c_void) { memory.unlocked(host as u64) }
            hsa_amd_vmem_handle_create(pool: MemoryPool, bytes: usize, kind: u32, flags: u64, out: *mut PhysicalMemory) {
                memory.is_host_pool(pool).then(|| memory.block_replay(ReplayBlocker::UnifiedMemory))
            }
            hsa_amd_vmem_map(start: *mut c_void, bytes: usize, offset: usize, physical: PhysicalMemory, flags: u64) {
                memory.add(span(start, bytes), Location::Unreachable, Writers::Kernels)
            }
            hsa_amd_vmem_unmap(start: *mut c_void, bytes: usize) { memory.remove(span(start, bytes)) }
            hsa_amd_vmem_set_access(start: *mut c_void, bytes: usize, grants: *const AccessGrant, count: usize) {
                for access in std::slice::from_raw_parts(grants, count) {
                    match access.permissions {
                        abi::ACCESS_PERMISSION_NONE => memory.revoked(span(start, bytes), access.agent),
                        _ => grant(memory, span(start, bytes), access.agent),
                    }
                }
            }
            hsa_amd_svm_attributes_set(start: *mut c_void, bytes: usize, list: *mut c_void, count: usize) {
                memory.block_replay(ReplayBlocker::UnifiedMemory)
            }
            hsa_amd_ipc_memory_create(start: *mut c_void, bytes: usize, out: *mut c_void) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_ipc_memory_attach(handle: *const c_void, bytes: usize, count: u32, agents: *const Agent, out: *mut *mut c_void) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_interop_map_buffer(
                count: u32, agents: *const Agent, handle: i32, flags: u32, bytes: *mut usize, out: *mut *mut c_void,
                metadata_bytes: *mut usize, metadata: *mut *const c_void
            ) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_portable_export_dmabuf(start: *const c_void, bytes: usize, out: *mut i32, offset: *mut u64) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_portable_export_dmabuf_v2(start: *const c_void, bytes: usize, out: *mut i32, offset: *mut u64, flags: u64) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_vmem_export_shareable_handle(out: *mut i32, physical: PhysicalMemory, flags: u64) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_vmem_import_shareable_handle(file: i32, out: *mut PhysicalMemory) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_interop_map_buffer_with_size(
                count: u32, agents: *const Agent, handle: i32, flags: u32, hint: usize, bytes: *mut usize,
                out: *mut *mut c_void, metadata_bytes: *mut usize, metadata: *mut *const c_void
            ) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_vmem_export_fabric_handle(out: *mut FabricHandle, physical: PhysicalMemory, flags: u64) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            hsa_amd_vmem_import_fabric_handle(handle: FabricHandle, out: *mut PhysicalMemory) {
                memory.block_replay(ReplayBlocker::SharedWithProcess)
            }
            // These reach device memory without a queue of the program's and are done when they return, so they only wait.
            hsa_amd_memory_fill(target: *mut c_void, value: u32, count: usize) {}
            hsa_amd_ais_file_read(file: u64, target: *mut c_void, bytes: u64, offset: i64, done: *mut u64, error: *mut i32) {}
            hsa_amd_ais_file_write(file: u64, source: *mut c_void, bytes: u64, offset: i64, done: *mut u64, error: *mut i32) {}
        }
    }
}
