//! Hands each kernel, copy and fill to the process whose call launched it.

use foldhash::HashMap;
use rcap_collectives::Collectives;
use rcap_format::{CopyDirection, Dispatch, DispatchId, EventKind, Launch, MemoryCopy, QueueId, StreamId};

use super::{GridUnit, Sizes, Trace, Work, WorkKind};
use crate::Error;
use crate::agents::AgentNumber;
use crate::readings::Readings;
use crate::recording::{ListedCopy, Resources, Row};

/// A call, by the positions of its process and of itself there.
#[derive(Clone, Copy)]
struct Origin {
    process: usize,
    call: usize,
    /// How many copies and fills it launched.
    copies: usize,
}

fn origins(trace: &Trace) -> Result<HashMap<u64, Origin>, Error> {
    let mut origins = HashMap::<u64, Origin>::default();
    for (process, of_process) in trace.processes.values().enumerate() {
        for (call, event) in of_process.recording.calls.iter().enumerate() {
            let Some(correlation) = event.correlation else { continue };
            if origins.entry(correlation).or_insert(Origin { process, call, copies: 0 }).process != process {
                let cause = "expected correlation ids that tell the calls apart, but processes share them, as in a \
                    merged trace; give the file of each rank";
                return Err(Error::new(trace.path, cause));
            }
        }
    }
    for work in trace.work.iter().filter(|work| matches!(work.kind, WorkKind::Copy { .. })) {
        work.correlation.and_then(|id| origins.get_mut(&id)).into_iter().for_each(|origin| origin.copies += 1);
    }
    Ok(origins)
}

/// The grid in work-items, and the workgroup.
fn in_work_items([grid, workgroup]: Sizes, unit: GridUnit, call: &str) -> Sizes {
    match unit {
        GridUnit::Swapped => [workgroup, grid],
        GridUnit::OfCall if !call.starts_with("hipExtModuleLaunch") && !call.starts_with("hipHccModuleLaunch") => {
            [[0, 1, 2].map(|axis| grid[axis].saturating_mul(workgroup[axis])), workgroup]
        }
        GridUnit::OfCall | GridUnit::WorkItems => [grid, workgroup],
    }
}

pub fn hand_out(trace: &mut Trace) -> Result<(), Error> {
    let origins = origins(trace)?;
    let origin = |work: &Work| origins.get(&work.correlation?).copied();
    let mut all = std::mem::take(&mut trace.work);
    all.sort_by_key(|work| (work.time.start_ns, work.time.end_ns));
    // Work that was launched before the trace began has no call, and goes to the first process that used its GPU.
    let mut users = HashMap::default();
    for (gpu, origin) in all.iter().filter_map(|work| work.gpu.zip(origin(work))) {
        users.entry(gpu).or_insert(origin.process);
        trace.processes[origin.process].gpus.insert(gpu);
    }
    let rule = Collectives::default();
    let is_collective: Vec<bool> = trace.kernel_names.iter().map(|name| rule.matches(name)).collect();
    let mut kernels = HashMap::default();
    for work in all {
        let origin = origin(&work);
        let position = origin.map(|origin| origin.process).or_else(|| users.get(&work.gpu?).copied()).unwrap_or(0);
        let process = &mut trace.processes[position];
        process.gpus.extend(work.gpu);
        let gpu = work.gpu.or(process.only_gpu()).map(AgentNumber::Gpu);
        let (recording, stream) = (&mut process.recording, Some(StreamId(work.stream)));
        let call = origin.map(|origin| {
            let call = &mut recording.calls[origin.call];
            call.call.stream = call.call.stream.or(stream);
            *call
        });
        let call_name = match call.map(|call| call.kind) {
            Some(EventKind::Call(name)) => recording.texts.0[name.0 as usize].as_str(),
            _ => "",
        };
        let (thread, is_node) = (call.map(|call| call.thread), super::graphs::launches_graph(call_name));
        match work.kind {
            WorkKind::Kernel { name, sizes, collective } => {
                let sizes = sizes.or_else(|| trace.sizes.get(&work.correlation.filter(|_| !is_node)?).copied());
                let [grid, workgroup] =
                    sizes.map_or([[0; 3]; 2], |sizes| in_work_items(sizes, trace.grid_unit, call_name));
                let kernel = *kernels
                    .entry((position, name))
                    .or_insert_with(|| recording.kernel(&trace.kernel_names.0[name], Resources::default()));
                let mut dispatch = Dispatch::new(DispatchId(recording.rows.len() as u64 + 1), Some(work.time));
                (dispatch.queue, dispatch.stream) = (Some(QueueId(work.queue)), stream);
                (dispatch.thread, dispatch.correlation) = (thread, work.correlation);
                let (agent, launch) = (gpu.unwrap_or(AgentNumber::Gpu(0)), Launch::new(kernel, grid, workgroup));
                recording.add_row(Row { agent, launch, dispatch, readings: Readings::default() });

                let of_operator = work.correlation.and_then(|id| process.collectives.get(&id).copied());
                let of_kernel = collective.map(|mut collective| {
                    (collective.time, collective.thread) = (call.map_or(work.time, |call| call.time), thread);
                    *collective
                });
                if let Some(mut collective) = of_operator.or(of_kernel).filter(|_| is_collective[name] && !is_node) {
                    (collective.stream, collective.correlation) = (stream, work.correlation);
                    recording.collectives.push(collective);
                }
            }
            WorkKind::Copy { direction, mut bytes, pageable } => {
                if let Some(origin) = origin.filter(|_| !is_node) {
                    let details = &mut recording.calls[origin.call].call;
                    details.bytes = details.bytes.or(bytes);
                    details.pageable = details.pageable.or(pageable);
                    if details.direction == CopyDirection::Unknown && direction != CopyDirection::Fill {
                        details.direction = direction;
                    }
                    // The files know only the size of the whole, so the parts of a copy that was split have none.
                    bytes = details.bytes.filter(|_| origin.copies == 1);
                }
                let mut copy = MemoryCopy::new(direction, work.time, bytes);
                (copy.thread, copy.stream, copy.correlation) = (thread, stream, work.correlation);
                let (from, to) = match direction {
                    CopyDirection::HostToDevice | CopyDirection::Fill => (None, gpu),
                    CopyDirection::DeviceToDevice => (gpu, gpu),
                    _ => (gpu, None),
                };
                recording.copies.push(ListedCopy { copy, from, to });
            }
        }
    }
    Ok(())
}
