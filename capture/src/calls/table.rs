//! Finding a library's dispatch table, and proving that it is the one in use and laid out as we expect.
//!
//! Each exported function of HIP and RCCL is a stub that jumps through one writable table: its size in bytes, and then
//! pointers. rocprofiler-register hands the same table out, but to one client only, and many builds lack it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;
use rcap_protocol::calls::Api;

use crate::os::loaded;

const PAGE: u64 = 4096;

/// The length of each function that a library exports, by its address.
type Functions = HashMap<u64, usize>;

/// How a library and its table are recognised.
pub struct Signature {
    pub name: &'static str,
    pub file_prefix: &'static str,
    /// The first release whose table we know, and its number of slots.
    first_release: &'static str,
    least_slots: usize,
    /// A function that names an error code. It fills the table, and starts nothing.
    probe: &'static str,
    probe_slot: usize,
}

impl Signature {
    pub fn of(api: Api) -> Self {
        match api {
            Api::Hip => Self {
                name: "HIP",
                file_prefix: "libamdhip64",
                first_release: "6.2",
                least_slots: 445,
                probe: "hipGetErrorName",
                probe_slot: 107,
            },
            Api::Rccl => Self {
                name: "RCCL",
                file_prefix: "librccl",
                first_release: "6.3",
                least_slots: 37,
                probe: "ncclGetErrorString",
                probe_slot: 24,
            },
        }
    }
}

type NameError = unsafe extern "C" fn(u32) -> *const c_char;

/// What each API's probe stands in front of, and whether one has run.
static PROBED: [AtomicUsize; Api::ALL.len()] = [const { AtomicUsize::new(0) }; Api::ALL.len()];
static HAS_PROBE_RUN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" fn probe<const API: usize>(code: u32) -> *const c_char {
    HAS_PROBE_RUN.store(true, Relaxed);
    // SAFETY: it is what the slot held.
    unsafe { std::mem::transmute::<usize, NameError>(PROBED[API].load(Acquire))(code) }
}

pub struct Table {
    /// It is never closed, so the library cannot be unloaded under our hooks.
    handle: *mut c_void,
    functions: Functions,
    pub slots: &'static [AtomicUsize],
    /// Whether the compiler has left each slot's offset in its stub.
    has_legible_stubs: bool,
}

impl Table {
    /// Gives nothing for a library that only has a similar name, such as a plug-in. An error completes "because …". One
    /// thread at a time may search.
    ///
    /// # Safety
    /// `data` must be the writable memory of the library at `path`, which is loaded at `base`.
    pub unsafe fn find(api: Api, path: &CStr, base: u64, data: &[Range<u64>]) -> Result<Option<Self>, String> {
        let signature = Signature::of(api);
        // SAFETY: this loads nothing.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOLOAD | libc::RTLD_LAZY) };
        if handle.is_null() {
            // SAFETY: this only takes our failure back, which the program might read as its own.
            unsafe { libc::dlerror() };
            return Err("it lies in another of the loader's namespaces".into());
        }
        let (mut code, mut functions) = (Vec::new(), Functions::default());
        loaded::visit(|library| {
            code.extend(library.code());
            if library.base() == base {
                functions.extend(library.functions().map(|code| (code.start, (code.end - code.start) as usize)));
            }
        });
        let Some(export) = exported(handle, &functions, signature.probe) else {
            // SAFETY: the handle is the one that was just opened.
            unsafe { libc::dlclose(handle) };
            return Ok(None);
        };
        // SAFETY: the function takes a code, and any will do.
        let call_export = || _ = unsafe { std::mem::transmute::<*const u8, NameError>(export.as_ptr())(0) };
        call_export();

        // Reading all of HIP's data would take 50 ms and add 20 MB to the program. The table was filled in at run time.
        let stretches = data.iter().flat_map(written_pages).chain(data.iter().cloned());
        let slots = stretches
            .flat_map(|stretch| (stretch.start.next_multiple_of(8)..stretch.end & !7).step_by(8))
            // SAFETY: as the caller promises.
            .filter_map(|address| unsafe { candidate(address, &signature, data, &code) })
            // Newer versions keep spare copies.
            .find(|slots| is_in_use(api, &slots[signature.probe_slot], call_export));
        let slots = slots.ok_or_else(|| {
            format!("it has no dispatch table that rcap can prove; ROCm {} and later have one", signature.first_release)
        })?;
        Ok(Some(Self { handle, functions, slots, has_legible_stubs: reads_slot(export, signature.probe_slot) }))
    }

    /// Whether the exported function of this name goes through `slot`, if that can be told.
    pub fn agrees(&self, name: &str, slot: usize) -> Option<bool> {
        let export = exported(self.handle, &self.functions, name).filter(|_| self.has_legible_stubs)?;
        Some(reads_slot(export, slot))
    }

    pub fn export(&self, name: &str) -> Option<usize> {
        exported(self.handle, &self.functions, name).map(|export| export.as_ptr() as usize)
    }
}

/// The code of an exported function, unless it is that of another library, which this one depends on.
fn exported(handle: *mut c_void, functions: &Functions, name: &str) -> Option<&'static [u8]> {
    let name = CString::new(name).ok()?;
    // SAFETY: the handle is open, and the library's functions are mapped.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        Some(std::slice::from_raw_parts(address.cast(), *functions.get(&(address as u64))?))
    }
}

