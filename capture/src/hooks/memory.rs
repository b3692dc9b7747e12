//! Allocating, sharing and freeing memory. These are installed only for kernel replay and snapshots.

use std::ffi::c_void;
use std::ops::Range;

use hsa_sys::abi::{self, AccessGrant, Agent, MemoryPool, PhysicalMemory, RootTable, Status};
use hsa_sys::api::slot;
use rcap_protocol::record::Obstacle;

use super::{api, with_runtime};
use crate::process::shield;
use crate::replay::memory::{Memory, Place, Writers};
use crate::runtime::Runtime;

/// Defines hooks that wait for any replay to end, call the runtime, and on success tell [`Memory`].
macro_rules! hooks {
    ($table:ident, $memory:ident: $($function:ident($($name:ident: $ty:ty),*) $on_success:block)*) => {$({
        unsafe extern "C" fn hook($($name: $ty),*) -> Status {
            // SAFETY: the program's own call, whose results are there to be read once it has succeeded.
            let call = || unsafe { (api().$function)($($name),*) };
            let Some($memory) = Runtime::active().and_then(|runtime| runtime.memory.as_ref()) else { return call() };
            let _turn = $memory.between_changes();
            let status = call();
            if status == Status::SUCCESS {
                // SAFETY: as above.
                #[allow(unused_unsafe)]
                shield(|| unsafe { $on_success });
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
                memory.add(span(*out, bytes), Place::Locked(host as u64), Writers::Host)
            }
            hsa_amd_memory_lock_to_pool(
                host: *mut c_void, bytes: usize, agents: *const Agent, count: i32, pool: MemoryPool, flags: u32,
                out: *mut *mut c_void
            ) {
                memory.add(span(*out, bytes), Place::Locked(host as u64), Writers::Host)
            }
            hsa_amd_memory_unlock(host: *mut c_void) { memory.unlocked(host as u64) }
            hsa_amd_vmem_handle_create(pool: MemoryPool, bytes: usize, kind: u32, flags: u64, out: *mut PhysicalMemory) {
                memory.is_host_pool(pool).then(|| memory.note_obstacle(Obstacle::UnifiedMemory))
            }
            hsa_amd_vmem_map(start: *mut c_void, bytes: usize, offset: usize, physical: PhysicalMemory, flags: u64) {
                memory.add(span(start, bytes), Place::Unreachable, Writers::Kernels)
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
                memory.note_obstacle(Obstacle::UnifiedMemory)
            }
            hsa_amd_ipc_memory_create(start: *mut c_void, bytes: usize, out: *mut c_void) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_ipc_memory_attach(handle: *const c_void, bytes: usize, count: u32, agents: *const Agent, out: *mut *mut c_void) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_interop_map_buffer(
                count: u32, agents: *const Agent, handle: i32, flags: u32, bytes: *mut usize, out: *mut *mut c_void,
                metadata_bytes: *mut usize, metadata: *mut *const c_void
            ) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_portable_export_dmabuf(start: *const c_void, bytes: usize, out: *mut i32, offset: *mut u64) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_portable_export_dmabuf_v2(start: *const c_void, bytes: usize, out: *mut i32, offset: *mut u64, flags: u64) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_vmem_export_shareable_handle(out: *mut i32, physical: PhysicalMemory, flags: u64) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            hsa_amd_vmem_import_shareable_handle(file: i32, out: *mut PhysicalMemory) {
                memory.note_obstacle(Obstacle::SharedWithProcess)
            }
            // These two write device memory without a queue of the program's, so they only have to wait.
            hsa_memory_copy(target: *mut c_void, source: *const c_void, bytes: usize) {}
            hsa_amd_memory_fill(target: *mut c_void, value: u32, count: usize) {}
        }
    }
}
