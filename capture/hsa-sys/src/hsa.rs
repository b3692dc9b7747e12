//! Queries and small services of a running HSA runtime.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::abi::{self, Agent, MemoryPool, SignalHandle, Status, Times};
use crate::api::Api;

/// What went wrong, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl Status {
    /// Turns a failure of the call `what` into an error.
    pub fn check(self, what: &str) -> Result<()> {
        if self == Self::SUCCESS { Ok(()) } else { Err(Error(format!("{what} failed with status {:#x}", self.0))) }
    }
}

/// A runtime that has been initialised.
pub struct Hsa {
    pub(crate) api: Api,
    ticks_per_second: u64,
}

/// Runs a `get_info` call that fills in a `T`.
///
/// # Safety
/// The attribute that `call` asks for must have the type `T`.
pub(crate) unsafe fn info<T: Default>(what: &str, call: impl FnOnce(*mut c_void) -> Status) -> Result<T> {
    let mut value = T::default();
    call((&raw mut value).cast()).check(what)?;
    Ok(value)
}

/// Gathers what an `iterate` call visits.
fn collect<T>(call: impl FnOnce(abi::Visitor<T>, *mut c_void) -> Status) -> Vec<T> {
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> Status {
        // SAFETY: `items` is the vector below, which outlives the call.
        unsafe { (*items.cast::<Vec<T>>()).push(item) };
        Status::SUCCESS
    }
    let mut items = Vec::new();
    call(push::<T>, (&raw mut items).cast());
    items
}

impl Hsa {
    /// # Safety
    /// The runtime must be initialised, and neither this nor anything made from it used once it is shut down.
    pub unsafe fn new(api: Api) -> Result<Self> {
        // SAFETY: the frequency is a u64.
        let ticks_per_second: u64 = unsafe {
            info("reading the clock rate", |out| (api.hsa_system_get_info)(abi::SYSTEM_INFO_TIMESTAMP_FREQUENCY, out))?
        };
        Ok(Self { api, ticks_per_second: ticks_per_second.max(1) })
    }

    /// The runtime's own functions.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The runtime's own description of its build, such as `1.18.0`.
    pub fn build_version(&self) -> Option<String> {
        // SAFETY: the attribute is a pointer to a static C string.
        unsafe {
            let ask = |out| (self.api.hsa_system_get_info)(abi::AMD_SYSTEM_INFO_BUILD_VERSION, out);
            let text = info::<usize>("reading the version", ask).ok().filter(|&address| address != 0)?;
            Some(CStr::from_ptr(text as *const c_char).to_string_lossy().trim_matches('"').to_owned())
        }
    }

    /// The CPUs, and the GPUs that this process can see.
    pub fn agents(&self) -> Vec<Agent> {
        // SAFETY: `collect` passes a matching visitor and argument.
        collect(|visit, data| unsafe { (self.api.hsa_iterate_agents)(visit, data) })
    }

    pub fn gpus(&self) -> Vec<Agent> {
        let mut agents = self.agents();
        // SAFETY: the device type is a 32-bit enum.
        agents.retain(|&agent| unsafe { self.agent_info(agent, abi::AGENT_INFO_DEVICE) } == Ok(abi::DEVICE_TYPE_GPU));
        agents
    }

    /// # Safety
    /// `attribute` must have the type `T`.
    pub unsafe fn agent_info<T: Default>(&self, agent: Agent, attribute: u32) -> Result<T> {
        // SAFETY: as the caller promises.
        unsafe { info("hsa_agent_get_info", |out| (self.api.hsa_agent_get_info)(agent, attribute, out)) }
    }

    /// The `gpu_id` of the agent's node in the driver's topology.
    pub fn driver_id(&self, gpu: Agent) -> Result<u32> {
        // SAFETY: the id is a u32.
        unsafe { self.agent_info(gpu, abi::AMD_AGENT_INFO_DRIVER_UID) }
    }

