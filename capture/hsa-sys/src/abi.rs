//! Types and constants of the HSA headers, for 64-bit little-endian hosts.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, AtomicU64};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    /// Success, although `HSA_CU_MASK` narrowed the mask that was asked for.
    pub const CU_MASK_REDUCED: Self = Self(44);
    pub const ERROR: Self = Self(0x1000);
    pub const INVALID_ARGUMENT: Self = Self(0x1001);
    pub const OUT_OF_RESOURCES: Self = Self(0x1008);
}

/// What a function that this runtime lacks returns.
impl Default for Status {
    fn default() -> Self {
        Self::ERROR
    }
}

macro_rules! handles {
    ($($name:ident($visibility:vis u64))*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name($visibility u64);
    )*};
}

handles! {
    Agent(pub(crate) u64)
    MemoryPool(u64)
    Executable(pub u64)
    Symbol(u64)
    CodeObjectReader(u64)
    LoadedCodeObject(u64)
    PhysicalMemory(u64)
    PcSessionHandle(u64)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct SignalHandle(pub u64);

impl SignalHandle {
    pub const NONE: Self = Self(0);
}

pub const SYSTEM_INFO_TIMESTAMP_FREQUENCY: u32 = 3;
pub const AMD_SYSTEM_INFO_BUILD_VERSION: u32 = 0x200;
pub const AMD_SYSTEM_INFO_XNACK_ENABLED: u32 = 0x206;
pub const EXTENSION_AMD_LOADER: u16 = 0x201;

pub const AGENT_INFO_DEVICE: u32 = 17;
pub const AMD_AGENT_INFO_PRODUCT_NAME: u32 = 0xA009;
pub const AMD_AGENT_INFO_MEMORY_AVAIL: u32 = 0xA015;
pub const AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: u32 = 0xA016;
pub const AMD_AGENT_INFO_DRIVER_UID: u32 = 0xA112;
pub const AMD_AGENT_INFO_NEAREST_CPU: u32 = 0xA113;
pub const DEVICE_TYPE_GPU: u32 = 1;

pub const PROFILE_BASE: u32 = 0;
pub const DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT: u32 = 0;

pub const QUEUE_TYPE_MULTI: u32 = 0;
pub const QUEUE_TYPE_SINGLE: u32 = 1;
pub const QUEUE_TYPE_COOPERATIVE: u32 = 2;
pub const QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1;
pub const AMD_QUEUE_PRIORITY_NORMAL: u32 = 1;
pub const AMD_QUEUE_PRIORITY_HIGH: u32 = 2;
pub const AMD_QUEUE_INFO_DOORBELL_ID: u32 = 1;
pub const SIGNAL_CONDITION_EQ: u32 = 0;
pub const SIGNAL_CONDITION_NE: u32 = 1;
pub const SIGNAL_CONDITION_LT: u32 = 2;
pub const WAIT_STATE_ACTIVE: u32 = 1;
pub const AMD_SIGNAL_AMD_GPU_ONLY: u64 = 1;
pub const EXT_POINTER_TYPE_UNKNOWN: u32 = 0;
pub const EXT_POINTER_TYPE_LOCKED: u32 = 2;

pub const EXECUTABLE_SYMBOL_INFO_TYPE: u32 = 0;
pub const EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: u32 = 1;
pub const EXECUTABLE_SYMBOL_INFO_NAME: u32 = 2;
pub const EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
pub const SYMBOL_KIND_KERNEL: u32 = 1;

pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE: u32 = 5;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE: u32 = 6;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA: u32 = 8;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE: u32 = 9;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE: u32 = 10;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH: u32 = 11;
pub const VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI: u32 = 12;

pub const VEN_AMD_PCS_METHOD_HOSTTRAP_V1: u32 = 0;
pub const VEN_AMD_PCS_METHOD_STOCHASTIC_V1: u32 = 1;
pub const VEN_AMD_PCS_INTERVAL_UNITS_MICRO_SECONDS: u32 = 0;
pub const VEN_AMD_PCS_INTERVAL_UNITS_CLOCK_CYCLES: u32 = 1;

pub const AMD_MEMORY_POOL_INFO_SEGMENT: u32 = 0;
pub const AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: u32 = 1;
pub const AMD_SEGMENT_GLOBAL: u32 = 0;
pub const AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT: u32 = 1;
pub const AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED: u32 = 4;
pub const ACCESS_PERMISSION_NONE: u32 = 0;
pub const ACCESS_PERMISSION_RW: u32 = 3;
pub const MEMORY_TYPE_PINNED: u32 = 1;
pub const AMD_MEMORY_POOL_EXECUTABLE_FLAG: u32 = 4;
pub const AMD_AGENT_MEMORY_POOL_INFO_ACCESS: u32 = 0;
pub const AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED: u32 = 0;

/// `hsa_queue_t`, continued as `amd_queue_t` as far as the read index.
#[repr(C)]
pub struct Queue {
    pub kind: u32,
    pub features: u32,
    pub base_address: *mut c_void,
    pub doorbell_signal: SignalHandle,
    pub size: u32,
    reserved: u32,
    pub id: u64,
    before_write_index: [u32; 4],
    pub write_dispatch_id: AtomicU64,
    before_read_index: [u32; 16],
    pub read_dispatch_id: AtomicU64,
}

/// `amd_signal_t`: what a signal's handle points to.
#[repr(C)]
pub struct SignalMemory {
    /// Negative for the doorbell of a hardware queue.
    pub kind: i64,
    pub value: AtomicI64,
    event: [u64; 2],
    pub start_ts: AtomicU64,
    pub end_ts: AtomicU64,
    /// A hardware doorbell's queue.
    pub queue: *const Queue,
    reserved: u64,
}

/// `hsa_amd_profiling_dispatch_time_t` and its twin for copies, in ticks of the system clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Times {
    pub start: u64,
    pub end: u64,
}

