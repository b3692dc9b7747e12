//! Reserving slots in a queue, and receiving the packets that were written there.

use std::ffi::c_void;
use std::ops::Range;

use hsa_sys::abi::{self, PacketWriter, RootTable};
use hsa_sys::api::slot;
use hsa_sys::{Packet, QueueRing};

use super::{active_runtime, api, with_runtime};
use crate::dispatch::Queue;
use crate::os::fault;

macro_rules! hook_additions {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(queue: *const abi::Queue, count: u64) -> u64 {
            // SAFETY: the program's own call.
            unsafe {
                let first = (api().$function)(queue, count);
                reserved(queue, |_| first..first.saturating_add(count));
                first
            }
        }
        $table.replace(slot::$function, hook);
    })*};
}

macro_rules! hook_swaps {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(queue: *const abi::Queue, expected: u64, end: u64) -> u64 {
            // SAFETY: the program's own call.
            unsafe {
                let found = (api().$function)(queue, expected, end);
                if found == expected {
                    reserved(queue, |_| found..end);
                }
                found
            }
        }
        $table.replace(slot::$function, hook);
    })*};
}

macro_rules! hook_stores {
    ($table:ident: $($function:ident)*) => {$({
        unsafe extern "C" fn hook(queue: *const abi::Queue, end: u64) {
            // SAFETY: the program's own call. A sole producer may have written its packets already, so we go first.
            unsafe {
                reserved(queue, |ring| ring.write_index()..end);
                (api().$function)(queue, end);
            }
        }
        $table.replace(slot::$function, hook);
    })*};
}

pub unsafe fn install(table: &RootTable) {
    // SAFETY: see the caller.
    unsafe {
        hook_additions!(table: hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_screlease);
        hook_additions!(table: hsa_queue_add_write_index_scacquire hsa_queue_add_write_index_scacq_screl);
        hook_swaps!(table: hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_screlease);
        hook_swaps!(table: hsa_queue_cas_write_index_scacquire hsa_queue_cas_write_index_scacq_screl);
        hook_stores!(table: hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease);
    }
}

/// # Safety
/// The queue must exist until this returns.
#[inline]
unsafe fn reserved(handle: *const abi::Queue, indices: impl FnOnce(&QueueRing) -> Range<u64>) {
    with_runtime(|runtime| {
        // SAFETY: as the caller promises.
        if let Some(queue) = unsafe { runtime.registry.find(handle) } {
            fault::injection_point("reserve");
            queue.origins.reserved(indices(&queue.proxy), queue.proxy.read_index(), runtime.context.ranges.origin());
        }
    });
}

/// The handler of all our intercept queues. `data` is our [`Queue`].
pub unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    data: *mut c_void,
    write: PacketWriter,
) {
    unsafe extern "C" fn reveal(marker: *const Packet, hardware: *mut abi::Queue, _index: u64) {
        // SAFETY: the marker is ours and carries the queue. From now on we are the hardware queue's only producer.
        unsafe { QueueRing::new(hardware).map(|ring| (*((*marker).words()[2] as *const Queue)).hardware.set(ring)) };
    }
    // SAFETY: `data` is the queue that we registered, and the runtime passes `count` packets and a writer for them.
    unsafe {
        let queue = &*data.cast::<Queue>();
        let Some(gpu) = active_runtime().and_then(|runtime| runtime.gpu(queue.device().agent)) else {
            return write(packets, count);
        };
        if queue.hardware.get().is_none() {
            write(&Packet::marker(reveal, data as u64), 1);
        }
        if queue.hardware.get().is_none() {
            let context = queue.context();
            with_runtime(|_| context.channel.give_up(format!("the {} hides its hardware queues", context.runtime)));
            return write(packets, count);
        }
        gpu.submit(queue, std::slice::from_raw_parts(packets, count as usize), first_index);
    }
}
