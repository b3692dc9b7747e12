//! One GPU that the program can see.

use hsa_sys::abi::Agent;
use hsa_sys::kfd::{GpuShape, Node};

pub struct Device {
    pub agent: Agent,
    pub node: Node,
    pub shape: GpuShape,
}

impl Device {
    pub fn new(agent: Agent, node: Node) -> Self {
        Self { agent, shape: node.shape(), node }
    }
}
