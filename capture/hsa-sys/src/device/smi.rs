//! The GPUs' sensors, through amd-smi.
//!
//! Its structures change between versions. Each call gets far more room than any of them needs, and only the words
//! whose offsets are known for the version at hand are read.

use std::ffi::c_void;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::kfd::Node;
use crate::library::{LibraryError, open_rocm_library};

/// The versions whose structures are known.
const KNOWN_VERSIONS: RangeInclusive<u32> = 24..=27;

/// The library's names, best first. Wheels have only the versioned one, and Debian's first packages have the soname 0.
/// Later versions are looked for so that they are refused by number, and not taken for missing.
fn names() -> Vec<String> {
    let versions = KNOWN_VERSIONS.rev().chain([0]).chain(KNOWN_VERSIONS.end() + 1..KNOWN_VERSIONS.end() + 10);
    let versioned = versions.map(|version| format!("libamd_smi.so.{version}"));
    std::iter::once("libamd_smi.so".into()).chain(versioned).collect()
}

const INIT_AMD_GPUS: u64 = 2;
const CLK_TYPE_GFX: u32 = 0;
const TEMPERATURE_TYPE_EDGE: u32 = 0;
const TEMPERATURE_TYPE_HOTSPOT: u32 = 1;
const TEMP_CURRENT: u32 = 0;
const GPU_UUID_SIZE: u32 = 38;
/// A field that the GPU does not report holds this or more.
const NOT_REPORTED: u32 = 0xffff;
const MAX_HANDLES: usize = 256;

type Handle = *mut c_void;

#[repr(C, align(8))]
struct OutputBuffer([u32; 256]);

/// Why there are no sensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SmiError {
    NotInstalled,
    DoesNotLoad(LibraryError),
    LacksFunction(&'static str),
    NoVersion,
    UnknownVersion(String),
    DoesNotStart { version: String, status: u32 },
}

