//! Samples of the program counters of waves.

use super::wave_state;
use crate::column::{Columns, from_option, to_option};
use crate::row::Row;
use crate::{CodeObjectId, DispatchId, Interval, KernelId, PcMethod, Reference, Refers, WaveState};

/// Where one wave was at one moment, or several such samples that another tool added up.
///
/// `rcap` stores [`raw`](Self::raw) and leaves [`state`](Self::state) empty. An importer does the opposite.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PcSample {
    /// When it was taken; absent for a sum.
    pub time_ns: Option<u64>,
    /// How many samples the row stands for.
    pub count: u64,
    /// The wave's dispatch, if that was recorded.
    pub dispatch: Option<DispatchId>,
    /// The kernel of that dispatch. The address may lie in a function that the kernel called.
    pub kernel: Option<KernelId>,
    /// The load of the code object that held the instruction.
    pub code_object: Option<CodeObjectId>,
    /// The program counter, as a virtual address in the code object's ELF file.
    pub address: Option<u64>,
    /// A bit for each lane that was active.
    pub exec_mask: Option<u64>,
    /// The wave's workgroup.
    pub workgroup: Option<[u32; 3]>,
    /// The rest of what the GPU wrote, which only its architecture gives a meaning.
    pub raw: Option<RawPcSample>,
    /// What another tool decoded.
    pub state: WaveState,
}

/// The words of a sample that are stored undecoded, so that a corrected decoder repairs old captures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawPcSample {
    /// How it was taken.
    pub method: PcMethod,
    /// The program counter in the process's address space.
    pub pc: u64,
    /// Bytes 28 to 31: the wave's index in its workgroup, and its die.
    pub wave: u32,
    /// Bytes 32 to 35: the register that says where the wave ran.
    pub hw_id: u32,
    /// Bytes 36 to 47: what a stochastic sample says about the wave and its SIMD.
    pub snapshot: [u32; 3],
    /// Bytes 56 to 59: the slot of the dispatch's packet in its hardware ring.
    pub slot: u32,
    /// Bytes 60 to 63: the doorbell of that ring.
    pub doorbell: u32,
}

impl PcSample {
    /// The size of a sample as ROCr delivers it.
    pub const BYTES: usize = 64;

    /// A sample as ROCr delivers it, not yet tied to a dispatch or to code.
    pub fn from_bytes(bytes: &[u8; Self::BYTES], method: PcMethod) -> Self {
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
        let long = |at: usize| u64::from(word(at)) | u64::from(word(at + 4)) << 32;
        let raw = RawPcSample {
            method,
            pc: long(0),
            wave: word(28),
            hw_id: word(32),
            snapshot: [36, 40, 44].map(word),
            slot: word(56),
            doorbell: word(60),
        };
        Self {
            time_ns: Some(long(48)),
            exec_mask: Some(long(8)),
            workgroup: Some([16, 20, 24].map(word)),
            raw: Some(raw),
            ..Self::default()
        }
    }
}

impl RawPcSample {
    /// Whether a GPU of `arch`, such as `gfx942`, vouched for the sample. An invalid one says nothing about the program.
    pub fn is_valid(&self, arch: &str) -> bool {
        let status = self.snapshot[0];
        match self.method {
            PcMethod::HostTrap => true,
            PcMethod::Unknown => false,
            PcMethod::Stochastic if status & 1 == 0 => false,
            PcMethod::Stochastic if arch.starts_with("gfx9") => status >> 26 & 1 == 0,
            // The snapshot may be that of another wave than the one that was interrupted.
            PcMethod::Stochastic if arch.starts_with("gfx125") => status >> 9 & 31 == self.hw_id & 31,
            PcMethod::Stochastic => true,
        }
    }
}

impl Default for PcSample {
    fn default() -> Self {
        Self {
            time_ns: None,
            count: 1,
            dispatch: None,
            kernel: None,
            code_object: None,
            address: None,
            exec_mask: None,
            workgroup: None,
            raw: None,
            state: WaveState::default(),
        }
    }
}

impl Refers for PcSample {
    fn references(&self) -> impl Iterator<Item = Reference> {
        self.kernel.map(Reference::Kernel).into_iter()
    }
}

const WORKGROUP: [&str; 3] = ["workgroup_x", "workgroup_y", "workgroup_z"];
const SNAPSHOT: [&str; 3] = ["snapshot_a", "snapshot_b", "snapshot_c"];

