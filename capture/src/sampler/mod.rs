//! Device-wide counting.

use hsa_sys::Packet;
use rcap_protocol::record::Action;

use crate::gpu::Gpu;
use crate::link::Link;
use crate::runtime::Runtime;

/// The runtime has come up.
pub fn start(_runtime: &'static Runtime) {}

/// The runtime is about to shut down, or the process to exit. This may be called more than once.
pub fn finish(_runtime: &Runtime) {}

/// A packet that each of the program's queues on this GPU must run first.
pub fn first_packet(_runtime: &Runtime, _gpu: &Gpu) -> Option<Packet> {
    None
}

/// The program has set a mark, or opened or closed a range.
pub fn annotated(_link: &Link, _action: Action, _id: u64, _text: &[u8]) {}
