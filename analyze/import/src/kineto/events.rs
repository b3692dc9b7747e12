//! What each category of event becomes.

use rcap_format::{Collective, CollectiveOperation, CopyDirection, Interval, ThreadId};

use super::schema::{Arguments, Event, Raw};
use crate::error::excerpt;
use crate::host::{self, Trace, Work, WorkKind};

/// PyTorch's number for GPUs, be they AMD's or NVIDIA's.
const GPU_DEVICE_TYPE: u32 = 1;

#[derive(Clone, Copy)]
enum Category {
    Call,
    Operator,
    Python,
    Annotation,
    Kernel,
    Copy,
    Fill,
}

/// The capitalised names are those of PyTorch 1.12 and before.
fn category(event: &Event) -> Option<Category> {
    Some(match event.cat.text()? {
        "python_function" => Category::Python,
        // Those releases tell no range from an operator.
        "cpu_op" | "Operator" if event.name.starts_with("ProfilerStep#") => Category::Annotation,
        "cpu_op" | "Operator" => Category::Operator,
        "cuda_runtime" | "cuda_driver" | "Runtime" => Category::Call,
        "user_annotation" => Category::Annotation,
        "kernel" | "Kernel" => Category::Kernel,
        "gpu_memcpy" | "Memcpy" => Category::Copy,
        "gpu_memset" | "Memset" => Category::Fill,
        _ => return None,
    })
}

fn time(raw: Raw, key: &str) -> Result<u64, String> {
    raw.nanoseconds().ok_or_else(|| {
        let found = excerpt(raw.text().unwrap_or_default().as_bytes());
        format!("expected microseconds in an event's `{key}`, found {found}")
    })
}

pub fn add(event: &Event, trace: &mut Trace) -> Result<(), String> {
    let none = Arguments::default();
    let (name, arguments) = (&*event.name, event.args.as_ref().unwrap_or(&none));
    let pid = || event.pid.id().unwrap_or(0);
    let category = match (event.ph.text(), name) {
        (Some("X"), _) => category(event),
        (Some("i"), "[memory]") if arguments.device_type.number() == Some(GPU_DEVICE_TYPE) => {
            if let Some((allocated, reserved)) = arguments.allocated.number().zip(arguments.reserved.number()) {
                trace.process(pid()).add_memory(time(event.ts, "ts")?, allocated, reserved);
            }
            None
        }
        (Some("M"), "process_name") => {
            trace.process(pid()).recording.name = arguments.name.text().unwrap_or_default().to_owned();
            None
        }
        _ => None,
    };
    let Some(category) = category else { return Ok(()) };
    let start_ns = time(event.ts, "ts")?;
    // An event that was still open when the trace ended has a negative duration in some releases.
    let is_open = event.dur.text().is_some_and(|text| text.starts_with('-'));
    let time = Interval::new(start_ns, start_ns.saturating_add(if is_open { 0 } else { time(event.dur, "dur")? }));
    let (thread, correlation) = (ThreadId(event.tid.id().unwrap_or(0)), arguments.correlation.number());
    let sizes = || arguments.grid.extents().zip(arguments.block.extents()).map(<[_; 2]>::from);
    let kind = match category {
        Category::Python => {
            trace.process(pid()).add_python(name, thread, time);
            return Ok(());
        }
        Category::Annotation => {
            trace.process(pid()).add_range(name, thread, time);
            return Ok(());
        }
        Category::Operator => {
            let (shapes, collective) = (arguments.shapes.text(), collective(arguments));
            trace.process(pid()).add_operator(name, shapes, collective, thread, time);
            return Ok(());
        }
        Category::Call => {
            trace.sizes.extend(correlation.zip(sizes()));
            let process = trace.process(pid());
            process.add_call(name, thread, time, correlation);
            let Arguments { bytes, size, kind, src, dst, ptr, .. } = *arguments;
            for (key, value) in
                [("bytes", bytes), ("size", size), ("kind", kind), ("src", src), ("dst", dst), ("ptr", ptr)]
            {
                value.text().into_iter().for_each(|value| process.recording.add_argument(key, value));
            }
            return Ok(());
        }
        Category::Kernel => WorkKind::Kernel {
            name: trace.kernel_name(name),
            sizes: sizes(),
            collective: collective(arguments).map(Box::new),
        },
        Category::Copy => {
            let pageable = [("Pageable", true), ("Pinned", false)].into_iter().find(|(word, _)| name.contains(word));
            let (direction, pageable) = (host::direction(name), pageable.map(|(_, is_pageable)| is_pageable));
            WorkKind::Copy { direction, bytes: arguments.bytes.number(), pageable }
        }
        Category::Fill => {
            WorkKind::Copy { direction: CopyDirection::Fill, bytes: arguments.bytes.number(), pageable: None }
        }
    };
    let stream = arguments.stream.id().unwrap_or(thread.0);
    let (gpu, queue) = (arguments.device.id().unwrap_or_else(pid), arguments.hsa_queue.id().unwrap_or(stream));
    trace.work.push(Work { kind, time, gpu: Some(gpu), stream, queue, correlation });
    Ok(())
}

/// The size of an element, by PyTorch's name for its type.
fn element_bytes(dtype: &str) -> Option<u64> {
    Some(match dtype {
        "Byte" | "Char" | "Bool" => 1,
        _ if dtype.starts_with("Float8") || dtype.starts_with("Float4") => 1,
        "Half" | "BFloat16" | "Short" | "UInt16" => 2,
        "Float" | "Int" | "UInt32" | "ComplexHalf" => 4,
        "Double" | "Long" | "UInt64" | "ComplexFloat" => 8,
        "ComplexDouble" => 16,
        _ => return None,
    })
}

/// What `record_param_comms` says of a collective, which later releases repeat on its kernel.
fn collective(arguments: &Arguments) -> Option<Collective> {
    use CollectiveOperation::*;
    let operation = CollectiveOperation::named_in(arguments.collective.text()?);
    let mut call = Collective::new(operation, Interval::default());
    (call.rank, call.size) = (arguments.rank.number(), arguments.group_size.number());
    let elements: Option<u64> = match operation {
        Barrier | Unknown => None,
        ReduceScatter | Scatter => arguments.elements_out.number(),
        AllToAll => {
            arguments.elements_in.number::<u64>().zip(call.size).and_then(|(all, size)| all.checked_div(size.into()))
        }
        _ => arguments.elements_in.number(),
    };
    call.bytes =
        elements.zip(arguments.dtype.text().and_then(element_bytes)).and_then(|(count, each)| count.checked_mul(each));
    call.communicator = arguments.group_name.text().map(|name| {
        let ranks = arguments.group_ranks.text().unwrap_or_default();
        xxhash_rust::xxh3::xxh3_64(format!("{name} {ranks}").as_bytes())
    });
    match operation {
        Send => call.peer = arguments.destination_rank.number(),
        Receive => call.peer = arguments.source_rank.number(),
        _ => call.sequence = arguments.sequence.number(),
    }
    Some(call)
}
