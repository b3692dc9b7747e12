//! From the address in a dispatch packet to a kernel. Code is unloaded and its addresses are reused, so a dispatch is
//! bound to its kernel when it is submitted.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use foldhash::HashMap;
use hsa_sys::abi::Executable;
use hsa_sys::{Hsa, Loader, Resources};
use rcap_protocol::record::{KernelFacts, Message};

use crate::link::Link;
use crate::process::lock;
use crate::selection::{self, NameVerdicts};

/// Longer symbols are cut, so that a record always fits the ring.
const MAX_SYMBOL_LEN: usize = 512 << 10;

/// A kernel that has been launched. It is kept for good, and found again if its code is reloaded.
pub struct Kernel {
    pub id: u32,
    pub symbol: String,
    pub argument_bytes: Option<u32>,
    pub is_collective: bool,
    pub name: NameVerdicts,
    /// Shared by all kernels of this name.
    pub launches: &'static AtomicU64,
    /// How often it has kept another dispatch waiting past the time-out.
    pub timeouts: AtomicU32,
    /// Whether kernel replay has had to run it only once.
    pub ran_once: AtomicBool,
}

impl Kernel {
    /// How long others wait for it. Kernels that wait for each other do so on every launch, so after two time-outs
    /// that is a hundredth of the hold time-out.
    pub fn patience_ns(&self, link: &Link) -> u64 {
        link.plan.hold_timeout_ns / if self.timeouts.load(Ordering::Relaxed) >= 2 { 100 } else { 1 }
    }
}

#[derive(Default)]
pub struct Kernels {
    state: Mutex<State>,
    /// Raised whenever an address may have changed its meaning.
    unloads: AtomicU64,
}

#[derive(Default)]
struct State {
    hashes: HashMap<Executable, u64>,
    loaded: HashMap<u64, Loaded>,
    known: HashMap<KernelFacts, &'static Kernel>,
    launches: HashMap<String, &'static AtomicU64>,
}

struct Loaded {
    executable: Executable,
    symbol: String,
    descriptor: Option<[u32; 16]>,
    launched: Option<&'static Kernel>,
}

/// A queue's recent look-ups, which spare most dispatches the lock.
pub struct KernelCache {
    unloads: u64,
    entries: [Option<(u64, &'static Kernel)>; 64],
}

impl Default for KernelCache {
    fn default() -> Self {
        Self { unloads: 0, entries: [None; 64] }
    }
}

impl Kernels {
    /// Notes a code object that is being loaded into `executable`.
    pub fn code_loaded(&self, executable: Executable, image: &[u8]) {
        let hash = xxhash_rust::xxh3::xxh3_64(image);
        let mut state = lock(&self.state);
        let combined = state.hashes.entry(executable).or_default();
        *combined = combined.rotate_left(1) ^ hash;
    }

    pub fn frozen(&self, hsa: &Hsa, loader: &Loader, executable: Executable) {
        let kernels = hsa.symbols(executable).into_iter().filter_map(|symbol| hsa.kernel(symbol));
        let loaded: Vec<_> = kernels
            .map(|mut kernel| {
                // SAFETY: the address is a kernel's, in the executable that has just been frozen.
                let descriptor = unsafe { loader.descriptor(kernel.object) };
                kernel.name.truncate(kernel.name.floor_char_boundary(MAX_SYMBOL_LEN));
                (kernel.object, Loaded { executable, symbol: kernel.name, descriptor, launched: None })
            })
            .collect();
        lock(&self.state).loaded.extend(loaded);
        self.unloads.fetch_add(1, Ordering::Release);
    }

    /// Forgets the addresses of one executable, or of all.
    pub fn unloaded(&self, executable: Option<Executable>) {
        let mut state = lock(&self.state);
        let stays = |other: Executable| executable.is_some_and(|gone| gone != other);
        state.hashes.retain(|&other, _| stays(other));
        state.loaded.retain(|_, kernel| stays(kernel.executable));
        self.unloads.fetch_add(1, Ordering::Release);
    }

    /// The kernel at `object`, which is described to the recorder on its first launch.
    #[inline]
    pub fn find(&self, link: &Link, cache: &mut KernelCache, object: u64, arch: &str) -> &'static Kernel {
        let unloads = self.unloads.load(Ordering::Acquire);
        if cache.unloads != unloads {
            *cache = KernelCache { unloads, ..KernelCache::default() };
        }
        let entry = &mut cache.entries[(object / 64 % 64) as usize];
        match *entry {
            Some((address, kernel)) if address == object => kernel,
            _ => entry.insert((object, self.look_up(link, object, arch))).1,
        }
    }

    fn look_up(&self, link: &Link, object: u64, arch: &str) -> &'static Kernel {
        let State { hashes, loaded, known, launches } = &mut *lock(&self.state);
        let unnamed = || Loaded {
            executable: Executable::default(),
            symbol: format!("(unnamed kernel at {object:#x})"),
            descriptor: None,
            launched: None,
        };
        let code = loaded.entry(object).or_insert_with(unnamed);
        code.launched.get_or_insert_with(|| {
            let resources = code.descriptor.map(|descriptor| Resources::from_descriptor(&descriptor, arch));
            let facts = KernelFacts {
                symbol: code.symbol.clone(),
                code_object_hash: hashes.get(&code.executable).copied(),
                vgprs: resources.map(|used| used.vgprs),
                accum_vgprs: resources.and_then(|used| used.accum_vgprs),
                sgprs: resources.map(|used| used.sgprs),
                wave_size: resources.map(|used| used.wave_size),
            };
            let id = known.len() as u32 + 1;
            known.entry(facts).or_insert_with_key(|facts| {
                link.message(&Message::Kernel { id, facts: facts.clone() });
                Box::leak(Box::new(Kernel {
                    id,
                    symbol: facts.symbol.clone(),
                    argument_bytes: code.descriptor.map(|descriptor| descriptor[2]),
                    ran_once: AtomicBool::new(false),
                    is_collective: selection::is_collective(&facts.symbol),
                    name: link.selection.judge_name(&facts.symbol),
                    launches: launches.entry(facts.symbol.clone()).or_insert_with(|| Box::leak(Box::default())),
                    timeouts: AtomicU32::new(0),
                }))
            })
        })
    }
}
