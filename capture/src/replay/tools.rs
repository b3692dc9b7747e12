//! What a GPU needs to have its memory read and put back. It is made on the first replay, and kept.

use std::ffi::c_void;
use std::ops::Range;

use hsa_sys::abi::SignalHandle;
use hsa_sys::{Error, Hsa, OwnQueue, Packet, QueueRing, Result, Signal, Transfer};
use rcap_protocol::PassMode;

use super::memory::{Location, Region};
use crate::device::Device;
use crate::dispatch::Queue;

/// The unit in which memory is compared and put back.
pub const PAGE: u64 = 4096;

/// One dispatch of the restoring kernel covers this many pages.
const MARKS: u64 = 1 << 18;

/// The restoring kernel works on words of this many bytes.
pub const WORD: u64 = 16;

/// The code objects of `kernels/restore.cl`, by architecture.
const RESTORE_KERNELS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/restore_kernels.rs"));

pub struct Tools {
    hsa: &'static Hsa,
    transfer: Transfer<'static>,
    /// For a repeated kernel, and for the end of whatever we submit.
    pub kernel_signal: Signal,
    pub done: Signal,
    /// Absent where the kernel is not built for the GPU or fails its test. Memory is then compared on the host.
    restorer: Option<Restorer>,
    copy_of_locked: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Restorer {
    kernel_object: u64,
    /// The kernel's arguments, and from the next page on one 32-bit mark per page.
    buffer: u64,
}

impl Tools {
    pub fn new(queue: &Queue) -> Result<Self> {
        let hsa = &queue.context().hsa;
        let (transfer, kernel_signal, done) =
            (Transfer::new(hsa, queue.device().agent)?, Signal::new(hsa, 1)?, Signal::new(hsa, 1)?);
        let mut tools = Self { hsa, transfer, kernel_signal, done, restorer: None, copy_of_locked: Vec::new() };
        if queue.context().plan.pass_mode != PassMode::Multiplex {
            tools.load_restorer(queue.device());
        }
        Ok(tools)
    }

    pub fn destroy(self) {
        self.transfer.destroy();
        [self.kernel_signal, self.done].into_iter().for_each(|signal| signal.destroy(self.hsa));
    }

    /// Loads the restoring kernel. A fault in it would corrupt the program, so it has to prove itself first.
    fn load_restorer(&mut self, gpu: &Device) {
        let hsa = self.hsa;
        let load = || {
            let (_, image) = RESTORE_KERNELS.iter().find(|(arch, _)| *arch == gpu.shape.arch)?;
            // SAFETY: the image is our own, and its executable is never destroyed.
            let kernel_object = unsafe { hsa.kernels(hsa.load(gpu.agent, image).ok()?.0) }.pop()?.object;
            let buffer = hsa.allocate_for_commands(gpu.agent, (PAGE + MARKS * 4) as usize, true).ok()? as u64;
            Some(Restorer { kernel_object, buffer })
        };
        // The program's queue is waiting at its gate, so the test needs another.
        let Ok(queue) = OwnQueue::new(hsa, gpu.agent, 64) else { return };
        self.restorer = load();
        if self.restorer.is_some() && self.test_restorer(gpu, queue.ring()) != Ok(true) {
            self.restorer = None;
        }
        queue.destroy(hsa);
    }

    fn test_restorer(&mut self, gpu: &Device, queue: &QueueRing) -> Result<bool> {
        let len = 3 * PAGE;
        let memory = self.hsa.allocate_on_device(gpu.agent, 2 * len)?;
        let (live, saved) = (memory.address(), memory.address() + len);
        let mut expected: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        let mut changed = expected.clone();
        // The last word lies outside what is restored.
        [0, 2 * PAGE + 15, len - 1].into_iter().for_each(|index| changed[index as usize] ^= 1);
        // SAFETY: all of this is within the allocation above.
        unsafe {
            self.transfer.write(saved, &expected)?;
            self.transfer.write(live, &changed)?;
            expected[len as usize - 1] ^= 1;
            let pages = self.restore_on_device(queue, live..live + len - WORD, saved)?;
            Ok(pages == 2 && self.transfer.read(live..live + len)? == expected)
        }
    }

    pub fn can_restore_on_device(&self) -> bool {
        self.restorer.is_some()
    }