    pub fn product_name(&self, gpu: Agent) -> Result<String> {
        // SAFETY: the name is 64 bytes.
        let bytes: [[u8; 32]; 2] = unsafe { self.agent_info(gpu, abi::AMD_AGENT_INFO_PRODUCT_NAME)? };
        let name = bytes.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(name).trim().to_owned())
    }

    /// The rate of the GPU's constant clock, which stamps its packets.
    pub fn wall_clock_hz(&self, gpu: Agent) -> Result<u64> {
        // SAFETY: the frequency is a u64.
        unsafe { self.agent_info(gpu, abi::AMD_AGENT_INFO_TIMESTAMP_FREQUENCY) }
    }

    /// Converts ticks of the system clock to nanoseconds since boot.
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        match self.ticks_per_second {
            1_000_000_000 => ticks,
            rate => (u128::from(ticks) * 1_000_000_000 / u128::from(rate)) as u64,
        }
    }

    /// Converts nanoseconds since boot to ticks of the system clock.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        match self.ticks_per_second {
            1_000_000_000 => nanoseconds,
            rate => (u128::from(nanoseconds) * u128::from(rate) / 1_000_000_000) as u64,
        }
    }

    /// When the packet that completed `signal` ran, on the system clock.
    ///
    /// # Safety
    /// The signal must exist.
    pub unsafe fn dispatch_times(&self, gpu: Agent, signal: SignalHandle) -> Option<Times> {
        let mut times = Times::default();
        // SAFETY: as the caller promises; the runtime fills in `times`.
        let status = unsafe { (self.api.hsa_amd_profiling_get_dispatch_time)(gpu, signal, &mut times) };
        (status == Status::SUCCESS).then_some(times)
    }

    /// When the copy that completed `signal` ran, on the system clock.
    ///
    /// # Safety
    /// The signal must exist.
    pub unsafe fn copy_times(&self, signal: SignalHandle) -> Option<Times> {
        let mut times = Times::default();
        // SAFETY: as the caller promises; the runtime fills in `times`.
        let status = unsafe { (self.api.hsa_amd_profiling_get_async_copy_time)(signal, &mut times) };
        (status == Status::SUCCESS).then_some(times)
    }

    /// Converts a tick of a GPU's clock to the system clock.
    pub fn system_time(&self, gpu: Agent, tick: u64) -> Option<u64> {
        let mut time = 0;
        // SAFETY: the runtime fills in `time`.
        let status = unsafe { (self.api.hsa_amd_profiling_convert_tick_to_system_domain)(gpu, tick, &mut time) };
        (status == Status::SUCCESS).then_some(time)
    }

    /// The memory pools of an agent that hold global memory, each with its flags.
    pub fn global_pools(&self, owner: Agent) -> Vec<(MemoryPool, u32)> {
        // SAFETY: both attributes are 32 bits wide.
        let ask = |pool, attribute| unsafe {
            info::<u32>("reading a pool", |out| (self.api.hsa_amd_memory_pool_get_info)(pool, attribute, out)).ok()
        };
        // SAFETY: `collect` passes a matching visitor and argument.
        collect(|visit, data| unsafe { (self.api.hsa_amd_agent_iterate_memory_pools)(owner, visit, data) })
            .into_iter()
            .filter(|&pool| ask(pool, abi::AMD_MEMORY_POOL_INFO_SEGMENT) == Some(abi::AMD_SEGMENT_GLOBAL))
            .filter_map(|pool| Some((pool, ask(pool, abi::AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?)))
            .collect()
    }

    /// Allocates zeroed host memory that `gpu` can read, write and execute, until the runtime shuts down.
    /// `uncached` prefers the pool for kernel arguments, whose writes the host sees at once.
    pub fn allocate_for_commands(&self, gpu: Agent, bytes: usize, uncached: bool) -> Result<*mut u8> {
        // SAFETY: the attribute is an agent handle.
        let cpu: Agent = unsafe { self.agent_info(gpu, abi::AMD_AGENT_INFO_NEAREST_CPU)? };
        let mut pools = self.global_pools(cpu);
        pools.retain(|&(pool, _)| {
            let attribute = abi::AMD_AGENT_MEMORY_POOL_INFO_ACCESS;
            // SAFETY: the access right is a 32-bit enum.
            let access = unsafe {
                info::<u32>("reading a pool", |out| {
                    (self.api.hsa_amd_agent_memory_pool_get_info)(gpu, pool, attribute, out)
                })
            };
            access.is_ok_and(|access| access != abi::AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
        });
        let preferred =
            pools.iter().find(|(_, flags)| (flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0) == uncached);
        let &(pool, _) = preferred.or(pools.first()).ok_or_else(|| Error("the GPU can reach no host memory".into()))?;
        let mut memory = std::ptr::null_mut();
        // SAFETY: the runtime returns `bytes` bytes of host memory, which nothing else knows of yet.
        unsafe {
            (self.api.hsa_amd_memory_pool_allocate)(pool, bytes, abi::AMD_MEMORY_POOL_EXECUTABLE_FLAG, &mut memory)
                .check("allocating a counter buffer")?;
            memory.cast::<u8>().write_bytes(0, bytes);
            (self.api.hsa_amd_agents_allow_access)(1, &gpu, std::ptr::null(), memory)
                .check("mapping a counter buffer")?;
        }
        Ok(memory.cast())
    }
}

/// The file of the loaded library that holds `address`, with links resolved.
pub fn library_of(address: usize) -> Option<PathBuf> {
    // SAFETY: dladdr only looks the address up, and the name that it returns lives as long as the library.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut found) == 0 || found.dli_fname.is_null() {
            return None;
        }
        PathBuf::from(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()))
    };
    Some(path.canonicalize().unwrap_or(path))
}
