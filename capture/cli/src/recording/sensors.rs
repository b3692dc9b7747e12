//! Engine clock, power and temperature. A thread of the recorder reads them, as amd-smi's calls can be slow.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use hsa_sys::device::{Quantity, Smi, SmiError};
use hsa_sys::kfd::{self, Node};
use rcap_format::{AgentId, Reading, Sensor};
use rcap_protocol::boot_ns;
use rcap_recorder::Sink;
use rustix::time::{ClockId, clock_gettime};

use crate::messages::say;

const SENSORS: [(Quantity, &str, &str); 3] = [
    (Quantity::EngineClock, "engine_clock", "MHz"),
    (Quantity::Power, "power", "W"),
    (Quantity::Temperature, "temperature", "°C"),
];

const PERIOD: Duration = Duration::from_millis(100);

/// Readings are gathered for this long, so that a batch has several.
const WRITE_PERIOD: Duration = Duration::from_millis(400);

/// The pause after a round is at least this many times the processor time that the round took.
const REST_FACTOR: u32 = 100;

/// The longest wait for amd-smi at the end.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

const FALLBACK: &str = "engine clock, power and temperature are not recorded; clocks are the driver's maximum figures";

enum Update {
    Failed(SmiError),
    Opened { agent: AgentId, gpu: u32, version: Option<String> },
    Read { agent: AgentId, sensor: usize, reading: Reading },
}

/// The GPUs' own sensors, which the recorder reads.
pub struct Sensors {
    updates: Receiver<Update>,
    /// The thread ends when this is dropped.
    running: Option<Sender<()>>,
    /// Whether the user has asked for anything over time, and so wants to hear that there are no sensors.
    is_expected: bool,
    last_write: Instant,
}

impl Sensors {
    /// Starts reading with the amd-smi that belongs to the HSA runtime in the file `runtime`.
    pub fn start(runtime: PathBuf, is_expected: bool, sink: &mut Sink) -> Self {
        let ((sender, updates), (running, stop)) = (mpsc::channel(), mpsc::channel());
        let gpus: Vec<_> = kfd::nodes().into_iter().filter(|node| node.gpu.is_some()).collect();
        if !gpus.is_empty() {
            let thread = std::thread::Builder::new().name("rcap-sensors".into());
            if let Err(error) = thread.spawn(move || silently(|| watch(&runtime, &gpus, &sender, &stop))) {
                sink.warn(format!("no thread could be started ({error}), so {FALLBACK}"));
            }
        }
        Self { updates, running: Some(running), is_expected, last_write: Instant::now() }
    }

    pub fn poll(&mut self, sink: &mut Sink) {
        if self.last_write.elapsed() >= WRITE_PERIOD {
            self.last_write = Instant::now();
            self.write(self.updates.try_iter(), sink);
        }
    }

    /// Stops the thread, which must not be inside amd-smi when that library's destructors run.
    pub fn finish(mut self, sink: &mut Sink) {
        self.running = None;
        let deadline = Instant::now() + STOP_TIMEOUT;
        let rest = || self.updates.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        self.write(std::iter::from_fn(rest), sink);
    }

    fn write(&self, updates: impl Iterator<Item = Update>, sink: &mut Sink) {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for item in updates {
            match item {
                Update::Read { agent, sensor, reading } => batches.entry((agent, sensor)).or_default().push(reading),
                Update::Opened { agent, version: Some(version), .. } => {
                    sink.update_agent(agent, |agent| _ = agent.attributes.insert("sensors".into(), version));
                }
                Update::Opened { gpu, .. } => sink.warn(format!("amd-smi does not list GPU {gpu}, so its {FALLBACK}")),
                Update::Failed(SmiError::NotInstalled) => {
                    let text = format!("amd-smi was not found, so {FALLBACK}");
                    if self.is_expected {
                        say(&text);
                    }
                    sink.remark(text);
                }
                Update::Failed(cause) => sink.warn(format!("amd-smi is not used ({cause}), so {FALLBACK}")),
            }
        }
        for ((agent, sensor), readings) in batches {
            let (_, name, unit) = SENSORS[sensor];
            sink.write(|writer| writer.readings(agent, &Sensor::new(name, unit), &readings));
        }
    }
}

/// amd-smi prints to the standard streams, which belong to the program. So this thread gets descriptors of its own,
/// with those two leading nowhere. That needs Linux 5.9.
fn silently(work: impl FnOnce()) {
    // SAFETY: the first call closes only this thread's copies of the descriptors, none of which it uses.
    let is_apart = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } == 0;
    if is_apart && let Ok(nowhere) = File::options().write(true).open("/dev/null") {
        for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            // SAFETY: the descriptor is open, and the one that it replaces is this thread's own.
            unsafe { libc::dup2(nowhere.as_raw_fd(), stream) };
        }
    }
    work();
    // SAFETY: this writes out C's buffers, which would otherwise reach the real streams at exit.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

fn watch(runtime: &Path, nodes: &[Node], sender: &Sender<Update>, stop: &Receiver<()>) {
    let smi = match Smi::open(runtime) {
        Ok(smi) => smi,
        Err(error) => return drop(sender.send(Update::Failed(error))),
    };
    let mut gpus = Vec::new();
    for node in nodes {
        let (agent, found) = (AgentId(node.number), smi.gpu(node));
        let version = found.map(|_| format!("amd-smi {}", smi.version));
        let _ = sender.send(Update::Opened { agent, gpu: node.gpu.unwrap_or_default(), version });
        gpus.extend(found.map(|found| (agent, found)));
    }
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    loop {
        let used_before = used();
        for &(agent, gpu) in &gpus {
            for (sensor, &(quantity, ..)) in SENSORS.iter().enumerate() {
                if let Some(value) = smi.read(gpu, quantity) {
                    let _ = sender.send(Update::Read { agent, sensor, reading: Reading { time_ns: boot_ns(), value } });
                }
            }
        }
        if stop.recv_timeout(PERIOD.max((used() - used_before) * REST_FACTOR)) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}
