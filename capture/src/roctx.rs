//! The program's ranges and marks.
//!
//! `rcap` preloads this library, so calls that were linked against either of AMD's roctx libraries come here, even
//! before the runtime is up. Calls made through `dlsym` on libroctx64 itself reach us by its tracer callback.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashSet;
use rcap_protocol::boot_ns;
use rcap_protocol::record::{Action, Annotation};

use crate::link::Link;
use crate::process::{self, lock, shield};

/// Longer texts are cut.
const MAX_TEXT_LEN: usize = 4096;

/// Our ids for ranges start above any that libroctx64 will hand out.
static NEXT_SPAN: AtomicU64 = AtomicU64::new(1 << 48);

thread_local! {
    static DEPTH: Cell<i32> = const { Cell::new(0) };
    /// The depth of the thread's outermost open range that `--range` names.
    static CHOSEN_AT: Cell<Option<i32>> = const { Cell::new(None) };
}

/// The open start-and-stop ranges that `--range` names. They hold for all threads.
#[derive(Default)]
pub struct Spans(Mutex<HashSet<u64>>);

pub fn in_chosen_range(link: &Link) -> bool {
    link.plan.ranges.is_empty() || CHOSEN_AT.get().is_some() || !lock(&link.spans.0).is_empty()
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn annotate(action: Action, id: u64, text: *const c_char) {
    // SAFETY: as the caller promises.
    let text = if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() };
    shield(|| {
        let link = Link::get()?;
        let is_chosen = link.plan.ranges.iter().any(|name| name.as_bytes() == text);
        match action {
            Action::Push if is_chosen => CHOSEN_AT.set(CHOSEN_AT.get().or(Some(DEPTH.get()))),
            Action::Pop => CHOSEN_AT.set(CHOSEN_AT.get().filter(|&depth| depth < DEPTH.get())),
            Action::Start if is_chosen => _ = lock(&link.spans.0).insert(id),
            Action::Stop => _ = lock(&link.spans.0).remove(&id),
            _ => {}
        }
        let annotation = Annotation { time_ns: boot_ns(), id, thread: process::thread_id(), action: action as u32 };
        let text = &text[..text.len().min(MAX_TEXT_LEN)];
        link.send(&annotation, text);
        crate::sampler::annotated(link, action, id, text);
        Some(())
    });
}

/// # Safety
/// `text` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxMarkA(text: *const c_char) {
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Mark, 0, text) };
}

/// Returns the new range's level, from 0.
///
/// # Safety
/// `text` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxRangePushA(text: *const c_char) -> i32 {
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Push, 0, text) };
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

/// Returns the closed range's level, or -1 if none was open.
#[unsafe(no_mangle)]
pub extern "C" fn roctxRangePop() -> i32 {
    if DEPTH.get() == 0 {
        return -1;
    }
    DEPTH.set(DEPTH.get() - 1);
    // SAFETY: there is no text.
    unsafe { annotate(Action::Pop, 0, std::ptr::null()) };
    DEPTH.get()
}

/// # Safety
/// `text` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxRangeStartA(text: *const c_char) -> u64 {
    let id = NEXT_SPAN.fetch_add(1, Relaxed);
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Start, id, text) };
    id
}

#[unsafe(no_mangle)]
pub extern "C" fn roctxRangeStop(id: u64) {
    // SAFETY: there is no text.
    unsafe { annotate(Action::Stop, id, std::ptr::null()) };
}

/// Pauses the whole process, whichever thread is named, as AMD's own profiler does.
#[unsafe(no_mangle)]
pub extern "C" fn roctxProfilerPause(_thread: u64) -> i32 {
    set_paused(true)
}

#[unsafe(no_mangle)]
pub extern "C" fn roctxProfilerResume(_thread: u64) -> i32 {
    set_paused(false)
}

fn set_paused(paused: bool) -> i32 {
    shield(|| Link::get().inspect(|link| link.paused.store(paused, Relaxed)));
    shield(crate::sampler::pause_changed);
    0
}

/// The arguments in `roctx_api_data_t`.
#[repr(C)]
struct TracerData {
    text: *const c_char,
    id: u64,
}

type Tracer = unsafe extern "C" fn(u32, u32, *mut c_void) -> i32;

unsafe extern "C" fn on_traced_call(_domain: u32, operation: u32, data: *mut c_void) -> i32 {
    // SAFETY: libroctx64 passes the arguments of the call; only those that the operation has are read.
    unsafe {
        let data = data.cast::<TracerData>();
        match operation {
            0 => roctxMarkA((*data).text),
            1 => _ = roctxRangePushA((*data).text),
            2 => _ = roctxRangePop(),
            3 => annotate(Action::Start, (*data).id, (*data).text),
            4 => roctxRangeStop((*data).id),
            _ => {}
        }
    }
    0
}

/// Registers with the libroctx64 that belongs to the HSA runtime in the file `runtime`, if there is one.
pub fn trace_library(runtime: Option<&Path>) {
    // SAFETY: the library only defines functions, and this is the type that its source gives this one.
    unsafe {
        if let Ok(library) = hsa_sys::library::open_rocm_library(runtime, &["libroctx64.so.4", "libroctx64.so"])
            && let Ok(register) = library.get::<unsafe extern "C" fn(Tracer)>("roctxRegisterTracerCallback")
        {
            register(on_traced_call);
        }
    }
}
