//! Tells a code object from an earlier one at its address, where Python gives it no version: before 3.12.
//!
//! The type's destructor is wrapped, and counts how often each address has been given up. Addresses that share a count
//! only have their stacks sent again.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::layout::DESTRUCTOR;
use super::object::Object;

/// Their pages take memory only once they are written.
const COUNTS: usize = 1 << 19;

/// A code object is longer than this, so neighbours have counts of their own.
const STEP_BYTES: usize = 128;

type Destructor = unsafe extern "C-unwind" fn(usize);

pub struct Reuse {
    counts: Box<[AtomicU32; COUNTS]>,
    /// Python's own destructor, or another tool's.
    next: AtomicUsize,
}

/// A destructor is handed nothing of ours, and stays in place in a forked child.
static REUSE: OnceLock<Reuse> = OnceLock::new();

impl Reuse {
    /// Begins to count, unless that has been done. No code object may be identified before.
    ///
    /// # Safety
    /// This must be `PyCode_Type`, of an interpreter that stays loaded.
    pub unsafe fn watch(code_type: Object) -> &'static Self {
        static IS_WRAPPED: OnceLock<()> = OnceLock::new();
        // SAFETY: zero is a valid atomic integer.
        let reuse = REUSE.get_or_init(|| Self { counts: unsafe { Box::new_zeroed().assume_init() }, next: 0.into() });
        IS_WRAPPED.get_or_init(|| {
            // SAFETY: as the caller promises. Python writes to its types itself, and reads this field with one load.
            let slot = unsafe { AtomicUsize::from_ptr((code_type.address() + DESTRUCTOR) as *mut usize) };
            let _ = slot.fetch_update(AcqRel, Acquire, |next| {
                reuse.next.store(next, Relaxed);
                Some(destroy as Destructor as usize)
            });
        });
        reuse
    }

    /// It differs between any two code objects that have had this address.
    #[inline(always)]
    pub fn version(&self, code: Object) -> u32 {
        self.count(code.address()).load(Relaxed)
    }

    #[inline(always)]
    fn count(&self, address: usize) -> &AtomicU32 {
        &self.counts[address / STEP_BYTES % COUNTS]
    }
}

/// The GIL orders this before any use of the next object at that address.
unsafe extern "C-unwind" fn destroy(code: usize) {
    let reuse = REUSE.wait();
    reuse.count(code).fetch_add(1, Relaxed);
    // SAFETY: it is what the slot held, and this is Python's own call.
    unsafe { std::mem::transmute::<usize, Destructor>(reuse.next.load(Relaxed))(code) }
}
