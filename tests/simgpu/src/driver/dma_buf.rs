//! An allocation as it is handed to another driver or process.
//!
//! The descriptor is the exporter's memory file, opened anew and positioned at a [`Description`] of the allocation. So
//! it still means the same after it has been sent over a socket, and whoever holds it can map the bytes.

use super::Errno;
use libc::c_int;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::os::unix::fs::FileExt;

const MAGIC: u64 = u64::from_le_bytes(*b"simgpubo");
/// The room for one [`Description`] and the [`Metadata`] behind it.
pub const RECORD_BYTES: u64 = 512;
const METADATA_AT: u64 = 64;

/// `struct amdgpu_bo_metadata`, which the driver keeps for its users without looking into it.
pub type Metadata = [u8; 280];

#[derive(Clone, Copy)]
pub struct Description {
    /// The exporter's.
    pub handle: u32,
    pub file_offset: u64,
    pub bytes: u64,
    pub gpu: u32,
    pub flags: u32,
}

pub struct DmaBuf {
    file: File,
    record_at: u64,
}

fn errno(error: std::io::Error) -> Errno {
    Errno(error.raw_os_error().unwrap_or(libc::EINVAL))
}

impl DmaBuf {
    /// The record at `record_at` in a memory file.
    pub fn open(memory_fd: c_int, record_at: u64) -> Result<DmaBuf, Errno> {
        let path = format!("/proc/self/fd/{memory_fd}");
        let mut file = File::options().read(true).write(true).open(path).map_err(errno)?;
        file.seek(SeekFrom::Start(record_at)).map_err(errno)?;
        Ok(DmaBuf { file, record_at })
    }

    /// The caller keeps its descriptor.
    pub fn of(fd: c_int) -> Result<DmaBuf, Errno> {
        if fd < 0 {
            return Err(Errno(libc::EBADF));
        }
        // SAFETY: only duplicated, which fails if it is not open.
        let mut file = File::from(unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned().map_err(errno)?);
        Ok(DmaBuf { record_at: file.stream_position().map_err(errno)?, file })
    }

    pub fn fd(&self) -> c_int {
        self.file.as_raw_fd()
    }

    pub fn into_fd(self) -> c_int {
        self.file.into_raw_fd()
    }

    pub fn describe(&self, Description { handle, file_offset, bytes, gpu, flags }: Description) -> Result<(), Errno> {
        let words = [MAGIC, handle.into(), file_offset, bytes, gpu.into(), flags.into()];
        self.file.write_all_at(words.map(u64::to_le_bytes).as_flattened(), self.record_at).map_err(errno)
    }

    pub fn description(&self) -> Result<Description, Errno> {
        let mut words = [[0; 8]; 6];
        self.file.read_exact_at(words.as_flattened_mut(), self.record_at).map_err(errno)?;
        let [MAGIC, handle, file_offset, bytes, gpu, flags] = words.map(u64::from_le_bytes) else {
            return Err(Errno::INVALID);
        };
        Ok(Description { handle: handle as u32, file_offset, bytes, gpu: gpu as u32, flags: flags as u32 })
    }

    pub fn set_metadata(&self, metadata: &Metadata) -> Result<(), Errno> {
        self.file.write_all_at(metadata, self.record_at + METADATA_AT).map_err(errno)
    }

    pub fn metadata(&self) -> Result<Metadata, Errno> {
        let mut metadata = [0; _];
        self.file.read_exact_at(&mut metadata, self.record_at + METADATA_AT).map_err(errno)?;
        Ok(metadata)
    }
}
