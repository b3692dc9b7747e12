//! Memory copies. They keep the program's own completion signal, so nothing about them changes. We watch the signal,
//! and read its times before the program can put it to another use.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use hsa_sys::abi::{Agent, SignalHandle, Status};
use rcap_protocol::boot_ns;
use rcap_protocol::record::{CopyEnd, CopyStart, HOST};

use crate::gpu::Gpu;
use crate::process::{self, lock};
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Copies {
    signals: Mutex<Signals>,
    watched: AtomicUsize,
}

#[derive(Default)]
struct Signals {
    /// The id of the copy that will complete each, unless it is not recorded or its times cannot be known.
    watched: HashMap<SignalHandle, Option<u64>>,
    /// The GPU on whose clock the program is told the times of each one's last copy.
    gpus: HashMap<SignalHandle, &'static Gpu>,
}

/// What a copy is to do.
pub struct Request {
    pub from: Option<Agent>,
    pub to: Option<Agent>,
    pub bytes: u64,
    pub signal: SignalHandle,
}

fn value(signal: SignalHandle) -> i64 {
    // SAFETY: the signal is the program's, and we stop watching it before it is destroyed.
    unsafe { signal.memory() }.value.load(std::sync::atomic::Ordering::Acquire)
}

impl Copies {
    /// Records the copy that `start` begins.
    pub fn around(&self, runtime: &'static Runtime, request: Request, start: impl FnOnce() -> Status) -> Status {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (link, submit_ns) = (runtime.link, boot_ns());
        if request.signal == SignalHandle::NONE || request.bytes == 0 {
            return start();
        }
        let _gate = runtime.between_replays();
        // A signal that several copies count down holds the times of whichever is last.
        let is_sole_user = process::shield(|| self.release(runtime, request.signal) && value(request.signal) == 1);
        let status = start();
        if status == Status::SUCCESS {
            process::shield(|| {
                let (from, to) = (
                    request.from.and_then(|agent| runtime.gpu(agent)),
                    request.to.and_then(|agent| runtime.gpu(agent)),
                );
                let mut signals = lock(&self.signals);
                signals.gpus.extend(from.or(to).map(|gpu| (request.signal, gpu)));
                signals.watched.insert(request.signal, None);
                self.watched.store(signals.watched.len(), Relaxed);
                if link.admit(submit_ns).is_err() {
                    return;
                }
                let node = |gpu: Option<&Gpu>| gpu.map_or(HOST, |gpu| gpu.node.number);
                let (id, thread) = (IDS.fetch_add(1, Relaxed), process::thread_id());
                link.send(
                    &CopyStart {
                        id,
                        submit_ns,
                        bytes: request.bytes,
                        from: node(from),
                        to: node(to),
                        thread,
                        unused: 0,
                    },
                    &[],
                );
                if is_sole_user == Some(true) {
                    signals.watched.insert(request.signal, Some(id));
                } else {
                    link.send(&CopyEnd { id, ..CopyEnd::default() }, &[]);
                }
            });
        }
        status
    }

    /// Stops watching a signal that is about to be set or reused. Returns whether no unfinished copy had it.
    #[inline]
    pub fn release(&self, runtime: &Runtime, signal: SignalHandle) -> bool {
        if self.is_idle() {
            return true;
        }
        let mut signals = lock(&self.signals);
        let Some(id) = signals.watched.remove(&signal) else { return true };
        self.watched.store(signals.watched.len(), Relaxed);
        report(runtime, id, signal)
    }

    /// Reports the copy that used this signal, if it has finished.
    pub fn collect_one(&self, runtime: &Runtime, signal: SignalHandle) {
        if !self.is_idle() && lock(&self.signals).watched.contains_key(&signal) && value(signal) <= 0 {
            self.release(runtime, signal);
        }
    }

    pub fn destroyed(&self, runtime: &Runtime, signal: SignalHandle) {
        self.release(runtime, signal);
        lock(&self.signals).gpus.remove(&signal);
    }

    pub fn gpu_of(&self, signal: SignalHandle) -> Option<&'static Gpu> {
        lock(&self.signals).gpus.get(&signal).copied()
    }

    /// Reports the copies that have finished.
    pub fn collect(&self, runtime: &Runtime) {
        if !self.is_idle() {
            let mut signals = lock(&self.signals);
            signals.watched.retain(|&signal, &mut id| value(signal) > 0 || !report(runtime, id, signal));
            self.watched.store(signals.watched.len(), Relaxed);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.watched.load(Relaxed) == 0
    }

    pub fn abandon(&self) {
        *lock(&self.signals) = Signals::default();
        self.watched.store(0, Relaxed);
    }
}

/// Ends a copy's record, with times if it has finished. Returns whether it has.
fn report(runtime: &Runtime, id: Option<u64>, signal: SignalHandle) -> bool {
    let (hsa, finished) = (&runtime.hsa, value(signal) <= 0);
    let Some(id) = id else { return finished };
    let times = finished.then(|| hsa.copy_times(signal)).flatten().unwrap_or_default();
    runtime.link.send(&CopyEnd { id, start_ns: hsa.nanoseconds(times.start), end_ns: hsa.nanoseconds(times.end) }, &[]);
    finished
}