/// `hsa_pitched_ptr_t`.
#[repr(C)]
pub struct PitchedPointer {
    pub base: *mut c_void,
    pub pitch: usize,
    pub slice: usize,
}

/// The start of `hsa_amd_pointer_info_t`. The runtime fills in as much as `size` allows.
#[derive(Default)]
#[repr(C)]
pub struct PointerInfo {
    pub size: u32,
    pub kind: u32,
    pub agent_base: u64,
    pub host_base: u64,
    pub bytes: u64,
    user_data: u64,
    pub owner: Agent,
}

/// `hsa_amd_tool_event_query_signal_host_rmw_t`: whether a tool may complete the program's signals from the host.
#[repr(C)]
pub struct HostUpdateQuery {
    kind: u32,
    pub answer: u8,
}

/// `hsa_fabric_handle_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FabricHandle([u8; 16]);

/// `hsa_amd_memory_access_desc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AccessGrant {
    pub permissions: u32,
    pub agent: Agent,
}

/// `ApiTableVersion`, which begins every table. `minor_id` is the table's size in bytes.
#[repr(C)]
pub struct TableVersion {
    pub major_id: u32,
    pub minor_id: u32,
    pub step_id: u32,
    reserved: u32,
}

/// The start of `HsaApiTable`.
#[repr(C)]
pub struct RootTable {
    pub version: TableVersion,
    pub core: *mut TableVersion,
    pub amd_ext: *mut TableVersion,
    unused: [usize; 2],
    pub tools: *mut TableVersion,
    pub pc_sampling: *mut TableVersion,
}

pub type Visitor<T> = unsafe extern "C" fn(T, *mut c_void) -> Status;
pub type SymbolVisitor = unsafe extern "C" fn(Executable, Symbol, *mut c_void) -> Status;
pub type QueueErrorCallback = Option<unsafe extern "C" fn(Status, *mut Queue, *mut c_void)>;
pub type SignalHandler = unsafe extern "C" fn(i64, *mut c_void) -> bool;
pub type PacketWriter = unsafe extern "C" fn(*const crate::Packet, u64);
pub type InterceptHandler = unsafe extern "C" fn(*const crate::Packet, u64, u64, *mut c_void, PacketWriter);
pub type CopySamples = unsafe extern "C" fn(*mut c_void, usize, *mut c_void) -> Status;
pub type SamplesReady = unsafe extern "C" fn(*mut c_void, usize, usize, CopySamples, *mut c_void);
pub type MarkerCallback = unsafe extern "C" fn(*const crate::Packet, *mut Queue, u64);

const _: () = {
    assert!(std::mem::offset_of!(Queue, write_dispatch_id) == 56);
    assert!(std::mem::offset_of!(Queue, read_dispatch_id) == 128);
    assert!(size_of::<SignalMemory>() == 64);
};
