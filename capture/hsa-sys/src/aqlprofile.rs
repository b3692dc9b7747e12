//! The counter calls of aqlprofile's second interface, `aql_profile_v2.h`.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};

use crate::abi::Status;
use crate::library::open_rocm_library;
use crate::{Error, Packet, Result};

pub const NAMES: [&str; 2] = ["libhsa-amd-aqlprofile64.so.1", "libhsa-amd-aqlprofile64.so"];

pub const INFO_BLOCK_COUNTERS: u32 = 4;
pub const INFO_BLOCK_ID: u32 = 5;
pub const AGENT_VERSION_V1: u32 = 2;
pub const MEMORY_HINT_DEVICE_UNCACHED: u32 = 2;

#[repr(C)]
pub struct AgentInfo {
    pub gfx: *const c_char,
    pub xccs: u32,
    pub shader_engines: u32,
    pub compute_units: u32,
    pub arrays_per_engine: u32,
    pub domain: u32,
    pub location: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Event {
    pub instance: u32,
    pub id: u32,
    pub flags: u32,
    pub block: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Profile {
    pub agent: u64,
    pub events: *const Event,
    pub count: u32,
}

#[repr(C)]
pub struct BlockQuery {
    pub name: *const c_char,
    pub id: u32,
    pub instances: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Packets {
    pub start: Packet,
    pub stop: Packet,
    pub read: Packet,
}

type Allocate = unsafe extern "C" fn(*mut *mut c_void, u64, u32, *mut c_void) -> Status;
type Free = unsafe extern "C" fn(*mut c_void, *mut c_void);
type CopyMemory = unsafe extern "C" fn(*mut c_void, *const c_void, usize, *mut c_void) -> Status;
type ValueVisitor = unsafe extern "C" fn(Event, u64, u64, *mut c_void) -> Status;
type CoordinateVisitor = unsafe extern "C" fn(i32, i32, i32, i32, *const c_char, *mut c_void) -> Status;

/// The library's functions. It stays loaded for good, as its destructors call back into us.
pub struct Aqlprofile {
    pub path: PathBuf,
    pub register_agent: unsafe extern "C" fn(*mut u64, *const AgentInfo) -> Status,
    /// Absent before ROCm 7.
    pub register_agent_info: Option<unsafe extern "C" fn(*mut u64, *const AgentInfo, u32) -> Status>,
    pub get_pmc_info: unsafe extern "C" fn(*const Profile, u32, *mut c_void) -> Status,
    pub pmc_create_packets:
        unsafe extern "C" fn(*mut u64, *mut Packets, Profile, Allocate, Free, CopyMemory, *mut c_void) -> Status,
    pub pmc_iterate_data: unsafe extern "C" fn(u64, ValueVisitor, *mut c_void) -> Status,
    pub iterate_event_coord: unsafe extern "C" fn(u64, Event, u64, CoordinateVisitor, *mut c_void) -> Status,
}

impl Aqlprofile {
    /// Opens the copy that belongs to the HSA runtime in the file `runtime`.
    pub fn open(runtime: Option<&Path>) -> Result<Self> {
        // SAFETY: the library's initialisers need no runtime, and these are the types that its header declares.
        unsafe {
            let library = open_rocm_library(runtime, &NAMES)?;
            macro_rules! function {
                ($name:literal) => {
                    library.get(concat!("aqlprofile_", $name)).map(|found| *found).map_err(|_| {
                        Error(format!("aqlprofile lacks aqlprofile_{}; counters need ROCm 6.2 or later", $name))
                    })
                };
            }
            let register_agent: unsafe extern "C" fn(_, _) -> _ = function!("register_agent")?;
            Ok(Self {
                path: crate::library_of(register_agent as usize).unwrap_or_default(),
                register_agent,
                register_agent_info: function!("register_agent_info").ok(),
                get_pmc_info: function!("get_pmc_info")?,
                pmc_create_packets: function!("pmc_create_packets")?,
                pmc_iterate_data: function!("pmc_iterate_data")?,
                iterate_event_coord: function!("iterate_event_coord")?,
            })
        }
    }
}
