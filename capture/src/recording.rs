//! One process's part in a recording. It outlasts shutdowns of the HSA runtime, and a forked child makes its own.

use std::os::fd::AsFd;
use std::path::PathBuf;

use rcap_protocol::record::{Message, Packed};
use rcap_protocol::ring::Producer;
use rcap_protocol::{PLAN_VARIABLE, Plan, Rank, handover};

use crate::channel::Channel;
use crate::code_objects::CodeObjects;
use crate::control::Control;
use crate::os::gpu_lock::GpuLocks;
use crate::os::process::leak;
use crate::ranges::Ranges;
use crate::selection::Selection;

const RING_BYTES: usize = 8 << 20;

/// Its parts are never freed: HIP calls in after exit handlers have run.
#[derive(Clone, Copy)]
pub struct Recording {
    pub plan: &'static Plan,
    pub control: &'static Control,
    pub channel: &'static Channel,
    pub selection: &'static Selection,
    pub ranges: &'static Ranges,
    pub code: &'static CodeObjects,
    pub locks: &'static GpuLocks,
}

impl Recording {
    /// Hands a new ring to the recorder, if one is waiting for this process.
    pub fn connect() -> Option<Self> {
        let plan_file = PathBuf::from(std::env::var_os(PLAN_VARIABLE)?);
        let plan = leak(Plan::from_bytes(&std::fs::read(&plan_file).ok()?)?);
        let rank = Rank::of_this_process().map(|rank| rank.number);
        let selection = leak(Selection::new(plan, rank)?);
        let (mut producer, file) = Producer::create(RING_BYTES).ok()?;
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        producer.try_push(&Packed {}, &Message::Process { name, rank }.to_bytes());
        if plan.starts_paused {
            producer.memory().header().control.pause();
        }
        handover::send(&plan.socket, file.as_fd()).ok()?;

        let control = leak(Control::new(producer.memory(), plan.window_ns.0..plan.window_ns.1, plan_file));
        let channel = leak(Channel::new(producer, control));
        Some(Self {
            plan,
            control,
            channel,
            selection,
            ranges: leak(Ranges::new(channel, &plan.ranges)),
            code: leak(CodeObjects::new(channel, selection)),
            locks: leak(GpuLocks::default()),
        })
    }
}