impl fmt::Display for SmiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (oldest, newest) = KNOWN_VERSIONS.into_inner();
        match self {
            Self::NotInstalled => f.write_str("it was not found"),
            Self::DoesNotLoad(error) => error.fmt(f),
            Self::LacksFunction(name) => write!(f, "it lacks {name}"),
            Self::NoVersion => f.write_str("it does not report its version"),
            Self::UnknownVersion(version) => {
                write!(f, "its version is {version}, and this rcap knows versions {oldest} to {newest}")
            }
            Self::DoesNotStart { version, status } => write!(f, "version {version} fails to start (status {status})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// In MHz.
    EngineClock,
    /// Of the whole package, in W.
    Power,
    /// Of the hottest spot, or else of the edge, in °C.
    Temperature,
}

/// The library, started. It stays so for good, and is used by one thread.
pub struct Smi {
    pub path: PathBuf,
    /// Such as `26.1`.
    pub version: String,
    gpus: Vec<SmiGpu>,
    /// The word of `amdsmi_power_info_t` that holds the current power. The average follows it.
    power_word: usize,
    get_clock_info: unsafe extern "C" fn(Handle, u32, *mut OutputBuffer) -> u32,
    get_power_info: unsafe extern "C" fn(Handle, *mut OutputBuffer) -> u32,
    get_temp_metric: unsafe extern "C" fn(Handle, u32, u32, *mut i64) -> u32,
}

/// A GPU as amd-smi knows it.
#[derive(Clone, Copy)]
pub struct SmiGpu {
    handle: Handle,
    serial: Option<u64>,
    /// The PCI domain, and the bus, device and function.
    address: Option<(u32, u16)>,
}

/// # Safety
/// `F` must be the function's type.
unsafe fn function<F: Copy>(library: &Library, name: &'static str) -> Result<F, SmiError> {
    // SAFETY: as the caller promises; the library is never unloaded.
    unsafe { library.get(name) }.map(|found| *found).map_err(|_| SmiError::LacksFunction(name))
}

/// What a call that succeeds puts into a structure.
fn filled(call: impl FnOnce(*mut OutputBuffer) -> u32) -> Option<[u32; 256]> {
    let mut buffer = OutputBuffer([0; 256]);
    (call(&mut buffer) == 0).then_some(buffer.0)
}

/// What a call that lists handles gives.
fn handles(call: impl FnOnce(*mut u32, *mut Handle) -> u32) -> Vec<Handle> {
    let (mut count, mut handles) = (MAX_HANDLES as u32, vec![std::ptr::null_mut(); MAX_HANDLES]);
    let status = call(&mut count, handles.as_mut_ptr());
    handles.truncate(if status == 0 { count as usize } else { 0 });
    handles
}

impl Smi {
    /// Opens the copy that belongs to the HSA runtime in the file `runtime`.
    pub fn open(runtime: &Path) -> Result<Self, SmiError> {
        let names = names();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        // SAFETY: the types are those of amdsmi.h. No version has changed the first; the others are used only once the
        // version is known.
        unsafe {
            let library = open_rocm_library(Some(runtime), &names).map_err(|error| match error {
                LibraryError::NotFound { .. } => SmiError::NotInstalled,
                LibraryError::DoesNotLoad { .. } => SmiError::DoesNotLoad(error),
            })?;
            let get_version: unsafe extern "C" fn(*mut OutputBuffer) -> u32 =
                function(library, "amdsmi_get_lib_version")?;
            let [major, minor, ..] = filled(|buffer| get_version(buffer)).ok_or(SmiError::NoVersion)?;
            let version = format!("{major}.{minor}");
            if !KNOWN_VERSIONS.contains(&major) {
                return Err(SmiError::UnknownVersion(version));
            }
            let power_word = if major == 24 { 0 } else { 2 };
            let init: unsafe extern "C" fn(u64) -> u32 = function(library, "amdsmi_init")?;
            let status = init(INIT_AMD_GPUS);
            if status != 0 {
                return Err(SmiError::DoesNotStart { version, status });
            }
            Ok(Self {
                path: crate::library_of(init as usize).unwrap_or_default(),
                version,
                gpus: list_gpus(library)?,
                power_word,
                get_clock_info: function(library, "amdsmi_get_clock_info")?,
                get_power_info: function(library, "amdsmi_get_power_info")?,
                get_temp_metric: function(library, "amdsmi_get_temp_metric")?,
            })
        }
    }

    /// The GPU with the node's UUID. The PCI address tells apart the partitions of one, and serves where there is no UUID.
    pub fn gpu(&self, node: &Node) -> Option<SmiGpu> {
        let serial = node.uuid().as_deref().and_then(serial_of);
        let shape = node.shape();
        let is_at = |gpu: &&SmiGpu| gpu.address == Some((shape.domain, shape.location as u16));
        let mut same_serial = self.gpus.iter().filter(|gpu| serial.is_some() && gpu.serial == serial);
        let by_address = || self.gpus.iter().filter(|gpu| serial.is_none() || gpu.serial.is_none()).find(is_at);
        same_serial.clone().find(is_at).or_else(|| same_serial.next()).or_else(by_address).copied()
    }

    /// The present value, if the GPU reports it.
    pub fn read(&self, gpu: SmiGpu, quantity: Quantity) -> Option<f64> {
        let is_reported = |&value: &u32| value < NOT_REPORTED;
        // SAFETY: the handle is the library's own, and each result has room.
        unsafe {
            match quantity {
                Quantity::EngineClock => {
                    let words = filled(|buffer| (self.get_clock_info)(gpu.handle, CLK_TYPE_GFX, buffer))?;
                    Some(words[0]).filter(is_reported).map(f64::from)
                }
                Quantity::Power => {
                    let words = filled(|buffer| (self.get_power_info)(gpu.handle, buffer))?;
                    words[self.power_word..][..2]
                        .iter()
                        .copied()
                        .filter(is_reported)
                        .find(|&watts| watts > 0)
                        .map(f64::from)
                }
                Quantity::Temperature => {
                    [TEMPERATURE_TYPE_HOTSPOT, TEMPERATURE_TYPE_EDGE].into_iter().find_map(|sensor| {
                        let mut degrees = 0;
                        let status = (self.get_temp_metric)(gpu.handle, sensor, TEMP_CURRENT, &mut degrees);
                        (status == 0 && degrees < NOT_REPORTED.into()).then_some(degrees as f64)
                    })
                }
            }
        }
    }
}

/// # Safety
/// `library` must be amd-smi of a known version, and started.
unsafe fn list_gpus(library: &Library) -> Result<Vec<SmiGpu>, SmiError> {
    // SAFETY: the types are those of amdsmi.h, and each result has the room that the call is told of.
    unsafe {
        let sockets: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32 =
            function(library, "amdsmi_get_socket_handles")?;
        let processors: unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> u32 =
            function(library, "amdsmi_get_processor_handles")?;
        let uuid: unsafe extern "C" fn(Handle, *mut u32, *mut OutputBuffer) -> u32 =
            function(library, "amdsmi_get_gpu_device_uuid")?;
        let address: unsafe extern "C" fn(Handle, *mut OutputBuffer) -> u32 =
            function(library, "amdsmi_get_gpu_bdf_id")?;
        let describe = |handle| {
            let mut length = GPU_UUID_SIZE;
            let text = filled(|buffer| uuid(handle, &mut length, buffer)).map(|words| {
                words
                    .iter()
                    .flat_map(|word| word.to_ne_bytes())
                    .take_while(|&byte| byte != 0)
                    .map(char::from)
                    .collect::<String>()
            });
            let address = filled(|buffer| address(handle, buffer)).map(|words| (words[1], words[0] as u16));
            SmiGpu { handle, serial: text.as_deref().and_then(serial_of), address }
        };
        let in_socket = |socket| handles(|count, out| processors(socket, count, out));
        Ok(handles(|count, out| sockets(count, out)).into_iter().flat_map(in_socket).map(describe).collect())
    }
}

/// The chip's serial number. The runtime writes it as `GPU-` and 16 digits; amd-smi puts its top byte at the start of
/// a UUID of 32 digits, and the rest at the end.
fn serial_of(uuid: &str) -> Option<u64> {
    let digits = uuid.strip_prefix("GPU-").unwrap_or(uuid).replace('-', "");
    let digits = if digits.len() == 32 { [digits.get(..2)?, digits.get(18..)?].concat() } else { digits };
    u64::from_str_radix(&digits, 16).ok().filter(|&serial| serial != 0 && serial != u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::serial_of;

    #[test]
    fn every_spelling_of_a_uuid_gives_the_serial_number() {
        let spellings = [
            "GPU-1f2e3d4c5b6a7988",
            "1F2E3D4C5B6A7988",
            "1fff74a1-0000-1000-802e-3d4c5b6a7988",
            "GPU-1fff74a1-0000-1000-802e-3d4c5b6a7988",
        ];
        assert_eq!(spellings.map(serial_of), [Some(0x1f2e_3d4c_5b6a_7988); 4]);
        assert_eq!(["GPU-XX", "", "00ff744c-0000-1000-8000-000000000000"].map(serial_of), [None; 3]);
    }
}
