//! Loaded code, and the way from the address in a dispatch packet to a kernel. Code is unloaded and its addresses are
//! reused, so a dispatch is bound to its kernel when it is submitted.

use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use foldhash::HashMap;
use hsa_sys::abi::{Executable, LoadedCodeObject};
use hsa_sys::{Hsa, Loader, Resources, comgr};
use rcap_protocol::record::{CodeObjectInfo, CodePart, CodePiece, KernelInfo, Message};
use rcap_protocol::{Plan, boot_ns};

use crate::channel::Channel;
use crate::os::loaded;
use crate::os::lock::{Mutex, Rank};
use crate::selection::{NameMatches, Selection};

/// Longer symbols are cut, so that a record always fits the ring.
const MAX_SYMBOL_LEN: usize = 512 << 10;

/// A piece of this length fits the smallest ring.
const PIECE_LEN: usize = 64 << 10;

/// A prime, since code objects begin on pages and their first kernels would otherwise all share a few entries.
const CACHED_KERNELS: usize = 509;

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
    /// Where its notes were loaded to.
    notes: Option<Range<u64>>,
    /// The loader's copy of those, once it is frozen. The program may have wiped its own image by the first launch.
    host_notes: Option<Range<usize>>,
}

/// What the recorder has been sent of a code object, which it keeps until the last load is gone.
#[derive(Default)]
struct Sent {
    loads: usize,
    has_file: bool,
    has_notes: bool,
}

pub struct CodeObjects {
    channel: &'static Channel,
    selection: &'static Selection,
    state: Mutex<State>,
    /// Raised whenever an address may have changed its meaning.
    changes: AtomicU64,
    has_named_comgr: AtomicBool,
}

#[derive(Default)]
struct State {
    executables: HashMap<Executable, Vec<CodeObject>>,
    /// By their hashes.
    sent: HashMap<u64, Sent>,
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
    entries: Box<[Option<(u64, &'static Kernel)>; CACHED_KERNELS]>,
}

impl Default for KernelCache {
    fn default() -> Self {
        Self { changes: 0, entries: Box::new([None; _]) }
    }
}

impl CodeObjects {
    pub fn new(channel: &'static Channel, selection: &'static Selection) -> Self {
        let state = Mutex::new(Rank::CodeObjects, State::default());
        Self { channel, selection, state, changes: AtomicU64::new(0), has_named_comgr: AtomicBool::new(false) }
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
        plan: &Plan,
    ) -> Option<CodeObject> {
        // SAFETY: as the caller promises.
        let (image, addresses, load_delta, uri) =
            unsafe { (loader.image(code)?, loader.extent(code)?, loader.load_delta(code)?, loader.uri(code)) };
        let hash = xxhash_rust::xxh3::xxh3_64(image);
        let info = CodeObjectInfo { hash, node, uri, addresses: addresses.clone(), load_delta, load_ns: boot_ns() };
        let loaded_at = |address: u64| address.wrapping_add_signed(load_delta);
        let notes = Loader::note_segment(image).map(|notes| loaded_at(notes.start)..loaded_at(notes.end));
        let code = CodeObject { addresses, image: plan.snapshots.then(|| image.into()), hash, notes, host_notes: None };
        if plan.code || plan.snapshots {
            self.name_comgr();
        }
        // Under the lock, the recorder counts loads as we do, and gets one part at a time.
        let State { executables, sent, .. } = &mut *self.state.lock();
        self.channel.message(&Message::CodeLoaded(info));
        executables.entry(executable).or_default().push(code.clone());
        let sent = sent.entry(hash).or_default();
        sent.loads += 1;
        sent.has_file = sent.has_file || plan.code && self.send(hash, CodePart::File, image);
        Some(code)
    }

    /// Tells the recorder which disassembler the program has, once it has one.
    fn name_comgr(&self) {
        let mut found = None;
        if !self.has_named_comgr.load(Ordering::Relaxed) {
            loaded::visit_while(&mut |library| {
                found = library.is_named(comgr::NAME).then(|| library.path());
                found.is_none()
            });
        }
        if let Some(Ok(path)) = found.map(|path| std::path::absolute(OsStr::from_bytes(path.to_bytes()))) {
            self.channel.message(&Message::Libraries([("comgr".into(), path.display().to_string())].into()));
            self.has_named_comgr.store(true, Ordering::Relaxed);
        }
    }

    /// Returns whether all of it was sent. A whole file is too much to keep for a recorder that has stalled.
    fn send(&self, hash: u64, part: CodePart, bytes: &[u8]) -> bool {
        for (offset, piece) in (0..).step_by(PIECE_LEN).zip(bytes.chunks(PIECE_LEN)) {
            if part == CodePart::File && self.channel.has_gap() {
                return false;
            }
            self.channel
                .send(&CodePiece { hash, len: bytes.len() as u64, offset, part: part as u32, unused: 0 }, piece);
        }
        true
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
        // The loader has locks of its own, so it is not asked under ours.
        let all = self.state.lock().executables.get(&executable).cloned().unwrap_or_default();
        let host_notes: Vec<_> = all.into_iter().map(|code| loader.host_copy(code.notes?)).collect();
        let mut state = self.state.lock();
        for (code, host_notes) in state.executables.get_mut(&executable).into_iter().flatten().zip(host_notes) {
            code.host_notes = host_notes;
        }
        state.symbols.extend(symbols);
        self.changes.fetch_add(1, Ordering::Release);
    }

    /// Forgets one executable, and returns its code objects.
    pub fn unloaded(&self, executable: Executable) -> Vec<CodeObject> {
        let mut state = self.state.lock();
        state.symbols.retain(|_, symbol| symbol.executable != executable);
        self.changes.fetch_add(1, Ordering::Release);
        let gone = state.executables.remove(&executable).unwrap_or_default();
        for code in &gone {
            self.report_unload(code);
            if let Entry::Occupied(mut sent) = state.sent.entry(code.hash) {
                sent.get_mut().loads -= 1;
                if sent.get().loads == 0 {
                    sent.remove();
                }
            }
        }
        gone
    }

    /// Forgets all code, as the runtime shuts down.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.executables.drain().flat_map(|(_, all)| all).for_each(|code| self.report_unload(&code));
        state.sent.clear();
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
            cache.changes = changes;
            cache.entries.fill(None);
        }
        let entry = &mut cache.entries[(object / 64) as usize % CACHED_KERNELS];
        match *entry {
            Some((address, kernel)) if address == object => kernel,
            _ => entry.insert((object, self.kernel(object, arch))).1,
        }
    }