    /// Runs a few packets between system-wide fences, and waits for them.
    ///
    /// # Safety
    /// The queue must be empty, and nothing else may submit to it. What the packets refer to must exist.
    pub unsafe fn run(&self, queue: &QueueRing, packets: &[Packet]) {
        let fence = |signal| Packet::barrier(Packet::BARRIER | Packet::SYSTEM_FENCES, SignalHandle::NONE, signal);
        self.done.arm(1);
        let fenced = [&[fence(SignalHandle::NONE)], packets, &[fence(self.done.handle())]].concat();
        // SAFETY: as the caller promises.
        unsafe { queue.submit(self.hsa, &fenced) };
        self.done.wait(|| false);
    }

    /// # Safety
    /// Both must be memory of the queue's GPU, and the target ours to change.
    pub unsafe fn copy_on_device(&self, target: u64, source: Range<u64>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.transfer.copy(target, source) }
    }

    /// Makes `live`, a whole number of words, equal to what lies at `saved`. Returns how many pages differed.
    ///
    /// # Safety
    /// Both must be memory of the queue's GPU, and `live` ours to change. The queue must be as [`run`](Self::run) needs it.
    pub unsafe fn restore_on_device(&self, queue: &QueueRing, live: Range<u64>, saved: u64) -> Result<u64> {
        let restorer = self.restorer.ok_or_else(|| Error("there is no restoring kernel".into()))?;
        let mut differing = 0;
        for start in live.clone().step_by((MARKS * PAGE) as usize) {
            let bytes = (live.end - start).min(MARKS * PAGE);
            let (pages, marks) = (bytes.div_ceil(PAGE) as usize, (restorer.buffer + PAGE) as *mut u32);
            let mut packet = Packet::dispatch(restorer.kernel_object, pages as u32 * 256, 256);
            packet.kernarg_address = restorer.buffer;
            // SAFETY: the buffer is ours, holds a mark for each of these pages, and is idle before and after the run.
            unsafe {
                (restorer.buffer as *mut [u64; 4]).write([
                    start,
                    saved + (start - live.start),
                    marks as u64,
                    bytes / WORD,
                ]);
                marks.write_bytes(0, pages);
                self.run(queue, &[packet.with_flags(Packet::BARRIER | Packet::SYSTEM_FENCES)]);
                differing += std::slice::from_raw_parts(marks, pages).iter().filter(|&&mark| mark != 0).count() as u64;
            }
        }
        Ok(differing)
    }

    /// Reads one of [`Transfer::pieces`] of a region. Locked pages that the program has unmapped read as nothing.
    ///
    /// # Safety
    /// The region must not be freed meanwhile.
    pub unsafe fn read(&mut self, region: &Region, piece: Range<u64>) -> Result<&[u8]> {
        let len = (piece.end - piece.start) as usize;
        // SAFETY: as the caller promises. The system checks the addresses that may be gone.
        unsafe {
            match region.location {
                Location::Device(_) | Location::Unreachable => self.transfer.read(piece),
                Location::Host => Ok(std::slice::from_raw_parts(piece.start as *const u8, len)),
                Location::Locked(host) => {
                    self.copy_of_locked.resize(len, 0);
                    let ours = libc::iovec { iov_base: self.copy_of_locked.as_mut_ptr().cast(), iov_len: len };
                    let theirs = libc::iovec {
                        iov_base: (host + piece.start - region.addresses.start) as *mut c_void,
                        iov_len: len,
                    };
                    match usize::try_from(libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0)) {
                        Ok(read) => Ok(&self.copy_of_locked[..read]),
                        Err(_) if std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) => Ok(&[]),
                        Err(_) => Err(Error("the process may not read its own memory".into())),
                    }
                }
            }
        }
    }

    /// # Safety
    /// The bytes must have been read from there, and be ours to change.
    pub unsafe fn write(&mut self, region: &Region, address: u64, bytes: &[u8]) -> Result<()> {
        let target = match region.location {
            // SAFETY: as the caller promises.
            Location::Device(_) | Location::Unreachable => return unsafe { self.transfer.write(address, bytes) },
            Location::Host => address,
            Location::Locked(host) => host + address - region.addresses.start,
        };
        // SAFETY: as the caller promises.
        unsafe { (target as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

/// The stretches of whole pages for which `differs` holds, as offsets into `len` bytes.
pub fn differing_runs(len: usize, mut differs: impl FnMut(Range<usize>) -> bool) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let pages = (0..len).step_by(PAGE as usize).map(|start| start..len.min(start + PAGE as usize));
    for page in pages.filter(|page| differs(page.clone())) {
        match runs.last_mut() {
            Some(run) if run.end == page.start => run.end = page.end,
            _ => runs.push(page),
        }
    }
    runs
}
