//! Allocations, and the page tables through which each GPU reaches them.

use super::Errno;
use super::dma_buf::{Description, DmaBuf, RECORD_BYTES};
use crate::{Gpu, host::Host};
use libc::c_int;
use rcap_simspec::truth::Place;
use std::{cell::Cell, collections::BTreeMap};

const VRAM: u32 = 1;
const USER_POINTER: u32 = 1 << 2;
const EXECUTABLE: u32 = 1 << 30;

/// Offsets in the memory file: GPU addresses first, then doorbells, the records of exported allocations, and
/// allocations that have no address yet.
pub const DOORBELL_OFFSET: u64 = 1 << 47;
const RECORDS_OFFSET: u64 = DOORBELL_OFFSET + (1 << 30);
const ADDRESSLESS_OFFSET: u64 = RECORDS_OFFSET + (RECORD_BYTES << 32);
const FILE_BYTES: i64 = 1 << 48;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub u32);

impl Handle {
    /// As the driver gives it out.
    pub fn with(self, gpu_id: u32) -> u64 {
        u64::from(gpu_id) << 32 | u64::from(self.0)
    }
}

/// `struct kfd_ioctl_alloc_memory_of_gpu_args`.
#[repr(C)]
pub struct Request {
    address: u64,
    bytes: u64,
    handle: u64,
    /// In: the CPU address of pinned memory. Out: where to map the allocation from.
    mmap_offset: u64,
    pub gpu_id: u32,
    flags: u32,
}

struct Allocation {
    address: u64,
    bytes: u64,
    /// `None` for the program's own pinned pages, and for what was imported.
    file_offset: Option<u64>,
    /// Where the command processor finds the bytes.
    host_address: u64,
    /// Whether that is a mapping of our own, the program having none that works.
    aliased: bool,
    flags: u32,
    owner: Gpu,
    /// Set if the bytes belong to another allocation, perhaps in another process.
    imported: Option<DmaBuf>,
}

/// A range of one GPU's addresses.
#[derive(Clone, Copy)]
pub struct Region {
    gpu: Gpu,
    allocation: Handle,
    pub start: u64,
    pub end: u64,
    pub host_address: u64,
    pub executable: bool,
    pub place: Place,
}

pub struct Memory {
    host: &'static Host,
    fd: c_int,
    allocations: BTreeMap<Handle, Allocation>,
    page_tables: Vec<BTreeMap<u64, Region>>,
    /// Recent translations, by page. Walking the tables would be most of the cost of a dispatch.
    recent: [Cell<Option<Region>>; 61],
    vram_used: Vec<u64>,
    last_handle: u32,
    next_addressless: u64,
}

impl Memory {
    pub fn new(host: &'static Host) -> Memory {
        // SAFETY: the name is a C string, and the descriptor is ours.
        let (fd, sized) = unsafe {
            let fd = libc::memfd_create(c"simgpu".as_ptr(), libc::MFD_CLOEXEC);
            (fd, libc::ftruncate(fd, FILE_BYTES))
        };
        if sized != 0 {
            fault!("cannot make the memory file: {}", std::io::Error::last_os_error());
        }
        Memory {
            host,
            fd,
            allocations: BTreeMap::new(),
            page_tables: host.gpus().map(|_| BTreeMap::new()).collect(),
            recent: [const { Cell::new(None) }; _],
            vram_used: host.gpus().map(|_| 0).collect(),
            last_handle: 0,
            next_addressless: ADDRESSLESS_OFFSET,
        }
    }

    pub fn fd(&self) -> c_int {
        self.fd
    }

    /// Maps part of the memory file at an address of our own.
    pub fn alias(&self, offset: u64, bytes: u64) -> u64 {
        map_file(self.fd, offset, bytes)
    }

    pub fn vram_left(&self, gpu: Gpu) -> u64 {
        (self.host.model(gpu).chip().vram_gib << 30) - self.vram_used[gpu.index()]
    }

    pub fn allocate(&mut self, owner: Gpu, request: &mut Request) -> Result<(), Errno> {
        let Request { address, bytes, flags, .. } = *request;
        if flags & VRAM != 0 {
            if bytes > self.vram_left(owner) {
                return Err(Errno(libc::ENOMEM));
            }
            self.vram_used[owner.index()] += bytes;
        }
        let file_offset = match address {
            _ if flags & USER_POINTER != 0 => None,
            0 => {
                self.next_addressless += bytes;
                Some(self.next_addressless - bytes)
            }
            _ => Some(address),
        };
        request.mmap_offset = file_offset.unwrap_or(request.mmap_offset);
        // The runtime maps video memory for the CPU only when asked to, even where the window allows it.
        let aliased = file_offset.is_some() && (flags & VRAM != 0 || address == 0);
        let host_address = if aliased { self.alias(request.mmap_offset, bytes) } else { request.mmap_offset };
        let allocation =
            Allocation { address, bytes, file_offset, host_address, aliased, flags, owner, imported: None };
        request.handle = self.insert(allocation).with(request.gpu_id);
        Ok(())
    }

    fn insert(&mut self, allocation: Allocation) -> Handle {
        self.last_handle += 1;
        self.allocations.insert(Handle(self.last_handle), allocation);
        Handle(self.last_handle)
    }

