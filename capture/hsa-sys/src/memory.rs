//! Device memory: allocating it, and copying to and from it whether or not the host can address it.

use std::ffi::c_void;
use std::ops::Range;

use crate::abi::{self, AccessGrant, Agent, MemoryPool, PhysicalMemory, PointerInfo, Status};
use crate::hsa::info;
use crate::{Error, Hsa, Result, Signal};

/// An allocation in a GPU's own memory, which is freed on drop.
pub struct DeviceMemory<'a> {
    hsa: &'a Hsa,
    address: u64,
}

impl DeviceMemory<'_> {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for DeviceMemory<'_> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        unsafe { (self.hsa.api.hsa_amd_memory_pool_free)(self.address as *mut c_void) };
    }
}

impl Hsa {
    /// Whether GPUs can reach any memory of the process, by faulting it in.
    pub fn is_xnack_enabled(&self) -> bool {
        let get = self.api.hsa_system_get_info;
        // SAFETY: the attribute is a one-byte bool.
        let enabled = unsafe { info::<u8>("asking about XNACK", |out| get(abi::AMD_SYSTEM_INFO_XNACK_ENABLED, out)) };
        enabled.is_ok_and(|enabled| enabled != 0)
    }

    /// The agent whose memory this address is, unless it is the program's own, locked or not.
    pub fn owner_of(&self, address: u64) -> Option<Agent> {
        let mut found = PointerInfo::default();
        found.size = size_of::<PointerInfo>() as u32;
        let (no_count, no_agents) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the runtime only looks the address up, and fills in at most the stated size.
        let status = unsafe {
            (self.api.hsa_amd_pointer_info)(address as *const c_void, &mut found, std::ptr::null(), no_count, no_agents)
        };
        let is_the_programs = matches!(found.kind, abi::EXT_POINTER_TYPE_UNKNOWN | abi::EXT_POINTER_TYPE_LOCKED);
        (status == Status::SUCCESS && !is_the_programs).then_some(found.owner)
    }

    pub fn free_device_bytes(&self, gpu: Agent) -> u64 {
        // SAFETY: the amount is a u64.
        unsafe { self.agent_info(gpu, abi::AMD_AGENT_INFO_MEMORY_AVAIL) }.unwrap_or(0)
    }

    fn device_pool(&self, gpu: Agent) -> Result<MemoryPool> {
        let mut pools = self.global_pools(gpu).into_iter();
        let coarse = pools.find(|(_, flags)| flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED != 0);
        coarse.map(|(pool, _)| pool).ok_or_else(|| Error("the GPU has no memory of its own".into()))
    }

    pub fn allocate_on_device(&self, gpu: Agent, bytes: u64) -> Result<DeviceMemory<'_>> {
        let mut address = std::ptr::null_mut();
        // SAFETY: the runtime only fills in the address.
        unsafe { (self.api.hsa_amd_memory_pool_allocate)(self.device_pool(gpu)?, bytes as usize, 0, &mut address) }
            .check("allocating device memory")?;
        Ok(DeviceMemory { hsa: self, address: address as u64 })
    }

    /// Puts device memory at exactly these addresses, which are whole pages, for the life of the process.
    pub fn map_at(&self, gpu: Agent, place: Range<u64>) -> Result<()> {
        let (bytes, api) = ((place.end - place.start) as usize, &self.api);
        let (mut address, mut memory) = (std::ptr::null_mut(), PhysicalMemory::default());
        // SAFETY: the runtime takes the addresses only if nothing else has them.
        unsafe {
            (api.hsa_amd_vmem_address_reserve)(&mut address, bytes, place.start, 0).check("reserving addresses")?;
            if address as u64 != place.start {
                return Err(Error(format!("the runtime would not give the address {:#x}", place.start)));
            }
            (api.hsa_amd_vmem_handle_create)(self.device_pool(gpu)?, bytes, abi::MEMORY_TYPE_PINNED, 0, &mut memory)
                .check(&format!("allocating {bytes} bytes of device memory"))?;
            (api.hsa_amd_vmem_map)(address, bytes, 0, memory, 0).check("mapping device memory")?;
            let grant = AccessGrant { permissions: abi::ACCESS_PERMISSION_RW, agent: gpu };
            (api.hsa_amd_vmem_set_access)(address, bytes, &grant, 1).check("giving the GPU access")
        }
    }
}

/// Copies by one GPU's engines, through a buffer in host memory. `hsa_memory_copy` would be simpler, but takes mapped
/// virtual memory for the host's on some releases, and reads it with the CPU.
pub struct Transfer<'a> {
    hsa: &'a Hsa,
    gpu: Agent,
    cpu: Agent,
    staging: u64,
    signal: Signal,
}

impl<'a> Transfer<'a> {
    /// The most that one [`read`](Self::read) or [`write`](Self::write) moves.
    pub const PIECE: u64 = 4 << 20;

    pub fn new(hsa: &'a Hsa, gpu: Agent) -> Result<Self> {
        // SAFETY: the attribute is an agent handle.
        let cpu = unsafe { hsa.agent_info(gpu, abi::AMD_AGENT_INFO_NEAREST_CPU)? };
        let staging = hsa.allocate_for_commands(gpu, Self::PIECE as usize, false)? as u64;
        Ok(Self { hsa, gpu, cpu, staging, signal: Signal::new(hsa, 1)? })
    }

    pub fn destroy(self) {
        self.signal.destroy(self.hsa);
    }

    /// Cuts a stretch of addresses into pieces.
    pub fn pieces(place: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        place.clone().step_by(Self::PIECE as usize).map(move |start| start..place.end.min(start + Self::PIECE))
    }

    /// # Safety
    /// Both stretches must be memory that the GPU can reach, and the target must be the caller's to change.
    unsafe fn run(&self, (target, to): (u64, Agent), (source, from): (u64, Agent), bytes: u64) -> Result<()> {
        if bytes > 0 {
            self.signal.arm(1);
            let (copy, signal) = (self.hsa.api.hsa_amd_memory_async_copy, self.signal.handle());
            // SAFETY: as the caller promises.
            unsafe { copy(target as _, to, source as _, from, bytes as usize, 0, std::ptr::null(), signal) }
                .check("copying device memory")?;
            self.signal.wait(|| false);
        }
        Ok(())
    }

    /// # Safety
    /// Both stretches must be this GPU's memory, and the target must be the caller's to change.
    pub unsafe fn copy(&self, target: u64, source: Range<u64>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.run((target, self.gpu), (source.start, self.gpu), source.end - source.start) }
    }

    /// Reads one piece.
    ///
    /// # Safety
    /// It must be this GPU's memory.
    pub unsafe fn read(&mut self, piece: Range<u64>) -> Result<&[u8]> {
        let bytes = (piece.end - piece.start).min(Self::PIECE);
        // SAFETY: as the caller promises; the buffer is ours and long enough.
        unsafe {
            self.run((self.staging, self.cpu), (piece.start, self.gpu), bytes)?;
            Ok(std::slice::from_raw_parts(self.staging as *const u8, bytes as usize))
        }
    }

    /// # Safety
    /// The target must be this GPU's memory, and the caller's to change.
    pub unsafe fn write(&mut self, target: u64, bytes: &[u8]) -> Result<()> {
        for (target, piece) in (target..).step_by(Self::PIECE as usize).zip(bytes.chunks(Self::PIECE as usize)) {
            // SAFETY: as the caller promises; the buffer is ours and long enough.
            unsafe {
                (self.staging as *mut u8).copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                self.run((target, self.gpu), (self.staging, self.cpu), piece.len() as u64)?;
            }
        }
        Ok(())
    }
}