    /// The kernel at `object`, which is described to the recorder on its first launch.
    pub fn kernel(&self, object: u64, arch: &str) -> &'static Kernel {
        let State { executables, sent, symbols, launched, launches } = &mut *self.state.lock();
        let symbol = symbols.entry(object).or_insert_with(|| LoadedSymbol {
            executable: Executable::default(),
            name: format!("(unnamed kernel at {object:#x})"),
            descriptor: None,
            kernel: None,
        });
        symbol.kernel.get_or_insert_with(|| {
            let resources = symbol.descriptor.map(|descriptor| Resources::from_descriptor(&descriptor, arch));
            let mut candidates = executables.get(&symbol.executable).into_iter().flatten();
            let code = candidates.find(|code| code.addresses.contains(&object));
            let info = KernelInfo {
                symbol: symbol.name.clone(),
                code_object_hash: code.map(|code| code.hash),
                vgprs: resources.map(|used| used.vgprs),
                accum_vgprs: resources.and_then(|used| used.accum_vgprs),
                sgprs: resources.map(|used| used.sgprs),
                wave_size: resources.map(|used| used.wave_size),
            };
            let id = launched.len() as u32 + 1;
            launched.entry(info).or_insert_with_key(|info| {
                if let Some(CodeObject { hash, host_notes: Some(notes), .. }) = code
                    && let Some(sent @ Sent { has_notes: false, .. }) = sent.get_mut(hash)
                {
                    // SAFETY: the copy lasts as long as its executable, which we forget, under this lock, before it goes.
                    let notes = unsafe { std::slice::from_raw_parts(notes.start as *const u8, notes.len()) };
                    sent.has_notes = self.send(*hash, CodePart::Notes, notes);
                }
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