    pub fn free(&mut self, handle: Handle) -> Result<(), Errno> {
        let gone = self.allocations.remove(&handle).ok_or(Errno::INVALID)?;
        for table in self.page_tables_mut() {
            table.retain(|_, region| region.allocation != handle);
        }
        if gone.flags & VRAM != 0 && gone.imported.is_none() {
            self.vram_used[gone.owner.index()] -= gone.bytes;
        }
        if gone.aliased {
            // SAFETY: our own mapping, which no page table names any more.
            unsafe { libc::munmap(gone.host_address as *mut _, gone.bytes as usize) };
        }
        if let Some(offset) = gone.file_offset {
            let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: zeroes a range of our own file that its owner has given up.
            unsafe { libc::fallocate(self.fd, punch, offset as i64, gone.bytes as i64) };
        }
        Ok(())
    }

    fn get(&self, handle: Handle) -> Result<&Allocation, Errno> {
        self.allocations.get(&handle).ok_or(Errno::INVALID)
    }

    /// Maps an allocation at the address it was made for.
    pub fn map(&mut self, handle: Handle, gpu: Gpu) -> Result<(), Errno> {
        let Allocation { address, bytes, .. } = *self.get(handle)?;
        self.map_at(handle, gpu, address, 0, bytes)
    }

    pub fn unmap(&mut self, handle: Handle, gpu: Gpu) -> Result<(), Errno> {
        self.unmap_at(gpu, self.get(handle)?.address)
    }

    pub fn map_at(&mut self, handle: Handle, gpu: Gpu, address: u64, offset: u64, bytes: u64) -> Result<(), Errno> {
        let whole = self.get(handle)?;
        if offset + bytes > whole.bytes {
            return Err(Errno::INVALID);
        }
        let (host_address, executable) = (whole.host_address + offset, whole.flags & EXECUTABLE != 0);
        let place = match (whole.flags & VRAM != 0, executable) {
            (false, _) => Place::Host,
            (true, false) => Place::Gpu(whole.owner.0),
            (true, true) => Place::Code,
        };
        let region =
            Region { gpu, allocation: handle, start: address, end: address + bytes, host_address, executable, place };
        self.page_tables_mut()[gpu.index()].insert(address, region);
        Ok(())
    }

    pub fn unmap_at(&mut self, gpu: Gpu, address: u64) -> Result<(), Errno> {
        self.page_tables_mut()[gpu.index()].remove(&address);
        Ok(())
    }

    pub fn export(&self, handle: Handle) -> Result<DmaBuf, Errno> {
        let allocation = self.get(handle)?;
        if let Some(imported) = &allocation.imported {
            return DmaBuf::of(imported.fd());
        }
        let Allocation { bytes, flags, owner: Gpu(gpu), .. } = *allocation;
        let exported = DmaBuf::open(self.fd, RECORDS_OFFSET + u64::from(handle.0) * RECORD_BYTES)?;
        exported.describe(Description {
            handle: handle.0,
            file_offset: self.file_offset(handle)?,
            bytes,
            gpu,
            flags,
        })?;
        Ok(exported)
    }

    /// Makes an allocation at `address` of bytes that were exported. They last only as long as the exporter keeps them.
    pub fn import(&mut self, buffer: DmaBuf, address: u64) -> Result<Handle, Errno> {
        let Description { file_offset, bytes, gpu, flags, .. } = buffer.description()?;
        let (host_address, owner, imported) = (map_file(buffer.fd(), file_offset, bytes), Gpu(gpu), Some(buffer));
        Ok(self.insert(Allocation {
            address,
            bytes,
            file_offset: None,
            host_address,
            aliased: true,
            flags,
            owner,
            imported,
        }))
    }

    /// Frees the allocation only if it was imported.
    pub fn release(&mut self, handle: Handle) -> Result<(), Errno> {
        if self.get(handle).is_ok_and(|allocation| allocation.imported.is_some()) { self.free(handle) } else { Ok(()) }
    }

    /// An address at which the CPU finds the bytes for as long as the allocation lasts.
    pub fn host_address(&self, handle: Handle) -> Result<u64, Errno> {
        Ok(self.get(handle)?.host_address)
    }

    pub fn file_offset(&self, handle: Handle) -> Result<u64, Errno> {
        self.get(handle)?.file_offset.ok_or(Errno::INVALID)
    }

    /// The mapping that holds `address`.
    pub fn region(&self, gpu: Gpu, address: u64) -> Option<Region> {
        let holds = |region: &Region| region.gpu == gpu && (region.start..region.end).contains(&address);
        let recent = &self.recent[(address >> 12) as usize % self.recent.len()];
        if !recent.get().is_some_and(|region| holds(&region)) {
            recent.set(
                self.page_tables[gpu.index()].range(..=address).next_back().map(|(_, region)| *region).filter(holds),
            );
        }
        recent.get()
    }

    fn page_tables_mut(&mut self) -> &mut [BTreeMap<u64, Region>] {
        self.recent.fill(Cell::new(None));
        &mut self.page_tables
    }
}

fn map_file(fd: c_int, offset: u64, bytes: u64) -> u64 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
    // SAFETY: a new mapping, at an address that the kernel chooses.
    let at = unsafe { libc::mmap(std::ptr::null_mut(), bytes as usize, access, kind, fd, offset as i64) };
    if at == libc::MAP_FAILED {
        fault!("cannot map {bytes} bytes of device memory: {}", std::io::Error::last_os_error());
    }
    at as u64
}
