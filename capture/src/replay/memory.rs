//! The program's GPU-visible memory, as far as its calls reveal it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;
use hsa_sys::abi::{self, Agent, Executable, MemoryPool};
use hsa_sys::{Hsa, Loader};
use rcap_protocol::record::Obstacle;

use crate::process::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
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
    pub place: Place,
    pub writers: Writers,
    /// The GPUs besides its owner that may write to it.
    guests: Vec<Agent>,
}

/// A loaded code object.
#[derive(Clone)]
pub struct Code {
    executable: Executable,
    pub addresses: Range<u64>,
    /// Kept only for snapshots.
    pub image: Option<Arc<[u8]>>,
}

pub struct Memory {
    /// A replay holds this alone. Calls that free or copy memory share it, and so wait for the replay to end.
    gate: RwLock<()>,
    changes: Mutex<()>,
    pools: HashMap<MemoryPool, (Place, Writers)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    regions: BTreeMap<u64, Region>,
    code: Vec<Code>,
    /// What rules out all replay from now on.
    obstacle: Option<Obstacle>,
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
            let place = if gpus.contains(&agent) { Place::Device(agent) } else { Place::Host };
            for (pool, flags) in hsa.global_pools(agent) {
                let is_private = place != Place::Host && flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED != 0;
                let writers = match flags & abi::AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT {
                    0 if is_private => Writers::Kernels,
                    0 => Writers::Host,
                    _ => Writers::Runtime,
                };
                pools.insert(pool, (place, writers));
            }
        }
        let state = State { obstacle: hsa.is_xnack_enabled().then_some(Obstacle::UnifiedMemory), ..State::default() };
        Self { gate: RwLock::new(()), changes: Mutex::new(()), pools, state: Mutex::new(state) }
    }

    /// Waits for any replay to end, and keeps the next from starting.
    pub fn between_replays(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same, and keeps out other changes too: an address that one thread frees, another may get at once.
    pub fn between_changes(&self) -> impl Sized {
        (self.between_replays(), lock(&self.changes))
    }

    pub fn freeze(&self) -> RwLockWriteGuard<'_, ()> {
        self.gate.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_host_pool(&self, pool: MemoryPool) -> bool {
        self.pools.get(&pool).is_some_and(|pool| pool.0 == Place::Host)
    }

    pub fn allocated(&self, pool: MemoryPool, flags: u32, addresses: Range<u64>) {
        if let Some(&(place, writers)) = self.pools.get(&pool) {
            let is_executable = flags & abi::AMD_MEMORY_POOL_EXECUTABLE_FLAG != 0;
            self.add(addresses, place, if is_executable { Writers::Runtime } else { writers });
        }
    }

    pub fn add(&self, addresses: Range<u64>, place: Place, writers: Writers) {
        lock(&self.state).regions.insert(addresses.start, Region { addresses, place, writers, guests: Vec::new() });
    }

    /// Forgets the regions that begin within these addresses.
    pub fn remove(&self, addresses: Range<u64>) {
        lock(&self.state).regions.extract_if(addresses, |_, _| true).for_each(drop);
    }

    pub fn unlocked(&self, host_address: u64) {
        lock(&self.state).regions.retain(|_, region| region.place != Place::Locked(host_address));
    }

    /// Notes that a GPU may now write to the regions that begin within these addresses.
    pub fn granted(&self, addresses: Range<u64>, gpu: Agent) {
        for (_, region) in lock(&self.state).regions.range_mut(addresses) {
            match region.place {
                Place::Unreachable => region.place = Place::Device(gpu),
                Place::Device(owner) if owner != gpu && !region.guests.contains(&gpu) => region.guests.push(gpu),
                _ => {}
            }
        }
    }

    /// Notes where a launch's arguments lie. Before ROCm 6.4 nothing else tells their pools from the program's memory.
    pub fn holds_arguments(&self, address: u64) {
        let mut state = lock(&self.state);
        if let Some((_, region)) = state.regions.range_mut(..=address).next_back()
            && region.addresses.contains(&address)
        {
            region.writers = Writers::Runtime;
        }
    }

    /// Rules out all replay from now on.
    pub fn note_obstacle(&self, obstacle: Obstacle) {
        lock(&self.state).obstacle.get_or_insert(obstacle);
    }

    /// A collective passes no gate, so the first must not begin while memory is being put back.
    pub fn before_collective(&self) {
        if lock(&self.state).obstacle.is_none() {
            let _gate = self.between_replays();
            self.note_obstacle(Obstacle::Collectives);
        }
    }

    pub fn revoked(&self, addresses: Range<u64>, gpu: Agent) {
        for (_, region) in lock(&self.state).regions.range_mut(addresses) {
            region.guests.retain(|&guest| guest != gpu);
            if region.place == Place::Device(gpu) {
                region.place = region.guests.pop().map_or(Place::Unreachable, Place::Device);
            }
        }
    }

    pub fn code_loaded(&self, executable: Executable, gpu: Agent, addresses: Range<u64>, image: &[u8], keep: bool) {
        let Some(segments) = Loader::variable_segments(image) else { return self.note_obstacle(Obstacle::UnknownCode) };
        for segment in segments {
            self.add(
                addresses.start + segment.start..addresses.start + segment.end,
                Place::Device(gpu),
                Writers::Kernels,
            );
        }
        lock(&self.state).code.push(Code { executable, addresses, image: keep.then(|| image.into()) });
    }

    pub fn code_unloaded(&self, executable: Executable) {
        let gone: Vec<_> = lock(&self.state).code.extract_if(.., |code| code.executable == executable).collect();
        gone.into_iter().for_each(|code| self.remove(code.addresses));
    }

    pub fn code_at(&self, address: u64) -> Option<Code> {
        lock(&self.state).code.iter().find(|code| code.addresses.contains(&address)).cloned()
    }

    pub fn region_at(&self, address: u64) -> Option<Region> {
        let state = lock(&self.state);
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
    pub fn reachable(&self, gpu: Agent, arguments: &[u8]) -> Result<Vec<Region>, Obstacle> {
        let state = lock(&self.state);
        state.obstacle.map_or(Ok(()), Err)?;
        let pointers: Vec<u64> = arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let mut regions = Vec::new();
        for region in state.regions.values() {
            if region.writers == Writers::Runtime && !pointers.iter().any(|pointer| region.addresses.contains(pointer))
            {
                continue;
            }
            match region.place {
                Place::Device(owner) if region.guests.contains(&gpu) || (owner == gpu && !region.guests.is_empty()) => {
                    return Err(Obstacle::SharedWithGpu);
                }
                Place::Device(owner) if owner != gpu => {}
                Place::Unreachable => {}
                _ => regions.push(region.clone()),
            }
        }
        Ok(regions)
    }
}
