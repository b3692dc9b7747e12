//! AQL packets and the signals that they name.

use super::{Bus, Space};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const INVALID: u16 = 1;
const VENDOR: u16 = 0;
const DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;
const BARRIER_BIT: u16 = 1 << 8;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_EXTENDED_DISPATCH: u8 = 3;

#[derive(Clone, Copy)]
pub struct DispatchPacket {
    pub workgroup: [u32; 3],
    /// In work-items.
    pub grid: [u32; 3],
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub arguments: u64,
}

#[derive(Clone, Copy)]
pub enum Action {
    Dispatch(DispatchPacket),
    Barrier { signals: [Signal; 5], need_all: bool },
    BarrierValue { signal: Signal, value: i64, mask: i64, condition: u32 },
    Commands { address: u64, dwords: usize },
}

#[derive(Clone, Copy)]
pub struct Packet {
    pub action: Action,
    /// The barrier bit: every earlier packet must have completed.
    pub in_order: bool,
    /// What an extended dispatch waits for before it starts.
    dependency: Signal,
    pub completion: Signal,
}

impl Packet {
    /// `None` while the slot is reserved but not yet written.
    pub fn fetch(space: Space, slot: u64) -> Option<Packet> {
        let header = space.atomic_u16(slot).load(SeqCst);
        if header & 0xff == INVALID {
            return None;
        }
        let words: [u64; 8] = space.read(slot);
        let dword = |index: usize| (words[index / 2] >> (index % 2 * 32)) as u32;
        let kind = (header & 0xff, (words[0] >> 16) as u8);
        let workgroup = [dword(1) & 0xffff, dword(1) >> 16, dword(2) & 0xffff];
        let dispatch = |grid| {
            let (lds_bytes, kernel_object, arguments) = (dword(7), words[4], words[5]);
            Action::Dispatch(DispatchPacket { workgroup, grid, lds_bytes, kernel_object, arguments })
        };
        let action = match kind {
            (DISPATCH, _) => dispatch([dword(3), dword(4), dword(5)]),
            (VENDOR, VENDOR_EXTENDED_DISPATCH) => {
                let (clusters, cluster_size) = ([dword(3), dword(4) & 0xffff, dword(4) >> 16], dword(5).to_le_bytes());
                dispatch(std::array::from_fn(|axis| clusters[axis] * u32::from(cluster_size[axis]) * workgroup[axis]))
            }
            (kind @ (BARRIER_AND | BARRIER_OR), _) => Action::Barrier {
                signals: std::array::from_fn(|i| Signal(words[i + 1])),
                need_all: kind == BARRIER_AND,
            },
            (VENDOR, VENDOR_PM4) => Action::Commands {
                address: u64::from(dword(3) & 0xffff) << 32 | u64::from(dword(2) & !3),
                dwords: dword(4) as usize & 0xf_ffff,
            },
            (VENDOR, VENDOR_BARRIER_VALUE) => Action::BarrierValue {
                signal: Signal(words[1]),
                value: words[2] as i64,
                mask: words[3] as i64,
                condition: dword(8),
            },
            (_, format) => fault!("bad AQL packet: header {header:#x}, format {format:#x}"),
        };
        let dependency = Signal(if kind == (VENDOR, VENDOR_EXTENDED_DISPATCH) { words[6] } else { 0 });
        Some(Packet { action, in_order: header & BARRIER_BIT != 0, dependency, completion: Signal(words[7]) })
    }

    /// Whether the signals that this packet waits for allow it to go on; `None` if it waits for none.
    pub fn gate(&self, space: Space) -> Option<bool> {
        match self.action {
            Action::Barrier { signals, need_all } => {
                let satisfied = signals.iter().filter_map(|signal| signal.is_satisfied(space));
                satisfied.reduce(|a, b| if need_all { a && b } else { a || b })
            }
            Action::BarrierValue { signal, value, mask, condition } => {
                let have = signal.value(space)? & mask;
                Some([have == value, have != value, have < value, have >= value][condition as usize & 3])
            }
            Action::Dispatch(_) => self.dependency.is_satisfied(space),
            Action::Commands { .. } => None,
        }
    }
}

/// The address of an `amd_signal_t`, or 0.
#[derive(Clone, Copy)]
pub struct Signal(u64);

impl Signal {
    const VALUE: u64 = 8;
    const MAILBOX: u64 = 16;
    const EVENT: u64 = 24;
    const TIMESTAMPS: u64 = 32;

    pub fn at(address: u64) -> Signal {
        Signal(address)
    }

    fn value(self, space: Space) -> Option<i64> {
        (self.0 != 0).then(|| space.atomic_u64(self.0 + Self::VALUE).load(SeqCst) as i64)
    }

    /// The HSA standard opens a barrier at exactly 0, and AMD's own emulator at any value up to 0. Nobody may rely on
    /// either.
    fn is_satisfied(self, space: Space) -> Option<bool> {
        match self.value(space)? {
            ..0 => fault!("a packet waits for a negative signal, which firmware may or may not let pass"),
            value => Some(value == 0),
        }
    }

    pub fn complete(self, bus: &Bus, ticks: Option<[u64; 2]>) {
        self.complete_if(bus, ticks, || true);
    }

    /// The same, if `is_due` says so at the last moment. Returns what it said.
    #[inline(always)]
    pub fn complete_if(self, bus: &Bus, ticks: Option<[u64; 2]>, is_due: impl FnOnce() -> bool) -> bool {
        if self.0 == 0 {
            return true;
        }
        if let Some(ticks) = ticks {
            bus.space.write(self.0 + Self::TIMESTAMPS, ticks);
        }
        self.change(bus, |value| is_due().then(|| value.fetch_sub(1, SeqCst)).is_some())
    }

    pub fn clear(self, bus: &Bus) {
        self.change(bus, |value| {
            value.store(0, SeqCst);
            true
        });
    }

    /// `change` returns whether it did.
    #[inline(always)]
    fn change(self, bus: &Bus, change: impl FnOnce(&AtomicU64) -> bool) -> bool {
        // Read first: once the value drops, the owner may destroy the signal.
        let mailbox: u64 = bus.space.read(self.0 + Self::MAILBOX);
        let event: u32 = bus.space.read(self.0 + Self::EVENT);
        let has_changed = change(bus.space.atomic_u64(self.0 + Self::VALUE));
        if has_changed && mailbox != 0 {
            bus.space.atomic_u64(mailbox).store(event.into(), SeqCst);
            // The event is gone if the owner was quick.
            _ = bus.events.raise(event);
        }
        has_changed
    }
}
