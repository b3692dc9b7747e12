//! The few aqlprofile calls needed to make it build streams. They work without a GPU or a running HSA.
//!
//! Deliberately not the product's bindings, so that a mistake in those cannot cancel out.

use libloading::Library;
use rcap_simspec::Model;
use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};

const INFO_CAPACITY: u32 = 4;
const INFO_BLOCK: u32 = 5;
const HINT_OUTPUT: u32 = 2;

#[repr(C)]
struct AgentInfo {
    gfx: *const c_char,
    shape: [u32; 4],
    pci: [u32; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event {
    pub instance: u32,
    pub id: u32,
    pub flags: u32,
    pub block: u32,
}

#[repr(C)]
struct Profile {
    agent: u64,
    events: *const Event,
    count: u32,
}

#[repr(C)]
struct BlockQuery {
    name: *const c_char,
    id: u32,
    instances: u32,
}

pub struct Block {
    pub name: &'static str,
    pub id: u32,
    pub instances: u32,
    pub capacity: u32,
}

/// The streams for one list of events. Nothing is freed: this program is short-lived.
pub struct Streams {
    pub start: &'static [u32],
    pub read: &'static [u32],
    pub output: std::ops::Range<u64>,
}

type Allocate = extern "C" fn(&mut *mut u64, u64, u32, &mut std::ops::Range<u64>) -> c_int;
type Free = extern "C" fn(*mut c_void, *mut c_void);
type CopyBytes = unsafe extern "C" fn(*mut u8, *const u8, usize, *mut c_void) -> c_int;
type CreatePackets =
    unsafe extern "C" fn(&mut u64, &mut [[u32; 16]; 3], Profile, Allocate, Free, CopyBytes, *mut c_void) -> c_int;

pub struct Agent {
    handle: u64,
    get_info: unsafe extern "C" fn(&Profile, u32, *mut c_void) -> c_int,
    create_packets: CreatePackets,
}

impl Agent {
    pub fn register(model: Model) -> Result<Agent, Box<dyn Error>> {
        let chip = model.chip();
        let shape = [chip.xccs, chip.engines, chip.cus, chip.arrays_per_engine];
        let info = AgentInfo { gfx: CString::new(chip.gfx)?.into_raw(), shape, pci: [0, 0x100] };
        let mut handle = 0;
        // SAFETY: the signatures are those of aql_profile_v2.h, and the library is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new("libhsa-amd-aqlprofile64.so.1")?));
            let register = library
                .get::<unsafe extern "C" fn(&mut u64, &AgentInfo, u32) -> c_int>(b"aqlprofile_register_agent_info\0")?;
            if register(&mut handle, &info, 2) != 0 {
                return Err(format!("aqlprofile refuses {}", chip.gfx).into());
            }
            let get_info = *library.get(b"aqlprofile_get_pmc_info\0")?;
            Ok(Agent { handle, get_info, create_packets: *library.get(b"aqlprofile_pmc_create_packets\0")? })
        }
    }

    fn profile(&self, events: &[Event]) -> Profile {
        Profile { agent: self.handle, events: events.as_ptr(), count: events.len() as u32 }
    }

    pub fn block(&self, name: &'static str) -> Option<Block> {
        let c_name = CString::new(name).ok()?;
        let mut query = BlockQuery { name: c_name.as_ptr(), id: 0, instances: 0 };
        let mut capacity = 0u32;
        // SAFETY: each question gets the kind of answer buffer that belongs to it.
        let found = unsafe {
            (self.get_info)(&self.profile(&[]), INFO_BLOCK, (&raw mut query).cast()) == 0 && {
                let event = [Event { instance: 0, id: 0, flags: 0, block: query.id }];
                (self.get_info)(&self.profile(&event), INFO_CAPACITY, (&raw mut capacity).cast()) == 0
            }
        };
        found.then_some(Block { name, id: query.id, instances: query.instances, capacity })
    }

    pub fn streams(&self, events: &[Event]) -> Option<Streams> {
        extern "C" fn allocate(out: &mut *mut u64, bytes: u64, flags: u32, output: &mut std::ops::Range<u64>) -> c_int {
            *out = vec![0u64; bytes as usize / 8 + 1024].leak().as_mut_ptr();
            if flags >> 2 & 63 == HINT_OUTPUT {
                *output = *out as u64..*out as u64 + bytes;
            }
            0
        }
        extern "C" fn free(_: *mut c_void, _: *mut c_void) {}
        unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize, _: *mut c_void) -> c_int {
            // SAFETY: the library copies between buffers of at least that size.
            unsafe { std::ptr::copy(from, to, bytes) };
            0
        }
        let (mut set, mut packets, mut output) = (0, [[0; 16]; 3], 0..0);
        let user = (&raw mut output).cast();
        // SAFETY: everything outlives the call, and only `allocate` looks at `user`.
        if unsafe { (self.create_packets)(&mut set, &mut packets, self.profile(events), allocate, free, copy, user) }
            != 0
        {
            return None;
        }
        let [start, _stop, read] = packets.map(|packet| {
            let address = u64::from(packet[3] & 0xffff) << 32 | u64::from(packet[2] & !3);
            // SAFETY: the packet names part of a buffer that `allocate` leaked.
            unsafe { std::slice::from_raw_parts(address as *const u32, packet[4] as usize & 0xf_ffff) }
        });
        Some(Streams { start, read, output })
    }
}
