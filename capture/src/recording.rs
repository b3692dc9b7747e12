//! One process's part in a recording. It outlasts shutdowns of the HSA runtime, and a forked child makes its own.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use rcap_protocol::control::Order;
use rcap_protocol::record::{Message, Packed};
use rcap_protocol::ring::{MAX_RECORD_LEN, Producer};
use rcap_protocol::{PLAN_VARIABLE, Plan, Rank, handover};

use crate::calls::Calls;
use crate::channel::Channel;
use crate::code_objects::CodeObjects;
use crate::control::Control;
use crate::os::gpu_lock::GpuLocks;
use crate::os::process::leak;
use crate::ranges::Ranges;
use crate::selection::Selection;
use crate::stacks::Stacks;

const RING_BYTES: usize = 8 << 20;

/// Calls go through the ring too once their lane is full, and must not shorten the stall that it can bridge.
const RING_BYTES_WITH_CALLS: usize = 2 * RING_BYTES;

/// The smallest ring that is worth having where the process's limits allow no more.
const MIN_RING_BYTES: usize = 256 << 10;

/// Its parts are never freed: HIP calls in after exit handlers have run.
#[derive(Clone, Copy)]
pub struct Recording {
    pub plan: &'static Plan,
    pub control: &'static Control,
    pub channel: &'static Channel,
    pub selection: &'static Selection,
    pub ranges: &'static Ranges,
    pub calls: &'static Calls,
    pub stacks: &'static Stacks,
    pub code: &'static CodeObjects,
    pub locks: &'static GpuLocks,
}

impl Recording {
    /// Hands a new ring to the recorder, if one is waiting for this process.
    pub fn connect() -> Option<Self> {
        let plan_file = PathBuf::from(std::env::var_os(PLAN_VARIABLE)?);
        let plan = leak(read_plan().inspect_err(complain).ok()??);
        let rank = Rank::of_this_process().map(|rank| rank.number);
        let selection = leak(Selection::new(plan, Rank::of_this_process())?);
        let producer = hand_over_ring(plan, rank).inspect_err(|error| decline(plan, error)).ok()?;

        let memory = leak(producer.memory());
        let control = leak(Control::new(memory.header(), plan.window_ns.0..plan.window_ns.1, plan_file));
        let channel = leak(Channel::new(producer, control));
        let stacks = leak(Stacks::new(channel, plan.stacks));
        Some(Self {
            plan,
            control,
            channel,
            selection,
            ranges: leak(Ranges::new(channel, &plan.ranges)),
            calls: leak(Calls::new(channel, control, stacks, memory.clone())),
            stacks,
            code: leak(CodeObjects::new(channel, selection)),
            locks: leak(GpuLocks::default()),
        })
    }
}

/// The plan of the recorder that is waiting for this process, if one is.
pub fn read_plan() -> io::Result<Option<Plan>> {
    let bytes = std::env::var_os(PLAN_VARIABLE).map(std::fs::read).transpose()?;
    Ok(bytes.and_then(|bytes| Plan::from_bytes(&bytes)))
}

fn hand_over_ring(plan: &Plan, rank: Option<u32>) -> io::Result<Producer> {
    let order = Order::from_bytes(&std::fs::read(&plan.order_file).unwrap_or_default());
    let (mut capacity, mut shortage) = (RING_BYTES, None);
    // Where the process's limits leave no room for lanes, calls go through the ring too.
    let mut with_lanes = plan.calls.then(|| Producer::create_with_lanes(RING_BYTES_WITH_CALLS).ok()).flatten();
    let (mut producer, file) = loop {
        match with_lanes.take().map_or_else(|| Producer::create(capacity), Ok) {
            Err(error) if capacity > MIN_RING_BYTES => (capacity, shortage) = (capacity / 2, Some(error)),
            made => break made?,
        }
    };
    let program = std::env::current_exe().unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    producer.try_push(&Packed {}, &Message::Process { name, rank }.to_bytes());
    if let Some(error) = shortage.filter(|_| capacity <= 2 * MAX_RECORD_LEN) {
        let (kilobytes, cause) = (capacity >> 10, explain(&error));
        let text = format!("a process has only {kilobytes} KB for its records, which the largest may not fit: {cause}");
        producer.try_push(&Packed {}, &Message::Warning(text).to_bytes());
    }
    producer.memory().header().control.begin(plan.starts_paused, order);
    handover::send(&plan.socket, file.as_fd())?;
    Ok(producer)
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::FileTooLarge => {
            "its limit on the size of files holds for shared memory too; raise `ulimit -f`".into()
        }
        ErrorKind::OutOfMemory => "it is out of memory; raise `ulimit -v`".into(),
        _ if error.raw_os_error() == Some(libc::EMFILE) => "it is out of file descriptors; raise `ulimit -n`".into(),
        _ => error.to_string(),
    }
}

/// Tells the recorder why this process is not recorded.
fn decline(plan: &Plan, cause: &io::Error) {
    if let Err(error) = handover::decline(&plan.socket, &explain(cause)) {
        complain(&error);
    }
}

/// The last resort, when the recorder cannot be reached. That it has gone, or is another user's, is no news.
fn complain(error: &io::Error) {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, PermissionDenied};
    if !matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | NotFound | PermissionDenied) {
        let text = format!("rcap: warning: process {} is not recorded: {}\n", std::process::id(), explain(error));
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
