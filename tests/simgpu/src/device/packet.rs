//! AQL packets and the signals that they name.

use super::{Bus, Space};
use std::sync::atomic::Ordering::SeqCst;

pub const INVALID: u16 = 1;
const VENDOR: u16 = 0;
const DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;
const BARRIER_BIT: u16 = 1 << 8;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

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
        let action = match (header & 0xff, (words[0] >> 16) as u8) {
            (DISPATCH, _) => Action::Dispatch(DispatchPacket {
                workgroup: [dword(1) & 0xffff, dword(1) >> 16, dword(2) & 0xffff],
                grid: [dword(3), dword(4), dword(5)],
                lds_bytes: dword(7),
                kernel_object: words[4],
                arguments: words[5],
            }),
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
        Some(Packet { action, in_order: header & BARRIER_BIT != 0, completion: Signal(words[7]) })
    }

    /// Whether the signals that this packet waits for allow it to go on; `None` if it waits for none.
    pub fn gate(&self, space: Space) -> Option<bool> {
        match self.action {
            Action::Barrier { signals, need_all } => {
                let values = signals.iter().filter_map(|signal| signal.value(space));
                values.map(|value| value == 0).reduce(|a, b| if need_all { a && b } else { a || b })
            }
            Action::BarrierValue { signal, value, mask, condition } => {
                let have = signal.value(space)? & mask;
                Some([have == value, have != value, have < value, have >= value][condition as usize & 3])
            }
            Action::Dispatch(_) | Action::Commands { .. } => None,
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

    fn value(self, space: Space) -> Option<i64> {
        (self.0 != 0).then(|| space.atomic_u64(self.0 + Self::VALUE).load(SeqCst) as i64)
    }

    pub fn complete(self, bus: &Bus, ticks: Option<[u64; 2]>) {
        if self.0 == 0 {
            return;
        }
        if let Some(ticks) = ticks {
            bus.space.write(self.0 + Self::TIMESTAMPS, ticks);
        }
        // Read first: once the value drops, the owner may destroy the signal.
        let mailbox: u64 = bus.space.read(self.0 + Self::MAILBOX);
        let event: u32 = bus.space.read(self.0 + Self::EVENT);
        bus.space.atomic_u64(self.0 + Self::VALUE).fetch_sub(1, SeqCst);
        if mailbox != 0 {
            bus.space.atomic_u64(mailbox).store(event.into(), SeqCst);
            // The event is gone if the owner was quick.
            _ = bus.events.raise(event);
        }
    }
}
