//! Loading and unloading code.

use std::ffi::c_char;

use hsa_sys::abi::{Agent, CodeObjectReader, Executable, LoadedCodeObject, RootTable, Status};
use hsa_sys::api::slot;

use super::{api, with_runtime};

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        table.replace(slot::hsa_executable_load_agent_code_object, load);
        table.replace(slot::hsa_executable_freeze, freeze);
        table.replace(slot::hsa_executable_destroy, destroy);
    }
}

unsafe extern "C" fn load(
    executable: Executable,
    agent: Agent,
    reader: CodeObjectReader,
    options: *const c_char,
    out: *mut LoadedCodeObject,
) -> Status {
    let mut own = LoadedCodeObject::default();
    let out = if out.is_null() { &raw mut own } else { out };
    // SAFETY: the program's own call. Its reader exists at least until that returns.
    unsafe {
        let status = (api().hsa_executable_load_agent_code_object)(executable, agent, reader, options, out);
        if status == Status::SUCCESS {
            with_runtime(|runtime| {
                let image = runtime.loader.image(*out)?;
                runtime.link.kernels.code_loaded(executable, image);
                let keep = runtime.link.plan.snapshots;
                runtime.memory.as_ref()?.code_loaded(executable, agent, runtime.loader.extent(*out)?, image, keep);
                Some(())
            });
        }
        status
    }
}

unsafe extern "C" fn freeze(executable: Executable, options: *const c_char) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { (api().hsa_executable_freeze)(executable, options) };
    if status == Status::SUCCESS {
        with_runtime(|runtime| runtime.link.kernels.frozen(&runtime.hsa, &runtime.loader, executable));
    }
    status
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    with_runtime(|runtime| {
        let _gate = runtime.between_replays();
        runtime.link.kernels.unloaded(Some(executable));
        runtime.memory.as_ref().inspect(|memory| memory.code_unloaded(executable));
    });
    // SAFETY: the program's own call.
    unsafe { (api().hsa_executable_destroy)(executable) }
}
