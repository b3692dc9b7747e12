//! Loaded code, and the way from the address in a dispatch packet to a kernel. Code is unloaded and its addresses are
//! reused, so a dispatch is bound to its kernel when it is submitted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use foldhash::HashMap;
use hsa_sys::abi::{Executable, LoadedCodeObject};
use hsa_sys::{Hsa, Loader, Resources};
use rcap_protocol::boot_ns;
use rcap_protocol::record::{CodeObjectInfo, KernelInfo, Message};

use crate::channel::Channel;
use crate::os::lock::{Mutex, Rank};
use crate::selection::{NameMatches, Selection};

/// Longer symbols are cut, so that a record always fits the ring.
const MAX_SYMBOL_LEN: usize = 512 << 10;

/// A kernel that has been launched. It is kept for good, and found again if its code is reloaded.
pub struct Kernel {
    pub id: u32,
    pub symbol: String,
    pub argument_bytes: Option<u32>,
    pub name: NameMatches,
    /// Shared by all kernels of this name.
    pub launches: &'static AtomicU64,
    /// Whether kernel replay has had to run it only once.
    pub ran_once: AtomicBool,
    /// How long its last counted launch took, or the largest value before there is one.
    pub last_duration_ns: AtomicU64,
    timeouts: AtomicU32,
}

impl Kernel {
    /// It has kept another dispatch waiting past the time-out.
    pub fn note_timeout(&self) {
        self.timeouts.fetch_add(1, Ordering::Relaxed);
    }

    /// How long others wait for it. Kernels that wait for each other do so on every launch, so after two time-outs
    /// that is a hundredth of the hold time-out.
    pub fn timeout_ns(&self, hold_timeout_ns: u64) -> u64 {
        hold_timeout_ns / if self.timeouts.load(Ordering::Relaxed) >= 2 { 100 } else { 1 }
    }
}

/// A loaded code object.
#[derive(Clone)]
pub struct CodeObject {
    pub addresses: Range<u64>,
    /// Kept only for snapshots.
    pub image: Option<Arc<[u8]>>,
    hash: u64,
}

pub struct CodeObjects {
    channel: &'static Channel,
    selection: &'static Selection,
    state: Mutex<State>,
    /// Raised whenever an address may have changed its meaning.
    changes: AtomicU64,
}

#[derive(Default)]
struct State {
    executables: HashMap<Executable, Vec<CodeObject>>,
    /// By the address of their descriptors.
    symbols: HashMap<u64, LoadedSymbol>,
    launched: HashMap<KernelInfo, &'static Kernel>,
    launches: HashMap<String, &'static AtomicU64>,
}

struct LoadedSymbol {
    executable: Executable,
    name: String,
    descriptor: Option<[u32; 16]>,
    kernel: Option<&'static Kernel>,
}

