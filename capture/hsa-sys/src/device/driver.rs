//! Requests to the kernel driver that the runtime does not make for us.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

pub const DEVICE: &str = "/dev/kfd";

const GET_VERSION: u32 = 0x8008_4b01;
const PROFILER_LOCK: u32 = 0;
const PROFILER_VERSION: u32 = 2;

/// One of the two forms of the profiler request. Both begin with the operation.
struct Encoding {
    request: u32,
    /// The word at which the operation's arguments begin.
    arguments: usize,
    /// Before this interface version, the request's number may mean something else.
    since: (u32, u32),
}

/// That of AMD's out-of-tree driver, then that of Linux's own.
const ENCODINGS: [Encoding; 2] = [
    Encoding { request: 0xc028_4b86, arguments: 2, since: (1, 0) },
    Encoding { request: 0xc010_4b28, arguments: 1, since: (1, 23) },
];

/// The driver's device file. What is done through it belongs to the process, and outlasts the file.
pub struct Driver(File);

impl Driver {
    pub fn open() -> io::Result<Self> {
        File::options().read(true).write(true).open(DEVICE).map(Self)
    }

    /// The version of the driver's interface.
    pub fn version(&self) -> io::Result<(u32, u32)> {
        self.request(GET_VERSION, [0; 10]).map(|words| (words[0], words[1]))
    }

    /// Reserves a GPU's counters for this process and has them count every queue of every process, or gives them back.
    /// A driver that has no such lock gives `EINVAL`.
    pub fn set_profiler_lock(&self, driver_id: u32, held: bool) -> io::Result<()> {
        let version = self.version()?;
        let is_spoken = |encoding: &&Encoding| {
            let answer = || self.request(encoding.request, [PROFILER_VERSION, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
            version >= encoding.since && answer().is_ok_and(|words| words[encoding.arguments] >= 1)
        };
        let encoding = ENCODINGS.iter().find(is_spoken).ok_or(io::Error::from_raw_os_error(libc::EINVAL))?;
        let mut words = [PROFILER_LOCK; 10];
        words[encoding.arguments..][..3].copy_from_slice(&[driver_id, held.into(), held.into()]);
        self.request(encoding.request, words).map(drop)
    }

    fn request(&self, request: u32, mut words: [u32; 10]) -> io::Result<[u32; 10]> {
        // SAFETY: the structures of these requests are at most 40 bytes, and hold no pointers in these operations.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, words.as_mut_ptr()) } {
            0 => Ok(words),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
