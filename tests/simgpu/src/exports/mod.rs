//! The functions that this library replaces. Each is called from C with the arguments that its header promises.

mod libdrm;
mod paths;

use crate::driver::{self, Errno};
use libc::{c_int, c_ulong, c_void};

const KFD_IOCTL_TYPE: c_ulong = b'K' as c_ulong;
const DRM_IOCTL_TYPE: c_ulong = b'd' as c_ulong;

/// Declared with three fixed arguments, which x86-64 passes as it does variadic ones.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    match driver::running() {
        Some(driver) if request >> 8 & 0xff == KFD_IOCTL_TYPE && driver.owns(fd) => {
            // SAFETY: the caller passes the structure that belongs to the request.
            c_result(unsafe { driver.ioctl(request as u32, argument) }.map(|()| 0))
        }
        Some(driver) if request >> 8 & 0xff == DRM_IOCTL_TYPE && driver.owns(fd) => {
            // SAFETY: as above.
            c_result(unsafe { driver.render_ioctl(fd, request as u32, argument) }.map(|()| 0))
        }
        // SAFETY: the caller's own call, passed on unchanged.
        _ => unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int },
    }
}

fn c_result(result: Result<c_int, Errno>) -> c_int {
    result.unwrap_or_else(|Errno(code)| {
        // SAFETY: errno is this thread's own.
        unsafe { *libc::__errno_location() = code };
        -1
    })
}