impl Row for PcSample {
    fn time(&self) -> Interval {
        let time_ns = self.time_ns.unwrap_or(0);
        Interval::new(time_ns, time_ns)
    }

    fn put(rows: &[Self], columns: &mut Columns) {
        columns.put("time", rows, |row| from_option(row.time_ns));
        columns.put("more", rows, |row| row.count.wrapping_sub(1));
        columns.put("dispatch", rows, |row| from_option(row.dispatch.map(|id| id.0)));
        columns.put("kernel", rows, |row| from_option(row.kernel.map(|id| id.0)));
        columns.put("code_object", rows, |row| from_option(row.code_object.map(|id| id.0)));
        columns.put("address", rows, |row| from_option(row.address));
        // A full mask is the commonest, and one more than it would read as none.
        columns.put("no_mask", rows, |row| row.exec_mask.is_none().into());
        columns.put("inactive", rows, |row| row.exec_mask.map_or(0, |mask| !mask));
        for (axis, name) in WORKGROUP.into_iter().enumerate() {
            columns.put(name, rows, |row| from_option(row.workgroup.map(|workgroup| workgroup[axis])));
        }
        columns.put("method", rows, |row| from_option(row.raw.map(|raw| raw.method as u8)));
        columns.put("base", rows, |row| row.raw.map_or(0, |raw| raw.pc.wrapping_sub(row.address.unwrap_or(0))));
        let mut put_raw = |name: &str, word: &dyn Fn(&RawPcSample) -> u32| {
            columns.put(name, rows, |row| row.raw.as_ref().map_or(0, word).into());
        };
        put_raw("wave", &|raw| raw.wave);
        put_raw("hw_id", &|raw| raw.hw_id);
        for (index, name) in SNAPSHOT.into_iter().enumerate() {
            put_raw(name, &|raw| raw.snapshot[index]);
        }
        put_raw("slot", &|raw| raw.slot);
        put_raw("doorbell", &|raw| raw.doorbell);
        wave_state::put(rows, columns);
    }

    fn get(columns: &mut Columns, rows: &mut [Self]) {
        columns.get("time", rows, |row, time| row.time_ns = time.checked_sub(1));
        columns.get_if_stored("more", rows, |row, more| row.count = more.wrapping_add(1));
        columns.get("dispatch", rows, |row, id| row.dispatch = id.checked_sub(1).map(DispatchId));
        columns.get("kernel", rows, |row, id| row.kernel = to_option(id).map(KernelId));
        columns.get("code_object", rows, |row, id| row.code_object = to_option(id).map(CodeObjectId));
        columns.get("address", rows, |row, address| row.address = address.checked_sub(1));
        columns.get("inactive", rows, |row, lanes| row.exec_mask = Some(!lanes));
        columns.get_if_stored("no_mask", rows, |row, absent| {
            if absent != 0 {
                row.exec_mask = None;
            }
        });
        for (axis, name) in WORKGROUP.into_iter().enumerate() {
            columns.get_if_stored(name, rows, |row, index| {
                if let Some(index) = to_option(index) {
                    row.workgroup.get_or_insert_default()[axis] = index;
                }
            });
        }
        columns.get_if_stored("method", rows, |row, code| {
            let method = code.checked_sub(1).map(PcMethod::from_code);
            row.raw = method.map(|method| RawPcSample { method, pc: row.address.unwrap_or(0), ..Default::default() });
        });
        let mut get_raw = |name: &str, set: &dyn Fn(&mut RawPcSample, u64)| {
            columns.get_if_stored(name, rows, |row, value| row.raw.iter_mut().for_each(|raw| set(raw, value)));
        };
        get_raw("base", &|raw, base| raw.pc = raw.pc.wrapping_add(base));
        get_raw("wave", &|raw, word| raw.wave = word as u32);
        get_raw("hw_id", &|raw, word| raw.hw_id = word as u32);
        for (index, name) in SNAPSHOT.into_iter().enumerate() {
            get_raw(name, &|raw, word| raw.snapshot[index] = word as u32);
        }
        get_raw("slot", &|raw, word| raw.slot = word as u32);
        get_raw("doorbell", &|raw, word| raw.doorbell = word as u32);
        wave_state::get(columns, rows);
    }
}