/// A queue's recent look-ups, which spare most dispatches the lock.
pub struct KernelCache {
    changes: u64,
    entries: [Option<(u64, &'static Kernel)>; 64],
}

impl Default for KernelCache {
    fn default() -> Self {
        Self { changes: 0, entries: [None; 64] }
    }
}

impl CodeObjects {
    pub fn new(channel: &'static Channel, selection: &'static Selection) -> Self {
        Self { channel, selection, state: Mutex::new(Rank::CodeObjects, State::default()), changes: AtomicU64::new(0) }
    }

    /// Notes a code object that is being loaded into `executable`, and returns it.
    ///
    /// # Safety
    /// The executable must exist, and so must the reader that the code came through.
    pub unsafe fn loaded(
        &self,
        loader: &Loader,
        executable: Executable,
        code: LoadedCodeObject,
        node: u32,
        keep_image: bool,
    ) -> Option<CodeObject> {
        // SAFETY: as the caller promises.
        let (image, addresses, load_delta, uri) =
            unsafe { (loader.image(code)?, loader.extent(code)?, loader.load_delta(code)?, loader.uri(code)) };
        let hash = xxhash_rust::xxh3::xxh3_64(image);
        let info = CodeObjectInfo { hash, node, uri, addresses: addresses.clone(), load_delta, load_ns: boot_ns() };
        self.channel.message(&Message::CodeLoaded(info));
        let code = CodeObject { addresses, image: keep_image.then(|| image.into()), hash };
        self.state.lock().executables.entry(executable).or_default().push(code.clone());
        Some(code)
    }

    /// # Safety
    /// The executable must exist.
    pub unsafe fn frozen(&self, hsa: &Hsa, loader: &Loader, executable: Executable) {
        let mut symbols = Vec::new();
        // SAFETY: as the caller promises.
        for mut kernel in unsafe { hsa.kernels(executable) } {
            // SAFETY: the address is that of a kernel of the executable.
            let descriptor = unsafe { loader.descriptor(kernel.object) };
            kernel.name.truncate(kernel.name.floor_char_boundary(MAX_SYMBOL_LEN));
            symbols.push((kernel.object, LoadedSymbol { executable, name: kernel.name, descriptor, kernel: None }));
        }
        self.state.lock().symbols.extend(symbols);
        self.changes.fetch_add(1, Ordering::Release);
    }

    /// Forgets one executable, and returns its code objects.
    pub fn unloaded(&self, executable: Executable) -> Vec<CodeObject> {
        let mut state = self.state.lock();
        state.symbols.retain(|_, symbol| symbol.executable != executable);
        self.changes.fetch_add(1, Ordering::Release);
        let gone = state.executables.remove(&executable).unwrap_or_default();
        gone.iter().for_each(|code| self.report_unload(code));
        gone
    }

    /// Forgets all code, as the runtime shuts down.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.executables.drain().flat_map(|(_, all)| all).for_each(|code| self.report_unload(&code));
        state.symbols.clear();
        self.changes.fetch_add(1, Ordering::Release);
    }

    fn report_unload(&self, code: &CodeObject) {
        self.channel.message(&Message::CodeUnloaded { start: code.addresses.start, time_ns: boot_ns() });
    }

    pub fn at(&self, address: u64) -> Option<CodeObject> {
        self.state.lock().executables.values().flatten().find(|code| code.addresses.contains(&address)).cloned()
    }

    /// [`kernel`](Self::kernel), through a cache.
    #[inline]
    pub fn cached_kernel(&self, cache: &mut KernelCache, object: u64, arch: &str) -> &'static Kernel {
        let changes = self.changes.load(Ordering::Acquire);
        if cache.changes != changes {
            *cache = KernelCache { changes, ..KernelCache::default() };
        }
        let entry = &mut cache.entries[(object / 64 % 64) as usize];
        match *entry {
            Some((address, kernel)) if address == object => kernel,
            _ => entry.insert((object, self.kernel(object, arch))).1,
        }
    }

    /// The kernel at `object`, which is described to the recorder on its first launch.
    pub fn kernel(&self, object: u64, arch: &str) -> &'static Kernel {
        let State { executables, symbols, launched, launches } = &mut *self.state.lock();
        let symbol = symbols.entry(object).or_insert_with(|| LoadedSymbol {
            executable: Executable::default(),
            name: format!("(unnamed kernel at {object:#x})"),
            descriptor: None,
            kernel: None,
        });
        symbol.kernel.get_or_insert_with(|| {
            let resources = symbol.descriptor.map(|descriptor| Resources::from_descriptor(&descriptor, arch));
            let mut candidates = executables.get(&symbol.executable).into_iter().flatten();
            let info = KernelInfo {
                symbol: symbol.name.clone(),
                code_object_hash: candidates.find(|code| code.addresses.contains(&object)).map(|code| code.hash),
                vgprs: resources.map(|used| used.vgprs),
                accum_vgprs: resources.and_then(|used| used.accum_vgprs),
                sgprs: resources.map(|used| used.sgprs),
                wave_size: resources.map(|used| used.wave_size),
            };
            let id = launched.len() as u32 + 1;
            launched.entry(info).or_insert_with_key(|info| {
                self.channel.message(&Message::Kernel { id, info: info.clone() });
                Box::leak(Box::new(Kernel {
                    id,
                    symbol: info.symbol.clone(),
                    argument_bytes: symbol.descriptor.map(|descriptor| descriptor[2]),
                    name: self.selection.match_name(&info.symbol),
                    launches: launches.entry(info.symbol.clone()).or_insert_with(|| Box::leak(Box::default())),
                    ran_once: AtomicBool::new(false),
                    last_duration_ns: AtomicU64::new(u64::MAX),
                    timeouts: AtomicU32::new(0),
                }))
            })
        })
    }
}
