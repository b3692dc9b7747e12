//! Opens the device files, and redirects the driver's part of `/sys` into the machine's folder.
//!
//! Rust's own file functions come back through here, so other paths take no lock and allocate nothing.

use super::c_result;
use crate::driver;
use libc::{c_char, c_int, c_uint, c_void};
use rcap_simspec::MACHINE_VARIABLE;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const REDIRECTED: [&str; 6] =
    ["/sys/devices/virtual/kfd", "/sys/class/kfd", "/sys/class/drm", "/sys/module/amdgpu", "/dev/kfd", "/dev/dri"];

/// # Safety
/// `path` is null or a C string.
unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's duty.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

/// Calls `call` with the path that stands in for `path`.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirected<T>(path: *const c_char, call: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: the caller's duty.
    let asked = unsafe { bytes(path) };
    let ours = REDIRECTED.iter().any(|prefix| asked.starts_with(prefix.as_bytes()));
    let folder = if ours { std::env::var_os(MACHINE_VARIABLE) } else { None };
    match folder.and_then(|folder| CString::new([&folder.into_vec(), asked].concat()).ok()) {
        Some(other) => call(other.as_ptr()),
        None => call(path),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: `open` takes a C string.
    let asked = unsafe { bytes(path) };
    let render_minor = asked.strip_prefix(b"/dev/dri/renderD").and_then(|n| str::from_utf8(n).ok()?.parse().ok());
    if (asked == b"/dev/kfd" || render_minor.is_some())
        && let Some(driver) = driver::start()
    {
        return c_result(render_minor.map_or_else(|| driver.open_kfd(), |minor| driver.open_render(minor)));
    }
    // SAFETY: the caller's own call, with at most another path.
    unsafe { redirected(path, |path| libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the two are one function on 64-bit Linux.
    unsafe { open(path, flags, mode) }
}

/// Replaces a libc function by one that redirects `path` and then calls the original.
macro_rules! redirect {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty, $path:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: libc's function of this name has this signature, and gets the caller's arguments.
            unsafe {
                if ORIGINAL.load(Relaxed).is_null() {
                    let name = concat!(stringify!($name), "\0");
                    ORIGINAL.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
                }
                let original =
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind),*) -> $result>(ORIGINAL.load(Relaxed));
                redirected($path, |$path| original($($argument),*))
            }
        }
    )*};
}

redirect! {
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void, path;
    fn fopen64(path: *const c_char, mode: *const c_char) -> *mut c_void, path;
    fn opendir(path: *const c_char) -> *mut c_void, path;
    fn access(path: *const c_char, mode: c_int) -> c_int, path;
    fn stat(path: *const c_char, out: *mut c_void) -> c_int, path;
    fn stat64(path: *const c_char, out: *mut c_void) -> c_int, path;
    fn lstat(path: *const c_char, out: *mut c_void) -> c_int, path;
    fn lstat64(path: *const c_char, out: *mut c_void) -> c_int, path;
    fn readlink(path: *const c_char, out: *mut c_char, bytes: usize) -> isize, path;
    fn statx(folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int, path;
}
