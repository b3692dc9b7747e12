//! The parts of rocprofv3's JSON that we use. What some release lacks has a default.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Records;
use super::pc_samples::Samples;
use crate::recording::Resources;

#[derive(Default)]
pub struct Process {
    pub metadata: Metadata,
    pub agents: Vec<Box<RawValue>>,
    pub counters: Vec<Counter>,
    pub strings: Strings,
    pub code_objects: Vec<CodeObject>,
    pub kernel_symbols: Vec<Symbol>,
    pub counter_collection: Vec<Counted>,
    pub buffer_records: BufferRecords,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub pid: Option<u32>,
    pub node: Node,
    pub command: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub hostname: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(expecting = "an object with a `handle`")]
pub struct Handle {
    pub handle: u64,
}

#[derive(Deserialize)]
pub struct Counter {
    pub id: Handle,
    pub name: String,
}

#[derive(Default)]
pub struct Strings {
    /// A record's `kind` and `operation` are indices in these lists.
    pub buffer_records: Vec<Kind>,
    /// Each marker's text, by correlation id.
    pub marker_api: Vec<Message>,
    pub pc_sample_instructions: Vec<String>,
    /// Each of those instructions' place in the source.
    pub pc_sample_comments: Vec<String>,
}

#[derive(Deserialize)]
pub struct Kind {
    pub kind: String,
    pub operations: Vec<String>,
}

#[derive(Deserialize)]
pub struct Message {
    pub key: u64,
    pub value: String,
}

#[derive(Deserialize)]
pub struct Symbol {
    pub kernel_id: u64,
    #[serde(default)]
    pub kernel_name: String,
    #[serde(default)]
    pub formatted_kernel_name: String,
    pub arch_vgpr_count: Option<u32>,
    pub accum_vgpr_count: Option<u32>,
    pub sgpr_count: Option<u32>,
    pub code_object_id: Option<u64>,
    /// The address of its descriptor, and from there to its code.
    kernel_object: Option<u64>,
    kernel_code_entry_byte_offset: Option<i64>,
}

impl Symbol {
    pub fn name(&self) -> &str {
        if self.formatted_kernel_name.is_empty() { &self.kernel_name } else { &self.formatted_kernel_name }
    }

    pub fn resources(&self) -> Resources {
        let (vgprs, accum_vgprs, sgprs) = (self.arch_vgpr_count, self.accum_vgpr_count, self.sgpr_count);
        Resources { vgprs, accum_vgprs, sgprs, wave_size: None }
    }

    /// The address at which its first instruction was loaded.
    pub fn entry(&self) -> Option<u64> {
        self.kernel_object?.checked_add_signed(self.kernel_code_entry_byte_offset?)
    }
}

#[derive(Deserialize)]
pub struct CodeObject {
    pub code_object_id: u64,
    pub agent_id: Option<Handle>,
    /// Where earlier releases have the agent.
    pub rocp_agent: Option<Handle>,
    pub uri: Option<String>,
    #[serde(default)]
    pub load_base: u64,
    #[serde(default)]
    pub load_size: u64,
}

#[derive(Deserialize)]
pub struct Counted {
    pub dispatch_data: Execution,
    pub thread_id: Option<u32>,
    pub(super) records: Records,
}

/// One hardware instance's value.
#[derive(Deserialize)]
pub struct Record {
    pub counter_id: Handle,
    pub value: Option<f64>,
    /// Where ROCm 6.2 has the value.
    pub record_counter: Option<OlderRecord>,
}

#[derive(Deserialize)]
pub struct OlderRecord {
    pub counter_value: f64,
}

#[derive(Default)]
pub struct BufferRecords {
    pub kernel_dispatch: Vec<Execution>,
    pub hip_api: Vec<Call>,
    pub hsa_api: Vec<Call>,
    pub rccl_api: Vec<Call>,
    pub marker_api: Vec<Call>,
    pub memory_copy: Vec<MemoryCopy>,
    pub memory_allocation: Vec<Allocation>,
    pub pc_sample_host_trap: Samples,
    pub pc_sample_stochastic: Samples,
}

#[derive(Default, Deserialize)]
pub struct Correlation {
    pub internal: Option<u64>,
}

#[derive(Deserialize)]
pub struct Execution {
    pub stream_id: Option<Handle>,
    pub dispatch_info: DispatchInfo,
    pub thread_id: Option<u32>,
    #[serde(default)]
    pub correlation_id: Correlation,
    #[serde(default)]
    pub start_timestamp: u64,
    #[serde(default)]
    pub end_timestamp: u64,
}

#[derive(Deserialize)]
pub struct DispatchInfo {
    pub dispatch_id: u64,
    pub kernel_id: u64,
    pub agent_id: Handle,
    pub queue_id: Option<Handle>,
    pub grid_size: Size,
    pub workgroup_size: Size,
    pub group_segment_size: Option<u32>,
    pub private_segment_size: Option<u32>,
}

#[derive(Deserialize)]
pub struct Size {
    x: u32,
    y: u32,
    z: u32,
}

impl Size {
    pub fn extents(&self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }
}

#[derive(Deserialize)]
pub struct Call {
    pub kind: usize,
    pub operation: usize,
    pub thread_id: u32,
    #[serde(default)]
    pub correlation_id: Correlation,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    /// These three are in HIP's records from ROCm 7.0.
    pub stream_id: Option<Handle>,
    #[serde(default, deserialize_with = "useful_arguments")]
    pub args: Vec<Argument>,
    pub retval: Option<Returned>,
}

#[derive(Deserialize)]
pub struct Argument {
    pub name: String,
    pub value: String,
}

fn useful_arguments<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Argument>, D::Error> {
    let mut arguments = Vec::<Argument>::deserialize(list)?;
    arguments.retain(|argument| crate::host::is_useful_argument(&argument.name));
    arguments.shrink_to_fit();
    Ok(arguments)
}

#[derive(Deserialize)]
pub struct Returned {
    #[serde(rename = "hipError_t_retval", alias = "uint64_t_retval")]
    pub value: Option<i128>,
}

#[derive(Deserialize)]
pub struct MemoryCopy {
    pub stream_id: Option<Handle>,
    pub kind: usize,
    pub operation: usize,
    pub thread_id: Option<u32>,
    #[serde(default)]
    pub correlation_id: Correlation,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub src_agent_id: Option<Handle>,
    pub dst_agent_id: Option<Handle>,
    pub bytes: Option<u64>,
}

#[derive(Deserialize)]
pub struct Allocation {
    pub kind: usize,
    pub operation: usize,
    pub thread_id: Option<u32>,
    #[serde(default)]
    pub correlation_id: Correlation,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub agent_id: Option<Handle>,
    /// Hexadecimal text or a number, by release.
    pub address: Option<Box<RawValue>>,
    pub allocation_size: Option<u64>,
}
