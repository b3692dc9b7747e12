//! The program's GPU-visible memory, as far as its calls reveal it.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hsa_sys::abi::{self, Agent, MemoryPool};
use hsa_sys::{Hsa, Loader};
use rcap_protocol::record::ReplayBlocker;

use crate::os::lock::{Mutex, Rank, SharedLock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Device(Agent),
    /// Host memory of the runtime's.
    Host,
    /// The program's own pages, which it knows under this address and may have unmapped.
    Locked(u64),
    /// Virtual memory that no GPU may reach yet.
    Unreachable,
}

/// Who besides kernels may write to a region while one runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writers {
    Kernels,
    /// Putting such memory back could undo what a host thread has done.
    Host,
    /// The runtime keeps kernel arguments in it, and writes to it at every launch.
    Runtime,
}

#[derive(Clone)]
pub struct Region {
    /// The addresses under which GPUs know it.
    pub addresses: Range<u64>,
    pub location: Location,
    pub writers: Writers,
    /// The GPUs besides its owner that may write to it.
    guests: Vec<Agent>,
}

pub struct Memory {
    /// A replay holds this alone. Calls that free or copy memory share it, and so wait for the replay to end.
    gate: SharedLock,
    changes: Mutex<()>,
    pools: HashMap<MemoryPool, (Location, Writers)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    regions: BTreeMap<u64, Region>,
    /// What rules out all replay from now on.
    blocker: Option<ReplayBlocker>,
}

impl Region {
    pub fn len(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

impl Memory {
    pub fn new(hsa: &Hsa) -> Self {
        let (gpus, mut pools) = (hsa.gpus(), HashMap::default());
        for agent in hsa.agents() {
            let location = if gpus.contains(&agent) { Location::Device(agent) } else { Location::Host };
            for (pool, flags) in hsa.global_pools(agent) {
                let is_private =
                    location != Location::Host && flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED != 0;
                let writers = match flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT {
                    0 if is_private => Writers::Kernels,
                    0 => Writers::Host,
                    _ => Writers::Runtime,
                };
                pools.insert(pool, (location, writers));
            }
        }
        let state =
            State { blocker: hsa.is_xnack_enabled().then_some(ReplayBlocker::UnifiedMemory), ..State::default() };
        let (gate, changes) = (SharedLock::new(Rank::ReplayGate), Mutex::new(Rank::MemoryChanges, ()));
        Self { gate, changes, pools, state: Mutex::new(Rank::Leaf, state) }
    }

    /// Waits for any replay to end, and keeps the next from starting.
    pub fn between_replays(&self) -> impl Sized {
        self.gate.share()
    }

    /// The same, and keeps out other changes too: an address that one thread frees, another may get at once.
    pub fn between_changes(&self) -> impl Sized {
        (self.between_replays(), self.changes.lock())
    }

    pub fn freeze(&self) -> impl Sized {
        self.gate.hold_alone()
    }

    pub fn is_host_pool(&self, pool: MemoryPool) -> bool {
        self.pools.get(&pool).is_some_and(|pool| pool.0 == Location::Host)
    }

    pub fn allocated(&self, pool: MemoryPool, flags: u32, addresses: Range<u64>) {
        if let Some(&(location, writers)) = self.pools.get(&pool) {
            let is_executable = flags & abi::AMD_MEMORY_POOL_EXECUTABLE_FLAG != 0;
            self.add(addresses, location, if is_executable { Writers::Runtime } else { writers });
        }
    }

    pub fn add(&self, addresses: Range<u64>, location: Location, writers: Writers) {
        self.state.lock().regions.insert(addresses.start, Region { addresses, location, writers, guests: Vec::new() });
    }

    /// Forgets the regions that begin within these addresses.
    pub fn remove(&self, addresses: Range<u64>) {
        self.state.lock().regions.extract_if(addresses, |_, _| true).for_each(drop);
    }

    pub fn unlocked(&self, host_address: u64) {
        self.state.lock().regions.retain(|_, region| region.location != Location::Locked(host_address));
    }

    /// Notes that a GPU may now write to the regions that begin within these addresses.
    pub fn granted(&self, addresses: Range<u64>, gpu: Agent) {
        for (_, region) in self.state.lock().regions.range_mut(addresses) {
            match region.location {
                Location::Unreachable => region.location = Location::Device(gpu),
                Location::Device(owner) if owner != gpu && !region.guests.contains(&gpu) => region.guests.push(gpu),
                _ => {}
            }
        }
    }

    /// Notes where a launch's arguments lie. Before ROCm 6.4 nothing else tells their pools from the program's memory.
    pub fn holds_arguments(&self, address: u64) {
        let mut state = self.state.lock();
        if let Some((_, region)) = state.regions.range_mut(..=address).next_back()
            && region.addresses.contains(&address)
        {
            region.writers = Writers::Runtime;
        }
    }

    /// Rules out all replay from now on.
    pub fn block_replay(&self, blocker: ReplayBlocker) {
        self.state.lock().blocker.get_or_insert(blocker);
    }

    /// The same, once any replay has ended: for work that passes no gate, and must not begin while memory is put back.
    pub fn block_replay_and_wait(&self, blocker: ReplayBlocker) {
        if self.state.lock().blocker.is_none() {
            let _gate = self.between_replays();
            self.block_replay(blocker);
        }
    }

    pub fn revoked(&self, addresses: Range<u64>, gpu: Agent) {
        for (_, region) in self.state.lock().regions.range_mut(addresses) {
            region.guests.retain(|&guest| guest != gpu);
            if region.location == Location::Device(gpu) {
                region.location = region.guests.pop().map_or(Location::Unreachable, Location::Device);
            }
        }
    }

    /// Adds the variables of a code object that was loaded at `base`.
    pub fn code_loaded(&self, gpu: Agent, base: u64, image: &[u8]) {
        let Some(segments) = Loader::variable_segments(image) else {
            return self.block_replay(ReplayBlocker::UnknownCode);
        };
        for segment in segments {
            self.add(base + segment.start..base + segment.end, Location::Device(gpu), Writers::Kernels);
        }
    }

    pub fn region_at(&self, address: u64) -> Option<Region> {
        let state = self.state.lock();
        state
            .regions
            .range(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|region| region.addresses.contains(&address))
            .cloned()
    }

    /// Everything that a kernel with these arguments could touch on `gpu`. Pointers hide in buffers, so that is all
    /// memory; only the runtime's own is left out, unless an argument points into it.
    pub fn reachable(&self, gpu: Agent, arguments: &[u8]) -> Result<Vec<Region>, ReplayBlocker> {
        let state = self.state.lock();
        state.blocker.map_or(Ok(()), Err)?;
        let pointers: Vec<u64> = arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let mut regions = Vec::new();
        for region in state.regions.values() {
            if region.writers == Writers::Runtime && !pointers.iter().any(|pointer| region.addresses.contains(pointer))
            {
                continue;
            }
            match region.location {
                Location::Device(owner)
                    if region.guests.contains(&gpu) || (owner == gpu && !region.guests.is_empty()) =>
                {
                    return Err(ReplayBlocker::SharedWithGpu);
                }
                Location::Device(owner) if owner != gpu => {}
                Location::Unreachable => {}
                _ => regions.push(region.clone()),
            }
        }
        Ok(regions)
    }
}
