//! The names of columns, and which table a header begins.

use std::sync::LazyLock;

use foldhash::{HashSet, HashSetExt};

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// Kernel traces and counters of every tool, with a row per dispatch or per dispatch and counter.
    Dispatches,
    /// rocprof-compute's own counter values, with nothing of their dispatches but the ids.
    NativeCounters,
    Calls,
    Copies,
    Allocations,
    PcSamples,
    Agents,
    System,
    Roofline,
    /// Totals per name.
    Statistics,
    /// Scratch memory and other traces that no record of ours holds.
    OtherTrace,
}

/// A column's spellings, as [`plain`] leaves them, apart by blanks.
pub type Field = &'static str;

pub const KERNEL: Field = "kernelname";
pub const DISPATCH: Field = "dispatchid index";
pub const AGENT: Field = "agentid gpuid";
pub const QUEUE: Field = "queueid";
pub const STREAM: Field = "streamid";
pub const PID: Field = "processid pid";
pub const GUID: Field = "guid";
pub const THREAD: Field = "threadid tid";
pub const CORRELATION: Field = "correlationid";
pub const GRID: Field = "gridsize grd";
pub const WORKGROUP: Field = "workgroupsize wgr";
pub const GRID_AXES: [Field; 3] = ["gridsizex", "gridsizey", "gridsizez"];
pub const WORKGROUP_AXES: [Field; 3] = ["workgroupsizex", "workgroupsizey", "workgroupsizez"];
pub const LDS: Field = "ldsblocksize groupsegmentsize ldsperworkgroup lds";
pub const SCRATCH: Field = "scratchsize privatesegmentsize scratchperworkitem scr";
pub const VGPRS: Field = "vgprcount archvgpr vgpr";
pub const ACCUM_VGPRS: Field = "accumvgprcount accumvgpr";
pub const SGPRS: Field = "sgprcount sgpr";
pub const WAVE_SIZE: Field = "wavesize";
pub const SUBMITTED: Field = "dispatchns";
pub const START: Field = "starttimestamp beginns";
pub const END: Field = "endtimestamp endns";
const DURATION: Field = "durationns";
pub const COUNTER_NAME: Field = "countername";
pub const COUNTER_VALUE: Field = "countervalue";
pub const DOMAIN: Field = "domain";
pub const FUNCTION: Field = "function";
pub const DIRECTION: Field = "direction";
pub const OPERATION: Field = "operation";
pub const ALLOCATION_SIZE: Field = "allocationsize";
pub const ADDRESS: Field = "address";
pub const SAMPLE_TIME: Field = "sampletimestamp";
pub const EXEC_MASK: Field = "execmask";
pub const INSTRUCTION: Field = "instruction";
pub const ISSUED: Field = "waveissuedinstruction";
pub const CALLS: Field = "calls count";
pub const TOTAL: Field = "totaldurationns sumns";
pub const AGENT_TYPE: Field = "agenttype";
pub const ARCH: Field = "gpuarch gpusoc";

const UNUSED: Field = "kind kernelid queueindex sig obj fbar completens xccindex node duration counterid";

/// Whether a column of a table of dispatches describes the dispatch, and so is no counter.
pub fn describes_dispatch(plain_name: &str) -> bool {
    const FIELDS: [Field; 22] = [
        KERNEL,
        DISPATCH,
        AGENT,
        QUEUE,
        STREAM,
        PID,
        GUID,
        THREAD,
        CORRELATION,
        GRID,
        WORKGROUP,
        LDS,
        SCRATCH,
        VGPRS,
        ACCUM_VGPRS,
        SGPRS,
        WAVE_SIZE,
        SUBMITTED,
        START,
        END,
        DURATION,
        UNUSED,
    ];
    static SPELLINGS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        FIELDS.iter().chain(&GRID_AXES).chain(&WORKGROUP_AXES).flat_map(|field| field.split(' ')).collect()
    });
    SPELLINGS.contains(plain_name)
}

/// A name's letters and digits in lower case, so that `gpu-id` is `GPU_ID`.
pub fn plain(name: &[u8]) -> String {
    let mut plain = String::with_capacity(name.len());
    plain.extend(name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(|byte| byte.to_ascii_lowercase() as char));
    plain
}

pub struct Header {
    pub table: Table,
    pub delimiter: u8,
    pub offset: usize,
    pub lines_before: u64,
}

/// Finds the header among a file's first lines: a spreadsheet may have put a title above it, and changed the commas.
pub fn find_header(start: &[u8]) -> Option<Header> {
    let mut offset = 0;
    for (lines_before, line) in (0..).zip(start.split_inclusive(|&byte| byte == b'\n').take(limits::HEADER_LINES)) {
        let text = line.split(|&byte| byte == b'\r').next().unwrap_or_default();
        for delimiter in *b",;\t|" {
            // As `plain` would leave them, but all at once: a table may have a column for each of thousands of counters.
            let mut names = text.to_ascii_lowercase();
            names.retain(|&byte| byte == delimiter || byte.is_ascii_alphanumeric());
            let mut distinct = HashSet::with_capacity(memchr::memchr_iter(delimiter, &names).count() + 1);
            distinct.extend(names.split(|&byte| byte == delimiter));
            if let Some(table) = table_of(&distinct) {
                return Some(Header { table, delimiter, offset, lines_before });
            }
        }
        offset += line.len();
    }
    None
}

fn table_of(names: &HashSet<&[u8]>) -> Option<Table> {
    let has = |field: Field| field.split(' ').any(|spelling| names.contains(spelling.as_bytes()));
    // The index that rocprof-compute's `analyze` leaves behind names dispatches too, but says nothing of them.
    let says_something = [START, GRID, GRID_AXES[0], COUNTER_NAME, QUEUE].into_iter().any(has);
    // In this order, since rocprof v2's traces of calls and of operations have a column of kernel names too.
    Some(match () {
        () if [SAMPLE_TIME, EXEC_MASK, INSTRUCTION].into_iter().filter(|&field| has(field)).count() > 1 => {
            Table::PcSamples
        }
        () if has(DOMAIN) && has(FUNCTION) => Table::Calls,
        () if has(START) && has(ALLOCATION_SIZE) && has(ADDRESS) => Table::Allocations,
        () if has(START) && has(OPERATION) && !has(DIRECTION) => Table::OtherTrace,
        () if says_something && (has(KERNEL) || has(DISPATCH) && (has(GRID) || has(GRID_AXES[0]))) => Table::Dispatches,
        () if has(DISPATCH) && has(COUNTER_NAME) && has(COUNTER_VALUE) && has("kernelid") => Table::NativeCounters,
        () if has(DIRECTION) && has(START) => Table::Copies,
        () if has(AGENT_TYPE) && has("nodeid logicalnodeid") => Table::Agents,
        () if has(ARCH) && has("workloadname cupergpu numcu") => Table::System,
        () if has("hbmbw l2bw") && has("device") => Table::Roofline,
        () if has(CALLS) && has(TOTAL) => Table::Statistics,
        () => return None,
    })
}