/// The pages of `stretch` that this process has written to; none if the system does not say.
fn written_pages(stretch: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    const OF_A_FILE: u64 = 1 << 61;
    let first = stretch.start / PAGE;
    let mut entries = vec![0u64; (stretch.end.div_ceil(PAGE) - first) as usize];
    let _ = File::open("/proc/self/pagemap")
        .and_then(|map| map.read_exact_at(bytemuck::cast_slice_mut(&mut entries), first * 8));
    let pages = (first..).zip(entries).filter(|(_, entry)| entry & PRESENT_OR_SWAPPED != 0 && entry & OF_A_FILE == 0);
    pages.map(|(page, _)| (page * PAGE).max(stretch.start)..((page + 1) * PAGE).min(stretch.end))
}

/// The slots at `address`, if that holds a size and then as many pointers to code. Another tool may have wrapped some, so
/// any library's code will do.
///
/// # Safety
/// `address` must be aligned and lie in `data`, which must be mapped for good.
#[inline]
unsafe fn candidate(
    address: u64,
    signature: &Signature,
    data: &[Range<u64>],
    code: &[Range<u64>],
) -> Option<&'static [AtomicUsize]> {
    // SAFETY: as the caller promises.
    let bytes = unsafe { (address as *const u64).read_volatile() };
    let count = (bytes as usize / 8).wrapping_sub(1);
    if !bytes.is_multiple_of(8)
        || !(signature.least_slots..=4 * signature.least_slots).contains(&count)
        || !data.iter().any(|stretch| stretch.start <= address && address + bytes <= stretch.end)
    {
        return None;
    }
    // SAFETY: they lie in `data`.
    let slots = unsafe { std::slice::from_raw_parts((address + 8) as *const AtomicUsize, count) };
    let pointers = || slots.iter().map(|slot| slot.load(Relaxed) as u64).filter(|&pointer| pointer != 0);
    let is_full = pointers().count() >= count * 9 / 10 && slots[signature.probe_slot].load(Relaxed) != 0;
    (is_full && pointers().all(|pointer| code.iter().any(|stretch| stretch.contains(&pointer)))).then_some(slots)
}

/// Whether `call_export` goes through `slot`.
fn is_in_use(api: Api, slot: &AtomicUsize, call_export: impl Fn()) -> bool {
    let ours: NameError = match api {
        Api::Hip => probe::<{ Api::Hip as usize }>,
        Api::Rccl => probe::<{ Api::Rccl as usize }>,
    };
    let theirs = slot.load(Acquire);
    PROBED[api as usize].store(theirs, Release);
    HAS_PROBE_RUN.store(false, Relaxed);
    if slot.compare_exchange(theirs, ours as usize, AcqRel, Relaxed).is_ok() {
        call_export();
        let _ = slot.compare_exchange(ours as usize, theirs, AcqRel, Relaxed);
    }
    HAS_PROBE_RUN.load(Relaxed)
}

/// Whether x86-64 `code` has a load, a call or a jump through a register plus the offset of `slot`.
fn reads_slot(code: &[u8], slot: usize) -> bool {
    const MOV: u8 = 0x8b;
    const CALL_OR_JMP: u8 = 0xff;
    let offset = (slot as u32 + 1) * 8;
    let (mode, displacement) =
        if offset < 128 { (1, &offset.to_le_bytes()[..1]) } else { (2, &offset.to_le_bytes()[..]) };
    (1..code.len()).any(|at| match code[at - 1..] {
        // The stack pointer and r12 take one more byte, and a prefix tells them apart.
        [prefix, MOV | CALL_OR_JMP, operand, ref rest @ ..] if operand >> 6 == mode && operand & 7 == 4 => {
            prefix & 0xf1 == 0x41 && rest.get(1..).is_some_and(|rest| rest.starts_with(displacement))
        }
        [_, MOV | CALL_OR_JMP, operand, ref rest @ ..] => operand >> 6 == mode && rest.starts_with(displacement),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::reads_slot;

    #[test]
    fn a_stub_names_its_own_slot_and_no_other() {
        let cases: [(&[u8], Option<usize>); 5] = [
            // mov 0x6c0(%rax), %rax
            (&[0x48, 0x8b, 0x80, 0xc0, 0x06, 0, 0], Some(215)),
            // nop; jmp *0x8(%rax)
            (&[0x90, 0xff, 0x60, 0x08], Some(0)),
            // call *0x80(%r12)
            (&[0x41, 0xff, 0x94, 0x24, 0x80, 0, 0, 0], Some(15)),
            // mov 0x8(%rsp), %rdi
            (&[0x48, 0x8b, 0x7c, 0x24, 0x08], None),
            // mov 0x6c0(%rip), %rax
            (&[0x48, 0x8b, 0x05, 0xc0, 0x06, 0, 0], None),
        ];
        for (code, slot) in cases {
            assert_eq!((0..600).filter(|&slot| reads_slot(code, slot)).collect::<Vec<_>>(), Vec::from_iter(slot));
        }
    }
}
