//! The counters' select and value registers, at the addresses learned from aqlprofile.

use super::values::{Event, Values};
use super::{activity::Activity, shared::GpuState};
use crate::{Gpu, host::Host};
use rcap_simspec::{CounterRegisters, Fault, Machine, RegisterMap, truth::Location};
use std::collections::BTreeMap;

const MAX_SLOTS: usize = 256;
const MAX_WRITES: usize = 128;
const MUX_CLEAR: u32 = 1 << 25;

/// The index register, which says where in the GPU the other registers are written and read.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Index(pub u32);

impl Index {
    const ALL_ARRAYS: u32 = 1 << 29;
    const ALL_UNITS: u32 = 1 << 30;
    const ALL_ENGINES: u32 = 1 << 31;
    pub const BROADCAST: Index = Index(Self::ALL_ARRAYS | Self::ALL_UNITS | Self::ALL_ENGINES);

    /// Whether a write made under this index reaches the place that `other` names.
    fn reaches(self, other: Index) -> bool {
        let fields = [(Self::ALL_UNITS, 0xff), (Self::ALL_ARRAYS, 0xff00), (Self::ALL_ENGINES, 0xff_0000)];
        fields.iter().all(|&(all, field)| self.0 & all != 0 || (self.0 ^ other.0) & field == 0)
    }

    /// Broadcast applies to writes only: a read uses the fields as they stand.
    fn location(self, xcc: u32, slot: &CounterRegisters) -> Location {
        let [unit, sa, se, _] = self.0.to_le_bytes().map(u32::from);
        let (wgp, instance) = if slot.per_wgp { (unit >> 2, unit & 3) } else { (0, unit) };
        Location { xcc, se, sa, wgp, instance: slot.instance.unwrap_or(instance) }
    }
}

/// What was written to one slot's select register, oldest first. All XCCs are programmed alike.
#[repr(C)]
pub struct Selection {
    count: u32,
    mux: u32,
    kernels_when_cleared: u64,
    writes: [[u32; 2]; MAX_WRITES],
}

pub type Selections = [Selection; MAX_SLOTS];

impl Selection {
    fn write(&mut self, index: Index, event: u32) {
        let mut kept = 0;
        for old in 0..self.count as usize {
            if index != Index::BROADCAST && Index(self.writes[old][0]) != index {
                self.writes[kept] = self.writes[old];
                kept += 1;
            }
        }
        if kept == MAX_WRITES {
            fault!("a select register was written under more than {MAX_WRITES} indices");
        }
        self.writes[kept] = [index.0, event];
        self.count = kept as u32 + 1;
    }

    fn event_at(&self, at: Index) -> Option<u32> {
        self.writes[..self.count as usize].iter().rev().find(|write| Index(write[0]).reaches(at)).map(|write| write[1])
    }
}

/// One half of a counter, as read.
pub struct Reading<'a> {
    pub word: u32,
    /// Given with the low half only.
    pub counter: Option<Counted<'a>>,
}

pub struct Counted<'a> {
    pub slot: &'a CounterRegisters,
    pub event: Event,
    pub at: Location,
    /// As if the register could not wrap.
    pub value: u64,
}

pub struct Registers {
    slots: RegisterMap,
    /// The slots that each register serves.
    by_address: BTreeMap<u64, Vec<usize>>,
    values: Values,
    has_limiter: bool,
}

impl Registers {
    pub fn load(host: &'static Host, gpu: Gpu) -> Registers {
        let path = Machine::register_map_path(&host.folder, host.model(gpu));
        let read = || -> std::io::Result<RegisterMap> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
        let slots = read().unwrap_or_else(|error| fault!("{}: {error}", path.display()));
        if slots.len() > MAX_SLOTS {
            fault!("{} has more than {MAX_SLOTS} counter slots", path.display());
        }
        let mut by_address = BTreeMap::<u64, Vec<usize>>::new();
        for (number, slot) in slots.iter().enumerate() {
            let addresses = [Some(slot.select), Some(slot.low), slot.high, slot.mux.map(|mux| mux.register)];
            addresses.into_iter().flatten().for_each(|address| by_address.entry(address).or_default().push(number));
        }
        Registers {
            slots,
            by_address,
            values: Values::new(host, gpu),
            has_limiter: host.machine.has(Fault::PeakTopsLimiter),
        }
    }

    /// Registers that belong to no counter, such as clock gating, have no effect.
    pub fn write(&self, state: &mut GpuState, index: Index, register: u64, value: u32) {
        for &number in self.by_address.get(&register).into_iter().flatten() {
            let (slot, selection) = (&self.slots[number], &mut state.selections[number]);
            if register == slot.select {
                selection
                    .write(if slot.instance.is_some() { Index::BROADCAST } else { index }, value & slot.event_mask);
            }
            if slot.mux.is_some_and(|mux| mux.register == register) {
                selection.mux = value;
                if value & MUX_CLEAR != 0 {
                    selection.kernels_when_cleared = state.activity.kernels_started;
                }
            }
        }
    }

    pub fn read(&mut self, state: &GpuState, xcc: u32, index: Index, register: u64) -> Reading<'_> {
        let chosen = |&number: &usize| {
            let slot = &self.slots[number];
            (register == slot.low || Some(register) == slot.high)
                && slot.mux.is_none_or(|mux| mux.value == state.selections[number].mux)
        };
        let Some(number) = self.by_address.get(&register).into_iter().flatten().copied().find(chosen) else {
            fault!("read of register {register:#x}, which is no counter")
        };
        let slot = &self.slots[number];
        let selected = |number: usize| {
            let event = state.selections[number].event_at(index);
            event.unwrap_or_else(|| fault!("read of a {} counter that was never selected there", slot.block))
        };
        let event = match slot.accumulators.iter().position(|&id| id == Some(selected(number))) {
            Some(resolution) if slot.slot > 0 => Event { id: selected(number - 1), accumulate: resolution as u32 + 1 },
            _ => Event { id: selected(number), accumulate: 0 },
        };
        let at = index.location(xcc, slot);
        let Activity { latched, kernels_started, .. } = &state.activity;
        let own_count = slot.mux.map(|_| kernels_started - state.selections[number].kernels_when_cleared);
        let value = self.values.at(slot, event, at, latched, own_count, self.has_limiter && state.limiter.is_on());
        if register == slot.low {
            Reading { word: value as u32, counter: Some(Counted { slot, event, at, value }) }
        } else {
            Reading { word: (value >> 32) as u32, counter: None }
        }
    }
}
