//! The program's ranges and marks.
//!
//! `rcap` preloads this library, so calls that were linked against either of AMD's roctx libraries come here, even
//! before the runtime is up, as do those made through [`dlsym`](super::dlsym). Without the preloading, libroctx64's
//! reach us by its tracer callback.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rcap_protocol::record::Action;

use super::globals::{active_runtime, with_recording};
use crate::os::fault;
use crate::{ranges, sampler};

/// Longer texts are cut.
const MAX_TEXT_LEN: usize = 4096;

/// Our ids for spans start above any that libroctx64 will hand out.
static NEXT_SPAN: AtomicU64 = AtomicU64::new(1 << 48);

/// Exports functions under roctx's names. We call them by their own, which no other library can take over.
macro_rules! exports {
    ($($name:ident = $function:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        $(
            /// # Safety
            /// A text must be null or a C string.
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name($($argument: $ty),*) $(-> $result)? {
                // SAFETY: as the caller promises.
                #[allow(unused_unsafe)]
                unsafe { $function($($argument),*) }
            }
        )*

        /// The address of our function for one of roctx's names.
        pub fn function_named(name: &CStr) -> Option<*mut c_void> {
            match name.to_str().ok()? {
                $(stringify!($name) => Some($function as *mut c_void),)*
                _ => None,
            }
        }
    };
}

exports! {
    roctxMarkA = mark(text: *const c_char);
    roctxRangePushA = push(text: *const c_char) -> i32;
    roctxRangePop = pop() -> i32;
    roctxRangeStartA = start(text: *const c_char) -> u64;
    roctxRangeStop = stop(id: u64);
    roctxProfilerPause = pause(thread: u64) -> i32;
    roctxProfilerResume = resume(thread: u64) -> i32;
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn annotate(action: Action, id: u64, text: *const c_char) {
    // SAFETY: as the caller promises.
    let text = if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() };
    let text = &text[..text.len().min(MAX_TEXT_LEN)];
    with_recording(|recording| {
        fault::injection_point("roctx");
        recording.ranges.annotate(action, id, text);
        if sampler::name_boundary(recording, action, id, text)
            && let Some(sampler) = active_runtime().and_then(|runtime| runtime.sampler.as_ref())
        {
            sampler.sample_at_boundary();
        }
    });
}

unsafe extern "C" fn mark(text: *const c_char) {
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Mark, 0, text) };
}

/// Returns the new range's level, from 0.
unsafe extern "C" fn push(text: *const c_char) -> i32 {
    let depth = ranges::depth();
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Push, depth.into(), text) };
    ranges::set_depth(depth.saturating_add(1));
    depth as i32
}

/// Returns the closed range's level, or -1 if none was open.
extern "C" fn pop() -> i32 {
    let Some(depth) = ranges::depth().checked_sub(1) else { return -1 };
    ranges::set_depth(depth);
    // SAFETY: there is no text.
    unsafe { annotate(Action::Pop, depth.into(), std::ptr::null()) };
    depth as i32
}

unsafe extern "C" fn start(text: *const c_char) -> u64 {
    let id = NEXT_SPAN.fetch_add(1, Relaxed);
    // SAFETY: as the caller promises.
    unsafe { annotate(Action::Start, id, text) };
    id
}

extern "C" fn stop(id: u64) {
    // SAFETY: there is no text.
    unsafe { annotate(Action::Stop, id, std::ptr::null()) };
}

/// Pauses the whole process, whichever thread is named, as AMD's own profiler does.
extern "C" fn pause(_thread: u64) -> i32 {
    set_paused(true)
}

extern "C" fn resume(_thread: u64) -> i32 {
    set_paused(false)
}

fn set_paused(paused: bool) -> i32 {
    with_recording(|recording| {
        recording.control.set_paused(paused);
        active_runtime().and_then(|runtime| runtime.sampler.as_ref()).inspect(|sampler| sampler.pause_changed());
    });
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
            0 => mark((*data).text),
            1 => _ = push((*data).text),
            2 => _ = pop(),
            3 => annotate(Action::Start, (*data).id, (*data).text),
            4 => stop((*data).id),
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
