//! Made-up traces of kernels, each with the call that launched it. Both writers return the size of the file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

const KERNELS: u64 = 200;
const PERIOD_US: u64 = 20;

/// As torch.profiler writes it, with an operator round each call.
pub fn write_kineto(path: &Path, dispatches: u64) -> Result<u64> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, r#"{{"schemaVersion": 1, "deviceProperties": [{{"id": 0, "name": "AMD Instinct MI300X"}}],"#)?;
    write!(out, r#""traceEvents": ["#)?;
    for id in 1..=dispatches {
        let (comma, kernel, at) = (if id == 1 { "" } else { "," }, id % KERNELS, id * PERIOD_US);
        let (call, start, duration) = (at + 1, at + 6, 2 + kernel % 11);
        write!(
            out,
            r#"{comma}
  {{"ph": "X", "cat": "cpu_op", "name": "aten::op{kernel}", "pid": 77, "tid": 77, "ts": {at}.125, "dur": 9.5,
   "args": {{"External id": {id}, "Record function id": 0, "Ev Idx": {id}}}}},
  {{"ph": "X", "cat": "cuda_runtime", "name": "hipLaunchKernel", "pid": 77, "tid": 77, "ts": {call}.25, "dur": 3.75,
   "args": {{"External id": {id}, "correlation": {id}, "grid": [1024, 1, 1], "block": [256, 1, 1]}}}},
  {{"ph": "X", "cat": "kernel", "name": "void kernel{kernel}<float, 4>(float const*, float*, int)", "pid": 0, "tid": 0,
   "ts": {start}.5, "dur": {duration}.375,
   "args": {{"External id": {id}, "device": 0, "stream": 0, "correlation": {id}, "kind": "Dispatch Kernel"}}}}"#
        )?;
    }
    writeln!(out, "]}}")?;
    Ok(out.into_inner()?.metadata()?.len())
}

/// As `rocprofv3 --output-format json` writes it.
pub fn write_rocprofv3(path: &Path, dispatches: u64) -> Result<u64> {
    let mut out = BufWriter::new(File::create(path)?);
    write!(
        out,
        r#"{{"rocprofiler-sdk-tool":[{{"metadata":{{"pid":77}},
"agents":[{{"id":{{"handle":9}},"type":2,"node_id":1,"logical_node_id":1,"name":"gfx942"}}],
"strings":{{"buffer_records":[{{"kind":"HIP_RUNTIME_API","operations":["hipLaunchKernel"]}}]}},"#
    )?;
    list(&mut out, "kernel_symbols", KERNELS, |id| format!(r#""kernel_id":{id},"kernel_name":"kernel{id}.kd""#))?;
    let times = |id: u64, delay: u64, duration: u64| {
        let start = id * PERIOD_US * 1000 + delay;
        let ids = format!(r#""thread_id":77,"correlation_id":{{"internal":{id},"external":0}}"#);
        format!(r#"{ids},"start_timestamp":{start},"end_timestamp":{}"#, start + duration)
    };
    write!(out, r#","buffer_records":{{"#)?;
    list(&mut out, "hip_api", dispatches, |id| format!(r#""kind":0,"operation":0,{}"#, times(id, 0, 3750)))?;
    write!(out, ",")?;
    list(&mut out, "kernel_dispatch", dispatches, |id| {
        let kernel = 1 + id % KERNELS;
        let sizes = r#""workgroup_size":{"x":256,"y":1,"z":1},"grid_size":{"x":262144,"y":1,"z":1}"#;
        let ids = format!(r#""agent_id":{{"handle":9}},"queue_id":{{"handle":1}},"kernel_id":{kernel}"#);
        format!(r#"{},"dispatch_info":{{{ids},"dispatch_id":{id},{sizes}}}"#, times(id, 5000, 2000 + 50 * kernel))
    })?;
    writeln!(out, "}}}}]}}")?;
    Ok(out.into_inner()?.metadata()?.len())
}

/// A list of objects, which are numbered from 1.
fn list(out: &mut impl Write, name: &str, length: u64, members: impl Fn(u64) -> String) -> Result<()> {
    write!(out, r#""{name}":["#)?;
    (1..=length).try_for_each(|id| write!(out, "{}{{{}}}", if id == 1 { "" } else { "," }, members(id)))?;
    Ok(write!(out, "]")?)
}
